"""Annotation-driven JSON encoding and decoding: msgspec, with the types that it lacks."""

import json
import math
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from pathlib import PurePath
from random import Random
from types import GenericAlias
from typing import Any, get_args, get_origin

import msgspec
from msgspec import Raw

from scenestack._state.type_table import Category, get_type_info, registered_codecs
from scenestack.snapshot._annotations import (
    DeferredType,
    defer_recursive_aliases,
    restore_record,
    unwrap_annotation,
)

_BATCH_SIZE = 1024
_TUPLE_KEY_PREFIX = "$["
"""JSON's keys are strings, so the key `(1, 2)` is written `$[1,2]`."""
_FLOAT_KEY = "$float"
"""JSON has no infinity and no NaN, so they are written as in `{"$float": "inf"}`."""


def encode_json(value: object) -> bytes:
    return _ENCODER.encode(value)


def encode_json_with_floats(value: object) -> bytes:
    """As `encode_json`, which is faster but writes infinity and NaN as `null`."""
    data = encode_json(value)
    if b"null" not in data:
        return data
    builtin_value = msgspec.to_builtins(value, enc_hook=encode_custom_type)
    return encode_json(_wrap_floats(builtin_value))


def has_wrapped_float(data: Raw | bytes) -> bool:
    return f'"{_FLOAT_KEY}"'.encode() in bytes(data)


def is_encoded_leaf(cls: type) -> bool:
    """Return whether `cls` is mutable, and is stored as the result of `encode_custom_type`."""
    return cls is Random or cls in registered_codecs


def decode_json(data: Raw | bytes, annotation: Any) -> Any:
    """Return `data` decoded as `annotation`, or raise `msgspec.DecodeError`."""
    if has_wrapped_float(data):
        return _convert_json_value(json.loads(bytes(data), object_hook=_decode_object), annotation)
    try:
        return msgspec.json.decode(
            data, type=defer_recursive_aliases(annotation), dec_hook=_decode_custom_type
        )
    except msgspec.ValidationError:
        if f'"{_TUPLE_KEY_PREFIX}'.encode() not in bytes(data):
            raise
    return _convert_json_value(json.loads(bytes(data), object_hook=_decode_tuple_keys), annotation)


def label_parts(value: Any) -> Iterator[tuple[str, Any]]:
    """Return each part of `value`, keys included, with its path segment for an error message."""
    info = get_type_info(type(value))
    parts = info.get_parts(value)
    match info.category:
        case Category.RECORD:
            return ((f".{name}", part) for name, part in parts)
        case Category.SET:
            return ((" (a member)", member) for _, member in parts)
        case Category.MAPPING:
            return (pair for k, v in parts for pair in ((" (a key)", k), (f"[{k!r}]", v)))
    return ((f"[{index}]", item) for index, item in parts)


def split_batches(values: list[Any]) -> list[list[Any]]:
    """Split `values` into lists that fit the CPU cache, for work that makes several passes."""
    return [values[start : start + _BATCH_SIZE] for start in range(0, len(values), _BATCH_SIZE)]


def encode_custom_type(value: Any) -> object:
    """Return a JSON-compatible form of `value`. This is msgspec's `enc_hook`."""
    if isinstance(value, tuple):  # msgspec passes a tuple only if it is a key
        return _TUPLE_KEY_PREFIX + _ENCODER.encode(value).decode()[1:]
    if type(value) in registered_codecs:
        return registered_codecs[type(value)].encode_value(value)
    if type(value) is Random:
        return value.getstate()
    if isinstance(value, deque):
        return [*value] if value.maxlen is None else {"maxlen": value.maxlen, "items": [*value]}
    if isinstance(value, PurePath):
        return str(value)
    if get_type_info(type(value)).category is Category.ENGINE_VALUE:
        return list(value)
    raise TypeError("unsupported type")


_ENCODER = msgspec.json.Encoder(enc_hook=encode_custom_type)


def _decode_custom_type(annotation: Any, json_value: Any) -> object:
    """Return `json_value` converted to `annotation`. This is msgspec's `dec_hook`."""
    if isinstance(annotation, DeferredType):
        expansion = annotation.get_expansion()
        return restore_record(
            msgspec.convert(json_value, expansion, str_keys=True, dec_hook=_decode_custom_type)
        )
    origin, args = get_origin(annotation) or annotation, get_args(annotation)
    if is_encoded_leaf(origin):
        return _decode_leaf(origin, json_value)
    if origin is deque:
        has_maxlen = isinstance(json_value, dict)
        list_type = GenericAlias(list, (*args, Any)[0])
        items = _convert_json_value(
            json_value.get("items") if has_maxlen else json_value, list_type
        )
        return deque(items, json_value.get("maxlen") if has_maxlen else None)
    if origin in (Counter, OrderedDict, defaultdict):
        key_type, value_type = (*args, Any, Any)[:2]
        items = _convert_json_value(json_value, dict[key_type, value_type])  # type: ignore[valid-type]
        if origin is defaultdict:
            return defaultdict(_get_default_factory(value_type), items)
        return origin(items)
    if isinstance(annotation, type) and (
        issubclass(annotation, PurePath)
        or get_type_info(annotation).category is Category.ENGINE_VALUE
    ):
        return annotation(json_value)
    return json_value  # msgspec rejects it unless it is an instance of `annotation`


def _decode_leaf(cls: type, json_value: Any) -> object:
    try:
        if cls in registered_codecs:
            return registered_codecs[cls].decode_value(json_value)
        version, words, gauss_next = json_value
        (generator := Random()).setstate((version, tuple(words), gauss_next))
    except Exception as error:  # msgspec adds the path only to this class and `TypeError`
        raise ValueError(f"cannot build a {cls.__name__}: {error!r}") from error
    return generator


def _wrap_floats(value: Any) -> object:
    if isinstance(value, dict):
        return {key: _wrap_floats(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_wrap_floats, value)]
    is_wrapped = type(value) is float and not math.isfinite(value)
    return {_FLOAT_KEY: repr(value)} if is_wrapped else value


def _decode_object(items: dict[str, Any]) -> object:
    if len(items) == 1 and items.get(_FLOAT_KEY) in ("inf", "-inf", "nan"):
        return float(items[_FLOAT_KEY])
    return _decode_tuple_keys(items)


def _get_default_factory(annotation: Any) -> Any:
    """Return the factory of the empty value of `annotation`, such as `list` for `list[str]`."""
    annotation = unwrap_annotation(annotation)
    origin = get_origin(annotation) or annotation
    if origin is defaultdict:
        return lambda: _decode_custom_type(annotation, {})
    return origin if isinstance(origin, type) and origin is not Any else None


def _convert_json_value(json_value: object, annotation: Any) -> Any:
    return msgspec.convert(
        json_value, defer_recursive_aliases(annotation), str_keys=True, dec_hook=_decode_custom_type
    )


def _decode_tuple_keys(items: dict[str, Any]) -> dict[Any, Any]:
    if not next(iter(items), "").startswith(_TUPLE_KEY_PREFIX):
        return items
    try:
        text = ",".join([key[1:] for key in items])
        is_flat = text.count("[") == len(items)
        keys = map(tuple if is_flat else _convert_to_tuple, json.loads(f"[{text}]"))
        return dict(zip(keys, items.values(), strict=True))
    except ValueError, TypeError:  # they are strings that only look like tuples
        return items


def _convert_to_tuple(items: list[Any]) -> tuple[Any, ...]:
    return tuple(_convert_to_tuple(item) if type(item) is list else item for item in items)
