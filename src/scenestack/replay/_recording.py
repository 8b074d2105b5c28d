"""What a `Player` needs to know of a whole recording before it plays the first tick."""

import os
from collections import defaultdict
from typing import Any

from scenestack.replay._disks import ReplayDisk
from scenestack.replay._format import MAX_TICKS_BETWEEN_LINES, Line, RecordingReader, Rewind


class RecordingIndex:
    """Reads and validates `path`, and adds its files to `disk`.

    Raises:
        RecordingError: The file cannot be read, or a line is not valid.
    """

    def __init__(self, path: str | os.PathLike[str], disk: ReplayDisk) -> None:
        self.close_ticks: list[int] = []
        self.change_ticks: list[int] = []
        """Those at which a scene of the main stack entered or exited."""
        self.rewinds: list[tuple[int, Rewind]] = []
        self.values: defaultdict[str, list[Any]] = defaultdict(list)
        """By function name, the encoded results of `record_value`."""
        self._error_ticks: dict[int, str] = {}
        line = Line(0)
        with RecordingReader(path) as reader:
            self.header = reader.header
            for line in reader:
                disk.add_line(line)
                self._add_line(line)
        self.last_line = line
        # A killed program may have run on, with no input, until its next line was due.
        self.end_tick = line.tick + (0 if line.end else MAX_TICKS_BETWEEN_LINES)
        self.tick_count = self.end_tick + (line.end != "before update")

    def was_caught(self, tick: int, error: Exception) -> bool:
        """Return whether the recorded program caught such an `error` in `tick`, and played on."""
        text, last = self._error_ticks.get(tick, ""), self.last_line
        has_played_on = last.tick > tick + 1 or (last.end is not None and last.crash != text)
        return has_played_on and text.startswith(f"{type(error).__name__}(")

    def _add_line(self, line: Line) -> None:
        if line.steps is not None:
            if not line.stack and any(x.endswith((":enter", ":exit")) for x in line.steps):
                self.change_ticks.append(line.tick)
        elif line.value is not None:
            self.values[line.value[0]].append(line.value[1])
        elif line.rewind is not None:
            self.rewinds.append((line.tick, line.rewind))
        elif line.raised is not None:
            self._error_ticks[line.tick] = line.raised
        elif line.close:
            self.close_ticks.append(line.tick)
