import random

import pygame

from platformer_game import session
from platformer_game.sprite_sheet import COIN_ROW, ENEMY_ROW, HERO_ROW, cut_frames

GROUND_Y = 52


class Entity(pygame.sprite.Sprite):
    def __init__(self, row, x, *groups):
        super().__init__(session.all_sprites, *groups)
        self.frames = cut_frames(row)
        self.image = self.frames[0]
        self.rect = self.image.get_rect(bottomleft=(x, GROUND_Y))

    def update(self):
        self.image = self.frames[pygame.time.get_ticks() // 100 % len(self.frames)]


class Hero(Entity):
    def __init__(self, level):
        super().__init__(HERO_ROW, 0)
        self.level = level
        self.velocity = pygame.Vector2()
        self.move = self.walk

    def update(self):
        super().update()
        keys = pygame.key.get_pressed()
        self.velocity.x = 2 * keys[pygame.K_RIGHT]
        self.move(keys)
        self.rect.move_ip(self.velocity)

    def walk(self, keys):
        if keys[pygame.K_SPACE]:
            self.velocity.y, self.move = -5, self.fall

    def fall(self, keys):
        self.velocity.y += 0.5
        if self.rect.bottom + self.velocity.y >= GROUND_Y:
            self.rect.bottom, self.velocity.y, self.move = GROUND_Y, 0, self.walk


class Enemy(Entity):
    spawn_count = 0

    def __init__(self, x, leader, *groups):
        super().__init__(ENEMY_ROW, x, *groups)
        Enemy.spawn_count += 1
        self.speed = 1 + Enemy.spawn_count % 2
        self.partner = leader
        if leader is not None:
            leader.partner = self

    def update(self):
        super().update()
        is_alone = self.partner is None or not self.partner.alive()
        self.rect.x -= self.speed if is_alone else random.randrange(3)
        if self.rect.right < 0:
            self.kill()


class Coin(Entity):
    is_collected = False

    def __init__(self, x, *groups):
        super().__init__(COIN_ROW, x, *groups)
        self.alpha = 255

    def update(self):
        super().update()
        if self.is_collected:
            self.alpha -= 15
            self.image.set_alpha(self.alpha)
            if self.alpha <= 0:
                self.kill()
