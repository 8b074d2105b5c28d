"""Finding saved objects that something outside the save also holds.

After a load that holder would have one object and the scenes another.
"""

import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from inspect import getargvalues
from itertools import chain
from typing import Any

from scenestack._core import SceneActivation, StackNode, iter_named_nodes, overrides_hook
from scenestack._state.adapters import Edge, Phase
from scenestack._state.class_plans import get_class_plan
from scenestack._state.constants import GameConstants
from scenestack._state.encoder import GraphEncoder, Problem
from scenestack._state.graph import GraphRecord
from scenestack._state.namespaces import get_transient_names
from scenestack._state.references import iter_referents
from scenestack._state.save_plans import SavePlan, find_save_plan, is_scene_class
from scenestack._state.type_table import get_library_roots
from scenestack.snapshot._graph_sources import RANDOM_NAMES, SavedScene, is_exit_save

logger = logging.getLogger("scenestack")

_CALLBACK_HINT = "pass it a method of the scene instead, or define on_restore on the scene"
_GLOBAL_HINT = (
    "set save_attributes = True on that module or context, list one of the two in "
    "transient_attributes, or define on_restore on the scene"
)


class HolderSearch:
    """Searches the holders that outlive a load, or that `on_enter` makes again."""

    def __init__(
        self,
        root: StackNode,
        scenes: Sequence[SavedScene],
        encoder: GraphEncoder,
        constants: GameConstants,
    ) -> None:
        self._root = root
        self._scenes = scenes
        self._encoder = encoder
        self._constants = constants
        self._packages = constants.packages
        groups = (group for group in encoder.groups if _has_identity(group.plan))
        self._saved_ids = set(map(id, chain.from_iterable(group.instances for group in groups)))
        self._saved_ids.difference_update(encoder.origins)
        self._saved_ids -= {id(x) for name, x in get_library_roots() if name in RANDOM_NAMES}

    def find_problems(self, saves_context: bool, state_ids: set[int]) -> Iterator[Problem]:
        """Yield each outermost saved object that has a holder. A `save_state` holds `state_ids`."""
        found = [*self._search_game_objects(saves_context, state_ids), *self._search_libraries()]
        found = [(value, holder, hint) for value, holder, hint in found if self._holds_state(value)]
        rewired_ids = self._find_rewired_ids() if found else set()
        for value, holder, hint in {id(x[0]): x for x in reversed(found)}.values():
            if id(value) not in rewired_ids:
                yield Problem(
                    value, f"is also held by {holder}, so a load would make two of it; {hint}"
                )

    def _search_game_objects(
        self, saves_context: bool, state_ids: set[int]
    ) -> Iterator[tuple[object, str, str]]:
        """Search the globals, the class attributes, the layers and an unsaved context."""
        context, saved_modules = self._root.registry.stack.context, self._constants.saved_modules
        roots: list[Edge] = [*self._packages.get_modules().items()]
        excluded = [*saved_modules.values(), *(saved.scene for saved in self._scenes)]
        for module_name, module in saved_modules.items():
            skipped = get_transient_names(module).union(self._constants.get_saved_globals(module))
            names = [x for x in vars(module) if x not in skipped and not x.startswith("__")]
            roots += ((f"{module_name}.{name}", vars(module)[name]) for name in names)
        for node in iter_named_nodes(self._root):
            for activation in node.entries.activations:
                if node.is_in_layer:
                    roots.append((f"the layer scene {activation.id}", activation.scene))
                else:
                    excluded.append(activation.scene)
        if saves_context:
            excluded.append(context)
        else:
            roots.append(("context", context))
        if self._encoder.origins or state_ids:
            skipped_ids = state_ids | self._encoder.origins.keys()
            instances = chain.from_iterable(self._encoder.instances.values())
            excluded += (value for value in instances if id(value) in skipped_ids)
        record = GraphRecord(roots, self._packages, excluded)
        if not self._saved_ids.isdisjoint(map(id, chain.from_iterable(record.instances.values()))):
            for _, _, part in record.iter_references(None, self._saved_ids):
                if id(part) in self._saved_ids:
                    yield part, record.find_path(part) or "a global", _GLOBAL_HINT
        for cls in record.unrecorded_classes:
            for instance in record.instances[cls]:
                for value in self._find_saved([instance]):
                    yield value, record.find_path(instance) or cls.__name__, _CALLBACK_HINT

    def _search_libraries(self) -> Iterator[tuple[object, str, str]]:
        """Search the threads, the schedulers, and what the scenes have handed to their stack."""
        for thread in threading.enumerate():
            if thread is not self._root.tree.callbacks.thread:
                for value in self._find_saved(vars(thread).values(), enters_libraries=False):
                    yield value, f"the thread {thread.name!r}", _CALLBACK_HINT
        for name, scheduler in get_library_roots():
            for value in self._find_saved([scheduler]) if name not in RANDOM_NAMES else ():
                plan = find_save_plan(type(value), self._packages)
                if plan is None or plan.codec.phase is not Phase.ENGINE:  # it schedules itself
                    yield value, name, _CALLBACK_HINT
        for saved in self._scenes:
            if saved.activation is not None and not overrides_hook(saved.scene, "on_restore"):
                for holder, starts in self._iter_scene_holders(saved.node, saved.activation):
                    yield from ((x, holder, _CALLBACK_HINT) for x in self._find_saved(starts))

    def _iter_scene_holders(
        self, node: StackNode, activation: SceneActivation
    ) -> Iterator[tuple[str, Iterable[object]]]:
        """Yield what the next `on_enter` of a saved scene sets up again, around its new objects."""
        if not activation.fresh_objects:
            return  # its `on_enter` can reach only the loaded objects
        state = node.get_scope_state(activation)
        for resource in state.resources:
            if resource.is_from_entering:
                kind = "a widget" if resource.widget_package else "a resource from own"
                name = type(resource.handle).__name__
                yield f"{kind} of {activation.id} ({name})", [resource.source, resource.handle]
        yield f"a transient timer of {activation.id}", state.transient_calls
        for owner in node.tree.tasks.get_scene_tasks().values():
            frame = getattr(owner.coroutine, "cr_frame", None)
            if owner.activation is activation and owner.is_from_entering and frame is not None:
                names, _, _, variables = getargvalues(frame)
                arguments = [variables.get(name) for name in names]
                if not is_exit_save(self._root):
                    yield f"the task {owner.name}", arguments
                elif any(map(self._holds_state, self._find_saved(arguments))):
                    logger.warning(
                        "after a load, the task %s of %s gets objects that on_enter has made "
                        "again, and not the saved ones; %s",
                        *(owner.name, activation.id, _CALLBACK_HINT),
                    )

    def _find_saved(self, starts: Iterable[object], enters_libraries: bool = True) -> list[Any]:
        """Return the saved objects that `starts` lead to, other than through a scene."""
        found, context = [], self._root.registry.stack.context

        def is_boundary(value: object) -> bool:
            cls = type(value)
            if id(value) in self._saved_ids:
                found.append(value)
                return True
            if is_scene_class(cls) or value is context or id(value) in self._encoder.origins:
                return True
            return not enters_libraries and get_class_plan(cls, self._packages).has_unrecorded_state

        for _ in iter_referents(starts, self._packages, is_boundary):
            pass
        return found

    def _holds_state(self, value: object) -> bool:
        """Return false for a container of nothing but assets, such as a cached list of frames."""
        has_asset = False
        for _, _, part in self._encoder.iter_references([("", value)]):
            plan = find_save_plan(type(part), self._packages)
            if plan is None or plan.codec.is_asset:
                has_asset = True
            elif plan.layout is not None and plan.layout.cls.__module__ in self._packages:
                return True
        return not has_asset or type(value) not in (list, dict)

    def _find_rewired_ids(self) -> set[int]:
        """Return the ids of what the scenes that define `on_restore` hold."""
        scenes = [x.scene for x in self._scenes if overrides_hook(x.scene, "on_restore")]
        starts = [("", value) for scene in scenes for value in vars(scene).values()]
        return {id(part) for _, _, part in self._encoder.iter_references(starts)}


def _has_identity(plan: SavePlan) -> bool:
    """Return whether it matters which of two equal instances the game has."""
    cls = plan.layout and plan.layout.cls
    is_frozen = getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
    return plan.codec.is_mutable and not (plan.codec.is_asset or is_frozen)
