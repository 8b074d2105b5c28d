"""Starting a shutdown, and waiting for it whatever is raised meanwhile."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from time import monotonic

from scenestack._core.asynchronous import change as change_module
from scenestack._core.asynchronous import waiting
from scenestack._core.asynchronous.event_loop import get_running_loop
from scenestack._core.asynchronous.tasks import FRAME_BUDGET_SECONDS, SchedulingPolicy
from scenestack._core.callbacks import combine_errors, is_crash
from scenestack._core.dispatcher import process_queue, schedule_job
from scenestack._core.hierarchy import CLOSING, StackNode
from scenestack._core.interrupts import DeferredInterrupt, InterruptObserver
from scenestack._core.observers import cancel_queued_requests, resolve_request
from scenestack._core.planning import add_steps, get_task_steps
from scenestack._core.requests import NOTHING_TO_EXIT, Plan, RestoreRequest, ShutdownRequest
from scenestack._core.results import Result
from scenestack._core.submission import get_result

_CLEANUP_TIMEOUT_SECONDS = 1.0
"""How long the scenes' cancelled tasks get to finish."""

logger = logging.getLogger("scenestack")


def shut_down(node: StackNode, force_save: bool = False) -> Result:
    """Shut `node` down. Block unless it is attached, or the caller is a scene or another thread."""
    tree, callbacks = node.tree, node.tree.callbacks
    request = ShutdownRequest(callbacks, force_save)
    pending, is_owning_thread = get_result(node, request), callbacks.is_owning_thread()
    if is_owning_thread:
        node.release_name()
    if not _can_drive_shutdown(node) or callbacks.callback_kind is not None:
        schedule_job(tree, partial(_begin_shutdown, node, request))
        return get_result(node, request) if is_owning_thread else pending
    if get_running_loop() is not None and _has_tasks_to_await(node, request):
        raise RuntimeError(waiting.format_blocking_call_error("shutdown", "aclose"))
    tree.jobs.append(partial(_begin_shutdown, node, request))
    block_until_shut_down(node)
    return get_result(node, request)


def shut_down_without_tasks(node: StackNode) -> None:
    """Shut `node` down at once: start no exit task, and cancel a running one."""
    request = ShutdownRequest(node.tree.callbacks)
    request.skip_remaining_tasks(is_missed=False)
    for change in node.tree.get_changes():
        change.abandon(cancels_exit_task=True)
    node.tree.jobs.append(partial(_begin_shutdown, node, request))
    block_until_shut_down(node)


def block_until_shut_down(node: StackNode) -> None:
    """Block until the shutdown has ended. Inside an event loop, only process the queue."""
    tree, tasks = node.tree, node.tree.tasks
    if get_running_loop() is not None:
        process_queue(tree)
        return
    with DeferredInterrupt() as interrupt, _ShutdownWait(node) as wait:
        while tree.jobs or node.is_shutting_down:
            try:
                if waiting.poll_tree(tree, tasks.policy.skips_sleeps):
                    wait.poll_listener()
            except BaseException as error:
                wait.add_error(error, is_final=interrupt.is_pending)
        deadline = monotonic() + _CLEANUP_TIMEOUT_SECONDS
        while tasks.private_tasks & tasks.live_tasks and monotonic() < deadline:
            tasks.run_private_loop(
                lambda: not tasks.live_tasks or monotonic() >= deadline,
                waiting.POLL_INTERVAL_SECONDS,
            )


async def shut_down_async(node: StackNode, force_save: bool = False) -> Result:
    """As `shut_down`, for a running event loop."""
    tree, tasks = node.tree, node.tree.tasks
    waiting.require_no_deadlock(tree, "aclose()")
    if not _can_drive_shutdown(node):
        return await shut_down(node, force_save)
    request = ShutdownRequest(tree.callbacks, force_save)
    tree.jobs.append(partial(_begin_shutdown, node, request))

    def poll_shutdown_ended() -> bool:
        wait.poll_listener()
        return request.result is not None

    with InterruptObserver() as interrupt, _ShutdownWait(node) as wait:
        while request.result is None:
            try:
                await waiting.wait_until(tree, poll_shutdown_ended, tasks.policy.skips_sleeps)
            except GeneratorExit:
                raise
            except BaseException as error:
                is_timeout = (
                    isinstance(error, asyncio.CancelledError) and not interrupt.was_received
                )
                wait.add_error(error, is_final=is_timeout)
        deadline = monotonic() + _CLEANUP_TIMEOUT_SECONDS
        while tasks.live_tasks and monotonic() < deadline:
            tasks.run_with_budget(FRAME_BUDGET_SECONDS)
            await asyncio.sleep(0.001)
    return request.result


@contextmanager
def raise_shutdown_errors(node: StackNode, body_error: BaseException | None) -> Iterator[None]:
    """Wrap the shutdown of a `with` block: raise a failed save, unless `body_error` is a crash."""
    node.tree.callbacks.claim_thread()
    node.tree.callbacks.record_crash(body_error)
    errors: list[BaseException] = []
    try:
        yield
    except BaseException as error:
        errors.append(error)
    result = None if node.shutdown is None else node.shutdown.result
    if result is not None and result.error is not None and not is_crash(body_error):
        errors = [result.error, *filter(is_crash, errors)]
    if errors:
        raise combine_errors(errors, "a save failed, and so did a hook")


def _can_drive_shutdown(node: StackNode) -> bool:
    is_outside_tasks = node.tree.tasks.get_current_owner() is None
    return node.name is None and is_outside_tasks and node.tree.callbacks.is_owning_thread()


def _begin_shutdown(node: StackNode, request: ShutdownRequest) -> None:
    """Abandon what is pending and start the shutdown, or join the previous one."""
    tree, change = node.tree, node.change
    pending = [*node.queue, *([change.request] if change and not change.is_abandoned else [])]
    if change is not None and (not change.request.is_forced or request.crash is not None):
        change.abandon()
    has_work = node.shutdown is None or pending or tree.inbox or node.children
    if node.phase is not CLOSING and has_work:
        node.shutdown, tree.busy_nodes[node] = request, None
        request.timer_calls = tuple(call for other in pending for call in other.timer_calls)
        cancel_queued_requests(node)
        node.advance_phase("shutdown")
        if any(isinstance(other, RestoreRequest) and not other.is_forced for other in pending):
            request.skip_remaining_tasks(is_missed=False)  # a load has abandoned this game
    else:  # so that `with` still learns of a save that failed
        previous = NOTHING_TO_EXIT if node.shutdown is None else get_result(node, node.shutdown)
        previous.then(partial(resolve_request, node, request))
    while tree.inbox:
        tree.jobs.append(tree.inbox.popleft())


def _has_tasks_to_await(node: StackNode, request: ShutdownRequest) -> bool:
    changes, plan = node.tree.get_changes(), request.planner(request, node.entries)
    if any(change.running_step is not None for change in changes):
        return True
    if request.crash is not None or not isinstance(plan, Plan):
        return False
    add_steps(plan, node)
    completed = {activation for change in changes for activation in change.completed_activations}
    return any(step.activation not in completed for step in get_task_steps(plan))


class _ShutdownWait:
    """A block that waits for a shutdown. It collects exceptions, and raises them at its end.

    No frame follows, so inside it the tasks run in real time, whatever a driver has set.
    """

    def __init__(self, node: StackNode) -> None:
        self._node = node
        self._errors: list[BaseException] = []
        self._was_interrupted = False
        self._outer_policy = node.tree.tasks.policy

    def __enter__(self) -> _ShutdownWait:
        self._node.tree.tasks.policy = SchedulingPolicy(
            skips_sleeps=self._outer_policy.skips_sleeps
        )
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        tree = self._node.tree
        tree.tasks.policy = self._outer_policy
        if exception_type is None:
            # A cancellation must not be put in a group: asyncio would not recognise it.
            others = [x for x in self._errors if not isinstance(x, asyncio.CancelledError)]
            for error in others or self._errors:
                tree.callbacks.add_error(error)
            process_queue(tree)

    def add_error(self, error: BaseException, is_final: bool) -> None:
        """Collect `error`. A second Ctrl-C or cancellation, or a final one, aborts the saves."""
        if is_crash(error) or isinstance(error, SystemExit):
            self._errors.append(error)
            return
        if self._was_interrupted or is_final:
            self._abort_exit_tasks()
        if not self._was_interrupted:
            self._errors.append(error)
        self._was_interrupted = True

    def poll_listener(self) -> None:
        listener, changes = self._node.tree.listener, self._node.tree.get_changes()
        if listener is not None and changes:
            elapsed = monotonic() - min(change.start_time for change in changes)
            if listener.should_abort_shutdown(elapsed >= change_module.STALL_TIMEOUT_SECONDS):
                self._abort_exit_tasks()

    def _abort_exit_tasks(self) -> None:
        shutdown, changes = self._node.shutdown, self._node.tree.get_changes()
        if shutdown is not None and changes:
            logger.warning("shutdown was interrupted, and waits for no more exit tasks")
            shutdown.skip_remaining_tasks(is_missed=True)
            for change in changes:
                change.abandon(cancels_exit_task=True)
