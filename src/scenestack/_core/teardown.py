"""Ending activations, and the stacks that are attached to them.

An attached stack is first *stopped*, just before its scenes exit with its owner. It is *ended*
once that change can no longer be rolled back.
"""

import asyncio

from scenestack._core.asynchronous.change import AsyncChange
from scenestack._core.entries import SceneActivation, get_activation, set_activation
from scenestack._core.hierarchy import CLOSING, StackNode
from scenestack._core.hooks import set_attribute
from scenestack._core.observers import refuse_request, resolve_request, send_answers
from scenestack._core.registry import SessionState
from scenestack._core.requests import NOTHING_TO_EXIT, Transaction
from scenestack._core.results import CANCELLED


def close_activation(
    node: StackNode,
    activation: SceneActivation,
    error: BaseException | None = None,
    requesting_task: object = None,
) -> None:
    """End `activation`, which has exited or will not enter, and release what it holds.

    `error` is passed to the context managers that it owns. `requesting_task` asked for the exit.
    """
    scene, destination = activation.scene, activation.destination
    activation.is_retained = False
    for child in node.get_named_children(activation) if node.children else ():
        if child.retained_activations is None:
            end_stack(child)
    if activation.scope is not None:
        activation.scope.close(error, requesting_task)
        activation.scope = None
    if get_activation(scene) is not activation:
        return
    set_activation(scene, None)
    if activation.bindings is not None:
        activation.bindings.restore()
        activation.bindings = None
    set_attribute(scene, "enter_count", node.registry.get_enter_count(scene, destination.id))
    if activation.id != destination.id and not isinstance(destination.source, type):
        set_attribute(scene, "scene_id", destination.id)
    if not scene.keep_instance:
        node.registry.evict_instance(scene)


def close_entering_activations(change: AsyncChange) -> None:
    """End the activations that `change` was to enter, after it failed or was abandoned."""
    error = change.failures[0][1] if change.failures else asyncio.CancelledError()
    for activation in reversed(change.plan.entering):
        close_activation(change.plan.node, activation, error)


def end_retained(transaction: Transaction, requesting_task: object = None) -> None:
    """End the activations and substacks that `transaction` retains, and has not put back."""
    for activation, _, _, node in transaction.exit_steps:
        if activation.is_retained:
            close_activation(node, activation, None, requesting_task)
    for node in transaction.retained_nodes:
        if node.retained_activations is not None:
            node.retained_activations = None
            end_stack(node)


def stop_stack(node: StackNode) -> None:
    """Set the queue of the attached stack `node` aside, and abandon its change and shutdown."""
    node.exited_activations += node.entries.activations
    node.stopped_requests += node.queue
    node.queue.clear()
    node.advance_phase("shutdown")
    transaction, node.transaction = node.transaction, None
    if (change := node.change) is not None:
        change.abandon(cancels_exit_task=True)
        node.set_change(None)
        close_entering_activations(change)
        if transaction is not None and transaction.failure is not None:
            node.exited_activations += transaction.plan.leaving
            node.tree.paths_written_since_loss = set()
            refuse_request(node, transaction.request, transaction.failure)
        elif change.request is not node.shutdown:
            refuse_request(node, change.request, CANCELLED)
    if transaction is not None:
        end_retained(transaction)
    if node.shutdown is not None and node.is_shutting_down:
        resolve_request(node, node.shutdown, NOTHING_TO_EXIT)


def restart_stack(node: StackNode) -> None:
    """Undo `stop_stack`, once a rollback has put the scenes of `node` back."""
    node.advance_phase("shutdown ends")
    node.queue.extendleft(reversed(node.stopped_requests))
    node.exited_activations, node.stopped_requests, node.retained_activations = [], [], None
    node.tree.busy_nodes[node] = None


def end_stack(node: StackNode) -> None:
    """Detach `node`. A stack passed to `own` can be used again; a layer or a substack cannot."""
    if node.parent is None:
        return
    if node.name is not None and node.phase is not CLOSING:  # its owner never entered
        stop_stack(node)
    for request in node.stopped_requests:
        refuse_request(node, request, CANCELLED)
    exited, node.exited_activations, node.stopped_requests = node.exited_activations, [], []
    send_answers(node, exited, None)
    node.detach_from_parent()
    if node.name is not None:  # with its reference cycles broken, it leaves no garbage
        node.registry.session, node.loading_scene = SessionState(), None
        del node.registry.stack
    elif not node.is_shutting_down:
        node.advance_phase("shutdown ends")
