"""When the writes and deletes that scenes ask for take effect."""

import asyncio
import json

import pytest

from scenestack import Scene, SceneStack, Veto, snapshot


class Level(Scene):
    pass


@pytest.fixture
def slots(tmp_path):
    return snapshot.Slots(folder=tmp_path)


@pytest.fixture
def stack(slots):
    stack = SceneStack()
    stack.push(Level)
    slots.save(stack, "one")
    return stack


def read_directory(slots):
    return {path.name: path.read_bytes() for path in slots.folder.iterdir()}


WRITES = {
    "save": lambda stack, slots: slots.save(stack, "one"),
    "save_async": lambda stack, slots: slots.save_async(stack, "one").close(),
    "Slots.delete": lambda stack, slots: slots.delete("one"),
    "delete": lambda stack, slots: snapshot.delete(slots.folder / "slot-one.json"),
    "write_file": lambda stack, slots: snapshot.write_file(slots.folder / "scores", b"1"),
}
parametrize_writes = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
parametrize_hooks = pytest.mark.parametrize(
    "hook", ["__init__", "validate", "before_enter", "on_enter"]
)


def create_writing_scene(hook, write, error=None):
    def run_hook(self, *_):
        write(self.stack)
        return asyncio.sleep(0) if hook == "before_enter" else None

    class Entering(type("Writer", (Scene,), {hook: run_hook})):
        def on_enter(self):
            super().on_enter()
            if error is not None:
                raise error

    return Entering


@parametrize_writes
@parametrize_hooks
@pytest.mark.parametrize("error", [KeyError, SystemExit])
def test_write_in_failed_change_has_no_effect(stack, slots, write, hook, error):
    expected = read_directory(slots)
    with pytest.raises(error):
        stack.go(create_writing_scene(hook, lambda _: write(stack, slots), error))
        stack.settle()
    slots.list()
    assert read_directory(slots) == expected


@parametrize_writes
@parametrize_hooks
def test_write_in_successful_change_takes_effect(stack, slots, write, hook):
    before = read_directory(slots)
    stack.go(create_writing_scene(hook, lambda _: write(stack, slots)))
    stack.settle()
    slots.list()
    assert read_directory(slots) != before


def test_write_in_vetoed_change_has_no_effect(stack, slots):
    @stack.add_validator
    def delete_and_veto(step):
        slots.delete("one")
        raise Veto("locked")

    assert (stack.pop().reason, slots.latest().name) == ("vetoed:locked", "one")


def test_reads_in_a_change_see_its_deferred_writes(stack, slots):
    def write_and_read(_):
        slots.delete("one")
        slots.save(stack, "two")
        snapshot.write_file(path, b"1")
        names = [slot.name for slot in slots.list()]
        results.extend([names, snapshot.exists(path), snapshot.read_file(path), path.exists()])

    results, path = [], slots.folder / "scores"
    stack.go(create_writing_scene("on_enter", write_and_read))
    assert results == [["two"], True, b"1", False]


@pytest.mark.parametrize("name", ["write_file", "delete", "Slots.delete"])
def test_write_in_on_exit_after_crash_has_no_effect(stack, slots, name):
    class Crashing(Scene):
        def update(self, dt):
            raise KeyError

        def on_exit(self):
            WRITES[name](stack, slots)

    expected = read_directory(slots)
    with pytest.raises(KeyError), stack:
        stack.push(Crashing)
        stack.update(0)
    assert read_directory(slots) == expected


def test_write_file_outside_scenes_after_crash_takes_effect(stack, slots):
    stack.top.call_later(0, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        stack.update(0)
    snapshot.write_file(slots.folder / "report", b"1")
    assert read_directory(slots)["report"] == b"1"


class Race(Scene):
    """Calls the context with itself when its timer fires."""

    fire_count = 0

    def on_enter(self):
        self.call_later(10, self.fire, key="limit")

    def fire(self):
        self.fire_count += 1
        self.context(self)


def count_fires_after_load(path, callback, scene_class=Race):
    """Let the timer fire, load what was saved, and return the fire counts after 0 s and 10 s."""
    stack = SceneStack(context=callback)
    stack.push(scene_class)
    stack.update(10)
    stack.settle()
    loaded = SceneStack(context=lambda scene: None)
    snapshot.load(loaded, path, scenes=[scene_class])
    return [loaded.update(dt) or loaded.top.fire_count for dt in (0, 10)]


def test_timer_that_leaves_its_scene_is_due_in_the_exit_save(tmp_path):
    class SavingRace(Race):
        async def before_exit(self):
            snapshot.save(self.stack, path)

    path = tmp_path / "save.json"
    assert count_fires_after_load(path, lambda race: race.stack.go(Level), SavingRace) == [1, 1]


@pytest.mark.parametrize(
    ("after_save", "expected"),
    [
        (Race.on_enter, [0, 1]),
        (lambda race: None, [0, 0]),
        (lambda race: race.stack.push(Level), [0, 0]),
        (lambda race: race.stack.go(Level), [1, 1]),
    ],
    ids=["restarts", "one-shot", "pushes", "leaves"],
)
def test_save_in_timer_callback_reflects_rest_of_callback(tmp_path, after_save, expected):
    def callback(race):
        snapshot.save(race.stack, path)
        after_save(race)

    path = tmp_path / "save.json"
    assert count_fires_after_load(path, callback) == expected


def test_save_keeps_only_latest_ended_timer_keys_and_those_of_on_enter():
    stack = SceneStack(context=lambda scene: None)
    stack.push(Race)
    for index in range(3_000):
        stack.top.call_later(1, int, key=f"shot {index}")
        stack.update(1)
    timers = json.loads(snapshot.to_bytes(stack))["levels"][0]["timers"]
    assert set(timers) == {"limit", *(f"shot {index}" for index in range(2_000, 3_000))}
