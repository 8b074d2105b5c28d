"""A generated sprite sheet, from which each sprite cuts and scales its own frames."""

import pygame

TILE_SIZE = 4
HERO_ROW, ENEMY_ROW, COIN_ROW = range(3)
_FRAME_COUNT = 3

SHEET = pygame.Surface((TILE_SIZE * _FRAME_COUNT, TILE_SIZE * 3))
for row, color in enumerate(("red", "green", "yellow")):
    for column in range(_FRAME_COUNT):
        SHEET.fill(color, (column * TILE_SIZE, row * TILE_SIZE, 2 + column, TILE_SIZE))


def cut_frames(row):
    frames = []
    for column in range(_FRAME_COUNT):
        tile = SHEET.subsurface(column * TILE_SIZE, row * TILE_SIZE, TILE_SIZE, TILE_SIZE)
        frames.append(pygame.transform.scale_by(tile, 2))
        frames[-1].set_colorkey("black")
    return frames
