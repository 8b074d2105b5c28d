"""A program's modules: the targets, the local modules that they import, and their groups."""

import ast
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path

from scenestack.flow import _sources
from scenestack.flow._model import Problem
from scenestack.flow._route_graph import find_reachable
from scenestack.flow._scopes import Module, scan_module


class Modules:
    """The scanned modules of `targets` and of their local imports."""

    def __init__(self, targets: Iterable[str | os.PathLike[str]]) -> None:
        paths = list(dict.fromkeys(_sources.iter_source_files(targets)))
        common = Path(os.path.commonpath([path.parent for path in paths] or [Path.cwd()]))
        self._get_import_roots = cache(partial(_sources.get_import_roots, common_directory=common))
        list_names = cache(_sources.list_directory)
        self._find_module = cache(partial(_sources.find_module, list_names=list_names))
        self.resolve_import = cache(self._resolve_import)
        self.by_path: dict[Path, Module] = {}
        self.unparsed: dict[Path, Problem] = {}
        """The files that do not parse. Each is represented by a module that has only `strings`."""

        links: dict[Path, set[Path]] = {path: set() for path in paths}
        importers: defaultdict[Path, list[Path]] = defaultdict(list)
        for path in paths:  # grows as imports are followed
            module = self.by_path[path] = self._read_module(path)
            for level, dotted in sorted(module.imports):
                resolved = self.resolve_import(module, level, dotted)
                if resolved is not None and resolved.suffix == ".py":
                    if resolved not in links:
                        paths.append(resolved)
                    importers[resolved].append(path)
                    links[path].add(resolved)
                    links.setdefault(resolved, set()).add(path)
        for group, path in enumerate(paths, 1):
            if not self.by_path[path].group:
                for member in find_reachable([path], links):
                    self.by_path[member].group = group

        direct = [m.path for m in self if any(d.startswith("scenestack") for _, d in m.imports)]
        users = find_reachable(direct, importers)
        groups = {self.by_path[path].group for path in users}
        self.relevant = [
            module
            for module in self
            if module.path in users
            or (module.group in groups and any("stack" in scope.names for scope in module.scopes))
        ]
        """The modules that may make a request, which excludes vendored libraries."""
        self.referenced_names = set[str]().union(*(s.names for m in self for s in m.scopes))

    def __iter__(self) -> Iterator[Module]:
        return iter(self.by_path.values())

    def _read_module(self, path: Path) -> Module:
        """Parse and scan `path`. If it does not parse, record the problem."""
        tree = _sources.parse_file(path)
        if isinstance(tree, ast.Module):
            return scan_module(path, tree)
        self.unparsed[path] = tree
        module = scan_module(path, ast.Module([], []))
        module.strings = _sources.extract_words(path)
        return module

    def get_parsed(self, path: Path) -> Module | None:
        """Return the module at `path`, or None if it is unknown or does not parse."""
        return None if path in self.unparsed else self.by_path.get(path)

    def _resolve_import(self, importer: Module, level: int, dotted: str) -> Path | None:
        """Return the path of the local module `dotted`, or None if it is not local.

        `importer` contains the import, and `level` is its number of leading dots.
        """
        if level:
            parents = importer.path.parents
            return self._find_module(parents[level - 1], dotted) if level <= len(parents) else None
        top_name = dotted.partition(".")[0]
        if top_name == "scenestack":
            return None
        for root in self._get_import_roots(importer.path.parent):
            resolved = self._find_module(root, top_name)
            if resolved is not None and resolved != importer.path:
                return self._find_module(root, dotted)
        return None

    def find_submodule(self, package: Path, name: str) -> Path | None:
        """Return the path of the submodule `name` of `package`, or None."""
        if package.suffix == ".py" and package.name != "__init__.py":
            return None
        return self._find_module(package.parent if package.suffix == ".py" else package, name)
