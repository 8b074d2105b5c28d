"""Real windows under Xvfb, with keys, clicks, focus and the close button sent from outside."""

import contextlib
import itertools
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import wait_until

ENGINES = ["pygame", "pyglet", "pyglet-attached", "arcade"]
window_numbers = itertools.count()


class GameWindow:
    def __init__(self, engine, env, output_directory, script="window_game.py", options=()):
        self.env, self.consumed_count, self.title = env, 0, f"game-{next(window_numbers)}-"
        self.output = output_directory / self.title
        command = [sys.executable, Path(__file__).with_name(script), engine, self.title, *options]
        with self.output.open("w") as file:
            self.process = subprocess.Popen(command, env=env, stdout=file, stderr=file)

    def open(self):
        self.read_until("Level enter", timeout=30)  # arcade is slow to start on a busy machine.
        self.id = wait_until(self.find_visible_window)
        self.run_xdotool("windowactivate", "--sync", self.id)
        wait_until(lambda: "Level -r" in self.read_lines() or self.run_xdotool("key", "r"))
        self.run_xdotool("key", "s")
        self.read_until("Level -s")
        return self

    def run_xdotool(self, *arguments):
        process = subprocess.run(
            ["xdotool", *arguments], env=self.env, capture_output=True, timeout=20
        )
        return process.stdout.decode().strip()

    def find_visible_window(self):
        """xdotool cannot read SDL's titles, and pyglet does not give its process id."""
        search = "search", "--onlyvisible", "--any", "--pid", str(self.process.pid)
        return self.run_xdotool(*search, "--name", self.title)

    def read_lines(self):
        return self.output.read_text().splitlines()

    def read_until(self, expected_line, timeout=5):
        """Return the new lines through `expected_line`, without sizes and modifier keys."""
        try:
            wait_until(lambda: expected_line in self.read_lines()[self.consumed_count :], timeout)
        except AssertionError:
            pytest.fail(f"no {expected_line!r} in {self.read_lines()[self.consumed_count :]}")
        start, self.consumed_count = (
            self.consumed_count,
            self.read_lines().index(expected_line, self.consumed_count) + 1,
        )
        ignored_suffixes = "320x200", "alt", "f4"
        return [
            line
            for line in self.read_lines()[start : self.consumed_count]
            if not line.endswith(ignored_suffixes)
        ]

    def close(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def open_window(desktop, tmp_path):
    with contextlib.ExitStack() as windows:
        yield lambda engine, **options: windows.enter_context(
            contextlib.closing(GameWindow(engine, desktop, tmp_path, **options))
        ).open()


@pytest.mark.parametrize("engine", ENGINES)
def test_real_keys_reach_only_scene_that_got_press(open_window, engine):
    game = open_window(engine)
    game.run_xdotool(
        "keydown", "w", "key", "p", "keyup", "w", "key", "Escape", "key", "F3", "key", "n"
    )
    assert game.read_until("Level resume") == [
        *["Level +w", "Level +p", "Level -w", "Level -p", "Level pause", "Question enter"],
        *["Question +escape", "Question -escape", "Question +n", "Question -n"],
        *["Question exit", "Level resume"],
    ]


@pytest.mark.parametrize("engine", ENGINES)
def test_real_click_and_resize_reach_scenes(open_window, engine):
    game = open_window(engine)
    game.run_xdotool("mousemove", "--window", game.id, "50", "50", "click", "1")
    assert game.read_until("Question enter") == [
        *["Level +mouse", "Level -mouse", "Level pause", "Question enter"]
    ]
    game.run_xdotool("windowsize", game.id, "400", "300")
    assert game.read_until("Question 400x300") == ["Level 400x300", "Question 400x300"]


@pytest.mark.parametrize("engine", ENGINES)
def test_real_focus_loss_releases_key_and_next_press_arrives(open_window, engine):
    other = open_window("pygame")
    game = open_window(engine)
    game.run_xdotool("keydown", "w")
    game.read_until("Level +w")
    game.run_xdotool("windowactivate", "--sync", other.id)
    assert game.read_until("Level pause") == ["Level -w", "Level pause"]
    game.run_xdotool("keyup", "w", "windowactivate", "--sync", game.id)
    game.read_until("Level resume")
    game.run_xdotool("key", "w")
    assert game.read_until("Level -w") == ["Level +w", "Level -w"]


@pytest.mark.parametrize("engine", ENGINES)
def test_alt_f4_asks_and_saves(open_window, engine):
    game = open_window(engine)
    game.run_xdotool("key", "alt+F4")
    game.read_until("Question enter")
    wait_until(lambda: game.run_xdotool("getwindowfocus") == game.id)
    wait_until(lambda: game.process.poll() is not None or game.run_xdotool("key", "y"))
    assert game.read_until("ended")[-3:] == ["Level saved", "Level exit", "ended"]
    assert game.process.wait(20) == 0


@pytest.mark.parametrize("engine", ENGINES)
def test_close_while_minimised_restores_window_and_asks(open_window, engine):
    game = open_window(engine)
    game.run_xdotool("windowminimize", "--sync", game.id)
    game.read_until("Level pause")
    subprocess.run(["wmctrl", "-ic", game.id], env=game.env, check=True)
    game.read_until("Question enter")
    wait_until(game.find_visible_window)
    wait_until(lambda: game.process.poll() is not None or game.run_xdotool("key", "y"))
    assert game.read_until("ended")[-3:] == ["Level saved", "Level exit", "ended"]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("signal_name", "exit_status"), [("SIGINT", -signal.SIGINT), ("SIGTERM", 0), ("SIGHUP", 0)]
)
def test_signal_saves_without_calling_on_close(open_window, engine, signal_name, exit_status):
    game = open_window(engine)
    game.process.send_signal(getattr(signal, signal_name))
    assert game.read_until("Level exit") == ["Level saved", "Level exit"]
    assert game.process.wait(20) == exit_status


def test_shifted_key_is_released_with_shift(open_window):
    game = open_window("pyglet")
    for _ in range(2):  # by key code: 50 is Shift, and 10 is 1
        game.run_xdotool("keydown", "50", "keydown", "10", "keyup", "50", "keyup", "10")
        assert game.read_until("Level -lshift") == [
            *["Level +lshift", "Level +exclamation", "Level -exclamation", "Level -lshift"]
        ]


@pytest.mark.parametrize("engine", ENGINES)
def test_crash_prints_one_traceback_and_skips_save(open_window, engine):
    game = open_window(engine)
    game.run_xdotool("key", "x")
    assert game.process.wait(20) == 1
    output = game.read_lines()
    assert output[-1] == "KeyError: 'a bug in the scene'"
    assert "Level exit" in output and "Level saved" not in output
    assert sum(line.startswith("Traceback") for line in output) == 1


@pytest.mark.parametrize("engine", ENGINES[1:])
def test_pyglet_app_exit_saves(open_window, engine):
    game = open_window(engine)
    game.run_xdotool("key", "e")
    assert game.read_until("ended")[-3:] == ["Level saved", "Level exit", "ended"]


@pytest.mark.parametrize("engine", ENGINES)
def test_stalled_save_logs_location_and_second_close_aborts_it(open_window, engine):
    game = open_window(engine)
    game.run_xdotool("key", "h", "key", "alt+F4")
    game.read_until("Question enter")
    wait_until(
        lambda: (
            "Level.before_exit waits at" in game.output.read_text() or game.run_xdotool("key", "y")
        )
    )
    subprocess.run(["wmctrl", "-ic", game.id], env=game.env, check=True)
    assert game.read_until("ended")[-2:] == ["Level exit", "ended"]


@pytest.fixture
def open_polling_game(open_window):
    return lambda engine, **options: open_window(
        engine, script="polling_game.py", options=[json.dumps(options)]
    )


@pytest.mark.parametrize("engine", ["pygame", "pyglet"])
def test_held_key_survives_scene_change_and_is_released_under_console(open_polling_game, engine):
    game = open_polling_game(engine)
    game.run_xdotool("keydown", "w")
    game.read_until("Level walks")
    game.run_xdotool("key", "d")
    game.read_until("Room walks")
    game.run_xdotool("key", "c")
    game.read_until("Room stands")
    game.run_xdotool("keyup", "w", "key", "x")
    game.read_until("Console exit")
    game.run_xdotool("key", "s")
    assert "Room walks" not in game.read_until("Room -s")


@pytest.mark.parametrize("fps", [30, 144])
def test_get_just_pressed_reports_every_tap(open_polling_game, fps):
    game = open_polling_game("pygame", fps=fps)
    for _ in range(12):
        game.run_xdotool("key", "t")
        assert game.read_until("Level -t") == ["Level polled t", "Level -t"]


@pytest.mark.parametrize("fps", [30, 144])
def test_tap_causes_one_change_when_both_scenes_poll(open_polling_game, fps):
    game = open_polling_game("pygame", fps=fps)
    for _ in range(3):
        game.run_xdotool("key", "Escape")
        game.read_until("Pause enter")
        game.run_xdotool("key", "s")
        assert game.read_until("Pause -s") == ["Pause -s"]
        game.run_xdotool("key", "Escape")
        game.read_until("Pause exit")
        game.run_xdotool("key", "s")
        assert game.read_until("Level -s") == ["Level -s"]


def test_scaled_window_reports_pointer_in_game_pixels(open_polling_game):
    game = open_polling_game("pygame", size=[320, 180], scaled=True, resizable=True, vsync=True)
    game.run_xdotool("windowsize", "--sync", game.id, "640", "360")
    game.run_xdotool("key", "s")
    game.read_until("Level -s")
    game.run_xdotool("mousemove", "--window", game.id, "200", "100", "click", "1")
    game.read_until("Level clicked 100,50 of 320x180")
    game.run_xdotool("key", "f")
    wait_until(lambda: "1280x800" in game.run_xdotool("getactivewindow", "getwindowgeometry"))
    game.run_xdotool("key", "s")
    game.read_until("Level -s")
    game.run_xdotool("mousemove", "640", "400", "click", "1")
    game.read_until("Level clicked 160,90 of 320x180")


@pytest.mark.parametrize(
    ("engine", "options", "expected_click"),
    [
        ("pygame", {}, "160,100 of 320x200"),
        ("pygame", {"resizable": True}, "640,400 of 1280x800"),
        ("pyglet", {}, "640,399 of 1280x800"),
    ],
)
def test_fullscreen_fills_desktop(open_polling_game, engine, options, expected_click):
    game = open_polling_game(engine, fullscreen=True, **options)
    game.run_xdotool("mousemove", "640", "400", "click", "1")
    game.read_until(f"Level clicked {expected_click}")


def test_interrupted_press_does_not_click_pygame_gui_button(open_polling_game):
    game = open_polling_game("pygame")
    game.run_xdotool("key", "g")
    game.read_until("Gui enter")
    game.run_xdotool("mousemove", "--window", game.id, "50", "50", "mousedown", "1")
    game.read_until("Gui button down")
    game.run_xdotool("mousemove", "--window", game.id, "200", "150", "key", "Escape")
    assert game.read_until("Pause enter") == ["Pause enter"]
    game.run_xdotool("mouseup", "1", "key", "s")
    assert game.read_until("Pause -s") == ["Pause -s"]
    game.run_xdotool("key", "Escape")
    game.read_until("Pause exit")
    game.run_xdotool("mousemove", "--window", game.id, "50", "50", "click", "1")
    assert game.read_until("Gui button clicked") == ["Gui button down", "Gui button clicked"]


@pytest.mark.parametrize("action", ["close_button", "alt_f4", "exit_button"])
def test_exit_with_attached_pygame_menu_runs_before_exit(open_polling_game, action):
    game = open_polling_game("pygame")
    game.run_xdotool("key", "m")
    position = game.read_until("Menu enter")[-2].split()[-2:]
    game.run_xdotool("key", "s")
    game.read_until("Menu -s")
    if action == "close_button":
        subprocess.run(["wmctrl", "-ic", game.id], env=game.env, check=True)
    elif action == "alt_f4":
        game.run_xdotool("key", "alt+F4")
    else:
        game.run_xdotool("mousemove", "--window", game.id, *position, "click", "1")
    assert game.process.wait(20) == 0
    assert game.read_lines()[-2:] == ["Menu saved", "Menu exit"]


@pytest.mark.parametrize("is_recording", [False, True])
def test_get_pressed_is_not_iterable_with_or_without_recording(
    open_polling_game, is_recording, tmp_path
):
    game = open_polling_game("pygame", record=str(tmp_path / "run.jsonl") if is_recording else None)
    game.run_xdotool("keydown", "i")
    try:
        game.read_until("Level Iterating over key states is not supported; 1 key at 12")
    finally:
        game.run_xdotool("keyup", "i")
