"""ControllerListener, on fakes that share their devices as pyglet's XInput back end does."""

import sys
from types import SimpleNamespace

import pyglet
import pytest
from pyglet.event import EventDispatcher

from scenestack.hosts.pyglet import (
    ButtonPress,
    ButtonRelease,
    ControllerConnect,
    ControllerDisconnect,
    StickMotion,
)
from scenestack.hosts.pyglet._controllers import ControllerListener
from scenestack.hosts.pyglet._devices import get_controller_manager


class Dispatcher(EventDispatcher):
    event_types = [
        *["on_connect", "on_disconnect", "on_press", "on_button_press", "on_button_release"],
        *["on_dpad_motion", "on_stick_motion", "on_trigger_motion"],
    ]


class Device:
    def __init__(self, connected):
        self.connected, self.is_open, self.button = connected, False, Dispatcher()

    def open(self, window=None, exclusive=False):
        if self.is_open:
            raise OSError("Device is already open.")
        self.is_open, self.exclusive = True, exclusive

    def close(self):
        self.is_open = False

    def get_controls(self):
        return [self.button]

    def press(self):
        if self.is_open:
            self.button.dispatch_event("on_press")


class Controller(Dispatcher):
    def __init__(self, device):
        self.device = device
        device.button.set_handler("on_press", lambda: self.send("on_button_press", "a"))

    def open(self, window=None, exclusive=False):
        self.device.open(window, exclusive)

    def send(self, name, *values):
        self.dispatch_event(name, self, *values)


class Manager(Dispatcher):
    def __init__(self, device_manager):
        self.all = {device: Controller(device) for device in device_manager.all_devices}
        device_manager.set_handler(
            "on_connect", lambda x: self.dispatch_event("on_connect", self.all[x])
        )

    def get_controllers(self):
        return [controller for device, controller in self.all.items() if device.connected]


@pytest.fixture
def device_manager(monkeypatch):
    """One device that is plugged in, and one that is not."""
    device_manager = Dispatcher()
    device_manager.all_devices = [Device(connected=True), Device(connected=False)]
    back_end = SimpleNamespace(ControllerManager=lambda: Manager(device_manager))
    monkeypatch.setattr(pyglet, "input", back_end)
    xinput = SimpleNamespace(_device_manager=device_manager)
    monkeypatch.setitem(sys.modules, "pyglet.input.win32.xinput", xinput)
    get_controller_manager.cache_clear()
    yield device_manager
    get_controller_manager.cache_clear()


def create_listener():
    events = []
    return ControllerListener(get_controller_manager(), events.append), events


def open_game_controllers(device_manager):
    """Open controllers with the game's own manager, and return the list of buttons it gets."""
    manager, buttons = Manager(device_manager), []

    def on_connect(controller):
        controller.open(exclusive=True)
        controller.push_handlers(on_button_press=lambda _, button: buttons.append(button))

    manager.push_handlers(on_connect)
    for controller in manager.get_controllers():
        on_connect(controller)
    return buttons


def raise_back_end_error(*_):
    raise AttributeError("function ordinal 108 not found")


def test_disconnect_releases_buttons_and_axes_of_numbered_controller(device_manager):
    controllers, events = create_listener()
    first, second = get_controller_manager().all.values()
    device_manager.dispatch_event("on_connect", second.device)
    first.send("on_stick_motion", "leftstick", (0.5, 0))
    second.send("on_dpad_motion", (0, 1))
    second.send("on_stick_motion", "leftstick", (0, 1))
    get_controller_manager().dispatch_event("on_disconnect", second)
    controllers.close()
    first.device.press()
    assert events == [
        ControllerConnect(0),
        ControllerConnect(1),
        StickMotion("leftstick", 0.5, 0),
        ButtonPress("dpup", 1),
        StickMotion("leftstick", 0, 1, 1),
        ButtonRelease("dpup", 1),
        StickMotion("leftstick", 0, 0, 1, synthetic=True),
        ControllerDisconnect(1),
    ]


@pytest.mark.parametrize("game_is_first", [True, False])
def test_game_and_host_both_get_buttons_and_connections(device_manager, game_is_first):
    first, second = device_manager.all_devices
    if game_is_first:
        buttons = open_game_controllers(device_manager)
    _controllers, events = create_listener()
    if not game_is_first:
        buttons = open_game_controllers(device_manager)
    first.press()
    device_manager.dispatch_event("on_connect", second)
    second.press()
    assert buttons == ["a", "a"]
    assert first.exclusive and second.exclusive
    assert events == [
        ControllerConnect(0),
        ButtonPress("a", 0),
        ControllerConnect(1),
        ButtonPress("a", 1),
    ]


def test_second_listener_gets_existing_controllers(device_manager):
    create_listener()[0].close()
    _controllers, events = create_listener()
    device_manager.all_devices[0].press()
    assert events == [ControllerConnect(0), ButtonPress("a")]


def test_get_controller_manager_returns_none_if_back_end_fails(device_manager):
    pyglet.input.ControllerManager = raise_back_end_error
    assert get_controller_manager() is None


@pytest.mark.parametrize("failing_method", [(Manager, "get_controllers"), (Device, "open")])
def test_back_end_error_after_loading_sends_no_event(device_manager, monkeypatch, failing_method):
    monkeypatch.setattr(*failing_method, raise_back_end_error)
    _controllers, events = create_listener()
    assert events == []
