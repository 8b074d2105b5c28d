"""The core's part of a checkpoint: the entries, sessions, timers and open `ask`s of a tree."""

import asyncio
from collections.abc import Iterator
from typing import Any

from scenestack._core.asynchronous.resources import ResourceScope, ScopeState
from scenestack._core.asynchronous.tasks import TaskOwner
from scenestack._core.entries import SceneActivation
from scenestack._core.hierarchy import ObserverSet, StackNode

_EMPTY_SCOPE = ScopeState()


class ActivationState:
    """One activation and its stack entry. A restore enters the same activation object again."""

    def __init__(self, activation: SceneActivation, node: StackNode) -> None:
        entry = activation.entry
        self.activation = activation
        self.node = node
        self.scene: Any = activation.scene
        self.state = activation.state
        self.attribute_ids = activation.attribute_ids
        self.scope = self.capture_live_scope()
        self.history = tuple(entry.history)
        self.answer_callbacks = [] if entry.answer is None else entry.answer.get_callbacks()
        self._ask = entry.send_answer, entry.asker, entry.answer
        self._input, self._is_reset = activation.input, activation.is_reset

    def capture_live_scope(self) -> ScopeState:
        """Return what the activation holds now."""
        scope = self.activation.scope
        return scope.capture_state() if isinstance(scope, ResourceScope) else _EMPTY_SCOPE

    def restore(self) -> None:
        """Restore the history, the open `ask` and the timers. The activation is on its stack."""
        activation, entry = self.activation, self.activation.entry
        activation.input, activation.is_reset = self._input, self._is_reset
        entry.history.clear()
        entry.history.extend(self.history)
        entry.send_answer, entry.asker, entry.answer = self._ask
        if entry.answer is not None:
            entry.answer.reopen(self.answer_callbacks)
        if activation.scope is not None or self.scope is not _EMPTY_SCOPE:
            self.node.get_scope(activation).restore_timers(self.scope)


class NodeState:
    """One stack: the main stack, a layer or a substack."""

    def __init__(self, node: StackNode) -> None:
        self.node = node
        self.stack = node.registry.stack
        self.parent, self.owner = node.parent, node.owner
        self.activations = [ActivationState(x, node) for x in node.entries.activations]
        self.is_paused, self.time = node.entries.is_paused, node.time
        self.session = node.registry.session.copy()
        self.context = self.stack.context
        self._has_own_context = "context" in vars(self.stack)
        self._settings = node.options, node.loading_scene, node.validators
        self._observers = ObserverSet(node.observers)

    def count_retained(self) -> int:
        """Return how many of the lowest entries of the stack still hold the same activations."""
        count = 0
        for state, activation in zip(self.activations, self.node.entries.activations, strict=False):
            if state.activation is not activation or state.scene is not activation.scene:
                break
            count += 1
        return count

    def has_same_entries(self) -> bool:
        """Return whether the stack has the same activations, in the same states."""
        entries = self.node.entries
        expected = [(saved.activation, saved.state) for saved in self.activations]
        actual = [(activation, activation.state) for activation in entries.activations]
        return actual == expected and entries.is_paused == self.is_paused

    def restore(self) -> None:
        """Restore all but the entries themselves, which only a commit changes."""
        self.node.registry.session, self.node.time = self.session.copy(), self.time
        self.restore_context()
        for state in self.activations:
            state.restore()

    def restore_context(self) -> None:
        if self._has_own_context:
            self.stack.context = self.context

    def restore_settings(self) -> None:
        """Restore what the stack's creator gave it, after the stack has been attached again."""
        node = self.node
        node.options, node.loading_scene, node.validators = self._settings
        node.observers.clear()
        node.observers.update(self._observers)


class TreeState:
    """A main stack with its layers and substacks. No change may be pending."""

    def __init__(self, root: StackNode) -> None:
        tree = root.tree
        self.root = root
        self.nodes = {node: NodeState(node) for node in iter_named_nodes(root)}
        """Parents first."""
        self.size = root.size
        self.pending_shown = {**tree.pending_shown}
        self.listener = tree.listener
        self.listener_state = None if tree.listener is None else tree.listener.capture_state()

    def iter_activations(self) -> Iterator[ActivationState]:
        for node_state in self.nodes.values():
            yield from node_state.activations

    def find_newer_tasks(self) -> dict[asyncio.Task[Any], TaskOwner]:
        """Return the tasks that a restore would cancel: all but its activations' transient ones."""
        activations = {saved.activation for saved in self.iter_activations()}
        return {
            task: owner
            for task, owner in self.root.tree.tasks.get_scene_tasks().items()
            if not (owner.is_transient and owner.activation in activations)
        }

    def find_entering(self) -> list[ActivationState]:
        """Return the activations that a restore would have to enter again, owners first."""
        entering: dict[object, ActivationState] = {}
        ended_nodes: set[StackNode | None] = set()
        for node, state in self.nodes.items():
            if (
                state.owner in entering
                or state.parent in ended_nodes
                or node.parent is not state.parent
            ):
                ended_nodes.add(node)
            start = 0 if node in ended_nodes else state.count_retained()
            entering.update((x.activation, x) for x in state.activations[start:])
        return list(entering.values())


def iter_named_nodes(node: StackNode) -> Iterator[StackNode]:
    """Yield `node`, and then its layers and substacks at any depth, parents first."""
    yield node
    for owner in list(node.children):
        for child in node.get_named_children(owner):
            yield from iter_named_nodes(child)
