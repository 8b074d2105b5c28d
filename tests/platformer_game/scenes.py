import random

import pygame

from scenestack import Scene

from platformer_game import session
from platformer_game.entities import Coin, Enemy, Hero

SCREEN_SIZE = 200, 60


class Screen(Scene):
    pass


class Title(Screen):
    def update(self, dt):
        if self.input.pressed(pygame.K_SPACE):
            session.reset()
            self.stack.go(Level, 1)

    def draw(self, screen):
        screen.fill((0, 0, 40 * self.enter_count % 256))


class Level(Screen):
    reentrant = True

    def on_enter(self, number):
        self.number = number
        self.hero = Hero(self)
        self.enemies, self.coins = pygame.sprite.Group(), pygame.sprite.Group()
        for x in random.sample(range(20, 190), 5):
            Coin(x, self.coins)
        self.spawn_timer = self.call_later(0.2, self.spawn_enemy)

    def on_exit(self):
        self.context["best_score"] = max(self.context["best_score"], session.score)
        session.all_sprites.empty()

    def spawn_enemy(self):
        Enemy(SCREEN_SIZE[0], next(iter(self.enemies), None), self.enemies)
        self.spawn_timer = self.call_later(random.uniform(0.5, 1), self.spawn_enemy)

    def handle(self, event):
        if event.type == pygame.KEYDOWN and event.key == pygame.K_p:
            self.stack.ask(Pause).then(self.add_score)

    def add_score(self, points):
        session.score += points

    def update(self, dt):
        session.all_sprites.update()
        obstacles = pygame.sprite.Group(self.enemies, self.coins)
        for sprite in pygame.sprite.spritecollide(self.hero, obstacles, False):
            if isinstance(sprite, Enemy):
                session.lives -= 1
                self.stack.go(Level, self.number) if session.lives else self.stack.go(Title)
                return
            if not sprite.is_collected:
                sprite.is_collected = True
                self.add_score(1)
        if self.hero.rect.left > SCREEN_SIZE[0]:
            self.stack.go(Level, self.number + 1)

    def draw(self, screen):
        screen.fill((20 * self.number % 256, 60, 120))
        session.all_sprites.draw(screen)


class Pause(Screen):
    is_overlay = True
    keep_instance = False

    def on_enter(self):
        self.call_later(0.25, lambda: self.close(2))

    def draw(self, screen):
        screen.fill("white", (90, 20, 20, 20))


class Hud(Screen):
    def draw(self, screen):
        screen.fill("yellow", (0, 0, session.score % 200, 2))
        screen.fill("orange", (0, 2, self.context["best_score"] % 200, 2))
        screen.fill("red", (0, 4, 4 * session.lives, 2))
