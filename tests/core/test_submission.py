"""The order in which queued requests run, stale requests and the queue's limits."""

import pytest

from scenestack import Scene

from support import A, B, C, Dialog, ReentrantScene, inject_hook_action, pop_hook_trace, push_scenes


def test_replace_chain_in_on_enter_enters_each_scene_once(stack):
    inject_hook_action(stack, "A", "enter", lambda _: stack.replace(B))
    inject_hook_action(stack, "B", "enter", lambda _: stack.replace(C))
    assert stack.push(A).ok
    assert pop_hook_trace(stack) == "A.enter A.exit B.enter B.exit C.enter"
    assert stack.dump() == "C=active"


def test_request_for_entering_scene_is_refused_as_duplicate(stack):
    results = []
    push_scenes(stack, A)
    inject_hook_action(stack, "A", "exit", lambda _: results.append(stack.replace(B)))
    stack.replace(B)
    assert [(result.reason, result.pending) for result in results] == [("duplicate:B", False)]
    assert pop_hook_trace(stack) == "A.exit B.enter"


def test_two_pushes_in_one_update_run_in_order(stack):
    results = []
    push_scenes(stack, A)
    inject_hook_action(
        stack, "A", "update", lambda _: results.extend([stack.push(B), stack.push(C), stack.ids])
    )
    stack.update(0)
    first, second, ids_during_update = results
    assert (first.ok, first.pending, second.pending, ids_during_update) == (True, True, True, ["A"])
    assert stack.ids == ["A", "B", "C"]
    second.then(results.append)
    assert (results[-1].ok, results[-1].pending) == (True, False)


@pytest.mark.parametrize("method_name", ["go", "replace"])
def test_go_or_replace_from_covered_scene_is_refused_as_stale(stack, caplog, method_name):
    results = []
    push_scenes(stack, A)
    request = getattr(stack, method_name)
    inject_hook_action(
        stack, "A", "update", lambda _: (stack.push(B), request(C).then(results.append))
    )
    stack.update(0)
    assert ([result.reason for result in results], stack.ids) == (["stale:A"], ["A", "B"])
    assert caplog.messages == [
        f"{method_name}(C) was refused: stale:A; "
        "another scene covers A, so use reset, or pop_to(A) first"
    ]


@pytest.mark.parametrize("hook", ["pause", "draw", "resize"])
def test_go_from_any_hook_of_covered_scene_is_refused_as_stale(stack, hook):
    push_scenes(stack, A)
    inject_hook_action(stack, "A", hook, lambda _: stack.context.append(stack.go(C).reason))
    stack.push(Dialog)
    stack.draw(0)
    stack.resize(1)
    assert "stale:A" in pop_hook_trace(stack)
    assert stack.ids == ["A", "Dialog"]


def test_go_after_close_replaces_scene_below(stack):
    push_scenes(stack, A, B)
    inject_hook_action(stack, "B", "handle", lambda self: (self.close(), stack.go(C)))
    stack.handle(0)
    assert stack.ids == ["C"]


def test_second_close_is_refused_as_stale(stack):
    results = []
    push_scenes(stack, A, B, C)
    inject_hook_action(
        stack, "C", "handle", lambda self: (self.close(1), self.close(2).then(results.append))
    )
    stack.handle(0)
    assert pop_hook_trace(stack) == "C.handle(0) C.exit B.resume B.result(1)"
    assert [result.reason for result in results] == ["stale:C"]
    assert next(iter(stack)).close().reason == "stale:A"


def test_hooks_see_stack_state_after_commit(stack):
    push_scenes(stack, A)
    inject_hook_action(stack, "A", "pause", lambda _: stack.context.append(stack.dump()))
    stack.push(B)
    assert pop_hook_trace(stack) == "A.pause A=paused,B=active B.enter"


def test_observer_runs_after_requesting_hook_returns(stack):
    push_scenes(stack, A)
    stack.observe(lambda result, steps: stack.context.append(result.reason))
    inject_hook_action(
        stack, "A", "update", lambda _: (stack.push(A), stack.context.append("returned"))
    )
    stack.update(0)
    assert pop_hook_trace(stack) == "A.update returned duplicate:A"


def test_request_from_validator_runs_after_validated_request(stack):
    push_scenes(stack, A)
    stack.add_validator(
        lambda step: isinstance(step.scene, B) and step.source == "idle" and stack.push(C)
    )
    inject_hook_action(stack, "A", "update", lambda _: stack.push(B))
    stack.update(0)
    assert stack.ids == ["A", "B", "C"]


def test_endless_request_chain_overflows_at_depth_limit(stack):
    class Loop(Scene):
        reentrant = True

        def on_enter(self):
            self.last = self.stack.replace(Loop)

    assert stack.push(Loop).ok
    assert (stack.top.enter_count, stack.top.last.reason) == (1_000, "overflow")
    assert stack.push(A).ok


def test_branching_request_chain_terminates(stack):
    class Fork(Scene):
        reentrant = True

        def on_enter(self):
            self.stack.replace(Fork)
            self.stack.replace(Fork)

    stack.push(Fork)
    assert stack.top.enter_count <= 20_001


def test_observer_that_always_requests_overflows(stack):
    reasons = []
    stack.observe(lambda result, steps: (reasons.append(result.reason), stack.pop()))
    stack.pop()
    assert reasons == ["empty"] * 1_000 + ["overflow"]


def test_queue_overflows_after_ten_thousand_requests(stack):
    push_scenes(stack, ReentrantScene)
    stack.suspend()
    assert all(stack.resume_top().pending for _ in range(10_000))
    assert stack.resume_top().reason == "overflow"


def test_go_from_exited_scene_does_not_replace_covered_successor(stack):
    push_scenes(stack, A)
    inject_hook_action(
        stack, "A", "update", lambda _: (stack.go(B), stack.push(Dialog), stack.go(C))
    )
    stack.update(0)
    assert stack.ids == ["B", "Dialog"]


def test_on_pause_sees_entering_scene_as_top(stack):
    push_scenes(stack, A)
    inject_hook_action(
        stack, "A", "pause", lambda _: stack.context.append(stack.state_of(stack.top))
    )
    stack.push(B)
    assert pop_hook_trace(stack) == "A.pause active B.enter"


def test_answer_callback_of_exited_scene_cannot_go(stack):
    push_scenes(stack, A)
    inject_hook_action(stack, "A", "update", lambda _: stack.ask(B).then(lambda _: stack.go(C)))
    stack.update(0)
    stack.reset(ReentrantScene)
    assert stack.ids == ["ReentrantScene"]


def test_hook_requests_work_after_overflow(stack, monkeypatch):
    monkeypatch.setattr("scenestack._core.submission.MAX_QUEUE_LENGTH", 2)
    inject_hook_action(stack, "A", "enter", lambda _: [stack.push(Dialog) for _ in range(3)])
    stack.push(A)
    inject_hook_action(stack, "B", "enter", lambda _: stack.push(C))
    stack.reset(B)
    assert stack.ids == ["B", "C"]
