"""What recovery from a failed change keeps of a value: its contents, its bindings or a copy."""

# The core imports this module, and needs the rest only when a scene is entered again.
__lazy_modules__ = [
    "copy",
    "scenestack._state.attributes",
    "scenestack._state.graph",
    "scenestack._state.packages",
    "scenestack._state.type_table",
]

import copy
import gc
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from scenestack._state.attributes import AttributeLayout
from scenestack._state.graph import GraphRecord
from scenestack._state.packages import NO_PACKAGES
from scenestack._state.type_table import Category, get_type_info


class Contents:
    """The state of each value that is reachable from `roots` through the table of types."""

    def __init__(self, roots: Iterable[object]) -> None:
        self._record = GraphRecord([("", root) for root in roots], NO_PACKAGES)

    def restore(self) -> None:
        """Give each mutable value the items or fields that it had."""
        self._record.restore()


def copy_value[T](value: T, shared_ids: Collection[int] = ()) -> T:
    """Return a deep copy of `value`, or `value` itself if it cannot be copied.

    Objects whose id is in `shared_ids`, and those that the type table does not know, are kept by
    reference.
    """
    memo: dict[int, Any] = {}
    visited: set[int] = set()
    pending: list[Any] = [value]
    for part in pending:
        if id(part) in shared_ids or get_type_info(type(part)).category is Category.OPAQUE:
            memo[id(part)] = part
        elif id(part) not in visited:
            visited.add(id(part))
            pending += gc.get_referents(part)
    with suppress(Exception):
        return copy.deepcopy(value, memo)
    return value


class Bindings:
    """The objects that the attributes of `instance` refer to, those in `__slots__` included."""

    __slots__ = ("_batches",)

    def __init__(self, instance: object) -> None:
        cls: type = type(instance)
        self._batches = _get_layout(cls).read([instance])

    def restore(self) -> None:
        """Bind each attribute as it was, and delete those that were added since."""
        for adapter, instances, states in self._batches:
            adapter.write(instances, states)


@lru_cache(maxsize=1024)
def _get_layout(cls: type) -> AttributeLayout:
    return AttributeLayout(cls)
