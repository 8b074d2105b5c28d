"""Input for type checkers, never run. They must report exactly the `expect-error` lines."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import assert_type

from scenestack import Result, Scene, SceneStack, Step


class App:
    score = 0


class AppSubclass(App):
    pass


class UntypedContextScene(Scene):
    def handle(self, event: str) -> bool:
        self.stack.go(Level, 1)
        self.stack.go(Level, "one")  # expect-error
        return True


class Menu(Scene[App]):
    def on_enter(self) -> None:
        assert_type(self.context, App)
        assert_type(self.stack.push(Level, level=2), Result)
        self.stack.push(OtherContextScene)  # expect-error

    def validate(self, step: Step) -> None: ...

    def on_result(self, answer: bool) -> None: ...

    def before_exit(self) -> Future[None]:
        return Future()


class Level(Scene[App]):
    keep_instance = False

    async def before_enter(self, level: int, hard: bool = False) -> None:
        await self.sleep(1)

    def on_enter(self, level: int, hard: bool = False) -> None:
        assert_type(self.own(open("map")).read(), str)  # noqa: SIM115

    def update(self, dt: float) -> None: ...


class OtherContextScene(Scene[str]):
    pass


stack = SceneStack(context=App())
assert_type(stack, SceneStack[App])
assert_type(stack.observe(lambda result, steps: None), Callable[[], None])
stack.push(UntypedContextScene)
stack.push(Menu())
stack.push("Level", anything=1)
stack.go(Level, 1, hard=True)
stack.reset(Level(), level=1)
stack.ask(Level, 1).then(print)
stack.pop_to(Menu, value=3)
SceneStack(context=AppSubclass()).push(Menu)
SceneStack().push(OtherContextScene)

stack.push(Level)  # expect-error
stack.push(Menu, 1)  # expect-error
stack.go(Level, level="one")  # expect-error
stack.replace(Level(), 1, hrad=True)  # expect-error
stack.ask(Level)  # expect-error
stack.reset(OtherContextScene)  # expect-error
stack.push(OtherContextScene())  # expect-error
stack.push(App)  # expect-error


def request_by_id(name: str) -> None:
    stack.push(name)
    stack.go(name, 1, hard=[])


def load_image(name: str) -> bytes:
    return name.encode()


class NestedStackScene(Scene[App]):
    def on_enter(self) -> None:
        assert_type(self.share(load_image, "hero"), bytes)
        assert_type(self.stack.get(Level), Level | None)
        assert_type(self.input.held("left"), bool)
        self.substack("phases").push(Level, 1)
        self.stack.layer("hud").push(Menu)
        self.stack.start_over(Level, 1)
        self.share(load_image, 1)  # expect-error
        self.substack("phases").push(Level, "one")  # expect-error
        self.stack.layer("hud", familly=Menu)  # expect-error
        self.stack.start_over(Level)  # expect-error
