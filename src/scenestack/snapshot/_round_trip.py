"""Encoding a value only if it survives a round trip, with a hint if it does not."""

import types
import typing
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Any

import msgspec
from msgspec import Raw

from scenestack._state.type_table import Category, get_type_info
from scenestack.snapshot._comparison import (
    FACTORY_SUFFIX,
    NON_FIELD_SUFFIX,
    Difference,
    find_difference,
)
from scenestack.snapshot._format import SnapshotError, create_nesting_error
from scenestack.snapshot._hook_signatures import AnnotationFailure
from scenestack.snapshot._json_codec import (
    decode_json,
    encode_json,
    encode_json_with_floats,
    label_parts,
)

_GRAPH_HINT = "set save_attributes = True instead of defining save_state"
_PLAIN_VALUES_HINT = "save the plain values that it is made from"


def encode_verified(
    value: object, annotation: Any, value_label: str, parameter_label: str | None
) -> Raw:
    """Return `value` as JSON, or raise `SnapshotError` unless that decodes to an equal value.

    For error messages, `value_label` names the value, and `parameter_label` names the parameter
    that declares `annotation`, if there is one.
    """
    try:
        return _encode_and_compare(encode_json, value, annotation, value_label, parameter_label)
    except _MismatchError:  # the cause may be infinity or NaN
        pass
    try:
        return _encode_and_compare(
            encode_json_with_floats, value, annotation, value_label, parameter_label
        )
    except _MismatchError as error:
        raise SnapshotError(*error.args) from None


class _MismatchError(Exception):
    """A value decodes as something else."""


def _encode_and_compare(
    encode: Callable[[object], bytes],
    value: object,
    annotation: Any,
    value_label: str,
    parameter_label: str | None,
) -> Raw:
    try:
        data = encode(value)
    except RecursionError:
        raise SnapshotError(
            f"cannot save {value_label}: it contains itself, or {create_nesting_error()}; "
            f"for a cycle, {_GRAPH_HINT}"
        ) from None
    except TypeError, ValueError:
        path, part, error = _find_unencodable_part(value)
        raise SnapshotError(
            f"cannot save {value_label}{path}: JSON cannot hold this {type(part).__name__} "
            f"({error}); {_PLAIN_VALUES_HINT}"
        ) from None
    try:
        difference = find_difference(value, decode_json(data, annotation))
    except msgspec.ValidationError as error:
        raise _MismatchError(
            f"cannot save {value_label}: it does not match the annotation of "
            f"{parameter_label}: {error}"
        ) from None
    except RecursionError:
        raise SnapshotError(f"cannot save {value_label}: {create_nesting_error()}") from None
    if difference is not None:
        original, decoded = map(_describe_value, (difference.original, difference.decoded))
        hint = _format_round_trip_hint(value, difference, annotation, parameter_label)
        raise _MismatchError(
            f"cannot save {value_label}{difference.path}: "
            f"{original} would load as {decoded}; {hint}"
        )
    return Raw(data)


def _describe_value(value: object) -> str:
    text = repr(value)
    return f"the {type(value).__name__} {text if len(text) <= 40 else text[:37] + '...'}"


def _format_round_trip_hint(
    value: object, difference: Difference, annotation: Any, parameter_label: str | None
) -> str:
    """Return advice for a `value` that changes when decoded as `annotation`.

    An annotation is suggested for `parameter_label` only after a successful round trip with it.
    """
    path, part = difference.path, difference.original
    if get_type_info(type(part)).field_names and type(difference.decoded) in type(part).__mro__[1:]:
        return f"for a subclass, {_GRAPH_HINT}"
    part_annotation = _find_working_annotation(part)
    if path.endswith(NON_FIELD_SUFFIX):
        return "make it a field" if part_annotation else f"{_PLAIN_VALUES_HINT}, in a field"
    if path.endswith(FACTORY_SUFFIX):
        return "a defaultdict gets its default from the annotation; use a dict and setdefault"
    if isinstance(metadata := getattr(annotation, "__metadata__", [None])[0], AnnotationFailure):
        return f"the annotation of {parameter_label} cannot be used: {metadata}"
    if parameter_label is None or not part_annotation:
        return _PLAIN_VALUES_HINT
    if value_annotation := _find_working_annotation(value):
        if (suggestion := _format_annotation(value_annotation)) != _format_annotation(annotation):
            return f"annotate {parameter_label} as {suggestion}"
    elif path.endswith(("(a key)", "(a member)")):
        return _PLAIN_VALUES_HINT
    return (
        f"put it in a dataclass field of type {_format_annotation(part_annotation)}, "
        f"and annotate {parameter_label} with that"
    )


def _find_working_annotation(value: object) -> Any:
    """Return an annotation with which `value` survives a round trip, or `None`."""
    try:
        annotation = _infer_annotation(value)
        decoded = decode_json(encode_json(value), annotation)
        return None if find_difference(value, decoded) else annotation
    except TypeError, ValueError, NameError, RecursionError, msgspec.ValidationError:
        return None


def _infer_annotation(value: Any) -> Any:
    annotation: Any = type(value)
    if annotation is tuple and 0 < len(value) <= 4:
        return annotation[*map(_infer_annotation, value)]
    if annotation is tuple and value:
        return annotation[_infer_union(value), ...]
    if annotation is defaultdict and value.default_factory is not None:
        return annotation[
            _infer_union(value or [""]), _infer_union(value.values() or [value.default_factory()])
        ]
    info = get_type_info(annotation)
    if info.has_parts and annotation.__module__ in ("builtins", "collections") and value:
        if info.category is Category.MAPPING and annotation is not Counter:
            return annotation[_infer_union(value), _infer_union(value.values())]
        return annotation[_infer_union(value)]
    return annotation


def _infer_union(values: Any) -> Any:
    annotations = dict.fromkeys(map(_infer_annotation, values))
    origins = set(map(typing.get_origin, annotations))
    # `list`, from an empty list, is redundant beside `list[int]`.
    return reduce(or_, [annotation for annotation in annotations if annotation not in origins])


def _format_annotation(annotation: Any) -> str:
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return " | ".join(map(_format_annotation, args))
    if origin is not None:
        return f"{_format_annotation(origin)}[{', '.join(map(_format_annotation, args))}]"
    if annotation is ...:
        return "..."
    return getattr(annotation, "__name__", "").replace("NoneType", "None")


def _find_unencodable_part(value: object) -> tuple[str, object, Exception | None]:
    """Return the path of the innermost part that cannot be encoded, that part, and the error."""
    try:
        encode_json(value)
    except (TypeError, ValueError) as error:
        for segment, part in label_parts(value):
            path, inner, cause = _find_unencodable_part(part)
            if cause is not None:
                return segment + path, inner, cause
        return "", value, error
    return "", value, None
