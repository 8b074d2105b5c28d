"""Naming an object by the references that lead to it, so that another process can find its own."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from typing import Any

from scenestack._state.adapters import MISSING, Adapter, Edge
from scenestack._state.graph import GraphRecord
from scenestack._state.graph_format import Path
from scenestack._state.namespaces import CodeAdapter
from scenestack._state.type_table import SCALAR_TYPES


class DataRecord(GraphRecord):
    """A record that keeps every module, class and function by reference."""

    def _select_instances(self, adapter: Adapter, instances: list[Any]) -> list[Any]:
        return [] if isinstance(adapter, CodeAdapter) else instances


class PathIndex:
    """The paths from `roots` along the edges that `get_edges` returns. It searches on demand."""

    def __init__(
        self, roots: Mapping[str, object], get_edges: Callable[[object], Iterable[Edge]]
    ) -> None:
        self._roots = roots
        self._get_edges = get_edges
        self._paths: dict[int, tuple[int | None, str]] = {}
        self._pending: deque[object] = deque()
        self._children: dict[int, dict[str, object]] = {}
        self._add_children(None, roots)

    def find_path(self, value: object) -> Path | None:
        """Return a shortest path to `value`, or `None` if there is none."""
        while id(value) not in self._paths and self._pending:
            parent = self._pending.popleft()
            self._add_children(id(parent), self._label_children(parent))
        if id(value) not in self._paths:
            return None
        segments = []
        key: int | None = id(value)
        while key is not None:
            key, segment = self._paths[key]
            segments.append(segment)
        return tuple(reversed(segments))

    def resolve_path(self, path: Iterable[object]) -> Any:
        """Return the object at `path`, or `MISSING`."""
        value: object = MISSING
        children: Mapping[Any, object] = self._roots
        for segment in path:
            if (value := children.get(segment, MISSING)) is MISSING:
                break
            if id(value) not in self._children:
                self._children[id(value)] = self._label_children(value)
            children = self._children[id(value)]
        return value

    def _add_children(self, parent_id: int | None, children: Mapping[str, object]) -> None:
        for segment, child in children.items():
            if id(child) not in self._paths:
                self._paths[id(child)] = parent_id, segment
                self._pending.append(child)

    def _label_children(self, parent: object) -> dict[str, object]:
        """Return the parts of `parent` by segments that are unique and reproducible."""
        children: dict[str, object] = {}
        counts: Counter[str] = Counter()
        key: object = None
        for segment, child in self._get_edges(parent):
            if segment == "{key}":
                key = child
            elif segment.startswith("[<"):
                segment = _format_key(key) or segment
            if segment and segment != "{member}":
                counts[segment] += 1
                if type(child) not in SCALAR_TYPES:
                    count = counts[segment]
                    children[segment if count == 1 else f"{segment}#{count}"] = child
        return children


def _format_key(key: object) -> str | None:
    if isinstance(key, Enum):
        return f"[{type(key).__name__}.{key.name}]"
    if isinstance(key, type):
        return f"[{key.__name__}]"
    is_literal = type(key) is tuple and SCALAR_TYPES.issuperset(map(type, key))
    return f"[{key!r}]" if is_literal else None


def format_path(path: Iterable[object]) -> str:
    return "".join(map(str, path))
