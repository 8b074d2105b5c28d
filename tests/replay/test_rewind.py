"""`replay.rewind`: where it ends, what it repeats, and what it leaves alone."""

import asyncio
import errno
import gc
import os
import random
import time
import uuid
from functools import partial
from types import SimpleNamespace

import pytest

from scenestack import Scene, SceneStack, replay, snapshot
from scenestack.driver import Driver
from scenestack.driver._rewind import history, rewinder
from scenestack.driver._rewind.checkpoints import DriverCheckpoint
from scenestack.effects import Fade
from scenestack.testing import Game

from harness import Keys

DT = 1 / 60


class Room(Scene):
    """Counts its updates. The key `r` rewinds one tick in each frame."""

    def on_enter(self):
        self.update_count, self.events, self.rolls = 0, [], []

    def handle(self, event):
        self.events.append(event)
        if callable(event):
            event(self)

    def update(self, dt):
        if self.input.held("r"):
            replay.rewind(self.stack, 1)
        self.update_count += 1
        self.rolls.append(random.random())


class Hall(Room): ...


class Cave(Room):
    async def before_enter(self):
        await self.sleep(5 * DT)


class CallableKeys(Keys):
    def role(self, event):
        return None if callable(event) else super().role(event)


@pytest.fixture
def start_game(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    games = []

    def start_game(scene=Room, **options):
        games.append(Game(scene, inputs=CallableKeys(), **{"rewind_seconds": 10, **options}))
        return games[-1]

    yield start_game
    for game in games:
        game.close()


def get_tick(stack):
    return round(stack.time / DT)


def run_frames(driver, frame_count):
    for _ in range(frame_count):
        driver.advance(DT)


# Where a rewind ends


@pytest.mark.parametrize("tick_count", [0, 1, 7, 59, 100])
def test_rewind_from_outside_undoes_exactly_tick_count_updates(start_game, tick_count):
    game = start_game()
    game.advance(100)
    assert replay.rewind(game.stack, tick_count).ok
    assert game.stack.top.update_count == get_tick(game.stack) == 100 - tick_count


def test_rewind_then_the_same_input_gives_the_same_random_numbers(start_game):
    game = start_game()
    game.advance(50)
    expected_rolls = [*game.stack.top.rolls]
    replay.rewind(game.stack, 23)
    game.advance(23)
    assert game.stack.top.rolls == expected_rolls


def test_rewind_stops_at_rewind_seconds_however_often_it_is_called(start_game):
    game = start_game(rewind_seconds=1)
    game.advance(300)
    results = [replay.rewind(game.stack, 50).ok for _ in range(3)]
    assert (results, get_tick(game.stack)) == ([True] * 3, 240)


def test_rewind_from_a_scene_takes_effect_when_the_frame_call_returns(start_game):
    game, observed = start_game(), []

    def request_rewind(scene):
        result = replay.rewind(scene.stack, 5)
        result.then(lambda final: observed.append((final.reason, scene.update_count)))
        observed.append((result.pending, scene.update_count))

    game.advance(20)
    game.send(request_rewind)
    assert observed == [(True, 20), ("rewind", 15)]


def test_rewind_from_a_callback_that_raises_is_cancelled(start_game):
    game = start_game()
    game.advance(20)
    with pytest.raises(ZeroDivisionError):
        game.send(lambda scene: (replay.rewind(scene.stack, 5), 1 / 0))
    game.advance()
    assert get_tick(game.stack) == 21


def test_held_rewind_key_runs_time_backwards_one_tick_per_frame_across_a_door(start_game):
    game = start_game()
    game.advance(20)
    game.send(lambda scene: scene.stack.go(Hall))
    game.advance(10)
    game.send("+r")
    observed = []
    for _ in range(20):
        game.advance()
        observed.append((get_tick(game.stack), *game.stack.ids))
    assert observed == [(tick, "Hall" if tick > 20 else "Room") for tick in range(29, 9, -1)]


@pytest.mark.parametrize(("door", "effect"), [(Cave, None), (Hall, Fade(0.1, hold=True))])
def test_held_rewind_key_passes_the_ticks_in_which_no_scene_is_updated(door, effect):
    with Driver(stack := SceneStack(), CallableKeys(), rewind_seconds=5, effect=effect) as driver:
        driver.start(Room)
        run_frames(driver, 30)
        driver.send(lambda scene: scene.stack.go(door))
        run_frames(driver, 20)
        assert stack.ids == [door.__name__]
        driver.send("+r")
        run_frames(driver, 25)
        assert (stack.ids, get_tick(stack) < 25) == (["Room"], True)


def test_held_rewind_key_rewinds_one_tick_in_a_slow_frame():
    with Driver(stack := SceneStack(), Keys(), rewind_seconds=5) as driver:
        driver.start(Room)
        run_frames(driver, 30)
        driver.send("+r")
        driver.advance(DT)
        driver.advance(5 * DT)
        assert get_tick(stack) == 28


def test_held_rewind_key_creates_checkpoints_that_shorten_the_resimulation(monkeypatch):
    class Slow(Room):
        transient_attributes = ("clock",)
        clock = SimpleNamespace(seconds=0.0)

        def update(self, dt):
            super().update(dt)
            self.clock.seconds += 1

    monkeypatch.setattr(rewinder, "perf_counter", lambda: Slow.clock.seconds)
    monkeypatch.setattr(history, "_MIN_CHECKPOINT_INTERVAL", 10)
    with Game(Slow, inputs=Keys(), rewind_seconds=10) as game:
        game.advance(200)
        game.press("+r", frames=150)
        assert game.stack.top.update_count == 50
    assert Slow.clock.seconds < 200 + 150 * 10


def test_held_rewind_key_stays_at_the_first_update(start_game):
    game = start_game()
    game.advance(3)
    game.press("+r", frames=10)
    assert game.stack.top.update_count == 1


def test_rewind_does_not_count_the_time_in_the_background(start_game):
    game = start_game(rewind_seconds=1)
    game.advance(30)
    game.background(frames=600)
    game.advance(10)
    replay.rewind(game.stack, 25)
    assert game.stack.top.update_count == 15


def test_rewind_keeps_a_request_that_the_program_made_between_frames(start_game):
    game = start_game()
    game.advance(10)
    game.stack.go(Hall)
    game.advance(10)
    replay.rewind(game.stack, 4)
    assert (game.stack.ids, game.stack.top.update_count) == (["Hall"], 6)


# Tasks and scene changes


async def play_cutscene(scene):
    for index in range(200):
        await scene.sleep(DT)
        scene.line_index = index


def start_cutscene(scene):
    scene.create_task(play_cutscene(scene))


def test_rewind_into_a_cutscene_task_continues_it_from_there(start_game):
    game, line_indices = start_game(), []
    game.advance(10)
    game.send(start_cutscene)
    for _ in range(100):
        game.advance()
        line_indices.append(game.stack.top.line_index)
    replay.rewind(game.stack, 40)
    game.advance(10)
    assert game.stack.top.line_index == line_indices[69]


def test_rewind_with_no_checkpoint_in_range_is_refused_and_names_the_task(start_game, caplog):
    game = start_game(rewind_seconds=0.5)
    game.send(start_cutscene)
    game.advance(150)
    results = [replay.rewind(game.stack, 10) for _ in range(2)]
    assert ({result.reason for result in results}, get_tick(game.stack)) == ({"empty"}, 150)
    assert "the task play_cutscene of Room" in str(results[0].error)
    assert caplog.messages == [str(results[0].error)]


def test_rewind_during_a_load_cancels_it(start_game):
    game = start_game()
    game.advance(10)
    game.send(lambda scene: scene.stack.go(Cave))
    game.advance(2)
    replay.rewind(game.stack, 5)
    assert (game.stack.ids, game.stack.busy, game.stack.top.update_count) == (["Room"], False, 7)


def test_rewind_ends_a_threaded_load_at_its_original_tick():
    delays = iter([0.02, 0])

    class Threaded(Room):
        async def before_enter(self):
            await asyncio.to_thread(time.sleep, next(delays))

        def on_enter(self):
            super().on_enter()
            start_cutscene(self)  # so that the last checkpoint is from before the load

    with Driver(stack := SceneStack(), CallableKeys(), rewind_seconds=1e6) as driver:
        driver.start(Room)
        run_frames(driver, 5)
        driver.send(lambda scene: scene.stack.go(Threaded))
        while stack.busy:
            driver.advance(DT)
        run_frames(driver, 10)
        expected_count = stack.top.update_count - 3
        replay.rewind(stack, 3)
        assert (stack.ids, stack.top.update_count) == (["Threaded"], expected_count)


def test_rewind_stops_after_a_change_that_cannot_be_undone_and_logs_once(start_game, caplog):
    game = start_game()
    game.send(lambda scene: setattr(scene, "file", scene.own(open("log", "w"))))  # noqa: SIM115
    game.advance(40)
    game.send(lambda scene: scene.stack.go(Hall))
    game.advance(20)
    game.press("+r", frames=30)
    assert (game.stack.ids, game.stack.top.update_count) == (["Hall"], 1)
    assert caplog.text.count("rewind() stops at a scene change: cannot restore") == 1


def test_rewind_past_the_close_dialog_lets_it_open_again(start_game):
    game = start_game(on_close=lambda stack: stack.ask(Hall))
    game.advance(10)
    game.driver.request_close()
    game.advance(5)
    replay.rewind(game.stack, 10)
    game.driver.request_close()
    assert game.stack.ids == ["Room", "Hall"]


def test_rewind_plays_past_an_exception_that_the_program_caught(start_game):
    game = start_game()
    game.advance(2)
    with pytest.raises(ZeroDivisionError):
        game.send(lambda scene: 1 / 0)
    game.advance(3)
    assert replay.rewind(game.stack, 1).ok
    assert (game.stack.top.update_count, len(game.stack.top.events)) == (4, 1)


def test_rewind_inside_an_event_loop_stops_after_a_load(caplog):
    async def run_game():
        stack = SceneStack()
        async with Driver(stack, CallableKeys(), rewind_seconds=5) as driver:
            driver.start(Cave)
            await stack.idle()
            run_frames(driver, 10)
            driver.send(lambda scene: scene.stack.go(Hall))
            run_frames(driver, 10)
            replay.rewind(stack, 15)
            return stack.ids

    assert asyncio.run(run_game()) == ["Hall"]
    assert "use run, not run_async" in caplog.text


# Input


def test_rewind_sends_a_release_and_a_press_for_the_keys_that_differ(start_game):
    game = start_game()
    game.send("+a", "+b")
    game.advance(10)
    game.send("-a", "+c")
    game.advance(10)
    replay.rewind(game.stack, 15)
    assert game.stack.top.events == ["+a", "+b", "-a", "+c"]
    assert [game.stack.top.input.held(key) for key in "abc"] == [False, True, True]


def test_rewind_on_a_key_press_happens_once_while_the_key_stays_down(start_game):
    class Undo(Room):
        def handle(self, event):
            if event == "+u":
                replay.rewind(self.stack, 10)

    game = start_game(Undo)
    game.advance(50)
    game.send("+u")
    game.advance(5)
    replay.rewind(game.stack, 1)
    assert get_tick(game.stack) == 44


def test_rewind_keeps_the_present_window_size(start_game):
    game = start_game()
    game.driver.resize((8, 6))
    game.advance(10)
    game.driver.resize((16, 12))
    game.advance(2)
    replay.rewind(game.stack, 5)
    assert game.stack.size == (16, 12)


# Files and values


def write_count(scene):
    snapshot.write_file("count", b"%d" % scene.update_count)


@pytest.mark.parametrize("tick_count", [1, 8])
def test_rewind_neither_repeats_nor_removes_a_write(start_game, tmp_path, tick_count):
    game = start_game()
    game.advance(3)
    game.send(write_count)
    game.advance(3)
    (tmp_path / "count").write_bytes(b"edited")
    replay.rewind(game.stack, tick_count)
    assert (tmp_path / "count").read_bytes() == b"edited"


def test_rewind_does_not_repeat_a_delete(start_game, tmp_path):
    game = start_game()
    game.send(lambda scene: snapshot.delete("count"))
    game.advance(3)
    (tmp_path / "count").write_bytes(b"new")
    replay.rewind(game.stack, 1)
    assert (tmp_path / "count").read_bytes() == b"new"


def test_rewind_across_scenes_that_autosave_writes_nothing(tmp_path):
    class Saving(Room):
        def on_enter(self):
            super().on_enter()
            snapshot.write_file(tmp_path / "entered", b"")
            start_cutscene(self) if type(self) is not Saving else None

        async def before_exit(self):
            await snapshot.save_async(self.stack, tmp_path / "save.json")

    class SecondSaving(Saving): ...

    with Driver(stack := SceneStack(), CallableKeys(), rewind_seconds=1e6) as driver:
        driver.start(Saving)
        run_frames(driver, 5)
        driver.send(lambda scene: scene.stack.go(SecondSaving))
        while stack.busy:
            driver.advance(DT)
        run_frames(driver, 5)
        for path in tmp_path.iterdir():
            path.unlink()
        ids = [stack.ids for count in (1, 1_000_000) if replay.rewind(stack, count)]
        assert (ids, list(tmp_path.iterdir())) == ([["SecondSaving"], ["Saving"]], [])


def test_rewind_lets_a_running_exit_task_finish_its_save(start_game, tmp_path):
    class Saving(Room):
        async def before_exit(self):
            await self.sleep(1)
            write_count(self)

    game = start_game(Saving)
    game.advance(10)
    game.send(lambda scene: scene.stack.go(Hall))
    game.advance(2)
    replay.rewind(game.stack, 6)
    assert ((tmp_path / "count").read_bytes(), game.stack.top.update_count) == (b"10", 6)


def test_rewind_does_not_save_for_a_save_key_that_is_still_down(start_game, tmp_path):
    class QuickSave(Room):
        def handle(self, event):
            write_count(self)

    game = start_game(QuickSave)
    game.advance(10)
    game.send("+s")
    replay.rewind(game.stack, 5)
    assert (tmp_path / "count").read_bytes() == b"10"


@pytest.mark.parametrize(("frame_count", "expected_data"), [(20, b"edited"), (11, b"9")])
def test_held_rewind_key_repeats_a_timer_save_only_if_play_resumes_before_it(
    start_game, tmp_path, frame_count, expected_data
):
    game = start_game()
    game.send(lambda scene: scene.call_later(10 * DT, partial(write_count, scene)))
    game.advance(20)
    (tmp_path / "count").write_bytes(b"edited")
    game.press("+r", frames=frame_count)
    game.advance(2)
    assert (tmp_path / "count").read_bytes() == expected_data


def test_write_in_the_update_that_asks_for_one_rewind_reaches_the_disk(start_game, tmp_path):
    class Trap(Room):
        def update(self, dt):
            super().update(dt)
            if self.update_count == 10:
                replay.rewind(self.stack, 5)
                write_count(self)

    start_game(Trap).advance(10)
    assert (tmp_path / "count").read_bytes() == b"10"


def test_write_after_a_rewind_reaches_the_disk(start_game, tmp_path):
    game = start_game()
    game.advance(5)
    game.send(write_count)
    game.advance(1)
    replay.rewind(game.stack, 4)
    game.send(write_count)
    assert (tmp_path / "count").read_bytes() == b"2"


def test_resimulated_read_gets_its_original_result(start_game, tmp_path):
    game = start_game()
    (tmp_path / "count").write_bytes(b"old")
    game.send(lambda scene: setattr(scene, "data", snapshot.read_file("count")))
    game.advance(3)
    (tmp_path / "count").write_bytes(b"new")
    assert snapshot.read_file("count") == b"new"
    replay.rewind(game.stack, 1)
    assert game.stack.top.data == b"old"


def test_resimulated_write_fails_as_it_did(start_game, monkeypatch):
    def fail_replace(*args):
        raise OSError(errno.ENOSPC, "No space left")

    def try_write(scene):
        with pytest.raises(snapshot.SnapshotError) as caught:
            write_count(scene)
        scene.message = str(caught.value)

    game = start_game()
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", fail_replace)
        game.send(try_write)
    game.advance(3)
    replay.rewind(game.stack, 1)
    assert game.stack.top.message == "cannot save count: No space left"


def test_record_value_returns_the_original_value_in_a_rewind_and_a_new_one_after_it(start_game):
    def create_id(scene):
        scene.id = replay.record_value(scene.stack, uuid.uuid4)

    game = start_game()
    game.advance(2)
    game.send(create_id)
    game.advance(3)
    original_id = game.stack.top.id
    replay.rewind(game.stack, 1)
    assert game.stack.top.id == original_id
    replay.rewind(game.stack, 3)
    game.send(create_id)
    assert game.stack.top.id != original_id


def test_record_value_with_no_driver_calls_the_function():
    assert replay.record_value(SceneStack(), lambda: 7) == 7


def test_is_resimulating_is_true_only_inside_a_rewind(start_game):
    class Observer(Room):
        transient_attributes = ("flags",)

        def update(self, dt):
            self.flags.append(replay.is_resimulating(self.stack))

    game = start_game(Observer)
    game.stack.top.flags = flags = []
    game.advance(3)
    replay.rewind(game.stack, 1)
    game.advance()
    assert flags == [False] * 3 + [True] * 2 + [False]


# Limits and errors


def test_checkpoints_are_bounded_by_rewind_seconds(start_game):
    game = start_game(rewind_seconds=1)
    game.advance(1_200)
    gc.collect()
    assert 0 < sum(type(value) is DriverCheckpoint for value in gc.get_objects()) <= 12


def test_rewind_without_rewind_seconds_raises(start_game):
    with pytest.raises(RuntimeError, match=r"run\(Title, rewind_seconds=10\)"):
        replay.rewind(start_game(rewind_seconds=None).stack, 1)


@pytest.mark.parametrize(("tick_count", "cls"), [(-1, ValueError), (1.5, TypeError)])
def test_rewind_rejects_an_invalid_tick_count(start_game, tick_count, cls):
    with pytest.raises(cls, match=f"tick_count must be .*, got {tick_count}"):
        replay.rewind(start_game().stack, tick_count)


@pytest.mark.parametrize("seconds", [0, -1, float("inf"), float("nan"), "10"])
def test_driver_rejects_invalid_rewind_seconds(seconds):
    with pytest.raises(ValueError, match=f"rewind_seconds must be .*, got {seconds!r}"):
        Driver(SceneStack(), rewind_seconds=seconds)


# Pausing in the past


def test_step_forward_repeats_the_input_that_step_back_undid(start_game):
    game = start_game()
    game.advance(20)
    game.press("+a", frames=5)
    game.advance(20)
    room, rewinder = game.stack.top, game.driver.rewinder
    expected = [*room.events], [*room.rolls]
    rewinder.step_back(15)
    rewinder.step_back(15)
    assert (room.events, room.update_count) == ([], 15)
    step_count = len(list(iter(rewinder.step_forward, False)))
    assert (step_count, (room.events, room.rolls)) == (30, expected)


def test_live_update_after_step_back_discards_the_future(start_game):
    game = start_game()
    game.advance(20)
    game.driver.rewinder.step_back(10)
    game.advance()
    assert (game.driver.rewinder.step_forward(), get_tick(game.stack)) == (False, 11)


def test_retry_failed_operation_gives_the_state_of_a_run_with_no_error(start_game, tmp_path):
    class Faulty(Room):
        transient_attributes = ("divisor",)

        def update(self, dt):
            super().update(dt)
            if self.update_count == 30:
                self.quotient = 1 / self.divisor
                write_count(self)

    game = start_game(Faulty)
    room = game.stack.top
    room.divisor = 0
    game.advance(29)
    game.send("+a")
    with pytest.raises(ZeroDivisionError):
        game.advance()
    with pytest.raises(ZeroDivisionError):
        game.driver.rewinder.retry_failed_operation()
    room.divisor = 2
    assert game.driver.rewinder.retry_failed_operation().ok
    assert (room.update_count, room.events, room.quotient) == (30, ["+a"], 0.5)
    assert (tmp_path / "count").read_bytes() == b"30"
