"""Deciding, once for each class, which state of its instances is recorded."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from scenestack._state.adapters import Adapter, DictAdapter, MappingAdapter
from scenestack._state.attributes import AttributeLayout, find_assigned_names, find_slots
from scenestack._state.namespaces import CodeAdapter, get_transient_names
from scenestack._state.packages import GamePackages, get_package_name
from scenestack._state.type_table import CONSTANT, TypeInfo, find_rows, get_type_info

_STATELESS_PACKAGES = frozenset({"scenestack", "typing", "abc"})
"""Their objects hold no state of the game, or are restored by the caller."""


class ClassPlan(NamedTuple):
    adapters: tuple[Adapter, ...]
    layout: AttributeLayout | None
    """`None` if no attribute is recorded."""
    is_game_class: bool
    has_unrecorded_state: bool
    """Whether instances have state, defined by another library, that a restore leaves as it is."""
    is_constant: bool = False
    """Whether instances are assets, services or this library's own objects."""


def _create_class_plan(cls: type, packages: GamePackages) -> ClassPlan:
    rows = find_rows(cls)
    adapters = tuple(row.adapter for row in rows.values() if row.adapter)
    if any(isinstance(adapter, CodeAdapter) for adapter in adapters):
        return ClassPlan(adapters, None, is_game_class=False, has_unrecorded_state=False)
    is_game_class = cls.__module__ in packages
    if not is_game_class and _get_package(cls) in _STATELESS_PACKAGES:
        return ClassPlan(
            (), None, is_game_class=False, has_unrecorded_state=False, is_constant=True
        )

    library_bases = [base for base in cls.__mro__[:-1] if _is_library_base(base, rows, packages)]
    library_names = {*find_assigned_names(library_bases), *find_slots(library_bases)}
    unknown_bases = [
        base
        for base in library_bases
        if _get_package(base) not in _STATELESS_PACKAGES
        and not any(base in known.__mro__ for known in rows)
        and defines_state(base)
    ]
    if unknown_bases and issubclass(unknown_bases[0], dict):
        # Such as a sorted dict, whose index only its own methods keep up to date.
        adapters = tuple(
            MappingAdapter(unknown_bases[0]) if isinstance(adapter, DictAdapter) else adapter
            for adapter in adapters
        )
        unknown_bases = []

    layout = None
    has_attributes = any(row.has_attributes for row in rows.values())
    if is_game_class or has_attributes or get_type_info(cls).field_names is not None:
        known_bases = [base for base in cls.__mro__ if base not in library_bases]
        public_names = [name for name in find_assigned_names(known_bases) if name[0] != "_"]
        ignored_names = get_transient_names(cls).union(
            library_names.difference(public_names),
            *(row.ignored_attributes for row in rows.values()),
        )
        leaf_names = frozenset().union(*(row.leaf_attributes for row in rows.values()))
        layout = AttributeLayout(cls, ignored_names, leaf_names)
    # By convention, a class that defines its own hash is an immutable value.
    is_value = any(vars(base).get("__hash__") for base in unknown_bases)
    is_constant = any(row is CONSTANT for row in rows.values())
    has_unrecorded_state = bool(unknown_bases) and not (is_value or is_constant)
    return ClassPlan(adapters, layout, is_game_class, has_unrecorded_state, is_constant)


_plan_cache = lru_cache(maxsize=4096)(_create_class_plan)
get_class_plan: Callable[[type, GamePackages], ClassPlan] = _plan_cache
"""Return the plan for a class, in a game with the given packages."""


def clear_class_plans() -> None:
    """Forget every plan. Call this after changing a class's members in place."""
    _plan_cache.cache_clear()


def _get_package(cls: type) -> str:
    return get_package_name(str(cls.__module__))


def _is_library_base(base: type, rows: dict[type, TypeInfo], packages: GamePackages) -> bool:
    """Return whether the attributes that `base` assigns are private to another library."""
    if base.__module__ in packages or get_type_info(base).field_names is not None:
        return False
    return not any(
        row.has_attributes and (base in known.__mro__ or _get_package(base) == _get_package(known))
        for known, row in rows.items()
    )


def defines_state(cls: type) -> bool:
    is_extension_type = "__static_attributes__" not in vars(cls) and (
        cls.__base__ is not None and cls.__basicsize__ > cls.__base__.__basicsize__
    )
    return is_extension_type or bool(find_assigned_names([cls]) or find_slots([cls]))
