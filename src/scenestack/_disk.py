"""The storage behind all save I/O: the file system, a browser's storage, or memory."""

import errno
import logging
import os
import shutil
import stat
import sys
import time
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any

MAX_FILE_BYTES = 1 << 30
"""The size limit of any file that is read or written whole."""
_TEMPORARY_FILE_TIMEOUT = 3600
"""Seconds after which a temporary file is assumed to be left by a killed process."""
_RETRY_DELAYS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.8)
"""On Windows, a virus scanner or a sync client may lock a file briefly."""

logger = logging.getLogger("scenestack")


class CorruptValueError(OSError):
    """A value in a browser's storage cannot be decoded. `data` is the value as it is stored."""

    def __init__(self, data: bytes) -> None:
        super().__init__(errno.EIO, "its value in the browser's storage is corrupt")
        self.data = data


class Tracker:
    """Sees the game's reads and writes: first each of `trackers`, and then the current disk."""

    def track_read(self, operation: str, path: Path, read_data: Callable[[], bytes]) -> bytes:
        """Return `read_data()`. Each read by the game passes through here, to be recorded."""
        return read_data()

    def track_write(self, path: Path, write: Callable[[], None]) -> Callable[[], None]:
        """Return a function to call in place of `write`, which writes or deletes `path`.

        Every write and delete that the game asks for passes through here, in the order of its
        calls, so a replay can repeat an `OSError`. The result may be called on another thread.
        """
        return write

    def blocks_writes(self) -> bool:
        """Return whether the running code must change no file, not even a marker."""
        return False


trackers: list[Tracker] = []


class Disk(Tracker):
    """The file system. A write is atomic and durable."""

    def read(self, path: Path, limit: int, first_line: bool = False) -> bytes:
        """Return at most `limit + 1` bytes of the file, or of its first line."""
        with _retry_on_windows(lambda: path.open("rb")) as file:
            if first_line:
                return file.readline(limit + 1)
            status = os.fstat(file.fileno())  # `read(size)` allocates `size` bytes
            is_within_limit = stat.S_ISREG(status.st_mode) and status.st_size <= limit
            return file.read(-1 if is_within_limit else limit + 1)

    def exists(self, path: Path) -> bool:
        return os.path.isfile(path)

    def list_directory(self, directory: Path) -> list[str]:
        """Return the file names in `directory`, or none if it does not exist."""
        try:
            return os.listdir(directory)
        except FileNotFoundError:
            return []

    def write(self, path: Path, data: bytes, mode_source: Path | None = None) -> None:
        """Replace the file. It gets the permissions of `mode_source`, by default of `path`."""
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary, file = _open_temporary_file(path)
        try:
            with file:
                with suppress(OSError):  # there may be no old save, or no permissions on this disk
                    shutil.copymode(mode_source or path, temporary)
                file.write(data)
                file.flush()
                _sync_descriptor(file.fileno())
            _retry_on_windows(os.replace, temporary, path)
        except BaseException:
            with suppress(OSError):
                temporary.unlink()
            raise
        with suppress(OSError):  # Windows cannot open a directory
            descriptor = os.open(path.parent, os.O_RDONLY)
            try:
                _sync_descriptor(descriptor)
            finally:
                os.close(descriptor)

    def remove(self, path: Path) -> None:
        with suppress(FileNotFoundError):
            _retry_on_windows(os.unlink, path)


class MemoryDisk(Disk):
    """Keeps writes and deletions in memory. Other files are read from `base_disk`, if given."""

    def __init__(self, base_disk: Disk | None = None) -> None:
        self.files: dict[Path, bytes | None] = {}
        self.base_disk = base_disk

    def read(self, path: Path, limit: int, first_line: bool = False) -> bytes:
        if path not in self.files and self.base_disk is not None:
            return self.base_disk.read(path, limit, first_line)
        if (data := self.files.get(path)) is None:
            raise FileNotFoundError(errno.ENOENT, "No such file or directory")
        return data[: data.find(b"\n") + 1 or None] if first_line else data

    def exists(self, path: Path) -> bool:
        if path not in self.files and self.base_disk is not None:
            return self.base_disk.exists(path)
        return self.files.get(path) is not None

    def list_directory(self, directory: Path) -> list[str]:
        base_names = [] if self.base_disk is None else self.base_disk.list_directory(directory)
        names = {*base_names, *(path.name for path in list(self.files) if path.parent == directory)}
        return [name for name in names if self.files.get(directory / name, b"") is not None]

    def write(self, path: Path, data: bytes, mode_source: Path | None = None) -> None:
        self.files[path] = bytes(data)

    def remove(self, path: Path) -> None:
        self.files[path] = None


class BrowserDisk(Disk):
    """Stores slots in a page's `localStorage`, since its files are lost on a reload.

    IndexedDB holds more, but is asynchronous: `Slots.list` could not read it at start-up, and a
    save that does not fit would fail only after the player had left the scene.
    """

    def __init__(self, storage: Any, tracking_disk: Disk) -> None:
        self._storage = storage
        self._tracking_disk = tracking_disk

    def track_read(self, operation: str, path: Path, read_data: Callable[[], bytes]) -> bytes:
        return self._tracking_disk.track_read(operation, path, read_data)  # it may be recording

    def track_write(self, path: Path, write: Callable[[], None]) -> Callable[[], None]:
        return self._tracking_disk.track_write(path, write)

    def read(self, path: Path, limit: int, first_line: bool = False) -> bytes:
        text = self._storage.getItem(self._get_key(path))
        if not isinstance(text, str):
            raise FileNotFoundError(errno.ENOENT, "No such file or directory")
        try:
            data = decompress(b64decode(text), limit)
        except ValueError, zlib.error:
            raise CorruptValueError(text.encode(errors="replace")) from None
        return data[: data.find(b"\n") + 1 or None] if first_line else data

    def exists(self, path: Path) -> bool:
        return isinstance(self._storage.getItem(self._get_key(path)), str)

    def list_directory(self, directory: Path) -> list[str]:
        prefix = self._get_key_prefix(directory)
        keys = [self._storage.key(index) for index in range(self._storage.length)]
        return [key[len(prefix) :] for key in map(str, keys) if key.startswith(prefix)]

    def write(self, path: Path, data: bytes, mode_source: Path | None = None) -> None:
        text = b64encode(zlib.compress(data)).decode()
        try:
            self._storage.setItem(self._get_key(path), text)
        except Exception as error:  # JavaScript's; the old value is still there
            raise OSError(errno.ENOSPC, "the browser's storage is full") from error

    def remove(self, path: Path) -> None:
        self._storage.removeItem(self._get_key(path))

    def _get_key(self, path: Path) -> str:
        return self._get_key_prefix(path.parent) + path.name

    def _get_key_prefix(self, directory: Path) -> str:
        """Return `scenestack/my-game/saves/`. The rest of the path depends on the runtime."""
        return f"scenestack/{directory.parent.name}/{directory.name}/"


class Mount:
    """Redirects saves to `disk` until closed: all, or only those in the user data directory."""

    def __init__(self, disk: Disk, platform_only: bool = False) -> None:
        self.disk = disk
        self.platform_only = platform_only
        _mounts.append(self)

    def activate(self) -> None:
        """Give this mount precedence over later ones. A test may alternate between games."""
        if self in _mounts:
            _mounts.append(_mounts.pop(_mounts.index(self)))

    def close(self) -> None:
        if self in _mounts:
            _mounts.remove(self)


_REAL_DISK = Disk()
_mounts: list[Mount] = []


def get_current_disk(is_user_data: bool = False) -> Disk:
    """Return the disk for a file in the platform's user data directory, or for any other."""
    disk = next(
        (mount.disk for mount in _mounts[::-1] if is_user_data or not mount.platform_only),
        _REAL_DISK,
    )
    in_browser = is_user_data and sys.platform == "emscripten" and not isinstance(disk, MemoryDisk)
    if in_browser and (storage := _get_local_storage()) is not None:
        return BrowserDisk(storage, tracking_disk=disk)
    return disk


def decompress(compressed: bytes, limit: int) -> bytes:
    """Return at most `limit + 1` bytes. Raise `zlib.error` if `compressed` is truncated."""
    decompressor = zlib.decompressobj()
    data = decompressor.decompress(compressed, limit + 1)
    if not decompressor.eof and len(data) <= limit:
        raise zlib.error("the compressed data is truncated")
    return data


@cache
def _get_local_storage() -> Any:
    try:
        storage = import_module("js").localStorage
        storage.getItem("scenestack")
    except Exception as error:  # a worker has none, and a player can forbid it
        logger.warning(
            "localStorage is unavailable, so slots are lost when the page closes: %r", error
        )
        return None
    return storage


def _retry_on_windows[T](function: Callable[..., T], *args: object) -> T:
    for delay in _RETRY_DELAYS if sys.platform == "win32" else ():
        try:
            return function(*args)
        except PermissionError:
            time.sleep(delay)
    return function(*args)


def _open_temporary_file(path: Path) -> tuple[Path, Any]:
    """Create a numbered file beside `path`. Stale ones are found without listing the directory."""
    names = (path.with_name(f".{path.name}.{number}.tmp") for number in count())
    free_paths = []
    for name in names:
        try:
            if time.time() - name.stat().st_mtime > _TEMPORARY_FILE_TIMEOUT:
                name.unlink()
                free_paths.append(name)
        except OSError:
            free_paths.append(name)
            break
    while True:
        name = free_paths.pop(0) if free_paths else next(names)
        with suppress(FileExistsError):  # another process is saving too
            return name, open(name, "xb")


def _sync_descriptor(descriptor: int) -> None:
    if sys.platform == "darwin":  # where `fsync` stops at the drive's cache
        import fcntl

        with suppress(OSError):  # a network disk may not have it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)
