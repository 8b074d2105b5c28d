"""Panels on a pygame surface."""

from typing import Any

import pygame

from scenestack.dev._overlay import FONT_NAMES, Canvas, Panel


class SurfaceCanvas(Canvas):
    def __init__(self) -> None:
        super().__init__()
        self._fonts: dict[int, pygame.font.Font] = {}
        self._image = pygame.Surface((0, 0))
        self._covered: tuple[pygame.Surface, pygame.Surface, pygame.Rect] | None = None
        """The last target, and the pixels and the area of it that the panel covers."""

    def get_character_width(self, font_size: int) -> float:
        return self._get_font(font_size).size("n" * 20)[0] / 20

    def prepare_panel(self, target: Any, panel: Panel) -> None:
        self._image = image = pygame.Surface((panel.width, panel.height))
        for y, height, color in panel.boxes:
            image.fill(color, (0, y, panel.width, height))
        for x, y, text, color in panel.texts:
            image.blit(self._get_font(panel.font_size).render(text, True, color), (x, y))

    def draw_panel(self, target: Any) -> None:
        area = self._image.get_rect(bottom=target.get_height())
        self._covered = target, target.subsurface(area).copy(), area
        _blit_unclipped(target, self._image, area)

    def erase_panel(self) -> None:
        covered, self._covered = self._covered, None
        if covered is not None and pygame.display.get_surface() is not None:
            _blit_unclipped(*covered)

    def _get_font(self, size: int) -> pygame.font.Font:
        if size not in self._fonts:
            pygame.font.init()
            path = pygame.font.match_font(FONT_NAMES)
            # pygame scales its default font, which serves if none is installed, by 0.6875.
            self._fonts[size] = pygame.font.Font(path, size if path else round(size / 0.6875))
        return self._fonts[size]


def _blit_unclipped(target: pygame.Surface, image: pygame.Surface, area: pygame.Rect) -> None:
    clip = target.get_clip()
    target.set_clip(None)
    target.blit(image, area)
    target.set_clip(clip)
