"""What requests return: results, steps, answers, and the related exceptions."""

import threading
from collections.abc import Awaitable, Callable, Generator, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import partial
from typing import Any, NamedTuple

from scenestack._core.signatures import require_sync_callable

_promise_lock = threading.Lock()


class SceneState(StrEnum):
    """A state of a scene's lifecycle."""

    IDLE = "idle"
    ACTIVE = "active"
    PAUSED = "paused"
    EXITED = "exited"


class Action(StrEnum):
    """A named transition of the lifecycle."""

    ENTER = "enter"
    PAUSE = "pause"
    RESUME = "resume"
    EXIT = "exit"


IDLE, ACTIVE, PAUSED, EXITED = SceneState
ENTER, PAUSE, RESUME, EXIT = Action

NO_VALUE: Any = type("NoValue", (), {"__repr__": lambda _: "<no value>"})()
"""The default of a request's `value`, since `None` is a valid value."""


class Cause(StrEnum):
    """Why a request was refused. Its value is the prefix of `Result.reason`."""

    ILLEGAL = auto()
    EMPTY = auto()
    DUPLICATE = auto()
    UNKNOWN = auto()
    FOREIGN = auto()
    STALE = auto()
    VETOED = auto()
    BUSY = auto()
    FAILED = auto()
    CANCELLED = auto()
    OVERFLOW = auto()
    INEXACT = auto()


class Refusal(NamedTuple):
    """The parts of a refused request's `Result.reason`."""

    cause: Cause
    subject: str | None = None
    """A scene id, a veto's text, or an illegal transition."""
    is_expected: bool = False
    """Whether it occurs in correct programs, and so is not logged."""


class Promise[T]:
    """A value that is resolved once, for callbacks and coroutines on any thread."""

    __slots__ = ("_callbacks", "_wait", "is_resolved", "value")
    value: T

    def __init__(self, wait: Callable[[Promise[Any]], Awaitable[None]]) -> None:
        """`wait(promise)` is awaited by `get_value` until the promise is resolved."""
        self.is_resolved = False
        self._wait = wait
        self._callbacks: list[Callable[[T], object]] = []

    def add_callback(self, callback: Callable[[T], object]) -> None:
        """Call `callback(value)` now if the promise is resolved, or else when it is."""
        with _promise_lock:
            if not self.is_resolved:
                self._callbacks.append(callback)
                return
        callback(self.value)

    def resolve(self, value: T) -> list[Callable[[T], object]]:
        """Store `value` unless there is one already, and return the callbacks to call."""
        with _promise_lock:
            if not self.is_resolved:
                self.value, self.is_resolved = value, True
            callbacks, self._callbacks = self._callbacks, []
        return callbacks

    def get_callbacks(self) -> list[Callable[[T], object]]:
        """Return a copy of the callbacks that wait for the value."""
        return [*self._callbacks]

    def reopen(self, callbacks: Iterable[Callable[[T], object]]) -> None:
        """Make the promise unresolved, with `callbacks` waiting for its next value."""
        with _promise_lock:
            self.is_resolved, self._callbacks = False, [*callbacks]

    async def get_value(self) -> T:
        if not self.is_resolved:
            await self._wait(self)
        return self.value


@dataclass(frozen=True, slots=True)
class Result:
    """How a request ended or, if `pending`, that it was accepted. It is true if `ok`.

    `await result` and `result.then(callback)` give the final result in either case.

    Attributes:
        ok: Whether the request was applied or, if `pending`, accepted.
        source: The state before the request's main step.
        target: The state after it. On a refusal it equals `source`.
        reason: The main action, or why the request was refused.
        error: The exception, if `reason` starts with `failed` or `inexact`.
        pending: Whether the request is yet to end.
    """

    ok: bool
    source: SceneState
    target: SceneState
    reason: str
    error: BaseException | None = None
    pending: bool = False
    _final: Promise[Result] | None = field(default=None, repr=False, compare=False)
    _refusal: Refusal | None = field(default=None, repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        error = "" if self.error is None else f", error={self.error!r}"
        pending = ", pending=True" if self.pending else ""
        return (
            f"Result(ok={self.ok}, source='{self.source}', target='{self.target}', "
            f"reason={self.reason!r}{error}{pending})"
        )

    def then(self, callback: Callable[[Result], object]) -> None:
        """Pass the final result to `callback` once: now, or when the request ends.

        Args:
            callback: A synchronous function of one argument.

        Raises:
            TypeError: `callback` is not callable, or is async or a generator function.
        """
        require_sync_callable(callback, "then(): callback")
        if self._final is None:
            callback(self)
        else:
            self._final.add_callback(callback)

    def __await__(self) -> Generator[Any, None, Result]:
        if self._final is None:
            return self
        return (yield from self._final.get_value().__await__())


def create_refusal(
    cause: Cause,
    subject: str | None = None,
    state: SceneState = IDLE,
    error: BaseException | None = None,
    *,
    is_expected: bool = False,
) -> Result:
    """Return the result of a refused request, with the reason `cause:subject`."""
    reason = cause.value if subject is None else f"{cause}:{subject}"
    return Result(False, state, state, reason, error, _refusal=Refusal(cause, subject, is_expected))


def get_refusal(result: Result) -> Refusal:
    """Return the parts of the reason of `result`, which must not be `ok`."""
    refusal = result._refusal  # noqa: SLF001
    assert refusal is not None
    return refusal


BUSY, CANCELLED, EMPTY, OVERFLOW = map(
    create_refusal, (Cause.BUSY, Cause.CANCELLED, Cause.EMPTY, Cause.OVERFLOW)
)


class Step(NamedTuple):
    """One transition of one scene.

    Attributes:
        scene: The scene instance.
        action: The transition.
        source: The scene's state before it.
        target: The scene's state after it.
        params: An entering scene's parameters by name, defaults included. Otherwise empty.
    """

    scene: Any
    action: Action
    source: SceneState
    target: SceneState
    params: Mapping[str, Any]


class Progress(NamedTuple):
    """What the running asynchronous change last passed to `Scene.report_progress`.

    Attributes:
        fraction: From 0 to 1.
        text: A description of the current work.
    """

    fraction: float = 0.0
    text: str = ""


class Veto(Exception):
    """Raise this in a validator or a task to refuse the request as `vetoed:<text>`."""


class Refused(Exception):
    """Raised by awaiting an `ask` whose push was refused.

    Attributes:
        result: The result of the push.
    """

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return f"the request was refused: {self.result.reason}"


class Answer:
    """An awaitable for the value with which the stack entry that `ask` pushed is removed.

    Attributes:
        result: The result of the push.
    """

    __slots__ = ("_reply", "result")

    def __init__(self, result: Result, reply: Promise[tuple[Any, Result | None]]) -> None:
        self.result = result
        self._reply = reply

    def then(self, callback: Callable[[Any], object]) -> None:
        """Pass the value to `callback` once, or `None` if there is none or the push is refused.

        Args:
            callback: A synchronous function of one argument.

        Raises:
            TypeError: `callback` is not callable, or is async or a generator function.
        """
        require_sync_callable(callback, "then(): callback")
        add_then_callback(self._reply, callback)

    def __bool__(self) -> bool:
        # Otherwise `if stack.ask(Confirm):` would always be true.
        raise TypeError("ask() has no answer yet: await it in a task, or pass a callback to .then")

    def __await__(self) -> Generator[Any, None, Any]:
        value, refusal = yield from self._reply.get_value().__await__()
        if refusal is not None:
            raise Refused(refusal) from refusal.error
        return value


def add_then_callback(reply: Promise[Any], callback: Callable[[Any], object]) -> None:
    reply.add_callback(partial(_pass_answer, callback))  # a checkpoint and a save can follow this


def get_then_callbacks(reply: Promise[Any]) -> list[Callable[[Any], object]]:
    """Return the callbacks that were passed to `then` of the `Answer` for `reply`."""
    wrappers = reply.get_callbacks()
    return [x.args[0] for x in wrappers if isinstance(x, partial) and x.func is _pass_answer]


def _pass_answer(callback: Callable[[Any], object], reply: tuple[Any, Result | None]) -> None:
    callback(reply[0])
