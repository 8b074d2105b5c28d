"""Recording the state of an object graph, and restoring it in place."""

import gc
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain, compress
from operator import attrgetter
from typing import Any

from scenestack._state.adapters import Adapter, Edge, replace_items
from scenestack._state.attributes import Batch
from scenestack._state.class_plans import get_class_plan
from scenestack._state.namespaces import CodeAdapter
from scenestack._state.packages import GamePackages
from scenestack._state.type_table import SCALAR_TYPES

_ATOMIC_TYPES = SCALAR_TYPES | {object, complex, range}


class GraphRecord:
    """The state of every object that is reachable from `roots`, which it keeps alive.

    The traversal is breadth-first, and reads all new instances of a class in one batch. It enters
    the instances, classes, functions and modules of `packages`, and the classes in the table of
    types. Any other object is kept by reference.

    Args:
        roots: Each object to start from, after the name with which its paths begin.
        packages: The game's own packages.
        excluded: Objects to keep by reference, whatever their class.

    Raises:
        TypeError: A `transient_attributes` is not a collection of names.
    """

    def __init__(
        self, roots: Iterable[Edge], packages: GamePackages, excluded: Collection[object] = ()
    ) -> None:
        self._roots = list(roots)
        self.packages = packages
        self._excluded = excluded
        self._batches: list[Batch] = []
        self._overrides: dict[Hashable, Callable[[], object]] = {}
        self.instances: dict[type, list[Any]] = {}
        """Every object that was reached, by class, except for scalars and `excluded`."""
        self.unrecorded_classes: list[type] = []
        """The classes in `instances` that have state which `restore` leaves as it is."""
        # Each collection would traverse the copies made so far, and free none.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            self._traverse()
        finally:
            if was_collecting:
                gc.enable()

    def restore(self) -> None:
        """Give each object the state that it had. This may be repeated."""
        if any(batch.adapter.tracks_new_instances for batch in self._batches):
            self._discard_new_instances()
        for adapter, instances, states in self._writable_batches:
            adapter.write(instances, states)
        for adapter, instances, states in self._writable_batches:
            adapter.finish(instances, states)
        for write in self._overrides.values():
            write()

    def add_overrides(self, writes: Mapping[Hashable, Callable[[], object]]) -> None:
        """Call `writes` after each restore, so that it does not undo a later hot reload.

        Each replaces the earlier one with the same key.
        """
        kept = {key: write for key, write in self._overrides.items() if key not in writes}
        self._overrides = {**kept, **writes}

    def replace_references(self, pairs: Iterable[tuple[object, object]]) -> None:
        """For each `(old, new)` pair, have later restores put `new` where `old` was.

        This applies to attributes, globals, cells, lists, deques and the values of dicts.
        """
        replacements = {id(old): new for old, new in pairs if old is not new and old in self}
        if not replacements:
            return
        for adapter, _, states in self._batches:
            adapter.replace_parts(states, replacements)
        for instances in self.instances.values():
            instances[:] = replace_items(instances, replacements)
        for name in ("_reached_ids", "_parents"):
            vars(self).pop(name, None)

    def iter_references(
        self, starts: Iterable[Edge] | None = None, boundary_ids: Container[int] = ()
    ) -> Iterator[tuple[object, str, object]]:
        """Yield `(holder, segment, part)` for each recorded reference, breadth-first.

        Args:
            starts: The edges to start from, whose holder is `None`. By default, the roots.
            boundary_ids: The ids of the objects that are yielded, but not entered.
        """
        visited_ids: set[int] = set()
        pending: deque[tuple[object, Iterable[Edge]]]
        pending = deque([(None, self._roots if starts is None else starts)])
        while pending:
            holder, edges = pending.popleft()
            for segment, part in edges:
                if part not in self:
                    continue
                yield holder, segment, part
                if id(part) not in visited_ids and id(part) not in boundary_ids:
                    visited_ids.add(id(part))
                    pending.append((part, [*self.get_edges(part), (".__class__", type(part))]))

    def __contains__(self, value: object) -> bool:
        """Return whether the traversal reached the object `value`, by identity."""
        return id(value) in self._reached_ids

    def get_edges(self, value: object) -> list[Edge]:
        """Return the recorded parts of `value`, scalars included, each after its path segment.

        The state of a class that has no parts, such as a vector, has an empty segment.
        """
        return [
            edge
            for batch, index in self._batch_index.get(id(value), ())
            for edge in batch.adapter.get_edges(batch.states, index)
        ]

    def find_path(self, value: object) -> str | None:
        """Return a shortest recorded path to `value`, such as `Level.enemies[3].on_hit`.

        Returns `None` if the traversal did not reach it.
        """
        if id(value) not in self._parents:
            return None
        segments = []
        key: int | None = id(value)
        while key is not None:
            key, segment = self._parents[key]
            segments.append(segment)
        return "".join(reversed(segments))

    def _traverse(self) -> None:
        # Measured: this loop is faster than the same steps as a chain of `map` calls.
        visited_ids, atomic_types = dict.fromkeys(map(id, self._excluded)), _ATOMIC_TYPES
        parts: list[Iterable[object]] = [[root for _, root in self._roots]]
        while parts:
            groups: defaultdict[type, list[Any]] = defaultdict(list)
            for value in chain.from_iterable(parts):
                if (cls := type(value)) not in atomic_types and (
                    key := id(value)
                ) not in visited_ids:
                    visited_ids[key] = None
                    groups[cls].append(value)
            parts = []
            for cls, instances in groups.items():
                parts += self._record_instances(cls, instances)

    def _record_instances(self, cls: type, instances: list[Any]) -> Iterator[Iterable[object]]:
        """Record `instances`, whose class is `cls`, and yield iterables of their parts."""
        plan = get_class_plan(cls, self.packages)
        if cls not in self.instances:
            self.instances[cls] = []
            if plan.has_unrecorded_state:
                self.unrecorded_classes.append(cls)
            if plan.is_game_class:
                yield (cls,)
        self.instances[cls] += instances
        batches = plan.layout.read(instances) if plan.layout else []
        for adapter in plan.adapters:
            if selected := self._select_instances(adapter, instances):
                batches.append(Batch(adapter, selected, adapter.read(selected)))
        self._batches += batches
        for batch in batches:
            yield batch.adapter.get_parts(batch.states)

    def _select_instances(self, adapter: Adapter, instances: list[Any]) -> list[Any]:
        if not isinstance(adapter, CodeAdapter):
            return instances
        module_names = list(adapter.get_module_names(instances))
        game_names = set(filter(self.packages.__contains__, set(module_names)))
        return list(compress(instances, map(game_names.__contains__, module_names)))

    def _discard_new_instances(self) -> None:
        current = GraphRecord(self._roots, self.packages, self._excluded)
        for adapter, instances, _ in current._batches:
            adapter.discard(instance for instance in instances if instance not in self)

    @cached_property
    def _writable_batches(self) -> list[Batch]:
        batches = [batch for batch in self._batches if batch.adapter.phase is not None]
        return sorted(batches, key=attrgetter("adapter.phase"))

    @cached_property
    def _reached_ids(self) -> set[int]:
        return set(map(id, chain.from_iterable(self.instances.values())))

    @cached_property
    def _batch_index(self) -> dict[int, list[tuple[Batch, int]]]:
        """For each object's id, the batches that hold its state, and its index in each."""
        batch_index: dict[int, list[tuple[Batch, int]]] = {}
        for batch in self._batches:
            for index, instance in enumerate(batch.instances):
                batch_index.setdefault(id(instance), []).append((batch, index))
        return batch_index

    @cached_property
    def _parents(self) -> dict[int, tuple[int | None, str]]:
        """For each object's id, its parent's id and the path segment between them."""
        parents: dict[int, tuple[int | None, str]] = {}
        for holder, segment, part in self.iter_references():
            parents.setdefault(id(part), (None if holder is None else id(holder), segment))
        return parents
