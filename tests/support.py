"""Scenes and helpers that many tests use."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from scenestack import Scene

ROOT = Path(__file__).parent.parent

SPECIAL_CHARACTER_IDS = [
    'say "hi"',
    "a:b",
    "<b>x</b>",
    "a,b=c",
    "商店",
    "back\\",
    "\\N",
    "&lt;",
    "a|b;#1",
    "`x`",
]


def skip_unless_installed(*programs):
    missing = [program for program in programs if shutil.which(program) is None]
    return pytest.mark.skipif(bool(missing), reason=f"needs the program {', '.join(missing)}")


def run_python(*args, **options):
    options = {"capture_output": True, "encoding": "utf-8", "timeout": 120, **options}
    return subprocess.run([sys.executable, *map(str, args)], check=False, **options)


def run_code(source, **options):
    """Run `source` with `-X dev -W error`, assert that it succeeds, and return its stdout."""
    process = run_python("-X", "dev", "-W", "error", "-c", textwrap.dedent(source), **options)
    # In this mode asyncio logs slow callbacks, which depend on the machine's load.
    errors = re.sub(r"(?m)^Executing <.* took [\d.]+ seconds\n", "", process.stderr)
    assert (process.returncode, errors) == (0, ""), errors
    return process.stdout


def get_headless_environment():
    """Return environment variables with which no window can open."""
    if sys.platform != "linux":  # no variable selects the display, so name an unknown SDL driver
        return {**os.environ, "SDL_VIDEODRIVER": "none"}
    display_variables = "DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"
    return {name: value for name, value in os.environ.items() if name not in display_variables}


def wait_until(condition, timeout=5):
    """Poll `condition` for up to `timeout` seconds, and return its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def pop_hook_trace(stack):
    """Return the traced hook calls as one string, and clear the trace."""
    trace = " ".join(stack.context)
    stack.context.clear()
    return trace


class TracedScene(Scene):
    """Appends each hook call to the context, then runs the hook's injected action, if any."""

    def trace(self, hook, *values):
        arguments = f"({','.join(map(str, values))})" if values else ""
        self.context.append(f"{self.scene_id}.{hook}{arguments}")
        action = _get_injected_actions(self.context).pop((self.scene_id, hook), None)
        return action and action(self)

    def on_enter(self, *args, **kwargs):
        self.trace("enter", *args, *(f"{key}={value}" for key, value in kwargs.items()))

    def on_pause(self):
        self.trace("pause")

    def on_resume(self):
        self.trace("resume")

    def on_exit(self):
        self.trace("exit")

    def on_result(self, value):
        self.trace("result", value)

    def on_resize(self, size):
        self.trace("resize", size)

    def update(self, dt):
        self.trace("update")

    def draw(self, target):
        self.trace("draw")

    def handle(self, event):
        return self.trace("handle", event)


def inject_hook_action(stack, scene_id, hook, action):
    """Call `action(scene)` once, at the next `hook` of `scene_id` in this stack's context."""
    _get_injected_actions(stack.context)[scene_id, hook] = action


INJECTED_ACTIONS = {}


def _get_injected_actions(context):
    # The entry references `context`, so that its id is not reused.
    return INJECTED_ACTIONS.setdefault(id(context), (context, {}))[1]


def make_raising_action(error):
    def action(*_):
        raise error

    return action


def push_scenes(stack, *scenes):
    for scene in scenes:
        assert stack.push(scene).ok
    pop_hook_trace(stack)


class FailingScene(Scene):
    def on_enter(self, error=KeyError):
        raise error()


def fail_go(stack, error=KeyError):
    """Request a `go` whose `on_enter` raises `error`, then clear the crash with an update."""
    with pytest.raises(error):
        stack.go(FailingScene, error)
        stack.settle()
    stack.update(0)
    stack.settle()


class A(TracedScene):
    pass


class B(TracedScene):
    pass


class C(TracedScene):
    pass


class ReentrantScene(TracedScene):
    reentrant = True


class Dialog(TracedScene):
    stackable = True
    is_overlay = True
