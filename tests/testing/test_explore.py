"""`explore` on a game that has depth, saves and polled keys."""

import random
from types import SimpleNamespace

import pygame
import pytest
from pygame.event import Event

from scenestack import Scene, snapshot
from scenestack.testing import ContinueDiffers, explore

from global_game import create_stack_factory
from tile_world import DIRECTIONS, EVENTS, KeyInputs, create_world, generate_map


def explore_world(omission=None, **options):
    return explore(
        create_world(2, omission), events=EVENTS, inputs=KeyInputs(), seconds=600, **options
    )


def create_room_factory(omission, feature):
    """Return a `make_stack` that starts in the first room with `feature`, on its tile if any."""
    index, plan = next(item for item in enumerate(generate_map(2)) if getattr(item[1], feature))
    position = () if feature == "floods" else getattr(plan, feature)[0]
    make_world = create_world(2, omission)

    def make_stack():
        stack = make_world()
        stack.context.coins = 2
        stack.replace(f"Room{index}", *position)
        return stack

    return make_stack


# benchmarks/exploring.py measures the search depth, and the time to find each omission.
def test_explore_reports_no_failure_for_complete_saves():
    report = explore_world(walks=10, length=40)
    assert (report.failure, report.walks) == (None, 10)


@pytest.mark.parametrize("omission", ["a position", "an opened chest"])
def test_explore_reports_omitted_state_with_a_reproducing_test(omission, play_scenes, monkeypatch):
    monkeypatch.setattr("scenestack.testing._shrinking._MAX_COST", 20_000)
    make_stack = create_room_factory(omission, "chest")
    report = explore(make_stack, events=EVENTS, inputs=KeyInputs(), seconds=600)
    assert isinstance(report.failure.error, ContinueDiffers)
    exec(report.failure.test, namespace := {"make_stack": make_stack, "KeyInputs": KeyInputs})
    with pytest.raises(ContinueDiffers, match="after a load"):
        namespace["test_found_by_explore"](play_scenes)


@pytest.mark.parametrize(
    ("omission", "feature"),
    [("the context's coins", "guard"), ("an open question", "guard"), ("a timer", "floods")],
)
def test_fork_raises_continue_differs_for_omitted_state(omission, feature, play_scenes):
    game = play_scenes(create_room_factory(omission, feature), inputs=KeyInputs())
    game.press("+use")
    game.advance(seconds=1)
    game.fork()
    with pytest.raises(ContinueDiffers, match="after a load"):
        for event in ("+use", "+up", "+use"):
            game.press(event)
        game.advance(seconds=2.5)  # past the flood timer of 3 s, unless the load restarted it


def test_explore_ignores_omitted_state_if_check_continue_is_false():
    assert explore_world("a position", walks=5, check_continue=False)


def test_explore_distinguishes_states_without_save_state():
    class Safe(Scene):
        def on_enter(self):
            self.prefix = ""

        def handle(self, event):
            typed = self.prefix + event
            self.prefix = typed if "hbgacfde".startswith(typed) else ""
            assert len(self.prefix) < 8, "open"

    assert explore(create_stack_factory(Safe), events="abcdefgh", walks=30, returns=False)
    report = explore(create_stack_factory(Safe), events="abcdefgh", walks=300)
    assert report.failure.actions == tuple(f"game.press('{key}')" for key in "hbgacfde")


def test_explore_reaches_scenes_and_snapshots_in_starts():
    saved = create_world(2)()
    saved.replace("Room20")
    report = explore_world(walks=12, length=1, returns=False, starts=["Room19"])
    assert ("Room19" in report.unreached, "Room20" in report.unreached) == (False, True)
    report = explore_world(walks=12, length=1, returns=False, starts=[snapshot.to_bytes(saved)])
    assert "Room20" not in report.unreached


def test_explore_finds_error_behind_polled_key():
    class Polling(Scene):
        def update(self, dt):
            assert not pygame.key.get_pressed()[pygame.K_x], "the bug"

    events = {"x": Event(pygame.KEYDOWN, key=pygame.K_x)}
    pygame.display.init()
    report = explore(create_stack_factory(Polling), events=events)
    assert "inputs=PygameInputs()" in report.failure.test
    assert "the bug" in str(report.failure.error)


@pytest.mark.parametrize("write_files", [False, True])
def test_explore_writes_saves_only_if_write_files_is_true(tmp_path, write_files):
    class Saving(Scene):
        def handle(self, event):
            snapshot.save(self.stack, tmp_path / "save.json")
            assert snapshot.exists(tmp_path / "save.json")

    options = {"write_files": True} if write_files else {}
    assert explore(create_stack_factory(Saving), events="s", walks=1, length=5, **options)
    assert (tmp_path / "save.json").exists() is write_files


def test_game_isolates_platform_slots_in_memory(play_scenes, monkeypatch, tmp_path):
    monkeypatch.setattr("platformdirs.user_data_path", lambda *_, **__: tmp_path)
    slots = snapshot.Slots("a-game")
    slots.save(create_stack_factory(Scene)(), "real")
    game = play_scenes(Scene)
    slots.save(game.stack, "tested")
    slots.delete("real")
    assert [slot.name for slot in slots.list()] == ["tested"]
    game.close()
    assert [slot.name for slot in slots.list()] == ["real"]


def test_explore_sends_events_to_layers():
    class Hud(Scene):
        def handle(self, event):
            raise KeyError(event)

    report = explore(create_stack_factory(Scene), events="a", layers=[Hud])
    assert isinstance(report.failure.error, KeyError)
    assert "layers=layers" in report.failure.test


def test_explore_finds_exit_of_large_room_despite_clock_and_moving_character():
    class Outside(Scene):
        pass

    class Hall(Scene):
        def on_enter(self):
            self.hero, self.guard = SimpleNamespace(x=0, y=0), SimpleNamespace(x=0)
            self.seconds = 0

        def update(self, dt):
            self.seconds += dt
            self.guard.x += random.choice((-1, 1))

        def handle(self, event):
            dx, dy = DIRECTIONS[event]
            if (self.hero.x + dx, self.hero.y + dy) == (30, 21):
                self.stack.replace(Outside)
            self.hero.x = min(29, max(0, self.hero.x + dx))
            self.hero.y = min(29, max(0, self.hero.y + dy))

    report = explore(create_stack_factory(Hall), events=list(DIRECTIONS), walks=20)
    assert report.reached == ("Hall", "Outside")


def test_explore_passes_locked_door_after_collecting_its_key():
    assert "Room4" in explore_world(walks=60, check_continue=False).reached


class Walker(Scene):
    save_attributes = True

    def on_enter(self):
        self.distance, self.speed = 0, 1

    def handle(self, event):
        self.speed += event == "faster"
        self.distance += self.speed


class WalkerWithTransientSpeed(Walker):
    transient_attributes = ("speed",)


def test_explore_reports_no_failure_for_saved_attributes():
    report = explore(create_stack_factory(Walker), events=["faster", "steer"], walks=3, length=20)
    assert report, str(report)


def test_fork_raises_continue_differs_for_transient_attribute_that_matters(play_scenes):
    game = play_scenes(create_stack_factory(WalkerWithTransientSpeed))
    game.press("faster")
    assert game.fork()
    with pytest.raises(ContinueDiffers, match=r"distance is .*4.*, but .*3.* after a load"):
        game.press("steer")
