"""Backing up what `save_state` returns before a change, in case the change has to be undone."""

import gc
import logging
from collections.abc import Collection, Iterable
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any

from scenestack._state.contents import Bindings, Contents, copy_value

logger = logging.getLogger("scenestack")


def has_state(owner: object) -> bool:
    return hasattr(owner, "save_state") and hasattr(owner, "load_state")


def saves_attributes(owner: object) -> bool:
    """Return whether a snapshot holds the attributes of this scene, scene class or context."""
    cls = owner if isinstance(owner, type) else type(owner)
    return getattr(cls, "save_attributes", False) is True and not hasattr(owner, "save_state")


def has_saveable_state(owner: object) -> bool:
    """Return whether a snapshot stores a state for this scene, scene class or context."""
    return hasattr(owner, "save_state") or saves_attributes(owner)


class StateBackup:
    """The state of one scene or context, as `save_state` returns it now."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self._error: Exception | None = None
        try:
            self._state = owner.save_state()
        except Exception as error:  # which matters only if the state is needed
            self._state, self._error = None, error
        self._contents = Contents([self._state])

    @property
    def is_valid(self) -> bool:
        """False if `save_state` raised."""
        return self._error is None

    def restore_contents(self) -> None:
        """Undo what has been done since to the objects that the state is made of."""
        self._contents.restore()

    def copy_state(self, shared_ids: Collection[int] = ()) -> StateCopy:
        """Return a copy of the state, in which the objects with `shared_ids` are not copied."""
        return StateCopy(copy_value(self._state, shared_ids), self._error)


class OwnerBackup(StateBackup):
    """The state and the attributes of an object that a load overwrites, such as the context."""

    def __init__(self, owner: Any) -> None:
        super().__init__(owner)
        self._bindings = Bindings(owner)
        attributes: dict[str, object] = getattr(owner, "__dict__", {})
        self._attributes = [(name, x, Contents([x])) for name, x in attributes.items()]

    def restore_owner(self, shared_ids: Collection[int] = ()) -> None:
        """Call the owner's `load_state` with a copy, then give it back its original objects."""
        try:
            self._load_state(shared_ids)
        finally:
            for name, value, contents in self._attributes:
                if vars(self.owner).get(name) is not value:  # it stands for a part of the state
                    contents.restore()
            self._bindings.restore()
            self.restore_contents()

    def reload_state(self) -> None:
        """Call the owner's `load_state` with the objects that it holds, and keep its bindings."""
        try:
            self._load_state(find_reachable_ids([self.owner]))
        finally:
            self.restore_contents()

    def _load_state(self, shared_ids: Collection[int]) -> None:
        self.restore_contents()
        if self._error is None:
            self.owner.load_state(self.copy_state(shared_ids)())
        else:
            logger.warning("%r gets no load_state: save_state raised %r", self.owner, self._error)


class StateCopy:
    """Calling it returns `state`, or raises the `error` that `save_state` raised."""

    def __init__(self, state: object, error: Exception | None) -> None:
        self.state = state
        self._error = error

    def __call__(self) -> object:
        if self._error is not None:
            raise self._error
        return self.state


def find_reachable_ids(holders: Iterable[object]) -> set[int]:
    """Return the ids of what `holders` hold, without going through a scene, a stack or code."""
    visited: set[int] = set()
    referents = gc.get_referents(*holders)
    while referents:
        new = {id(value): value for value in referents if id(value) not in visited}
        visited.update(new)
        typed: Iterable[tuple[type, object]] = ((type(value), value) for value in new.values())
        referents = gc.get_referents(*(value for cls, value in typed if not _is_boundary(cls)))
    return visited


@lru_cache(maxsize=1024)
def _is_boundary(cls: type) -> bool:
    is_core_class = any(base.__module__.startswith("scenestack._core.") for base in cls.__mro__)
    return is_core_class or issubclass(cls, type | FunctionType | ModuleType)
