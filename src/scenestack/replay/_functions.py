"""The functions that a game calls to rewind, and to stay repeatable."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from scenestack._core import Result, SceneStack, require_sync_callable
from scenestack.driver import Driver
from scenestack.snapshot._operations import get_stack_root


def rewind(stack: SceneStack[Any], tick_count: int) -> Result:
    """Return the game to its state of `tick_count` updates ago.

    From a scene it takes effect when the frame call returns, and the running update is not
    counted. It goes no further back than `rewind_seconds`, or a scene change that cannot be undone.

    Args:
        stack: The main stack, or one of its layers or substacks.
        tick_count: How many updates to undo.

    Returns:
        A result, which is pending if a scene asks. With no checkpoint in range nothing changes:
        the reason is `empty`, and `error` says why.

    Raises:
        TypeError: `tick_count` is not an integer.
        ValueError: `tick_count` is negative.
        RuntimeError: The stack is not run with `rewind_seconds`.
    """
    driver = _get_driver("rewind", stack)
    if not hasattr(tick_count, "__index__"):
        raise TypeError(f"rewind(): tick_count must be a number of updates, got {tick_count!r}")
    if tick_count < 0:
        raise ValueError(f"rewind(): tick_count must be 0 or more, got {tick_count!r}")
    if driver is None or driver.rewinder is None:
        raise RuntimeError(
            "rewind(): the game keeps no history; pass rewind_seconds to run, as in "
            "run(Title, rewind_seconds=10), or to its Host, Driver or Game"
        )
    return driver.rewinder.rewind(operator.index(tick_count))


def is_resimulating(stack: SceneStack[Any]) -> bool:
    """Return whether a rewind or a seek is running ticks that the player does not see.

    Args:
        stack: The main stack, or one of its layers or substacks.
    """
    driver = _get_driver("is_resimulating", stack)
    return driver is not None and driver.is_resimulating


def record_value[T](stack: SceneStack[Any], function: Callable[[], T]) -> T:
    """Return `function()` in live play, and the value that it gave then in a replay or a rewind.

    Args:
        stack: The main stack, or one of its layers or substacks.
        function: A source of values that differ between runs, such as `uuid.uuid4`.

    Raises:
        TypeError: `function` is not callable, or is async or a generator function.
    """
    driver = _get_driver("record_value", stack)
    require_sync_callable(function, "record_value(): function")
    return function() if driver is None else driver.track_value(_get_name(function), function)


def _get_driver(function_name: str, stack: SceneStack[Any]) -> Driver | None:
    listener = get_stack_root(function_name, stack).tree.listener
    return listener if isinstance(listener, Driver) else None


def _get_name(function: Callable[[], object]) -> str:
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__qualname__", type(function).__qualname__)
