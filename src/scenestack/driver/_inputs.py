"""`Inputs`: the adapter between an engine's events and a driver."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal

from scenestack._core import InputState

type EventCategory = Literal["press", "release", "text", "pointer", "axis", "notice"]
type Role = tuple[EventCategory, Hashable]


class PolledState:
    """The state that an engine's polling functions report in a recording, a replay or a test."""

    def __init__(self, input_state: InputState) -> None:
        self.input_state = input_state
        self.seconds = 0.0
        """The sum of `dt` over the driver's updates."""
        self.events: list[Any] = []
        """The events that were sent since the last update."""


class PollingOverride:
    """A replacement of an engine's polling functions. This base class replaces none."""

    def activate(self) -> None:
        """Report this driver's state from now on. A test may alternate between several games."""

    def close(self) -> None:
        """Restore the engine's own functions."""

    def capture_state(self) -> Any:
        """Return what the functions remember between calls, for a checkpoint."""

    def restore_state(self, state: Any) -> None:
        """Return to a `state` of `capture_state`."""


class Inputs:
    """Classifies and builds an engine's events. This base class gives no event a role."""

    name = "plain"
    control_keys: Mapping[Hashable, str] = {}
    """By key code, the name of each key that controls a replay in a window."""
    is_y_up = False
    """Whether `position` counts from the bottom of the window."""

    def role(self, event: Any) -> Role | None:
        """Return the category of `event` and its button or axis, as in docs/own-host.md."""
        return None

    # Buttons

    def release_of(self, press: Any, synthetic: bool = True) -> Any:
        """Return the release event for `press`, marked as `synthetic` unless it is the player's."""
        raise NotImplementedError(f'{type(self).__name__} must define release_of() for "press"')

    def repeats(self, press: Any) -> bool:
        """Return whether `press`, whose button is already down, may be a key repeat."""
        return True

    def off_window(self, release: Any) -> Any:
        """Return the synthetic `release` with a position at which it clicks no widget."""
        return release

    # The pointer and axes

    def position(self, event: Any) -> tuple[float, float] | None:
        """Return the pointer's position in `event`: a motion, a press or a release."""
        return None

    def motion_to(self, position: tuple[float, float]) -> Any:
        """Return a synthetic event that moves the pointer to `position`."""
        raise NotImplementedError(f'{type(self).__name__} must define motion_to() for "pointer"')

    def axes(self, event: Any) -> Mapping[tuple[Hashable, Hashable], float]:
        """Return the values in the axis `event`, keyed by axis and controller."""
        return {}

    def axis_again(self, event: Any, at_rest: bool) -> Any:
        """Return a synthetic copy of the axis `event`, with zero values if `at_rest`."""
        raise NotImplementedError(f'{type(self).__name__} must define axis_again() for "axis"')

    # Recording and testing

    def encode(self, event: Any) -> Any:
        """Return `event` as lists, tuples, dicts, strings and numbers, for a recording."""
        return event

    def decode(self, data: Any) -> Any:
        """Return the event that `encode` converted to `data`."""
        return data

    def posted_kind(self, event: Any) -> str | None:
        """Return the type name of `event`, if the game may have posted it to the engine's queue."""
        return None

    def take_posted(self) -> list[Any]:
        """Remove and return the events in the engine's queue, for a headless replay."""
        return []

    def take_game_events(self) -> list[Any]:
        """Remove and return the queued events of the game's own types, for a rewind."""
        return []

    def post_event(self, event: Any) -> None:
        """Queue an `event` that `take_game_events` or `take_posted` returned."""

    def take_over_polling(self, polled: PolledState) -> PollingOverride:
        """Make the engine's functions that poll input and time report the state in `polled`."""
        return PollingOverride()
