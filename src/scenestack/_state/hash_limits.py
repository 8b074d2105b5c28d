"""Bounding the work of hashing keys that come from a file."""

import sys
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

from scenestack._state.graph_format import GraphError
from scenestack._state.type_table import Category, get_type_info

_MAX_KEY_DEPTH = 100
_MAX_STEPS = 20_000_000
_MIN_COLLIDING_KEYS = 32
_MAX_SMALL_INTEGER = 2**64
_CHEAP_TYPES = frozenset({type(None), bool, float, str, bytes})


class HashBudget:
    """Counts the steps that the keys of a graph's dicts and sets take to hash and to compare.

    A few nested tuples can take exponential time or overflow the C stack, and integers with equal
    hashes take quadratic time.
    """

    def __init__(self) -> None:
        self._remaining_steps = _MAX_STEPS

    def charge_keys(self, keys: Sequence[Any]) -> None:
        """Account for the keys of one container, or raise `GraphError`."""
        if not any(map(_is_costly, set(map(type, keys)))):
            return
        step_count, level = 0, [(key, 1) for key in keys]
        for _ in range(_MAX_KEY_DEPTH):
            level, level_step_count = _expand_level(level)
            step_count += level_step_count
            self._charge_steps(level_step_count)
            if not level:
                break
        else:
            raise GraphError(f"a key is nested over the limit of {_MAX_KEY_DEPTH} levels")
        if len(keys) >= _MIN_COLLIDING_KEYS and len(set(hashes := [*map(hash, keys)])) < len(keys):
            comparison_count = sum(count * (count - 1) for count in Counter(hashes).values())
            self._charge_steps(comparison_count * (1 + step_count // len(keys)))

    def _charge_steps(self, step_count: int) -> None:
        self._remaining_steps -= step_count
        if self._remaining_steps < 0:
            raise GraphError("the keys of its dicts and sets take too long to hash")


def _expand_level(level: list[tuple[Any, int]]) -> tuple[list[tuple[Any, int]], int]:
    """Return the hashed parts of the values in `level`, and the steps that those values take.

    Each value and each part comes with the number of times that it is hashed.
    """
    parts: dict[int, tuple[Any, int]] = {}
    step_count = 0
    for value, count in level:
        cls: type = type(value)
        if isinstance(value, int):
            step_count += count * (int.bit_length(value) >> 6)
        elif _is_costly(cls):
            pairs = (
                [tuple.__iter__(value)]
                if isinstance(value, tuple)
                else _get_hashed_pairs(cls, value)
            )
            for part in chain.from_iterable(pairs):
                step_count += count
                if type(part) not in _CHEAP_TYPES and not (
                    type(part) is int and -_MAX_SMALL_INTEGER < part < _MAX_SMALL_INTEGER
                ):
                    parts[id(part)] = part, count + parts.get(id(part), (None, 0))[1]
    return [*parts.values()], step_count


def _get_hashed_pairs(cls: Any, value: Any) -> Any:
    if cls is slice:
        return [(value.start, value.stop, value.step)]
    info = get_type_info(cls)
    if info.category is not Category.RECORD:
        return info.get_parts(value)
    fields = getattr(cls, "__dataclass_fields__", {}).values()
    skipped = {x.name for x in fields if not (x.compare if x.hash is None else x.hash)}
    skipped |= {x.name for x in getattr(cls, "__attrs_attrs__", ()) if x.hash is False or not x.eq}
    return [(part,) for name, part in info.get_parts(value) if name not in skipped]


@lru_cache(maxsize=1024)
def _is_costly(cls: type) -> bool:
    """Return whether the hash of an instance is computed from its parts, or is easy to predict."""
    if cls in _CHEAP_TYPES or cls.__hash__ in (object.__hash__, None):  # type: ignore[comparison-overlap]
        return False
    code = getattr(cls.__hash__, "__code__", None)
    is_handwritten = code is not None and not code.co_filename.startswith("<")
    return not is_handwritten or cls.__module__.partition(".")[0] in sys.stdlib_module_names
