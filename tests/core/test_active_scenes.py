"""Several active scenes on one stack, and `remove`, `get` and `start_over`."""

import pytest

from scenestack import Scene, SceneStack, snapshot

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


class Inventory(TracedScene):
    is_overlay = True
    pauses_below = False


class Chat(Inventory):
    blocks_input = False


def test_scene_below_keeps_updating_if_pauses_below_is_false(stack):
    push_scenes(stack, A)
    stack.top.call_later(1, lambda: stack.context.append("timer"))
    stack.push(Inventory)
    stack.update(1)
    stack.handle("x")
    assert stack.dump() == "A=active,Inventory=active"
    assert (
        pop_hook_trace(stack)
        == "Inventory.enter timer A.update Inventory.update Inventory.handle(x)"
    )


@pytest.mark.parametrize(
    ("make_request", "ids", "history"),
    [
        (lambda scene: scene.stack.replace(B), ["C", "B"], ["Dialog"]),
        (lambda scene: scene.stack.go(B), ["C", "B"], ["Dialog", "A"]),
        (lambda scene: scene.stack.go(Inventory), ["C", "Inventory"], ["Dialog", "A"]),
        (lambda scene: scene.stack.back(), ["C", "Dialog"], []),
        (lambda scene: scene.close(), ["C"], []),
    ],
)
def test_request_from_lower_active_scene_exits_scenes_above(stack, make_request, ids, history):
    answers = []
    push_scenes(stack, C, Dialog)
    stack.go(A)
    stack.ask(Inventory).then(answers.append)
    inject_hook_action(stack, "A", "update", make_request)
    pop_hook_trace(stack)
    stack.update(0)
    assert pop_hook_trace(stack).startswith("A.update Inventory.update Inventory.exit A.exit")
    assert (stack.ids, stack.history, answers) == (ids, history, [None])


def test_unhandled_event_propagates_unless_blocks_input(stack):
    push_scenes(stack, A, Inventory, Chat)
    assert not stack.handle(1)
    inject_hook_action(stack, "Chat", "handle", lambda _: True)
    assert stack.handle(2)
    assert pop_hook_trace(stack) == "Chat.handle(1) Inventory.handle(1) Chat.handle(2)"


@pytest.mark.parametrize(
    ("cover", "uncover"),
    [
        (lambda stack: stack.push(B), SceneStack.pop),
        (SceneStack.pause_top, SceneStack.resume_top),
        (SceneStack.suspend, SceneStack.wake),
    ],
)
def test_active_scenes_pause_top_first_and_resume_bottom_first(stack, cover, uncover):
    push_scenes(stack, C, A, Chat)
    cover(stack)
    uncover(stack)
    hooks = [hook for hook in stack.context if not hook.startswith("B")]
    assert hooks == ["Chat.pause", "A.pause", "A.resume", "Chat.resume"]


def test_go_pauses_or_resumes_scene_below_as_needed(stack):
    push_scenes(stack, A, Chat)
    stack.go(B)
    stack.back()
    assert pop_hook_trace(stack) == "Chat.exit A.pause B.enter B.exit A.resume Chat.enter"


def test_pauses_below_set_in_constructor_takes_effect(stack):
    class Toast(TracedScene):
        def __init__(self):
            self.pauses_below = False

    push_scenes(stack, A, Toast)
    assert stack.dump() == "A=active,Toast=active"


def test_load_restores_several_active_scenes(stack):
    push_scenes(stack, C, A, Chat)
    snapshot.from_data(stack, snapshot.to_data(stack))
    assert stack.dump() == "C=paused,A=active,Chat=active"


def test_remove_exits_only_the_named_scene(stack):
    answers = []
    push_scenes(stack, A)
    stack.ask(B).then(answers.append)
    push_scenes(stack, Dialog)
    result = stack.remove(B, "gone")
    assert (pop_hook_trace(stack), stack.dump(), answers) == (
        "B.exit",
        "A=paused,Dialog=active",
        ["gone"],
    )
    assert (result.source, result.target, stack.remove(B).reason) == (
        "paused",
        "exited",
        "unknown:B",
    )
    stack.remove("Dialog", 1)
    assert pop_hook_trace(stack) == "Dialog.exit A.resume A.result(1)"


def test_remove_resumes_scene_that_the_removed_one_paused(stack):
    push_scenes(stack, A, B, Chat)
    stack.remove(B)
    assert (pop_hook_trace(stack), stack.dump()) == ("B.exit A.resume", "A=active,Chat=active")


def test_remove_keeps_ids_of_stackable_copies_unique(stack):
    push_scenes(stack, Dialog, Dialog)
    stack.remove("Dialog")
    stack.push(Dialog)
    assert (stack.ids, stack.get(Dialog)) == (["Dialog#2", "Dialog#3"], stack.top)


def test_get_returns_topmost_match(stack):
    push_scenes(stack, Inventory, Chat, A)
    inventory, chat, _ = stack
    assert [stack.get(query) for query in (Inventory, "Inventory", inventory, B, "B")] == [
        chat,
        inventory,
        inventory,
        None,
        None,
    ]


class Cave(Scene):
    def __init__(self):
        self.opened = []

    def save_state(self):
        return self.opened

    def load_state(self, opened):
        self.opened = opened


def test_start_over_resets_instances_counts_history_and_time(stack):
    push_scenes(stack, A)
    stack.go(Cave)
    stack.top.opened.append("chest")
    stack.update(5)
    stack.back()
    stack.start_over(A)
    assert (stack.top.enter_count, stack.history, stack.time) == (1, [], 0)
    assert "Cave" not in str(snapshot.to_data(stack))
    stack.go(Cave)
    assert (stack.top.opened, stack.top.enter_count) == ([], 1)


def test_failed_start_over_keeps_session_state(stack):
    stack.push(Cave)
    stack.top.opened.append("chest")
    stack.go(A)
    expected = snapshot.to_data(stack)
    inject_hook_action(stack, "B", "enter", make_raising_action(KeyError()))
    with pytest.raises(KeyError):
        stack.start_over(B)
    assert snapshot.to_data(stack) == expected


def test_subclass_attributes_may_shadow_optional_members():
    class Form(Scene):
        on_shown = True

        def on_enter(self):
            self.input, self.share, self.substack = "box", 0.5, None

    class Window(SceneStack):
        def __init__(self):
            super().__init__()
            self.root = self.owner = self.time = "mine"

    window = Window()
    window.push(Form)
    window.update(1)
    assert (window.top.input, window.time, window.layer("x").root) == ("box", "mine", window)


def test_remove_keeps_paused_top_paused(stack):
    push_scenes(stack, A, B)
    stack.pause_top()
    stack.remove(A)
    assert stack.dump() == "B=paused"


def test_pop_to_answers_only_lowest_exited_ask_with_value(stack):
    answers = []
    push_scenes(stack, A)
    stack.ask(B).then(lambda value: answers.append(("B", value)))
    stack.ask(C).then(lambda value: answers.append(("C", value)))
    stack.pop_to(A, "yes")
    assert answers == [("C", None), ("B", "yes")]


def test_time_does_not_advance_while_suspended(stack):
    push_scenes(stack, A)
    stack.suspend()
    stack.update(5)
    stack.wake()
    stack.update(1)
    assert stack.time == 1
