"""The frame calls `update`, `handle` and `draw`: each is one loop over its receivers.

The loops are written out, since a shared helper would double their cost. They take a fast path
while `CallbackRunner.idle_thread_id` is the calling thread's.
"""

import time
from collections.abc import Callable
from functools import partial
from threading import get_ident

from scenestack._core.asynchronous.event_loop import get_running_loop
from scenestack._core.asynchronous.tasks import FRAME_BUDGET_SECONDS
from scenestack._core.callbacks import FRAME
from scenestack._core.dispatcher import post_job, process_pending_jobs, process_queue, schedule_job
from scenestack._core.hierarchy import StackNode
from scenestack._core.input import InputState
from scenestack._core.observers import call_on_shown
from scenestack._core.receivers import get_draw_receivers, get_input_receivers, get_update_receivers
from scenestack._core.shutdown import block_until_shut_down


class FrameCalls:
    """The base of `SceneStack`."""

    def __init__(self, node: StackNode, input_state: InputState) -> None:
        self._node = node
        self._input_state = input_state
        self._callbacks = node.tree.callbacks
        self._tasks = node.tree.tasks

    def update(self, dt: float) -> None:
        """Advance the active scenes, their timers and the stack's tasks.

        Args:
            dt: The time step in seconds.

        Raises:
            RuntimeError: It is called inside a hook or frame call of the same stack.
        """
        callbacks, node, budget = self._callbacks, self._node, None
        if (
            callbacks.idle_thread_id != get_ident()
            or callbacks.callback_kind is not None
            or self._tasks.private_loop is not None
        ):
            budget = _prepare_update(node)
        node.running_time += dt
        try:
            callbacks.callback_kind = FRAME
            for callbacks.caller, receiver in node.update_receivers or get_update_receivers(node):
                receiver.update(dt)
            callbacks.callback_kind = None
        except BaseException as error:
            callbacks.add_frame_error(error)
            callbacks.callback_kind = None
        if callbacks.idle_thread_id is None:
            _finish_frame_call(node)
            if self._tasks.has_fired_call:  # a task whose sleep ended continues in this frame
                _run_tasks(node, FRAME_BUDGET_SECONDS if budget is None else budget)

    def handle(self, event: object) -> bool:
        """Pass an event to the active scenes, top first, until one consumes it.

        Args:
            event: Any object.

        Returns:
            Whether a scene's `handle` returned a true value.
        """
        callbacks, node, is_consumed = self._callbacks, self._node, False
        outer_kind = callbacks.callback_kind
        if callbacks.idle_thread_id != get_ident() or outer_kind is not None:
            if callbacks.thread_id != get_ident():
                post_job(node.tree, partial(callbacks.run_callback, None, self.handle, event))
                return False
            outer_caller = callbacks.caller
            if outer_kind is None and node.tree.tasks.get_current_owner() is None:
                callbacks.clear_crash()
        try:
            callbacks.callback_kind = outer_kind or FRAME
            for callbacks.caller, receiver in node.input_receivers or get_input_receivers(node):
                if receiver.handle(event):
                    is_consumed, callbacks.event_consumer = True, receiver
                    break
            callbacks.callback_kind = outer_kind
        except BaseException as error:
            if outer_kind is not None:
                callbacks.caller = outer_caller
                raise
            callbacks.add_frame_error(error)
            callbacks.callback_kind = None
        if outer_kind is not None:
            callbacks.caller = outer_caller
        elif callbacks.idle_thread_id is None:
            _finish_frame_call(node)
        return is_consumed

    def draw(self, target: object) -> None:
        """Draw the scenes, from the highest that is no overlay upwards, and then the layers.

        Args:
            target: Passed to each scene's `draw`.

        Raises:
            RuntimeError: The stack belongs to another thread.
        """
        callbacks, node = self._callbacks, self._node
        outer_kind = callbacks.callback_kind
        if callbacks.idle_thread_id != get_ident() or outer_kind is not None:
            if callbacks.thread_id != get_ident():
                raise RuntimeError(
                    f"draw(): the stack belongs to thread {callbacks.thread.name!r}; "
                    "call update first to take it over"
                )
            outer_caller = callbacks.caller
        try:
            callbacks.callback_kind = outer_kind or FRAME
            receivers = node.draw_receivers
            if not receivers or node.drawn_top.is_overlay is not node.was_top_overlay:
                node.invalidate_receivers()
                receivers = get_draw_receivers(node)
            for callbacks.caller, receiver in receivers:
                receiver.draw(target)
            callbacks.callback_kind = outer_kind
        except BaseException as error:
            if outer_kind is not None:  # as when a hook draws the stack to blur it
                callbacks.caller = outer_caller
                raise
            callbacks.add_frame_error(error)
            callbacks.callback_kind = None
        if outer_kind is not None:
            callbacks.caller = outer_caller
        elif callbacks.idle_thread_id is None:
            _finish_frame_call(node)


def get_node(stack: FrameCalls) -> StackNode:
    """Return the internal state of `stack`."""
    return stack._node  # noqa: SLF001


def get_input_state(stack: FrameCalls) -> InputState:
    """Return the input state that `stack` shares with its layers and substacks."""
    return stack._input_state  # noqa: SLF001


def run_as_frame_call(node: StackNode, function: Callable[[], object]) -> None:
    """Run `function` as `handle` or `draw` would. It must call scenes through `run_callback`."""
    callbacks = node.tree.callbacks
    if callbacks.callback_kind is not None:
        function()
        return
    try:
        callbacks.callback_kind = FRAME
        function()
    finally:
        callbacks.callback_kind = None
    if callbacks.idle_thread_id is None:
        _finish_frame_call(node)


def set_effect_state(root: StackNode, is_playing: bool, blocks_updates: bool) -> None:
    """Defer `on_shown` while `is_playing`; skip the updates of `root` while `blocks_updates`."""
    tree = root.tree
    if blocks_updates != root.are_updates_blocked:
        root.are_updates_blocked = blocks_updates
        root.invalidate_receivers()
    was_playing, tree.is_effect_playing = tree.is_effect_playing, is_playing
    if was_playing and not is_playing and tree.pending_shown:
        schedule_job(tree, partial(call_on_shown, tree))


def _prepare_update(node: StackNode) -> float:
    """Process the pending work and run the tasks. Return the unused part of their time budget."""
    tree, callbacks = node.tree, node.tree.callbacks
    callbacks.claim_thread()
    if callbacks.callback_kind is not None:
        raise RuntimeError(
            "update() inside a hook or frame call of the same stack; to wait for a scene, use ask"
        )
    callbacks.clear_crash()
    if callbacks.idle_thread_id is None:
        process_pending_jobs(tree)
    if tree.busy_nodes and tree.tasks.private_tasks:
        # Frames that never sleep would starve a worker thread: each poll of the loop releases
        # the GIL too briefly for that thread to wake, and restarts its switch interval.
        time.sleep(0)
    budget = _run_tasks(node, FRAME_BUDGET_SECONDS)
    if tree.listener is not None:
        tree.listener.before_scene_updates()
    return budget


def _run_tasks(node: StackNode, budget: float) -> float:
    remaining = node.tree.tasks.run_with_budget(budget)
    if node.tree.callbacks.idle_thread_id is None:
        _finish_frame_call(node)
    return remaining


def _finish_frame_call(node: StackNode) -> None:
    """Serve the requests that a frame call made, and raise what it raised."""
    node.tree.callbacks.request_cancellers.clear()
    try:
        process_queue(node.tree)
    finally:
        # A scene called `shutdown`, and the program may stop its frames now.
        if node.is_shutting_down and node.name is None and get_running_loop() is None:
            block_until_shut_down(node)
