"""What is on a stack: its entries, and the scene activation that occupies each."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from scenestack._core.hooks import ACTIVATION_ATTRIBUTE, SceneBase, set_attribute
from scenestack._core.lifecycle import SceneMachine
from scenestack._core.results import ACTIVE, IDLE, Promise, SceneState
from scenestack._core.signatures import NO_PARAMS
from scenestack._state.contents import Bindings

if TYPE_CHECKING:
    from scenestack._state.fresh_objects import FreshObjects

type SceneSource = SceneBase | type[SceneBase]

_STATE_BEFORE_EXIT_ATTRIBUTE = "_scenestack_state_before_exit"


class Destination(NamedTuple):
    """A scene as a request names it, with its arguments. History consists of these."""

    id: str
    source: SceneSource | None
    """`None` for an id that names no scene."""
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = NO_PARAMS
    params: Mapping[str, Any] = NO_PARAMS
    """`args` and `kwargs` by parameter name, defaults included."""


class StackEntry:
    """A position on the stack. `go` and `back` replace its activation, and keep the entry."""

    __slots__ = ("answer", "asker", "history", "index", "send_answer")

    def __init__(self, history_limit: int | None) -> None:
        self.index = 0
        self.history: deque[Destination] = deque(maxlen=history_limit)
        self.send_answer: Callable[[Any], None] | None = None
        """Takes the value with which the entry is removed, if `ask` pushed it."""
        self.asker: SceneActivation | None = None
        self.answer: Promise[Any] | None = None
        """What `send_answer` resolves."""


class DeferredEffects:
    """The side effects of one request, such as writes. If it fails, they are never released."""

    __slots__ = ("callbacks", "is_released")

    def __init__(self) -> None:
        self.callbacks: list[Callable[[], object]] = []
        self.is_released = False


class Scope(Protocol):
    """A `ResourceScope`, as the modules below it see it."""

    owns_resources: bool
    """Whether the scene has called `own`."""

    @property
    def timer_queues(self) -> Sequence[object]:
        """The receivers whose `update` runs before the scene's."""

    @property
    def widgets(self) -> Sequence[object]:
        """The receivers that get input before the scene, and `update` and `draw` after it."""

    @property
    def has_tasks(self) -> bool: ...

    def get_timer_delays(self) -> dict[str, float | None]:
        """Return each keyed timer's remaining seconds, or `None` if it has ended."""

    def close(self, error: BaseException | None, requesting_task: object) -> None: ...

    def has_cancelled(self, task: object) -> bool:
        """Return whether the scope was closed by a request that `task` did not make."""


class AttributeRestorer(Protocol):
    """Gives a scene its attributes back, in a load or a recovery."""

    def before_enter(self) -> None: ...
    def after_enter(self) -> None: ...
    def finish(self) -> None:
        """Called once every scene of the request has entered, before any `on_restore`."""


class SceneActivation:
    """One period of a scene on a stack entry, from its planning to its exit.

    A recovery, or the restore of a checkpoint, enters the same activation again.
    """

    # The defaults are class attributes, since most activations never set them.
    scene: SceneBase
    """Set by validation."""
    pauses_below: bool
    """The scene's attribute at validation. The states of the machines depend on it."""
    machine: SceneMachine
    """Valid from the `enter` step to the `exit` step."""
    state: SceneState = IDLE
    """A copy of the machine's state, so that frames need not query the machine."""
    has_entered = False
    """True from the call of `on_enter` to that of `on_exit`."""
    is_retained = False
    """Whether it has exited with no exit code, in a change that may still be rolled back."""
    version = 0
    """The `EntryList.version` just before it entered."""
    owner: SceneActivation | None = None
    """The activation that its stack belongs to, if any."""
    scope: Scope | None = None
    """Created when the scene first owns a resource, or starts a task or a timer."""
    input: object = None
    effects: DeferredEffects | None = None
    """Those of the request that enters it."""
    bindings: Bindings | None = None
    """The attributes to restore on a reused instance if its change fails."""
    is_reset = False
    """Whether a recovery entered it again, and neither it nor the context has a `save_state`."""
    attribute_ids: Mapping[str, int] = NO_PARAMS
    """The `id` of each attribute's value when `on_enter` last returned."""

    fresh_objects: Sequence[FreshObjects] = ()
    """With `save_attributes`, what its first `on_enter` made, and what its latest did."""

    # Set by a load or a recovery.
    attribute_restorer: AttributeRestorer | None = None
    enter_count: int | None = None
    get_saved_state: Callable[[], object] | None = None
    """Returns the argument for `load_state`, until that has been called."""
    get_shared_state: Callable[[], list[Any]] | None = None
    """Returns the saved objects that `on_enter` can reach, and must leave unchanged."""
    saved_timer_delays: Mapping[str, float | None] = NO_PARAMS
    """The delays for the keyed timers that `on_enter` and `load_state` start."""

    def __init__(self, destination: Destination, id: str, entry: StackEntry) -> None:
        self.destination = destination
        self.id = id
        """Unique on its stack: `Dialog#2`, where `destination.id` is `Dialog`."""
        self.entry = entry

    def get_timer_delays(self) -> dict[str, float | None]:
        """Return each keyed timer's remaining seconds, or `None` if it has ended."""
        running = {} if self.scope is None else self.scope.get_timer_delays()
        return {**self.saved_timer_delays, **running}


def get_activation(scene: SceneBase) -> SceneActivation | None:
    """Return the activation of `scene`, from its `before_enter` or `on_enter` until its exit."""
    return getattr(scene, ACTIVATION_ATTRIBUTE, None)


def set_activation(scene: SceneBase, activation: SceneActivation | None) -> None:
    """Link `scene` to `activation`, and drop the `input` that it cached for the previous one."""
    previous = get_activation(scene)
    if previous is not None and previous.input is not None:
        if vars(scene).get("input") is previous.input:
            del vars(scene)["input"]
        previous.input = None
    set_attribute(scene, ACTIVATION_ATTRIBUTE, activation)


def is_in_use(scene: SceneBase) -> bool:
    """Return whether `scene` is on a stack, or is running its `before_enter`."""
    return (activation := get_activation(scene)) is not None and not activation.is_retained


def get_state_before_exit(scene: SceneBase) -> Callable[[], object] | None:
    """Return a function that gives the state that `scene` had just before its last `on_exit`."""
    return getattr(scene, _STATE_BEFORE_EXIT_ATTRIBUTE, None)


def set_state_before_exit(scene: SceneBase, get_state: Callable[[], object] | None) -> None:
    set_attribute(scene, _STATE_BEFORE_EXIT_ATTRIBUTE, get_state)


class EntryList:
    """The activations of one stack, bottom first, indexed so that no lookup grows with depth."""

    def __init__(self, log_limit: int | None, history_limit: int | None) -> None:
        self.activations: list[SceneActivation] = []
        self.top: SceneActivation | None = None
        self.by_id: dict[str, SceneActivation] = {}
        self.by_destination_id: dict[str, list[SceneActivation]] = {}
        self.is_paused = False
        """Whether `pause_top` or `suspend` has left no scene active."""
        self.version = 0
        """Incremented by each change here or in an attached stack, which invalidates plans."""
        self.log: deque[str] = deque(maxlen=log_limit)
        self.history_limit = history_limit

    def replace_from(self, index: int, activations: Iterable[SceneActivation]) -> None:
        """Replace the activations at `index` and above with `activations`."""
        current, groups = self.activations, self.by_destination_id
        while len(current) > index:
            activation = current.pop()
            del self.by_id[activation.id]
            groups[activation.destination.id].pop()
            if not groups[activation.destination.id]:
                del groups[activation.destination.id]
        for activation in activations:
            activation.entry.index = len(current)
            current.append(activation)
            self.by_id[activation.id] = activation
            groups.setdefault(activation.destination.id, []).append(activation)
        self.top = current[-1] if current else None

    def get_active(self) -> list[SceneActivation]:
        """Return the activations in the state `active`, top first."""
        return list(takewhile(lambda x: x.state is ACTIVE, reversed(self.activations)))

    def get_occupant(self, entry: StackEntry) -> SceneActivation | None:
        """Return the activation of `entry`, or `None` if `entry` has left the stack."""
        if entry.index < len(self.activations) and self.activations[entry.index].entry is entry:
            return self.activations[entry.index]
        return None

    def find_exact(self, scene: object, id: str) -> SceneActivation | None:
        """Return the activation of `scene`: an instance, a class, or a string equal to `id`."""
        if isinstance(scene, SceneBase):
            own = get_activation(scene)  # `None` until its enter step
            activation = self.top if own is None else self.by_id.get(own.id)
            return activation if activation is not None and activation.scene is scene else None
        activation = self.by_id.get(id)
        if isinstance(scene, type) and (activation is None or type(activation.scene) is not scene):
            return None
        return activation

    def find_topmost(self, scene: object, id: str) -> SceneActivation | None:
        """As `find_exact`, but a class matches its topmost instance, subclasses included."""
        if not isinstance(scene, type):
            return self.find_exact(scene, id)
        topmost = (group[-1] for group in self.by_destination_id.values())
        matches = (activation for activation in topmost if isinstance(activation.scene, scene))
        return max(matches, key=lambda activation: activation.entry.index, default=None)

    def get_free_id(self, destination_id: str, retained_count: int) -> str:
        """Return an id that the lowest `retained_count` entries lack: `Dialog`, `Dialog#2`."""
        copies = self.by_destination_id.get(destination_id, ())
        number = len(copies)
        while number and copies[number - 1].entry.index >= retained_count:
            number -= 1
        while True:
            number += 1
            occupant = self.by_id.get(id := format_numbered_id(destination_id, number))
            if occupant is None or occupant.entry.index >= retained_count:
                return id


def format_numbered_id(destination_id: str, number: int) -> str:
    return destination_id if number == 1 else f"{destination_id}#{number}"
