"""`Scene`: the calls that a scene can make. Its hooks are inherited from `SceneBase`."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, Unpack, overload

from scenestack._core.asynchronous.resources import ResourceScope, acquire_resource
from scenestack._core.asynchronous.timers import Timer
from scenestack._core.entries import Destination, SceneActivation, get_activation
from scenestack._core.frames import FrameCalls, get_input_state, get_node
from scenestack._core.hooks import SceneBase, overridable_property
from scenestack._core.input import Input
from scenestack._core.planning import plan_close
from scenestack._core.requests import Request
from scenestack._core.results import EXIT, NO_VALUE, Result
from scenestack._core.signatures import require_sync_callable
from scenestack._core.submission import submit_request
from scenestack._core.teardown import end_stack

if TYPE_CHECKING:
    from scenestack._core.stack import SceneStack, StackOptions


class SceneProtocol[C, **P](Protocol):
    """For type checkers: a scene that works with the context `C`, and takes the parameters `P`."""

    def _accept_context(self, context: C, /) -> None: ...
    def on_enter(self, *args: P.args, **kwargs: P.kwargs) -> object: ...


class SceneIdProtocol[**P](Protocol):
    """For type checkers: a string, which takes any parameters as its `format` does.

    A plain `str` would leave `P` unsolved, and pyright fails on overloads that use `P`.
    """

    def format(self, *args: P.args, **kwargs: P.kwargs) -> str: ...
    def casefold(self) -> str: ...


class Scene[C = Any](SceneBase):
    """A menu, a level or a dialog. Every hook is optional, and so is `super().__init__()`.

    `own`, `share`, `substack`, `create_task`, `sleep` and `call_later` work from `before_enter`
    or `on_enter` until `on_exit`. At other times they raise `RuntimeError`.
    """

    if TYPE_CHECKING:
        stack: SceneStack[C]

        def _accept_context(self, context: C, /) -> None: ...

    @property
    def context(self) -> C:
        """The stack's context."""
        return self.stack.context

    @overridable_property
    def input(self) -> Input:
        """The keys and buttons that are down, as far as input reaches this scene."""
        node, state = get_node(self.stack), get_input_state(self.stack)
        scene_input, activation = Input(self, node, state), get_activation(self)
        if node.root.time:
            state.warn_if_no_driver(self)
        if activation is not None and "input" not in vars(self):
            activation.input = vars(self)["input"] = scene_input  # cached until the scene exits
        return scene_input

    def close(self, value: Any = NO_VALUE) -> Result:
        """Exit this scene, after any above it.

        Args:
            value: Passed to the `ask` that pushed the scene, or else to the `on_result` below.

        Returns:
            The request's result. Its reason is `stale` if the scene is covered and paused.
        """
        request = Request("close", plan_close, EXIT, Destination(self.scene_id, None), self, value)
        return submit_request(get_node(self.stack), request)

    @overload
    def own[T](self, resource: AbstractContextManager[T]) -> T: ...
    @overload
    def own[F: Callable[[], object]](self, resource: F) -> F: ...
    def own(self, resource: Any) -> Any:
        """Hold a resource until the scene has exited, or has failed to enter.

        Args:
            resource: A context manager, a clean-up function, or a `SceneStack` whose scenes are
                to exit with this one.

        Returns:
            The context manager's value, or the function.

        Raises:
            TypeError: `resource` is none of these.
        """
        if get_activation(self) is None:
            _, finalizer = acquire_resource(resource, self.scene_id)
            finalizer(None)  # it may be open already
        activation, node = _require_activation(self, "own"), get_node(self.stack)
        scope = node.get_scope(activation)
        if not isinstance(resource, FrameCalls):
            return scope.add_resource(resource)
        node.attach_child(get_node(resource), activation, None)
        stack = scope.add_resource(resource)
        scope.add_resource(partial(end_stack, get_node(resource)))  # before its own shutdown
        return stack

    def substack(self, name: str, **options: Unpack[StackOptions]) -> SceneStack[Any]:
        """Return the substack `name`, which exits with this scene. It is created on first use.

        Args:
            name: A non-empty string.
            **options: The keywords of `SceneStack`, given at most once.

        Raises:
            ValueError: The substack exists, and was created with other keywords.
        """
        activation = _require_activation(self, "substack")
        return self.stack._get_child_stack(activation, name, options)  # noqa: SLF001

    @overload
    def share[T, *Ts](self, load: Callable[[*Ts], Awaitable[T]], /, *args: *Ts) -> Awaitable[T]: ...
    @overload
    def share[T, *Ts](
        self, load: Callable[[*Ts], AbstractContextManager[T]], /, *args: *Ts
    ) -> T: ...
    @overload
    def share[T, *Ts](self, load: Callable[[*Ts], T], /, *args: *Ts) -> T: ...
    def share(self, load: Callable[..., Any], /, *args: Any) -> Any:  # type: ignore[misc]
        """Return `load(*args)`, called once for all the scenes that share the same call.

        Args:
            load: A function. A context manager that it returns is entered, and is exited once no
                scene holds it. If it is async, the result is an awaitable.
            *args: Its arguments, which must be hashable.

        Raises:
            TypeError: `load` is not callable, or an argument is not hashable.
        """
        if not callable(load):
            raise TypeError(
                f"{self.scene_id}.share(): load must be callable, got {load!r}; "
                "pass the function and its arguments separately, as in share(load, path)"
            )
        try:
            hash((load, args))
        except TypeError as error:
            raise TypeError(
                f"{self.scene_id}.share(): args must be hashable, got {args!r} ({error}); "
                "pass strings, numbers, tuples or paths"
            ) from None
        scope = require_scope(self, "share")
        return scope.share_asset(get_node(self.stack).tree.shared_assets, load, args)

    def create_task[T](
        self, coroutine: Coroutine[Any, Any, T], *, transient: bool = False
    ) -> asyncio.Task[T]:
        """Run a coroutine until it ends or the scene exits. Its exception is logged.

        Args:
            coroutine: The result of calling an `async def` function.
            transient: If true, the task does not prevent a checkpoint, and runs on through a
                restore. Use it for work that is not game state, such as polling a server.

        Returns:
            The asyncio task.

        Raises:
            TypeError: `coroutine` is not a coroutine object.
        """
        if not asyncio.iscoroutine(coroutine):
            raise TypeError(
                f"{self.scene_id}.create_task(): coroutine must be a coroutine object, got "
                f"{coroutine!r}; call the async function, as in create_task(self.intro())"
            )
        try:
            scope = require_scope(self, "create_task")
        except RuntimeError:
            coroutine.close()
            raise
        return scope.create_task(coroutine, transient)

    async def sleep(self, seconds: float) -> None:
        """Wait for this scene's `update` time, or the stack's during an asynchronous change.

        Args:
            seconds: The delay.

        Raises:
            ValueError: `seconds` is negative or NaN.
        """
        await require_scope(self, "sleep").sleep(seconds)

    def call_later(
        self,
        seconds: float,
        callback: Callable[[], object],
        *,
        key: str | None = None,
        transient: bool = False,
    ) -> Timer:
        """Call a function after some of this scene's `update` time, unless the scene exits.

        Args:
            seconds: The delay.
            callback: A synchronous function of no arguments.
            key: If given, the timer replaces the one with that key, and its delay is saved.
            transient: If true, the timer is not saved, and runs on through a restore.

        Returns:
            A `Timer`, which can be cancelled.

        Raises:
            TypeError: `callback` is not a synchronous function, or `key` is not a string.
            ValueError: `seconds` is negative or NaN.
        """
        if not isinstance(key, str | None):
            raise TypeError(f"{self.scene_id}.call_later(): key must be a str or None, got {key!r}")
        require_sync_callable(callback, f"{self.scene_id}.call_later(): callback")
        return require_scope(self, "call_later").call_later(seconds, callback, key, transient)

    def report_progress(self, fraction: float, text: str = "") -> None:
        """Set `stack.progress` from this scene's `before_enter` or `before_exit`, on any thread.

        Args:
            fraction: The completed part of the work. It is clamped to the range from 0 to 1.
            text: A description of the current work.
        """
        for node in get_node(self.stack).iter_ancestors():  # a load also runs its substacks' tasks
            if node.change is not None:
                node.change.set_progress(self, fraction, text)


class BlankScene(Scene):
    """What a string names on a stack that has no scene classes."""

    keep_instance = False

    def on_enter(self, *args: Any, **kwargs: Any) -> None:
        pass


def require_scope(scene: Scene[Any], call_name: str) -> ResourceScope:
    """Return the scope of `scene`. Off the stack or its thread, `call_name` is an error."""
    activation, node = _require_activation(scene, call_name), get_node(scene.stack)
    if node.tree.callbacks.thread_id != threading.get_ident():
        raise RuntimeError(f"{scene.scene_id}.{call_name}() must be called on the stack's thread")
    return node.get_scope(activation)


def _require_activation(scene: Scene[Any], call_name: str) -> SceneActivation:
    if (activation := get_activation(scene)) is None:
        raise RuntimeError(
            f"{scene.scene_id}.{call_name}(): the scene is not on a stack; "
            "call it between before_enter or on_enter and on_exit"
        )
    return activation
