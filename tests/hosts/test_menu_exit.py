"""pygame-menu's exit paths call `os._exit`, so each test runs its game in a subprocess."""

from pathlib import Path

import pytest

from support import run_python

SCENARIOS = [
    "close_button",
    "alt_f4",
    "alt_f4_without_quit_event",
    "exit_button",
    "submenu_exit_button",
    "submenu_close_button",
    "onclose_exit",
]


def run_menu_game(*arguments):
    process = run_python(Path(__file__).with_name("menu_game.py"), *arguments, timeout=60)
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_exit_with_attached_menu_runs_before_exit(scenario):
    assert run_menu_game(scenario) == ["saved"]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_exit_declined_by_on_close_asks_once_and_keeps_menu_enabled(scenario):
    assert run_menu_game(scenario, "--decline") == ["on_close", "menu enabled: True", "saved"]


@pytest.mark.parametrize("scenario", ["close_button", "alt_f4"])
def test_window_close_with_menu_updated_by_scene_runs_before_exit(scenario):
    assert run_menu_game(scenario, "--detached") == ["saved"]


def test_windowclose_without_quit_event_keeps_game_running():
    assert run_menu_game("close_second_window") == ["menu enabled: True", "saved"]


def test_replay_of_declined_exit_button_matches_recording(tmp_path):
    arguments, path = ("exit_button", "--decline"), tmp_path / "recording.jsonl"
    recorded_output = run_menu_game(*arguments, "--record", path)
    assert recorded_output == ["on_close", "menu enabled: True", "saved"]
    assert run_menu_game(*arguments, "--replay", path) == recorded_output
