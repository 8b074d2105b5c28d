"""Frame calls to a subset of a stack's receivers. `SceneStack` calls all of them."""

from collections.abc import Callable, Iterable
from typing import Any

from scenestack._core import Receiver, StackNode, run_as_frame_call


def call_receivers(
    root: StackNode,
    receivers: Iterable[Receiver],
    method_name: str,
    argument: object,
    *,
    stop_when_consumed: bool = False,
    before_each: Callable[[Any], object] | None = None,
) -> bool:
    """Call `method_name(argument)` on each of `receivers`. Return whether one returned true.

    `before_each(argument)` precedes each call. With `stop_when_consumed`, a true result stops.
    """
    callbacks, is_consumed = root.tree.callbacks, False

    def call_receiver(receiver: object) -> None:
        nonlocal is_consumed
        if before_each is not None:
            before_each(argument)
        if getattr(receiver, method_name)(argument) and not is_consumed:
            is_consumed, callbacks.event_consumer = True, receiver

    def call_all() -> None:
        for caller, receiver in receivers:
            error = callbacks.run_callback(caller, call_receiver, receiver)
            if error is not None or (is_consumed and stop_when_consumed):
                break

    run_as_frame_call(root, call_all)
    return is_consumed


def deliver_events(root: StackNode, deliveries: list[tuple[Receiver, object]]) -> None:
    """Pass each receiver in `deliveries` its event, all within one frame call."""

    def deliver_all() -> None:
        for (caller, receiver), event in deliveries:
            root.tree.callbacks.run_callback(caller, receiver.handle, event)

    if deliveries:
        run_as_frame_call(root, deliver_all)
