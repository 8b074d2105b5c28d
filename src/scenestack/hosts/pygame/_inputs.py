"""`PygameInputs`: classifies, builds and serialises pygame's events."""

from collections.abc import Hashable
from types import MappingProxyType
from typing import Any

import pygame
from pygame.event import Event

from scenestack.driver._inputs import EventCategory, Inputs, PolledState, PollingOverride, Role
from scenestack.hosts._common import OFF_WINDOW
from scenestack.hosts.pygame._event_names import get_type_by_name, get_type_name
from scenestack.hosts.pygame._polling import PygamePolling

# The press type, the release type, the device, and the attributes that identify the button.
_BUTTON_EVENTS = (
    (pygame.MOUSEBUTTONDOWN, pygame.MOUSEBUTTONUP, "mouse", ("button",)),
    (pygame.JOYBUTTONDOWN, pygame.JOYBUTTONUP, "pad", ("button", "instance_id")),
    (pygame.CONTROLLERBUTTONDOWN, pygame.CONTROLLERBUTTONUP, "pad", ("button", "instance_id")),
    (pygame.FINGERDOWN, pygame.FINGERUP, "finger", ("touch_id", "finger_id")),
    (pygame.JOYHATMOTION, pygame.JOYHATMOTION, "hat", ("hat", "instance_id")),
)
_RELEASE_TYPES = {pygame.KEYDOWN: pygame.KEYUP} | {
    press: release for press, release, *_ in _BUTTON_EVENTS
}
_BUTTONS_BY_TYPE = {
    event_type: (press, device, id_attributes)
    for press, release, device, id_attributes in _BUTTON_EVENTS
    for event_type in (press, release)
}
_KEY_CATEGORIES: dict[int, EventCategory] = {
    pygame.KEYDOWN: "press",
    pygame.KEYUP: "release",
}
_AXIS_MAXIMA = {pygame.JOYAXISMOTION: 1, pygame.CONTROLLERAXISMOTION: 32767}
"""The value at full deflection, by event type."""
_TRANSIENT_TYPES = {
    getattr(pygame, name)
    for name in dir(pygame)
    if name.startswith(("WINDOW", "CONTROLLERTOUCHPAD", "CONTROLLERSENSOR"))
    and "POS" not in name
    and isinstance(getattr(pygame, name), int)
} | {
    pygame.MOUSEWHEEL,
    pygame.TEXTEDITING,
    pygame.FINGERMOTION,
    pygame.MULTIGESTURE,
    pygame.JOYBALLMOTION,
    pygame.ACTIVEEVENT,
    pygame.VIDEOEXPOSE,
}
"""Types with no role: other input, and window events that would be stale if they were queued."""
_HAT_CENTRE = (0, 0)
_MOUSE_MOTION = pygame.MOUSEMOTION
_POINTER_ROLE: Role = "pointer", None


class PygameInputs(Inputs):
    """The `Inputs` for pygame's events."""

    name = "pygame"
    control_keys = MappingProxyType(
        {
            pygame.K_SPACE: "space",
            pygame.K_COMMA: "comma",
            pygame.K_PERIOD: "period",
            pygame.K_LEFT: "left",
            pygame.K_RIGHT: "right",
            pygame.K_UP: "up",
            pygame.K_DOWN: "down",
            pygame.K_HOME: "home",
            pygame.K_END: "end",
            pygame.K_RETURN: "enter",
            pygame.K_TAB: "tab",
        }
    )

    def role(self, event: Any) -> Role | None:
        event_type = event.type
        if event_type == _MOUSE_MOTION:
            return _POINTER_ROLE
        if (
            event_type in _KEY_CATEGORIES
        ):  # Other buttons have tuples as names, so a key code is unique.
            try:
                return _KEY_CATEGORIES[event_type], event.key
            except AttributeError:  # The game created the event without a key.
                return _KEY_CATEGORIES[event_type], None
        if event_type == pygame.TEXTINPUT:
            return "text", None
        attributes = event.dict
        if event_type in _AXIS_MAXIMA:
            return "axis", (event_type, attributes.get("axis"), attributes.get("instance_id"))
        if event_type not in _BUTTONS_BY_TYPE:
            return (
                None
                if event_type in _TRANSIENT_TYPES
                else ("notice", None if attributes else event_type)
            )
        press, device, id_attributes = _BUTTONS_BY_TYPE[event_type]
        is_pressed = (
            attributes.get("value") != _HAT_CENTRE
            if event_type == pygame.JOYHATMOTION
            else event_type == press
        )
        return "press" if is_pressed else "release", (
            device,
            *map(attributes.get, id_attributes),
            press,
        )

    def release_of(self, press: Any, synthetic: bool = True) -> Event:
        attributes = {**press.dict, "synthetic": True} if synthetic else dict(press.dict)
        if press.type == pygame.JOYHATMOTION:
            attributes["value"] = _HAT_CENTRE
        return Event(_RELEASE_TYPES[press.type], attributes)

    def repeats(self, press: Any) -> bool:
        """Keys repeat only after `set_repeat`. An event that the game posts has no scancode."""
        if press.type != pygame.KEYDOWN:
            return bool(press.type == pygame.JOYHATMOTION)
        return (
            "scancode" in press.dict and pygame.display.get_init() and any(pygame.key.get_repeat())
        )

    def off_window(self, release: Any) -> Any:
        if release.type == pygame.MOUSEBUTTONUP:
            return Event(release.type, release.dict | {"pos": OFF_WINDOW})
        if release.type == pygame.FINGERUP:
            return Event(release.type, release.dict | {"x": -1.0, "y": -1.0})
        return release

    def position(self, event: Any) -> tuple[float, float] | None:
        position: tuple[float, float] | None = event.dict.get("pos")
        return position

    def motion_to(self, position: tuple[float, float]) -> Event:
        return Event(
            pygame.MOUSEMOTION,
            {
                "pos": position,
                "rel": (0, 0),
                "buttons": (0, 0, 0),
                "touch": False,
                "synthetic": True,
            },
        )

    def axes(self, event: Any) -> dict[tuple[Hashable, Hashable], float]:
        attributes = event.dict
        value = max(-1.0, attributes.get("value", 0) / _AXIS_MAXIMA[event.type])
        return {(attributes.get("axis"), attributes.get("instance_id")): value}

    def axis_again(self, event: Any, at_rest: bool) -> Event:
        value = event.value * (not at_rest)
        return Event(event.type, event.dict | {"value": value, "synthetic": True})

    def encode(self, event: Any) -> Any:
        attributes = {name: value for name, value in event.dict.items() if name != "window"}
        return get_type_name(event.type), attributes

    def decode(self, data: Any) -> Event:
        event_type, attributes = data
        return Event(get_type_by_name(event_type), attributes)

    def posted_kind(self, event: Any) -> str:
        return str(get_type_name(event.type))

    def take_posted(self) -> list[Event]:
        # With no pump, the player's own input stays with the system until the host asks for it.
        return pygame.event.get(pump=False) if pygame.display.get_init() else []

    def take_game_events(self) -> list[Event]:
        events = self.take_posted()
        for event in events:
            if event.type < pygame.USEREVENT:
                pygame.event.post(event)
        return [event for event in events if event.type >= pygame.USEREVENT]

    def post_event(self, event: Any) -> None:
        pygame.event.post(event)

    def take_over_polling(self, polled: PolledState) -> PollingOverride:
        return PygamePolling(polled)
