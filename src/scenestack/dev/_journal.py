"""The writes of a reload: undone if it fails, and repeated after an older checkpoint's restore."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

MISSING: Any = object()
"""The value of a name that is not bound."""


class Journal:
    def __init__(self) -> None:
        self.redo_steps: dict[Any, Callable[[], object]] = {}
        """By what they write, so that a later reload's step replaces an earlier one's."""
        self.owners: dict[int, object] = {}
        """By the id of what was written: itself or, for a `__dict__`, its module or instance."""
        self._undo_steps: list[Callable[[], object]] = []

    def add_undo_step(self, step: Callable[[], object]) -> None:
        self._undo_steps.append(step)

    def roll_back(self) -> None:
        while self._undo_steps:
            self._undo_steps.pop()()

    def get_written_keys(self) -> list[tuple[object, list[object] | None]]:
        """Return each written object with its keys, or with `None` if it got new contents."""
        keys: dict[int, list[object]] = {}
        for owner_id, key, *_ in self.redo_steps:
            keys.setdefault(owner_id, []).append(key)
        return [
            (x, None if isinstance(x, list | set) and MISSING in keys[owner_id] else keys[owner_id])
            for owner_id, x in self.owners.items()
            if owner_id in keys
        ]

    def set_item(self, container: Any, key: Any, value: object) -> None:
        """Set an item of a dict or a list, or delete it from a dict if `value` is `MISSING`."""
        previous = container.get(key, MISSING) if isinstance(container, dict) else container[key]
        self._write(_write_item, container, key, previous, value)

    def set_class_attribute(self, cls: type, name: str, value: object) -> None:
        """Set an attribute, or delete it if `value` is `MISSING`, bypassing the metaclass."""
        previous = cls.__bases__ if name == "__bases__" else vars(cls).get(name, MISSING)
        self._write(_write_class_attribute, cls, name, previous, value)

    def replace_contents(self, container: Any, contents: Any) -> None:
        """Give a list or a set the items of `contents`."""
        self._write(_write_contents, container, MISSING, container.copy(), contents.copy())

    def reorder_keys(self, mapping: dict[Any, Any], keys: Iterable[object]) -> None:
        self._write(_write_order, mapping, MISSING, tuple(mapping), tuple(keys))

    def add_side_effects(self, container: Any, previous: Any) -> None:
        """Journal what statements have done to a dict, list or set since its copy `previous`."""
        if isinstance(container, dict):
            for key in (*previous, *container):
                value = container.get(key, MISSING)
                if value is not previous.get(key, MISSING):
                    self._write(_write_item, container, key, previous.get(key, MISSING), value)
            return
        self.add_undo_step(partial(_write_contents, container, MISSING, previous))
        if (id(container), MISSING) in self.redo_steps:
            self.replace_contents(container, container)
        if any(key[0] == id(container) for key in self.redo_steps):  # it was merged
            return
        self.owners[id(container)] = container
        previous_ids = set(map(id, previous))
        for item in container:
            if id(item) not in previous_ids:
                self.redo_steps[id(container), MISSING, id(item)] = partial(_add, container, item)

    def _write(
        self, write: Callable[..., None], owner: object, key: Any, previous: object, value: object
    ) -> None:
        write(owner, key, value)
        self.owners.setdefault(id(owner), owner)
        self.add_undo_step(partial(write, owner, key, previous))
        self.redo_steps[id(owner), key] = partial(write, owner, key, value)


def _write_item(container: Any, key: Any, value: object) -> None:
    with suppress(LookupError):  # a restored list may be shorter
        if value is MISSING:
            del container[key]
        else:
            container[key] = value


def _write_class_attribute(cls: type, name: str, value: object) -> None:
    if value is not MISSING:
        type.__setattr__(cls, name, value)
    elif name in vars(cls):
        type.__delattr__(cls, name)


def _write_contents(container: Any, _: object, contents: Any) -> None:
    container.clear()
    (container.extend if isinstance(container, list) else container.update)(contents)


def _write_order(mapping: dict[Any, Any], _: object, keys: Iterable[object]) -> None:
    for key in filter(mapping.__contains__, keys):
        mapping[key] = mapping.pop(key)


def _add(container: Any, item: object) -> None:
    if not any(item is existing for existing in container):
        (container.append if isinstance(container, list) else container.add)(item)
