"""Running a tree's jobs and requests one at a time, in order of arrival, on the owning thread."""

import logging
from functools import partial
from threading import get_ident

from scenestack._core.asynchronous.event_loop import (
    get_running_loop,
    is_on_private_loop,
    resolve_future_threadsafe,
)
from scenestack._core.asynchronous.tasks import CURRENT_TASK_OWNER
from scenestack._core.callbacks import HOOK
from scenestack._core.coordinator import advance_stack, can_advance
from scenestack._core.hierarchy import MAX_CHAIN_LENGTH, Job, StackTree
from scenestack._core.requests import RestoreRequest

logger = logging.getLogger("scenestack")


def schedule_job(tree: StackTree, job: Job) -> None:
    """Run `job` on the owning thread, as soon as no hook or frame call is running."""
    if get_ident() != tree.callbacks.thread_id:
        post_job(tree, job)
    else:
        tree.jobs.append(job)
        process_queue(tree)


def post_job(tree: StackTree, job: Job) -> None:
    """Queue `job` from another thread."""
    tree.inbox.append(job)
    tree.callbacks.set_pending_work()
    _wake_waiters(tree)


def process_queue(tree: StackTree) -> None:
    """Run the queued jobs and requests, then raise the exceptions that hooks raised.

    Inside a hook or frame call, only set the pending-work flag: the outermost call processes the
    queue. Inside a scene task, process the queue but leave the exceptions pending.
    """
    if tree.callbacks.callback_kind is not None:
        tree.callbacks.set_pending_work()
    elif tree.tasks.get_current_owner() is None:
        _drain_queue(tree)
        tree.callbacks.raise_errors()
    else:
        _drain_queue_without_raising(tree)


def process_pending_jobs(tree: StackTree) -> None:
    """As `process_queue`, but also run the jobs of other threads, and start new changes."""
    if tree.callbacks.callback_kind is not None:
        return
    for _ in range(len(tree.inbox)):
        if tree.inbox:  # or else a shutdown took the rest
            tree.jobs.append(tree.inbox.popleft())
            _drain_queue(tree)
    process_queue(tree)
    start_changes(tree)


def start_changes(tree: StackTree) -> None:
    """Start the task of each asynchronous change that has none yet."""
    for change in tree.get_changes():
        change.start(partial(_resume_from_loop, tree))


def _resume_from_loop(tree: StackTree, job: Job | None) -> None:
    """Continue from an event loop callback. On the program's own loop, no `update` need follow."""
    callbacks = tree.callbacks
    if callbacks.thread_id != get_ident():
        post_job(tree, job or int)
        return
    if job is not None:
        tree.jobs.append(job)
    if callbacks.callback_kind is None and (job is not None or not is_on_private_loop()):
        _drain_queue_without_raising(tree)
    callbacks.set_pending_work()
    _wake_waiters(tree)


def _drain_queue(tree: StackTree) -> None:
    callbacks = tree.callbacks
    # Hooks are not part of the task whose request they serve.
    token = None if CURRENT_TASK_OWNER.get() is None else CURRENT_TASK_OWNER.set(None)
    try:
        callbacks.callback_kind, callbacks.caller, callbacks.idle_thread_id = HOOK, None, None
        has_worked = _run_until_blocked(tree)
        callbacks.callback_kind = None
    finally:
        callbacks.callback_kind = None  # twice, so that Ctrl-C on either line leaves it unset
        tree.chain_length, tree.chain_limit = 0, MAX_CHAIN_LENGTH
        if token is not None:
            CURRENT_TASK_OWNER.reset(token)
    if not tree.busy_nodes:
        callbacks.clear_pending_work()
        if tree.inbox:  # read last: another thread appends first, and sets the flag second
            callbacks.set_pending_work()
    elif not callbacks.errors and get_running_loop() is not None:
        start_changes(tree)  # not while an exception is pending, since that may be a crash
    if has_worked and tree.waiters:
        _wake_waiters(tree)


def _run_until_blocked(tree: StackTree) -> bool:
    """Run jobs, then requests, then releases of shared assets. Return whether there were any."""
    jobs, has_worked = tree.jobs, False
    while True:
        if jobs:
            jobs.popleft()()
        else:
            for node in tree.busy_nodes:
                if can_advance(node):
                    advance_stack(node)
                    break
            else:
                # The scenes that a load or a recovery has yet to enter may need the same assets.
                if not tree.shared_assets.unreferenced or any(
                    isinstance(change.request, RestoreRequest) for change in tree.get_changes()
                ):
                    return has_worked
                assets = tree.shared_assets
                assets.close_unreferenced_asset(next(reversed(assets.unreferenced)))
        has_worked = True


def _drain_queue_without_raising(tree: StackTree) -> None:
    """Leave the exceptions of hooks for the next `update`, `settle` or `await`."""
    error_count = len(tree.callbacks.errors)
    _drain_queue(tree)
    if not tree.waiters and not is_on_private_loop():  # there may be no next call
        for error in tree.callbacks.errors[error_count:]:
            logger.error("a hook raised; the stack's next call will too", exc_info=error)


def _wake_waiters(tree: StackTree) -> None:
    for waiter in list(tree.waiters):
        resolve_future_threadsafe(waiter)
