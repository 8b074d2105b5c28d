"""Matching saved attributes to those of a later version of their class."""

import dataclasses
import logging
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from scenestack._state.attributes import find_assigned_names, find_slots
from scenestack._state.graph_format import GraphError
from scenestack._state.packages import GamePackages
from scenestack._state.renames import apply_renames, get_renames
from scenestack._state.type_table import get_type_info

logger = logging.getLogger("scenestack")


class AttributeChanges(NamedTuple):
    names: list[str | None]
    """For each saved attribute, its current name, or `None` if it is dropped."""
    added_names: list[str]


@lru_cache(maxsize=1024)
def get_declared_names(cls: type, packages: GamePackages) -> frozenset[str]:
    """Return the fields and slots of the game's class `cls`, and what its methods assign."""
    bases = [base for base in cls.__mro__ if base.__module__ in packages]
    field_names = get_type_info(cls).field_names or () if bases else ()
    names = {*find_assigned_names(bases), *find_slots(bases), *field_names}
    return frozenset(name for name in names if not has_setter(cls, name))


def has_setter(cls: type, name: str) -> bool:
    """Return whether assigning `name` runs code, such as a property, and not just stores it."""
    member = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    return hasattr(type(member), "__set__") and name not in find_slots(cls.__mro__)


def match_attributes(
    owner: Any, fields: Sequence[str], old_names: Collection[str], current_names: Collection[str]
) -> AttributeChanges:
    """Compare the names that `owner` declared at the save with its current ones.

    Args:
        owner: The class or module.
        fields: The attributes that were saved.
        old_names: Those that `owner` declared then.
        current_names: Those that it declares now.

    Raises:
        GraphError: An attribute was removed and another added, and no rename explains it.
    """
    renames, old_names = get_renames(owner), set(old_names)
    names = [apply_renames(name, renames, current_names) for name in fields]
    known_names = {apply_renames(name, renames, current_names) for name in old_names}.union(names)
    added_names = sorted(name for name in current_names if name not in known_names)
    removed_names = [
        new
        for old, new in zip(fields, names, strict=True)
        if old in old_names and old == new and new not in current_names
    ]
    if removed_names and added_names:
        old, new = removed_names[0], added_names[0]
        raise GraphError(
            f"{owner.__name__} no longer has the saved attribute {', '.join(removed_names)}, and "
            f"has the new attribute {', '.join(added_names)}; give it renamed_attributes = "
            f"{{{old!r}: {new!r}}}, or {{{old!r}: None}} if {old} was removed"
        )
    if removed_names:
        logger.warning(
            "%s no longer has the saved attribute %s, which is dropped",
            owner.__name__,
            ", ".join(removed_names),
        )
    dropped_names = set(removed_names)
    return AttributeChanges([None if x in dropped_names else x for x in names], added_names)


def find_default_factory(cls: Any, name: str) -> Callable[[], object] | None:
    """Return what gives a loaded instance of `cls` its added attribute `name`.

    Returns `None` if an instance can do without: the class has the attribute, or sets it later.

    Raises:
        GraphError: Every instance has the attribute, and there is no default.
    """
    defaults = _get_field_defaults(cls)
    if name in defaults:
        return defaults[name]
    if hasattr(cls, name) and name not in find_slots(cls.__mro__):
        return None
    constructors = (
        vars(base).get(x) for base in cls.__mro__ for x in ("__init__", "__post_init__")
    )
    is_required = name in (get_type_info(cls).field_names or ()) or any(
        name in constructor.__code__.co_names
        for constructor in constructors
        if hasattr(constructor, "__code__")
    )
    if is_required:
        raise GraphError(
            f"{cls.__name__} has the new attribute {name}, which the save lacks; give the class a "
            f"default, as in `{name} = 0`"
        )
    return None


def _get_field_defaults(cls: Any) -> dict[str, Callable[[], object]]:
    fields: list[tuple[str, Any, Any]] = []
    if dataclasses.is_dataclass(cls):
        fields = [(x.name, x.default, x.default_factory) for x in dataclasses.fields(cls)]
    elif hasattr(cls, "__struct_fields__"):
        fields = [(x.name, x.default, x.default_factory) for x in msgspec.structs.fields(cls)]
    for field in getattr(cls, "__attrs_attrs__", ()):
        if not getattr(field.default, "takes_self", False) and repr(field.default) != "NOTHING":
            fields.append((field.name, field.default, getattr(field.default, "factory", None)))
    return {
        name: factory if callable(factory) else _create_getter(default)
        for name, default, factory in fields
        if callable(factory)
        or (default is not dataclasses.MISSING and default is not msgspec.NODEFAULT)
    }


def _create_getter(value: object) -> Callable[[], object]:
    return lambda: value
