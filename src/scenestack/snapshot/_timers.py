"""The timers of a scene, as a snapshot stores them."""

from typing import NamedTuple

from scenestack._core import SceneActivation, StackNode, StackTree, TimerCall


def get_timer_delays(tree: StackTree, activation: SceneActivation) -> dict[str, float | None]:
    """Return the remaining seconds of each keyed timer, or `None` for one that has ended.

    A timer is still due while a request from its callback has yet to exit a scene.
    """
    delays = activation.get_timer_delays()
    if not delays:
        return delays
    for call in _get_interrupted_calls(tree, activation):
        if call.key is not None and delays.get(call.key) is None:
            delays[call.key] = 0.0
    return delays


class PendingTimer(NamedTuple):
    delay: float
    callback: object
    key: str | None
    call: object = None
    """What a `Timer` for it refers to."""


def get_pending_timers(node: StackNode, activation: SceneActivation) -> list[PendingTimer]:
    """Return the timers that are due or yet to fire, keyed or not, earliest first."""
    state = node.get_scope_state(activation).timers
    timers = [
        PendingTimer(max(0.0, deadline - state.time), callback, call.key, call)
        for call, callback, deadline, _ in state.calls
    ]
    due = [
        PendingTimer(0.0, call.callback, call.key)
        for call in _get_interrupted_calls(node.tree, activation)
        if not any(x.key == call.key and (x.key or x.callback == call.callback) for x in timers)
    ]
    return [*due, *timers]


def _get_interrupted_calls(tree: StackTree, activation: SceneActivation) -> list[TimerCall]:
    requests = [request for node in tree.busy_nodes for request in node.queue]
    requests += [change.request for change in tree.get_changes()]
    calls = {id(call): call for request in requests for call in request.timer_calls}
    return [call for call in calls.values() if call.activation is activation]
