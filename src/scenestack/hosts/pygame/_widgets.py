"""Adapters for pygame_gui and pygame-menu. Neither library is imported."""

from typing import Any

import pygame

from scenestack._core import Scene, get_input_receivers, get_root_node
from scenestack.hosts._common import OFF_WINDOW
from scenestack.hosts._widgets import WidgetAdapter, has_methods


def use_widgets[M](scene: Scene[Any], manager: M) -> M:
    """Attach a widget manager to `scene` until the scene exits.

    The manager gets input before the scene, and is updated and drawn after it.

    Args:
        scene: An entered scene, usually `self` in `on_enter`.
        manager: A `pygame_gui.UIManager` or a `pygame_menu.Menu`.

    Returns:
        `manager`.

    Raises:
        TypeError: `scene` or `manager` has another type.
    """
    if has_methods(manager, "process_events", "draw_ui"):
        _GuiAdapter(scene, manager).attach_to_scene()
    elif has_methods(manager, "mainloop", "is_enabled"):
        _MenuAdapter(scene, manager).attach_to_scene()
    else:
        raise TypeError(
            "use_widgets(): manager must be a pygame_gui.UIManager or a pygame_menu.Menu, "
            f"got {manager!r}"
        )
    return manager


class _GuiAdapter(WidgetAdapter):
    def handle(self, event: pygame.event.Event) -> bool:
        return bool(self.manager.process_events(event))

    def update(self, dt: float) -> None:
        self._sync_window_size()
        if any(
            receiver is self for _, receiver in get_input_receivers(get_root_node(self.scene.stack))
        ):
            self.manager.update(dt)
            return
        # The manager polls the pointer, so it would highlight buttons while input is blocked.
        attributes = vars(self.manager)
        previous = attributes.get("calculate_scaled_mouse_position")
        attributes["calculate_scaled_mouse_position"] = lambda _: OFF_WINDOW
        try:
            self.manager.update(dt)
        finally:
            del attributes["calculate_scaled_mouse_position"]
            if previous is not None:
                attributes["calculate_scaled_mouse_position"] = previous

    def draw(self, target: pygame.Surface) -> None:
        self._sync_window_size()
        self.manager.draw_ui(target)

    def _sync_window_size(self) -> None:
        size = self.scene.stack.size
        if size is not None and tuple(self.manager.window_resolution) != tuple(size):
            self.manager.set_window_resolution(size)


class _MenuAdapter(WidgetAdapter):
    """A disabled menu raises if it is updated or drawn."""

    def attach_to_scene(self) -> None:
        super().attach_to_scene()
        self._intercept_exit()

    def handle(self, event: pygame.event.Event) -> bool:
        # The menu would exit when any window closes. The host decides that, from QUIT.
        return event.type != pygame.WINDOWCLOSE and self._update_menu([event])

    def update(self, dt: float) -> None:
        self._update_menu([])  # held keys repeat

    def draw(self, target: pygame.Surface) -> None:
        if self.manager.is_enabled():
            self.manager.draw(target)

    def _update_menu(self, events: list[pygame.event.Event]) -> bool:
        self._intercept_exit()  # the game may have added a submenu
        return bool(self.manager.is_enabled() and self.manager.update(events))

    def _intercept_exit(self) -> None:
        for menu in (self.manager, *self.manager.get_submenus(recursive=True)):
            if menu._disable_exit is False:  # noqa: SLF001
                menu._disable_exit = _ExitInterceptor(menu)  # noqa: SLF001


class _ExitInterceptor:
    """A value for `Menu._disable_exit` that posts `pygame.QUIT` in place of the menu's exit.

    `Menu._exit` calls `os._exit(1)` unless that attribute is true, and nothing else reads it.
    Replacing the method would miss existing EXIT buttons, which hold it as a bound method.
    """

    def __init__(self, menu: Any) -> None:
        self._menu = menu

    def __bool__(self) -> bool:
        self._menu.enable()  # `onclose=EXIT` has disabled it, and `on_close` may decline
        pygame.event.post(pygame.event.Event(pygame.QUIT))
        return True
