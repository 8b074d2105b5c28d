"""Reading the signatures of hooks and callbacks, and checking arguments against them."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from types import FunctionType, MappingProxyType, MethodType
from typing import Any

NO_PARAMS: Mapping[str, Any] = MappingProxyType({})
_EMPTY_SIGNATURE = inspect.Signature()


def _read_signature(function: Callable[..., object]) -> inspect.Signature:
    return inspect.signature(_strip_annotations(function), annotation_format=Format.FORWARDREF)


def _strip_annotations(function: Any) -> Any:
    """Return a callable with the parameters of `function` and no annotations.

    `inspect.signature` evaluates annotations in every format, `Format.STRING` included, and so
    would trigger the lazy imports that they name.
    """
    if isinstance(function, MethodType):
        return MethodType(_strip_annotations(function.__func__), function.__self__)
    if hasattr(function, "__signature__"):
        return function
    if hasattr(function, "__wrapped__"):
        return _strip_annotations(function.__wrapped__)
    if isinstance(function, partial):
        return partial(_strip_annotations(function.func), *function.args, **function.keywords)
    if isinstance(function, FunctionType) and not hasattr(function, "__partialmethod__"):
        return FunctionType(
            function.__code__,
            function.__globals__,
            argdefs=function.__defaults__,
            closure=function.__closure__,
            kwdefaults=function.__kwdefaults__,
        )
    return function


def read_annotations(hook: Callable[..., object]) -> Mapping[str, Any]:
    """Evaluate the annotation of each parameter of `hook`, which `get_signature` omits.

    One that cannot be evaluated is a `ForwardRef`, and a missing one is `Parameter.empty`.
    """
    function = hook.__func__ if isinstance(hook, MethodType) else hook
    if isinstance(function, FunctionType):
        return _evaluate_annotations(function)
    return _evaluate_annotations.__wrapped__(function)  # it may be unhashable


@lru_cache(maxsize=4096)
def _evaluate_annotations(function: Callable[..., object]) -> Mapping[str, Any]:
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    return {name: parameter.annotation for name, parameter in signature.parameters.items()}


def bind_arguments(
    signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Mapping[str, Any]:
    """Return each parameter's value by name, defaults included, or raise `TypeError`."""
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    params = bound.arguments
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            params.update(params.pop(parameter.name))
    return MappingProxyType(params)


def get_signature(hook: Callable[..., object], is_unbound: bool) -> inspect.Signature:
    """Return the signature of `hook` without `self`. `is_unbound` means it came from a class."""
    if isinstance(hook, MethodType):
        return _get_method_signature(hook.__func__)
    return _get_method_signature(hook) if is_unbound else _read_signature(hook)


@lru_cache(maxsize=4096)
def _get_method_signature(function: Callable[..., object]) -> inspect.Signature:
    return _read_signature(MethodType(function, object()))


def format_signature(signature: inspect.Signature) -> str:
    """Return `signature` as source text, without annotations."""
    parameters = signature.parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def is_async_or_generator(function: object) -> bool:
    """Return whether calling `function` only creates a coroutine or a generator."""
    return (
        inspect.iscoroutinefunction(function)
        or inspect.isasyncgenfunction(function)
        or inspect.isgeneratorfunction(function)
    )


def require_sync_callable(function: object, label: str) -> None:
    """Raise `TypeError` unless calling `function` runs it. `label` names the call and parameter."""
    if not callable(function):
        raise TypeError(f"{label} must be callable, got {function!r}; pass a function")
    if is_async_or_generator(function):
        raise TypeError(
            f"{label} is async or a generator, so its body would never run: got {function!r}; "
            "pass a plain function"
        )


def bind_enter_signatures(
    request_name: str,
    scene_id: str,
    signatures: Mapping[str, inspect.Signature],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
) -> Mapping[str, Any]:
    """Check `args` and `kwargs` against each of `signatures`, and return them by name.

    `signatures` has those of `on_enter` and `before_enter`, where the scene defines them.
    """
    params: Mapping[str, Any] | None = None
    for hook_name, signature in (signatures or {"on_enter": _EMPTY_SIGNATURE}).items():
        try:
            is_trivial = not (args or kwargs or signature.parameters)
            bound = NO_PARAMS if is_trivial else bind_arguments(signature, args, kwargs)
        except TypeError as error:
            raise TypeError(
                f"{request_name}({scene_id}): {error}; pass what "
                f"{scene_id}.{hook_name}{format_signature(signature)} takes, or change that method"
            ) from None
        params = bound if params is None else params
    return params or NO_PARAMS
