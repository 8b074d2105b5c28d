"""What an activation holds until it ends: resources, shared assets, timers and tasks."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Coroutine, Generator, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from scenestack._core.asynchronous.event_loop import cancel_future, resolve_future
from scenestack._core.asynchronous.tasks import (
    CURRENT_TASK_OWNER,
    ChangeTiming,
    TaskOwner,
    TaskRunner,
    call_on_join,
    call_when_done,
)
from scenestack._core.asynchronous.timers import ScheduledCall, Timer, TimerQueue, TimerQueueState
from scenestack._core.entries import SceneActivation
from scenestack._core.signatures import NO_PARAMS, require_sync_callable

if TYPE_CHECKING:
    from scenestack._state.baseline import Baseline

type Finalizer = Callable[[BaseException | None], object]

MAX_ENDED_TIMER_KEYS = 1_000

logger = logging.getLogger("scenestack")


class OwnedResource(NamedTuple):
    """One call of `own`, or one widget manager."""

    source: object
    """The context manager, the clean-up function, or the receiver of the widgets' frame calls."""
    value: object
    """What the scene was given."""
    finalizer: Finalizer
    is_from_entering: bool
    """Whether entering the scene acquired it, so that entering again acquires another."""

    @property
    def handle(self) -> object:
        """What `own` or `use_widgets` returned."""
        return self.source.manager if self.widget_package else self.value  # type: ignore[attr-defined]

    @property
    def widget_package(self) -> str | None:
        """For a widget manager, the prefix of the modules that define its widgets."""
        if not type(self.source).__module__.startswith("scenestack.hosts."):
            return None
        classes = reversed(type(getattr(self.source, "manager", None)).__mro__)
        base = next((x for x in classes if "draw" in vars(x) or "draw_ui" in vars(x)), None)
        if base is None:
            return None
        package, _, rest = base.__module__.partition(".")
        return f"{package}.gui." if rest.startswith("gui") else f"{package}."


class ScopeState(NamedTuple):
    """What a checkpoint keeps of a `ResourceScope`."""

    resources: Sequence[OwnedResource] = ()
    assets: Sequence[SharedAsset] = ()
    timers: TimerQueueState = TimerQueueState()
    keyed_calls: Mapping[str, ScheduledCall] = NO_PARAMS
    transient_calls: Sequence[Callable[[], object] | None] = ()
    """The callbacks of the transient timers, which are not restored."""


class ResourceScope:
    """The resources, timers and tasks of one activation. `close` ends them all."""

    def __init__(
        self,
        activation: SceneActivation,
        tasks: TaskRunner,
        invalidate_receivers: Callable[[], None],
    ) -> None:
        self.timer_queues: list[TimerQueue] = []
        self.widgets: list[object] = []
        self.owns_resources = False
        self.resources: list[OwnedResource] = []
        self.entry_task_names: list[str] = []
        """Those of the tasks that were started while entering, except for transient ones."""
        self._activation = activation
        self._tasks = tasks
        self._invalidate_receivers = invalidate_receivers
        self._finalizers: list[Finalizer] = []
        self._futures: dict[asyncio.Future[Any], None] = {}
        """Its tasks, and the sleeps of any task on its timer queue."""
        self._keyed_calls: dict[str, ScheduledCall] = {}
        self._entry_keys: set[str] = set()
        """The keys of the timers that were started while entering, as they are by a load."""
        self._prune_at = 2 * MAX_ENDED_TIMER_KEYS
        self._assets: set[SharedAsset] = set()
        self._is_closed = False
        self._requesting_task_id: int | None = None

    @cached_property
    def timers(self) -> TimerQueue:
        return self._create_timer_queue()

    @cached_property
    def sleeps(self) -> TimerQueue:
        """Separate from `timers`, since sleeps also count while the scene's exit task runs."""
        return self._create_timer_queue()

    @property
    def has_tasks(self) -> bool:
        return bool(self._futures)

    def add_resource(self, resource: Any) -> Any:
        """Acquire `resource` until the scope closes, and return its value."""
        value, finalizer = acquire_resource(resource, self._activation.id)
        self._add_finalizer(resource, value, finalizer)
        self.owns_resources = True
        return value

    def add_widgets(self, widgets: object) -> None:
        """Give `widgets` the scene's frame calls: `handle` before it, the others after it."""
        self.widgets.append(widgets)
        self._add_finalizer(widgets, widgets, partial(self._remove_widgets, widgets))
        self._invalidate_receivers()

    def _remove_widgets(self, widgets: object, error: BaseException | None) -> None:
        self.widgets.remove(widgets)
        self._invalidate_receivers()

    def _add_finalizer(self, source: object, value: object, finalizer: Finalizer) -> None:
        self._finalizers.append(finalizer)
        self.resources.append(OwnedResource(source, value, finalizer, self._is_entering))

    @property
    def _is_entering(self) -> bool:
        effects = self._activation.effects
        return effects is not None and not effects.is_released

    def share_asset(
        self, assets: SharedAssets, load: Callable[..., Any], args: tuple[Any, ...]
    ) -> Any:
        owner = TaskOwner(self._tasks, self._activation, self, is_shared_load=True)
        asset = assets.get_asset(load, args, owner)
        if asset not in self._assets:
            self._assets.add(asset)
            assets.add_reference(asset)
            self._finalizers.append(lambda _: assets.release_reference(asset))
        return asset.value

    def call_later(
        self, seconds: float, callback: Callable[[], object], key: str | None, is_transient: bool
    ) -> Timer:
        activation, timing = self._activation, self._get_waiting_change()
        call = ScheduledCall(callback, activation, self.timers, key, is_transient)
        (self.timers if timing is None else timing.timers).schedule_call(call, seconds)
        if key is not None:
            if key in self._keyed_calls:
                self._keyed_calls[key].cancel()
            self._keyed_calls[key] = call
            saved_delays = NO_PARAMS if is_transient else activation.saved_timer_delays
            if (delay := saved_delays.get(key, seconds)) is None:
                call.cancel()
            else:
                call.queue.schedule_call(call, delay)
            if self._is_entering:
                self._entry_keys.add(key)
            if len(self._keyed_calls) > self._prune_at:
                self._prune_ended_keys()
        return Timer(call)

    def get_timer_delays(self) -> dict[str, float | None]:
        self._prune_ended_keys()
        return {
            key: None if call.sequence_number is None else call.remaining_seconds
            for key, call in self._keyed_calls.items()
            if not call.is_transient
        }

    def capture_state(self) -> ScopeState:
        state = ScopeState([*self.resources], [*self._assets])
        if "timers" not in vars(self):
            return state
        return state._replace(
            timers=self.timers.capture_state(),
            keyed_calls={key: x for key, x in self._keyed_calls.items() if not x.is_transient},
            transient_calls=[call.callback for _, _, call in self.timers.heap if call.is_transient],
        )

    def restore_timers(self, state: ScopeState) -> None:
        """Replace the timers that are not transient by those of `state`."""
        if state.timers.calls or "timers" in vars(self):
            self.timers.restore_state(state.timers)
        transient = {key: call for key, call in self._keyed_calls.items() if call.is_transient}
        self._keyed_calls = {**transient, **state.keyed_calls}

    def release_resources_from(self, index: int) -> None:
        """Release `resources[index:]`, last first."""
        while len(self.resources) > index:
            finalizer = self.resources.pop().finalizer
            self._finalizers.remove(finalizer)
            self._tasks.callbacks.run_callback(self._activation, finalizer, None)

    def _prune_ended_keys(self) -> None:
        """Forget the oldest keys of timers that were started in play, and have ended."""
        calls = self._keyed_calls
        ended_keys = [key for key in calls if calls[key].sequence_number is None]
        removable = [key for key in ended_keys if key not in self._entry_keys]
        for key in sorted(removable, key=lambda key: calls[key].deadline)[:-MAX_ENDED_TIMER_KEYS]:
            del calls[key]
        self._prune_at = 2 * max(len(calls), MAX_ENDED_TIMER_KEYS)

    async def sleep(self, seconds: float) -> None:
        future, timing = asyncio.get_running_loop().create_future(), self._get_waiting_change()
        call = ScheduledCall(partial(resolve_future, future), self._activation, self.sleeps)
        (self.sleeps if timing is None else timing.sleeps).schedule_call(call, seconds)
        self._futures[future] = None
        try:
            with call_on_join(lambda timing: timing.sleeps.transfer_call(call)):
                await future
        finally:
            call.cancel()
            del self._futures[future]

    def create_task[T](
        self, coroutine: Coroutine[Any, Any, T], is_transient: bool = False
    ) -> asyncio.Task[T]:
        owner = TaskOwner(self._tasks, self._activation, self, is_transient=is_transient)
        owner.coroutine, owner.is_from_entering = coroutine, self._is_entering and not is_transient
        if owner.is_from_entering:
            self.entry_task_names.append(owner.name)
        timing = self._tasks.get_waiting_change()
        if timing is not None and timing.saving_activation is not None:
            owner.join_change(timing)  # what an exit task starts is part of the save
        task = self._tasks.start_task(coroutine, owner)
        self._futures[task] = None
        call_when_done(task, self._remove_task)
        return task

    def _remove_task(self, task: asyncio.Task[Any]) -> None:
        del self._futures[task]
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            logger.error("a task of %s failed", self._activation.id, exc_info=error)
            self._tasks.policy.handle_task_error(error)

    def close(self, error: BaseException | None, requesting_task: object) -> None:
        """Release the resources, last first, passing them `error`; cancel the tasks and timers."""
        while self._finalizers:
            self._tasks.callbacks.run_callback(self._activation, self._finalizers.pop(), error)
        self.resources.clear()
        for future in self._futures:
            cancel_future(future)
        for queue in self.timer_queues:
            queue.close()
        self._is_closed, self._requesting_task_id = True, id(requesting_task)

    def has_cancelled(self, task: object) -> bool:
        if isinstance(task, TaskOwner) and task.is_discarded:
            return True
        return self._is_closed and self._requesting_task_id != id(task)

    def _get_waiting_change(self) -> ChangeTiming | None:
        """Return the change that waits for the running task. It may be an ancestor's."""
        owner = CURRENT_TASK_OWNER.get()
        if owner is not None and (owner.runner is self._tasks or owner.scope is self):
            return owner.waiting_change
        return None

    def _create_timer_queue(self) -> TimerQueue:
        self.timer_queues.append(TimerQueue(self._tasks.fire_call))
        self._invalidate_receivers()
        return self.timer_queues[-1]


def acquire_resource(resource: Any, scene_id: str) -> tuple[Any, Finalizer]:
    """Enter a context manager, or accept a clean-up function. Return its value and finalizer."""
    if not (hasattr(type(resource), "__enter__") and hasattr(type(resource), "__exit__")):
        require_sync_callable(resource, f"{scene_id}.own(): a resource that is no context manager")
        return resource, lambda _: resource()

    def exit_context(error: BaseException | None) -> None:
        if error is None:
            resource.__exit__(None, None, None)
        else:  # so that a database transaction rolls back
            resource.__exit__(type(error), error, error.__traceback__)

    return resource.__enter__(), exit_context


class SharedAsset:
    """The result of one `share` call, and how many activations hold it."""

    def __init__(self, key: tuple[Callable[..., Any], tuple[Any, ...]]) -> None:
        self.key = key
        self.is_closable = False
        """Whether `value` becomes unusable when the asset is released."""
        self.baseline: Baseline | None = None
        """The state of `value` when a scene with `save_attributes` first held it."""
        self.reference_count = 0
        self.value: Any = None
        self.exit_stack = ExitStack()

    def enter_context(self, loaded: Any) -> Any:
        """Return `loaded` or, if it is a context manager, its value until the asset is closed."""
        is_manager = isinstance(loaded, AbstractContextManager)
        self.is_closable = is_manager
        return self.exit_stack.enter_context(loaded) if is_manager else loaded


def get_loaded_value(value: object) -> object:
    """Return `value`, a result of `share`; or what it gives, if it is a finished awaitable."""
    if isinstance(value, _PendingAsset) and value.task.done() and not value.task.cancelled():
        return None if value.task.exception() else value.task.result()
    return value


class _PendingAsset:
    """An asynchronous load. A holder that is cancelled does not cancel it for the others."""

    def __init__(self, task: asyncio.Task[Any]) -> None:
        self.task = task

    def __await__(self) -> Generator[Any, None, Any]:
        if self.task.done():
            return self.task.result()
        return (yield from asyncio.shield(self.task).__await__())


class SharedAssets:
    """The reference-counted assets of one tree of stacks, each loaded once."""

    def __init__(self, tasks: TaskRunner) -> None:
        self.unreferenced: dict[SharedAsset, None] = {}
        """Those whose last holder has exited. The same change may yet enter another."""
        self._tasks = tasks
        self._assets: dict[Hashable, SharedAsset] = {}

    def get_asset(
        self, load: Callable[..., Any], args: tuple[Any, ...], owner: TaskOwner
    ) -> SharedAsset:
        """Return the asset for `load(*args)`, calling that if the asset is new."""
        key = load, args
        if key not in self._assets:
            asset, loaded = SharedAsset(key), load(*args)
            if inspect.isawaitable(loaded):
                task = self._tasks.start_task(self._await_load(asset, loaded), owner)
                call_when_done(task, partial(self._finish_load, asset, loaded))
                asset.value = _PendingAsset(task)
                asset.exit_stack.callback(cancel_future, task)
            else:
                asset.value = asset.enter_context(loaded)
            self._assets[key] = asset
        return self._assets[key]

    def add_reference(self, asset: SharedAsset) -> None:
        asset.reference_count += 1
        self.unreferenced.pop(asset, None)

    def release_reference(self, asset: SharedAsset) -> None:
        asset.reference_count -= 1
        if not asset.reference_count:
            self.unreferenced[asset] = None

    def close_unreferenced_asset(self, asset: SharedAsset) -> None:
        del self.unreferenced[asset]
        self._evict_asset(asset)
        self._tasks.callbacks.run_callback(None, asset.exit_stack.close)

    async def _await_load(self, asset: SharedAsset, awaitable: Awaitable[Any]) -> Any:
        try:
            return asset.enter_context(await awaitable)
        except BaseException:
            self._evict_asset(asset)  # so that the next holder tries again
            raise

    def _finish_load(self, asset: SharedAsset, awaitable: object, task: asyncio.Task[Any]) -> None:
        if not task.cancelled() and (error := task.exception()) is not None:
            logger.warning("a shared load failed, and is not kept: %r", error)
        if task.cancelled() and inspect.iscoroutine(awaitable):
            self._evict_asset(asset)
            awaitable.close()  # it may never have started

    def _evict_asset(self, asset: SharedAsset) -> None:
        if self._assets.get(asset.key) is asset:
            del self._assets[asset.key]
