"""A game that ends itself. Its arguments are an engine, an exit method, and any of these flags:

- `fails`: the save raises.
- `bare`: `attach` has no `with`.
- `asks`: `on_close` returns false the first time.
- `mac`, `mac-m1`: pyglet's Cocoa loops run, on a fake of Cocoa.
"""

import asyncio
import contextlib
import ctypes
import os
import signal
import sys
import threading

from scenestack import Scene, SceneStack

ENGINE, EXIT_METHOD, *FLAGS = sys.argv[1:]
WM_CLOSE, WM_QUERYENDSESSION, WM_ENDSESSION, WM_KEYDOWN = 0x10, 0x11, 0x16, 0x100
CTRL_CLOSE_EVENT = 2
signal.signal(signal.SIGINT, signal.default_int_handler)
close_requests = []


def print_line(*values):
    print(*values, flush=True)


def find_process_windows():
    handles, process_id, user32 = [], ctypes.c_ulong(), ctypes.WinDLL("user32")
    handle, class_name = 0, ctypes.create_unicode_buffer(64)
    while handle := user32.FindWindowExW(None, handle, None, None):
        user32.GetWindowThreadProcessId(handle, ctypes.byref(process_id))
        user32.GetClassNameW(handle, class_name, len(class_name))
        # Wine's tablet window refuses a logoff.
        if process_id.value == os.getpid() and class_name.value != "WineTabletClass":
            handles.append(handle)
    return handles


def send_to_windows(message, wparam=0):
    send = ctypes.WinDLL("user32").SendMessageW
    return [send(handle, message, wparam, 0) for handle in find_process_windows()]


def simulate_logoff():
    """Do as Windows does: query each window, notify each, and kill the process."""
    print_line("agreed" if all(send_to_windows(WM_QUERYENDSESSION)) else "refused")
    send_to_windows(WM_ENDSESSION, 1)
    os._exit(0)


def simulate_cancelled_logoff():
    send_to_windows(WM_QUERYENDSESSION)
    send_to_windows(WM_ENDSESSION, 0)
    threading.Event().wait(0.3)
    print_line("plays on")
    stack.clear()


def simulate_console_event(event):
    """Do as a console does: run `CtrlRoutine` on a new thread of the program."""
    threading.Thread(target=ctypes.WinDLL("kernelbase").CtrlRoutine, args=[event]).start()


def post_message(handle, message, wparam=0):
    ctypes.WinDLL("user32").PostMessageW(handle, message, wparam, 0)


def press_native_key():
    if sys.platform == "win32":
        post_message(get_window()._hwnd, WM_KEYDOWN, ord("X"))
    else:
        cocoa.events.append(lambda: get_window().dispatch_event("on_key_press", 120, 0))


def close_minimised():
    get_window().minimize()
    print_line("minimised", bool(ctypes.WinDLL("user32").IsIconic(get_window()._hwnd)))
    post_message(get_window()._hwnd, WM_CLOSE)


def quit_twice():
    cocoa.events.extend([cocoa.terminate, cocoa.terminate])


def raise_named_signal():
    signal.raise_signal(getattr(signal, EXIT_METHOD))


def get_window():
    return next(iter(pyglet.app.windows))


EXIT_ACTIONS = {
    "logoff": threading.Thread(target=simulate_logoff, daemon=True).start,
    "cancelled-logoff": threading.Thread(target=simulate_cancelled_logoff).start,
    "close-console": lambda: simulate_console_event(CTRL_CLOSE_EVENT),
    "minimised": close_minimised,
    "crash-in-handle": press_native_key,
    "crash-in-update": lambda: {}["a bug"],
    "cmd-q": quit_twice,
    "exit": lambda: pyglet.app.exit(),
    "close-window": lambda: get_window().close(),
    "close-button": lambda: get_window().dispatch_event("on_close"),
}


class Level(Scene):
    update_count = 0

    def update(self, dt):
        self.update_count += 1
        if self.update_count == 3:
            EXIT_ACTIONS.get(EXIT_METHOD, raise_named_signal)()
        if EXIT_METHOD == "minimised" and close_requests:
            print_line("minimised", bool(ctypes.WinDLL("user32").IsIconic(get_window()._hwnd)))
            self.close()

    def handle(self, event):
        if type(event).__name__ == "KeyPress":
            raise KeyError("a bug")

    async def before_exit(self):
        if EXIT_METHOD == "cmd-q":
            cocoa.terminate()
        await asyncio.sleep(0.2)
        if "fails" in FLAGS:
            raise OSError("disk full")
        print_line("saved")


def on_close(stack):
    print_line("asked")
    close_requests.append(None)
    return len(close_requests) > 1


def run_game():
    options = {"pause_in_background": False, "on_close": on_close if "asks" in FLAGS else None}
    if ENGINE == "pygame-async":
        asyncio.run(host.run_async(stack, size=(64, 64), **options))
    elif ENGINE in ("pygame", "pyglet"):
        host.run(stack, size=(64, 64), **options)
    else:
        engine = arcade if ENGINE == "arcade" else pyglet.window
        attached = host.attach(stack, engine.Window(64, 64), **options)
        with contextlib.nullcontext() if "bare" in FLAGS else attached:
            arcade.run() if ENGINE == "arcade" else pyglet.app.run()


if ENGINE.startswith("pygame"):
    os.environ["PYGAME_HIDE_SUPPORT_PROMPT"] = "1"
    from scenestack.hosts import pygame as host
else:
    import pyglet

    from scenestack.hosts import pyglet as host
if ENGINE == "arcade":
    import arcade
if "mac" in FLAGS or "mac-m1" in FLAGS:
    from fake_cocoa import Cocoa

    cocoa = Cocoa(m1="mac-m1" in FLAGS)

stack = SceneStack()
stack.push(Level)
try:
    run_game()
except BaseException as error:
    print_line("raised", type(error).__name__, "with", len(pyglet.app.windows), "windows")
