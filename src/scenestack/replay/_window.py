"""`WindowPlayer`: the replay that a host runs, with keys and a progress bar."""

import logging
import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Unpack

from scenestack._core import SceneStack
from scenestack.driver import Inputs, Options, Painter
from scenestack.replay._bar import BarContents, BarLayout
from scenestack.replay._json_values import ENCODING_ERRORS, encode_value
from scenestack.replay._player import Player
from scenestack.snapshot import SnapshotError

_SPEEDS = 0.125, 0.25, 0.5, 1, 2, 4, 8, 16
_SEEK_SECONDS = 5
_END_MARGIN_SECONDS = 1
_REPEAT_DELAY_SECONDS = 0.35
"""How long a step key must be held until it steps in each frame."""
_MAX_INITIAL_UPDATES = 8

logger = logging.getLogger("scenestack")


class WindowPlayer(Player):
    """A `Player` that live input controls.

    Args:
        take_over_tick: If given, the first frame seeks there, past any difference, and takes over.
    """

    def __init__(
        self,
        stack: SceneStack[Any],
        path: str | os.PathLike[str],
        inputs: Inputs,
        take_over_tick: int | None,
        **options: Unpack[Options],
    ) -> None:
        if not isinstance(take_over_tick, int | None):
            raise TypeError(f"replay_until must be a number of updates, got {take_over_tick!r}")
        super().__init__(stack, path, inputs, strict=take_over_tick is None, **options)
        self.is_paused = False
        self.speed: float = 1
        self.keeps_checkpoints = take_over_tick is None
        self._take_over_tick = take_over_tick
        self._host_inputs = inputs
        self._commands: deque[Callable[[], object]] = deque()
        """Run between ticks, since a host may send events from inside its own event handlers."""
        self._held_step: tuple[str, float] | None = None
        """A step key that is down, and for how many seconds it has been."""
        self._due_frames = 0.0
        self._stops_at_end = False
        """Set by the first command: a developer who is inspecting the replay keeps the window."""
        self._is_bar_visible = True
        self._error_text = ""
        self._layout: BarLayout | None = None
        self._window_height = 0
        self._renderer.overlay = self._draw_bar

    @property
    def wants_draw(self) -> bool:
        return not self.is_live or super().wants_draw

    def take_over(self) -> None:
        self._renderer.overlay = None
        self._commands.clear()
        super().take_over()

    def advance(self, elapsed: float, poll: Callable[[], object] | None = None) -> None:
        if (tick := self._take_over_tick) is not None:
            self._take_over_tick = None
            self.seek(tick)
            self.take_over()
        if self._held_step is not None:
            key_name, seconds = self._held_step
            self._held_step = key_name, seconds + elapsed
            if seconds >= _REPEAT_DELAY_SECONDS and not self._commands and not self.is_live:
                self._commands.append(partial(self._run_key_command, key_name))
        super().advance(elapsed, poll)
        if not self.is_live and (self.is_paused or self.speed != 1):  # The clock's would jitter.
            is_slow = self.speed < 1 and not self.is_paused
            self.stack.alpha = self.clock.alpha = self._due_frames if is_slow else 1.0

    def step(self, dt: float) -> None:
        """Run the commands, and then as many recorded frames as one frame at `speed` has."""
        while self._commands and not self._has_quit:
            self._stops_at_end, self._error_text = True, ""
            self._commands.popleft()()
        if self.is_live:
            super().step(dt)
        elif not self.is_paused:
            self._due_frames += self.speed
        while self._due_frames >= 1 and self.running and not self.is_live:
            self._due_frames -= 1
            if self._stops_at_end and self.tick >= self.tick_count - 1:
                self.is_paused, self._due_frames = True, 0
            else:
                super().step(dt)
                self._play_initial_updates()

    def _play_initial_updates(self) -> None:
        """Play on until each scene has had an update, as the recorded frame did before its draw."""
        for _ in range(_MAX_INITIAL_UPDATES):
            is_at_end = self._stops_at_end and self.tick >= self.tick_count - 1
            if is_at_end or not (self.running and self._tracker.needs_full_update()):
                break
            super().step(self._dt)
        self.update_new_scenes(self._dt)

    def _run_initial_updates(self, poll: Callable[[], object] | None) -> None:
        if self.is_live:
            super()._run_initial_updates(poll)
        else:
            self._play_initial_updates()

    # Controls

    def send(self, event: Any) -> bool:
        if self.is_live or self._is_posted_by_game(event):
            return super().send(event)
        inputs = self._host_inputs
        match inputs.role(event):
            case ("press", ("mouse", 1, *_)) if (position := inputs.position(event)) is not None:
                self._handle_click(*position)
            case ("press", key) if (key_name := inputs.control_keys.get(key)) is not None:
                self._commands.append(partial(self._run_key_command, key_name))
                self._held_step = (key_name, 0.0) if key_name in ("comma", "period") else None
            case ("release", _):
                self._held_step = None
        return super().send(event)

    def set_focused(self, focused: bool) -> None:
        self._held_step = None
        super().set_focused(focused)

    def _is_posted_by_game(self, event: Any) -> bool:
        """Return whether `event` is a press that the recording has next, having been posted too."""
        role, reader = self._host_inputs.role(event), self._reader
        if role is None or role[0] != "press" or self._host_inputs.posted_kind(event) is None:
            return False
        state = reader.capture_state()
        with suppress(*ENCODING_ERRORS):
            data = encode_value(self._host_inputs.encode(event))
            try:
                while reader.next_line is not None and reader.next_line.tick <= self.tick:
                    if reader.take_line().input == data:
                        return True
            finally:
                reader.restore_state(state)
        return False

    def _handle_click(self, x: float, y: float) -> None:
        y = self._window_height - y if self._host_inputs.is_y_up else y
        if self._is_bar_visible and self._layout is not None and y >= self._layout.top:
            tick = round(self._layout.get_fraction(x) * self.tick_count)
            self._commands.append(partial(self._seek_frame, tick))

    def _run_key_command(self, key_name: str) -> None:
        ticks_per_second = round(self.clock.rate or 60)
        match key_name:
            case "space":
                self.is_paused = not self.is_paused
                self._stops_at_end = self.tick < self.tick_count - 1
            case "period":
                self.is_paused, self._due_frames = True, 1
            case "comma":
                self.is_paused = True
                self._seek_frame(self.tick - 1)
            case "left" | "right":
                direction = 1 if key_name == "right" else -1
                self._seek_frame(self.tick + direction * _SEEK_SECONDS * ticks_per_second)
            case "up" | "down":
                index = _SPEEDS.index(self.speed) + (1 if key_name == "up" else -1)
                self.speed = _SPEEDS[min(max(index, 0), len(_SPEEDS) - 1)]
            case "home":
                self._seek_frame(0)
            case "end":
                self.is_paused = True
                self._seek_frame(self.tick_count - _END_MARGIN_SECONDS * ticks_per_second)
            case "enter":
                self.take_over()
            case "tab":
                self._is_bar_visible = not self._is_bar_visible

    def _seek_frame(self, tick: int) -> None:
        """Seek to a tick that the recorded run drew: `tick` or, going back, the one before."""
        tick, start_tick = max(0, min(tick, self.tick_count - 1)), self.tick
        try:
            self.seek(tick)
            for _ in range(_MAX_INITIAL_UPDATES):
                if 0 < self.tick < start_tick and self._tracker.needs_full_update():
                    self.seek(self.tick - 1)
        except SnapshotError as error:
            self._error_text = str(error)
            logger.warning("%s", error)
        self._play_initial_updates()

    def _draw_bar(self, target: Any, painter: Painter) -> None:
        if not self._is_bar_visible or (size := painter.get_size(target)) is None:
            return
        tick_count, rate = max(1, self.tick_count), self.clock.rate or 60
        times = (f"{int(x / rate) // 60}:{int(x / rate) % 60:02}" for x in (self.tick, tick_count))
        parts = (
            "Paused" if self.is_paused else "Playing",
            f"{self.speed:g}x",
            " / ".join(times),
            f"tick {self.tick} / {self.tick_count}",
            self.stack.ids[-1] if self.stack.ids else "",
        )
        marks = (tick / tick_count for tick in self._index.change_ticks if tick)
        error_text = self._error_text or (f"Ends with {self.crash}" if self.crash else "")
        contents = BarContents(
            "    ".join(parts), error_text, min(1, self.tick / tick_count), marks, bool(self.crash)
        )
        self._layout, self._window_height = BarLayout(size, contents), size[1]
        painter.draw_overlay(target, self._layout.boxes, self._layout.labels)
