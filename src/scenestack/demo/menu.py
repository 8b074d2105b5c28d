"""The base class of menus: a column of buttons with keyboard and mouse input."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pygame

from . import art
from .app import Screen

_SELECTION_OFFSETS = {pygame.K_UP: -1, pygame.K_LEFT: -1, pygame.K_DOWN: 1, pygame.K_RIGHT: 1}


class Button(NamedTuple):
    label: str
    action: Callable[[], object]
    is_dimmed: bool = False


class Menu(Screen):
    heading = ""
    subheading = ""
    first_button_y = 230
    selected_index = 0
    time = 0.0

    def get_buttons(self) -> list[Button]:
        return []

    def on_escape(self) -> None:
        """Called when the Escape key is pressed."""

    def get_button_rect(self, index: int) -> pygame.Rect:
        return pygame.Rect(art.WIDTH // 2 - 170, self.first_button_y + 54 * index, 340, 44)

    def on_exit(self) -> None:
        self.selected_index = 0

    def update(self, dt: float) -> None:
        self.time += dt

    def handle(self, event: Any) -> None:
        buttons = self.get_buttons()
        if event.type == pygame.KEYDOWN:
            if event.key in _SELECTION_OFFSETS:
                self.selected_index = (self.selected_index + _SELECTION_OFFSETS[event.key]) % len(
                    buttons
                )
            elif event.key in (pygame.K_RETURN, pygame.K_KP_ENTER, pygame.K_SPACE):
                buttons[self.selected_index].action()
            elif event.key == pygame.K_ESCAPE:
                self.on_escape()
        elif (
            event.type in (pygame.MOUSEMOTION, pygame.MOUSEBUTTONDOWN)
            and "synthetic" not in event.dict
        ):
            for index, button in enumerate(buttons):
                if self.get_button_rect(index).collidepoint(event.pos):
                    self.selected_index = index
                    if event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
                        button.action()

    def draw(self, target: pygame.Surface) -> None:
        buttons, center_x = self.get_buttons(), art.WIDTH / 2
        if not self.is_overlay:
            target.blit(art.get_menu_backdrop(), (0, 0))
            art.draw_swarm(target, self.time)
        if self is not self.stack.top:  # below a dialog, draw only the backdrop
            return
        if self.is_overlay:
            art.dim_surface(target)
            column = (
                self.get_button_rect(0)
                .union(self.get_button_rect(len(buttons) - 1))
                .inflate(90, 70)
            )
            art.draw_panel(target, column.union(column.move(0, -95)))
        heading_size, heading_offset = (52, 80) if self.is_overlay else (92, 108)
        art.draw_text(
            target,
            self.heading,
            heading_size,
            (center_x, self.first_button_y - heading_offset),
            art.GOLD,
        )
        art.draw_text(
            target, self.subheading, 26, (center_x, self.first_button_y - heading_offset / 2.3)
        )
        for index, button in enumerate(buttons):
            self.draw_button(target, index, button)

    def draw_button(self, target: pygame.Surface, index: int, button: Button) -> None:
        rect, is_selected = self.get_button_rect(index), index == self.selected_index
        fill_color = (art.GREY if button.is_dimmed else art.GOLD) if is_selected else (34, 36, 74)
        pygame.draw.rect(target, fill_color, rect, border_radius=22)
        text_color = art.NIGHT if is_selected else art.GREY if button.is_dimmed else art.CREAM
        art.draw_text(target, button.label, 30, rect.center, text_color)
