"""A game that records itself, or replays in a real window. It prints each frame that differs."""

import sys

from scenestack import Scene, SceneStack, snapshot
from scenestack.effects import Fade
from scenestack.replay import Recorder

ENGINE, TITLE, PATH = sys.argv[1:]
SIZE = 640, 360

if ENGINE == "pygame":
    import pygame

    from scenestack.hosts import pygame as host

    inputs = host.PygameInputs()
else:
    import pyglet

    from scenestack.hosts import pyglet as host

    inputs = host.PygletInputs()


class Meadow(Scene):
    transient_attributes = ("last_line",)
    color, last_line = (52, 120, 72), ""

    def on_enter(self):
        self.x = 0

    def handle(self, event):
        if (role := inputs.role(event)) == ("press", ord("s")):
            snapshot.write_file("save", b"")
            print("saved", flush=True)
        elif role == ("press", ord("q")):
            self.stack.clear()

    def update(self, dt):
        self.x += 1
        if self.x == 1_200:
            self.stack.go(Marsh if type(self) is Meadow else Ridge)

    def draw(self, target):
        x = 40 + self.x * 0.45
        if ENGINE == "pygame":
            target.fill(self.color)
            pygame.draw.circle(target, "gold", (x, 140), 24)
        else:
            pyglet.shapes.Rectangle(0, 0, *SIZE, color=self.color).draw()
            pyglet.shapes.Circle(x, SIZE[1] - 140, 24, color=(255, 215, 0)).draw()
        driver = self.stack._node.tree.listener
        state = "live" if driver.is_live else "paused" if driver.is_paused else "playing"
        line = f"{state} {driver.speed:g}x {self.scene_id} {round(self.stack.time * 60)}"
        if line != self.last_line:
            self.last_line = line
            print(line, flush=True)


class Marsh(Meadow):
    color = 48, 84, 124


class Ridge(Meadow):
    color = 112, 80, 72

    def update(self, dt):
        self.x += 1
        if self.x == 1_200:
            raise KeyError("lantern")


def record():
    with Recorder(SceneStack(), PATH, inputs, effect=Fade()) as recorder:
        recorder.resize(SIZE)
        recorder.start(Meadow)
        while True:
            recorder.step(1 / 60)


try:
    record()
except KeyError:
    print("recorded", flush=True)
if ENGINE == "arcade":
    import arcade

    window = arcade.Window(*SIZE, TITLE)
    host.attach(SceneStack(), window, replay=PATH, effect=Fade()).driver.start(Meadow)
    arcade.run()
else:
    host.run(Meadow, size=SIZE, title=TITLE, replay=PATH, effect=Fade())
