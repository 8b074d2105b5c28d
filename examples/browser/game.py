"""Two scenes on a canvas, through `Driver`. Leaving the level saves it, and that survives a reload.

`index.html` runs this file in Pyodide, which allows `await` at the top level.
"""

import asyncio

from js import document, window
from pyodide.ffi import create_once_callable
from pyodide.ffi.wrappers import add_event_listener

from scenestack import Scene, SceneStack
from scenestack.driver import Driver, Inputs
from scenestack.snapshot import Slots

WIDTH, HEIGHT = 640, 360
COINS = [160, 280, 400, 520]

slots = Slots("scenestack-browser-example")


class KeyInputs(Inputs):
    """An event is ("press", key) or ("release", key), with the browser's names for keys."""

    def role(self, event):
        return event

    def release_of(self, press, synthetic=True):
        return "release", press[1]


class Screen(Scene):
    def draw_background(self, canvas, color, caption):
        canvas.fillStyle = color
        canvas.fillRect(0, 0, WIDTH, HEIGHT)
        canvas.fillStyle, canvas.font, canvas.textAlign = "white", "24px sans-serif", "center"
        canvas.fillText(caption, WIDTH / 2, 80)
        status = document.querySelector("p")  # for screen readers
        if status.textContent != caption:
            status.textContent = caption


class Title(Screen):
    def on_enter(self):
        self.slot = slots.latest()

    def handle(self, event):
        if event == ("press", "KeyN"):
            self.stack.replace(Level)
        elif event == ("press", "KeyC") and self.slot:
            slots.load(self.stack, self.slot.name)

    def draw(self, canvas):
        continue_hint = f"   C: continue with {self.slot.info['coins']} of 4" if self.slot else ""
        self.draw_background(canvas, "midnightblue", "N: new game" + continue_hint)


class Loading(Screen):
    def draw(self, canvas):
        self.draw_background(canvas, "black", "One moment")


class Level(Screen):
    async def before_enter(self):
        await asyncio.sleep(0.5)  # simulates fetching the level

    def on_enter(self):
        self.x, self.coins = 60.0, list(COINS)

    def save_state(self):
        return self.x, self.coins

    def load_state(self, state: tuple[float, list[int]]):
        self.x, self.coins = state

    async def before_exit(self):  # if this fails, the player stays
        await slots.save_async(self.stack, "auto", info={"coins": self.score})

    @property
    def score(self):
        return len(COINS) - len(self.coins)

    def handle(self, event):
        if event == ("press", "Escape"):
            self.stack.replace(Title)

    def update(self, dt):
        direction = self.input.held("ArrowRight") - self.input.held("ArrowLeft")
        self.x = min(max(self.x + 240 * direction * dt, 20.0), WIDTH - 20.0)
        self.coins = [coin for coin in self.coins if abs(coin - self.x) > 28]

    def draw(self, canvas):
        self.draw_background(
            canvas, "darkgreen", f"{self.score} of 4   Arrows: walk   Esc: save and leave"
        )
        canvas.fillRect(self.x - 20, 200, 40, 40)
        canvas.fillStyle = "gold"
        for coin in self.coins:
            canvas.fillRect(coin - 8, 212, 16, 16)


async def wait_for_frame():
    """Wait until the browser is about to paint, and return its clock in seconds."""
    frame = asyncio.Future()
    window.requestAnimationFrame(create_once_callable(frame.set_result))
    return await frame / 1000


async def main():
    canvas = document.querySelector("canvas").getContext("2d")
    async with Driver(SceneStack(family=Screen, loading=Loading), KeyInputs()) as driver:
        listeners = {
            "keydown": lambda event: driver.send(("press", event.code)),
            "keyup": lambda event: driver.send(("release", event.code)),
            "focus": lambda event: driver.set_focused(True),
            "blur": lambda event: driver.set_focused(False),
        }
        for name, listener in listeners.items():
            add_event_listener(window, name, listener)
        driver.start(Title)
        previous_time = await wait_for_frame()
        while driver.running:
            now = await wait_for_frame()
            driver.advance(now - previous_time)
            driver.draw(canvas)
            previous_time = now


await main()  # noqa: F704
