"""The table of types: the category of each class of value, and how to get a value's parts.

Code that walks a game's values looks their classes up here, and lists no containers itself. The
rows for another package are in a module of their own, which is imported when the first class of
that package is looked up.
"""

import builtins
import dataclasses
import importlib
import sys
import types
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from functools import cached_property, lru_cache, partial
from typing import Any

from scenestack._state import adapters, namespaces
from scenestack._state.adapters import Adapter


class Category(Enum):
    SCALAR = auto()
    """A number, a string, bytes or `None`. It has no parts."""
    SEQUENCE = auto()
    MAPPING = auto()
    SET = auto()
    RECORD = auto()
    """An instance of a dataclass, an attrs class or a msgspec struct."""
    ENGINE_VALUE = auto()
    """A vector, rectangle or colour. Iterating gives the numbers that its constructor takes."""
    OPAQUE = auto()
    """Any other class. Only its row's adapter and attributes, if any, give access to its state."""


@dataclasses.dataclass(frozen=True)
class TypeInfo:
    category: Category
    is_mutable: bool
    """Whether an instance's identity matters. True for every record, frozen or not."""
    field_names: tuple[str, ...] | None = None
    """Those of a record, or of a container subclass that is also declared as a record."""
    adapter: Adapter | None = None
    """Reads and writes the state that is not in attributes, such as a list's items."""
    has_attributes: bool = False
    """Whether the instance attributes are state, as they are for the game's own classes."""
    ignored_attributes: frozenset[str] = frozenset()
    """Attributes that are neither recorded nor restored."""
    leaf_attributes: frozenset[str] = frozenset()
    """Attributes that are restored, but whose values are not traversed."""

    @cached_property
    def has_parts(self) -> bool:
        """Whether an instance can hold arbitrary objects, which `get_parts` returns."""
        return self.category in _CATEGORIES_WITH_PARTS

    def get_parts(self, value: Any) -> Iterable[tuple[Any, Any]]:
        """Return a `(key, part)` pair for each object that `value` holds.

        The key is an index, a mapping's key, a field name, or `None` for a member of a set.
        """
        match self.category:
            case Category.SEQUENCE:
                return enumerate(value)
            case Category.MAPPING:
                return value.items()  # type: ignore[no-any-return]
            case Category.SET:
                return ((None, member) for member in value)
            case Category.RECORD:
                return [(name, getattr(value, name, None)) for name in self.field_names or ()]
        return ()

    def replace_part(self, value: Any, key: Any, part: object) -> Any:
        """Return the sequence, mapping or record `value` with `part` at `key`.

        A mutable `value` is changed in place, even a frozen record. An immutable one is copied.
        """
        if self.category is Category.RECORD:
            object.__setattr__(value, key, part)
        elif self.is_mutable:
            value[key] = part
        elif self.category is Category.MAPPING:
            return type(value)({**value, key: part})
        else:
            items = list(value)
            items[key] = part
            return getattr(value, "_make", tuple)(items)
        return value


_CATEGORIES_WITH_PARTS = (Category.SEQUENCE, Category.MAPPING, Category.SET, Category.RECORD)
_OPAQUE = TypeInfo(Category.OPAQUE, is_mutable=False)

SCALAR_TYPES = frozenset({type(None), bool, int, float, str, bytes})
"""The immutable scalar classes, without their subclasses, for set operations on many values."""

CONSTANT = TypeInfo(Category.OPAQUE, is_mutable=False)
"""The row of an asset or a service: it is kept by reference, and holds no state of the game."""


def create_row(
    adapter: Adapter | None = None,
    *,
    has_attributes: bool = False,
    ignored_attributes: Iterable[str] = (),
    leaf_attributes: Iterable[str] = (),
) -> TypeInfo:
    """Return the row of a class that is neither a container nor a value. See `TypeInfo`."""
    return TypeInfo(
        Category.OPAQUE,
        is_mutable=False,
        adapter=adapter,
        has_attributes=has_attributes,
        ignored_attributes=frozenset(ignored_attributes),
        leaf_attributes=frozenset(leaf_attributes),
    )


def get_qualified_name(cls: type) -> str:
    """Return the key of `cls` in a dict of rows."""
    return f"{cls.__module__}.{cls.__qualname__}"


def _set_bytes(instance: bytearray, state: bytes) -> None:
    bytearray.__setitem__(instance, slice(None), state)


def _set_array(instance: Any, state: bytes) -> None:
    if len(state) == len(instance) * instance.itemsize:  # an exported buffer cannot be resized
        memoryview(instance).cast("B")[:] = state
    else:
        del instance[:]
        instance.frombytes(state)


def _create_container_row(category: Category, adapter: Adapter) -> TypeInfo:
    return TypeInfo(category, is_mutable=adapter.phase is not None, adapter=adapter)


def _create_reference_row(*names: str) -> TypeInfo:
    return create_row(adapters.ReferenceAdapter(*names))


_ROWS_BY_CLASS: dict[type, TypeInfo] = {
    **dict.fromkeys(SCALAR_TYPES, TypeInfo(Category.SCALAR, is_mutable=False)),
    bytearray: _create_container_row(Category.SCALAR, adapters.ValueAdapter(bytes, _set_bytes)),
    list: _create_container_row(Category.SEQUENCE, adapters.SequenceAdapter(list)),
    deque: _create_container_row(Category.SEQUENCE, adapters.SequenceAdapter(deque)),
    tuple: _create_container_row(Category.SEQUENCE, adapters.ImmutableItemsAdapter(tuple.__iter__)),
    dict: _create_container_row(Category.MAPPING, adapters.DictAdapter()),
    OrderedDict: _create_container_row(Category.MAPPING, adapters.MappingAdapter(OrderedDict)),
    set: _create_container_row(Category.SET, adapters.SetAdapter()),
    frozenset: _create_container_row(
        Category.SET, adapters.ImmutableItemsAdapter(frozenset.__iter__)
    ),
    type: create_row(namespaces.ClassAdapter()),
    types.ModuleType: create_row(namespaces.ModuleAdapter()),
    types.FunctionType: create_row(namespaces.FunctionAdapter()),
    types.CellType: create_row(adapters.CellAdapter()),
    types.MethodType: _create_reference_row("__self__", "__func__"),
    types.BuiltinMethodType: _create_reference_row("__self__"),
    types.MethodWrapperType: _create_reference_row("__self__"),
    staticmethod: _create_reference_row("__func__"),
    classmethod: _create_reference_row("__func__"),
    property: _create_reference_row("fget", "fset"),
    partial: _create_reference_row("func", "args", "keywords"),
    types.MappingProxyType: create_row(
        adapters.MappingAdapter(types.MappingProxyType, is_mutable=False)
    ),
    types.SimpleNamespace: create_row(has_attributes=True),
    weakref.WeakSet: create_row(adapters.WeakSetAdapter(weakref.WeakSet)),
    **{
        cls: create_row(adapters.MappingAdapter(cls))
        for cls in (weakref.WeakKeyDictionary, weakref.WeakValueDictionary)
    },
}
if _frozendict := getattr(builtins, "frozendict", None):  # Pyodide runs Python 3.14
    _ROWS_BY_CLASS[_frozendict] = _create_container_row(
        Category.MAPPING, adapters.MappingAdapter(_frozendict, is_mutable=False)
    )

_STANDARD_ROWS: dict[str, TypeInfo] = {
    **{get_qualified_name(cls): row for cls, row in _ROWS_BY_CLASS.items()},
    "array.array": create_row(adapters.ValueAdapter(bytes, _set_array)),
    "functools._lru_cache_wrapper": create_row(namespaces.CacheAdapter()),
    "random.Random": create_row(
        adapters.ValueAdapter(
            lambda generator: generator.getstate(),
            lambda generator, state: generator.setstate(state),
        )
    ),
    **dict.fromkeys(
        [
            "argparse.Namespace",
            "collections.ChainMap",
            "collections.UserDict",
            "collections.UserList",
            "collections.UserString",
        ],
        create_row(has_attributes=True),
    ),
    **dict.fromkeys(
        [
            "builtins.BaseException",
            "builtins.ellipsis",
            "builtins.getset_descriptor",
            "builtins.lazy_import",
            "builtins.member_descriptor",
            "builtins.method_descriptor",
            "builtins.sentinel",
            "builtins.wrapper_descriptor",
            "__future__._Feature",
            "collections._tuplegetter",
            "enum.Enum",
            "enum.property",
            "functools.cached_property",
            "logging.Logger",
            "operator.attrgetter",
            "operator.itemgetter",
            "os._Environ",
            "random.SystemRandom",
        ],
        CONSTANT,
    ),
}
"""By qualified name, so that no module is imported for its row. A row applies to subclasses too."""

_ROW_MODULES = {
    "numpy": "scenestack._state.numpy_types",
    "pygame": "scenestack.hosts._pygame_types",
    "pyglet": "scenestack.hosts._pyglet_types",
    "arcade": "scenestack.hosts._arcade_types",
}
"""For each top-level package, the module whose `ROWS` describes its classes."""


registered_codecs: dict[type, Any] = {}
"""The `RegisteredCodec` of each class that was passed to `register_type`."""


def get_library_roots() -> list[tuple[str, object]]:
    """Return the global objects of imported libraries that hold state of the game, by name."""
    roots: list[tuple[str, object]] = []
    if random_module := sys.modules.get("random"):
        roots.append(("random", random_module.random.__self__))
    if numpy_random := sys.modules.get("numpy.random"):
        roots.append(("numpy.random", numpy_random.get_state.__self__))
    if pyglet_clock := sys.modules.get("pyglet.clock"):
        roots.append(("pyglet.clock", pyglet_clock.get_default()))
    return roots


def find_rows(cls: type) -> dict[type, TypeInfo]:
    """Return the rows that apply to `cls`, by base class, in method resolution order.

    A class's row replaces the rows of its own bases.
    """
    rows: dict[type, TypeInfo] = {}
    for base in cls.__mro__:
        module_name = _ROW_MODULES.get(str(base.__module__).partition(".")[0])
        table: Mapping[str, TypeInfo] = (
            importlib.import_module(module_name).ROWS if module_name else _STANDARD_ROWS
        )
        row = table.get(get_qualified_name(base))
        if row and not any(base in derived.__mro__ for derived in rows):
            rows[base] = row
    return rows


def _find_type_info(cls: type) -> TypeInfo:
    rows = find_rows(cls)
    if cls in rows and rows[cls].category is Category.ENGINE_VALUE:
        return rows[cls]  # a subclass has another constructor
    excluded_categories = (Category.OPAQUE, Category.ENGINE_VALUE)
    info = next((row for row in rows.values() if row.category not in excluded_categories), _OPAQUE)
    if (field_names := _find_field_names(cls)) is None:
        return info
    if info.has_parts:
        return dataclasses.replace(info, field_names=field_names)
    return TypeInfo(Category.RECORD, is_mutable=True, field_names=field_names)


get_type_info: Callable[[type], TypeInfo] = lru_cache(maxsize=1024)(_find_type_info)
"""Return the category and the fields of a class. Walkers call it often, so it has no wrapper."""


def _find_field_names(cls: type) -> tuple[str, ...] | None:
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    if hasattr(cls, "__attrs_attrs__"):
        return tuple(field.name for field in cls.__attrs_attrs__)
    return getattr(cls, "__struct_fields__", None)
