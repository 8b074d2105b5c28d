"""One asynchronous scene change: its exit tasks, top first, and then its enter tasks."""

import asyncio
import inspect
import logging
import os
from collections.abc import Awaitable, Callable, Collection, Sequence
from concurrent.futures import Future
from functools import partial
from time import monotonic
from typing import Any

from scenestack._core.asynchronous.resources import ResourceScope
from scenestack._core.asynchronous.tasks import (
    CURRENT_TASK_OWNER,
    ChangeTiming,
    TaskOwner,
    TaskRunner,
)
from scenestack._core.asynchronous.timers import ScheduledCall, TimerQueue
from scenestack._core.entries import SceneActivation
from scenestack._core.hooks import TASK_NAMES, SceneBase
from scenestack._core.requests import Plan, PlannedStep, Request, ShutdownRequest
from scenestack._core.results import ENTER, EXIT, Cause, Progress, Result, Veto

type LoopCallback = Callable[[Callable[[], object] | None], None]
"""Has the stack run an optional job, and check whether a change has finished."""

STALL_TIMEOUT_SECONDS = 5.0
"""After this time with no progress, a change is logged, and a player may abort a save."""
_SKIP_TIMERS_AFTER_SECONDS = 0.25
"""After this time, a caller that skips sleeps assumes that no thread or I/O is being awaited."""
_LIBRARY_DIRECTORIES = (
    os.path.dirname(asyncio.__file__),
    os.path.dirname(os.path.dirname(__file__)),
)

logger = logging.getLogger("scenestack")


class AsyncChange:
    """Runs the tasks of a plan, and records how they end. It never changes the stack."""

    def __init__(
        self,
        request: Request,
        plan: Plan,
        scopes: dict[PlannedStep, ResourceScope],
        child_changes: Sequence[AsyncChange],
        tasks: TaskRunner,
        cancelled_tasks: Collection[asyncio.Task[Any]] = (),
    ) -> None:
        self.request = request
        self.plan = plan
        self._scopes = scopes
        """By the steps whose tasks are to run, in order."""
        self.child_changes = child_changes
        """Those of the stacks that end with it. It waits for them, so that no saves overlap."""
        self._tasks = tasks
        self._cancelled_tasks = cancelled_tasks
        """The scene tasks whose clean-up it waits for."""

        self.task: asyncio.Task[None] | None = None
        self.running_step: PlannedStep | None = None
        self.is_finished = False
        self.is_abandoned = False
        self.is_released = False
        """Whether it may be committed under a policy that uses virtual time."""
        self.completed_activations: set[SceneActivation] = set()
        """Those whose task has returned or raised."""
        self.failures: list[tuple[PlannedStep, BaseException]] = []

        self.progress = Progress()
        self.timing = ChangeTiming(TimerQueue(tasks.fire_call), TimerQueue(tasks.fire_call))
        self.start_time = self._last_skip_time = self._last_progress_time = monotonic()
        self._stall_check: asyncio.TimerHandle | None = None

    def start(self, loop_callback: LoopCallback) -> None:
        """Start its task, unless that has been done."""
        if self.task is None and not self.is_finished:
            self._loop_callback = loop_callback
            self.task = self._tasks.start_task(self._run_tasks(), None)
            self.task.add_done_callback(self._handle_task_end)
        elif self.task is not None and self.task.get_loop().is_closed():
            self.abandon()

    def abandon(self, cancels_exit_task: bool = False) -> None:
        """Start no further task, and cancel a running enter task or, if asked, exit task."""
        was_abandoned, self.is_abandoned = self.is_abandoned, True
        if self.running_step is None or self.task is None or self.task.get_loop().is_closed():
            self._finish()
        elif cancels_exit_task:
            self.task.cancel()
            self._finish()
        elif self.running_step.action is ENTER and not was_abandoned:
            self.task.cancel()

    def inject_failure(self, error: Exception) -> None:
        """End as if the running task had raised `error`."""
        self.failures.insert(0, (self.running_step or [*self._scopes, *self.plan.steps][0], error))
        if self.task is None or self.running_step is None:
            self._finish()
        else:
            self.task.cancel()

    def get_refusal(self) -> Result | None:
        """Return why the finished change must not be committed, or `None` if it may be."""
        if not self.failures:
            return self.plan.create_refusal(Cause.CANCELLED) if self.is_abandoned else None
        step, error = self.failures[0]
        if isinstance(error, Veto):
            return self.plan.create_refusal(Cause.VETOED, str(error))
        if not isinstance(error, Exception):
            return self.plan.create_refusal(Cause.CANCELLED)
        return self.plan.create_refusal(Cause.FAILED, step.activation.id, error)

    def set_progress(self, scene: object, fraction: float, text: str) -> None:
        """Accept progress from the running task's `scene` alone: an abandoned thread may go on."""
        step = self.running_step
        if step is not None and step.activation.scene is scene and not self.is_finished:
            self.progress = Progress(max(0.0, min(float(fraction), 1.0)), text)
            self._last_progress_time = monotonic()

    # Time

    def update(self, dt: float) -> None:
        """Advance its own timers and sleeps, and the sleeps of the scene that is saving."""
        self.timing.timers.update(dt)
        self.timing.sleeps.update(dt)
        should_count_sleeps = self._tasks.policy.should_count_sleeps
        for step, scope in self._scopes.items():
            is_sleeping = step.action is EXIT and scope.sleeps.heap
            if is_sleeping and should_count_sleeps(step, step is self.running_step):
                scope.sleeps.update(dt)

    def enable_real_time(self) -> None:
        """Let the running task's timers and sleeps also end after their delay in real time."""
        if self.running_step is not None:
            for queue in self._get_running_queues():
                queue.set_real_time_scheduler(self._schedule_in_real_time)

    def get_seconds_to_skip(self) -> float | None:
        """Return the time to the end of its next sleep or, if it has stalled, to its next timer."""
        has_stalled = monotonic() - self._last_skip_time > _SKIP_TIMERS_AFTER_SECONDS
        if not (has_stalled or self.timing.sleeps.get_pending_calls()):
            return None
        self._last_skip_time = monotonic()
        calls = (call for queue in self._get_running_queues() for call in queue.get_pending_calls())
        return min((call.remaining_seconds for call in calls), default=None)

    def _get_running_queues(self) -> list[TimerQueue]:
        queues, step = [self.timing.sleeps, self.timing.timers], self.running_step
        if step is not None and step.action is EXIT:
            queues.append(self._scopes[step].sleeps)
        return queues

    def _schedule_in_real_time(self, seconds: float, call: ScheduledCall) -> asyncio.TimerHandle:
        assert self.task is not None
        job = partial(self._tasks.fire_call, call)
        return self.task.get_loop().call_later(seconds, self._loop_callback, job)

    def _check_for_stall(self) -> None:
        """Log where the change waits if it has made no progress, or else check again later."""
        assert self.task is not None
        remaining = self._last_progress_time + STALL_TIMEOUT_SECONDS - monotonic()
        if remaining > 0:
            self._stall_check = self.task.get_loop().call_later(remaining, self._check_for_stall)
            return
        step = self.running_step
        logger.warning(
            "%s has reported no progress for %g s: %s waits %s",
            self.request,
            STALL_TIMEOUT_SECONDS,
            "it" if step is None else _format_task_name(step),
            _format_await_location(self.task.get_coro()),
        )

    # Tasks

    async def _run_tasks(self) -> None:
        self._last_progress_time = monotonic()
        self._check_for_stall()
        if child_tasks := [x.task for x in self.child_changes if x.task and not x.is_finished]:
            await asyncio.wait(child_tasks)
        if self._cancelled_tasks:
            await self._wait_for_cleanup()
        continues_after_failure = isinstance(self.request, ShutdownRequest)
        for step, scope in self._scopes.items():
            if self.is_abandoned or (self.failures and not continues_after_failure):
                break
            CURRENT_TASK_OWNER.set(TaskOwner(self._tasks, step.activation, scope, self.timing))
            self.running_step = step
            self._last_skip_time = self._last_progress_time = monotonic()
            self.timing.saving_activation = step.activation if step.action is EXIT else None
            if not self._tasks.policy.uses_virtual_time:
                self.enable_real_time()
            try:
                await _call_task_hook(step)
            except GeneratorExit:
                raise
            except BaseException as error:
                self.failures.append((step, error))
                if isinstance(error, KeyboardInterrupt | SystemExit):  # for the stack's caller
                    self._tasks.callbacks.add_error(error)
                    continue
            finally:
                if step.action is EXIT:
                    scope.sleeps.set_real_time_scheduler(None)
                self.running_step = self.timing.saving_activation = None
            self.completed_activations.add(step.activation)

    async def _wait_for_cleanup(self) -> None:
        if not self._tasks.policy.uses_virtual_time:
            self.timing.sleeps.set_real_time_scheduler(self._schedule_in_real_time)
        for task, owner in self._tasks.get_scene_tasks().items():
            if task in self._cancelled_tasks:
                owner.join_change(self.timing)
        await asyncio.wait(self._cancelled_tasks)

    def _handle_task_end(self, task: asyncio.Task[None]) -> None:
        self.is_abandoned |= task.cancelled()
        self._finish()
        self._loop_callback(None)

    def _finish(self) -> None:
        self.is_finished = True
        self.timing.sleeps.close()
        self.timing.timers.close()
        if self._stall_check is not None:
            self._stall_check.cancel()
            self._stall_check = None


def _call_task_hook(step: PlannedStep) -> Awaitable[Any]:
    scene, destination = step.activation.scene, step.activation.destination
    returned: object
    if step.action is EXIT:
        returned = scene.before_exit()
    else:
        returned = scene.before_enter(*destination.args, **destination.kwargs)
    if isinstance(returned, Future):
        return asyncio.wrap_future(returned)
    if not inspect.isawaitable(returned):
        raise TypeError(
            f"{_format_task_name(step)} returned {returned!r}, which cannot be awaited; "
            "make it an async def, or return an awaitable or a concurrent.futures.Future"
        )
    return returned


def _format_task_name(step: PlannedStep) -> str:
    return f"{step.activation.id}.{TASK_NAMES[step.action]}"


def _format_await_location(coroutine: Any) -> str:
    """Return the innermost line of the program's own code in a chain of awaits."""
    location = "for the future that it returned"
    while (frame := getattr(coroutine, "cr_frame", None)) is not None:
        filename = frame.f_code.co_filename
        if not filename.startswith(_LIBRARY_DIRECTORIES):
            location = f"at {filename}:{frame.f_lineno}"
        coroutine = coroutine.cr_await
    return location


class LoadingSceneProxy:
    """Receives a stack's frame calls during `change`, and passes them to the loading scene."""

    def __init__(self, change: AsyncChange, get_scene: Callable[[], SceneBase | None]) -> None:
        self._change = change
        self._get_scene = get_scene
        self._is_visible = False
        """False until a frame has had to wait, so that a quick change never flashes the scene."""

    def update(self, dt: float) -> None:
        self._is_visible |= self._change.running_step is not None
        self._change.update(dt)
        if (scene := self._get_scene()) is not None:
            scene.update(dt)

    def handle(self, event: object) -> object:
        scene = self._get_scene()
        return scene is not None and scene.handle(event)

    def draw(self, target: object) -> None:
        if self._is_visible and (scene := self._get_scene()) is not None:
            scene.draw(target)
