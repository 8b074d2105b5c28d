"""The text of the inspector panel."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from scenestack._core import PlannedStep, Result, SceneStack, StackNode, get_root_node

_MAX_ITEMS = 6
_MAX_TREE_ROWS = 20
_MAX_ROW_LENGTH = 60


class Inspector:
    def __init__(self, stack: SceneStack[Any]) -> None:
        self.is_open = False
        self.frame_times: deque[float] = deque(maxlen=120)
        self.format_scene_sections: Callable[[], dict[str, list[str]]] = dict
        """Set by `scenestack dev`: returns the rows of more sections, by heading."""
        self._stack = stack
        self._root = get_root_node(stack)
        self._result_rows: deque[str] = deque(maxlen=_MAX_ITEMS)

    def toggle_panel(self) -> None:
        self.is_open = not self.is_open

    def record_result(self, result: Result, steps: Sequence[PlannedStep]) -> None:
        row = f"ok  {_format_steps(steps)}" if result else f"refused  {result.reason}"
        self._result_rows.append(row)

    def format_lines(self) -> list[str]:
        """Return the panel's text: unindented headings, each followed by its indented rows."""
        tree_rows = list(islice(_format_tree(self._root, ""), _MAX_TREE_ROWS + 1))
        if len(tree_rows) > _MAX_TREE_ROWS:
            tree_rows[-1] = "and more"
        change_rows = [
            row
            for change in list(self._root.tree.get_changes())[:2]
            for row in (_format_steps(change.plan.steps), "{:.0%} {}".format(*change.progress))
        ]
        frame_times = self.frame_times or [0.0]
        mean_time = sum(frame_times) / len(frame_times)
        sections = {
            "Stack (suspended)" if self._stack.suspended else "Stack": tree_rows,
            **self.format_scene_sections(),
            "In flight": change_rows,
            "Results, latest first": list(reversed(self._result_rows)),
            "Frames": [f"{mean_time * 1000:.1f} ms mean, {max(frame_times) * 1000:.1f} ms worst"],
        }
        return [
            line
            for heading, rows in sections.items()
            for line in (heading, *(f"  {_truncate_row(row)}" for row in rows or ["none"]))
        ]


def truncate_sections(lines: Sequence[str], max_line_count: int) -> list[str]:
    """Return at most `max_line_count` of `lines`, removing rows from the longest section first."""
    sections: list[list[str]] = []
    for line in lines:
        if not sections or not line.startswith(" "):
            sections.append([])
        sections[-1].append(line)
    for _ in range(len(lines) - max_line_count):
        longest = max(reversed(sections), key=len)
        if len(longest) <= 2:
            break
        longest[-2:] = ["  ..." if len(longest) > 3 else longest[-2]]
    return [line for section in sections for line in section][:max_line_count]


def _format_tree(node: StackNode, indent: str) -> Iterator[str]:
    """Yield the rows for `node`, topmost first: the layers, then each scene and its substacks."""
    activations = node.entries.activations
    for owner in (None, *reversed(activations[-_MAX_ITEMS:])):
        if owner is not None:
            yield f"{indent}{owner.id}  {owner.state}"
            if ids := [item.id for item in islice(reversed(owner.entry.history), _MAX_ITEMS)]:
                yield f"{indent}    back to {', '.join(ids)}"
        children = list(node.children.get(owner, ()))[::-1]
        label, child_indent = ("layer", indent) if owner is None else ("substack", indent + "    ")
        for child in children[:_MAX_ITEMS]:
            yield child_indent + ("owned stack" if child.name is None else f"{label} {child.name}")
            yield from _format_tree(child, child_indent + "    ")
        if len(children) > _MAX_ITEMS:
            yield f"{child_indent}and {len(children) - _MAX_ITEMS} more stacks"
    if len(activations) > _MAX_ITEMS:
        yield f"{indent}and {len(activations) - _MAX_ITEMS} more"


def _format_steps(steps: Sequence[PlannedStep]) -> str:
    return ", ".join(f"{step.activation.id}:{step.action}" for step in steps[:_MAX_ITEMS])


def _truncate_row(row: str) -> str:
    """Return `row` within `_MAX_ROW_LENGTH`, with `?` for each unprintable character."""
    row = "".join(char if char.isprintable() else "?" for char in row[: _MAX_ROW_LENGTH + 1])
    return row if len(row) <= _MAX_ROW_LENGTH else row[: _MAX_ROW_LENGTH - 3] + "..."
