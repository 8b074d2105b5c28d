"""Windows only: handles a logoff, a system shutdown, and the closing of the console.

Windows kills the process as soon as the handler returns. The handlers therefore run on another
thread, call `quit_game`, and block until the game has shut down. Every top-level window receives
the logoff messages, so one hidden window works for all engines.
"""

import ctypes
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from ctypes.wintypes import BOOL, DWORD, HWND, INT, LPARAM, LPCWSTR, LPVOID, MSG, UINT, WPARAM

assert sys.platform == "win32"

_WM_DESTROY, _WM_CLOSE, _WM_QUERYENDSESSION, _WM_ENDSESSION = 0x02, 0x10, 0x11, 0x16
_WM_GAME_ENDED = 0x8000  # WM_APP
_CTRL_CLOSE_EVENT = 2
_GWLP_WNDPROC = -4

_WindowProcedure = ctypes.WINFUNCTYPE(LPARAM, HWND, UINT, WPARAM, LPARAM)
_ConsoleHandler = ctypes.WINFUNCTYPE(BOOL, DWORD)

# Not `ctypes.windll`, whose argument types the whole program shares.
_user32 = ctypes.WinDLL("user32", use_last_error=True)
_kernel32 = ctypes.WinDLL("kernel32")
_user32.CreateWindowExW.argtypes = [DWORD, LPCWSTR, LPCWSTR, DWORD, *[INT] * 4, *[LPVOID] * 4]
_user32.CreateWindowExW.restype = HWND
_user32.DefWindowProcW.argtypes = _user32.PostMessageW.argtypes = [HWND, UINT, WPARAM, LPARAM]
_user32.DefWindowProcW.restype = LPARAM
_set_window_long = getattr(_user32, "SetWindowLongPtrW", _user32.SetWindowLongW)  # on 32 bits
_set_window_long.argtypes = [HWND, INT, _WindowProcedure]

_quit_functions: dict[threading.Event, Callable[[], None]] = {}
"""The `quit_game` of each running game, keyed by the event that is set after its shutdown."""

logger = logging.getLogger("scenestack")


@contextmanager
def quit_on_logoff(quit_game: Callable[[], None]) -> Iterator[None]:
    shutdown_event = threading.Event()
    with ExitStack() as cleanup:
        _quit_functions[shutdown_event] = quit_game
        cleanup.callback(_quit_functions.pop, shutdown_event)
        _kernel32.SetConsoleCtrlHandler(_console_handler, True)
        cleanup.callback(_kernel32.SetConsoleCtrlHandler, _console_handler, False)
        try:
            cleanup.enter_context(_open_hidden_window())
        except OSError as error:
            logger.warning("the game will not be saved at a logoff: %s", error)
        cleanup.callback(shutdown_event.set)  # Runs first: the others wait for the handler.
        yield


def _quit_games_and_wait() -> None:
    quit_functions = _quit_functions.copy()
    for quit_game in quit_functions.values():
        quit_game()
    for shutdown_event in quit_functions:
        shutdown_event.wait()


def _handle_console_event(event: int) -> bool:
    if event >= _CTRL_CLOSE_EVENT:  # Ctrl-C and Ctrl-Break arrive as signals
        _quit_games_and_wait()
    return False  # Windows then calls the program's own handlers.


def _handle_message(window: int, message: int, wparam: int, lparam: int) -> int:
    if message == _WM_QUERYENDSESSION:
        # Another program may still cancel the logoff. Without a reason, the timeout is 5 s.
        _user32.ShutdownBlockReasonCreate(HWND(window), "Saving the game")
        return True
    if message == _WM_ENDSESSION:
        if wparam:
            _quit_games_and_wait()
        _user32.ShutdownBlockReasonDestroy(HWND(window))
    elif message == _WM_GAME_ENDED:
        _user32.DestroyWindow(HWND(window))
    elif message == _WM_DESTROY:
        _user32.PostQuitMessage(0)
    elif message != _WM_CLOSE:
        return int(_user32.DefWindowProcW(window, message, wparam, lparam))
    return 0


# Never freed: Windows may still be executing one when a game ends.
_console_handler = _ConsoleHandler(_handle_console_event)
_window_procedure = _WindowProcedure(_handle_message)


@contextmanager
def _open_hidden_window() -> Iterator[None]:
    window_future: Future[int] = Future()
    thread = threading.Thread(
        target=_run_message_loop, args=[window_future], name="scenestack-logoff", daemon=True
    )
    thread.start()
    window = window_future.result()
    try:
        yield
    finally:
        _user32.PostMessageW(window, _WM_GAME_ENDED, 0, 0)
        thread.join(1)  # It may be blocked on another game, which this thread must shut down.


def _run_message_loop(window_future: Future[int]) -> None:
    window = _user32.CreateWindowExW(0, "STATIC", None, 0, *[0] * 4, *[None] * 4)
    if not window:
        window_future.set_exception(ctypes.WinError(ctypes.get_last_error()))
        return
    _set_window_long(window, _GWLP_WNDPROC, _window_procedure)
    window_future.set_result(window)
    message = ctypes.byref(MSG())
    while _user32.GetMessageW(message, None, 0, 0) > 0:
        _user32.DispatchMessageW(message)
