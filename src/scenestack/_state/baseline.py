"""Baselines: objects as they were before play, which every process of the game has.

A save stores such an object by its path if it has not changed since. The baseline of the game's
modules belongs to the process, and is taken when the first scene enters.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from operator import itemgetter
from types import ModuleType
from typing import Any

from scenestack._state.adapters import Edge
from scenestack._state.graph import GraphRecord
from scenestack._state.packages import GamePackages
from scenestack._state.paths import DataRecord, PathIndex
from scenestack._state.save_plans import find_save_plan
from scenestack._state.type_table import SCALAR_TYPES


class Baseline:
    """The recorded state of all that `roots` lead to."""

    def __init__(self) -> None:
        self.roots: dict[str, Any] = {}
        self.index = PathIndex(self.roots, self.get_edges)
        self.records: dict[int, GraphRecord] = {}
        """By the id of each object, the record that holds it."""
        self._objects: list[object] = []
        self._checksums: dict[int, int] = {}

    def add_roots(
        self,
        roots: Mapping[str, object],
        packages: GamePackages,
        record_class: type[GraphRecord] = DataRecord,
    ) -> None:
        """Record the objects that `roots` lead to, except those that are recorded already."""
        self._add_record(record_class(roots.items(), packages, self._objects))
        self.roots = dict(sorted({**self.roots, **roots}.items(), key=itemgetter(0)))
        self.index = PathIndex(self.roots, self.get_edges)

    def _add_record(self, record: GraphRecord) -> None:
        self._objects = [*self._objects, *chain.from_iterable(record.instances.values())]
        for cls, instances in record.instances.items():
            self.records.update(dict.fromkeys(map(id, instances), record))
            if (plan := find_save_plan(cls, record.packages)) and plan.codec.get_checksum:
                checksums = map(plan.codec.get_checksum, instances)
                self._checksums.update(zip(map(id, instances), checksums, strict=True))

    def get_edges(self, value: object) -> list[Edge]:
        record = self.records.get(id(value))
        return [] if record is None else record.get_edges(value)

    def find_data_ids(self, starts: Iterable[object]) -> set[int]:
        """Return the ids of what `starts` led to, other than through code."""
        pending, visited_ids = list(starts), set()
        for value in pending:
            if id(value) in self.records and id(value) not in visited_ids and not is_code(value):
                visited_ids.add(id(value))
                pending += (part for _, part in self.get_edges(value))
        return visited_ids

    def find_changed(
        self, values: list[Any], packages: GamePackages, results: dict[int, bool]
    ) -> None:
        """Add to `results`, by id, whether each of `values` or any of its parts has changed.

        The objects that are in `results` already are not examined again.
        """
        holder_ids: defaultdict[int, list[int]] = defaultdict(list)
        changed_ids, pending = [], [x for x in values if id(x) not in results]
        examined = {id(value): value for value in pending}
        for value in pending:
            for _, part in () if is_code(value) else self.get_edges(value):
                if id(part) in self.records:
                    holder_ids[id(part)].append(id(value))
                    if results.get(id(part)):
                        changed_ids.append(id(value))
                    elif id(part) not in results and id(part) not in examined:
                        examined[id(part)] = part
                        pending.append(part)
        current = _ShallowRecord([("", value) for value in pending], packages)
        changed_ids += (id(x) for x in pending if self._has_changed(x, current))
        results.update(dict.fromkeys(examined, False))
        for key in changed_ids:
            if not results[key]:
                results[key] = True
                changed_ids += holder_ids[key]

    def _has_changed(self, value: object, current: GraphRecord) -> bool:
        if is_code(value):
            return False
        if (checksum := self._checksums.get(id(value))) is not None:
            plan = find_save_plan(type(value), current.packages)
            if plan and plan.codec.get_checksum and plan.codec.get_checksum(value) != checksum:
                return True
        # The order of attributes depends on how the instance stores them.
        old, new = (
            sorted(edges, key=lambda edge: edge[0] if edge[0][:1] == "." else "")
            for edges in (self.get_edges(value), current.get_edges(value))
        )
        return len(old) != len(new) or not all(map(_is_same_edge, old, new))


class _ShallowRecord(DataRecord):
    """Records its roots, and not their parts."""

    def _record_instances(self, cls: type, instances: list[Any]) -> Any:
        list(super()._record_instances(cls, instances))
        return ()


def _group_edges(edges: list[Edge]) -> dict[object, list[Edge]]:
    """Return `edges` by segment, except that the two edges of a dict's item are under `(key,)`."""
    groups: dict[object, list[Edge]] = {}
    for edge in (iterator := iter(edges)):
        if edge[0] == "{key}":
            groups[edge[1],] = [edge, next(iterator)]
        else:
            groups.setdefault(edge[0], []).append(edge)
    return groups


def _is_same_edge(old: Edge, new: Edge) -> bool:
    (old_segment, old_part), (segment, part) = old, new
    if old_segment != segment or type(old_part) is not type(part):
        return False
    is_state = not segment or type(part) in SCALAR_TYPES or segment == ".styles"
    return old_part is part or (is_state and repr(old_part) == repr(part))


def is_code(value: object) -> bool:
    """Return whether `value` is a module, a class, or a function, cached or not."""
    cls = type(value)
    return issubclass(cls, ModuleType | type) or cls.__name__ in ("function", "_lru_cache_wrapper")


class ModuleBaseline(Baseline):
    """The globals and class attributes of the game's modules. The roots are the modules."""

    def __init__(self) -> None:
        super().__init__()
        self._globals: dict[ModuleType, dict[str, Any]] = {}
        self._edited_edges: dict[int, list[Edge]] = {}
        self.constant_records: dict[tuple[str, str], DataRecord] = {}
        """By module and name, each upper-case global of the modules that set `save_attributes`."""

    def update(self, packages: GamePackages, is_late: bool = False) -> None:
        """Record the modules of `packages` that have been imported since the last call.

        With `is_late`, play may have changed them. Only the saved ones are then recorded, and
        none of their globals counts as a constant.
        """
        modules = packages.get_modules()
        new = {
            name: module for name, module in modules.items() if self.roots.get(name) is not module
        }
        if new := {x: y for x, y in new.items() if not is_late or is_saved_module(y)}:
            self.add_roots(new, packages, GraphRecord)
        for module_name, module in new.items():
            for name, value in self.get_globals(module).items() if is_saved_module(module) else ():
                if name.isupper() and not is_late:
                    self.constant_records[module_name, name] = DataRecord([("", value)], packages)

    def record_edit(self, owner: Any, keys: Collection[object] | None) -> None:
        """Take over what a hot reload wrote to `owner`, as a new process would have it.

        `keys` has the names, keys or indexes that were written. `None` stands for all contents.
        """
        if (record := self.records.get(id(owner))) is None:
            return
        if is_code(owner):
            current = [(f".{name}", value) for name, value in vars(owner).items()]
        else:
            current = _ShallowRecord([("", owner)], record.packages).get_edges(owner)
        written = current
        if keys is not None:
            labels = {x for key in keys for x in (f".{key}", f"[{key}]", (key,))}
            new, old = _group_edges(current), _group_edges(self.get_edges(owner))
            written = [edge for label in new if label in labels for edge in new[label]]
            current = [
                edge
                for label in new | old
                for edge in (new if label in labels else old).get(label, ())
            ]
        elif (plan := find_save_plan(type(owner), record.packages)) and plan.codec.get_checksum:
            self._checksums[id(owner)] = plan.codec.get_checksum(owner)
        self._edited_edges[id(owner)] = current
        self._add_record(GraphRecord(written, record.packages, self._objects))
        for segment, value in written if isinstance(owner, ModuleType) else ():
            if is_saved_module(owner) and segment.isupper():
                constant_record = DataRecord([("", value)], record.packages)
                self.constant_records[owner.__name__, segment[1:]] = constant_record
        self._globals.clear()
        self.index = PathIndex(self.roots, self.get_edges)

    def get_globals(self, module: ModuleType) -> dict[str, Any]:
        """Return the recorded globals of `module`, without its transient ones."""
        if module not in self._globals:
            self._globals[module] = {segment[1:]: x for segment, x in self.get_edges(module)}
        return self._globals[module]

    def get_edges(self, value: object) -> list[Edge]:
        if (edges := self._edited_edges.get(id(value))) is not None:
            return edges
        # What a cached function holds depends on the calls so far.
        return [] if type(value).__name__ == "_lru_cache_wrapper" else super().get_edges(value)


def is_saved_module(module: ModuleType) -> bool:
    return vars(module).get("save_attributes") is True


module_baseline = ModuleBaseline()
