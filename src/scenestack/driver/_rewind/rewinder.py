"""`Rewinder`: logs a driver's operations, and repeats them from a checkpoint."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

from scenestack import _disk as disk
from scenestack._core import (
    BUSY,
    CANCELLED,
    READY,
    Cause,
    Promise,
    Result,
    SceneStack,
    SceneState,
    create_promise,
    create_refusal,
    get_root_node,
    get_running_loop,
    run_as_frame_call,
)
from scenestack.driver._inputs import Inputs
from scenestack.driver._rewind.checkpoints import DriverCheckpoint
from scenestack.driver._rewind.history import History, Operation, Position, Target
from scenestack.driver._rewind.outcomes import Outcome, OutcomeLog, TentativeWrites
from scenestack.driver._rewind.policy import LoggingPolicy
from scenestack.driver._rewind.posted_events import PostedEvents
from scenestack.driver._scheduling import OperationType
from scenestack.snapshot import SnapshotError

REWOUND = Result(True, SceneState.ACTIVE, SceneState.ACTIVE, "rewind")


class DriverAccess(NamedTuple):
    """What a `Rewinder` needs of its driver."""

    stack: SceneStack[Any]
    inputs: Inputs
    restore_checkpoint: Callable[[DriverCheckpoint], None]
    capture_real_input: Callable[[], Callable[[], None]]
    """Returns a function that sends the events which lead back to the present input state."""
    needs_initial_update: Callable[[], bool]
    get_active_effect: Callable[[], object]
    redraw: Callable[[], None]
    """Draws a frame as the host last did, so that an effect can start from it."""
    resimulating: Callable[[], AbstractContextManager[object]]


class Rewinder:
    """Gives a driver a `history`, and returns the game to any tick of it.

    `rewind` serves the game. A tool can also pause in the past: `step_back` keeps the abandoned
    operations as the future, which `step_forward` repeats, and which `resume` discards.
    """

    def __init__(self, driver: DriverAccess, history: History) -> None:
        self.history = history
        self.position: Position = 0, 0
        """That of the next operation. Repeated operations are not counted."""
        self.follows_rewind = False
        """Whether no update has run since the game asked for a rewind."""
        self._driver = driver
        self._root = get_root_node(driver.stack)
        self._outcomes = OutcomeLog(self._root, self._store_outcome)
        self._policy = LoggingPolicy(self._root)
        self._operation = Operation(OperationType.OTHER, bool, None)
        """The running operation, or else the last one."""
        self._has_scene_changed = False
        self._requests: list[tuple[Promise[Result], int]] = []
        """The calls of `rewind` that wait for the end of an operation, each with its tick."""
        self._failure: tuple[int, Operation] | None = None
        """The last operation that raised, after the number of ticks before it."""
        self._future: deque[Operation] = deque()
        self._posted_events = PostedEvents(driver.inputs)
        self._resync_real_input: Callable[[], None] | None = None
        disk.trackers.append(self._outcomes)

    def close(self) -> None:
        if self._outcomes in disk.trackers:
            disk.trackers.remove(self._outcomes)
        self.history.segments.clear()
        self.history.close_segment()

    @property
    def is_between_operations(self) -> bool:
        """Whether a call of the driver now is an operation of its own."""
        return not self._outcomes.is_in_operation

    @property
    def is_resimulating(self) -> bool:
        return self._outcomes.is_resimulating

    def track_value[T](self, key: str, function: Callable[[], T]) -> T:
        """Return `function()` or, in a re-simulation, what it returned the first time."""
        return self._outcomes.track_value(key, function)

    # Logging

    def run_operation[A, T](
        self, operation_type: OperationType, function: Callable[[A], T], argument: A
    ) -> T:
        """Log and call `function(argument)`, and then serve the `rewind` calls that it made."""
        operation = Operation(operation_type, function, argument)
        if self.is_resimulating:
            return self._execute(operation)  # type: ignore[no-any-return]
        self.resume()
        is_update = operation_type is OperationType.UPDATE
        self._create_checkpoint_if_due(is_update and not self.follows_rewind)
        position = update_count, index = self.position
        self.position = (update_count + 1, 0) if is_update else (update_count, index + 1)
        if is_update and self.follows_rewind:
            self.follows_rewind, self._outcomes.tentative_writes = False, TentativeWrites()
        try:
            result: T = self._execute(operation)
        except BaseException:
            self._resolve_requests(CANCELLED)
            raise
        finally:
            if (writes := self._outcomes.tentative_writes) is not None:
                self._outcomes.tentative_writes = None
                writes.resolve(is_applied=not self._requests)
        if self._requests or position in self.history.scheduled_rewinds:
            self._serve_requests(position)
        return result

    def observe_result(self) -> None:
        """Called when any request of the stack has ended."""
        self._has_scene_changed = True
        if not (self.is_resimulating or self._resync_real_input or self._root.tree.get_changes()):
            self._outcomes.set_expected(())
        if self._outcomes.is_in_operation:
            self._operation.request_count += 1
        elif not self.is_resimulating:
            self.history.close_segment()

    def _create_checkpoint_if_due(self, is_update: bool) -> None:
        if self.history.is_checkpoint_due(self.position, is_update, self._has_scene_changed):
            self._create_checkpoint(self.position)

    def _create_checkpoint(self, position: Position) -> None:
        if (
            self._root.phase is READY
            and not self._root.tree.is_effect_playing  # A checkpoint lacks the effect's image.
            and self.history.open_new_segment(
                position, partial(DriverCheckpoint, self._driver.stack)
            )
        ):
            self._has_scene_changed = False

    def _execute(self, operation: Operation, original: Operation | None = None) -> Any:
        history, root, tick = self.history, self._root, self.history.tick
        is_tick = operation.type is OperationType.UPDATE and not self._driver.stack.suspended
        history.add_operation(operation)
        effect, start_time = self._driver.get_active_effect(), perf_counter()
        self._operation, self._outcomes.is_in_operation = operation, True
        self._policy.install(operation, original)
        try:
            return operation.function(operation.argument)
        except BaseException:
            operation.has_raised, self._failure = True, (tick, operation)
            raise
        finally:
            self._policy.uninstall()
            self._outcomes.is_in_operation = False
            operation.duration = perf_counter() - start_time
            new_effect = self._driver.get_active_effect()
            operation.starts_effect = new_effect is not None and new_effect is not effect
            if self._driver.stack.suspended or self._has_unscheduled_tasks():
                history.close_segment()
            if is_tick:
                is_stopped = (
                    operation.has_raised
                    or root.are_updates_blocked
                    or any(not node.is_in_layer for node in root.tree.get_changes().values())
                )
                history.end_tick(
                    operation.argument, not (is_stopped or self._driver.needs_initial_update())
                )
            elif operation.type is OperationType.INITIAL_UPDATE:
                history.extend_tick()

    def _has_unscheduled_tasks(self) -> bool:
        """Return whether tasks run on the program's own event loop, and so between the ticks."""
        tree = self._root.tree
        return get_running_loop() is not None and (
            bool(tree.get_changes())
            or not all(owner.is_transient for owner in tree.tasks.get_scene_tasks().values())
        )

    def _store_outcome(self, outcome: Outcome) -> None:
        self._operation.outcomes += (outcome,)

    # Calls of `rewind`

    def rewind(self, tick_count: int) -> Result:
        """Rewind now or, if the game's code is running, when the driver's operation has ended."""
        tree, tick = self._root.tree, self.history.tick - tick_count
        if self.is_resimulating:
            return create_refusal(Cause.EMPTY)
        if self._driver.stack.suspended:
            return BUSY
        if (
            self.is_between_operations
            and tree.callbacks.is_owning_thread()
            and tree.callbacks.callback_kind is None
            and tree.tasks.get_current_owner() is None
        ):
            return self.rewind_to(self.history.find_target(tick, requires_playable=False))
        self._requests.append((promise := create_promise(self._root), tick))
        return replace(REWOUND, pending=True, _final=promise)

    def rewind_to(self, target: Target | None, position: Position | None = None) -> Result:
        """Return to `target` and resume, after the operation at `position` if that asked for it."""
        if target is None:
            return self._create_refusal()
        self.history.record_rewind(position, target)
        self.follows_rewind = position is not None
        self._resimulate_to(target, position)
        self.resume()
        return REWOUND

    def _serve_requests(self, position: Position) -> None:
        result = BUSY
        try:
            if not self._driver.stack.suspended:
                tick = min((tick for _, tick in self._requests), default=0)
                result = self.rewind_to(
                    self.history.find_requested_target(position, tick), position
                )
        finally:
            self._resolve_requests(result)

    def _resolve_requests(self, result: Result) -> None:
        requests, self._requests = self._requests, []
        callbacks = [callback for promise, _ in requests for callback in promise.resolve(result)]

        def run_callbacks(result: Result) -> None:
            for callback in callbacks:
                self._root.tree.callbacks.run_callback(None, callback, result)

        def run_as_scene_code(result: Result) -> None:
            run_as_frame_call(self._root, partial(run_callbacks, result))

        if callbacks and result.ok:  # The call itself is in the abandoned ticks.
            self._execute(Operation(OperationType.OTHER, run_as_scene_code, result))
        elif callbacks:
            run_as_scene_code(result)

    def _create_refusal(self) -> Result:
        cause = self.history.checkpoint_error
        error = SnapshotError(f"rewind(): no checkpoint is in range{f': {cause}' if cause else ''}")
        if cause is not None:
            self.history.log_once(str(error))
        return create_refusal(Cause.EMPTY, error=error)

    # Pausing in the past

    @property
    def has_future(self) -> bool:
        return any(operation.type is OperationType.UPDATE for operation in self._future)

    def step_back(self, tick_count: int) -> Result:
        """Go back at least `tick_count` ticks, to one that can be drawn. Keep the future."""
        target = self.history.find_target(self.history.tick - tick_count, requires_playable=True)
        if target is None:
            return self._create_refusal()
        self.history.stop_recording()
        self._resimulate_to(target)
        return REWOUND

    def step_forward(self) -> bool:
        """Repeat the future up to the next tick that can be drawn. Return false if it has none."""
        if not self.has_future:
            return False
        with self._resimulating():
            while self.has_future:
                self._repeat_tick()
                if not self._driver.needs_initial_update():
                    break
        return True

    def retry_failed_operation(self) -> Result:
        """Return to the tick before the last exception, and run the call that raised it again.

        Raises:
            Exception: That call, or one before it, raises with the present code.
        """
        if self._failure is None:
            return REWOUND
        (tick, failed), self._failure = self._failure, None
        if not (result := self.step_back(self.history.tick - tick)):
            return result
        if any(operation is failed for operation in self._future):
            with self._resimulating():
                while self._future[0] is not failed:
                    self._repeat_operation()
            self._future.clear()
            self._execute(Operation(failed.type, failed.function, failed.argument))
        self.resume()
        return result

    def resume(self) -> None:
        """Discard the future, and tell the scenes how the real input differs from the past's."""
        if (resync_real_input := self._resync_real_input) is None:
            return
        self._resync_real_input = None
        abandoned = {outcome for operation in self._future for outcome in operation.outcomes}
        self._future.clear()
        # The threads of a pending change may lag behind the re-simulated ticks.
        lagging = self._outcomes.get_expected() if self._root.tree.get_changes() else []
        self._outcomes.set_expected(outcome for outcome in lagging if outcome not in abandoned)
        with self._resimulating():
            resync_real_input()
        self._posted_events.refill_queue()

    # Re-simulation

    def _resimulate_to(self, target: Target, position: Position | None = None) -> None:
        history, segment = self.history, target.segment
        self._resync_real_input = self._resync_real_input or self._driver.capture_real_input()
        segment.checkpoint.finish_exit_tasks()
        self._outcomes.is_resimulating = True
        try:
            self._outcomes.set_expected(())
            self._driver.restore_checkpoint(segment.checkpoint)
        except BaseException:
            history.close_segment()
            raise
        finally:
            self._outcomes.is_resimulating = False
        self._posted_events.reset_queue()
        self._has_scene_changed = False
        self._future.extendleft(reversed(history.reopen_segment(segment)))
        self._outcomes.set_expected(x for operation in self._future for x in operation.outcomes)
        with self._resimulating():
            for index in range(min(target.operation_count, len(self._future))):
                if index == target.split_index and position is not None:
                    self._create_checkpoint((position[0], ~position[1]))
                self._repeat_operation()

    @contextmanager
    def _resimulating(self) -> Iterator[None]:
        self._outcomes.is_resimulating = True
        try:
            with self._driver.resimulating():
                yield
        finally:
            self._outcomes.is_resimulating = False

    def _repeat_tick(self) -> None:
        while not self._is_next(OperationType.UPDATE):
            self._repeat_operation()
        self._create_checkpoint_if_due(is_update=True)
        self._repeat_operation()
        while self._is_next(OperationType.INITIAL_UPDATE):
            self._repeat_operation()

    def _is_next(self, operation_type: OperationType) -> bool:
        return bool(self._future) and self._future[0].type is operation_type

    def _repeat_operation(self) -> None:
        original = self._future.popleft()
        if original.starts_effect and not self._driver.needs_initial_update():
            self._driver.redraw()
        argument = original.argument
        if original.type is OperationType.EVENT:
            argument = self._posted_events.take_counterpart(argument)
        operation, failure = Operation(original.type, original.function, argument), self._failure
        try:
            self._execute(operation, original)
        except Exception:
            if not original.has_raised:
                raise
            self._failure = failure  # The program caught it, and played on.
        self._posted_events.collect_events()
        if operation.request_count != original.request_count:
            self.history.log_once(
                "a rewind made other requests than the original ticks did; either the code has "
                "changed, or the game is not repeatable"
            )
