"""A stored file of format 3, which every later release must open."""

from scenestack import SceneStack, snapshot

from support import ROOT

GAME = """
import pygame

SWORD = {"damage": 3}

class Enemy(pygame.sprite.Sprite):
    def __init__(self, name, *groups):
        super().__init__(*groups)
        self.name, self.weapon, self.target = name, SWORD, None
        self.image, self.rect = pygame.Surface((9, 9)), pygame.Rect(1, 2, 9, 9)

class Level(Screen):
    def on_enter(self, size):
        self.enemies, self.lock = pygame.sprite.Group(), threading.Lock()

    def play(self):
        first, second = Enemy("Zoë", self.enemies), Enemy("@b", self.enemies)
        first.target, second.target = second, first
        first.image.fill("red")
        self.best_time, self.fuse = float("inf"), self.call_later(2, second.kill)
"""


def test_load_opens_the_stored_file_of_format_3(games):
    game = games.start(GAME)
    stack = SceneStack(family=game.Screen, context={})
    snapshot.load(stack, ROOT / "tests/data/snapshot-3.json")
    first, second = stack.top.enemies
    assert (first.name, second.name, first.target, second.target) == ("Zoë", "@b", second, first)
    assert (first.weapon is game.SWORD, first.image.get_at((8, 8))) == (True, (255, 0, 0, 255))
    assert (stack.top.best_time, stack.context) == (float("inf"), {"lives": 2})
    stack.update(2)
    assert stack.top.enemies.sprites() == [first]
