"""Which scenes receive `update`, `handle`, `draw` and `resize`."""

import pytest

from scenestack import SceneStack

from support import A, B, C, Dialog, TracedScene, inject_hook_action, pop_hook_trace, push_scenes


def test_frame_calls_on_empty_stack_do_nothing(stack):
    stack.update(0)
    stack.draw(0)
    assert stack.handle(0) is False


def test_update_and_handle_reach_only_active_scene(stack):
    push_scenes(stack, A, B)
    stack.update(0)
    assert stack.handle("x") is False
    inject_hook_action(stack, "B", "handle", lambda _: "yes")
    assert stack.handle("y") is True
    assert pop_hook_trace(stack) == "B.update B.handle(x) B.handle(y)"


def test_paused_top_receives_only_draw(stack):
    push_scenes(stack, A, B)
    stack.pause_top()
    pop_hook_trace(stack)
    stack.update(0)
    stack.handle(0)
    stack.draw(0)
    assert pop_hook_trace(stack) == "B.draw"


def test_draw_starts_at_topmost_non_overlay(stack):
    push_scenes(stack, A, B, Dialog, Dialog)
    stack.draw(0)
    assert pop_hook_trace(stack) == "B.draw Dialog.draw Dialog#2.draw"
    stack.top.is_overlay = False
    stack.draw(0)
    assert pop_hook_trace(stack) == "Dialog#2.draw"


def test_resize_reaches_covered_and_entering_scenes(stack):
    push_scenes(stack, A, B)
    stack.resize(9)
    stack.go(C)
    assert pop_hook_trace(stack) == "A.resize(9) B.resize(9) B.exit C.enter C.resize(9)"
    assert stack.size == 9


def test_draw_in_hook_draws_current_scenes(stack):
    push_scenes(stack, A)
    inject_hook_action(stack, "A", "handle", lambda _: (stack.push(B), stack.draw(0)))
    stack.handle(0)
    assert pop_hook_trace(stack) == "A.handle(0) A.draw A.pause B.enter"


def test_update_in_hook_raises_runtime_error(stack):
    push_scenes(stack, B)
    inject_hook_action(stack, "B", "update", lambda _: stack.update(0))
    with pytest.raises(RuntimeError, match=r"update\(\) inside a hook"):
        stack.update(0)


def test_scene_can_update_independent_stack(stack):
    inner_stack = SceneStack(context=stack.context)

    class Outer(TracedScene):
        def update(self, dt):
            assert not inner_stack.go(A).pending
            inner_stack.update(dt)

    push_scenes(stack, Outer)
    stack.update(0)
    assert pop_hook_trace(stack) == "A.enter A.update"
