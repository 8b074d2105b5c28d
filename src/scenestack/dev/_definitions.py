"""Merging a function or a class that was defined again into the one that the game refers to."""

from collections.abc import Iterator
from enum import Enum, EnumType
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any, NamedTuple

from scenestack.dev._functions import copy_function, forward_calls
from scenestack.dev._journal import MISSING, Journal
from scenestack.dev._values import ValueMerger

_LAYOUT_NAMES = ("__basicsize__", "__slots__", "_fields", "__struct_fields__", "_member_type_")
_UNMERGED_NAMES = frozenset({"_abc_impl", "__weakref__", "__dict__"})


class MemberNames(NamedTuple):
    """What the two versions of the source say of a class's members, by qualified name."""

    unchanged: set[str]
    previous: set[str]
    """Bound by the old class body."""
    redefined: set[str]
    """Bound by `def` or `class` in both versions."""


class DefinitionMerger:
    """Merges the definitions of one statement. `baselines` is by qualified name, and is updated."""

    def __init__(
        self,
        journal: Journal,
        values: ValueMerger,
        baselines: dict[str, object],
        member_names: MemberNames,
    ) -> None:
        self._journal = journal
        self._values = values
        self._baselines = baselines
        self._member_names = member_names
        self.duplicates: list[tuple[Any, Any]] = []
        """Each new object that is discarded, with the old one that stands for it."""
        self.changed_attributes: list[tuple[type, str]] = []
        self.merged_classes: list[type] = []
        self.replaced_classes: list[type] = []
        """Old classes that could not be changed in place, so that their instances keep them."""

    def merge_definition(self, old: Any, new: Any) -> Any:
        """Return the object to bind: `old` if it could be made equal to `new`, or else `new`."""
        if old is new:
            return old
        if isinstance(old, type) and isinstance(new, type):
            return self._merge_class(old, new)
        if isinstance(old, staticmethod | classmethod) and type(new) is type(old):
            return old if self.merge_definition(old.__func__, new.__func__) is old.__func__ else new
        if isinstance(old, FunctionType):
            if isinstance(new, FunctionType) and new.__globals__ is old.__globals__:
                copy_function(old, new, self._journal)
                self.duplicates.append((new, old))
                return old
            if callable(new) and not isinstance(new, staticmethod):
                forward_calls(old, new, self._journal)
        return new

    def _merge_class(self, old: type, new: type) -> type:
        if not _is_compatible(old, new) or not self._set_bases(old, new):
            self.replaced_classes.append(old)
            return new
        self.duplicates.append((new, old))
        self.merged_classes.append(old)
        members = dict(self._merge_enum_members(old, new)) if isinstance(new, EnumType) else {}
        for name in (*vars(new), *(vars(old).keys() - vars(new).keys())):
            live, value = vars(old).get(name, MISSING), vars(new).get(name, MISSING)
            if name in _UNMERGED_NAMES or isinstance(
                value, MemberDescriptorType | GetSetDescriptorType
            ):
                continue
            if id(value) in members:
                value = members[id(value)]
            else:
                value = self._merge_member(old, name, live, value)
            if value is not live:
                self._journal.set_class_attribute(old, name, value)
                self.changed_attributes.append((old, name))
        return old

    def _merge_member(self, cls: type, name: str, live: object, new: object) -> object:
        key, names = get_member_key(cls, name), self._member_names
        if new is MISSING:  # what the game has added to the class stays
            return MISSING if key in names.previous or name.startswith("__") else live
        if key in names.unchanged and live is not MISSING:
            if key in names.redefined and new is not live:
                self.duplicates.append((new, live))
            return live
        if key in names.redefined:
            return self.merge_definition(live, new)
        if name.startswith("__") or (isinstance(cls, EnumType) and name.startswith("_")):
            return new  # generated, such as a dataclass's `__init__` or an enum's tables
        baseline = self._baselines.get(key, MISSING)
        value, self._baselines[key] = self._values.merge_value(baseline, live, new, self._journal)
        if self._baselines[key] is not baseline:
            self.changed_attributes.append((cls, name))
        return value

    def _set_bases(self, old: type, new: type) -> bool:
        try:
            if old.__bases__ != new.__bases__:
                self._journal.set_class_attribute(old, "__bases__", new.__bases__)
        except TypeError:  # their instances' layouts differ
            return False
        return True

    def _merge_enum_members(self, old: Any, new: Any) -> Iterator[tuple[int, Enum]]:
        """Yield the id of each member of `new`, and the member that `old` is to have for it."""
        for name, member in new.__members__.items():
            live = old.__members__.get(name)
            if member.name != name:
                continue
            if live is None or live.name != name:
                yield id(member), member
                continue
            for attribute, value in vars(member).items():
                if attribute != "__objclass__":
                    self._journal.set_item(vars(live), attribute, value)
            self.duplicates.append((member, live))
            yield id(member), live


def get_member_key(cls: type, name: str) -> str:
    """Return the qualified name of an attribute as the source spells it, without mangling."""
    if name.startswith(prefix := f"_{cls.__name__.lstrip('_')}__"):
        name = f"__{name.removeprefix(prefix)}"
    return f"{cls.__qualname__}.{name}"


def _is_compatible(old: Any, new: Any) -> bool:
    """Return whether the class `old` can be changed into `new` while it has instances."""
    if _get_layout(old) != _get_layout(new):
        return False
    if getattr(new, "_member_type_", object) is object:
        return True
    # A member of an `IntEnum` or a `StrEnum` is its value, which is immutable.
    return all(old.__members__.get(name, x) == x for name, x in new.__members__.items())


def _get_layout(cls: type) -> object:
    layout = [getattr(cls, name, None) for name in _LAYOUT_NAMES]
    defaults = repr(getattr(cls, "__struct_defaults__", None))  # msgspec keeps them in C
    return type(cls), cls.__module__, cls.__qualname__, layout, defaults
