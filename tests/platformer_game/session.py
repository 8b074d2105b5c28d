"""State in module globals."""

import pygame

score = 0
lives = 2
all_sprites = pygame.sprite.LayeredUpdates()


def reset():
    global score, lives
    score, lives = 0, 2
    all_sprites.empty()
