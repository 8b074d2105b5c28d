"""Reads a running game's state as fields: values at paths such as `Level.hero.rect`.

A scan traverses the active scenes, the context and the game's globals. That is too slow to repeat
after every action, so between scans only the fields that have been seen to change are read.
"""

import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from enum import Enum
from itertools import islice
from operator import attrgetter, itemgetter, methodcaller
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from scenestack._core import ResourceScope, StackNode
from scenestack._state.class_plans import get_class_plan
from scenestack._state.namespaces import CodeAdapter
from scenestack._state.type_table import SCALAR_TYPES, Category, get_type_info
from scenestack.testing._globals import GameGlobals

_MAX_SCANNED_FIELDS = 1_500
"""For the scenes and the context, and again for the globals. Shallow fields come first."""
_MAX_TOTAL_FIELDS = 50_000
_MAX_WATCHED_FIELDS = 200
"""For each root."""
_MAX_SEQUENCE_LENGTH = 16
_MAX_MAPPING_LENGTH = 200
"""The items of a longer sequence or mapping are not fields."""
_MAX_POINT_LENGTH = 4
_NUMBER_TYPES = frozenset({int, float})
_SUMMARY_TYPES = SCALAR_TYPES - {float}
"""Their values are their own summaries."""
_LIBRARY_ATTRIBUTES = frozenset({"enter_count"})
"""The stack sets it on each scene. It would make every visit to a scene a new state."""
_CODE_TYPES = (type, ModuleType, FunctionType, MethodType)

type Getter = Callable[[Any], Any]


class Field:
    """A path from a root object to a value. Fields form a tree, and compare by identity."""

    __slots__ = ("children", "getters", "initial_value", "is_watched", "name", "parent")

    def __init__(
        self, parent: Field | None, name: str, getters: tuple[Getter, ...], initial_value: Hashable
    ) -> None:
        self.parent, self.name, self.getters = parent, name, getters
        self.initial_value = initial_value
        self.children: dict[Hashable, Field] | None = None
        """`None` until a scan has traversed the value."""
        self.is_watched = False

    def __repr__(self) -> str:
        return f"{self.parent or ''}{self.name}"


class Observation(NamedTuple):
    scenes: str
    """The ids of the scenes on the main stack and its substacks."""
    values: dict[Field, Any]
    """The result of `summarize_value` for each field that is watched."""


class FieldReader:
    """Observes the games of one `make_stack`, and learns which of their fields change."""

    def __init__(self, game_globals: GameGlobals) -> None:
        self._globals = game_globals
        self._roots: dict[str, Field] = {}
        self._watched: dict[str, list[Field]] = {}
        """By the name of their root."""
        self._opaque_root_names: set[str] = set()
        """The roots that hold another library's objects, whose state only `save_state` shows."""
        self._field_count = 0
        self.last_scan_size = 0
        """In fields."""

    def observe(self, node: StackNode, *, scans: bool = False) -> Observation:
        """Read the watched fields of the game at `node`. If `scans`, first look for more."""
        scenes, roots = self._get_stack_roots(node)
        if scans or not roots.keys() <= self._roots.keys():
            visited_ids: set[int] = set()
            self.last_scan_size = 0
            self._scan(roots, visited_ids)
            self._scan(self._globals.modules, visited_ids)
        roots.update(self._globals.modules)
        values = {
            field: _read_field(field, root)
            for name, root in roots.items()
            for field in self._watched.get(name, ())
        }
        return Observation(scenes, values)

    def ignore_field(self, field: Field) -> None:
        """Stop reading `field`, for good."""
        root = field
        while root.parent is not None:
            root = root.parent
        self._watched[root.name].remove(field)

    def _get_stack_roots(self, root: StackNode) -> tuple[str, dict[str, Any]]:
        nodes = (root, *root.iter_descendants(root.entries.activations))
        scenes, timer_count = {}, 0
        for node in nodes:
            for activation in node.entries.activations:
                scenes[f"{node.path}/{activation.id}"] = activation.scene
                if isinstance(activation.scope, ResourceScope):
                    timer_count += len(activation.scope.timers.get_pending_calls())
        roots = {"<context>": root.registry.stack.context, **scenes}
        for name in [name for name in roots if name in self._opaque_root_names]:
            with suppress(Exception):  # a game need not be able to save at every moment
                roots[f"{name}.save_state()"] = roots[name].save_state()
        roots["<timers>"] = str(timer_count)
        is_loading = any(node.loading_proxy is not None for node in nodes)
        return " ".join(scenes) + " <loading>" * is_loading, roots

    def _scan(self, roots: dict[str, Any], visited_ids: set[int]) -> None:
        pending: deque[tuple[str, Field, Any]] = deque()
        for name, value in roots.items():
            if name not in self._roots:
                self._roots[name] = Field(None, name, (), summarize_value(value))
                self._watched[name] = []
            pending.append((name, self._roots[name], value))
        for _ in range(_MAX_SCANNED_FIELDS):
            if not pending:
                break
            self.last_scan_size += 1
            root_name, field, value = pending.popleft()
            is_scalar = type(value) in SCALAR_TYPES
            if not is_scalar and id(value) in visited_ids and field.parent is not None:
                continue
            summary, watched = summarize_value(value), self._watched[root_name]
            is_changed = not field.is_watched and summary != field.initial_value
            if is_changed and len(watched) < _MAX_WATCHED_FIELDS:
                field.is_watched = True
                watched.append(field)
            if not is_scalar and type(summary) is not tuple:
                visited_ids.add(id(value))
                children = self._iter_children(root_name, field, value)
                pending += ((root_name, child, part) for child, part in children)

    def _iter_children(
        self, root_name: str, field: Field, value: Any
    ) -> Iterator[tuple[Field, Any]]:
        was_traversed = field.children is not None
        children = field.children = field.children or {}
        for create_getter, key, part in self._iter_parts(root_name, value):
            if (child := children.get((create_getter, key))) is None:
                if self._field_count >= _MAX_TOTAL_FIELDS:
                    continue
                self._field_count += 1
                is_attribute = create_getter is attrgetter
                # A part that was absent before had the class's default, or no value.
                default = getattr(type(value), key, None) if is_attribute else None
                child = children[create_getter, key] = Field(
                    field,
                    f".{key}" if is_attribute else f"[{key!r}]",
                    (*field.getters, create_getter(key)),
                    summarize_value(default if was_traversed else part),
                )
            yield child, part

    def _iter_parts(self, root_name: str, value: Any) -> Iterator[tuple[Any, Any, Any]]:
        """Yield a function that makes a getter, its argument and the part, for each part."""
        cls: type = type(value)
        plan, category = get_class_plan(cls, self._globals.packages), get_type_info(cls).category
        if plan.has_unrecorded_state:
            self._opaque_root_names.add(root_name)
        if category is Category.SEQUENCE and len(value) <= _MAX_SEQUENCE_LENGTH:
            yield from ((itemgetter, index, item) for index, item in enumerate(value))
        elif category is Category.MAPPING and len(value) <= _MAX_MAPPING_LENGTH:
            for index, (key, item) in enumerate(value.items()):
                if _is_constant(key):
                    yield _create_item_getter, key, item
                elif index < _MAX_SEQUENCE_LENGTH:  # as the members of a sprite group are stored
                    yield _create_key_getter, index, key
        for name, part in self._iter_attributes(value):
            yield attrgetter, name, part
        if plan.is_game_class:
            yield attrgetter, "__class__", cls

    def _iter_attributes(self, value: Any) -> Iterable[tuple[str, Any]]:
        """Return the attributes that a checkpoint records, except for code and imports."""
        cls: type = type(value)
        plan = get_class_plan(cls, self._globals.packages)
        if plan.layout is not None:
            batches = plan.layout.read([value])
            edges = (adapter.get_edges(states, 0) for adapter, _, states in batches)
            leaf_names = plan.layout.leaf_names | _LIBRARY_ATTRIBUTES
            return [(x[1:], part) for xs in edges for x, part in xs if x[1:] not in leaf_names]
        is_module = issubclass(cls, ModuleType)
        if not (is_module or issubclass(cls, type)):
            return ()
        adapter = next(adapter for adapter in plan.adapters if isinstance(adapter, CodeAdapter))
        if _get_first(adapter.get_module_names([value])) not in self._globals.packages:
            return ()
        excluded_types = (ModuleType, FunctionType, property, staticmethod, classmethod)
        return [
            (segment[1:], part)
            for segment, part in adapter.get_edges(adapter.read([value]), 0)
            if not segment.startswith(".__") and not issubclass(type(part), excluded_types)
        ]


def summarize_value(value: Any) -> Hashable:
    """Return a hashable summary of `value`, without the parts that are fields of their own.

    A number stays a number, and a point or a rectangle becomes a tuple of numbers. No other summary
    is a number or a tuple.
    """
    cls: type = type(value)
    if cls in _SUMMARY_TYPES:
        return value  # type: ignore[no-any-return]
    if cls is float:
        return round(value, 3) if math.isfinite(value) else str(value)
    if issubclass(cls, Enum):
        return str(value.name)
    if cls.__module__ == "numpy" and hasattr(cls, "tolist") and value.size <= _MAX_POINT_LENGTH:
        return summarize_value(value.tolist())
    category = get_type_info(cls).category
    if category is Category.ENGINE_VALUE:
        return _summarize_point(value)
    has_point_length = category is Category.SEQUENCE and 2 <= len(value) <= _MAX_POINT_LENGTH
    if has_point_length and _NUMBER_TYPES.issuperset(map(type, value)):
        return _summarize_point(value)
    if category in (Category.SEQUENCE, Category.SET, Category.MAPPING):
        is_inventory = len(value) <= _MAX_MAPPING_LENGTH and all(map(_is_constant, value))
        return frozenset(value) if is_inventory else f"{len(value)} items"
    # A state machine's current state is often a function, a class, or an instance of one.
    return str(getattr(value if issubclass(cls, _CODE_TYPES) else cls, "__name__", ""))


def _summarize_point(numbers: Iterable[float]) -> tuple[float, ...]:
    return tuple([round(number, 3) if math.isfinite(number) else 0 for number in numbers])


def _is_constant(value: Any) -> bool:
    """Return whether `value` is immutable, and equal to its counterpart in another game."""
    cls = type(value)
    if cls is tuple:
        return SCALAR_TYPES.issuperset(map(type, value))
    return cls in SCALAR_TYPES or issubclass(cls, Enum)


def _read_field(field: Field, value: Any) -> Hashable:
    try:
        for getter in field.getters:
            value = getter(value)
    except AttributeError, LookupError, TypeError:  # the path does not exist at the moment
        return None
    return value if type(value) in _SUMMARY_TYPES else summarize_value(value)


def _create_item_getter(key: Hashable) -> Getter:
    return methodcaller("get", key)  # indexing would add the key to a `defaultdict`


def _create_key_getter(index: int) -> Getter:
    return lambda mapping: _get_first(islice(mapping, index, None))


def _get_first(values: Iterable[object]) -> object:
    return next(iter(values), None)
