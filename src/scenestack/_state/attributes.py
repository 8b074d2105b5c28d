"""Reading and writing instance attributes without materialising `__dict__`.

CPython stores attribute values inside the instance until something asks for its `__dict__`, as
`vars`, `copy` and `pickle` do. From then on, each access to an attribute takes about twice as long.

`gc.get_referents` lists the values without their names, and does not create the dict. If a list of
names is as long as that, and the instance has each of them, it has no other attribute. Such a list
is a *shape*. Whenever no shape can be proved, the instance is read through its `__dict__`.
"""

import dataclasses
import gc
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, compress, cycle, repeat
from operator import attrgetter, is_, ne
from types import MemberDescriptorType
from typing import Any, NamedTuple

from scenestack._state.adapters import (
    MISSING,
    Adapter,
    Edge,
    exhaust,
    replace_items,
    replace_values,
)

_INLINE_VALUES_FLAG = 1 << 2  # Py_TPFLAGS_INLINE_VALUES
_MAX_SHAPES_PER_SIZE = 8


class Batch(NamedTuple):
    """The `states` that `adapter` read from `instances`, which have one class."""

    adapter: Adapter
    instances: list[Any]
    states: list[Any]


class AttributeLayout:
    """How the instances of `cls` store their attributes.

    Attributes in `ignored_names` are neither read nor written. Those in `leaf_names` are restored,
    but the traversal does not follow their values.
    """

    def __init__(
        self,
        cls: type,
        ignored_names: frozenset[str] = frozenset(),
        leaf_names: frozenset[str] = frozenset(),
    ) -> None:
        self.cls = cls
        self.ignored_names = ignored_names
        self.leaf_names = leaf_names
        members = {name: value for base in cls.__mro__[::-1] for name, value in vars(base).items()}
        self.has_default_getattr = (
            members["__getattribute__"] is object.__getattribute__ and "__getattr__" not in members
        )
        self.has_default_setattr = members["__setattr__"] is object.__setattr__
        self._descriptor_names = {
            name for name, value in members.items() if hasattr(type(value), "__get__")
        }
        all_slots = find_slots(cls.__mro__)
        slots = {name: slot for name, slot in all_slots.items() if name not in ignored_names}
        self._slot_adapter = _SlotAdapter(self, slots) if slots else None
        self._dict_adapter = _InstanceDictAdapter(self) if cls.__dictoffset__ else None
        self._has_inline_values = bool(
            cls.__flags__ & _INLINE_VALUES_FLAG
            and cls.__basicsize__ == object.__basicsize__
            and self.has_default_getattr
        )
        self._shapes: defaultdict[int, list[_ShapeAdapter]] = defaultdict(list)
        self.init_field_names = _find_init_field_names(cls)
        self._candidate_names = dict.fromkeys(
            [*self.init_field_names, *find_assigned_names(cls.__mro__)]
        )

    def read(self, instances: list[Any]) -> list[Batch]:
        """Return batches that hold every attribute of `instances`."""
        batches = []
        if self._slot_adapter:
            batches.append(Batch(self._slot_adapter, instances, self._slot_adapter.read(instances)))
        if self._has_inline_values:
            batches += self.read_inline_values(instances)
        elif self._dict_adapter:
            batches.append(self._read_dicts(instances))
        return batches

    def read_inline_values(self, instances: list[Any]) -> Iterator[Batch]:
        """Group `instances` by shape, and read each group."""
        sizes = count_referents(instances)
        distinct_sizes = dict.fromkeys(sizes)
        for size in distinct_sizes:
            group = instances
            if len(distinct_sizes) > 1:
                group = list(compress(instances, map(size.__eq__, sizes)))
            if size == 2:  # the class, and either a materialised dict or a single value
                has_dict = [dict in map(type, refs) for refs in map(gc.get_referents, group)]
                if any(has_dict):
                    yield self._read_dicts(list(compress(group, has_dict)))
                    group = list(compress(group, map(ne, has_dict, repeat(True))))
            if group:
                yield from self._read_equal_sizes(group, size - 1)

    def _read_dicts(self, instances: list[Any]) -> Batch:
        assert self._dict_adapter is not None
        return Batch(self._dict_adapter, instances, self._dict_adapter.read(instances))

    def _read_equal_sizes(self, instances: list[Any], attribute_count: int) -> Iterator[Batch]:
        for shape in self._shapes[attribute_count]:
            if (values := shape.try_read(instances)) is not None:
                yield Batch(shape, instances, values)
                return
        groups: defaultdict[_ShapeAdapter | None, list[Any]] = defaultdict(list)
        for instance in instances:
            groups[self._find_shape(instance, attribute_count)].append(instance)
        for found, group in groups.items():
            yield Batch(found, group, found.read(group)) if found else self._read_dicts(group)

    def _find_shape(self, instance: object, attribute_count: int) -> _ShapeAdapter | None:
        shapes = self._shapes[attribute_count]
        for shape in shapes:
            if shape.try_read([instance]) is not None:
                return shape
        names = [
            name
            for name in self._candidate_names
            if name not in self._descriptor_names
            and (
                name in self.init_field_names
                or getattr(instance, name, MISSING) is not getattr(self.cls, name, MISSING)
            )
        ]
        if len(names) == attribute_count and len(shapes) < _MAX_SHAPES_PER_SIZE:
            shape = _ShapeAdapter(self, names)
            if shape.try_read([instance]) is not None:
                shapes.append(shape)
                return shape
        # Code outside the class assigned an attribute. Other instances will be spared.
        self._candidate_names.update(
            (name, None) for name in vars(instance) if type(name) is str and name.isidentifier()
        )
        return None


def count_referents(instances: list[Any]) -> list[int]:
    return list(map(len, map(gc.get_referents, instances)))


def find_slots(classes: Iterable[type]) -> dict[str, Any]:
    """Return the descriptors of the slots and struct fields that `classes` declare, by name."""
    slots: dict[str, Any] = {}
    for cls in classes:
        if "__slots__" in vars(cls) or hasattr(cls, "__struct_fields__"):
            for name, member in vars(cls).items():
                if type(member) is MemberDescriptorType:
                    slots.setdefault(name, member)
    return slots


def find_assigned_names(classes: Iterable[type]) -> list[str]:
    """Return the attribute names that the methods of `classes` assign on `self`."""
    return [
        f"_{cls.__name__.lstrip('_')}{name}" if name[:2] == "__" and name[-2:] != "__" else name
        for cls in classes
        for name in vars(cls).get("__static_attributes__", ())
    ]


def _find_init_field_names(cls: type) -> tuple[str, ...]:
    """Return the fields that a generated `__init__` sets, even to the class's default value."""
    code = getattr(cls.__init__, "__code__", None)  # type: ignore[misc]
    if dataclasses.is_dataclass(cls) and code and code.co_filename.startswith("<"):
        return tuple(field.name for field in dataclasses.fields(cls) if field.init)
    return ()


def _make_reader(names: Sequence[str]) -> Callable[[list[Any]], list[Any]]:
    """Return a function that lists the attributes `names` of each instance, in one flat list."""
    if not names:
        return lambda instances: []
    getter = attrgetter(*names)
    if len(names) == 1:
        return lambda instances: list(map(getter, instances))
    return lambda instances: list(chain.from_iterable(map(getter, instances)))


class _NamedValuesAdapter(Adapter):
    """For instances that all have the attributes `names`. The states are one flat list."""

    def __init__(self, layout: AttributeLayout, names: Sequence[str]) -> None:
        self._layout = layout
        self.names = names
        self._read_values = _make_reader(names)
        self._is_followed = [name not in layout.leaf_names for name in names]
        self._has_leaves = not all(self._is_followed)

    def read(self, instances: list[Any]) -> list[Any]:
        return self._read_values(instances)

    def write(self, instances: list[Any], states: list[Any]) -> None:
        set_value = setattr if self._layout.has_default_setattr else object.__setattr__
        name_count = len(self.names)
        if len(instances) > name_count:
            for index, name in enumerate(self.names):
                exhaust(map(set_value, instances, repeat(name), states[index::name_count]))
        else:
            targets = chain.from_iterable(map(repeat, instances, repeat(name_count)))
            exhaust(map(set_value, targets, cycle(self.names), states))

    def replace_parts(self, states: list[Any], replacements: Mapping[int, object]) -> None:
        states[:] = replace_items(states, replacements)

    def get_parts(self, states: list[Any]) -> Iterable[object]:
        return compress(states, cycle(self._is_followed)) if self._has_leaves else states

    def get_edges(self, states: list[Any], index: int) -> Iterable[Edge]:
        start = index * len(self.names)
        values = states[start : start + len(self.names)]
        return [
            (f".{name}", value)
            for name, value in zip(self.names, values, strict=True)
            if value is not MISSING
        ]


class _ShapeAdapter(_NamedValuesAdapter):
    """For instances whose inline attributes are exactly `all_names`."""

    def __init__(self, layout: AttributeLayout, all_names: Sequence[str]) -> None:
        super().__init__(layout, [name for name in all_names if name not in layout.ignored_names])
        self._all_names = all_names
        self._read_all_values = _make_reader(all_names)
        self._has_ignored_names = len(all_names) != len(self.names)
        self._optional_names = [name for name in all_names if name not in layout.init_field_names]

    def try_read(self, instances: list[Any]) -> list[Any] | None:
        """Return the states of `instances`, or `None` unless each has all of this shape's names."""
        try:
            values = self._read_all_values(instances)
        except AttributeError:
            return None
        cls, names = self._layout.cls, self._optional_names
        for name in compress(names, map(hasattr, repeat(cls), names)):
            column = values[self._all_names.index(name) :: len(self._all_names)]
            if any(map(is_, column, repeat(getattr(cls, name)))):
                return None  # the value may be the class's, and not the instance's
        return self.read(instances) if self._has_ignored_names else values

    def write(self, instances: list[Any], states: list[Any]) -> None:
        super().write(instances, states)
        # With one value or an ignored one, an equal count does not prove that nothing was added.
        if len(self.names) != 1 and not self._has_ignored_names:
            is_resized = map(ne, count_referents(instances), repeat(len(self.names) + 1))
            instances = list(compress(instances, is_resized))
        if instances:
            self._delete_added_attributes(instances)

    def _delete_added_attributes(self, instances: list[Any]) -> None:
        for adapter, group, states in list(self._layout.read_inline_values(instances)):
            names = repeat(adapter.names) if isinstance(adapter, _ShapeAdapter) else states
            for instance, current_names in zip(group, names, strict=False):
                for name in set(current_names).difference(self.names):
                    if isinstance(adapter, _ShapeAdapter):
                        object.__delattr__(instance, name)
                    else:
                        del vars(instance)[name]


class _SlotAdapter(_NamedValuesAdapter):
    def __init__(self, layout: AttributeLayout, slots: dict[str, Any]) -> None:
        super().__init__(layout, list(slots))
        self._slots = list(slots.values())
        self._is_plain = layout.has_default_getattr and all(
            getattr(layout.cls, name) is slot for name, slot in slots.items()
        )

    def read(self, instances: list[Any]) -> list[Any]:
        if self._is_plain:
            with suppress(AttributeError):
                return super().read(instances)
        return _SparseValues(
            _read_slot(slot, instance) for instance in instances for slot in self._slots
        )

    def write(self, instances: list[Any], states: list[Any]) -> None:
        if self._layout.has_default_setattr and type(states) is not _SparseValues:
            super().write(instances, states)
            return
        for index, slot in enumerate(self._slots):
            for instance, value in zip(instances, states[index :: len(self._slots)], strict=True):
                if value is not MISSING:
                    slot.__set__(instance, value)
                elif _read_slot(slot, instance) is not MISSING:
                    slot.__delete__(instance)


class _SparseValues(list[Any]):
    """Slot values that were read through their descriptors, and may include `MISSING`."""


def _read_slot(slot: Any, instance: object) -> object:
    try:
        return slot.__get__(instance)
    except AttributeError:
        return MISSING


class _InstanceDictAdapter(Adapter):
    """For instances with a materialised `__dict__`. Each state is a copy of it."""

    def __init__(self, layout: AttributeLayout) -> None:
        self._layout = layout

    def _get_dicts(self, instances: list[Any]) -> Iterator[dict[str, Any]]:
        if self._layout.has_default_getattr:
            return map(vars, instances)
        return map(object.__getattribute__, instances, repeat("__dict__"))

    def read(self, instances: list[Any]) -> list[Any]:
        states = list(map(dict.copy, self._get_dicts(instances)))
        for name in self._layout.ignored_names:
            exhaust(map(dict.pop, states, repeat(name), repeat(None)))
        return states

    def write(self, instances: list[Any], states: list[Any]) -> None:
        dicts = list(self._get_dicts(instances))
        exhaust(map(dict.update, dicts, states))
        is_resized = map(ne, map(len, dicts), map(len, states))
        for current, state in compress(zip(dicts, states, strict=True), is_resized):
            for name in current.keys() - state.keys() - self._layout.ignored_names:
                del current[name]

    def replace_parts(self, states: list[Any], replacements: Mapping[int, object]) -> None:
        replace_values(states, replacements)

    def get_parts(self, states: list[Any]) -> Iterable[object]:
        if leaf_names := self._layout.leaf_names:
            states = list(map(dict.copy, states))
            for name in leaf_names.intersection(chain.from_iterable(states)):
                exhaust(map(dict.pop, states, repeat(name), repeat(None)))
        return chain.from_iterable(map(dict.values, states))

    def get_edges(self, states: list[Any], index: int) -> Iterable[Edge]:
        return [(f".{name}", value) for name, value in states[index].items()]
