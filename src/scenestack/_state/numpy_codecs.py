"""The codecs for numpy. Imported only after a numpy object has been found."""

import math
import re
import sys
from collections.abc import Iterable
from typing import Any

from scenestack._state.adapters import Edge, Phase
from scenestack._state.codec import (
    Codec,
    Parts,
    UnsaveableError,
    ValueCodec,
    check_packed_size,
    pack_bytes,
    unpack_bytes,
)

_numpy: Any = sys.modules["numpy"]
_PLAIN_DTYPE = re.compile(r"[<>|][biufcSUVMm]\d{1,9}(\[\w{1,12}\])?")
_OBJECT_DTYPE = "|O"
_BIT_GENERATOR_NAMES = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def _encode_dtype(dtype: Any) -> object:
    """Return a type string or, for a record, its size and then its fields."""
    if dtype.names is None and _PLAIN_DTYPE.fullmatch(dtype.str):
        return dtype.str
    if dtype.names is None or any(dtype[name].base.names for name in dtype.names):
        raise UnsaveableError(f"has the dtype {dtype}; use numbers, fixed strings or flat records")
    fields = [(name, *dtype.fields[name][:2]) for name in dtype.names]
    return dtype.itemsize, *((x, _encode_dtype(y.base), y.shape, z) for x, y, z in fields)


def _create_dtype(description: Any) -> Any:
    if type(description) is str:
        return _create_plain_dtype(description)
    size, *fields = description
    return _numpy.dtype(
        {
            "names": [field[0] for field in fields],
            "formats": [(_create_plain_dtype(field[1]), field[2]) for field in fields],
            "offsets": [field[3] for field in fields],
            "itemsize": size,
        }
    )


def _create_plain_dtype(text: str) -> Any:
    if not _PLAIN_DTYPE.fullmatch(text):
        raise ValueError(f"{text!r} is not a supported dtype")
    return _numpy.dtype(text)


class _ArrayCodec(Codec):
    """The parts are the dtype, the shape, the base, the layout, `writeable`, then the elements.

    For a view of another array, the layout is its offset and strides, and there are no elements.
    For any other array the layout is the order, and the base is the packed bytes, or else the
    number of objects that follow.
    """

    creation_part_count = 4
    phase = Phase.ATTRIBUTES
    copies_parts = True

    def encode(self, instance: Any) -> Parts:
        array, base = _numpy.asarray(instance), instance.base
        shape, is_writeable = array.shape, array.flags.writeable
        if array.dtype == object:
            if isinstance(base, _numpy.ndarray):
                raise UnsaveableError("is a view of an array of objects; store a copy")
            return [_OBJECT_DTYPE, shape, array.size, "C", is_writeable, *array.flat]
        dtype = _encode_dtype(array.dtype)
        if type(base) is _numpy.ndarray and base.flags.forc and array.size:
            offset = array.__array_interface__["data"][0] - base.__array_interface__["data"][0]
            return [dtype, shape, base, (offset, *array.strides), is_writeable]
        order = "F" if array.flags.fnc else "C"
        return [dtype, shape, pack_bytes(array.tobytes(order)), order, is_writeable]

    def create(self, cls: Any, parts: Parts) -> Any:
        description, shape, base, layout = parts[:4]
        if type(shape) is not tuple or {*map(type, shape)} - {int} or len(shape) > 64:
            raise ValueError("the shape must be a tuple of integers")
        if description == _OBJECT_DTYPE:
            if math.prod(shape) != len(parts) - 5:
                raise ValueError(f"the shape {shape} does not match the number of elements")
            return _numpy.ndarray.__new__(cls, shape, object)
        dtype = _create_dtype(description)
        if isinstance(base, _numpy.ndarray):
            if base.dtype.hasobject:
                raise ValueError("the base of a view must not hold objects")
            _check_view(base.nbytes, dtype.itemsize, shape, layout)
            return _numpy.ndarray.__new__(cls, shape, dtype, base, layout[0], layout[1:])
        check_packed_size(base, math.prod(shape) * dtype.itemsize)
        return _numpy.ndarray.__new__(cls, shape, dtype, order=layout)

    def fill(self, instance: Any, parts: Parts) -> None:
        description, _, base, order, is_writeable, *elements = parts
        if not isinstance(base, _numpy.ndarray):
            instance.flags.writeable = True
            array = _numpy.asarray(instance)
            if description == _OBJECT_DTYPE:
                array.flat = _numpy.fromiter(elements, object, len(elements))
            elif array.nbytes:
                data = unpack_bytes(base)
                array[...] = _numpy.ndarray(array.shape, array.dtype, data, order=order)
        if not is_writeable:
            instance.flags.writeable = False

    def can_fill(self, instance: Any, parts: Parts) -> bool:
        is_own = instance.base is None and type(parts[3]) is str
        return is_own and (instance.dtype.str, instance.shape) == tuple(parts[:2])

    def label_parts(self, parts: Parts) -> Iterable[Edge]:
        return [(".base", parts[2]), *((f".flat[{i}]", x) for i, x in enumerate(parts[5:]))]


def _check_view(base_size: int, item_size: int, shape: Parts, layout: Parts) -> None:
    """numpy's own check uses machine integers, which can overflow."""
    offset, *strides = map(int.__index__, layout)
    extents = [stride * (length - 1) for stride, length in zip(strides, shape, strict=True)]
    start, end = offset + sum(min(x, 0) for x in extents), offset + sum(max(x, 0) for x in extents)
    if start < 0 or end + item_size > base_size:
        raise ValueError("the view extends beyond its base")


def _create_scalar(cls: Any, description: Any, packed: Any) -> Any:
    dtype = _create_dtype(description)
    check_packed_size(packed, dtype.itemsize)
    return _numpy.ndarray((), dtype, unpack_bytes(packed))[()]


def _create_bit_generator(state: Any) -> Any:
    """numpy does not check the position, and reads its buffer there."""
    if (name := state["bit_generator"]) not in _BIT_GENERATOR_NAMES:
        raise ValueError(f"the bit generator must be one of {_BIT_GENERATOR_NAMES}")
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("the position of the bit generator is out of range")
    bit_generator = getattr(sys.modules["numpy.random"], name)(0)
    bit_generator.state = state
    return bit_generator


def _create_random_state(cls: Any, state: Any) -> Any:
    generator = cls(_create_bit_generator(state))
    generator.set_state(state)
    return generator


_GENERATOR_OPTIONS = {"is_mutable": True, "needs_complete_parts": True}

CODECS: dict[str, Codec] = {
    "numpy.ndarray": _ArrayCodec(),
    "numpy.generic": ValueCodec(
        lambda scalar: [_encode_dtype(scalar.dtype), pack_bytes(scalar.tobytes())],
        _create_scalar,
        type_name="numpy.generic",
    ),
    "numpy.random._generator.Generator": ValueCodec(
        lambda generator: [generator.bit_generator.state],
        lambda cls, state: cls(_create_bit_generator(state)),
        **_GENERATOR_OPTIONS,
    ),
    "numpy.random.mtrand.RandomState": ValueCodec(
        lambda generator: [generator.get_state(legacy=False)],
        _create_random_state,
        **_GENERATOR_OPTIONS,
    ),
}
