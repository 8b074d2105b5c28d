"""Adapters for arcade.gui. arcade is not imported."""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, WeakMethod, WeakSet

from pyglet.math import Vec2

from scenestack._core import Scene, SceneBase, SceneStack, get_root_node
from scenestack.hosts._common import OFF_WINDOW
from scenestack.hosts._widgets import WidgetAdapter, has_methods
from scenestack.hosts.pyglet import _events as events

_LEFT_BUTTON = 1
_DPAD_VECTORS = {"dpleft": (-1, 0), "dpright": (1, 0), "dpup": (0, 1), "dpdown": (0, -1)}


def use_widgets[M](scene: Scene[Any], manager: M) -> M:
    """Attach a widget manager to `scene` until the scene exits.

    The manager gets input before the scene, and is updated and drawn after it.

    Args:
        scene: An entered scene, usually `self` in `on_enter`.
        manager: An `arcade.gui.UIManager`. It need not be enabled.

    Returns:
        `manager`.

    Raises:
        TypeError: `scene` or `manager` has another type.
    """
    if not _is_manager(manager):
        raise TypeError(f"use_widgets(): manager must be an arcade.gui.UIManager, got {manager!r}")
    _GuiAdapter(scene, manager).attach_to_scene()
    return manager


def _is_manager(value: object) -> bool:
    return has_methods(value, "dispatch_ui_event", "adjust_mouse_coordinates", "enable")


class _GuiAdapter(WidgetAdapter):
    _size: tuple[int, int] | None = None

    def handle(self, event: object) -> object:
        manager = self.manager
        match event:
            case events.MouseMotion(x, y, dx, dy):
                return manager.on_mouse_motion(x, y, dx, dy)
            case events.MouseDrag(x, y, dx, dy, buttons, modifiers):
                return manager.on_mouse_drag(x, y, dx, dy, buttons, modifiers)
            case events.MousePress(x, y, button, modifiers):
                return manager.on_mouse_press(x, y, button, modifiers)
            case events.MouseRelease(x, y, button, modifiers):
                return manager.on_mouse_release(x, y, button, modifiers)
            case events.MouseScroll(x, y, scroll_x, scroll_y):
                return manager.on_mouse_scroll(x, y, scroll_x, scroll_y)
            case events.KeyPress(symbol, modifiers):
                return manager.on_key_press(symbol, modifiers)
            case events.Text(text):
                return manager.on_text(text)
            case events.TextMotion(motion, select):
                return (manager.on_text_motion_select if select else manager.on_text_motion)(motion)
            case events.ButtonPress(name) if name in _DPAD_VECTORS:
                return manager.on_dpad_motion(None, Vec2(*_DPAD_VECTORS[name]))
            case events.ButtonRelease(name) if name in _DPAD_VECTORS:
                return manager.on_dpad_motion(None, Vec2())
            case events.ButtonPress(name):
                return manager.on_button_press(None, name)
            case events.StickMotion(stick, x, y):
                return manager.on_stick_motion(None, stick, Vec2(x, y))
            case events.TriggerMotion(trigger, value):
                return manager.on_trigger_motion(None, trigger, value)
            case events.KeyRelease(synthetic=True) | events.ButtonRelease(synthetic=True):
                # Forwarding it would click the focused button. This releases it with no click.
                manager.on_mouse_release(*OFF_WINDOW, _LEFT_BUTTON, 0)
            case events.KeyRelease(symbol, modifiers):
                return manager.on_key_release(symbol, modifiers)
            case events.ButtonRelease(name):
                return manager.on_button_release(None, name)
        return False

    def update(self, dt: float) -> None:
        self._sync_window_size()
        self.manager.on_update(dt)

    def draw(self, target: object) -> None:
        self._sync_window_size()
        self.manager.draw()

    def _sync_window_size(self) -> None:
        if self._size != (size := self.manager.window.get_size()):
            self._size = size
            self.manager.on_resize(*size)


class _EnabledGuiAdapter(_GuiAdapter):
    """For a manager that the scene itself draws, and may disable."""

    def __init__(self, scene: SceneBase, manager: object, is_enabled: Callable[[], bool]) -> None:
        super().__init__(scene, manager)
        self._is_enabled = is_enabled

    def handle(self, event: object) -> object:
        return self._is_enabled() and super().handle(event)

    def update(self, dt: float) -> None:
        if self._is_enabled():
            super().update(dt)

    def draw(self, target: object) -> None:
        self._sync_window_size()


class EnabledManagerTracker:
    """Attaches each manager that the game enables to the scene that draws it.

    `enable` puts a manager's handlers on the window, where no scene could block its input. They
    are kept off it, except while something other than a scene on the stack draws the manager.
    """

    def __init__(self, window: Any, stack: SceneStack[Any]) -> None:
        self._window = window
        self._callbacks = get_root_node(stack).tree.callbacks
        self._original_push, self._original_remove = window.push_handlers, window.remove_handlers
        self._handler_names: WeakKeyDictionary[Any, list[str]] = WeakKeyDictionary()
        """The keys are the enabled managers."""
        self._patched_managers: WeakSet[Any] = WeakSet()
        self._installed_managers: WeakSet[Any] = WeakSet()
        self._drawn_elsewhere: WeakSet[Any] = WeakSet()
        # pyglet has no public list of the handlers that are on a window already.
        for frame in list(getattr(window, "_event_stack", ())):
            handlers = [handler() for handler in frame.values() if isinstance(handler, WeakMethod)]
            if _get_owning_manager(handlers) is not None:
                self._original_remove(*handlers)
                self._push_handlers(*handlers)
        window.push_handlers, window.remove_handlers = self._push_handlers, self._remove_handlers

    def end_frame(self) -> None:
        for manager in self._installed_managers - self._drawn_elsewhere:
            self._uninstall_handlers(manager)
        self._drawn_elsewhere.clear()

    def close(self) -> None:
        del self._window.push_handlers, self._window.remove_handlers
        for manager in list(self._handler_names):
            self._install_handlers(manager)
        for manager in self._patched_managers:
            del manager.draw

    def _push_handlers(self, *handlers: Any, **named_handlers: Any) -> None:
        if (manager := _get_owning_manager(handlers)) is None:
            self._original_push(*handlers, **named_handlers)
            return
        self._handler_names[manager] = [handler.__name__ for handler in handlers]
        if manager not in self._patched_managers:
            self._patched_managers.add(manager)
            manager.draw = partial(self._draw_manager, manager, manager.draw)

    def _remove_handlers(self, *handlers: Any, **named_handlers: Any) -> None:
        if (manager := _get_owning_manager(handlers)) is None:
            self._original_remove(*handlers, **named_handlers)
        else:
            self._uninstall_handlers(manager)
            self._handler_names.pop(manager, None)

    def _draw_manager(self, manager: Any, draw: Callable[..., None], **options: Any) -> None:
        activation = self._callbacks.caller if self._callbacks.callback_kind else None
        if activation is not None and activation.has_entered:
            _EnabledGuiAdapter(
                activation.scene, manager, lambda: manager in self._handler_names
            ).attach_to_scene()
        elif manager in self._handler_names:
            self._drawn_elsewhere.add(manager)
            self._install_handlers(manager)
        draw(**options)

    def _install_handlers(self, manager: Any) -> None:
        if manager not in self._installed_managers:
            self._installed_managers.add(manager)
            self._original_push(*(getattr(manager, name) for name in self._handler_names[manager]))

    def _uninstall_handlers(self, manager: Any) -> None:
        if manager in self._installed_managers:
            self._installed_managers.discard(manager)
            self._original_remove(
                *(getattr(manager, name) for name in self._handler_names[manager])
            )


def _get_owning_manager(handlers: Any) -> Any:
    owner = getattr(handlers[0], "__self__", None) if handlers else None
    return owner if _is_manager(owner) else None
