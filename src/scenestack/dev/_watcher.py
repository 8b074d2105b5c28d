"""Detecting saved files by polling `os.stat`, within a CPU budget."""

import os
from collections import deque
from time import perf_counter

SETTLE_SECONDS = 0.01
"""How long changed files must stay unchanged: an editor may write one in several calls."""
EMPTY_SETTLE_SECONDS = 0.5
"""The same for an empty file, which has usually been truncated and not yet written."""
_STATS_PER_SECOND = 1000
_RECENT_FILE_COUNT = 2

type _Signature = tuple[int, int, int, int]


class FileWatcher:
    """Each poll checks the files that were saved last, and the next few of the others."""

    def __init__(self) -> None:
        self._signatures: dict[str, _Signature | None] = {}
        self._rotation: deque[str] = deque()
        self._recent_paths: deque[str] = deque(maxlen=_RECENT_FILE_COUNT)
        self.unsettled_paths: set[str] = set()
        """Changed, and not yet returned."""
        self._settled_time = 0.0
        self._poll_time = 0.0

    def add_path(self, path: str) -> None:
        """Watch `path`. Call this before reading the file, so that no save is missed."""
        if path not in self._signatures:
            self._signatures[path] = _read_signature(path)
            self._rotation.append(path)

    def poll_changes(self, now: float | None = None) -> set[str]:
        """Return the paths that were saved, once all of them have settled.

        Args:
            now: The time in seconds. The default is `time.perf_counter()`.
        """
        now = perf_counter() if now is None else now
        if now < self._poll_time + SETTLE_SECONDS:
            return set()
        stat_count = round((now - self._poll_time) * _STATS_PER_SECOND)
        self._poll_time = now
        if not self.unsettled_paths:
            for path in (*self._recent_paths, *self._take_paths(stat_count)):
                self._check_path(path, now)
            return set()
        for path in tuple(self._signatures):  # other files may have been saved with the first
            self._check_path(path, now)
        if now < self._settled_time:
            return set()
        paths, self.unsettled_paths = self.unsettled_paths, set()
        self._recent_paths.extend(paths.difference(self._recent_paths))
        return paths

    def _take_paths(self, count: int) -> list[str]:
        paths = [self._rotation.popleft() for _ in range(min(count, len(self._rotation)))]
        self._rotation.extend(paths)
        return paths

    def _check_path(self, path: str, now: float) -> None:
        signature = _read_signature(path)
        # A missing file is no change: an editor may rename it before it writes the new one.
        if signature is not None and signature != self._signatures[path]:
            self._signatures[path] = signature
            self.unsettled_paths.add(path)
            self._settled_time = now + (SETTLE_SECONDS if signature[0] else EMPTY_SETTLE_SECONDS)


def _read_signature(path: str) -> _Signature | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
