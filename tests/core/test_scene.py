"""Scene classes: their context, their hooks and the checks on arguments."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from scenestack import Scene, SceneStack

from support import (
    A,
    pop_hook_trace,
    push_scenes,
    run_code,
)


class ContextReader(Scene):
    def __init__(self):
        self.initial_context = self.context


def test_context_is_available_in_constructor():
    stack = SceneStack(context="app")
    stack.push(ContextReader)
    assert stack.top.initial_context == "app"


def test_context_without_stack_raises_attribute_error():
    with pytest.raises(AttributeError, match="has no stack or context yet"):
        ContextReader()


def test_frozen_and_falsy_scene_classes_work():
    @dataclass(frozen=True)
    class Frozen(Scene):
        id: int = 1
        name: str = "n"
        state: str = "s"
        spawn: tuple = ()

    @dataclass(slots=True)
    class Falsy(Scene):
        def __len__(self):
            return 0

    stack = SceneStack()
    assert stack.push(Frozen).ok and stack.push(Falsy()).ok
    assert stack.top.close().ok
    assert (stack.top.state, stack.top.enter_count) == ("s", 1)


def test_instance_returns_one_stack_per_subclass_across_threads():
    barrier = threading.Barrier(8)

    class Ui(SceneStack): ...

    class Hud(Ui): ...

    with ThreadPoolExecutor(8) as pool:
        stacks = set(pool.map(lambda _: (barrier.wait(), Ui.instance())[1], range(8)))
    assert stacks == {Ui.instance()}
    assert type(Hud.instance()) is Hud


class Level(Scene):
    def on_enter(self, level: int, *, hard=False): ...


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda stack: stack.push(42), TypeError, r"push\(\): scene must be a .* got 42 \(int\)"),
        (lambda stack: stack.go(dict), TypeError, r"go\(\): scene must be a .* got <class 'dict'>"),
        (lambda stack: stack.pop_to(None), TypeError, r"pop_to\(\): scene must be a .* got None"),
        (
            lambda stack: stack.reset(""),
            ValueError,
            r"reset\(\): the id of scene must not be empty",
        ),
        (
            lambda stack: stack.push(Level),
            TypeError,
            r"push\(Level\): missing .*'level'; pass what Level",
        ),
        (
            lambda stack: stack.go(Level(), 1, 2),
            TypeError,
            r"go\(Level\): too many .*\(level, \*, hard=",
        ),
        (lambda stack: stack.replace(Level, 1, hrad=1), TypeError, r"replace\(Level\): .*'hrad'"),
        (lambda stack: stack.push(Scene, 1), TypeError, r"push\(Scene\): too many .*on_enter\(\)"),
        (lambda stack: stack.top.own(3), TypeError, r"A\.own\(\): a resource .* callable, got 3"),
        (
            lambda stack: stack.top.call_later(-1, print),
            ValueError,
            "seconds must be 0 or more, got -1",
        ),
        (lambda stack: stack.top.create_task(print), TypeError, "must be a coroutine object"),
        (
            lambda stack: stack.add_validator(Scene.sleep),
            TypeError,
            r"add_validator\(\): check is async",
        ),
        (lambda stack: stack.push(A).then(Scene.sleep), TypeError, r"then\(\): callback is async"),
        (lambda stack: stack.observe(None), TypeError, r"observe\(\): callback must be callable"),
        (lambda stack: SceneStack(family=A()), TypeError, "family must be a Scene subclass"),
        (lambda stack: SceneStack(loading="A"), TypeError, "loading must be a Scene subclass"),
        (lambda stack: SceneStack(log_limit=-1), ValueError, "log_limit must be 0 or more"),
        (lambda stack: SceneStack(history_limit=1.5), TypeError, "history_limit must be an int"),
    ],
)
def test_invalid_argument_raises_at_call(stack, call, error, message):
    push_scenes(stack, A)
    with pytest.raises(error, match=message):
        call(stack)
    assert (stack.dump(), pop_hook_trace(stack)) == ("A=active", "")


def test_push_checks_parameters_against_before_enter(stack):
    class EnterTaskScene(Level):
        async def before_enter(self): ...

    with pytest.raises(TypeError, match=r"EnterTaskScene\.before_enter\(\)"):
        stack.push(EnterTaskScene, 1)


def test_push_checks_parameters_against_wrapped_on_enter(stack):
    class Wrapped(Scene):
        on_enter = functools.wraps(Level.on_enter)(lambda *args, **kwargs: None)

    with pytest.raises(TypeError, match="missing"):
        stack.push(Wrapped)
    assert stack.push(Wrapped, 1).ok


async def async_hook(self): ...


def generator_hook(self):
    yield


@pytest.mark.parametrize("function", [async_hook, generator_hook])
@pytest.mark.parametrize(
    ("hook", "hint"),
    [("on_enter", "before_enter"), ("on_exit", "before_exit"), ("update", "create_task")],
)
def test_async_or_generator_hook_raises_at_class_definition(function, hook, hint):
    mixin = type("Mixin", (), {hook: function})
    with pytest.raises(TypeError, match=rf"Bad\.{hook} is async .*{hint}"):
        type("Bad", (mixin, Scene), {})


def test_import_loads_only_core_modules():
    module_names = run_code("import scenestack, sys; print(*sys.modules)").split()
    assert not {"pydot", "pygame", "pyglet", "argparse", "msgspec"} & set(module_names)
    package_modules = [name for name in module_names if name.startswith("scenestack.")]
    assert package_modules and all(
        name.startswith(("scenestack._core", "scenestack._state")) for name in package_modules
    )
