"""Running a script or a module as `python` would, and starting it again."""

import builtins
import importlib
import importlib.util
import os
import subprocess
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType

from scenestack._core import BlankScene
from scenestack.dev._session import Session
from scenestack.hosts import NoDisplay


class TargetError(Exception):
    """The script or the module to run does not exist."""


def run_program(target: str, arguments: Sequence[str], is_module: bool) -> int:
    """Run `target` with hot reload, and return the exit status unless it raises `SystemExit`.

    Raises:
        TargetError: `target` names no script or, if `is_module`, no module.
    """
    directory, environment = os.getcwd(), dict(os.environ)
    session = Session()
    try:
        _run_with_error_screen(session, target, arguments, is_module)
    except SystemExit:
        if not session.is_restart_requested:
            raise
    finally:
        session.close()
    if session.is_restart_requested:
        os.chdir(directory)
        return _restart_process(environment)
    if not session.has_driver:
        print("scenestack dev: the program ended without using a host", file=sys.stderr)
    return 0


def _run_with_error_screen(
    session: Session, target: str, arguments: Sequence[str], is_module: bool
) -> None:
    try:
        module, path = (_prepare_module if is_module else _prepare_script)(target, arguments)
        vars(module).update(__file__=path, __builtins__=builtins)
        sys.modules["__main__"] = module
        session.project.program.execute_module(module, path)
    except TargetError:
        raise
    except Exception as error:
        session.report_error(error)
        if not session.has_ended_normally:
            _open_error_window()
        raise SystemExit(1) from None


def _prepare_script(target: str, arguments: Sequence[str]) -> tuple[ModuleType, str]:
    path = os.path.abspath(os.path.join(target, "__main__.py") if os.path.isdir(target) else target)
    if not os.path.isfile(path):
        raise TargetError(f"dev: there is no file {path!r}; for a package, use -m NAME")
    _set_first_import_path(os.path.dirname(os.path.realpath(path)))
    sys.argv[:] = target, *arguments
    module = ModuleType("__main__")
    vars(module).update(__loader__=SourceFileLoader("__main__", path))
    return module, path


def _prepare_module(target: str, arguments: Sequence[str]) -> tuple[ModuleType, str]:
    _set_first_import_path(os.getcwd())
    sys.argv[:] = "-m", *arguments
    spec = _find_spec(target)
    if spec.submodule_search_locations is not None:
        spec = _find_spec(f"{target}.__main__")
    if not isinstance(spec.loader, SourceFileLoader) or spec.origin is None:
        raise TargetError(f"dev: the module {spec.name!r} has no Python source file")
    sys.argv[0] = spec.origin
    module = ModuleType("__main__")
    vars(module).update(__spec__=spec, __loader__=spec.loader, __package__=spec.parent)
    return module, spec.origin


def _find_spec(name: str) -> ModuleSpec:
    """Import the parents of the module `name`, and return its spec."""
    if not all(name.split(".")):
        raise TargetError(f"dev: -m requires an absolute module name, got {name!r}")
    parent = name.rpartition(".")[0]
    has_parent = not parent or _find_spec(parent).submodule_search_locations is not None
    if not has_parent or (spec := importlib.util.find_spec(name)) is None:
        raise TargetError(f"dev: there is no module named {name!r}")
    return spec


def _set_first_import_path(directory: str) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = directory


def _open_error_window() -> None:
    """Show the error that ended the program, preferably with the game's own engine."""
    engines = sorted(("pygame", "pyglet"), key=lambda name: name not in sys.modules)
    engine = next(filter(importlib.util.find_spec, engines), None)
    if engine is None:
        return
    for window in list(getattr(sys.modules.get("pyglet.app"), "windows", ())):
        window.close()
    try:
        host = importlib.import_module(f"scenestack.hosts.{engine}")
        host.run(BlankScene, title="scenestack dev", resizable=True)
    except NoDisplay:
        return


def _restart_process(environment: dict[str, str]) -> int:
    command = [sys.executable, *sys.orig_argv[1:]]
    print("scenestack dev: restarting the program", file=sys.stderr, flush=True)
    sys.stdout.flush()
    if sys.platform == "win32":  # where `exec` would return the console to the shell
        return subprocess.call(command, env=environment)
    return os.execve(sys.executable, command, environment)
