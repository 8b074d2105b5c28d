"""Deciding, once for each class, whether its instances can be saved, and how.

The encoder and the decoder use the same plan, so a load builds only what a save can write.
"""

import importlib
import sys
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, EnumType, Flag
from functools import lru_cache
from types import BuiltinMethodType, FunctionType, MethodType, NoneType
from typing import Any, NamedTuple

from scenestack._state import standard_codecs, symbols
from scenestack._state.adapters import Edge
from scenestack._state.attributes import AttributeLayout
from scenestack._state.class_plans import defines_state, get_class_plan
from scenestack._state.codec import Codec, Parts, UnsaveableError, ValueCodec
from scenestack._state.graph_format import GraphError
from scenestack._state.packages import GamePackages, get_package_name
from scenestack._state.type_table import (
    Category,
    find_rows,
    get_qualified_name,
    get_type_info,
    registered_codecs,
)

_CODEC_MODULES = {
    "numpy": "scenestack._state.numpy_codecs",
    "pygame": "scenestack.hosts._pygame_codecs",
    "pyglet": "scenestack.hosts._pyglet_codecs",
    "arcade": "scenestack.hosts._arcade_codecs",
    "pytiled_parser": "scenestack.hosts._arcade_codecs",
}
"""For each top-level package, the module whose `CODECS` go with its rows in the table of types."""

_LIBRARY_NAMES_ATTRIBUTE = "_scenestack_attribute_names"
"""A scene class lists under this name the attributes that its stack sets."""
_STATELESS_PACKAGES = ("scenestack", "typing", "abc")
_TRANSIENT_HINT = "list the attribute in transient_attributes"


class SavePlan(NamedTuple):
    type_name: str
    codec: Codec
    layout: AttributeLayout | None = None
    """`None` if no attribute is saved."""


class RegisteredCodec(Codec):
    """Calls the functions that were passed to `register_type`."""

    creation_part_count = None
    needs_complete_parts = True

    def __init__(self, encode: Callable[[Any], object], decode: Callable[[Any], object]) -> None:
        self.encode_value = encode
        self.decode_value = decode

    def encode(self, instance: Any) -> Parts:
        try:
            return [self.encode_value(instance)]
        except Exception as error:
            raise UnsaveableError(f"made its registered encode function raise {error!r}") from error

    def create(self, cls: Any, parts: Parts) -> Any:
        (value,) = parts
        return self.decode_value(value)

    def label_parts(self, parts: Parts) -> Iterable[Edge]:
        return [(".<encoded>", parts[0])]


def register_codec(cls: type, codec: RegisteredCodec) -> None:
    registered_codecs[cls] = codec
    _plan_cache.cache_clear()


def _create_save_plan(cls: type, packages: GamePackages) -> SavePlan | None:
    name = get_qualified_name(cls)
    if cls in (NoneType, bool):  # they have no rows, and only a file would say otherwise
        return SavePlan(name, ValueCodec(tuple, _refuse_creation))
    if cls in registered_codecs:
        return SavePlan(name, registered_codecs[cls])
    if (symbol_plan := _find_symbol_plan(cls, packages)) is not None:
        return symbol_plan
    base, codec = _find_codec(cls)
    class_plan, rows = get_class_plan(cls, packages), find_rows(cls)
    if codec.type_name and not class_plan.is_game_class:
        return SavePlan(codec.type_name, codec)
    if cls is not base:
        is_known = cls in rows and rows[cls].has_attributes
        if not (is_known or class_plan.is_game_class or _is_engine_data(cls, base)):
            return None
        is_unsaved_scene = is_scene_class(cls) and not cls.save_attributes  # type: ignore[attr-defined]
        if is_unsaved_scene or not codec.supports_subclasses:
            return None
        covered = [base, *(known for known, row in rows.items() if row.has_attributes)]
        if any(_holds_unknown_state(x, covered, packages) for x in cls.__mro__):
            return None
    if hasattr(cls, "__struct_fields__"):
        codec = standard_codecs.STRUCT_CODEC
    if cls is object or (class_plan.layout is None and type(codec).create is not Codec.create):
        return SavePlan(name, codec)
    return SavePlan(name, codec, get_saved_layout(cls, packages, codec.omitted_attributes))


def _refuse_creation(cls: type, *parts: object) -> None:
    raise ValueError(f"a {cls.__name__} is stored as a JSON value")


def is_scene_class(cls: type) -> bool:
    return hasattr(cls, _LIBRARY_NAMES_ATTRIBUTE)


def _create_saved_layout(
    cls: type, packages: GamePackages, omitted_names: frozenset[str] = frozenset()
) -> AttributeLayout:
    layout = get_class_plan(cls, packages).layout
    library_names = getattr(cls, _LIBRARY_NAMES_ATTRIBUTE, ())
    ignored_names = omitted_names.union(library_names, layout.ignored_names if layout else ())
    return AttributeLayout(cls, ignored_names | {"__orig_class__"})


_plan_cache = lru_cache(maxsize=4096)(_create_save_plan)

find_save_plan: Callable[[type, GamePackages], SavePlan | None] = _plan_cache
"""Return the plan for a class, or `None` if its instances cannot be saved."""

get_saved_layout: Callable[..., AttributeLayout] = lru_cache(maxsize=1024)(_create_saved_layout)
"""Return the layout of those attributes of a class that a save holds."""


def describe_unsaveable(value: object, packages: GamePackages) -> str:
    """Return why `value`, whose class has no plan, cannot be saved, and the remedy."""
    cls = type(value)
    if cls.__name__ in ("generator", "coroutine", "async_generator") or (
        cls.__module__ in ("builtins", "itertools") and hasattr(cls, "__next__")
    ):
        return f"is a running {cls.__name__}; keep its position in attributes, or {_TRANSIENT_HINT}"
    if is_scene_class(cls) and cls.__module__ in packages:
        return (
            f"is the scene {cls.__name__}, which is not in the snapshot; set "
            f"save_attributes = True on it, or {_TRANSIENT_HINT}"
        )
    return (
        f"is a {get_qualified_name(cls).removeprefix('builtins.')}, which cannot be saved; "
        f"pass its class to snapshot.register_type, or {_TRANSIENT_HINT}"
    )


def find_stored_class(type_name: str, packages: GamePackages) -> type:
    """Return the class that a table's `type_name` stands for, or raise `GraphError`."""
    registered = (cls for cls in registered_codecs if get_qualified_name(cls) == type_name)
    cls = next(registered, None) or _SYMBOL_CLASSES.get(type_name)
    package = type_name.partition(".")[0]
    if package in _CODEC_MODULES and package in sys.modules and type_name in _get_codecs(package):
        # numpy and pyglet import their own submodules on first use, which may be yet to come.
        importlib.import_module(type_name.rpartition(".")[0])
    return cls or standard_codecs.CLASSES.get(type_name) or symbols.find_class(type_name, packages)


def _find_codec(cls: type) -> tuple[type, Codec]:
    """Return the nearest base of `cls` that has a codec, with that. `object` has one."""
    for base in cls.__mro__:
        if codec := _get_codecs(_get_package(base)).get(get_qualified_name(base)):
            return base, codec
    raise AssertionError(cls)


def _get_codecs(package: str) -> Mapping[str, Codec]:
    if package not in _CODEC_MODULES:
        return standard_codecs.CODECS
    return importlib.import_module(_CODEC_MODULES[package]).CODECS  # type: ignore[no-any-return]


def _get_package(cls: type) -> str:
    return get_package_name(str(cls.__module__))


def _is_engine_data(cls: type, codec_base: type) -> bool:
    """Return whether `cls` is an engine's record, or its subclass of a class in the table."""
    if (package := _get_package(cls)) not in _CODEC_MODULES:
        return False
    if package == "pytiled_parser" or codec_base is tuple:
        return codec_base is tuple or get_type_info(cls).field_names is not None
    known_bases = [base for base, row in find_rows(cls).items() if row.has_attributes]
    return package in map(_get_package, (codec_base, *known_bases)) and package != "numpy"


def _holds_unknown_state(base: type, covered: list[type], packages: GamePackages) -> bool:
    """Return whether `base` gives instances state that no class in `covered` accounts for."""
    if base.__module__ in packages or _get_package(base) in _STATELESS_PACKAGES:
        return False
    if any(base in known.__mro__ for known in covered) or hasattr(base, "__struct_fields__"):
        return False
    package = _get_package(base)
    if package in _CODEC_MODULES and package in map(_get_package, covered):
        return False
    return defines_state(base) and get_type_info(base).field_names is None


# Classes, functions, methods and enum members

_SYMBOL_CLASSES: dict[str, type] = {"class": type, "function": FunctionType, "method": MethodType}
_FACTORY_CLASSES = frozenset(
    "bool int float str list tuple set frozenset dict deque Counter OrderedDict defaultdict".split()  # noqa: SIM905
)
"""The standard classes that can be referred to, as by a `defaultdict`."""


def _find_symbol_plan(cls: type, packages: GamePackages) -> SavePlan | None:
    if issubclass(cls, Enum):
        return SavePlan(get_qualified_name(cls), ValueCodec(_encode_member, _find_member))
    if issubclass(cls, type):
        type_name, encode, find = "class", _encode_class, _find_class
    elif cls is FunctionType:
        type_name, encode, find = "function", symbols.encode_function, symbols.find_function  # type: ignore[assignment]
    elif cls in (MethodType, BuiltinMethodType):
        return SavePlan("method", symbols.MethodCodec(packages))
    else:
        return None
    codec = ValueCodec(lambda x: [encode(x, packages)], lambda _, name: find(name, packages))
    return SavePlan(type_name, codec)


def _encode_member(member: Enum) -> Parts:
    is_named = type(member).__members__.get(member.name) is member
    return [member.name if is_named else member.value]  # a combination of flags has no name


def _find_member(cls: EnumType, key: object) -> object:
    if issubclass(cls, Flag) and type(key) is int and key.bit_length() <= 256:
        return cls(key)
    members: Mapping[Any, object] = cls.__members__
    if key not in members:
        raise ValueError(f"it has no member {key!r}; keep the old name as an alias")
    return members[key]


def _encode_class(cls: Any, packages: GamePackages) -> str:
    name = get_qualified_name(cls)
    try:
        if _find_class(name, packages) is cls:
            return name
    except GraphError:
        pass
    raise UnsaveableError(
        f"is the class {name}, which a load cannot refer to; store a name, or {_TRANSIENT_HINT}"
    )


def _find_class(name: str, packages: GamePackages) -> Any:
    """A saved callback can call a class, so few other than the game's qualify."""
    cls = symbols.find_class(name, packages)
    if cls.__module__ in packages:
        is_allowed = is_scene_class(cls) or find_save_plan(cls, packages) is not None
    else:
        is_standard = cls.__module__ in ("builtins", "collections")
        is_allowed = is_standard and cls.__name__ in _FACTORY_CLASSES
    if not (is_allowed or get_type_info(cls).category is Category.ENGINE_VALUE):
        raise GraphError(f"it refers to the class {name}, which is not one of the game's own")
    return cls
