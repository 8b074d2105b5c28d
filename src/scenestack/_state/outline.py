"""An outline of an object's attributes: a flat dict that is equal for equal object graphs.

It holds what a save holds, except for assets and what drawing changes. So it is the same for a game
and its loaded copy, and for a recording and its headless replay.
"""

from collections import deque
from collections.abc import Iterable, Mapping
from enum import Enum
from operator import itemgetter
from types import FunctionType
from typing import Any

from scenestack._state.adapters import Edge
from scenestack._state.codec import Compressed
from scenestack._state.encoder import GraphEncoder, read_attributes
from scenestack._state.packages import GamePackages
from scenestack._state.save_plans import find_save_plan, get_saved_layout, is_scene_class

_MAX_PATH_LENGTH = 120
_LITERAL_TYPES = frozenset({type(None), bool, int, float, str, bytes, complex, range, Compressed})


def create_outline(owner: object, packages: GamePackages, context: object = None) -> dict[str, str]:
    """Return the text of each value that the attributes of `owner` lead to, by its path."""
    ((_, names, columns),) = read_attributes(get_saved_layout(type(owner), packages), [owner])
    roots = sorted(zip(names, map(itemgetter(0), columns), strict=True), key=itemgetter(0))
    roots = [(name, value) for name, value in roots if name != "input"]
    graph = _OutlineGraph(roots, packages, {id(owner), id(context)})
    outline: dict[str, str] = {}
    paths: dict[int, str] = {}
    pending: deque[tuple[str, object]] = deque(roots)
    sets: deque[tuple[str, list[object]]] = deque()
    while pending or sets:
        if not pending:  # a set has no order, so its members are named last
            path, members = sets.popleft()
            members.sort(key=lambda x: (paths.get(id(x), ""), graph.describe_member(x)))
            pending += ((f"{path}{{{index}}}", member) for index, member in enumerate(members))
            continue
        path, value = pending.popleft()
        if len(path) > _MAX_PATH_LENGTH or path in outline:
            path = f"{path[: _MAX_PATH_LENGTH // 2]}...#{len(outline)}"
        if id(value) in paths:
            outline[path] = f"the same object as {paths[id(value)]}"
            continue
        outline[path], edges = graph.describe_value(value)
        if graph.is_mutable(value) or (edges and type(value) is not tuple) or len(edges) > 8:
            paths[id(value)] = path
        if members := [part for segment, part in edges if segment == "{member}"]:
            sets.append((path, members))
        pending += ((path + x, part) for x, part in edges if x != "{member}")
    return outline


class _NoConstants:
    def select_constants(self, instances: list[Any]) -> Mapping[int, Any]:
        return {}

    select_origins = select_constants


class _OutlineGraph(GraphEncoder):
    """Enters no scene, no asset, nothing that cannot be saved, and none of `boundary_ids`."""

    def __init__(
        self, roots: Iterable[Edge], packages: GamePackages, boundary_ids: set[int]
    ) -> None:
        self._boundary_ids = boundary_ids
        super().__init__(roots, packages, self._select_opaque, _NoConstants())

    def _select_opaque(self, instances: list[Any]) -> Mapping[int, tuple[str]]:
        cls: type = type(instances[0])
        plan = find_save_plan(cls, self.packages)
        is_opaque = plan is None or plan.codec.is_asset or is_scene_class(cls)
        ids = map(id, instances)
        return dict.fromkeys(ids if is_opaque else self._boundary_ids.intersection(ids), ("",))

    def _filter_weak_parts(self) -> list[Edge]:
        return []

    def is_mutable(self, value: object) -> bool:
        entry = self._group_index.get(id(value))
        return entry is not None and entry[0].plan.codec.is_mutable

    def describe_value(self, value: Any) -> tuple[str, list[Edge]]:
        """Return the text for `value`, and the parts that need texts of their own."""
        cls = type(value)
        if cls in _LITERAL_TYPES:
            return hex(value) if cls is int and value.bit_length() > 64 else repr(value), []
        if isinstance(value, type | FunctionType):
            return value.__qualname__, []
        if isinstance(value, Enum):
            return f"{cls.__name__}.{value.name}", []
        if id(value) not in self._group_index:
            return repr(value) if cls is tuple else f"a {cls.__name__}", []
        group, index = self._group_index[id(value)]
        codec = group.plan.codec
        attributes = sorted(self.get_edges(value)[: len(group.fields)], key=itemgetter(0))
        parts = group.parts[index] if group.parts and not codec.has_weak_parts else None
        edges = codec.get_outline_edges(attributes, parts)
        if any(x[:1] == "." or type(y) not in _LITERAL_TYPES or x == "{member}" for x, y in edges):
            keys_only = [(x, y) for x, y in edges if x != "{key}" or type(y) not in _LITERAL_TYPES]
            return f"a {cls.__name__}", keys_only
        if edges and edges[0][0] == "{key}":
            return f"a {cls.__name__}", edges[1::2]
        return f"{cls.__name__}({', '.join(self.describe_value(x)[0] for _, x in edges)})", []

    def describe_member(self, value: object, depth: int = 2) -> str:
        """Return a text by which the members of a set can be sorted."""
        text, edges = self.describe_value(value)
        parts = sorted(x + self.describe_member(y, depth - 1) for x, y in edges) if depth else ()
        return " ".join([text, *parts])
