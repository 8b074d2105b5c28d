"""`explore` and `Game.fork` on a game whose state is in module globals."""

import pytest

from scenestack.testing import ContinueDiffers, explore

import global_game
from global_game import ForgetfulRoad, Gate, Road, create_stack_factory


@pytest.fixture(autouse=True)
def reset_globals(monkeypatch):
    monkeypatch.setattr(global_game, "hero", global_game.Hero())
    monkeypatch.setattr(global_game, "password", "")


def test_explore_reports_no_failure_for_saved_global():
    report = explore(create_stack_factory(Road), events=["right", "wait"], walks=5, length=30)
    assert report, str(report)


def test_explore_reports_global_that_load_does_not_restore():
    report = explore(create_stack_factory(ForgetfulRoad), events=["right"])
    assert report.failure.actions == ("game.press('right')", "game.fork()")


def test_explore_distinguishes_states_by_globals():
    report = explore(create_stack_factory(Gate), events="abcdefgh")
    assert report.failure.actions == tuple(f"game.press('{key}')" for key in "hbgacfde")


def test_explore_resets_globals_on_return():
    explore(create_stack_factory(Road), events=["right"], walks=1, length=5)
    assert global_game.hero.x == 0


def test_explore_resets_globals_for_each_start():
    def is_within_one_walk(stack):
        return global_game.hero.x <= 3

    options = {"walks": 20, "length": 3, "returns": False, "invariants": [is_within_one_walk]}
    assert explore(create_stack_factory(Road), events=["right"], **options)


def test_fork_leaves_original_globals_unchanged(play_scenes):
    game = play_scenes(create_stack_factory(Road))
    game.press("right")
    assert game.fork()
    game.press("right")
    assert global_game.hero.x == 2


def test_fork_starts_with_initial_globals(play_scenes):
    game = play_scenes(create_stack_factory(ForgetfulRoad))
    game.press("right")
    with pytest.raises(ContinueDiffers, match="ForgetfulRoad is 1, but 0 after a load"):
        game.fork()
