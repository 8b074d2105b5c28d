"""The states of a running game, in a form that can be compared between two runs."""

__lazy_modules__ = ["scenestack._state.outline"]

import zlib
from collections.abc import Iterator
from enum import Enum
from typing import Any

import msgspec

from scenestack._core import StackNode
from scenestack._state.backup import has_saveable_state
from scenestack._state.outline import create_outline
from scenestack._state.packages import get_game_packages
from scenestack._state.type_table import SCALAR_TYPES, Category, get_type_info
from scenestack.snapshot._json_codec import encode_custom_type, encode_json


def iter_state_owners(root: StackNode) -> Iterator[tuple[str, Any]]:
    """Yield the name and the object of the context and each scene whose state a save holds."""
    context = root.registry.stack.context
    if has_saveable_state(context):
        yield type(context).__name__, context
    for node in (root, *root.iter_descendants()):
        for activation in node.entries.activations:
            if activation.has_entered and has_saveable_state(activation.scene):
                yield f"{node.path}/{activation.id}".lstrip("/"), activation.scene


def get_comparable_state(owner: Any) -> Any:
    """Return the result of `owner.save_state()`, or else the outline of its saved attributes."""
    if hasattr(owner, "save_state"):
        return owner.save_state()
    context = getattr(getattr(owner, "stack", None), "context", None)
    return create_outline(owner, get_game_packages([type(owner)]), context)


def compute_value_checksum(value: Any) -> int:
    """Return a checksum of `value` as JSON that ignores set order."""
    try:
        data = msgspec.json.encode(value, enc_hook=encode_custom_type, order="deterministic")
    except TypeError:  # it sorts only strings as keys, and only members that have an order
        data = encode_json(normalize_value(value))
    return zlib.crc32(data)


def normalize_value(value: Any) -> Any:
    """Return `value` as dicts, lists and scalars, with each set sorted."""
    if type(value) in SCALAR_TYPES:
        return value
    info = get_type_info(type(value))
    match info.category:
        case Category.MAPPING if SCALAR_TYPES.issuperset(map(type, value.values())):
            return dict(value)
        case Category.MAPPING | Category.RECORD:
            return {key: normalize_value(part) for key, part in info.get_parts(value)}
        case Category.SEQUENCE | Category.ENGINE_VALUE:
            is_flat = SCALAR_TYPES.issuperset(map(type, value))
            return [*value] if is_flat else [*map(normalize_value, value)]
        case Category.SET:
            return sorted(map(normalize_value, value), key=repr)
    return value.name if isinstance(value, Enum) else value
