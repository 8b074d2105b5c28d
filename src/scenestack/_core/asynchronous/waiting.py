"""Driving a stack without frames: `settle`, `idle`, and awaiting a result or an answer."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from threading import get_ident
from typing import Any

from scenestack._core.asynchronous.change import AsyncChange
from scenestack._core.asynchronous.event_loop import (
    get_running_loop,
    limit_passes,
    resolve_future_threadsafe,
)
from scenestack._core.asynchronous.tasks import (
    CURRENT_TASK_OWNER,
    FRAME_BUDGET_SECONDS,
    call_on_join,
)
from scenestack._core.dispatcher import (
    process_pending_jobs,
    process_queue,
    schedule_job,
    start_changes,
)
from scenestack._core.hierarchy import StackNode, StackTree
from scenestack._core.results import Promise

POLL_INTERVAL_SECONDS = 0.05
"""How often a wait checks for Ctrl-C, for other threads and for the window."""
_PASSES_AFTER_SKIP = 20
_MAX_SETTLE_PASSES = 10_000
"""The loop passes that `settle` gives the scenes' own tasks, which may always be ready."""
_MAX_IDLE_PASSES = 50
"""The same for `idle`, which cannot see whether the program's loop has anything ready."""
_PASSES_FOR_NEW_WORK = 4


def settle_tree(tree: StackTree) -> None:
    """Block until no change can advance, skipping sleeps."""
    _require_top_level_call(tree, "settle")
    if get_running_loop() is not None:
        if _commit_finished_changes(tree):
            raise RuntimeError(format_blocking_call_error("settle", "idle"))
        return
    while True:
        while poll_tree(tree, skips_sleeps=True):
            pass
        suspended_changes = tree.get_changes()
        tree.tasks.run_private_loop(limit_passes(_MAX_SETTLE_PASSES))
        if tree.get_changes() == suspended_changes and not tree.inbox:
            process_queue(tree)
            return


async def wait_until_idle(tree: StackTree) -> None:
    """As `settle_tree`, for a running event loop."""
    _require_top_level_call(tree, "idle")
    is_outside_tasks = tree.tasks.get_current_owner() is None

    def has_no_change() -> bool:
        require_no_deadlock(tree, "idle()")
        return not _commit_finished_changes(tree, releases_changes=is_outside_tasks)

    idle_pass_count = 0
    while True:
        idle_pass_count = 0 if _get_unfinished_changes(tree) else idle_pass_count + 1
        await wait_until(tree, has_no_change, skips_sleeps=is_outside_tasks)
        if not tree.tasks.live_tasks or idle_pass_count > _MAX_IDLE_PASSES:
            return
        tree.tasks.run_with_budget(FRAME_BUDGET_SECONDS)
        await asyncio.sleep(0)


async def wait_for_promise(node: StackNode, promise: Promise[Any]) -> None:
    """Wait for a result or an answer of `node`, driving the stack unless something else does."""
    tree = node.tree
    if tree.tasks.get_current_owner() is None and tree.callbacks.thread_id == get_ident():
        await wait_until(tree, lambda: promise.is_resolved, skips_sleeps=False)
        return
    while not promise.is_resolved:
        if is_blocked_by_current_task(node, node.change):
            raise _create_deadlock_error(tree, "awaiting a request")
        future = asyncio.get_running_loop().create_future()

        def wake(_: object, future: asyncio.Future[None] = future) -> None:
            resolve_future_threadsafe(future)

        promise.add_callback(wake)
        with call_on_join(wake):
            await future


async def wait_until(tree: StackTree, is_done: Callable[[], bool], skips_sleeps: bool) -> None:
    """Drive `tree` until `is_done()`. If `skips_sleeps`, the sleeps of changes end at once."""
    loop, tasks = asyncio.get_running_loop(), tree.tasks
    while True:
        process_pending_jobs(tree)
        if is_done():
            return
        changes, waiter = _get_unfinished_changes(tree), loop.create_future()
        # Neither a task on the private loop nor a new sleep resolves `waiter`.
        has_other_loop = tasks.private_loop is not None and tasks.private_loop.loop is not loop
        timeout = POLL_INTERVAL_SECONDS if changes else None
        if has_other_loop or (skips_sleeps and changes):
            timeout = 0.001
        tree.waiters.add(waiter)
        try:
            if _advance_sleeps(tree, changes, skips_sleeps) or tree.inbox:
                resolve_future_threadsafe(waiter)
            tasks.run_with_budget(FRAME_BUDGET_SECONDS)
            await asyncio.wait([waiter], timeout=timeout)
        finally:
            tree.waiters.discard(waiter)


def poll_tree(tree: StackTree, skips_sleeps: bool) -> bool:
    """Advance `tree` for one poll interval, and return whether there was a task to wait for."""
    changes = _commit_finished_changes(tree)
    if changes:
        _poll_changes(tree, changes, skips_sleeps)
    return bool(changes)


def complete_change(tree: StackTree, change: AsyncChange, timeout: float) -> bool:
    """Wait for the tasks of `change`, skipping their sleeps, and then commit or refuse it.

    Return False if they take longer than `timeout` seconds.
    """
    deadline = time.monotonic() + timeout
    while not change.is_finished:
        if time.monotonic() > deadline:
            return False
        start_changes(tree)
        children = [child for child in change.child_changes if not child.is_finished]
        _poll_changes(tree, [change, *children], skips_sleeps=True)
    change.is_released = True
    process_queue(tree)
    return True


def run_new_tasks(node: StackNode) -> None:
    """Give the new and the answered tasks a fixed number of passes, however slow the machine."""
    callbacks = node.tree.callbacks
    if node.change is None and callbacks.callback_kind is None and callbacks.is_owning_thread():
        node.tree.tasks.run_private_loop(limit_passes(_PASSES_FOR_NEW_WORK))
        process_queue(node.tree)


def _poll_changes(tree: StackTree, changes: list[AsyncChange], skips_sleeps: bool) -> None:
    """Run the event loop until one of `changes` finishes or `POLL_INTERVAL_SECONDS` elapses."""
    tasks, task, deadline = tree.tasks, changes[0].task, time.monotonic() + POLL_INTERVAL_SECONDS
    assert task is not None

    def should_stop() -> bool:
        can_skip = skips_sleeps and any(x.timing.sleeps.get_pending_calls() for x in changes)
        return can_skip or any(x.is_finished for x in changes) or time.monotonic() > deadline

    has_skipped = _advance_sleeps(tree, changes, skips_sleeps)
    if task in tasks.private_tasks and has_skipped:
        tasks.run_private_loop(limit_passes(_PASSES_AFTER_SKIP))
    elif task in tasks.private_tasks:
        tasks.run_private_loop(should_stop, POLL_INTERVAL_SECONDS)
    elif task.get_loop().is_running():  # on the thread that owned the stack before
        time.sleep(POLL_INTERVAL_SECONDS)
    else:  # the program's own loop, between two of its runs
        task.get_loop().run_until_complete(asyncio.wait([task], timeout=0.001))


def _commit_finished_changes(tree: StackTree, releases_changes: bool = True) -> list[AsyncChange]:
    """Commit every change that can be, and return those that still have a task to finish."""
    process_pending_jobs(tree)
    while releases_changes and (held := [x for x in tree.get_changes() if not x.is_released]):
        for change in held:
            change.is_released = True
        process_pending_jobs(tree)
    return _get_unfinished_changes(tree)


def _get_unfinished_changes(tree: StackTree) -> list[AsyncChange]:
    return [change for change in tree.get_changes() if not change.is_finished]


def _advance_sleeps(tree: StackTree, changes: list[AsyncChange], skips_sleeps: bool) -> bool:
    """Skip the sleeps of `changes`, or run them in real time. Return whether one was skipped."""
    has_skipped = False
    for change in changes:
        if not skips_sleeps:
            change.enable_real_time()
        elif (seconds := change.get_seconds_to_skip()) is not None:
            schedule_job(tree, partial(change.update, seconds))
            has_skipped = True
    return has_skipped


def is_blocked_by_current_task(
    node: StackNode, own_change: AsyncChange | None, must_end_stack: bool = False
) -> bool:
    """Return whether `node` waits for a change that is itself waiting for the running task.

    That is `own_change`, or an ancestor's; if `must_end_stack`, only one that will end `node`.
    """
    if (owner := CURRENT_TASK_OWNER.get()) is None or owner.waiting_change is None:
        return False
    blocking = node.find_blocking_change()
    if blocking is not None and must_end_stack and node not in blocking.plan.ending_nodes:
        blocking = None
    return any(x is not None and x.timing is owner.waiting_change for x in (own_change, blocking))


def require_no_deadlock(tree: StackTree, call_label: str) -> None:
    """Raise `RuntimeError` if a change waits for the running task, so that it must not wait."""
    if tree.tasks.get_waiting_change() is not None:
        raise _create_deadlock_error(tree, call_label)


def _create_deadlock_error(tree: StackTree, call_label: str) -> RuntimeError:
    timing = tree.tasks.get_waiting_change()
    request = next((f" {x.request}" for x in tree.get_changes() if x.timing is timing), "")
    return RuntimeError(
        f"{call_label} would deadlock: the pending request{request} is awaiting the current task"
    )


def format_blocking_call_error(call_name: str, async_name: str) -> str:
    return f"{call_name}() would block the running event loop; use `await stack.{async_name}()`"


def _require_top_level_call(tree: StackTree, call_name: str) -> None:
    if not tree.callbacks.is_owning_thread():
        raise RuntimeError(
            f"{call_name}(): the stack belongs to thread {tree.callbacks.thread.name!r}; "
            "use result.then here, or call update to take the stack over"
        )
    if tree.callbacks.callback_kind is not None:
        raise RuntimeError(
            f"{call_name}() inside a hook or frame call would wait for that call; use result.then"
        )
