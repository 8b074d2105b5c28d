"""Short text for a value, which a slow or failing `__repr__` cannot hold up."""

import reprlib
import sys
from time import perf_counter
from types import FrameType
from typing import Any

TIMEOUT_SECONDS = 0.02
_MAX_LENGTH = 100


class _ReprTimeoutError(BaseException):
    """Raised into a slow `__repr__`. `except Exception` in the game must not catch it."""


class ValueFormatter(reprlib.Repr):
    """Skips the `__repr__` of a class once that has been slow."""

    def __init__(self) -> None:
        super().__init__(maxlevel=2, maxstring=60, maxlong=30)
        self._slow_classes: set[type] = set()

    def format_value(self, value: object) -> str:
        """Return one line of at most `_MAX_LENGTH` characters."""
        try:
            text = self.repr(value)
        except Exception:  # a container whose iteration fails, or a class that is named like one
            text = f"<{type(value).__name__}>"
        text = " ".join(text[: 2 * _MAX_LENGTH].splitlines())
        return text if len(text) <= _MAX_LENGTH else f"{text[: _MAX_LENGTH - 3]}..."

    def repr_float(self, x: float, level: int) -> str:
        return repr(float(f"{x:.6g}"))

    def repr_instance(self, x: Any, level: int) -> str:
        cls: Any = type(x)
        if cls.__repr__ is object.__repr__ or cls in self._slow_classes:
            return f"<{cls.__name__}>"
        deadline = perf_counter() + TIMEOUT_SECONDS

        def check_deadline(frame: FrameType, event: str, argument: object) -> Any:
            if perf_counter() > deadline:
                raise _ReprTimeoutError
            return check_deadline

        # A trace function interrupts Python code on any platform, and needs no thread, from which
        # an engine's objects could not be used.
        previous = sys.gettrace()
        sys.settrace(check_deadline)
        try:
            return repr(x)
        except _ReprTimeoutError:
            self._slow_classes.add(cls)
            return f"<{cls.__name__}>"
        except (Exception, SystemExit) as error:
            return f"<{cls.__name__}: __repr__ raised {type(error).__name__}>"
        finally:
            sys.settrace(previous)
