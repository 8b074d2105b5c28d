"""Serving one stack's requests: validation, tasks, commit and report, one step at a time."""

import logging
from collections.abc import Callable, Sequence

from scenestack._core.asynchronous.change import AsyncChange
from scenestack._core.callbacks import combine_errors
from scenestack._core.checkpoint_restore import CheckpointRequest
from scenestack._core.commit import commit_plan, open_activation
from scenestack._core.hierarchy import CHANGING, CLOSING, READY, SUSPENDED, StackNode
from scenestack._core.observers import (
    call_on_shown,
    link_answer,
    queue_on_shown,
    report_result,
    send_answers,
)
from scenestack._core.planning import get_task_steps
from scenestack._core.recovery import (
    begin_transaction,
    commit_in_transaction,
    end_retained_tasks,
    end_transaction,
    roll_back,
)
from scenestack._core.requests import (
    NOTHING_TO_EXIT,
    Plan,
    PlannedStep,
    RecoveryRequest,
    Request,
    ShutdownRequest,
    Transaction,
)
from scenestack._core.results import (
    ACTIVE,
    CANCELLED,
    ENTER,
    EXIT,
    IDLE,
    NO_VALUE,
    PAUSE,
    Result,
    get_refusal,
)
from scenestack._core.teardown import close_entering_activations, end_stack
from scenestack._core.validation import validate_request

logger = logging.getLogger("scenestack")


def can_advance(node: StackNode) -> bool:
    """Return whether `advance_stack(node)` has something to do now."""
    change, is_held = node.change, node.phase is SUSPENDED
    if node.parent is not None:
        if node.find_blocking_change() is not None:
            return not (node.queue or change or node.is_shutting_down)
        if node.phase is not CLOSING and node.name is not None:
            is_held |= node.is_paused_by_owner or node.root.phase is SUSPENDED
    if change is None:
        return not is_held or not node.queue
    awaits_release = node.tree.tasks.policy.uses_virtual_time and not change.is_released
    if not change.is_finished or (awaits_release and node.phase is not CLOSING):
        return False
    # A refusal changes nothing, unless it needs a rollback.
    return not is_held or (change.get_refusal() is not None and node.transaction is None)


def advance_stack(node: StackNode) -> None:
    """End the asynchronous change of `node`, or else serve its next request."""
    if node.change is not None:
        _end_change(node, node.change)
    elif node.queue:
        _serve_request(node, node.queue[0])
    elif node.shutdown is not None and node.is_shutting_down:
        node.queue.append(node.shutdown)
    else:
        del node.tree.busy_nodes[node]


def _serve_request(node: StackNode, request: Request) -> None:
    node.tree.chain_length = request.chain_length
    if node.phase is not CLOSING:
        node.shutdown = None
    if node.transaction is not None:  # Ctrl-C interrupted the stack's own code
        end_transaction(node.transaction)
    try:  # it stays in the queue during validation, so that no request gets ahead of it
        is_cancelled = request.task is not None and request.task[1].has_cancelled(request.task[0])
        outcome = CANCELLED if is_cancelled else validate_request(node, request)
    finally:
        node.queue.popleft()
    if not node.queue and node.shutdown is None:
        del node.tree.busy_nodes[node]  # its next request is served after those of other stacks
    _execute_plan(node, request, outcome)


def _execute_plan(node: StackNode, request: Request, plan: Plan | Result) -> None:
    """Start the tasks of `plan` if it has any, or else commit it. A `Result` is a refusal."""
    if isinstance(plan, Result):
        _end_refused_request(node, request, plan, get_refusal(plan).subject)
        return
    steps = get_task_steps(plan)
    if not (steps or plan.ending_nodes):
        _commit_request(node, request, plan)
        return
    steps = [step for step in request.select_tasks(steps) if not _should_skip_exit_task(step)]
    child_changes = [child.change for child in plan.ending_nodes if child.change is not None]
    for change in child_changes:
        change.abandon()
    if steps or not all(change.is_finished for change in child_changes):
        request.plan = plan
        _start_change(node, request, plan, steps, child_changes)
    else:
        _commit_request(node, request, plan)


def _should_skip_exit_task(step: PlannedStep) -> bool:
    if step.action is not EXIT or not step.activation.is_reset:
        return False
    logger.warning(
        "%s.before_exit is skipped: a recovery reset the scene, and it would save that reset "
        "state; define save_state and load_state on the scene",
        step.activation.id,
    )
    return True


def _start_change(
    node: StackNode,
    request: Request,
    plan: Plan,
    steps: list[PlannedStep],
    child_changes: Sequence[AsyncChange] = (),
) -> None:
    for step in steps:
        if step.action is ENTER:
            open_activation(step.node, step.activation, request.effects)
    scopes = {step: step.node.get_scope(step.activation) for step in steps}
    node.set_change(AsyncChange(request, plan, scopes, child_changes, node.tree.tasks))


def _end_change(node: StackNode, change: AsyncChange) -> None:
    request, plan = change.request, change.plan
    node.tree.chain_length = request.chain_length
    node.set_change(None)
    if node.shutdown is not None:
        is_own_change = request is node.shutdown
        node.shutdown.record_tasks(change.completed_activations, change.failures, is_own_change)
    if request is node.shutdown or (refusal := change.get_refusal()) is None:
        _commit_request(node, request, plan)
        return
    close_entering_activations(change)
    if plan.node is node:
        failed_id = change.failures[0][0].activation.id if change.failures else None
        _end_refused_request(node, request, refusal, failed_id)
        return
    transaction = node.transaction
    assert transaction is not None
    if transaction.recovery is not None:
        report_result(node, request, refusal, is_observed=False)
    roll_back(transaction, plan.node, (plan.entering[0], refusal))
    _execute_recovery(node, transaction)


def _end_refused_request(
    node: StackNode, request: Request, refusal: Result, failed_id: str | None
) -> None:
    """End `request`, which has changed nothing. A recovery continues without `failed_id`."""
    is_recovery = isinstance(request, RecoveryRequest)
    report_result(node, request, refusal, is_observed=not is_recovery)
    if isinstance(request, RecoveryRequest):
        request.drop_activation(failed_id, request.retained_count)
        _execute_plan(node, request, validate_request(node, request))


def _execute_recovery(node: StackNode, transaction: Transaction) -> None:
    assert transaction.recovery is not None
    transaction.recovery.plan = None
    _execute_plan(node, transaction.recovery, validate_request(node, transaction.recovery))


def _commit_request(node: StackNode, request: Request, plan: Plan) -> None:
    """Commit `plan`, and then end `request`, start its next tasks, or start its recovery."""
    tree = node.tree
    if isinstance(request, CheckpointRequest) and (tasks := request.begin_cleanup()):
        node.set_change(AsyncChange(request, plan, {}, (), tree.tasks, tasks))
        return
    if tree.listener is not None:
        tree.callbacks.run_callback(None, tree.listener.before_steps, plan.steps)
    if request.answer is not None:
        link_answer(node, request, plan.entering[0])
    commit = commit_in_transaction
    if isinstance(request, CheckpointRequest):
        commit = request.commit
    elif not plan.entering and not isinstance(request, RecoveryRequest):
        commit_plan(request, plan, exit_error=request.crash)
        _end_applied_request(node, request, plan)
        return
    transaction = node.transaction or begin_transaction(request, plan)
    if not commit(transaction, request, plan):
        _execute_recovery(node, transaction)
    elif transaction.pending_plans:
        end_retained_tasks(transaction)
        plan = transaction.pending_plans.popleft()
        _start_change(node, request, plan, get_task_steps(plan))
    elif isinstance(request, CheckpointRequest):
        request.finish(transaction)
    else:
        end_transaction(transaction)
        if transaction.substack_steps:
            queue_on_shown(tree, transaction.substack_steps, includes_resume=False)
        if transaction.failure is None:
            _end_applied_request(node, request, transaction.plan)
            return
        if isinstance(transaction.request, CheckpointRequest):
            transaction.request.queue_undo(transaction)
        report_result(node, transaction.request, transaction.failure, transaction.applied_steps)
        send_answers(node, transaction.plan.leaving, None)
        if not transaction.retains_activations:
            queue_on_shown(tree, transaction.applied_steps, includes_resume=False)
        call_on_shown(tree)


def _end_applied_request(node: StackNode, request: Request, plan: Plan) -> None:
    """Release the side effects of `request`, deliver its value, and report its success."""
    tree, effects, answer_value = node.tree, request.effects, None
    effects.is_released = True
    if effects.callbacks:
        tree.callbacks.run_callback(None, _run_effects, effects.callbacks)
    if request.value is not NO_VALUE:
        if not plan.entering and plan.leaving[0].entry.send_answer is not None:
            answer_value = request.value
        elif (index := plan.retained_count - (not plan.entering)) >= 0:
            activation = node.entries.activations[index]
            tree.callbacks.run_callback(activation, activation.scene.on_result, request.value)
    if isinstance(request, ShutdownRequest):
        outcome = request.get_outcome(plan.get_result() if plan.steps else NOTHING_TO_EXIT)
        report_result(node, request, outcome, plan.steps, is_observed=bool(plan.steps))
        if node.name is None:
            node.advance_phase("shutdown ends")
        else:
            end_stack(node)
    else:
        report_result(node, request, plan.get_result(), plan.steps)
    if plan.leaving:
        send_answers(node, plan.leaving, answer_value)
    queue_on_shown(tree, plan.steps, includes_resume=bool(plan.leaving))
    if tree.pending_shown:
        call_on_shown(tree)


def _run_effects(callbacks: list[Callable[[], object]]) -> None:
    """Run and remove all `callbacks` before raising, since a crash would cancel the later ones."""
    errors: list[BaseException] = []
    while callbacks:
        try:
            callbacks.pop(0)()
        except Exception as error:
            errors.append(error)
    if errors:
        raise combine_errors(errors, "several deferred writes failed")


def apply_suspension(node: StackNode, request: Request) -> None:
    """Serve `request`, a `suspend` or a `wake`, at once: neither waits for a change."""
    top = node.entries.top
    state = IDLE if top is None else top.state
    if request.action is PAUSE:
        if has_steps := node.phase in (READY, CHANGING):
            has_steps = node.resumes_on_wake = state is ACTIVE
        node.advance_phase("suspend")
    else:
        has_steps = node.phase is SUSPENDED and node.resumes_on_wake
        node.advance_phase("wake" if node.change is None else "wake, in flight")
    if has_steps and isinstance(plan := validate_request(node, request), Plan):
        _commit_request(node, request, plan)
    else:
        unchanged = Result(True, state, state, request.action.value)
        report_result(node, request, unchanged, is_observed=False)
