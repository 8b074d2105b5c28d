"""The request that returns a tree of stacks to a `TreeState`.

1. Newer tasks are cancelled, and the request waits for their clean-up. Then newer scenes exit, and
   the others release their newer resources.
2. The game's objects are restored, and older scenes enter again: the main stack's, then the others.
3. Whatever those hooks started or requested is cancelled, and the objects are restored again.

If the same activations are still on every stack, no step is planned and no hook is called.
"""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from scenestack._core.asynchronous.event_loop import cancel_future, limit_passes
from scenestack._core.checkpoint_state import (
    ActivationState,
    NodeState,
    TreeState,
    iter_named_nodes,
)
from scenestack._core.commit import SUPERSEDED, commit_plan, resize_scenes, restore_attached_stack
from scenestack._core.entries import EntryList, SceneActivation, StackEntry
from scenestack._core.hierarchy import StackNode
from scenestack._core.observers import cancel_queued_requests, report_result
from scenestack._core.planning import add_steps
from scenestack._core.recovery import commit_in_transaction, end_transaction, roll_back
from scenestack._core.registry import SessionState
from scenestack._core.requests import (
    ENTER_STEP,
    Plan,
    Request,
    RestoreRequest,
    SessionReset,
    SubstackRestorer,
    Transaction,
)
from scenestack._core.results import BUSY, EXIT, Result
from scenestack._core.teardown import end_stack, restart_stack, stop_stack

_MAX_CLEANUP_PASSES = 100


class _EntriesRequest(RestoreRequest):
    """Gives one stack the activations of `state`."""

    has_scenes = True
    is_forced = True

    def __init__(self, state: NodeState) -> None:
        super().__init__("restore_checkpoint", ())
        self.planner = _plan_request
        self._node_state = state

    def create_plan(self, entries: EntryList) -> Plan | Result:
        state = self._node_state
        retained_count = state.count_retained()
        for saved in state.activations[retained_count:]:
            saved.activation.scene = saved.scene  # a recovery may have built another
        self.activations = [saved.activation for saved in state.activations[retained_count:]]
        self.session_reset = self._create_session_reset() if self.activations else None
        plan = Plan(entries, retained_count, ENTER_STEP, None, self.activations)
        plan.is_paused = state.is_paused
        return plan

    def _create_session_reset(self) -> SessionReset:
        return SessionReset(self._node_state.session.copy(), time=self._node_state.time)


def _plan_request(request: Request, entries: EntryList) -> Plan | Result:
    assert isinstance(request, _EntriesRequest)
    return request.create_plan(entries)


class CheckpointRequest(_EntriesRequest):
    """Restores `state`. A subclass restores the game's objects, of which the core knows nothing."""

    is_forced = False

    def __init__(self, state: TreeState) -> None:
        super().__init__(state.nodes[state.root])
        self.state = state
        self.entering: Sequence[ActivationState] = ()
        """The activations that enter again, on any stack."""
        self._root, self._tree = state.root, state.root.tree
        self._has_begun_cleanup = self._is_prepared = False
        self._queue_lengths: dict[StackNode, int] = {}
        self._dropped_asks: dict[StackEntry, Callable[[Any], None]] = {}
        self._revived_states: list[NodeState] = []
        self._locked_nodes: list[StackNode] = []

    # What a subclass provides

    def find_refusal(self) -> Result | None:
        """Return the refusal, if the game's objects cannot be restored exactly."""
        raise NotImplementedError

    def before_changes(self) -> None:
        """Called once, before any hook of the restore."""
        raise NotImplementedError

    def restore_objects(self, has_entered: bool) -> None:
        """Called before the first `on_enter` if there is one, and last with `has_entered`."""
        raise NotImplementedError

    def verify_objects(self) -> None:
        """Called after `on_restore`. An exception reaches the call that is driving the stack."""
        raise NotImplementedError

    def create_undo_request(self) -> CheckpointRequest | None:
        """Return a request that restores the game as it was at `before_changes`."""
        raise NotImplementedError

    # The stages

    def create_plan(self, entries: EntryList) -> Plan | Result:
        if self._tree.get_changes():
            return BUSY
        self.entering = self.state.find_entering()
        if (refusal := self.find_refusal()) is not None:
            return refusal
        return super().create_plan(entries)

    def begin_cleanup(self) -> list[asyncio.Task[Any]]:
        """Cancel the newer tasks, once. Return those that must still end before the commit."""
        if self._has_begun_cleanup:
            return []
        self._has_begun_cleanup = True
        tasks, runner = self._cancel_tasks(), self._tree.tasks
        # A task on a loop of the program that has stopped would never end.
        return [
            task
            for task in tasks
            if not task.done() and (task in runner.private_tasks or task.get_loop().is_running())
        ]

    def commit(self, transaction: Transaction, request: Request, plan: Plan) -> bool:
        """As `commit_in_transaction`. The main stack's `plan` brings the other stacks with it."""
        if plan.node is not self._root:
            self._record_queue_lengths()
            return commit_in_transaction(transaction, request, plan)
        self.entering = self.state.find_entering()  # a layer may have changed during `before_enter`
        self._record_queue_lengths()
        with self._dropping_writes():
            self._tree.callbacks.run_callback(None, self.before_changes)
            self._end_newer_work(transaction)
        if transaction.substack_steps:  # scenes that `plan` would pause or resume may have exited
            add_steps(plan, self._root)
        transaction.substack_restorers.update(self._create_restorers())
        if not commit_in_transaction(transaction, request, plan):
            return False
        with self._dropping_writes():
            refusal = self._restore_attached_stacks(transaction)
        if refusal is not None:
            self._lock_nodes(())
            roll_back(transaction, self._root, (self.entering[0].activation, refusal))
            return False
        self._lock_nodes([plan.node for plan in transaction.pending_plans or ()])
        self._cancel_new_requests()
        return True

    def finish(self, transaction: Transaction) -> None:
        """End `transaction`, whose scenes have all entered, and report the result."""
        tree, root, state = self._tree, self._root, self.state
        run_callback = tree.callbacks.run_callback
        self._lock_nodes(())
        with self._dropping_writes():
            end_transaction(transaction)
            self._cancel_tasks()
            self._close_newer_assets()
            self._cancel_new_requests()
            self._restore_stacks()
            run_callback(None, self.restore_objects, True)
            for saved in self.entering:
                run_callback(saved.activation, saved.scene.on_restore)
        self.effects.callbacks.clear()
        self.effects.is_released = True
        self._dropped_asks.clear()
        run_callback(None, self.verify_objects)
        if root.size != state.size:
            resize_scenes(root, root.size)
        if tree.listener is not None and tree.listener is state.listener:
            is_from_scene = self.caller is not None
            run_callback(None, tree.listener.restore_state, state.listener_state, is_from_scene)
        steps = [*transaction.plan.steps, *transaction.substack_steps]
        report_result(root, self, transaction.plan.get_result(), steps)
        self.session_reset = None  # a reference cycle, which would keep the checkpoint alive

    def undo_changes(self) -> None:
        self._lock_nodes(())
        for entry, send_answer in self._dropped_asks.items():
            entry.send_answer = send_answer
        for state in reversed(self._revived_states):
            if state.owner is not None and not state.owner.has_entered:
                end_stack(state.node)

    def queue_undo(self, transaction: Transaction) -> None:
        """Queue the restore of the other stacks: the recovery covered only the main stack."""
        if transaction.substack_steps and (request := self.create_undo_request()) is not None:
            self._root.queue.appendleft(request)
            self._tree.busy_nodes[self._root] = None

    @contextmanager
    def _dropping_writes(self) -> Iterator[None]:
        """Run a block as part of this request, whose deferred writes are never applied."""
        tree = self._tree
        outer = tree.callbacks.effects, tree.committing_request
        tree.callbacks.effects, tree.committing_request = self.effects, self
        try:
            yield
        finally:
            tree.callbacks.effects, tree.committing_request = outer

    # Ending what is newer than the checkpoint

    def _end_newer_work(self, transaction: Transaction) -> None:
        self._cancel_tasks()
        entering = {saved.activation for saved in self.entering}
        retained = [x for x in self.state.iter_activations() if x.activation not in entering]
        retained_activations = {saved.activation for saved in retained}
        nodes = list(iter_named_nodes(self._root))
        for node in nodes:
            for activation in node.entries.activations:
                if activation not in retained_activations:
                    self._drop_ask(activation.entry)
        for node in nodes[1:]:
            if node.parent is not None and node not in transaction.plan.ending_nodes:
                self._exit_newer_scenes(node, transaction)
        for saved in retained:
            if saved.activation.scope is not None:
                scope = saved.node.get_scope(saved.activation)
                scope.release_resources_from(len(saved.scope.resources))

    def _drop_ask(self, entry: StackEntry) -> None:
        """Keep the answer of `entry` from its asker. Other waiters get `None` in `finish`."""
        if entry.send_answer is not None:
            self._dropped_asks[entry], entry.send_answer = entry.send_answer, None

    def _exit_newer_scenes(self, node: StackNode, transaction: Transaction) -> None:
        if node.change is not None:  # it began during this request's `before_enter`
            stop_stack(node)
            restart_stack(node)
        if node.is_paused_by_owner:  # its requests may have waited since before this one
            cancel_queued_requests(node, 0, SUPERSEDED)
            self._queue_lengths.pop(node, None)
        state = self.state.nodes.get(node)
        plan = Plan(node.entries, 0 if state is None else state.count_retained(), ENTER_STEP)
        if plan.leaving:
            add_steps(plan, node)
            plan.steps, plan.is_paused = [x for x in plan.steps if x.action is EXIT], True
            commit_plan(self, plan)
            transaction.substack_steps += plan.steps
        if state is None:
            node.entries.is_paused, node.registry.session = False, SessionState()

    def _cancel_tasks(self) -> list[asyncio.Task[Any]]:
        """Cancel and return the newer tasks. On the private loop, run their clean-up at once."""
        runner, tasks = self._tree.tasks, self.state.find_newer_tasks()
        for task, owner in tasks.items():
            owner.is_discarded = True
            if not task.cancelling():
                cancel_future(task)
        if tasks:
            is_over_limit = limit_passes(_MAX_CLEANUP_PASSES)
            runner.run_private_loop(lambda: all(x.done() for x in tasks) or is_over_limit())
            runner.has_new_work = True
        return list(tasks)

    def _close_newer_assets(self) -> None:
        """Close the shared assets that only newer scenes held, before the objects are restored."""
        assets = self._tree.shared_assets
        keys = {x.key for saved in self.state.iter_activations() for x in saved.scope.assets}
        for asset in [x for x in reversed(assets.unreferenced) if x.key not in keys]:
            assets.close_unreferenced_asset(asset)

    def _record_queue_lengths(self) -> None:
        self._queue_lengths = {node: len(node.queue) for node in self._tree.busy_nodes}

    def _cancel_new_requests(self) -> None:
        """Cancel the requests of the restore's hooks, and run the callbacks that wait for them."""
        tree = self._tree
        while True:
            for node in list(tree.busy_nodes):
                cancel_queued_requests(node, self._queue_lengths.get(node, 0), SUPERSEDED)
            if not tree.jobs:
                return
            tree.jobs.popleft()()

    # Entering what is older

    def _create_session_reset(self) -> SessionReset:
        return super()._create_session_reset()._replace(load_states=self._prepare_to_enter)

    def _prepare_to_enter(self) -> None:
        """Run once: after the last `on_exit` on any stack, and before the first `on_enter`."""
        if self._is_prepared:
            return
        self._is_prepared = True
        for node, state in self.state.nodes.items():
            if node is not self._root and (node.parent is None or node.retained_activations):
                self._revive_stack(state)
            state.restore_context()
        self.restore_objects(False)

    def _revive_stack(self, state: NodeState) -> None:
        """Attach an ended layer or substack again, so that every reference to it stays valid."""
        node, parent = state.node, state.parent
        assert parent is not None and node.name is not None
        if node.parent is None:
            if (newer := parent.children_by_name.get((state.owner, node.name))) is not None:
                end_stack(newer)
            node.registry.stack = state.stack
            parent.attach_child(node, state.owner, node.name)
        node.shutdown = None
        restart_stack(node)
        node.options, node.validators = None, ()  # the owner's `on_enter` may set it up again
        self._revived_states.append(state)

    def _create_restorers(self) -> dict[SceneActivation, list[SubstackRestorer]]:
        """Return, for each owner that enters again, a restorer for each of its substacks."""
        entering = {saved.activation for saved in self.entering}
        restorers: dict[SceneActivation, list[SubstackRestorer]] = {}
        for state in self.state.nodes.values():
            if state.owner is not None and state.owner in entering:
                restorers.setdefault(state.owner, []).append(partial(_create_restore, state))
        return restorers

    def _restore_attached_stacks(self, transaction: Transaction) -> Result | None:
        """Restore the layers, and the substacks whose owners did not enter again."""
        entering = {saved.activation for saved in self.entering}
        if entering or any(node.parent is not x.parent for node, x in self.state.nodes.items()):
            self._tree.callbacks.run_callback(None, self._prepare_to_enter)
        for node, state in self.state.nodes.items():
            if node is self._root or state.owner in entering or state.has_same_entries():
                continue
            refusal = restore_attached_stack(self, transaction, *_create_restore(state))
            if refusal is not None:
                return refusal
        return None

    def _lock_nodes(self, nodes: Sequence[StackNode]) -> None:
        """Have only `nodes` refuse requests, since their plans wait for enter tasks."""
        for node in self._locked_nodes:
            node.advance_phase("shutdown ends")
        self._locked_nodes = list(nodes)
        for node in nodes:
            node.advance_phase("shutdown")

    def _restore_stacks(self) -> None:
        for entry, send_answer in self._dropped_asks.items():
            is_restored = any(x.activation.entry is entry for x in self.state.iter_activations())
            if not is_restored and entry.answer is not None:
                if entry.asker is not None:
                    entry.answer.reopen(())  # only a transient task may still wait for it
                send_answer(None)
        for state in self._revived_states:
            state.restore_settings()
            assert state.parent is not None
            siblings = state.parent.children[state.owner]
            older = [node for node in self.state.nodes if node in siblings]
            state.parent.children[state.owner] = dict.fromkeys((*older, *siblings))
        for state in self.state.nodes.values():
            state.restore()
            state.node.invalidate_receivers()
        self._tree.pending_shown = {**self.state.pending_shown}


def _create_restore(state: NodeState) -> tuple[StackNode, RestoreRequest]:
    return state.node, _EntriesRequest(state)
