"""Draws effects and the inspector on a pygame surface. Buffers are allocated once per size."""

from collections.abc import Sequence

import pygame

from scenestack.driver import Painter
from scenestack.driver._inspector import truncate_sections
from scenestack.driver._renderer import Box, Label
from scenestack.effects import Layer

_IS_CE = getattr(pygame, "IS_CE", False)
_TEXT_STYLES = (20, 18, 10), (16, 12, 4), (14, 10, 2)
"""Font size, line height and margin. The panel uses the first style that fits."""


class SurfacePainter(Painter):
    def __init__(self) -> None:
        self._surfaces: dict[str, pygame.Surface] = {}
        self._fonts: dict[int, pygame.font.Font] = {}

    def remember(self, target: pygame.Surface) -> None:
        self._get_surface("old", target).blit(target, (0, 0))

    def clear(self, target: pygame.Surface) -> None:
        target.fill(0)

    def compose(self, target: pygame.Surface, layers: Sequence[Layer]) -> None:
        is_new_in_place = bool(layers) and layers[0].picture == "new" and layers[0].opacity >= 1
        if any(layer.picture == "new" for layer in layers[is_new_in_place:]):
            self._get_surface("new", target).blit(target, (0, 0))
        if not layers or layers[0].opacity < 1:
            self.clear(target)
        bounds = target.get_rect()
        for index, layer in enumerate(layers):
            destination = bounds.move(round(layer.x * bounds.w), round(layer.y * bounds.h))
            if layer.opacity < 1:
                self._blend_layer(target, layer, destination)
                continue
            if index or not is_new_in_place:
                target.blit(self._get_surface(layer.picture, target), destination)
            elif destination != bounds:
                target.scroll(destination.x, destination.y)
            if not index:
                _clear_around(target, destination.clip(bounds))
            self._darken_area(target, destination.clip(bounds), layer.brightness)

    def panel(self, target: pygame.Surface, lines: Sequence[str]) -> None:
        bounds = target.get_rect()
        for size, height, margin in _TEXT_STYLES:
            font = self._get_font(size)
            width = max(13 * size, *(font.size(line)[0] + 2 * margin for line in lines))
            if width + 2 * margin <= bounds.w and len(lines) * height + 4 * margin <= bounds.h:
                break
        lines = truncate_sections(lines, max(1, (bounds.h - 4 * margin) // height))
        box = pygame.Rect(margin, margin, width, len(lines) * height + 2 * margin)
        box = box.clip(bounds.inflate(-2 * margin, -2 * margin))
        clip = target.get_clip()
        target.set_clip(box)
        target.fill((16, 18, 26))
        for row, line in enumerate(lines):
            colour = (226, 230, 240) if line.startswith(" ") else (255, 208, 110)
            target.blit(font.render(line, True, colour), (2 * margin, 2 * margin + row * height))
        pygame.draw.rect(target, (90, 96, 116), box, 1)
        target.set_clip(clip)

    def get_size(self, target: pygame.Surface) -> tuple[int, int]:
        return target.get_size()

    def draw_overlay(
        self, target: pygame.Surface, boxes: Sequence[Box], labels: Sequence[Label]
    ) -> None:
        clip = target.get_clip()
        target.set_clip(None)
        for box in boxes:
            target.fill(box.color, pygame.Rect(box.x, box.y, box.width, box.height))
        for label in labels:
            font = self._get_font(round(label.height * 1.15))
            image = font.render(label.text, True, label.color)
            target.blit(image, image.get_rect(midleft=(label.x, label.y + label.height / 2)))
        target.set_clip(clip)

    def _get_font(self, size: int) -> pygame.font.Font:
        if size not in self._fonts:
            pygame.font.init()
            self._fonts[size] = pygame.font.Font(None, size)
        return self._fonts[size]

    def _blend_layer(self, target: pygame.Surface, layer: Layer, destination: pygame.Rect) -> None:
        image, opacity = self._get_surface("dimmed", target), max(0.0, layer.opacity)
        bounds = image.blit(self._get_surface(layer.picture, target), (0, 0))
        if _IS_CE:  # Two multiplications and an addition are faster than an alpha blit.
            self._darken_area(image, bounds, layer.brightness * opacity)
            self._darken_area(target, destination.clip(bounds), 1 - opacity)
            target.blit(image, destination, special_flags=pygame.BLEND_RGB_ADD)
        else:
            self._darken_area(image, bounds, layer.brightness)
            image.set_alpha(round(255 * opacity))
            target.blit(image, destination)

    def _darken_area(self, target: pygame.Surface, area: pygame.Rect, brightness: float) -> None:
        multiplier = max(0, round(255 * brightness))
        if multiplier >= 255 or not area:
            return
        if _IS_CE:
            target.fill((multiplier, multiplier, multiplier), area, pygame.BLEND_RGB_MULT)
        else:  # In classic pygame, a multiplying fill costs as much as 60 blits.
            black = self._get_surface("black", target)
            black.set_alpha(255 - multiplier)
            target.blit(black, area, area)

    def _get_surface(self, name: str, template: pygame.Surface) -> pygame.Surface:
        surface = self._surfaces.get(name)
        if surface is None or surface.get_size() != template.get_size():
            surface = self._surfaces[name] = pygame.Surface(template.get_size(), 0, template)
            surface.set_alpha(None)
        return surface


def _clear_around(target: pygame.Surface, area: pygame.Rect) -> None:
    width, height = target.get_size()
    left, right = (0, 0, area.left, height), (area.right, 0, width - area.right, height)
    above, below = (0, 0, width, area.top), (0, area.bottom, width, height - area.bottom)
    for strip in (left, right, above, below):
        target.fill(0, strip)
