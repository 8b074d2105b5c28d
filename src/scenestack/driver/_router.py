"""Routes events to scenes. A receiver gets exactly one release for each press that it got."""

import logging
from collections import deque
from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from typing import Any, NamedTuple, get_args

from scenestack._core import (
    EXIT,
    PAUSE,
    ButtonPress,
    InputEdge,
    PlannedStep,
    Receiver,
    SceneStack,
    get_input_receivers,
    get_input_state,
    get_notice_receivers,
    get_root_node,
    run_new_tasks,
)
from scenestack.driver._deliveries import call_receivers, deliver_events
from scenestack.driver._effect_player import EffectPlayer
from scenestack.driver._inputs import EventCategory, Inputs

MAX_NOTICES = 1_000
_NO_ROLE = "", None

logger = logging.getLogger("scenestack")


class RouterState(NamedTuple):
    """The router's part of a checkpoint. The fields copy the attributes of the same names."""

    held_buttons: dict[Hashable, ButtonPress]
    last_button: Hashable
    input_receivers: list[Receiver]
    pending_edges: list[InputEdge]
    pending_notices: list[tuple[Any, Hashable, list[Receiver]]]
    axis_events: dict[Hashable, Any]
    axes: dict[tuple[Hashable, Hashable], float]
    pointer: tuple[float, float] | None


class EventRouter:
    """The only writer of the state that `Scene.input` reads."""

    def __init__(self, stack: SceneStack[Any], inputs: Inputs, effect_player: EffectPlayer) -> None:
        self._stack = stack
        self._inputs = inputs
        self._effect_player = effect_player
        self._root = get_root_node(stack)
        self._callbacks = self._root.tree.callbacks
        self._state = get_input_state(stack)
        self._state.has_driver = type(inputs).role is not Inputs.role
        self._held_buttons = self._state.held_buttons
        self._held_buttons.clear()
        self._input_receivers: list[Receiver] = []
        """The stack's input receivers at the last `sync_receivers`."""
        self._last_press: ButtonPress | None = None
        """Text events go to the receivers of this press."""
        self._pending_edges: list[InputEdge] = []
        self._axis_events: dict[Hashable, Any] = {}
        """The last event of each axis whose value is not zero."""
        self._pending_notices: deque[tuple[Any, Hashable, list[Receiver]]] = deque()
        """Each notice, its merge key, and the receivers that already got it."""

    def route_events(self, events: Iterable[Any]) -> bool:
        """Deliver `events` in order, and return whether the last one was consumed.

        The frequent categories are inlined: a call for each is measurable in the frame time.
        """
        root, inputs, held_buttons = self._root, self._inputs, self._held_buttons
        handle, tasks, is_consumed = self._stack.handle, root.tree.tasks, False
        for event in events:
            if root.input_receivers is not self._input_receivers or self._pending_notices:
                self.sync_receivers()
            role = inputs.role(event)
            try:
                category, name = _NO_ROLE if role is None else role
            except TypeError, ValueError:
                raise self._create_role_error(role) from None
            if category == "press":
                if type(name) is tuple:
                    self._state.pointer = inputs.position(event) or self._state.pointer
                if name in held_buttons and inputs.repeats(event):
                    self._last_press = press = held_buttons[name]
                    is_consumed = self._offer_event(press.receivers, event)
                else:
                    self._last_press = held_buttons[name] = press = ButtonPress()
                    press.event = event
                    press.consumer = self._callbacks.event_consumer = None
                    if self._effect_player.blocks_presses:
                        receivers = self._get_layer_receivers()
                    else:
                        receivers = root.input_receivers or get_input_receivers(root)
                    press.receivers = receivers
                    if receivers is root.input_receivers:
                        is_consumed = handle(event)
                    else:
                        is_consumed = self._offer_event(receivers, event)
                    if is_consumed:
                        self._record_consumer(press)
                        receivers = _truncate_after(receivers, press.consumer)
                    self._pending_edges.append(("press", name, receivers))
            elif category == "release":
                if type(name) is tuple:
                    self._state.pointer = inputs.position(event) or self._state.pointer
                is_consumed = False
                if name in held_buttons:
                    press = held_buttons.pop(name)
                    receivers = press.receivers
                    if press is self._last_press:
                        self._last_press = None
                    self._pending_edges.append(("release", name, receivers))
                    if receivers is root.input_receivers and len(receivers) == 1:
                        is_consumed = handle(event)
                    else:
                        is_consumed = call_receivers(root, receivers, "handle", event)
            elif category == "pointer":
                self._state.pointer = inputs.position(event)
                is_consumed = handle(event)
            elif role is None:
                is_consumed = handle(event)
            elif category == "text":
                is_consumed = self._route_text(event)
            elif category == "axis":
                is_consumed = self._route_axis(event, name)
            elif category == "notice":
                is_consumed = self._route_notice(event, name)
            else:
                raise self._create_role_error(role)
            if tasks.has_new_work:  # Tasks that this event started run before the next event.
                run_new_tasks(root)
        return is_consumed

    def _route_text(self, event: Any) -> bool:
        if self._last_press is None:
            return self._stack.handle(event)
        return self._offer_event(self._last_press.receivers, event)

    def _route_axis(self, event: Any, name: Hashable) -> bool:
        values = self._inputs.axes(event)
        self._state.axes.update(values)
        self._axis_events[name] = event
        if not any(values.values()):
            del self._axis_events[name]
        return self._stack.handle(event)

    def _route_notice(self, event: Any, merge_key: Hashable) -> bool:
        """Deliver `event` regardless of `blocks_input`, or queue it until a scene is active."""
        root, notices = self._root, self._pending_notices
        receivers = get_notice_receivers(root)
        if self._has_active_scene():
            if receivers == self._input_receivers:
                receivers = self._input_receivers  # `_offer_event` compares by identity.
            return self._offer_event(receivers, event)
        layer_receivers = [pair for pair in receivers if pair[0] is not None]
        if self._offer_event(layer_receivers, event):
            return True
        if root.loading_proxy is not None:  # A loading scene gets the event, but cannot consume it.
            call_receivers(root, [(None, root.loading_proxy)], "handle", event)
        if merge_key is None or all(merge_key != queued_key for _, queued_key, _ in notices):
            if len(notices) == MAX_NOTICES:
                dropped, _, _ = notices.popleft()
                logger.warning("%r was dropped: %d events wait for a scene", dropped, MAX_NOTICES)
            notices.append((event, merge_key, layer_receivers))
        return False

    def _offer_event(self, receivers: list[Receiver], event: Any) -> bool:
        """Pass `event` to `receivers` until one consumes it, and return whether one did."""
        if receivers is self._root.input_receivers:
            return self._stack.handle(event)
        return call_receivers(self._root, receivers, "handle", event, stop_when_consumed=True)

    def _get_layer_receivers(self) -> list[Receiver]:
        """Return the input receivers that are on a layer."""
        receiver_ids = {
            id(receiver)
            for layer in self._root.get_named_children(None)
            for _, receiver in get_input_receivers(layer)
        }
        return [
            (caller, receiver)
            for caller, receiver in get_input_receivers(self._root)
            if id(receiver) in receiver_ids
        ]

    def _record_consumer(self, press: ButtonPress) -> None:
        if press.consumer is None and self._callbacks.event_consumer is not None:
            press.consumer, self._callbacks.event_consumer = self._callbacks.event_consumer, None
            press.receivers = _truncate_after(press.receivers, press.consumer)

    def _has_active_scene(self) -> bool:
        return self._root.loading_proxy is None and bool(self._root.entries.get_active())

    def _create_role_error(self, role: object) -> TypeError:
        return TypeError(
            f"{type(self._inputs).__name__}.role() must return None or a pair (kind, name), where "
            f"kind is one of {', '.join(get_args(EventCategory.__value__))}; got {role!r}"
        )

    # Changes of the input receivers

    def release_input_before(self, steps: Sequence[PlannedStep]) -> None:
        """Release the held input of the scenes that `steps` will pause or exit."""
        leaving = {step.activation for step in steps if step.action is PAUSE or step.action is EXIT}
        if leaving and (self._held_buttons or self._axis_events or self._state.pointer):
            removed = [pair for pair in self._input_receivers if pair[0] in leaving]
            self._send_synthetic_releases(removed)
            self._input_receivers = [
                pair for pair in self._input_receivers if pair[0] not in leaving
            ]

    def sync_receivers(self) -> None:
        """Send synthetic events to scenes that lost or gained input, then the queued notices."""
        root = self._root
        if root.input_receivers is self._input_receivers and not self._pending_notices:
            return
        while (current := get_input_receivers(root)) is not self._input_receivers:
            previous, self._input_receivers = self._input_receivers, current
            if self._held_buttons or self._axis_events:
                self._send_synthetic_releases(_exclude_receivers(previous, current))
            has_state = self._axis_events or self._state.pointer is not None
            if has_state and root.input_receivers is current:
                self._send_initial_input_state(_exclude_receivers(current, previous))
            if not current:
                break
        while self._pending_notices and self._has_active_scene():
            event, _, notified = self._pending_notices.popleft()
            self._offer_event(_exclude_receivers(get_notice_receivers(root), notified), event)

    def release_all_input(self) -> None:
        """Release every button and axis. A window in the background gets no release events."""
        self._send_synthetic_releases(self._input_receivers)
        self.clear_input_state()

    def clear_input_state(self) -> None:
        self._held_buttons.clear()
        self._state.axes.clear()
        self._axis_events, self._input_receivers, self._last_press = {}, [], None

    def _send_synthetic_releases(self, receivers: list[Receiver]) -> None:
        inputs = self._inputs
        if self._last_press is not None:
            self._record_consumer(self._last_press)  # Its `handle` may have requested this change.
        releases = []
        for button, press in self._held_buttons.items():
            remaining = _exclude_receivers(press.receivers, receivers)
            if len(remaining) < len(press.receivers):
                removed, press.receivers = _exclude_receivers(press.receivers, remaining), remaining
                self._pending_edges.append(("release", button, removed))
                releases.append((removed, inputs.off_window(inputs.release_of(press.event))))
        for event in self._axis_events.values():
            releases.append((receivers, inputs.axis_again(event, True)))
        self._deliver_to_scenes(releases)

    def _deliver_to_scenes(self, events: Iterable[tuple[list[Receiver], Any]]) -> None:
        """Deliver each event to the receivers before it, except for a loading scene."""
        deliver_events(
            self._root, [(pair, event) for pairs, event in events for pair in pairs if pair[0]]
        )

    def _send_initial_input_state(self, receivers: list[Receiver]) -> None:
        events = [self._inputs.axis_again(event, False) for event in self._axis_events.values()]
        if self._state.pointer is not None:
            events.append(self._inputs.motion_to(self._state.pointer))
        deliver_events(self._root, [(pair, event) for event in events for pair in receivers])

    # Checkpoints

    def capture_state(self) -> RouterState:
        presses = self._held_buttons.items()
        return RouterState(
            {button: copy(press) for button, press in presses},
            next((button for button, press in presses if press is self._last_press), None),
            self._input_receivers,
            [*self._pending_edges],
            [*self._pending_notices],
            {**self._axis_events},
            {**self._state.axes},
            self._state.pointer,
        )

    def restore_state(self, saved: RouterState) -> None:
        """Make the buttons, axes and pointer what they were in `saved`, and send no event."""
        self.clear_input_state()
        self._held_buttons.update((button, copy(x)) for button, x in saved.held_buttons.items())
        self._last_press = self._held_buttons.get(saved.last_button)
        self._input_receivers, self._pending_edges = saved.input_receivers, [*saved.pending_edges]
        self._pending_notices.clear()
        self._pending_notices += saved.pending_notices
        self._axis_events.update(saved.axis_events)
        self._state.axes.update(saved.axes)
        self._state.pointer = saved.pointer

    def create_events_towards(self, real: RouterState) -> list[Any]:
        """Return the events after which the pointer, buttons and axes are as in `real`."""
        inputs, held_buttons, axis_events = self._inputs, self._held_buttons, self._axis_events
        events = [
            inputs.off_window(inputs.release_of(press.event))
            for button, press in held_buttons.items()
            if button not in real.held_buttons
        ]
        events += [x.event for button, x in real.held_buttons.items() if button not in held_buttons]
        events += [
            inputs.axis_again(event, name not in real.axis_events)
            for name, event in {**axis_events, **real.axis_events}.items()
            if axis_events.get(name) is not real.axis_events.get(name)
        ]
        if real.pointer not in (None, self._state.pointer):
            events.append(inputs.motion_to(real.pointer))
        return events

    def reconcile_state(self, saved: RouterState) -> None:
        """Keep the real input, and tell scenes that were restored to `saved` what was released."""
        inputs, releases = self._inputs, []
        self._input_receivers, self._pending_edges = saved.input_receivers, []
        for button, press in self._held_buttons.items():
            saved_press = saved.held_buttons.get(button)
            press.receivers = [] if saved_press is None else saved_press.receivers
        for button, press in saved.held_buttons.items():
            if button not in self._held_buttons:
                self._pending_edges.append(("release", button, press.receivers))
                releases.append(
                    (press.receivers, inputs.off_window(inputs.release_of(press.event)))
                )
        for name, event in {**saved.axis_events, **self._axis_events}.items():
            if self._axis_events.get(name) is not saved.axis_events.get(name):
                is_at_rest = name not in self._axis_events
                releases.append((saved.input_receivers, inputs.axis_again(event, is_at_rest)))
        self._deliver_to_scenes(releases)

    # Updates

    def begin_update(self) -> None:
        """Publish the presses and releases since the last update to `Scene.input`."""
        self._state.edges, self._pending_edges = self._pending_edges, self._state.edges

    def end_update(self, updated_receivers: list[Receiver], are_all_updated: bool) -> None:
        """Discard the published edges, but requeue them for scenes not in `updated_receivers`."""
        edges = self._state.edges
        if edges and not are_all_updated:
            updated = {caller for caller, _ in updated_receivers}
            for category, button, receivers in reversed(edges):
                skipped: list[Receiver] = [
                    (caller, receiver)
                    for caller, receiver in receivers
                    if caller and caller.has_entered and caller not in updated
                ]
                if skipped:
                    self._pending_edges.insert(0, (category, button, skipped))
        edges.clear()


def _exclude_receivers(
    receivers: Iterable[Receiver], excluded: Iterable[Receiver]
) -> list[Receiver]:
    keys = {(caller, id(receiver)) for caller, receiver in excluded}
    return [
        (caller, receiver) for caller, receiver in receivers if (caller, id(receiver)) not in keys
    ]


def _truncate_after(receivers: list[Receiver], consumer: object) -> list[Receiver]:
    """Return `receivers` up to and including `consumer`: the same list if none is removed."""
    for index, (_, receiver) in enumerate(receivers[:-1]):
        if receiver is consumer:
            return receivers[: index + 1]
    return receivers
