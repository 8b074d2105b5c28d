"""`Playback`: a driver that takes its calls from a recording, forwards only."""

import logging
import os
import random
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Unpack

from msgspec import UNSET

from scenestack import _disk as disk
from scenestack._core import PlannedStep, Request, Result, SceneStack, StackNode
from scenestack.driver import Driver, Inputs, Options, Painter
from scenestack.driver._rewind.history import History
from scenestack.driver._scheduling import (
    MAX_PASSES,
    TASK_TIMEOUT_SECONDS,
    RepeatablePolicy,
    get_step_path,
)
from scenestack.replay._comparison import Comparison, Diverged
from scenestack.replay._digests import RANDOM_DIGEST_NAME
from scenestack.replay._disks import ReplayDisk
from scenestack.replay._format import Line, RecordingError, RecordingReader, format_steps
from scenestack.replay._format1 import Format1Inputs
from scenestack.replay._history import ReplayHistory
from scenestack.replay._json_values import (
    DECODING_ERRORS,
    ENCODING_ERRORS,
    RAISED,
    decode_value,
    encode_value,
)
from scenestack.replay._recording import RecordingIndex

_POSTED_EVENT_TIMEOUT_SECONDS = 5.0
"""How long to wait for a thread or a timer to post an event that the recording could not hold."""

logger = logging.getLogger("scenestack")


class _ReplayPolicy(RepeatablePolicy):
    """Repeats the decisions of one recorded tick."""

    def __init__(self, root: StackNode) -> None:
        super().__init__(root, skips_sleeps=True)
        self.pass_count = 0
        self.lines: Sequence[Line] = ()
        """Those of the tick, during its update."""

    def is_pass_skipped(self, is_over_budget: bool) -> bool:
        self.pass_count = count = self.pass_count + 1
        return count > MAX_PASSES or any(line.cut == count for line in self.lines)

    def should_count_sleeps(self, step: PlannedStep, is_saving: bool) -> bool:
        return any(line.saving == get_step_path(step) for line in self.lines)

    def iter_due_changes(self) -> Iterator[StackNode]:
        return iter(())


class Playback(Driver):
    """The base of `Player`. Until `take_over`, it ignores live input, except the close button."""

    def __init__(
        self,
        stack: SceneStack[Any],
        path: str | os.PathLike[str],
        inputs: Inputs | None = None,
        *,
        strict: bool = True,
        **options: Unpack[Options],
    ) -> None:
        inputs = inputs or Inputs()
        self.disk = ReplayDisk()
        """Its `files` are what the game has written."""
        self._index = index = RecordingIndex(path, self.disk)
        header = index.header
        if header.inputs != inputs.name:
            raise RecordingError(
                f"cannot replay {path}: it holds {header.inputs} input, not {inputs.name}"
            )
        if header.stack != stack.dump():
            raise Diverged(0, f"the stack {header.stack!r}", repr(stack.dump()))
        options["rate"], options["pause_in_background"] = header.rate, header.pause_in_background
        self._rewind_seconds = header.rewind_seconds or options.get("rewind_seconds")
        options["rewind_seconds"] = self._rewind_seconds
        super().__init__(stack, inputs if header.version > 1 else Format1Inputs(inputs), **options)
        self.tick = 0
        """How many updates have been played."""
        self.tick_count = index.tick_count
        """How many updates the recording has."""
        self.crash = index.last_line.crash
        """The exception with which the recording ended, as text, if it did."""
        self.is_live = False
        """Whether `take_over` has been called."""
        self._path = path
        self._reader = RecordingReader(path)
        self._comparison = Comparison(self._root, strict)
        self._history = ReplayHistory(index.rewinds)
        self._dt = self.clock.dt
        self._tick_lines: list[Line] = []
        """The lines of this tick that have been applied. An exception may interrupt a tick."""
        self._value_counts: Counter[str] = Counter()
        self._posted_events: defaultdict[str, deque[Any]] = defaultdict(deque)
        self._real_size: tuple[int, int] | None = None

        self._effect_player.can_block = header.version > 1
        self.override_polling()
        if self.rewinder is not None:
            self.rewinder.history = self._history
        if header.version == 1:  # It holds no files, so the game reads its own.
            self.disk.base_disk = disk.get_current_disk()
        self._mount = disk.Mount(self.disk)
        random.seed(header.seed)
        self._root.tree.tasks.policy = self._policy = _ReplayPolicy(self._root)
        if (line := self._reader.next_line) and line.size is not None and line.tick == 0:
            self._apply_line(self._reader.take_line())  # The first `on_enter` may need it.

    @property
    def compared(self) -> str:
        """What has been checked against the recording so far, in words."""
        return self._comparison.format_summary()

    def take_over(self) -> None:
        """End the replay at this tick, and play on with live input. Saves stay in memory."""
        if self.is_live:
            return
        self.is_live, self.disk.follows_recording = True, False
        self._root.tree.tasks.policy = RepeatablePolicy(self._root)
        if self.rewinder is not None and self._rewind_seconds is not None:
            self.rewinder.history = History(self._rewind_seconds)
        self.set_focused(True)
        self._router.release_all_input()
        if self._real_size is not None:
            self.resize(self._real_size)

    # Live input

    def send(self, event: Any) -> bool:
        if self.is_live:
            return super().send(event)
        self._keep_posted_events([event])
        return False

    def set_focused(self, focused: bool) -> None:
        if self.is_live:
            super().set_focused(focused)

    def set_minimised(self, minimised: bool) -> None:
        if self.is_live:
            super().set_minimised(minimised)

    def resize(self, size: tuple[int, int]) -> None:
        self._real_size = size
        if self.is_live:
            super().resize(size)

    def request_close(self) -> None:
        if self.is_live:
            super().request_close()
            return
        # A game that posts its own close event posts it again, and the recording has that one.
        margin = self.clock.max_steps + 1
        self._has_quit |= all(abs(tick - self.tick) > margin for tick in self._index.close_ticks)

    # Frames

    def step(self, dt: float) -> None:
        if self.is_live:
            self._complete_due_changes()
            super().step(dt)
        elif not self._has_quit:
            self._play_tick()

    def update_new_scenes(self, dt: float) -> None:
        """Run that update now if the recording has it next, since it is due before a draw."""
        line = self._reader.next_line
        if self.is_live:
            super().update_new_scenes(dt)
        elif line is not None and line.tick == self.tick and line.newcomers:
            self._apply_line(self._reader.take_line())

    def draw(self, target: Any, painter: Painter | None = None) -> None:
        self.disk.is_drawing = True
        try:
            super().draw(target, painter)
        finally:
            self.disk.is_drawing = False

    def _play_until(self, end_tick: int) -> None:
        """Play at full speed, past the exceptions that the recorded program caught."""
        while self.tick < end_tick and self.running:
            tick = self.tick
            try:
                self._keep_posted_events(self._inputs.take_posted())
                self._play_tick()
                self._play_empty_ticks(end_tick)
            except Exception as error:
                if not self._index.was_caught(tick, error):
                    raise

    def _play_empty_ticks(self, end_tick: int) -> None:
        """Play the ticks up to the next line. Most have none, and need only their `update`."""
        line, policy, steps = self._reader.next_line, self._policy, self._comparison.steps
        end_tick = min(end_tick, self._index.end_tick if line is None else line.tick)
        step, dt = super().step, self._dt
        while self.tick < end_tick and not self._has_quit:
            policy.pass_count = 0
            try:
                step(dt)
            finally:
                self.tick += 1
            if steps:
                self._comparison.compare_steps(self.tick - 1, [], self._is_truncated(self.tick - 1))
                return

    def _play_tick(self) -> None:
        reader, policy, comparison, tick = self._reader, self._policy, self._comparison, self.tick
        lines = self._tick_lines
        while (line := reader.next_line) is not None and line.tick == tick:
            lines.append(line)
            self._apply_line(reader.take_line())
        self._tick_lines, policy.pass_count = [], 0
        policy.lines = lines
        try:
            if tick < self.tick_count:
                super().step(self._dt)
        except BaseException:
            comparison.steps = []
            raise
        finally:
            policy.lines = ()
            self._has_quit |= tick >= self._index.end_tick
            self.tick += 1
        recorded_steps = [step for line in lines for step in line.steps or ()]
        if recorded_steps or comparison.steps:
            comparison.compare_steps(tick, recorded_steps, self._is_truncated(tick))
        if not self.running and reader.next_line is not None and reader.next_line.end:
            lines.append(reader.next_line)
        for line in lines:
            if line.digests is not None:
                comparison.compare_digests(tick, line)

    def _is_truncated(self, tick: int) -> bool:
        return self._index.last_line.end is None and tick >= self._index.last_line.tick

    def _apply_line(self, line: Line) -> None:
        if line.input is not UNSET:
            super().send(self._decode("input", line.input, self._inputs.decode))
        if line.posted is not None and (event := self._wait_for_posted_event(line.posted)):
            super().send(event)
        if line.focused is not None:
            super().set_focused(line.focused)
        if line.minimised is not None:
            super().set_minimised(line.minimised)
        if line.size is not None:
            super().resize(line.size)
        if line.close:
            super().request_close()
        if line.dt is not None:
            self._dt = line.dt
        if line.newcomers:
            super().update_new_scenes(self._dt)
        if line.landed and not self.complete_change(line.stack, TASK_TIMEOUT_SECONDS):
            is_pending = any(x.path == line.stack for x in self._root.tree.get_changes().values())
            replayed = "tasks that have not ended" if is_pending else "no pending change"
            self._report_difference("the end of an asynchronous change", replayed)
        if line.rewind is not None and line.rewind.after is None:
            target = self._history.find_recorded_target(line.rewind)
            if self.rewinder is None or not self.rewinder.rewind_to(target):
                self._report_difference("a rewind", "no checkpoint")

    def _decode(self, label: str, data: Any, convert: Callable[[Any], Any] = lambda x: x) -> Any:
        try:
            return convert(decode_value(data))
        except DECODING_ERRORS as error:
            raise RecordingError(
                f"cannot replay {self._path}: the {label} at tick {self.tick}: {error}"
            ) from None

    def _report_difference(self, recorded: str, replayed: str) -> None:
        self._comparison.report_difference(Diverged(self.tick, recorded, replayed))

    def _keep_posted_events(self, events: list[Any]) -> None:
        """Keep those `events` that the recording could not hold. It has the others itself."""
        for event in events:
            if (posted_kind := self._inputs.posted_kind(event)) is not None:
                try:
                    encode_value(self._inputs.encode(event))
                except ENCODING_ERRORS:
                    self._posted_events[posted_kind].append(event)

    def _wait_for_posted_event(self, posted_kind: str) -> Any:
        has_differed = self._comparison.first_difference is not None
        deadline = time.monotonic() + (0 if has_differed else _POSTED_EVENT_TIMEOUT_SECONDS)
        while True:
            self._keep_posted_events(self._inputs.take_posted())
            if self._posted_events[posted_kind]:
                return self._posted_events[posted_kind].popleft()
            if time.monotonic() >= deadline:
                self._report_difference(f"a {posted_kind} event that the game posted", "none")
                return None
            time.sleep(0.001)

    # Calls from the stack

    def _produce_value[T](self, key: str, function: Callable[[], T]) -> T:
        if self.disk.is_drawing or not self.disk.follows_recording:
            return function()
        values, index = self._index.values[key], self._value_counts[key]
        self._value_counts[key] += 1
        if index >= len(values) and self._index.header.version > 2 and not self._has_quit:
            self._report_difference(f"no further value of {key}", "a call of record_value")
        if index >= len(values) or values[index] == RAISED:
            return function()
        value: T = self._decode(f"value of {key}", values[index])
        return value

    def _observe_result(
        self, node: StackNode, request: Request, result: Result, steps: Sequence[PlannedStep]
    ) -> None:
        if self.disk.follows_recording and not self._is_rewinding:
            self._comparison.steps += format_steps(result, steps)
        super()._observe_result(node, request, result, steps)

    # Shutdown

    def detach(self) -> None:
        super().detach()
        self._mount.close()
        self._reader.close()

    def _stop_frames(self, error: BaseException | None) -> None:
        super()._stop_frames(error)
        if error is not None or self.is_live:
            return
        if self.crash is not None and self.tick > self._index.end_tick:
            logger.warning("the recording ended with %s, and the replay did not", self.crash)
        comparison = self._comparison
        if comparison.compared_names <= {RANDOM_DIGEST_NAME} and not comparison.first_difference:
            logger.warning("the replay compared %s", self.compared)
