"""A timed notification. It is on a layer, so scene changes and their effects do not affect it."""

import pygame

from scenestack import SceneStack

from . import art
from .app import App, Screen


class Toast(Screen):
    reentrant = True

    def on_enter(self, text: str) -> None:
        self.text = text
        self.call_later(2.5, self.close)

    def draw(self, target: pygame.Surface) -> None:
        rect = pygame.Rect(0, 0, 9 * len(self.text) + 48, 36)
        rect.center = art.WIDTH // 2, art.HEIGHT - 30
        pygame.draw.rect(target, art.NIGHT, rect, border_radius=18)
        pygame.draw.rect(target, art.ROSE, rect, 1, border_radius=18)
        art.draw_text(target, self.text, 24, rect.center)


def show_toast(stack: SceneStack[App], text: str) -> None:
    stack.root.layer("toasts").replace(Toast, text)
