"""Make docs/dev.gif: a game under `scenestack dev`, beside the file that is being edited.

    python docs/dev_animation.py [OUTPUT]

It needs pygame-ce and Pillow, and no display.
"""

import importlib
import os
import sys
import tempfile
from contextlib import chdir, redirect_stderr
from io import StringIO
from pathlib import Path

os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", PYGAME_HIDE_SUPPORT_PROMPT="1")

import pygame
from PIL import Image

from scenestack import SceneStack
from scenestack.dev._overlay import FONT_NAMES
from scenestack.dev._session import Session
from scenestack.hosts.pygame import Host

SOURCE = """\
import pygame
from scenestack import Scene

GRAVITY = 0.5
COLOR = "orange"

class Level(Scene):
    def on_enter(self):
        self.x = self.y = self.speed = 0
        self.trail = []

    def update(self, dt):
        self.x = (self.x + 2) % 520
        self.speed += GRAVITY
        self.y += self.speed
        if self.y > 340:
            self.speed = -11
        self.trail = self.trail[-150:]
        self.trail += [(self.x, self.y)]

    def draw(self, screen):
        screen.fill("midnightblue")
        for point in self.trail:
            pygame.draw.circle(
                screen, COLOR, point, 2)
        pygame.draw.circle(
            screen, COLOR, point, 14)
"""
EDITS = [
    ("GRAVITY = ", "0.5", "0.2"),
    ("COLOR = ", '"orange"', '"springgreen"'),
    ("self.speed = ", "-11", "-self.sped"),
    ("self.speed = -self.", "sped", "speed"),
]
"""The text before each edit, what it replaces, and what it types."""
GAME_SIZE = 520, 420
EDITOR_WIDTH = 340
ROW_HEIGHT = 15
TICKS_PER_IMAGE = 4


class Animation:
    def __init__(self, host, path):
        self.images = []
        self._host, self._path = host, path
        self._source, self._edited_row = SOURCE, None
        self._font = pygame.font.SysFont(FONT_NAMES, 12)

    def play_images(self, count):
        for _ in range(count):
            for _ in range(TICKS_PER_IMAGE):
                self._host.frame((), 1 / 60)
                pygame.time.wait(2)  # The file watcher runs in real time.
            self._capture_image()

    def type_edit(self, prefix, old, new):
        before, _, after = self._source.partition(prefix + old)
        self._edited_row = before.count("\n")
        for length in range(len(new) + 1):
            self._source = before + prefix + new[:length] + after
            self.play_images(1)
        self._path.write_text(self._source)

    def _capture_image(self):
        surface = pygame.Surface((EDITOR_WIDTH + GAME_SIZE[0], GAME_SIZE[1]))
        surface.fill((246, 246, 242))
        for row, text in enumerate(self._source.splitlines()):
            y = 8 + row * ROW_HEIGHT
            if row == self._edited_row:
                surface.fill((255, 236, 160), (0, y, EDITOR_WIDTH, ROW_HEIGHT))
            surface.blit(self._font.render(text, True, (36, 40, 52)), (10, y))
        surface.blit(self._host.screen, (EDITOR_WIDTH, 0))
        image = Image.frombytes("RGB", surface.get_size(), pygame.image.tobytes(surface, "RGB"))
        self.images.append(image)


def record_images(directory):
    (path := Path(directory, "game.py")).write_text(SOURCE)
    sys.path.insert(0, directory)
    session, stack = Session(), SceneStack()
    pygame.init()
    pygame.display.set_mode(GAME_SIZE)
    stack.push(importlib.import_module("game").Level)
    with redirect_stderr(StringIO()), Host(stack) as host:
        animation = Animation(host, path)
        animation.play_images(30)
        for edit, image_count in zip(EDITS, (35, 20, 65, 45), strict=True):
            animation.type_edit(*edit)
            animation.play_images(image_count)
    session.close()
    return animation.images


def main(output_path):
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        images = record_images(directory)
    samples = images[::20]
    sheet = Image.new("RGB", (images[0].width, images[0].height * len(samples)))
    for index, image in enumerate(samples):
        sheet.paste(image, (0, index * image.height))
    palette = sheet.quantize(128, Image.Quantize.FASTOCTREE)
    first, *others = (x.quantize(palette=palette, dither=Image.Dither.NONE) for x in images)
    duration = round(1000 * TICKS_PER_IMAGE / 60, -1)
    first.save(output_path, save_all=True, append_images=others, duration=duration, loop=0)


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else Path(__file__).with_name("dev.gif")).resolve())
