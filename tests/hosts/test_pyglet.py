import json
from pathlib import Path

import pytest

from scenestack import SceneStack
from scenestack.driver import Driver
from scenestack.hosts.pyglet import (
    ButtonPress,
    ButtonRelease,
    KeyPress,
    KeyRelease,
    MouseMotion,
    MousePress,
    MouseRelease,
    PygletInputs,
    Text,
)

from host_scenes import BLUE, GREEN, RED, WHITE, EventLog
from support import run_python


@pytest.mark.parametrize(
    ("press", "release", "values"),
    [
        (KeyPress, KeyRelease, (97, 0)),
        (MousePress, MouseRelease, (5, 6, 1, 0)),
        (ButtonPress, ButtonRelease, ("a", 1)),
    ],
)
def test_push_releases_held_button_to_paused_scene(press, release, values):
    stack, inputs = SceneStack(), PygletInputs()
    stack.push(EventLog)
    driver = Driver(stack, inputs)
    driver.send(press(*values))
    stack.push(EventLog)
    driver.send(Text("a"))
    driver.send(release(*values))
    synthetic_release = inputs.off_window(release(*values, True))
    initial_events = [MouseMotion(5, 6, 0, 0, synthetic=True)] if press is MousePress else []
    assert [scene.events for scene in stack] == [
        [press(*values), synthetic_release],
        initial_events,
    ]
    assert getattr(synthetic_release, "x", -1) < 0


@pytest.mark.parametrize("event", [KeyPress(97, 0), MousePress(5, 6, 1, 0), ButtonPress("a", 1)])
def test_decode_inverts_encode(event):
    inputs = PygletInputs()
    assert inputs.decode(inputs.encode(event)) == event


@pytest.mark.parametrize("engine", ["pyglet", "arcade"])
def test_opengl_effects_and_inspector_draw_expected_colours(desktop, engine):
    process = run_python(Path(__file__).with_name("gl_effects.py"), engine, env=desktop)
    assert process.returncode == 0, process.stderr
    expected = {
        "before": [RED] * 3,
        "fade": [[100, 0, 0]] * 3,
        "cross": [[150, 0, 50]] * 3,
        "slide": [BLUE, RED, RED],
        "after": [BLUE] * 3,
        "inspector": [BLUE, BLUE, [16, 18, 26]],
        "closed": [BLUE] * 3,
        "overlay": [WHITE, BLUE, BLUE],
        "layer": [WHITE, RED, RED],
        "layer over a slide": [WHITE, RED, RED],
        "above the layer": [RED, RED],
        "layer after": [WHITE, BLUE, BLUE],
        "layer over loading": [WHITE, GREEN, GREEN],
        "second effect": [BLUE] * 3,
        "resized": [BLUE, RED, RED],
    }
    assert json.loads(process.stdout) == {
        name: [pytest.approx(colour, abs=3) for colour in colours]
        for name, colours in expected.items()
    }


def test_arcade_headless_loop_runs_and_saves(desktop):
    program = """if True:
        import arcade
        from scenestack import Scene, SceneStack
        from scenestack.hosts.pyglet import attach

        class Level(Scene):
            def draw(self, target): self.close()
            async def before_exit(self): print("saved")

        stack = SceneStack()
        stack.push(Level)
        attach(stack, arcade.Window(64, 64))
        arcade.run()
    """
    process = run_python("-c", program, env={**desktop, "ARCADE_HEADLESS": "True"})
    assert (process.returncode, process.stdout) == (0, "saved\n"), process.stderr


def test_suspended_frame_sleeps_only_with_single_window(desktop):
    program = """if True:
        import pyglet
        from scenestack import Scene, SceneStack
        from scenestack.hosts.pyglet import _host as host, attach

        host.sleep = lambda seconds: print("sleeps")
        stack, window = SceneStack(), pyglet.window.Window(64, 64)
        stack.push(Scene)
        attach(stack, window, pause_in_background=False)
        print("playing"), window.draw(0)
        stack.suspend()
        print("suspended"), window.draw(0)
        other = pyglet.window.Window(64, 64)
        print("shared"), window.draw(0)
    """
    process = run_python("-c", program, env=desktop)
    assert process.stdout.split() == ["playing", "suspended", "sleeps", "shared"], process.stderr


def test_file_drop_is_queued_while_unfocused(desktop):
    program = """if True:
        import pyglet
        from scenestack import Scene, SceneStack
        from scenestack.hosts.pyglet import attach

        class Editor(Scene):
            def handle(self, event): print(event)
            def on_resume(self): print("resumed")

        stack, window = SceneStack(), pyglet.window.Window(64, 64)
        stack.push(Editor)
        host = attach(stack, window)
        for event in (["on_deactivate"], ["on_file_drop", 1, 2, ["a.map"]], ["on_activate"]):
            pyglet.event.EventDispatcher.dispatch_event(window, *event)
        host.driver.advance(1 / 60)
    """
    process = run_python("-c", program, env=desktop)
    assert process.stdout == "resumed\nFileDrop(x=1, y=2, paths=['a.map'])\n", process.stderr
