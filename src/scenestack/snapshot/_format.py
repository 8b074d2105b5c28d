"""The snapshot format and its limits. Every later release must open what this one writes."""

import json
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import count
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from scenestack._collector import pause_garbage_collector
from scenestack._state.graph_format import Path, Value
from scenestack._state.graph_schema import Graph

FORMAT_NAME = "scenestack snapshot"
FORMAT_VERSION = 3
_PLAIN_FORMAT_VERSION = 2
"""For a snapshot that uses nothing of format 3, which older releases can then read."""
MAX_BYTES = 64 * 1024 * 1024
MAX_NESTING = 100
_STORED_NAMES = {"entries": "levels"}

Count = Annotated[int, Meta(ge=0)]
Seconds = Annotated[float, Meta(ge=0)]
Alias = Annotated[list[int | str], Meta(min_length=1)]
"""The number of a group of shared objects, and the path to one of its members."""


class SnapshotError(Exception):
    """A snapshot could not be written or read. Neither the stack nor the file has changed."""


class CorruptSnapshotError(SnapshotError):
    """The data is not a valid snapshot."""


class NewerVersionError(SnapshotError):
    """The snapshot's format version is higher than `FORMAT_VERSION`."""


class StateRecord(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """What a `save_state` returned, and the `state_version` of its class."""

    version: int
    value: Raw
    shape: int = 0
    """The `compute_field_checksum` of the annotation that the value was saved with."""
    aliases: list[Alias] = []


class AttributesRecord(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The attributes of a scene or a context, or the globals of a module."""

    values: dict[str, Value] = {}
    unset: tuple[str, ...] = ()
    """The names that its class declared, and that are not in `values`."""
    undeclared: tuple[str, ...] = ()
    """The names in `values` that its class did not declare."""
    deleted: tuple[str, ...] = ()
    """The names that `on_enter` had set, and that were deleted since."""
    items: list[Value] | None = None
    """The parts of a context that is a container."""
    class_name: str | None = None
    """The full name of the class of a scene that was requested as an instance."""
    donors: dict[str, Path] = {}
    """By object, the path of the one whose transient attributes it takes after `on_enter`."""
    constructed_donors: dict[str, Path] = {}
    """The same, for the objects that the scene's `__init__` made."""


class TimerRecord(Struct, omit_defaults=True, forbid_unknown_fields=True):
    delay: Seconds
    callback: Value = None
    key: str | None = None


class AnswerRecord(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The `then` callbacks of the `ask` that pushed an entry."""

    asker: Count
    """The `number` of the scene that asked."""
    callbacks: list[Value] = []


class ObjectsRecord(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The object graph, and its roots that belong to no scene."""

    context: AttributesRecord | None = None
    modules: dict[str, AttributesRecord] = {}
    random: dict[str, Value] = {}
    """By module, its global random generator."""
    aliases: dict[int, str] = {}
    """By alias group, the object that its members stand for."""
    graph: Graph = msgspec.field(default_factory=Graph)


class SceneRecord(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A scene in a stack entry, in an entry's history, or among the kept instances."""

    scene: Annotated[str, Meta(min_length=1)]
    blank: bool = False
    """Whether it was requested by a string that is the id of no class."""
    instance: bool = False
    """Whether it was requested as an instance, which may have had constructor arguments."""
    params: dict[str, Raw] = {}
    aliases: list[Alias] = []
    """The aliases in `params`."""
    enter_count: Count | UnsetType = UNSET
    state: StateRecord | None = None
    timers: dict[str, Seconds | None] = {}
    """The remaining seconds by key; `None` for one that has fired or was cancelled."""
    shared_params: dict[str, Count] = {}
    """Further parameters, each as an index into `Snapshot.shared_params`."""
    number: Count | None = None
    """How the object graph refers to the scene."""
    arguments: dict[str, Value] = {}
    """With `save_attributes`, these take the place of `params`."""
    attributes: AttributesRecord | None = None
    calls: list[TimerRecord] | None = None
    """With `save_attributes`, the timers that replace those which `on_enter` starts."""
    finished_tasks: list[str] = []
    """The tasks that `on_enter` had started, and that had ended."""
    answer: AnswerRecord | None = None
    history: list[SceneRecord] = []
    substacks: dict[str, StackRecord] = {}

    def contains_state(self) -> bool:
        """Return whether the scene or one in its substacks has a state or a keyed timer."""
        if self.state is not None or self.timers or self.attributes or self.answer:
            return True
        return any(
            record.contains_state()
            for stack in self.substacks.values()
            for record in (*stack.entries, *stack.kept)
        )


class StackRecord(Struct, omit_defaults=True, forbid_unknown_fields=True, rename=_STORED_NAMES):
    """A stack. The fields from `family` on are stored only for a substack."""

    entries: list[SceneRecord]
    kept: list[SceneRecord] = []
    enter_counts: dict[str, Count] = {}
    family: str | None = None
    classes: list[str] = []
    """With no family, the full names of its scenes' classes, to choose among those of one id."""
    own_context: bool = False
    left_out: bool = False
    """Whether it had entries, and all were left out."""


class SlotHeader(Struct, omit_defaults=True, kw_only=True):
    """The metadata of a slot, for a load screen."""

    sequence: Count = 0
    """The position in the directory's write order, or 0. It is first for `read_sequence`."""
    name: str
    saved_at: Annotated[datetime, Meta(tz=True)]
    played: float = 0.0
    info: dict[str, Any] = {}
    picture: bytes | None = None


class Snapshot(Struct, omit_defaults=True, forbid_unknown_fields=True, rename=_STORED_NAMES):
    """The main stack, the state of the context, and the stack's time."""

    entries: Annotated[list[SceneRecord], Meta(min_length=1)]
    kept: list[SceneRecord] = []
    enter_counts: dict[str, Count] = {}
    context: StateRecord | None = None
    time: float = 0
    shared_params: list[Raw] = []
    """Each large argument that several entries have."""
    objects: ObjectsRecord | None = None


def iter_scene_records(records: Iterable[SceneRecord]) -> Iterator[SceneRecord]:
    """Yield `records`, and those in their histories and substacks."""
    for record in records:
        yield record
        yield from iter_scene_records(record.history)
        for stack in record.substacks.values():
            yield from iter_scene_records((*stack.entries, *stack.kept))


class _FileHeader(Struct, omit_defaults=True):
    format: str
    version: int
    slot: SlotHeader | None = None


class _SnapshotFile(Snapshot, kw_only=True):
    format: str
    version: int
    slot: SlotHeader | None = None


def encode_snapshot(snapshot: Snapshot, slot_header: SlotHeader | None = None) -> bytes:
    """Return the file's bytes. The header is the first line, so listing slots reads only that."""
    body = Snapshot(*(getattr(snapshot, name) for name in Snapshot.__struct_fields__))
    graph_text = b""
    if body.objects is not None:  # its tables have a layout of their own
        graph_text = _format_graph(body.objects.graph)
        body.objects = msgspec.structs.replace(body.objects, graph=Raw(b"0"))
    compact = msgspec.json.encode(body)
    is_plain = not (body.objects or body.shared_params or b'{"$float":' in compact)
    version = _PLAIN_FORMAT_VERSION if is_plain else FORMAT_VERSION
    header = msgspec.json.encode(_FileHeader(FORMAT_NAME, version, slot_header))
    _check_limits(compact)
    _check_limits(header)
    for text in (_indent_json(compact), compact):
        if len(header) + len(text) + len(graph_text) <= MAX_BYTES:  # a comma replaces two braces
            break
    if graph_text:
        start, _, end = text.rpartition(b"0")  # the graph is the last value
        text = b"".join([start, graph_text, end])
    data = b"".join([header[:-1], b",", memoryview(text)[1:], b"\n"])
    _check_size(len(data))
    return data


def _format_graph(graph: Graph) -> bytes:
    """Return the JSON of `graph`, with one line for each table's header and for each object."""
    encoder, tables = msgspec.json.Encoder(), []
    for table in graph.tables:
        header = encoder.encode(msgspec.structs.replace(table, rows=[]))
        rows = encoder.encode_lines(table.rows)[:-1].replace(b"\n", b",\n    ")
        tables.append(b"\n   %b\n    %b\n   ]}" % (header.removesuffix(b"]}"), rows))
    origins = b'"origins":%b,' % encoder.encode(graph.origins) if graph.origins else b""
    return b'{%b"tables":[%b\n  ]}' % (origins, b",".join(tables))


_NUMBER_ARRAY = re.compile(rb"(\[[-+0-9.,e]{48,}+\])")


def _indent_json(compact: bytes) -> bytes:
    """Indent JSON, keeping each long array of numbers, such as a row of tiles, on one line.

    A placeholder stands for each array meanwhile. It is a number, so that it is also valid where
    the pattern matched inside a string.
    """
    segments = _NUMBER_ARRAY.split(compact)
    if len(segments) == 1:
        return msgspec.json.format(compact, indent=1)
    placeholders = (b"-0.0E+%d" % exponent for exponent in count())
    placeholder = next(candidate for candidate in placeholders if candidate not in compact)
    segments[::2] = msgspec.json.format(placeholder.join(segments[::2]), indent=1).split(
        placeholder
    )
    return b"".join(segments)


@pause_garbage_collector()
def decode_snapshot(data: bytes) -> Snapshot:
    """Return the snapshot in `data`, or raise `SnapshotError`."""
    try:
        snapshot = _decode_document(data, _SnapshotFile)
    except CorruptSnapshotError:
        _check_header(
            _decode_document(data, _FileHeader)
        )  # another format or version is the more likely cause
        raise
    _check_header(snapshot)
    return snapshot


def decode_slot_header(data: bytes, is_first_line: bool) -> SlotHeader | None:
    """Return the slot header in `data`, which is a whole file or its first line."""
    header = _decode_document(data.rstrip(b", \r\n") + b"}" if is_first_line else data, _FileHeader)
    if is_first_line and header.slot is None:
        raise CorruptSnapshotError("the first line has no slot header")
    return header.slot


SEQUENCE_PREFIX_BYTES = 128
_SEQUENCE_PREFIX = re.compile(rb'\{"format":"[^"]*","version":\d+,"slot":\{"sequence":(\d+),')


def read_sequence(prefix: bytes) -> int | None:
    """Return the slot's sequence number, if it is in the first `SEQUENCE_PREFIX_BYTES`."""
    match = _SEQUENCE_PREFIX.match(prefix[:SEQUENCE_PREFIX_BYTES])
    return None if match is None else int(match[1])


def _decode_document[T](data: bytes, cls: type[T]) -> T:
    _check_size(len(data))
    try:
        data = data.decode(json.detect_encoding(data)).encode()
        _check_limits(data)
        return msgspec.json.decode(data, type=cls)
    except msgspec.ValidationError as error:
        raise CorruptSnapshotError(
            f"the data does not match the snapshot schema: {error}"
        ) from None
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise CorruptSnapshotError(
            f"the data is truncated or is not JSON ({len(data)} bytes): {error}"
        ) from None


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise SnapshotError(f"the snapshot is over the limit of {MAX_BYTES >> 20} MiB")


def create_nesting_error() -> SnapshotError:
    return SnapshotError(f"the snapshot is nested over the limit of {MAX_NESTING} levels")


def _check_header(header: _FileHeader | _SnapshotFile) -> None:
    if header.format != FORMAT_NAME:
        raise CorruptSnapshotError(f"format must be {FORMAT_NAME!r}, got {header.format!r}")
    if header.version > FORMAT_VERSION:
        raise NewerVersionError(
            f"the format version is {header.version}, and this scenestack reads up to "
            f"{FORMAT_VERSION}; upgrade scenestack"
        )
    if header.version < 1:
        raise SnapshotError(f"there is no format version {header.version}")


_BRACKETS = bytes.maketrans(b"{}", b"[]")
_OTHER_BYTES = bytes(byte for byte in range(256) if byte not in b'[]{}"')


def _check_limits(data: bytes) -> None:
    """Check the size, and the nesting depth by repeatedly removing the innermost brackets."""
    _check_size(len(data))
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    brackets = data.translate(_BRACKETS, _OTHER_BYTES).replace(b'""', b"")
    brackets = re.sub(rb'"[^"]*"', b"", brackets)
    if b"[" * (MAX_NESTING + 1) in brackets:
        raise create_nesting_error()
    for _ in range(MAX_NESTING):
        if b"[]" not in brackets:
            return
        brackets = brackets.replace(b"[]", b"")
    if b"[]" in brackets:
        raise create_nesting_error()
