"""Runs a stack on pyglet or arcade. Scenes get the events below, and draw to the window."""

from scenestack.hosts._common import create_missing_engine_error

try:
    import pyglet  # noqa: F401
except ModuleNotFoundError:
    raise create_missing_engine_error("pyglet") from None

from scenestack.hosts.pyglet._events import (
    ButtonPress,
    ButtonRelease,
    ControllerConnect,
    ControllerDisconnect,
    FileDrop,
    KeyPress,
    KeyRelease,
    MouseDrag,
    MouseMotion,
    MousePress,
    MouseRelease,
    MouseScroll,
    PygletInputs,
    StickMotion,
    Text,
    TextMotion,
    TriggerMotion,
)
from scenestack.hosts.pyglet._host import Host, attach, run
from scenestack.hosts.pyglet._widgets import use_widgets

__all__ = [
    "ButtonPress",
    "ButtonRelease",
    "ControllerConnect",
    "ControllerDisconnect",
    "FileDrop",
    "Host",
    "KeyPress",
    "KeyRelease",
    "MouseDrag",
    "MouseMotion",
    "MousePress",
    "MouseRelease",
    "MouseScroll",
    "PygletInputs",
    "StickMotion",
    "Text",
    "TextMotion",
    "TriggerMotion",
    "attach",
    "run",
    "use_widgets",
]
