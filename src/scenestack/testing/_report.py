"""What `explore` returns, and the test that it writes for a failure."""

import ast
import traceback
from dataclasses import dataclass, field

from scenestack._route_coverage import TakenRoutes
from scenestack.driver import Options
from scenestack.testing._actions import Action
from scenestack.testing._program import FailingWalk, Program


@dataclass(frozen=True)
class Failure:
    """An exception that `explore` provoked.

    Attributes:
        error: The exception.
        actions: The shortest sequence found that raises it, as lines of code.
        test: The source of a pytest test that plays `actions` from the start of the game.
    """

    error: BaseException
    actions: tuple[str, ...]
    test: str


@dataclass(frozen=True)
class Report:
    """The result of `explore`. It is true if nothing failed, and `str` gives a summary.

    Attributes:
        failure: The first failure, or `None`.
        unreached: The sorted ids of the family's scenes and of `scenes` that no walk entered.
        walks: The number of walks that were started.
        actions: The number of actions applied, including replays and shrinking.
        seconds: The duration of the call.
        taken: The routes that were played, for `diagrams.flow_graph`.
    """

    failure: Failure | None
    unreached: tuple[str, ...]
    walks: int
    actions: int
    seconds: float
    taken: TakenRoutes = field(default_factory=TakenRoutes, compare=False)

    @property
    def reached(self) -> tuple[str, ...]:
        """The sorted ids of the scenes that a walk entered."""
        return tuple(sorted(self.taken.visited))

    def __bool__(self) -> bool:
        return self.failure is None

    def __str__(self) -> str:
        speed = self.actions / max(self.seconds, 1e-9)
        lines = [f"{self.walks:,} walks, {self.actions:,} actions, {speed:,.0f} a second"]
        if self.failure is not None:
            lines += ["".join(traceback.format_exception(self.failure.error)), self.failure.test]
        else:
            lines.append(f"reached: {', '.join(self.reached)}")
            if self.unreached:
                lines.append(f"never reached: {', '.join(self.unreached)}")
        return "\n".join(lines)


def create_failure(program: Program, walk: FailingWalk) -> Failure:
    options = program.game_options
    arguments = [_get_name(program.make_stack, "make_stack"), f"seed={walk.seed}"]
    if options["inputs"] is not None:
        arguments.append(f"inputs={type(options['inputs']).__name__}()")
    if invariants := options["invariants"]:
        names = (_get_name(x, f"invariants[{index}]") for index, x in enumerate(invariants))
        arguments.append(f"invariants=[{', '.join(names)}]")
    if options["target"] is not None:
        arguments.append("target=target")
    arguments += (f"{name}={name}" for name in options if name in Options.__annotations__)
    if not options["write_files"]:
        arguments.append("write_files=False")
    action_lines = tuple(_format_action(program, action) for action in walk.actions)
    body = [f"game = play_scenes({', '.join(arguments)})", *action_lines]
    test = "def test_found_by_explore(play_scenes):\n" + "".join(f"    {line}\n" for line in body)
    return Failure(walk.error, action_lines, test)


def _format_action(program: Program, action: Action) -> str:
    arguments = []
    if action.method == "press":
        event = program.events[action.key]
        arguments.append(repr(event) if _is_literal(event) else f"events[{action.key!r}]")
    if action.method == "jump_to":
        arguments.append(_get_name(program.starts[action.key], f"starts[{action.key}]"))
    if action.frames or action.method in ("advance", "background"):
        arguments.append(f"frames={action.frames}")
    return f"game.{action.method}({', '.join(arguments)})"


def _get_name(definition: object, default: str) -> str:
    name: str = getattr(definition, "__name__", "")
    return name if name.isidentifier() else default


def _is_literal(value: object) -> bool:
    try:
        return type(ast.literal_eval(repr(value))) is type(value)
    except ValueError, SyntaxError:
        return False
