"""Adapters, which read the state of many instances of one class and write it back in place.

Each method takes a whole batch, so that `map` runs the loop in C.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from enum import IntEnum, auto
from itertools import chain, repeat
from operator import attrgetter, is_
from typing import Any

type Edge = tuple[str, object]
"""A part of an object, after the path segment that leads to it, such as `.hero` or `[3]`."""

MISSING: Any = object()
"""The recorded value of an empty slot or cell."""

exhaust: Callable[[Iterable[object]], None] = deque[object](maxlen=0).extend
"""Run an iterator to its end, and discard its items."""


def are_identical(first: Any, second: Any) -> bool:
    """Return whether two sized iterables yield the same objects. It calls no `__eq__`."""
    return len(first) == len(second) and all(map(is_, first, second))


def replace_items(items: Iterable[object], replacements: Mapping[int, object]) -> list[object]:
    """Return `items`, with each one whose id is in `replacements` replaced by that value."""
    return [replacements.get(id(item), item) for item in items]


def replace_values(dicts: Iterable[dict[Any, Any]], replacements: Mapping[int, object]) -> None:
    """In each of `dicts`, replace the values whose id is in `replacements`."""
    for state in dicts:
        if not replacements.keys().isdisjoint(map(id, state.values())):
            state.update(list(zip(state, replace_items(state.values(), replacements), strict=True)))


class Phase(IntEnum):
    """The order in which a restore calls `Adapter.write`."""

    ATTRIBUTES = auto()
    """Attributes, sequences and values. No `__hash__` or `__eq__` runs."""
    HASH_TABLES = auto()
    """Containers that are filled from a copy with stored hashes. A collision runs `__eq__`."""
    REHASHING = auto()
    """Containers that call `__hash__`, which may read anything restored earlier."""
    ENGINE = auto()
    """An engine's derived data, such as vertex buffers."""


class Adapter:
    """Reads and writes one kind of state. This base class has no state and no parts."""

    phase: Phase | None = Phase.ATTRIBUTES
    """When `write` runs. `None` if instances are immutable, and only lead to other objects."""
    tracks_new_instances = False
    """Whether a restore must find the objects that were created since, and call `discard`."""

    def read(self, instances: list[Any]) -> list[Any]:
        """Return the states of `instances`; one for each, unless `get_edges` is overridden."""
        return instances

    def write(self, instances: list[Any], states: list[Any]) -> None:
        """Give `instances` the `states` that `read` returned, leaving `states` reusable."""

    def finish(self, instances: list[Any], states: list[Any]) -> None:
        """Run after every `write` of a restore."""

    def discard(self, instances: Iterable[Any]) -> None:
        """Detach `instances` from the engine: the restore made them unreachable."""

    def replace_parts(self, states: list[Any], replacements: Mapping[int, object]) -> None:
        """Change `states`, so that each part whose id is in `replacements` becomes that value."""

    def get_parts(self, states: list[Any]) -> Iterable[object]:
        """Return the objects in `states` that the traversal follows."""
        return ()

    def get_edges(self, states: list[Any], index: int) -> Iterable[Edge]:
        """Return the parts of the instance at `index`, or its state if that has no parts."""
        return [("", states[index])]


class ValueAdapter(Adapter):
    """For a class whose state holds no other object: a vector, a byte array, a random generator."""

    def __init__(
        self, get_state: Callable[[Any], object], set_state: Callable[[Any, Any], object]
    ) -> None:
        self._get_state = get_state
        self._set_state = set_state

    def read(self, instances: list[Any]) -> list[Any]:
        return list(map(self._get_state, instances))

    def write(self, instances: list[Any], states: list[Any]) -> None:
        exhaust(map(self._set_state, instances, states))


class ReferenceAdapter(Adapter):
    """For an immutable object that refers to others through the attributes `names`."""

    phase = None

    def __init__(self, *names: str) -> None:
        self._names = names
        self._getters = list(map(attrgetter, names))

    def get_parts(self, states: list[Any]) -> Iterable[object]:
        return chain.from_iterable(map(getter, states) for getter in self._getters)

    def get_edges(self, states: list[Any], index: int) -> Iterable[Edge]:
        return [(f".{name}", getattr(states[index], name)) for name in self._names]


class ImmutableItemsAdapter(Adapter):
    """For a tuple or a frozen set. `iterate` is the base class's `__iter__`."""

    phase: Phase | None = None

    def __init__(self, iterate: Callable[[Any], Iterator[object]]) -> None:
        self._iterate = iterate

    def get_parts(self, states: list[Any]) -> Iterable[object]:
        is_builtin = type(states[0]).__module__ == "builtins"
        return chain.from_iterable(states if is_builtin else map(self._iterate, states))

    def get_edges(self, states: list[Any], index: int) -> Iterable[Edge]:
        return label_items(self._iterate(states[index]))


class SequenceAdapter(Adapter):
    """For a list or a deque. It calls the methods of `base`, never a subclass's overrides."""

    def __init__(self, base: Any) -> None:
        self._base = base

    def read(self, instances: list[Any]) -> list[Any]:
        is_base = type(instances[0]) is self._base
        return list(map(tuple, instances if is_base else map(self._base.__iter__, instances)))

    def write(self, instances: list[Any], states: list[Any]) -> None:
        exhaust(map(self._base.clear, instances))
        exhaust(map(self._base.extend, instances, states))

    def replace_parts(self, states: list[Any], replacements: Mapping[int, object]) -> None:
        states[:] = [tuple(replace_items(state, replacements)) for state in states]

    def get_parts(self, states: list[Any]) -> Iterable[object]:
        return chain.from_iterable(states)

    def get_edges(self, states: list[Any], index: int) -> Iterable[Edge]:
        return label_items(states[index])


class DictAdapter(Adapter):
    """For a dict. A copy keeps the keys' hashes, so a restore calls no `__hash__`."""

    phase: Phase | None = Phase.HASH_TABLES

    def read(self, instances: list[Any]) -> list[Any]:
        if type(instances[0]).__iter__ is dict.__iter__:
            return list(map(dict.copy, instances))
        # `dict.copy` would read such a subclass through its overrides.
        return list(map(dict, map(dict.items, instances)))

    def write(self, instances: list[Any], states: list[Any]) -> None:
        exhaust(map(dict.clear, instances))
        exhaust(map(dict.update, instances, states))

    def replace_parts(self, states: list[Any], replacements: Mapping[int, object]) -> None:
        replace_values(states, replacements)

    def get_parts(self, states: list[Any]) -> Iterable[object]:
        return chain(chain.from_iterable(states), chain.from_iterable(map(dict.values, states)))

    def get_edges(self, states: list[Any], index: int) -> Iterable[Edge]:
        return label_pairs(states[index].items())


class MappingAdapter(Adapter):
    """For a mapping that only the methods of `base` keep consistent, such as an `OrderedDict`."""

    def __init__(self, base: Any, *, is_mutable: bool = True) -> None:
        self._base = base
        self.phase = Phase.REHASHING if is_mutable else None

    def read(self, instances: list[Any]) -> list[Any]:
        return list(map(tuple, map(self._base.items, instances)))

    def write(self, instances: list[Any], states: list[Any]) -> None:
        for instance, pairs in zip(instances, states, strict=True):
            self._base.clear(instance)
            for key, value in pairs:
                self._base.__setitem__(instance, key, value)

    def get_parts(self, states: list[Any]) -> Iterable[object]:
        return chain.from_iterable(chain.from_iterable(states))

    def get_edges(self, states: list[Any], index: int) -> Iterable[Edge]:
        return label_pairs(states[index])


class SetAdapter(Adapter):
    """For a set. The state is a copy, which keeps the hashes, and the members in iteration order.

    That order depends on the table's size and on deleted entries, which Python does not expose.
    An unchanged set is therefore left alone, and a changed one gets the closest layout available.
    """

    phase = Phase.HASH_TABLES

    def read(self, instances: list[Any]) -> list[Any]:
        orders = map(tuple, map(set.__iter__, instances))
        return list(zip(map(set, instances), orders, strict=True))

    def write(self, instances: list[Any], states: list[Any]) -> None:
        for instance, (members, order) in zip(instances, states, strict=True):
            if not are_identical(tuple(set.__iter__(instance)), order):
                set.clear(instance)
                set.update(instance, members)

    def finish(self, instances: list[Any], states: list[Any]) -> None:
        for instance, (members, order) in zip(instances, states, strict=True):
            # A copy has a smaller table than a set that grew one member at a time. The comparison
            # fails if a member's hash has changed since its insertion.
            if not are_identical(tuple(set.__iter__(instance)), order) and set(order) == members:
                set.clear(instance)
                set.update(instance, order)

    def get_parts(self, states: list[Any]) -> Iterable[object]:
        return chain.from_iterable(order for _, order in states)

    def get_edges(self, states: list[Any], index: int) -> Iterable[Edge]:
        return zip(repeat("{member}"), states[index][1])


class WeakSetAdapter(SequenceAdapter):
    phase = Phase.REHASHING

    def write(self, instances: list[Any], states: list[Any]) -> None:
        exhaust(map(self._base.clear, instances))
        exhaust(map(self._base.update, instances, states))


class CellAdapter(Adapter):
    """For the cell that holds one variable of a closure."""

    def read(self, instances: list[Any]) -> list[Any]:
        states = []
        for cell in instances:
            try:
                states.append(cell.cell_contents)
            except ValueError:
                states.append(MISSING)
        return states

    def write(self, instances: list[Any], states: list[Any]) -> None:
        for cell, value in zip(instances, states, strict=True):
            if value is not MISSING:
                cell.cell_contents = value
            else:
                with suppress(ValueError):
                    del cell.cell_contents

    def replace_parts(self, states: list[Any], replacements: Mapping[int, object]) -> None:
        states[:] = replace_items(states, replacements)

    def get_parts(self, states: list[Any]) -> Iterable[object]:
        return states


def label_items(items: Iterable[object]) -> Iterator[Edge]:
    return ((f"[{index}]", item) for index, item in enumerate(items))


def label_pairs(pairs: Iterable[tuple[object, object]]) -> Iterator[Edge]:
    for key, value in pairs:
        yield "{key}", key
        # The `__repr__` of any other key is the game's code, and may be slow or raise.
        is_literal = type(key) in (str, int, float, bool, bytes, type(None))
        yield f"[{key!r}]" if is_literal else f"[<{type(key).__name__}>]", value
