"""Game controllers, whose events come from the devices and not from the window."""

from collections.abc import Callable
from typing import Any

from scenestack.hosts.pyglet._devices import get_connected_controllers, open_shared_controller
from scenestack.hosts.pyglet._events import (
    ButtonPress,
    ButtonRelease,
    ControllerConnect,
    ControllerDisconnect,
    StickMotion,
    TriggerMotion,
)


class ControllerListener:
    """Listens to each controller of a `pyglet.input.ControllerManager`, now and as they connect."""

    def __init__(self, manager: Any, send_event: Callable[[object], object]) -> None:
        self._manager = manager
        self._send_event = send_event
        self._handlers: dict[Any, _ControllerHandler] = {}
        manager.push_handlers(self)
        for controller in get_connected_controllers(manager):
            self.on_connect(controller)

    def on_connect(self, controller: Any) -> None:
        if controller in self._handlers or not open_shared_controller(controller):
            return
        used_numbers = {handler.number for handler in self._handlers.values()}
        handler = _ControllerHandler(
            min(set(range(len(used_numbers) + 1)) - used_numbers), self._send_event
        )
        self._handlers[controller] = handler
        controller.push_handlers(handler)
        self._send_event(ControllerConnect(handler.number))

    def on_disconnect(self, controller: Any) -> None:
        if (handler := self._handlers.pop(controller, None)) is not None:
            controller.remove_handlers(handler)
            for button in sorted(handler.held_buttons):
                handler.on_button_release(controller, button)
            for neutral_event in handler.neutral_events.values():
                self._send_event(neutral_event)
            self._send_event(ControllerDisconnect(handler.number))

    def close(self) -> None:
        self._manager.remove_handlers(self)
        for controller, handler in self._handlers.items():
            controller.remove_handlers(handler)


class _ControllerHandler:
    def __init__(self, number: int, send_event: Callable[[object], object]) -> None:
        self.number = number
        self.held_buttons: set[str] = set()
        self.neutral_events: dict[str, object] = {}
        """For each axis that has moved, the event that resets it to zero."""
        self._send_event = send_event

    def on_button_press(self, controller: object, button: str) -> None:
        self.held_buttons.add(button)
        self._send_event(ButtonPress(button, self.number))

    def on_button_release(self, controller: object, button: str) -> None:
        self.held_buttons.discard(button)
        self._send_event(ButtonRelease(button, self.number))

    def on_dpad_motion(self, controller: object, vector: tuple[float, float]) -> None:
        """Report `vector` as four buttons, which are held and released like any other."""
        x, y = vector
        for button, is_down in {
            "dpleft": x < 0,
            "dpright": x > 0,
            "dpup": y > 0,
            "dpdown": y < 0,
        }.items():
            if is_down != (button in self.held_buttons):
                (self.on_button_press if is_down else self.on_button_release)(controller, button)

    def on_stick_motion(self, controller: object, stick: str, vector: tuple[float, float]) -> None:
        self.neutral_events[stick] = StickMotion(stick, 0.0, 0.0, self.number, synthetic=True)
        self._send_event(StickMotion(stick, *vector, self.number))

    def on_trigger_motion(self, controller: object, trigger: str, value: float) -> None:
        self.neutral_events[trigger] = TriggerMotion(trigger, 0.0, self.number, synthetic=True)
        self._send_event(TriggerMotion(trigger, value, self.number))
