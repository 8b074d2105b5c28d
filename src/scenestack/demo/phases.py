"""The phases of a level. They are on its substack, so they pause, save and exit with it."""

import pygame

from . import art
from .app import Screen

DIRECTIONS = {
    pygame.K_LEFT: (-1, 0),
    pygame.K_RIGHT: (1, 0),
    pygame.K_UP: (0, -1),
    pygame.K_DOWN: (0, 1),
}


class Phase(Screen):
    banner = ""

    def draw(self, target: pygame.Surface) -> None:
        if self.stack.state_of(self) == "active":
            art.draw_text(target, self.banner, 120, (art.WIDTH / 2, 240), art.GOLD)


class Countdown(Phase):
    reentrant = True

    def on_enter(self, count: int) -> None:
        self.count, self.banner = count, str(count)
        self.call_later(0.4, self.count_down, key="tick")

    def count_down(self) -> None:
        if self.count > 1:
            self.stack.replace(Countdown, self.count - 1)
        else:
            self.stack.replace(Play)


class Play(Phase):
    def update(self, dt: float) -> None:
        hunt = self.stack.owner.hunt
        directions = [direction for key, direction in DIRECTIONS.items() if self.input.held(key)]
        hunt.update(dt, sum(x for x, _ in directions), sum(y for _, y in directions))
        if hunt.is_over:
            self.stack.replace(Finish)


class Finish(Phase):
    def on_enter(self) -> None:
        self.banner = "Well flown" if self.stack.owner.hunt.is_won else "Bitten"
        self.call_later(0.8, self.leave_level, key="leave")

    def leave_level(self) -> None:
        self.stack.owner.show_outcome()
        self.call_later(2, self.leave_level, key="leave")  # fires only if the save failed
