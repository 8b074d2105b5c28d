"""The model of a program: its scenes, its stacks and the routes between scenes."""

import inspect
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

PUSHES = frozenset({"push", "ask"})
SWAPS = frozenset({"go", "replace"})
ENTERING = PUSHES | SWAPS | {"reset", "start_over", "fallback"}
"""The requests that enter a scene. `fallback` is the keyword argument of a load."""
RETURNS = frozenset({"pop", "close", "back", "pop_to", "remove"})
ENDINGS = frozenset({"clear", "shutdown", "aclose"})
REQUESTS = ENTERING - {"fallback"} | RETURNS | ENDINGS | {"start"}
"""The request methods, including `Driver.start`, which pushes the first scene."""
TAKING_SCENE = ENTERING | {"pop_to", "remove", "start"}
"""The requests that take a scene argument."""

FLAG_DEFAULTS = {
    **dict.fromkeys(("reentrant", "stackable", "is_overlay"), False),
    **dict.fromkeys(("keep_instance", "pauses_below", "blocks_input", "in_snapshots"), True),
}
"""The default value of each scene flag."""
HOOK_ARGUMENTS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("on_pause", "on_resume", "on_shown", "on_exit", "before_exit"), ()),
    "on_restore": (),
    "on_result": ("value",),
    "on_resize": ("size",),
    "update": ("dt",),
    "draw": ("target",),
    "handle": ("event",),
    "validate": ("step",),
}
"""The arguments that the stack passes to each hook that does not take the scene's parameters."""


class Location(NamedTuple):
    """A position in the source. `file` is relative to the working directory if it is inside it."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Problem(NamedTuple):
    """An error or a warning that `check` reports at the location `where`."""

    where: Location
    level: Literal["error", "warning"]
    message: str

    def __str__(self) -> str:
        return f"{self.where}: {self.level}: {self.message}"


class Report(NamedTuple):
    """The `problems` of a program, and the number of routes `checked`.

    A route that several scenes inherit counts once.
    """

    problems: list[Problem]
    checked: int
    unfollowed: list[Route]
    """The requests whose scene argument cannot be resolved from the source."""


class Method(NamedTuple):
    """A name that is bound in the body of a scene class or of one of its bases."""

    where: Location
    owner: str
    """The name of the class that defines it."""
    arity: range | None = None
    """The accepted argument counts, without `self`. None if it is decorated or is not a `def`."""
    signature: inspect.Signature | None = None
    """The signature without `self`; set only for `on_enter` and `before_enter`."""
    is_async_or_generator: bool = False


@dataclass(eq=False)
class SceneInfo:
    """A subclass of `Scene`."""

    name: str
    id: str
    where: Location
    group: int
    """Shared by modules that import each other, since a directory may hold several programs."""
    parent: SceneInfo | None = None
    ancestors: frozenset[SceneInfo] = frozenset()
    children: list[SceneInfo] = field(default_factory=list)
    methods: dict[str, Method] = field(default_factory=dict)
    """Its own methods, and those that it inherits from the program's classes."""
    unused_methods: list[str] = field(default_factory=list)
    """The undecorated methods of the class or its mixins whose names are never referenced."""
    flags: dict[str, bool | None] = field(default_factory=dict)
    """The flags that it sets. A value is None if it cannot be resolved."""
    is_base: bool = False
    """Whether it is a family or has subclasses, and no route leads to it."""
    has_dynamic_id: bool = False
    has_unknown_base: bool = False
    may_exit_externally: bool = False
    """Whether it passes itself or its stack to other code, or quits the program."""

    stacks: list[StackInfo] = field(default_factory=list)
    """The stacks that it is entered on or, if those are unknown, the stacks of its family."""
    named_stack: StackInfo | None = None
    """Its layer or substack, if it is never on another type of stack."""

    def belongs_to(self, family: SceneInfo) -> bool:
        """Return whether this scene is `family` or a subclass of it."""
        return family is self or family in self.ancestors

    def __repr__(self) -> str:
        return f"<{self.id} at {self.where}>"


@dataclass(eq=False)
class StackInfo:
    """A stack that the program creates, with its `family` and `loading` options."""

    family: SceneInfo | None = None
    loading: SceneInfo | None = None
    is_nested: bool = False
    """Whether it is a layer or is created by a scene, and so is not a main stack."""
    name: str | None = None
    """The name of a layer or a substack."""
    owner: SceneInfo | None = None
    """The scene that owns a substack."""

    def accepts(self, scene: SceneInfo) -> bool:
        """Return whether `scene` may belong to this stack's family."""
        return self.family is None or scene.has_unknown_base or scene.belongs_to(self.family)


class Arguments(NamedTuple):
    """The scene parameters that a request passes: a positional count and keyword names."""

    positional_count: int
    keyword_names: tuple[str, ...]
    is_partial: bool
    """Whether they are bound by `functools.partial`, so that more may follow."""


@dataclass(eq=False)
class Route:
    """A request in the source.

    `source` is None outside the scenes. `destination` is None if the request takes no scene, or if
    the scene cannot be resolved.
    """

    request: str
    where: Location
    group: int
    function: str
    """The name of the method or function that makes the request."""
    source: SceneInfo | None = None
    destination: SceneInfo | None = None
    stack: StackInfo | None = None
    """None for the stack of `source`, which is only assumed if `is_stack_assumed`."""
    is_stack_assumed: bool = False
    is_start: bool = False
    by_id: bool = False
    arguments: Arguments | None = None
    passes_value: bool = False
    is_certain: bool = True
    """False if the destination is one of several values that a variable may hold."""
    is_specific: bool = True
    """False if inherited or taken from a container, and so possibly meant for another scene."""
    follows_pop: bool = False
    """Whether it follows a `pop`, and so acts on the stack entry below."""
    via: str = ""
    """`root` or `owner`, if the stack was obtained through that attribute."""
    requester: SceneInfo | None = None
    """The substack scene that makes the request on behalf of its owner, which is then `source`."""
    is_invalid: bool = False
    """Whether the scene argument was resolved, and is not a scene."""

    @property
    def origin(self) -> SceneInfo | None:
        """The scene that the route leaves: `destination` for a `remove`, otherwise `source`."""
        return self.destination if self.request == "remove" else self.source

    @property
    def is_unresolved(self) -> bool:
        """Whether the request takes a scene argument that cannot be resolved."""
        return self.request in TAKING_SCENE and self.destination is None and not self.is_invalid

    @property
    def may_enter_any_scene(self) -> bool:
        """Whether the request enters a scene, and its destination is unresolved or invalid."""
        return self.request in ENTERING and self.destination is None

    @property
    def on_named_stack(self) -> bool:
        """Whether the request acts on a layer or a substack."""
        if self.stack is not None:
            return self.stack.name is not None
        return bool(self.source and self.source.named_stack) and not self.is_stack_assumed

    @property
    def on_own_stack(self) -> bool:
        """Whether the request may act on the stack that `source` is on."""
        stack, source = self.stack, self.source
        if source is None or stack is None:
            return source is not None
        if source.named_stack is not None:
            return stack in source.stacks
        return not stack.is_nested and (stack.family is None or source.belongs_to(stack.family))


@dataclass
class Program:
    """The `scenes`, `routes` and `stacks` that were found in a program's source."""

    scenes: list[SceneInfo]
    unparsed: list[Problem]
    """One problem for each file that could not be read or parsed."""
    routes: list[Route] = field(default_factory=list)
    stacks: list[StackInfo] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    """The problems that were found while resolving routes."""
    externally_popped: set[int] = field(default_factory=set)
    """The module groups in which code outside the scenes may pop any scene."""
