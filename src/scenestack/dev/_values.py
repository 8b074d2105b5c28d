"""Three-way merge of a variable: its value at import, its live value and its edited value.

Only the parts that the edit changed are written, in place. Editing `speed` in
`STATE = {"score": 0, "speed": 3}` keeps the score, and every reference to the dict.
"""

import copy
import sys
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from types import SimpleNamespace
from typing import Any
from weakref import WeakValueDictionary

from scenestack.dev._journal import MISSING, Journal

_SCALAR_TYPES = frozenset({int, float, str, bool, bytes, type(None)})
_MAX_DEPTH = 8
_MAX_PART_COUNT = 10_000
"""A longer container is compared and replaced as a whole."""


class Baseline:
    """A value as the module's source created it. A scalar is its own baseline."""

    __slots__ = ("__weakref__", "parts", "value")

    def __init__(self, value: Any, parts: dict[Any, object] | None = None) -> None:
        self.value = value
        self.parts = parts
        """The baselines of its items or attributes. `None` if it is only compared as a whole."""


class ValueMerger:
    """Creates and merges baselines. `is_game_file` selects the classes whose instances merge."""

    def __init__(self, is_game_file: Callable[[str], bool]) -> None:
        self._is_game_file = is_game_file
        self._owners: WeakValueDictionary[int, Baseline] = WeakValueDictionary()
        """By `id(value)`. A second reference to a value is an alias, which is only rebound."""

    def create_baseline(self, value: object, depth: int = 0) -> object:
        if type(value) in _SCALAR_TYPES:
            return value
        if id(value) in self._owners or depth > _MAX_DEPTH:
            return Baseline(value)
        if (parts := self._get_parts(value)) is None:
            return Baseline(_copy_if_mutable(value))
        baseline = Baseline(value)
        if not isinstance(value, tuple):
            self._owners[id(value)] = baseline
        baseline.parts = {key: self.create_baseline(x, depth + 1) for key, x in parts.items()}
        return baseline

    def merge_value(
        self, baseline: Any, live: Any, new: Any, journal: Journal
    ) -> tuple[object, object]:
        """Return the value to bind and its baseline, which is `baseline` if nothing changed."""
        if live is not MISSING and self._is_unchanged(baseline, new):
            return live, baseline
        if (
            not isinstance(baseline, Baseline)
            or baseline.parts is None
            or baseline.value is not live
            or type(new) is not type(live)
            or isinstance(new, tuple)
            or (new_parts := self._get_parts(new)) is None
            or id(new) in self._owners
        ):
            return new, self.create_baseline(new)
        merged = self._owners[id(live)] = Baseline(live)
        if isinstance(new, set) or (
            isinstance(new, list) and len({len(new), len(baseline.value), len(baseline.parts)}) > 1
        ):
            journal.replace_contents(live, new)
            merged.parts = {key: self.create_baseline(x) for key, x in new_parts.items()}
        else:
            merged.parts = self._merge_parts(baseline.parts, live, new_parts, journal)
        return live, merged

    def _merge_parts(
        self, baselines: dict[Any, object], live: Any, new_parts: dict[Any, Any], journal: Journal
    ) -> dict[Any, object]:
        container = live if isinstance(live, dict | list) else vars(live)
        journal.owners[id(container)] = live
        live_parts = dict(self._get_parts(live) or {})
        merged = {}
        for key, new in new_parts.items():
            baseline = baselines.get(key, MISSING)
            if self._is_unchanged(baseline, new):
                merged[key] = baseline
                continue
            live_part = live_parts.get(key, MISSING)
            value, merged[key] = self.merge_value(baseline, live_part, new, journal)
            journal.set_item(container, key, value)
        for key in baselines.keys() - new_parts.keys():
            journal.set_item(container, key, MISSING)
        if isinstance(live, dict) and list(baselines) != list(new_parts):
            journal.reorder_keys(live, new_parts)
        return merged

    def _is_unchanged(self, baseline: object, new: object) -> bool:
        original = baseline.value if isinstance(baseline, Baseline) else baseline
        if type(original) is not type(new):
            return False
        if isinstance(baseline, Baseline) and baseline.parts is not None:
            parts = self._get_parts(new)
            return original is new or (
                parts is not None
                and id(new) not in self._owners
                and list(parts) == list(baseline.parts)
                and all(map(self._is_unchanged, baseline.parts.values(), parts.values()))  # noqa: B912
            )
        if original is new or id(original) in self._owners:
            return original is new
        with suppress(Exception):  # an array's `==` has no truth value
            return bool(original == new)
        return False

    def _get_parts(self, value: Any) -> dict[Any, Any] | None:
        cls: Any = type(value)
        if issubclass(cls, dict | set | list | tuple) and len(value) > _MAX_PART_COUNT:
            return None
        if issubclass(cls, dict):
            return value  # type: ignore[no-any-return]
        if cls is set:
            return dict.fromkeys(value)
        if issubclass(cls, list | tuple):
            return dict(enumerate(value))
        path = getattr(sys.modules.get(cls.__module__), "__file__", None)
        is_record = cls is SimpleNamespace or (path is not None and self._is_game_file(path))
        # By convention, a class that defines its own hash is an immutable value.
        is_mutable = cls.__hash__ in (None, object.__hash__) and not issubclass(cls, Enum | type)
        return vars(value) if is_record and is_mutable and cls.__dictoffset__ else None


def _copy_if_mutable(value: object) -> object:
    """Return a copy of an unhashable value, such as a `Rect`, which the game may change."""
    if type(value).__hash__ is None:
        with suppress(Exception):
            return copy.copy(value)
    return value
