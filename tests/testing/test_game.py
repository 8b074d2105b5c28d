import pytest

from scenestack import Scene, SceneStack, snapshot
from scenestack.testing import explore

from harness import EnterTaskScene, ExitTaskScene, Keys
from support import A, B, inject_hook_action, make_raising_action, pop_hook_trace, run_python


def test_send_press_and_background_call_hooks_in_order(play_scenes):
    game = play_scenes(A, context=[], inputs=Keys())
    game.send("x"), game.press("+w", frames=1), game.background()
    assert (
        pop_hook_trace(game.stack)
        == "A.enter A.handle(x) A.handle(+w) A.update A.handle(-w) A.pause A.resume"
    )


def test_advance_fires_timer_at_its_virtual_time(play_scenes):
    game = play_scenes(A, context=[])
    game.stack.top.call_later(2, lambda: game.stack.push(B))
    game.advance(seconds=1.9), game.expect(A)
    game.advance(seconds=0.1), game.expect(A, "B")


def test_change_stays_pending_until_fail_task_or_finish_task(play_scenes):
    game = play_scenes(A, context=[])
    inject_hook_action(game.stack, "EnterTaskScene", "load", lambda scene: scene.sleep(60))
    game.stack.go(EnterTaskScene), game.advance(10)
    assert game.fail_task().reason == "failed:EnterTaskScene"
    game.stack.go(EnterTaskScene), game.advance(10), game.expect(A)
    assert game.finish_task().ok
    game.expect(EnterTaskScene)


def test_advance_raises_scene_task_error(play_scenes):
    async def raise_key_error():
        raise KeyError

    game = play_scenes(A, context=[])
    game.stack.top.create_task(raise_key_error())
    with pytest.raises(KeyError):
        game.advance()


def test_finish_task_raises_enter_task_error(play_scenes):
    game = play_scenes(A, context=[])
    inject_hook_action(game.stack, "EnterTaskScene", "load", make_raising_action(OSError()))
    game.stack.go(EnterTaskScene)
    with pytest.raises(OSError):
        game.finish_task()


def test_finish_task_raises_without_pending_change(play_scenes):
    game = play_scenes(A, context=[])
    with pytest.raises(AssertionError, match="no asynchronous change is pending"):
        game.finish_task()


def test_expect_failure_shows_stack_log_refusals_and_pending_change(play_scenes):
    game = play_scenes(A, context=[])
    game.stack.push(A), game.stack.go(EnterTaskScene)
    with pytest.raises(AssertionError) as caught:
        game.expect(EnterTaskScene)
    assert str(caught.value).splitlines() == [
        "expected EnterTaskScene",
        "stack: A=active",
        "log: A:enter",
        "refused: duplicate:A",
        "pending until finish_task() or fail_task(): A:exit EnterTaskScene:enter",
    ]


def test_quit_runs_exit_task_and_close_skips_it(play_scenes):
    closed, quit = play_scenes(ExitTaskScene, context=[]), play_scenes(ExitTaskScene, context=[])
    closed.close(), quit.quit()
    assert pop_hook_trace(closed.stack) == "ExitTaskScene.enter ExitTaskScene.exit"
    assert pop_hook_trace(quit.stack) == "ExitTaskScene.enter ExitTaskScene.save ExitTaskScene.exit"


def test_plugin_imports_nothing_until_fixture_is_used(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    assert 'pytest_scenestack' in sys.modules\n"
        "    assert not {'scenestack', 'statemachine'} & set(sys.modules)\n"
    )
    assert "1 passed" in run_python("-m", "pytest", "-q", cwd=tmp_path).stdout


class Family(Scene):
    pass


class Lock(Family):
    """Records the events a, b, c and d in that order, and ignores all others."""

    entered = ""

    def handle(self, event):
        if event == "abcd."[len(self.entered)]:
            self.entered += event


class Secret(Family):
    pass


def make_stack():
    stack = SceneStack(family=Family)
    stack.push(Lock)
    return stack


def is_locked(stack):
    return stack.top is None or stack.top.entered != "abcd"


def test_game_resolves_scene_ids_in_family(play_scenes):
    assert play_scenes("Lock", family=Family).stack.push("Secret").ok


def test_advance_completes_save_async_on_virtual_clock(play_scenes, tmp_path):
    class Level(Scene):
        def on_enter(self):
            self.saves = 0
            self.create_task(self.autosave())

        async def autosave(self):
            while True:
                await self.sleep(1)
                await snapshot.save_async(self.stack, tmp_path / "save.json")
                self.saves += 1

    game = play_scenes(Level)
    game.advance(seconds=10.5)
    assert game.stack.top.saves == 10


def test_explore_reports_scenes_never_reached():
    report = explore(make_stack, events="abc", walks=3)
    assert (bool(report), report.unreached, report.walks) == (True, ("Secret",), 3)
    assert str(report).endswith("never reached: Secret")


def test_explore_reports_scenes_reached():
    report = explore(make_stack, events="abc", walks=1)
    assert (report.reached, str(report).splitlines()[1]) == (("Lock",), "reached: Lock")


def test_explore_raises_for_empty_stack():
    with pytest.raises(ValueError, match="the stack is empty"):
        explore(lambda: SceneStack(), events="a")


@pytest.mark.parametrize(("result", "holds"), [(None, True), (1, True), (0, False), ([], False)])
def test_invariant_fails_for_false_values_except_none(result, holds):
    assert bool(explore(make_stack, events="a", invariants=[lambda _: result], walks=1)) is holds


def test_explore_shrinks_a_broken_invariant_to_a_test_that_fails(play_scenes):
    report = explore(make_stack, events="abcdefgh", invariants=[is_locked])
    assert not report
    assert report.failure.actions == tuple(f"game.press('{key}')" for key in "abcd")
    assert str(report).endswith(report.failure.test)
    second_report = explore(make_stack, events="abcdefgh", invariants=[is_locked])
    assert (second_report.failure.test, second_report.actions) == (
        report.failure.test,
        report.actions,
    )
    exec(report.failure.test, namespace := dict(globals()))
    with pytest.raises(AssertionError, match="the invariant is_locked does not hold"):
        namespace["test_found_by_explore"](play_scenes)
