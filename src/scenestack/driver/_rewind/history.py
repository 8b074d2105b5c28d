"""The recent past of a game: checkpoints, each with the driver's operations that followed it."""

import logging
from collections import deque
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate
from statistics import median_low
from time import perf_counter
from typing import Any, NamedTuple

from scenestack.driver._rewind.checkpoints import DriverCheckpoint
from scenestack.driver._rewind.outcomes import Outcome
from scenestack.driver._scheduling import OperationType
from scenestack.snapshot import SnapshotError

type Position = tuple[int, int]
"""How many updates have run, abandoned ones included, and how many operations since the last.

A checkpoint that a rewind creates has the position of the operation that asked for that rewind,
with `~index` in place of `index`.
"""

_CHECKPOINT_SHARE = 0.03
"""Of play time. Freeing a checkpoint and collecting garbage around it add about half as much."""
_MIN_CHECKPOINT_INTERVAL = 0.1
_MAX_CHECKPOINT_DEBT = 1.0
"""Seconds of play whose share the checkpoints after scene changes may use in advance."""
_TOLERANCE_SECONDS = 1e-9

logger = logging.getLogger("scenestack")


@dataclass(slots=True)
class Operation:
    """One call of a driver, with all that is needed to repeat it."""

    type: OperationType
    function: Callable[[Any], Any]
    argument: Any
    outcomes: tuple[Outcome, ...] = ()
    skipped_passes: tuple[int, ...] = ()
    saving_scenes: tuple[str, ...] = ()
    request_count: int = 0
    has_raised: bool = False
    starts_effect: bool = False
    duration: float = 0.0
    """The seconds that it took."""


class TickEnd(NamedTuple):
    operation_count: int
    """The length of its segment's `operations`."""
    seconds: float
    is_playable: bool
    """Whether the main stack's scenes have had an update, and get the next one."""


@dataclass(slots=True, eq=False)
class Segment:
    """A checkpoint, and the operations since."""

    checkpoint: DriverCheckpoint
    position: Position
    start_tick: int
    start_seconds: float
    follows_gap: bool
    """Whether something that cannot be repeated happened after the previous segment."""
    operations: list[Operation] = field(default_factory=list)
    tick_ends: list[TickEnd] = field(default_factory=list)

    def copy(self) -> Segment:
        return replace(self, operations=[*self.operations], tick_ends=[*self.tick_ends])


class Target(NamedTuple):
    """A rewind restores the checkpoint of `segment`, and repeats its first operations."""

    segment: Segment
    operation_count: int
    tick: int
    split_index: int | None = None
    """The operation before which to create a checkpoint on the way, for the next rewinds."""


class History:
    """Decides when to create checkpoints, how long to keep them, and where a rewind ends."""

    def __init__(self, rewind_seconds: float) -> None:
        self.segments: deque[Segment] = deque()
        self.open_segment: Segment | None = None
        """The last of `segments`, unless something has happened that cannot be repeated."""
        self.tick = 0
        self.seconds = 0.0
        self.checkpoint_error: SnapshotError | None = None
        """Why the last attempt to create a checkpoint failed, if it did."""
        self.scheduled_rewinds: Container[Position | None] = ()
        """The operations that a rewind follows, whether or not the game asks for one."""
        self._rewind_seconds = rewind_seconds
        self._earliest_seconds = 0.0
        self._debt_seconds = 0.0
        """The play time that must pass until the checkpoints are within their share."""
        self._checkpoint_durations = deque([0.0], maxlen=3)
        self._checkpoint_duration = 0.0
        """Their median, since the process may have been preempted during one."""
        self._logged_messages: set[str] = set()

    # Recording

    def add_operation(self, operation: Operation) -> None:
        if self.open_segment is not None:
            self.open_segment.operations.append(operation)

    def end_tick(self, dt: float, is_playable: bool) -> None:
        self.tick += 1
        self.seconds += dt
        self._debt_seconds = max(0.0, self._debt_seconds - dt)
        if (segment := self.open_segment) is not None:
            segment.tick_ends.append(TickEnd(len(segment.operations), self.seconds, is_playable))
        self.discard_old_segments()

    def extend_tick(self) -> None:
        """Make the operations since the last update part of its tick."""
        if (segment := self.open_segment) is not None and segment.tick_ends:
            count = len(segment.operations)
            segment.tick_ends[-1] = segment.tick_ends[-1]._replace(operation_count=count)

    def close_segment(self) -> None:
        """Record that something has happened that a re-simulation would not repeat."""
        self.open_segment = None

    def is_checkpoint_due(
        self, position: Position, is_update: bool, has_scene_changed: bool
    ) -> bool:
        """Return whether to create a checkpoint before the operation at `position`."""
        can_borrow = (
            self._debt_seconds
            <= _MAX_CHECKPOINT_DEBT + self._checkpoint_duration / _CHECKPOINT_SHARE
        )
        if (segment := self.open_segment) is None:
            return can_borrow or self.checkpoint_error is None
        if not is_update:
            return False
        if has_scene_changed:  # A rewind that cannot undo the change should stop right after it.
            return can_borrow
        age = self.seconds - segment.start_seconds
        interval = min(_MIN_CHECKPOINT_INTERVAL, self._rewind_seconds)
        return age >= interval and not self._debt_seconds

    def open_new_segment(
        self, position: Position, create_checkpoint: Callable[[], DriverCheckpoint]
    ) -> bool:
        """Begin a segment, and return false if no checkpoint can be created now."""
        start_time, follows_gap = perf_counter(), self.open_segment is None
        try:
            checkpoint, self.checkpoint_error = create_checkpoint(), None
        except SnapshotError as error:
            self.checkpoint_error = SnapshotError(*error.args)  # with no frames to keep alive
            return False
        finally:
            self._charge_checkpoint(position, perf_counter() - start_time)
        self.open_segment = Segment(checkpoint, position, self.tick, self.seconds, follows_gap)
        self.segments.append(self.open_segment)
        return True

    def _charge_checkpoint(self, position: Position, duration: float) -> None:
        if self.checkpoint_error is None:
            self._checkpoint_durations.append(duration)
            duration = self._checkpoint_duration = median_low(self._checkpoint_durations)
        if position[1] >= 0:  # Time spent in a rewind is not play time.
            self._debt_seconds += duration / _CHECKPOINT_SHARE

    def discard_old_segments(self) -> None:
        segments, span = self.segments, self._rewind_seconds
        self._earliest_seconds = earliest = max(self._earliest_seconds, self.seconds - span)
        while len(segments) > 1 and segments[1].start_seconds < earliest:
            segments.popleft()
        # Re-simulating from here would take too long, unless checkpoints are simply that rare.
        is_blocked = self.checkpoint_error is not None or len(segments) > 1
        if is_blocked and segments and segments[0].start_seconds < earliest - span:
            self._discard_oldest_segment()

    def _discard_oldest_segment(self) -> None:
        if self.segments.popleft() is self.open_segment:
            self.close_segment()

    # Rewinding

    def find_target(self, tick: int, requires_playable: bool) -> Target | None:
        """Return `tick` or the nearest earlier tick that can be reached, or else the earliest."""
        errors: dict[Segment, BaseException | None] = {}

        def is_restorable(segment: Segment) -> bool:
            if segment not in errors:
                errors[segment] = error = segment.checkpoint.find_restore_error()
                if error is not None:
                    self.log_once(f"rewind() stops at a scene change: {error}")
            return errors[segment] is None

        for segment in reversed(self.segments):
            if segment.start_tick <= tick:
                counts = range(min(tick - segment.start_tick, len(segment.tick_ends)), 0, -1)
                if target := next(self._iter_targets(segment, counts, requires_playable), None):
                    is_nearest = (
                        target.tick == tick or requires_playable or not self._starts_at(tick)
                    )
                    if is_nearest and is_restorable(segment):
                        return target
                    break
        for segment in self.segments:
            first_count = max(tick - segment.start_tick, int(requires_playable))
            counts = range(first_count, len(segment.tick_ends) + 1)
            target = next(self._iter_targets(segment, counts, requires_playable), None)
            if target is not None and is_restorable(segment):
                return target
        self.checkpoint_error = self.checkpoint_error or next(
            (error for error in errors.values() if isinstance(error, SnapshotError)), None
        )
        return None

    def find_requested_target(self, position: Position, tick: int) -> Target | None:
        """Return the target for a call of `rewind` in the operation at `position`."""
        target = self.find_target(tick, requires_playable=True)
        return target and target._replace(split_index=self._find_split_index(target))

    def _find_split_index(self, target: Target) -> int | None:
        """Return the update that halves a slow re-simulation. A held key would repeat it often."""
        operations = target.segment.operations[: target.operation_count]
        half_duration = sum(operation.duration for operation in operations) / 2
        if half_duration <= self._checkpoint_duration:
            return None
        # A rewind repeats at least one update, so a checkpoint before the last would not be used.
        indices = [i for i, x in enumerate(operations) if x.type is OperationType.UPDATE][1:-2]
        durations = list(accumulate((operation.duration for operation in operations), initial=0.0))
        return next((i for i in indices if durations[i] >= half_duration), None)

    def _starts_at(self, tick: int) -> bool:
        return any(segment.start_tick == tick for segment in self.segments)

    def _iter_targets(
        self, segment: Segment, tick_counts: range, requires_playable: bool
    ) -> Iterator[Target]:
        for tick_count in tick_counts:
            start = TickEnd(0, segment.start_seconds, is_playable=False)
            end = segment.tick_ends[tick_count - 1] if tick_count else start
            is_in_range = end.seconds >= self._earliest_seconds - _TOLERANCE_SECONDS
            if is_in_range and (end.is_playable or not requires_playable):
                yield Target(segment, end.operation_count, segment.start_tick + tick_count)

    def reopen_segment(self, segment: Segment) -> list[Operation]:
        """Return to the start of `segment`. Remove and return the operations up to the next gap."""
        operations: list[Operation] = []
        while (last := self.segments.pop()) is not segment:
            operations = [] if last.follows_gap else last.operations + operations
        operations = segment.operations + operations
        segment.operations, segment.tick_ends = [], []
        self.segments.append(segment)
        self.open_segment, self.checkpoint_error = segment, None
        self.tick, self.seconds = segment.start_tick, segment.start_seconds
        return operations

    def record_rewind(self, position: Position | None, target: Target) -> None:
        """Called before a rewind that the operation at `position` asked for, if any did."""

    def stop_recording(self) -> None:
        """Called before a step back, which a recording cannot describe."""

    def log_once(self, message: str) -> None:
        if message not in self._logged_messages:
            self._logged_messages.add(message)
            logger.warning("%s", message)
