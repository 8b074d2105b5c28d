"""From an object graph to tables."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice, repeat
from types import NoneType
from typing import Any, NamedTuple, Protocol

from scenestack._state.adapters import MISSING, Edge
from scenestack._state.attribute_changes import get_declared_names
from scenestack._state.attributes import AttributeLayout
from scenestack._state.codec import Codec, Compressed, Parts, UnsaveableError
from scenestack._state.graph import GraphRecord
from scenestack._state.graph_format import (
    CONSTANT_TYPE,
    EXTERNAL_TYPE,
    MAX_INLINE_TEXT_LENGTH,
    MAX_INLINE_TUPLE_LENGTH,
    REFERENCE_PREFIX,
    Path,
    Scalar,
    Value,
    check_decompressed_size,
    check_object_count,
    check_table_count,
)
from scenestack._state.graph_schema import Graph, Table
from scenestack._state.hash_limits import HashBudget
from scenestack._state.packages import GamePackages
from scenestack._state.save_plans import (
    SavePlan,
    describe_unsaveable,
    find_save_plan,
    find_stored_class,
)
from scenestack._state.type_table import SCALAR_TYPES, registered_codecs

_MAX_INLINE_INTEGER = 2**63
_ALWAYS_INLINE_TYPES = frozenset({NoneType, bool})
_INLINE_TYPES = frozenset({NoneType, bool, int, float, str})
_BOXED_TYPES = frozenset({int, float, str, bytes, complex, range, object, Compressed})
"""The traversal skips these or tells them apart by identity, so the encoder adds their rows."""


class Constants(Protocol):
    """The objects that exist in every process of the game, as the encoder needs to know them."""

    def select_constants(self, instances: list[Any]) -> Mapping[int, Path]:
        """Return the path of each of `instances`, which have one class, that is stored by name."""

    def select_origins(self, instances: list[Any]) -> Mapping[int, Path]:
        """Return the path of each of `instances` that a load fills in place."""


class Problem(NamedTuple):
    """An object that cannot be saved. `reason` continues its path, and ends with the remedy."""

    value: object
    reason: str


class ObjectGroup(NamedTuple):
    """Objects of one class that have the same attributes."""

    plan: SavePlan
    instances: list[Any]
    fields: tuple[str, ...]
    columns: list[Sequence[Any]]
    """For each of `fields`, its value in each of `instances`."""
    parts: list[Parts]
    """Those of each of `instances`. It is empty if the codec has no parts."""


class GraphEncoder(GraphRecord):
    """The objects that are reachable from `roots`, read for a save.

    Args:
        roots: Each value to save, after the name with which its paths begin.
        packages: The game's own packages.
        select_externals: Takes objects of one class, and returns by id the description of each
            that the load will provide.
        constants: The objects that are stored by name, or are loaded in place.
    """

    def __init__(
        self,
        roots: Iterable[Edge],
        packages: GamePackages,
        select_externals: Callable[[list[Any]], Mapping[int, Sequence[Scalar]]],
        constants: Constants,
    ) -> None:
        self._select_externals = select_externals
        self._constants = constants
        super().__init__(roots, packages)

    def encode_value(self, value: object) -> Value:
        """Return the stored form of a root, or of any other object that was reached."""
        return self._names.get(id(value), value)  # type: ignore[arg-type]

    def create_graph(self) -> Graph:
        """Return the tables. There must be no `problems`.

        Raises:
            GraphError: The graph exceeds a limit, so that it could not be loaded.
        """
        tables: dict[tuple[str, tuple[str, ...]], Table] = {}
        for type_name, rows in self._named_rows.items():
            tables[type_name, ()] = Table(type=type_name, rows=rows)
        copied_size, hash_budget = 0, HashBudget()
        for group in self.groups:
            key, codec = (group.plan.type_name, group.fields), group.plan.codec
            if key not in tables:
                tables[key] = self._create_table(group)
            tables[key].rows += self._create_rows(group)
            if codec.copies_parts:
                copied_size += sum(map(_get_copied_size, chain.from_iterable(group.parts)))
            if type(codec).get_keys is not Codec.get_keys:
                for parts in group.parts:
                    hash_budget.charge_keys(codec.get_keys(parts))
        check_object_count(sum(len(table.rows) for table in tables.values()))
        check_table_count(len(tables))
        check_decompressed_size(copied_size)
        origins = {self._names[key]: path for key, path in self.origins.items()}
        return Graph(origins=origins, tables=list(tables.values()))

    def get_edges(self, value: object) -> list[Edge]:
        if id(value) not in self._group_index:
            return []
        group, index = self._group_index[id(value)]
        edges = [(f".{x}", y[index]) for x, y in zip(group.fields, group.columns, strict=True)]
        return [*edges, *(group.plan.codec.label_parts(group.parts[index]) if group.parts else ())]

    # Reading the objects

    def _traverse(self) -> None:
        """Read the graph; and again if an object belongs only to groups that nothing else holds."""
        while True:
            self.instances.clear()
            self.groups: list[ObjectGroup] = []
            self.problems: list[Problem] = []
            self.origins: dict[int, Path] = {}
            self._names: dict[int, str] = {}
            self._named_rows: defaultdict[str, list[tuple[Value, ...]]] = defaultdict(list)
            self._name_counts: Counter[str] = Counter()
            self._boxed_names: dict[object, str] = {}
            self._inline_ids: set[int] = set()
            """The ids of the columns that need no conversion."""
            roots = self._roots
            self._roots = [("", x) for x in self._select_objects([x for _, x in roots])]
            super()._traverse()
            self._roots = roots
            if not (orphans := self._filter_weak_parts()):
                break
            self._roots += orphans
        if not registered_codecs.keys().isdisjoint(self.instances):
            self.problems += self._find_registered_cycles()

    def _record_instances(self, cls: type, instances: list[Any]) -> Iterator[Iterable[object]]:
        self.instances.setdefault(cls, []).extend(instances)
        if not (instances := self._remove_named(instances)):
            return
        if (plan := find_save_plan(cls, self.packages)) is None:
            self.problems += (Problem(x, describe_unsaveable(x, self.packages)) for x in instances)
            return
        if cls.__module__ in self.packages and not self._can_find_class(plan.type_name, cls):
            reason = f"is of one of several classes named {plan.type_name}; give each its own name"
            self.problems.append(Problem(instances[0], reason))
        self.origins.update(self._constants.select_origins(instances))
        self._assign_names(plan.type_name.rpartition(".")[2], instances)
        for group in self._read_groups(plan, instances):
            self.groups.append(group)
            for column in group.columns:
                yield (objects := self._select_objects(column))
                if not (objects or self._has_boxed_values):
                    self._inline_ids.add(id(column))
            if group.parts and not plan.codec.has_weak_parts and cls not in (str, Compressed):
                yield (objects := self._select_objects([*chain.from_iterable(group.parts)]))
                if objects or self._has_boxed_values:
                    continue
            if not plan.codec.has_weak_parts and cls is not str:
                self._inline_ids.add(id(group.parts))
            elif cls is str:
                self._select_objects([x for parts in group.parts for x in parts[1:]])

    def _can_find_class(self, type_name: str, cls: type) -> bool:
        is_first_batch = not any(group.plan.type_name == type_name for group in self.groups[-50:])
        if issubclass(cls, type) or not is_first_batch:
            return True
        return find_stored_class(type_name, self.packages) is cls

    def _remove_named(self, instances: list[Any]) -> list[Any]:
        """Give a row to each external and constant among `instances`, and return the others."""
        if descriptions := self._select_externals(instances):
            instances = self._add_named_rows(EXTERNAL_TYPE, instances, descriptions)
        if instances and (paths := self._constants.select_constants(instances)):
            instances = self._add_named_rows(CONSTANT_TYPE, instances, paths)
        return instances

    def _add_named_rows(
        self, type_name: str, instances: list[Any], descriptions: Mapping[int, Sequence[Scalar]]
    ) -> list[Any]:
        named = [x for x in instances if id(x) in descriptions]
        self._assign_names(type_name, named)
        self._named_rows[type_name] += ((self._names[id(x)], *descriptions[id(x)]) for x in named)
        return [x for x in instances if id(x) not in descriptions]

    def _assign_names(self, label: str, instances: list[Any]) -> None:
        prefix, start = f"{REFERENCE_PREFIX}{label}:", self._name_counts[label]
        self._name_counts[label] = end = start + len(instances)
        names = [f"{prefix}{number}" for number in range(start, end)]
        self._names.update(zip(map(id, instances), names, strict=True))

    def _read_groups(self, plan: SavePlan, instances: list[Any]) -> Iterator[ObjectGroup]:
        batches = read_attributes(plan.layout, instances) if plan.layout else [(instances, (), [])]
        for members, fields, columns in batches:
            parts: list[Parts] = []
            if type(plan.codec).encode is not Codec.encode:
                try:
                    parts = list(map(plan.codec.encode, members))
                except UnsaveableError:
                    parts = [self._try_encode(plan.codec, member) for member in members]
            if not all(type(name) is str for name in fields):
                self.problems.append(Problem(members[0], "has an attribute whose name is no str"))
            yield ObjectGroup(plan, members, fields, columns, parts)

    def _try_encode(self, codec: Codec, instance: object) -> Parts:
        try:
            return codec.encode(instance)
        except UnsaveableError as error:
            self.problems.append(Problem(instance, str(error)))
            self._failed_ids.add(id(instance))
            return ()

    @cached_property
    def _failed_ids(self) -> set[int]:
        return set()

    def _select_objects(self, values: Sequence[Any]) -> Sequence[Any]:
        """Return those of `values` that the traversal must visit, and add rows for odd scalars."""
        classes = set(map(type, values))
        objects: list[Any] = []
        boxed: list[Any] = []
        for cls in classes & _BOXED_TYPES:
            same = values if len(classes) == 1 else [x for x in values if type(x) is cls]
            if not _are_inline(cls, same):
                boxed += (x for x in same if not _are_inline(cls, (x,)))
        if tuple in classes:
            tuples = values if len(classes) == 1 else [x for x in values if type(x) is tuple]
            if not _are_inline_tuples(tuples):
                objects += (x for x in tuples if not _are_inline_tuples((x,)))
        if others := classes - _BOXED_TYPES - _ALWAYS_INLINE_TYPES - {tuple}:
            is_all = len(others) == len(classes)
            objects += values if is_all else (x for x in values if type(x) in others)
        if boxed:
            # The order of a set of classes differs between processes.
            boxed.sort(key=lambda value: type(value).__name__)
            objects += self._box_values(boxed)
        self._has_boxed_values = bool(boxed)
        return objects

    def _box_values(self, values: list[Any]) -> Iterator[object]:
        """Give each of `values` a row, which equal strings share, and yield the rows' objects."""
        for value in values:
            if id(value) in self._names:
                continue
            is_text = (cls := type(value)) in (str, bytes, Compressed)
            if is_text and (name := self._boxed_names.get((cls, value))):
                self._names[id(value)] = name
                continue
            yield from chain.from_iterable([*self._record_instances(cls, [value])])
            if is_text:
                self._boxed_names[cls, value] = self._names[id(value)]

    def _filter_weak_parts(self) -> list[Edge]:
        """Drop the weak parts that were not reached. Return one for each object left with none."""
        orphans: dict[int, Edge] = {}
        for group in self.groups:
            for index, parts in enumerate(group.parts if group.plan.codec.has_weak_parts else ()):
                group.parts[index] = kept = [part for part in parts if id(part) in self._names]
                if parts and not kept and parts[0] not in self.instances.get(type(parts[0]), ()):
                    label = f"{type(group.instances[index]).__name__}.<group>"
                    orphans[id(parts[0])] = label, parts[0]
        return list(orphans.values())

    def _find_registered_cycles(self) -> Iterator[Problem]:
        """A registered `decode` function needs its whole value before its object can exist."""

        def get_parts(value: object) -> Iterator[object]:
            cls = type(value)
            if cls in registered_codecs or cls.__module__ in ("builtins", "collections"):
                return (x for _, x in self.get_edges(value) if type(x) not in SCALAR_TYPES)
            return iter(())

        finished_ids: set[int] = set()
        for start in chain.from_iterable(self.instances.get(x, ()) for x in registered_codecs):
            path = {id(start): (start, get_parts(start))}
            while path:
                part = next(path[next(reversed(path))][1], MISSING)
                if part is MISSING:
                    finished_ids.add(path.popitem()[0])
                elif id(part) not in path and id(part) not in finished_ids:
                    path[id(part)] = part, get_parts(part)
                elif id(part) in path and type(part) in registered_codecs:
                    reason = "is part of its own encoded value; leave the back reference out of it"
                    yield Problem(part, reason)
                    return

    @cached_property
    def _group_index(self) -> dict[int, tuple[ObjectGroup, int]]:
        return {
            id(instance): (group, index)
            for group in self.groups
            for index, instance in enumerate(group.instances)
            if id(instance) not in self._failed_ids
        }

    # Writing the tables

    def _create_table(self, group: ObjectGroup) -> Table:
        table = Table(type=group.plan.type_name, fields=group.fields, rows=[])
        if (layout := group.plan.layout) is not None and layout.cls.__module__ in self.packages:
            declared = get_declared_names(layout.cls, self.packages) - layout.ignored_names
            table.declared = None if declared == {*group.fields} else tuple(sorted(declared))
        return table

    def _create_rows(self, group: ObjectGroup) -> Iterable[tuple[Value, ...]]:
        names = map(self._names.__getitem__, map(id, group.instances))
        rows = zip(names, *map(self._convert_values, group.columns), strict=True)
        if not (parts := group.parts):
            return rows
        if group.plan.type_name == "builtins.str":  # the text itself is never a reference
            parts = [(text, *self._convert_values(rest)) for text, *rest in parts]
        elif id(parts) not in self._inline_ids:
            values = iter(self._convert_values([*chain.from_iterable(parts)]))
            parts = map(islice, repeat(values), map(len, parts))  # type: ignore[assignment]
        return [(*row, *row_parts) for row, row_parts in zip(rows, parts, strict=True)]

    def _convert_values(self, values: Sequence[Any]) -> Iterable[Value]:
        if id(values) in self._inline_ids:
            return values
        return map(self._names.get, map(id, values), values)


def read_attributes(
    layout: AttributeLayout, instances: list[Any]
) -> list[tuple[list[Any], tuple[str, ...], list[Sequence[Any]]]]:
    """Group `instances` by the names of their attributes, and return one column for each name."""
    batches = layout.read(instances)
    if sum(len(batch.instances) for batch in batches) == len(instances) and all(
        hasattr(adapter, "names") and type(states) is list for adapter, _, states in batches
    ):
        return [
            (members, names, [states[index :: len(names)] for index in range(len(names))])
            for adapter, members, states in batches
            for names in [tuple(adapter.names)]  # type: ignore[attr-defined]
        ]
    if len(batches) == 1 and not hasattr(batches[0].adapter, "names"):
        attributes: Collection[dict[str, Any]] = batches[0].states
    else:
        by_id: dict[int, dict[str, Any]] = {id(instance): {} for instance in instances}
        for adapter, members, states in batches:
            for index, member in enumerate(members):
                by_id[id(member)].update((x[1:], y) for x, y in adapter.get_edges(states, index))
        attributes = by_id.values()
    groups: defaultdict[tuple[str, ...], tuple[list[Any], list[Any]]]
    groups = defaultdict(lambda: ([], []))
    for instance, values in zip(instances, attributes, strict=True):
        members, rows = groups[tuple(values)]
        members.append(instance)
        rows.append(values.values())
    return [
        (members, names, [*zip(*rows, strict=True)]) for names, (members, rows) in groups.items()
    ]


def _are_inline(cls: type, values: Sequence[Any]) -> bool:
    """Return whether JSON holds all `values`, of the class `cls`, as they are. It may err to no."""
    if cls is int:
        return bool(min(values) >= -_MAX_INLINE_INTEGER and max(values) < _MAX_INLINE_INTEGER)
    if cls is float:
        return math.isfinite(sum(values))
    if cls is not str:
        return cls in _ALWAYS_INLINE_TYPES
    texts = set(values)
    if max(map(len, texts)) > MAX_INLINE_TEXT_LENGTH:
        return False
    joined = "\n" + "\n".join(texts)
    is_encodable = joined.isascii() or joined.encode(errors="replace").decode() == joined
    return is_encodable and f"\n{REFERENCE_PREFIX}" not in joined


def _are_inline_tuples(tuples: Sequence[tuple[Any, ...]]) -> bool:
    if max(map(len, tuples)) > MAX_INLINE_TUPLE_LENGTH:
        return False
    items = [*chain.from_iterable(tuples)]
    classes = set(map(type, items))
    return classes <= _INLINE_TYPES and all(
        _are_inline(cls, items if len(classes) == 1 else [x for x in items if type(x) is cls])
        for cls in classes
    )


def _get_copied_size(part: object) -> int:
    return part.size if type(part) is Compressed else 0
