"""Which objects of the baselines a save stores by name, and which a load fills in place."""

from collections.abc import Iterable, Mapping
from enum import Enum
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any

from scenestack._state.adapters import MISSING
from scenestack._state.baseline import Baseline, is_code, is_saved_module, module_baseline
from scenestack._state.class_plans import get_class_plan
from scenestack._state.graph_format import Path
from scenestack._state.handles import is_handle_class
from scenestack._state.namespaces import get_transient_names
from scenestack._state.packages import GamePackages
from scenestack._state.save_plans import find_save_plan, is_scene_class
from scenestack._state.symbols import is_game_function

CONTEXT_ROOT = "<context>"

_SETTING_NAMES = ("save_attributes", "transient_attributes", "renamed_attributes")


class GameConstants:
    """The baselines of the modules and of the context, during one save or one load.

    A *variable* is an object of a baseline that belongs to a saved module or a saved context. It is
    saved by value and loaded in place, so whatever else refers to it stays valid.

    Args:
        packages: The game's own packages.
        context_baseline: Its only root is `CONTEXT_ROOT`.
        has_context_state: Whether the snapshot holds the context's state, of either kind.
        fills_context: Whether that state is the context's attributes.
    """

    def __init__(
        self,
        packages: GamePackages,
        context_baseline: Baseline,
        has_context_state: bool,
        fills_context: bool,
    ) -> None:
        self.packages = packages
        self.saved_modules = {x: y for x, y in packages.get_modules().items() if is_saved_module(y)}
        self._context_baseline = context_baseline
        self._state_ids = context_baseline.records if has_context_state else {}
        self._fills_context = fills_context
        self._changes: dict[Baseline, dict[int, bool]] = {}

    # For the encoder

    def select_constants(self, instances: list[Any]) -> Mapping[int, Path]:
        paths: dict[int, Path] = {}
        for baseline in (module_baseline, self._context_baseline):
            paths |= self.select_unchanged(baseline, instances)
        return paths

    def select_unchanged(self, baseline: Baseline, instances: list[Any]) -> dict[int, Path]:
        """Return the path in `baseline` of each of `instances`, of one class, that can be named."""
        if (cls := type(instances[0])) is not object:
            if baseline.records.keys().isdisjoint(map(id, instances)):
                return {}
            instances = [x for x in instances if id(x) in baseline.records and self._can_name(x)]
            changes = self._changes.setdefault(baseline, {})
            baseline.find_changed(instances, self.packages, changes)
            instances = [x for x in instances if not changes[id(x)]]
            if not self._is_service_class(cls):
                instances = [x for x in instances if not self.is_variable(x)]
        paths = {id(x): baseline.index.find_path(x) for x in instances}
        return {key: path for key, path in paths.items() if path is not None}

    def select_origins(self, instances: list[Any]) -> Mapping[int, Path]:
        paths: dict[int, Path | None] = {}
        plan = find_save_plan(type(instances[0]), self.packages)
        if plan is not None and plan.codec.is_mutable and not plan.codec.is_asset:
            context_ids = self._state_ids if self._fills_context else {}
            for baseline, ids in (
                (module_baseline, self._global_variable_ids),
                (self._context_baseline, context_ids),
            ):
                if ids:
                    paths |= {id(x): baseline.index.find_path(x) for x in instances if id(x) in ids}
        return {key: path for key, path in paths.items() if path is not None}

    def is_variable(self, value: object) -> bool:
        return id(value) in self._state_ids or id(value) in self._global_variable_ids

    def get_saved_globals(self, module: ModuleType) -> dict[str, object]:
        """Return the globals of `module` that a save holds."""
        initial = module_baseline.get_globals(module)
        return {
            name: value
            for name, value in vars(module).items()
            if self.is_data_global(module, name)
            and not (initial.get(name, MISSING) is value and self._is_constant_global(module, name))
        }

    def is_data_global(self, module: ModuleType, name: str) -> bool:
        """Return whether a save may hold the global `name`, and a load bind it."""
        if name.startswith("__") or name in _SETTING_NAMES or name in get_transient_names(module):
            return False
        return not self._is_library_object(vars(module).get(name))

    def is_variable_global(self, module: ModuleType, name: str) -> bool:
        """Return whether a save holds the global `name` even if it has not changed."""
        value = module_baseline.get_globals(module).get(name)
        if name.isupper() and (module.__name__, name) in module_baseline.constant_records:
            return False
        return self.is_data_global(module, name) and self._is_data(value)

    # For the decoder

    def find_constant(self, path: Path) -> object:
        value = self._resolve_path(path)
        return value if value is not MISSING and self.can_refer_to(value) else MISSING

    def find_origin(self, path: Path) -> object:
        value = self._resolve_path(path)
        is_in_context = self._fills_context and id(value) in self._state_ids
        return value if is_in_context or id(value) in self._saved_module_ids else MISSING

    def can_refer_to(self, value: object) -> bool:
        """Return whether a file may name `value`. A library's callable could run anything."""
        if isinstance(value, FunctionType):
            return is_game_function(value, self.packages)
        if issubclass(type(value), ModuleType | type):
            return False
        if is_code(value):
            return is_game_function(getattr(value, "__wrapped__", None), self.packages)
        cls = type(value)
        return (
            not callable(value)
            or cls.__module__ in self.packages
            or is_handle_class(cls, self.packages)
        )

    def _resolve_path(self, path: Path) -> object:
        if path and path[0] == CONTEXT_ROOT:
            return self._context_baseline.index.resolve_path(path)
        is_game_module = bool(path) and path[0] in self.packages.get_modules()
        return module_baseline.index.resolve_path(path) if is_game_module else MISSING

    # The rules

    def _can_name(self, value: Any) -> bool:
        """Return whether the identity of `value` matters, and its path is its best name."""
        if not self.can_refer_to(value) or isinstance(value, Enum):
            return False
        if isinstance(value, FunctionType):
            return "<" in value.__qualname__
        plan = find_save_plan(type(value), self.packages)
        if plan is None or plan.codec.is_mutable or plan.codec.is_asset:
            return True
        return type(value).__module__ in self.packages

    def _is_service_class(self, cls: type) -> bool:
        """Return whether instances hold no state of the game, even in a saved module or context."""
        if (plan := find_save_plan(cls, self.packages)) is not None:
            return plan.codec.is_asset or not plan.codec.is_mutable
        has_state = get_class_plan(cls, self.packages).has_unrecorded_state
        return not has_state or is_handle_class(cls, self.packages)

    def _is_library_object(self, value: object) -> bool:
        cls = type(value)
        is_own = (
            f"{cls.__module__}.".startswith("scenestack.") and cls.__module__ not in self.packages
        )
        return is_own or issubclass(cls, ModuleType) or cls.__name__ == "lazy_import"

    def _is_data(self, value: object) -> bool:
        cls = type(value)
        if is_code(value) or is_scene_class(cls) or cls is object or not self.can_refer_to(value):
            return False
        plan = find_save_plan(cls, self.packages)
        return not plan.codec.is_asset if plan else not self._is_service_class(cls)

    def _is_constant_global(self, module: ModuleType, name: str) -> bool:
        """Return whether the global `name`, which has its first binding, need not be saved."""
        if self.is_variable_global(module, name):
            return False
        value = vars(module)[name]
        if is_scene_class(type(value)) or not self.can_refer_to(value):  # such as `random.choice`
            return True
        if id(value) not in module_baseline.records:
            return True
        changes = self._changes.setdefault(module_baseline, {})
        module_baseline.find_changed([value], self.packages, changes)
        return not changes[id(value)]

    @cached_property
    def _global_variable_ids(self) -> set[int]:
        """The ids of what the saved globals led to in the baseline, or lead to directly now."""
        starts: list[object] = []
        for module in self.saved_modules.values():
            initial = module_baseline.get_globals(module)
            for name, value in self.get_saved_globals(module).items():
                starts += (value, initial.get(name))
        return module_baseline.find_data_ids(starts)

    @cached_property
    def _saved_module_ids(self) -> set[int]:
        namespaces: Iterable[dict[str, object]]
        namespaces = map(module_baseline.get_globals, self.saved_modules.values())
        return module_baseline.find_data_ids(x for names in namespaces for x in names.values())
