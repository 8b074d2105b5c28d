"""The declared types of a scene's parameters and state, read from the signatures of its hooks."""

import inspect
import types
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import msgspec

from scenestack._core import (
    SceneSource,
    get_signature,
    is_async_or_generator,
    overrides_hook,
    read_annotations,
)
from scenestack.snapshot._annotations import defer_recursive_aliases
from scenestack.snapshot._format import SnapshotError


class AnnotationFailure(str):
    """`Annotated` metadata: why `Any` replaces the declared annotation."""


class EnterHook:
    """The hook that declares the parameters of `source`: `on_enter`, or else `before_enter`."""

    def __init__(self, source: SceneSource) -> None:
        has_task = overrides_hook(source, "before_enter")
        uses_task = has_task and not overrides_hook(source, "on_enter")
        self.function: Callable[..., object] = source.before_enter if uses_task else source.on_enter
        self._signature = get_signature(self.function, isinstance(source, type))
        self.parameter_names = self._signature.parameters.keys()

    def get_annotation(self, name: str) -> Any:
        """Return the type of the argument that is stored under `name`."""
        for parameter in self._signature.parameters.values():
            if parameter.kind is parameter.VAR_POSITIONAL:
                if name == f"*{parameter.name}":
                    return types.GenericAlias(list, _evaluate_annotation(self.function, parameter))
            elif parameter.name == name or parameter.kind is parameter.VAR_KEYWORD:
                return _evaluate_annotation(self.function, parameter)
        return Any

    def name_arguments(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments by parameter name. Those of `*rest` are a list under `*rest`."""
        arguments: dict[str, Any] = {}
        for name, value in self._signature.bind(*args, **kwargs).arguments.items():
            match self._signature.parameters[name].kind:
                case inspect.Parameter.VAR_KEYWORD:
                    arguments |= value
                case inspect.Parameter.VAR_POSITIONAL:
                    arguments[f"*{name}"] = list(value)
                case _:
                    arguments[name] = value
        return arguments

    def split_arguments(self, arguments: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Invert `name_arguments`. An argument is positional only where it has to be."""
        args: list[Any] = []
        kwargs = dict(arguments)
        has_variadic = any(name.startswith("*") for name in kwargs)
        for name, parameter in self._signature.parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                args += kwargs.pop(f"*{name}", ())
            elif parameter.kind <= parameter.POSITIONAL_ONLY + has_variadic and name in kwargs:
                args.append(kwargs.pop(name))
        return tuple(args), kwargs


def get_state_version(owner: object, owner_name: str) -> int:
    """Return the `state_version` of a scene or a context."""
    version = getattr(owner, "state_version", 1)
    if type(version) is not int:
        raise SnapshotError(f"{owner_name}.state_version must be an int, got {version!r}")
    return version


def get_state_annotation(owner: object, owner_name: str) -> Any:
    """Return the type of the parameter of `owner.load_state`."""
    for hook_name in ("save_state", "load_state"):
        if is_async_or_generator(getattr(owner, hook_name, None)):
            raise SnapshotError(
                f"{owner_name}.{hook_name} is async or a generator; make it a plain def"
            )
    if (hook := getattr(owner, "load_state", None)) is not None:
        for parameter in get_signature(hook, isinstance(owner, type)).parameters.values():
            return _evaluate_annotation(hook, parameter)
    raise SnapshotError(f"{owner_name} has a state, but no load_state(self, state) to restore it")


def _evaluate_annotation(function: Callable[..., object], parameter: inspect.Parameter) -> Any:
    """Return the type of `parameter`, or `Any` if it has none that msgspec supports."""
    if (annotation := read_annotations(function)[parameter.name]) is parameter.empty:
        return Any
    # Only this one: another parameter's annotation may name what only type checkers import.
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    try:
        annotation = typing.get_type_hints(holder, namespace, include_extras=True)["value"]
        msgspec.json.Decoder(defer_recursive_aliases(annotation))
    except ImportError as error:  # from a lazy import
        hook_name = getattr(function, "__qualname__", repr(function))
        raise SnapshotError(
            f"cannot evaluate the annotation of {parameter.name} in {hook_name}: {error}"
        ) from error
    except (NameError, AttributeError, TypeError, RecursionError) as error:
        return Annotated[Any, AnnotationFailure(error)]
    return annotation
