"""Handles: objects that stand for something outside the process's memory, and cannot be copied."""

import asyncio
import threading
from collections.abc import Collection
from types import AsyncGeneratorType, CoroutineType, GeneratorType

from scenestack._state.class_plans import get_class_plan
from scenestack._state.packages import GamePackages

_CLOSING_METHOD_NAMES = ("close", "shutdown", "terminate")


def is_handle_class(
    cls: type, packages: GamePackages, widget_packages: Collection[str] = ()
) -> bool:
    """Return whether `cls` is that of a file, a connection, a thread, a task or a widget.

    Each of `widget_packages` is the name of a widget library's package, followed by a dot.
    """
    if issubclass(cls, GeneratorType | CoroutineType | AsyncGeneratorType):
        return False
    if widget_packages and any(
        f"{base.__module__}.".startswith(tuple(widget_packages)) for base in cls.__mro__
    ):
        return True
    return issubclass(cls, asyncio.Future | threading.Thread) or (
        get_class_plan(cls, packages).has_unrecorded_state
        and any(hasattr(cls, name) for name in _CLOSING_METHOD_NAMES)
    )
