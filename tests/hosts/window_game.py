"""A game for a real window, on the engine that its argument names. It prints its hook calls."""

import asyncio
import os
import signal
import sys

from scenestack import Scene, SceneStack
from scenestack._core.asynchronous import change
from scenestack.effects import Fade

ENGINE, TITLE = sys.argv[1:]
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def format_event(event):
    if ENGINE == "pygame":
        if event.type in (pygame.KEYDOWN, pygame.KEYUP):
            return "-+"[event.type == pygame.KEYDOWN] + pygame.key.name(event.key)
        return {pygame.MOUSEBUTTONDOWN: "+mouse", pygame.MOUSEBUTTONUP: "-mouse"}.get(event.type)
    match event:
        case host.KeyPress(symbol) | host.KeyRelease(symbol):
            name = pyglet.window.key.symbol_string(symbol).lower()
            return "-+"[isinstance(event, host.KeyPress)] + name
        case host.MousePress():
            return "+mouse"
        case host.MouseRelease():
            return "-mouse"


class LoggingScene(Scene):
    def log_event(self, message):
        print(self.scene_id, message, flush=True)

    def on_enter(self):
        self.log_event("enter")

    def on_pause(self):
        self.log_event("pause")

    def on_resume(self):
        self.log_event("resume")

    def on_exit(self):
        self.log_event("exit")

    def on_resize(self, size):
        self.log_event("{}x{}".format(*size))

    def handle(self, event):
        if (name := format_event(event)) is not None:
            self.log_event(name)
            self.handle_named_event(name)


class Level(LoggingScene):
    def handle_named_event(self, name):
        if name in ("+p", "+mouse"):
            self.stack.push(Question)
        elif name == "+x":
            raise KeyError("a bug in the scene")
        elif name == "+e":
            pyglet.app.exit()
        elif name == "+h":
            change.STALL_TIMEOUT_SECONDS, self.is_save_stalled = 0.3, True

    async def before_exit(self):
        if hasattr(self, "is_save_stalled"):
            await asyncio.Event().wait()
        await asyncio.to_thread(self.log_event, "saved")


class Question(LoggingScene):
    def handle_named_event(self, name):
        if name in ("+y", "+n"):
            self.close(name == "+y")


options = {
    "on_close": lambda stack: stack.ask(Question),
    "effect": Fade(float(os.environ.get("FADE", 0))),
    "inspector": True,
}
if ENGINE == "pygame":
    import pygame

    from scenestack.hosts import pygame as host
else:
    import pyglet

    from scenestack.hosts import pyglet as host

if ENGINE in ("pygame", "pyglet"):
    host.run(Level, size=(320, 200), title=TITLE, resizable=True, **options)
else:
    if ENGINE == "arcade":
        import arcade

        window, run_loop = arcade.Window(320, 200, TITLE, resizable=True), arcade.run
    else:
        window, run_loop = pyglet.window.Window(320, 200, TITLE, resizable=True), pyglet.app.run
    stack = SceneStack()
    stack.push(Level)
    host.attach(stack, window, **options)
    run_loop()
print("ended", flush=True)
