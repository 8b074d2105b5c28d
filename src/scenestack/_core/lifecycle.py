"""The lifecycle statechart, and the machine that each scene on a stack gets."""

from enum import StrEnum
from typing import Any

from statemachine import State, StateMachine
from statemachine.exceptions import TransitionNotAllowed

from scenestack._core.results import IDLE, Action, Cause, Result, SceneState, create_refusal


class Lifecycle(StateMachine):
    """The states of a scene, and the actions that lead between them."""

    # `exited` has no way out, but is not `final`: that would stop a machine from being reused.
    validate_trap_states = False

    idle = State(initial=True)
    active = State()
    paused = State()
    exited = State()

    enter = idle.to(active)
    pause = active.to(paused)
    resume = paused.to(active)
    exit = active.to(exited) | paused.to(exited)


TRANSITION_RESULTS: dict[tuple[SceneState, Action], Result] = {
    (SceneState(state.id), Action(event.id)): Result(
        True, SceneState(state.id), SceneState(target.id), event.id
    )
    for state in Lifecycle.states
    for edge in state.transitions
    for target in edge.targets
    for event in edge.events
}
"""By source state and action, read from `Lifecycle`."""

_MAX_POOL_SIZE = 1_000
_STATES_BY_VALUE = {state.value: state for state in SceneState}


def transition(state: SceneState | str, action: Action | str) -> Result:
    """Return what `action` would do to a scene in `state`. Nothing is changed.

    Args:
        state: A `SceneState` or its value.
        action: An `Action` or its value.

    Returns:
        A `Result`, which is false if the lifecycle has no such transition.

    Raises:
        ValueError: `state` or `action` is not one of the lifecycle's.
    """
    state = parse_enum(SceneState, state, "transition(): state")
    action = parse_enum(Action, action, "transition(): action")
    return TRANSITION_RESULTS.get((state, action)) or _refuse_transition(state, action)


def parse_enum[E: StrEnum](cls: type[E], value: str, label: str) -> E:
    """Return the member of `cls` with `value`. `label` names the parameter in the error."""
    try:
        return cls(value)
    except ValueError:
        raise ValueError(f"{label} must be one of {', '.join(cls)}, got {value!r}") from None


def _refuse_transition(state: SceneState, action: str) -> Result:
    return create_refusal(Cause.ILLEGAL, f"{state}->{action}", state)


class _StateModel:
    """Holds a machine's state. A scene must not: its hooks would be picked up by name."""

    __slots__ = ("state",)

    def __init__(self) -> None:
        self.state = IDLE.value


class SceneMachine:
    """The `Lifecycle` of one scene on a stack."""

    __slots__ = ("_events", "_lifecycle", "_model")

    def __init__(self) -> None:
        # On a model that has a state already, the library skips activating the initial state.
        self._model = _StateModel()
        self._lifecycle: Any = Lifecycle(self._model)
        self._events = {action: getattr(self._lifecycle, action) for action in Action}

    def check_action(self, action: Action) -> Result | None:
        """Return the refusal if `action` is illegal, or else `None`. The state does not change."""
        state = _STATES_BY_VALUE[self._model.state]
        try:
            # There is no dry run, but an event that the state lacks can be sent safely.
            if (state, action) not in TRANSITION_RESULTS:
                self._lifecycle.send(action.value)
        except TransitionNotAllowed as error:
            return _refuse_transition(state, str(error.event))
        return None

    def send_event(self, action: Action) -> SceneState:
        """Fire the transition `action`, and return the new state."""
        self._events[action]()
        return _STATES_BY_VALUE[self._model.state]

    def reset_state(self) -> None:
        self._model.state = "idle"  # the library keeps the state on the model alone


class StateMachinePool:
    """Unused machines. Each is a large reference cycle, whose collection would delay frames."""

    def __init__(self) -> None:
        self._machines: list[SceneMachine] = []

    def acquire(self) -> SceneMachine:
        return self._machines.pop() if self._machines else SceneMachine()

    def release(self, machine: SceneMachine) -> None:
        if len(self._machines) < _MAX_POOL_SIZE:
            machine.reset_state()
            self._machines.append(machine)
