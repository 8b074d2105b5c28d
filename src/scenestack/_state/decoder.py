"""From tables to an object graph. The tables come from a file, so nothing in them is trusted.

A mutable object is first created empty and then filled, so it can be part of any cycle. An
immutable one is created once its parts exist. Until then, and until the caller has provided an
external object, `None` stands in for it, and whatever refers to it is filled again later.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, compress, filterfalse, repeat
from typing import Any, Protocol

import msgspec

from scenestack._state.adapters import MISSING, Phase, exhaust
from scenestack._state.attribute_changes import (
    find_default_factory,
    get_declared_names,
    has_setter,
    match_attributes,
)
from scenestack._state.attributes import find_slots
from scenestack._state.codec import Codec, Compressed, Parts
from scenestack._state.encoder import read_attributes
from scenestack._state.graph_format import (
    CONSTANT_TYPE,
    EXTERNAL_TYPE,
    REFERENCE_PREFIX,
    GraphError,
    Path,
    Value,
    check_decompressed_size,
    check_object_count,
    check_table_count,
)
from scenestack._state.graph_schema import Graph, Table
from scenestack._state.hash_limits import HashBudget
from scenestack._state.packages import GamePackages
from scenestack._state.paths import format_path
from scenestack._state.save_plans import RegisteredCodec, find_save_plan, find_stored_class
from scenestack._state.symbols import MethodCodec
from scenestack._state.type_table import SCALAR_TYPES

type Row = tuple[Any, ...]
type Setter = Callable[[Any, Any], object]

_MAX_PASSES = 20
_MAX_UNUSABLE_TABLES = 100


class Constants(Protocol):
    """The objects that exist in every process of the game, as the decoder needs to know them."""

    def find_constant(self, path: Path) -> object:
        """Return the object at `path`, or `MISSING` if a file must not refer to one there."""

    def find_origin(self, path: Path) -> object:
        """Return the object at `path`, or `MISSING` if a load must not write to one there."""


class _TableReader:
    """A table, checked against the current version of its class."""

    def __init__(self, table: Table, cls: type, packages: GamePackages) -> None:
        if (plan := find_save_plan(cls, packages)) is None:
            raise GraphError(f"{table.type} is not a class of the game or a registered type")
        self.cls, self.codec, self.layout = cls, plan.codec, plan.layout
        self.rows: list[Row] = table.rows
        self.parts_start = 1 + len(table.fields)
        self.is_text = cls is str or cls is Compressed
        """Whether a row holds one string as it is, which is no reference."""
        self.setters: list[Setter | None] = []
        self.defaults: list[tuple[Setter, Callable[[], object]]] = []
        self.kept_names: set[str | None] = set()
        if self.rows and min(map(len, self.rows)) < self.parts_start:
            raise GraphError(f"a row of {table.type} has too few values")
        if self.layout is None:
            if table.fields:
                raise GraphError(f"{table.type} has no attributes")
            return
        names: Sequence[str | None] = table.fields
        if cls.__module__ in packages:
            old_names = table.fields if table.declared is None else table.declared
            ignored_names = self.layout.ignored_names
            current_names = get_declared_names(cls, packages) - ignored_names
            changes = match_attributes(
                cls, table.fields, {*old_names} - ignored_names, current_names
            )
            names = changes.names
            self.kept_names.update(changes.added_names)
            for name in changes.added_names:
                if (factory := find_default_factory(cls, name)) is not None:
                    self.defaults.append((create_setter(cls, name), factory))
        self.kept_names.update(names)
        self.setters = [
            None if name is None or name in self.layout.ignored_names else create_setter(cls, name)
            for name in names
        ]

    def get_creation_values(self, row: Row) -> Row:
        count = self.codec.creation_part_count
        values = row[self.parts_start : None if count is None else self.parts_start + count]
        return values[2 if self.cls is Compressed else 1 :] if self.is_text else values


class GraphDecoder:
    """The objects of `graph`. Creating one builds all that it can, and changes no existing object.

    Every method raises `GraphError` if `graph` is invalid or does not fit the game.

    `roots` are the values that the caller will decode. If the game no longer has some attribute or
    class, only what they still lead to is built.

    Attributes:
        externals: By name, the description of each object that has yet to be passed to `provide`.
        reused: By name, the existing objects that `fill_again` writes to.
    """

    def __init__(
        self,
        graph: Graph,
        packages: GamePackages,
        constants: Constants,
        roots: list[Value],
        has_dropped_roots: bool,
    ) -> None:
        check_object_count(sum(len(table.rows) for table in graph.tables))
        check_table_count(len(graph.tables))
        self.externals: dict[str, Row] = {}
        self.reused: dict[str, object] = {}
        self._objects: dict[Any, Any] = {}
        self._readers: list[_TableReader] = []
        self._uncreated: dict[str, tuple[_TableReader, Row]] = {}
        self._errors: dict[object, GraphError] = {}
        """By name, why an object cannot be built. That matters only if a root leads to it."""
        self._writes_reused = False
        with _reporting_errors("its objects"):
            self._read_tables(graph.tables, packages, constants)
            self._drop_unreachable(roots, has_dropped_roots)
            self._check_references(roots)
            self._create_empty_objects()
            self._create_objects(is_deep=False)
            self._reuse_objects(graph.origins, constants)
            self._complete_objects(None)

    def decode_value(self, value: Value) -> Any:
        """Return the object that the stored `value` stands for. It is `None` while pending."""
        if type(value) is str and value.startswith(REFERENCE_PREFIX) and value not in self._objects:
            raise GraphError(f"it refers to the missing object {value}")
        return self._objects.get(value, value)

    def find_object(self, name: str) -> object:
        """Return the object `name`, or `None`."""
        return self._objects.get(name)

    def is_reference(self, value: Value) -> bool:
        return type(value) is str and value in self._objects

    def is_pending(self, value: object) -> bool:
        """Return whether the stored `value` names an object that does not exist yet."""
        return value in self._uncreated or value in self.externals

    def check_methods(self, owner_classes: Mapping[str, type]) -> None:
        """Check the methods of the external objects whose classes, by name, are `owner_classes`."""
        for reader, row in self._uncreated.values():
            if isinstance(reader.codec, MethodCodec) and len(row) == 3 and row[1] in owner_classes:
                reader.codec.require_method(owner_classes[row[1]], row[2])

    def provide(self, objects: Mapping[str, object]) -> None:
        """Supply external `objects` by name, and complete those that refer to them."""
        if not objects:
            return
        for name in objects:
            del self.externals[name]
        self._objects.update(objects)
        with _reporting_errors("its objects"):
            names = {*objects, *self._uncreated}
            self._create_objects(is_deep=False)
            self._complete_objects(names)

    def fill_again(self) -> None:
        """Give every object its saved state, `reused` included, whatever has changed it since."""
        self._writes_reused = True
        with _reporting_errors("its objects"):
            self._fill_rows([(reader, reader.rows) for reader in self._readers], is_repeated=True)

    def check_complete(self) -> None:
        """Raise unless every object exists, or is waiting for an external one."""
        waiting_names = set(self.externals)
        for name in self._sort_parts_first(is_deep=False):
            reader, row = self._uncreated[name]
            is_deferred = self.externals and isinstance(reader.codec, RegisteredCodec)
            if not is_deferred and waiting_names.isdisjoint(row[1:]):
                raise GraphError(f"{name} is immutable, and contains itself")
            waiting_names.add(name)

    # Checking the tables

    def _read_tables(
        self, tables: list[Table], packages: GamePackages, constants: Constants
    ) -> None:
        classes: dict[str, type] = {}
        error_count = 0
        for table in tables:
            names: list[Any] = [row[0] for row in table.rows]
            count = len(self._objects)
            self._objects.update(zip(map(str.__str__, names), repeat(None)))
            if len(self._objects) < count + len(names):
                raise GraphError(f"two objects have the same name, one of them a {table.type}")
            if not all(map(str.startswith, names, repeat(REFERENCE_PREFIX))):
                raise GraphError(f"the name of a {table.type} lacks the prefix {REFERENCE_PREFIX}")
            if table.type == EXTERNAL_TYPE:
                self.externals.update(
                    (name, row[1:]) for name, row in zip(names, table.rows, strict=True)
                )
            elif table.type == CONSTANT_TYPE:
                for name, *path in table.rows:
                    self._objects[name] = value = constants.find_constant(tuple(path))  # type: ignore[arg-type]
                    if value is MISSING:
                        self._errors[name] = GraphError(
                            f"it refers to {format_path(path)}, which is not a constant of the "
                            "game; keep that name, and import its module before the load"
                        )
            else:
                try:
                    if table.type not in classes:
                        classes[table.type] = find_stored_class(table.type, packages)
                    self._readers.append(_TableReader(table, classes[table.type], packages))
                except GraphError as error:
                    self._errors.update(dict.fromkeys(names, error))
                    if (error_count := error_count + 1) > _MAX_UNUSABLE_TABLES:
                        raise

    def _drop_unreachable(self, roots: list[Value], has_dropped_roots: bool) -> None:
        """Drop what only removed attributes lead to, since its classes may be gone too."""
        has_dropped = any(None in reader.setters for reader in self._readers)
        if not (self._errors or has_dropped or has_dropped_roots):
            return
        reached = {value for value in roots if self.is_reference(value)}
        pending = [value for value in roots if value in reached]
        for name in pending:
            if name in self._errors:
                raise self._errors[name]
            reader, row = self._row_index.get(name, (None, ()))  # type: ignore[arg-type]
            if reader is not None:
                values = [*compress(row[1:], reader.setters), *row[reader.parts_start :]]
                new = dict.fromkeys(x for x in values if self.is_reference(x) and x not in reached)
                reached.update(new)
                pending += new
        vars(self).pop("_row_index", None)
        self.externals = {name: row for name, row in self.externals.items() if name in reached}
        for reader in self._readers:
            reader.rows = [row for row in reader.rows if row[0] in reached]

    def _check_references(self, roots: list[Value]) -> None:
        """Check that each reference has an object, and that the copies of long data are bounded."""
        exhaust(map(self.decode_value, roots))
        sizes = {
            row[0]: row[1] if reader.cls is Compressed else len(row[1] or "")
            for reader in self._readers
            if reader.is_text
            for row in reader.rows
        }
        if any(type(size) is not int or size < 0 for size in sizes.values()):
            raise GraphError("the size of compressed data is not a count of bytes")
        copied_size = 0
        for reader in self._readers:
            values = (x[2:] for x in reader.rows) if reader.is_text else reader.rows
            if reader.cls is Compressed:
                continue
            texts = [x for x in chain.from_iterable(values) if type(x) is str]
            for text in set(filterfalse(self._objects.__contains__, texts)):
                self.decode_value(text)
            if reader.codec.copies_parts and sizes:
                copied_size += sum(map(sizes.get, texts, repeat(0)))
        check_decompressed_size(copied_size)

    # Creating the objects

    def _create_empty_objects(self) -> None:
        for reader in self._readers:
            cls, codec, names = reader.cls, reader.codec, [row[0] for row in reader.rows]
            if codec.creation_part_count != 0:
                self._uncreated.update(zip(names, zip(repeat(reader), reader.rows), strict=True))
                continue
            with _reporting_errors(cls.__name__):
                instances: Iterable[object]
                if type(codec).create is Codec.create or cls in (list, dict, set):
                    allocate: Any = object.__new__ if cls not in (list, dict, set) else cls.__new__
                    instances = map(allocate, repeat(cls, len(names)))
                else:
                    instances = map(codec.create, repeat(cls, len(names)), repeat(()))
                self._objects.update(zip(names, instances, strict=True))

    def _reuse_objects(self, origins: Mapping[str, Path], constants: Constants) -> None:
        """Replace new objects by existing ones, and create the immutable objects again."""
        for name, path in origins.items():
            reader, row = self._row_index.get(name, (None, ()))
            existing = constants.find_origin(path)
            if reader is None or type(existing) is not reader.cls or not reader.codec.is_mutable:
                continue
            if reader.codec.can_fill(existing, self._get_parts(reader, row)):
                self._objects[name] = self.reused[name] = existing
                self._uncreated.pop(name, None)
        if self.reused:
            for name, (reader, row) in self._row_index.items():
                if reader.codec.creation_part_count != 0 and name not in self.reused:
                    self._objects[name], self._uncreated[name] = None, (reader, row)
            self._create_objects(is_deep=False)

    def _complete_objects(self, changed_names: set[str] | None) -> None:
        """Fill the objects that refer to `changed_names`, or all, and create the rest."""
        if self._uncreated:
            self._fill_rows(self._select_rows(changed_names), max_phase=Phase.ATTRIBUTES)
            self._create_objects(is_deep=True)
        self._fill_rows(self._select_rows(changed_names))
        self.check_complete()

    def _select_rows(self, names: set[str] | None) -> list[tuple[_TableReader, list[Row]]]:
        return [
            (
                reader,
                reader.rows
                if names is None
                else [x for x in reader.rows if not names.isdisjoint(x)],
            )
            for reader in self._readers
        ]

    def _create_objects(self, is_deep: bool) -> None:
        """Create the immutable objects whose parts exist.

        With `is_deep`, include those that look inside their parts, and first fill what they reach.
        """
        budget = HashBudget()
        order: Collection[str] = self._sort_parts_first(is_deep)
        for _ in range(_MAX_PASSES):
            waiting: dict[str, None] = {}
            blocked_names = set(self.externals)
            uncreated_count = len(self._uncreated)
            for name in order:
                reader, row = self._uncreated.get(name) or self._row_index[name]
                if is_deep and self.externals and not blocked_names.isdisjoint(row[1:]):
                    blocked_names.add(name)
                if name in self._uncreated:
                    codec = reader.codec
                    is_blocked = name in blocked_names and isinstance(codec, RegisteredCodec)
                    is_allowed = is_deep or not codec.needs_complete_parts
                    if is_blocked or not (is_allowed and self._try_create(reader, row, budget)):
                        waiting[name] = None
                        continue
                if is_deep:
                    self._fill_rows([(reader, [row])], Phase.REHASHING, budget=budget)
                    if not self._uncreated.keys().isdisjoint(row[1:]):
                        waiting[name] = None
            if not is_deep or not self._uncreated or len(self._uncreated) == uncreated_count:
                return
            order = waiting

    def _sort_parts_first(self, is_deep: bool) -> list[str]:
        """Return the uncreated objects in post-order; with `is_deep`, with all that they reach."""
        rows = self._row_index if is_deep else self._uncreated
        order: list[str] = []
        visited: set[object] = set()
        pending: list[tuple[str | None, Iterator[Any]]] = [(None, iter(self._uncreated))]
        while pending:
            for value in pending[-1][1]:
                if type(value) is str and value in rows and value not in visited:
                    visited.add(value)
                    reader, row = rows[value]
                    is_whole = is_deep and not reader.is_text
                    pending.append(
                        (value, iter(row[1:] if is_whole else reader.get_creation_values(row)))
                    )
                    break
            else:
                if (name := pending.pop()[0]) is not None:
                    order.append(name)
        return order

    def _try_create(self, reader: _TableReader, row: Row, budget: HashBudget) -> bool:
        codec, parts = reader.codec, self._get_parts(reader, row)
        if any(map(self.is_pending, reader.get_creation_values(row))):
            return False
        try:
            if keys := codec.get_keys(parts):
                budget.charge_keys(keys)
            self._objects[row[0]] = codec.create(reader.cls, parts)
        except Exception as error:
            raise _describe_error(row[0], error) from error
        del self._uncreated[row[0]]
        return True

    def _get_parts(self, reader: _TableReader, row: Row) -> Parts:
        values = row[reader.parts_start :]
        if reader.cls is Compressed:
            return values
        parts = [*map(self._objects.get, values, values)]
        return [values[0], *parts[1:]] if reader.is_text else parts

    @cached_property
    def _row_index(self) -> dict[str, tuple[_TableReader, Row]]:
        return {row[0]: (reader, row) for reader in self._readers for row in reader.rows}

    # Filling them

    def _fill_rows(
        self,
        selection: list[tuple[_TableReader, list[Row]]],
        max_phase: Phase = Phase.ENGINE,
        is_repeated: bool = False,
        budget: HashBudget | None = None,
    ) -> None:
        """Set the attributes, then fill the sequences, the hash tables and the engine's objects."""
        budget = budget or HashBudget()
        work: defaultdict[tuple[Phase, Codec], list[tuple[Any, Parts]]] = defaultdict(list)
        for reader, rows in selection:
            codec = reader.codec
            if reader.layout is None and codec.phase is None:
                continue
            if self._uncreated:
                rows = [row for row in rows if row[0] not in self._uncreated]
            if self.reused and not self._writes_reused:
                rows = [row for row in rows if row[0] not in self.reused]
            if not rows:
                continue
            instances = [self._objects[row[0]] for row in rows]
            if reader.layout is not None:
                self._set_attributes(reader, instances, rows, is_repeated)
            if codec.phase is None or codec.phase > max_phase:
                continue
            if codec.phase is Phase.ATTRIBUTES:  # the common case, with nothing to decide
                get, start = self._objects.get, reader.parts_start
                all_parts = [
                    [*map(get, values, values)] for row in rows for values in [row[start:]]
                ]
                work[codec.phase, codec] += zip(instances, all_parts, strict=True)
                continue
            for instance, row in zip(instances, rows, strict=True):
                phase: Phase = codec.phase
                parts = self._get_parts(reader, row)
                if phase is Phase.HASH_TABLES:
                    keys = codec.get_keys(parts)
                    if not SCALAR_TYPES.issuperset(map(type, keys)):
                        phase = Phase.REHASHING  # a `__hash__` may read the other hash tables
                if not self._is_waiting(codec, row[reader.parts_start :]):
                    work[phase, codec].append((instance, parts))
        for (phase, codec), pairs in sorted(work.items(), key=lambda item: item[0][0]):
            with _reporting_errors(type(pairs[0][0]).__name__):
                if phase in (Phase.HASH_TABLES, Phase.REHASHING):
                    for _, parts in pairs:
                        budget.charge_keys(codec.get_keys(parts))
                codec.fill_all(pairs)

    def _is_waiting(self, codec: Codec, values: Row) -> bool:
        """Return whether `fill` would use a part that does not exist yet."""
        if not (self._uncreated or self.externals):
            return False
        return any(
            map(self.is_pending, values if codec.phase is Phase.ENGINE else codec.get_keys(values))
        )

    def _set_attributes(
        self, reader: _TableReader, instances: list[Any], rows: list[Row], is_repeated: bool
    ) -> None:
        assert reader.layout is not None
        for members, names, _ in read_attributes(reader.layout, instances) if is_repeated else ():
            for name in set(names) - reader.kept_names:
                exhaust(map(delete_attribute, members, repeat(name)))
        columns = zip(*rows, strict=False)
        next(columns)
        for setter, column in zip(reader.setters, columns, strict=False):
            values = map(self._objects.get, column, column)
            if isinstance(setter, _PlainSetter):
                exhaust(map(setattr, instances, repeat(setter.name), values))
            elif setter is not None:
                exhaust(map(setter, instances, values))
        for setter, factory in reader.defaults:
            for instance in instances:
                setter(instance, factory())


def create_setter(cls: type, name: str) -> Setter:
    """Return a function that stores the attribute `name`, and runs no code of `cls`."""
    if name in getattr(cls, "__struct_fields__", ()):
        return lambda instance, value: msgspec.structs.force_setattr(instance, name, value)
    if (slot := find_slots(cls.__mro__).get(name)) is not None:
        return slot.__set__  # type: ignore[no-any-return]
    if not cls.__dictoffset__ or (name.startswith("__") and hasattr(object, name)):
        raise GraphError(f"{cls.__name__} cannot have the attribute {name}")
    if has_setter(cls, name) or cls.__setattr__ is not object.__setattr__:  # type: ignore[comparison-overlap]
        return lambda instance, value: _get_dict(instance).__setitem__(name, value)
    return _PlainSetter(sys.intern(name))


class _PlainSetter:
    """A setter for which a whole column can go through `setattr`."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, instance: object, value: object) -> None:
        setattr(instance, self.name, value)


def delete_attribute(instance: object, name: str) -> None:
    if (slot := find_slots(type(instance).__mro__).get(name)) is not None:
        slot.__delete__(instance)
    else:
        del _get_dict(instance)[name]


def _get_dict(instance: object) -> dict[str, Any]:
    return object.__getattribute__(instance, "__dict__")  # type: ignore[no-any-return]


@contextmanager
def _reporting_errors(subject: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _describe_error(subject, error) from error


def _describe_error(subject: str, error: Exception) -> GraphError:
    if isinstance(error, GraphError):
        return GraphError(*error.args)
    return GraphError(f"cannot build {subject}: {type(error).__name__}: {str(error)[:300]}")
