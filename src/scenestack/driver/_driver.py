"""`Driver`: the frame loop that all hosts share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypedDict

from scenestack._core import (
    CheckpointRequest,
    PlannedStep,
    Refused,
    Request,
    RestoreRequest,
    Result,
    Scene,
    SceneStack,
    SchedulingPolicy,
    StackListener,
    StackNode,
    get_input_state,
    get_root_node,
    get_scene_id,
)
from scenestack.clock import Clock
from scenestack.driver._close_confirmation import CloseConfirmation
from scenestack.driver._deliveries import call_receivers
from scenestack.driver._effect_player import EffectPlayer
from scenestack.driver._inputs import Inputs, PolledState, PollingOverride
from scenestack.driver._inspector import Inspector
from scenestack.driver._renderer import Painter, Renderer
from scenestack.driver._router import EventRouter, RouterState
from scenestack.driver._scheduling import (
    TASK_TIMEOUT_SECONDS,
    OperationType,
    RepeatablePolicy,
    complete_stack_change,
)
from scenestack.driver._update_tracker import UpdateTracker
from scenestack.effects import Effect

if TYPE_CHECKING:  # They import the snapshot package, which most games never need.
    from scenestack.driver._rewind.checkpoints import DriverCheckpoint
    from scenestack.driver._rewind.rewinder import Rewinder

_MAX_INITIAL_UPDATES = 8
"""Extra updates in one frame for scenes that have just entered, each of which may enter another."""
_CLAMPED_FRAME_COUNT = 2
"""The time that a slow hook or a suspension took is measured up to one frame later."""
_DEFAULT_FRAME_SECONDS = 1 / 60
_NULL_PAINTER = Painter()


class Options(TypedDict, total=False):
    """The keyword arguments of `Driver`, which every host accepts."""

    rate: float | None
    effect: Effect | None
    inspector: bool
    on_close: Callable[[SceneStack[Any]], object] | None
    pause_in_background: bool
    layers: Iterable[type[Scene[Any]] | Scene[Any]]
    rewind_seconds: float | None


class _DriverState(NamedTuple):
    """A driver's part of a checkpoint."""

    router: RouterState
    tracker: Any
    effect_player: Any
    pending_layers: list[Any]
    polled_seconds: float | None
    polled_events: list[Any]
    polling_override: Any
    close_confirmation: Any
    window: tuple[bool, bool]


class Driver(StackListener):
    """Runs a stack's frames. While `running`, send the events, then call `advance` and `draw`.

    Leaving `with driver:` shuts the stack down, as leaving `with stack:` does.

    Args:
        stack: The main stack.
        inputs: Classifies the engine's events. By default they are passed on unclassified.
        rate: Updates per second, or `None` for one update of variable length per frame.
        effect: The effect of scenes that have no `scene_effect`.
        inspector: Whether `toggle_inspector` opens a panel.
        on_close: Called with `stack` by `request_close`. The game quits if it returns `True`, or
            an `Answer` whose value is true.
        pause_in_background: Whether to suspend `stack` while the window is unfocused or minimised.
        layers: Scenes to push, each on a layer that is named after its id.
        rewind_seconds: How much of the past `replay.rewind` can reach. By default, none is kept.

    Raises:
        TypeError: `effect`, `on_close` or `layers` has the wrong type.
        ValueError: `stack` is a layer or a substack, or `rate` or `rewind_seconds` is not
            positive and finite.
    """

    def __init__(
        self,
        stack: SceneStack[Any],
        inputs: Inputs | None = None,
        *,
        rate: float | None = 60,
        effect: Effect | None = None,
        inspector: bool = False,
        on_close: Callable[[SceneStack[Any]], object] | None = None,
        pause_in_background: bool = True,
        layers: Iterable[type[Scene[Any]] | Scene[Any]] = (),
        rewind_seconds: float | None = None,
    ) -> None:
        if rewind_seconds is not None and not (
            isinstance(rewind_seconds, int | float) and 0 < rewind_seconds < inf
        ):
            raise ValueError(
                f"rewind_seconds must be a positive, finite number, or None, got {rewind_seconds!r}"
            )
        if isinstance(layers, str) or not isinstance(layers, Iterable):
            raise TypeError(f"layers must be a list of scenes, as in layers=[Hud], got {layers!r}")
        self._root = root = get_root_node(stack)
        if stack is not root.registry.stack:
            raise ValueError(
                "Driver(): stack must be the main stack, got a layer or a substack; pass stack.root"
            )
        self.stack = stack
        self.clock = Clock(rate)
        self.bring_back: Callable[[], object] = lambda: None
        """Set by a host: restores its window, so that the dialog of `on_close` is visible."""
        self.keep_alive: Callable[[], bool] = lambda: False
        """Set by a host: pumps window events during shutdown. True means a second close."""

        self.stop_new_sounds: Callable[[], AbstractContextManager[object]] = nullcontext
        """Set by a host: returns a block at whose end the sounds that it started are stopped."""

        self.rewinder: Rewinder | None = None
        """Set if there is a `rewind_seconds`. It is for scenestack's other packages."""
        self.restores_input = False
        """Whether a restore from outside the scenes also resets what is held, as a test needs."""
        self._inputs = inputs or Inputs()
        self._effect_player = EffectPlayer(root, effect)
        self._router = EventRouter(stack, self._inputs, self._effect_player)
        self._tracker = UpdateTracker(root)
        self.inspector = Inspector(stack) if inspector else None
        self._renderer = Renderer(stack, self.inspector)
        self._close_confirmation = (
            None if on_close is None else CloseConfirmation(stack, on_close, self.quit)
        )
        self._pending_layers = [(get_scene_id("layers", scene), scene) for scene in layers]
        self._polled_state: PolledState | None = None
        self._polling_override = PollingOverride()
        self._pause_in_background = pause_in_background
        self._is_focused, self._is_minimised = True, False
        self._needs_redraw = True
        self._clamped_frame_count = 1
        """For this many frames, an unusually long `elapsed` counts as one normal frame."""
        self._has_quit = False
        self._max_steps = self.clock.max_steps
        self._is_resimulating = False
        self._start_error: BaseException | None = None

        root.tree.listener = self
        self._unsubscribe = root.tree.observers.add(self._observe_result)
        if rewind_seconds is not None:
            self._enable_rewind(rewind_seconds)

    @property
    def running(self) -> bool:
        """False once the game has quit or the stack is empty."""
        return not self._has_quit and (bool(self._root.entries.activations) or self.stack.busy)

    @property
    def has_quit(self) -> bool:
        """Whether the game has been told to end, whatever is on its stack."""
        return self._has_quit

    @property
    def wants_draw(self) -> bool:
        """False while the stack is suspended and its last frame is still valid."""
        return self._needs_redraw or not self.stack.suspended

    @property
    def in_effect(self) -> bool:
        """Whether an effect is playing."""
        return self._effect_player.active_effect is not None

    def start(self, scene: type[Scene[Any]] | Scene[Any] | str) -> None:
        """Push `scene` as the first scene. If the push fails, even later, leaving `with` raises."""

        def store_error(result: Result) -> None:
            if not result.ok and result.reason != "cancelled":
                self._start_error = result.error or Refused(result)

        self._push_pending_layers()
        self.stack.push(scene).then(store_error)

    def override_polling(self) -> PolledState:
        """Make the engine's polling functions report the events sent, until `detach`."""
        if self._polled_state is None:
            self._polled_state = PolledState(get_input_state(self.stack))
            self._polling_override = self._inputs.take_over_polling(self._polled_state)
        return self._polled_state

    def _push_pending_layers(self) -> None:
        """Deferred to `start` or the first update, when the window and the random seed exist."""
        layers, self._pending_layers = self._pending_layers, []
        for name, scene in layers:
            self.stack.layer(name).push(scene)

    # Events

    def send(self, event: Any) -> bool:
        """Route `event` to its receivers, and return whether one consumed it."""
        if self._polled_state is not None:
            if (rewinder := self.rewinder) is not None and rewinder.is_between_operations:
                return rewinder.run_operation(
                    OperationType.EVENT, partial(Driver.send, self), event
                )
            self._polling_override.activate()
            self._polled_state.events.append(event)
        return self._router.route_events((event,))

    def send_all(self, events: Iterable[Any]) -> None:
        """Send each of `events` in order. This is faster than a loop over `send`."""
        if self._polled_state is None and type(self).send is Driver.send:
            self._router.route_events(events)
        else:
            for event in events:
                self.send(event)

    def set_focused(self, focused: bool) -> None:
        """Set whether the window is `focused`. Losing the focus releases all held input."""
        self._run_operation(self._set_window_state, (focused, self._is_minimised and not focused))

    def set_minimised(self, minimised: bool) -> None:
        """Set whether the window is `minimised`. Minimising releases all held input."""
        self._run_operation(self._set_window_state, (self._is_focused, minimised))

    def resize(self, size: tuple[int, int]) -> None:
        """Set the window's `size`. If it differs, end the effect and resize the stack."""
        if size != self.stack.size:
            self._run_operation(self._resize_stack, size)

    def _resize_stack(self, size: object) -> None:
        self._needs_redraw = True
        self._effect_player.stop_effect()
        self.stack.resize(size)

    def expose(self) -> None:
        """Request a redraw, because the window's contents were lost."""
        self._needs_redraw = True

    def toggle_inspector(self) -> bool:
        """Open or close the inspector. Return false if there is none, so the game gets the key."""
        if self.inspector is not None:
            self.inspector.toggle_panel()
        return self.inspector is not None

    def request_close(self) -> None:
        """Handle the close button: call `on_close`, or quit if there is none or it is pending."""
        self._run_operation(self._confirm_close, self._close_confirmation)

    def _confirm_close(self, confirmation: CloseConfirmation | None) -> None:
        if confirmation is None or confirmation.is_pending:
            self._has_quit = True
            return
        was_in_background = self._is_in_background
        self._set_window_state((True, False))
        confirmation.request_confirmation()
        if was_in_background and not self._has_quit:
            self.bring_back()

    def quit(self) -> None:
        """End the game without calling `on_close`. Safe to call from a signal handler."""
        self._has_quit = True

    @property
    def _is_in_background(self) -> bool:
        return self._is_minimised or not self._is_focused

    def _set_window_state(self, state: tuple[bool, bool]) -> None:
        was_in_background = self._is_in_background
        self._is_focused, self._is_minimised = state
        if was_in_background and not self._is_in_background:
            self._clamped_frame_count = _CLAMPED_FRAME_COUNT
            if self._pause_in_background:
                self.stack.wake()
        elif self._is_in_background and not was_in_background:
            self._router.release_all_input()
            if self._pause_in_background:
                self._effect_player.stop_effect()
                self.stack.suspend()

    # Frames

    def advance(self, elapsed: float, poll: Callable[[], object] | None = None) -> None:
        """Run the updates that are due.

        Args:
            elapsed: Seconds since the last call.
            poll: Called before each update, to send the events that have arrived.
        """
        clock, stack, tracker = self.clock, self.stack, self._tracker
        if self.inspector is not None:
            self.inspector.frame_times.append(elapsed)
        step_count = 1  # A suspended stack updates no scene, but its saves must progress.
        if not stack.suspended:
            if self._clamped_frame_count:
                self._clamped_frame_count -= 1
                normal_seconds = _DEFAULT_FRAME_SECONDS if clock.rate is None else clock.dt
                elapsed = normal_seconds if elapsed > 3 * normal_seconds else elapsed
            step_count = clock.advance(elapsed)
        while step_count:
            step_count -= 1
            if poll is not None:
                poll()
            self.step(clock.dt)
        if not (tracker.is_steady and self._root.update_receivers is tracker.updated_receivers):
            self._run_initial_updates(poll)
        stack.alpha = clock.alpha

    def _run_initial_updates(self, poll: Callable[[], object] | None) -> None:
        """Update the scenes that have just entered, before they are drawn."""
        for _ in range(_MAX_INITIAL_UPDATES):
            is_full_update = self._tracker.needs_full_update()
            if not self.running or not (is_full_update or self._tracker.has_new_scenes()):
                break
            if poll is not None:
                poll()
            (self.step if is_full_update else self.update_new_scenes)(self.clock.dt)

    def step(self, dt: float) -> None:
        """Run one `update` of `dt` seconds."""
        if self._has_quit:
            return
        if self._pending_layers:
            self._push_pending_layers()
        root, router, tracker = self._root, self._router, self._tracker
        if self._polled_state is not None:
            if (rewinder := self.rewinder) is not None and rewinder.is_between_operations:
                self._complete_due_changes()
                rewinder.run_operation(OperationType.UPDATE, partial(Driver.step, self), dt)
                # Catching up would multiply the cost of the frames in which a key rewinds.
                self.clock.max_steps = 1 if rewinder.follows_rewind else self._max_steps
                return
            self._polling_override.activate()
            self._polled_state.seconds += dt
        router.sync_receivers()
        is_steady = (
            tracker.is_steady
            and not root.are_updates_blocked
            and root.update_receivers is tracker.updated_receivers
        )
        if not is_steady:
            tracker.record_update()
        receivers, active_effect = tracker.updated_receivers, self._effect_player.active_effect
        self._effect_player.enable()
        router.begin_update()
        try:
            self.stack.update(dt)
        finally:
            are_all_updated = is_steady and receivers is tracker.updated_receivers
            router.end_update(tracker.updated_receivers, are_all_updated)
            if self._polled_state is not None:
                self._polled_state.events.clear()
        if root.update_receivers is not tracker.updated_receivers:
            tracker.invalidate()
        if active_effect is not None:
            self._effect_player.advance_effect(active_effect, dt)
        if self._close_confirmation is not None:
            self._close_confirmation.process_pending_request()

    def update_new_scenes(self, dt: float) -> None:
        """Run an `update` of `dt` seconds on only the scenes that have had none."""
        self._run_operation(self._update_new_scenes, dt, OperationType.INITIAL_UPDATE)

    def _update_new_scenes(self, dt: float) -> None:
        new_receivers = self._tracker.prepare_partial_update()
        self._router.sync_receivers()
        entered_receivers = [
            (caller, receiver)
            for caller, receiver in new_receivers
            if caller and caller.has_entered
        ]
        call_receivers(self._root, entered_receivers, "update", dt)

    def draw(self, target: Any, painter: Painter | None = None) -> None:
        """Draw a frame.

        Args:
            target: Passed to each scene's `draw`.
            painter: Draws effects and the inspector. Without one, neither is shown.
        """
        self._needs_redraw = False
        clock = self.clock
        seconds_since_update = 0.0 if clock.rate is None else clock.alpha * clock.dt
        self._renderer.draw_frame(
            target,
            painter or _NULL_PAINTER,
            self._effect_player.active_effect,
            seconds_since_update,
        )

    # Repeating a run

    @property
    def is_resimulating(self) -> bool:
        """Whether ticks are running that the player does not see, as in a rewind or a seek."""
        return self._is_resimulating or self._is_rewinding

    @property
    def _is_rewinding(self) -> bool:
        return self.rewinder is not None and self.rewinder.is_resimulating

    def complete_change(self, path: str, timeout: float) -> bool:
        """Wait for the change of the stack at `path`, and commit or refuse it.

        Returns:
            False if that stack has no change, or its tasks take longer than `timeout` seconds.
        """
        if self.rewinder is not None and self.rewinder.is_between_operations:
            complete = partial(self._complete_change_again, timeout)
            return self.rewinder.run_operation(OperationType.OTHER, complete, path)
        return complete_stack_change(self._root, path, timeout)

    def _complete_change_again(self, timeout: float, path: str) -> bool:
        return complete_stack_change(
            self._root, path, TASK_TIMEOUT_SECONDS if self._is_rewinding else timeout
        )

    def track_value[T](self, key: str, function: Callable[[], T]) -> T:
        """Return `function()`, or what it returned in the run that is being repeated."""
        produce = partial(self._produce_value, key, function)
        return produce() if self.rewinder is None else self.rewinder.track_value(key, produce)

    def _produce_value[T](self, key: str, function: Callable[[], T]) -> T:
        return function()

    def _complete_due_changes(self) -> None:
        if isinstance(policy := self._root.tree.tasks.policy, RepeatablePolicy):
            for node in policy.iter_due_changes():
                self.complete_change(node.path, 0)

    def _run_operation[A](
        self,
        function: Callable[[A], None],
        argument: A,
        operation_type: OperationType = OperationType.OTHER,
    ) -> None:
        if self.rewinder is not None and self.rewinder.is_between_operations:
            self.rewinder.run_operation(operation_type, function, argument)
        else:
            function(argument)

    def _enable_rewind(self, rewind_seconds: float) -> None:
        from scenestack.driver._rewind.history import History
        from scenestack.driver._rewind.rewinder import DriverAccess, Rewinder

        access = DriverAccess(
            self.stack,
            self._inputs,
            self._restore_checkpoint,
            self._capture_real_input,
            self._tracker.needs_full_update,
            lambda: self._effect_player.active_effect,
            self._redraw,
            self._resimulating,
        )
        self.rewinder = Rewinder(access, History(rewind_seconds))
        self._root.tree.tasks.policy = RepeatablePolicy(self._root)
        self.override_polling()

    def _redraw(self) -> None:
        if (painter := self._renderer.last_painter) is not _NULL_PAINTER and painter is not None:
            self.draw(self._renderer.last_target, painter)

    def _restore_checkpoint(self, checkpoint: DriverCheckpoint) -> None:
        """Restore `checkpoint`, together with the input and the window state that it had."""
        restored_input, self.restores_input = self.restores_input, True
        try:
            checkpoint.restore()
        finally:
            self.restores_input = restored_input

    def _capture_real_input(self) -> Callable[[], None]:
        """Return a function that sends what leads from any input state back to the present one."""
        real_input, size = self._router.capture_state(), self.stack.size
        window_state = self._is_focused, self._is_minimised

        def resync_real_input() -> None:
            if size != self.stack.size:
                self._run_operation(self._resize_stack, size)
            if window_state != (self._is_focused, self._is_minimised):
                self._run_operation(self._set_window_state, window_state)
            for event in self._router.create_events_towards(real_input):
                Driver.send(self, event)

        return resync_real_input

    @contextmanager
    def _resimulating(self) -> Iterator[None]:
        was_resimulating, self._is_resimulating = self._is_resimulating, True
        try:
            with nullcontext() if was_resimulating else self.stop_new_sounds():
                yield
        finally:
            self._is_resimulating = was_resimulating

    # Calls from the stack

    def before_steps(self, steps: Sequence[PlannedStep]) -> None:
        self._router.release_input_before(steps)

    def before_scene_updates(self) -> None:
        self._tracker.record_update()

    def should_abort_shutdown(self, is_overdue: bool) -> bool:
        return self.keep_alive() and is_overdue

    def capture_state(self) -> _DriverState:
        polled = self._polled_state
        return _DriverState(
            self._router.capture_state(),
            self._tracker.capture_state(),
            self._effect_player.capture_state(),
            [*self._pending_layers],
            None if polled is None else polled.seconds,
            [] if polled is None else [*polled.events],
            self._polling_override.capture_state(),
            self._close_confirmation and self._close_confirmation.capture_state(),
            (self._is_focused, self._is_minimised),
        )

    def restore_state(self, state: _DriverState, is_from_scene: bool) -> None:
        restores_input = self.restores_input and not is_from_scene
        self._needs_redraw, self._pending_layers = True, [*state.pending_layers]
        self._tracker.restore_state(state.tracker)
        self._effect_player.restore_state(state.effect_player)
        if self._close_confirmation is not None:
            self._close_confirmation.restore_state(state.close_confirmation)
        if restores_input:
            self._is_focused, self._is_minimised = state.window
        if self._polled_state is not None and state.polled_seconds is not None:
            self._polled_state.seconds = state.polled_seconds
            self._polled_state.events[:] = state.polled_events if restores_input else ()
            if restores_input:
                self._polling_override.restore_state(state.polling_override)
        (self._router.restore_state if restores_input else self._router.reconcile_state)(
            state.router
        )

    def _observe_result(
        self, node: StackNode, request: Request, result: Result, steps: Sequence[PlannedStep]
    ) -> None:
        self._needs_redraw |= bool(steps)
        self._tracker.invalidate()
        if self.rewinder is not None:
            self.rewinder.observe_result()
        if self.inspector is not None:
            self.inspector.record_result(result, steps)
        if steps and node is self._root:
            self._clamped_frame_count = _CLAMPED_FRAME_COUNT
            if result.ok and isinstance(request, CheckpointRequest):
                return  # `restore_state` has set the tracker and the effect
            if isinstance(request, RestoreRequest) or not result.ok:
                self._tracker.record_restore()
            self._effect_player.select_effect(result, steps)

    # Shutdown

    def __enter__(self) -> Self:
        return self

    def __exit__(self, cls: object, error: BaseException | None, traceback: object) -> None:
        with self._wrap_shutdown(error):
            self.stack.__exit__(cls, error, traceback)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, cls: object, error: BaseException | None, traceback: object) -> None:
        with self._wrap_shutdown(error):
            await self.stack.__aexit__(cls, error, traceback)

    def detach(self) -> None:
        """Stop driving the stack, without shutting it down."""
        self._has_quit = True
        self._unsubscribe()
        self._router.clear_input_state()
        self._polling_override.close()
        if self.rewinder is not None:
            self.rewinder.close()
        self._root.tree.listener = None
        self._root.tree.tasks.policy = SchedulingPolicy()
        self._effect_player.stop_effect()

    @contextmanager
    def _wrap_shutdown(self, error: BaseException | None) -> Iterator[None]:
        self._stop_frames(error)
        try:
            yield
        finally:
            self.detach()
        start_error, self._start_error = self._start_error, None
        if start_error is not None and error is None:
            raise start_error

    def _stop_frames(self, error: BaseException | None) -> None:
        """Called before the stack shuts down. `error` is the exception that ends the game."""
        self._has_quit = True
        self._tracker.clear()
        self._router.clear_input_state()
        self._unsubscribe()
