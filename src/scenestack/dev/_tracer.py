"""Which of the game's functions run: for each top-level statement, and after a reload."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType

from scenestack.dev._code import FunctionKey, get_behavior, get_function_key

_MONITORING = sys.monitoring
_UNRESERVED_TOOL_IDS = (3, 4)

type LineCalls = dict[int, set[FunctionKey]]


class _Trace:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.thread_id = threading.get_ident()
        self.frame = sys._getframe()  # noqa: SLF001
        """The frame of `code`, once that has started."""
        self.calls: LineCalls = {}


class CallTracer:
    """Uses `sys.monitoring`. Outside `trace_module`, a function reports only its first call."""

    def __init__(self, is_game_file: Callable[[str], bool]) -> None:
        self._is_game_file = is_game_file
        self._traces: list[_Trace] = []
        self._expected: dict[FunctionKey, CodeType] = {}
        free_ids = [x for x in _UNRESERVED_TOOL_IDS if _MONITORING.get_tool(x) is None]
        if not free_ids:
            raise RuntimeError("scenestack dev needs sys.monitoring tool id 3 or 4; both are used")
        self._tool_id = free_ids[0]
        _MONITORING.use_tool_id(self._tool_id, "scenestack dev")
        _MONITORING.register_callback(self._tool_id, _MONITORING.events.PY_START, self._on_start)
        _MONITORING.set_events(self._tool_id, _MONITORING.events.PY_START)

    def close(self) -> None:
        _MONITORING.free_tool_id(self._tool_id)

    @contextmanager
    def trace_module(self, code: CodeType) -> Iterator[LineCalls]:
        """Collect the calls that each line makes, while the block executes the module `code`."""
        self._traces.append(trace := _Trace(code))
        _MONITORING.restart_events()
        try:
            yield trace.calls
        finally:
            if trace in self._traces:
                self._traces.remove(trace)

    def stop_traces(self) -> dict[str, tuple[int, LineCalls]]:
        """Return the current line and the calls of each module that is still running, by path."""
        traces, self._traces = self._traces, []
        return {x.code.co_filename: (x.frame.f_lineno, x.calls) for x in traces}

    def add_call(self, key: FunctionKey) -> bool:
        """Attribute `key` to the running top-level statement, and return whether there is one."""
        for trace in reversed(self._traces):
            if trace.thread_id == threading.get_ident():
                trace.calls.setdefault(trace.frame.f_lineno, set()).add(key)
                return True
        return False

    def expect_calls(self, codes: list[CodeType]) -> None:
        """Start to watch for the next call of each of `codes`."""
        self._expected |= {get_function_key(code): code for code in codes}
        _MONITORING.restart_events()

    def clear_expected_calls(self) -> None:
        self._expected = {}

    def get_uncalled_names(self) -> list[str]:
        """Return the qualified names of the expected functions that have not been called."""
        return [name for _, name in tuple(self._expected)]

    def _on_start(self, code: CodeType, offset: int) -> object:
        if not self._is_game_file(code.co_filename):
            return _MONITORING.DISABLE
        key = get_function_key(code)
        expected = self._expected.get(key)
        if expected is not None and get_behavior(expected) == get_behavior(code):
            self._expected.pop(key, None)
        if self._traces and code is self._traces[-1].code:
            self._traces[-1].frame = sys._getframe(1)  # noqa: SLF001
            return None
        return None if self.add_call(key) else _MONITORING.DISABLE
