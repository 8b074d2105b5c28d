"""Planning: a request and the stack entries in, a plan or a refusal out. Nothing is changed."""

from collections.abc import Sequence
from typing import Literal

from scenestack._core.entries import Destination, EntryList, SceneActivation, StackEntry
from scenestack._core.hierarchy import StackNode
from scenestack._core.hooks import TASK_NAMES, overrides_hook
from scenestack._core.requests import ENTER_STEP, Plan, PlannedStep, Request
from scenestack._core.results import (
    ACTIVE,
    EMPTY,
    ENTER,
    EXIT,
    EXITED,
    IDLE,
    OVERFLOW,
    PAUSE,
    PAUSED,
    RESUME,
    Action,
    Cause,
    Result,
    create_refusal,
)

MAX_DEPTH = 10_000


def plan_push(request: Request, entries: EntryList) -> Plan | Result:
    destination, depth = _get_destination(request), len(entries.activations)
    source = destination.source
    if destination.id in entries.by_id or destination.id in entries.by_destination_id:
        if source is None or not source.stackable:
            return create_refusal(Cause.DUPLICATE, destination.id)
        if not isinstance(source, type) and entries.find_exact(source, destination.id):
            destination = destination._replace(source=type(source))
    if depth >= MAX_DEPTH:
        return OVERFLOW
    id, entry = entries.get_free_id(destination.id, depth), StackEntry(entries.history_limit)
    return Plan(entries, depth, ENTER_STEP, PAUSE, [SceneActivation(destination, id, entry)])


def plan_reset(request: Request, entries: EntryList) -> Plan:
    destination = _get_destination(request)
    activation = SceneActivation(destination, destination.id, StackEntry(entries.history_limit))
    if request.session_reset is not None:
        activation.enter_count = 1
    return Plan(entries, 0, ENTER_STEP, None, [activation])


def plan_replace(
    request: Request, entries: EntryList, history_action: Literal["append"] | None = None
) -> Plan | Result:
    destination, old = _get_destination(request), _find_target(request, entries)
    if old is None:
        return plan_push(request, entries)
    if old is not entries.top and old.state is not ACTIVE:
        assert request.caller is not None
        return create_refusal(Cause.STALE, request.caller.id)
    duplicate = entries.by_id.get(destination.id)
    if destination.id == old.destination.id:
        if not old.scene.reentrant:
            return create_refusal(Cause.DUPLICATE, old.id)
        if old.version >= request.version and _is_same_destination(old.destination, destination):
            # An equal request was queued ahead of this one, as when two sprites touch one door.
            return create_refusal(Cause.DUPLICATE, old.id, is_expected=True)
        is_given = old.destination.source is old.scene
        if is_given and destination.source is type(old.scene) and old.scene.keep_instance:
            destination = destination._replace(source=old.scene)  # restart that same instance
    elif duplicate is not None and duplicate.entry.index < old.entry.index:
        return create_refusal(Cause.DUPLICATE, destination.id)
    return _plan_swap(entries, old, destination, history_action)


def plan_restart(request: Request, entries: EntryList) -> Plan | Result:
    """Enter the destination in place of the top scene, even if that is not `reentrant`."""
    top = entries.top
    return EMPTY if top is None else _plan_swap(entries, top, _get_destination(request), None)


def plan_go(request: Request, entries: EntryList) -> Plan | Result:
    return plan_replace(request, entries, "append")


def plan_back(request: Request, entries: EntryList) -> Plan | Result:
    old = _find_target(request, entries)
    if old is None or old.state is not ACTIVE:
        old = entries.top
    if old is not None and old.entry.history:
        return _plan_swap(entries, old, old.entry.history[-1], "pop")
    return EMPTY if old is None or not old.entry.index else _plan_truncate(entries, old.entry.index)


def plan_pop(request: Request, entries: EntryList) -> Plan | Result:
    return _plan_truncate(entries, len(entries.activations) - 1)


def plan_close(request: Request, entries: EntryList) -> Plan | Result:
    id = _get_destination(request).id
    activation = entries.find_exact(request.scene, id)
    if activation is None or (activation is not entries.top and activation.state is not ACTIVE):
        return create_refusal(Cause.STALE, id)
    return _plan_truncate(entries, activation.entry.index)


def plan_remove(request: Request, entries: EntryList) -> Plan | Result:
    id = _get_destination(request).id
    if (activation := entries.find_topmost(request.scene, id)) is None:
        return create_refusal(Cause.UNKNOWN, id)
    plan = Plan(entries, activation.entry.index, (activation.state, EXIT))
    plan.leaving, plan.staying = [activation], plan.leaving[1:]
    plan.is_paused = entries.is_paused and activation is not entries.top
    return plan


def plan_pop_to(request: Request, entries: EntryList) -> Plan | Result:
    id = _get_destination(request).id
    activation = entries.find_exact(request.scene, id)
    if activation is entries.top:
        return EMPTY
    if activation is None:
        return create_refusal(Cause.UNKNOWN, id)
    return _plan_truncate(entries, activation.entry.index + 1)


def plan_clear(request: Request, entries: EntryList) -> Plan | Result:
    return _plan_truncate(entries, 0)


def plan_pause_or_resume(request: Request, entries: EntryList) -> Plan | Result:
    if entries.top is None:
        return EMPTY
    main_step = entries.top.state, request.action
    plan = Plan(entries, len(entries.activations), main_step, request.action)
    plan.is_paused = request.action is PAUSE
    return plan


def _find_target(request: Request, entries: EntryList) -> SceneActivation | None:
    """Return the occupant of the entry of the caller or of its owner, or else the top."""
    caller = request.caller
    while caller is not None:
        activation = entries.get_occupant(caller.entry)
        if activation is None and caller.state is EXITED:
            activation = entries.by_id.get(caller.id)
        if activation is not None:
            return activation
        caller = caller.owner
    return entries.top


def _is_same_destination(first: Destination, second: Destination) -> bool:
    is_same_scene = second.source is first.source or second.source is type(first.source)
    try:
        return is_same_scene and dict(first.params) == dict(second.params)
    except Exception:  # an array has no truth value
        return False


def _get_destination(request: Request) -> Destination:
    assert request.destination is not None
    return request.destination


def _plan_swap(
    entries: EntryList,
    old: SceneActivation,
    destination: Destination,
    history_action: Literal["append", "pop"] | None,
) -> Plan:
    id = entries.get_free_id(destination.id, old.entry.index)
    main_step = (old.state, EXIT) if history_action == "pop" else ENTER_STEP
    entering = [SceneActivation(destination, id, old.entry)]
    plan = Plan(entries, old.entry.index, main_step, None, entering)
    plan.history_action = history_action
    return plan


def _plan_truncate(entries: EntryList, retained_count: int) -> Plan | Result:
    top = entries.top
    return EMPTY if top is None else Plan(entries, retained_count, (top.state, EXIT))


# From a plan to its steps


def add_steps(plan: Plan, node: StackNode) -> None:
    """Set `plan.node`, `plan.steps` and `plan.ending_nodes`. The entering scenes must be built."""
    plan.node, plan.steps = node, _build_own_steps(plan, node)
    if node.children:
        layers = node.get_named_children(None) if plan.ends_layers else []
        layer_steps = [x for layer in reversed(layers) for x in _build_subtree_steps(layer, EXIT)]
        plan.steps = layer_steps + _insert_substack_steps(plan.steps, node)
        owners = [None, *plan.leaving] if plan.ends_layers else plan.leaving
        plan.ending_nodes = dict.fromkeys(node.iter_descendants(owners))


def get_task_steps(plan: Plan) -> list[PlannedStep]:
    """Return the steps of `plan` whose scene has a `before_exit` or `before_enter` for them."""
    return [
        step
        for step in plan.steps
        if step.action in TASK_NAMES
        and overrides_hook(step.activation.scene, TASK_NAMES[step.action])
        and not step.activation.is_retained
    ]


def _build_own_steps(plan: Plan, node: StackNode) -> list[PlannedStep]:
    """Return exits and pauses top first, resumes bottom first, and then the enter steps."""
    activations, entering, staying = node.entries.activations, plan.entering, plan.staying
    is_paused = plan.is_paused or (node.parent is not None and node.is_paused_by_owner)
    is_covered = entering[0].pauses_below if entering else is_paused
    active = [] if is_covered else _find_uncovered(activations, plan.retained_count, staying)
    active_set, staying_set, steps = {*active}, {*staying}, []
    for activation in reversed(activations):
        if activation.entry.index >= plan.retained_count and activation not in staying_set:
            steps.append(PlannedStep(activation, EXIT, activation.state, node))
        elif activation.state is ACTIVE:
            if activation not in active_set:
                steps.append(PlannedStep(activation, PAUSE, ACTIVE, node))
        elif activation not in staying_set:
            break
    for activation in active:
        if activation.state is PAUSED:
            steps.append(PlannedStep(activation, RESUME, PAUSED, node))
    for activation in entering:
        while active and activation.pauses_below:
            steps.append(PlannedStep(active.pop(), PAUSE, ACTIVE, node))
        steps.append(PlannedStep(activation, ENTER, IDLE, node))
        active.append(activation)
    while active and is_paused:
        steps.append(PlannedStep(active.pop(), PAUSE, ACTIVE, node))
    return steps


def _find_uncovered(
    activations: list[SceneActivation], retained_count: int, staying: Sequence[SceneActivation] = ()
) -> list[SceneActivation]:
    """Return, bottom first, what is active in `activations[:retained_count] + staying`."""
    uncovered = []
    for index in range(retained_count + len(staying) - 1, -1, -1):
        is_retained = index < retained_count
        uncovered.append(activations[index] if is_retained else staying[index - retained_count])
        if uncovered[-1].pauses_below:
            break
    return uncovered[::-1]


def _insert_substack_steps(steps: list[PlannedStep], node: StackNode) -> list[PlannedStep]:
    """Return `steps` with those of substacks, which precede their owner except to resume."""
    merged, exited = [], set()
    for step in steps:
        owner, action = step.activation, step.action
        if action is EXIT:
            children = node.get_children(owner)
            exited.add(owner)
        else:  # a checkpoint may enter an activation again, whose substacks are empty by then
            children = [] if owner in exited else node.get_named_children(owner)
        if action is RESUME:
            merged += [
                step,
                *(x for child in children for x in _build_subtree_steps(child, action)),
            ]
        else:
            children.reverse()
            merged += [
                *(x for child in children for x in _build_subtree_steps(child, action)),
                step,
            ]
    return merged


def _build_subtree_steps(node: StackNode, action: Action) -> list[PlannedStep]:
    """Return the steps that apply `action` to `node` and to all the stacks attached to it."""
    entries, layers = node.entries, node.get_named_children(None)
    if action is RESUME:
        count = 0 if entries.is_paused else len(entries.activations)
        activations = _find_uncovered(entries.activations, count)
    else:
        activations = entries.activations[::-1] if action is EXIT else entries.get_active()
        layers.reverse()
    steps = [PlannedStep(activation, action, activation.state, node) for activation in activations]
    own_steps = _insert_substack_steps(steps, node)
    layer_steps = [step for layer in layers for step in _build_subtree_steps(layer, action)]
    return own_steps + layer_steps if action is RESUME else layer_steps + own_steps
