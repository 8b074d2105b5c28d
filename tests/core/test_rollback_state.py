"""Failed changes and loads, with contexts, kept scenes, substacks and deferred writes."""

import asyncio
import enum
from concurrent.futures import Future
from contextlib import suppress

import pytest

from scenestack import Scene, SceneStack, snapshot

from support import FailingScene, fail_go


class Empty(Scene):
    pass


def read_sibling_files(save_path):
    return [file.read_bytes() for file in save_path.parent.iterdir()]


class Inventory:
    """`save_state` returns a copy, and `load_state` rebinds."""

    def __init__(self):
        self.items, self.should_fail, self.future = ["key"], False, Future()

    def save_state(self):
        return list(self.items)

    def load_state(self, items):
        self.items = list(items)


class OptionallyFailingScene(Scene):
    def on_enter(self):
        if self.context.should_fail:
            raise KeyError


def test_failed_load_undoes_in_place_change_to_context_whose_state_is_a_copy():
    class Dungeon(Scene):
        def on_exit(self):
            self.context.items.clear()

    stack = SceneStack(context=Inventory())
    stack.push(OptionallyFailingScene)
    data = snapshot.to_data(stack)
    stack.go(Dungeon)
    stack.context.should_fail = True
    with pytest.raises(KeyError):
        snapshot.from_data(stack, data)
    assert stack.context.items == ["key"]


class Cave(Scene):
    def on_enter(self, number):
        self.chests = {str(number): "closed"}
        self.context.items.append("torch")

    def save_state(self):
        return self.chests

    def load_state(self, chests):
        for name, state in chests.items():
            self.chests[name] = self.chests[name] and state


def load_after_activation(number):
    stack = SceneStack(context=Inventory())
    stack.push(Empty)
    stack.push(Cave, number)
    stack.pop()
    loaded = SceneStack(context=Inventory())
    snapshot.from_data(loaded, snapshot.to_data(stack), scenes=[Empty, Cave])
    return stack, loaded


def test_repeated_activation_leaves_context_whose_state_is_a_copy_unchanged():
    stack, loaded = load_after_activation(1)
    stack.go(Cave, 2)
    loaded.go(Cave, 2)
    assert loaded.context.items == stack.context.items


class Region(enum.Enum):
    NORTH, SOUTH = 1, 2


@pytest.mark.parametrize("numbers", [tuple(Region), ((0, 1), (0, 2)), (1.5, 2.5)], ids=str)
def test_go_to_loaded_kept_scene_accepts_any_saveable_parameter(numbers):
    _, loaded = load_after_activation(numbers[0])
    assert loaded.go(Cave, numbers[1]).ok


class Phase(Scene):
    def before_enter(self):
        return self.context.future


class Battle(Scene):
    def on_enter(self):
        self.substack("phases").push(Phase)


def test_task_of_abandoned_game_does_not_change_loaded_context():
    class Farm(Scene):
        def on_enter(self):
            self.create_task(self.harvest())

        async def harvest(self):
            await asyncio.wrap_future(download)
            self.context.items.append("abandoned")

    stack, download = SceneStack(context=Inventory()), Future()
    stack.context.future.set_result(None)
    stack.push(Battle)
    stack.settle()
    data = snapshot.to_data(stack)
    stack.reset(Farm)
    stack.update(0)
    stack.context.future = Future()
    snapshot.from_data(stack, data)
    download.set_result(None)
    stack.update(0)
    stack.update(0)
    stack.context.future.set_result(None)
    stack.settle()
    stack.shutdown()
    assert stack.context.items == ["key"]


class ManualSaveLevel(Scene):
    def on_enter(self):
        self.score = 0

    def on_exit(self): ...

    def handle(self, event):
        snapshot.write_file(self.context, b"%d" % self.score)


def start_manual_save_level(save_path):
    stack = SceneStack(context=save_path)
    stack.push(ManualSaveLevel)
    stack.top.score = 40
    stack.handle("save")
    return stack


def test_write_by_pause_menu_over_reset_scene_keeps_good_file(save_path):
    class PauseMenu(Scene):
        def handle(self, event):
            snapshot.write_file(save_path, b"%d" % self.stack.get(ManualSaveLevel).score)

    stack = start_manual_save_level(save_path)
    fail_go(stack)
    stack.push(PauseMenu)
    stack.handle("save")
    assert b"40" in read_sibling_files(save_path)


def test_repeated_failed_go_keeps_good_file(save_path):
    stack = start_manual_save_level(save_path)
    for score in range(4):
        fail_go(stack)
        stack.top.score = score
        stack.handle("save")
    assert b"40" in read_sibling_files(save_path)


def test_exit_task_of_owner_does_not_overwrite_with_reset_substack_scene(save_path):
    class Owner(Scene):
        def on_enter(self):
            self.substack("level").push(ManualSaveLevel)

        async def before_exit(self):
            snapshot.write_file(save_path, b"%d" % self.substack("level").top.score)

    stack = SceneStack(context=save_path)
    stack.push(Owner)
    substack = stack.top.substack("level")
    substack.top.score = 40
    substack.handle("save")
    with pytest.raises(KeyError):
        substack.go(FailingScene)
    stack.update(0)
    stack.shutdown()
    assert b"40" in read_sibling_files(save_path)


def test_failed_load_keeps_context_that_second_on_enter_resets():
    class Level(Scene):
        def on_enter(self):
            self.context.items = []

        def on_exit(self): ...

    stack = SceneStack(context=Inventory())
    stack.push(OptionallyFailingScene)
    data = snapshot.to_data(stack)
    stack.go(Level)
    stack.context.items.append("sword")
    stack.context.should_fail = True
    with pytest.raises(KeyError):
        snapshot.from_data(stack, data)
    assert stack.context.items == ["sword"]


def test_two_go_calls_with_different_instances_both_enter():
    class Room(Scene):
        reentrant = True

        def __init__(self, name):
            self.name = name

        def update(self, dt):
            self.stack.go(Room("b"))
            self.stack.go(Room("c"))

    stack = SceneStack()
    stack.push(Room("a"))
    stack.update(0)
    assert stack.top.name == "c"


def test_write_by_shared_load_that_outlives_cancelled_change_takes_effect(save_path):
    async def download():
        await asyncio.wrap_future(future)
        snapshot.write_file(save_path, b"cache")

    class Level(Scene):
        async def before_enter(self):
            await self.share(download)

    class Hud(Scene):
        def on_enter(self):
            self.share(download)

    future = Future()
    with SceneStack() as stack:
        stack.push(Empty)
        stack.go(Level)
        stack.update(0)
        stack.layer("hud").push(Hud)
        stack.cancel()
        stack.update(0)
        future.set_result(None)
        stack.update(0)
        stack.update(0)
    assert save_path.exists()


def test_failed_load_restores_instance_in_substack():
    class Bag(Scene):
        def __init__(self):
            self.items = []

        def save_state(self):
            return self.items

        def load_state(self, items):
            self.items[:] = items

    class Owner(Scene):
        def on_enter(self):
            self.substack("bag").push(bag)

    stack, bag = SceneStack(context=Inventory()), Bag()
    stack.push(Owner)
    stack.push(OptionallyFailingScene)
    data = snapshot.to_data(stack)
    stack.pop()
    bag.items.append("sword")
    stack.context.should_fail = True
    with pytest.raises(KeyError):
        snapshot.from_data(stack, data, scenes=[bag])
    assert bag.items == ["sword"]


def test_deferred_write_that_fails_does_not_drop_later_writes(save_path):
    class Level(Scene):
        def on_enter(self):
            with suppress(snapshot.SnapshotError):
                snapshot.write_file(save_path.parent / "file" / "settings", b"1")
            snapshot.save(self.stack, save_path)

    (save_path.parent / "file").write_text("not a directory")
    with suppress(snapshot.SnapshotError):
        SceneStack().push(Level)
    assert save_path.exists()


def test_save_with_surrogate_in_last_parameter_of_kept_scene_succeeds():
    class Viewer(Scene):
        def on_enter(self, file_name): ...
        def save_state(self):
            return 0

        def load_state(self, state): ...

    stack = SceneStack()
    stack.push(Empty)
    stack.push(Viewer, "caf\udce9")
    stack.pop()
    assert snapshot.to_bytes(stack)


def test_save_omits_last_parameter_of_kept_scene_whose_state_does_not_wait():
    class Login(Scene):
        def on_enter(self, password): ...
        def save_state(self):
            return 0

        def load_state(self, state): ...

    stack = SceneStack()
    stack.push(Empty)
    stack.push(Login, "example-password")
    stack.pop()
    assert b"example-password" not in snapshot.to_bytes(stack)


def test_failed_go_keeps_file_of_reset_scene_when_context_has_state(save_path):
    class Level(ManualSaveLevel):
        async def before_exit(self):
            snapshot.write_file(save_path, b"%d" % self.score)

    stack = SceneStack(context=Inventory())
    stack.push(Level)
    stack.top.score = 40
    fail_go(stack)
    stack.shutdown()
    assert b"40" in read_sibling_files(save_path)


def test_failed_go_recovers_owner_whose_substack_is_shutting_down():
    class Saving(Scene):
        async def before_exit(self):
            await asyncio.sleep(0)

    class Owner(Scene):
        def on_exit(self): ...

    stack = SceneStack()
    stack.push(Owner)
    substack = stack.top.substack("inner")
    substack.push(Saving)
    stack.top.call_later(0, lambda: (substack.shutdown(), stack.go(FailingScene)))
    with pytest.raises(KeyError):
        stack.update(0)
        stack.settle()
    assert stack.dump() == "Owner=active"
