"""A game for a real window that polls its input. It takes an engine, a title and `run` options."""

import json
import sys

from scenestack import Scene

ENGINE, TITLE, OPTIONS = sys.argv[1:]
if ENGINE == "pygame":
    import pygame

    from scenestack.hosts.pygame import run, use_widgets
else:
    from scenestack.hosts.pyglet import run


def is_just_pressed(key):
    return ENGINE == "pygame" and pygame.key.get_just_pressed()[key]


class LoggingScene(Scene):
    def log_event(self, message):
        print(self.scene_id, message, flush=True)

    def on_enter(self):
        self.log_event("enter")

    def on_exit(self):
        self.log_event("exit")

    def update(self, dt):
        if is_just_pressed(ord("t")):
            self.log_event("polled t")
        for letter in "rst":
            if self.input.released(ord(letter)):
                self.log_event(f"-{letter}")
        self.react()


class Level(LoggingScene):
    is_walking = False

    def react(self):
        if self.is_walking != self.input.held(ord("w")):
            self.is_walking = not self.is_walking
            self.log_event("walks" if self.is_walking else "stands")
        if self.input.pressed(mouse=1):
            self.log_event(
                "clicked {:.0f},{:.0f} of {}x{}".format(*self.input.pointer, *self.stack.size)
            )
        elif self.input.pressed(ord("d")):
            self.stack.replace(Room)
        elif self.input.pressed(ord("c")):
            self.stack.layer("console").push(Console)
        elif self.input.pressed(ord("g")):
            self.stack.replace(Gui)
        elif self.input.pressed(ord("m")):
            self.stack.replace(Menu)
        elif self.input.pressed(ord("i")):
            keys = pygame.key.get_pressed()
            try:
                any(keys)
            except TypeError as error:
                self.log_event(f"{error}; {keys.count(True)} key at {keys.index(True)}")
        elif self.input.pressed(ord("f")):
            pygame.display.toggle_fullscreen()
        elif is_just_pressed(27):
            self.stack.push(Pause)


class Room(Level):
    pass


class Gui(Level):
    def on_enter(self):
        import pygame_gui

        ui = use_widgets(self, pygame_gui.UIManager(self.stack.size))
        pygame_gui.elements.UIButton((0, 0, 100, 100), "Play", ui)
        self.event_labels = {
            pygame_gui.UI_BUTTON_START_PRESS: "button down",
            pygame_gui.UI_BUTTON_PRESSED: "button clicked",
        }
        super().on_enter()

    def handle(self, event):
        if event.type in self.event_labels:
            self.log_event(self.event_labels[event.type])


class Menu(Level):
    def on_enter(self):
        import pygame_menu

        menu = use_widgets(self, pygame_menu.Menu("Menu", *self.stack.size))
        button = menu.add.button("Exit", pygame_menu.events.EXIT)
        menu.render()
        self.log_event("button at {} {}".format(*button.get_rect(to_real_position=True).center))
        super().on_enter()

    async def before_exit(self):
        self.log_event("saved")


class Pause(LoggingScene):
    def handle(self, event):
        if hasattr(event, "ui_element") and hasattr(event, "mouse_button"):
            self.log_event("got the click")

    def react(self):
        if is_just_pressed(27):
            self.close()


class Console(LoggingScene):
    blocks_input = True

    def react(self):
        if self.input.pressed(ord("x")):
            self.close()


run(Level, title=TITLE, **{"size": (320, 200), **json.loads(OPTIONS)})
