"""A game with a pygame-menu. It posts the events of the scenario that its argument names."""

import argparse
import warnings

import pygame
import pygame_menu
from pygame.event import Event

from scenestack import Scene
from scenestack.hosts.pygame import run, use_widgets

ALT_F4 = Event(pygame.KEYDOWN, key=pygame.K_F4, mod=pygame.KMOD_LALT)
WINDOW_CLOSE, QUIT = Event(pygame.WINDOWCLOSE), Event(pygame.QUIT)
# One step per update: a list of events to post, or the id of a button to click.
SCENARIOS = {
    "close_button": [[WINDOW_CLOSE, QUIT]],
    "close_second_window": [[WINDOW_CLOSE]],
    "alt_f4": [[WINDOW_CLOSE, ALT_F4, QUIT]],
    "alt_f4_without_quit_event": [[ALT_F4]],
    "exit_button": ["exit"],
    "submenu_exit_button": ["options", "submenu_exit"],
    "submenu_close_button": ["options", [WINDOW_CLOSE, QUIT]],
    "onclose_exit": ["close"],
}

parser = argparse.ArgumentParser()
parser.add_argument("scenario", choices=SCENARIOS)
parser.add_argument("--decline", action="store_true", help="on_close returns False")
parser.add_argument("--detached", action="store_true", help="do not call use_widgets")
parser.add_argument("--record")
parser.add_argument("--replay")
arguments = parser.parse_args()


class Title(Scene):
    def on_enter(self):
        self.steps = iter([*SCENARIOS[arguments.scenario], *[[]] * 20])
        self.menu = pygame_menu.Menu("Title", 400, 300, onclose=pygame_menu.events.EXIT)
        # One EXIT button is created before use_widgets, and one after it.
        self.menu.add.button("Exit", pygame_menu.events.EXIT, button_id="exit")
        if not arguments.detached:
            use_widgets(self, self.menu)
        submenu = pygame_menu.Menu("Options", 400, 300)
        submenu.add.button("Exit", pygame_menu.events.EXIT, button_id="submenu_exit")
        self.menu.add.button("Options", submenu, button_id="options")
        self.menu.add.button("Close", pygame_menu.events.CLOSE, button_id="close")

    def handle(self, event):
        if arguments.detached:
            self.menu.update([event])

    def update(self, dt):
        step = next(self.steps, None)
        if step is None:
            print("menu enabled:", self.menu.is_enabled())
            self.stack.clear()
            return
        for event in self.create_click_events(step) if isinstance(step, str) else step:
            pygame.event.post(event)

    def create_click_events(self, button_id):
        self.menu.render()
        button = self.menu.get_widget(button_id, recursive=True)
        position = button.get_rect(to_real_position=True).center
        event_types = pygame.MOUSEBUTTONDOWN, pygame.MOUSEBUTTONUP
        return [Event(event_type, button=1, pos=position) for event_type in event_types]

    async def before_exit(self):
        print("saved")


def decline_close(stack):
    print("on_close")
    return False


warnings.filterwarnings("ignore", "could not establish widget cursor")  # the dummy driver has none
run(
    Title,
    size=(400, 300),
    on_close=decline_close if arguments.decline else None,
    record=arguments.record,
    replay=arguments.replay,
)
