import asyncio
import contextlib
import os
import signal
import sys
from concurrent.futures import Future

import pygame
import pytest
from pygame.event import Event

from scenestack import Scene, SceneStack
from scenestack._core.asynchronous import change
from scenestack.effects import CrossFade, Fade, Layer, Slide
from scenestack.hosts.pygame import Host, PygameInputs, run, run_async

from harness import ExitTaskScene
from host_scenes import BLACK, BLUE, RED, Blue, EventLog, Red
from support import (
    A,
    B,
    get_headless_environment,
    inject_hook_action,
    make_raising_action,
    pop_hook_trace,
    push_scenes,
    run_python,
)


def make_post_action(event_type, **attributes):
    return lambda _=None: pygame.event.post(Event(event_type, attributes))


def run_sync(*args, **options):
    run(*args, fps=None, **options)


def run_in_asyncio(*args, **options):
    asyncio.run(run_async(*args, fps=None, **options))


parametrize_run_functions = pytest.mark.parametrize("run_game", [run_sync, run_in_asyncio])


@parametrize_run_functions
def test_run_opens_window_before_constructing_scene(run_game):
    class Ui(Scene): ...

    class Title(Ui):
        def __init__(self):
            self.image = pygame.font.Font(None, 20).render("x", True, RED).convert_alpha()

        def update(self, dt):
            self.context += [dt, self.stack.size, pygame.display.get_caption()[0]]
            self.close()

        context = calls = []

    run_game("Title", family=Ui, size=(64, 48), title="My game")
    assert Title.calls == [1 / 60, (64, 48), "My game"]
    assert not pygame.display.get_init()


def raise_sigint(_):
    signal.raise_signal(signal.SIGINT)


@parametrize_run_functions
@pytest.mark.parametrize("end_game", [make_post_action(pygame.QUIT), Scene.close, raise_sigint])
def test_run_saves_on_quit_close_and_ctrl_c(run_game, stack, end_game):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    inject_hook_action(stack, "ExitTaskScene", "update", end_game)
    try:
        run_game(ExitTaskScene, stack=stack)
    except KeyboardInterrupt:
        assert end_game is raise_sigint
    finally:
        signal.signal(signal.SIGINT, handler)
    assert [hook for hook in stack.context if hook.endswith((".save", ".exit"))] == [
        "ExitTaskScene.save",
        "ExitTaskScene.exit",
    ]


@parametrize_run_functions
def test_run_closes_window_and_raises_scene_error(run_game, stack):
    push_scenes(stack, ExitTaskScene)
    inject_hook_action(stack, "ExitTaskScene", "draw", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError) as caught:
        run_game(stack)
    assert (caught.traceback[-1].name, caught.value.__context__) == ("<lambda>", None)
    assert not pygame.display.get_init()
    assert pop_hook_trace(stack).endswith("ExitTaskScene.draw ExitTaskScene.exit")


@parametrize_run_functions
def test_run_raises_error_of_failed_save(run_game, stack):
    inject_hook_action(stack, "ExitTaskScene", "update", make_post_action(pygame.QUIT))
    inject_hook_action(stack, "ExitTaskScene", "save", make_raising_action(OSError("disk full")))
    with pytest.raises(OSError, match="disk full"):
        run_game(ExitTaskScene, stack=stack)


@pytest.mark.parametrize(
    ("start", "options", "error", "message"),
    [
        (SceneStack(), {}, ValueError, "the stack is empty"),
        (SceneStack(), {"context": 1}, TypeError, "got a stack and context"),
        (A, {"efect": None}, TypeError, "unexpected keyword argument 'efect'"),
        (A, {"effect": Fade}, TypeError, r"must be an effect such as Fade\(0.3\)"),
        (A, {"on_close": lambda: True}, TypeError, "on_close must accept the stack"),
        (A, {"fps": 0}, ValueError, "fps must be a positive"),
        (A, {"rate": -1}, ValueError, "rate must be a positive"),
        (A, {"window": False}, ValueError, "window=False requires replay"),
    ],
)
def test_run_with_invalid_argument_raises(start, options, error, message):
    with pytest.raises(error, match=message):
        run(start, **options)


@pytest.mark.parametrize("engine", ["pygame", "pyglet"])
@pytest.mark.parametrize("runtime_dir", [False, True])
@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a window needs no DISPLAY")
def test_run_without_display_prints_one_line(engine, runtime_dir, tmp_path):
    env = {**get_headless_environment(), "XDG_RUNTIME_DIR": str(tmp_path)}
    if not runtime_dir:
        del env["XDG_RUNTIME_DIR"]
    process = run_python("-c", f"from scenestack.hosts.{engine} import run; run('scene')", env=env)
    (line,) = process.stderr.splitlines()
    assert (process.returncode, line[:22]) == (1, "scenestack: no display")


@pytest.mark.parametrize("engine", ["pygame", "pyglet"])
def test_import_without_engine_names_extra(engine):
    process = run_python(
        "-c", f"import sys; sys.modules['{engine}'] = None; import scenestack.hosts.{engine}"
    )
    assert process.stderr.splitlines()[-1].endswith(f"install the extra, scenestack[{engine}]")
    assert process.stderr.count("Traceback") == 1


@pytest.mark.parametrize("exits", [False, True])
def test_exit_after_caught_crash_skips_save(screen, stack, exits):
    push_scenes(stack, ExitTaskScene)
    inject_hook_action(stack, "ExitTaskScene", "update", make_raising_action(KeyError()))
    with contextlib.suppress(SystemExit), Host(stack) as host:
        with pytest.raises(KeyError):
            host.frame()
        if exits:
            sys.exit(1)
    assert pop_hook_trace(stack).endswith("ExitTaskScene.update ExitTaskScene.exit")


def test_ctrl_c_is_deferred_until_end_of_frame(screen, stack):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    push_scenes(stack, ExitTaskScene)
    inject_hook_action(
        stack, "ExitTaskScene", "update", lambda _: (raise_sigint(_), stack.context.append("ended"))
    )
    try:
        with pytest.raises(KeyboardInterrupt), Host(stack) as host:
            host.frame()
            pytest.fail("the frame did not raise")
    finally:
        signal.signal(signal.SIGINT, handler)
    assert pop_hook_trace(stack).endswith(
        "ExitTaskScene.update ended ExitTaskScene.draw ExitTaskScene.save ExitTaskScene.exit"
    )


@parametrize_run_functions
def test_second_quit_aborts_stalled_save(run_game, stack, monkeypatch):
    def hang(_):
        pygame.time.set_timer(pygame.QUIT, 20)
        return Future()

    monkeypatch.setattr(change, "STALL_TIMEOUT_SECONDS", 0.05)
    inject_hook_action(stack, "ExitTaskScene", "update", make_post_action(pygame.QUIT))
    inject_hook_action(stack, "ExitTaskScene", "save", hang)
    run_game(ExitTaskScene, stack=stack)
    assert pop_hook_trace(stack).endswith("ExitTaskScene.save ExitTaskScene.exit")


def test_frame_without_with_block_saves_on_quit(screen, stack):
    push_scenes(stack, ExitTaskScene)
    host = Host(stack)
    assert host.frame()
    assert not host.frame([Event(pygame.QUIT)])
    assert pop_hook_trace(stack).endswith("ExitTaskScene.save ExitTaskScene.exit")


@pytest.mark.parametrize(
    ("press", "release", "values"),
    [
        (pygame.KEYDOWN, pygame.KEYUP, {"key": pygame.K_a}),
        (pygame.MOUSEBUTTONDOWN, pygame.MOUSEBUTTONUP, {"button": 1, "pos": (1, 2)}),
        (pygame.JOYBUTTONDOWN, pygame.JOYBUTTONUP, {"instance_id": 0, "button": 3}),
        (pygame.CONTROLLERBUTTONDOWN, pygame.CONTROLLERBUTTONUP, {"instance_id": 0, "button": 3}),
        (pygame.FINGERDOWN, pygame.FINGERUP, {"touch_id": 1, "finger_id": 2}),
        (pygame.JOYHATMOTION, pygame.JOYHATMOTION, {"instance_id": 0, "hat": 0, "value": (0, 1)}),
    ],
)
def test_push_releases_held_button_to_paused_scene(screen, press, release, values):
    stack = SceneStack()
    stack.push(EventLog)
    released = {**values, "value": (0, 0)} if "hat" in values else values
    off_window_attributes = {
        pygame.MOUSEBUTTONUP: {"pos": (-10_000, -10_000)},
        pygame.FINGERUP: {"x": -1, "y": -1},
    }
    initial_events = [PygameInputs().motion_to(values["pos"])] if "pos" in values else []
    with Host(stack) as host:
        host.frame([Event(press, values)])
        stack.push(EventLog)
        host.frame([Event(release, released)])
        assert [scene.events for scene in stack] == [
            [
                Event(press, values),
                Event(
                    release,
                    {**released, **off_window_attributes.get(release, {}), "synthetic": True},
                ),
            ],
            initial_events,
        ]


def test_window_events_suspend_wake_and_resize(screen, stack):
    push_scenes(stack, A, B)
    event_names = "HIDDEN", "FOCUSLOST", "MINIMIZED", "RESTORED", "FOCUSGAINED"
    with Host(stack) as host:
        pygame.display.set_mode((50, 40))
        pop_hook_trace(stack)
        host.frame([Event(getattr(pygame, f"WINDOW{name}")) for name in event_names])
        calls = [hook for hook in stack.context if "handle" not in hook]
    assert (
        " ".join(calls) == "A.resize((50, 40)) B.resize((50, 40)) B.pause B.resume B.update B.draw"
    )


def test_focus_loss_marks_forced_releases_synthetic(screen):
    stack, keys = SceneStack(), [Event(pygame.KEYDOWN, key=key) for key in (1, 2)]
    stack.push(EventLog)
    real_release, motion = Event(pygame.KEYUP, key=1), Event(pygame.MOUSEMOTION)
    with Host(stack) as host:
        host.frame(
            [*keys, real_release, motion, Event(pygame.KEYUP, key=2), Event(pygame.WINDOWFOCUSLOST)]
        )
        assert stack.top.events[2:] == [
            real_release,
            motion,
            Event(pygame.KEYUP, key=2, synthetic=True),
        ]


def test_pygame_quit_in_scene_raises_with_hint(stack):
    inject_hook_action(stack, "A", "update", lambda _: pygame.quit())
    with pytest.raises(RuntimeError, match=r"end a game with stack\.clear"):
        run(A, stack=stack)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX")
def test_forked_worker_terminates_on_sigterm():
    program = """if True:
        import multiprocessing, time
        from scenestack import Scene
        from scenestack.hosts.pygame import run

        class Level(Scene):
            def on_enter(self):
                fork = multiprocessing.get_context("fork")
                ready = fork.Event()
                worker = fork.Process(target=lambda: (ready.set(), time.sleep(20)))
                worker.start(), ready.wait(), worker.terminate(), worker.join()
                print(worker.exitcode), self.close()

        run(Level)
    """
    assert run_python("-c", program).stdout == "-15\n"


def advance_and_sample(host, elapsed):
    """Run `elapsed` seconds of frames, and return the colours at the left and right edges."""
    for _ in range(round(elapsed * 50) or 1):
        host.frame([], 0.02 if elapsed else 0)
    return [tuple(host.screen.get_at((x, 290)))[:3] for x in (0, 399)]


def approx_colours(*colours):
    return [pytest.approx(colour, abs=3) for colour in colours]


class TranslucentEffect:
    seconds = 0.4

    def layers(self, progress, returning):
        return [Layer("old", x=0.5, opacity=0.5, brightness=0.5)]


@pytest.mark.parametrize(
    ("effect", "quarter", "three_quarters"),
    [
        (Fade(0.4), [(100, 0, 0)] * 2, [(0, 0, 100)] * 2),
        (CrossFade(0.4), [(150, 0, 50)] * 2, [(50, 0, 150)] * 2),
        (Slide(0.4), [RED, BLUE], [RED, BLUE]),
        (Slide(0.4, "right"), [BLUE, RED], [BLUE, RED]),
        (Slide(0.4, "up"), [BLUE, BLUE], [BLUE, BLUE]),
        (TranslucentEffect(), [BLACK, (50, 0, 0)], [BLACK, (50, 0, 0)]),
    ],
)
def test_effect_draws_expected_colours(screen, effect, quarter, three_quarters):
    stack = SceneStack()
    stack.push(Red)
    with Host(stack, effect=effect) as host:
        assert advance_and_sample(host, 0) == [RED, RED]
        stack.go(Blue)
        advance_and_sample(host, 0)
        assert advance_and_sample(host, 0.1) == approx_colours(*quarter)
        assert advance_and_sample(host, 0.2) == approx_colours(*three_quarters)
        assert advance_and_sample(host, 0.12) == [BLUE, BLUE]


def test_back_plays_scene_effect_in_reverse(screen):
    class Sliding(Blue):
        scene_effect = Slide(0.4)

    stack = SceneStack()
    stack.push(Red)
    with Host(stack, effect=Fade(0.4)) as host:
        advance_and_sample(host, 0)
        stack.go(Sliding)
        advance_and_sample(host, 0.5)
        stack.back()
        assert advance_and_sample(host, 0.2) == [RED, BLUE]


@pytest.mark.parametrize("attributes", [{"scene_effect": None}, {"is_overlay": True}])
def test_push_skips_default_effect_for_overlay_or_scene_effect_none(screen, attributes):
    stack = SceneStack()
    stack.push(Red)
    with Host(stack, effect=Fade(0.4)) as host:
        advance_and_sample(host, 0.5)
        stack.push(type("Plain", (Blue,), attributes))
        assert advance_and_sample(host, 0) == [BLUE, BLUE]


def test_pop_during_effect_ends_effect(screen):
    stack = SceneStack()
    stack.push(Red)
    with Host(stack, effect=Fade(0.4)) as host:
        advance_and_sample(host, 0)
        stack.push(Blue)
        advance_and_sample(host, 0.2)
        stack.pop()
        assert advance_and_sample(host, 0) == [RED, RED]


def test_effect_changes_no_hook_call_or_log(screen):
    def run_game(effect):
        stack = SceneStack(context=[])
        stack.push(A)
        with Host(stack, effect=effect) as host:
            advance_and_sample(host, 0.1)
            stack.push(B)
            advance_and_sample(host, 0.1)
            stack.pop()
            advance_and_sample(host, 0.1)
        return stack.context, stack.log

    assert run_game(None) == run_game(Fade()) == run_game(Slide()) == run_game(CrossFade())
    assert run_game(Fade())[0][-3:] == ["A.update", "A.draw", "A.exit"]


def test_f3_toggles_inspector_and_reaches_no_scene(screen):
    stack = SceneStack()
    stack.push(EventLog)
    stack.go("EventLog")
    f3_events = [
        Event(event_type, key=pygame.K_F3) for event_type in (pygame.KEYDOWN, pygame.KEYUP)
    ]
    with Host(stack, inspector=True) as host:
        stack.go(Red)
        stack.push(EventLog)
        stack.resume_top()
        host.frame(f3_events, 0.02)
        assert screen.get_at((12, 12))[:3] != BLACK
        assert host.driver.inspector.format_lines() == [
            "Stack",
            "  EventLog  active",
            "  Red  paused",
            "      back to EventLog",
            "In flight",
            "  none",
            "Results, latest first",
            "  refused  illegal:active->resume",
            "  ok  Red:pause, EventLog:enter",
            "  ok  EventLog:exit, Red:enter",
            "Frames",
            "  20.0 ms mean, 20.0 ms worst",
        ]
        host.frame(f3_events, 0)
        assert (screen.get_at((12, 12))[:3], stack.top.events) == (BLACK, [])
