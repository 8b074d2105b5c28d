"""Adapters for the state that is attached to code: globals, class attributes and closures."""

import gc
import types
from collections.abc import Callable, Iterable, Mapping
from enum import EnumType
from itertools import chain, compress, repeat
from operator import attrgetter
from typing import Any

from scenestack._state.adapters import (
    MISSING,
    Adapter,
    Edge,
    are_identical,
    exhaust,
    replace_values,
)

_get_dict: Callable[[Any], dict[str, Any]] = vars
_IMPORT_TYPES = (types.ModuleType, getattr(types, "LazyImportType", types.ModuleType))


def get_transient_names(owner: type | types.ModuleType) -> frozenset[str]:
    """Return the `transient_attributes` of a module, or of a class and all of its bases.

    Raises:
        TypeError: A `transient_attributes` is not a collection of `str`.
    """
    result: set[str] = set()
    for namespace in owner.__mro__ if isinstance(owner, type) else (owner,):
        if (names := vars(namespace).get("transient_attributes")) is None:
            continue
        if not isinstance(names, tuple | list | set | frozenset) or not all(
            isinstance(name, str) for name in names
        ):
            raise TypeError(
                f"{namespace.__name__}.transient_attributes must be a tuple of attribute names, "
                f'such as ("connection",), got {names!r}'
            )
        result.update(names)
    return frozenset(result)


class CodeAdapter(Adapter):
    """For modules, classes and functions, which are recorded only if the game defines them."""

    def get_module_names(self, instances: list[Any]) -> Iterable[object]:
        raise NotImplementedError


class _NamespaceAdapter(CodeAdapter):
    """Writes only the names that differ: a write discards the interpreter's inline caches."""

    def _get_variables(self, owner: Any) -> dict[str, Any]:
        raise NotImplementedError

    def _set_variable(self, owner: Any, name: str, value: object) -> None:
        """Bind `name`, or delete it if `value` is `MISSING`."""
        raise NotImplementedError

    def read(self, instances: list[Any]) -> list[Any]:
        return list(map(self._get_variables, instances))

    def write(self, instances: list[Any], states: list[Any]) -> None:
        for owner, state in zip(instances, states, strict=True):
            current = self._get_variables(owner)
            if are_identical(current.values(), state.values()) and are_identical(current, state):
                continue
            for name in current.keys() | state.keys():
                if (value := state.get(name, MISSING)) is not current.get(name, MISSING):
                    self._set_variable(owner, name, value)

    def replace_parts(self, states: list[Any], replacements: Mapping[int, object]) -> None:
        replace_values(states, replacements)

    def get_parts(self, states: list[Any]) -> Iterable[object]:
        return chain.from_iterable(map(dict.values, states))

    def get_edges(self, states: list[Any], index: int) -> Iterable[Edge]:
        return [(f".{name}", value) for name, value in states[index].items()]


def _copy_variables(namespace: Mapping[str, Any], excluded_names: Iterable[str]) -> dict[str, Any]:
    variables = namespace.copy()  # type: ignore[attr-defined]
    for name in excluded_names:
        variables.pop(name, None)
    return variables  # type: ignore[no-any-return]


class ModuleAdapter(_NamespaceAdapter):
    _METADATA_NAMES = (
        "__builtins__", "__spec__", "__loader__", "__path__", "__all__", "__annotations__",
        "__annotate__", "__conditional_annotations__", "__warningregistry__", "__lazy_modules__",
    )  # fmt: skip

    def get_module_names(self, instances: list[Any]) -> Iterable[object]:
        return map(dict.get, map(_get_dict, instances), repeat("__name__"))

    def _get_variables(self, owner: Any) -> dict[str, Any]:
        return _copy_variables(vars(owner), (*self._METADATA_NAMES, *get_transient_names(owner)))

    def _set_variable(self, owner: Any, name: str, value: object) -> None:
        namespace = vars(owner)
        # An import is not undone: its module stays in `sys.modules`, and would not be bound again.
        if value is MISSING:
            if not isinstance(namespace[name], _IMPORT_TYPES):
                del namespace[name]
        elif type(value) is not _IMPORT_TYPES[1] or isinstance(value, types.ModuleType):
            namespace[name] = value


class ClassAdapter(_NamespaceAdapter):
    def get_module_names(self, instances: list[Any]) -> Iterable[object]:
        return map(attrgetter("__module__"), instances)

    def _get_variables(self, owner: Any) -> dict[str, Any]:
        # Python and libraries keep metadata and caches under these names. A special method is
        # included, because its default arguments may be mutable.
        prefix = "_" if isinstance(owner, EnumType) else ("__", "_abc_")
        variables = {
            name: value
            for name, value in vars(owner).items()
            if type(value) is types.FunctionType or not name.startswith(prefix)
        }
        variables.pop("__annotate_func__", None)  # Its closure holds the class's whole namespace.
        if hasattr(owner, "transient_attributes"):
            variables = _copy_variables(variables, get_transient_names(owner))
        variables["__bases__"] = owner.__bases__
        return variables

    def _set_variable(self, owner: Any, name: str, value: object) -> None:
        if value is MISSING:
            type.__delattr__(owner, name)
        else:
            type.__setattr__(owner, name, value)


class FunctionAdapter(CodeAdapter):
    """Follows a function's closure, default arguments and attributes. Its code is not restored."""

    def get_module_names(self, instances: list[Any]) -> Iterable[object]:
        return map(dict.get, map(attrgetter("__globals__"), instances), repeat("__name__"))

    def read(self, instances: list[Any]) -> list[Any]:
        """Return `instances`, then the attributes of each that has any, by function."""
        with_attributes = compress(instances, map(_get_dict, instances))
        return [instances, {function: dict(vars(function)) for function in with_attributes}]

    def write(self, instances: list[Any], states: list[Any]) -> None:
        exhaust(map(dict.clear, filter(None, map(_get_dict, instances))))
        for function, attributes in states[1].items():
            vars(function).update(attributes)

    def get_parts(self, states: list[Any]) -> Iterable[object]:
        functions, attributes = states
        return chain(
            *filter(None, map(attrgetter("__closure__"), functions)),
            *filter(None, map(attrgetter("__defaults__"), functions)),
            *map(dict.values, filter(None, map(attrgetter("__kwdefaults__"), functions))),
            *map(dict.values, attributes.values()),
        )

    def get_edges(self, states: list[Any], index: int) -> Iterable[Edge]:
        function = states[0][index]
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        defaults = [
            *enumerate(function.__defaults__ or ()),
            *(function.__kwdefaults__ or {}).items(),
        ]
        return [
            *((f".<closure>.{name}", cell) for name, cell in cells),
            *((f".<defaults>[{key!r}]", value) for key, value in defaults),
            *((f".{name}", value) for name, value in states[1].get(function, {}).items()),
        ]


class CacheAdapter(CodeAdapter):
    """Follows the results that `functools.cache` holds. It does not restore the cache's entries."""

    phase = None

    def get_module_names(self, instances: list[Any]) -> Iterable[object]:
        return (getattr(wrapper, "__module__", None) for wrapper in instances)

    def read(self, instances: list[Any]) -> list[Any]:
        return list(map(_get_cached_objects, instances))

    def get_parts(self, states: list[Any]) -> Iterable[object]:
        return chain.from_iterable(states)

    def get_edges(self, states: list[Any], index: int) -> Iterable[Edge]:
        return zip(repeat(".<cache>"), states[index])


def _get_cached_objects(wrapper: Any) -> list[object]:
    """Return the keys and results in the cache, without the dict that indexes them."""
    referents = [x for x in gc.get_referents(wrapper) if x is not vars(wrapper)]
    if wrapper.cache_info().maxsize is None:
        return [result for x in referents if type(x) is dict for result in x.values()]
    # A bounded cache refers to its results directly, and its dict holds the links of a list.
    return [x for x in referents if type(x) is not dict or (x and not _is_index(x))]


def _is_index(candidate: dict[object, object]) -> bool:
    return type(next(iter(candidate.values()))).__name__ == "_lru_list_elem"
