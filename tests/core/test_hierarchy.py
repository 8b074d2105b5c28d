"""Layers, substacks and stacks that a scene owns."""

import gc
import threading
from concurrent.futures import Future

import pytest

from scenestack import Scene, SceneStack, Veto
from scenestack._core import StackListener, get_node

from harness import (
    EnterTaskScene,
    ExitTaskScene,
    SecondExitTaskScene,
    collect_final_reasons,
    parametrize_loop_modes,
)
from support import (
    A,
    B,
    C,
    Dialog,
    TracedScene,
    inject_hook_action,
    make_raising_action,
    pop_hook_trace,
    push_scenes,
)


class Console(TracedScene):
    blocks_input = True


def push_on_substack(stack, *scenes, name="inner"):
    inner = stack.top.substack(name)
    push_scenes(inner, *scenes)
    return inner


def trace_frame(stack):
    stack.update(0)
    stack.handle(0)
    stack.draw(0)
    return pop_hook_trace(stack).replace("(0)", "")


def test_frame_calls_reach_scenes_substacks_and_layers_in_order(stack):
    push_scenes(stack, A)
    push_on_substack(stack, B)
    push_scenes(stack.layer("hud"), C)
    push_scenes(stack.layer("toasts"), Dialog)
    assert trace_frame(stack) == (
        "A.update B.update C.update Dialog.update Dialog.handle C.handle B.handle A.handle "
        "A.draw B.draw C.draw Dialog.draw"
    )


@pytest.mark.parametrize(
    "get_nested_stack", [lambda stack: stack.layer("x"), lambda stack: stack.top.substack("x")]
)
def test_nested_scene_blocks_input_only_if_it_sets_blocks_input(stack, get_nested_stack):
    push_scenes(stack, A)
    push_scenes(get_nested_stack(stack), B, Console)
    stack.handle(1)
    get_nested_stack(stack).pop()
    stack.handle(2)
    assert (
        pop_hook_trace(stack) == "Console.handle(1) Console.exit B.resume B.handle(2) A.handle(2)"
    )


def test_nested_stack_exposes_root_owner_and_context(stack):
    push_scenes(stack, A)
    inner, with_context = push_on_substack(stack, B), stack.top.substack("own", context="mine")
    innermost, layer = inner.top.substack("x"), stack.layer("hud")
    stack.context, stack.alpha = ["new"], 0.5
    assert [nested.root for nested in (stack, innermost, layer)] == [stack] * 3
    assert [nested.owner for nested in (stack, layer, inner, innermost)] == [
        None,
        None,
        stack.top,
        inner.top,
    ]
    assert (innermost.context, layer.alpha, with_context.context) == (["new"], 0.5, "mine")
    assert stack.top.substack("own") is with_context


def test_substack_pauses_and_exits_before_owner_and_resumes_after(stack):
    push_scenes(stack, A)
    inner = push_on_substack(stack, C, B)
    stack.push(Dialog)
    assert (inner.dump(), trace_frame(stack)) == (
        "C=paused,B=paused",
        "B.pause A.pause Dialog.enter Dialog.update Dialog.handle A.draw B.draw Dialog.draw",
    )
    stack.pop()
    stack.pop()
    assert pop_hook_trace(stack) == "Dialog.exit A.resume B.resume B.exit C.exit A.exit"
    assert (inner.push(B).reason, len(inner), inner.shutdown().ok) == ("cancelled", 0, True)


def test_request_on_paused_substack_waits_for_resume(stack):
    push_scenes(stack, A)
    inner = push_on_substack(stack, B)
    push_scenes(stack, Dialog)
    reasons = collect_final_reasons(inner.go(C))
    stack.settle()
    assert reasons == []
    stack.pop()
    assert (reasons, inner.dump()) == (["enter"], "C=active")


def test_owner_resume_keeps_explicitly_paused_substack_paused(stack):
    push_scenes(stack, A)
    inner = push_on_substack(stack, B)
    inner.pause_top()
    stack.push(C)
    stack.pop()
    assert inner.dump() == "B=paused"


def test_substack_scene_can_replace_owner_under_non_pausing_scene(stack):
    class Chat(TracedScene):
        pauses_below = False

    push_scenes(stack, A)
    push_on_substack(stack, B)
    push_scenes(stack, Chat)
    inject_hook_action(stack, "B", "update", lambda scene: scene.stack.root.replace(C))
    stack.update(0)
    assert stack.ids == ["C"]


def test_requests_to_several_stacks_run_in_order(stack):
    inject_hook_action(
        stack, "A", "enter", lambda scene: (scene.substack("x").push(B), stack.push(C))
    )
    stack.push(A)
    assert pop_hook_trace(stack) == "A.enter B.enter B.pause A.pause C.enter"


def test_update_that_raises_cancels_requests_on_nested_stacks(stack):
    push_scenes(stack, A)
    inner, layer = push_on_substack(stack), stack.layer("x")
    inject_hook_action(stack, "A", "update", lambda _: (inner.push(B), layer.push(C), 1 / 0))
    with pytest.raises(ZeroDivisionError):
        stack.update(0)
    assert (inner.ids, layer.ids) == ([], [])


parametrize_nested_stacks = pytest.mark.parametrize(
    "attach",
    [lambda scene: scene.substack("x"), lambda scene: scene.own(SceneStack(context=scene.context))],
    ids=["substack", "owned"],
)


@parametrize_nested_stacks
def test_veto_in_nested_stack_refuses_owner_exit(stack, attach):
    push_scenes(stack, A)
    inner = attach(stack.top)
    push_scenes(inner, B)
    inner.add_validator(make_raising_action(Veto("mid-battle")))
    assert (stack.go(C).reason, inner.dump(), pop_hook_trace(stack)) == (
        "vetoed:mid-battle",
        "B=active",
        "",
    )


@parametrize_nested_stacks
@pytest.mark.parametrize("should_fail", [False, True])
@parametrize_loop_modes
async def test_go_from_task_runs_exit_tasks_of_nested_stack(
    loop_driver, stack, attach, should_fail
):
    async def request_go():
        reasons.append(collect_final_reasons(stack.go(C)))

    reasons = []
    push_scenes(stack, SecondExitTaskScene)
    inner = attach(stack.top)
    push_scenes(inner, ExitTaskScene)
    inject_hook_action(
        stack,
        "ExitTaskScene",
        "save",
        make_raising_action(OSError()) if should_fail else lambda scene: scene.sleep(0.02),
    )
    stack.top.create_task(request_go())
    await loop_driver.run()
    if should_fail:
        assert (reasons, stack.ids, inner.dump()) == (
            [["failed:ExitTaskScene"]],
            ["SecondExitTaskScene"],
            "ExitTaskScene=active",
        )
        assert inner.push(B).ok
    else:
        assert pop_hook_trace(stack) == (
            "ExitTaskScene.save ExitTaskScene.save-done SecondExitTaskScene.save "
            "ExitTaskScene.exit SecondExitTaskScene.exit C.enter"
        )


def test_owned_stack_gets_no_frames_and_is_reusable_after_owner_exit(stack):
    inner = SceneStack(context=stack.context)
    inject_hook_action(
        stack,
        "A",
        "enter",
        lambda scene: stack.context.append(str(scene.own(inner).push(B).pending)),
    )
    stack.push(A)
    assert trace_frame(stack) == "A.enter B.enter False A.update A.handle A.draw"
    inject_hook_action(stack, "B", "exit", lambda _: inner.push(C))
    stack.pop()
    assert (inner.ids, inner.push(C).ok, inner.root) == ([], True, inner)


@parametrize_loop_modes
async def test_pending_change_in_substack_keeps_owner_running(loop_driver, stack):
    push_scenes(stack, A)
    inner, future = push_on_substack(stack, B), Future()
    inject_hook_action(stack, "EnterTaskScene", "load", lambda _: future)
    inner.go(EnterTaskScene)
    await loop_driver.step()
    assert (trace_frame(stack), stack.busy) == (
        "EnterTaskScene.load A.update A.handle A.draw B.draw",
        False,
    )
    stack.push(Dialog)
    future.set_result(None)
    await loop_driver.run()
    assert inner.dump() == "B=paused"
    stack.pop()
    assert inner.dump() == "EnterTaskScene=active"


@parametrize_loop_modes
async def test_owner_exit_finishes_nested_exit_task_and_cancels_enter_task(loop_driver, stack):
    push_scenes(stack, A)
    saving, loading, future = (
        push_on_substack(stack, ExitTaskScene),
        push_on_substack(stack, name="other"),
        Future(),
    )
    inject_hook_action(stack, "ExitTaskScene", "save", lambda _: future)
    inject_hook_action(stack, "EnterTaskScene", "load", lambda _: Future())
    reasons = [
        collect_final_reasons(saving.pop()),
        collect_final_reasons(loading.push(EnterTaskScene)),
    ]
    await loop_driver.step()
    reasons.append(collect_final_reasons(stack.go(C)))
    await loop_driver.step()
    assert pop_hook_trace(stack) == "ExitTaskScene.save EnterTaskScene.load"
    future.set_result(None)
    await loop_driver.run()
    assert (
        pop_hook_trace(stack)
        == "ExitTaskScene.save-done ExitTaskScene.save ExitTaskScene.exit A.exit C.enter"
    )
    assert reasons == [["cancelled"], ["cancelled"], ["enter"]]


@parametrize_loop_modes
async def test_pending_change_freezes_substacks_and_updates_layers_without_input(
    loop_driver, stack
):
    push_scenes(stack, A)
    inner, layer, future = push_on_substack(stack, B), stack.layer("hud"), Future()
    push_scenes(layer, C)
    inject_hook_action(stack, "EnterTaskScene", "load", lambda _: future)
    stack.push(EnterTaskScene)
    await loop_driver.step()
    assert (inner.pop().pending, layer.push(Dialog).pending) == (True, False)
    assert trace_frame(stack).endswith(
        "Dialog.enter Dialog.update A.draw B.draw C.draw Dialog.draw"
    )
    future.set_exception(OSError())
    await loop_driver.run()
    assert inner.ids == []


@parametrize_loop_modes
async def test_exit_task_can_await_layer_request_but_not_own_substack(loop_driver, stack):
    async def save(scene):
        reasons.append((await stack.layer("toasts").push(EnterTaskScene)).reason)
        reasons.append((await inner.push(B)).reason)

    reasons = []
    push_scenes(stack, ExitTaskScene)
    inner = push_on_substack(stack)
    inject_hook_action(stack, "ExitTaskScene", "save", save)
    stack.pop()
    await loop_driver.run()
    assert (reasons, stack.ids) == (["enter", "busy"], [])


@parametrize_loop_modes
async def test_resize_suspend_and_shutdown_reach_layers(loop_driver, stack):
    push_scenes(stack, SecondExitTaskScene)
    push_on_substack(stack, B)
    layer = stack.layer("hud")
    push_scenes(layer, ExitTaskScene)
    stack.resize(1)
    stack.suspend()
    queued_reasons = collect_final_reasons(stack.layer("late").push(C))
    assert pop_hook_trace(stack) == (
        "SecondExitTaskScene.resize(1) B.resize(1) ExitTaskScene.resize(1) "
        "ExitTaskScene.pause B.pause SecondExitTaskScene.pause"
    )
    stack.wake()
    assert (
        pop_hook_trace(stack)
        == "SecondExitTaskScene.resume B.resume ExitTaskScene.resume C.enter C.resize(1)"
    )
    assert ((await loop_driver.close()).ok, queued_reasons) == (True, ["enter"])
    assert (
        pop_hook_trace(stack)
        == "ExitTaskScene.save SecondExitTaskScene.save C.exit ExitTaskScene.exit B.exit "
        "SecondExitTaskScene.exit"
    )


def test_layer_survives_clear_but_not_shutdown(stack):
    push_scenes(stack, A)
    push_scenes(stack.layer("hud"), B)
    stack.clear()
    assert stack.layer("hud").dump() == "B=active"
    assert (stack.shutdown().ok, pop_hook_trace(stack)) == (True, "A.exit B.exit")


@parametrize_loop_modes
async def test_substack_shutdown_frees_its_name(loop_driver, stack):
    push_scenes(stack, A)
    inner = push_on_substack(stack, ExitTaskScene)
    inject_hook_action(
        stack, "A", "handle", lambda scene: (inner.shutdown(), scene.substack("inner").push(B))
    )
    stack.handle(0)
    await loop_driver.run()
    assert (inner.ids, stack.top.substack("inner").ids) == ([], ["B"])
    assert "ExitTaskScene.save ExitTaskScene.exit" in pop_hook_trace(stack)


def test_crash_in_layer_skips_exit_tasks_of_root(stack, tmp_path):
    push_scenes(stack, ExitTaskScene)
    push_scenes(stack.layer("hud"), B)
    inject_hook_action(stack, "B", "update", make_raising_action(KeyError()))
    with pytest.raises(KeyError):
        stack.update(0)
    assert not stack.shutdown().ok
    assert "ExitTaskScene.save" not in pop_hook_trace(stack)


def test_request_on_layer_from_other_thread_is_queued(stack):
    push_scenes(stack, A)
    layer = stack.layer("toasts")
    thread = threading.Thread(target=lambda: stack.layer("toasts").push(B))
    thread.start()
    thread.join()
    assert layer.ids == []
    stack.update(0)
    assert layer.ids == ["B"]


def test_owner_exit_answers_ask_of_substack(stack):
    answers = []
    push_scenes(stack, A)
    push_on_substack(stack).ask(B).then(answers.append)
    stack.pop()
    assert answers == [None]


def nest_layers_forever(stack):
    while True:
        stack = stack.layer("deeper")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda stack: A().substack("x"),
            RuntimeError,
            r"A\.substack\(\): the scene is not on a stack",
        ),
        (lambda stack: stack.top.substack(B), TypeError, "name must be a non-empty str"),
        (lambda stack: [stack.layer("x", context=[]) for _ in "ab"], ValueError, "other keywords"),
        (lambda stack: stack.layer("x", famly=A), TypeError, "famly"),
        (lambda stack: stack.top.own(stack), ValueError, "attached to itself"),
        (lambda stack: stack.top.own(stack.layer("x")), ValueError, "attached already"),
        (lambda stack: stack.layer("x").update(0), RuntimeError, "updated with its root"),
        (lambda stack: stack.layer("x").suspend(), RuntimeError, "use pause_top"),
        (nest_layers_forever, ValueError, "nest at most 16 deep"),
        (lambda stack: stack.top.share(list, [1]), TypeError, "unhashable.*pass strings"),
        (lambda stack: stack.top.share(b"loaded"), TypeError, r"as in share\(load, path\)"),
    ],
)
def test_invalid_nesting_call_raises_with_hint(stack, call, error, message):
    push_scenes(stack, A)
    with pytest.raises(error, match=message):
        call(stack)
    assert stack.shutdown().ok


@pytest.mark.usefixtures("gc_disabled")
def test_activation_with_substack_and_share_creates_no_reference_cycles():
    class Room(Scene):
        reentrant = True

        def on_enter(self):
            self.substack("moods").push(Scene)
            self.share(str, self.enter_count)

    stack = SceneStack()
    for _ in range(3):
        gc.collect()
        stack.replace(Room)
        stack.update(0)
    assert gc.collect() == 0


def test_layer_error_keeps_request_of_main_scene(stack):
    push_scenes(stack, A)
    push_scenes(stack.layer("hud"), B)
    inject_hook_action(stack, "A", "update", lambda _: stack.push(C))
    inject_hook_action(stack, "B", "update", make_raising_action(KeyError()))
    with pytest.raises(KeyError):
        stack.update(0)
    assert stack.ids == ["A", "C"]


def test_aborted_shutdown_cancels_exit_task_of_owned_stack(stack):
    class AbortingListener(StackListener):
        def should_abort_shutdown(self, is_overdue):
            return True

    upload = Future()
    push_scenes(stack, A)
    owned = stack.top.own(SceneStack(context=stack.context))
    push_scenes(owned, ExitTaskScene)
    inject_hook_action(stack, "ExitTaskScene", "save", lambda _: upload)
    owned.pop()
    while "ExitTaskScene.save" not in stack.context:
        owned.update(0)
    get_node(stack).tree.listener = AbortingListener()
    stack.shutdown()
    owned.settle()
    assert upload.cancelled()
