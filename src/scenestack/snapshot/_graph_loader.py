"""Loading a snapshot's object graph into the scenes, the context and the modules.

1. The constructor builds the objects, and changes nothing that exists.
2. `begin_commit` writes to the context and the modules, before the first `on_enter`.
3. Each scene gets its attributes and timers after its own `on_enter`, which has made its handles.
4. `finish` undoes what the later hooks did to any of that.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any

from scenestack._core import (
    FRESH_OBJECTS_ATTRIBUTE,
    Destination,
    FreshObjectFinder,
    SceneActivation,
    ScopeState,
    StackNode,
    Timer,
    cancel_entry_tasks,
    create_ended_timer,
    create_promise,
    get_packages,
    get_scheduled_call,
    note_constructed_handles,
    restore_answer,
    take_baselines,
)
from scenestack._state.adapters import MISSING
from scenestack._state.attribute_changes import (
    find_default_factory,
    get_declared_names,
    match_attributes,
)
from scenestack._state.baseline import module_baseline
from scenestack._state.constants import GameConstants
from scenestack._state.decoder import GraphDecoder, create_setter, delete_attribute
from scenestack._state.encoder import read_attributes
from scenestack._state.graph_format import GraphError, Path, Value
from scenestack._state.hash_limits import HashBudget
from scenestack._state.namespaces import get_transient_names
from scenestack._state.paths import DataRecord, format_path
from scenestack._state.save_plans import find_save_plan, get_saved_layout
from scenestack._state.type_table import get_library_roots
from scenestack.snapshot._format import (
    AttributesRecord,
    ObjectsRecord,
    SceneRecord,
    SnapshotError,
    iter_scene_records,
)
from scenestack.snapshot._graph_sources import RANDOM_NAMES, SavedScene, is_plain_context

logger = logging.getLogger("scenestack")


@contextmanager
def _reporting_errors() -> Iterator[None]:
    try:
        yield
    except GraphError as error:
        raise SnapshotError(str(error)) from error.__cause__


class GraphLoader:
    """Loads `objects`. `scenes` pairs the main stack's known records with their classes."""

    @_reporting_errors()
    def __init__(
        self,
        root: StackNode,
        objects: ObjectsRecord,
        scenes: list[tuple[SceneRecord, type]],
        has_unknown_scenes: bool,
    ) -> None:
        self._has_dropped_values = False
        self._root = root
        self._objects = objects
        self._context = context = root.registry.stack.context
        self._packages = packages = get_packages(root, (cls for _, cls in scenes))
        self._context_baseline = take_baselines(root, packages)
        has_context = objects.context is not None
        self._constants = GameConstants(packages, self._context_baseline, has_context, has_context)
        self._values: dict[int, tuple[dict[str, Value], list[str]]] = {}
        """By the id of its record: an owner's values by current name, and its added attributes."""
        self._scenes: dict[int | None, SavedScene] = {}
        self._timers: dict[tuple[int | None, int], Timer] = {}
        self._activations: list[tuple[StackNode, SceneActivation, SceneRecord]] = []
        self._destination_builders: dict[int, tuple[Destination, Callable[[], Destination]]] = {}
        self._modules = dict(self._match_modules())
        self._undo_steps: list[Callable[[], object]] = []
        self._is_finished = False
        self._was_exposed = False
        """Whether a hook may have changed the decoded objects."""
        self._generators = {x: y for x, y in get_library_roots() if x in objects.random}
        roots = [*objects.aliases.values(), *map(objects.random.get, self._generators)]
        roots += (value for values in self._modules.values() for value in values.values())
        if objects.context is not None:
            self._check_context(objects.context)
            roots += self._match_instance(type(context), objects.context).values()
            roots += objects.context.items or ()
        for record, cls in scenes:
            roots += self._get_scene_roots(record, cls)
        has_dropped_roots = has_unknown_scenes or self._has_dropped_values
        self._decoder = GraphDecoder(
            objects.graph, packages, self._constants, roots, has_dropped_roots
        )
        self._check_references(scenes)
        self._provide_externals()

    def get_shared_objects(self) -> dict[int, object]:
        """Return, by alias group, the objects that a `save_state` or its like also holds."""
        return {x: self._decoder.decode_value(y) for x, y in self._objects.aliases.items()}

    @_reporting_errors()
    def decode_arguments(self, record: SceneRecord) -> dict[str, object]:
        """Return the arguments in the graph. One that does not exist yet is `None`."""
        return {name: self._decoder.decode_value(x) for name, x in record.arguments.items()}

    def add_destination(self, destination: Destination, build: Callable[[], Destination]) -> None:
        """Have `destination` replaced by the result of `build`, once its arguments exist."""
        self._destination_builders[id(destination)] = destination, build

    def add_activation(
        self, node: StackNode, activation: SceneActivation, record: SceneRecord
    ) -> None:
        activation.attribute_restorer = _SceneRestorer(self, node, activation, record)
        self._activations.append((node, activation, record))

    @_reporting_errors()
    def load_kept_scene(self, node: StackNode, scene: Any, record: SceneRecord) -> None:
        """Give its attributes to a scene that is on no stack."""
        saved = self._scenes[record.number] = SavedScene(node, scene, None, record)
        self._prepare_scene(saved)
        self._set_scene_attributes(saved)

    @_reporting_errors()
    def begin_commit(self) -> None:
        """Write to the context, the modules and the objects that are loaded in place."""
        reused = [*self._decoder.reused.values(), *self._generators.values()]
        if self._objects.context is not None:
            reused.append(self._context)
        self._back_up(reused)
        for module in self._modules:
            self._undo_steps.append(partial(self._bind_globals, module, self._get_globals(module)))
            for name in module_baseline.get_globals(module).keys() - self._modules[module].keys():
                if record := module_baseline.constant_records.get((module.__name__, name)):
                    self._back_up([module_baseline.get_globals(module)[name]])
                    record.restore()
        if self._decoder.reused:
            self._decoder.fill_again()
        self._provide_externals()
        self._set_context_and_modules()
        self._was_exposed = bool(self._modules or self._objects.context or self._objects.aliases)

    def undo_changes(self) -> None:
        while self._undo_steps:
            self._undo_steps.pop()()

    @_reporting_errors()
    def finish(self) -> None:
        """Complete the load, once every scene has entered."""
        if self._is_finished:
            return
        self._is_finished = True
        self._provide_externals(is_last=True)
        if self._was_exposed:
            self._decoder.fill_again()
        self._set_context_and_modules()
        for saved in self._scenes.values():
            self._set_scene_attributes(saved)
        for node, activation, record in self._activations:
            history = activation.entry.history
            for index, destination in enumerate([*history]):
                history[index] = self._build_destination(destination)
            for index, call in enumerate(record.calls or ()):
                scheduled_call = get_scheduled_call(self._timers[record.number, index])
                scheduled_call.callback = self._decode_callback(call.callback)
            if record.answer is not None and (asker := self._scenes.get(record.answer.asker)):
                callbacks = [*map(self._decode_callback, record.answer.callbacks)]
                restore_answer(node, activation, asker.activation, create_promise(node), callbacks)

    # Checks before the commit

    def _match_instance(self, cls: type, record: AttributesRecord) -> dict[str, Value]:
        if id(record) not in self._values:
            ignored_names = get_saved_layout(cls, self._packages).ignored_names
            current_names = get_declared_names(cls, self._packages) - ignored_names
            self._match_names(cls, record, current_names, ignored_names)
            for name in self._values[id(record)][0]:
                create_setter(cls, name)
        return self._values[id(record)][0]

    def _match_names(
        self, owner: Any, record: AttributesRecord, names: Iterable[str], ignored: frozenset[str]
    ) -> None:
        old_names = {*record.values, *record.unset} - {*record.undeclared} - ignored
        changes = match_attributes(owner, [*record.values], old_names, set(names))
        pairs = zip(changes.names, record.values.values(), strict=True)
        values = {x: y for x, y in pairs if x is not None and x not in ignored}
        self._has_dropped_values |= len(values) < len(record.values)
        self._values[id(record)] = values, changes.added_names

    def _match_modules(self) -> Iterator[tuple[ModuleType, dict[str, Value]]]:
        for name, record in self._objects.modules.items():
            if (module := self._constants.saved_modules.get(name)) is not None:
                initial = module_baseline.get_globals(module)
                kept_names = {
                    x for x in record.values if not self._constants.is_data_global(module, x)
                }
                # A new constant, function or import is no candidate for a rename.
                names = [
                    x
                    for x in initial
                    if x in record.values or self._constants.is_variable_global(module, x)
                ]
                self._match_names(module, record, names, frozenset(kept_names))
                yield module, self._values[id(record)][0]
            elif name in self._packages.get_modules():
                logger.warning(
                    "%s does not set save_attributes, so its saved globals are dropped", name
                )
            else:
                raise GraphError(
                    f"it has the globals of {name}; import that module before the load"
                )

    def _check_context(self, record: AttributesRecord) -> None:
        cls = type(self._context)
        plan = find_save_plan(cls, self._packages)
        has_items = plan is not None and plan.codec.phase is not None
        is_writable = cls.__module__ in self._packages or is_plain_context(self._context)
        if not is_writable or (record.items is not None and not has_items):
            raise GraphError(f"its context does not fit the stack's, which is a {cls.__name__}")

    def _get_scene_roots(self, record: SceneRecord, cls: type) -> Iterator[Value]:
        if record.attributes is not None:
            yield from self._match_instance(cls, record.attributes).values()
        for inner in iter_scene_records([record]):
            yield from inner.arguments.values()
            yield from (call.callback for call in inner.calls or ())
            yield from inner.answer.callbacks if inner.answer else ()
            if inner is not record and inner.attributes is not None:
                yield from inner.attributes.values.values()

    def _check_references(self, scenes: list[tuple[SceneRecord, type]]) -> None:
        """Find now what would otherwise fail the load after scenes have exited."""
        records = [x for record, _ in scenes for x in iter_scene_records([record])]
        numbers = [record.number for record in records if record.number is not None]
        if len(set(numbers)) < len(numbers):
            raise GraphError("two scenes have the same number")
        classes = {record.number: cls for record, cls in scenes}
        owner_classes = {}
        for name, description in self._decoder.externals.items():
            match description:
                case ("stack" | "context" | "ended timer",) | ("layer", str()):
                    pass
                case ("scene", int(number)) if number in classes:
                    owner_classes[name] = classes[number]
                case (
                    ("scene" | "input", int(number))
                    | ("substack", int(number), str())
                    | ("timer", int(number), int())
                    | ("handle" | "constructed", int(number), str(), *_)
                ):
                    if number not in numbers:
                        raise GraphError(f"{name} belongs to a scene that is not loaded")
                case _:
                    raise GraphError(f"{name} is no known kind of external object")
        self._decoder.check_methods(owner_classes)
        for name, generator in self._generators.items():
            saved_generator = self._decoder.decode_value(self._objects.random[name])
            if name not in RANDOM_NAMES or type(saved_generator) is not type(generator):
                raise GraphError(f"the state of {name} is not that of a random generator")

    # The scenes

    def enter_scene(
        self, node: StackNode, activation: SceneActivation, record: SceneRecord
    ) -> None:
        """Prepare for the scene's `on_enter`."""
        saved = SavedScene(node, activation.scene, activation, record)
        self._was_exposed |= any(x.activation for x in self._scenes.values())
        self._scenes[record.number] = saved
        self._prepare_scene(saved)
        if any(map(self._decoder.is_pending, record.arguments.values())):
            raise GraphError(f"an argument of {activation.id} belongs to a scene that enters later")
        activation.destination = self._build_destination(activation.destination)
        self._was_exposed |= any(map(self._decoder.is_reference, record.arguments.values()))
        # Such a scene had attributes before its `on_enter` in the saved game too.
        if record.instance or (saved.scene.keep_instance and saved.scene.enter_count > 1):
            self._set_scene_attributes(saved)
            self._was_exposed |= record.attributes is not None

    def complete_scene(self, record: SceneRecord) -> None:
        """Follow the scene's `on_enter`."""
        saved = self._scenes[record.number]
        node, activation = saved.node, saved.activation
        assert activation is not None
        if record.attributes is None:
            return
        self._take_fresh_objects(saved, "handle", record.attributes.donors)
        if record.calls is not None and (record.calls or activation.scope is not None):
            scope = node.get_scope(activation)
            scope.restore_timers(ScopeState())
            for index, call in enumerate(record.calls):
                self._timers[record.number, index] = scope.call_later(
                    call.delay, int, call.key, False
                )
        cancel_entry_tasks(node, activation, record.finished_tasks)
        self._provide_externals()
        self._set_scene_attributes(saved)

    def _prepare_scene(self, saved: SavedScene) -> None:
        scene, record = saved.scene, saved.record.attributes
        if record is not None:
            self._match_instance(type(scene), record)
            if saved.record.instance:
                self._back_up([scene])
                self._delete_unsaved_attributes(scene, record, ())
            if getattr(scene, FRESH_OBJECTS_ATTRIBUTE, None) is None:
                note_constructed_handles(saved.node, scene)
            self._take_fresh_objects(saved, "constructed", record.constructed_donors)
        self._provide_externals()

    def _take_fresh_objects(self, saved: SavedScene, kind: str, donors: Mapping[str, Path]) -> None:
        """Take the handles of `kind` from the scene, and the transient attributes of `donors`."""
        externals = self._decoder.externals.items()
        paths = {x: y[2:] for x, y in externals if y[:2] == (kind, saved.record.number)}
        if not (paths or donors):
            return
        finder = FreshObjectFinder(saved.node, saved.scene, saved.activation)
        handles = {name: finder.find_object(path) for name, path in paths.items()}
        for name, handle in handles.items():
            if handle is MISSING or not self._constants.can_refer_to(handle):
                raise GraphError(
                    f"{saved.label}{format_path(paths[name]).removeprefix('self')} is not saved, "
                    "and the scene did not make it again; create it each time that the scene enters"
                )
        fresh = getattr(saved.scene, FRESH_OBJECTS_ATTRIBUTE, None)
        fresh = fresh.constructed or fresh if fresh and kind == "constructed" else fresh
        pairs = [
            (self._decoder.find_object(x), finder.find_object(y), y) for x, y in donors.items()
        ]
        self._decoder.provide(handles)
        for instance, donor, path in pairs:
            if type(instance) is type(donor) and type(donor).__module__ in self._packages:
                for name in get_transient_names(type(donor)):
                    if (value := getattr(donor, name, MISSING)) is not getattr(
                        instance, name, MISSING
                    ) and value is not MISSING:
                        create_setter(type(donor), name)(instance, value)
                if fresh is not None:
                    fresh.donors[id(instance)] = instance, path

    def _set_scene_attributes(self, saved: SavedScene) -> None:
        if (record := saved.record.attributes) is not None:
            self._set_attributes(saved.scene, record)
            if self._is_finished and saved.record.instance:
                self._set_defaults(saved.scene, record)

    def _build_destination(self, destination: Destination) -> Destination:
        _, build = self._destination_builders.get(id(destination), (None, None))
        return destination if build is None else build()._replace(source=destination.source)

    def _decode_callback(self, value: Value) -> Any:
        if not callable(callback := self._decoder.decode_value(value)):
            raise GraphError(f"the callback {value!r} is not callable")
        return callback

    # Attributes and globals

    def _set_attributes(self, instance: object, record: AttributesRecord) -> None:
        for name, value in self._values[id(record)][0].items():
            if not self._decoder.is_pending(value):
                create_setter(type(instance), name)(instance, self._decoder.decode_value(value))
        for name in self._get_attribute_names(instance).intersection(record.deleted):
            delete_attribute(instance, name)

    def _set_defaults(self, instance: object, record: AttributesRecord) -> None:
        """An instance whose constructor has not run has only its class's defaults."""
        for name in set(self._values[id(record)][1]) - self._get_attribute_names(instance):
            if (factory := find_default_factory(type(instance), name)) is not None:
                create_setter(type(instance), name)(instance, factory())

    def _delete_unsaved_attributes(
        self, instance: object, record: AttributesRecord, initial_names: Iterable[str]
    ) -> None:
        """Delete what an existing `instance` has gained since the save."""
        values, added_names = self._values[id(record)]
        for name in self._get_attribute_names(instance).difference(
            values, added_names, initial_names
        ):
            delete_attribute(instance, name)

    def _get_attribute_names(self, instance: object) -> set[str]:
        layout = get_saved_layout(type(instance), self._packages)
        return set(read_attributes(layout, [instance])[0][1])

    def _set_context_and_modules(self) -> None:
        context, decode = self._context, self._decoder.decode_value
        if (record := self._objects.context) is not None:
            initial_names = [
                segment[1:] for segment, _ in self._context_baseline.get_edges(context)
            ]
            self._delete_unsaved_attributes(context, record, initial_names)
            self._set_attributes(context, record)
            plan = find_save_plan(type(context), self._packages)
            if record.items is not None and plan is not None:
                parts = [*map(decode, record.items)]
                try:
                    HashBudget().charge_keys(plan.codec.get_keys(parts))
                    plan.codec.fill(context, parts)
                except (TypeError, ValueError, LookupError) as error:
                    raise GraphError(f"cannot fill the context: {error}") from None
        for module, values in self._modules.items():
            initial = module_baseline.get_globals(module)
            bindings = {
                x: y for x, y in initial.items() if self._constants.is_data_global(module, x)
            }
            self._bind_globals(module, bindings | {x: decode(y) for x, y in values.items()})
        for name, generator in self._generators.items():
            saved_generator = decode(self._objects.random[name])
            if name == "random":
                generator.setstate(saved_generator.getstate())  # type: ignore[attr-defined]
            else:
                generator.set_state(saved_generator.get_state(legacy=False))  # type: ignore[attr-defined]

    def _get_globals(self, module: ModuleType) -> dict[str, object]:
        return {x: y for x, y in vars(module).items() if self._constants.is_data_global(module, x)}

    def _bind_globals(self, module: ModuleType, bindings: dict[str, object]) -> None:
        for name in self._get_globals(module).keys() - bindings.keys():
            del vars(module)[name]
        vars(module).update(bindings)

    def _back_up(self, values: list[object]) -> None:
        self._undo_steps.append(DataRecord([("", x) for x in values], self._packages).restore)

    # External objects

    def _provide_externals(self, is_last: bool = False) -> None:
        scenes = {x.number: y.scene for _, y, x in self._activations if hasattr(y, "scene")}
        scenes |= {number: saved.scene for number, saved in self._scenes.items()}
        found = {}
        for name, description in self._decoder.externals.items():
            if (value := self._find_external(description, scenes, is_last)) is not MISSING:
                found[name] = value
            elif is_last:
                raise GraphError(
                    f"{name}, a {description[0]}, belongs to a scene that is not loaded"
                )
        self._decoder.provide(found)

    def _find_external(
        self, description: Any, scenes: dict[int | None, Any], is_last: bool
    ) -> object:
        stack = self._root.registry.stack
        saved = self._scenes.get(description[1]) if len(description) > 1 else None
        is_active = saved is not None and saved.activation is not None
        match description:
            case ("stack",):
                return stack
            case ("context",):
                return self._context
            case ("ended timer",):
                return create_ended_timer()
            case ("layer", name) if self._undo_steps:
                return stack.layer(name)  # type: ignore[attr-defined]
            case ("scene", number):
                return scenes.get(number, MISSING)
            case ("input", number) if is_active:
                return scenes[number].input
            case ("substack", number, name) if saved is not None and is_active:
                if is_last or (saved.activation, name) in saved.node.children_by_name:
                    return scenes[number].substack(name)
            case ("timer", number, index):
                if is_last and not is_active:
                    return create_ended_timer()
                return self._timers.get((number, index), MISSING)
            case ("handle" | "input" | "substack", *_) if is_last and saved and not is_active:
                return None  # it ended with its scene, whose next `on_enter` makes another
        return MISSING


class _SceneRestorer:
    """The `AttributeRestorer` of one activation."""

    def __init__(
        self, loader: GraphLoader, node: StackNode, activation: SceneActivation, record: SceneRecord
    ) -> None:
        self.before_enter = _reporting_errors()(
            partial(loader.enter_scene, node, activation, record)
        )
        self.after_enter = _reporting_errors()(partial(loader.complete_scene, record))
        self.finish = loader.finish
