"""`Scene.input`: the buttons that are down, as one scene sees them. A driver writes the state."""

import logging
from collections.abc import Hashable, Iterable
from typing import Any

from scenestack._core.entries import get_activation
from scenestack._core.hierarchy import Receiver, StackNode
from scenestack._core.hooks import SceneBase
from scenestack._core.receivers import get_input_receivers

type InputEdge = tuple[str, Hashable, list[Receiver]]
"""A `"press"` or a `"release"`, its button, and the receivers that have had no update since."""

logger = logging.getLogger("scenestack")


class ButtonPress:
    """A button that is down. It has no `__init__`, which would double the cost of creating one."""

    __slots__ = ("consumer", "event", "receivers")

    event: Any
    receivers: list[Receiver]
    """Those that got the press, and must get its release."""
    consumer: object
    """The one whose `handle` returned a true value, or `None`."""


class InputState:
    """A key is named by its code, other buttons by `("mouse", n)` and `("pad", n, controller)`."""

    def __init__(self) -> None:
        self.has_driver = False
        self.held_buttons: dict[Hashable, ButtonPress] = {}
        self.edges: list[InputEdge] = []
        """Those of the running update."""
        self.pointer: tuple[float, float] | None = None
        self.axes: dict[tuple[Hashable, Hashable], float] = {}
        """By axis and controller."""
        self._indexed_receivers: list[Receiver] | None = None
        self._indices: dict[int, int] = {}
        self._has_warned = False

    def get_receiver_indices(self, root: StackNode) -> dict[int, int]:
        """Return, by `id(receiver)`, the index of each of the input receivers of `root`."""
        if root.input_receivers is not self._indexed_receivers or root.input_receivers is None:
            self._indexed_receivers = receivers = get_input_receivers(root)
            self._indices = {id(target): index for index, (_, target) in enumerate(receivers)}
        return self._indices

    def warn_if_no_driver(self, scene: SceneBase) -> None:
        if not self.has_driver and not self._has_warned:
            self._has_warned = True
            hint = "run the stack with a host, a Driver or play_scenes, and give it the Inputs"
            logger.warning("%s.input gets no input; %s", scene.scene_id, hint)


class Input:
    """The state of the keys, mouse and controllers, as far as input reaches one scene.

    Keys and buttons are the engine's own constants.
    """

    __slots__ = ("_held_buttons", "_last_receivers", "_node", "_root", "_scene", "_state")

    def __init__(self, scene: SceneBase, node: StackNode, state: InputState) -> None:
        self._scene = scene
        self._node = node
        self._root = node.root
        self._state = state
        self._held_buttons = state.held_buttons
        self._last_receivers: list[Receiver] | None = []
        """The last list of input receivers that the scene was found in."""

    def held(
        self, key: Hashable = None, *, mouse: Any = None, pad: Any = None, controller: Any = None
    ) -> bool:
        """Return whether a button is down, even if it went down in an earlier scene.

        Args:
            key: A key code.
            mouse: A mouse button.
            pad: A controller button.
            controller: The number of the controller for `pad`. By default, any.

        Raises:
            TypeError: Not exactly one of `key`, `mouse` and `pad` is given.
        """
        if key is not None and mouse is None and pad is None:
            if key not in self._held_buttons:
                return False
            press = self._held_buttons[key]
            if press.consumer is None and self._last_receivers is self._root.input_receivers:
                return True
            return self._is_reached_by(press)
        buttons = _filter_buttons("held", self._held_buttons, key, mouse, pad, controller)
        return any(self._is_reached_by(self._held_buttons[button]) for button in buttons)

    def pressed(
        self, key: Hashable = None, *, mouse: Any = None, pad: Any = None, controller: Any = None
    ) -> bool:
        """Return True in one `update`: the first after this scene got a button's press.

        Args:
            key: A key code.
            mouse: A mouse button.
            pad: A controller button.
            controller: The number of the controller for `pad`. By default, any.

        Raises:
            TypeError: Not exactly one of `key`, `mouse` and `pad` is given.
        """
        buttons = self._get_edge_buttons("press")
        return bool(_filter_buttons("pressed", buttons, key, mouse, pad, controller))

    def released(
        self, key: Hashable = None, *, mouse: Any = None, pad: Any = None, controller: Any = None
    ) -> bool:
        """Return True in one `update`: the first after this scene got a button's release.

        Args:
            key: A key code.
            mouse: A mouse button.
            pad: A controller button.
            controller: The number of the controller for `pad`. By default, any.

        Raises:
            TypeError: Not exactly one of `key`, `mouse` and `pad` is given.
        """
        buttons = self._get_edge_buttons("release")
        return bool(_filter_buttons("released", buttons, key, mouse, pad, controller))

    @property
    def pointer(self) -> tuple[float, float] | None:
        """The pointer's position; `None` if that is not known yet, or the scene gets no input."""
        return self._state.pointer if self._is_reached_by(None) else None

    def axis(self, axis: Hashable, *, controller: Any = None) -> float:
        """Return the position of a stick's axis or of a trigger, or 0.0 if the scene gets no input.

        Args:
            axis: The engine's name or number of the axis.
            controller: The number of a controller. By default, the one that is furthest from 0.
        """
        values = (
            value
            for (name, number), value in self._state.axes.items()
            if name == axis and controller in (None, number)
        )
        return max(values, key=abs, default=0.0) if self._is_reached_by(None) else 0.0

    def _get_receiver(self) -> object:
        """Return the scene or, for a loading scene, its proxy."""
        return self._node.loading_proxy if get_activation(self._scene) is None else self._scene

    def _is_reached_by(self, press: ButtonPress | None) -> bool:
        """Return whether the scene gets input, and no receiver above it consumed `press`."""
        indices = self._state.get_receiver_indices(self._root)
        index = indices.get(id(self._scene))
        if index is None and (index := indices.get(id(self._get_receiver()))) is None:
            return False
        self._last_receivers = self._root.input_receivers
        return press is None or indices.get(id(press.consumer), index) >= index

    def _get_edge_buttons(self, edge_kind: str) -> list[Hashable]:
        if not self._state.edges:
            return []
        receiver = self._get_receiver()
        return [
            button
            for kind, button, receivers in self._state.edges
            if kind == edge_kind and any(target is receiver for _, target in receivers)
        ]


def _filter_buttons(
    call_name: str,
    buttons: Iterable[Hashable],
    key: Hashable,
    mouse: object,
    pad: object,
    controller: object,
) -> list[Hashable]:
    if (key is None) + (mouse is None) + (pad is None) != 2:
        raise TypeError(
            f"{call_name}(): exactly one of key, mouse and pad is required, "
            f"got key={key!r}, mouse={mouse!r}, pad={pad!r}"
        )
    if key is not None:
        return [key] if key in buttons else []
    prefix: tuple[object, ...] = ("mouse", mouse)
    if pad is not None:
        prefix = ("pad", pad) if controller is None else ("pad", pad, controller)
    return [x for x in buttons if isinstance(x, tuple) and x[: len(prefix)] == prefix]
