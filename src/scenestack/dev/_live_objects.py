"""The live objects that a reload changes. A search of the heap is half of a reload's time."""

from types import FunctionType, MethodType
from typing import Any
from weakref import ref

from scenestack._core import StackNode
from scenestack._state.graph import GraphRecord
from scenestack.dev._caches import CACHE_CLASSES, select_game_caches
from scenestack.dev._code import is_function_code
from scenestack.dev._heap import find_instances
from scenestack.dev._program import ModuleVersion, Program

_CLASSES = FunctionType, MethodType, GraphRecord, StackNode, *CACHE_CLASSES
_CACHE_DECORATOR_NAMES = frozenset({"cache", "lru_cache", "cached_property"})


class LiveObjects:
    """Searches at most once in a reload, and reuses the functions and caches while it can."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._objects: list[Any] | None = None
        self._definitions: list[ref[Any]] = []
        self._module_count: int | None = None
        """How many modules there were when `_definitions` was found; `None` if it is stale."""

    def find_instances(self, cls: type) -> list[Any]:
        """Return the instances of `cls`, which is one of `_CLASSES`."""
        return [x for x in self._find_objects() if issubclass(type(x), cls)]

    def find_definitions(self, edited: list[ModuleVersion]) -> tuple[list[FunctionType], list[Any]]:
        """Return the game's functions, complete for the modules `edited`, and its caches."""
        program = self._program
        if self._module_count != len(program.versions) or self._may_have_new_definitions(edited):
            functions = self.find_instances(FunctionType)
            functions = [x for x in functions if x.__code__.co_filename in program.paths]
            caches = select_game_caches(self._find_objects(), program.paths)
            self._definitions = list(map(ref, (*functions, *caches)))
            self._module_count = len(program.versions)
        definitions = [x for reference in self._definitions if (x := reference()) is not None]
        return (
            [x for x in definitions if type(x) is FunctionType],
            [x for x in definitions if type(x) is not FunctionType],
        )

    def end_reload(self, keeps_definitions: bool) -> None:
        self._objects = None
        if not keeps_definitions:
            self._module_count = None

    def _find_objects(self) -> list[Any]:
        if self._objects is None:
            self._objects = find_instances(*_CLASSES)
        return self._objects

    def _may_have_new_definitions(self, edited: list[ModuleVersion]) -> bool:
        """Return whether the running game can create a cache, or a function of `edited`."""
        return any(
            is_function_code(code)
            and (
                (version in edited and "<" in name and code.co_name != "<genexpr>")
                or not _CACHE_DECORATOR_NAMES.isdisjoint(code.co_names)
            )
            for version in self._program.versions
            for name, codes in version.code_table.items()
            for code in codes
        )
