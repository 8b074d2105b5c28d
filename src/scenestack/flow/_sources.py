"""Discovery and parsing of a program's source files."""

import ast
import importlib.machinery
import importlib.util
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from scenestack.flow._model import Location, Problem

_SKIPPED_DIRECTORIES = {"__pycache__", "node_modules", "site-packages"}


class TargetError(Exception):
    """A target does not exist, cannot be parsed, or contains no scene."""


def iter_source_files(targets: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    """Yield the Python files of `targets`, each a file, a directory or a module name."""
    for target in targets:
        path = Path(target) if os.path.exists(target) else _locate_module(os.fspath(target))
        if path is None:
            raise TargetError(f"{target}: no such file, directory or module")
        if not path.is_dir():
            yield path.resolve()
            continue
        for directory, children, names in os.walk(path.resolve(), onerror=_raise_target_error):
            children[:] = sorted(n for n in children if not _should_skip(Path(directory, n)))
            for name in sorted(names):
                if name.endswith((".py", ".pyw")) and not name.startswith("."):
                    yield Path(directory, name)


def parse_file(path: Path) -> ast.Module | Problem:
    """Return the syntax tree of `path`, or the problem that prevents parsing it."""
    line = 1
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(path.read_bytes())
    except OSError as error:
        message = f"cannot read this file: {error.strerror}"
    except SyntaxError as error:
        line, message = error.lineno or 1, f"syntax error: {error.msg}"
    except (ValueError, RecursionError, MemoryError) as error:
        message = f"Python cannot parse this file: {error!r}"
    return Problem(Location(format_path(path), line), "error", message)


def extract_words(path: Path) -> set[str]:
    """Return the identifiers and quoted strings in `path`, a file that does not parse."""
    try:
        text = path.read_text("utf-8", "replace")
    except OSError:
        return set()
    return {*re.findall(r"\w+", text), *re.findall(r"""["'](.*?)["']""", text)}


def format_path(path: Path) -> str:
    """Return `path` as text, relative to the working directory if it is inside it."""
    return str(path).removeprefix(os.path.join(os.getcwd(), ""))


def get_import_roots(directory: Path, common_directory: Path) -> list[Path]:
    """Return the directories to search for an absolute import made in `directory`.

    `common_directory` is the deepest directory that contains every target.
    """
    package_root = directory
    while (package_root / "__init__.py").exists() and package_root != package_root.parent:
        package_root = package_root.parent
    parents = [d for d in (directory, *directory.parents) if d.is_relative_to(common_directory)]
    return list(dict.fromkeys([package_root, *parents]))


def list_directory(directory: Path) -> frozenset[str]:
    """Return the names in `directory`, or none if it cannot be listed."""
    try:
        return frozenset(os.listdir(directory))
    except OSError:
        return frozenset()


def find_module(
    directory: Path, dotted: str, list_names: Callable[[Path], frozenset[str]] = list_directory
) -> Path | None:
    """Return the file of the module `dotted` under `directory`, or a namespace package's directory.

    As in Python's import system, a name must match the listing that `list_names` returns, even if
    the file system ignores case.
    """
    *packages, name = dotted.split(".")
    for package in packages:
        if package not in list_names(directory):
            return None
        directory /= package
    is_listed = not name or name in list_names(directory)
    package_contents = list_names(directory / name) if is_listed else frozenset()
    if "__init__.py" in package_contents:
        return directory / name / "__init__.py"
    if f"{name}.py" in list_names(directory):
        return directory / f"{name}.py"
    return directory / name if package_contents else None


def _locate_module(name: str) -> Path | None:
    """Return the path of the module `name`, or None, without importing its parent packages."""
    top_name, _, submodule_name = name.partition(".")
    if not all(part.isidentifier() for part in name.split(".")):
        return None
    try:
        spec = importlib.machinery.PathFinder.find_spec(top_name, [os.getcwd()])
        spec = spec or importlib.util.find_spec(top_name)
    except ValueError:
        return None
    if spec is None:
        return None
    if spec.submodule_search_locations is None:
        is_file = spec.has_location and not submodule_name
        return Path(spec.origin) if spec.origin and is_file else None
    for directory in spec.submodule_search_locations:
        if (path := find_module(Path(directory), submodule_name)) is not None:
            return path.parent if path.name == "__init__.py" else path
    return None


def _should_skip(directory: Path) -> bool:
    """Return whether `directory` is hidden, a cache, or holds installed packages."""
    if directory.name.startswith(".") or directory.name in _SKIPPED_DIRECTORIES:
        return True
    return (directory / "pyvenv.cfg").exists() or (directory / "conda-meta").exists()


def _raise_target_error(error: OSError) -> None:
    raise TargetError(f"{error.filename}: {error.strerror}")
