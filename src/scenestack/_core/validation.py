"""Validating a request: its plan, its legality and the validators. The stack is not changed."""

from collections.abc import Callable

from scenestack._core.entries import SceneActivation, is_in_use
from scenestack._core.hierarchy import StackNode
from scenestack._core.hooks import overrides_hook, set_attribute
from scenestack._core.planning import add_steps
from scenestack._core.registry import get_class_id, get_scene_id
from scenestack._core.requests import Plan, Request
from scenestack._core.results import ENTER, Cause, Result, Step, Veto, create_refusal


def validate_request(node: StackNode, request: Request) -> Plan | Result:
    """Return the plan for `request`, with its scenes built and its steps added, or the refusal."""
    if request.plan is not None and _is_current(node, request.plan):
        return request.plan
    callbacks = node.tree.callbacks
    outer_effects, callbacks.effects = callbacks.effects, request.effects
    try:
        return _create_plan(node, request)
    finally:
        callbacks.effects = outer_effects


def _is_current(node: StackNode, plan: Plan) -> bool:
    """Return whether the entries are unchanged, and no other stack has taken a scene of `plan`."""
    return plan.version == node.entries.version and not any(
        node.registry.is_foreign(activation.scene) for activation in plan.entering
    )


def _create_plan(node: StackNode, request: Request) -> Plan | Result:
    destination = request.destination
    if destination is not None and request.action is ENTER:
        if destination.source is None:
            return create_refusal(Cause.UNKNOWN, destination.id)
        if node.registry.is_foreign(destination.source):
            return create_refusal(Cause.FOREIGN, destination.id)
    plan = request.planner(request, node.entries)
    if isinstance(plan, Result):
        return plan
    top, action = node.entries.top, plan.top_action
    if top is not None and action and (refusal := top.machine.check_action(action)) is not None:
        return refusal
    for activation in plan.entering:
        if activation.is_retained:
            continue
        if (refusal := _assign_scene(node, request, plan, activation)) is not None:
            return refusal
        if activation.scene.scene_id != activation.id and _redirect_to_instance(
            request, activation
        ):
            return _create_plan(node, request)
    plan.session_reset = request.session_reset
    add_steps(plan, node)
    if not request.is_forced and (refusal := _run_validators(node, plan)) is not None:
        return refusal
    return plan


def _assign_scene(
    node: StackNode, request: Request, plan: Plan, activation: SceneActivation
) -> Result | None:
    """Set `activation.scene`, and return the refusal if that scene cannot enter."""
    registry, destination = node.registry, activation.destination

    def get_instance() -> None:
        bypasses_cache = activation.id != destination.id or request.session_reset is not None
        activation.scene = registry.get_instance(destination, bypasses_cache)

    if not (request.has_scenes or (request.is_forced and activation.attribute_restorer)):
        if (error := node.tree.callbacks.run_callback(None, get_instance)) is not None:
            return plan.create_refusal(Cause.FAILED, activation.id, error)
        activation.pauses_below = activation.scene.pauses_below
    scene = activation.scene
    if is_in_use(scene):
        if registry.is_foreign(scene):
            return create_refusal(Cause.FOREIGN, activation.id)
        if overrides_hook(scene, "before_enter"):
            return create_refusal(Cause.DUPLICATE, activation.id)
    set_attribute(scene, "stack", registry.stack)
    return None


def _redirect_to_instance(request: Request, activation: SceneActivation) -> bool:
    """Make a request for a class name its instance, if `__init__` gave that an id of its own."""
    cls, destination, scene = activation.destination.source, request.destination, activation.scene
    if destination is None or not isinstance(cls, type):
        return False
    if scene.scene_id in (destination.id, get_class_id(cls)):
        return False
    request.destination = destination._replace(id=get_scene_id(request.name, scene), source=scene)
    return True


def _run_validators(node: StackNode, plan: Plan) -> Result | None:
    """Pass each step to the validators of `node`, of the step's own stack, and of its scene."""
    vetoes: list[str] = []
    for step in plan.steps:
        activation = step.activation
        validators = node.validators + (() if step.node is node else step.node.validators)
        calls: list[tuple[SceneActivation | None, Callable[[Step], object]]]
        if overrides_hook(activation.scene, "validate"):
            calls = [*((None, x) for x in validators), (activation, activation.scene.validate)]
        elif validators:
            calls = [(None, validator) for validator in validators]
        else:
            continue
        public_step, run_callback = step.to_public_step(), node.tree.callbacks.run_callback
        for caller, validator in calls:
            error = run_callback(caller, _collect_veto, validator, public_step, vetoes)
            if error is not None:
                return plan.create_refusal(Cause.FAILED, activation.id, error)
            if vetoes:
                return plan.create_refusal(Cause.VETOED, vetoes[0])
    return None


def _collect_veto(validator: Callable[[Step], object], step: Step, vetoes: list[str]) -> None:
    """A veto is no error, so it must not cancel the requests that `validator` made."""
    try:
        validator(step)
    except Veto as veto:
        vetoes.append(str(veto))
