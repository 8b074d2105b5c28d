"""Validators and the `validate` hook."""

import pytest

from scenestack import Scene, Veto

from support import (
    A,
    B,
    C,
    TracedScene,
    inject_hook_action,
    make_raising_action,
    pop_hook_trace,
    push_scenes,
)


def make_raising_validator(scene_id, action, error):
    def validate_step(step):
        if (step.scene.scene_id, step.action) == (scene_id, action):
            raise error

    return validate_step


def test_vetoed_push_does_not_pause_scene_below(stack):
    push_scenes(stack, A)
    stack.add_validator(make_raising_validator("B", "enter", Veto("locked")))
    result = stack.push(B)
    assert (result.ok, result.reason, result.target) == (False, "vetoed:locked", result.source)
    assert (pop_hook_trace(stack), stack.log, stack.dump()) == ("", ["A:enter"], "A=active")


def test_validator_receives_all_steps_before_commit(stack):
    class Level(Scene):
        def on_enter(self, level, hard=False, **extra): ...

    steps = []
    push_scenes(stack, A, B)

    @stack.add_validator
    def validate_step(step):
        steps.append((type(step.scene), *step[1:4], dict(step.params), stack.ids))

    stack.reset(Level, 3, seed=1)
    assert callable(validate_step)
    assert steps == [
        (B, "exit", "active", "exited", {}, ["A", "B"]),
        (A, "exit", "paused", "exited", {}, ["A", "B"]),
        (Level, "enter", "idle", "active", {"level": 3, "hard": False, "seed": 1}, ["A", "B"]),
    ]


def test_validate_hook_receives_steps_of_its_own_scene(stack):
    class Editor(TracedScene):
        def validate(self, step):
            self.trace("validate", step.action)
            if step.action == "exit":
                raise Veto("unsaved")

    stack.push(Editor)
    stack.push(B)
    assert stack.clear().reason == "vetoed:unsaved"
    assert pop_hook_trace(stack) == (
        "Editor.validate(enter) Editor.enter Editor.validate(pause) Editor.pause B.enter "
        "Editor.validate(exit)"
    )


def test_request_from_hook_is_validated_once(stack):
    steps = []
    push_scenes(stack, A)
    stack.add_validator(lambda step: steps.append(step.action))
    inject_hook_action(stack, "A", "update", lambda _: stack.push(B))
    stack.update(0)
    assert steps == ["pause", "enter"]


def test_refusal_precedence_is_duplicate_then_illegal_then_vetoed(stack):
    push_scenes(stack, A)
    stack.pause_top()
    stack.add_validator(make_raising_action(Veto("no")))
    reasons = [stack.push(A).reason, stack.push(B).reason, stack.pop().reason]
    assert reasons == ["duplicate:A", "illegal:paused->pause", "vetoed:no"]


def test_validator_error_propagates_and_leaves_stack_unchanged(stack):
    push_scenes(stack, A)
    stack.add_validator(make_raising_validator("B", "enter", KeyError("bug")))
    with pytest.raises(KeyError):
        stack.push(B)
    assert (stack.dump(), pop_hook_trace(stack)) == ("A=active", "")
    assert stack.push(C).ok
