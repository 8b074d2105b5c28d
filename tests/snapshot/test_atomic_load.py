"""A load restores the whole game, substacks included, or leaves the previous game running."""

import asyncio
from dataclasses import dataclass

import pytest

from scenestack import Scene, SceneStack, Veto, snapshot


@dataclass
class Hero:
    x: int = 0


class Context:
    def __init__(self):
        self.hero, self.events, self.errors = Hero(), [], {}

    def save_state(self):
        return self.hero

    def load_state(self, hero: Hero):
        self.hero = hero


class Family(Scene):
    def raise_injected(self, hook):
        if hook in self.context.errors:
            raise self.context.errors[hook]


class Town(Family):
    def on_enter(self):
        self.hero, self.score = self.context.hero, 0


class Battle(Family):
    def on_enter(self):
        self.substack("phases", family=Family).push(Opening)

    def on_exit(self):
        self.context.events.append("Battle.on_exit")


class Opening(Family):
    def validate(self, step):
        self.raise_injected("validate")

    def on_enter(self):
        self.raise_injected("on_enter")


class Attack(Opening):
    async def before_enter(self):
        self.context.events.append(snapshot.is_loading(self.stack))
        await asyncio.sleep(0)
        self.raise_injected("before_enter")


class Menu(Family):
    pass


@pytest.fixture
def path(tmp_path):
    return tmp_path / "save.json"


def save_battle(path, phase=Attack, is_covered=False):
    stack = SceneStack(family=Family, context=Context())
    stack.push(Battle)
    stack.top.substack("phases").replace(phase)
    stack.settle()
    if is_covered:
        stack.push(Menu)
    snapshot.save(stack, path)


@pytest.fixture
def stack():
    stack = SceneStack(family=Family, context=Context())
    stack.push(Town)
    stack.top.score = stack.context.hero.x = 40
    return stack


def load_and_settle(stack, path):
    results = []
    snapshot.load(stack, path).then(results.append)
    stack.settle()
    return results[0]


def assert_town_is_untouched(stack):
    assert (stack.dump(), stack.top.score, stack.context.hero) == ("Town=active", 40, Hero(40))
    assert stack.top.hero is stack.context.hero


parametrize_is_covered = pytest.mark.parametrize("is_covered", [False, True])


@parametrize_is_covered
def test_load_ends_only_after_substack_enter_task(stack, path, is_covered):
    save_battle(path, is_covered=is_covered)
    ids = []
    result = snapshot.load(stack, path)
    result.then(lambda _: ids.extend(stack.get(Battle).substack("phases").ids))
    assert (result.pending, stack.busy) == (True, True)
    stack.settle()
    assert (ids, stack.context.events) == (["Attack"], [True])


@parametrize_is_covered
@pytest.mark.parametrize(
    ("phase", "hook", "error", "reason"),
    [
        (Attack, "before_enter", OSError(), "failed:Attack"),
        (Attack, "before_enter", Veto("no"), "vetoed:no"),
        (Attack, "validate", Veto("no"), "vetoed:no"),
        (Opening, "validate", Veto("no"), "vetoed:no"),
    ],
)
def test_load_refused_by_substack_keeps_previous_game(
    stack, path, is_covered, phase, hook, error, reason
):
    save_battle(path, phase, is_covered)
    expected, stack.context.errors[hook] = path.read_bytes(), error
    assert load_and_settle(stack, path).reason == reason
    assert_town_is_untouched(stack)
    assert (stack.context.events[-1], path.read_bytes()) == ("Battle.on_exit", expected)


@parametrize_is_covered
@pytest.mark.parametrize("phase", [Attack, Opening])
def test_load_with_raising_substack_on_enter_keeps_previous_game(stack, path, is_covered, phase):
    save_battle(path, phase, is_covered)
    stack.context.errors["on_enter"] = KeyError()
    with pytest.raises(KeyError):
        load_and_settle(stack, path)
    assert_town_is_untouched(stack)
    assert stack.context.events[-1] == "Battle.on_exit"


def test_cancel_during_substack_enter_task_keeps_previous_game(stack, path):
    save_battle(path)
    snapshot.load(stack, path)
    assert stack.cancel()
    stack.settle()
    assert_town_is_untouched(stack)


def test_suspend_during_substack_enter_task_holds_the_load(stack, path):
    save_battle(path)
    snapshot.load(stack, path)
    stack.suspend()
    stack.settle()
    stack.wake()
    assert (stack.dump(), stack.top.substack("phases").dump()) == ("Battle=active", "Attack=active")


def test_save_during_load_that_fails_is_not_written(stack, path):
    save_battle(path)
    stack.context.errors["before_enter"] = OSError()
    snapshot.load(stack, path)
    snapshot.save(stack, path.with_name("auto.json"))
    stack.settle()
    assert not path.with_name("auto.json").exists()


def test_load_of_save_without_context_state_resets_context(stack, caplog):
    data = snapshot.to_data(stack)
    del data["context"]
    snapshot.from_data(stack, data)
    assert (stack.context.hero, "no state for Context" in caplog.text) == (Hero(0), True)


class Shop(Family):
    coins = 0

    def save_state(self):
        return self.coins

    def load_state(self, coins):
        self.coins = coins


def test_load_warns_of_instance_that_keeps_abandoned_state(stack, caplog):
    data = snapshot.to_data(stack)
    stack.push(Shop())
    snapshot.from_data(stack, data)
    assert "no state for the instance Shop" in caplog.text


class Level(Family):
    def on_enter(self, hero: Hero):
        self.hero, hero.x = hero, 0

    def save_state(self):
        return self.hero

    def load_state(self, hero: Hero):
        self.hero = hero


class Inventory(Family):
    def on_enter(self, hero: Hero):
        hero.x = 0


@parametrize_is_covered
def test_load_undoes_on_enter_changes_to_saved_parameter(stack, is_covered):
    stack.push(Level, hero := Hero())
    if is_covered:
        stack.push(Inventory, hero)
    hero.x = 50
    snapshot.from_data(stack, snapshot.to_data(stack))
    assert stack.get(Level).hero == Hero(50)


class Cave(Family):
    coins = 0

    def on_enter(self, number):
        self.chests = {number: "closed"}

    def on_exit(self):
        self.context.hero.x += 1

    def save_state(self):
        return {"coins": self.coins, "chests": next(iter(self.chests.values()))}

    def load_state(self, state):
        self.chests[next(iter(self.chests))] = state["chests"]
        self.coins = state["coins"]


def test_go_to_loaded_kept_scene_with_other_parameters_matches_unsaved_game(stack):
    stack.go(Cave, 1)
    stack.top.chests[1], stack.top.coins = "open", 3
    stack.go(Town)
    loaded = SceneStack(family=Family, context=Context())
    snapshot.from_data(loaded, snapshot.to_data(stack))
    for game in (stack, loaded):
        game.go(Cave, 2)
        assert (game.top.chests, game.top.coins) == ({2: "closed"}, 3)
    assert snapshot.to_data(loaded) == snapshot.to_data(stack)


def test_save_succeeds_after_on_exit_clears_state_attribute(stack, monkeypatch):
    monkeypatch.setattr(Level, "on_exit", lambda self: setattr(self, "hero", None))
    stack.push(Level, Hero())
    stack.top.hero.x = 7
    stack.pop()
    assert snapshot.to_data(stack)["kept"][0]["state"]["value"] == {"x": 7}


def test_load_without_family_finds_history_class_that_is_not_registered(stack):
    stack.go(Opening)
    loaded = SceneStack(context=Context())
    snapshot.from_data(loaded, snapshot.to_data(stack), scenes=[Menu], fallback=Menu)
    assert (loaded.ids, loaded.back().ok, type(loaded.top)) == (["Opening"], True, Town)


def test_save_includes_empty_container_scene_in_history(stack):
    class EmptyBag(Shop):
        def __len__(self):
            return 0

    stack.go(bag := EmptyBag())
    bag.coins = 4
    stack.go(Menu)
    data, bag.coins = snapshot.to_data(stack), 0
    snapshot.from_data(stack, data, scenes=[bag])
    assert (stack.history, bag.coins) == (["Town", "EmptyBag"], 4)
