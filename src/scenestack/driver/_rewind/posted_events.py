"""The engine's event queue during a re-simulation, in which the game posts its events again."""

from typing import Any

from scenestack.driver._inputs import Inputs


class PostedEvents:
    """Takes each event that the game posts again, and matches it with the logged original."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._game_events: list[Any] = []
        """Those of the game's own types, which may hold objects that the re-simulation made."""
        self._input_events: list[Any] = []
        """Those that imitate the player's input."""
        self._real_events: list[Any] = []
        """The input that was queued before the rewind."""

    def reset_queue(self) -> None:
        """Discard what the abandoned ticks posted, and set the queued input aside."""
        self._inputs.take_game_events()
        self._real_events += self._inputs.take_posted()
        self._game_events, self._input_events = [], []

    def collect_events(self) -> None:
        self._game_events += self._inputs.take_game_events()
        self._input_events += self._inputs.take_posted()

    def take_counterpart(self, original: Any) -> Any:
        """Return the event that was posted again in place of `original`, or else `original`."""
        get_kind = self._inputs.posted_kind
        for index, event in enumerate(self._game_events):
            if get_kind(event) == get_kind(original):
                return self._game_events.pop(index)
        if original in self._input_events:
            self._input_events.remove(original)
        return original

    def refill_queue(self) -> None:
        """Queue the events that no re-simulated tick has received, and then the real input."""
        self.collect_events()
        for event in (*self._game_events, *self._input_events, *self._real_events):
            self._inputs.post_event(event)
        self._game_events, self._input_events, self._real_events = [], [], []
