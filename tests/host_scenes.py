"""Scenes that the tests of several hosts share."""

from scenestack import Scene

RED, GREEN, BLUE = (200, 0, 0), (0, 200, 0), (0, 0, 200)
BLACK, WHITE = (0, 0, 0), (255, 255, 255)


class Red(Scene):
    colour = RED

    def draw(self, target):
        target.fill(self.colour)


class Green(Red):
    colour = GREEN


class Blue(Red):
    colour = BLUE


class EventLog(Scene):
    stackable = True

    def on_enter(self):
        self.events = []

    def handle(self, event):
        self.events.append(event)
