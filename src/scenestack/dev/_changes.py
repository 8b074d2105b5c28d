"""What a reload has changed so far, and whether a statement or a function depends on that."""

import sys
from collections.abc import Iterable, Iterator
from importlib.util import resolve_name
from types import CodeType, ModuleType
from typing import Any

from scenestack.dev._code import (
    FunctionKey,
    NameChain,
    find_global_reads,
    get_function_key,
    is_function_code,
)
from scenestack.dev._outline import Statement
from scenestack.dev._program import ModuleVersion


class ChangeSet:
    """`versions` has the new version of every module."""

    def __init__(self, versions: list[ModuleVersion]) -> None:
        self.versions = versions
        self.functions: set[FunctionKey] = set()
        """Edited functions. A changed asset is its path with an empty name."""
        self._owners: dict[str, list[object]] = {}
        """For each changed variable's name, its modules and classes."""
        self._held_images: dict[tuple[int, str], set[FunctionKey]] = {}
        self._versions_by_path = {version.path: version for version in versions}

    def add_variable(self, owner: object, name: str) -> None:
        self._owners.setdefault(name, []).append(owner)

    def add_image_holder(self, owner: object, name: str, path: str) -> None:
        """Add a variable whose image was changed in place, so that it need not be loaded again."""
        self.add_variable(owner, name)
        self._held_images.setdefault((id(owner), name), set()).add((path, ""))

    def has_variable(self, owner: object, name: str) -> bool:
        owners = owner.__mro__ if isinstance(owner, type) else (owner,)
        return any(x is y for x in self._owners.get(name, ()) for y in owners)

    def affects_statement(self, statement: Statement, module: ModuleType) -> bool:
        held_images = (self._held_images.get((id(module), x), ()) for x in statement.bound_names)
        return (
            self.affects_reads(statement.reads, module)
            or self.affects_calls(statement.traced_calls.difference(*held_images))
            or any(self._affects_import(*x) for x in iter_imports(statement, module))
        )

    def affects_reads(self, chains: Iterable[NameChain], module: ModuleType) -> bool:
        return any(
            self.has_variable(owner, name)
            for chain in chains
            if not self._owners.keys().isdisjoint(chain)
            for owner, name in _resolve_chain(chain, module)
        )

    def affects_calls(self, keys: set[FunctionKey]) -> bool:
        return not keys.isdisjoint(self.functions) or any(
            self._affects_code(code, version.module)
            for path, name in keys
            if (version := self._versions_by_path.get(path))
            for code in version.code_table.get(name, ())
        )

    def find_affected_code(self) -> list[CodeType]:
        """Return the functions that were edited, and then those that read a changed variable."""
        affected = [
            code
            for version in self.versions
            for codes in version.code_table.values()
            for code in codes
            if get_function_key(code) in self.functions or self._affects_code(code, version.module)
            if is_function_code(code)
        ]
        return sorted(affected, key=lambda code: get_function_key(code) not in self.functions)

    def _affects_code(self, code: CodeType, module: ModuleType) -> bool:
        if not (names := self._owners.keys() & code.co_names) or not is_function_code(code):
            return False
        # A class attribute is usually read through `self`, which cannot be resolved.
        is_class_attribute = any(isinstance(x, type) for name in names for x in self._owners[name])
        return is_class_attribute or self.affects_reads(find_global_reads(code), module)

    def _affects_import(self, module_name: str, name: str) -> bool:
        names = self._owners if name == "*" else (name,)
        return any(self.has_variable(sys.modules.get(module_name), x) for x in names)


def iter_imports(statement: Statement, module: ModuleType) -> Iterator[tuple[str, str]]:
    """Yield `statement.imports` with absolute module names."""
    for module_name, name in statement.imports:
        try:
            yield resolve_name(module_name, module.__package__), name
        except ImportError:  # the statement raises it too, if it runs
            continue


def _resolve_chain(chain: NameChain, module: ModuleType) -> Iterator[tuple[object, str]]:
    """Yield each name of `chain` after its module or class. No game code runs."""
    owner: Any = module
    for name in chain:
        if not issubclass(type(owner), ModuleType | type):
            return
        yield owner, name
        owner = vars(owner).get(name)
