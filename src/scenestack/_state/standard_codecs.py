"""The codecs for the builtin types and the standard library, by the keys of the table of types."""

import builtins
import datetime
import decimal
import json
import pathlib
import random
import struct
import sys
import types
import uuid
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable
from functools import lru_cache, partial
from itertools import chain
from operator import attrgetter
from typing import Any

from scenestack._state.adapters import Edge, Phase, label_items, label_pairs
from scenestack._state.codec import (
    Codec,
    Compressed,
    Parts,
    StateCodec,
    UnsaveableError,
    ValueCodec,
    create_compressed,
    pack_bytes,
    unpack_bytes,
)
from scenestack._state.type_table import get_qualified_name

_MAX_FRACTION_BITS = 20_000
_RANDOM_STATE = struct.Struct("<625I")


class _ContainerCodec(Codec):
    """It calls the methods of `base`, never a subclass's overrides."""

    def __init__(self, base: Any, phase: Phase | None) -> None:
        self._base = base
        self.phase = phase
        if phase is None:
            self.is_mutable, self.creation_part_count = False, None

    def create(self, cls: Any, parts: Parts) -> Any:
        return self._base.__new__(cls)


class _SequenceCodec(_ContainerCodec):
    def encode(self, instance: Any) -> Parts:
        return instance if type(instance) is self._base else [*self._base.__iter__(instance)]

    def create(self, cls: Any, parts: Parts) -> Any:
        return self._base.__new__(cls, parts)  # a list ignores them

    def fill(self, instance: Any, parts: Parts) -> None:
        list.__init__(instance, parts)

    def label_parts(self, parts: Parts) -> Iterable[Edge]:
        return label_items(parts)


class _DequeCodec(_ContainerCodec):
    """The parts are `maxlen`, then the items."""

    def encode(self, instance: Any) -> Parts:
        return [instance.maxlen, *deque.__iter__(instance)]

    def fill(self, instance: Any, parts: Parts) -> None:
        deque.__init__(instance, parts[1:], parts[0])

    def label_parts(self, parts: Parts) -> Iterable[Edge]:
        return label_items(parts[1:])


class _SetCodec(_ContainerCodec):
    needs_complete_parts = True

    def encode(self, instance: Any) -> Parts:
        return [*self._base.__iter__(instance)]

    def create(self, cls: Any, parts: Parts) -> Any:
        return self._base.__new__(cls, parts) if self.phase is None else self._base.__new__(cls)

    def fill(self, instance: Any, parts: Parts) -> None:
        self._base.__init__(instance, parts)

    def get_keys(self, parts: Parts) -> Parts:
        return parts

    def label_parts(self, parts: Parts) -> Iterable[Edge]:
        return (("{member}", member) for member in parts)


class _MappingCodec(_ContainerCodec):
    """The parts are each key followed by its value."""

    needs_complete_parts = True

    def encode(self, instance: Any) -> Parts:
        return [*chain.from_iterable(self._base.items(instance))]

    def create(self, cls: Any, parts: Parts) -> Any:
        if self.phase is None:
            return self._base.__new__(cls, dict(_get_pairs(parts)))
        return self._base.__new__(cls)

    def fill(self, instance: Any, parts: Parts) -> None:
        if self._base is dict:
            dict.clear(instance)
            dict.update(instance, _get_pairs(parts))
            return
        self._base.__init__(instance)
        self._base.clear(instance)
        for key, value in _get_pairs(parts):
            self._base.__setitem__(instance, key, value)

    def get_keys(self, parts: Parts) -> Parts:
        return parts[::2]

    def label_parts(self, parts: Parts) -> Iterable[Edge]:
        return label_pairs(_get_pairs(parts))


def _get_pairs(parts: Parts) -> Iterable[tuple[Any, Any]]:
    return zip(parts[::2], parts[1::2], strict=True)


class _DefaultDictCodec(_MappingCodec):
    """The parts are `default_factory`, then those of a dict."""

    def encode(self, instance: Any) -> Parts:
        return [instance.default_factory, *super().encode(instance)]

    def create(self, cls: Any, parts: Parts) -> Any:
        return defaultdict.__new__(cls)

    def fill(self, instance: Any, parts: Parts) -> None:
        super().fill(instance, parts[1:])
        vars(defaultdict)["default_factory"].__set__(instance, parts[0])

    def get_keys(self, parts: Parts) -> Parts:
        return parts[1::2]

    def label_parts(self, parts: Parts) -> Iterable[Edge]:
        return [(".default_factory", parts[0]), *super().label_parts(parts[1:])]


class _PartialCodec(Codec):
    """The parts are the function, the number of arguments, those, and then the keywords."""

    creation_part_count = None
    is_mutable = supports_subclasses = False

    def encode(self, instance: Any) -> Parts:
        keywords = chain.from_iterable(instance.keywords.items())
        return [instance.func, len(instance.args), *instance.args, *keywords]

    def create(self, cls: Any, parts: Parts) -> Any:
        function, count, *rest = parts
        # `partial` would copy the arguments of an inner partial, for each one that wraps it.
        instance = partial(id)
        state = function, tuple(rest[:count]), dict(_get_pairs(rest[count:])), None
        instance.__setstate__(state)  # type: ignore[attr-defined]
        return instance

    def get_keys(self, parts: Parts) -> Parts:
        return parts[2 + parts[1] :: 2]

    def label_parts(self, parts: Parts) -> Iterable[Edge]:
        function, count, *rest = parts
        return [
            (".func", function),
            *((f".args{segment}", item) for segment, item in label_items(rest[:count])),
            *((f".keywords[{key!r}]", item) for key, item in _get_pairs(rest[count:])),
        ]


class _WeakReferenceCodec(Codec):
    creation_part_count = None
    is_mutable = supports_subclasses = False

    def encode(self, instance: Any) -> Parts:
        if instance.__callback__ is not None:
            raise UnsaveableError("is a weak reference with a callback; remove the callback")
        return [instance()]

    def create(self, cls: Any, parts: Parts) -> Any:
        (target,) = parts
        return weakref.ref(set() if target is None else target)


class _ArrayCodec(Codec):
    creation_part_count = 1
    phase = Phase.ATTRIBUTES
    copies_parts = True

    def encode(self, instance: Any) -> Parts:
        return [instance.typecode, instance.itemsize, pack_bytes(instance)]

    def create(self, cls: Any, parts: Parts) -> Any:
        return sys.modules["array"].array.__new__(cls, parts[0])

    def fill(self, instance: Any, parts: Parts) -> None:
        if parts[1] != instance.itemsize:
            raise ValueError(f"its items have {parts[1]} bytes, and {instance.itemsize} here")
        base = sys.modules["array"].array
        base.__delitem__(instance, slice(None))
        base.frombytes(instance, unpack_bytes(parts[2]))

    def can_fill(self, instance: Any, parts: Parts) -> bool:
        return bool(instance.typecode == parts[0])


class _StructCodec(Codec):
    """msgspec allocates a struct only in its constructor, which calls `__post_init__`."""

    def create(self, cls: Any, parts: Parts) -> Any:
        instance = _get_allocation_class(cls)(**dict.fromkeys(cls.__struct_fields__))
        vars(object)["__class__"].__set__(instance, cls)
        return instance


@lru_cache(maxsize=256)
def _get_allocation_class(cls: Any) -> Any:
    if not hasattr(cls, "__post_init__"):
        return cls
    namespace = {"__module__": __name__, "__post_init__": lambda self: None}
    return type(cls)("_Uninitialized", (cls,), namespace)


def _encode_text(text: str) -> Parts:
    """JSON cannot hold a lone surrogate, so such a string is stored as bytes."""
    try:
        str.encode(text)
    except UnicodeEncodeError:
        return [None, pack_bytes(str.encode(text, errors="surrogatepass"))]
    return [str.__str__(text)]


def _create_text(cls: type[str], text: str | None, packed: Any = None) -> str:
    if text is None:
        text = unpack_bytes(packed).decode(errors="surrogatepass")
    return str.__new__(cls, str.__str__(text))


def _get_random_state(generator: random.Random) -> Parts:
    _, words, gauss_next = random.Random.getstate(generator)
    return [pack_bytes(_RANDOM_STATE.pack(*words)), gauss_next]


def _set_random_state(generator: random.Random, parts: Parts) -> None:
    if not isinstance(parts[1], float | None):  # `setstate` takes any object
        raise ValueError(f"gauss_next must be a float or None, got a {type(parts[1]).__name__}")
    words = _RANDOM_STATE.unpack(unpack_bytes(parts[0]))
    random.Random.setstate(generator, (random.Random.VERSION, words, parts[1]))


def _create_fraction(cls: Any, numerator: int, denominator: int) -> Any:
    if max(numerator.bit_length(), denominator.bit_length()) > _MAX_FRACTION_BITS:
        raise ValueError(f"a fraction has more than {_MAX_FRACTION_BITS} bits")
    return cls(numerator, denominator)


def _encode_fraction(fraction: Any) -> Parts:
    try:
        return _create_fraction(lambda *parts: parts, *fraction.as_integer_ratio())  # type: ignore[no-any-return]
    except ValueError as error:
        raise UnsaveableError(f"is too large: {error}; use limit_denominator") from None


def _encode_time(value: Any) -> Parts:
    return [value.replace(tzinfo=None).isoformat(), value.tzinfo, value.fold]


def _create_time(cls: Any, text: str, zone: Any, fold: int) -> Any:
    return cls.fromisoformat(text).replace(tzinfo=zone, fold=fold)


def _encode_zone(zone: Any) -> Parts:
    if zone.key is None:
        raise UnsaveableError("is a ZoneInfo from a file; create it from a key")
    return [zone.key]


def _encode_count(counter: object) -> Parts:
    """`itertools.count` shows its state only in its `repr`."""
    try:
        return list(json.loads(f"[{repr(counter)[len('count(') : -1]}]"))
    except json.JSONDecodeError:
        raise UnsaveableError("counts in neither int nor float; use a plain number") from None


def _call_class(cls: Any, *arguments: object) -> Any:
    return cls(*arguments)


def _encode_path(path: pathlib.PurePath) -> Parts:
    return [path.as_posix()]


_RANDOM_CODEC = StateCodec(random.Random, _get_random_state, _set_random_state)
_RANDOM_CODEC.omitted_attributes = frozenset({"gauss_next"})

_CODECS_BY_CLASS: dict[type, Codec] = {
    object: Codec(),
    int: ValueCodec(
        lambda number: [hex(int.__index__(number))],
        lambda cls, text: int.__new__(cls, text, 16),
        supports_subclasses=True,
    ),
    float: ValueCodec(
        lambda number: [float.__repr__(number)],
        lambda cls, text: float.__new__(cls, str.__str__(text)),
        supports_subclasses=True,
    ),
    str: ValueCodec(_encode_text, _create_text, supports_subclasses=True),
    bytes: ValueCodec(
        lambda data: [pack_bytes(data)],
        lambda cls, packed: bytes.__new__(cls, unpack_bytes(packed)),
        supports_subclasses=True,
    ),
    Compressed: ValueCodec(list, create_compressed, type_name="compressed", copies_parts=False),
    bytearray: StateCodec(
        bytearray,
        lambda data: [pack_bytes(data)],
        lambda data, parts: bytearray.__init__(data, unpack_bytes(parts[0])),
    ),
    complex: ValueCodec(attrgetter("real", "imag"), _call_class),
    range: ValueCodec(attrgetter("start", "stop", "step"), _call_class),
    slice: ValueCodec(attrgetter("start", "stop", "step"), _call_class),
    types.EllipsisType: ValueCodec(lambda _: (), lambda cls: ...),
    list: _SequenceCodec(list, Phase.ATTRIBUTES),
    tuple: _SequenceCodec(tuple, None),
    deque: _DequeCodec(deque, Phase.ATTRIBUTES),
    set: _SetCodec(set, Phase.HASH_TABLES),
    frozenset: _SetCodec(frozenset, None),
    dict: _MappingCodec(dict, Phase.HASH_TABLES),
    OrderedDict: _MappingCodec(OrderedDict, Phase.HASH_TABLES),
    defaultdict: _DefaultDictCodec(dict, Phase.HASH_TABLES),
    partial: _PartialCodec(),
    weakref.ref: _WeakReferenceCodec(),
    weakref.WeakSet: _SetCodec(weakref.WeakSet, Phase.HASH_TABLES),
    **{
        cls: _MappingCodec(cls, Phase.HASH_TABLES)
        for cls in (weakref.WeakKeyDictionary, weakref.WeakValueDictionary)
    },
    types.SimpleNamespace: _ContainerCodec(types.SimpleNamespace, Phase.ATTRIBUTES),
    random.Random: _RANDOM_CODEC,
    datetime.date: ValueCodec(
        lambda date: [date.isoformat()], lambda cls, text: cls.fromisoformat(text)
    ),
    datetime.datetime: ValueCodec(_encode_time, _create_time),
    datetime.time: ValueCodec(_encode_time, _create_time),
    datetime.timedelta: ValueCodec(attrgetter("days", "seconds", "microseconds"), _call_class),
    datetime.timezone: ValueCodec(lambda zone: zone.__getinitargs__(), _call_class),
    decimal.Decimal: ValueCodec(lambda x: [str(x)], lambda cls, text: cls(str.__str__(text))),
    uuid.UUID: ValueCodec(lambda value: [str(value)], _call_class),
    pathlib.PurePosixPath: ValueCodec(_encode_path, _call_class),
    pathlib.PureWindowsPath: ValueCodec(_encode_path, _call_class),
    **dict.fromkeys(
        [pathlib.Path, pathlib.PosixPath, pathlib.WindowsPath],
        ValueCodec(_encode_path, _call_class, type_name="pathlib.Path"),
    ),
}
if _frozendict := getattr(builtins, "frozendict", None):  # Pyodide runs Python 3.14
    _CODECS_BY_CLASS[_frozendict] = _MappingCodec(_frozendict, None)

CLASSES = {get_qualified_name(cls): cls for cls in _CODECS_BY_CLASS} | {"compressed": Compressed}
"""Some of these cannot be found by name in their modules."""

STRUCT_CODEC = _StructCodec()

CODECS: dict[str, Codec] = {
    **{get_qualified_name(cls): codec for cls, codec in _CODECS_BY_CLASS.items()},
    "array.array": _ArrayCodec(),
    "collections.Counter": _CODECS_BY_CLASS[dict],
    "fractions.Fraction": ValueCodec(_encode_fraction, _create_fraction),
    "itertools.count": ValueCodec(_encode_count, _call_class, is_mutable=True),
    "zoneinfo.ZoneInfo": ValueCodec(_encode_zone, _call_class),
}
