"""Saving the attributes of scenes, the context and modules as one object graph."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from inspect import CORO_CREATED, getcoroutinestate, iscoroutine
from typing import Any

from scenestack._core import (
    FRESH_OBJECTS_ATTRIBUTE,
    Input,
    SceneActivation,
    StackNode,
    Timer,
    get_finished_task_names,
    get_full_name,
    get_packages,
    get_scheduled_call,
    get_then_callbacks,
    iter_named_nodes,
    record_fresh_objects,
    take_baselines,
)
from scenestack._state.adapters import Edge
from scenestack._state.attribute_changes import get_declared_names
from scenestack._state.backup import saves_attributes
from scenestack._state.baseline import Baseline, is_saved_module, module_baseline
from scenestack._state.constants import GameConstants
from scenestack._state.encoder import GraphEncoder, Problem, read_attributes
from scenestack._state.fresh_objects import FreshObjects
from scenestack._state.graph_format import GraphError, Scalar, Value
from scenestack._state.packages import GamePackages
from scenestack._state.save_plans import find_save_plan, get_saved_layout
from scenestack._state.type_table import SCALAR_TYPES, get_library_roots
from scenestack.snapshot._format import (
    AnswerRecord,
    AttributesRecord,
    ObjectsRecord,
    SceneRecord,
    SnapshotError,
    TimerRecord,
)
from scenestack.snapshot._graph_holders import HolderSearch
from scenestack.snapshot._graph_sources import (
    RANDOM_NAMES,
    GraphSources,
    RetryCapture,
    SavedScene,
    is_exit_save,
    is_plain_context,
)
from scenestack.snapshot._timers import get_pending_timers

logger = logging.getLogger("scenestack")

_MAX_LISTED_PROBLEMS = 20

type Description = Sequence[Scalar]


def create_graph_writer(root: StackNode, sources: GraphSources) -> GraphWriter | None:
    """Return a writer, unless no saved scene, no module and no context has `save_attributes`."""
    # A load knows only the main stack's classes when it builds the objects.
    packages = get_packages(root, {type(x.scene) for x in sources.scenes if x.node is root})
    has_module = any(map(is_saved_module, packages.get_modules().values()))
    if has_module or sources.has_roots() or saves_attributes(root.registry.stack.context):
        return GraphWriter(root, sources, packages)
    return None


class GraphWriter:
    """Reads the objects that `sources` lead to. `write_records` then completes the records."""

    def __init__(self, root: StackNode, sources: GraphSources, packages: GamePackages) -> None:
        self._root = root
        self._sources = sources
        self._packages = packages
        self._context = context = root.registry.stack.context
        self._saves_context = saves_attributes(context) or is_plain_context(context)
        self._constants = GameConstants(
            packages,
            take_baselines(root, packages, is_late=True),
            has_context_state=self._saves_context or hasattr(context, "save_state"),
            fills_context=self._saves_context,
        )
        self._objects = ObjectsRecord()
        self._required_roots: list[Edge] = []
        self._optional_roots: dict[object, list[Edge]] = {}
        """By the key under which `RetryCapture` can leave them out."""
        self._writes: list[tuple[Callable[[Value], object], object]] = []
        """For each root, the function that takes its stored form, and the root."""
        self._externals: dict[int, Description] = {}
        self._expired_handles: dict[int, object] = {}
        """Those of scenes that have exited. A load does not make them again."""
        self._shares: list[tuple[int, Baseline]] = []
        self._timers: dict[int, Description] = {}
        """By the id of its scheduled call, each timer that is yet to fire."""
        self._task_problems: list[str] = []
        self._add_stacks()
        for number, saved in enumerate(sources.scenes):
            self._add_scene(number, saved)
        self._add_arguments()
        self._add_context_and_modules()
        roots = [*self._required_roots, *(x for xs in self._optional_roots.values() for x in xs)]
        self._encoder = GraphEncoder(roots, packages, self._select_externals, self._constants)

    def get_object_ids(self) -> set[int]:
        """Return the ids of the objects that the graph holds by value."""
        return {id(x) for group in self._encoder.groups for x in group.instances}

    def refers_to_scene(self, record: SceneRecord) -> bool:
        assert record.number is not None
        return self._sources.scenes[record.number].scene in self._encoder

    def write_records(
        self, shared_objects: Mapping[int, object], state_ids: set[int]
    ) -> ObjectsRecord:
        """Fill in the scenes' records, and return the rest of the graph's part of the snapshot.

        Args:
            shared_objects: By alias group, the objects that a `save_state` or its like also holds.
            state_ids: The ids of all the objects that those hold.

        Raises:
            SnapshotError: Something cannot be saved. The message lists all such values.
            RetryCapture: The capture must be repeated without something optional.
        """
        encoder = self._encoder
        self._leave_out_optional_roots()
        holders = HolderSearch(self._root, self._sources.scenes, encoder, self._constants)
        problems = [*encoder.problems, *holders.find_problems(self._saves_context, state_ids)]
        messages = [*map(self._format_problem, problems[:_MAX_LISTED_PROBLEMS])]
        if messages := self._task_problems + messages:
            if len(problems) > _MAX_LISTED_PROBLEMS:
                messages.append(f"and {len(problems) - _MAX_LISTED_PROBLEMS:,} more")
            separator = "\n  " if len(messages) > 1 else " "
            raise SnapshotError(separator.join(["cannot save:", *messages]))
        for write, value in self._writes:
            write(encoder.encode_value(value))
        for saved in self._sources.scenes:
            self._write_donors(saved)
        self._objects.aliases = {x: str(encoder.encode_value(y)) for x, y in shared_objects.items()}
        try:
            self._objects.graph = encoder.create_graph()
        except GraphError as error:
            raise SnapshotError(f"cannot save the game: {error}") from None
        return self._objects

    # The roots

    def _add_root(
        self, label: str, value: object, write: Callable[[Value], object], key: object = None
    ) -> None:
        roots = self._required_roots if key is None else self._optional_roots.setdefault(key, [])
        roots.append((label, value))
        self._writes.append((write, value))

    def _add_attributes(
        self, label: str, attributes: Mapping[str, object], declared_names: Iterable[str]
    ) -> AttributesRecord:
        record = AttributesRecord(unset=tuple(sorted(set(declared_names) - attributes.keys())))
        record.undeclared = tuple(sorted(attributes.keys() - set(declared_names)))
        for name, value in attributes.items():
            self._add_root(f"{label}.{name}", value, partial(record.values.__setitem__, name))
        return record

    def _read_instance(self, instance: object) -> tuple[dict[str, object], frozenset[str]]:
        """Return the saved attributes of a scene or a context, and the declared ones."""
        layout = get_saved_layout(type(instance), self._packages)
        ((_, names, columns),) = read_attributes(layout, [instance])
        attributes = {name: column[0] for name, column in zip(names, columns, strict=True)}
        return attributes, get_declared_names(layout.cls, self._packages) - layout.ignored_names

    def _add_scene(self, number: int, saved: SavedScene) -> None:
        scene, record, activation = saved.scene, saved.record, saved.activation
        record.number = number
        self._externals[id(scene)] = "scene", number
        if activation is not None and activation.entry.answer is not None:
            self._add_answer(saved, activation)
        if not saves_attributes(scene):
            return
        if activation and activation.fresh_objects and not activation.fresh_objects[-1].is_finished:
            record_fresh_objects(saved.node, activation)
        self._add_handles(number, saved)
        attributes, declared_names = self._read_instance(scene)
        if activation is not None and attributes.get("input") is activation.input is not None:
            del attributes["input"]
        attributes = {x: y for x, y in attributes.items() if id(y) not in self._expired_handles}
        record.attributes = self._add_attributes(saved.label, attributes, declared_names)
        record.attributes.class_name = get_full_name(type(scene)) if record.instance else None
        if activation is not None and activation.fresh_objects:
            self._check_tasks(saved.node, activation)
            # If `on_enter` is saving, the rest of it has yet to start its timers and tasks.
            if activation.fresh_objects[-1].is_finished:
                self._add_timers(number, saved, activation)
                record.finished_tasks = get_finished_task_names(saved.node, activation)
                deleted_names = activation.attribute_ids.keys() & set(record.attributes.unset)
                record.attributes.deleted = tuple(sorted(deleted_names))

    def _add_handles(self, number: int, saved: SavedScene) -> None:
        for fresh in _get_fresh_objects(saved):
            kind = "constructed" if fresh.is_from_constructor else "handle"
            is_expired = saved.activation is None and not fresh.is_from_constructor
            for key, (handle, path) in fresh.handles.items():
                if not self._constants.can_refer_to(handle):
                    continue
                is_replaceable = key not in self._externals or key in self._expired_handles
                if is_replaceable and not (is_expired and key in self._sources.skipped_keys):
                    self._externals[key] = kind, number, *path
                    self._expired_handles.pop(key, None)
                    if is_expired:
                        self._expired_handles[key] = handle
            if saved.activation is not None:
                self._shares += ((number, baseline) for baseline in fresh.shares)

    def _add_timers(self, number: int, saved: SavedScene, activation: SceneActivation) -> None:
        saved.record.timers, saved.record.calls = {}, []
        for index, timer in enumerate(get_pending_timers(saved.node, activation)):
            record = TimerRecord(timer.delay, key=timer.key)
            saved.record.calls.append(record)
            self._timers[id(timer.call)] = "timer", number, index
            write = partial(setattr, record, "callback")
            self._add_root(f"{saved.label}.<call_later callback>", timer.callback, write)

    def _add_answer(self, saved: SavedScene, activation: SceneActivation) -> None:
        entry, numbers = activation.entry, enumerate(self._sources.scenes)
        asker = next((x for x, y in numbers if y.activation is entry.asker is not None), None)
        if asker is None or not self._sources.saves_answer(activation):
            return
        saved.record.answer = record = AnswerRecord(asker)
        label = f"{self._sources.scenes[asker].label}.<callback of ask({saved.label})>"
        key = activation if is_exit_save(self._root) else None
        assert entry.answer is not None
        for callback in get_then_callbacks(entry.answer):
            self._add_root(label, callback, record.callbacks.append, key)

    def _check_tasks(self, node: StackNode, activation: SceneActivation) -> None:
        runner = node.tree.tasks
        for task, owner in runner.get_scene_tasks().items():
            is_unstarted = iscoroutine(owner.coroutine) and (
                getcoroutinestate(owner.coroutine) == CORO_CREATED
            )
            if owner.activation is not activation or owner.is_transient or task.cancelling():
                continue
            if owner is runner.get_current_owner() or owner.is_part_of_exit_task:
                continue
            if owner.is_from_entering and is_unstarted:  # the load starts it in the same state
                continue
            subject = f"the task {owner.name} of {activation.id} is running"
            if not is_exit_save(self._root):
                self._task_problems.append(
                    f"{subject}, and a coroutine cannot be saved; save when it has ended, or use "
                    "create_task(..., transient=True)"
                )
            elif owner.is_from_entering:
                logger.warning("%s during the save; after a load it starts again", subject)
            else:
                logger.warning("%s during the save; after a load it does not run", subject)

    def _add_arguments(self) -> None:
        for arguments, record, key in self._sources.arguments:
            for name, value in arguments.items():
                write = partial(record.arguments.__setitem__, name)
                self._add_root(f"{record.scene}.<parameter {name}>", value, write, key)

    def _add_context_and_modules(self) -> None:
        context, objects = self._context, self._objects
        if self._saves_context:
            objects.context = self._add_attributes("context", *self._read_instance(context))
            plan = find_save_plan(type(context), self._packages)
            if plan is not None and plan.codec.phase is not None:
                objects.context.items = []
                parts = plan.codec.encode(context)
                labels = {id(part): label for label, part in plan.codec.label_parts(parts)}
                for part in parts:
                    label = f"context{labels.get(id(part), '')}"
                    self._add_root(label, part, objects.context.items.append)
        for name, module in self._constants.saved_modules.items():
            saved_globals = self._constants.get_saved_globals(module)
            declared_names = module_baseline.get_globals(module).keys() & saved_globals.keys()
            objects.modules[name] = self._add_attributes(name, saved_globals, declared_names)
        for name, generator in get_library_roots():
            if name in RANDOM_NAMES:
                self._add_root(name, generator, partial(objects.random.__setitem__, name))

    # The external objects

    def _add_stacks(self) -> None:
        numbers = {x.activation: number for number, x in enumerate(self._sources.scenes)}
        for node in iter_named_nodes(self._root):
            key = id(node.registry.stack)
            if node is self._root:
                self._externals[key] = ("stack",)
            elif node.owner is None and node.parent is self._root:
                self._externals[key] = "layer", node.name
            elif node.owner is not None and node.owner in numbers:
                self._externals[key] = "substack", numbers[node.owner], node.name
        if type(self._context) not in (*SCALAR_TYPES, tuple):
            self._externals[id(self._context)] = ("context",)

    def _select_externals(self, instances: list[Any]) -> Mapping[int, Description]:
        found: dict[int, Description] = {}
        if type(instances[0]) is Timer:
            calls = map(get_scheduled_call, instances)
            for timer, call in zip(instances, calls, strict=True):
                if id(call) in self._timers or call.sequence_number is None or call.is_transient:
                    found[id(timer)] = self._timers.get(id(call), ("ended timer",))
        elif type(instances[0]) is Input:
            for number, saved in enumerate(self._sources.scenes):
                if saved.activation is not None and saved.activation.input in instances:
                    found[id(saved.activation.input)] = "input", number
        for number, baseline in self._shares:
            paths = self._constants.select_unchanged(baseline, instances)
            found |= {key: ("handle", number, *path) for key, path in paths.items()}
        if not self._externals.keys().isdisjoint(map(id, instances)):
            found |= {id(x): self._externals[id(x)] for x in instances if id(x) in self._externals}
        return found

    def _write_donors(self, saved: SavedScene) -> None:
        for fresh in _get_fresh_objects(saved) if saved.record.attributes else ():
            assert saved.record.attributes is not None
            record = saved.record.attributes
            donors = record.constructed_donors if fresh.is_from_constructor else record.donors
            for instance, path in fresh.donors.values():
                if isinstance(name := self._encoder.encode_value(instance), str):
                    donors[name] = path

    # The problems

    def _leave_out_optional_roots(self) -> None:
        """Raise `RetryCapture` if the save can succeed without some roots, or some handles."""
        encoder, skipped_keys = self._encoder, self._sources.skipped_keys
        if any(handle in encoder for handle in self._expired_handles.values()):
            inactive = tuple(f"{x.label}." for x in self._sources.scenes if x.activation is None)
            roots = [edge for edge in self._required_roots if not edge[0].startswith(inactive)]
            if needed_ids := self._find_reachable_ids(roots) & self._expired_handles.keys():
                skipped_keys |= needed_ids
                raise RetryCapture
        if not (encoder.problems and self._optional_roots):
            return
        problems = {id(problem.value): problem for problem in encoder.problems}
        if not self._find_reachable_ids(self._required_roots).isdisjoint(problems):
            return
        for key, roots in self._optional_roots.items():
            if found_ids := self._find_reachable_ids(roots) & problems.keys():
                message = self._format_problem(problems[found_ids.pop()])
                logger.warning("%s is left out of the save: %s", roots[0][0], message)
                skipped_keys.add(key)
        raise RetryCapture

    def _find_reachable_ids(self, roots: list[Edge]) -> set[int]:
        return {id(part) for _, _, part in self._encoder.iter_references(roots)}

    def _format_problem(self, problem: Problem) -> str:
        path = self._encoder.find_path(problem.value) or type(problem.value).__name__
        return f"{path} {problem.reason}"


def _get_fresh_objects(saved: SavedScene) -> Iterator[FreshObjects]:
    latest: FreshObjects | None = getattr(saved.scene, FRESH_OBJECTS_ATTRIBUTE, None)
    if latest is not None:
        yield from filter(None, [latest.constructed])
        yield from saved.activation.fresh_objects if saved.activation else [latest]
