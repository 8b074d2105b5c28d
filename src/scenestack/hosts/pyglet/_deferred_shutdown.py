"""Defers a shutdown until pyglet's handlers have returned, and propagates their exceptions."""

from collections.abc import Callable
from typing import Any

import pyglet


def _platform_discards_errors() -> bool:
    """Return whether handlers may run inside a ctypes callback, which discards exceptions."""
    return pyglet.compat_platform in ("win32", "cygwin", "darwin")


class DeferredShutdown:
    """Calls `shut_down` once, when no wrapped handler is running: no save can run inside one."""

    def __init__(self, window: Any, shut_down: Callable[[BaseException | None], None]) -> None:
        self._window = window
        self._shut_down = shut_down
        self._handler_depth = 0
        self._is_requested = self._has_shut_down = self._is_in_with_block = False
        self._error: BaseException | None = None

    def request_shutdown(self) -> None:
        """Shut down when the outermost wrapped handler returns."""
        self._is_requested = True

    def wrap_handler(self, handler: Callable[..., object]) -> Callable[..., object]:
        """Return `handler` wrapped to shut down on an exception, which pyglet's loop would not."""

        def call_handler(*args: Any) -> object:
            if self._has_shut_down or self._error is not None:
                return None
            self._handler_depth += 1
            try:
                return handler(*args)
            except BaseException as error:
                self._is_requested = True
                if self._error is None:
                    self._error = error
                if self._handler_depth > 1 and not _platform_discards_errors():
                    raise
                return True
            finally:
                self._handler_depth -= 1
                if self._is_requested and not self._handler_depth:
                    self._run_shutdown()

        return call_handler

    def enter_block(self) -> None:
        """Record that the program is inside `with host:`, whose exit can raise a stored error."""
        self._is_in_with_block = True

    def exit_block(self, block_error: BaseException | None) -> None:
        """Shut down if that has not happened, and raise a stored error other than `block_error`."""
        self._is_in_with_block = False
        pyglet.clock.unschedule(self._exit_event_loop)
        if not self._has_shut_down:
            self._has_shut_down = self._is_requested = True
            self._shut_down(block_error)
        error, self._error = self._error, None
        if error is not None:
            self.close_window()
            if error is not block_error:
                raise error

    def close_window(self, dt: float = 0.0) -> None:
        """Close the window if it is open. A second `close` would unset arcade's current window."""
        if self._window in pyglet.app.windows:
            self._window.close()

    def _run_shutdown(self) -> None:
        if self._has_shut_down:
            return
        self._has_shut_down = True
        try:
            self._shut_down(self._error)
        except BaseException as error:
            self._error = error
        if self._error is None:
            return
        if not _platform_discards_errors():
            stored_error, self._error = self._error, None
            self.close_window()
            raise stored_error
        if pyglet.app.event_loop.is_running and not pyglet.app.event_loop.has_exit:
            pyglet.clock.schedule_once(self._exit_event_loop, 0)
        else:  # The clock may not tick again.
            self._exit_event_loop()

    def _exit_event_loop(self, dt: float = 0.0) -> None:
        self.close_window()
        pyglet.app.exit()
        if self._error is not None and not self._is_in_with_block:
            raise self._error
