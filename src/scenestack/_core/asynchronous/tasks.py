"""A tree's asyncio tasks: which loop runs them, which scene owns each, and what waits for it.

A change waits for `before_exit` and `before_enter`, and so for any scene task that those await.
Such a task *joins* the change: its sleeps move to the change's timer queue, since its scene gets
no updates, and its waits for the stack raise, since the stack is waiting for it.
"""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Self

from scenestack._core.asynchronous.event_loop import (
    PrivateLoop,
    get_private_loop,
    get_running_loop,
    is_on_private_loop,
)
from scenestack._core.asynchronous.timers import ScheduledCall, TimerQueue
from scenestack._core.callbacks import CallbackRunner, TimerCall
from scenestack._core.entries import SceneActivation, Scope
from scenestack._core.requests import PlannedStep

FRAME_BUDGET_SECONDS = 0.003
"""After this time, one `update` starts no further pass of the private loop."""


@dataclass
class SchedulingPolicy:
    """How tasks and changes count time: by default, real time. Repeatable drivers subclass it."""

    uses_virtual_time: bool = False
    """Whether only updates count as time, and a finished change waits until it is released."""
    skips_sleeps: bool = False
    """Whether the sleeps of a shutdown end at once."""

    def should_stop_passes(self, is_over_budget: bool) -> bool:
        """Called before each pass of the private loop in a frame."""
        return is_over_budget

    def should_count_sleeps(self, step: PlannedStep, is_saving: bool) -> bool:
        """Called as time passes in a change, for each exiting scene whose other tasks sleep."""
        return is_saving

    def handle_task_error(self, error: Exception) -> None:
        """Called after a scene's own task has raised `error`, and that has been logged."""


@dataclass(slots=True, eq=False)
class ChangeTiming:
    """The part of a change that its tasks see. It holds no scene, since a task may outlive it."""

    sleeps: TimerQueue
    timers: TimerQueue
    saving_activation: SceneActivation | None = None
    """The activation whose exit task is running."""


@dataclass(slots=True, eq=False)
class TaskOwner:
    """Identifies a scene's task, together with the plain asyncio tasks that it starts."""

    runner: TaskRunner
    activation: SceneActivation
    scope: Scope
    joined_timing: ChangeTiming | None = None
    awaited_tasks: dict[_SceneTask[Any], None] = field(default_factory=dict)
    join_callbacks: list[Callable[[ChangeTiming], object]] = field(default_factory=list)
    is_shared_load: bool = False
    """Whether it loads a shared asset, and so may outlive the activation."""
    is_transient: bool = False
    """Whether it runs on through the restore of a checkpoint."""
    is_discarded: bool = False
    """Whether the restore of a checkpoint cancelled it, which drops its requests and writes."""
    is_from_entering: bool = False
    """Whether entering the scene started it, so that a load starts another."""
    coroutine: Coroutine[Any, Any, Any] | None = None
    """What the scene passed to `create_task`."""

    @property
    def name(self) -> str:
        return getattr(self.coroutine, "__qualname__", "task")

    @property
    def waiting_change(self) -> ChangeTiming | None:
        """The unfinished change that waits for this task, if there is one."""
        timing = self.joined_timing
        return None if timing is None or timing.sleeps.is_closed else timing

    @property
    def is_part_of_exit_task(self) -> bool:
        timing = self.waiting_change
        return timing is not None and timing.saving_activation is not None

    def join_change(self, timing: ChangeTiming) -> None:
        if self.joined_timing is not timing:
            self.joined_timing = timing
            for callback in self.join_callbacks:
                callback(timing)
            for task in self.awaited_tasks:
                task.owner.join_change(timing)


CURRENT_TASK_OWNER = contextvars.ContextVar[TaskOwner | None]("scenestack", default=None)


@contextmanager
def call_on_join(callback: Callable[[ChangeTiming], object]) -> Iterator[None]:
    """Call `callback` if a change begins to wait for the running task during this block."""
    callbacks = [] if (owner := CURRENT_TASK_OWNER.get()) is None else owner.join_callbacks
    callbacks.append(callback)
    try:
        yield
    finally:
        callbacks.remove(callback)


class _SceneTask[T](asyncio.Task[T]):
    """Tracks its waiters: `await`, `gather`, `wait` and the like all add a done callback."""

    owner: TaskOwner

    def add_done_callback(self, callback: Callable[[Self], object], /, **options: Any) -> None:
        super().add_done_callback(callback, **options)
        waiter = CURRENT_TASK_OWNER.get()
        if waiter is None or waiter.runner is not self.owner.runner or self.done():
            return
        if waiter.waiting_change is not None:
            self.owner.join_change(waiter.waiting_change)
        elif self not in waiter.awaited_tasks:
            waiter.awaited_tasks[self] = None
            call_when_done(self, waiter.awaited_tasks.pop)


def call_when_done(task: asyncio.Task[Any], callback: Callable[[Any], object]) -> None:
    """Add a done callback that does not count as waiting for `task`."""
    asyncio.Task.add_done_callback(task, callback)


class TaskRunner:
    """Starts tasks on the running event loop, or else on the private one, which it then steps."""

    __slots__ = (
        "callbacks",
        "has_fired_call",
        "has_new_work",
        "has_pending_cancellations",
        "live_tasks",
        "policy",
        "private_loop",
        "private_tasks",
    )

    def __init__(self, callbacks: CallbackRunner) -> None:
        self.callbacks = callbacks
        self.policy = SchedulingPolicy()
        self.live_tasks: set[asyncio.Task[Any]] = set()
        self.private_tasks: set[asyncio.Task[Any]] = set()
        """The live tasks on `private_loop`, and those that they have started."""
        self.private_loop: PrivateLoop | None = None
        self.has_new_work = False
        """Whether a task has been started, or an `ask` answered, since the last pass."""
        self.has_fired_call = False
        """Whether a timer has fired, or a sleep has ended, since the last pass."""
        self.has_pending_cancellations = False
        """Whether the running hook's change will cancel tasks when it succeeds."""

    def get_current_owner(self) -> TaskOwner | None:
        """Return the owner of the running task, if that is one of this tree's."""
        owner = CURRENT_TASK_OWNER.get()
        return owner if owner is not None and owner.runner is self else None

    def get_waiting_change(self) -> ChangeTiming | None:
        """Return the change that waits for the running task, if there is one."""
        return None if (owner := self.get_current_owner()) is None else owner.waiting_change

    def get_scene_tasks(self) -> dict[asyncio.Task[Any], TaskOwner]:
        """Return the unfinished tasks that scenes have created, each with its owner."""
        return {
            task: task.owner
            for task in self.live_tasks
            if isinstance(task, _SceneTask) and not (task.done() or task.owner.is_shared_load)
        }

    def start_task[T](
        self, coroutine: Coroutine[Any, Any, T], owner: TaskOwner | None
    ) -> asyncio.Task[T]:
        context = contextvars.copy_context()
        context.run(CURRENT_TASK_OWNER.set, owner)
        loop = get_running_loop()
        if loop is None or is_on_private_loop():
            self.private_loop = self.private_loop or get_private_loop()
            loop = self.private_loop.loop
            loop.set_task_factory(_create_tracked_task)
        is_delayed = self.has_pending_cancellations
        wrapped = _start_in_next_pass(coroutine) if is_delayed else coroutine
        # Not `create_task`: an eager task factory would run it inside the caller's hook.
        if owner is None:
            task = asyncio.Task(wrapped, loop=loop, context=context)
        else:
            task = _SceneTask(wrapped, loop=loop, context=context)
            task.owner = owner
        if is_delayed:
            call_when_done(task, lambda _: coroutine.close())  # it may be cancelled unstarted
        self.live_tasks.add(task)
        self.track_task(task)
        return task

    def track_task(self, task: asyncio.Task[Any]) -> None:
        if self.private_loop is not None and task.get_loop() is self.private_loop.loop:
            self.private_tasks.add(task)
            self.has_new_work = True
        call_when_done(task, self._untrack_task)

    def _untrack_task(self, task: asyncio.Task[Any]) -> None:
        self.live_tasks.discard(task)
        self.private_tasks.discard(task)
        if not self.private_tasks:
            self.private_loop = None

    def fire_call(self, call: ScheduledCall) -> None:
        """Run the callback of a timer or a sleep that is due."""
        callbacks, outer_call = self.callbacks, self.callbacks.timer_call
        self.has_fired_call = True
        callbacks.set_pending_work()
        timer_call = None
        if (call.key is not None or call.activation.fresh_objects) and not call.is_transient:
            timer_call = TimerCall(call.activation, call.key, call.callback, [])
        callbacks.timer_call = timer_call
        error = callbacks.run_callback(call.activation, call.fire)
        callbacks.timer_call = outer_call
        for callback in timer_call.after_return if timer_call and error is None else ():
            callbacks.run_callback(call.activation, callback)

    def run_private_loop(self, should_stop: Callable[[], bool], idle_timeout: float = 0.0) -> None:
        """Step the private loop as `PrivateLoop.run_passes` does, if this tree has tasks on it."""
        if self.private_loop is not None:
            self.private_loop.run_passes(should_stop, idle_timeout)
        self.has_new_work = self.has_fired_call = False

    def run_with_budget(self, seconds: float) -> float:
        """Run the ready callbacks for up to `seconds`, and return the unused seconds."""
        deadline, should_stop = perf_counter() + seconds, self.policy.should_stop_passes
        self.run_private_loop(lambda: should_stop(perf_counter() >= deadline))
        return deadline - perf_counter()


async def _start_in_next_pass[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Let the tasks that the current change is about to cancel clean up before `coroutine` runs."""
    await asyncio.sleep(0)
    return await coroutine


def _create_tracked_task(
    loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any
) -> asyncio.Task[Any]:
    """Keep stepping the private loop for a task that a scene's task starts, as libraries do."""
    task = asyncio.Task(coroutine, loop=loop, **options)
    if (owner := CURRENT_TASK_OWNER.get()) is not None:
        owner.runner.track_task(task)
    return task
