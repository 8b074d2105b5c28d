"""A restore across a scene change is exact, or is refused: handles, and holders of callbacks."""

import asyncio
import functools
import socket
import sqlite3
import threading
from contextlib import contextmanager

import pygame
import pygame_gui
import pyglet.clock
import pytest

from scenestack import Scene, SceneStack
from scenestack.hosts.pygame import use_widgets
from scenestack.snapshot import SnapshotError, create_checkpoint, restore_checkpoint

transient_attributes = ("library_callbacks", "open_names")
event_bus = []
library_callbacks = []
"""Stands for a list inside another library, which a checkpoint does not reach."""
open_names = []


class Hero:
    def __init__(self):
        self.gold = 0

    def buy(self, *_):
        self.gold += 1


class Title(Scene):
    pass


class Level(Scene):
    def on_enter(self):
        self.hero = Hero()
        self.set_up()

    def set_up(self): ...

    def buy(self, *_):
        self.hero.buy()


@contextmanager
def open_resource(name):
    resource = {"is_open": True}
    open_names.append(name)
    yield resource
    open_names.remove(name)
    resource["is_open"] = False


@pytest.fixture
def stack():
    with SceneStack() as stack:
        yield stack
    event_bus.clear(), library_callbacks.clear()
    assert open_names == []


@pytest.fixture
def display():
    pygame.init()
    yield pygame.display.set_mode((100, 100))
    pygame.quit()


def leave_and_restore(stack, scene_class, play=lambda scene: None):
    stack.push(scene_class)
    play(stack.top)
    checkpoint = create_checkpoint(stack)
    stack.go(Title)
    return restore_checkpoint(stack, checkpoint)


def assert_refused(stack, result, path, text):
    assert (result.reason, stack.ids) == (f"inexact:{path}", ["Title"])
    assert isinstance(result.error, SnapshotError)
    assert text in str(result.error)
    assert "on_restore" in str(result.error)


# Holders


def test_callback_on_a_global_event_bus_reaches_the_original_hero_once(stack):
    class Subscribing(Level):
        def set_up(self):
            event_bus.append(self.hero.buy)

    assert leave_and_restore(stack, Subscribing).ok
    assert event_bus == [stack.top.hero.buy]


def test_callback_on_the_pyglet_clock_reaches_the_original_hero_once(stack, monkeypatch):
    class Scheduling(Level):
        def set_up(self):
            pyglet.clock.schedule(self.hero.buy)
            pyglet.clock.schedule_once(self.hero.buy, 5)

    times = [0]
    clock = pyglet.clock.Clock(lambda: times[-1])
    monkeypatch.setattr(pyglet.clock, "_default", clock)
    assert leave_and_restore(stack, Scheduling).ok
    clock.tick()
    assert stack.top.hero.gold == 1
    times.append(5)
    clock.tick()
    assert stack.top.hero.gold == 3


class Shop(Level):
    def set_up(self):
        self.manager = use_widgets(self, pygame_gui.UIManager((100, 100)))
        self.button = self.create_button(self.get_command())
        self.other_buttons = [self.create_button(None)]

    def create_button(self, command):
        return pygame_gui.elements.UIButton((0, 0, 50, 50), "", self.manager, command=command)

    def get_command(self):
        return self.hero.buy

    def click(self):
        self.button.on_self_event(pygame_gui.UI_BUTTON_PRESSED, {})


def test_restore_is_refused_if_a_button_holds_the_hero(stack, display):
    assert_refused(stack, leave_and_restore(stack, Shop), "Shop.hero", "held by a widget")


def test_button_bound_to_the_scene_is_fresh_and_reaches_the_original_hero(stack, display):
    class BoundShop(Shop):
        def get_command(self):
            return self.buy

    originals = []
    assert leave_and_restore(stack, BoundShop, lambda x: originals.extend([x.hero, x.manager])).ok
    shop = stack.top
    shop.click()
    assert (originals[0].gold, shop.manager is originals[1]) == (1, False)
    assert shop.button.ui_manager is shop.other_buttons[0].ui_manager is shop.manager


def test_on_restore_can_bind_a_button_to_the_original_hero(stack, display):
    class RewiringShop(Shop):
        def on_restore(self):
            self.button.bind(pygame_gui.UI_BUTTON_PRESSED, self.hero.buy)

    assert leave_and_restore(stack, RewiringShop).ok
    stack.top.click()
    assert stack.top.hero.gold == 1


def test_restore_is_refused_if_a_nested_widget_would_be_stale(stack, display):
    class NestedShop(Shop):
        def get_command(self):
            self.hero.button = self.create_button(None)

    result = leave_and_restore(stack, NestedShop)
    assert_refused(stack, result, "NestedShop.hero.button", "UIButton")


async def wait_with(value):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("hold", "description"),
    [
        (lambda scene: scene.own(scene.hero.buy), "a resource from own"),
        (lambda scene: scene.call_later(9, scene.hero.buy, transient=True), "a transient timer"),
        (lambda x: x.create_task(wait_with(x.hero), transient=True), "a transient task"),
    ],
)
def test_restore_is_refused_if_the_scope_holds_the_hero(stack, hold, description):
    class Holding(Level):
        set_up = hold

    assert_refused(stack, leave_and_restore(stack, Holding), "Holding.hero", description)


class Threaded(Level):
    transient_attributes = ("stop_event",)

    def start_thread(self, argument):
        event = self.stop_event = threading.Event()
        self.thread = threading.Thread(target=lambda _: event.wait(), args=[argument], name="ai")
        self.thread.start()

    def on_exit(self):
        self.stop_event.set()
        self.thread.join()


def test_restore_is_refused_if_a_thread_holds_the_hero(stack):
    class Holding(Threaded):
        def set_up(self):
            self.start_thread(self.hero)

    assert_refused(stack, leave_and_restore(stack, Holding), "Holding.hero", "the thread 'ai'")


def test_restore_allows_a_holder_of_an_object_that_on_enter_does_not_make(stack):
    class Holding(Scene):
        def __init__(self):
            self.hero = Hero()

        def on_enter(self):
            self.partner = self.context
            self.own(self.hero.buy), self.own(self.partner.buy)

    stack.context = Hero()
    assert leave_and_restore(stack, Holding).ok


def test_restore_raises_afterwards_for_a_holder_that_cannot_be_found_beforehand(stack):
    class Registering(Level):
        def set_up(self):
            library_callbacks.append(self.hero.buy)

    with pytest.raises(SnapshotError, match=r"not exactly: Registering\.hero .*on_restore"):
        leave_and_restore(stack, Registering)
    assert stack.ids == ["Registering"]


@pytest.mark.parametrize("maxsize", [None, 8])
def test_restore_does_not_report_a_cached_object_as_held(stack, maxsize):
    load_sprite = functools.lru_cache(maxsize)(lambda name: Hero())

    class Caching(Level):
        def set_up(self):
            self.hero.sprite = load_sprite("idle")

    assert leave_and_restore(stack, Caching, lambda x: setattr(x.hero, "sprite", None)).ok


# Handles


CONNECTORS = [
    lambda: sqlite3.connect(":memory:"),
    socket.socket,
    lambda: open(__file__, "rb"),  # noqa: SIM115
]


@pytest.mark.parametrize("connect", CONNECTORS)
def test_connection_from_on_enter_is_fresh_wherever_it_is_referred_to(stack, connect):
    class Connected(Level):
        def set_up(self):
            self.connection = self.hero.connection = connect()
            library_callbacks.append(self.connection)

        def on_exit(self):
            self.connection.close()

    stack.push(Connected)
    first, second = create_checkpoint(stack), create_checkpoint(stack)
    for _ in range(2):
        stack.go(Title)
        for checkpoint in (first, second):
            assert restore_checkpoint(stack, checkpoint).ok
            assert stack.top.connection is stack.top.hero.connection is library_callbacks[-1]
    assert len(library_callbacks) == 3


@pytest.mark.parametrize("connect", CONNECTORS)
def test_restore_is_refused_if_on_exit_closed_a_connection_that_was_made_in_play(stack, connect):
    class Connected(Level):
        def set_up(self):
            self.connection = None

        def on_exit(self):
            self.connection.close()

    result = leave_and_restore(stack, Connected, lambda x: setattr(x, "connection", connect()))
    assert_refused(stack, result, "Connected.connection", "has ended since the checkpoint")


def test_restore_is_refused_if_a_bound_method_refers_to_a_closed_connection(stack):
    class Connected(Level):
        def set_up(self):
            self.execute = self.own(open(__file__, "rb")).read  # noqa: SIM115

    assert_refused(stack, leave_and_restore(stack, Connected), "Connected.execute", "refers to")


def test_restore_is_refused_if_on_exit_stopped_a_thread_that_was_started_in_play(stack):
    result = leave_and_restore(stack, Threaded, lambda scene: scene.start_thread(None))
    assert_refused(stack, result, "Threaded.thread", "is a Thread")


def test_thread_from_on_enter_is_fresh(stack):
    class Running(Threaded):
        def set_up(self):
            self.start_thread(self)

    assert leave_and_restore(stack, Running).ok
    assert stack.top.thread.is_alive()


def test_values_from_own_and_share_are_fresh_and_nothing_leaks(stack):
    class Owning(Level):
        def set_up(self):
            self.hero.owned = self.own(open_resource("owned"))
            self.shared = [self.share(open_resource, "shared")]

    def share_in_play(scene):
        scene.late = scene.share(open_resource, "late")

    assert leave_and_restore(stack, Owning, share_in_play).ok
    assert sorted(open_names) == ["late", "owned", "shared"]
    assert stack.top.hero.owned == stack.top.shared[0] == stack.top.late == {"is_open": True}


def test_restore_within_a_scene_releases_a_newer_resource(stack):
    stack.push(Level)
    checkpoint = create_checkpoint(stack)
    stack.top.own(open_resource("newer"))
    restore_checkpoint(stack, checkpoint)
    assert open_names == []


def test_restore_is_refused_if_a_resource_owned_in_play_has_been_released(stack):
    def own_in_play(scene):
        scene.resource = scene.own(open_resource("late"))

    result = leave_and_restore(stack, Level, own_in_play)
    assert_refused(stack, result, "Level.resource", "has been released")


def test_transient_attribute_keeps_the_value_of_the_second_on_enter(stack):
    class Caching(Level):
        transient_attributes = ("cache",)

        def set_up(self):
            self.cache = Hero()

    assert leave_and_restore(stack, Caching, lambda scene: scene.cache.buy()).ok
    assert stack.top.cache.gold == 0
