"""Reporting how a request ended: the logger, observers, `then` callbacks and `on_shown`."""

import logging
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from scenestack._core.entries import SceneActivation
from scenestack._core.hierarchy import StackNode, StackTree
from scenestack._core.hooks import has_on_shown_hook
from scenestack._core.registry import get_class_id
from scenestack._core.requests import PlannedStep, Request
from scenestack._core.results import (
    ACTIVE,
    CANCELLED,
    ENTER,
    EXITED,
    RESUME,
    Cause,
    Promise,
    Result,
    get_refusal,
)

logger = logging.getLogger("scenestack")


def report_result(
    node: StackNode,
    request: Request,
    result: Result,
    steps: Sequence[PlannedStep] = (),
    is_observed: bool = True,
) -> None:
    """End `request`: log a refusal, notify the observers if `is_observed`, and resolve it."""
    tree = node.tree
    if not result.ok:
        _log_refusal(node, request, result)
    if is_observed and (tree.observers or node.observers):
        for observers in (tree.observers, node.observers):
            for key, observer in list(observers.items()):
                if key in observers:
                    tree.callbacks.run_callback(None, observer, node, request, result, steps)
    resolve_request(node, request, result)


def resolve_request(node: StackNode, request: Request, result: Result) -> None:
    """Give `result` to the callbacks and coroutines that wait for `request`."""
    request.result, request.plan = result, None
    if request.final_result is not None:
        _resolve_promise(node, request, request.final_result, result)
    if request.answer is not None and not result.ok:
        _resolve_promise(node, request, request.answer, (None, result))


def _resolve_promise(node: StackNode, request: Request, promise: Promise[Any], value: Any) -> None:
    for callback in promise.resolve(value):
        node.tree.callbacks.run_callback(request.caller, callback, value)


def refuse_request(node: StackNode, request: Request, result: Result) -> None:
    """End `request`, which is not in the queue. It is reported once no hook is running."""
    request.result, tree = result, node.tree

    def report_refusal() -> None:
        tree.chain_length = request.chain_length
        # An observer that makes a request for each overflow must not be called for ever.
        is_observed = request.chain_length <= tree.chain_limit + 1
        report_result(node, request, result, is_observed=is_observed)

    tree.jobs.append(report_refusal)


def cancel_request(node: StackNode, request: Request) -> None:
    if request.result is None:
        node.queue.remove(request)
        refuse_request(node, request, CANCELLED)


def cancel_queued_requests(node: StackNode, start: int = 0, result: Result = CANCELLED) -> None:
    """Refuse with `result` the requests at index `start` and later in the queue of `node`."""
    requests = [node.queue.pop() for _ in range(len(node.queue) - start)]
    for request in reversed(requests):
        refuse_request(node, request, result)


# The answers of `ask`


def link_answer(node: StackNode, request: Request, activation: SceneActivation) -> None:
    """Have the removal of the entry of `activation` answer the `ask` that is `request`."""
    activation.entry.send_answer = partial(_send_answer, node, request)
    activation.entry.asker, activation.entry.answer = request.caller, request.answer


def _send_answer(node: StackNode, request: Request, value: Any) -> None:
    assert request.answer is not None
    queue_length = len(node.queue)
    _resolve_promise(node, request, request.answer, (value, None))
    if request.caller is not None and request.caller.state is EXITED:
        cancel_queued_requests(node, queue_length)


def send_answers(node: StackNode, exited: Sequence[SceneActivation], value: Any) -> None:
    """Answer each `ask` whose entry has left with `exited`, top first. The lowest gets `value`."""
    for activation in reversed(exited):
        entry = activation.entry
        if entry.send_answer is not None and node.entries.get_occupant(entry) is None:
            send_answer, entry.send_answer = entry.send_answer, None
            entry.asker = entry.answer = None
            send_answer(value if activation is exited[0] else None)
            node.tree.tasks.has_new_work = True


# `on_shown`


def queue_on_shown(tree: StackTree, steps: Sequence[PlannedStep], includes_resume: bool) -> None:
    """Queue `on_shown` for the scenes that enter in `steps` or, if `includes_resume`, resume."""
    for activation, action, _, node in steps:
        is_shown = action is ENTER or (action is RESUME and includes_resume)
        if is_shown and has_on_shown_hook(activation.scene):
            tree.pending_shown[activation] = node.is_in_layer


def call_on_shown(tree: StackTree) -> None:
    """Call the queued `on_shown` of each scene that is active, and that no effect hides."""
    for activation, is_in_layer in list(tree.pending_shown.items()):
        if not activation.has_entered:
            del tree.pending_shown[activation]
        elif activation.state is ACTIVE and (is_in_layer or not tree.is_effect_playing):
            del tree.pending_shown[activation]
            tree.callbacks.run_callback(activation, activation.scene.on_shown)


# The logger


def _log_refusal(node: StackNode, request: Request, result: Result) -> None:
    """Log a refusal that its caller may not see, or that is probably a mistake."""
    if get_refusal(result).is_expected:
        return
    hint = _format_hint(node, request, result)
    # An exception that is about to be raised shows its own traceback.
    error = None if node.tree.callbacks.has_error(result.error) else result.error
    was_pending = not request.is_forced and (request.final_result or request.answer) is not None
    if hint or error or was_pending:
        suffix = f"; {hint}" if hint else ""
        logger.warning("%s was refused: %s%s", request, result.reason, suffix, exc_info=error)


def _format_hint(node: StackNode, request: Request, result: Result) -> str:
    cause, id, _ = get_refusal(result)
    if request.action is not ENTER or request.destination is None or id is None:
        return ""
    if cause is Cause.UNKNOWN:
        default = "name the scene by its class, or give the stack a family that has it"
        return format_unknown_id_hint(id, map(get_class_id, node.registry.get_classes()), default)
    if cause is Cause.STALE:
        return f"another scene covers {id}, so use reset, or pop_to({id}) first"
    has_arguments = request.destination.args or request.destination.kwargs
    if cause is Cause.DUPLICATE and has_arguments and request.name in ("go", "replace"):
        running = node.entries.by_id.get(id)
        if running is not None and (running.state is ACTIVE or running is node.entries.top):
            if running.scene.reentrant:
                return "name its class, to load into a new one"
            return format_reentrant_hint(id)
    return ""


def format_unknown_id_hint(id: str, known_ids: Iterable[str], default: str) -> str:
    """Return a suggestion of the one of `known_ids` that is closest to `id`, or `default`."""
    from difflib import get_close_matches  # slow to import, and seldom needed

    by_lowercase = {known_id.lower(): known_id for known_id in known_ids}
    matches = get_close_matches(id.lower(), by_lowercase, n=1)
    return f"did you mean {by_lowercase[matches[0]]!r}?" if matches else default


def format_reentrant_hint(id: str) -> str:
    """Return the advice for a `go` or `replace` to the running scene `id`."""
    return f"set reentrant = True on {id} to restart it"
