"""`Recorder`: a driver that writes each of its calls to a file."""

import logging
import os
import random
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import perf_counter
from typing import Any, Unpack

import msgspec

from scenestack import _disk as disk
from scenestack._core import PlannedStep, Request, Result, SceneStack, StackNode, get_root_node
from scenestack._route_coverage import get_request_route
from scenestack.driver import Driver, Inputs, Options, Painter
from scenestack.driver._rewind.history import History, Position, Target
from scenestack.driver._scheduling import RepeatablePolicy, get_step_path
from scenestack.replay._digests import compute_digests
from scenestack.replay._disks import RecordingDisk
from scenestack.replay._format import (
    FORMAT,
    MAX_LINE_BYTES,
    MAX_TICKS_BETWEEN_LINES,
    VERSION,
    Header,
    Line,
    RecordingError,
    Rewind,
    format_error,
    format_steps,
)
from scenestack.replay._json_values import ENCODING_ERRORS, RAISED, encode_lost_value, encode_value

_DIGEST_SHARE = 0.01
"""Of the time played."""
_MIN_DIGEST_INTERVAL, _MAX_DIGEST_INTERVAL = 0.25, 5.0
_DIGEST_SHARE_OF_UPDATES = 0.1
"""A headless replay is little but updates and digests, so slow digests also wait for this."""
_MAX_WAIT_FOR_UPDATES = 2.0

logger = logging.getLogger("scenestack")


class _LineWriter:
    """The file of a recording. Any thread may write to it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.tick = self.last_line_tick = 0
        self._lock = threading.RLock()
        self._file = open(path, "wb", buffering=0)  # noqa: SIM115

    @property
    def is_closed(self) -> bool:
        return self._file.closed

    def write_line(self, **keys: Any) -> None:
        with self._lock:  # so that no line with a later tick is written first
            self.write_struct(Line(tick := self.tick, **keys))
            self.last_line_tick = tick

    def write_struct(self, struct: Header | Line) -> None:
        if self._file.closed:
            return
        data = msgspec.json.encode(struct) + b"\n"
        if len(data) > MAX_LINE_BYTES:
            raise ValueError(f"a line is over the limit of {MAX_LINE_BYTES >> 20} MiB")
        try:
            self._file.write(data)
        except OSError as error:  # The game matters more than its recording.
            logger.warning("recording stopped at tick %d: %s", self.tick, error.strerror)
            self.close()

    def close(self, **last_keys: Any) -> None:
        """Close the file, after a last line with `last_keys` if there are any."""
        with self._lock, suppress(OSError):
            if last_keys:
                self.write_line(**last_keys)
            self._file.close()


class _RecordingPolicy(RepeatablePolicy):
    def __init__(self, root: StackNode, write_line: Callable[..., None]) -> None:
        super().__init__(root)
        self.pass_count = 0
        self._write_line = write_line

    def is_pass_skipped(self, is_over_budget: bool) -> bool:
        self.pass_count += 1
        if is_over_budget:
            self._write_line(cut=self.pass_count)
        return is_over_budget

    def should_count_sleeps(self, step: PlannedStep, is_saving: bool) -> bool:
        if is_saving:
            self._write_line(saving=get_step_path(step))
        return is_saving


class _RecordingHistory(History):
    def __init__(self, rewind_seconds: float, writer: _LineWriter) -> None:
        super().__init__(rewind_seconds)
        self._writer = writer

    def record_rewind(self, position: Position | None, target: Target) -> None:
        rewind = Rewind(
            position, target.segment.position, target.operation_count, target.split_index
        )
        self._writer.write_line(rewind=rewind)

    def stop_recording(self) -> None:
        if not self._writer.is_closed:
            logger.warning("recording stopped at tick %d, by a step back", self._writer.tick)
            self._writer.close(end="before update")


class Recorder(Driver):
    """A `Driver` that seeds `random` and records to `path`.

    Each line is written before what it describes is done, so a crash loses nothing.

    Args:
        stack: The main stack. It must not have had an update yet.
        path: The file to write. An existing one is overwritten.
        inputs: As for `Driver`.
        **options: As for `Driver`.

    Raises:
        RecordingError: `path` cannot be written, or `stack` is in mid-play.
    """

    def __init__(
        self,
        stack: SceneStack[Any],
        path: str | os.PathLike[str],
        inputs: Inputs | None = None,
        **options: Unpack[Options],
    ) -> None:
        if (root := get_root_node(stack)).time and (root.entries.activations or stack.busy):
            raise RecordingError(
                f"cannot record to {path}: the stack ({stack.dump()}) has been played for "
                f"{root.time:g} s, and a replay could not reach that state; record from the start"
            )
        self._mount: disk.Mount | None = None
        super().__init__(stack, inputs, **options)
        try:
            self._writer = _LineWriter(path)
        except OSError as error:
            self.detach()
            raise RecordingError(f"cannot record to {path}: {error.strerror}") from error
        self._dt: float | None = None
        self._has_lost_value = False
        self._seconds_since_digests = _MAX_DIGEST_INTERVAL
        self._digest_duration = self._update_duration = 0.0
        """How long the last digests took, and all updates since."""

        seed, rewind_seconds = int.from_bytes(os.urandom(4)), options.get("rewind_seconds")
        random.seed(seed)
        settings = self.clock.rate, self._pause_in_background, stack.dump(), rewind_seconds
        self._writer.write_struct(Header(FORMAT, VERSION, self._inputs.name, seed, *settings))
        root.tree.tasks.policy = self._policy = _RecordingPolicy(root, self._write_line)
        if self.rewinder is not None and rewind_seconds is not None:
            self.rewinder.history = _RecordingHistory(rewind_seconds, self._writer)
        self.override_polling()
        self._disk = RecordingDisk(self._writer.write_line)
        self._mount = disk.Mount(self._disk)

    def send(self, event: Any) -> bool:
        try:
            self._write_line(input=encode_value(self._inputs.encode(event)))
        except ENCODING_ERRORS as error:
            if (posted_kind := self._inputs.posted_kind(event)) is not None:
                self._write_line(posted=posted_kind)
            else:
                self._write_line(input=self._report_lost_value(error))
        return self._record_errors(super().send, event)

    def set_focused(self, focused: bool) -> None:
        self._write_line(focused=focused)
        self._record_errors(super().set_focused, focused)

    def set_minimised(self, minimised: bool) -> None:
        self._write_line(minimised=minimised)
        self._record_errors(super().set_minimised, minimised)

    def resize(self, size: tuple[int, int]) -> None:
        if size != self.stack.size:
            self._write_line(size=size)
            self._record_errors(super().resize, size)

    def request_close(self) -> None:
        self._write_line(close=True)
        self._record_errors(super().request_close)

    def complete_change(self, path: str, timeout: float) -> bool:
        self._write_line(landed=True, stack=path)
        return self._record_errors(super().complete_change, path, timeout)

    def step(self, dt: float) -> None:
        if not self.running:
            return
        writer = self._writer
        if dt != self._dt:
            self._dt = dt
            writer.write_line(dt=dt)
        elif writer.tick - writer.last_line_tick >= MAX_TICKS_BETWEEN_LINES:
            writer.write_line()
        self._policy.pass_count = 0
        self._complete_due_changes()
        try:
            start_time = perf_counter()
            self._record_errors(super().step, dt)
            self._update_duration += perf_counter() - start_time
            self._seconds_since_digests += dt
            if self._are_digests_due():
                self._write_digests()
        finally:
            writer.tick += 1

    def update_new_scenes(self, dt: float) -> None:
        self._write_line(newcomers=True)
        self._record_errors(super().update_new_scenes, self._dt or dt)

    def draw(self, target: Any, painter: Painter | None = None) -> None:
        self._disk.is_drawing = True
        try:
            super().draw(target, painter)
        finally:
            self._disk.is_drawing = False

    def detach(self) -> None:
        super().detach()
        if self._mount is not None:
            self._mount.close()

    def _write_line(self, **keys: Any) -> None:
        if not self._is_rewinding:  # The replay will re-simulate too.
            self._writer.write_line(**keys)

    def _record_errors[T](self, function: Callable[..., T], *args: object) -> T:
        try:
            return function(*args)
        except Exception as error:
            self._write_line(raised=format_error(error))
            raise

    def _produce_value[T](self, key: str, function: Callable[[], T]) -> T:
        if self._disk.is_drawing:
            return function()
        try:
            value = function()
        except Exception:
            self._writer.write_line(value=(key, RAISED))
            raise
        try:
            self._writer.write_line(value=(key, encode_value(value, allows_tags=True)))
        except ENCODING_ERRORS as error:
            self._writer.write_line(value=(key, self._report_lost_value(error)))
        return value

    def _report_lost_value(self, error: Exception) -> Any:
        """Log the first `error` of encoding, and return what to store in place of the value."""
        if not self._has_lost_value:
            logger.warning(
                "the recording will not replay past tick %d: %s", self._writer.tick, error
            )
        self._has_lost_value = True
        return encode_lost_value(error)

    def _are_digests_due(self) -> bool:
        interval = self._digest_duration / _DIGEST_SHARE
        if self._digest_duration > self._update_duration * _DIGEST_SHARE_OF_UPDATES:
            interval = max(interval, _MAX_WAIT_FOR_UPDATES)
        interval = min(max(interval, _MIN_DIGEST_INTERVAL), _MAX_DIGEST_INTERVAL)
        return self._seconds_since_digests >= interval

    def _write_digests(self) -> None:
        start_time = perf_counter()
        if keys := self._compute_digest_keys():
            self._write_line(**keys)
            self._digest_duration = perf_counter() - start_time
            self._seconds_since_digests = self._update_duration = 0.0

    def _compute_digest_keys(self) -> dict[str, Any]:
        if self._writer.is_closed or not (
            digests := compute_digests(self._root, includes_fields=True)
        ):
            return {}
        return {"digests": digests.checksums, "fields": digests.pack_fields() or None}

    def _observe_result(
        self, node: StackNode, request: Request, result: Result, steps: Sequence[PlannedStep]
    ) -> None:
        route = get_request_route(node, request, result, steps)
        self._write_line(steps=format_steps(result, steps), stack=node.path, route=route)
        super()._observe_result(node, request, result, steps)

    def _stop_frames(self, error: BaseException | None) -> None:
        super()._stop_frames(error)
        crash = format_error(error) if isinstance(error, Exception) else None
        keys = self._compute_digest_keys() if error is None else {}
        self._writer.close(end="before update", crash=crash, **keys)
