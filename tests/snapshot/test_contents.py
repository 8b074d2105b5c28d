"""What a snapshot includes and omits, and which objects stay shared."""

import json
from dataclasses import dataclass, field, make_dataclass
from typing import NewType

import pytest

from scenestack import Scene, SceneStack, snapshot
from scenestack.snapshot import SnapshotError

from support import ROOT


class Family(Scene):
    pass


@dataclass
class Hero:
    gold: int = 0
    bag: list[str] = field(default_factory=list)


class Level(Family):
    def on_enter(self):
        self.hero, self.fire_count = Hero(), 0
        self.limit = self.call_later(10, self.fire, key="limit")

    def fire(self):
        self.fire_count += 1

    def save_state(self):
        return self.hero

    def load_state(self, hero: Hero):
        self.hero = hero


class Shop(Family):
    def on_enter(self, hero: Hero, bag: tuple[list[str]] = ()):
        self.hero, self.bag = hero, bag


class Menu(Family):
    stackable = True

    def on_enter(self, image=None): ...


class Pause(Menu):
    in_snapshots = False


class Purse:
    def __init__(self):
        self.heroes = {}

    def save_state(self):
        return self.heroes

    def load_state(self, heroes: dict[tuple[int, int], Hero]):
        self.heroes = heroes


@pytest.fixture
def stack():
    stack = SceneStack(family=Family, context=Purse())
    stack.push(Level)
    return stack


def load_into_new_stack(stack, edit=lambda data: None, **options):
    data = json.loads(json.dumps(snapshot.to_data(stack), sort_keys=True))
    edit(data)
    loaded = SceneStack(family=Family, context=Purse())
    assert snapshot.from_data(loaded, data, **options).ok
    return loaded


def test_save_omits_a_scene_with_in_snapshots_false(stack):
    stack.push(Pause, object())
    stack.go(Menu)
    stack.push(Pause)
    loaded = load_into_new_stack(stack)
    assert (loaded.dump(), loaded.history) == ("Level=paused,Menu=active", [])


def test_save_replaces_an_omitted_scene_with_the_previous_one_in_history(stack):
    stack.top.hero.gold = 4
    stack.go(Pause)
    loaded = load_into_new_stack(stack)
    assert (loaded.ids, loaded.top.hero.gold) == (["Level"], 4)


def test_save_with_an_unsaveable_parameter_suggests_in_snapshots(stack):
    stack.push(Menu, object())
    with pytest.raises(SnapshotError, match=r"Menu's parameter image.*in_snapshots = False"):
        snapshot.to_data(stack)


def test_save_during_shutdown_omits_an_entry_with_an_unsaveable_parameter(stack, tmp_path, caplog):
    stack.top.before_exit = lambda: snapshot.save_async(stack, tmp_path / "save.json")
    stack.push(Menu, object())
    assert stack.shutdown().ok
    snapshot.load(stack, tmp_path / "save.json")
    assert (stack.ids, "Menu is left out" in caplog.text) == (["Level"], True)


def test_save_omits_unsaveable_history(stack, caplog):
    stack.go(Menu, (1, 2))
    stack.go(Level)
    assert (load_into_new_stack(stack).history, "Menu is left out" in caplog.text) == (
        ["Level"],
        True,
    )


@pytest.mark.parametrize("entry", [{"scene": "Gone"}, {"scene": "Menu", "params": {"old": 1}}])
def test_load_omits_invalid_history_and_stateless_entries(stack, caplog, entry):
    def edit(data):
        data["levels"][0]["history"] = [entry, {"scene": "Menu"}]
        data["levels"].append(entry)

    loaded = load_into_new_stack(stack, edit)
    assert (loaded.dump(), loaded.history, len(caplog.messages)) == ("Level=active", ["Menu"], 2)


def test_load_raises_for_an_unknown_scene_below_a_state(stack):
    with pytest.raises(SnapshotError, match="unknown scene 'Gone'"):
        load_into_new_stack(stack, lambda data: data["levels"].insert(0, {"scene": "Gone"}))


def test_load_enters_fallback_and_keeps_the_context_and_known_states(stack):
    stack.context.heroes[0, 0] = Hero(3)
    stack.top.hero.gold = 5
    unknown_record = {"scene": "Gone", "state": {"version": 1, "value": 0}}
    loaded = load_into_new_stack(
        stack, lambda data: data["levels"].append(unknown_record), fallback=Menu
    )
    assert (loaded.ids, loaded.context.heroes) == (["Menu"], {(0, 0): Hero(3)})
    assert snapshot.to_data(loaded)["kept"][0]["state"]["value"]["gold"] == 5


def test_load_ignores_fallback_if_every_scene_is_known(stack):
    assert load_into_new_stack(stack, fallback=Menu).ids == ["Level"]


def test_load_restarts_a_task_that_was_awaiting_ask(stack):
    class Form(Family):
        def on_enter(self):
            self.create_task(self.fill_in())

        async def fill_in(self):
            self.answers = [await self.stack.ask(Menu), await self.stack.ask(Menu)]

    def answer_questions(stack, *values):
        for value in values:
            stack.update(0)
            stack.pop(value)
        stack.update(0)

    stack.push(Form)
    answer_questions(stack, "first")
    loaded = load_into_new_stack(stack)
    answer_questions(loaded, "one", "two")
    assert (loaded.ids, loaded.top.answers) == (["Level", "Form"], ["one", "two"])
    stack.shutdown()


def test_save_keeps_an_asked_entry_with_a_result_handler_or_a_state(stack):
    class Asker(Family):
        def update(self, dt):
            self.stack.ask(Menu)

        def on_result(self, value): ...

    stack.reset(Asker)
    stack.update(0)
    stack.ask(Level)
    stack.ask(Menu)
    assert load_into_new_stack(stack).ids == ["Asker", "Menu", "Level"]


def test_load_restores_an_object_shared_by_state_parameter_and_context(stack):
    hero = stack.context.heroes[2, 1] = stack.top.hero
    stack.context.heroes[0, 0] = Hero()
    stack.push(Shop, hero=hero, bag=(hero.bag,))
    loaded = load_into_new_stack(stack)
    (level, shop), heroes = loaded, loaded.context.heroes
    shop.bag[0].append("sword")
    assert level.hero is shop.hero is heroes[2, 1] is not heroes[0, 0]
    assert level.hero.bag == ["sword"]


def test_load_merges_only_copies_that_are_equal_after_migration(stack, monkeypatch):
    stack.push(Shop, stack.top.hero)
    data = snapshot.to_data(stack)
    monkeypatch.setattr(Level, "state_version", 2, raising=False)
    for extra in (0, 1):
        migrate = classmethod(lambda _, state, version, extra=extra: {**state, "gold": extra})
        monkeypatch.setattr(Level, "migrate_state", migrate, raising=False)
        snapshot.from_data(stack, data)
        level, shop = stack
        assert (level.hero is shop.hero, level.hero.gold, shop.hero.gold) == (not extra, extra, 0)


def change_fields(monkeypatch, **defaults):
    fields = [(name, object, field(default=value)) for name, value in defaults.items()]
    cls = make_dataclass("Hero", [(name, int | list, default) for name, _, default in fields])

    def load_state(self, hero: cls): ...

    monkeypatch.setattr(Level, "load_state", load_state)


@pytest.mark.parametrize("has_shape", [True, False], ids=["format 2", "format 1"])
def test_load_raises_for_a_renamed_field_and_suggests_migrate_state(stack, monkeypatch, has_shape):
    data = snapshot.to_data(stack)
    if not has_shape:
        del data["levels"][0]["state"]["shape"]
    change_fields(monkeypatch, coins=0, bag=0)
    with pytest.raises(
        SnapshotError, match=r"field gold, which Hero lacks, and no coins.*migrate_state"
    ):
        snapshot.from_data(stack, data)


@pytest.mark.parametrize(
    ("fields", "message_count"), [({"bag": 0}, 1), ({"gold": 0, "bag": 0, "new": 0}, 0)]
)
def test_load_logs_a_removed_field_but_not_an_added_one(
    stack, monkeypatch, caplog, fields, message_count
):
    data = snapshot.to_data(stack)
    change_fields(monkeypatch, **fields)
    assert snapshot.from_data(stack, data).ok
    assert len(caplog.messages) == message_count


def test_load_restores_the_remaining_delay_of_a_keyed_timer(stack):
    stack.update(9)
    loaded = load_into_new_stack(load_into_new_stack(stack))
    loaded.update(0.9)
    assert (loaded.top.fire_count, loaded.time) == (0, pytest.approx(9.9))
    loaded.update(0.1)
    assert loaded.top.fire_count == 1


@pytest.mark.parametrize(
    "end_timer", [lambda stack: stack.update(10), lambda stack: stack.top.limit.cancel()]
)
def test_load_keeps_an_ended_timer_inactive_until_it_is_restarted(stack, end_timer):
    end_timer(stack)
    loaded = load_into_new_stack(stack)
    loaded.update(100)
    assert loaded.top.fire_count == 0
    loaded.top.call_later(5, loaded.top.fire, key="limit")
    loaded.top.call_later(1, loaded.top.fire, key="limit")
    loaded.update(100)
    assert loaded.top.fire_count == 1


def test_failed_go_keeps_the_remaining_delay_of_a_keyed_timer(stack):
    class Broken(Family):
        def on_enter(self):
            raise KeyError

    stack.update(9)
    with pytest.raises(KeyError):
        stack.go(Broken)
    stack.update(1)
    assert stack.top.fire_count == 1


def test_load_restores_all_of_a_format_2_file():
    stack = SceneStack(family=Family, context=Purse())
    snapshot.load(stack, ROOT / "tests/data/snapshot-2.json")
    level, shop = stack
    assert (stack.time, level.hero, shop.bag) == (4.0, Hero(7, ["map"]), (["map"],))
    assert level.hero is shop.hero is stack.context.heroes[1, 2]
    assert level.substack("menus").dump() == "Menu=paused"
    stack.pop()
    stack.update(6)
    assert level.fire_count == 1


def test_load_raises_for_a_renamed_field_behind_a_new_type(stack, monkeypatch):
    def declare_field(name):
        cls = NewType("Player", make_dataclass("Hero", [(name, int, 0)]))

        def load_state(self, hero: cls): ...

        monkeypatch.setattr(Level, "load_state", load_state)
        return cls.__supertype__

    stack.top.hero = declare_field("coins")(5)
    data = snapshot.to_data(stack)
    declare_field("gold")
    with pytest.raises(SnapshotError, match="field coins, which Hero lacks"):
        snapshot.from_data(stack, data)


def test_save_removes_the_replacement_of_an_omitted_scene_from_history(stack):
    stack.go(Menu)
    stack.go(Pause)
    loaded = load_into_new_stack(stack)
    assert (loaded.ids, loaded.history) == (["Menu"], ["Level"])


def test_save_does_not_duplicate_the_replacement_of_an_omitted_scene(stack):
    stack.go(Pause)
    stack.push(Level)
    assert load_into_new_stack(stack).ids == ["Level"]


def test_save_keeps_an_asked_entry_with_a_keyed_timer(stack):
    stack.ask(Menu)
    stack.top.call_later(5, stack.pop, key="limit")
    assert load_into_new_stack(stack).ids == ["Level", "Menu"]


def test_load_raises_for_an_unknown_scene_with_a_state_in_its_substack(stack):
    def rename(data):
        data["levels"][1]["scene"] = "Gone"

    class Phase(Family):
        def save_state(self):
            return 1

        def load_state(self, state): ...

    stack.push(Menu)
    stack.top.substack("phases").push(Phase)
    with pytest.raises(SnapshotError, match="unknown scene 'Gone'"):
        load_into_new_stack(stack, rename)
