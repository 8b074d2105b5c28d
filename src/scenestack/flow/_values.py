"""The abstract values that an expression may evaluate to, limited to what affects routes."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from scenestack.flow._model import Location, StackInfo
from scenestack.flow._scopes import Scope

type Values = list[Value]
"""The alternatives that an expression may evaluate to."""
type Thunk = Callable[[], Values]
"""A deferred evaluation."""


class Frame(NamedTuple):
    """The function `unit` that is being analysed, and the `arguments` that it was called with."""

    unit: Scope | None = None
    arguments: Mapping[str, Thunk] = {}
    in_scene: bool = False


class Call(NamedTuple):
    """The arguments of a call. `has_unpacking` is true if it uses `*` or `**`."""

    args: tuple[Thunk, ...] = ()
    keywords: Mapping[str, Thunk] = {}
    has_unpacking: bool = False

    def concat(self, other: Call) -> Call:
        """Return these arguments followed by those of `other`, as for `functools.partial`."""
        has_unpacking = self.has_unpacking or other.has_unpacking
        return Call(self.args + other.args, {**self.keywords, **other.keywords}, has_unpacking)


class Value:
    """The base class of abstract values. A direct instance represents any value."""


UNKNOWN = Value()
AMBIGUOUS = Value()
"""A marker among the values of a variable that is assigned more than once."""


@dataclass
class Constant(Value):
    """A literal. `is_compared` is true if the program compares something with it."""

    value: object
    where: Location | None
    is_compared: bool = False
    is_assigned: bool = False
    """Whether a scene class assigns it directly to an attribute."""


@dataclass
class Undefined(Value):
    """A name that is not defined."""

    name: str
    where: Location


@dataclass
class External(Value):
    """A builtin, or an object that is imported from outside the program."""

    dotted: str


@dataclass
class LocalModule(Value):
    """One of the program's modules."""

    path: Path


@dataclass
class Class(Value):
    """A class of the program. `is_type_of_self` is true for `type(self)` and its equivalents."""

    scope: Scope
    is_type_of_self: bool = False


@dataclass
class Instance(Value):
    """An instance of the class `scope`."""

    scope: Scope
    init_call: Call | None = None
    """The constructor's arguments, or None for `self`."""
    super_of: Scope | None = None
    """For `super()`: the class after which attributes are looked up."""
    is_shared: bool = False
    """Whether it is the context or a part of it, whose data any scene or load may change."""


@dataclass
class Function(Value):
    """A function of the program, with the arguments `bound` by a method lookup or a `partial`."""

    scope: Scope
    bound: Call = field(default_factory=Call)


@dataclass
class Container(Value):
    """A list, tuple, set or dict. `keys` is None unless it is a dict."""

    items: list[Thunk]
    keys: list[Thunk] | None = None


@dataclass
class Stack(Value):
    """A scene stack."""

    info: StackInfo | None = None
    """None if it is unknown which stack it is."""
    is_certain: bool = True
    """False for an object that is only named `stack`."""
    is_own: bool = False
    """Whether it is the stack of the scene that is being analysed."""
    via: str = ""
    """`root` or `owner`; that stack is resolved only after all routes are known."""


@dataclass
class RunningScene(Value):
    """A running scene, obtained from a stack's `get` or `owner`."""

    stack: Stack
    argument: Thunk | None = None
    """The argument of `get`."""


@dataclass
class RequestMethod(Value):
    """A request method, not yet called. `stack` is None if the receiver is unknown."""

    name: str
    stack: Stack | None
    node: ast.AST
    bound: Call = field(default_factory=Call)


def make_thunk(*values: Value) -> Thunk:
    """Return a thunk that evaluates to `values`."""
    return lambda: list(values)


UNKNOWN_THUNK = make_thunk(UNKNOWN)


def get_api_name(value: Value) -> str:
    """Return the unqualified name of `value` if it is imported from scenestack, otherwise ""."""
    if isinstance(value, External) and value.dotted.startswith("scenestack."):
        return value.dotted.rpartition(".")[2]
    return ""
