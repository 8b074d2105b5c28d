"""The history of a replay, whose checkpoints and rewinds are those of the recording."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from scenestack.driver._rewind.history import History, Position, Target
from scenestack.replay._format import Rewind


class ReplayHistory(History):
    """Creates only the checkpoints that `rewinds` restore, and keeps each until its last use.

    Args:
        rewinds: Each recorded rewind, after its tick.
    """

    def __init__(self, rewinds: Sequence[tuple[int, Rewind]]) -> None:
        super().__init__(0.0)
        self._last_ticks = {rewind.checkpoint: tick for tick, rewind in rewinds}
        self._rewinds = {rewind.after: rewind for _, rewind in rewinds}
        self.scheduled_rewinds = self._rewinds.keys()

    def is_checkpoint_due(
        self, position: Position, is_update: bool, has_scene_changed: bool
    ) -> bool:
        while self.segments and self._last_ticks[self.segments[0].position] < position[0] - 1:
            self._discard_oldest_segment()
        return position in self._last_ticks

    def discard_old_segments(self) -> None:
        """Do nothing: `is_checkpoint_due` knows the position in the recording."""

    def find_target(self, tick: int, requires_playable: bool) -> Target | None:
        """Return `None`: the recording has the rewinds that the program asked for."""
        return None

    def find_requested_target(self, position: Position, tick: int) -> Target | None:
        rewind = self._rewinds.get(position)
        return None if rewind is None else self.find_recorded_target(rewind)

    def find_recorded_target(self, rewind: Rewind) -> Target | None:
        is_split = (
            rewind.after is not None and (rewind.after[0], ~rewind.after[1]) in self._last_ticks
        )
        split_index = rewind.split if is_split else None
        for segment in reversed(self.segments):
            if segment.position == rewind.checkpoint:
                return Target(segment, rewind.operations, segment.start_tick, split_index)
        return None

    def capture_state(self) -> tuple[Any, ...]:
        segments = [segment.copy() for segment in self.segments]
        return segments, self.open_segment is not None, self.tick, self.seconds

    def restore_state(self, state: tuple[Any, ...]) -> None:
        segments, is_open, self.tick, self.seconds = state
        self.segments = deque(segment.copy() for segment in segments)
        self.open_segment = self.segments[-1] if is_open else None
