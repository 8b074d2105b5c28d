"""The game's stack, with its validator and observer, and the call that runs it."""

from pathlib import Path

from scenestack import Answer, Result, SceneStack, Step, Veto
from scenestack.driver import Options
from scenestack.effects import Fade
from scenestack.hosts.pygame import run

from . import art
from .app import LEVELS, App, Screen
from .scenes import Confirm, Level, Loading, Title
from .toast import show_toast


def make_stack(directory: Path) -> SceneStack[App]:
    app = App(directory)
    stack = SceneStack(family=Screen, context=app, loading=Loading)

    @stack.add_validator
    def veto_locked_level(step: Step) -> None:
        if isinstance(step.scene, Level) and step.action == "enter":
            number = step.params["number"]
            if not app.progress.is_unlocked(number):
                raise Veto(f"Finish {LEVELS[number - 2]} first.")

    def show_failure(result: Result, steps: tuple[Step, ...]) -> None:
        if result.reason.startswith("vetoed:"):
            show_toast(stack, result.reason.removeprefix("vetoed:"))
        elif result.error is not None:
            show_toast(stack, f"That did not work: {result.error}")

    stack.observe(show_failure)
    return stack


def confirm_quit(stack: SceneStack[App]) -> Answer:
    return stack.ask(Confirm, "Really quit?")


OPTIONS = Options(
    effect=Fade(0.4, hold=True), inspector=True, on_close=confirm_quit, rewind_seconds=10
)


def run_game(
    directory: Path, record: str | None = None, replay: str | None = None, window: bool = True
) -> None:
    stack = make_stack(directory)
    run(
        Title,
        stack=stack,
        size=art.SIZE,
        title="Fireflies",
        record=record,
        replay=replay,
        window=window,
        **OPTIONS,
    )
