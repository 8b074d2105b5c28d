"""A save on exit that fails once. The player stays in the level, and the retry works."""

import asyncio
import logging
import tempfile
from pathlib import Path

from scenestack import Scene, SceneStack


class Level(Scene):
    coins = 12

    async def before_exit(self):
        await asyncio.to_thread(self.context.write_text, f"{self.coins} coins")


class Menu(Scene):
    pass


def print_result(result):
    print("saved" if result.ok else f"{result.reason}: {result.error.strerror}", "|", stack.dump())


# A refused change is logged with its traceback. This program reports it itself.
logging.getLogger("scenestack").setLevel(logging.ERROR)

with tempfile.TemporaryDirectory() as directory:
    save_path = Path(directory, "missing", "save.txt")
    stack = SceneStack(context=save_path)
    stack.push(Level)

    stack.go(Menu).then(print_result)
    stack.settle()

    save_path.parent.mkdir()
    stack.go(Menu).then(print_result)
    stack.settle()
    print("the file holds", save_path.read_text())
