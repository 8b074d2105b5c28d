"""Finding references to the game's objects from outside the recorded graph."""

import gc
import sys
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from scenestack._state.class_plans import get_class_plan
from scenestack._state.packages import GamePackages


def iter_referents(
    starts: Iterable[object], packages: GamePackages, is_boundary: Callable[[object], bool]
) -> Iterator[object]:
    """Yield each object that `starts` lead to once, through any library's objects.

    An object for which `is_boundary` is true is neither yielded nor entered. The same applies to
    objects that the garbage collector does not track, which lead nowhere; and to modules, classes,
    assets and services, which lead to the whole program.
    """
    visited_ids: set[int] = set()
    pending = list(filter(gc.is_tracked, starts))
    for value in pending:
        if id(value) in visited_ids:
            continue
        visited_ids.add(id(value))
        cls: type = type(value)
        is_global = issubclass(cls, type | ModuleType | CodeType | FrameType)
        if not (is_global or get_class_plan(cls, packages).is_constant or is_boundary(value)):
            yield value
            pending += filter(gc.is_tracked, _get_referents(value))


def _get_referents(value: object) -> list[object]:
    referents = gc.get_referents(value)
    if isinstance(value, FunctionType):
        namespaces = id(value.__globals__), id(value.__builtins__)
        return [referent for referent in referents if id(referent) not in namespaces]
    return referents


def find_retained_ids(
    objects: list[object], packages: GamePackages, boundary: Container[object]
) -> set[int]:
    """Return the ids of those `objects` that would outlive the list, which this empties.

    It counts references as the garbage collector does, but only among the objects that `objects`
    lead to, up to those in `boundary`. The caller must hold no other reference to them.
    """
    target_ids = set(map(id, objects))
    group = list(iter_referents(objects, packages, boundary.__contains__))
    objects.clear()
    retained_ids = _find_reachable_from_outside(group) & target_ids
    if retained_ids:
        gc.collect()  # the holder may itself be garbage
        retained_ids &= _find_reachable_from_outside(group)
    return retained_ids


def _find_reachable_from_outside(group: list[Any]) -> set[int]:
    internal_counts = Counter(map(id, gc.get_referents(*group)))
    group.append(object())  # only the list refers to this one
    *counts, baseline = map(sys.getrefcount, group)
    group.pop()
    by_id = dict(zip(map(id, group), group, strict=True))
    pending = [
        key
        for key, count in zip(by_id, counts, strict=True)
        if count - baseline > internal_counts[key]
    ]
    reachable_ids = set(pending)
    for key in pending:
        new_ids = {id(x) for x in _get_referents(by_id[key]) if id(x) in by_id} - reachable_ids
        reachable_ids |= new_ids
        pending += new_ids
    return reachable_ids
