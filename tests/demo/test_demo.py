import json
import os
import shutil

import pygame
import pytest

from scenestack.demo import game, launch
from scenestack.demo.app import App
from scenestack.demo.scenes import Level, Outcome, Pause, Title
from scenestack.hosts.pygame import PygameInputs

from fault_injection import DEMO, FAULTS, copy_demo_with_fault, explore_demo
from support import ROOT, get_headless_environment, run_python

R_PRESS = pygame.event.Event(pygame.KEYDOWN, key=pygame.K_r)


def run_demo(*args, home):
    env = {**get_headless_environment(), "HOME": str(home), "XDG_DATA_HOME": str(home)}
    return run_python("-m", "scenestack", "demo", *args, env=env)


def test_autoplay_saves_distinct_screenshots_and_writes_no_user_data(tmp_path):
    (home := tmp_path / "home").mkdir()
    process = run_demo("--autoplay", "--screenshots", tmp_path / "shots", home=home)
    assert (process.returncode, process.stderr, os.listdir(home)) == (0, "", [])
    screenshots = [path.read_bytes() for path in (tmp_path / "shots").iterdir()]
    assert len(screenshots) == len(set(screenshots)) == 17


def test_autoplay_exits_with_1_if_scene_is_unvisited(tmp_path):
    demo_directory, _ = copy_demo_with_fault(
        tmp_path, "class Pause(", "class Credits(Menu): ...\n\n\nclass Pause("
    )
    code = f"from {demo_directory.name}.launch import *; sys.exit(run_autoplay(None, None))"
    process = run_python("-c", code, cwd=tmp_path)
    assert (process.returncode, process.stderr) == (1, "autoplay: never reached Credits\n")


def test_demo_without_display_prints_notice_and_exits_with_0(tmp_path):
    process = run_demo(home=tmp_path)
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout.startswith("There is no display")


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    assert run_demo("--autoplay", "--record", home / "run.jsonl", home=home).returncode == 0
    return home / "run.jsonl"


def test_replay_of_autoplay_recording_matches(recording, tmp_path):
    assert run_demo("--replay", recording, home=tmp_path).stdout.endswith("as the recording.\n")


def test_replay_of_edited_recording_reports_divergence(recording, tmp_path):
    edited = tmp_path / "edited.jsonl"
    edited.write_text(recording.read_text().replace("Pause:enter", "Shop:enter", 1))
    process = run_demo("--replay", edited, home=tmp_path)
    assert process.returncode == 1
    assert process.stderr.endswith("the recording has Shop:enter, the replay Pause:enter\n")


def test_replay_writes_no_save_file(tmp_path):
    recording = str(tmp_path / "run.jsonl")
    launch.play_through(game.make_stack(tmp_path / "first"), record=recording)
    game.run_game(tmp_path / "second", replay=recording, window=False)
    assert not (tmp_path / "second").exists()
    assert list(json.loads((tmp_path / "first/progress.json").read_text())["best"]) == ["1"]


def continue_game(directory, play_scenes):
    second_game = play_scenes(game.make_stack(directory))
    second_game.stack.push(Title)
    second_game.stack.top.continue_game()
    second_game.finish_task()
    second_game.advance()
    return second_game


def test_continue_loads_latest_slot_without_open_menus(tmp_path, play_scenes):
    first_game = play_scenes(game.make_stack(tmp_path))
    first_game.stack.push(Level, 1)
    first_game.finish_task()
    App(tmp_path).saves.save(first_game.stack, "Slot 1")
    first_game.advance(seconds=2)
    first_game.stack.push(Pause)
    game.confirm_quit(first_game.stack)
    first_game.quit()
    second_game = continue_game(tmp_path, play_scenes)
    second_game.expect(Level)
    assert (second_game.stack.top.phases.ids, second_game.stack.top.hunt.time > 0.5) == (
        ["Play"],
        True,
    )


def test_continue_loads_legacy_save_file(tmp_path, play_scenes):
    shutil.copy(ROOT / "tests/data/demo-run-1.json", tmp_path / "run.json")
    second_game = continue_game(tmp_path, play_scenes)
    second_game.expect(Level, Pause)
    assert second_game.stack.get(Level).hunt.time == pytest.approx(1)
    second_game.quit()
    assert [slot.name for slot in App(tmp_path).saves.list()] == ["Autosave"]


def test_app_backs_up_corrupt_progress_file(tmp_path):
    (tmp_path / "progress.json").write_text('{"best": {"1": 3')
    assert "progress.damaged" in App(tmp_path).startup_error
    assert (tmp_path / "progress.damaged").read_text() == '{"best": {"1": 3'


def test_explore_reports_no_failure_in_demo():
    pygame.font.init()
    report = explore_demo(DEMO, walks=15, target=pygame.Surface((96, 54)))
    assert report, str(report)


@pytest.mark.parametrize("fault", FAULTS)
def test_explore_finds_and_shrinks_injected_fault(tmp_path, fault):
    demo_directory, _ = copy_demo_with_fault(tmp_path, *FAULTS[fault])
    report = explore_demo(demo_directory, walks=1_000, seconds=600)
    assert report.failure is not None
    assert len(report.failure.actions) <= 10, str(report)


@pytest.fixture
def level_game(tmp_path, play_scenes):
    """A game with the demo's options, 3 s into the first level."""
    level_game = play_scenes(game.make_stack(tmp_path), inputs=PygameInputs(), **game.OPTIONS)
    level_game.stack.push(Level, 1)
    level_game.finish_task()
    level_game.advance(seconds=3)
    return level_game


def test_held_r_key_rewinds_level_by_one_tick_per_frame(level_game, caplog):
    hunt = level_game.stack.top.hunt
    start_time = hunt.time
    level_game.press(R_PRESS, frames=30)
    assert (hunt.time, caplog.messages) == (pytest.approx(start_time - 0.5), [])


def test_held_r_key_undoes_lost_level(level_game):
    hunt = level_game.stack.top.hunt
    hunt.lives = 1
    while not level_game.stack.busy:
        hunt.position = hunt.get_bat_positions(hunt.time)[0]
        level_game.advance()
    level_game.finish_task()
    level_game.advance(seconds=1)
    level_game.expect(Outcome)
    level_game.press(R_PRESS, frames=110)
    level_game.expect(Level)
    assert (level_game.stack.top.phases.ids, hunt.is_over) == (["Play"], False)
