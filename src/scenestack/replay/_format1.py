"""Reading the events of a recording in format 1 by the rules under which it was made."""

from typing import Any

from scenestack.driver._inputs import Inputs, PolledState, PollingOverride, Role


class Format1Inputs(Inputs):
    """Only buttons and text had roles: no event was queued, and only releases were synthetic."""

    def __init__(self, inputs: Inputs) -> None:
        self.name = inputs.name
        self._inputs = inputs

    def role(self, event: Any) -> Role | None:
        role = self._inputs.role(event)
        return role if role is not None and role[0] in ("press", "release", "text") else None

    def release_of(self, press: Any, synthetic: bool = True) -> Any:
        return self._inputs.release_of(press, synthetic)

    def decode(self, data: Any) -> Any:
        return self._inputs.decode(data)

    def take_over_polling(self, polled: PolledState) -> PollingOverride:
        return self._inputs.take_over_polling(polled)

    def take_posted(self) -> list[Any]:
        return self._inputs.take_posted()

    def take_game_events(self) -> list[Any]:
        return self._inputs.take_game_events()

    def post_event(self, event: Any) -> None:
        self._inputs.post_event(event)
