"""What a scene gets again each time it enters: its handles, and the values that it shares.

A save stores such an object by its path from the scene. A load enters the scene again, and puts
the object that it then finds at that path in the place of the old one.
"""

from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from typing import Any

from scenestack._state.baseline import Baseline, module_baseline
from scenestack._state.class_plans import get_class_plan
from scenestack._state.graph_format import Path
from scenestack._state.handles import is_handle_class
from scenestack._state.namespaces import get_transient_names
from scenestack._state.packages import GamePackages
from scenestack._state.paths import DataRecord, PathIndex
from scenestack._state.save_plans import find_save_plan, is_scene_class

SCENE_ROOT = "self"

type NamedObjects = dict[int, tuple[object, Path]]
"""By id, objects with their paths."""


class FreshObjects:
    """The objects that one call of `on_enter` has made, by path. Create it just before the call.

    Args:
        scene: The scene that is entering.
        packages: The game's own packages.
        older_values: What the scene can reach and did not make, such as its arguments.

    Attributes:
        handles: The files, connections, widgets, fonts, sounds and owned resources.
        donors: The objects with `transient_attributes`, whose values a load takes from new ones.
        shares: The baseline of each shared value, whose only root is the value.
        constructed: What the scene's `__init__` made, if a load calls that too.
    """

    def __init__(
        self,
        scene: object,
        packages: GamePackages,
        older_values: Iterable[object],
    ) -> None:
        self.constructed: FreshObjects | None = None
        self.is_from_constructor = False
        self.handles: NamedObjects = {}
        self.donors: NamedObjects = {}
        self.shares: list[Baseline] = []
        self.is_finished = False
        self._scene = scene
        self._packages = packages
        self._older: DataRecord | None = _SceneRecord(older_values, scene, packages)

    def record_objects(
        self,
        resources: Mapping[str, object],
        shares: list[Baseline],
        awaited_shares: list[Baseline],
        widget_packages: Collection[str],
    ) -> None:
        """Find what `on_enter` has made so far. `resources` are the scene's own, by root name."""
        scene, packages, older = self._scene, self._packages, self._older or ()
        roots = {SCENE_ROOT: scene, **resources}
        record = _SceneRecord(roots.values(), scene, packages)
        index = PathIndex(roots, record.get_edges)

        def find_paths(instances: Iterable[object]) -> NamedObjects:
            new = (x for x in instances if x not in older and id(x) not in module_baseline.records)
            return {id(x): (x, path) for x in new if (path := index.find_path(x)) is not None}

        by_class = record.instances.items()
        handles = (xs for cls, xs in by_class if _is_fresh_class(cls, packages, widget_packages))
        donors = (xs for cls, xs in by_class if _has_transient_attributes(cls, packages))
        self.handles = find_paths(chain.from_iterable(handles))
        self.handles |= {id(value): (value, (name,)) for name, value in resources.items()}
        self.donors = find_paths(chain.from_iterable(donors))
        # One that the scene has not awaited may be unfinished at this point of a load.
        self.shares = shares + [x for x in awaited_shares if next(iter(x.roots.values())) in record]

    def finish(self) -> None:
        """Call this when `on_enter` has returned."""
        self.is_finished, self._older, self._scene = True, None, None


def create_scene_index(
    scene: object, resources: Mapping[str, object], packages: GamePackages
) -> PathIndex:
    """Return an index in which the paths of `FreshObjects` lead to the current objects."""
    roots = {SCENE_ROOT: scene, **resources}
    return PathIndex(roots, _SceneRecord(roots.values(), scene, packages).get_edges)


class _SceneRecord(DataRecord):
    """Records what `values` lead to, and enters no scene except `scene` if that is one of them."""

    def __init__(self, values: Iterable[object], scene: object, packages: GamePackages) -> None:
        self._scene = scene
        super().__init__([("", value) for value in values], packages)

    def _record_instances(self, cls: type, instances: list[Any]) -> Any:
        if is_scene_class(cls):
            instances = [x for _, x in self._roots if x is self._scene and type(x) is cls][:1]
            if cls in self.instances:
                return ()
        return super()._record_instances(cls, instances) if instances else ()


def _is_fresh_class(cls: type, packages: GamePackages, widget_packages: Collection[str]) -> bool:
    if is_handle_class(cls, packages, widget_packages):
        return bool(widget_packages) or find_save_plan(cls, packages) is None
    if (plan := find_save_plan(cls, packages)) is not None:
        return plan.codec.is_handle
    is_lock = cls.__module__ in ("_thread", "threading")
    is_core_object = cls.__module__.startswith("scenestack._core.")
    return is_lock or (get_class_plan(cls, packages).is_constant and not is_core_object)


def _has_transient_attributes(cls: type, packages: GamePackages) -> bool:
    is_game_class = cls.__module__ in packages and not is_scene_class(cls)
    return is_game_class and not issubclass(cls, type) and bool(get_transient_names(cls))
