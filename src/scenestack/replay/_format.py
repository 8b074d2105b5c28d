"""The recording format: JSON Lines. Every later release must open what this one writes."""

import codecs
import os
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import UNSET, Meta, Struct

from scenestack._core import PlannedStep, Result

FORMAT = "scenestack recording"
VERSION = 3
MAX_LINE_BYTES = 1 << 20
MAX_TICKS_BETWEEN_LINES = 60

type Count = Annotated[int, Meta(ge=0)]
type ErrorArguments = tuple[int | None, str | None]


class RecordingError(Exception):
    """A recording cannot be written or read."""


class Version(Struct):
    format: str
    version: int


class Header(Version, omit_defaults=True):
    inputs: str
    seed: int
    rate: Annotated[float, Meta(gt=0)] | None
    pause_in_background: bool
    stack: str
    """The `dump` at the start."""
    rewind_seconds: Annotated[float, Meta(gt=0)] | None = None


class Read(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The result of a read through `snapshot`."""

    what: str
    name: str
    data: str = ""
    """The key of its pieces."""
    error: ErrorArguments | None = None


class FailedWrite(Struct, forbid_unknown_fields=True):
    """A write or delete through `snapshot` that raised `OSError`."""

    name: str
    index: Count
    """How many writes and deletes of a file called `name` the game had asked for before it."""
    error: ErrorArguments


class Rewind(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Where a rewind ended. Each pair is a `History` position: a tick and an operation's index."""

    after: tuple[Count, Count] | None
    """The operation in which the game asked for it; `None` if the program did, between two."""
    checkpoint: tuple[Count, int]
    operations: Count
    """How many operations were repeated after the checkpoint was restored."""
    split: Count | None = None
    """The index of the one before which another checkpoint was created."""


class Line(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """One thing that happened before, or in, the `update` numbered `tick`."""

    tick: Count
    input: Any = UNSET
    focused: bool | None = None
    minimised: bool | None = None
    size: tuple[int, int] | None = None
    close: bool = False
    landed: bool = False
    """The pending asynchronous change ended."""
    stack: str = ""
    """The path of the layer or substack that `landed` or `steps` is about."""
    newcomers: bool = False
    """The scenes that had just entered beside running ones got their first update."""
    dt: Annotated[float, Meta(ge=0)] | None = None
    """The time step from this tick on."""
    cut: int | None = None
    """The pass of the private loop before which this tick's time budget ran out."""
    saving: str | None = None
    """The scene whose exit task was running, so that its sleeps counted."""
    steps: list[str] | None = None
    route: tuple[str | None, str, str | None] | None = None
    """The source, request and destination of those steps."""
    posted: str | None = None
    """The type of an event that holds what JSON cannot. The replayed game posts it again."""
    read: Read | None = None
    failed_write: FailedWrite | None = None
    piece: tuple[str, bytes] | None = None
    """A key, and a part of the compressed bytes that it stands for."""
    value: tuple[str, Any] | None = None
    """The name of a function that was passed to `record_value`, and its result."""
    rewind: Rewind | None = None
    raised: str | None = None
    """An exception that left a call of the driver. The program may have caught it."""
    digests: dict[str, int] | None = None
    """Of each state, and of `random`, after this tick's `update`."""
    fields: dict[str, bytes] | None = None
    """For each state of `digests`, the digests of its fields."""
    end: Literal["before update", "in update"] | None = None
    crash: str | None = None


def format_steps(result: Result, steps: Sequence[PlannedStep]) -> list[str]:
    """Return a request's `steps`, followed by the reason of `result` if that is a refusal."""
    names = [f"{step.activation.id}:{step.action}" for step in steps]
    return names if result.ok else [*names, f"refused {result.reason}"]


def format_error(error: BaseException) -> str:
    return ascii(error)[:200]


_decode_line = msgspec.json.Decoder(Line).decode


class RecordingReader:
    """Reads `path` one line ahead. A last line that a crash truncated is left out.

    Raises:
        RecordingError: The file cannot be read, or a line is not valid.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.next_line: Line | None = None
        self._path = path
        self._line_number = 0
        try:
            self._file = open(path, "rb")  # noqa: SIM115
        except OSError as error:
            raise RecordingError(f"cannot replay {path}: {error.strerror}") from error
        try:
            self.header = self._read_header()
            self.next_line = self._read_line(0)
        except BaseException:
            self.close()
            raise

    def take_line(self) -> Line:
        """Return `next_line`, which must not be `None`, and read the one after it."""
        line = self.next_line
        assert line is not None
        self.next_line = self._read_line(line.tick)
        return line

    def __iter__(self) -> Iterator[Line]:
        while self.next_line is not None:
            yield self.take_line()

    def capture_state(self) -> tuple[int, int, Line | None]:
        return self._file.tell(), self._line_number, self.next_line

    def restore_state(self, state: tuple[int, int, Line | None]) -> None:
        offset, self._line_number, self.next_line = state
        self._file.seek(offset)

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read_header(self) -> Header:
        if not (data := self._read_data()):
            raise RecordingError(f"cannot replay {self._path}: it is empty")
        try:
            version = msgspec.json.decode(data, type=Version)
        except ValueError, RecursionError, msgspec.DecodeError:
            version = Version("", 0)
        if version.format != FORMAT or version.version < 1:
            raise self._create_error(f"it is not the start of a {FORMAT}")
        if version.version > VERSION:
            raise self._create_error(
                f"its format version is {version.version}, and this scenestack reads up to "
                f"{VERSION}; upgrade scenestack"
            )
        try:
            return msgspec.json.decode(data, type=Header)
        except msgspec.DecodeError as error:
            raise self._create_error(error) from None

    def _read_line(self, previous_tick: int) -> Line | None:
        data = self._read_data()
        try:
            line = _decode_line(data)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            if not data.endswith(b"\n"):
                return None
            raise self._create_error(error) from None
        if not previous_tick <= line.tick <= previous_tick + MAX_TICKS_BETWEEN_LINES:
            raise self._create_error(f"tick {line.tick} cannot follow tick {previous_tick}")
        return line

    def _read_data(self) -> bytes:
        """Return the next line that is not blank, or no bytes at the end of the file."""
        while True:
            try:
                data = self._file.readline(MAX_LINE_BYTES + 1)
            except OSError as error:
                raise self._create_error(error.strerror) from error
            if not self._line_number:
                data = data.removeprefix(codecs.BOM_UTF8)
            self._line_number += 1
            if len(data) > MAX_LINE_BYTES:
                raise self._create_error(f"it is over the limit of {MAX_LINE_BYTES >> 20} MiB")
            if not data.isspace():
                return data

    def _create_error(self, cause: object) -> RecordingError:
        return RecordingError(f"cannot replay {self._path}: line {self._line_number}: {cause}")
