"""`SceneStack`: turns calls into requests, and reads the stack entries."""

import threading
from collections import deque
from collections.abc import Callable, Coroutine, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypedDict, Unpack, cast, overload

from scenestack._core import planning, shutdown
from scenestack._core.asynchronous.waiting import settle_tree, wait_until_idle
from scenestack._core.commit import resize_scenes
from scenestack._core.dispatcher import schedule_job
from scenestack._core.entries import Destination, EntryList, SceneActivation
from scenestack._core.frames import FrameCalls, get_input_state, get_node
from scenestack._core.hierarchy import SUSPENDED, StackNode, StackTree
from scenestack._core.hooks import overridable_property
from scenestack._core.input import InputState
from scenestack._core.registry import SceneRegistry, SessionState, get_scene_id
from scenestack._core.requests import Planner, Request, SessionReset
from scenestack._core.results import (
    ENTER,
    EXIT,
    NO_VALUE,
    PAUSE,
    RESUME,
    Answer,
    Progress,
    Result,
    SceneState,
    Step,
)
from scenestack._core.scene import BlankScene, Scene, SceneIdProtocol, SceneProtocol
from scenestack._core.signatures import require_sync_callable
from scenestack._core.submission import (
    cancel_change,
    create_promise,
    submit_request,
    submit_suspension,
)

type EnteringScene[C, **P] = type[SceneProtocol[C, P]] | SceneProtocol[C, P] | SceneIdProtocol[P]
type SceneReference = type[Scene[Any]] | Scene[Any] | str

_NO_CONTEXT: Any = None


class StackOptions(TypedDict, total=False):
    """The keywords of `SceneStack`, which `layer` and `substack` take too."""

    family: type[Scene[Any]] | None
    context: Any
    loading: type[Scene[Any]] | Scene[Any] | None
    log_limit: int | None
    history_limit: int | None


class SceneStack[C = Any](FrameCalls):
    """A stack of scenes, which is changed by atomic requests.

    Args:
        family: Limits the stack to the subclasses of this class, and lets strings name them.
        context: The object that each scene sees as `self.context`.
        loading: The scene that gets the frame calls during an asynchronous change.
        log_limit: How many steps `log` keeps, or `None` for all.
        history_limit: How many scenes each stack entry remembers, or `None` for all.

    Raises:
        TypeError: An argument has the wrong type.
        ValueError: A limit is negative.
    """

    _instance_lock: ClassVar[threading.RLock] = threading.RLock()

    def __init__(
        self,
        *,
        family: type[Scene[Any]] | None = None,
        context: C = _NO_CONTEXT,
        loading: type[Scene[Any]] | Scene[Any] | None = None,
        log_limit: int | None = 10_000,
        history_limit: int | None = 1_000,
    ) -> None:
        _validate_options(family, loading, log_limit=log_limit, history_limit=history_limit)
        self.context: C = context
        self.alpha = 1.0
        """Under a fixed timestep, how far `draw` is from the last `update` to the next."""
        self._entries = EntryList(log_limit, history_limit)
        tree, input_state = self._create_shared_state()
        registry = SceneRegistry(self, family, BlankScene, tree.builder_token)
        super().__init__(StackNode(tree, self._entries, registry, loading), input_state)

    def _create_shared_state(self) -> tuple[StackTree, InputState]:
        return StackTree(), InputState()

    @classmethod
    def instance(cls) -> Self:
        """Return the one global stack of this subclass, creating it on first use."""
        with cls._instance_lock:
            if "_instance" not in vars(cls):
                cls._instance = cls()  # type: ignore[attr-defined]
            stack: Self = vars(cls)["_instance"]
            return stack

    # Requests that enter a scene

    def push[**P](self, scene: EnteringScene[C, P], /, *args: P.args, **kwargs: P.kwargs) -> Result:
        """Pause the top scene, and enter `scene` above it.

        Args:
            scene: A `Scene` subclass, instance or id.
            *args: Passed to the scene's `before_enter` and `on_enter`.
            **kwargs: Passed to the same hooks.

        Returns:
            The request's result.

        Raises:
            TypeError: `scene` is no scene, or the arguments do not match those hooks.
        """
        return submit_request(
            self._node, self._create_enter_request("push", planning.plan_push, scene, args, kwargs)
        )

    def replace[**P](
        self, scene: EnteringScene[C, P], /, *args: P.args, **kwargs: P.kwargs
    ) -> Result:
        """Exit the top scene, and enter `scene` in its stack entry.

        Args:
            scene: A `Scene` subclass, instance or id.
            *args: Passed to the scene's `before_enter` and `on_enter`.
            **kwargs: Passed to the same hooks.

        Returns:
            The request's result.

        Raises:
            TypeError: `scene` is no scene, or the arguments do not match those hooks.
        """
        return submit_request(
            self._node,
            self._create_enter_request("replace", planning.plan_replace, scene, args, kwargs),
        )

    def go[**P](self, scene: EnteringScene[C, P], /, *args: P.args, **kwargs: P.kwargs) -> Result:
        """As `replace`, and add the exited scene to the history, for `back`.

        Args:
            scene: A `Scene` subclass, instance or id.
            *args: Passed to the scene's `before_enter` and `on_enter`.
            **kwargs: Passed to the same hooks.

        Returns:
            The request's result.

        Raises:
            TypeError: `scene` is no scene, or the arguments do not match those hooks.
        """
        return submit_request(
            self._node, self._create_enter_request("go", planning.plan_go, scene, args, kwargs)
        )

    def reset[**P](
        self, scene: EnteringScene[C, P], /, *args: P.args, **kwargs: P.kwargs
    ) -> Result:
        """Exit every scene, top first, and enter `scene`.

        Args:
            scene: A `Scene` subclass, instance or id.
            *args: Passed to the scene's `before_enter` and `on_enter`.
            **kwargs: Passed to the same hooks.

        Returns:
            The request's result.

        Raises:
            TypeError: `scene` is no scene, or the arguments do not match those hooks.
        """
        return submit_request(
            self._node,
            self._create_enter_request("reset", planning.plan_reset, scene, args, kwargs),
        )

    def start_over[**P](
        self, scene: EnteringScene[C, P], /, *args: P.args, **kwargs: P.kwargs
    ) -> Result:
        """As `reset`, and discard the kept instances, the enter counts and `time`: "New game".

        Args:
            scene: A `Scene` subclass, instance or id.
            *args: Passed to the scene's `before_enter` and `on_enter`.
            **kwargs: Passed to the same hooks.

        Returns:
            The request's result.

        Raises:
            TypeError: `scene` is no scene, or the arguments do not match those hooks.
        """
        request = self._create_enter_request("start_over", planning.plan_reset, scene, args, kwargs)
        request.session_reset = SessionReset(SessionState())
        return submit_request(self._node, request)

    def ask[**P](self, scene: EnteringScene[C, P], /, *args: P.args, **kwargs: P.kwargs) -> Answer:
        """Push `scene`, and return an awaitable for the value that it passes to `close` or `pop`.

        Args:
            scene: A `Scene` subclass, instance or id.
            *args: Passed to the scene's `before_enter` and `on_enter`.
            **kwargs: Passed to the same hooks.

        Returns:
            An `Answer`, whose value is `None` if the scene exits without one. Awaiting it raises
            `Refused` if the push is refused.

        Raises:
            TypeError: `scene` is no scene, or the arguments do not match those hooks.
        """
        request = self._create_enter_request("ask", planning.plan_push, scene, args, kwargs)
        reply = request.answer = create_promise(self._node)
        return Answer(submit_request(self._node, request), reply)

    def _create_enter_request(
        self,
        name: str,
        planner: Planner,
        scene: object,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
    ) -> Request:
        activation = self._entries.by_id.get(scene) if isinstance(scene, str) else None
        on_stack = None if activation is None else activation.destination
        destination = self._node.registry.resolve_destination(name, scene, args, kwargs, on_stack)
        return Request(name, planner, ENTER, destination)

    # Other requests

    def pop(self, value: Any = NO_VALUE) -> Result:
        """Exit the top scene, and resume the one below.

        Args:
            value: Passed to the `ask` that pushed the scene, or else to the `on_result` below.

        Returns:
            The request's result.
        """
        return submit_request(self._node, Request("pop", planning.plan_pop, EXIT, value=value))

    def back(self, value: Any = NO_VALUE) -> Result:
        """Return to the scene that `go` left, or else `pop`, but never empty the stack.

        Args:
            value: Passed to the `on_result` of the scene that is returned to.

        Returns:
            The request's result.
        """
        return submit_request(self._node, Request("back", planning.plan_back, EXIT, value=value))

    def pop_to(self, scene: SceneReference, /, value: Any = NO_VALUE) -> Result:
        """Exit every scene above `scene`, top first, and resume it.

        Args:
            scene: A `Scene` subclass, instance or id.
            value: As for `pop`.

        Returns:
            The request's result.
        """
        return self._submit_exit_request("pop_to", planning.plan_pop_to, scene, value)

    def remove(self, scene: SceneReference, /, value: Any = NO_VALUE) -> Result:
        """Exit the scene that `get(scene)` finds, and leave those above it on the stack.

        Args:
            scene: A `Scene` subclass, instance or id.
            value: As for `pop`.

        Returns:
            The request's result.
        """
        return self._submit_exit_request("remove", planning.plan_remove, scene, value)

    def _submit_exit_request(
        self, name: str, planner: Planner, scene: object, value: Any
    ) -> Result:
        scene = self._node.registry.resolve_renamed_instance(scene)
        destination = Destination(get_scene_id(name, scene), None)
        return submit_request(self._node, Request(name, planner, EXIT, destination, scene, value))

    def clear(self) -> Result:
        """Exit every scene, top first, and return the request's result."""
        return submit_request(self._node, Request("clear", planning.plan_clear, EXIT))

    def pause_top(self) -> Result:
        """Pause the active scenes from code outside them, and return the request's result."""
        return submit_request(
            self._node, Request("pause_top", planning.plan_pause_or_resume, PAUSE)
        )

    def resume_top(self) -> Result:
        """Undo `pause_top`, and return the request's result."""
        return submit_request(
            self._node, Request("resume_top", planning.plan_pause_or_resume, RESUME)
        )

    def resize(self, size: object) -> None:
        """Call `on_resize` on every scene, and on later ones as they enter.

        Args:
            size: Usually `(width, height)`.
        """
        schedule_job(self._node.tree, partial(resize_scenes, self._node, size))

    # Layers and substacks

    def layer(self, name: str, **options: Unpack[StackOptions]) -> SceneStack[Any]:
        """Return the layer `name`, a stack above this one. It is created on first use.

        Args:
            name: A non-empty string.
            **options: The keywords of `SceneStack`, given at most once.

        Raises:
            ValueError: The layer exists, and was created with other keywords.
        """
        return self._get_child_stack(None, name, options)

    def _get_child_stack(
        self, owner: SceneActivation | None, name: str, options: StackOptions
    ) -> SceneStack[Any]:
        """Return the substack `name` of `owner`, or the layer `name` if `owner` is `None`."""
        node, call_name = self._node, "layer" if owner is None else "substack"
        if not isinstance(name, str) or not name:
            raise TypeError(
                f"{call_name}(): name must be a non-empty str, got {name!r}; "
                "push scenes on the stack that it returns"
            )
        if (child := node.children_by_name.get((owner, name))) is None:
            if not node.tree.callbacks.is_owning_thread():
                raise RuntimeError(
                    f"{call_name}({name!r}) must first be called on the stack's thread"
                )
            if node.name is not None and node.parent is None:
                raise RuntimeError(f"{call_name}({name!r}): this stack has ended; use stack.root")
            child = get_node(_ChildStack(self, options))
            child.options = options
            node.attach_child(child, owner, name)
        elif options and child.options is None:
            _apply_options(child, get_node(_ChildStack(self, options)), options)
        elif options and _get_identities(options) != _get_identities(child.options or {}):
            raise ValueError(
                f"{call_name}({name!r}) was created with other keywords than {options!r}; "
                "give them only once"
            )
        return cast("SceneStack[Any]", child.registry.stack)

    @overridable_property
    def root(self) -> SceneStack[Any]:
        """The main stack, of which this may be a layer or a substack."""
        return self

    @overridable_property
    def owner(self) -> Any:
        """The scene of which this is a substack, or `None`."""
        node = self._node
        return None if node.owner is None or node.name is None else node.owner.scene

    # Validators and observers

    def add_validator[V: Callable[[Step], object]](self, check: V) -> V:
        """Have a function check each step of a request before any is applied.

        Args:
            check: Called with each `Step`. It may raise `Veto` to refuse the request.

        Returns:
            `check`, so that this works as a decorator.

        Raises:
            TypeError: `check` is not a synchronous function.
        """
        require_sync_callable(check, "add_validator(): check")
        self._node.validators += (check,)
        return check

    def observe(self, callback: Callable[[Result, tuple[Step, ...]], object]) -> Callable[[], None]:
        """Have a function called as each request of this stack ends.

        Args:
            callback: Called with the `Result` and the applied steps.

        Returns:
            A function that unsubscribes `callback`.

        Raises:
            TypeError: `callback` is not a synchronous function.
        """
        require_sync_callable(callback, "observe(): callback")
        return self._node.observers.add(
            lambda _node, _request, result, steps: callback(
                result, tuple([step.to_public_step() for step in steps])
            )
        )

    # Asynchronous changes

    @property
    def busy(self) -> bool:
        """Whether an asynchronous change is running."""
        return self._node.change is not None

    @property
    def pending_steps(self) -> tuple[Step, ...]:
        """The steps that the running asynchronous change will apply."""
        change = self._node.change
        return () if change is None else tuple(step.to_public_step() for step in change.plan.steps)

    @property
    def progress(self) -> Progress:
        """What the running asynchronous change last reported."""
        change = self._node.change
        return Progress() if change is None else change.progress

    def cancel(self) -> bool:
        """Abandon the running asynchronous change. An exit task that has started still finishes.

        Returns:
            False if there is no change, or it is a shutdown or a recovery.
        """
        return cancel_change(self._node)

    def settle(self) -> None:
        """Block until no change can advance. This is for scripts and tests, which have no frames.

        Raises:
            RuntimeError: It is called in a hook, on another thread, or would block an event loop.
        """
        settle_tree(self._node.tree)

    async def idle(self) -> None:
        """As `settle`, for a running event loop.

        Raises:
            RuntimeError: It is called in a hook, on another thread, or by a task of a change.
        """
        await wait_until_idle(self._node.tree)

    # Suspension and shutdown

    @property
    def suspended(self) -> bool:
        """Whether the stack is between `suspend` and `wake`."""
        return self._node.phase is SUSPENDED

    def suspend(self) -> Result:
        """Pause the active scenes and hold all requests until `wake`, and return the result."""
        return submit_suspension(self._node, "suspend", PAUSE)

    def wake(self) -> Result:
        """Resume what `suspend` paused and serve the held requests, and return the result."""
        return submit_suspension(self._node, "wake", RESUME)

    def shutdown(self, *, force_save: bool = False) -> Result:
        """Run the exit tasks, and exit every scene. Nothing can refuse this.

        Args:
            force_save: Whether to run the exit tasks even if the stack has crashed.

        Returns:
            The request's result, which is false if an exit task failed or was skipped.

        Raises:
            RuntimeError: It would block a running event loop. Await `aclose` there.
        """
        return shutdown.shut_down(self._node, force_save)

    def aclose(self, *, force_save: bool = False) -> Coroutine[Any, Any, Result]:
        """As `shutdown`, for a running event loop.

        Args:
            force_save: Whether to run the exit tasks even if the stack has crashed.

        Returns:
            A coroutine that gives the request's result.
        """
        return shutdown.shut_down_async(self._node, force_save)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        with shutdown.raise_shutdown_errors(self._node, error):
            shutdown.shut_down(self._node)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, error_type: object, error: BaseException | None, traceback: object
    ) -> None:
        with shutdown.raise_shutdown_errors(self._node, error):
            await shutdown.shut_down_async(self._node)

    # Queries

    @property
    def top(self) -> Scene[C] | None:
        """The top scene, or `None`."""
        top = self._entries.top
        return None if top is None else cast("Scene[C]", top.scene)

    @property
    def ids(self) -> list[str]:
        """The ids of the scenes on the stack, bottom first."""
        return [activation.id for activation in self._entries.activations]

    @property
    def history(self) -> list[str]:
        """The ids in the history of the top stack entry, oldest first."""
        return _get_history_ids(self._entries.top)

    @property
    def log(self) -> list[str]:
        """The latest applied steps, such as `"menu:enter"`."""
        return list(self._entries.log)

    @property
    def size(self) -> Any:
        """The last argument of `resize`, or `None`."""
        return self._node.size

    @overridable_property
    def time(self) -> float:
        """The seconds played: the sum of the main stack's updates. It is saved."""
        return self._node.root.time

    @overload
    def get[S: Scene[Any]](self, scene: type[S] | S, /) -> S | None: ...
    @overload
    def get(self, scene: str, /) -> Scene[C] | None: ...
    def get(self, scene: SceneReference, /) -> Any:
        """Return the topmost matching scene on the stack, or `None`.

        Args:
            scene: A `Scene` instance or id, or a class, which also matches its subclasses.
        """
        activation = self._entries.find_topmost(scene, get_scene_id("get", scene))
        return None if activation is None else activation.scene

    def history_of(self, scene: SceneReference, /) -> list[str]:
        """Return the ids in the history of a scene's stack entry, oldest first.

        Args:
            scene: A `Scene` subclass, instance or id.
        """
        return _get_history_ids(self._find_activation("history_of", scene))

    def state_of(self, scene: SceneReference, /) -> SceneState | None:
        """Return the lifecycle state of a scene, or `None` if it is not on the stack.

        Args:
            scene: A `Scene` subclass, instance or id.
        """
        activation = self._find_activation("state_of", scene)
        return None if activation is None else activation.state

    def dump(self) -> str:
        """Return the stack as one line, such as `"menu=paused,game=active"`."""
        return ",".join(f"{x.id}={x.state}" for x in self._entries.activations)

    def __len__(self) -> int:
        return len(self._entries.activations)

    def __contains__(self, scene: SceneReference, /) -> bool:
        return self._find_activation("__contains__", scene) is not None

    def __iter__(self) -> Iterator[Scene[C]]:
        return iter([cast("Scene[C]", x.scene) for x in self._entries.activations])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.dump() or 'empty'}>"

    def _find_activation(self, call_name: str, scene: object) -> SceneActivation | None:
        scene = self._node.registry.resolve_renamed_instance(scene)
        return self._entries.find_exact(scene, get_scene_id(call_name, scene))


class _ChildStack(SceneStack[Any]):
    """A layer or a substack. Its frames, its suspension and its context come from its parent."""

    def __init__(self, parent: SceneStack[Any], options: StackOptions) -> None:
        self._parent = parent
        self._root: SceneStack[Any] = parent.root if isinstance(parent, _ChildStack) else parent
        super().__init__(**options)
        if "context" not in options:
            del self.context
        del self.alpha

    def _create_shared_state(self) -> tuple[StackTree, InputState]:
        return get_node(self._parent).tree, get_input_state(self._parent)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in ("context", "alpha"):
                return getattr(self._parent, name)
            raise AttributeError(f"'SceneStack' object has no attribute {name!r}")

    @overridable_property
    def root(self) -> SceneStack[Any]:
        return self._root

    def update(self, dt: float) -> None:
        raise RuntimeError(
            "update(): a layer or a substack is updated with its root; remove this call"
        )

    def suspend(self) -> Result:
        raise RuntimeError("a layer or a substack is suspended with its root; use pause_top")

    wake = suspend

    def __repr__(self) -> str:
        return f"<SceneStack {self._node.name!r} {self.dump() or 'empty'}>"


def get_root_node(stack: SceneStack[Any]) -> StackNode:
    """Return the internal state of `stack.root`."""
    return get_node(stack._root if isinstance(stack, _ChildStack) else stack)  # noqa: SLF001


def _apply_options(node: StackNode, template: StackNode, options: StackOptions) -> None:
    """Configure `node`, which a load or a recovery created, like `template`."""
    node.options, node.loading_scene = options, template.loading_scene
    node.registry.family = template.registry.family
    node.entries.log = deque(node.entries.log, template.entries.log.maxlen)
    node.entries.history_limit = template.entries.history_limit
    if "context" in options:
        node.registry.stack.context = options["context"]


def _get_identities(options: Mapping[str, object]) -> dict[str, object]:
    return {name: value if type(value) is int else (id(value),) for name, value in options.items()}


def _get_history_ids(activation: SceneActivation | None) -> list[str]:
    return [] if activation is None else [item.id for item in activation.entry.history]


def _validate_options(family: object, loading: object, **limits: object) -> None:
    if family is not None and not (isinstance(family, type) and issubclass(family, Scene)):
        raise TypeError(f"SceneStack(): family must be a Scene subclass or None, got {family!r}")
    loading_class = loading if isinstance(loading, type) else type(loading)
    if loading is not None and not issubclass(loading_class, Scene):
        raise TypeError(
            f"SceneStack(): loading must be a Scene subclass, a Scene instance or None, "
            f"got {loading!r}"
        )
    for name, limit in limits.items():
        if limit is not None and not isinstance(limit, int):
            raise TypeError(f"SceneStack(): {name} must be an int or None, got {limit!r}")
        if isinstance(limit, int) and limit < 0:
            raise ValueError(f"SceneStack(): {name} must be 0 or more, or None, got {limit!r}")
