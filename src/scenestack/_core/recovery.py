"""Transactions: making a change that enters a scene atomic, by rolling it back if that fails.

If no leaving scene has exit code, the leaving activations are *retained*: their timers and tasks
end only once the change has succeeded, nothing is copied, and a rollback reinstates them with no
hook. Otherwise their states are backed up, and a rollback enters them again.
"""

__lazy_modules__ = ["scenestack._core.saved_attributes"]

from collections import deque
from functools import partial

from scenestack._core.commit import EnterFailure, commit_plan, commit_substack_plan
from scenestack._core.entries import SceneActivation
from scenestack._core.hierarchy import StackNode, StackTree
from scenestack._core.hooks import may_save_attributes, overrides_hook
from scenestack._core.observers import cancel_queued_requests
from scenestack._core.planning import add_steps
from scenestack._core.requests import Plan, RecoveryRequest, Request, RestoreRequest, Transaction
from scenestack._core.results import EXIT, EXITED, Cause, Refused, Result
from scenestack._core.saved_attributes import AttributeBackup, get_packages, take_baselines
from scenestack._core.teardown import close_activation, end_retained, restart_stack
from scenestack._core.validation import validate_request
from scenestack._state.backup import OwnerBackup, StateBackup, find_reachable_ids, has_state


def get_unfinished_restore(node: StackNode) -> RestoreRequest | None:
    """Return the load or recovery that has begun to replace the entries of `node`."""
    transaction = node.transaction
    request = transaction and (transaction.recovery or transaction.request)
    return request if isinstance(request, RestoreRequest) else None


def get_running_restore(tree: StackTree) -> RestoreRequest | None:
    """Return the load or recovery whose hook or task is running."""
    timing = tree.tasks.get_waiting_change()
    requests = (change.request for change in tree.get_changes() if change.timing is timing)
    request = next(requests, tree.committing_request)
    return request if isinstance(request, RestoreRequest) else None


def begin_transaction(request: Request, plan: Plan) -> Transaction:
    """Record what a rollback of `plan` needs. Call this just before its commit."""
    node = plan.node
    node.transaction = transaction = Transaction(request, plan)
    owners = () if plan.session_reset is None else plan.session_reset.state_owners
    if plan.ending_nodes:
        substacks = [x for x in plan.ending_nodes if x.tree is node.tree and x.holds_name]
        transaction.retained_nodes = substacks
        for substack in substacks:
            substack.retained_activations = [*substack.entries.activations]
    if transaction.exit_steps:
        reused_ids = {id(activation.scene) for activation in plan.entering}
        reused_ids.update(map(id, owners))
        for activation, _, _, _ in transaction.exit_steps:
            if id(activation.scene) in reused_ids or _has_exit_code(activation):
                _back_up_activations(transaction)
                break
        else:
            for activation, _, _, _ in transaction.exit_steps:
                activation.is_retained = True
    if plan.history_action is not None and (history := plan.leaving[0].entry.history):
        if plan.history_action == "pop":
            transaction.removed_history_item = history[-1]
        elif len(history) == history.maxlen:
            transaction.removed_history_item = history[0]
    if isinstance(request, RestoreRequest):
        transaction.substack_restorers.update(request.substack_restorers)
        scene_ids = {id(activation.scene) for activation in transaction.scene_backups}
        owners = [owner for owner in owners if has_state(owner) and id(owner) not in scene_ids]
        transaction.owner_backups = list(map(OwnerBackup, owners))
    if node.entries.top is None and node.name is None:
        context, backup = node.registry.stack.context, node.initial_context
        if has_state(context) and (backup is None or backup.owner is not context):
            node.initial_context = StateBackup(context)
        if plan.entering and may_save_attributes(context):
            scene_class = type(plan.entering[0].scene)
            node.tree.callbacks.run_callback(None, _take_baselines, node, scene_class)
    return transaction


def _take_baselines(node: StackNode, scene_class: type) -> None:
    take_baselines(node, get_packages(node, [scene_class]))


def _back_up_activations(transaction: Transaction) -> None:
    """Prepare a rollback that enters the leaving scenes again, instead of reinstating them."""
    transaction.retains_activations = False
    delays = transaction.timer_delays = dict[SceneActivation, dict[str, float | None]]()
    backups = transaction.scene_backups = dict[SceneActivation, StateBackup]()
    for activation, _, _, node in transaction.exit_steps:
        delays[activation] = activation.get_timer_delays()
        if has_state(activation.scene):
            backups[activation] = StateBackup(activation.scene)
        elif activation.fresh_objects:
            backup = AttributeBackup(node, activation)
            transaction.attribute_backups = {**transaction.attribute_backups, activation: backup}


def end_retained_tasks(transaction: Transaction) -> None:
    """Stop retaining the activations if they have tasks, which must not see a half-loaded game.

    Call this before `transaction` waits for an event loop.
    """
    if transaction.failure is None and _has_retained_tasks(transaction):
        _back_up_activations(transaction)
        for activation, _, _, node in transaction.exit_steps:
            close_activation(node, activation)


def _has_retained_tasks(transaction: Transaction) -> bool:
    for activation, _, _, _ in transaction.exit_steps:
        if activation.is_retained and activation.scope is not None and activation.scope.has_tasks:
            return True
    return False


def _has_exit_code(activation: SceneActivation) -> bool:
    owns_resources = activation.scope is not None and activation.scope.owns_resources
    return owns_resources or overrides_hook(activation.scene, "on_exit")


def commit_in_transaction(transaction: Transaction, request: Request, plan: Plan) -> bool:
    """Commit `plan`, and return True; or begin a rollback, and return False.

    `request` is the transaction's own or its recovery. `plan` is that request's, or one of the
    transaction's `pending_plans`.
    """
    node = transaction.plan.node
    callbacks, tasks, queue_length = node.tree.callbacks, node.tree.tasks, len(node.queue)
    callbacks.effects = request.effects
    tasks.has_pending_cancellations = _has_retained_tasks(transaction)
    try:
        if plan.node is node:
            transaction.applied_steps += plan.steps
            failure = commit_plan(request, plan, transaction)
        else:
            failure = commit_substack_plan(request, plan, transaction)
        if (
            failure is None
            and isinstance(request, RestoreRequest)
            and not transaction.pending_plans
        ):
            cancel_queued_requests(node, queue_length)  # this runs the callbacks of their answers
            failure = _finish_restored_scenes(transaction, request)
    finally:
        callbacks.effects, tasks.has_pending_cancellations = None, False
    if failure is not None or isinstance(request, RestoreRequest):
        cancel_queued_requests(node, queue_length)
    if failure is not None:
        roll_back(transaction, plan.node, failure)
    return failure is None


def _finish_restored_scenes(transaction: Transaction, request: Request) -> EnterFailure | None:
    """Undo what the hooks did to the restored attributes, and then call each `on_restore`."""
    tree, calls = transaction.plan.node.tree, []
    activations = [*dict.fromkeys(x for x in transaction.entered_activations if x.has_entered)]
    for activation in activations:
        if (restorer := activation.attribute_restorer) is not None:
            calls.append((activation, restorer.finish))
            activation.attribute_restorer = None
    calls += [(activation, activation.scene.on_restore) for activation, _ in calls]
    outer, tree.committing_request = tree.committing_request, request
    try:
        for activation, callback in calls:
            error = tree.callbacks.run_callback(activation, callback)
            if error is not None and transaction.recovery is None:
                refusal = transaction.plan.create_refusal(Cause.FAILED, activation.id, error)
                return activation, refusal
    finally:
        tree.committing_request = outer
    return None


def roll_back(transaction: Transaction, failed_node: StackNode, failure: EnterFailure) -> None:
    """Exit what has entered, after `failure` on `failed_node`, and set `transaction.recovery`.

    If the recovery itself failed, it continues without the failed scene and those above it.
    """
    node, (activation, refusal), recovery = transaction.plan.node, failure, transaction.recovery
    callbacks, queue_length = node.tree.callbacks, len(node.queue)
    callbacks.effects = (recovery or transaction.request).effects
    if recovery is not None:
        owners = (x.owner for x in failed_node.iter_ancestors() if x.parent is node)
        activation = next(filter(None, owners), activation)
        _remove_failed_entries(transaction, activation.entry.index, refusal)
        recovery.drop_activation(activation.id, len(node.entries.activations))
    else:
        plan = transaction.plan
        _remove_failed_entries(transaction, plan.retained_count, refusal)
        if isinstance(transaction.request, RestoreRequest):
            transaction.request.undo_changes()
        _restore_backups(transaction)
        if not transaction.retains_activations:
            _prepare_to_enter_again(transaction)
            # Even `SystemExit` is a crash now, since a scene may come back reset.
            callbacks.crash = callbacks.crash or refusal.error
        transaction.failure = refusal
        transaction.recovery = RecoveryRequest(
            "recovery", plan.leaving, plan.retained_count, transaction.was_paused
        )
    pending = transaction.pending_plans or ()
    transaction.pending_plans = deque(
        x for x in pending if x.node.owner and x.node.owner.has_entered
    )
    callbacks.effects = None
    cancel_queued_requests(node, queue_length)


def _remove_failed_entries(transaction: Transaction, retained_count: int, refusal: Result) -> None:
    """Exit the entries at index `retained_count` and above, passing on the error of `refusal`."""
    node = transaction.plan.node
    plan = Plan(node.entries, retained_count, (EXITED, EXIT))
    plan.is_paused = True
    add_steps(plan, node)
    plan.steps = [step for step in plan.steps if step.action is EXIT]
    transaction.applied_steps += plan.steps
    request = transaction.recovery or transaction.request
    commit_plan(request, plan, exit_error=refusal.error or Refused(refusal))


def _restore_backups(transaction: Transaction) -> None:
    """Restore the session, the time, the history, and the objects that a load has overwritten."""
    plan, node, removed_item = (
        transaction.plan,
        transaction.plan.node,
        transaction.removed_history_item,
    )
    node.registry.session, node.time = transaction.session, transaction.time
    if plan.history_action is not None:
        history = plan.leaving[0].entry.history
        if plan.history_action == "append" and history:
            history.pop()
        if removed_item is not None:
            (history.append if plan.history_action == "pop" else history.appendleft)(removed_item)
    if backups := transaction.owner_backups:
        # `load_state` may write in place, so what its owner still holds is passed as a copy.
        owned_ids = find_reachable_ids([backup.owner for backup in backups])
        shared_ids = find_reachable_ids(_find_holders(transaction)) - owned_ids
        for backup in backups:
            node.tree.callbacks.run_callback(None, backup.restore_owner, shared_ids)


def _prepare_to_enter_again(transaction: Transaction) -> None:
    """Give each exited activation its state, its timer delays and its substacks to restore."""
    backups = transaction.scene_backups
    for backup in backups.values():
        backup.restore_contents()
    shared_ids = find_reachable_ids(_find_holders(transaction)) if backups else set()
    tree, nodes = transaction.plan.node.tree, {transaction.plan.node, *transaction.retained_nodes}
    for activation, _, _, node in transaction.exit_steps:
        if node not in nodes:
            continue
        activation.saved_timer_delays = transaction.timer_delays[activation]
        shared_state: list[object] = [*activation.destination.params.values()]
        if activation in backups:
            activation.get_saved_state = state_copy = backups[activation].copy_state(shared_ids)
            shared_state.append(state_copy.state)
        elif activation in transaction.attribute_backups:
            activation.attribute_restorer = transaction.attribute_backups[activation]
        elif not activation.is_reset:
            activation.is_reset = not has_state(node.registry.stack.context)
            tree.paths_written_since_loss = set()
        activation.get_shared_state = shared_state.copy if backups else None
    restorers = transaction.substack_restorers = {}
    for substack in reversed(transaction.retained_nodes):
        if (owner := substack.owner) is not None:
            # The owner's `on_enter` may set it up as if it were new.
            substack.advance_phase("shutdown ends")
            substack.options, substack.validators = None, ()
            substack.observers.clear()
            restorer = partial(_create_substack_recovery, substack)
            restorers[owner] = [restorer, *restorers.get(owner, ())]


def _create_substack_recovery(node: StackNode) -> tuple[StackNode, RecoveryRequest]:
    activations = node.retained_activations or ()
    return node, RecoveryRequest("recovery", activations, is_paused=node.entries.is_paused)


def _find_holders(transaction: Transaction) -> list[object]:
    """Return the rest of the game. An object that it shares with a backed-up state stays shared."""
    nodes = [*transaction.plan.node.iter_ancestors()]
    nodes += [x for node in nodes for x in node.iter_descendants(node.entries.activations)]
    leaving = [step.activation for step in transaction.exit_steps]
    kept = (scene for node in nodes for scene in node.registry.session.instances.values())
    changed_ids = {id(activation.scene) for activation in (*leaving, *transaction.plan.entering)}
    return [
        *(activation.scene for node in nodes for activation in node.entries.activations),
        *(activation.scene for activation in leaving if activation.is_retained),
        *(scene for scene in kept if has_state(scene) and id(scene) not in changed_ids),
        *(activation.destination for activation in leaving),
        *(destination for activation in leaving for destination in activation.entry.history),
        [node.registry.stack.context for node in nodes],
    ]


def end_transaction(transaction: Transaction) -> None:
    """End what `transaction` still retains, after its request or its recovery has been applied."""
    node, recovery, task = transaction.plan.node, transaction.recovery, transaction.request.task
    for activation in transaction.entered_activations:
        activation.bindings = None
    if recovery is not None:
        for substack in reversed(transaction.retained_nodes):
            if transaction.retains_activations:
                plan = validate_request(*_create_substack_recovery(substack))
                assert isinstance(plan, Plan)
                commit_plan(recovery, plan, transaction)
            if transaction.retains_activations or (substack.owner and substack.owner.has_entered):
                restart_stack(substack)
        if not all(activation.has_entered for activation in transaction.plan.leaving):
            node.tree.paths_written_since_loss = set()
        for backup in () if transaction.retains_activations else transaction.owner_backups:
            node.tree.callbacks.run_callback(None, backup.reload_state)  # undoes each `on_enter`
        recovery.effects.callbacks.clear()
        recovery.effects.is_released = True
    node.transaction = None
    end_retained(transaction, task and task[0])
