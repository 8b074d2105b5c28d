"""Resolving a class, an instance or an id to a scene: families, reuse and enter counts."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from weakref import WeakSet

from scenestack._core.entries import Destination, SceneSource, get_activation, is_in_use
from scenestack._core.hooks import HasContext, SceneBase, overrides_hook, set_attribute
from scenestack._core.signatures import NO_PARAMS, bind_enter_signatures, get_signature

_BUILDER_ATTRIBUTE = "_scenestack_builder"
_COUNTS_ATTRIBUTE = "_scenestack_counts"

REMOVED_CLASSES: WeakSet[type] = WeakSet()
"""Deleted or replaced by a hot reload. `__subclasses__()` lists them until they are collected."""


class PendingState(NamedTuple):
    """A loaded state that `load_state` can take only after `on_enter`."""

    scene: SceneBase
    get_state: Callable[[], object]
    last_destination: Destination | None
    """The latest item of the loaded history that names `scene`, if there is one."""


class SessionState:
    """What a stack remembers of one playthrough. A load or `start_over` replaces it."""

    def __init__(self, enter_counts: Mapping[str, int] = NO_PARAMS) -> None:
        self.instances: dict[type[SceneBase], SceneBase] = {}
        """The kept instance of each class."""
        self.enter_counts = dict(enter_counts)
        """By id, for the scenes that the stack built."""
        self.key = object()
        """An instance that the program built stores its own enter count under this key."""
        self.pending_states: dict[int, PendingState] = {}
        """By `id(scene)`, the loaded states that wait for their scene's next `on_enter`."""

    def copy(self) -> SessionState:
        session = SessionState(self.enter_counts)
        session.instances, session.pending_states = {**self.instances}, {**self.pending_states}
        session.key = self.key
        return session


class SceneRegistry:
    """The scene classes and kept instances of one stack."""

    def __init__(
        self,
        stack: HasContext,
        family: type[SceneBase] | None,
        blank_class: type[SceneBase],
        builder_token: object,
    ) -> None:
        self.stack = stack
        self.family = family
        self.blank_class = blank_class
        """What a string resolves to while no class is registered."""
        self.session = SessionState()
        self._builder_token = builder_token
        """Marks the scenes that this tree of stacks built, without keeping a stack alive."""
        self._classes: dict[str, type[SceneBase]] = {}
        self._cached_destinations: dict[object, Destination] = {}
        """By class or id, for requests with no arguments."""

    def resolve_destination(
        self,
        request_name: str,
        scene: object,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
        on_stack: Destination | None = None,
    ) -> Destination:
        """Return what a request names, or raise `TypeError` or `ValueError` for a wrong call.

        An id that names no class resolves to `on_stack`, the scene on the stack with that id.
        """
        is_cacheable = not (args or kwargs) and isinstance(scene, (type, str))
        if is_cacheable and (cached := self._cached_destinations.get(scene)) is not None:
            return cached
        id = get_scene_id(request_name, scene)
        source: Any = self.find_class(id) if isinstance(scene, str) else scene
        if source is None and on_stack is not None:
            id, source = on_stack.id, on_stack.source
        if source is None:
            return Destination(id, None, args, kwargs)
        params = bind_enter_arguments(request_name, id, source, args, kwargs)
        destination = Destination(id, source, args, kwargs, params)
        self.register_class(source)
        if is_cacheable and self._classes.get(id) is source:
            self._cached_destinations[scene] = destination
        return destination

    def register_class(self, source: SceneSource) -> None:
        """Let strings name the class of `source`, if it is in the family."""
        cls = source if isinstance(source, type) else type(source)
        if cls is self.blank_class or not self._is_in_family(cls):
            return
        if self._classes.get(id := get_class_id(cls)) is not cls:
            self._classes[id] = cls
            self._cached_destinations.pop(id, None)

    def clear_class_caches(self) -> None:
        """Read the ids and signatures of the classes again, after a hot reload."""
        classes = (cls for cls in self._classes.values() if cls not in REMOVED_CLASSES)
        self._classes = {get_class_id(cls): cls for cls in classes}
        self._cached_destinations.clear()

    def find_class(self, id: str) -> type[SceneBase] | None:
        """Return the class with `id`. Raise `ValueError` if the family has several."""
        if id in self._classes:
            return self._classes[id]
        if self.family is None:
            return None if self._classes else self.blank_class
        # By full name, so that a class defined again, as by a reload, replaces the older one.
        matches = {get_full_name(cls): cls for cls in self.get_classes() if get_class_id(cls) == id}
        if len(matches) > 1:
            raise ValueError(format_shared_id_error(id, matches))
        return next(iter(matches.values()), None)

    def get_classes(self) -> list[type[SceneBase]]:
        """Return the classes that a string can name."""
        family = () if self.family is None else iter_subclasses(self.family)
        return [cls for cls in (*family, *self._classes.values()) if cls is not self.blank_class]

    def resolve_renamed_instance(self, scene: object) -> object:
        """Return `scene`, or its kept instance if `__init__` gave that another `scene_id`."""
        kept = self.session.instances.get(scene) if isinstance(scene, type) else None
        return scene if kept is None or kept.scene_id == get_class_id(type(kept)) else kept

    def is_foreign(self, source: SceneSource) -> bool:
        """Return whether `source` is outside the family, or is in use on another stack."""
        if isinstance(source, type):
            return not self._is_in_family(source)
        is_on_other_stack = is_in_use(source) and source.stack is not self.stack
        return is_on_other_stack or not self._is_in_family(type(source))

    def get_instance(self, destination: Destination, bypasses_cache: bool) -> SceneBase:
        """Return the instance that will enter for `destination`, building it if necessary."""
        source = destination.source
        assert source is not None
        if not isinstance(source, type):
            return source
        scene = None if bypasses_cache else self.session.instances.get(source)
        if scene is None or not scene.keep_instance:
            scene = self.build_instance(source)
            if source is self.blank_class:
                scene.scene_id = destination.id
            if not bypasses_cache:
                self.cache_instance(scene)
        return scene

    def build_instance(self, cls: type[SceneBase]) -> SceneBase:
        # In two steps, so that `__init__` can already use `self.context`.
        scene = cls.__new__(cls)
        set_attribute(scene, "stack", self.stack)
        set_attribute(scene, _BUILDER_ATTRIBUTE, self._builder_token)
        cls.__init__(scene)
        return scene

    def cache_instance(self, scene: SceneBase) -> None:
        """Reuse `scene` for its class, if the stack built it and `keep_instance` is true."""
        if scene.keep_instance and self._has_built(scene):
            self.session.instances[type(scene)] = scene

    def evict_instance(self, scene: SceneBase) -> None:
        """Remove `scene` from the instance cache, if it is the cached instance of its class."""
        if self.session.instances.get(type(scene)) is scene:
            del self.session.instances[type(scene)]

    def get_enter_count(self, scene: SceneBase, id: str) -> int:
        """Return how often `scene` has entered: by `id` if the stack built it, else by instance."""
        if self._has_built(scene):
            return self.session.enter_counts.get(id, 0)
        counts: Mapping[Any, int] = getattr(scene, _COUNTS_ATTRIBUTE, NO_PARAMS)
        return counts.get(self.session.key, 0)

    def set_enter_count(self, scene: SceneBase, id: str, count: int) -> None:
        if not self._has_built(scene):
            counts = {**getattr(scene, _COUNTS_ATTRIBUTE, NO_PARAMS), self.session.key: count}
            set_attribute(scene, _COUNTS_ATTRIBUTE, counts)
        elif count:
            self.session.enter_counts[id] = count
        else:
            self.session.enter_counts.pop(id, None)

    def _has_built(self, scene: SceneBase) -> bool:
        return getattr(scene, _BUILDER_ATTRIBUTE, None) is self._builder_token

    def _is_in_family(self, cls: type[SceneBase]) -> bool:
        return self.family is None or issubclass(cls, self.family)


def get_class_id(cls: type[SceneBase]) -> str:
    id: object = cls.scene_id  # may be a property or a slot, which only instances can read
    return cls.__name__ if hasattr(id, "__get__") else id  # type: ignore[return-value]


def get_full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def get_scene_id(call_name: str, scene: object) -> str:
    """Return the id of `scene`: a class, an instance or a string. Errors name `call_name`."""
    id: object
    if isinstance(scene, type) and issubclass(scene, SceneBase):
        id = get_class_id(scene)
    elif isinstance(scene, SceneBase):
        activation = get_activation(scene)
        id = scene.scene_id if activation is None else activation.destination.id
    elif isinstance(scene, str):
        id = scene
    else:
        raise TypeError(
            f"{call_name}(): scene must be a Scene subclass, a Scene instance or a str id, "
            f"got {scene!r} ({type(scene).__name__})"
        )
    if not isinstance(id, str):
        raise TypeError(f"{call_name}(): the scene_id of {scene!r} must be a str, got {id!r}")
    if not id:
        raise ValueError(f"{call_name}(): the id of scene must not be empty, got {scene!r}")
    return str.__str__(id)  # a plain str, also for a member of an enum of ids


def bind_enter_arguments(
    request_name: str,
    scene_id: str,
    source: SceneSource,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
) -> Mapping[str, Any]:
    """Check `args` and `kwargs` against the enter hooks of `source`, and return them by name."""
    signatures = {
        hook_name: get_signature(getattr(source, hook_name), isinstance(source, type))
        for hook_name in ("on_enter", "before_enter")
        if overrides_hook(source, hook_name)
    }
    return bind_enter_signatures(request_name, scene_id, signatures, args, kwargs)


def format_shared_id_error(id: str, class_names: Iterable[str]) -> str:
    return f"{' and '.join(class_names)} share the id {id!r}; give one its own scene_id"


def iter_subclasses(cls: type[SceneBase]) -> Iterator[type[SceneBase]]:
    """Yield `cls` and all its direct and indirect subclasses."""
    if cls not in REMOVED_CLASSES:
        yield cls
    for subclass in cls.__subclasses__():
        yield from iter_subclasses(subclass)
