"""Timers and sleeps, on queues that count the time that their `update` is given."""

import asyncio
import heapq
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

from scenestack._core.entries import SceneActivation

# Sixty frames of 1/60 s must reach one second, whichever way the sum rounds.
_TOLERANCE_SECONDS = 1e-9

_sequence_numbers = count()

type RealTimeScheduler = Callable[[float, ScheduledCall], asyncio.TimerHandle]
"""Fires a call after so many seconds of real time."""


class ScheduledCall:
    """A timer or a sleep. It belongs to `home_queue`, and may be moved to a change's queue."""

    __slots__ = (
        "activation",
        "callback",
        "deadline",
        "home_queue",
        "is_transient",
        "key",
        "queue",
        "real_time_handle",
        "sequence_number",
    )

    def __init__(
        self,
        callback: Callable[[], object],
        activation: SceneActivation,
        home_queue: TimerQueue,
        key: str | None = None,
        is_transient: bool = False,
    ) -> None:
        self.callback: Callable[[], object] | None = callback
        self.activation = activation
        self.key = key
        self.is_transient = is_transient
        """Whether checkpoints and saves leave it out."""
        self.queue = self.home_queue = home_queue
        self.deadline = 0.0
        self.sequence_number: int | None = None
        """That of its live item in `queue.heap`; `None` once it has fired or been cancelled."""
        self.real_time_handle: asyncio.TimerHandle | None = None

    @property
    def remaining_seconds(self) -> float:
        return max(0.0, self.deadline - self.queue.time)

    def fire(self) -> None:
        callback = self.callback
        self.cancel()
        if callback is not None and not self.home_queue.is_closed:
            callback()

    def cancel(self) -> None:
        self.callback = self.sequence_number = None
        self.cancel_real_time_call()

    def cancel_real_time_call(self) -> None:
        if self.real_time_handle is not None:
            self.real_time_handle.cancel()
            self.real_time_handle = None


class Timer:
    """The handle that `Scene.call_later` returns."""

    __slots__ = ("_call",)

    def __init__(self, call: ScheduledCall) -> None:
        self._call = call

    def cancel(self) -> None:
        """Keep the callback from running. This does nothing if it has run already."""
        self._call.cancel()


def create_ended_timer() -> Timer:
    call = ScheduledCall(int, None, TimerQueue(ScheduledCall.fire))  # type: ignore[arg-type]
    call.cancel()
    return Timer(call)


def get_scheduled_call(timer: Timer) -> ScheduledCall:
    return timer._call  # noqa: SLF001


def is_pending_transient(timer: Timer) -> bool:
    """Return whether `timer` is transient, and is yet to fire."""
    call = get_scheduled_call(timer)
    return call.is_transient and call.sequence_number is not None


class TimerQueueState(NamedTuple):
    """The time of a queue, and its pending calls that are not transient."""

    time: float = 0.0
    calls: Sequence[tuple[ScheduledCall, Callable[[], object] | None, float, int]] = ()
    """Each with its callback, deadline and sequence number, earliest first."""


class TimerQueue:
    """A heap of scheduled calls, so that those not yet due cost nothing."""

    __slots__ = (
        "_compact_at",
        "_due",
        "_fire_call",
        "_real_time_scheduler",
        "heap",
        "is_closed",
        "time",
    )

    def __init__(self, fire_call: Callable[[ScheduledCall], object]) -> None:
        self.heap: list[tuple[float, int, ScheduledCall]] = []
        self.time = 0.0
        self.is_closed = False
        self._fire_call = fire_call
        self._real_time_scheduler: RealTimeScheduler | None = None
        self._compact_at = 0
        self._due: Sequence[tuple[float, int, ScheduledCall]] = ()
        """The items that the running `update` has removed from `heap`."""

    def schedule_call(self, call: ScheduledCall, seconds: float) -> None:
        if not seconds >= 0:
            raise ValueError(f"call_later() or sleep(): seconds must be 0 or more, got {seconds!r}")
        if len(self.heap) > self._compact_at:
            self.heap = sorted(item for item in self.heap if item[1] == item[2].sequence_number)
            self._compact_at = 2 * len(self.heap) + 16
        call.queue, call.deadline = self, self.time + seconds
        call.sequence_number = next(_sequence_numbers)
        heapq.heappush(self.heap, (call.deadline - _TOLERANCE_SECONDS, call.sequence_number, call))
        self._schedule_real_time_call(call)

    def transfer_call(self, call: ScheduledCall) -> None:
        """Move `call` to this queue, with its remaining time, unless it has ended."""
        if call.sequence_number is not None:
            self.schedule_call(call, call.remaining_seconds)

    def update(self, dt: float) -> None:
        """Advance by `dt` seconds, and fire the calls that are due, earliest first."""
        self.time += dt
        heap = self.heap
        if heap and heap[0][0] <= self.time:
            due = []  # removed first, so that a call scheduled by one of them waits a frame
            while heap and heap[0][0] <= self.time:
                due.append(heapq.heappop(heap))
            self._due = due
            for _, sequence_number, call in due:
                if sequence_number == call.sequence_number:
                    self._fire_call(call)
            self._due = ()

    def capture_state(self) -> TimerQueueState:
        calls = [
            (call, call.callback, call.deadline, number)
            for _, number, call in sorted((*self._due, *self.heap))
            if number == call.sequence_number and not call.is_transient
        ]
        return TimerQueueState(self.time, calls)

    def restore_state(self, state: TimerQueueState) -> None:
        """Replace the pending calls by those of `state`. Transient calls keep their delays."""
        transient_delays = {}
        for call in self.get_pending_calls():
            if call.is_transient:
                transient_delays[call] = call.remaining_seconds
            else:
                call.cancel()
        self.time, self.heap = state.time, []
        for call, callback, deadline, number in state.calls:
            call.callback, call.deadline, call.sequence_number = callback, deadline, number
            call.queue = call.home_queue = self
            self.heap.append((deadline - _TOLERANCE_SECONDS, number, call))
        for call, delay in transient_delays.items():
            self.schedule_call(call, delay)

    def get_pending_calls(self) -> list[ScheduledCall]:
        """Return the calls that are yet to fire, earliest first."""
        return [call for _, number, call in sorted(self.heap) if number == call.sequence_number]

    def set_real_time_scheduler(self, scheduler: RealTimeScheduler | None) -> None:
        """Also fire each call once its delay has passed in real time; with `None`, stop that."""
        if (scheduler is None) != (self._real_time_scheduler is None):
            self._real_time_scheduler = scheduler
            for call in self.get_pending_calls():
                self._schedule_real_time_call(call)

    def close(self) -> None:
        """Return the calls of other queues to those, and cancel the rest."""
        self.is_closed = True
        for call in self.get_pending_calls():
            if call.home_queue.is_closed:
                call.cancel()
            else:
                call.home_queue.transfer_call(call)
        self.heap, self._real_time_scheduler = [], None

    def _schedule_real_time_call(self, call: ScheduledCall) -> None:
        call.cancel_real_time_call()
        if self._real_time_scheduler is not None:
            call.real_time_handle = self._real_time_scheduler(call.remaining_seconds, call)
