"""Clicks an arcade.gui button in several situations, and prints how often it acted in each."""

import asyncio
import sys
from pathlib import Path

import arcade
import arcade.gui
from pyglet.event import EventDispatcher

from scenestack import Scene, SceneStack
from scenestack.hosts.pyglet import MousePress, attach, use_widgets

MODE = sys.argv[1]
window, stack, clicks = arcade.Window(200, 200), SceneStack(), []


def create_manager():
    ui = arcade.gui.UIManager()
    ui.add(arcade.gui.UIFlatButton(x=0, y=0, width=100, height=100)).on_click = clicks.append
    return ui


class Menu(Scene):
    is_saving = False

    def __init__(self):
        self.ui = create_manager()
        if MODE != "use_widgets":
            self.ui.enable()

    def on_enter(self):
        if MODE in ("use_widgets", "both"):
            use_widgets(self, self.ui)

    def draw(self, target):
        if MODE.startswith("enabled"):
            self.ui.draw()

    async def before_exit(self):
        while self.is_saving:
            await asyncio.sleep(0.001)


class Overlay(Scene):
    is_overlay, got_press = True, False

    def handle(self, event):
        Overlay.got_press |= isinstance(event, MousePress)


class Credits(arcade.View):
    def on_show_view(self):
        self.ui = create_manager()
        self.ui.enable()

    def on_draw(self):
        self.ui.draw()
        return True


def dispatch_event(name, *args):
    EventDispatcher.dispatch_event(window, name, *args)


def run_frame():
    host.driver.advance(1 / 60)
    dispatch_event("on_draw")


def click_button(while_pressed=lambda: None):
    clicks.clear()
    run_frame()
    dispatch_event("on_mouse_press", 50, 50, 1, 0)
    while_pressed()
    dispatch_event("on_mouse_release", 50, 50, 1, 0)
    return len(clicks)


if MODE == "enabled-before-attach":
    stack.push(Menu)
with attach(stack, window, record="run") as host:
    if stack.top is None:
        stack.push(Menu)
    menu = stack.top
    print("active", click_button())
    print("recorded", "MouseRelease" in Path("run").read_text())
    stack.push(Overlay)
    print("overlay", click_button(), "reached it", Overlay.got_press)
    stack.pop()
    print("interrupted", click_button(lambda: stack.push(Overlay)))
    stack.pop()
    menu.is_saving = True
    stack.go(Overlay)
    print("saving", click_button() if stack.busy else "not busy")
    menu.is_saving = False
    while stack.busy:
        run_frame()
    stack.back()
    print("returned", click_button())
    menu.ui.disable()
    print("disabled", click_button())
    stack.push(Overlay)
    window.show_view(Credits())
    print("view", click_button())
