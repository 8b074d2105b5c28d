"""Applying the saved versions of the game's modules atomically."""

import ast
import dataclasses
import gc
import importlib
import linecache
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from scenestack._collector import pause_garbage_collector
from scenestack._core import REMOVED_CLASSES, SceneBase, StackNode, iter_subclasses
from scenestack._state.adapters import are_identical
from scenestack._state.baseline import module_baseline
from scenestack._state.graph import GraphRecord
from scenestack.dev._caches import (
    clear_game_caches,
    clear_library_caches,
)
from scenestack.dev._changes import ChangeSet
from scenestack.dev._code import get_behavior, get_function_key, get_location, pair_code
from scenestack.dev._functions import replace_code
from scenestack.dev._heap import find_instances
from scenestack.dev._instances import add_new_attributes, add_new_fields
from scenestack.dev._journal import Journal
from scenestack.dev._live_objects import LiveObjects
from scenestack.dev._module_update import ModuleUpdate, Transaction, iter_imported_names
from scenestack.dev._program import ModuleVersion, Program, compile_version

_MAX_HOLDER_DEPTH = 4

type _Compiled = tuple[ModuleVersion, list[ast.stmt]]


class ReloadResult(NamedTuple):
    paths: list[str]
    """The files whose contents had changed."""
    unapplied_edits: list[str]
    """A sentence for each edit that only a restart of the program can apply."""
    has_patched_images: bool = False


class Reloader:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._pending_paths: set[str] = set()
        """Saved, and not yet applied. After a failure, the next reload tries them again."""
        self._compiled: dict[ModuleVersion, _Compiled] = {}
        self._live_objects = LiveObjects(program)

    def reload_files(
        self, paths: Collection[str], patched_images: Mapping[str, list[object]]
    ) -> ReloadResult:
        """Apply the source files among `paths`, and rerun the statements that read the others.

        Args:
            paths: The files that were saved.
            patched_images: By path, those that were changed in place.

        Raises:
            BaseException: What compiling or running the new code raised. The old code stays.
        """
        self._pending_paths.update(paths)
        importlib.invalidate_caches()
        linecache.checkcache()
        with pause_garbage_collector():
            result = self._apply_versions(patched_images)
            # The duplicate of a merged class is garbage, but `__subclasses__()` still lists it.
            gc.collect(0)
        self._pending_paths.clear()
        return result

    def compile_files(self, paths: Collection[str]) -> None:
        """Prepare for `reload_files`, which raises any error. Nothing changes."""
        with pause_garbage_collector(), suppress(Exception):
            for old in self._program.versions:
                if old.path in paths:
                    self._compile_version(old)

    def _compile_version(self, old: ModuleVersion) -> None:
        try:
            source = Path(old.path).read_bytes()
        except FileNotFoundError:  # renamed or deleted since it was saved
            source = old.source
        if source == old.source:
            self._compiled.pop(old, None)
        elif old not in self._compiled or self._compiled[old][0].source != source:
            self._compiled[old] = compile_version(old.module, old.path, source)

    def _apply_versions(self, patched_images: Mapping[str, list[object]]) -> ReloadResult:
        for old in self._program.versions:
            if old.path in self._pending_paths:
                self._compile_version(old)
        compiled = {old: x for old, x in self._compiled.items() if old.path in self._pending_paths}
        self._compiled = {}
        asset_paths = self._pending_paths - self._program.paths
        if not compiled and not asset_paths:
            return ReloadResult([], [])
        reload = _Reload(self._program, self._live_objects, compiled, asset_paths)
        try:
            return reload.apply(patched_images)
        finally:
            self._live_objects.end_reload(keeps_definitions=not reload.has_written)


class _Reload:
    """One attempt. `compiled` has the new version of each edited module, by its old version."""

    def __init__(
        self,
        program: Program,
        live_objects: LiveObjects,
        compiled: Mapping[ModuleVersion, _Compiled],
        asset_paths: set[str],
    ) -> None:
        self._program = program
        self._live_objects = live_objects
        self._old_versions: dict[ModuleVersion, ModuleVersion] = {}
        """By new version."""
        self._edited_nodes = dict(compiled.values())
        for old in program.versions:
            new = compiled[old][0] if old in compiled else dataclasses.replace(old)
            new.baselines, new.deleted_values = dict(old.baselines), dict(old.deleted_values)
            self._old_versions[new] = old
        self._paths = sorted(asset_paths.union(old.path for old in compiled))
        self._changes = ChangeSet(list(self._old_versions))
        self._changes.functions.update((path, "") for path in asset_paths)
        self._transaction = Transaction(program, self._changes)

    @property
    def has_written(self) -> bool:
        """Whether anything but the bodies of functions has changed."""
        return bool(self._transaction.journal.redo_steps)

    def apply(self, patched_images: Mapping[str, list[object]]) -> ReloadResult:
        changes, transaction, live_objects = self._changes, self._transaction, self._live_objects
        old_versions = [self._old_versions[new] for new in self._edited_nodes]
        functions, caches = live_objects.find_definitions(old_versions)
        scene_classes = set(iter_subclasses(SceneBase))
        for path, images in patched_images.items():
            _add_holders(changes, path, images)
        try:
            self._update_modules(functions, caches)
        except BaseException:
            transaction.journal.roll_back()
            self._program.forget_new_modules(list(self._old_versions.values()))
            REMOVED_CLASSES.update(set(iter_subclasses(SceneBase)) - scene_classes)
            raise
        finally:
            affected_code = changes.find_affected_code()
            clear_game_caches(caches, affected_code, changes.versions)

        successors = {old: new for new, old in self._old_versions.items()}
        self._program.versions = [successors.get(x, x) for x in self._program.versions]
        if self.has_written:
            for record in live_objects.find_instances(GraphRecord):
                record.add_overrides(transaction.journal.redo_steps)
            REMOVED_CLASSES.update(transaction.removed_classes + transaction.duplicate_classes)
            REMOVED_CLASSES.difference_update(transaction.merged_classes)
            clear_library_caches(live_objects.find_instances(StackNode))
        for owner, keys in transaction.journal.get_written_keys():
            module_baseline.record_edit(owner, keys)
        for image in chain.from_iterable(patched_images.values()):
            module_baseline.record_edit(image, None)
        if not all(map(patched_images.get, self._paths)):  # Those images have changed already.
            self._program.tracer.expect_calls(affected_code)
        return ReloadResult(
            self._paths, [*transaction.unapplied_edits, *self._iter_stale_objects()]
        )

    def _iter_stale_objects(self) -> Iterator[str]:
        for cls in self._transaction.removed_classes:
            if find_instances(cls):
                yield f"Existing {cls.__qualname__} objects keep their old class."
        deleted_keys = {
            (new.path, name)
            for new in self._edited_nodes
            for name in self._old_versions[new].code_table.keys() - new.code_table.keys()
        }
        methods = self._live_objects.find_instances(MethodType) if deleted_keys else []
        functions = (x.__func__ for x in methods if type(x.__func__) is FunctionType)
        for _, name in sorted({get_function_key(x.__code__) for x in functions} & deleted_keys):
            yield f"{name} was deleted, but a stored callback still calls it."

    def _update_modules(self, functions: list[FunctionType], caches: list[Any]) -> None:
        changes, transaction, journal = self._changes, self._transaction, self._transaction.journal
        for new in self._edited_nodes:
            _replace_bodies(self._old_versions[new], new, functions, changes, journal)
        containers = _copy_containers(changes.versions)
        try:
            for new in _sort_by_imports(changes.versions):
                old, nodes = self._old_versions[new], self._edited_nodes.get(new)
                ModuleUpdate(transaction, old, new, nodes, caches).apply()
        finally:
            _add_side_effects(containers, journal)
        for new in self._edited_nodes:
            add_new_attributes(self._old_versions[new], new, journal)
        for cls in transaction.merged_classes:
            add_new_fields(cls, journal)


def _replace_bodies(
    old: ModuleVersion,
    new: ModuleVersion,
    functions: list[FunctionType],
    changes: ChangeSet,
    journal: Journal,
) -> None:
    """Give each live function of the module its new code, if only for the new line numbers."""
    successors: dict[object, CodeType] = {}
    for name, codes in new.code_table.items():
        for old_code, code in pair_code(old.code_table.get(name, []), codes):
            successors[get_location(old_code)] = code
        previous = list(map(get_behavior, old.code_table.get(name, ())))
        if previous != list(map(get_behavior, codes)):
            changes.functions.add(get_function_key(codes[0]))
    for function in functions:
        if function.__globals__ is vars(old.module) and function.__code__.co_filename == old.path:
            successor = successors.get(get_location(function.__code__))
            if successor is not None:
                replace_code(function, successor, journal)


def _sort_by_imports(versions: list[ModuleVersion]) -> list[ModuleVersion]:
    """Return `versions` with each module after those that it imports, except in a cycle."""
    unvisited = {version.module.__name__: version for version in versions}
    ordered: list[ModuleVersion] = []

    def visit_module(name: str) -> None:
        if (version := unvisited.pop(name, None)) is not None:
            for imported_name in iter_imported_names(version):
                visit_module(imported_name)
            ordered.append(version)

    # From the main module down, as the imports ran, so that a cycle is entered where it was.
    for version in reversed(versions):
        visit_module(version.module.__name__)
    return ordered


def _iter_variables(versions: list[ModuleVersion]) -> Iterator[tuple[object, str, Any]]:
    """Yield the owner, name and value of each global and each attribute of a top-level class."""
    for version in versions:
        owners: list[Any] = [version.module]
        for owner in owners:
            for name, value in list(vars(owner).items()):
                if not name.startswith("__"):
                    yield owner, name, value
                is_class = owner is version.module and issubclass(type(value), type)
                if is_class and value.__module__ == version.module.__name__:
                    owners.append(value)


def _copy_containers(versions: list[ModuleVersion]) -> list[tuple[Any, Any]]:
    """Copy the registries that a statement may add to, as through a decorator."""
    values = {id(x): x for _, _, x in _iter_variables(versions) if type(x) in (dict, list, set)}
    return [(value, value.copy()) for value in values.values()]


def _add_side_effects(containers: list[tuple[Any, Any]], journal: Journal) -> None:
    for container, previous in containers:
        if isinstance(container, dict) or not are_identical(container, previous):
            journal.add_side_effects(container, previous)


def _add_holders(changes: ChangeSet, path: str, images: list[object]) -> None:
    """Count as changed each variable that is one of `images`, or a container of one."""
    ids = set(map(id, images))
    for owner, name, value in _iter_variables(changes.versions) if ids else ():
        parts = [value]
        for _ in range(_MAX_HOLDER_DEPTH):
            if not ids.isdisjoint(map(id, parts)):
                changes.add_image_holder(owner, name, path)
            parts = gc.get_referents(*(x for x in parts if type(x) in (dict, list, tuple)))
