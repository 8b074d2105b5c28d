import gc
import sys
import traceback
import weakref

import pytest

from scenestack import SceneStack, snapshot

# What runs again


def test_reload_runs_no_unchanged_statement(import_game, capsys):
    game = import_game("""
        print("imported")
        SPEED = «1¦2»
        class Hero:
            image = print("loaded")
            «¦def jump(self): ...»
    """)
    capsys.readouterr()
    game.apply_edit()
    assert capsys.readouterr().out == ""


def test_reload_of_comment_changes_no_global(import_game):
    game = import_game("«¦# a comment»\nscore = 0")
    game.module.score = 40
    game.apply_edit()
    assert game.module.score == 40


def test_reload_with_equal_result_runs_no_dependent(import_game, capsys):
    game = import_game("SIZE = «4¦2 + 2»\nprint(SIZE)")
    capsys.readouterr()
    game.apply_edit()
    assert capsys.readouterr().out == ""


def test_reload_runs_new_call_once(import_game, capsys):
    game = import_game("print('old')\n«¦print('new')»")
    capsys.readouterr()
    game.apply_edit()
    assert capsys.readouterr().out == "new\n"


def test_reload_gives_each_reader_of_reused_variable_its_own_value(import_game):
    game = import_game("size = 1\nSMALL = [size]\nsize = «2¦3»\nLARGE = [size]")
    game.apply_edit()
    assert (game.module.SMALL, game.module.LARGE) == ([1], [3])


def test_reload_applies_augmented_assignment_once(import_game):
    game = import_game("SPEED = 1\nSPEED += «1¦5»")
    game.apply_edit()
    assert game.module.SPEED == 6


def test_reload_keeps_import_of_name_that_game_has_rebound(import_game):
    game = import_game(
        "from settings import SPEED, lives\n# file: settings.py\nlives = 3\nSPEED = «1¦2»"
    )
    game.module.lives = 1
    game.apply_edit()
    assert (game.module.SPEED, game.module.lives) == (2, 1)


def test_reload_of_star_import_keeps_later_assignment(import_game):
    game = import_game("from settings import *\nSPEED = 9\n# file: settings.py\nSPEED = «1¦2»")
    game.apply_edit()
    assert game.module.SPEED == 9


def test_reload_of_several_files_runs_imported_module_first(import_game):
    game = import_game("""
        import first, second
        # file: first.py
        «SPEED = 1¦from second import SPEED»
        # file: second.py
        «pass¦SPEED = 2»
    """)
    game.apply_edit()
    assert game.module.first.SPEED == 2


def test_reload_follows_relative_import_in_package(import_game):
    game = import_game("""
        from data import level
        # file: data/__init__.py
        pass
        # file: data/level.py
        from . import constants as c
        WIDTH = c.TILE * 2
        # file: data/constants.py
        TILE = «1¦2»
    """)
    game.apply_edit()
    assert game.module.level.WIDTH == 4


def test_reload_of_base_attribute_updates_derived_constant(import_game):
    game = import_game("""
        class Actor:
            speed = «1¦2»
            sprint = speed * 2
        class Hero(Actor): ...
        LIMIT = Hero.sprint * 10
    """)
    game.apply_edit()
    assert game.module.LIMIT == 40


def test_reload_skips_main_guard_of_imported_module(import_game, capsys):
    game = import_game("if __name__ == '__main__':\n    print(«1¦2»)")
    game.apply_edit()
    assert capsys.readouterr().out == ""


# Values


def test_reload_keeps_attributes_that_edit_does_not_change(import_game):
    game = import_game("""
        class Player:
            def __init__(self, speed):
                self.speed, self.x = speed, 0
        player = Player(«1¦2»)
    """)
    player = game.module.player
    player.x = 50
    game.apply_edit()
    assert (game.module.player, player.speed, player.x) == (player, 2, 50)


def test_reload_of_alias_leaves_previous_target_unchanged(import_game):
    game = import_game("EASY = [1]\nHARD = [2]\nCURRENT = «EASY¦HARD»")
    game.apply_edit()
    assert (game.module.EASY, game.module.CURRENT is game.module.HARD) == ([1], True)


def test_reload_of_alias_between_equal_values_rebinds_it(import_game):
    game = import_game("FIRST = []\nSECOND = []\nCURRENT = «FIRST¦SECOND»")
    game.apply_edit()
    assert game.module.CURRENT is game.module.SECOND


def test_reload_applies_order_of_dict(import_game):
    game = import_game("MENU = {«'a': 1, 'b': 2¦'b': 2, 'c': 3, 'a': 1»}")
    game.apply_edit()
    assert list(game.module.MENU) == ["b", "c", "a"]


def test_reload_tells_equal_values_of_different_types_apart(import_game):
    game = import_game("SIZE = («1¦1.0», 2)")
    game.apply_edit()
    assert type(game.module.SIZE[0]) is float


def test_reload_of_registry_keeps_what_decorators_registered(import_game):
    game = import_game("""
        ACTIONS = {«¦"wait": None»}
        def register(function):
            ACTIONS[function.__name__] = function
            return function
        @register
        def jump(): ...
    """)
    game.apply_edit()
    assert {"wait": None, "jump": game.module.jump} == game.module.ACTIONS


# Definitions


def test_reload_updates_line_numbers_of_unchanged_function(import_game):
    game = import_game("«¦\n\n»def fail():\n    raise ValueError")
    game.apply_edit()
    with pytest.raises(ValueError) as raised:
        game.module.fail()
    assert traceback.extract_tb(raised.tb)[-1].line == "raise ValueError"


def test_reload_keeps_stored_bound_method_equal_to_new_one(import_game):
    game = import_game("class Hero:\n    def move(self«¦, speed=1»): ...")
    hero = game.module.Hero()
    callback = hero.move
    game.apply_edit()
    assert callback == hero.move


def test_reload_forwards_stored_function_to_library_decorator(import_game):
    game = import_game("import functools\n«¦@functools.cache»\ndef create(): return []")
    create = game.module.create
    game.apply_edit()
    assert create() is game.module.create()


def test_reload_leaves_imported_function_that_definition_shadows(import_game):
    game = import_game("""
        «from tools import get_speed¦def get_speed(): return 2»
        # file: tools.py
        def get_speed(): return 1
    """)
    game.apply_edit()
    assert (game.module.get_speed(), sys.modules["tools"].get_speed()) == (2, 1)


def test_reload_turns_function_into_generator(import_game):
    game = import_game("def count(): «return¦yield» 1")
    count = game.module.count
    game.apply_edit()
    assert list(count()) == [1]


def test_reload_updates_nested_class_and_private_names(import_game):
    game = import_game("""
        class Level:
            class Door:
                __width = «1¦2»
                «¦def get_width(self): return self.__width»
    """)
    door = game.module.Level.Door()
    game.apply_edit()
    assert door.get_width() == 2


def test_reload_keeps_frozen_dataclass_with_slots_usable(import_game):
    game = import_game("""
        from dataclasses import dataclass, replace
        @dataclass(frozen=True, slots=True)
        class Point:
            x: int
            «¦def double(self): return replace(self, x=2 * self.x)»
    """)
    point = game.module.Point(1)
    game.apply_edit()
    assert point.double() == game.module.Point(2)


def test_reload_adds_field_of_base_dataclass_to_subclass(import_game):
    game = import_game("""
        from dataclasses import dataclass
        @dataclass
        class Actor:
            x: int = 0
            «¦y: int = 0»
        @dataclass
        class Hero(Actor): ...
    """)
    hero_class = game.module.Hero
    game.apply_edit()
    assert hero_class(1, 2).y == 2


def test_reload_adds_member_to_int_enum(import_game):
    game = import_game(
        "from enum import IntEnum\nclass Tile(IntEnum):\n    WALL = 1\n    «¦DOOR = 2»"
    )
    tile_class = game.module.Tile
    game.apply_edit()
    assert [(type(x), x.name) for x in tile_class] == [(tile_class, "WALL"), (tile_class, "DOOR")]


def test_reload_leaves_no_duplicate_subclass(import_game):
    game = import_game("class Enemy: ...\nclass Bat(Enemy):\n    speed = «1¦2»")
    game.apply_edit()
    assert game.module.Enemy.__subclasses__() == [game.module.Bat]


def test_reload_keeps_attribute_that_game_added_to_class(import_game):
    game = import_game("class Bat:\n    speed = «1¦2»")
    game.module.Bat.frames = [1]
    game.apply_edit()
    assert game.module.Bat.frames == [1]


def test_reload_keeps_cache_that_edit_does_not_affect(import_game):
    game = import_game("from functools import cache\n@cache\ndef get_world(): return []\nX = «1¦2»")
    world = game.module.get_world()
    game.apply_edit()
    assert game.module.get_world() is world


def test_reload_finds_functions_after_gc_freeze(import_game):
    game = import_game("def get_speed(): return «1¦2»")
    gc.freeze()
    try:
        game.apply_edit()
    finally:
        gc.unfreeze()
    assert game.module.get_speed() == 2


def test_repeated_reloads_free_previous_versions(import_game):
    game = import_game("class Hero:\n    def move(self): return «1¦2»\n    «¦def jump(self): ...»")
    game.apply_edit()
    code = weakref.ref(game.module.Hero.move.__code__)
    game.revert_edit()
    game.apply_edit()
    gc.collect()
    assert code() is None


# Deletions


def test_reload_of_cut_and_pasted_class_keeps_its_instances_and_state(import_game):
    game = import_game("«class Hero: ...\nscore = 0¦pass»")
    hero, game.module.score = game.module.Hero(), 40
    game.apply_edit()
    game.revert_edit()
    assert (type(hero), game.module.score) == (game.module.Hero, 40)


def test_reload_makes_deleted_scene_unknown(import_game):
    game = import_game("""
        from scenestack import Scene
        class Screen(Scene): ...
        «class Shop(Screen): ...¦»
    """)
    stack = SceneStack(family=game.module.Screen)
    stack.push("Shop")
    stack.clear()
    game.apply_edit()
    assert stack.push("Shop").reason == "unknown:Shop"


@pytest.mark.parametrize(
    ("source", "notice"),
    [
        ("«print()¦pass»", "game.py, line 1 was deleted, but what it did is not undone."),
        (
            "class Hero:\n    «def buy(self): ...¦pass»\n    def bind(self): return self.buy\n"
            "def create(): return Hero().bind()",
            "Hero.buy was deleted, but a stored callback still calls it.",
        ),
    ],
)
def test_reload_reports_deletion_that_has_no_effect(import_game, source, notice):
    game = import_game(source)
    _callback = getattr(game.module, "create", list)()
    assert game.apply_edit().unapplied_edits == [notice]


def test_edited_function_is_uncalled_until_its_first_call(import_game, project):
    game = import_game("def jump(): return «1¦2»")
    game.module.jump()
    game.apply_edit()
    before = project.program.tracer.get_uncalled_names()
    game.module.jump()
    assert (before, project.program.tracer.get_uncalled_names()) == (["jump"], [])


# Atomicity

FAILING_SOURCE = """
    import settings
    from scenestack import Scene
    ENEMIES = []
    STATE = {"speed": «1¦2»}
    class Screen(Scene): ...
    class Level(Screen):
        size = «1¦2»
        def get_speed(self«¦, bonus=0»): return «1¦2»
        «¦def jump(self): ...»
    «¦class Shop(Screen): ...»
    def register(): ENEMIES.append("bat")
    «¦register()»
    «¦FAILURE»
    # file: settings.py
    TILE = «1¦2»
"""


@pytest.mark.parametrize("failure", ["1 / 0", "def (", "import missing", "raise SystemExit"])
def test_failed_reload_changes_nothing(import_game, failure):
    game = import_game(FAILING_SOURCE.replace("FAILURE", failure))
    module = game.module
    names = set(vars(module))
    with pytest.raises((ZeroDivisionError, SyntaxError, ImportError, SystemExit)):
        game.apply_edit()
    assert (module.STATE, module.ENEMIES, module.settings.TILE) == ({"speed": 1}, [], 1)
    assert (module.Level.size, module.Level().get_speed()) == (1, 1)
    assert (set(vars(module)), hasattr(module.Level, "jump")) == (names, False)
    assert SceneStack(family=module.Screen).push("Shop").reason == "unknown:Shop"


def test_reload_after_failure_applies_files_of_failed_reload(import_game):
    game = import_game(FAILING_SOURCE.replace("FAILURE", "1 / 0"))
    with pytest.raises(ZeroDivisionError):
        game.apply_edit()
    game.source = FAILING_SOURCE.replace("FAILURE", "")
    game.apply_edit()
    assert (game.module.settings.TILE, game.module.ENEMIES) == (2, ["bat"])


def test_reload_rejects_async_hook(import_game):
    game = import_game(
        "from scenestack import Scene\nclass Level(Scene):\n    «¦async »def update(self, dt): ..."
    )
    with pytest.raises(TypeError, match=r"Level\.update is async"):
        game.apply_edit()


# Checkpoints


def test_restore_checkpoint_keeps_reload_and_restores_state(import_game):
    game = import_game("""
        from scenestack import Scene
        SPEED = «1¦2»
        STATE = {"score": 0, "size": «1¦2»}
        ENEMIES = []
        lives = 3
        def register(cls):
            ENEMIES.append(cls)
            return cls
        «¦@register
        class Bat: ...»
        class Level(Scene):
            gravity = «1¦2»
            def on_enter(self):
                self.x = 0
                «¦self.items = []»
            «def crawl(self): ...¦def jump(self): ...»
    """)
    module, stack = game.module, SceneStack()
    stack.push(module.Level)
    checkpoint = snapshot.create_checkpoint(stack)
    module.STATE["score"], module.lives, stack.top.x = 40, 1, 50
    game.apply_edit()
    stack.top.items.append("key")
    assert snapshot.restore_checkpoint(stack, checkpoint)
    assert (module.SPEED, module.Level.gravity, module.ENEMIES) == (2, 2, [module.Bat])
    assert (hasattr(stack.top, "jump"), hasattr(stack.top, "crawl")) == (True, False)
    assert (module.STATE, module.lives) == ({"score": 0, "size": 2}, 3)
    assert (stack.top.x, stack.top.items) == (0, [])


# Imports


def test_reload_after_failure_imports_new_module_again(import_game):
    source = """
        from scenestack import Scene
        class Screen(Scene): ...
        SHOPS = []
        «¦import shop; FAILURE»
        # file: shop.py
        import game
        class Shop(game.Screen): ...
        game.SHOPS.append(Shop)
    """
    game = import_game(source.replace("FAILURE", "1 / 0"))
    with pytest.raises(ZeroDivisionError):
        game.apply_edit()
    game.source = source.replace("FAILURE", "pass")
    game.apply_edit()
    stack = SceneStack(family=game.module.Screen)
    stack.push("Shop")
    assert [type(stack.top)] == game.module.SHOPS


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
@pytest.mark.parametrize("is_resolved", [False, True])
def test_reload_updates_lazy_import(import_game, is_resolved):
    game = import_game("""
        lazy from settings import SPEED
        def get_speed(): return SPEED
        # file: settings.py
        SPEED = «1¦2»
    """)
    if is_resolved:
        game.module.get_speed()
    game.apply_edit()
    assert game.module.get_speed() == 2


def test_second_reload_finds_closure_created_after_first(import_game):
    game = import_game("def create(): return lambda: «1¦2»")
    game.apply_edit()
    closure = game.module.create()
    game.revert_edit()
    assert closure() == 1


def test_second_reload_clears_cache_created_after_first(import_game):
    game = import_game("""
        from functools import cache
        def get_speed(): return «1¦2»
        def create(): return cache(get_speed)
    """)
    game.apply_edit()
    cached = game.module.create()
    cached()
    game.revert_edit()
    assert cached() == 1


# Classes that cannot be changed in place


@pytest.mark.parametrize(
    ("definition", "instance"),
    [
        ("class Item(enum.IntEnum):\n    KEY = «1¦2»", "Item.KEY"),
        ("class Item(typing.NamedTuple):\n    x: int\n    «¦y: int = 0»", "Item(1)"),
        ("class Item(msgspec.Struct):\n    x: list\n    «¦y: int = 0»", "Item([])"),
        ("class Item(«object¦dict»): ...", "Item()"),
    ],
)
def test_reload_replaces_class_whose_layout_changed(import_game, definition, instance):
    game = import_game(f"import enum, msgspec, typing\n{definition}\nCLASSES = [Item]")
    item = eval(instance, vars(game.module))
    assert game.apply_edit().unapplied_edits == ["Existing Item objects keep their old class."]
    assert game.module.CLASSES == [game.module.Item] != [type(item)]


# Saves


def test_save_after_reload_includes_new_dataclass_field(import_game):
    game = import_game("""
        from dataclasses import dataclass
        from scenestack import Scene
        @dataclass
        class Hero:
            x: int = 0
            «¦y: int = 0»
        @dataclass
        class State:
            hero: Hero
        class Level(Scene):
            def on_enter(self): self.state = State(Hero())
            def save_state(self): return self.state
            def load_state(self, state: State): self.state = state
    """)
    stack = SceneStack()
    stack.push(game.module.Level)
    snapshot.from_bytes(stack, snapshot.to_bytes(stack))
    game.apply_edit()
    stack.top.state.hero.y = 5
    snapshot.from_bytes(stack, snapshot.to_bytes(stack))
    assert stack.top.state.hero.y == 5


@pytest.mark.parametrize(
    "value",
    [
        '{"speed": «1¦2»}',
        "{(0, 0): «1¦2», (0, 1): 3}",
        '{«¦"size": [1], »"speed": 1}',
        "[1«¦, [2]»]",
        "«[1]¦{1: [2]}»",
        "Stats(«1¦2»)",
    ],
)
def test_save_attributes_stores_edited_constant_by_name(import_game, value):
    game = import_game(f"""
        from scenestack import Scene
        class Stats:
            def __init__(self, speed): self.speed = speed
        STATS = {value}
        class Level(Scene):
            save_attributes = True
    """)
    stack = SceneStack()
    stack.push(game.module.Level)
    game.apply_edit()
    stack.top.stats = game.module.STATS
    assert snapshot.from_bytes(stack, snapshot.to_bytes(stack))
    assert stack.top.stats is game.module.STATS


def test_save_attributes_after_reload_still_sees_changes_of_play(import_game):
    game = import_game("""
        from scenestack import Scene
        STATE = {"score": 0, "speed": «1¦2»}
        class Level(Scene):
            save_attributes = True
            def on_enter(self): self.state = STATE
    """)
    stack = SceneStack()
    stack.push(game.module.Level)
    game.module.STATE["score"] = 40
    game.apply_edit()
    with pytest.raises(snapshot.SnapshotError, match=r"also held by game\.STATE"):
        snapshot.to_bytes(stack)


def test_load_of_saved_module_keeps_edited_constant(import_game):
    game = import_game("""
        from scenestack import Scene
        save_attributes = True
        SPEED, SIZES, score = «1¦2», [«1¦2»], 0
        class Level(Scene):
            save_attributes = True
    """)
    stack, module = SceneStack(), game.module
    stack.push(module.Level)
    module.score = 40
    data = snapshot.to_bytes(stack)
    game.apply_edit()
    module.score = 50
    assert snapshot.from_bytes(stack, data)
    assert (module.SPEED, module.SIZES, module.score) == (2, [2], 40)
