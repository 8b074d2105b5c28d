"""Copy the demo with an injected fault, and run `explore` on a copy."""

import importlib
import itertools
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pygame

import scenestack.demo
from scenestack.hosts.pygame import PygameInputs
from scenestack.testing import explore

DEMO = Path(scenestack.demo.__file__).parent
KEYS = {
    name: pygame.event.Event(pygame.KEYDOWN, key=getattr(pygame, f"K_{name}"))
    for name in ("RETURN", "ESCAPE", "UP", "DOWN", "LEFT")
}

# Each value is an (old, new) replacement in scenes.py.
FAULTS = {
    "wrong attribute in a setting": (
        "self.context.progress.show_time ^= True",
        "self.context.show_time ^= True",
    ),
    "wrong attribute in restart": (
        "self.stack.replace(Level, self.hunt.number)",
        "self.stack.replace(Level, self.number)",
    ),
    "before_exit deletes an attribute in use": (
        "        if hunt.is_won:\n",
        "        del self.phases\n        if hunt.is_won:\n",
    ),
    "on_pause assumes a scene above": (
        "    def on_result(",
        "    def on_pause(self):\n        list(self.stack)[1]\n\n    def on_result(",
    ),
    "on_restore stores the wrong type": (
        "    def on_result(",
        "    def on_restore(self):\n        self.hunt = [self.hunt]\n\n    def on_result(",
    ),
}

_copy_numbers = itertools.count()


def copy_demo_with_fault(directory, old, new, file_name="scenes.py"):
    """Copy the demo, replace the first `old` by `new`, and return the path and line number."""
    demo_directory = shutil.copytree(DEMO, Path(directory, f"demo{next(_copy_numbers)}"))
    source = (demo_directory / file_name).read_text()
    assert old in source
    (demo_directory / file_name).write_text(source.replace(old, new, 1))
    return demo_directory, source.count("\n", 0, source.index(old)) + 1


def explore_demo(demo_directory, **options):
    sys.path.insert(0, str(demo_directory.parent))
    try:
        name = "scenestack.demo" if demo_directory == DEMO else demo_directory.name
        game = importlib.import_module(f"{name}.game")
    finally:
        del sys.path[0]
    # Without a cache, each walk renders the same backdrops again.
    art, cached_render = game.art, cache(game.art.render_backdrop)
    with (
        tempfile.TemporaryDirectory() as save_directory,
        patch.object(art, "render_backdrop", cached_render),
    ):

        def make_stack():
            stack = game.make_stack(Path(save_directory))
            stack.push(game.Title)
            return stack

        return explore(make_stack, events=KEYS, inputs=PygameInputs(), **options)
