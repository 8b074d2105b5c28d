"""A host for the terminal, on curses. Enter starts, the arrows walk, P pauses, Q quits."""

import curses
import sys
import time

from scenestack import Scene, SceneStack
from scenestack.driver import Driver, Inputs, Painter

# The host


class TerminalInputs(Inputs):
    """An event is `("press", key)` or `("release", key)`, which is its own role."""

    name = "curses"

    def role(self, event):
        return event

    def release_of(self, press, synthetic=True):
        return "release", press[1]


class TerminalPainter(Painter):
    keeps_frame = False  # so the driver clears before each frame

    def clear(self, window):
        window.erase()

    def panel(self, window, lines):
        height, width = window.getmaxyx()
        for row, line in enumerate(lines[: height - 1]):
            window.addnstr(row, 0, line.ljust(40), width - 1, curses.A_REVERSE)


def run_game(window, first_scene):
    window.timeout(16)  # `getch` waits for a key, or for about a frame
    stack, painter = SceneStack(), TerminalPainter()
    with Driver(stack, TerminalInputs(), inspector=True) as driver:
        driver.start(first_scene)
        last_frame_time = time.perf_counter()
        while driver.running:
            key = window.getch()
            if key == curses.KEY_F3:
                driver.toggle_inspector()
            elif key not in (curses.ERR, curses.KEY_RESIZE):
                driver.send(("press", key))
                driver.send(("release", key))  # a terminal reports no releases
            driver.resize(window.getmaxyx()[::-1])
            now = time.perf_counter()
            driver.advance(now - last_frame_time)
            last_frame_time = now
            if driver.running and driver.wants_draw:
                driver.draw(window, painter)
                window.refresh()


# The game


class Title(Scene):
    def update(self, dt):
        if self.input.pressed(ord("\n")):
            self.stack.go(Cave)

    def draw(self, window):
        window.addstr(0, 0, "Press Enter")


class Cave(Scene):
    def on_enter(self):
        self.x = 0

    def update(self, dt):
        direction = self.input.pressed(curses.KEY_RIGHT) - self.input.pressed(curses.KEY_LEFT)
        self.x = max(0, min(self.x + direction, self.stack.size[0] - 2))
        if self.input.pressed(ord("p")):
            self.stack.push(Pause)
        elif self.input.pressed(ord("q")):
            self.stack.clear()

    def draw(self, window):
        window.addstr(1, 0, "." * self.x + "@")


class Pause(Scene):
    is_overlay = True

    def update(self, dt):
        if self.input.pressed(ord("p")):
            self.close()

    def draw(self, window):
        window.addstr(2, 0, "Paused")


if __name__ == "__main__":
    if sys.stdout.isatty():
        curses.wrapper(run_game, Title)
    else:
        print("this example needs a terminal")
