"""Compares a game with its fork: a copy that was saved and loaded, as by "Continue"."""

import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol

from scenestack._core import SceneActivation, SceneStack, StackNode, get_root_node
from scenestack._state.backup import has_saveable_state
from scenestack.snapshot._checksum import get_comparable_state, iter_state_owners, normalize_value
from scenestack.testing._globals import GameGlobals

_ABSENT = "nothing"
_MAX_REPR_LENGTH = 60


class ContinueDiffers(AssertionError):
    """A game that was saved and loaded diverged from the original under the same input."""


def declares_saved_state(root: StackNode) -> bool:
    """Return whether the top scene, a scene in its substacks or the context has a saved state."""
    top = root.entries.top
    if top is None:
        return False
    activations = [top, *_list_activations(root.iter_descendants([top]))]
    owners = [root.registry.stack.context, *(activation.scene for activation in activations)]
    return any(map(has_saveable_state, owners))


class _Playable(Protocol):
    stack: SceneStack[Any]

    def close(self) -> None: ...


class Fork[GameT: _Playable]:
    """The game that `start_game` returns, isolated as if it ran in a new process.

    It has its own state of `random` and of `game_globals`, which are swapped in for each operation.
    """

    def __init__(self, start_game: Callable[[], GameT], game_globals: GameGlobals) -> None:
        self._globals = game_globals
        self._restore_globals: Callable[[], None] = game_globals.reset
        self._random_state = random_state = random.getstate()
        with self._swap_state():
            self._game = start_game()
            random.setstate(random_state)

    def follow(
        self, operation: Callable[[GameT], object], original: StackNode, describe: Callable[[], str]
    ) -> bool:
        """Apply `operation`, which the game at `original` has just had, and compare the two.

        Returns:
            Whether further comparisons are meaningful.

        Raises:
            ContinueDiffers: The saved states differ. The message ends with `describe()`.
        """
        root = get_root_node(self._game.stack)
        with self._swap_state():
            operation(self._game)
            if not _is_comparable(original, root):
                return False
            fork_state = _get_state(root)
        for path, expected, actual in _iter_differences("", _get_state(original), fork_state):
            raise ContinueDiffers(
                f"{path.lstrip('.')} is {_format_value(expected)}, but {_format_value(actual)} "
                "after a load; is something missing from save_state, a key from a timer, "
                f"or on_result from a scene that asks?\n{describe()}"
            )
        return any(iter_state_owners(original))

    def close(self) -> None:
        with suppress(Exception), self._swap_state():
            self._game.close()

    @contextmanager
    def _swap_state(self) -> Iterator[None]:
        original_random_state = random.getstate()
        with self._globals.preserve():
            self._restore_globals()
            random.setstate(self._random_state)
            try:
                yield
            except Exception as error:
                error.add_note("Raised in the game that fork() saved and loaded.")
                raise
            finally:
                self._restore_globals = self._globals.record()
                self._random_state = random.getstate()
                random.setstate(original_random_state)


def _is_comparable(original: StackNode, fork: StackNode) -> bool:
    """Return False if the two trees differ in state that a snapshot omits by design.

    That is the layers, and the attributes of scenes with no `save_state`, such as a menu's cursor.
    """
    layer_ids = [[layer.id for layer in _list_layer_activations(root)] for root in (original, fork)]
    saved_activations = [_list_activations(_list_saved_nodes(root)) for root in (original, fork)]
    return layer_ids[0] == layer_ids[1] and all(
        left.id != right.id
        or has_saveable_state(left.scene)
        or _get_discrete_attributes(left) == _get_discrete_attributes(right)
        for left, right in zip(*saved_activations, strict=False)
    )


def _get_state(root: StackNode) -> dict[str, Any]:
    nodes = _list_saved_nodes(root)
    state: dict[str, Any] = {
        node.path or "the stack": ",".join(activation.id for activation in node.entries.activations)
        for node in nodes
        if node.entries.activations or node is root
    }
    state["busy"] = any(node.loading_proxy is not None for node in nodes)
    layer_scene_ids = {id(activation.scene) for activation in _list_layer_activations(root)}
    for name, owner in iter_state_owners(root):
        if id(owner) not in layer_scene_ids:
            state[name] = normalize_value(get_comparable_state(owner))
    return state


def _iter_differences(path: str, left: Any, right: Any) -> Iterator[tuple[str, Any, Any]]:
    if left == right:
        return
    if isinstance(left, dict) and isinstance(right, dict):
        for key in {**left, **right}:
            key_path = f"{path}.{key}" if isinstance(key, str) else f"{path}[{key!r}]"
            yield from _iter_differences(key_path, left.get(key, _ABSENT), right.get(key, _ABSENT))
    elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        # A list of strings may come from a set, whose order is arbitrary.
        is_strings = all(isinstance(item, str) for item in (*left, *right))
        if not is_strings or sorted(left) != sorted(right):
            for index, pair in enumerate(zip(left, right, strict=True)):
                yield from _iter_differences(f"{path}[{index}]", *pair)
    else:
        yield path, left, right


def _list_saved_nodes(root: StackNode) -> list[StackNode]:
    substacks = root.iter_descendants(root.entries.activations)
    return [root, *(node for node in substacks if node.name is not None)]


def _list_activations(nodes: Iterable[StackNode]) -> list[SceneActivation]:
    return [activation for node in nodes for activation in node.entries.activations]


def _list_layer_activations(root: StackNode) -> list[SceneActivation]:
    return _list_activations(root.iter_descendants([None]))


def _get_discrete_attributes(activation: SceneActivation) -> dict[str, object]:
    """Return the int, str and None attributes. Floats are usually animation times."""
    attributes = vars(activation.scene).items()
    return {name: value for name, value in attributes if isinstance(value, int | str | None)}


def _format_value(value: object) -> str:
    text = _ABSENT if value is _ABSENT else repr(value)
    return text if len(text) <= _MAX_REPR_LENGTH else text[: _MAX_REPR_LENGTH - 3] + "..."
