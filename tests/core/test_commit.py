"""Exceptions and interrupts during a commit or a frame call."""

import contextlib
import itertools
import signal
import sqlite3
import sys

import pytest

from scenestack import Scene, SceneStack, Veto

from support import (
    A,
    B,
    C,
    inject_hook_action,
    make_raising_action,
    pop_hook_trace,
    push_scenes,
)


def test_constructor_error_propagates_and_leaves_stack_unchanged(stack):
    class Broken(Scene):
        __init__ = make_raising_action(OSError("no font"))

    results = []
    push_scenes(stack, A)
    stack.observe(lambda result, steps: results.append((result.reason, str(result.error), steps)))
    with pytest.raises(OSError, match="no font"):
        stack.push(Broken)
    assert (results, pop_hook_trace(stack)) == ([("failed:Broken", "no font", ())], "")


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_on_enter_error_resumes_scene_below(stack, error):
    def veto_exit(step):
        if step.action == "exit":
            raise Veto("a rollback must not be validated")

    def own_and_raise(self):
        self.own(lambda: stack.context.append("released"))
        stack.add_validator(veto_exit)
        raise error

    push_scenes(stack, A)
    inject_hook_action(stack, "B", "enter", own_and_raise)
    with pytest.raises(error):
        stack.push(B)
    stack.update(0)
    assert pop_hook_trace(stack) == "A.pause B.enter released A.resume A.update"
    assert stack.log[1:] == ["A:pause", "B:enter", "B:exit", "A:resume"]
    assert stack.push(B).ok


def test_on_enter_error_cancels_requests_of_that_scene(stack):
    results = []
    push_scenes(stack, A)
    inject_hook_action(stack, "B", "enter", lambda _: (stack.go(C).then(results.append), 1 / 0))
    with pytest.raises(ZeroDivisionError):
        stack.push(B)
    assert (stack.ids, [result.reason for result in results]) == (["A"], ["cancelled"])


def test_queued_request_reports_its_failure(stack):
    results, error = [], ValueError()
    push_scenes(stack, A)
    inject_hook_action(stack, "B", "enter", make_raising_action(error))
    inject_hook_action(
        stack, "A", "update", lambda _: (stack.push(B).then(results.append), stack.push(C))
    )
    with pytest.raises(ValueError):
        stack.update(0)
    assert [(result.reason, result.error) for result in results] == [("failed:B", error)]
    assert stack.ids == ["A", "C"]


def test_errors_of_other_hooks_are_grouped_and_change_completes(stack):
    push_scenes(stack, A, B)
    inject_hook_action(stack, "B", "exit", make_raising_action(KeyError()))
    inject_hook_action(stack, "A", "resume", make_raising_action(OSError()))
    stack.observe(make_raising_action(ValueError()))
    with pytest.raises(ExceptionGroup) as exc_info:
        stack.pop(1)
    assert [type(error) for error in exc_info.value.exceptions] == [KeyError, OSError, ValueError]
    assert (pop_hook_trace(stack), stack.dump()) == ("B.exit A.resume A.result(1)", "A=active")


@pytest.mark.parametrize("has_timer", [False, True], ids=["alone", "with a timer"])
@pytest.mark.parametrize("call", ["update", "handle", "draw"])
def test_frame_call_error_leaves_stack_usable(stack, call, has_timer):
    push_scenes(stack, A)
    if has_timer:
        stack.top.is_overlay = True
        stack.top.call_later(9, print)
    inject_hook_action(stack, "A", call, lambda _: (stack.push(B), 1 / 0))
    with pytest.raises(ZeroDivisionError):
        getattr(stack, call)(0)
    assert stack.ids == ["A"]
    assert not stack.pop().pending


@pytest.mark.usefixtures("default_sigint_handler")
def test_sigint_at_any_line_leaves_stack_consistent():
    def make_sigint_tracer(line):
        def trace(frame, event, _):
            if "scenestack" not in frame.f_code.co_filename:
                return None
            if event == "line" and next(line_counter) == line:
                signal.raise_signal(signal.SIGINT)
            return trace

        line_counter = itertools.count()
        return trace

    previous_tracer = sys.gettrace()
    for line in itertools.count():
        stack = SceneStack(context=[])
        push_scenes(stack, A, B)
        sys.settrace(make_sigint_tracer(line))
        try:
            stack.go(C)
            stack.update(0)
            stack.handle(0)
            stack.draw(0)
            stack.pop()
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(previous_tracer)
        assert stack.dump() in ("A=paused,B=active", "A=paused,C=active", "A=active")
        result = stack.shutdown()
        assert (result.ok, result.pending, len(stack)) == (True, False, 0)
    assert line > 100


def test_on_enter_error_is_passed_to_owned_context_manager(stack):
    database = sqlite3.connect(":memory:")
    database.execute("create table coins (count)")

    def own_and_raise(scene):
        scene.own(database).execute("insert into coins values (1)")
        raise ValueError

    inject_hook_action(stack, "A", "enter", own_and_raise)
    with contextlib.closing(database):
        with pytest.raises(ValueError):
            stack.push(A)
        assert database.execute("select * from coins").fetchall() == []
