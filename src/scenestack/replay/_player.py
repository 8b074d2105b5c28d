"""`Player`: a replay that can seek."""

import operator
import os
from collections import defaultdict, deque
from collections.abc import Iterator
from math import ceil
from typing import Any, NamedTuple, Unpack

from scenestack._core import SceneStack
from scenestack.driver import Inputs, Options
from scenestack.driver._rewind.checkpoints import DriverCheckpoint
from scenestack.replay._playback import Playback
from scenestack.snapshot import SnapshotError

_MAX_EFFECT_TICKS = 180
_MAX_CHECKPOINT_COUNT = 100
_MIN_CHECKPOINT_INTERVAL = 30
"""In ticks. A failed attempt is repeated after this many too."""


class _SeekPoint(NamedTuple):
    tick: int
    checkpoint: DriverCheckpoint
    playback_state: tuple[Any, ...]


class Player(Playback):
    """A `Driver` that plays the recording `path`, and checks that the game does the same again.

    Args:
        stack: The main stack, as it was when the recording began.
        path: The recording.
        inputs: As for `Driver`. It must be of the recorded engine.
        strict: If false, the first difference is logged, and the replay plays on.
        **options: As for `Driver`. `rate`, `pause_in_background` and `rewind_seconds` come from
            the recording.

    Raises:
        RecordingError: `path` cannot be read, is not valid, or is from another engine.
        Diverged: `stack` is not as it was when the recording began.
    """

    def __init__(
        self,
        stack: SceneStack[Any],
        path: str | os.PathLike[str],
        inputs: Inputs | None = None,
        *,
        strict: bool = True,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(stack, path, inputs, strict=strict, **options)
        self.keeps_checkpoints = True
        """If false, the replay is faster, and cannot seek backwards."""
        even_interval = ceil((self.tick_count + 1) / (_MAX_CHECKPOINT_COUNT - 1))
        self._interval = max(_MIN_CHECKPOINT_INTERVAL, even_interval)
        self._seek_points: dict[int | None, _SeekPoint] = {}
        """By the index of their interval. `None` has one near the target of the last seek."""
        self._next_attempt_tick = 0
        self._checkpoint_error = "the replay keeps none"

    def play(self) -> None:
        """Play to the end at full speed, drawing nothing. Call `start` first.

        Raises:
            Diverged: The game does something else than in the recording, and `strict` is true.
            RuntimeError: `take_over` has been called.
        """
        self._require_replay("play")
        self._play_with_checkpoints(self.tick_count + 1)

    def seek(self, tick: int) -> None:
        """Go forwards or backwards to the state after `tick` updates, drawing nothing.

        Args:
            tick: If negative, it counts from the end. A value beyond either end stops there.

        Raises:
            Diverged: As for `play`.
            SnapshotError: `tick` is in the past, and no checkpoint before it can be restored.
            RuntimeError: `take_over` has been called, or a scene's code is running.
        """
        self._require_replay("seek")
        tick = operator.index(tick)
        tick = max(0, self.tick_count + tick) if tick < 0 else min(tick, self.tick_count)
        point = self._find_seek_point(tick)
        with self._resimulating():
            if point is not None:
                self._restore_seek_point(point)
            change_tick = self._find_recent_change(tick)
            near = min(tick - _MIN_CHECKPOINT_INTERVAL, change_tick or tick)
            if self.tick + _MIN_CHECKPOINT_INTERVAL < near:
                self._play_with_checkpoints(near)
                self._create_seek_point(None)  # Stepping back should not start so far away.
            if change_tick is not None:
                self._play_with_checkpoints(change_tick)
                self.update_new_scenes(self._dt)
                if not self._tracker.needs_full_update():
                    self._redraw()  # The change's effect starts from this frame.
            self._play_with_checkpoints(tick)
            self.update_new_scenes(self._dt)

    def step(self, dt: float) -> None:
        if not self.is_live:
            self._create_due_seek_point()
        super().step(dt)

    def take_over(self) -> None:
        self._seek_points.clear()
        super().take_over()

    def _require_replay(self, call_name: str) -> None:
        if self.is_live:
            raise RuntimeError(f"{call_name}() after take_over(): the replay has ended")
        if self._root.tree.callbacks.callback_kind is not None:
            raise RuntimeError(f"{call_name}() inside a hook or frame call; call it between frames")

    def _find_recent_change(self, tick: int) -> int | None:
        """Return the tick of the last change before `tick`, if its effect may still be playing."""
        start_tick = max(self.tick, 1, tick - _MAX_EFFECT_TICKS)
        return max((x for x in self._index.change_ticks if start_tick <= x < tick), default=None)

    def _play_with_checkpoints(self, end_tick: int) -> None:
        while self.tick < end_tick and self.running:
            self._create_due_seek_point()
            self._play_until(min(end_tick, self._next_attempt_tick))

    def _create_due_seek_point(self) -> None:
        if self.tick >= self._next_attempt_tick:
            index = self.tick // self._interval
            self._next_attempt_tick = (index + 1) * self._interval
            if index not in self._seek_points and not self._create_seek_point(index):
                retry_tick = self.tick + _MIN_CHECKPOINT_INTERVAL
                self._next_attempt_tick = min(self._next_attempt_tick, retry_tick)

    def _create_seek_point(self, key: int | None) -> bool:
        if not self.keeps_checkpoints or self._tick_lines or self.in_effect or not self.running:
            return False
        try:
            checkpoint = DriverCheckpoint(self.stack)
        except SnapshotError as error:
            self._checkpoint_error = str(error)
            return False
        self._keep_posted_events(self._inputs.take_game_events())
        self._seek_points[key] = _SeekPoint(self.tick, checkpoint, self._capture_playback())
        return True

    def _find_seek_point(self, tick: int) -> _SeekPoint | None:
        """Return the point to restore on the way to `tick`, or `None` to play on from here."""
        can_play_on = self.tick <= tick
        cause: object = self._checkpoint_error
        for point in self._iter_seek_points(tick):
            if can_play_on and point.tick <= self.tick:
                break
            if (error := point.checkpoint.find_restore_error()) is None:
                return point
            cause = error
        if not can_play_on:
            raise SnapshotError(f"seek(): no checkpoint before tick {tick} can be used: {cause}")
        return None

    def _iter_seek_points(self, tick: int) -> Iterator[_SeekPoint]:
        """Yield the points up to `tick`, latest first. One at `tick` lacks what `update` draws."""
        points = sorted(self._seek_points.values(), key=lambda point: -point.tick)
        yield from (point for point in points if point.tick < tick)
        yield from (point for point in points if point.tick == tick)

    def _capture_playback(self) -> tuple[Any, ...]:
        return (
            self._dt,
            self._reader.capture_state(),
            self.disk.capture_state(),
            self._history.capture_state(),
            self.rewinder and (self.rewinder.position, self.rewinder.follows_rewind),
            self._value_counts.copy(),
            {posted_kind: tuple(events) for posted_kind, events in self._posted_events.items()},
            tuple(self._comparison.steps),
            self._comparison.last_matching_tick,
        )

    def _restore_seek_point(self, point: _SeekPoint) -> None:
        dt, reader, disk, history, rewinder, value_counts, posted, steps, matching_tick = (
            point.playback_state
        )
        self._has_quit, self.disk.follows_recording = False, False
        try:
            self._restore_checkpoint(point.checkpoint)
        finally:
            self.disk.follows_recording = True
        self._inputs.take_game_events()
        self.tick = self._next_attempt_tick = point.tick
        self._dt, self._tick_lines, self._value_counts = dt, [], value_counts.copy()
        self._reader.restore_state(reader)
        self.disk.restore_state(disk)
        self._history.restore_state(history)
        if self.rewinder is not None:
            self.rewinder.position, self.rewinder.follows_rewind = rewinder
        self._posted_events = defaultdict(deque, {key: deque(x) for key, x in posted.items()})
        self._comparison.steps, self._comparison.last_matching_tick = [*steps], matching_tick
