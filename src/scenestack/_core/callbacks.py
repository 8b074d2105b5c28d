"""Calling the program's code: which of it is running, on which thread, and what it has raised."""

import threading
from collections.abc import Callable
from typing import Any, Final, NamedTuple

from scenestack._core.entries import DeferredEffects, SceneActivation

HOOK: Final = "hook"
FRAME: Final = "frame"


class TimerCall(NamedTuple):
    """The running callback of a timer that a snapshot would hold."""

    activation: SceneActivation
    key: str | None
    callback: Callable[[], object] | None
    after_return: list[Callable[[], object]]


class CallbackRunner:
    """Runs the hooks and callbacks of one tree of stacks, and collects their exceptions."""

    __slots__ = (
        "callback_kind",
        "caller",
        "crash",
        "effects",
        "errors",
        "event_consumer",
        "idle_thread_id",
        "request_cancellers",
        "thread",
        "thread_id",
        "timer_call",
    )

    def __init__(self) -> None:
        self.thread = threading.current_thread()
        self.thread_id = threading.get_ident()
        self.idle_thread_id: int | None = None
        """`thread_id` while the frame calls may take their fast path, or else `None`."""
        self.callback_kind: str | None = None
        """`HOOK` or `FRAME` while the program's code runs, so that requests must wait."""
        self.caller: SceneActivation | None = None
        """The activation whose code is running. Valid only while `callback_kind` is set."""
        self.timer_call: TimerCall | None = None
        self.effects: DeferredEffects | None = None
        """Those of the request whose hooks are running, while it can still fail."""
        self.request_cancellers: list[tuple[SceneActivation | None, Callable[[], None]]] = []
        """For each request of the running callbacks: its caller, and a function to cancel it."""
        self.event_consumer: object = None
        """The last receiver whose `handle` returned a true value."""
        self.errors: list[BaseException] = []
        """What the outermost call will raise, once the stack is consistent."""
        self.crash: BaseException | None = None
        """The exception that may have left the game half updated, until the program continues."""

    def claim_thread(self) -> None:
        """Make the calling thread the owner of the stack."""
        if self.thread_id != threading.get_ident():
            if self.callback_kind is not None:
                raise RuntimeError(f"this stack is in use on thread {self.thread.name!r}")
            self.idle_thread_id = None
        self.thread_id, self.thread = threading.get_ident(), threading.current_thread()

    def is_owning_thread(self) -> bool:
        """Return whether the calling thread owns the stack. It takes over from an ended thread."""
        if not self.thread.is_alive():
            self.claim_thread()
        return self.thread_id == threading.get_ident()

    def set_pending_work(self) -> None:
        """Disable the frame calls' fast path. Any thread may call this."""
        self.idle_thread_id = None

    def clear_pending_work(self) -> None:
        """Enable the frame calls' fast path, unless `crash` or `errors` is set."""
        self.idle_thread_id = self.thread_id if self.crash is None and not self.errors else None

    def run_callback(
        self, caller: SceneActivation | None, function: Callable[..., Any], /, *args: Any
    ) -> BaseException | None:
        """Call `function(*args)` on behalf of `caller`, and return its exception, if any.

        An exception is added to `errors`, and cancels the requests that the call made.
        """
        outer_caller, self.caller, start = self.caller, caller, len(self.request_cancellers)
        try:
            function(*args)
        except BaseException as error:
            self.add_error(error)
            self.cancel_requests_from(start)
            return error
        finally:
            self.caller = outer_caller
            del self.request_cancellers[start:]
        return None

    def cancel_requests_from(self, start: int) -> None:
        """Cancel the requests in `request_cancellers[start:]`."""
        for _, cancel in self.request_cancellers[start:]:
            cancel()

    def add_frame_error(self, error: BaseException) -> None:
        """Handle `error` as `run_callback` does, for the frame calls, which do not use that."""
        self.add_error(error)
        for caller, cancel in self.request_cancellers:
            if caller is self.caller:
                cancel()

    def add_error(self, error: BaseException) -> None:
        if not self.has_error(error):
            self.errors.append(error)
        self.record_crash(error)

    def has_error(self, error: BaseException | None) -> bool:
        return any(error is pending for pending in self.errors)

    def record_crash(self, error: BaseException | None) -> None:
        """Set `crash` to `error` if that is a crash, and the first one."""
        self.idle_thread_id = None
        if self.crash is None and is_crash(error):
            self.crash = error

    def clear_crash(self) -> None:
        """End the crash: the program has caught its exception, and continues."""
        if not self.errors:
            self.crash = None

    def raise_errors(self) -> None:
        if self.errors:
            errors, self.errors = self.errors, []
            raise combine_errors(errors, "several errors in one call of the scene stack")


def is_crash(error: BaseException | None) -> bool:
    """Return whether `error` is or holds an `Exception`, unlike `SystemExit` or a cancellation."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_crash, error.exceptions))
    return isinstance(error, Exception)


def combine_errors(errors: list[BaseException], message: str) -> BaseException:
    """Return the only one of `errors`, or a group of them with `message`."""
    return errors[0] if len(errors) == 1 else BaseExceptionGroup(message, errors)
