"""Applying a plan: events to the machines, then the stack entries, then the hooks."""

__lazy_modules__ = ["scenestack._core.saved_attributes"]

import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from scenestack._core.entries import (
    DeferredEffects,
    SceneActivation,
    get_activation,
    get_state_before_exit,
    set_activation,
    set_state_before_exit,
)
from scenestack._core.hierarchy import StackNode
from scenestack._core.hooks import overrides_hook, set_attribute
from scenestack._core.interrupts import DeferredInterrupt
from scenestack._core.observers import cancel_queued_requests
from scenestack._core.planning import get_task_steps
from scenestack._core.registry import PendingState
from scenestack._core.requests import Plan, Request, RestoreRequest, SessionReset, Transaction
from scenestack._core.results import ENTER, EXIT, PAUSE, Cause, Result, create_refusal
from scenestack._core.saved_attributes import begin_entering, record_fresh_objects
from scenestack._core.signatures import NO_PARAMS
from scenestack._core.teardown import close_activation, end_stack, stop_stack
from scenestack._core.validation import validate_request
from scenestack._state.backup import OwnerBackup, has_state, saves_attributes
from scenestack._state.contents import Bindings, Contents

type EnterFailure = tuple[SceneActivation, Result]
"""The activation that could not enter or restore a substack, and the resulting refusal."""

SUPERSEDED = create_refusal(Cause.CANCELLED, is_expected=True)
"""For what `on_enter` pushes on a substack whose saved entries replace that."""

logger = logging.getLogger("scenestack")


def commit_plan(
    request: Request,
    plan: Plan,
    transaction: Transaction | None = None,
    exit_error: BaseException | None = None,
) -> EnterFailure | None:
    """Apply the steps of `plan`. If a scene fails to enter, stop there and return the failure.

    Exceptions of other hooks are only collected. `exit_error` is passed to the context managers
    that the exiting scenes own. `transaction` is required if a scene enters.
    """
    tree = plan.node.tree
    run_callback, outer = tree.callbacks.run_callback, (tree.committing_request, tree.running_step)
    reinstated = set(plan.entering) if plan.entering and plan.entering[0].is_retained else ()
    try:
        tree.committing_request = request
        _apply_transitions(plan)
        for tree.running_step in plan.steps:
            activation, action, _, node = tree.running_step
            if activation in reinstated:  # it gets no hook
                open_activation(node, activation, None)
                activation.has_entered, activation.is_retained = True, False
            elif action is ENTER:
                assert transaction is not None
                if (
                    refusal := _enter_with_substacks(request, plan, transaction, activation)
                ) is not None:
                    return activation, refusal
            elif action is EXIT:
                _exit_scene(node, activation, exit_error, request.task and request.task[0])
            else:
                scene = activation.scene
                run_callback(activation, scene.on_pause if action is PAUSE else scene.on_resume)
        return None
    finally:
        tree.committing_request, tree.running_step = outer
        for node in plan.ending_nodes:
            if node.retained_activations is None:
                end_stack(node)
        plan.node.invalidate_receivers()  # a hook may have drawn, and then set `is_overlay`


def commit_substack_plan(
    request: Request, plan: Plan, transaction: Transaction
) -> EnterFailure | None:
    """Commit a `plan` that restores a substack, and cancel what its hooks request of that."""
    queue_length = len(plan.node.queue)
    failure = commit_plan(request, plan, transaction)
    cancel_queued_requests(plan.node, queue_length)
    transaction.substack_steps += plan.steps
    return failure


def _apply_transitions(plan: Plan) -> None:
    """Send every event of `plan` and update the entries, as one uninterruptible operation."""
    own_node, entries, pool = plan.node, plan.node.entries, plan.node.tree.machine_pool
    for node in plan.ending_nodes:
        stop_stack(node)
    with DeferredInterrupt(wraps_any_handler=True) as interrupt:
        for activation, action, _, node in plan.steps:
            if action is ENTER:
                activation.machine, activation.version = pool.acquire(), plan.version
            activation.state = activation.machine.send_event(action)
            if action is EXIT:
                pool.release(activation.machine)
            node.entries.log.append(activation.id + ":" + action)
            if node is not own_node:
                node.increment_version()
        entries.replace_from(plan.retained_count, plan.staying or plan.entering)
        for node in plan.ending_nodes:
            node.entries.replace_from(0, ())
        if plan.history_action == "append":
            plan.entering[0].entry.history.append(plan.leaving[0].destination)
        elif plan.history_action == "pop":
            plan.entering[0].entry.history.pop()
        entries.is_paused = plan.is_paused
        own_node.increment_version()
        if interrupt.is_pending:  # it is raised after the hooks, like their exceptions
            own_node.tree.callbacks.run_callback(None, interrupt.deliver_pending)


def open_activation(
    node: StackNode, activation: SceneActivation, effects: DeferredEffects | None
) -> None:
    """Give an entering scene its activation, id and enter count. `effects` are its request's."""
    scene, id = activation.scene, activation.destination.id
    if node.parent is not None:
        activation.owner = next((x.owner for x in node.iter_ancestors() if x.owner), None)
    activation.effects = effects
    if get_activation(scene) is not activation:
        if effects is not None and _is_reused(activation) and _has_enter_code(activation):
            activation.bindings = Bindings(scene)
        set_activation(scene, activation)
    enter_count = activation.enter_count or node.registry.get_enter_count(scene, id) + 1
    set_attribute(scene, "stack", node.registry.stack)
    set_attribute(scene, "enter_count", enter_count)
    if activation.id != id:
        set_attribute(scene, "scene_id", activation.id)


def _enter_with_substacks(
    request: Request, plan: Plan, transaction: Transaction, activation: SceneActivation
) -> Result | None:
    """Run the hooks of an enter step and restore the scene's substacks, or return the refusal."""
    node, run_callback = plan.node, plan.node.tree.callbacks.run_callback
    transaction.entered_activations.append(activation)
    if (error := run_callback(activation, _enter_scene, plan, activation, request)) is not None:
        return plan.create_refusal(Cause.FAILED, activation.id, error)
    for restorer in transaction.substack_restorers.pop(activation, ()):
        found: list[tuple[StackNode, RestoreRequest | None]] = []
        if (error := run_callback(activation, _append_result, found, restorer)) is not None:
            return plan.create_refusal(Cause.FAILED, activation.id, error)
        substack, restore = found[0]
        if restore is None:
            continue
        if (refusal := restore_attached_stack(request, transaction, substack, restore)) is not None:
            return refusal
    if node.size is not None:
        run_callback(activation, activation.scene.on_resize, node.size)
    return None


def restore_attached_stack(
    request: Request, transaction: Transaction, node: StackNode, restore: RestoreRequest
) -> Result | None:
    """Apply `restore` to the attached `node` as part of `request`, or return the refusal."""
    restore.effects = request.effects
    transaction.substack_restorers.update(restore.substack_restorers)
    if isinstance(plan := validate_request(node, restore), Result):
        return plan
    cancel_queued_requests(node, 0, SUPERSEDED)
    if get_task_steps(plan):  # tasks cannot run inside a commit
        transaction.pending_plans = transaction.pending_plans or deque()
        transaction.pending_plans.append(plan)
    elif (failure := commit_substack_plan(request, plan, transaction)) is not None:
        return failure[1]
    return None


def _append_result[T](results: list[T], function: Callable[[], T]) -> None:
    results.append(function())


def _enter_scene(plan: Plan, activation: SceneActivation, request: Request) -> None:
    """Call `on_enter` and, in a load or a recovery, `load_state`."""
    scene: Any = activation.scene
    node, destination, registry = plan.node, activation.destination, plan.node.registry
    if plan.session_reset is not None and activation is plan.entering[0]:
        _reset_session(plan, plan.session_reset)
    open_activation(node, activation, request.effects)
    enter_count, pending_states = scene.enter_count, registry.session.pending_states
    if activation.enter_count is None:
        registry.set_enter_count(scene, destination.id, enter_count)
    try:
        if (pending := pending_states.get(id(scene))) is not None:
            if destination.params:
                _repeat_last_activation(node, activation, pending)
            else:
                activation.get_saved_state = pending.get_state
        get_shared_state = activation.get_shared_state
        shared_contents = None if get_shared_state is None else Contents(get_shared_state())
        activation.has_entered = True
        if scene.save_attributes or activation.attribute_restorer is not None:
            _enter_with_attributes(node, activation)
        else:
            scene.on_enter(*destination.args, **destination.kwargs)
        if shared_contents is not None:
            shared_contents.restore()
        if activation.get_saved_state is not None:
            scene.load_state(activation.get_saved_state())
    except BaseException:
        activation.has_entered = False
        if activation.enter_count is None:
            registry.set_enter_count(scene, destination.id, enter_count - 1)
        if enter_count == 1 and activation.get_saved_state is None:
            registry.evict_instance(scene)  # it may be half initialised, and holds no progress
        raise
    activation.enter_count, activation.saved_timer_delays = enter_count, NO_PARAMS
    activation.get_saved_state = activation.get_shared_state = None
    attributes = vars(scene)
    activation.attribute_ids = dict(zip(attributes, map(id, attributes.values()), strict=True))
    pending_states.pop(id(scene), None)
    if get_state_before_exit(scene) is not None:
        set_state_before_exit(scene, None)


def _enter_with_attributes(node: StackNode, activation: SceneActivation) -> None:
    """Call `on_enter`, note what it has made, and put back any saved attributes."""
    scene, restorer = activation.scene, activation.attribute_restorer
    if restorer is not None:
        restorer.before_enter()
    fresh = begin_entering(node, activation) if saves_attributes(scene) else None
    scene.on_enter(*activation.destination.args, **activation.destination.kwargs)
    if fresh is not None:
        record_fresh_objects(node, activation)
        fresh.finish()
    if restorer is not None:
        restorer.after_enter()


def _repeat_last_activation(
    node: StackNode, activation: SceneActivation, pending: PendingState
) -> None:
    """Load a pending state in an activation like the one that it was saved from, and end that.

    The scene is then as it was when the game was saved. The requests and writes of the repeated
    activation are dropped, and its changes to the context's state are undone.
    """
    scene: Any = activation.scene
    tree, callbacks = node.tree, node.tree.callbacks
    destination = pending.last_destination or activation.destination
    context, enter_count = node.registry.stack.context, scene.enter_count
    context_backup = OwnerBackup(context) if has_state(context) else None
    outer, start = (tree.committing_request, callbacks.effects), len(callbacks.request_cancellers)
    tree.committing_request, callbacks.effects = RestoreRequest("load", ()), DeferredEffects()
    repeated = SceneActivation(destination, activation.id, activation.entry)
    repeated.scene, repeated.enter_count = scene, max(1, enter_count - 1)
    open_activation(node, repeated, callbacks.effects)
    try:
        scene.on_enter(*destination.args, **destination.kwargs)
        try:
            scene.load_state(pending.get_state())
        except Exception as error:  # it may need other arguments, and must not lock the scene
            logger.warning("the loaded state of %s is dropped: %r", activation.id, error)
            tree.paths_written_since_loss = set()
        scene.on_exit()
    finally:
        repeated.bindings = None
        close_activation(node, repeated)
        set_activation(scene, activation)
        set_attribute(scene, "enter_count", enter_count)
        tree.committing_request, callbacks.effects = outer
        callbacks.cancel_requests_from(start)
        if context_backup is not None:
            context_backup.restore_owner()


def _reset_session(plan: Plan, reset: SessionReset) -> None:
    registry = plan.node.registry
    registry.session, plan.node.time = reset.session, reset.time
    for activation in plan.entering:
        scene, id, enter_count = activation.scene, activation.destination.id, activation.enter_count
        if activation.id == id:
            registry.cache_instance(scene)
        if enter_count is not None and enter_count > registry.get_enter_count(scene, id):
            registry.set_enter_count(scene, id, enter_count)
    reset.load_states()


def _exit_scene(
    node: StackNode,
    activation: SceneActivation,
    error: BaseException | None,
    requesting_task: object,
) -> None:
    had_entered, activation.has_entered = activation.has_entered, False
    if not activation.is_retained:
        if had_entered:
            _record_state_before_exit(activation)
            node.tree.callbacks.run_callback(activation, activation.scene.on_exit)
        close_activation(node, activation, error, requesting_task)


def _record_state_before_exit(activation: SceneActivation) -> None:
    """Keep a kept scene's state for later saves, in case `on_exit` tears down what it needs."""
    scene: Any = activation.scene
    if has_state(scene) and overrides_hook(scene, "on_exit") and _is_reused(activation):
        with suppress(Exception):
            state = scene.save_state()
            set_state_before_exit(scene, lambda: state)


def _has_enter_code(activation: SceneActivation) -> bool:
    scene, is_restored = activation.scene, activation.enter_count is not None
    return is_restored or overrides_hook(scene, "on_enter") or overrides_hook(scene, "before_enter")


def _is_reused(activation: SceneActivation) -> bool:
    return activation.scene.keep_instance or not isinstance(activation.destination.source, type)


def resize_scenes(node: StackNode, size: object) -> None:
    """Call `on_resize(size)` on each scene of `node` and of its substacks and layers."""
    node.size = size
    for owner in (*node.entries.activations, None):
        if owner is not None:
            node.tree.callbacks.run_callback(owner, owner.scene.on_resize, size)
        for child in node.get_named_children(owner):
            if child.size is not size:  # or else the hook has just created it
                resize_scenes(child, size)
