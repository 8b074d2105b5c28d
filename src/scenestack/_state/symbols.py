"""Finding classes, functions and methods by name, among what the program has already imported.

Every lookup reads a namespace directly, so no import, `__getattr__` or property runs.
"""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from types import FunctionType, MethodDescriptorType, ModuleType
from typing import Any

from scenestack._state.adapters import Edge
from scenestack._state.codec import Codec, Parts, UnsaveableError
from scenestack._state.graph_format import GraphError
from scenestack._state.packages import GamePackages, get_package_name
from scenestack._state.type_table import find_rows, get_qualified_name

_MAX_NAME_LENGTH = 500
_CALLBACK_HINT = "use a method, a module-level function or a functools.partial of one"
_CALLABLE_LIBRARY_CLASSES = ("Scene", "SceneStack", "Timer")
"""The classes of this library whose public methods a saved callback can be."""


def find_class(name: str, packages: GamePackages) -> type:
    """Return the class `name`, or the game's class that it has become. It may be any library's."""
    module_name, qualified_name = _split_name(name)
    found: type = _look_up(sys.modules.get(module_name), qualified_name)
    if issubclass(type(found), type) and get_qualified_name(found) == name:
        return found
    # By name, so that a class that was defined again replaces the older one.
    classes: dict[str, type] = {
        get_qualified_name(x): x for x in _iter_classes() if x.__module__ in packages
    }
    if name in classes and "<locals>" in name:
        return classes[name]
    short_name = name.rpartition(".")[2]
    bound = [
        x for x in classes.values() if _look_up(sys.modules.get(x.__module__), x.__qualname__) is x
    ]
    matches = (
        [cls for cls in bound if {short_name, name} & _get_former_ids(cls)]
        or [cls for cls in bound if cls.__name__ == short_name]
        or [cls for key, cls in classes.items() if key == name]  # it is bound to another name
    )
    if len(matches) > 1:
        candidates = " or ".join(map(get_qualified_name, matches))
        raise GraphError(
            f"the class {name} may have become {candidates}; list {name!r} in the former_ids of one"
        )
    if not matches:
        raise GraphError(
            f"it names the unknown class {name}; import its module before the load or, if it was "
            f"renamed, list {short_name!r} in its former_ids"
        )
    return matches[0]  # type: ignore[no-any-return]


def encode_function(function: Any, packages: GamePackages) -> str:
    name = f"{function.__module__}.{function.__qualname__}"
    if function.__name__ == "<lambda>":
        raise UnsaveableError(f"is a lambda; {_CALLBACK_HINT}")
    if "<locals>" in name:
        raise UnsaveableError(f"is the local function {function.__name__}; {_CALLBACK_HINT}")
    try:
        if find_function(name, packages) is function:
            return name
    except GraphError:
        pass
    raise UnsaveableError(f"is {name}, which is not a function of the game; call it from one")


def find_function(name: str, packages: GamePackages) -> Any:
    """Return the game's function `name`, which may have moved to another module."""
    module_name, qualified_name = _split_name(name)
    modules = packages.get_modules()
    for candidates in ([modules.get(module_name)], modules.values()):
        found = [
            _look_up(module, qualified_name or name.rpartition(".")[2]) for module in candidates
        ]
        functions = {id(x): x for x in map(_unwrap, found) if is_game_function(x, packages)}
        if len(functions) == 1:
            return functions.popitem()[1]
    raise GraphError(f"it refers to {name}, which is not a function of the game")


def is_game_function(value: object, packages: GamePackages) -> bool:
    return type(value) is FunctionType and value.__globals__.get("__name__") in packages


class MethodCodec(Codec):
    """The parts are the instance or class, and the name under which its class has the method."""

    creation_part_count = None
    is_mutable = False

    def __init__(self, packages: GamePackages) -> None:
        self._packages = packages

    def encode(self, instance: Any) -> Parts:
        owner, function = instance.__self__, getattr(instance, "__func__", None)
        aliases = (
            name
            for base in _get_owner_class(owner).__mro__
            for name, member in vars(base).items()
            if function is not None and _unwrap(member) is function
        )
        for name in (instance.__name__, *aliases):
            if self._bind_method(owner, name) == instance:
                return [owner, name]
        name = getattr(instance, "__qualname__", instance.__name__)
        raise UnsaveableError(f"is {name}, which is not a function of the game; call it from one")

    def create(self, cls: Any, parts: Parts) -> Any:
        owner, name = parts
        self.require_method(_get_owner_class(owner), name)
        if (method := self._bind_method(owner, name)) is None:
            raise ValueError(f"{name} is not a class method")
        return method

    def require_method(self, cls: type, name: object) -> None:
        """Raise `GraphError` unless a saved callback can be the method `name` of `cls`."""
        if type(name) is not str or self._find_member(cls, name) is None:
            raise GraphError(
                f"it refers to {cls.__name__}.{name}, which is not a method of the game; if that "
                "was renamed, keep the old name as an alias"
            )

    def label_parts(self, parts: Parts) -> Iterable[Edge]:
        return [(".__self__", parts[0]), (".__name__", parts[1])]

    def _bind_method(self, owner: object, name: str) -> object:
        cls = _get_owner_class(owner)
        member = self._find_member(cls, name)
        if member is None or (owner is cls and type(member) is not classmethod):
            return None
        return member.__get__(owner, cls)

    def _find_member(self, cls: type, name: str) -> Any:
        base = next((base for base in cls.__mro__ if name in vars(base)), None)
        member = None if base is None else vars(base)[name]
        if base is None or type(member) not in (FunctionType, classmethod, MethodDescriptorType):
            return None
        is_own = is_game_function(_unwrap(member), self._packages) or (
            base.__module__ in self._packages
            and is_game_function(getattr(_unwrap(member), "__wrapped__", None), self._packages)
        )
        return member if is_own or (name[:1] != "_" and _has_harmless_methods(base)) else None


def _has_harmless_methods(cls: type) -> bool:
    """Return whether the public methods of another library's `cls` change only game objects."""
    package = get_package_name(str(cls.__module__))
    if package == "scenestack":
        return cls.__name__ in _CALLABLE_LIBRARY_CLASSES
    is_engine_class = package in ("pygame", "pyglet", "arcade") and any(
        row.has_attributes and "sprite" in base.__module__ for base, row in find_rows(cls).items()
    )
    return is_engine_class or cls in (list, dict, set, deque)


def _get_owner_class(owner: object) -> type:
    return owner if issubclass(type(owner), type) else type(owner)  # type: ignore[return-value]


def _unwrap(member: Any) -> object:
    return member.__func__ if type(member) in (staticmethod, classmethod) else member


def _split_name(name: str) -> tuple[str, str]:
    """Return the longest imported module that `name` starts with, and the rest of `name`."""
    if type(name) is not str or len(name) > _MAX_NAME_LENGTH:
        raise GraphError(f"a name must be a string of at most {_MAX_NAME_LENGTH} characters")
    module_name = name
    while module_name := module_name.rpartition(".")[0]:
        if module_name in sys.modules:
            return module_name, name[len(module_name) + 1 :]
    return "", ""


def _look_up(owner: object, qualified_name: str) -> Any:
    for name in qualified_name.split("."):
        if issubclass(type(owner), type):
            owner = vars(type)["__dict__"].__get__(owner).get(name)
        elif issubclass(type(owner), ModuleType):
            owner = object.__getattribute__(owner, "__dict__").get(name)
        else:
            return None
    return owner


def _iter_classes() -> Iterator[type]:
    """Yield every class that exists. Subclasses of one base come in order of definition."""
    pending: list[type] = [object]
    visited_ids: set[int] = set()
    for cls in pending:
        yield cls
        subclasses: list[type] = type.__subclasses__(cls)
        new = [x for x in subclasses if id(x) not in visited_ids]
        visited_ids.update(map(id, new))
        pending += new


def _get_former_ids(cls: type) -> set[str]:
    former_ids = vars(cls).get("former_ids", ())
    return {former_ids} if isinstance(former_ids, str) else set(former_ids)
