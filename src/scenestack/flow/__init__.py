"""Static analysis of a program's scenes and routes. The program is parsed, never run."""

import os

from scenestack._collector import pause_garbage_collector
from scenestack._route_coverage import TakenRoutes
from scenestack.flow._checks import build_report
from scenestack.flow._model import Problem, Program, Report, Route, SceneInfo
from scenestack.flow._reader import read_program
from scenestack.flow._sources import TargetError
from scenestack.flow._tree import format_tree, serialize_tree

__all__ = [
    "Problem",
    "Program",
    "Report",
    "Route",
    "SceneInfo",
    "TakenRoutes",
    "TargetError",
    "check",
    "read",
    "report",
    "tree",
    "tree_json",
]

Target = str | os.PathLike[str]


@pause_garbage_collector()
def read(*targets: Target) -> Program:
    """Return the scenes and routes of a program.

    Args:
        *targets: Files, directories or module names. Their local imports are read too.

    Returns:
        The `Program`.

    Raises:
        TargetError: A target is missing, a file does not parse, or there is no scene.
    """
    return read_program(targets, allow_unparsed=False)


@pause_garbage_collector()
def report(*targets: Target) -> Report:
    """Check a program, and report how many of its routes could be checked.

    Args:
        *targets: Files, directories or module names. Their local imports are read too.

    Returns:
        The problems that `check` returns, the number of routes checked, and the routes whose scene
            could not be resolved.

    Raises:
        TargetError: A target is missing, or no file that parses has a scene.
    """
    return build_report(read_program(targets, allow_unparsed=True))


def check(*targets: Target) -> list[Problem]:
    """Return the errors and warnings of a program.

    Args:
        *targets: Files, directories or module names. Their local imports are read too.

    Returns:
        The problems, sorted by file and line. A file that does not parse is one problem.

    Raises:
        TargetError: A target is missing, or no file that parses has a scene.
    """
    return report(*targets).problems


def tree(*targets: Target) -> str:
    """Return a program's families and scenes as text.

    Args:
        *targets: Files, directories or module names. Their local imports are read too.

    Returns:
        One line for each class, with its parameters, flags, tasks and location.

    Raises:
        TargetError: A target is missing, a file does not parse, or there is no scene.
    """
    return format_tree(read(*targets))


def tree_json(*targets: Target) -> list[dict[str, object]]:
    """Return the contents of `tree` as JSON-compatible values.

    Args:
        *targets: Files, directories or module names. Their local imports are read too.

    Returns:
        One dict for each top-level scene class, with its subclasses under `scenes`.

    Raises:
        TargetError: A target is missing, a file does not parse, or there is no scene.
    """
    return serialize_tree(read(*targets))
