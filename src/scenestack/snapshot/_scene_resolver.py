"""Resolving the scene ids of a snapshot to classes and instances, without importing anything."""

import inspect
from collections.abc import Iterable
from functools import cached_property

from scenestack._core import (
    BlankScene,
    Scene,
    SceneBase,
    SceneSource,
    StackNode,
    format_shared_id_error,
    format_unknown_id_hint,
    get_class_id,
    get_full_name,
    get_scene_id,
    get_signature,
    iter_subclasses,
    set_attribute,
)
from scenestack._state.backup import saves_attributes
from scenestack.snapshot._format import SceneRecord, SnapshotError, StackRecord


class UnknownSceneError(SnapshotError):
    """A snapshot names a scene that the program does not have."""


class SceneResolver:
    """Resolves the ids in the record of the stack `node`. `scenes` takes precedence."""

    def __init__(
        self, node: StackNode, stack_record: StackRecord, scenes: Iterable[SceneSource]
    ) -> None:
        self._node = node
        self._saved_class_names = stack_record.classes
        self._registry = registry = node.registry
        self._given_sources = {get_scene_id("load", scene): scene for scene in scenes}
        self._stack_instances = {
            scene_id: source
            for activation in node.entries.activations
            for scene_id, source, *_ in (*activation.entry.history, activation.destination)
            if isinstance(source, Scene)
        }
        self._ids_by_former_id = {
            former_id: get_scene_id("load", source)
            for source in (
                *self._candidate_classes,
                *registry.get_classes(),
                *self._given_sources.values(),
            )
            for former_id in _get_former_ids(source)
        }
        self._known_sources: dict[str, SceneSource | None] = {}
        self._searched_classes: dict[str, type[SceneBase] | None] = {}
        self._resolved_sources: dict[tuple[str, bool], SceneSource] = {}
        self._instance_class_names = {
            record.scene: record.attributes.class_name
            for record in (*stack_record.entries, *stack_record.kept)
            if record.instance and record.attributes
        }
        """By id, for the instances whose attributes the snapshot holds."""
        self._instance_ids = {
            self.get_current_id(record.scene)
            for parent in (*stack_record.entries, *stack_record.kept)
            for record in (parent, *parent.history)
            if record.instance
        }

    def get_resolved_sources(self) -> Iterable[SceneSource]:
        return self._resolved_sources.values()

    def get_known_instances(self) -> list[SceneBase]:
        """Return the instances that are in `scenes=`, on the stack or in its history."""
        return _select_instances(*self._given_sources.values(), *self._stack_instances.values())

    def get_affected_instances(self) -> list[SceneBase]:
        """Return the instances whose state the load may change: resolved, or in `scenes=`."""
        return _select_instances(*self._resolved_sources.values(), *self._given_sources.values())

    def get_current_id(self, scene_id: str) -> str:
        """Return `scene_id`, or the id of the scene that lists it in `former_ids`."""
        is_former = (
            scene_id in self._ids_by_former_id
            and self._find_known_source(scene_id) is None
            and not self._search_subclasses(scene_id)
        )
        return self._ids_by_former_id[scene_id] if is_former else scene_id

    def create_substack_resolver(self, node: StackNode, stack_record: StackRecord) -> SceneResolver:
        return SceneResolver(node, stack_record, self._given_sources.values())

    def resolve_scene(self, record: SceneRecord) -> tuple[str, SceneSource]:
        """Return the current id of the scene in `record`, and its class or instance."""
        scene_id = self.get_current_id(record.scene)
        source = self._find_known_source(scene_id)
        if source is None and not record.blank:
            source = self._search_subclasses(scene_id)
        if source is None and (class_name := self._instance_class_names.get(record.scene)):
            source = find_family(class_name)  # its constructor gave it an id of its own
        if source is None and record.blank and self._registry.family is None:
            return scene_id, BlankScene
        if source is None:
            known = {get_scene_id("load", cls) for cls in self._registry.get_classes()}
            known.update(self._given_sources)
            hint = "pass it in scenes=, give the stack a family, or list this id in former_ids"
            hint = format_unknown_id_hint(scene_id, known, hint)
            raise UnknownSceneError(f"the snapshot names the unknown scene {scene_id!r}; {hint}")
        if (scene_id, record.instance) not in self._resolved_sources:
            self._resolved_sources[scene_id, record.instance] = self._select_source(
                scene_id, source, record.instance, record.scene in self._instance_class_names
            )
        return scene_id, self._resolved_sources[scene_id, record.instance]

    def _select_source(
        self, scene_id: str, source: SceneSource, is_instance: bool, has_attributes: bool
    ) -> SceneSource:
        """Return an instance if the scene was requested as one, and otherwise its class."""
        if isinstance(source, Scene) and not is_instance and scene_id in self._instance_ids:
            source = type(source)
        # An instance may have had arguments that a new one would not get.
        if _takes_arguments(
            source, includes_optional=is_instance and scene_id not in self._given_sources
        ):
            if scene_id in self._stack_instances:
                source = self._stack_instances[scene_id]
            elif is_instance and has_attributes and saves_attributes(source):
                source = object.__new__(source)  # type: ignore[arg-type]
                set_attribute(source, "scene_id", scene_id)
            else:
                raise SnapshotError(
                    f"{scene_id} takes constructor arguments, which a snapshot does not store; "
                    "set save_attributes = True on it, or pass an instance in scenes="
                )
        if self._registry.is_foreign(source):
            raise SnapshotError(f"{scene_id} is of another family, or on another stack")
        return source() if is_instance and isinstance(source, type) else source

    def _find_known_source(self, scene_id: str) -> SceneSource | None:
        if scene_id not in self._known_sources:
            try:
                source: SceneSource | None = (
                    self._given_sources[scene_id]
                    if scene_id in self._given_sources
                    else self._registry.find_class(scene_id)
                )
            except ValueError as error:
                raise SnapshotError(str(error)) from None
            if source is None or source is BlankScene:
                source = self._stack_instances.get(scene_id)
            self._known_sources[scene_id] = source
        return self._known_sources[scene_id]

    @cached_property
    def _candidate_classes(self) -> list[type[SceneBase]]:
        """Every scene class if the stack has no family, since it has registered few of them."""
        if self._registry.family is not None:
            return []
        return [cls for cls in iter_subclasses(Scene) if cls is not BlankScene and cls is not Scene]

    def _search_subclasses(self, scene_id: str) -> type[SceneBase] | None:
        """Return a class with `scene_id`, preferring the saved name, then the game's modules."""
        if scene_id not in self._searched_classes:
            matches = {
                get_full_name(cls): cls
                for cls in self._candidate_classes
                if get_class_id(cls) == scene_id
            }
            known = [*self._node.root.registry.get_classes(), *self._given_sources.values()]
            modules = {source.__module__ for source in known}
            packages = {module.partition(".")[0] for module in modules}
            matches = (
                {name: cls for name, cls in matches.items() if name in self._saved_class_names}
                or {name: cls for name, cls in matches.items() if cls.__module__ in modules}
                or {
                    name: cls for name, cls in matches.items() if name.partition(".")[0] in packages
                }
                or matches
            )
            if len(matches) > 1:
                raise SnapshotError(
                    f"{format_shared_id_error(scene_id, list(matches))}, or give the stack a family"
                )
            self._searched_classes[scene_id] = next(iter(matches.values()), None)
        return self._searched_classes[scene_id]


def find_family(full_name: str) -> type[SceneBase] | None:
    """Return the class `full_name` or, if it has moved, one with the same qualified name."""
    classes = [cls for cls in iter_subclasses(Scene) if full_name.endswith(f".{cls.__qualname__}")]
    matches = [cls for cls in classes if get_full_name(cls) == full_name] or classes
    return matches[-1] if matches else None


def _select_instances(*sources: SceneSource) -> list[SceneBase]:
    return list({id(source): source for source in sources if not isinstance(source, type)}.values())


def _get_former_ids(source: SceneSource) -> Iterable[str]:
    """Return the `former_ids` of the class itself. A subclass does not inherit them."""
    former_ids = vars(source if isinstance(source, type) else type(source)).get("former_ids", ())
    return [former_ids] if isinstance(former_ids, str) else former_ids


def _takes_arguments(source: SceneSource, includes_optional: bool) -> bool:
    """Return whether `source` is a class that requires arguments, or has optional ones too."""
    if not isinstance(source, type) or not inspect.isfunction(source.__init__):
        return False
    signature = get_signature(source.__init__, is_unbound=True)
    try:
        signature.bind()
    except TypeError:
        return True
    return includes_optional and bool(signature.parameters)
