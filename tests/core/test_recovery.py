"""Recovery of the previous scenes after `on_enter` or `load_state` raises."""

import threading
from concurrent.futures import Future
from dataclasses import dataclass

import pytest

from scenestack import Scene, SceneStack, snapshot
from scenestack.driver import Driver

from harness import EnterTaskScene, ExitTaskScene, collect_final_reasons, parametrize_loop_modes
from support import (
    A,
    B,
    C,
    Dialog,
    ReentrantScene,
    TracedScene,
    inject_hook_action,
    make_raising_action,
    pop_hook_trace,
    push_scenes,
)


class World(TracedScene):
    reentrant = True

    def on_enter(self, *args):
        self.gold = 0
        super().on_enter(*args)

    def save_state(self):
        return self.gold

    def load_state(self, gold):
        self.gold = gold
        self.trace("state", gold)


def fail_request(stack, request, scene=B, *args):
    """Call `request(*args)` with an error injected into the `on_enter` of `scene`."""
    inject_hook_action(stack, scene.scene_id, "enter", make_raising_action(KeyError("bug")))
    with pytest.raises(KeyError, match="bug"):
        request(*args)


@pytest.mark.parametrize("method_name", ["go", "replace", "back", "reset"])
def test_failed_request_restores_only_scene_and_history(stack, method_name):
    with Driver(stack) as driver:
        stack.push(B)
        stack.go(A, 7)
        pop_hook_trace(stack)
        fail_request(stack, getattr(stack, method_name), B, *([] if method_name == "back" else [B]))
        assert (stack.dump(), stack.history, driver.running) == ("A=active", ["B"], True)
        assert pop_hook_trace(stack) == "A.exit B.enter A.enter(7)"


@pytest.mark.parametrize("limit", [0, 1, 2])
def test_failed_go_restores_full_history(limit):
    stack = SceneStack(context=[], history_limit=limit)
    for scene in (C, ReentrantScene, A):
        stack.go(scene)
    expected = stack.history
    fail_request(stack, stack.go, B, B)
    assert stack.history == expected


def test_failed_go_calls_no_hook_on_paused_scene(stack):
    push_scenes(stack, C, A)
    fail_request(stack, stack.go, B, B)
    assert (stack.dump(), pop_hook_trace(stack)) == ("C=paused,A=active", "A.exit B.enter A.enter")


def test_failed_replace_keeps_top_paused(stack):
    push_scenes(stack, A)
    stack.pause_top()
    fail_request(stack, stack.replace, B, B)
    assert stack.dump() == "A=paused"


def test_shutdown_after_failed_go_saves_restored_state(stack, tmp_path):
    class SavingWorld(World):
        async def before_exit(self):
            snapshot.save(self.stack, tmp_path / "save.json")

    stack.push(SavingWorld)
    stack.top.gold = 50
    stack.go(B)
    fail_request(stack, stack.settle)
    stack.update(0)
    stack.top.gold += 1
    assert stack.shutdown().ok
    snapshot.load(stack, tmp_path / "save.json")
    assert stack.top.gold == 51


def test_recovery_enters_scenes_as_load_without_counting(stack):
    results = []
    push_scenes(stack, World, Dialog, Dialog)
    world = stack.top
    inject_hook_action(
        stack, "World", "enter", lambda _: results.append(snapshot.is_loading(stack))
    )
    inject_hook_action(stack, "Dialog", "enter", lambda _: stack.go(C).then(results.append))
    fail_request(stack, stack.reset, B, B)
    assert (results[0], results[1].reason, stack.top.enter_count) == (True, "stale:Dialog", 2)
    assert (stack.ids, type(world)) == (["World", "Dialog", "Dialog#2"], Dialog)
    stack.reset(B)
    assert stack.top.enter_count == 1


def test_recovery_cancels_requests_from_its_hooks(stack):
    results = []
    push_scenes(stack, A)
    inject_hook_action(stack, "A", "exit", lambda _: stack.push(C).then(results.append))
    inject_hook_action(stack, "A", "enter", lambda _: stack.go(B).then(results.append))
    fail_request(stack, stack.go, B, B)
    assert (stack.ids, [result.reason for result in results]) == (["A"], ["cancelled"] * 2)


def test_failed_go_notifies_observer_once_after_recovery(stack):
    results = []
    push_scenes(stack, A)
    stack.observe(lambda result, steps: results.append((result.reason, len(steps), stack.dump())))
    fail_request(stack, stack.go, B, B)
    assert results == [("failed:B", 4, "A=active")]


def test_failed_restart_restores_state_and_parameters(stack):
    stack.push(World, 1)
    world = stack.top
    world.gold = 9
    fail_request(stack, stack.replace, World, World, 2)
    assert (stack.top, world.gold) == (world, 9)
    assert pop_hook_trace(stack).endswith("World.enter(2) World.enter(1) World.state(9)")


def test_failed_reentry_keeps_cached_instance(stack):
    stack.push(B)
    first = stack.top
    stack.go(A)
    fail_request(stack, stack.back)
    stack.back()
    assert stack.top is first


def test_failed_first_enter_evicts_instance(stack):
    instances = []
    inject_hook_action(stack, "B", "enter", lambda scene: (instances.append(scene), 1 / 0))
    with pytest.raises(ZeroDivisionError):
        stack.push(B)
    stack.push(B)
    assert stack.top is not instances[0]


def test_recovery_drops_failing_scene_and_those_above(stack):
    answers = []
    push_scenes(stack, World, A)
    stack.ask(C).then(answers.append)
    inject_hook_action(stack, "A", "enter", make_raising_action(OSError()))
    inject_hook_action(stack, "B", "enter", make_raising_action(KeyError()))
    with pytest.raises(ExceptionGroup):
        stack.reset(B)
    assert (stack.dump(), answers) == ("World=active", [None])


def test_recovered_ask_can_still_be_answered(stack):
    push_scenes(stack, A)
    inject_hook_action(
        stack,
        "A",
        "update",
        lambda _: stack.ask(Dialog).then(lambda is_confirmed: is_confirmed and stack.go(C)),
    )
    stack.update(0)
    fail_request(stack, stack.reset, B, B)
    stack.pop(True)
    assert stack.ids == ["C"]


@dataclass
class Hero:
    gold: int = 0


@pytest.mark.parametrize("mutating_hook", ["on_exit", "on_enter"])
def test_recovery_restores_mutated_state_and_keeps_shared_objects(stack, mutating_hook):
    @dataclass
    class Stock:
        items: list

    class Shop(Scene):
        def __init__(self):
            self.stock = Stock([])

        def on_enter(self, hero):
            self.hero = hero
            self.stock.items.clear()

        def save_state(self):
            return {"hero": self.hero, "stock": self.stock}

        def load_state(self, state):
            self.hero = state["hero"]
            self.stock.items.extend(state["stock"].items)

    if mutating_hook == "on_exit":
        Shop.on_exit = lambda self: self.stock.items.clear()
    stack.push(Shop, hero := Hero())
    stack.top.stock.items.append("sword")
    fail_request(stack, stack.go, B, B)
    assert stack.top.stock.items == ["sword"]
    assert stack.top.hero is hero


def test_recovery_drops_scene_whose_save_state_raises(stack):
    class UnsaveableWorld(World):
        save_state = make_raising_action(OSError("not now"))

    push_scenes(stack, A, UnsaveableWorld)
    assert stack.go(C).ok
    stack.back()
    inject_hook_action(stack, "B", "enter", make_raising_action(KeyError()))
    with pytest.raises(ExceptionGroup):
        stack.go(B)
    assert stack.dump() == "A=active"


@parametrize_loop_modes
async def test_recovery_runs_enter_task_again(loop_driver, stack):
    stack.push(EnterTaskScene, "cave")
    await loop_driver.run()
    fail_request(stack, stack.go, B, B)
    assert (stack.busy, stack.cancel()) == (True, False)
    await loop_driver.run()
    assert (stack.dump(), stack.top.loaded) == ("EnterTaskScene=active", ("cave",))


@parametrize_loop_modes
async def test_recovery_drops_scene_whose_enter_task_fails(loop_driver, stack, caplog):
    push_scenes(stack, World)
    stack.top.gold = 3
    stack.push(EnterTaskScene)
    await loop_driver.run()
    inject_hook_action(stack, "EnterTaskScene", "load", make_raising_action(OSError("no map")))
    fail_request(stack, stack.reset, B, B)
    await loop_driver.run()
    assert (stack.dump(), stack.top.gold) == ("World=active", 3)
    assert "no map" in caplog.text


@pytest.mark.parametrize("clears_crash", [False, True])
def test_shutdown_waits_for_recovery_unless_crashed(stack, clears_crash):
    push_scenes(stack, ExitTaskScene)
    stack.push(EnterTaskScene)
    stack.settle()
    fail_request(stack, stack.go, B, B)
    inject_hook_action(stack, "EnterTaskScene", "load", lambda scene: scene.sleep(0.01))
    inject_hook_action(stack, "ExitTaskScene", "save", lambda _: stack.context.append(stack.dump()))
    if clears_crash:
        stack.update(0)
    assert stack.shutdown().ok is clears_crash
    assert ("ExitTaskScene=paused,EnterTaskScene=active" in stack.context) is clears_crash
    assert ("ExitTaskScene.save" in stack.context) is clears_crash


def test_snapshot_during_recovery_holds_previous_state(stack):
    snapshots = []
    push_scenes(stack, World, A)
    next(iter(stack)).gold = 4
    expected = snapshot.to_data(stack)
    inject_hook_action(stack, "World", "enter", lambda _: snapshots.append(snapshot.to_data(stack)))
    fail_request(stack, stack.reset, B, B)
    assert snapshots == [expected]


class CoinContext(list):
    def __init__(self):
        self.coins = []

    def save_state(self):
        return self.coins

    def load_state(self, coins):
        self.coins[:] = coins


class Dungeon(World):
    pass


@pytest.fixture
def slot_path(tmp_path):
    stack = SceneStack(context=CoinContext())
    push_scenes(stack, World, Dungeon)
    stack.context.coins.append("old")
    snapshot.save(stack, tmp_path / "slot.json")
    return tmp_path / "slot.json"


def test_failed_load_keeps_current_scene_and_file(slot_path):
    stack, expected = SceneStack(context=CoinContext()), slot_path.read_bytes()
    stack.push(A)
    World.before_exit = lambda self: snapshot.save_async(self.stack, slot_path)
    try:
        fail_request(
            stack, lambda: snapshot.load(stack, slot_path, scenes=[World, Dungeon]), Dungeon
        )
        stack.update(0)
        assert stack.dump() == "A=active"
        stack.shutdown()
    finally:
        del World.before_exit
    assert slot_path.read_bytes() == expected


def test_failed_load_keeps_autosave_and_restores_running_game(slot_path, tmp_path):
    stack, autosave = SceneStack(context=CoinContext()), tmp_path / "auto.json"
    stack.push(Dungeon)
    stack.top.gold = 5
    stack.go(World)
    stack.top.gold = 8
    stack.context.coins.append("new")
    snapshot.save(stack, autosave)
    expected = autosave.read_bytes()
    inject_hook_action(stack, "World", "enter", lambda _: snapshot.save(stack, autosave))
    inject_hook_action(stack, "Dungeon", "state", make_raising_action(KeyError()))
    with pytest.raises(KeyError):
        snapshot.load(stack, slot_path)
    assert autosave.read_bytes() == snapshot.to_bytes(stack) == expected


def test_failed_load_restores_instance_in_history():
    stack, world = SceneStack(context=CoinContext()), World()
    stack.push(world)
    stack.go(Dungeon)
    data = snapshot.to_data(stack)
    world.gold = 6
    fail_request(stack, lambda: snapshot.from_data(stack, data, scenes=[world]), Dungeon)
    assert (world.gold, stack.history) == (6, ["World"])


@pytest.mark.parametrize("load_status", ["running", "queued", "cancelled"])
def test_shutdown_during_load_skips_exit_tasks_of_previous_game(stack, load_status):
    stack.push(EnterTaskScene)
    stack.settle()
    data = snapshot.to_data(stack)
    stack.reset(ExitTaskScene)
    inject_hook_action(stack, "EnterTaskScene", "load", lambda _: Future())
    with stack:
        if load_status == "queued":
            stack.suspend()
        reasons = collect_final_reasons(snapshot.from_data(stack, data))
        stack.update(0)
        if load_status == "cancelled":
            stack.cancel()
    assert (reasons, "ExitTaskScene.save" in stack.context) == (
        ["cancelled"],
        load_status == "cancelled",
    )


class Broken(Scene):
    def on_enter(self, *heroes):
        for hero in heroes:
            hero.gold = 0
        raise KeyError("bug")


def go_to_broken_scene(stack, *args):
    with pytest.raises(KeyError, match="bug"):
        stack.go(Broken, *args)


class Town(Scene):
    def on_exit(self): ...

    def on_enter(self, *args):
        self.hero = Hero()

    def save_state(self):
        return self.hero

    def load_state(self, hero: Hero):
        self.hero = hero


class Cave(Town):
    pass


def test_recovery_undoes_mutation_of_parameter(stack):
    stack.push(Town)
    stack.top.hero.gold = 5
    go_to_broken_scene(stack, stack.top.hero)
    assert stack.top.hero == Hero(5)


def test_recovery_undoes_mutation_by_cleanup(stack):
    stack.push(Town)
    hero = stack.top.hero = Hero(5)
    stack.top.own(lambda: setattr(hero, "gold", 0))
    go_to_broken_scene(stack)
    assert stack.top.hero == Hero(5)


def test_recovery_restores_state_that_holds_lock_and_stack(stack):
    stack.push(Town)
    hero = stack.top.hero = Hero(5)
    hero.lock = threading.Lock()
    hero.stack = stack
    go_to_broken_scene(stack, hero)
    assert vars(stack.top.hero) == {"gold": 5, "lock": hero.lock, "stack": stack}


def test_recovery_restores_state_with_delegating_getattr(stack):
    @dataclass
    class HeroProxy:
        hero: Hero

        def __getattr__(self, method_name):
            return getattr(self.hero, method_name)

    stack.push(Town)
    stack.top.hero = HeroProxy(Hero(5))
    go_to_broken_scene(stack)
    assert stack.top.hero.gold == 5


def test_recovery_keeps_object_shared_with_substack_owner(stack):
    stack.push(Town)
    substack = stack.top.substack("inner")
    substack.push(Cave)
    substack.top.hero = stack.top.hero
    go_to_broken_scene(substack)
    assert substack.top.hero is stack.top.hero


def test_recovery_keeps_object_shared_with_kept_scene(stack):
    stack.push(Town)
    town = stack.top
    stack.go(Cave)
    stack.top.hero = town.hero
    go_to_broken_scene(stack)
    assert stack.top.hero is town.hero


def test_failed_load_restores_context_shared_with_parameter():
    class Context(list):
        def save_state(self):
            return self.bag

        def load_state(self, bag):
            self.bag[:] = bag

    stack = SceneStack(context=Context())
    bag = stack.context.bag = []
    stack.push(B, bag)
    data = snapshot.to_data(stack)
    bag.append("key")
    fail_request(stack, snapshot.from_data, B, stack, data)
    assert bag == ["key"]


def test_repeated_recovery_keeps_substack_options(stack):
    context = []
    push_scenes(stack, A)
    stack.top.substack("inner", context=context).push(C)
    go_to_broken_scene(stack)
    go_to_broken_scene(stack)
    assert stack.top.substack("inner").context is context


def test_recovery_keeps_substack_paused(stack):
    push_scenes(stack, A)
    stack.top.substack("inner").push(C)
    stack.top.substack("inner").pause_top()
    go_to_broken_scene(stack)
    assert stack.top.substack("inner").dump() == "C=paused"


def test_snapshot_during_recovery_holds_substacks(stack):
    stack.push(EnterTaskScene)
    stack.settle()
    stack.top.substack("first").push(A)
    stack.top.substack("second").push(Town)
    stack.top.substack("second").top.hero.gold = 5
    expected = snapshot.to_bytes(stack)
    snapshots = []
    inject_hook_action(
        stack, "EnterTaskScene", "enter", lambda _: snapshots.append(snapshot.to_bytes(stack))
    )
    inject_hook_action(stack, "A", "enter", lambda _: snapshots.append(snapshot.to_bytes(stack)))
    go_to_broken_scene(stack)
    assert snapshot.to_bytes(stack) == expected
    stack.update(0)
    stack.settle()
    assert snapshots == [expected, expected]


def test_recovery_reuses_shared_resources(stack):
    class Level(Scene):
        async def before_enter(self):
            self.share(stack.context.append, "load")

    stack.push(Level)
    stack.settle()
    go_to_broken_scene(stack)
    stack.settle()
    assert (stack.ids, stack.context) == (["Level"], ["load"])


def test_failed_start_over_keeps_time(stack):
    push_scenes(stack, A)
    stack.update(3)
    fail_request(stack, stack.start_over, B, B)
    assert stack.time == 3


def test_recovery_resumes_scene_below_dropped_paused_top(stack):
    push_scenes(stack, C, A)
    stack.pause_top()
    inject_hook_action(stack, "A", "enter", make_raising_action(OSError()))
    with pytest.raises(ExceptionGroup):
        stack.replace(Broken)
    assert stack.dump() == "C=active"


def test_owner_exit_answers_ask_that_is_being_recovered(stack):
    answers = []
    push_scenes(stack, A)
    substack = stack.top.substack("inner")
    substack.ask(EnterTaskScene).then(answers.append)
    stack.settle()
    go_to_broken_scene(substack)
    stack.pop()
    assert answers == [None]
