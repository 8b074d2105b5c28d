"""The keys of `scenestack dev`, and the input that waits while the game is stopped."""

from collections.abc import Callable, Hashable
from enum import Enum, auto
from typing import Any, NamedTuple

from scenestack.driver import Inputs

_MAX_DEFERRED_CALLS = 1000


class Command(Enum):
    TOGGLE_INSPECTOR = auto()
    RESTART_SCENE = auto()
    RESTART_PROGRAM = auto()
    TOGGLE_PAUSE = auto()
    STEP_BACK = auto()
    STEP_FORWARD = auto()
    REPEAT = auto()


class _Keyboard(NamedTuple):
    """An engine's key codes, which are written out because pyglet's would need a display."""

    f1_key: int
    modifiers_attribute: str
    control_mask: int
    shift_mask: int


_KEYBOARDS = {
    "pygame": _Keyboard(0x4000003A, "mod", 0xC0, 0x03),
    "pyglet": _Keyboard(0xFFBE, "modifiers", 0x02, 0x01),
}
_CONTROL_COMMANDS = {
    5: Command.RESTART_SCENE,
    6: Command.TOGGLE_PAUSE,
    7: Command.STEP_BACK,
    8: Command.STEP_FORWARD,
    9: Command.REPEAT,
}
"""By the number of the function key."""


class KeyReader:
    """Takes the presses and releases of the commands' keys out of an engine's events."""

    def __init__(self, inputs: Inputs) -> None:
        self.commands: list[Command] = []
        """Pressed, and not yet executed."""
        self.held_commands: dict[Hashable, Command] = {}
        """By key."""
        self._inputs = inputs
        self._keyboard = _KEYBOARDS[inputs.name]

    def take_event(self, event: Any) -> bool:
        """Return whether `event` belongs to a command, and so must not reach the game."""
        category, key = self._inputs.role(event) or (None, None)
        if category == "release":
            return self.held_commands.pop(key, None) is not None
        if category != "press" or not isinstance(key, int):
            return False
        if key not in self.held_commands and (command := self._find_command(event, key)):
            self.held_commands[key] = command
            self.commands.append(command)
        return key in self.held_commands

    def _find_command(self, event: Any, key: int) -> Command | None:
        keyboard = self._keyboard
        number = key - keyboard.f1_key + 1
        modifiers = getattr(event, keyboard.modifiers_attribute, 0)
        if not modifiers & keyboard.control_mask:
            return Command.TOGGLE_INSPECTOR if number == 3 else None
        if number == 5 and modifiers & keyboard.shift_mask:
            return Command.RESTART_PROGRAM
        return _CONTROL_COMMANDS.get(number)


class DeferredInput:
    """Keeps what a stopped game must learn as it resumes: the last state of each control."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._calls: dict[Hashable, tuple[Callable[[Any], object], Any]] = {}

    def add_call(self, key: Hashable, function: Callable[[Any], object], argument: Any) -> None:
        """Defer `function(argument)`, in place of the earlier call with the same `key`."""
        self._calls.pop(key, None)
        if len(self._calls) < _MAX_DEFERRED_CALLS:
            self._calls[key] = function, argument

    def add_event(self, send: Callable[[Any], object], event: Any) -> None:
        category, name = self._inputs.role(event) or (None, None)
        if category == "release":
            self._calls.pop(("press", name), None)
        if category == "notice" and name is None:
            name = object()
        if category not in (None, "text"):
            self.add_call((category, name), send, event)

    def discard_presses(self) -> None:
        """Call this when the window loses the focus, after which no release arrives."""
        self._calls = {k: x for k, x in self._calls.items() if k[0] != "press"}  # type: ignore[index]

    def run_calls(self) -> None:
        while self._calls:
            function, argument = self._calls.pop(next(iter(self._calls)))
            function(argument)
