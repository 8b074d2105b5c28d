"""A load on a worker thread, with a progress bar that a plain frame loop keeps drawing."""

import asyncio
import sys
import time

from scenestack import Scene, SceneStack


class ProgressBar(Scene):
    def draw(self, terminal):
        fraction, text = self.stack.progress
        terminal.write(f"\r[{'#' * round(30 * fraction):30}] {text:12}")
        terminal.flush()


class World(Scene):
    async def before_enter(self, parts):
        for index, part in enumerate(parts):
            self.report_progress(index / len(parts), part)
            await asyncio.to_thread(time.sleep, 0.1)  # simulates reading a file

    def on_enter(self, parts):
        print(f"\r[{'#' * 30}] loaded {len(parts)} parts")


with SceneStack(loading=ProgressBar) as stack:
    stack.push(World, ["terrain", "trees", "villagers", "music", "weather"])
    while stack.busy:
        stack.draw(sys.stdout)
        time.sleep(1 / 60)
        stack.update(1 / 60)
