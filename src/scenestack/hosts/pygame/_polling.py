"""Makes pygame's polling functions report the events sent, in recordings, replays and tests."""

import operator
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import pygame

from scenestack.driver._inputs import PolledState, PollingOverride

_POLLING_FUNCTIONS = {
    "key": ("get_pressed", "get_just_pressed", "get_just_released", "get_mods"),
    "mouse": ("get_pressed", "get_just_pressed", "get_just_released", "get_pos", "get_rel"),
    "time": ("get_ticks",),
}
_MODIFIERS = {
    getattr(pygame, f"K_{side}{name}"): getattr(pygame, f"KMOD_{side}{name}")
    for side in "LR"
    for name in ("SHIFT", "CTRL", "ALT", "META")
}
_LOCK_MODIFIERS = pygame.KMOD_CAPS | pygame.KMOD_NUM
_SCANCODE_COUNT = 512
_DEFAULT_SCANCODES = {
    key: getattr(pygame, f"KSCAN_{name[2:].upper()}", 0)
    for name, key in vars(pygame).items()
    if name.startswith("K_")
} | {
    pygame.K_BACKQUOTE: pygame.KSCAN_GRAVE,
    pygame.K_QUOTE: pygame.KSCAN_APOSTROPHE,
    pygame.K_HASH: pygame.KSCAN_NONUSHASH,
}
"""By key code, on a US layout, for events that have no `scancode`."""

_overrides: list[PygamePolling] = []
"""Those that are not closed. The last one is active."""
_original_functions: dict[tuple[str, str], Callable[..., object]] = {}


class _KeyStates(pygame.key.ScancodeWrapper):
    """pygame's own tuple of states by scancode, except that indexing ignores the keyboard layout.

    The base class maps a key code through the layout in use, which may not be the recorded one.
    """

    key_codes: Collection[object]

    def __getitem__(self, key: Any) -> Any:
        return operator.index(key) in self.key_codes

    def __reversed__(self) -> Iterator[bool]:
        """By scancode, as in the base class. The default would call `__getitem__`."""
        return reversed([*tuple.__iter__(self)])


def _create_key_states(events: Iterable[pygame.event.Event]) -> _KeyStates:
    """Return states in which the key of each of `events` is true."""
    states, key_codes = [False] * _SCANCODE_COUNT, set()
    for event in events:
        if (key := event.dict.get("key")) is not None:
            key_codes.add(key)
            states[event.dict.get("scancode") or _DEFAULT_SCANCODES.get(key, 0)] = True
    key_states = _KeyStates(states)
    key_states.key_codes = key_codes
    return key_states


class PygamePolling(PollingOverride):
    def __init__(self, polled: PolledState) -> None:
        self._polled = polled
        self._last_position: tuple[float, float] = 0, 0
        if not _overrides:
            for module, names in _POLLING_FUNCTIONS.items():
                for name in filter(vars(getattr(pygame, module)).__contains__, names):
                    _original_functions[module, name] = getattr(getattr(pygame, module), name)
                    setattr(getattr(pygame, module), name, _create_proxy(module, name))
        _overrides.append(self)

    def activate(self) -> None:
        if _overrides[-1:] != [self] and self in _overrides:
            _overrides.append(_overrides.pop(_overrides.index(self)))

    def capture_state(self) -> tuple[float, float]:
        return self._last_position

    def restore_state(self, state: tuple[float, float]) -> None:
        self._last_position = state

    def close(self) -> None:
        if self in _overrides:
            _overrides.remove(self)
        if not _overrides:
            for (module, name), original in _original_functions.items():
                setattr(getattr(pygame, module), name, original)

    def key_get_pressed(self) -> _KeyStates:
        presses = (press.event for press in self._polled.input_state.held_buttons.values())
        return _create_key_states(event for event in presses if event.type == pygame.KEYDOWN)

    def key_get_just_pressed(self) -> _KeyStates:
        return _create_key_states(self._get_events(pygame.KEYDOWN))

    def key_get_just_released(self) -> _KeyStates:
        return _create_key_states(self._get_events(pygame.KEYUP))

    def key_get_mods(self) -> int:
        held_buttons = self._polled.input_state.held_buttons
        presses = [press.event for key, press in held_buttons.items() if not isinstance(key, tuple)]
        modifiers = sum(modifier for key, modifier in _MODIFIERS.items() if key in held_buttons)
        return int(modifiers | (presses[-1].dict.get("mod", 0) & _LOCK_MODIFIERS if presses else 0))

    def mouse_get_pressed(self, num_buttons: int = 3, desktop: bool = False) -> tuple[bool, ...]:
        held_buttons = (
            button for button in self._polled.input_state.held_buttons if isinstance(button, tuple)
        )
        return _create_button_states(
            {button[1] for button in held_buttons if button[0] == "mouse"}
        )[:num_buttons]

    def mouse_get_just_pressed(self) -> tuple[bool, ...]:
        return self._get_mouse_buttons(pygame.MOUSEBUTTONDOWN)

    def mouse_get_just_released(self) -> tuple[bool, ...]:
        return self._get_mouse_buttons(pygame.MOUSEBUTTONUP)

    def mouse_get_pos(self, desktop: bool = False) -> tuple[float, float]:
        return self._polled.input_state.pointer or (0, 0)

    def mouse_get_rel(self) -> tuple[float, float]:
        (x, y), (to_x, to_y) = self._last_position, self.mouse_get_pos()
        self._last_position = to_x, to_y
        return to_x - x, to_y - y

    def time_get_ticks(self) -> int:
        return round(self._polled.seconds * 1000)

    def _get_events(self, event_type: int) -> list[pygame.event.Event]:
        """Return the events of `event_type` that were sent since the last update."""
        return [event for event in self._polled.events if event.type == event_type]

    def _get_mouse_buttons(self, event_type: int) -> tuple[bool, ...]:
        return _create_button_states(
            {event.dict.get("button") for event in self._get_events(event_type)}
        )


def _create_proxy(module: str, name: str) -> Callable[..., object]:
    """Return a function that calls the active override, or pygame's own once there is none.

    A game that imported the function by name may still call it after the run.
    """

    def call_polling_function(*args: Any, **kwargs: Any) -> object:
        function = (
            getattr(_overrides[-1], f"{module}_{name}")
            if _overrides
            else _original_functions[module, name]
        )
        return function(*args, **kwargs)

    return call_polling_function


def _create_button_states(held_buttons: Collection[object]) -> tuple[bool, ...]:
    return tuple(button in held_buttons for button in (1, 2, 3, pygame.BUTTON_X1, pygame.BUTTON_X2))
