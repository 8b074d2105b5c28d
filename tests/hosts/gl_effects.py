"""Plays each effect in a pyglet or arcade window, and prints the colours that it shows."""

import asyncio
import json
import sys
import time

import pyglet
from pyglet import gl

from scenestack import Scene, SceneStack
from scenestack.effects import CrossFade, Fade, Slide
from scenestack.hosts.pyglet import _painter as painter
from scenestack.hosts.pyglet import attach

IS_ARCADE = sys.argv[1] == "arcade"
if IS_ARCADE:
    import arcade

    window = arcade.Window(400, 300, resizable=True)
    camera = arcade.Camera2D(position=(5000, 5000))
else:
    window = pyglet.window.Window(400, 300, resizable=True)


class Red(Scene):
    colour = 200, 0, 0

    def draw(self, target):
        if IS_ARCADE:
            camera.match_window()
            camera.use()
            arcade.draw_lbwh_rectangle_filled(4000, 4000, 2000, 2000, self.colour)
        else:
            pyglet.shapes.Rectangle(0, 0, *target.get_size(), self.colour).draw()


class Blue(Red):
    colour = 0, 0, 200


class Badge(Scene):
    """A white square in the window's bottom left corner."""

    is_overlay = True

    def draw(self, target):
        if IS_ARCADE:
            arcade.draw_lbwh_rectangle_filled(0, 0, 10, 10, (255, 255, 255))
        else:
            pyglet.shapes.Rectangle(0, 0, 10, 10).draw()


class Green(Red):
    colour = 0, 200, 0


class StalledScene(Scene):
    async def before_enter(self):
        await asyncio.Event().wait()


class Splash(Blue):
    def on_shown(self):
        self.stack.go(Green)


def get_pixel(x, y):
    pixel = (gl.GLubyte * 4)()
    gl.glReadPixels(x, y, 1, 1, gl.GL_RGBA, gl.GL_UNSIGNED_BYTE, pixel)
    return list(pixel)[:3]


def sample_frames(name, frame_count):
    for _ in range(frame_count):
        host.driver.advance(0.02)
        pyglet.event.EventDispatcher.dispatch_event(window, "on_draw")
        samples[name] = [get_pixel(0, 0), get_pixel(399, 299), get_pixel(14, 286)]
        if len(sys.argv) > 2:
            pyglet.image.get_buffer_manager().get_color_buffer().save(f"{sys.argv[2]}-{name}.png")
        window.flip()


samples, stack = {}, SceneStack(loading=Green)
stack.push(Red)
with attach(stack, window, inspector=True, rate=50) as host:
    for name, effect in {
        "fade": Fade(0.4),
        "cross": CrossFade(0.4),
        "slide": Slide(0.4, "up"),
    }.items():
        Blue.scene_effect = effect
        stack.reset(Red)
        sample_frames("before", 2)
        stack.go(Blue)
        sample_frames(name, 6)
        sample_frames("after", 20)
    host.driver.toggle_inspector()
    sample_frames("inspector", 2)
    host.driver.toggle_inspector()
    sample_frames("closed", 1)
    stack.push(Badge)
    sample_frames("overlay", 1)
    assert not IS_ARCADE or window.current_camera is camera
    stack.reset(Red)
    stack.layer("hud").push(Badge)
    sample_frames("layer", 1)
    Blue.scene_effect = Slide(0.4, "up")
    stack.go(Blue)
    sample_frames("layer over a slide", 11)
    samples["above the layer"] = [get_pixel(5, y) for y in range(145, 165, 7)][1:]
    sample_frames("layer after", 20)
    stack.go(StalledScene)
    sample_frames("layer over loading", 3)
    stack.cancel()
    stack.layer("hud").clear()
    stack.reset(Red)
    sample_frames("before", 2)
    Splash.scene_effect = Green.scene_effect = CrossFade(0.4)
    stack.go(Splash)
    sample_frames("second effect", 21)
    window.set_size(600, 450)
    while stack.size != (600, 450):
        time.sleep(0.01)
        window.dispatch_events()
    stack.reset(Red)
    sample_frames("resized", 30)
    Blue.scene_effect = Slide(0.4, "right")
    stack.go(Blue)
    sample_frames("resized", 11)  # half way, so the images meet at x = 300
    samples["resized"] = [get_pixel(290, 200), get_pixel(310, 200), get_pixel(590, 200)]
    deleted_array = gl.GLuint()  # Simulates garbage collection of a shape while the panel draws.
    gl.glGenVertexArrays(1, deleted_array)
    gl.glBindVertexArray(deleted_array)
    with painter._draw_over_window(window):
        gl.glDeleteVertexArrays(1, deleted_array)
print(json.dumps(samples))
