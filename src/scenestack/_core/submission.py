"""Accepting requests from any thread: the queue and its limits, pending results, suspension."""

from functools import partial
from threading import get_ident
from typing import Any

from scenestack._core.asynchronous.waiting import is_blocked_by_current_task, wait_for_promise
from scenestack._core.callbacks import HOOK
from scenestack._core.coordinator import apply_suspension, can_advance
from scenestack._core.dispatcher import post_job, process_queue, schedule_job
from scenestack._core.hierarchy import CLOSING, StackNode
from scenestack._core.observers import cancel_request, refuse_request
from scenestack._core.planning import plan_pause_or_resume
from scenestack._core.requests import Plan, Request
from scenestack._core.results import BUSY, CANCELLED, OVERFLOW, PAUSE, Action, Promise, Result
from scenestack._core.validation import validate_request

MAX_QUEUE_LENGTH = 10_000

_NON_EXITING_REQUEST_NAMES = ("push", "ask", "pause_top", "resume_top", "load")


def submit_request(node: StackNode, request: Request) -> Result:
    """Queue `request` on `node`, serve it if no callback is running, and return its result."""
    tree, callbacks = node.tree, node.tree.callbacks
    task_owner, callback_kind = tree.tasks.get_current_owner(), callbacks.callback_kind
    if task_owner is not None:
        request.task, request.caller = (task_owner, task_owner.scope), task_owner.activation
    if get_ident() != callbacks.thread_id:
        return _post_request(node, request)
    if task_owner is None and callback_kind is None:
        callbacks.clear_crash()
    elif task_owner is None:
        request.caller = callbacks.caller
        if callbacks.timer_call is not None and request.name not in _NON_EXITING_REQUEST_NAMES:
            request.timer_calls = (callbacks.timer_call,)
        if callback_kind is HOOK:
            request.chain_length = tree.chain_length + 1
    _enqueue_request(
        node, request, waits_for_change=task_owner is not None or callback_kind is HOOK
    )
    if callback_kind is not None:
        callbacks.request_cancellers.append(
            (callbacks.caller, partial(cancel_request, node, request))
        )
        if request.result is None and _is_next(node, request):
            # Validate it now, so that its caller learns of a refusal at once.
            if isinstance(outcome := validate_request(node, request), Plan):
                request.plan = outcome
            else:
                refuse_request(node, node.queue.popleft(), outcome)
    process_queue(tree)
    return get_result(node, request)


def get_result(node: StackNode, request: Request) -> Result:
    """Return the final result of `request` if it has ended, or else a pending one."""
    if request.result is not None:
        return request.result
    if request.final_result is None:
        request.final_result = create_promise(node)
    return request.create_pending_result()


def create_promise(node: StackNode) -> Promise[Any]:
    return Promise(partial(wait_for_promise, node))


def _post_request(node: StackNode, request: Request) -> Result:
    if len(node.tree.inbox) + len(node.queue) >= MAX_QUEUE_LENGTH:
        # Refused on the caller's thread, so that a flood of requests takes no memory.
        if request.answer is not None:
            request.answer.resolve((None, OVERFLOW))
        return OVERFLOW
    pending = get_result(node, request)
    post_job(node.tree, partial(_enqueue_request, node, request, waits_for_change=True))
    return pending


def _enqueue_request(node: StackNode, request: Request, waits_for_change: bool) -> None:
    """Append `request` to the queue, or refuse it as `busy`, `overflow` or `cancelled`."""
    tree, change = node.tree, node.change
    request.version = node.entries.version
    if change is not None and change.is_abandoned and change.timing.saving_activation is None:
        change = None  # after `cancel`, only a running exit task makes the stack busy
    is_queue_full = len(node.queue) >= MAX_QUEUE_LENGTH
    if (change and not waits_for_change) or (
        (change or node.parent) and is_blocked_by_current_task(node, change, must_end_stack=True)
    ):
        refuse_request(node, request, BUSY)
    elif is_queue_full or request.chain_length > tree.chain_limit:
        if is_queue_full and request.chain_length > 1:
            tree.chain_limit = (
                1  # hooks that each make two requests would refill the queue for ever
            )
        refuse_request(node, request, OVERFLOW)
    elif node.phase is CLOSING or (node.parent and node.root.phase is CLOSING):
        refuse_request(node, request, CANCELLED)
    else:
        node.queue.append(request)
        tree.busy_nodes[node] = None


def _is_next(node: StackNode, request: Request) -> bool:
    if node.change is not None or node.queue[0] is not request:
        return False
    return next(filter(can_advance, node.tree.busy_nodes), None) is node


def cancel_change(node: StackNode) -> bool:
    """Abandon the asynchronous change of `node`, and return whether there was one to abandon."""
    change = node.change
    if change is None or change.request.is_forced:
        return False
    if get_ident() == node.tree.callbacks.thread_id:
        change.abandon()  # at the call, so that the caller's next request is not `busy`
    schedule_job(node.tree, change.abandon)
    return True


class _SuspensionRequest(Request):
    is_forced = True


def submit_suspension(node: StackNode, name: str, action: Action) -> Result:
    """Suspend or wake `node` and its layers, which pause before it and resume after it."""
    request = _SuspensionRequest(name, plan_pause_or_resume, action)
    pending = get_result(node, request)

    def apply_to_all() -> None:
        layers = [layer for layer in node.iter_descendants([None]) if layer.owner is None]
        for target in [*layers, node][:: 1 if action is PAUSE else -1]:
            layer_request = _SuspensionRequest(name, plan_pause_or_resume, action)
            apply_suspension(target, request if target is node else layer_request)

    schedule_job(node.tree, apply_to_all)
    return pending if request.result is None else request.result
