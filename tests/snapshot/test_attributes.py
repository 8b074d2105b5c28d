"""Scenes with `save_attributes`: what comes back after a load."""

import asyncio
import json
import math
import random
from functools import partial

import pytest

from scenestack import SceneStack, snapshot
from scenestack.snapshot import SnapshotError
from scenestack.snapshot._checksum import compute_value_checksum, get_comparable_state
from scenestack.testing import ContinueDiffers, Game

from game_modules import start_stack

HERO = """
class Hero:
    def __init__(self):
        self.gold, self.items = 10, []

    def buy(self, item="sword"):
        self.items.append(item)
"""
LEVEL = (
    HERO
    + """
class Level(Screen):
    def on_enter(self):
        self.hero = Hero()
"""
)


def extend_level(body):
    """Return the source of a game whose `Level` has `body` after the first line of `on_enter`."""
    return LEVEL + body.lstrip("\n")


def get_save_error(stack):
    with pytest.raises(SnapshotError) as caught:
        snapshot.to_bytes(stack)
    return str(caught.value)


# Objects


def test_load_keeps_two_enemies_that_target_each_other(games):
    game = games.start(LEVEL)
    stack = start_stack(game)
    first, second = stack.top.enemies = [game.Hero(), game.Hero()]
    first.target, second.target = second, first
    game, later = games.restart(stack)
    first, second = later.top.enemies
    assert (type(first), first.target, second.target) == (game.Hero, second, first)


def test_load_keeps_a_spawned_sprite_in_both_groups_and_a_killed_one_in_none(games):
    game = games.start("""
        import pygame

        class Level(Screen):
            def on_enter(self):
                self.drawn, self.solid = pygame.sprite.Group(), pygame.sprite.Group()
                pygame.sprite.Sprite(self.drawn, self.solid).name = "first"
    """)
    stack = start_stack(game)
    stack.top.drawn.sprites()[0].kill()
    game.pygame.sprite.Sprite(stack.top.drawn, stack.top.solid).name = "spawned"
    level = games.restart(stack)[1].top
    (sprite,) = level.drawn
    assert (sprite.name, level.solid.sprites()) == ("spawned", [sprite])
    assert sprite.groups() == [level.drawn, level.solid]


def test_load_restores_the_state_of_random_although_on_enter_draws_from_it(games):
    stack = start_stack(games.start(extend_level("        self.luck = random.random()")))
    data, expected = snapshot.to_bytes(stack), random.random()
    snapshot.from_bytes(stack, data)
    assert random.random() == expected


def test_load_undoes_what_on_enter_does_to_an_argument(games):
    game = games.start(
        HERO
        + """
class Level(Screen):
    def on_enter(self, hero):
        self.hero, hero.gold, hero.is_new = hero, 0, True
        hero.items.append("map")
"""
    )
    stack = start_stack(game, "Level", game.Hero())
    stack.top.hero.gold = 50
    del stack.top.hero.is_new
    assert vars(games.restart(stack)[1].top.hero) == {"gold": 50, "items": ["map"]}


def test_load_deletes_an_attribute_that_was_deleted_in_play(games):
    stack = start_stack(games.start(LEVEL))
    del stack.top.hero
    assert not hasattr(games.restart(stack)[1].top, "hero")


def test_load_builds_an_instance_with_constructor_arguments(games):
    game = games.start(
        LEVEL
        + """
class Battle(Screen):
    def __init__(self, enemy):
        self.enemy, self.scene_id = enemy, "Boss"

    def on_enter(self):
        self.prize = self.enemy.gold
        self.enemy.gold -= 1
"""
    )
    stack = start_stack(game)
    stack.push(game.Battle(stack.top.hero))
    level, battle = later = games.restart(stack)[1]
    assert (later.ids, battle.enemy, battle.prize) == (["Level", "Boss"], level.hero, 10)
    assert level.hero.gold == 9


def test_load_runs_an_on_enter_that_relies_on_an_earlier_entering(games):
    game = games.start(
        HERO
        + """
class Level(Screen):
    reentrant = True

    def on_enter(self):
        if self.enter_count == 1:
            self.hero = Hero()
        self.hero.gold += 1
"""
    )
    stack = start_stack(game)
    stack.replace("Level")
    assert games.restart(stack)[1].top.hero.gold == 12


def test_load_restores_a_kept_scene_that_is_on_no_stack(games):
    game = games.start(LEVEL + "class Shop(Screen): pass")
    stack = start_stack(game, "Shop")
    stack.top.stock = ["rope"]
    stack.reset("Level")
    later = games.restart(stack)[1]
    later.push("Shop")
    assert later.top.stock == ["rope"]


def test_load_resolves_scenes_stacks_and_the_context_to_the_live_ones(games):
    game = games.start(
        extend_level("        self.phases = self.substack('phases', family=Screen)")
        + "\nclass Phase(Screen): pass\nclass App: pass"
    )
    stack = start_stack(game, context=game.App())
    level = stack.top
    level.phases.push("Phase")
    level.hero.links = (level, level.phases.top, stack, stack.layer("hud"), stack.context)
    level.phases.top.hero = level.hero
    later = games.restart(stack, create_context=lambda game: game.App())[1]
    level, phase = later.top, later.top.substack("phases").top
    assert level.hero.links == (level, phase, later, later.layer("hud"), later.context)
    assert (level.phases.top, phase.hero) == (phase, level.hero)


def test_load_passes_a_method_of_a_lower_scene_as_an_argument(games):
    game = games.start(
        LEVEL
        + """
    def pay(self):
        self.hero.gold -= 1

class Dialog(Screen):
    def on_enter(self, on_yes):
        self.was_callable = callable(on_yes)
        assert self.was_callable
        self.on_yes = on_yes
"""
    )
    stack = start_stack(game)
    stack.push("Dialog", stack.top.pay)
    level, dialog = games.restart(stack)[1]
    dialog.on_yes()
    assert level.hero.gold == 9


def test_load_refers_to_a_kept_scene_that_has_no_state(games):
    game = games.start(LEVEL + "class Menu(Screen):\n    save_attributes = False")
    stack = start_stack(game, "Menu")
    menu = stack.top
    stack.reset("Level")
    stack.top.menu = menu
    later = games.restart(stack)[1]
    menu = later.top.menu
    later.push("Menu")
    assert later.top is menu


# Both kinds of state

MIXED = """
@dataclasses.dataclass
class Hero:
    gold: int = 0

class Level(Screen):
    def on_enter(self):
        self.hero = Hero()

class Shop(Screen):
    def save_state(self):
        return self.customers

    def load_state(self, customers: list[Hero]):
        self.customers = customers
"""


def test_load_makes_one_object_of_what_both_kinds_of_state_hold(games):
    stack = start_stack(games.start(MIXED))
    hero = stack.top.hero
    stack.push("Shop")
    stack.top.customers, hero.gold = [hero], 5
    level, shop = games.restart(stack)[1]
    assert (shop.customers[0] is level.hero, level.hero.gold) == (True, 5)


def test_save_prefers_save_state_and_writes_format_2_without_a_graph(games):
    stack = start_stack(games.start(MIXED), "Shop")
    stack.top.customers, stack.top.other = [], 1
    data = snapshot.to_data(stack)
    assert (data["version"], data["levels"][0].keys()) == (2, {"scene", "enter_count", "state"})


def test_load_passes_an_old_save_to_load_state_after_the_scene_adopts_save_attributes(games):
    stack = start_stack(game := games.start(MIXED), "Shop")
    stack.top.customers = [game.Hero(3)]
    game, later = games.restart(stack, MIXED.replace("def save_state", "def unused"))
    assert later.top.customers == [game.Hero(3)]
    assert games.restart(later)[1].top.customers[0].gold == 3


@pytest.mark.parametrize("saves_attributes", [True, False])
def test_save_holds_an_argument_of_100_history_items_once(games, saves_attributes):
    game = games.start(f"""
        @dataclasses.dataclass
        class Hero:
            diary: list[str]

        class Room(Screen):
            save_attributes, reentrant = {saves_attributes}, True

            def on_enter(self, hero: Hero, number: int):
                self.hero = hero
    """)
    hero = game.Hero([f"day {number:6}" for number in range(5400)])
    stack = start_stack(game, "Room", hero, 0)
    for number in range(1, 101):
        stack.go("Room", hero, number)
    assert len(snapshot.to_bytes(stack)) < 150_000
    later = games.restart(stack)[1]
    loaded_hero = later.top.hero
    assert later.back().ok
    assert later.top.hero is loaded_hero
    assert loaded_hero.diary == hero.diary


# The context and the modules


def test_load_fills_a_context_with_save_attributes_in_place(games):
    game = games.start(
        HERO
        + """
class App:
    save_attributes = True

    def __init__(self):
        self.hero, self.database = Hero(), sqlite3.connect(":memory:")

class Level(Screen):
    def on_enter(self):
        self.hero = self.context.hero
        self.hero.gold -= 1
"""
    )
    stack = start_stack(game, context=(app := game.App()))
    data, hero, database = snapshot.to_bytes(stack), app.hero, app.database
    hero.gold, app.added = 0, 1
    snapshot.from_bytes(stack, data)
    assert vars(app) == {"hero": hero, "database": database}
    assert (stack.top.hero, hero.gold) == (hero, 9)
    database.close()


def test_load_restores_a_context_that_is_a_dict(games):
    game = games.start(extend_level("        self.context['hero'] = self.hero"))
    stack = start_stack(game, context={"lives": 3})
    stack.context["lives"] = 1
    later = games.restart(stack, create_context=lambda _: {"lives": 3, "stale": 0})[1]
    assert later.context == {"lives": 1, "hero": later.top.hero}


SESSION = """
import pygame
from random import choice

save_attributes = True
transient_attributes = ("volume",)
SPEED, LEVELS = 5, ["cave"]
score, volume, all_sprites = 0, 1, pygame.sprite.Group()
"""
SESSION_GAME = """
import pygame
from game import session
from game.session import all_sprites

class Level(Screen):
    def on_enter(self):
        session.score = 0
        self.hero = pygame.sprite.Sprite(all_sprites)
"""


def test_load_restores_the_globals_of_a_module_with_save_attributes_in_place(games):
    stack = start_stack(game := games.start(SESSION_GAME, session=SESSION))
    game.session.score, game.session.volume = 40, game.session.choice([0, 0])
    game, later = games.restart(stack)
    assert (game.session.score, game.session.volume) == (40, 1)
    assert game.all_sprites is game.session.all_sprites
    assert game.all_sprites.sprites() == [later.top.hero]


def test_load_keeps_the_new_values_of_unchanged_constants(games):
    stack = start_stack(games.start(SESSION_GAME, session=SESSION))
    game, _ = games.restart(stack, session=SESSION.replace('5, ["cave"]', '6, ["sea"]'))
    assert (game.session.SPEED, game.session.LEVELS) == (6, ["sea"])


def test_load_resets_globals_that_were_changed_or_added_after_the_save(games):
    stack = start_stack(game := games.start(SESSION_GAME, session=SESSION))
    data, session = snapshot.to_bytes(stack), game.session
    session.SPEED, session.added = 9, 1
    session.LEVELS.append("secret")
    snapshot.from_bytes(stack, data)
    assert (session.SPEED, session.LEVELS, hasattr(session, "added")) == (5, ["cave"], False)


def test_failed_load_leaves_the_globals_the_context_and_random_unchanged(games):
    source = SESSION_GAME + "        assert 'fails' not in self.context.get('flags', ())"
    stack = start_stack(game := games.start(source, session=SESSION), context={})
    stack.context["flags"] = ["fails"]
    data, hero = snapshot.to_bytes(stack), stack.top.hero
    stack.context["flags"], game.session.score = [], 7
    random.random()
    random_state = random.getstate()
    with pytest.raises(AssertionError):
        snapshot.from_bytes(stack, data)
    assert (game.session.score, stack.context, stack.top.hero) == (7, {"flags": []}, hero)
    assert (game.all_sprites.sprites(), random.getstate()) == ([hero], random_state)


CONSTANTS = (
    LEVEL
    + """
import enum

class Kind(enum.Enum):
    ORC, ELF = 1, 2

STATS = {Kind.ORC: {"health": 5}, Kind.ELF: {"health": 3}}
NOTHING = object()
EASING = {"linear": lambda x: x}
settings = {"volume": 1}
"""
)


def test_load_resolves_unchanged_globals_by_name(games):
    stack = start_stack(game := games.start(CONSTANTS))
    stack.top.values = [game.STATS[game.Kind.ELF], game.NOTHING, game.EASING["linear"]]
    game, later = games.restart(stack)
    expected = [game.STATS[game.Kind.ELF], game.NOTHING, game.EASING["linear"]]
    assert [*map(id, later.top.values)] == [*map(id, expected)]


def test_load_does_not_roll_back_a_module_without_save_attributes(games):
    stack = start_stack(game := games.start(CONSTANTS))
    stack.top.settings = game.settings
    data = snapshot.to_bytes(stack)
    game.settings["volume"] = 0
    snapshot.from_bytes(stack, data)
    assert stack.top.settings is game.settings == {"volume": 0}


@pytest.mark.parametrize("is_changed", [False, True])
def test_save_stores_a_shared_value_by_name_unless_it_has_changed(games, is_changed):
    source = extend_level("        self.tiles = self.share(load_map, 'cave')['tiles']")
    source += "\ndef load_map(name): return {'tiles': [name]}"
    stack = start_stack(games.start(source))
    stack.top.tiles += ["hole"] * is_changed
    later = games.restart(stack, source.replace("[name]", "['new']"))[1]
    assert later.top.tiles == (["cave", "hole"] if is_changed else ["new"])


# Handles and transient attributes


def test_load_keeps_the_fresh_value_of_a_handle_wherever_it_is_held(games):
    game = games.start(
        extend_level("""
        self.database = sqlite3.connect(":memory:")
        self.own(self.database.close)
        self.hero.tools = (self.database,)
""")
    )
    with start_stack(game) as stack, games.restart(stack)[1] as later:
        assert later.top.hero.tools == (later.top.database,) != (stack.top.database,)
        assert later.top.database.execute("select 1").fetchone() == (1,)


def test_load_keeps_the_fresh_value_of_a_handle_from_the_constructor(games):
    source = LEVEL + "\n    def __init__(self):\n        self.lock = threading.Lock()"
    stack = start_stack(games.start(source))
    stack.top.lock.acquire()
    assert not games.restart(stack)[1].top.lock.locked()


def test_load_gives_transient_attributes_their_fresh_values_in_each_generation(games):
    source = extend_level("""
        self.cache = self.hero.cache = (x for x in "fresh")

Level.transient_attributes = Hero.transient_attributes = ("cache",)
""")
    stack = start_stack(games.start(source))
    for _ in range(2):
        stack = games.restart(stack)[1]
        assert (stack.top.hero.cache, next(stack.top.cache)) == (stack.top.cache, "f")


def test_on_restore_runs_after_every_scene_has_its_attributes(games):
    source = LEVEL + "    def on_restore(self):\n        self.seen = self.stack.top.prices[:]\n"
    stack = start_stack(games.start(source + "class Shop(Screen): pass"))
    stack.push("Shop")
    stack.top.prices = [3]
    level, _ = games.restart(stack)[1]
    assert level.seen == [3]


# Errors


def test_save_lists_every_unsaveable_value_with_its_path_and_keeps_the_old_file(games, save_path):
    stack = start_stack(game := games.start(LEVEL))
    snapshot.save(stack, save_path)
    old_data = save_path.read_bytes()
    stack.top.enemies = [game.Hero() for _ in range(4)]
    stack.top.enemies[3].on_hit = lambda: None
    stack.top.hero.route = {"next": (x for x in ())}
    stack.top.database = database = game.sqlite3.connect(":memory:")
    with pytest.raises(SnapshotError) as caught:
        snapshot.save(stack, save_path)
    database.close()
    for expected in (
        "Level.enemies[3].on_hit is a lambda; use a method",
        "Level.hero.route['next'] is a running generator; keep its position",
        "Level.database is a sqlite3.Connection, which cannot be saved; pass its class",
    ):
        assert expected in str(caught.value)
    assert save_path.read_bytes() == old_data


def test_save_refuses_another_librarys_stateful_object_although_on_enter_made_it(games):
    stack = start_stack(
        games.start("import sched" + extend_level("        self.x = sched.scheduler()"))
    )
    assert "Level.x is a sched.scheduler" in get_save_error(stack)


def test_save_leaves_out_a_history_item_whose_argument_cannot_be_saved(games, caplog):
    game = games.start(LEVEL + "class Dialog(Screen):\n    def on_enter(self, callback): pass")
    stack = start_stack(game, "Dialog", lambda: None)
    stack.go("Level")
    assert "history" not in snapshot.to_data(stack)["levels"][0]
    assert "Dialog.<parameter callback> is a lambda" in caplog.text


WIDGET_GAME = (
    HERO
    + """
import pygame, pygame_menu
from scenestack.hosts.pygame import use_widgets

pygame.init()
pygame.display.set_mode((200, 200))

class Level(Screen):
    def on_enter(self):
        self.hero = Hero()
        self.menu = pygame_menu.Menu("", 200, 200)
        self.button = self.menu.add.button("Buy", CALLBACK)
        use_widgets(self, self.menu)

    def buy(self):
        self.hero.buy()
"""
)


def test_save_names_a_widget_that_holds_a_saved_object(games):
    stack = start_stack(games.start(WIDGET_GAME.replace("CALLBACK", "self.hero.buy")))
    assert "Level.hero is also held by a widget of Level (Menu)" in get_save_error(stack)


@pytest.mark.parametrize(
    "source",
    [
        WIDGET_GAME.replace("CALLBACK", "self.buy"),
        WIDGET_GAME.replace("CALLBACK", "self.hero.buy")
        + "    def on_restore(self):\n        self.button.update_callback(self.hero.buy)",
    ],
    ids=["a method of the scene", "on_restore"],
)
def test_loaded_button_reaches_the_loaded_hero(games, source):
    stack = start_stack(games.start(source))
    stack.top.hero.buy("rope")
    later = games.restart(stack)[1]
    later.top.button.apply()
    assert later.top.hero.items == ["rope", "sword"]


@pytest.mark.parametrize(
    ("statement", "holder"),
    [
        ("listeners.append(self.hero.buy)", "game.listeners[0].__self__"),
        ("Hero.current = self.hero", "game.Hero.current"),
        ("self.stack.layer('hud').push(Hud, self.hero)", "the layer scene Hud.hero"),
        ("self.context.hero = self.hero", "context.hero"),
        ("self.own(self.hero.buy)", "a resource from own of Level"),
        ("self.call_later(9, self.hero.buy, transient=True)", "a transient timer of Level"),
    ],
)
def test_save_names_both_paths_of_an_object_with_an_outside_holder(games, statement, holder):
    game = games.start(
        extend_level(f"""
        {statement}

class Hud(Screen):
    def on_enter(self, hero):
        self.hero = hero

class App: pass
listeners = []
""")
    )
    stack = start_stack(game, context=game.App())
    assert f"Level.hero is also held by {holder}" in get_save_error(stack)


def test_save_names_a_thread_that_holds_a_saved_object(games):
    stack = start_stack(game := games.start(LEVEL))
    event = game.threading.Event()
    thread = game.threading.Thread(target=lambda _: event.wait(), args=[stack.top.hero], name="AI")
    thread.start()
    try:
        assert "Level.hero is also held by the thread 'AI'" in get_save_error(stack)
    finally:
        event.set()
        thread.join()


def test_save_ignores_a_holder_that_the_load_discards(games):
    stack = start_stack(games.start(LEVEL + "class Pause(Screen):\n    in_snapshots = False"))
    hero = stack.top.hero
    stack.push("Pause")
    stack.top.hero = hero
    assert games.restart(stack)[1].ids == ["Level"]


# Timers, tasks and answers


def test_load_replaces_the_timers_of_on_enter_by_the_saved_ones(games):
    stack = start_stack(games.start(extend_level("        self.call_later(1, self.hero.buy)")))
    stack.update(1)
    level = stack.top
    level.fuse = level.call_later(3, partial(level.hero.buy, "bomb"))
    level.call_later(2, level.hero.buy, key="gift")
    stack.update(1)
    later = games.restart(stack)[1]
    later.update(1)
    assert later.top.hero.items == ["sword", "sword"]
    later.update(1)
    assert later.top.hero.items == ["sword", "sword", "bomb"]


def test_loaded_timer_attribute_cancels_the_loaded_timer(games):
    source = extend_level("        self.fuse = self.call_later(1, self.hero.buy)")
    later = games.restart(start_stack(games.start(source)))[1]
    later.top.fuse.cancel()
    later.update(2)
    assert later.top.hero.items == []


def test_timer_that_saves_and_then_starts_again_repeats_after_a_load(games, save_path):
    game = games.start(
        extend_level(f"""
        self.call_later(1, self.tick)

    def tick(self):
        self.hero.gold += 1
        snapshot.save(self.stack, {str(save_path)!r})
        self.call_later(1, self.tick)
""")
    )
    start_stack(game).update(1)
    snapshot.load(later := SceneStack(family=game.Screen), save_path)
    later.update(1)
    assert later.top.hero.gold == 12


def test_timer_that_leaves_the_scene_fires_again_after_loading_the_exit_save(games, save_path):
    game = games.start(
        extend_level(f"""
        self.call_later(1, functools.partial(self.stack.go, Title))

    async def before_exit(self):
        snapshot.save(self.stack, {str(save_path)!r})

class Title(Screen): pass
""")
    )
    stack = start_stack(game)
    stack.update(1)
    stack.settle()
    snapshot.load(stack, save_path)
    stack.update(0)
    stack.settle()
    assert stack.ids == ["Title"]


TASKS = extend_level("""
        self.create_task(self.intro())
        self.create_task(self.earn())

    async def intro(self):
        self.hero.buy("welcome gift")

    async def earn(self):
        while True:
            await self.sleep(1)
            self.hero.gold += 1

    async def before_exit(self):
        self.context.append(snapshot.to_bytes(self.stack))

class Saves(collections.UserList): pass
""")


def test_save_names_a_running_task(games):
    game = games.start(TASKS)
    with start_stack(game, context=game.Saves()) as stack:
        stack.update(0)
        assert "the task Level.earn of Level is running" in get_save_error(stack)


def test_save_on_quitting_logs_a_looping_task_which_runs_after_the_load(games, caplog):
    game = games.start(TASKS)
    with start_stack(game, context=(saves := game.Saves())) as stack:
        stack.update(0)
    assert "the task Level.earn of Level is running" in caplog.text
    with SceneStack(family=game.Screen, context=game.Saves()) as later:
        snapshot.from_bytes(later, saves[0])
        for seconds in (0, 0, 1, 0):
            later.update(seconds)
        assert vars(later.top.hero) == {"gold": 11, "items": ["welcome gift"]}


def test_save_allows_a_transient_task_and_the_task_that_saves(games):
    game = games.start(
        extend_level("""
        self.create_task(self.sleep(9), transient=True)

    async def save(self):
        self.context.data = snapshot.to_bytes(self.stack)

class App: pass
""")
    )
    with start_stack(game, context=game.App()) as stack:
        stack.top.create_task(stack.top.save())
        stack.update(0)
        assert json.loads(stack.context.data)["version"] == 3


ASKING = (
    LEVEL
    + """
    def handle(self, event):
        self.stack.ask(Dialog).then(self.hero.buy)

    async def shop(self):
        self.hero.buy(await self.stack.ask(Dialog))

class Dialog(Screen): pass
"""
)


def test_save_names_a_task_that_awaits_ask(games):
    with start_stack(games.start(ASKING)) as stack:
        stack.top.create_task(stack.top.shop())
        stack.update(0)
        stack.update(0)
        assert stack.ids == ["Level", "Dialog"]
        assert "the task Level.shop of Level is running" in get_save_error(stack)


def test_then_callback_gets_its_answer_after_two_loads(games):
    stack = start_stack(games.start(ASKING))
    stack.handle("shop")
    later = games.restart(games.restart(stack)[1])[1]
    later.top.close("rope")
    assert later.top.hero.items == ["rope"]


# Failed changes


def test_failed_change_gives_a_scene_with_exit_code_its_attributes_and_timers_back(games):
    game = games.start(
        extend_level("""
        self.database = sqlite3.connect(":memory:")

    keep_instance = False

    def on_exit(self):
        self.database.close()
        self.hero.items.clear()
        self.hero = None

class Broken(Screen):
    def on_enter(self):
        raise KeyError
""")
    )
    with start_stack(game) as stack:
        level, hero = stack.top, stack.top.hero
        hero.buy("rope")
        level.call_later(1, hero.buy)
        with pytest.raises(KeyError):
            stack.go("Broken")
        stack.update(1)
        assert (stack.top, level.hero, hero.items) == (level, hero, ["rope", "sword"])
        assert level.database.execute("select 1").fetchone() == (1,)
        assert snapshot.to_data(stack)["version"] == 3


# New versions of the game


def restart_with(games, old, new):
    stack = start_stack(games.start(LEVEL))
    stack.top.hero.gold = 7
    assert old in LEVEL
    return games.restart(stack, LEVEL.replace(old, new))[1].top


def test_added_attribute_of_a_scene_takes_its_fresh_value(games):
    assert restart_with(games, "= Hero()", "= Hero(); self.weather = 'rain'").weather == "rain"


def test_added_attribute_takes_the_class_default(games):
    new = "class Hero:\n    mana = 3\n    def rest(self): self.mana = 9"
    assert restart_with(games, "class Hero:", new).hero.mana == 3


def test_added_attribute_with_no_default_fails_the_load(games):
    with pytest.raises(SnapshotError, match=r"Hero has the new attribute mana.*default"):
        restart_with(games, "10, []", "10, []; self.mana = 3")


def test_removed_attribute_is_dropped_with_a_warning(games, caplog):
    hero = restart_with(games, "self.gold, self.items = 10, []", "self.items = []").hero
    assert vars(hero) == {"items": []}
    assert "Hero no longer has the saved attribute gold" in caplog.text


def test_removed_attribute_may_hold_an_instance_of_a_removed_class(games):
    stack = start_stack(games.start(LEVEL))
    later = games.restart(stack, "class Level(Screen): pass")[1]
    assert (later.ids, hasattr(later.top, "hero")) == (["Level"], False)


@pytest.mark.parametrize(("old", "new"), [("gold", "coins"), ("hero", "player")])
def test_removal_with_an_addition_fails_the_load(games, old, new):
    with pytest.raises(SnapshotError, match=f"renamed_attributes = {{'{old}': '{new}'}}"):
        restart_with(games, f"self.{old}", f"self.{new}")


@pytest.mark.parametrize(("new_name", "expected"), [("coins", 7), (None, 0)])
def test_renamed_attributes_explains_a_removal_with_an_addition(games, new_name, expected):
    new = f"    coins, renamed_attributes = 0, {{'gold': {new_name!r}}}\n"
    old = "    def __init__(self):\n        self.gold"
    assert restart_with(games, old, new + old.replace("gold", "coins")).hero.coins == expected


@pytest.mark.parametrize("saves_attributes", [True, False])
def test_renamed_attributes_renames_a_parameter(games, saves_attributes):
    source = f"""
        class Level(Screen):
            save_attributes = {saves_attributes}

            def on_enter(self, OLD: tuple[int, int]):
                self.context.append(OLD)
            # RENAMES
        class Log(collections.UserList): pass
    """
    stack = start_stack(game := games.start(source), "Level", (1, 2), context=game.Log())
    source = source.replace("OLD", "NEW").replace(
        "# RENAMES", "renamed_attributes = {'OLD': 'NEW'}"
    )
    assert games.restart(stack, source, lambda game: game.Log())[1].context == [(1, 2)]


@pytest.mark.parametrize(
    "definition", ["class Paladin: pass", "class Knight:\n    former_ids = ('Paladin',)"]
)
def test_load_finds_a_class_that_has_moved_or_was_renamed(games, definition):
    # No other test module may define this name, since each counts as a module of the game.
    stack = start_stack(game := games.start("class Paladin: pass\nclass Level(Screen): pass"))
    stack.top.hero = game.Paladin()
    data = snapshot.to_bytes(stack)
    game = games.start("from game import actors\nclass Level(Screen): pass", actors=definition)
    snapshot.from_bytes(later := SceneStack(family=game.Screen), data)
    assert type(later.top.hero).__module__ == "game.actors"


def test_load_with_a_fallback_keeps_the_context_of_a_removed_scene(games):
    stack = start_stack(games.start(LEVEL), context={"lives": 3})
    stack.context["lives"] = 1
    data, game = snapshot.to_bytes(stack), games.start("class Map(Screen): pass")
    snapshot.from_bytes(later := SceneStack(family=game.Screen, context={}), data, fallback="Map")
    assert (later.ids, later.context) == (["Map"], {"lives": 1})


# Leaf types in `save_state`

STATE_GAME = """
import sched

snapshot.register_type(sched.scheduler, lambda _: "clock", lambda _: sched.scheduler())

@dataclasses.dataclass
class State:
    times: dict[tuple[int, int], float]
    generators: list[random.Random]
    scheduler: sched.scheduler | None = None

class Level(Screen):
    def save_state(self):
        return self.state

    def load_state(self, state: ANNOTATION):
        self.state = state
"""


def test_save_state_returns_infinity_and_nan_with_no_annotation(games):
    stack = start_stack(games.start(STATE_GAME.replace(": ANNOTATION", "")))
    stack.top.state = {"best_time": math.inf, "others": [-math.inf, math.nan, None]}
    assert snapshot.to_data(stack)["version"] == 3
    assert repr(games.restart(stack)[1].top.state) == repr(stack.top.state)


def test_save_state_returns_a_shared_generator_and_a_registered_type(games):
    stack = start_stack(game := games.start(STATE_GAME.replace("ANNOTATION", "State")))
    generator = random.Random(1)
    stack.top.state = game.State({(1, 2): math.inf}, [generator] * 2, game.sched.scheduler())
    state = games.restart(stack)[1].top.state
    assert (state.times, type(state.scheduler)) == ({(1, 2): math.inf}, game.sched.scheduler)
    assert [x.random() for x in state.generators] == [generator.random(), generator.random()]


def test_save_state_error_for_a_cycle_names_save_attributes(games):
    stack = start_stack(games.start(STATE_GAME.replace(": ANNOTATION", "")))
    stack.top.state = []
    stack.top.state.append(stack.top.state)
    assert "for a cycle, set save_attributes = True" in get_save_error(stack)


# Other features

PLAYED_GAME = extend_level("""
        self.visited = {Hero(), Hero()}

    def handle(self, event):
        self.hero.buy(event)

    def update(self, dt):
        self.hero.gold += random.randrange(PRICE)
        self.hero.steps = getattr(self, "step_count", 0)
        self.step_count = self.hero.steps + 1

PRICE = 9
""")


def test_slots_load_the_backup_of_a_damaged_save_that_was_written_in_the_background(
    games, tmp_path
):
    stack, slots = start_stack(games.start(LEVEL)), snapshot.Slots(folder=tmp_path / "saves")
    for stack.top.hero.gold in (1, 2):
        asyncio.run(slots.save_async(stack, "one"))
    (slots.folder / "slot-one.json").write_text("{")
    slots.load(stack, "one")
    assert stack.top.hero.gold == 1


def test_fork_follows_a_scene_with_save_attributes(games):
    game = games.start(PLAYED_GAME)
    with Game(partial(start_stack, game)) as test_game:
        test_game.advance(3)
        assert test_game.fork()
        test_game.send("rope")
        test_game.advance(3)


def test_fork_names_the_attribute_that_depends_on_a_transient_one(games):
    game = games.start(PLAYED_GAME + "Level.transient_attributes = ('step_count',)")
    with Game(partial(start_stack, game)) as test_game:
        test_game.advance(3)
        test_game.fork()
        with pytest.raises(ContinueDiffers, match=r"Level\.hero\.steps is '?3"):
            test_game.advance()


def test_checksum_covers_nested_attributes_and_survives_a_load(games):
    def compute_state_checksum(scene):
        return compute_value_checksum(get_comparable_state(scene))

    stack = start_stack(games.start(PLAYED_GAME))
    next(iter(stack.top.visited)).buy()
    checksum = compute_state_checksum(stack.top)
    assert compute_state_checksum(games.restart(stack)[1].top) == checksum
    stack.top.hero.buy()
    assert compute_state_checksum(stack.top) != checksum
