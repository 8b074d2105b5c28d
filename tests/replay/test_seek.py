"""`Player.seek`, `take_over` and `strict`, and the recordings that they work on."""

import dataclasses
import gc
import json
import math
import random
import uuid
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo, available_timezones

import pytest

from scenestack import Scene, SceneStack, replay, snapshot
from scenestack.driver._rewind.checkpoints import DriverCheckpoint
from scenestack.replay import Diverged, Player, Recorder, RecordingError

from harness import Keys

DT = 1 / 60
ZONE_NAMES = available_timezones() & {"Europe/Paris"}  # Windows has none by default.


@dataclasses.dataclass
class Hero:
    x: float = 0.0
    items: list[str] = dataclasses.field(default_factory=list)


class Room(Scene):
    transient_attributes = ("speed",)
    speed = 1

    def on_enter(self):
        self.hero, self.update_count = Hero(), 0

    def handle(self, event):
        match event:
            case "door":
                self.stack.go(Hall)
            case "trap":
                self.stack.go(Trap)
            case "save":
                snapshot.write_file("save", b"%d" % self.update_count)
            case "load":
                self.hero.items.append(snapshot.read_file("save").decode())
            case "bomb":
                self.call_later(2 * DT, lambda: 1 / 0)
            case "undo":
                replay.rewind(self.stack, 10)
            case _:
                self.hero.items.append(event)

    def update(self, dt):
        self.update_count += 1
        self.hero.x += self.speed * random.random()

    def save_state(self):
        return self.hero

    def load_state(self, hero: Hero):
        self.hero = hero


class Hall(Room): ...


class Trap(Room):
    def on_enter(self):
        raise KeyError("no map")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record_run(events_by_tick, tick_count=300, scene=Room, caught=(), **options):
    """Return the hero's `x` after each number of ticks."""
    positions = [0.0]
    with Recorder(stack := SceneStack(), "run.jsonl", Keys(), **options) as recorder:
        recorder.start(scene)
        for tick in range(tick_count):
            with suppress(*caught):
                recorder.send_all(events_by_tick.get(tick, "").split())
            with suppress(*caught):
                recorder.step(DT)
            positions.append(stack.top.hero.x)
    return positions


@contextmanager
def open_player(scene=Room, **options):
    with Player(SceneStack(), "run.jsonl", Keys(), **options) as player:
        player.start(scene)
        yield player


# Seeking


def test_seek_reaches_each_tick_in_any_order_across_a_scene_change():
    positions, ticks = record_run({100: "door"}), [250, 3, 101, 100, 0, 300, 299, 150]
    with open_player() as player:
        observed = [(player.seek(x), player.tick, player.stack.top.hero.x)[1:] for x in ticks]
    assert observed == [(tick, positions[tick]) for tick in ticks]


@pytest.mark.parametrize(("tick", "expected"), [(-1, 299), (-1_000, 0), (1_000, 300)])
def test_seek_counts_a_negative_tick_from_the_end_and_stops_at_either_end(tick, expected):
    record_run({})
    with open_player() as player:
        player.seek(tick)
        assert player.tick == expected


def test_seek_after_play_starts_from_a_nearby_checkpoint():
    class Counting(Room):
        transient_attributes = ("calls",)
        calls = []

        def update(self, dt):
            super().update(dt)
            self.calls.append(replay.is_resimulating(self.stack))

    record_run({}, tick_count=6_000, scene=Counting)
    with open_player(Counting) as player:
        player.play()
        Counting.calls.clear()
        player.seek(5_000)
        gc.collect()
        checkpoint_count = sum(type(x) is DriverCheckpoint for x in gc.get_objects())
    assert (set(Counting.calls), len(Counting.calls) <= 61) == ({True}, True)
    assert 90 < checkpoint_count <= 100


def test_seek_after_the_recorded_crash_returns_to_the_tick_before_it():
    with pytest.raises(ZeroDivisionError):
        record_run({50: "bomb"})
    with open_player() as player:
        with pytest.raises(ZeroDivisionError):
            player.play()
        player.seek(-1)
        assert player.stack.top.update_count == 51
        with pytest.raises(ZeroDivisionError):
            player.step(DT)


def test_seek_backwards_undoes_writes_and_repeats_reads():
    record_run({40: "save", 50: "load", 60: "save", 70: "load"})
    with open_player() as player:
        player.play()
        player.seek(45)
        files = [*player.disk.files.values()]
        player.play()
        assert (b"40" in files, player.stack.top.hero.items) == (True, ["40", "60"])


def test_seek_backwards_enters_a_scene_that_reads_a_file():
    class Reading(Room):
        def on_enter(self):
            super().on_enter()
            self.data = snapshot.read_file("save")

    snapshot.write_file("save", b"7")
    record_run({100: "door"}, scene=Reading)
    with open_player(Reading) as player:
        player.play()
        player.seek(50)
        assert player.stack.top.data == b"7"


def test_seek_backwards_with_no_checkpoint_raises_and_names_the_task():
    class Looping(Room):
        def on_enter(self):
            super().on_enter()
            self.create_task(self.sleep(1e6))

    record_run({}, scene=Looping)
    with open_player(Looping) as player:
        player.seek(100)
        with pytest.raises(
            snapshot.SnapshotError, match=r"before tick 50 .* the task .* of Looping"
        ):
            player.seek(50)
        assert player.tick == 100


# Taking over


def test_take_over_accepts_live_input_and_releases_the_recorded_keys():
    record_run({10: "+a", 200: "-a"})
    with open_player() as player:
        player.seek(100)
        player.take_over()
        player.send("+b")
        for _ in range(400):
            player.step(DT)
        room = player.stack.top
        assert (room.hero.items, room.update_count) == (["+a", "-a", "+b"], 500)


def test_take_over_leaves_the_real_saves_alone(tmp_path):
    snapshot.write_file("save", b"player")
    record_run({10: "load"})
    snapshot.write_file("save", b"developer")
    with open_player() as player:
        player.seek(20)
        player.take_over()
        player.send_all(["load", "save", "load"])
        assert player.stack.top.hero.items == ["player", "player", "20"]
    assert (tmp_path / "save").read_bytes() == b"developer"


def test_take_over_keeps_rewind_working():
    record_run({}, rewind_seconds=5)
    with open_player() as player:
        player.seek(20)
        player.take_over()
        for _ in range(30):
            player.step(DT)
        player.send("undo")
        assert player.stack.top.update_count == 40


def test_seek_after_take_over_raises():
    record_run({})
    with open_player() as player:
        player.take_over()
        with pytest.raises(RuntimeError, match=r"seek\(\) after take_over\(\)"):
            player.seek(0)


# Differences


def test_diverged_names_the_field_that_differs(monkeypatch):
    record_run({0: "sword"})
    monkeypatch.setattr(Room, "speed", 2)
    with pytest.raises(Diverged) as caught, open_player() as player:
        player.play()
    assert caught.value.fields == ["Room.x"]
    assert str(caught.value).endswith("differs in the state of Room (Room.x)")


def test_diverged_names_a_nested_field(monkeypatch):
    record_run({0: "sword shield"})
    monkeypatch.setattr(Room, "handle", lambda self, x: self.hero.items.append(x.strip("d")))
    with pytest.raises(Diverged) as caught, open_player() as player:
        player.play()
    assert caught.value.fields == ["Room.items[0]", "Room.items[1]"]


def test_diverged_names_the_attribute_of_a_scene_with_save_attributes(monkeypatch):
    class Plain(Scene):
        save_attributes = True
        speed = 1

        def on_enter(self):
            self.hero, self.enemies = Hero(), [Hero(), Hero()]

        def update(self, dt):
            self.enemies[1].x += self.speed

    record_run({}, scene=Plain)
    monkeypatch.setattr(Plain, "speed", 2)
    with pytest.raises(Diverged) as caught, open_player(Plain) as player:
        player.play()
    assert caught.value.fields == ["Plain.enemies[1].x"]


class Cave(Scene):
    save_attributes = True

    def on_enter(self):
        self.hero = Hero()

    def handle(self, event):
        (snapshot.save if event == "save" else snapshot.load)(self.stack, "cave.json")

    def update(self, dt):
        self.hero.x += random.random()


def test_play_repeats_a_load_of_saved_attributes_without_the_file(tmp_path):
    record_run({40: "save"}, scene=Cave)
    positions = record_run({100: "load"}, scene=Cave)
    (tmp_path / "cave.json").unlink()
    with open_player(Cave) as player:
        player.play()
        assert player.stack.top.hero.x == positions[-1]
    assert positions[101] < positions[100]


def test_player_that_is_not_strict_logs_the_first_difference_and_plays_on(monkeypatch, caplog):
    record_run({100: "door", 200: "sword"})
    monkeypatch.setattr(Room, "speed", 2)
    with open_player(strict=False) as player:
        player.play()
        assert (player.stack.ids, player.stack.top.hero.items) == (["Hall"], ["sword"])
    assert caplog.messages == [
        "at tick 0, in Room, the replay differs in the state of Room (Room.x)"
    ]


# What a recording holds


def test_recording_keeps_rewind_seconds_and_the_abandoned_ticks(tmp_path):
    positions = record_run({50: "sword", 55: "undo"}, rewind_seconds=3)
    header, *lines = map(json.loads, (tmp_path / "run.jsonl").read_text().splitlines())
    with open_player() as player:
        player.play()
        assert player.stack.top.hero == Hero(positions[-1], [])
    assert (header["rewind_seconds"], {"tick": 50, "input": "sword"} in lines) == (3, True)


@pytest.mark.parametrize("event", ["trap", "bomb"])
def test_play_passes_an_exception_that_the_recorded_program_caught(event):
    positions = record_run({50: f"{event}"}, caught=(KeyError, ZeroDivisionError))
    with open_player() as player:
        player.play()
        assert player.stack.top.hero.x == positions[-1]


def test_loop_that_catches_an_on_enter_exception_and_shows_a_dialog_replays():
    def run_loop(driver):
        driver.start(Room)
        for tick in range(30):
            try:
                driver.send_all(["sword", "trap"] * (tick == 10))
                driver.step(DT)
            except KeyError:
                driver.stack.push(Hall)
                driver.step(DT)
        return driver.stack.log, [scene.hero for scene in driver.stack]

    with Recorder(SceneStack(), "run.jsonl") as recorder:
        expected = run_loop(recorder)
    with Player(SceneStack(), "run.jsonl") as player:
        assert run_loop(player) == expected


def test_recorder_refuses_a_stack_in_mid_play(tmp_path):
    stack = SceneStack()
    stack.push(Room)
    stack.update(0.5)
    with pytest.raises(RecordingError, match=r"\(Room=active\) has been played for 0.5 s"):
        Recorder(stack, "run.jsonl")
    assert list(tmp_path.iterdir()) == []


def create_value_scene(*functions):
    class Values(Room):
        def handle(self, event):
            self.values = [replay.record_value(self.stack, function) for function in functions]
            observed_values.append(self.values)

    Values.observed_values = observed_values = []
    return Values


def test_record_value_replays_uuid4_and_now():
    scene = create_value_scene(uuid.uuid4, datetime.now, uuid.uuid4)
    record_run({5: "x"}, tick_count=10, scene=scene)
    (expected,) = scene.observed_values
    with open_player(scene) as player:
        player.play()
        assert player.stack.top.values == expected


@pytest.mark.parametrize(
    "value",
    [
        b"\xff",
        -math.inf,
        2**70,
        Decimal("1.10"),
        timedelta(1, 2, 3),
        datetime(2020, 1, 2, tzinfo=UTC).date(),
        datetime(2020, 1, 2, tzinfo=UTC),
        *(datetime(2021, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo(name)) for name in ZONE_NAMES),
        {"a": [1, (None, "b")]},
    ],
    ids=repr,
)
def test_record_value_replays_a_value_with_its_type(value):
    record_run({5: "x"}, tick_count=10, scene=create_value_scene(lambda: value))
    with open_player(create_value_scene(lambda: None)) as player:
        player.play()
        assert repr(player.stack.top.values) == repr([value])


def test_record_value_of_an_unsupported_type_stops_only_the_replay(caplog):
    record_run({5: "x"}, tick_count=10, scene=(scene := create_value_scene(object)))
    assert "will not replay past tick 5" in caplog.text
    with pytest.raises(RecordingError, match="value of object at tick 5"), open_player(scene) as x:
        x.play()


def test_record_value_that_the_recording_lacks_is_a_difference():
    record_run({5: "x"}, tick_count=10, scene=create_value_scene())
    with (
        pytest.raises(Diverged, match="has no further value of uuid4"),
        open_player(create_value_scene(uuid.uuid4)) as player,
    ):
        player.play()
