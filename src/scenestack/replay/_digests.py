"""Digests of a game's state, which show that a replay differs even when its steps agree."""

import random
import re
import struct
import zlib
from array import array
from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import batched, islice
from typing import Any, NamedTuple

from scenestack._core import StackNode
from scenestack._state.type_table import Category, get_type_info
from scenestack.snapshot._checksum import (
    compute_value_checksum,
    get_comparable_state,
    iter_state_owners,
)

RANDOM_DIGEST_NAME = "random numbers"

_MAX_FIELD_COUNT = 64
"""Below the top level, a state is split into fields only while there are no more than this."""
_MAX_TOP_LEVEL_FIELD_COUNT = 256
_FIELD_FORMAT = struct.Struct("<HH")
"""The low 16 bits of the CRC-32 of a field's path, and of its value."""
_SEGMENT_FORMATS = {Category.MAPPING: "[{!r}]", Category.SEQUENCE: "[{}]", Category.RECORD: ".{}"}
_SEGMENT_START = re.compile(r"[.\[{]|$")


class _Outline(NamedTuple):
    """The entries of an outline of saved attributes whose paths share their first characters."""

    prefix_length: int
    texts: dict[str, str]


class Digests(NamedTuple):
    checksums: dict[str, int]
    """By the name of each state. It is 0 for a state that has no checksum."""
    fields: dict[str, dict[str, bytes]]
    """By the name of each state, the digests of its fields by path."""

    def pack_fields(self) -> dict[str, bytes]:
        return {name: b"".join(fields.values()) for name, fields in self.fields.items() if fields}

    def find_differing_fields(self, name: str, packed: bytes) -> list[str]:
        """Return the paths in the state `name` whose digests are not among those in `packed`."""
        digests = set(map(bytes, batched(packed, _FIELD_FORMAT.size, strict=False)))
        path_digests = {digest[:2] for digest in digests}
        fields = {path: x for path, x in self.fields.get(name, {}).items() if x not in digests}
        # A container of another length may have been split differently.
        return [path for path, x in fields.items() if x[:2] in path_digests] or list(fields)


def compute_digests(root: StackNode, includes_fields: bool) -> Digests | None:
    """Return the digests of each state, or `None` during a change, whose tasks run in real time."""
    if root.tree.get_changes():
        return None
    digests = Digests({}, {})
    for name, owner in iter_state_owners(root):
        digests.checksums[name] = 0
        try:
            state = get_comparable_state(owner)
            digests.checksums[name] = compute_value_checksum(state)
            if includes_fields:
                is_outline = not hasattr(owner, "save_state")
                digests.fields[name] = _digest_fields(_Outline(0, state) if is_outline else state)
        except Exception:  # A recording must not end a game that would run without it.
            continue
    digests.checksums[RANDOM_DIGEST_NAME] = zlib.crc32(array("I", random.getstate()[1]))
    return digests


def _digest_fields(state: Any) -> dict[str, bytes]:
    return {
        path: _FIELD_FORMAT.pack(
            zlib.crc32(path.encode(errors="replace")) & 0xFFFF,
            compute_value_checksum(value.texts if type(value) is _Outline else value) & 0xFFFF,
        )
        for path, value in _split_state(state)
        if path
    }


def _split_state(state: Any) -> list[tuple[str, Any]]:
    """Return parts that make up `state`, breadth-first, each after its path."""
    fields: list[tuple[str, Any]] = []
    pending = deque([("", state)])
    for _ in range(_MAX_TOP_LEVEL_FIELD_COUNT):  # `state` may hold itself.
        if not pending:
            break
        path, value = pending.popleft()
        free_count = _MAX_FIELD_COUNT - len(fields) - len(pending)
        limit = free_count if path else _MAX_TOP_LEVEL_FIELD_COUNT
        parts = list(islice(_get_parts(value), limit + 1)) if limit > 0 else []
        if 0 < len(parts) <= limit:
            pending += [(path + segment, part) for segment, part in parts]
        else:
            fields.append((path, value))
    return [*fields, *pending]


def _get_parts(value: Any) -> Iterable[tuple[str, Any]]:
    if type(value) is _Outline:
        return _split_outline(value)
    info = get_type_info(type(value))
    if (segment_format := _SEGMENT_FORMATS.get(info.category)) is None:
        return ()
    return ((segment_format.format(key), part) for key, part in info.get_parts(value))


def _split_outline(outline: _Outline) -> list[tuple[str, _Outline]]:
    """Group the entries of `outline` by the next segment of their paths."""
    start = outline.prefix_length
    groups: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for path, text in outline.texts.items():
        if len(path) > start and (match := _SEGMENT_START.search(path, start + 1)):
            groups[path[start : match.start()]][path] = text
    return [
        (segment if start else f".{segment}", _Outline(start + len(segment), texts))
        for segment, texts in groups.items()
    ]
