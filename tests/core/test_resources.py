"""Resources that scenes own or share."""

import asyncio
import contextlib
import dataclasses

import pytest

from scenestack import Scene, SceneStack

from harness import collect_final_reasons, parametrize_loop_modes
from support import (
    A,
    B,
    C,
    ReentrantScene,
    TracedScene,
    inject_hook_action,
    make_raising_action,
    pop_hook_trace,
    push_scenes,
)


@pytest.fixture
def load_tiles(stack):
    @contextlib.contextmanager
    def load_tiles(name):
        stack.context.append(f"load({name})")
        yield name.upper()
        stack.context.append(f"free({name})")

    return load_tiles


def test_share_loads_once_and_releases_after_last_holder(stack, load_tiles):
    values = []
    for scene, name in (("A", "grass"), ("B", "grass"), ("C", "rock")):
        inject_hook_action(
            stack,
            scene,
            "enter",
            lambda scene, name=name: values.append(scene.share(load_tiles, name)),
        )
    for scene in (A, B, C):
        stack.go(scene)
    stack.shutdown()
    assert values == ["GRASS", "GRASS", "ROCK"]
    assert pop_hook_trace(stack) == (
        "A.enter load(grass) A.exit B.enter B.exit C.enter load(rock) free(grass) C.exit free(rock)"
    )


def test_share_spans_layers_and_substacks_but_not_other_stacks(stack, load_tiles):
    other_stack = SceneStack(context=stack.context)
    push_scenes(stack, A)
    for target in (stack.top.substack("x"), stack.layer("hud"), other_stack):
        push_scenes(target, B)
    for scene in (stack.top, stack.top, stack.layer("hud").top, other_stack.top):
        scene.share(load_tiles, "font")
    stack.pop()
    assert pop_hook_trace(stack) == "load(font) load(font) B.exit A.exit"


def test_share_does_not_cache_failed_load(stack):
    attempts = iter([make_raising_action(OSError()), lambda: "loaded"])
    push_scenes(stack, A)

    def load():
        return next(attempts)()

    with pytest.raises(OSError):
        stack.top.share(load)
    assert stack.top.share(load) == "loaded"


@dataclasses.dataclass(eq=False)
class Disk:
    failure_count: int = 0
    read_count: int = 0

    async def read(self, name):
        self.read_count += 1
        await asyncio.sleep(0)
        if self.read_count <= self.failure_count:
            raise OSError("no map")
        return f"<{name}>"


class Level(TracedScene):
    async def before_enter(self, disk):
        self.map = await self.share(disk.read, "cave")


@parametrize_loop_modes
async def test_preloaded_scene_enters_in_one_update_without_loading_scene(loop_driver, stack):
    disk, stack._node.loading_scene = Disk(), C
    push_scenes(stack, A)
    stack.top.share(disk.read, "cave")
    await loop_driver.run()
    inject_hook_action(stack, "A", "update", lambda _: stack.go(Level, disk))
    stack.update(0)
    stack.draw(0)
    await loop_driver.step()
    assert (stack.top.map, disk.read_count, "C.draw" in stack.context) == ("<cave>", 1, False)


@parametrize_loop_modes
async def test_share_retries_failed_async_load(loop_driver, stack, caplog):
    disk = Disk(failure_count=2)
    push_scenes(stack, A)
    stack.top.share(disk.read, "cave")
    await loop_driver.run()
    assert "a shared load failed" in caplog.text
    reasons = []
    for _ in range(2):
        reasons += [collect_final_reasons(stack.go(Level, disk))]
        await loop_driver.run()
    assert reasons == [["failed:Level"], ["enter"]]


@parametrize_loop_modes
async def test_cancel_of_one_holder_keeps_shared_load_running(loop_driver, stack):
    class WaitingScene(Scene):
        async def before_enter(self):
            await self.share(wait_forever)

    async def wait_forever():
        try:
            await asyncio.Event().wait()
        finally:
            stack.context.append("stopped")

    push_scenes(stack, A)
    stack.top.share(wait_forever)
    stack.push(WaitingScene)
    await loop_driver.step()
    stack.cancel()
    await loop_driver.run()
    assert pop_hook_trace(stack) == ""
    stack.pop()
    await loop_driver.run()
    assert pop_hook_trace(stack) == "A.exit stopped"


def test_scene_on_layer_persists_across_main_stack_changes(stack):
    class Song(TracedScene):
        reentrant = True

        def on_enter(self, name):
            self.name = name
            self.trace("play", name)

    class Room(Scene):
        reentrant = True

        def on_enter(self, song):
            music = self.stack.layer("music")
            if music.top is None or music.top.name != song:
                music.replace(Song, song)

    for song in ("town", "town", "cave"):
        stack.go(Room, song)
    assert pop_hook_trace(stack) == "Song.play(town) Song.exit Song.play(cave)"


def test_retried_load_stays_shared_after_first_holder_exits(stack):
    async def load():
        attempts.append("load")
        if len(attempts) == 1:
            raise OSError

    attempts = []
    for scene in (A, B):
        stack.push(scene)
        stack.top.share(load)
        stack.settle()
    stack.remove(A)
    stack.push(C)
    stack.top.share(load)
    stack.settle()
    assert len(attempts) == 2


def test_owned_resources_are_released_in_reverse_after_on_exit(stack):
    @contextlib.contextmanager
    def open_resource():
        yield "opened"
        stack.context.append("closed")

    push_scenes(stack, ReentrantScene)
    assert stack.top.own(open_resource()) == "opened"
    stack.top.own(make_raising_action(OSError("clean-up")))
    stack.top.own(lambda: stack.context.append("cleaned"))
    with pytest.raises(OSError, match="clean-up"):
        stack.go(ReentrantScene)
    assert pop_hook_trace(stack) == "ReentrantScene.exit cleaned closed ReentrantScene.enter"
    stack.pop()
    assert pop_hook_trace(stack) == "ReentrantScene.exit"


def test_own_outside_activation_releases_and_raises():
    released = []
    with pytest.raises(RuntimeError, match=r"A\.own\(\): the scene is not on a stack"):
        A().own(lambda: released.append(1))
    assert released == [1]
