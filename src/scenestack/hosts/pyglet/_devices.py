"""Opens controllers so that the game's own code can still use them.

On Windows and macOS, all of pyglet's managers share the same devices. Each new manager or
`Controller` overwrites the handlers of the one before, and a device can be opened only once.
"""

import logging
import sys
from functools import cache
from typing import Any

import pyglet

_DEVICE_MANAGERS = (
    ("pyglet.input.win32.xinput", "_device_manager", "all_devices"),
    ("pyglet.input.win32.directinput", "_di_manager", "devices"),
    ("pyglet.input.macos.darwin_hid", "_hid_manager", "devices"),
)
"""The module and name of each of pyglet's device managers, and its attribute of devices."""

logger = logging.getLogger("scenestack")


@cache
def get_controller_manager() -> Any:
    """Return the manager that all hosts share, or `None` if unavailable, as in a container."""
    try:
        manager_class = pyglet.input.ControllerManager  # this imports the back end
        _preserve_manager_handlers()  # Keep the game's handlers.
        manager = manager_class()
        _preserve_manager_handlers()  # Keep ours when the game sets more.
    except Exception as error:  # a back end can fail in any way, and the keyboard still works
        logger.info("the game runs without controllers: %r", error)
        return None
    return manager


def get_connected_controllers(manager: Any) -> list[Any]:
    try:
        return list(manager.get_controllers())
    except Exception as error:
        logger.info("the controllers cannot be listed: %r", error)
        return []


def open_shared_controller(controller: Any) -> bool:
    """Open `controller` unless the game has, and return whether it sends events."""
    device = controller.device
    if _is_open(device) and not isinstance(device.open, _ReopenProxy):
        return True
    try:
        controller.open()
    except Exception as error:
        logger.info("%r cannot be opened: %r", controller, error)
        if not _is_open(device):  # If it is open, only its rumble failed to start.
            return False
    device.open = _ReopenProxy(device)
    return True


class _ReopenProxy:
    """Replaces `open` on a device that a host has opened, so that the game can open it too."""

    def __init__(self, device: Any) -> None:
        self._device = device

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        device = self._device
        del device.open
        if _is_open(device):
            device.close()
        device.open(*args, **kwargs)


def _is_open(device: Any) -> bool:
    if hasattr(device, "_wait_object"):  # DirectInput, which never sets `is_open`
        wait_objects = pyglet.app.platform_event_loop._wait_objects  # type: ignore[attr-defined]  # noqa: SLF001
        return any(getattr(callback, "__self__", None) is device for _, callback in wait_objects)
    return bool(device.is_open)


def _preserve_manager_handlers() -> None:
    """Push an empty frame of handlers, since pyglet overwrites only the top frame."""
    for module, name, devices_attribute in _DEVICE_MANAGERS:
        device_manager = getattr(sys.modules.get(module), name, None)
        if device_manager is not None:
            device_manager.push_handlers(on_connect=_preserve_control_handlers)
            device_manager.push_handlers()
            for device in getattr(device_manager, devices_attribute):
                _preserve_control_handlers(device)


def _preserve_control_handlers(device: Any) -> None:
    if hasattr(device, "get_controls"):  # on macOS, each `Controller` has controls of its own
        for control in device.get_controls():
            control.push_handlers()
