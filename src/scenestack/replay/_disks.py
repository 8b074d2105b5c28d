"""A run's reads and failed writes: stored in its recording, and repeated in a replay."""

import errno
import hashlib
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scenestack import _disk as disk
from scenestack.replay._format import FailedWrite, Line, Read

_PIECE_BYTES = 512 * 1024


def _get_recorded_name(operation: str, path: Path) -> str:
    """Return `path` without its directory, which is private and differs between machines."""
    return "" if operation == "names" else path.name


class RecordingDisk(disk.Disk):
    """The real disk. `write_line(**keys)` adds a line with those keys to the recording."""

    def __init__(self, write_line: Callable[..., None]) -> None:
        self.is_drawing = False
        """A headless replay does not draw, so what `draw` reads is not recorded."""
        self._write_line = write_line
        self._stored_keys: set[str] = set()
        self._write_counts: Counter[str] = Counter()

    def track_write(self, path: Path, write: Callable[[], None]) -> Callable[[], None]:
        if self.is_drawing:
            return write
        index = self._write_counts[path.name]
        self._write_counts[path.name] += 1

        def write_and_record() -> None:
            try:
                write()
            except OSError as error:
                failure = FailedWrite(path.name, index, (error.errno, error.strerror))
                self._write_line(failed_write=failure)
                raise

        return write_and_record

    def track_read(self, operation: str, path: Path, read_data: Callable[[], bytes]) -> bytes:
        if self.is_drawing:
            return read_data()
        name = _get_recorded_name(operation, path)
        try:
            data = read_data()
        except OSError as error:
            self._write_line(read=Read(operation, name, error=(error.errno, error.strerror)))
            raise
        key = hashlib.sha256(data).hexdigest()[:16]
        if key not in self._stored_keys:
            self._stored_keys.add(key)
            compressed = zlib.compress(data, 1)
            for start in range(0, len(compressed), _PIECE_BYTES):
                self._write_line(piece=(key, compressed[start : start + _PIECE_BYTES]))
        self._write_line(read=Read(operation, name, key))
        return data


class ReplayDisk(disk.MemoryDisk):
    """Each read and write has the outcome that it had in the recording. Writes stay in memory."""

    def __init__(self) -> None:
        super().__init__()
        self.is_drawing = False
        self.follows_recording = True
        """If false, a read gets what has been written, or else the nearest recorded result."""
        self._pieces: defaultdict[str, list[bytes]] = defaultdict(list)
        self._reads: defaultdict[tuple[str, str], list[Read]] = defaultdict(list)
        self._failed_writes: dict[tuple[str, int], FailedWrite] = {}
        self._read_counts: Counter[tuple[str, str]] = Counter()
        self._write_counts: Counter[str] = Counter()

    def add_line(self, line: Line) -> None:
        if line.piece is not None:
            self._pieces[line.piece[0]].append(line.piece[1])
        if line.read is not None:
            self._reads[line.read.what, line.read.name].append(line.read)
        if (failure := line.failed_write) is not None:
            self._failed_writes[failure.name, failure.index] = failure

    def capture_state(self) -> tuple[Any, ...]:
        return self.files.copy(), self._read_counts.copy(), self._write_counts.copy()

    def restore_state(self, state: tuple[Any, ...]) -> None:
        self.files, self._read_counts, self._write_counts = (part.copy() for part in state)

    def track_write(self, path: Path, write: Callable[[], None]) -> Callable[[], None]:
        if self.is_drawing or not self.follows_recording:
            return write
        failure = self._failed_writes.get((path.name, self._write_counts[path.name]))
        self._write_counts[path.name] += 1
        if failure is None:
            return write

        def raise_recorded_error() -> None:
            raise OSError(*failure.error)

        return raise_recorded_error

    def track_read(self, operation: str, path: Path, read_data: Callable[[], bytes]) -> bytes:
        key = operation, _get_recorded_name(operation, path)
        reads, index = self._reads[key], self._read_counts[key]
        if self.is_drawing or not reads:
            return read_data()
        if self.follows_recording:
            self._read_counts[key] += 1
            return self._get_result(reads[index]) if index < len(reads) else read_data()
        if path in self.files:
            return read_data()
        data = self._get_result(reads[max(0, min(index, len(reads)) - 1)])
        if operation != "names":
            return data
        names = {*data.split(b"/"), *read_data().split(b"/")} - {b""}
        return b"/".join(
            x
            for x in sorted(names)
            if self.files.get(path / x.decode(errors="replace"), b"") is not None
        )

    def _get_result(self, read: Read) -> bytes:
        if read.error is not None:
            raise OSError(*read.error)
        try:
            return disk.decompress(b"".join(self._pieces[read.data]), disk.MAX_FILE_BYTES)
        except zlib.error:
            raise OSError(errno.EIO, "its copy in the recording is damaged") from None
