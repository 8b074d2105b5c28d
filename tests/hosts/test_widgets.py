from pathlib import Path

import pygame
import pygame_gui
import pygame_menu
import pytest
from pygame.event import Event

from scenestack import Scene, SceneStack
from scenestack.hosts.pygame import Host, PygameInputs, use_widgets

from support import run_python

# The dummy video driver has no cursors.
pytestmark = pytest.mark.filterwarnings("ignore:could not establish widget cursor")

ESCAPE = Event(pygame.KEYDOWN, key=pygame.K_ESCAPE)


class Cover(Scene):
    is_overlay, pauses_below = True, False


class Gui(Scene):
    def on_enter(self):
        self.click_count = self.unconsumed_press_count = 0
        self.ui = use_widgets(self, pygame_gui.UIManager(self.stack.size))
        self.button = pygame_gui.elements.UIButton((10, 10, 100, 40), "Play", self.ui)
        self.position = 50, 30

    def handle(self, event):
        self.click_count += event.type == pygame_gui.UI_BUTTON_PRESSED
        self.unconsumed_press_count += event.type == pygame.MOUSEBUTTONDOWN
        if event == ESCAPE:
            self.stack.push(Cover)


class Menu(Gui):
    def on_enter(self):
        self.click_count = self.unconsumed_press_count = 0
        self.ui = use_widgets(self, pygame_menu.Menu("Game", 400, 300))
        self.button = self.ui.add.button("Play", self.click)
        self.ui.render()
        self.position = self.button.get_rect(to_real_position=True).center

    def click(self):
        self.click_count += 1


@pytest.fixture
def host():
    pygame.init()
    pygame.display.set_mode((400, 300))
    with Host(SceneStack()) as host:
        host.driver.override_polling()
        yield host
    # pygame-menu keeps the hovered widget, which does not outlive pygame.
    pygame_menu.widgets.core.widget.check_widget_mouseleave(force=True)
    pygame.quit()


@pytest.fixture(params=[Gui, Menu])
def scene(request, host):
    host.driver.stack.push(request.param)
    return host.driver.stack.top


def post_and_run(host, *events):
    for event in events:
        pygame.event.post(event)
        host.frame(elapsed=1 / 60)
    host.frame(elapsed=1 / 60)


def create_press(position):
    return Event(pygame.MOUSEBUTTONDOWN, button=1, pos=position)


def create_release(position):
    return Event(pygame.MOUSEBUTTONUP, button=1, pos=position)


def create_motion(position):
    return Event(pygame.MOUSEMOTION, pos=position, rel=(1, 1), buttons=(0, 0, 0))


def test_use_widgets_twice_draws_button_and_clicks_once(host, scene):
    use_widgets(scene, scene.ui)
    post_and_run(host, create_press(scene.position), create_release(scene.position))
    assert scene.click_count == 1
    assert host.screen.get_at(scene.position)[:3] != (0, 0, 0)


def test_scene_gets_only_presses_that_miss_widgets(host):
    host.driver.stack.push(Gui)
    scene = host.driver.stack.top
    post_and_run(host, create_press(scene.position))
    assert (scene.unconsumed_press_count, scene.input.held(mouse=1)) == (0, False)
    post_and_run(host, create_release(scene.position), create_press((300, 200)))
    assert (scene.unconsumed_press_count, scene.input.held(mouse=1)) == (1, True)


@pytest.mark.parametrize("dragged", [False, True])
def test_press_interrupted_by_push_is_no_click(host, scene, dragged):
    position = (399, 299) if dragged else scene.position
    post_and_run(
        host,
        create_press(scene.position),
        create_motion(position),
        ESCAPE,
        create_release(position),
    )
    assert scene.stack.pop().ok
    post_and_run(host)
    assert scene.click_count == 0


def test_widgets_under_blocking_scene_are_not_clicked(host, scene):
    post_and_run(host, ESCAPE, create_press(scene.position), create_release(scene.position))
    assert scene.click_count == 0


def test_button_is_hovered_only_while_scene_gets_input(host):
    host.driver.stack.push(Gui)
    scene = host.driver.stack.top
    post_and_run(host, create_motion(scene.position))
    assert scene.button.hovered
    post_and_run(host, ESCAPE)
    assert not scene.button.hovered


def test_paused_manager_gets_resize_but_no_update(host):
    stack, time_steps = host.driver.stack, []
    stack.push(Gui)
    manager = stack.top.ui
    manager.update = time_steps.append
    post_and_run(host)
    stack.push(type("Pause", (Scene,), {"is_overlay": True}))
    pygame.display.set_mode((500, 400))
    post_and_run(host)
    assert (time_steps, manager.window_resolution) == ([1 / 60], (500, 400))


def test_disabled_menu_gets_no_click(host):
    host.driver.stack.push(Menu)
    scene = host.driver.stack.top
    scene.ui.disable()
    post_and_run(host, create_press(scene.position), create_release(scene.position))
    assert (scene.click_count, scene.unconsumed_press_count) == (0, 1)


def test_menu_button_is_clicked_under_test_game(host, play_scenes):
    game = play_scenes(Menu, inputs=PygameInputs())
    game.press(create_press(game.stack.top.position))
    assert game.stack.top.click_count == 1


def test_use_widgets_with_invalid_manager_raises_type_error(host, scene):
    with pytest.raises(TypeError, match=r"manager must be a pygame_gui\.UIManager"):
        use_widgets(scene, scene.button)


def test_use_widgets_with_invalid_scene_raises_type_error(host, scene):
    with pytest.raises(TypeError, match=r"use_widgets\(self, manager\)"):
        use_widgets(scene.stack, scene.ui)


def test_use_widgets_before_enter_raises_runtime_error(host, scene):
    with pytest.raises(RuntimeError, match="the scene is not on a stack"):
        use_widgets(Cover(), scene.ui)


@pytest.mark.parametrize("mode", ["use_widgets", "both", "enabled", "enabled-before-attach"])
def test_arcade_button_acts_only_while_scene_gets_input(desktop, mode, tmp_path):
    process = run_python(Path(__file__).with_name("arcade_gui.py"), mode, env=desktop, cwd=tmp_path)
    assert process.stdout.splitlines() == [
        "active 1",
        "recorded True",
        "overlay 0 reached it True",
        "interrupted 0",
        "saving 0",
        "returned 1",
        f"disabled {int(mode in ('use_widgets', 'both'))}",
        "view 1",
    ], process.stderr
