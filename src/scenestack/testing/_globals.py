"""The game's module globals and class attributes, which all stacks in a process share."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from types import FunctionType, ModuleType

from scenestack._core import Scene
from scenestack._state.adapters import Edge, are_identical
from scenestack._state.graph import GraphRecord
from scenestack._state.packages import get_game_packages, get_package_name


class GameGlobals:
    """The initial state of the game's modules that `make_stack` depends on.

    Create it before the first call of `make_stack`, and call `add_classes` after that call.
    Unrelated modules, such as those of other tests, are left out.
    """

    def __init__(self, make_stack: object) -> None:
        self.packages = get_game_packages(_find_scene_classes())
        self.modules: dict[str, ModuleType] = {}
        self._classes: set[type] = set()
        self._initial_records: list[GraphRecord] = []
        self._initial_objects: list[Edge] = []
        self._initial_class_values: dict[type, list[object]] = {}
        self._record_initial(self._add_modules([make_stack]))

    def add_classes(self, classes: Iterable[type]) -> None:
        """Include `classes` and their modules, which `make_stack` may have imported or defined."""
        new_classes = [cls for cls in classes if cls not in self._classes]
        if new_classes:
            self._classes.update(new_classes)
            self.packages = get_game_packages(_find_scene_classes())
            self._record_initial([*self._add_modules(new_classes), *new_classes])

    def reset(self) -> None:
        """Give the globals their initial state, as in a new process."""
        for record in reversed(self._initial_records):
            record.restore()

    def record(self) -> Callable[[], None]:
        """Record each object that `reset` would change. Return a function that restores them."""
        # Classes are slow to record and rarely change, so a fork would spend most time on them.
        unchanged_classes = self._find_unchanged_classes()
        record = GraphRecord(self._initial_objects, self.packages, unchanged_classes)

        def restore() -> None:
            if self._find_unchanged_classes() != unchanged_classes:
                self.reset()
            record.restore()

        return restore

    @contextmanager
    def preserve(self) -> Iterator[None]:
        """Undo the changes that a block makes to the globals."""
        restore = self.record()
        try:
            yield
        finally:
            restore()

    def _find_unchanged_classes(self) -> list[type]:
        initial_values = self._initial_class_values.items()
        return [cls for cls, values in initial_values if are_identical(vars(cls).values(), values)]

    def _record_initial(self, roots: Collection[object]) -> None:
        known_objects = [value for _, value in self._initial_objects]
        record = GraphRecord([("", root) for root in roots], self.packages, known_objects)
        self._initial_records.append(record)
        for value in chain.from_iterable(record.instances.values()):
            self._initial_objects.append(("", value))
            if issubclass(type(value), type):
                self._initial_class_values[value] = list(vars(value).values())

    def _add_modules(self, definitions: Iterable[object]) -> list[ModuleType]:
        """Add the packages of `definitions` and of their imports, and return the new modules."""
        game_modules, known_count = self.packages.get_modules(), len(self.modules)
        pending = [getattr(definition, "__module__", None) for definition in definitions]
        while pending:
            module_name = pending.pop()
            if module_name not in game_modules or module_name in self.modules:
                continue
            module = self.modules[module_name] = game_modules[module_name]
            package_name = get_package_name(module_name)
            pending += (name for name in game_modules if name.startswith(f"{package_name}."))
            pending += map(_get_module_name, list(vars(module).values()))
        return list(self.modules.values())[known_count:]


def _get_module_name(value: object) -> str:
    """Return the name of `value` if it is a module, or else of the module that defines it."""
    if issubclass(type(value), ModuleType):
        return str(vars(value).get("__name__"))
    is_definition = issubclass(type(value), type | FunctionType)
    return str((value if is_definition else type(value)).__module__)


def _find_scene_classes() -> Collection[type]:
    """Return one subclass of `Scene` from each module that defines any."""
    classes: list[type] = [Scene]
    for cls in classes:
        classes += cls.__subclasses__()
    return {cls.__module__: cls for cls in classes}.values()
