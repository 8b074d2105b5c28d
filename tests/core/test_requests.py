"""The steps and the result of each request, and the stack's read-only properties."""

import pytest

from scenestack import Scene, SceneStack

from support import (
    SPECIAL_CHARACTER_IDS,
    A,
    B,
    C,
    Dialog,
    ReentrantScene,
    pop_hook_trace,
    push_scenes,
)


def summarize_result(result):
    return result.ok, result.source, result.target, result.reason


@pytest.mark.parametrize(
    ("method_name", "args", "expected_hooks", "dump", "result"),
    [
        ("push", [C], "B.pause C.enter", "A=paused,B=paused,C=active", "idle active enter"),
        ("pop", [], "B.exit A.resume", "A=active", "active exited exit"),
        ("pop", [None], "B.exit A.resume A.result(None)", "A=active", "active exited exit"),
        ("pause_top", [], "B.pause", "A=paused,B=paused", "active paused pause"),
        ("replace", [C, 1], "B.exit C.enter(1)", "A=paused,C=active", "idle active enter"),
        ("go", [C], "B.exit C.enter", "A=paused,C=active", "idle active enter"),
        ("back", [7], "B.exit A.resume A.result(7)", "A=active", "active exited exit"),
        ("pop_to", [A, 7], "B.exit A.resume A.result(7)", "A=active", "active exited exit"),
        ("reset", [A], "B.exit A.exit A.enter", "A=active", "idle active enter"),
        ("clear", [], "B.exit A.exit", "", "active exited exit"),
    ],
)
def test_request_runs_expected_steps(stack, method_name, args, expected_hooks, dump, result):
    push_scenes(stack, A, B)
    assert summarize_result(getattr(stack, method_name)(*args)) == (True, *result.split())
    assert (pop_hook_trace(stack), stack.dump()) == (expected_hooks, dump)


@pytest.mark.parametrize("method_name", ["pop", "back", "clear", "pause_top", "resume_top"])
def test_request_on_empty_stack_is_refused_as_empty(stack, method_name):
    assert summarize_result(getattr(stack, method_name)()) == (False, "idle", "idle", "empty")


@pytest.mark.parametrize("method_name", ["go", "replace", "reset"])
def test_go_replace_and_reset_push_on_empty_stack(stack, method_name):
    assert getattr(stack, method_name)(A).ok
    assert (stack.dump(), stack.history) == ("A=active", [])


def test_push_on_paused_top_is_refused(stack):
    push_scenes(stack, A, B)
    stack.pause_top()
    assert summarize_result(stack.push(C)) == (False, "paused", "paused", "illegal:paused->pause")
    assert stack.push(A).reason == "duplicate:A"


def test_pop_exits_paused_top(stack):
    push_scenes(stack, A, B)
    stack.pause_top()
    assert summarize_result(stack.pop()) == (True, "paused", "exited", "exit")
    assert stack.dump() == "A=active"


def test_pop_to_resumes_only_target_scene(stack):
    push_scenes(stack, A, B, C)
    stack.pop_to("A")
    assert pop_hook_trace(stack) == "C.exit B.exit A.resume"


def test_pop_to_absent_or_top_scene_is_refused(stack):
    push_scenes(stack, A, B)
    assert stack.pop_to(C).reason == "unknown:C"
    assert stack.pop_to(A()).reason == "unknown:A"
    assert stack.pop_to(B).reason == "empty"
    assert (stack.ids, pop_hook_trace(stack)) == (["A", "B"], "")


def test_back_enters_with_previous_parameters(stack):
    stack.push(A, 1, page=2)
    stack.go(B)
    stack.go(C)
    assert stack.history == ["A", "B"]
    stack.back()
    pop_hook_trace(stack)
    assert stack.back("done").reason == "exit"
    assert pop_hook_trace(stack) == "B.exit A.enter(1,page=2) A.result(done)"
    assert stack.back().reason == "empty"
    assert stack.dump() == "A=active"


def test_history_is_per_stack_entry(stack):
    stack.push(A)
    stack.go(B)
    stack.push(C)
    assert (stack.history, stack.history_of(B)) == ([], ["A"])
    stack.go(A)
    stack.replace(ReentrantScene)
    assert stack.history == ["C"]
    stack.pop()
    stack.push(C)
    assert stack.history == []
    stack.reset(B)
    assert stack.history == []


def test_go_to_non_reentrant_top_is_refused_as_duplicate(stack):
    push_scenes(stack, A)
    assert stack.go(A).reason == stack.replace(A).reason == "duplicate:A"


def test_go_to_reentrant_top_restarts_it(stack):
    stack.push(ReentrantScene, 1)
    pop_hook_trace(stack)
    assert stack.go(ReentrantScene, 2).ok and stack.replace("ReentrantScene", 3).ok
    assert (
        pop_hook_trace(stack)
        == "ReentrantScene.exit ReentrantScene.enter(2) ReentrantScene.exit ReentrantScene.enter(3)"
    )
    assert (stack.history, stack.top.enter_count) == (["ReentrantScene"], 3)
    stack.back()
    assert pop_hook_trace(stack) == "ReentrantScene.exit ReentrantScene.enter(1)"


def test_go_to_covered_reentrant_scene_is_refused_as_duplicate(stack):
    push_scenes(stack, ReentrantScene)
    stack.push(B)
    assert stack.go(ReentrantScene).reason == "duplicate:ReentrantScene"


def test_duplicate_with_parameters_logs_hint(stack, caplog):
    stack.push(A)
    stack.go(A)
    assert caplog.messages == []
    stack.go(A, level=2)
    assert caplog.messages == [
        "go(A) was refused: duplicate:A; set reentrant = True on A to restart it"
    ]


def test_stackable_scenes_get_numbered_ids(stack):
    push_scenes(stack, Dialog, Dialog, A, Dialog)
    assert (
        stack.ids == [scene.scene_id for scene in stack] == ["Dialog", "Dialog#2", "A", "Dialog#3"]
    )
    assert len({id(scene) for scene in stack}) == 4
    stack.go(B)
    stack.back()
    assert stack.ids[-1] == "Dialog#3"
    stack.pop_to("Dialog#2")
    stack.push(stack.top)
    assert stack.ids == ["Dialog", "Dialog#2", "Dialog#3"]
    stack.push(A)
    assert stack.go(Dialog).reason == "duplicate:Dialog"


def test_stackable_instance_regains_its_id_on_exit(stack):
    second = Dialog()
    push_scenes(stack, Dialog, second)
    assert (stack.top, second.scene_id) == (second, "Dialog#2")
    second.close()
    assert (stack.ids, second.scene_id) == (["Dialog"], "Dialog")


def test_empty_stack_has_empty_properties(stack):
    assert (stack.top, stack.ids, stack.history, stack.dump(), stack.log) == (None, [], [], "", [])


def test_iteration_and_len_cover_all_scenes(stack):
    push_scenes(stack, A, B)
    assert [type(scene) for scene in stack] == [A, B]
    assert len(stack) == 2


def test_in_operator_accepts_class_id_or_instance(stack):
    push_scenes(stack, A, B)
    assert A in stack and "B" in stack and stack.top in stack
    assert C not in stack and B() not in stack


def test_state_of_log_and_repr_reflect_pushes(stack):
    push_scenes(stack, A, B)
    assert [stack.state_of(scene) for scene in (A, "B", C)] == ["paused", "active", None]
    assert stack.log == ["A:enter", "A:pause", "B:enter"]
    assert repr(stack) == "<SceneStack A=paused,B=active>"


def test_observer_receives_every_result_until_unsubscribed(stack):
    results = []
    unsubscribe = stack.observe(
        lambda result, steps: results.append((result.reason, [step.action for step in steps]))
    )
    stack.push(A)
    stack.push(B)
    stack.push(A)
    unsubscribe()
    unsubscribe()
    stack.pop()
    assert results == [("enter", ["enter"]), ("enter", ["pause", "enter"]), ("duplicate:A", [])]


def test_then_on_final_result_calls_callback_immediately(stack):
    results, result = [], stack.push(A)
    result.then(results.append)
    assert results == [result]


@pytest.mark.parametrize("scene_id", SPECIAL_CHARACTER_IDS)
def test_push_accepts_any_string_as_id(scene_id):
    stack = SceneStack()
    stack.push(scene_id)
    stack.push("top")
    assert stack.push(scene_id).reason == f"duplicate:{scene_id}"
    assert stack.pop_to(scene_id).ok
    assert (stack.ids, stack.top.scene_id, stack.dump()) == (
        [scene_id],
        scene_id,
        f"{scene_id}=active",
    )


def test_request_passes_keywords_of_any_name(stack):
    names = dict.fromkeys(["scene", "value", "event", "delay", "source", "args", "request"], 0)
    for request in (stack.push, stack.go, stack.replace, stack.reset):
        assert request(ReentrantScene, **names).ok
        assert pop_hook_trace(stack).endswith(
            "(scene=0,value=0,event=0,delay=0,source=0,args=0,request=0)"
        )


def test_log_and_history_limits_keep_latest_items():
    stack = SceneStack(log_limit=3, history_limit=2)
    for name in "abcde":
        stack.go(name)
    assert (stack.log, stack.history) == (["d:enter", "d:exit", "e:enter"], ["c", "d"])


def test_log_and_history_limits_have_defaults_and_accept_none():
    bounded, unbounded = SceneStack(), SceneStack(log_limit=None, history_limit=None)
    for index in range(5_001):
        bounded.go("ab"[index % 2])
        unbounded.go("ab"[index % 2])
    assert (len(bounded.log), len(bounded.history)) == (10_000, 1_000)
    assert (len(unbounded.log), len(unbounded.history)) == (10_001, 5_000)


def test_push_overflows_after_ten_thousand_scenes():
    class Card(Scene):
        stackable = True

    stack = SceneStack()
    assert all(stack.push(Card).ok for _ in range(10_000))
    assert stack.push(Card).reason == "overflow"
    assert stack.top.scene_id == "Card#10000"
    assert stack.clear().ok
