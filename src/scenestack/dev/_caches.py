"""Discarding what the game and scenestack have computed from the code before a reload."""

import functools
import sys
from collections.abc import Iterable
from types import CodeType
from typing import Any

from scenestack._core import StackNode
from scenestack.dev._code import FunctionKey, get_function_key, is_function_code
from scenestack.dev._heap import find_instances
from scenestack.dev._program import ModuleVersion

CACHE_CLASSES = type(functools.cache(len)), functools.cached_property
_CACHING_PACKAGES = ("scenestack._core.", "scenestack._state.", "scenestack.snapshot.")


def select_game_caches(objects: Iterable[object], paths: set[str]) -> list[Any]:
    """Return the caches among `objects` whose function is defined in one of `paths`."""
    caches = (x for x in objects if type(x) in CACHE_CLASSES)
    return [x for x in caches if getattr(_get_cached_code(x), "co_filename", None) in paths]


def clear_game_caches(
    caches: list[Any], affected_code: list[CodeType], versions: list[ModuleVersion]
) -> None:
    """Clear those of `caches` whose function may call `affected_code`."""
    keys = _find_callers(affected_code, versions) if caches else set()
    for cache in caches:
        code = _get_cached_code(cache)
        if code is None or get_function_key(code) not in keys:
            continue
        if not isinstance(cache, functools.cached_property):
            cache.cache_clear()
            continue
        owner: Any = sys.modules.get(cache.func.__module__)
        for name in code.co_qualname.split(".")[:-1]:
            owner = getattr(owner, name, None)
        for instance in find_instances(owner) if isinstance(owner, type) else ():
            vars(instance).pop(cache.attrname, None)


def clear_library_caches(nodes: Iterable[StackNode]) -> None:
    """Make scenestack read the signatures, fields and attributes of the game's classes again."""
    for name, module in sys.modules.copy().items():
        for value in list(vars(module).values()) if name.startswith(_CACHING_PACKAGES) else ():
            if type(value) is CACHE_CLASSES[0]:
                value.cache_clear()
    for node in nodes:
        node.registry.clear_class_caches()
        node.invalidate_receivers()


def _get_cached_code(cache: Any) -> CodeType | None:
    function = cache.func if isinstance(cache, functools.cached_property) else cache
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    return getattr(function, "__code__", None)


def _find_callers(codes: list[CodeType], versions: list[ModuleVersion]) -> set[FunctionKey]:
    """Return `codes` and, transitively, the functions that mention the name of one."""
    users: dict[str, list[CodeType]] = {}
    for version in versions:
        for same_name in version.code_table.values():
            for code in filter(is_function_code, same_name):
                for name in code.co_names:
                    users.setdefault(name, []).append(code)
    pending = list(codes)
    for code in pending:
        *outer_names, name = code.co_qualname.split(".")
        if name in ("__init__", "__new__", "__post_init__") and outer_names:
            name = outer_names[-1]
        pending += users.pop(name, ())
    return set(map(get_function_key, pending))
