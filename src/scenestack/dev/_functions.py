"""Changing a function in place, so that bound methods and stored callbacks run the new code."""

import ctypes
import operator
import warnings
from collections.abc import Callable
from functools import partial
from types import CellType, CodeType, FunctionType
from typing import Any

from scenestack.dev._code import get_parameters
from scenestack.dev._journal import Journal

# `__closure__` is read-only in Python. This is the documented C function that sets it.
_set_closure = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.py_object)(
    ("PyFunction_SetClosure", ctypes.pythonapi)
)
_COPIED_ATTRIBUTES = ("__defaults__", "__kwdefaults__", "__doc__", "__annotate__", "__dict__")

type _Closure = tuple[CellType, ...] | None


def replace_code(function: FunctionType, code: CodeType, journal: Journal) -> None:
    """Give `function` a new body, unless that needs other defaults or a cell that it lacks."""
    old_code = function.__code__
    cells = dict(zip(old_code.co_freevars, function.__closure__ or (), strict=True))
    if get_parameters(code) == get_parameters(old_code) and cells.keys() >= {*code.co_freevars}:
        _set_code(function, code, tuple(cells[x] for x in code.co_freevars) or None, journal)


def copy_function(function: FunctionType, source: FunctionType, journal: Journal) -> None:
    """Make `function` behave as `source`, which must use the same globals or none."""
    _set_code(function, source.__code__, source.__closure__, journal)
    for name in _COPIED_ATTRIBUTES:
        journal.add_undo_step(partial(setattr, function, name, getattr(function, name)))
        setattr(function, name, getattr(source, name))


def forward_calls(function: FunctionType, target: Callable[..., object], journal: Journal) -> None:
    """Make `function` call `target`, which has replaced it and cannot be copied into it."""

    def forward(*args: Any, **kwargs: Any) -> object:
        return target(*args, **kwargs)

    _set_code(function, forward.__code__, forward.__closure__, journal)


def _set_code(function: FunctionType, code: CodeType, closure: _Closure, journal: Journal) -> None:
    journal.add_undo_step(partial(_write_code, function, function.__code__, function.__closure__))
    _write_code(function, code, closure)


def _write_code(function: FunctionType, code: CodeType, closure: _Closure) -> None:
    steps: list[Callable[[], object]] = [
        partial(_set_closure, function, closure),
        partial(setattr, function, "__code__", code),
    ]
    # Python warns when a plain function becomes a generator or a coroutine, which an edit may do.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        # No bytecode runs between the steps, so no thread calls the code with the wrong closure.
        list(map(operator.call, steps))
