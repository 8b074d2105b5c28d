"""`Slots`: named saves in one directory, each with metadata for a load screen."""

import builtins
import hashlib
import os
import re
from collections.abc import Coroutine, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from scenestack._core import Result, SceneReference, SceneSource, SceneStack, StackNode
from scenestack.snapshot import _operations
from scenestack.snapshot._files import SaveFile
from scenestack.snapshot._format import (
    SEQUENCE_PREFIX_BYTES,
    NewerVersionError,
    SlotHeader,
    SnapshotError,
    decode_slot_header,
    decode_snapshot,
    read_sequence,
)
from scenestack.snapshot._json_codec import decode_json
from scenestack.snapshot._round_trip import encode_verified

_FILE_NAME_PATTERN = re.compile(r"slot-([a-z0-9_+%]*)(~[0-9a-f]{16})?\.json")
_MAX_ESCAPED_LENGTH = 72
"""The limit of a slot's name in a file name. Windows limits a whole path to 260."""
_EPOCH = datetime.fromtimestamp(0, UTC)

_last_sequences: dict[Path, int] = {}
"""By directory, the last `SlotHeader.sequence` of this process. Its file may not be written yet."""


@dataclass(frozen=True)
class Slot:
    """The metadata of one saved slot, as `Slots.list` returns it."""

    name: str
    saved_at: datetime
    """In the local time zone."""
    played: float
    """The `time` of the stack, in seconds."""
    info: dict[str, Any]
    picture: bytes | None = field(repr=False)
    _file: SaveFile = field(repr=False, compare=False)

    @cached_property
    def damaged(self) -> bool:
        """Whether `load` would need the backup. The first access reads the whole file."""
        try:
            decode_snapshot(self._file.read())
        except SnapshotError as error:
            return not isinstance(error, NewerVersionError)
        return False


class _TruncatedName(str):
    """The prefix of a long name whose slot header is unreadable. It still identifies the file."""

    file_name: str


class Slots:
    """Named saves in one directory.

    Args:
        game: The game's name. The saves are in the platform's user data directory for it.
        folder: The directory of the saves, instead of `game`.

    Raises:
        TypeError: Both or neither of `game` and `folder` are given.
        ValueError: `game` is not a valid directory name.
    """

    def __init__(
        self, game: str | None = None, *, folder: str | os.PathLike[str] | None = None
    ) -> None:
        if (game is None) == (folder is None):
            raise TypeError(
                f"Slots(): exactly one of game and folder is required, got {game=}, {folder=}; "
                'use Slots("my-game") or Slots(folder=path)'
            )
        if folder is None:
            if not isinstance(game, str) or not re.fullmatch(
                r'[^\\/:*?"<>|\0]*[^\\/:*?"<>|\0. ]', game
            ):
                raise ValueError(
                    f"Slots(): game must be a valid directory name, got {game!r}; "
                    "for a path, use Slots(folder=path)"
                )
            from platformdirs import user_data_path

            folder = user_data_path(game, appauthor=False) / "saves"
        self.folder = Path(folder).expanduser().absolute()
        self._is_user_data = game is not None

    def save(
        self,
        stack: SceneStack[Any],
        name: str,
        *,
        info: Mapping[str, Any] | None = None,
        picture: bytes | None = None,
    ) -> None:
        """Write a snapshot to a slot, atomically.

        Args:
            stack: The main stack, or any stack attached to it.
            name: The slot's name, which may be any string.
            info: Plain JSON values for a load screen.
            picture: A thumbnail, as any bytes.

        Raises:
            SnapshotError: A value cannot be saved, or the file cannot be written.
        """
        root = _operations.get_stack_root("save", stack)
        _operations.save_stack(
            root, self._get_file(name), self._create_header(root, name, info, picture)
        )

    def save_async(
        self,
        stack: SceneStack[Any],
        name: str,
        *,
        info: Mapping[str, Any] | None = None,
        picture: bytes | None = None,
    ) -> Coroutine[Any, Any, None]:
        """Capture a snapshot now, and start to write it to a slot in the background.

        Args:
            stack: The main stack, or any stack attached to it.
            name: The slot's name, which may be any string.
            info: Plain JSON values for a load screen.
            picture: A thumbnail, as any bytes.

        Returns:
            A coroutine that finishes when the file is written, and raises any error of the write.

        Raises:
            SnapshotError: A value cannot be saved.
        """
        root = _operations.get_stack_root("save_async", stack)
        return _operations.save_stack_async(
            root, self._get_file(name), self._create_header(root, name, info, picture)
        )

    def load(
        self,
        stack: SceneStack[Any],
        name: str,
        *,
        scenes: Iterable[SceneSource] = (),
        fallback: SceneReference | None = None,
    ) -> Result:
        """Load a slot or, if it is damaged, its backup, with a warning.

        Args:
            stack: The main stack, or any stack attached to it.
            name: The slot's name.
            scenes: Classes and instances that the stack could not find by their ids.
            fallback: The scene to enter, with the saved context, if a saved scene is unknown.

        Returns:
            The `Result` of the request.

        Raises:
            SnapshotError: The snapshot cannot be read, or does not match the program.
        """
        root, file = _operations.get_stack_root("load", stack), self._get_file(name)
        return _operations.load_stack(root, file, file.decode_with_fallback, scenes, fallback)

    def list(self) -> builtins.list[Slot]:
        """Return the slots, the last written first."""
        headers_and_slots = filter(None, map(self._read_slot, self._list_file_names()))
        return [
            slot for _, slot in sorted(headers_and_slots, key=lambda pair: -_get_sequence(pair[0]))
        ]

    def latest(self) -> Slot | None:
        """Return the slot that was written last, or `None` if there is none."""
        return next(iter(self.list()), None)

    def delete(self, name: str) -> None:
        """Remove the slot `name` and its backups, if they exist."""
        _operations.delete_file(self._get_file(name))

    def _get_file(self, name: str) -> SaveFile:
        if not isinstance(name, str):
            hint = "; pass its name" if isinstance(name, Slot) else ""
            raise TypeError(f"a slot's name must be a str, got {name!r}{hint}")
        return SaveFile(self.folder / _get_file_name(name), self._is_user_data)

    def _create_header(
        self, root: StackNode, name: str, info: object, picture: object
    ) -> SlotHeader:
        if not isinstance(info, Mapping | None):
            raise TypeError(f"a slot's info must be a dict, got {info!r}")
        if not isinstance(picture, bytes | bytearray | memoryview | None):
            raise TypeError(f"a slot's picture must be bytes, such as a PNG, got {picture!r}")
        json_info = decode_json(
            encode_verified(dict(info or {}), Any, "the slot's info", None), Any
        )
        now = datetime.now(UTC)
        return SlotHeader(
            sequence=self._allocate_sequence(now),
            name=name.encode(errors="replace").decode(),
            saved_at=now,
            played=root.time,
            info=json_info,
            picture=None if picture is None else bytes(picture),
        )

    def _allocate_sequence(self, now: datetime) -> int:
        """Return a number above that of every slot in the directory, whatever the clock says.

        It is at least `now` in microseconds, so that it also orders slots that have only a date,
        or that were copied from another directory.
        """
        highest = _last_sequences.get(self.folder, 0)
        with suppress(SnapshotError):  # the write reports a directory that cannot be used
            for file_name in self._list_file_names(is_internal=True):
                file = SaveFile(self.folder / file_name, self._is_user_data, is_internal=True)
                highest = max(highest, _read_file_sequence(file))
        sequence = _last_sequences[self.folder] = max(highest + 1, _count_microseconds(now))
        return sequence

    def _list_file_names(self, is_internal: bool = False) -> builtins.list[str]:
        """Return the file name of each slot that has a file or a backup."""
        names = SaveFile(self.folder, self._is_user_data, is_internal=is_internal).list_directory()
        return sorted(
            filter(_FILE_NAME_PATTERN.fullmatch, {name.removesuffix(".bak") for name in names})
        )

    def _read_slot(self, file_name: str) -> tuple[SlotHeader, Slot] | None:
        match = _FILE_NAME_PATTERN.fullmatch(file_name)
        assert match is not None
        file = SaveFile(self.folder / file_name, self._is_user_data)
        header = _read_header(file)
        if header is None and not file.exists():
            return None
        name = _unescape_name(match[1])
        if match[2] and header is not None and _get_file_name(header.name) == file_name:
            name = header.name
        elif _get_file_name(name) != file_name:
            name = _TruncatedName(name + "…")
            name.file_name = file_name
        header = header or SlotHeader(name=name, saved_at=_EPOCH)
        saved_at = _convert_to_local_time(header.saved_at)
        return header, Slot(name, saved_at, header.played, header.info, header.picture, file)


def _read_file_sequence(file: SaveFile) -> int:
    """Return the slot's sequence number. The header, with its thumbnail, is the last resort."""
    with suppress(SnapshotError):
        if (sequence := read_sequence(file.read(limit=SEQUENCE_PREFIX_BYTES))) is not None:
            return sequence
    header = _read_header(file)
    return 0 if header is None else _get_sequence(header)


def _get_sequence(header: SlotHeader) -> int:
    return header.sequence or _count_microseconds(header.saved_at)


def _count_microseconds(timestamp: datetime) -> int:
    return (timestamp - _EPOCH) // timedelta(microseconds=1)


def _read_header(file: SaveFile) -> SlotHeader | None:
    return _read_file_header(file, backup=False) or _read_file_header(file, backup=True)


def _read_file_header(file: SaveFile, backup: bool) -> SlotHeader | None:
    """Read the header from the first line or, if an editor has reformatted the file, from all."""
    for first_line in (True, False):
        try:
            return decode_slot_header(file.read(backup=backup, first_line=first_line), first_line)
        except SnapshotError:
            continue
    return None


def _convert_to_local_time(timestamp: datetime) -> datetime:
    try:
        return timestamp.astimezone()
    except OSError, OverflowError, ValueError:  # Windows has no local time before 1970
        return timestamp


def _get_file_name(name: str) -> str:
    """Return a file name that is unique even if case is ignored: `slot-+quick_save.json`."""
    if isinstance(name, _TruncatedName):
        return name.file_name
    data = name.encode(errors="surrogatepass")
    escaped_name = "".join(map(_escape_byte, data))
    if len(escaped_name) > _MAX_ESCAPED_LENGTH:
        escaped_name = (
            f"{escaped_name[: _MAX_ESCAPED_LENGTH - 17]}~{hashlib.sha256(data).hexdigest()[:16]}"
        )
    return f"slot-{escaped_name}.json"


def _escape_byte(byte: int) -> str:
    char = chr(byte)
    if char.isascii() and char.isalnum():
        return f"+{char.lower()}" if char.isupper() else char
    return "_" if char == " " else f"%{byte:02x}"


def _unescape_name(escaped_name: str) -> str:
    text = re.sub(r"\+(.)", lambda match: match[1].upper(), escaped_name).replace("_", " ")
    return unquote_to_bytes(text).decode(errors="ignore")
