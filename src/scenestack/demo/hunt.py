"""The simulation of a level: a lantern, fireflies and bats."""

import math
import random
from dataclasses import dataclass

import pygame

from . import art
from .art import Point

_ACCELERATION = 1900
_DRAG = 6
_COLLISION_RADIUS = 32


@dataclass
class Hunt:
    """The state of a level. The field names are keys in save files."""

    number: int
    pace: float
    """The speed factor of the bats."""
    flies: list[Point]
    position: Point = (art.WIDTH / 2, 470.0)
    velocity: Point = (0.0, 0.0)
    lives: int = 3
    time: float = 0.0
    safe_until: float = 1.0
    last_step: float = 0.0
    """The `dt` of the last update."""

    @classmethod
    def create(cls, number: int, brisk: bool) -> Hunt:
        fly_count = 4 + 3 * number
        flies = [(random.uniform(70, 890), random.uniform(110, 420)) for _ in range(fly_count)]
        return cls(number, 1.0 if brisk else 0.6, flies)

    @property
    def is_won(self) -> bool:
        return not self.flies

    @property
    def is_over(self) -> bool:
        return self.is_won or not self.lives

    def get_bat_positions(self, time: float) -> list[Point]:
        time *= self.pace
        return [
            (
                480 + 410 * math.sin(time * (0.7 + 0.13 * index) + 2.1 * index + 1),
                250 + 150 * math.sin(time * (1.1 + 0.17 * index) + index),
            )
            for index in range(2 * self.number)
        ]

    def update(self, dt: float, steer_x: int, steer_y: int) -> None:
        (x, y), (vx, vy) = self.position, self.velocity
        vx += (steer_x * _ACCELERATION - vx * _DRAG) * dt
        vy += (steer_y * _ACCELERATION - vy * _DRAG) * dt
        position = (
            min(max(x + vx * dt, 20), art.WIDTH - 20),
            min(max(y + vy * dt, 30), art.HEIGHT - 20),
        )
        self.position, self.velocity = position, ((position[0] - x) / dt, (position[1] - y) / dt)
        self.time, self.last_step = self.time + dt, dt
        self.flies = [fly for fly in self.flies if math.dist(fly, position) > _COLLISION_RADIUS]
        is_hit = any(
            math.dist(bat, position) < _COLLISION_RADIUS
            for bat in self.get_bat_positions(self.time)
        )
        if is_hit and self.time > self.safe_until:
            self.lives -= 1
            self.safe_until = self.time + 2

    def draw(self, target: pygame.Surface, alpha: float) -> None:
        """Draw the state interpolated by `alpha` between the last two updates."""
        lag = (1 - alpha) * self.last_step
        (x, y), (vx, vy), time = self.position, self.velocity, self.time - lag
        for fly_x, fly_y in self.flies:
            art.draw_firefly(target, (fly_x, fly_y + 4 * math.sin(2 * time + fly_x)), time + fly_x)
        is_flickering = self.lives < 3 and time < self.safe_until and time % 0.3 < 0.15
        art.draw_lantern(target, (x - vx * lag, y - vy * lag), is_lit=not is_flickering)
        for bat in self.get_bat_positions(time):
            art.draw_bat(target, bat, time)
