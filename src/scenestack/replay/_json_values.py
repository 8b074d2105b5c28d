"""Events and the results of `record_value`, as JSON values."""

import math
from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from scenestack.replay._format import format_error


def _encode_datetime(value: datetime) -> Any:
    return [value.isoformat(), value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else None]


def _decode_datetime(data: Any) -> datetime:
    text, zone_name = data
    value = datetime.fromisoformat(text)
    return value if zone_name is None else value.astimezone(ZoneInfo(zone_name))


_TAGGED_TYPES: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    float: (repr, float),
    bytes: (lambda value: b64encode(value).decode(), b64decode),
    UUID: (str, UUID),
    Decimal: (str, Decimal),
    datetime: (_encode_datetime, _decode_datetime),
    date: (date.isoformat, date.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    timedelta: (lambda x: [x.days, x.seconds, x.microseconds], lambda data: timedelta(*data)),
}
_DECODERS = {f"${cls.__name__}": decode for cls, (_, decode) in _TAGGED_TYPES.items()}

RAISED = {"$raised": True}
"""Stands for the result of a function that raised."""
DECODING_ERRORS = ValueError, TypeError, LookupError, ArithmeticError, AttributeError
ENCODING_ERRORS = TypeError, ValueError, RecursionError


def encode_value(value: Any, allows_tags: bool = False) -> Any:
    """Return `value` as JSON values. An array stands for a tuple, which is commoner in events.

    If `allows_tags`, bytes, dates, UUIDs and the like become objects such as `{"$UUID": "..."}`.
    """
    cls = type(value)
    if value is None or cls in (bool, int, str) or (cls is float and math.isfinite(value)):
        return value
    if cls is tuple:
        return [encode_value(item, allows_tags) for item in value]
    if cls is list:
        return {"$list": [encode_value(item, allows_tags) for item in value]}
    if cls is dict and all(type(key) is str and not key.startswith("$") for key in value):
        return {key: encode_value(item, allows_tags) for key, item in value.items()}
    if allows_tags and cls in _TAGGED_TYPES:
        return {f"${cls.__name__}": _TAGGED_TYPES[cls][0](value)}
    raise TypeError(f"a recording cannot hold {value!r}")


def encode_lost_value(error: Exception) -> Any:
    """Return the placeholder of a value for which `encode_value` raised `error`."""
    return {"$lost": format_error(error)}


def decode_value(data: Any) -> Any:
    if type(data) is list:
        return tuple(map(decode_value, data))
    if type(data) is not dict:
        return data
    if "$lost" in data:
        raise ValueError(f"it could not be recorded: {data['$lost']}")
    if "$list" in data:
        return list(map(decode_value, data["$list"]))
    if len(data) == 1 and (tag := next(iter(data))) in _DECODERS:
        return _DECODERS[tag](data[tag])
    return {key: decode_value(item) for key, item in data.items()}
