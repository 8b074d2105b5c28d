"""Confirmation of a window's close request through the `on_close` option."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from scenestack._core import (
    Answer,
    Cause,
    SceneStack,
    get_refusal,
    get_signature,
    require_sync_callable,
)


class CloseConfirmation:
    """Calls `on_close`, and then `quit_game` if the player confirms."""

    def __init__(
        self,
        stack: SceneStack[Any],
        on_close: Callable[[SceneStack[Any]], object],
        quit_game: Callable[[], None],
    ) -> None:
        _validate_on_close(on_close)
        self.is_pending = False
        """Whether a request waits for an asynchronous change, during which a push is refused."""
        self._stack = stack
        self._on_close = on_close
        self._quit_game = quit_game
        self._is_dialog_open = False

    def request_confirmation(self) -> None:
        """Call `on_close` as soon as the stack is not busy, unless its dialog is already open."""
        self.is_pending = not self._is_dialog_open
        self.process_pending_request()

    def process_pending_request(self) -> None:
        if not self.is_pending or self._stack.busy:
            return
        self.is_pending = False
        answer = self._on_close(self._stack)
        if not isinstance(answer, Answer):
            self._apply_answer(answer is True)
        elif answer.result.ok:
            self._is_dialog_open = True
            answer.then(self._apply_answer)
        else:  # A refused dialog must not make the window impossible to close.
            self._apply_answer(get_refusal(answer.result).cause is not Cause.DUPLICATE)

    def capture_state(self) -> tuple[bool, bool]:
        return self.is_pending, self._is_dialog_open

    def restore_state(self, state: tuple[bool, bool]) -> None:
        self.is_pending, self._is_dialog_open = state

    def _apply_answer(self, is_confirmed: object) -> None:
        self._is_dialog_open = False
        if is_confirmed:
            self._quit_game()


def _validate_on_close(on_close: Callable[..., object]) -> None:
    """Raise at start-up: an exception at the time of closing would skip the final save."""
    require_sync_callable(on_close, "on_close")
    try:
        with suppress(ValueError):  # Some built-in functions have no signature.
            get_signature(on_close, is_unbound=False).bind("stack")
    except TypeError as error:
        raise TypeError(
            f"on_close must accept the stack as its only argument, got {on_close!r}: {error}"
        ) from None
