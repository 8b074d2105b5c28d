"""The game's graphics, drawn procedurally."""

import asyncio
import io
import math
import random
from functools import cache, lru_cache

import pygame
from pygame import Color, Surface

RGB = tuple[int, int, int]
Point = tuple[float, float]

SIZE = WIDTH, HEIGHT = 960, 540
THUMBNAIL_SIZE = 192, 108
CREAM, GOLD, GREY, NIGHT = (244, 238, 220), (255, 214, 110), (150, 156, 184), (10, 12, 30)
LIME, ROSE = (196, 255, 120), (255, 128, 128)

# The (top, horizon) colors by level number. Index 0 is for the menus.
_SKY_GRADIENTS = (
    ((12, 14, 44), (104, 66, 124)),
    ((8, 18, 46), (44, 104, 128)),
    ((8, 24, 30), (62, 116, 88)),
    ((24, 10, 40), (156, 76, 84)),
)


async def load_backdrop(level_number: int) -> Surface:
    return await asyncio.to_thread(render_backdrop, level_number)


@cache
def get_menu_backdrop() -> Surface:
    return render_backdrop(0)


def encode_thumbnail(surface: Surface) -> bytes:
    pygame.image.save(
        pygame.transform.smoothscale(surface, THUMBNAIL_SIZE), png := io.BytesIO(), "png"
    )
    return png.getvalue()


def render_backdrop(level_number: int) -> Surface:
    top, horizon = map(Color, _SKY_GRADIENTS[level_number])
    rng = random.Random(level_number)  # replays depend on the state of the global generator
    surface = Surface(SIZE)
    for y in range(HEIGHT):
        surface.fill(top.lerp(horizon, min(1, y / 420) ** 1.8), (0, y, WIDTH, 1))
    for _ in range(140):
        x, y = rng.randrange(WIDTH), int(rng.triangular(0, 330, 0))
        surface.fill(top.lerp(CREAM, rng.uniform(0.3, 0.9)), (x, y, *[rng.choice((1, 1, 2))] * 2))
    moon = 810 - 45 * level_number, 112
    draw_glow(surface, moon, 150, (56, 54, 58))
    pygame.draw.aacircle(surface, CREAM, moon, 32)
    for depth, (ridge_y, max_tree_height) in enumerate(((385, 34), (440, 58), (505, 96))):
        color = horizon.lerp(NIGHT, 0.42 + 0.25 * depth)
        phase = rng.uniform(0, math.tau)
        ridge = [
            (x, ridge_y + 24 * math.sin(x / 170 + phase) + 9 * math.sin(x / 61 + 2 * phase))
            for x in range(0, WIDTH + 1, 4)
        ]
        pygame.draw.polygon(surface, color, [*ridge, SIZE, (0, HEIGHT)])
        pygame.draw.aalines(surface, color, False, ridge)
        for root in rng.sample(ridge, 26 - 9 * depth):
            _draw_pine(surface, color, root, max_tree_height * rng.uniform(0.6, 1))
    return surface


def _draw_pine(target: Surface, color: Color, root: Point, height: float) -> None:
    x, y = root
    for tier in range(4):
        base, half_width = y + 5 - height * tier / 5, height * (0.27 - 0.05 * tier)
        corners = [(x - half_width, base), (x + half_width, base), (x, base - height * 0.45)]
        pygame.draw.polygon(target, color, corners)
        pygame.draw.aalines(target, color, True, corners)


@cache
def _render_halo(radius: int, color: RGB) -> Surface:
    halo = Surface((2 * radius, 2 * radius))
    for ring_radius in range(radius, 0, -1):
        ring_color = Color("black").lerp(color, (1 - ring_radius / radius) ** 2.2)
        pygame.draw.circle(halo, ring_color, (radius, radius), ring_radius)
    return halo


def draw_glow(target: Surface, position: Point, radius: int, color: RGB) -> None:
    corner = position[0] - radius, position[1] - radius
    target.blit(_render_halo(radius, color), corner, special_flags=pygame.BLEND_RGB_ADD)


def draw_firefly(target: Surface, position: Point, time: float) -> None:
    draw_glow(target, position, round(26 + 7 * math.sin(3 * time)), (150, 200, 70))
    pygame.draw.aacircle(target, (240, 255, 200), position, 3)


def draw_swarm(target: Surface, time: float) -> None:
    for index in range(14):
        x = (index * 271) % WIDTH + 46 * math.sin(time * 0.4 + index)
        draw_firefly(
            target, (x, 330 + (index * 97) % 180 + 20 * math.cos(time * 0.6 + index)), time + index
        )


def draw_lantern(target: Surface, position: Point, is_lit: bool) -> None:
    x, y = round(position[0]), round(position[1])
    draw_glow(target, (x, y), 110 if is_lit else 50, (190, 130, 50))
    pygame.draw.aacircle(target, (70, 44, 24), (x, y - 19), 7, 2)
    pygame.draw.rect(target, (255, 240, 180), (x - 11, y - 14, 22, 28), border_radius=8)
    for top in (y - 17, y + 12):
        pygame.draw.rect(target, (70, 44, 24), (x - 9, top, 18, 5), border_radius=2)


def draw_bat(target: Surface, position: Point, time: float) -> None:
    (x, y), wing_offset = position, 12 * math.sin(11 * time)
    draw_glow(target, position, 58, (150, 50, 90))
    for side in (-1, 1):
        wing = [
            (0, -4),
            (16, -9 - wing_offset),
            (36, -wing_offset),
            (24, 3 - wing_offset / 2),
            (16, 1),
            (0, 9),
        ]
        for polygon in (wing, [(1, -6), (7, -15), (8, -3)]):
            pygame.draw.polygon(target, NIGHT, [(x + side * dx, y + dy) for dx, dy in polygon])
    pygame.draw.aacircle(target, NIGHT, position, 9)
    for side in (-1, 1):
        pygame.draw.aacircle(target, ROSE, (x + 3.5 * side, y - 2), 2)


def dim_surface(target: Surface) -> None:
    target.fill((110, 110, 130), special_flags=pygame.BLEND_RGB_MULT)


def draw_panel(target: Surface, rect: pygame.Rect) -> None:
    pygame.draw.rect(target, (18, 20, 46), rect, border_radius=16)
    pygame.draw.rect(target, (70, 72, 116), rect, 2, border_radius=16)


@lru_cache(maxsize=256)
def _render_text(text: str, size: int, color: RGB) -> Surface:
    return pygame.font.Font(None, size).render(text, True, color)


def draw_text(
    target: Surface,
    text: str,
    size: int,
    position: Point,
    color: RGB = CREAM,
    anchor: str = "center",
) -> None:
    surface = _render_text(text, size, color)
    target.blit(surface, surface.get_rect(**{anchor: position}))
