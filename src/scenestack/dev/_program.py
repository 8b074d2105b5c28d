"""The game's modules: importing them, and remembering the source that each one ran."""

import ast
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from scenestack.dev._code import CodeTable, create_code_table
from scenestack.dev._definitions import get_member_key
from scenestack.dev._outline import Statement, create_outline, get_statement_nodes
from scenestack.dev._tracer import CallTracer, LineCalls
from scenestack.dev._values import ValueMerger
from scenestack.dev._watcher import FileWatcher

_OWN_DIRECTORY = Path(__file__).resolve().parent.parent
_PACKAGE_DIRECTORY_NAMES = ("site-packages", "dist-packages")


@dataclass(eq=False)
class ModuleVersion:
    """A module, and one version of its source."""

    module: ModuleType
    path: str
    source: bytes
    code: CodeType
    code_table: CodeTable
    statements: list[Statement]
    running_index: int | None = None
    """The statement that runs the game. It and those after it cannot be run by a reload."""
    baselines: dict[str, object] = field(default_factory=dict)
    """For each global and class attribute, by qualified name."""
    deleted_values: dict[str, object] = field(default_factory=dict)
    """Globals that an edit deleted. A later edit that brings one back finds it again."""


def compile_version(
    module: ModuleType, path: str, source: bytes
) -> tuple[ModuleVersion, list[ast.stmt]]:
    """Return a version that has not run, and the syntax tree of each of its statements."""
    tree = ast.parse(source, path)
    code = compile(tree, path, "exec", dont_inherit=True)
    code_table, nodes = create_code_table(code), get_statement_nodes(tree, module.__name__)
    outline = create_outline(nodes, code_table)
    return ModuleVersion(module, path, source, code, code_table, outline), nodes


class Program:
    """A meta path finder for the modules outside the standard library and site-packages."""

    def __init__(self) -> None:
        self.versions: list[ModuleVersion] = []
        """The running version of each module, in the order in which their imports finished."""
        self.paths: set[str] = set()
        """The game's source files, including those whose import failed."""
        self.watcher = FileWatcher()
        self.tracer = CallTracer(self.paths.__contains__)
        self.values = ValueMerger(self.paths.__contains__)
        self._import_callbacks: dict[str, Callable[[ModuleType], None]] = {}
        self._running_versions: list[ModuleVersion] = []
        self._library_directories = {_OWN_DIRECTORY, Path(sysconfig.get_path("stdlib")).resolve()}
        sys.meta_path.insert(0, self)

    def close(self) -> None:
        sys.meta_path.remove(self)
        self.tracer.close()

    def is_game_path(self, path: str) -> bool:
        return not any(
            directory in self._library_directories or directory.name in _PACKAGE_DIRECTORY_NAMES
            for directory in Path(path).resolve().parents
        )

    def is_read_by_import(self, path: str) -> bool:
        """Return whether a top-level statement that a reload can run again reads `path`."""
        statements = (x for v in self.versions for x in v.statements)
        return any((path, "") in statement.traced_calls for statement in statements)

    def call_after_import(self, name: str, callback: Callable[[ModuleType], None]) -> None:
        """Call `callback` with the library's module `name`, as soon as that is imported."""
        self._import_callbacks[name] = callback
        if name in sys.modules:
            callback(sys.modules[name])

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (x.find_spec(name, path, target) for x in finders)), None)
        if spec is not None and spec.origin and type(spec.loader) is SourceFileLoader:
            if name in self._import_callbacks:
                spec.loader = _Loader(name, spec.origin, self._execute_library)
            elif self.is_game_path(spec.origin):
                spec.loader = _Loader(name, spec.origin, self.execute_module)
        return spec

    def execute_module(self, module: ModuleType, path: str) -> None:
        """Run the file `path` in `module`. Cached bytecode is not used: it may be a second old."""
        self.paths.add(path)
        self.watcher.add_path(path)
        version, _ = compile_version(module, path, Path(path).read_bytes())
        self._running_versions.append(version)
        try:
            with self.tracer.trace_module(version.code) as calls:
                exec(version.code, vars(module))
            if version in self._running_versions:
                self._add_version(version, calls)
        finally:
            if version in self._running_versions:
                self._running_versions.remove(version)

    def forget_new_modules(self, old_versions: list[ModuleVersion]) -> None:
        """Undo the imports of the modules that `old_versions` lacks, so that they run again."""
        for module in {x.module for x in self.versions} - {x.module for x in old_versions}:
            sys.modules.pop(module.__name__, None)
            parent_name, _, name = module.__name__.rpartition(".")
            getattr(sys.modules.get(parent_name), "__dict__", {}).pop(name, None)
        self.versions = old_versions

    def watch_missing_module(self, name: str) -> None:
        """Watch the files whose creation would let the module `name` be imported."""
        parent_name, _, base_name = name.rpartition(".")
        for directory in getattr(sys.modules.get(parent_name), "__path__", sys.path[:1]):
            for file_name in (f"{base_name}.py", os.path.join(base_name, "__init__.py")):
                self.paths.add(path := os.path.abspath(os.path.join(directory, file_name)))
                self.watcher.add_path(path)

    def finish_startup(self) -> None:
        """Register the modules that will not finish, since one of their lines runs the game."""
        traces = self.tracer.stop_traces()
        while self._running_versions:
            version = self._running_versions.pop()
            line, calls = traces[version.path]
            indexes = [x.index for x in version.statements if line < x.lines.stop]
            version.running_index = min(indexes, default=len(version.statements))
            self._add_version(version, calls)

    def _execute_library(self, module: ModuleType, path: str) -> None:
        SourceFileLoader(module.__name__, path).exec_module(module)
        self._import_callbacks[module.__name__](module)

    def _add_version(self, version: ModuleVersion, calls: LineCalls) -> None:
        for statement in version.statements[: version.running_index]:
            statement.traced_calls.update(*filter(None, map(calls.get, statement.lines)))
        for name, value in list(vars(version.module).items()):
            if not name.startswith("__"):
                self.add_baselines(version, name, value)
        self.versions = [x for x in self.versions if x.module is not version.module] + [version]

    def add_baselines(self, version: ModuleVersion, name: str, value: object) -> None:
        """Record the global `name` and, if the module defines it as a class, its attributes."""
        for key, part in _iter_variables(version.module.__name__, name, value):
            version.baselines[key] = self.values.create_baseline(part)


def _iter_variables(module_name: str, key: str, value: Any) -> Iterator[tuple[str, object]]:
    yield key, value
    if issubclass(type(value), type) and (value.__module__, value.__qualname__) == (
        module_name,
        key,
    ):
        for name, member in list(vars(value).items()):
            if not name.startswith("__"):
                yield from _iter_variables(module_name, get_member_key(value, name), member)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, execute: Callable[[ModuleType, str], None]) -> None:
        super().__init__(name, path)
        self._execute = execute

    def exec_module(self, module: ModuleType) -> None:
        self._execute(module, self.path)
