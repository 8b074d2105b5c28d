"""`self.input` and the routing of events, with the events of each engine."""

import logging
from dataclasses import dataclass

import pygame
import pytest
from pygame.event import Event

from scenestack import Scene, SceneStack
from scenestack.driver import Driver, Inputs
from scenestack.driver._router import MAX_NOTICES
from scenestack.hosts import pyglet
from scenestack.hosts.pygame import PygameInputs

RIGHT, JUMP = 100, 32


class PygameEvents:
    inputs, pad, axis = PygameInputs, 0, 0

    def create_key_press(self, key):
        return Event(pygame.KEYDOWN, key=key)

    def create_key_release(self, key):
        return Event(pygame.KEYUP, key=key)

    def create_mouse_press(self, x, y):
        return Event(pygame.MOUSEBUTTONDOWN, button=1, pos=(x, y))

    def create_pad_press(self, controller):
        return Event(pygame.JOYBUTTONDOWN, button=0, instance_id=controller)

    def create_axis_motion(self, value, controller=0):
        return Event(pygame.JOYAXISMOTION, axis=0, value=value, instance_id=controller)

    def get_axis_values(self, events):
        return [event.value for event in events if event.type == pygame.JOYAXISMOTION]

    def create_notice(self, number):
        return Event(pygame.DROPFILE, file=str(number))


class PygletEvents:
    inputs, pad, axis = pyglet.PygletInputs, "a", "leftx"
    create_key_press, create_key_release = pyglet.KeyPress, pyglet.KeyRelease

    def create_mouse_press(self, x, y):
        return pyglet.MousePress(x, y, 1)

    def create_pad_press(self, controller):
        return pyglet.ButtonPress("a", controller)

    def create_axis_motion(self, value, controller=0):
        return pyglet.StickMotion("leftstick", value, 0, controller)

    def get_axis_values(self, events):
        return [event.x for event in events if type(event) is pyglet.StickMotion]

    def create_notice(self, number):
        return pyglet.FileDrop(0, 0, [str(number)])


class Room(Scene):
    consumes_events = False

    def on_enter(self):
        self.events, self.edges, self.x = [], [], 0

    def handle(self, event):
        self.events.append(event)
        return self.consumes_events

    def update(self, dt):
        self.x += self.input.held(RIGHT)
        self.edges += ["pressed"] * self.input.pressed(JUMP)
        self.edges += ["released"] * self.input.released(JUMP)


class NextRoom(Room):
    pass


class Menu(Room):
    pass


class Chat(Room):
    pauses_below = blocks_input = False


class Console(Room):
    blocks_input = True


class EnterTaskRoom(Room):
    async def before_enter(self):
        pass


@pytest.fixture(params=[PygameEvents, PygletEvents])
def engine(request):
    return request.param()


@pytest.fixture
def game(engine, play_scenes):
    return play_scenes(Room, inputs=engine.inputs())


@pytest.mark.parametrize("consumes_events", [False, True])
def test_held_stays_true_in_replacing_scene(game, engine, consumes_events):
    game.stack.top.consumes_events = consumes_events
    game.send(engine.create_key_press(RIGHT))
    game.stack.replace(NextRoom)
    game.advance(3)
    game.send(engine.create_key_release(RIGHT))
    game.advance(3)
    assert game.stack.top.x == 3


def test_key_released_under_blocking_layer_is_not_held(game, engine):
    room = game.stack.top
    game.send(engine.create_key_press(RIGHT))
    game.advance(2)
    game.stack.layer("console").push(Console)
    game.advance(2)
    game.send(engine.create_key_release(RIGHT))
    game.stack.layer("console").pop()
    game.advance(2)
    assert room.x == 2
    assert room.events == [
        engine.create_key_press(RIGHT),
        engine.inputs().release_of(engine.create_key_press(RIGHT)),
    ]


def test_axis_released_under_menu_reads_zero_after_pop(game, engine):
    room = game.stack.top
    game.send(engine.create_axis_motion(0.8))
    assert room.input.axis(engine.axis) == 0.8
    game.stack.push(Menu)
    game.send(engine.create_axis_motion(0))
    game.stack.pop()
    game.advance()
    assert engine.get_axis_values(room.events) == [0.8, 0]
    assert room.input.axis(engine.axis) == 0


def test_resumed_scene_gets_synthetic_event_for_held_axis(game, engine):
    room = game.stack.top
    game.send(engine.create_axis_motion(0.8))
    game.stack.push(Menu)
    game.advance()
    assert room.input.axis(engine.axis) == 0
    game.stack.pop()
    game.advance()
    assert engine.get_axis_values(room.events) == [0.8, 0, 0.8]
    assert room.events[-1].synthetic


def test_held_and_axis_read_all_controllers_or_one(game, engine):
    scene_input = game.stack.top.input
    game.send(
        engine.create_pad_press(1),
        engine.create_axis_motion(0.2, 0),
        engine.create_axis_motion(-0.9, 1),
    )
    assert scene_input.held(pad=engine.pad)
    assert scene_input.held(pad=engine.pad, controller=1)
    assert not scene_input.held(pad=engine.pad, controller=0)
    assert scene_input.axis(engine.axis) == -0.9
    assert scene_input.axis(engine.axis, controller=0) == 0.2


def test_pointer_is_none_until_first_mouse_event(game, engine):
    scene_input = game.stack.top.input
    assert scene_input.pointer is None
    game.send(engine.create_mouse_press(3, 4))
    assert (scene_input.pointer, scene_input.held(mouse=1), scene_input.held(mouse=2)) == (
        (3, 4),
        True,
        False,
    )


def test_push_passes_pointer_from_covered_scene_to_new_scene(game, engine):
    scene_input = game.stack.top.input
    game.send(engine.create_mouse_press(3, 4))
    game.stack.push(Menu)
    game.advance()
    assert (scene_input.pointer, scene_input.held(mouse=1)) == (None, False)
    assert game.stack.top.input.pointer == (3, 4)
    assert game.stack.top.events == [engine.inputs().motion_to((3, 4))]


@pytest.mark.parametrize("consumes_events", [False, True])
def test_consumed_press_is_not_held_in_scene_below(game, engine, consumes_events):
    room = game.stack.top
    game.stack.push(Chat)
    game.stack.top.consumes_events = consumes_events
    game.press(engine.create_key_press(JUMP), frames=1)
    game.send(engine.create_key_press(RIGHT))
    game.advance()
    assert (room.x, room.edges) == ((0, []) if consumes_events else (1, ["pressed", "released"]))
    assert (game.stack.top.x, game.stack.top.edges) == (1, ["pressed", "released"])


@pytest.mark.parametrize("fps", [10, 30, 60, 144, 1000])
def test_each_tap_is_pressed_and_released_in_exactly_one_update(game, engine, fps):
    for _ in range(12):
        game.send(engine.create_key_press(JUMP), engine.create_key_release(JUMP))
        for _ in range(fps // 10):
            game.driver.advance(1 / fps)
    assert game.stack.top.edges == ["pressed", "released"] * 12


def test_pressed_is_true_only_in_scene_that_got_press(engine, play_scenes):
    class Level(Scene):
        def update(self, dt):
            if self.input.pressed(JUMP):
                self.stack.push(Pause)

    class Pause(Scene):
        def update(self, dt):
            if self.input.pressed(JUMP):
                self.close()

    game = play_scenes(Level, inputs=engine.inputs())
    game.press(engine.create_key_press(JUMP), frames=3)
    game.expect(Level, Pause)
    game.press(engine.create_key_press(JUMP), frames=3)
    game.expect(Level)


def test_loading_scene_reads_input(engine, play_scenes):
    loading = Room()
    loading.on_enter()
    game = play_scenes(Menu, inputs=engine.inputs(), loading=loading)
    game.stack.go(EnterTaskRoom)
    game.send(engine.create_key_press(RIGHT), engine.create_key_press(JUMP))
    game.advance(2)
    assert (loading.x, loading.edges, game.stack.top.events) == (2, ["pressed"], [])


def test_focus_loss_releases_keys_and_axes(game, engine):
    game.send(engine.create_key_press(RIGHT), engine.create_axis_motion(1))
    game.background()
    game.advance()
    assert (game.stack.top.x, game.stack.top.input.axis(engine.axis)) == (0, 0)


def test_notices_are_queued_in_order_while_unfocused(game, engine):
    game.driver.set_focused(False)
    game.send(engine.create_notice(1), engine.create_key_press(JUMP), engine.create_notice(2))
    assert game.stack.top.events == []
    game.driver.set_focused(True)
    game.advance()
    assert game.stack.top.events == [engine.create_notice(1), engine.create_notice(2)]


def test_notice_in_async_change_reaches_layer_now_and_scene_later(game, engine):
    game.stack.layer("music").push(Chat)
    music = game.stack.layer("music").top
    game.stack.go(EnterTaskRoom)
    game.send(engine.create_notice(1), engine.create_key_press(JUMP))
    assert music.events == [engine.create_notice(1)]
    game.finish_task()
    game.advance()
    assert music.events == game.stack.top.events == [engine.create_notice(1)]


def test_blocking_layer_does_not_block_notices(game, engine):
    game.stack.layer("console").push(Console)
    game.send(engine.create_notice(1))
    assert game.stack.top.events == [engine.create_notice(1)]


def test_notice_queue_drops_oldest_at_limit(game, engine, caplog):
    game.stack.go(EnterTaskRoom)
    game.send(*map(engine.create_notice, range(MAX_NOTICES + 1)))
    game.finish_task()
    game.advance()
    assert game.stack.top.events == [engine.create_notice(n) for n in range(1, MAX_NOTICES + 1)]
    assert "was dropped" in caplog.text


def test_queued_notices_without_attributes_are_merged(play_scenes):
    game = play_scenes(Room, inputs=PygameInputs())
    game.stack.go(EnterTaskRoom)
    game.send(*[Event(pygame.USEREVENT)] * 5)
    game.finish_task()
    game.advance()
    assert game.stack.top.events == [Event(pygame.USEREVENT)]


def test_subclass_can_redefine_input_attribute(game, engine):
    class Form(Scene):
        def on_enter(self):
            self.input = "a text box"

    class Prompt(Scene):
        def input(self):
            return "a method"

    @dataclass
    class Record(Scene):
        input: str

    for scene in (Form, Prompt, Record("a field")):
        game.stack.push(scene)
        game.press(engine.create_key_press(JUMP), frames=1)
    _, form, prompt, record = game.stack
    assert (form.input, prompt.input(), record.input) == ("a text box", "a method", "a field")


@pytest.mark.parametrize("method_name", ["held", "pressed", "released"])
@pytest.mark.parametrize("arguments", [{}, {"key": 1, "mouse": 1}, {"mouse": 1, "pad": 1}])
def test_button_query_without_exactly_one_button_raises_type_error(game, method_name, arguments):
    with pytest.raises(TypeError, match="exactly one of key, mouse and pad"):
        getattr(game.stack.top.input, method_name)(**arguments)


def test_input_without_driver_logs_one_warning(caplog):
    stack = SceneStack()
    stack.push(Room)
    stack.update(1)
    stack.update(1)
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    assert "gets no input" in caplog.text


def test_send_with_unknown_role_raises_type_error():
    class UnknownRoleInputs(Inputs):
        def role(self, event):
            return "click", 1

    with pytest.raises(TypeError, match=r"UnknownRoleInputs.role.. must return.*press, release"):
        Driver(SceneStack(), UnknownRoleInputs()).send("x")


@pytest.mark.parametrize("layers", [Room, "Room"])
def test_driver_with_non_list_layers_raises_type_error(layers):
    with pytest.raises(TypeError, match=r"layers=\[Hud\]"):
        Driver(SceneStack(), layers=layers)
