"""Which modules are the game's own."""

import site
import sys
import sysconfig
from collections.abc import Collection, Iterable
from functools import cache, lru_cache
from pathlib import Path
from types import ModuleType

_DEMO_PACKAGE = "scenestack.demo"


class GamePackages:
    """The game's own packages, which `get_game_packages` describes."""

    def __init__(self, names: frozenset[str], *, includes_local_modules: bool = True) -> None:
        self._names = names
        self._includes_local_modules = includes_local_modules
        self._directories = {
            location.parent
            for name in names - {_DEMO_PACKAGE}
            for location in _find_local_locations(name)
        }
        self._membership: dict[object, bool] = {}
        self._scanned_modules: list[ModuleType] = []
        self._modules: dict[str, ModuleType] = {}

    def __contains__(self, module_name: object) -> bool:
        if (is_member := self._membership.get(module_name)) is None:
            is_member = isinstance(module_name, str) and self._is_game_package(
                get_package_name(module_name)
            )
            self._membership[module_name] = is_member
        return is_member

    def get_modules(self) -> dict[str, ModuleType]:
        """Return the game's modules that have been imported, by name."""
        if (loaded_modules := list(sys.modules.values())) != self._scanned_modules:
            self._scanned_modules = loaded_modules
            self._membership.clear()
            self._modules = {
                name: module
                for name, module in sys.modules.copy().items()
                if name in self and isinstance(module, ModuleType)
            }
        return self._modules

    def _is_game_package(self, name: str) -> bool:
        if name in self._names:
            return True
        if not self._includes_local_modules or name in ("scenestack", "pytest_scenestack"):
            return False
        return any(
            location.suffix == ".py" or location.parent in self._directories
            for location in _find_local_locations(name)
        )


def get_game_packages(
    scene_classes: Collection[type], context_classes: Iterable[type] = ()
) -> GamePackages:
    """Return the packages of a game with `scene_classes` and `context_classes`.

    They are the top-level packages of `scene_classes`. Outside the standard library and
    site-packages, they also include those of `context_classes` and of all base classes, the other
    packages in the same directories, and every single-file top-level module.
    """
    names = {get_package_name(str(cls.__module__)) for cls in scene_classes}
    names = {name for name in names if name not in sys.stdlib_module_names} - {"scenestack"}
    local_names = map(_find_local_package_names, (*scene_classes, *context_classes))
    return _create_game_packages(frozenset(names.union(*local_names)))


def get_package_name(module_name: str) -> str:
    """Return the top-level package of a module. The demo counts as a package of its own."""
    if f"{module_name}.".startswith(f"{_DEMO_PACKAGE}."):
        return _DEMO_PACKAGE
    return module_name.partition(".")[0]


_create_game_packages = lru_cache(maxsize=16)(GamePackages)


@lru_cache(maxsize=1024)
def _find_local_package_names(cls: type) -> frozenset[str]:
    names = {get_package_name(str(base.__module__)) for base in cls.__mro__} - {"scenestack"}
    return frozenset(filter(_find_local_locations, names))


def _find_local_locations(name: str) -> list[Path]:
    """Return the file or the directories of the imported top-level module `name`.

    Those in the standard library and in site-packages are left out.
    """
    namespace = getattr(sys.modules.get(name), "__dict__", {})
    return _select_local_paths(tuple(namespace.get("__path__") or [namespace.get("__file__")]))


@lru_cache(maxsize=1024)
def _select_local_paths(paths: tuple[object, ...]) -> list[Path]:
    resolved_paths = [Path(path).resolve() for path in paths if isinstance(path, str)]
    return [
        path
        for path in resolved_paths
        if "site-packages" not in path.parts and _get_library_directories().isdisjoint(path.parents)
    ]


@cache
def _get_library_directories() -> frozenset[Path]:
    paths = sysconfig.get_paths()
    directories = [paths[key] for key in ("stdlib", "platstdlib", "purelib", "platlib", "scripts")]
    # On Windows this list includes the prefix itself, which may be the game's directory.
    directories += [path for path in site.getsitepackages() if path.endswith("-packages")]
    # The standard library may be a zip file, as in Pyodide.
    directories.append(str(Path(sysconfig.__file__).parent.parent))
    return frozenset(Path(directory).resolve() for directory in directories)


NO_PACKAGES = GamePackages(frozenset(), includes_local_modules=False)
"""Contains no module, so that only the classes in the table of types are recorded."""
