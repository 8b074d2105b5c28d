"""Save files: written in the order of the calls, and never over the last valid one."""

import errno
import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count, pairwise
from pathlib import Path

from scenestack import _disk as disk
from scenestack._disk import MAX_FILE_BYTES
from scenestack.snapshot._background import BACKGROUND_WRITER
from scenestack.snapshot._format import (
    MAX_BYTES,
    NewerVersionError,
    Snapshot,
    SnapshotError,
    decode_snapshot,
)
from scenestack.snapshot._write_policy import get_deferred_files

_MAX_DAMAGED_FILES = 3

_sequence_numbers = count(1)
_write_lock = threading.Lock()
_last_sequence_numbers: dict[Path, int] = {}
_paths_to_set_aside: set[Path] = set()

logger = logging.getLogger("scenestack")


class SaveFile:
    """A save file with its backup, on the disk that is current when this is made.

    Reads wait for background writes and are recorded, unless `is_internal` is true. That is for
    reads whose results the game does not receive.
    """

    def __init__(
        self, path: str | os.PathLike[str], is_user_data: bool = False, *, is_internal: bool = False
    ) -> None:
        self.display_path = os.fspath(path)
        self.path = Path(os.path.realpath(os.path.expanduser(path)))
        self._disk = disk.get_current_disk(is_user_data)
        self._is_internal = is_internal
        self._has_used_backup = False

    @property
    def backup_path(self) -> Path:
        return self._get_sibling_path("{}.bak")

    def read(
        self, *, backup: bool = False, first_line: bool = False, limit: int = MAX_BYTES
    ) -> bytes:
        """Return the bytes of a snapshot. Those after the first `limit + 1` may be omitted."""
        path = self.backup_path if backup else self.path
        operation = "first line" if first_line else "file"
        return self._track_read(
            operation, path, lambda: self._get_view().read(path, limit, first_line)
        )

    def read_all(self) -> bytes:
        """Return all the bytes of the file, or raise `SnapshotError`."""
        return self._track_read(
            "file", self.path, lambda: _read_entire_file(self.path, self._get_view())
        )

    def decode_with_fallback(self) -> Snapshot:
        """Return the snapshot in the file or, if that cannot be read or decoded, in the backup."""
        try:
            return decode_snapshot(self.read())
        except NewerVersionError:
            raise
        except SnapshotError as error:
            try:
                snapshot = decode_snapshot(self.read(backup=True))
            except SnapshotError:
                raise error from error.__cause__
            logger.warning("%s is damaged, so its backup is loaded: %s", self.display_path, error)
            self._has_used_backup = True
            return snapshot

    def exists(self) -> bool:
        return bool(
            self._track_read("exists", self.path, lambda: b"1" * self._get_view().exists(self.path))
        )

    def list_directory(self) -> list[str]:
        """Return the file names in this path, which is a directory."""

        def read_data() -> bytes:
            return b"/".join(sorted(map(os.fsencode, self._get_view().list_directory(self.path))))

        try:
            return os.fsdecode(self._track_read("names", self.path, read_data)).split("/")
        except SnapshotError as error:
            raise SnapshotError(f"cannot list {self.display_path}: {error}") from error.__cause__

    def prepare_write(
        self, data: bytes, keeps_backup: bool = True, *, sets_aside: bool = False
    ) -> Callable[[], None]:
        """Take a position in the write order, and return a function that writes `data`.

        The function may run on any thread. It does nothing if a later write or delete has run.
        If `sets_aside` is true, the previous file is kept as `.damaged-1`, as after a failed load,
        whatever `keeps_backup` is. A later write that runs first does that instead.
        """

        def write() -> None:
            _check_file_size(data)
            must_set_aside = self.path in _paths_to_set_aside
            if keeps_backup or must_set_aside:
                self._preserve_previous_file(must_set_aside)
            self._disk.write(self.path, data)
            _paths_to_set_aside.discard(self.path)
            self._disk.remove(self._failure_marker_path)

        if sets_aside:
            BACKGROUND_WRITER.wait_for_writes()  # an earlier write must not consume the request
            _paths_to_set_aside.add(self.path)
        return self._order_change("save", write)

    def prepare_delete(self) -> Callable[[], None]:
        """As `prepare_write`, for a function that removes the file and its backups."""

        def remove() -> None:  # the save itself last, so that a kill leaves no orphans
            damaged_paths = [
                path
                for index in range(_MAX_DAMAGED_FILES)
                for path in self._get_damaged_paths(index)
            ]
            for path in (*damaged_paths, self.backup_path, self._failure_marker_path, self.path):
                self._disk.remove(path)
            _paths_to_set_aside.discard(self.path)

        return self._order_change("delete", remove)

    def record_load_result(self, has_failed: bool) -> None:
        """Create or remove the marker that makes the next save set this file aside.

        The marker is a file, since a failed load often ends the program.
        """
        if any(tracker.blocks_writes() for tracker in disk.trackers):
            return
        with suppress(OSError):
            if not (has_failed or self._has_used_backup):
                self._disk.remove(self._failure_marker_path)
            elif self._disk.exists(self.path) or (
                has_failed and self._disk.exists(self.backup_path)
            ):
                self._disk.write(self._failure_marker_path, b"")

    @property
    def _failure_marker_path(self) -> Path:
        return self._get_sibling_path(".{}.failed")

    def _get_view(self) -> disk.Disk:
        """Return the disk as the running code sees it: with its change's deferred writes."""
        if not (deferred := get_deferred_files()):
            return self._disk
        view = disk.MemoryDisk(self._disk)
        for path, data in deferred.items():
            view.files[path] = data
            if data is None:
                view.files[path.with_name(f"{path.name}.bak")] = None
        return view

    def _track_read(self, operation: str, path: Path, read_data: Callable[[], bytes]) -> bytes:
        try:
            if self._is_internal:
                return read_data()
            BACKGROUND_WRITER.wait_for_writes()
            for tracker in (self._disk, *disk.trackers):
                read_data = partial(tracker.track_read, operation, path, read_data)
            return read_data()
        except OSError as error:
            raise SnapshotError(error.strerror) from error

    def _order_change(self, verb: str, change: Callable[[], None]) -> Callable[[], None]:
        """Return a function that runs `change`, unless a later change to this path has run."""
        sequence_number = next(_sequence_numbers)

        def run_unless_superseded() -> None:
            with _write_lock:
                if sequence_number > _last_sequence_numbers.get(self.path, 0):
                    change()
                    _last_sequence_numbers[self.path] = sequence_number

        tracked_change: Callable[[], None] = run_unless_superseded
        for tracker in (self._disk, *disk.trackers):
            tracked_change = tracker.track_write(self.path, tracked_change)

        def run() -> None:
            try:
                tracked_change()
            except OSError as error:
                raise SnapshotError(
                    f"cannot {verb} {self.display_path}: {error.strerror}"
                ) from error

        return run

    def _preserve_previous_file(self, must_set_aside: bool) -> None:
        """Copy a valid file to the backup. Set any other aside, together with its backup."""
        must_set_aside = must_set_aside or self._disk.exists(self._failure_marker_path)
        source, target = self.path, self._get_damaged_paths(0)[0]
        if (previous_data := self._read_if_exists(source)) is None:
            source, target = self.backup_path, self._get_damaged_paths(0)[1]
            if not must_set_aside or (previous_data := self._read_if_exists(source)) is None:
                return
        if not must_set_aside and _is_valid_snapshot(previous_data):
            self._disk.write(self.backup_path, previous_data, mode_source=self.path)
            return
        if previous_data == self._read_if_exists(target):  # a save that failed has done it already
            return
        self._rotate_damaged_files()
        logger.warning(
            "%s is kept as %s: it is damaged, a load of it failed or was incomplete, or a scene "
            "was reset or dropped after a failed change",
            self.display_path,
            target.name,
        )

    def _rotate_damaged_files(self) -> None:
        """Copy the file and its backup to `.damaged-1`, after moving each older pair up by one."""
        pairs = [
            (self.path, self.backup_path),
            *map(self._get_damaged_paths, range(_MAX_DAMAGED_FILES)),
        ]
        for newer, older in reversed(list(pairwise(pairs))):
            for source, target in reversed(list(zip(newer, older, strict=True))):
                if (data := self._read_if_exists(source)) is None:
                    self._disk.remove(target)
                else:
                    self._disk.write(target, data, mode_source=source)

    def _read_if_exists(self, path: Path) -> bytes | None:
        try:
            return _read_entire_file(path, self._disk)
        except FileNotFoundError:
            return None
        except disk.CorruptValueError as error:
            return error.data

    def _get_damaged_paths(self, index: int) -> tuple[Path, Path]:
        name = f"{{}}.damaged-{index + 1}"
        return self._get_sibling_path(name), self._get_sibling_path(f"{name}.bak")

    def _get_sibling_path(self, pattern: str) -> Path:
        return self.path.with_name(pattern.format(self.path.name))


def _read_entire_file(path: Path, source: disk.Disk) -> bytes:
    data = source.read(path, MAX_FILE_BYTES)
    _check_file_size(data)
    return data


def _check_file_size(data: bytes) -> None:
    if len(data) > MAX_FILE_BYTES:
        raise OSError(errno.EFBIG, f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB")


def _is_valid_snapshot(data: bytes) -> bool:
    try:
        decode_snapshot(data)
    except SnapshotError:
        return False
    return True
