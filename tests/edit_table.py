"""Kinds of edit, for the tests of `scenestack dev`, its docs and benchmarks/reloading.py.

In a source, `«before¦after»` marks the edit, and a line `# file: NAME` starts another file than
game.py. A .png file is one colour and a width. `setup` runs after `from game import *`, and makes
the live objects. `probe` is evaluated before and after the edit.
"""

import io
import re
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple


class Edit(NamedTuple):
    title: str
    source: str
    setup: str
    probe: str
    expected: object
    notice: str | None = None
    """For an edit that cannot take effect: a part of what the screen says."""


def get_files(source, is_edited):
    text = re.sub(r"«(.*?)¦(.*?)»", r"\2" if is_edited else r"\1", dedent(source), flags=re.S)
    parts = ["game.py", *re.split(r"^# file: (\S+)\n", text, flags=re.M)]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def write_files(directory, source, is_edited):
    """Write the files whose contents differ, and return their paths."""
    paths = []
    for name, text in get_files(source, is_edited).items():
        path = Path(directory, name)
        contents = encode_image(*text.split()) if name.endswith(".png") else text.encode()
        if text.strip() and (not path.exists() or path.read_bytes() != contents):
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(contents)
            paths.append(str(path))
    return paths


def encode_image(color, width=4):
    import pygame

    surface, file = pygame.Surface((int(width), 4)), io.BytesIO()
    surface.fill(color)
    pygame.image.save(surface, file, "image.png")
    return file.getvalue()


def evaluate_probe(edit, namespace):
    try:
        return eval(edit.probe, namespace)
    except Exception as error:
        return error


EDITS = [
    Edit(
        "Method body",
        """
        class Hero:
            def get_speed(self):
                return «1¦2»
        """,
        "hero = Hero()",
        "hero.get_speed()",
        2,
    ),
    Edit(
        "Function body",
        """
        def get_damage():
            return «1¦2»
        """,
        "",
        "get_damage()",
        2,
    ),
    Edit(
        "New method",
        """
        class Hero:
            def walk(self): ...
            «¦def jump(self): return 2»
        """,
        "hero = Hero()",
        "hero.jump()",
        2,
    ),
    Edit(
        "Deleted method",
        """
        class Actor:
            def get_speed(self): return 2
        class Hero(Actor):
            def walk(self): ...
            «def get_speed(self): return 1¦»
        """,
        "hero = Hero()",
        "hero.get_speed()",
        2,
    ),
    Edit(
        "New hook",
        """
        from scenestack import Scene, SceneStack
        class Level(Scene):
            def draw(self, target): ...
            «¦def update(self, dt): self.context.append(dt)»
        """,
        "stack = SceneStack(context=[]); stack.push(Level)",
        "stack.update(2) or stack.context",
        [2],
    ),
    Edit(
        "Deleted hook",
        """
        from scenestack import Scene, SceneStack
        class Level(Scene):
            def draw(self, target): ...
            «def handle(self, event): return True¦»
        """,
        "stack = SceneStack(); stack.push(Level)",
        'bool(stack.handle("key"))',
        False,
    ),
    Edit(
        "Signature of `on_enter`",
        """
        from scenestack import Scene, SceneStack
        class Level(Scene):
            reentrant = True
            def on_enter(self«¦, number»):
                self.number = «1¦number»
        """,
        "stack = SceneStack(); stack.push(Level)",
        "stack.go(Level, 2) and stack.top.number",
        2,
    ),
    Edit(
        "Default argument",
        """
        def get_damage(base=«1¦2», *, bonus=«0¦3»):
            return base + bonus
        """,
        "",
        "get_damage()",
        5,
    ),
    Edit(
        "First use of `super()` in a method",
        """
        class Actor:
            def get_speed(self): return 1
        class Hero(Actor):
            def get_speed(self): return «1¦super().get_speed() + 1»
        """,
        "callback = Hero().get_speed",
        "callback()",
        2,
    ),
    Edit(
        "Constant",
        """
        SPEED = «1¦2»
        def get_speed(): return SPEED
        """,
        "",
        "get_speed()",
        2,
    ),
    Edit(
        "Constant derived from an edited one",
        """
        TILE = «16¦32»
        WIDTH = TILE * 10
        """,
        "",
        "game.WIDTH",
        320,
    ),
    Edit(
        "Constant derived in another module",
        """
        import settings
        WIDTH = settings.TILE * 10
        # file: settings.py
        TILE = «16¦32»
        """,
        "",
        "game.WIDTH",
        320,
    ),
    Edit(
        "Constant computed by an edited function",
        """
        def get_tile_size(): return «16¦32»
        def get_width(): return get_tile_size() * 10
        WIDTH = get_width()
        """,
        "",
        "game.WIDTH",
        320,
    ),
    Edit(
        "Constant used as a default argument",
        """
        SPEED = «1¦2»
        class Hero:
            def move(self, speed=SPEED): return speed
        """,
        "hero = Hero()",
        "hero.move()",
        2,
    ),
    Edit(
        "Constant behind `from x import y`",
        """
        from settings import SPEED
        def get_speed(): return SPEED
        # file: settings.py
        SPEED = «1¦2»
        """,
        "",
        "get_speed()",
        2,
    ),
    Edit(
        "Constant behind `from x import *`",
        """
        from settings import *
        def get_speed(): return SPEED
        # file: settings.py
        SPEED = «1¦2»
        """,
        "",
        "get_speed()",
        2,
    ),
    Edit(
        "One item of a dict that also holds state",
        """
        STATE = {"score": 0, "speed": «1¦2»}
        """,
        'STATE["score"] = 40',
        "STATE",
        {"score": 40, "speed": 2},
    ),
    Edit(
        "Table that a loop fills",
        """
        COUNT = «2¦3»
        WAVES = []
        for index in range(COUNT):
            WAVES.append(index * 10)
        """,
        "",
        "WAVES",
        [0, 10, 20],
    ),
    Edit(
        "Function beside a global that holds state",
        """
        score = 0
        def get_score(): return score * «1¦2»
        """,
        "game.score = 40",
        "get_score()",
        80,
    ),
    Edit(
        "Class attribute",
        """
        class Hero:
            speed = «1¦2»
        """,
        "hero = Hero()",
        "hero.speed",
        2,
    ),
    Edit(
        "Class attribute beside one that holds state",
        """
        class Enemy:
            count = 0
            speed = «1¦2»
        """,
        "Enemy.count = 7",
        "(game.Enemy.count, game.Enemy.speed)",
        (7, 2),
    ),
    Edit(
        "New attribute in `__init__`",
        """
        class Hero:
            def __init__(self):
                self.x = 0
                «¦self.items = []»
        """,
        "hero = Hero()",
        "hero.items",
        [],
    ),
    Edit(
        "Base class",
        """
        class Walker:
            def move(self): return "walk"
        class Flyer:
            def move(self): return "fly"
        class Hero(«Walker¦Flyer»):
            pass
        """,
        "hero = Hero()",
        "hero.move()",
        "fly",
    ),
    Edit(
        "New dataclass field",
        """
        from dataclasses import dataclass, field
        @dataclass
        class Hero:
            x: int = 0
            «¦items: list = field(default_factory=list)»
        """,
        "hero = Hero(5)",
        "hero == game.Hero(5, [])",
        True,
    ),
    Edit(
        "Default of a dataclass field",
        """
        from dataclasses import dataclass
        @dataclass
        class Hero:
            lives: int = «3¦5»
        """,
        "",
        "Hero().lives",
        5,
    ),
    Edit(
        "New enum member",
        """
        from enum import Enum
        class Mode(Enum):
            WALK = 1
            «¦FLY = 2»
        """,
        "mode = Mode.WALK",
        "(mode is game.Mode.WALK, type(game.Mode(2)) is type(mode))",
        (True, True),
    ),
    Edit(
        "Value of an enum member",
        """
        from enum import Enum
        class Speed(Enum):
            FAST = «1¦2»
        """,
        "speed = Speed.FAST",
        "(speed.value, game.Speed(2) is speed)",
        (2, True),
    ),
    Edit(
        "Property",
        """
        class Hero:
            @property
            def speed(self): return «1¦2»
        """,
        "hero = Hero()",
        "hero.speed",
        2,
    ),
    Edit(
        "Static method and class method",
        """
        class Hero:
            @staticmethod
            def get_width(): return «1¦2»
            @classmethod
            def get_height(cls): return «1¦3»
        """,
        "hero = Hero()",
        "(hero.get_width(), hero.get_height())",
        (2, 3),
    ),
    Edit(
        "Body of a decorated function",
        """
        def double(function):
            return lambda: 2 * function()
        @double
        def get_damage(): return «1¦2»
        """,
        "",
        "get_damage()",
        4,
    ),
    Edit(
        "New decorator",
        """
        def double(function):
            return lambda: 2 * function()
        «¦@double»
        def get_damage(): return 1
        """,
        "",
        "get_damage()",
        2,
    ),
    Edit(
        "Class that a decorator registers",
        """
        ENEMIES = []
        def register(cls):
            ENEMIES.append(cls)
            return cls
        @register
        class Bat:
            speed = «1¦2»
        """,
        "",
        "[cls.speed for cls in game.ENEMIES]",
        [2],
    ),
    Edit(
        "Cached function",
        """
        from functools import cache
        @cache
        def get_damage(): return «1¦2»
        """,
        "",
        "get_damage()",
        2,
    ),
    Edit(
        "Constant that a cached function reads",
        """
        from functools import cache
        DAMAGE = «1¦2»
        @cache
        def get_damage(): return DAMAGE
        """,
        "",
        "get_damage()",
        2,
    ),
    Edit(
        "Cached property",
        """
        from functools import cached_property
        class Hero:
            @cached_property
            def speed(self): return «1¦2»
        """,
        "hero = Hero()",
        "hero.speed",
        2,
    ),
    Edit(
        "Closure",
        """
        def create_attack(base):
            def attack(): return base * «1¦2»
            return attack
        """,
        "attack = create_attack(10)",
        "attack()",
        20,
    ),
    Edit(
        "Stored lambda",
        """
        class Menu:
            def __init__(self):
                self.actions = [lambda: "play", lambda: «"exit"¦"quit"»]
        """,
        "menu = Menu()",
        "[action() for action in menu.actions]",
        ["play", "quit"],
    ),
    Edit(
        "Stored bound method",
        """
        class Hero:
            def buy(self): return «1¦2»
        """,
        "callback = Hero().buy",
        "callback()",
        2,
    ),
    Edit(
        "Callback of a running timer",
        """
        from scenestack import Scene, SceneStack
        class Level(Scene):
            def on_enter(self):
                self.call_later(2, self.spawn)
            def spawn(self):
                self.context.append(«"bat"¦"boss"»)
        """,
        "stack = SceneStack(context=[]); stack.push(Level)",
        "stack.update(1) or stack.context",
        ["boss"],
    ),
    Edit(
        "Kept scene that is off the stack",
        """
        from scenestack import Scene, SceneStack
        class Title(Scene): ...
        class Shop(Scene):
            def on_enter(self): self.context.append(«"old"¦"new"»)
        """,
        "stack = SceneStack(context=[]); stack.push(Shop); stack.go(Title)",
        "stack.go(Shop) and stack.go(Title) and stack.context[-1]",
        "new",
    ),
    Edit(
        "New scene",
        """
        from scenestack import Scene, SceneStack
        class Screen(Scene): ...
        class Title(Screen): ...
        «¦class Shop(Screen): ...»
        """,
        "stack = SceneStack(family=Screen); stack.push(Title)",
        'stack.go("Shop").ok',
        True,
    ),
    Edit(
        "New module",
        """
        «¦import weapons»
        def get_damage(): return «1¦weapons.DAMAGE»
        # file: weapons.py
        «¦DAMAGE = 2»
        """,
        "",
        "get_damage()",
        2,
    ),
    Edit(
        "Image",
        """
        import pygame
        pygame.display.init()
        IMAGE = pygame.image.load("hero.png")
        # file: hero.png
        «red¦blue»
        """,
        "",
        "IMAGE.get_at((0, 0))[:3]",
        (0, 0, 255),
    ),
    Edit(
        "Frames cut from a sprite sheet at import",
        """
        import pygame
        pygame.display.init()
        SHEET = pygame.image.load("sheet.png")
        FRAMES = [pygame.transform.scale2x(SHEET.subsurface(x, 0, 2, 2)) for x in (0, 2)]
        # file: sheet.png
        «red¦blue»
        """,
        "",
        "FRAMES[1].get_at((0, 0))[:3]",
        (0, 0, 255),
    ),
    Edit(
        "Data file that is read at import",
        """
        import json, pathlib
        STATS = json.loads(pathlib.Path("stats.json").read_text())
        # file: stats.json
        {"speed": «1¦2»}
        """,
        "",
        'STATS["speed"]',
        2,
    ),
    Edit(
        "Value that `__init__` has already assigned",
        """
        class Hero:
            def __init__(self):
                self.speed = «1¦2»
        """,
        "hero = Hero()",
        "hero.speed",
        2,
        "Hero.__init__",
    ),
    Edit(
        "Generator or task that is already running",
        """
        def patrol():
            while True:
                yield «1¦2»
        """,
        "steps = patrol()",
        "next(steps)",
        2,
        "patrol",
    ),
    Edit(
        "Closure that needs another outer variable",
        """
        def create_attack(base, bonus):
            def attack(): return base«¦ + bonus»
            return attack
        """,
        "attack = create_attack(1, 1)",
        "attack()",
        2,
        "create_attack.<locals>.attack",
    ),
    Edit(
        "`__slots__` of a class that has instances",
        """
        class Hero:
            __slots__ = ("x", «¦"y"»)
        """,
        "hero = Hero()",
        'hasattr(type(hero), "y")',
        True,
        "Existing Hero objects",
    ),
    Edit(
        "Statement that created the stack",
        """
        from scenestack import SceneStack
        stack = SceneStack(context=«1¦2»)
        """,
        "running_stack = stack",
        "running_stack.context",
        2,
        "the game is using stack",
    ),
]
