"""`SceneBase`: the attributes that a stack reads from a scene, and the hooks that it calls."""

import sys
from collections.abc import Callable, Collection
from functools import lru_cache
from types import MethodType, ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from scenestack._core.results import ENTER, EXIT, Step
from scenestack._core.signatures import get_signature, is_async_or_generator

SYNC_HOOK_NAMES = (
    "on_enter",
    "on_pause",
    "on_resume",
    "on_shown",
    "on_exit",
    "on_result",
    "on_resize",
    "on_restore",
    "update",
    "draw",
    "handle",
    "validate",
)
TASK_NAMES = {ENTER: "before_enter", EXIT: "before_exit"}

ACTIVATION_ATTRIBUTE = "_scenestack_activation"
FRESH_OBJECTS_ATTRIBUTE = "_scenestack_fresh_objects"

_attribute_saving_modules: set[str] = set()
"""The modules that have defined a scene with `save_attributes`."""

set_attribute = object.__setattr__
"""Sets an attribute of a scene, even if that is a frozen dataclass."""


class HasContext(Protocol):
    """A `SceneStack`, as the modules below it see it."""

    context: Any


class overridable_property[T]:
    """A read-only property that an instance attribute or a dataclass field may shadow."""

    def __init__(self, getter: Callable[[Any], T]) -> None:
        self._getter = getter
        self.__doc__ = getter.__doc__

    def __get__(self, instance: object, cls: type) -> T:
        if instance is None:  # or a dataclass would take this for the default of its field
            raise AttributeError(f"{self._getter.__name__} requires an instance of {cls.__name__}")
        return self._getter(instance)


class _MissingStack:
    """The `stack` of a scene that no stack has built or entered yet."""

    def __get__(self, scene: object, cls: type) -> _MissingStack:
        if scene is None:
            return self
        raise AttributeError(
            f"this {cls.__name__} has no stack or context yet; use them from on_enter on, "
            "or name the scene by its class so that the stack builds it"
        )


class _KeepInstanceDefault:
    """False if there is a `before_enter`, which must not overwrite the running instance."""

    def __get__(self, scene: object, cls: type) -> bool:
        return not overrides_hook(cls, "before_enter")


class SceneBase:
    """The attributes, hooks and tasks of `Scene`."""

    scene_id: str = "Scene"
    """The scene's name on a stack. It defaults to the class name and is not inherited."""
    reentrant: bool = False
    """Whether `go` or `replace` to this scene restarts it when it is on top."""
    stackable: bool = False
    """Whether it can be pushed over itself, as a dialog over a dialog."""
    is_overlay: bool = False
    """Whether the scene below is drawn first."""
    pauses_below: bool = True
    """Whether the scene below is paused. If not, it keeps its updates, timers and tasks."""
    blocks_input: bool = True
    """Whether an event that this scene does not use is kept from the active scene below."""
    in_snapshots: bool = True
    """Whether a save holds the scene. A pause menu or a save screen sets it to False."""
    enter_count: int = 0
    """How often the scene has entered this stack, including the current time."""
    save_attributes: bool = False
    """Whether a save holds the scene's attributes, so that it needs no `save_state`."""
    transient_attributes: Collection[str] = (ACTIVATION_ATTRIBUTE, FRESH_OBJECTS_ATTRIBUTE)
    """The attributes that checkpoints and saves leave alone, besides those that the bases list."""

    _scenestack_attribute_names: ClassVar[Collection[str]] = (
        "stack", "scene_id", "enter_count",
        "_scenestack_builder", "_scenestack_counts", "_scenestack_state_before_exit",
    )  # fmt: skip
    """The attributes that a stack sets, which a save does not hold."""

    if TYPE_CHECKING:
        keep_instance: bool
        """Whether the stack reuses the instance. True unless there is a `before_enter`."""
        stack: HasContext
    else:
        keep_instance = _KeepInstanceDefault()
        stack = _MissingStack()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "scene_id" not in vars(cls) and isinstance(cls.scene_id, str):
            cls.scene_id = cls.__name__
        if cls.save_attributes:
            _attribute_saving_modules.add(cls.__module__)
        for hook_name in SYNC_HOOK_NAMES:
            if is_async_or_generator(getattr(cls, hook_name)):
                raise TypeError(format_async_hook_error(cls.__name__, hook_name))

    def on_enter(self, *args: Any, **kwargs: Any) -> None:
        """Set the scene up. Override it with the parameters that the scene takes.

        Args:
            *args: The positional arguments of the request, after the scene.
            **kwargs: Its keyword arguments.
        """

    def on_pause(self) -> None:
        """Called when the scene stops getting `update` and input."""

    def on_resume(self) -> None:
        """Called when the scene becomes active again."""

    def on_exit(self) -> None:
        """Tear the scene down, after it has left the stack. To save, use `before_exit`."""

    def on_shown(self) -> None:
        """Called when the scene has entered or been returned to, and any effect has ended."""

    def on_result(self, value: Any, /) -> None:
        """Receive the value of the request that returned to this scene.

        Args:
            value: What was passed to `close`, `pop`, `back`, `pop_to` or `remove`.
        """

    def on_resize(self, size: Any, /) -> None:
        """Called after `on_enter` if the window's size is known, and whenever that changes.

        Args:
            size: What was passed to `SceneStack.resize`. A host passes `(width, height)`.
        """

    def on_restore(self) -> None:
        """Reconnect the scene, after a restore has entered it again and put its attributes back."""

    def update(self, dt: float, /) -> None:
        """Advance the scene.

        Args:
            dt: The time step in seconds.
        """

    def draw(self, target: Any, /) -> None:
        """Draw the scene.

        Args:
            target: What was passed to `SceneStack.draw`, such as the display surface.
        """

    def handle(self, event: Any, /) -> object:
        """React to an event.

        Args:
            event: What was passed to `SceneStack.handle`.

        Returns:
            A true value if the event is consumed, and must reach no other scene.
        """

    def validate(self, step: Step, /) -> None:
        """Check a step of this scene before any is applied. Raise `Veto` to refuse the request.

        Args:
            step: The planned transition.
        """

    def before_enter(self, *args: Any, **kwargs: Any) -> Any:
        """Load the scene's assets while frames continue. If this fails, the stack is unchanged.

        Args:
            *args: The positional arguments of `on_enter`.
            **kwargs: Its keyword arguments.

        Returns:
            An awaitable or a `concurrent.futures.Future`. Usually this is an `async def`.
        """
        return _do_nothing()

    def before_exit(self) -> Any:
        """Save the scene while frames continue. If this fails, the scene stays on the stack.

        Returns:
            An awaitable or a `concurrent.futures.Future`. Usually this is an `async def`.
        """
        return _do_nothing()


async def _do_nothing() -> None: ...


_DEFAULT_HOOKS = dict(vars(SceneBase))


def may_save_attributes(context: object) -> bool:
    """Return whether an imported scene class, a module or `context` sets `save_attributes`."""
    return bool(
        any(map(sys.modules.__contains__, _attribute_saving_modules))
        or getattr(type(context), "save_attributes", False)
        or _has_saved_module(len(sys.modules), id(next(reversed(sys.modules.values()))))
    )


@lru_cache(maxsize=1)
def _has_saved_module(module_count: int, last_module_id: int) -> bool:
    """The arguments are the cache's key. `vars` would load a lazy module."""
    modules = [x for x in sys.modules.copy().values() if issubclass(type(x), ModuleType)]
    return any("save_attributes" in object.__getattribute__(x, "__dict__") for x in modules)


def overrides_hook(scene: SceneBase | type, hook_name: str) -> bool:
    """Return whether `scene`, an instance or a class, has its own `hook_name`."""
    method = getattr(scene, hook_name)
    return (method.__func__ if type(method) is MethodType else method) is not _DEFAULT_HOOKS[
        hook_name
    ]


def has_on_shown_hook(scene: SceneBase) -> bool:
    """Return whether `scene` overrides `on_shown` with a synchronous method of no arguments."""
    if not overrides_hook(scene, "on_shown"):
        return False
    hook = scene.on_shown
    if not callable(hook) or is_async_or_generator(hook):
        return False
    return all(
        p.default is not p.empty or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        for p in get_signature(hook, is_unbound=False).parameters.values()
    )


def format_async_hook_error(class_name: str, hook_name: str) -> str:
    """Return the message for a synchronous hook that is async or a generator function."""
    tasks = {"on_enter": "before_enter", "on_exit": "before_exit"}
    return (
        f"{class_name}.{hook_name} is async or a generator, but it must be synchronous; "
        f"make it a plain def, and move the slow work to {tasks.get(hook_name, 'self.create_task')}"
    )
