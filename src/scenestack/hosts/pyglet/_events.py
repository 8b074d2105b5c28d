"""pyglet's events as values for `match`. Their fields are the arguments of pyglet's handlers."""

from collections.abc import Hashable
from dataclasses import dataclass, fields, replace
from types import MappingProxyType
from typing import Any, dataclass_transform

from scenestack.driver._inputs import Inputs, Role
from scenestack.hosts._common import OFF_WINDOW

_EVENT_CLASSES: dict[str, type] = {}


@dataclass_transform(frozen_default=True)
def _define_event[T](cls: type[T]) -> type[T]:
    _EVENT_CLASSES[cls.__name__] = event_class = dataclass(frozen=True, slots=True)(cls)
    return event_class


@_define_event
class KeyPress:
    symbol: int
    modifiers: int = 0


@_define_event
class KeyRelease:
    symbol: int
    modifiers: int = 0
    synthetic: bool = False
    """The key may still be down, but the scene is losing input."""


@_define_event
class Text:
    text: str


@_define_event
class TextMotion:
    motion: int
    select: bool = False


@_define_event
class MouseMotion:
    x: float
    y: float
    dx: float
    dy: float
    synthetic: bool = False


@_define_event
class MouseDrag:
    x: float
    y: float
    dx: float
    dy: float
    buttons: int
    modifiers: int = 0


@_define_event
class MousePress:
    x: float
    y: float
    button: int
    modifiers: int = 0


@_define_event
class MouseRelease:
    x: float
    y: float
    button: int
    modifiers: int = 0
    synthetic: bool = False


@_define_event
class MouseScroll:
    x: float
    y: float
    scroll_x: float
    scroll_y: float


@_define_event
class ButtonPress:
    """A controller's button, such as `"a"` or `"dpup"`. Controllers are numbered from 0."""

    button: str
    controller: int = 0


@_define_event
class ButtonRelease:
    button: str
    controller: int = 0
    synthetic: bool = False


@_define_event
class StickMotion:
    stick: str
    x: float
    y: float
    controller: int = 0
    synthetic: bool = False


@_define_event
class TriggerMotion:
    trigger: str
    value: float
    controller: int = 0
    synthetic: bool = False


@_define_event
class FileDrop:
    x: float
    y: float
    paths: list[str]


@_define_event
class ControllerConnect:
    controller: int


@_define_event
class ControllerDisconnect:
    controller: int


_RELEASE_CLASSES: dict[type, type] = {
    KeyPress: KeyRelease,
    MousePress: MouseRelease,
    ButtonPress: ButtonRelease,
}


class PygletInputs(Inputs):
    """The `Inputs` for the event classes of `scenestack.hosts.pyglet`."""

    name = "pyglet"
    is_y_up = True
    control_keys = MappingProxyType(  # Importing pyglet.window.key would need a display.
        {
            0x20: "space",
            0x2C: "comma",
            0x2E: "period",
            0xFF51: "left",
            0xFF53: "right",
            0xFF52: "up",
            0xFF54: "down",
            0xFF50: "home",
            0xFF57: "end",
            0xFF0D: "enter",
            0xFF09: "tab",
        }
    )

    def role(self, event: Any) -> Role | None:
        button: Hashable
        match event:
            case KeyPress(symbol) | KeyRelease(symbol):
                button = symbol
            case MousePress() | MouseRelease():
                button = "mouse", event.button
            case ButtonPress(name, controller) | ButtonRelease(name, controller):
                button = "pad", name, controller
            case Text() | TextMotion():
                return "text", None
            case MouseMotion() | MouseDrag():
                return "pointer", None
            case StickMotion(stick, controller=controller):
                return "axis", (stick, controller)
            case TriggerMotion(trigger, controller=controller):
                return "axis", (trigger, controller)
            case MouseScroll():
                return None
            case _:
                return "notice", None
        return "press" if type(event) in _RELEASE_CLASSES else "release", button

    def release_of(self, press: Any, synthetic: bool = True) -> Any:
        return _RELEASE_CLASSES[type(press)](*_get_field_values(press), synthetic=synthetic)

    def repeats(self, press: Any) -> bool:
        return False

    def off_window(self, release: Any) -> Any:
        x, y = OFF_WINDOW
        return replace(release, x=x, y=y) if type(release) is MouseRelease else release

    def position(self, event: Any) -> tuple[float, float] | None:
        return (event.x, event.y) if hasattr(event, "x") else None

    def motion_to(self, position: tuple[float, float]) -> MouseMotion:
        return MouseMotion(*position, 0, 0, synthetic=True)

    def axes(self, event: Any) -> dict[tuple[Hashable, Hashable], float]:
        """Axes are named after a `Controller`'s attributes, such as `leftx`."""
        if type(event) is TriggerMotion:
            return {(event.trigger, event.controller): event.value}
        side = event.stick.removesuffix("stick")
        return {(f"{side}x", event.controller): event.x, (f"{side}y", event.controller): event.y}

    def axis_again(self, event: Any, at_rest: bool) -> Any:
        zero_values = {"value": 0.0} if type(event) is TriggerMotion else {"x": 0.0, "y": 0.0}
        return replace(event, synthetic=True, **(zero_values if at_rest else {}))

    def encode(self, event: Any) -> Any:
        return type(event).__name__, *_get_field_values(event)

    def decode(self, data: Any) -> Any:
        name, *values = data
        return _EVENT_CLASSES[name](*values)


def _get_field_values(event: Any) -> list[Any]:
    return [getattr(event, field.name) for field in fields(event)]
