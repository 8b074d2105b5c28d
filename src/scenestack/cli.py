"""The `scenestack` command. pydot and pygame are imported only by the commands that need them."""

import argparse
import gc
import json
import os
import sys
from collections.abc import Sequence
from typing import Any

from scenestack import flow
from scenestack._core import SceneState


class _CommandError(Exception):
    """An error that the user can correct: one line on standard error, and exit status 2."""


def command() -> int:
    """Run `main` as the process's entry point, and return its status, or 141 on a broken pipe."""
    if sys.argv[1:2] not in (["demo"], ["dev"]):
        gc.disable()  # the process is short-lived, and collection would take a third of its time
    try:
        try:
            return main()
        finally:
            if sys.stdout is not None:
                sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes again as it exits
        return 141
    finally:
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv` (default: `sys.argv[1:]`), and return the exit status."""
    options = _build_parser().parse_args(argv)
    try:
        status: int = options.run(options)
    except (_CommandError, flow.TargetError) as error:
        print(f"scenestack: {error}", file=sys.stderr)
        return 2
    return status


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scenestack", description="Tools for a game's scenes.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    diagram = commands.add_parser("diagram", help="print or write a diagram")
    diagrams = diagram.add_subparsers(required=True, metavar="DIAGRAM")
    lifecycle = diagrams.add_parser("lifecycle", help="the states of a scene")
    _add_output_options(lifecycle)
    lifecycle.add_argument("--mark", choices=[*map(str, SceneState)], help="highlight one state")
    lifecycle.set_defaults(run=_run_lifecycle_diagram)

    flow_parser = diagrams.add_parser("flow", help="a program's scenes and the routes between them")
    _add_targets_argument(flow_parser)
    _add_output_options(flow_parser)
    flow_parser.add_argument(
        "--played", nargs="+", metavar="FILE", help="add and count the routes of these recordings"
    )
    flow_parser.add_argument("--around", metavar="SCENE", help="show one scene and its neighbours")
    flow_parser.set_defaults(run=_run_flow_diagram)

    tree = commands.add_parser("tree", help="list a program's families and scenes")
    _add_targets_argument(tree)
    tree.add_argument("--json", action="store_true", help="print JSON, for tools")
    tree.set_defaults(run=_run_tree)

    check = commands.add_parser("check", help="find broken routes and misspelt hooks")
    _add_targets_argument(check)
    check.add_argument("--strict", action="store_true", help="fail on warnings too")
    check.add_argument(
        "--unfollowed", action="store_true", help="list the routes that could not be followed"
    )
    check.set_defaults(run=_run_check)

    dev = commands.add_parser(
        "dev",
        usage="%(prog)s [-h] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        help="run a game, and apply each edit as its file is saved",
    )
    dev.add_argument("-m", dest="is_module", action="store_true", help="run a module or a package")
    dev.add_argument(
        "command", nargs=argparse.REMAINDER, help="the script or the module, and its arguments"
    )
    dev.set_defaults(run=_run_dev)

    demo = commands.add_parser("demo", help="play a small game that is built on scenestack")
    mode = demo.add_mutually_exclusive_group()
    mode.add_argument("--autoplay", action="store_true", help="play the whole game, headless")
    mode.add_argument("--replay", metavar="FILE", help="play a recording; headless if no display")
    demo.add_argument("--record", metavar="FILE", help="record a game, from a fresh save")
    demo.add_argument("--screenshots", metavar="DIR", help="autoplay, and save screenshots")
    demo.set_defaults(run=_run_demo)
    return parser


def _add_targets_argument(parser: argparse.ArgumentParser) -> None:
    help_text = "files, directories or a module name; they are parsed, never run"
    parser.add_argument("targets", nargs="+", metavar="TARGET", help=help_text)


def _add_output_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help="write here instead of printing")
    parser.add_argument(
        "--format",
        choices=("dot", "mermaid", "svg", "png"),
        help="default: inferred from the suffix of FILE, or dot",
    )


def _run_lifecycle_diagram(options: argparse.Namespace) -> int:
    from scenestack.diagrams import lifecycle_graph

    return _output_graph(lifecycle_graph(options.mark), options)


def _run_flow_diagram(options: argparse.Namespace) -> int:
    from scenestack.diagrams import flow_graph
    from scenestack.replay import RecordingError, played

    try:
        taken = played(*options.played) if options.played else None
        graph = flow_graph(flow.read(*options.targets), around=options.around, taken=taken)
    except (ValueError, RecordingError) as error:
        raise _CommandError(error) from None
    return _output_graph(graph, options)


def _run_tree(options: argparse.Namespace) -> int:
    if options.json:
        _print_utf8(json.dumps(flow.tree_json(*options.targets), indent=2, ensure_ascii=False))
    else:
        _print_utf8(flow.tree(*options.targets))
    return 0


def _run_check(options: argparse.Namespace) -> int:
    problems, checked, unfollowed = flow.report(*options.targets)
    for problem in problems:
        _print_utf8(str(problem))
    for route in unfollowed if options.unfollowed else ():
        _print_utf8(f"{route.where}: note: cannot resolve the scene passed to {route.request}()")
    hint = " (--unfollowed lists them)" if unfollowed and not options.unfollowed else ""
    noun = "route" if checked == 1 else "routes"
    _print_utf8(f"{checked} {noun} checked, {len(unfollowed)} not followed{hint}")
    return int(any(options.strict or problem.level == "error" for problem in problems))


def _print_utf8(text: str) -> None:
    """Print `text` as UTF-8, even to a pipe on Windows."""
    sys.stdout.buffer.write(text.encode(errors="backslashreplace") + b"\n")


def _run_dev(options: argparse.Namespace) -> int:
    from scenestack.dev._runner import TargetError, run_program

    if not options.command:
        raise _CommandError("dev: pass a script, as in `scenestack dev game.py`, or -m MODULE")
    target, *arguments = options.command
    try:
        return run_program(target, arguments, options.is_module)
    except TargetError as error:
        raise _CommandError(error) from None


def _run_demo(options: argparse.Namespace) -> int:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    from scenestack.replay import Diverged, RecordingError

    if options.replay and (options.record or options.screenshots):
        raise _CommandError("demo: --replay cannot be combined with --record or --screenshots")
    try:
        from scenestack.demo import launch
    except ImportError as error:
        if error.name != "pygame":
            raise
        raise _CommandError(
            "the demo needs pygame-ce: install the extra, scenestack[pygame]"
        ) from None
    try:
        if options.replay:
            return launch.run_replay(options.replay)
        if options.autoplay or options.screenshots:
            return launch.run_autoplay(options.screenshots, options.record)
        return launch.run_interactive(options.record)
    except (RecordingError, OSError) as error:
        raise _CommandError(error) from None
    except Diverged as error:
        print(f"scenestack: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _output_graph(graph: Any, options: argparse.Namespace) -> int:
    """Write `graph` to `options.output` or to standard output, and return the exit status 0."""
    from scenestack.diagrams import render, write

    try:
        if options.output is not None:
            write(graph, options.output, options.format)
        elif options.format == "png" and sys.stdout.isatty():
            raise _CommandError(
                "diagram: --format png cannot be printed to a terminal; use -o FILE"
            )
        else:
            sys.stdout.buffer.write(render(graph, options.format or "dot"))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _CommandError(
            f"cannot write {options.output or 'the output'}: {error.strerror}"
        ) from None
    except (ValueError, RuntimeError) as error:
        raise _CommandError(error) from None
    return 0
