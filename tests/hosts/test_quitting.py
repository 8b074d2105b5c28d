"""Each exit method, in a subprocess with a real window."""

import ctypes
import os
import sys
from pathlib import Path

import pytest

from support import run_python

windows_only = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs an X11 window")
parametrize_all_engines = pytest.mark.parametrize(
    "engine", ["pygame", "pygame-async", "pyglet", "arcade"]
)
parametrize_gl_engines = pytest.mark.parametrize("engine", ["pyglet", "arcade"])
parametrize_cocoa_loops = pytest.mark.parametrize("cocoa_loop", ["mac", "mac-m1"])


@pytest.fixture
def env(request):
    if sys.platform == "linux":
        return request.getfixturevalue("desktop")
    if sys.platform == "win32":  # or else a game starts Wine's desktop, which keeps its pipes open
        ctypes.WinDLL("user32").GetDesktopWindow()
    return {name: value for name, value in os.environ.items() if name != "SDL_VIDEODRIVER"}


@pytest.fixture
def run_game(env):
    def run_game(*arguments):
        process = run_python(
            Path(__file__).with_name("quitting_game.py"), *arguments, env=env, timeout=30
        )
        if "ordinal 108" in process.stderr:
            pytest.skip("arcade needs more of XInput than Wine has")
        assert "Exception ignored" not in process.stderr, process.stderr
        print(process.stderr)
        return process.stdout.splitlines()

    return run_game


@parametrize_gl_engines
def test_window_close_by_scene_saves(run_game, engine):
    assert run_game(engine, "close-window") == ["saved"]


@parametrize_gl_engines
@pytest.mark.parametrize("exit_method", ["close-button", "exit"])
def test_failed_save_raises_and_closes_window(run_game, engine, exit_method):
    assert run_game(engine, exit_method, "fails") == ["raised OSError with 0 windows"]


@windows_only
@parametrize_all_engines
def test_logoff_waits_for_save_without_calling_on_close(run_game, engine):
    assert run_game(engine, "logoff", "asks") == ["agreed", "saved"]


@windows_only
def test_cancelled_logoff_keeps_game_running(run_game):
    assert run_game("pygame", "cancelled-logoff") == ["plays on", "saved"]


@windows_only
@pytest.mark.parametrize("engine", ["pygame", "pyglet"])
@pytest.mark.parametrize("exit_method", ["SIGBREAK", "close-console"])
def test_ctrl_break_and_console_close_save(run_game, engine, exit_method):
    assert run_game(engine, exit_method, "asks") == ["saved"]


@windows_only
@pytest.mark.parametrize("arguments", [["pyglet"], ["arcade"], ["attached", "bare"]], ids=" ".join)
def test_error_in_window_procedure_is_raised(run_game, arguments):
    assert run_game(arguments[0], "crash-in-handle", *arguments[1:]) == [
        "raised KeyError with 0 windows"
    ]


@windows_only
@parametrize_gl_engines
def test_close_while_minimised_restores_window(run_game, engine):
    lines = run_game(engine, "minimised", "asks")
    assert lines == ["minimised True", "asked", "minimised False", "saved"]


@linux_only
@parametrize_cocoa_loops
@parametrize_gl_engines
def test_cmd_q_calls_on_close_and_waits_for_save(run_game, engine, cocoa_loop):
    assert run_game(engine, "cmd-q", "asks", cocoa_loop) == ["asked", "asked", "saved"]


@linux_only
@parametrize_cocoa_loops
@pytest.mark.parametrize(
    ("arguments", "expected_lines"),
    [
        ("pyglet SIGTERM", ["saved"]),
        ("arcade SIGTERM", ["saved"]),
        ("pyglet SIGINT", ["saved", "raised KeyboardInterrupt with 0 windows"]),
        ("arcade SIGINT", ["saved", "raised KeyboardInterrupt with 0 windows"]),
        ("pyglet exit", ["saved"]),
        ("pyglet exit fails", ["raised OSError with 0 windows"]),
        ("pyglet close-button fails", ["raised OSError with 0 windows"]),
        ("pyglet crash-in-update", ["raised KeyError with 0 windows"]),
        ("arcade crash-in-handle", ["raised KeyError with 0 windows"]),
    ],
)
def test_cocoa_loop_saves_or_raises_as_other_loops_do(
    run_game, cocoa_loop, arguments, expected_lines
):
    assert run_game(*arguments.split(), cocoa_loop) == expected_lines
