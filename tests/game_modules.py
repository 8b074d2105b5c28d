"""Games that are written to files, so that a test can import them again as a new process would."""

import importlib
import sys
import textwrap

from scenestack import SceneStack, snapshot

HEADER = """\
import asyncio, collections, dataclasses, functools, random, sqlite3, threading
from scenestack import Scene, SceneStack, snapshot

class Screen(Scene):
    save_attributes = True
"""


class GameModules:
    """The package `game` in `directory`."""

    def __init__(self, directory):
        self._directory = directory / "game"
        self._directory.mkdir()

    def start(self, source=None, **module_sources):
        """Write the given sources, import the package anew, and return it."""
        if source is not None:
            module_sources["__init__"] = HEADER + textwrap.dedent(source)
        for name, text in module_sources.items():
            (self._directory / f"{name}.py").write_text(textwrap.dedent(text), encoding="utf-8")
        self.unload()
        importlib.invalidate_caches()
        return importlib.import_module("game")

    def restart(self, stack, source=None, create_context=lambda game: None, **module_sources):
        """Save `stack`, and return the package and the stack of a new run that has loaded it."""
        data = snapshot.to_bytes(stack)
        game = self.start(source, **module_sources)
        later = SceneStack(family=game.Screen, context=create_context(game))
        assert snapshot.from_bytes(later, data).ok
        later.settle()
        return game, later

    def unload(self):
        for name in [name for name in sys.modules if name.partition(".")[0] == "game"]:
            del sys.modules[name]


def start_stack(game, scene="Level", *args, context=None):
    stack = SceneStack(family=game.Screen, context=context)
    stack.push(scene, *args)
    return stack
