"""Finding stored fields that a class no longer has, which msgspec would drop silently."""

import logging
import zlib
from collections import deque
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

from scenestack._state.type_table import Category, get_type_info
from scenestack.snapshot._annotations import (
    get_field_annotations,
    has_annotated_fields,
    walk_annotation,
)
from scenestack.snapshot._format import SnapshotError

logger = logging.getLogger("scenestack")


def compute_field_checksum(annotation: Any) -> int:
    """Return a checksum of the field names in `annotation`: 0 if none, -1 if they are unknown."""
    try:
        origins = (getattr(part, "__origin__", part) for part in walk_annotation(annotation))
        # Stored shapes count `tuple` as a class with no fields.
        classes = dict.fromkeys(cls for cls in origins if cls is tuple or has_annotated_fields(cls))
        names = [sorted(get_field_annotations(cls)) for cls in classes]
    except NameError:
        return -1
    return zlib.crc32(repr(names).encode()) if any(names) else 0


def check_fields(data: Raw | bytes, value: object, label: str, hint: str) -> None:
    """Raise if a field of `data` appears to be renamed in `value`, and log each removed field."""
    for class_name, removed, missing in dict.fromkeys(
        _find_removed_fields(msgspec.json.decode(data), value)
    ):
        if missing:
            raise SnapshotError(
                f"{label} has the field {removed}, which {class_name} lacks, and no {missing}; "
                f"if it was renamed, {hint}"
            )
        logger.warning(
            "%s has the field %s, which %s lacks; it is dropped", label, removed, class_name
        )


def _find_removed_fields(json_value: Any, value: Any) -> Iterator[tuple[str, str, str]]:
    """Yield a class's name, the stored fields that it lacks, and its fields that are not stored."""
    info = get_type_info(type(value))
    names = info.field_names
    pairs: Any = ()
    if isinstance(value, deque) and isinstance(json_value, dict):
        json_value = json_value["items"]
    if isinstance(json_value, list) and names is None and hasattr(value, "__iter__"):
        pairs = zip(json_value, value, strict=False)
    elif isinstance(json_value, dict) and names is not None:
        encoded_names = getattr(value, "__struct_encode_fields__", names)
        tag = getattr(getattr(value, "__struct_config__", None), "tag_field", None)
        if removed := [name for name in json_value if name not in encoded_names and name != tag]:
            missing = [name for name in encoded_names if name not in json_value]
            yield type(value).__name__, ", ".join(removed), ", ".join(missing)
        pairs = (
            (json_value.get(encoded_name), getattr(value, name, None))
            for encoded_name, name in zip(encoded_names, names, strict=True)
        )
    elif isinstance(json_value, dict) and info.category is Category.MAPPING:
        if len(json_value) == len(value):
            pairs = zip(json_value.values(), value.values(), strict=True)
        else:
            yield "its TypedDict", ", ".join(name for name in json_value if name not in value), ""
    for stored_part, part in pairs:
        if isinstance(stored_part, list | dict):
            yield from _find_removed_fields(stored_part, part)
