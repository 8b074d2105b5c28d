"""`ask` and its `Answer`."""

import pytest

from scenestack import Refused, Veto

from harness import EnterTaskScene, parametrize_loop_modes
from support import A, B, C, inject_hook_action, make_raising_action, pop_hook_trace, push_scenes


@pytest.mark.parametrize(
    ("make_request", "answer"),
    [
        (lambda stack: stack.top.close("yes"), "yes"),
        (lambda stack: stack.pop(), None),
        (lambda stack: stack.back("yes"), "yes"),
        (lambda stack: (stack.go(C), stack.pop("yes")), "yes"),
        (lambda stack: (stack.push(C), stack.pop_to(A, "yes")), "yes"),
    ],
)
@parametrize_loop_modes
async def test_ask_returns_exit_value_of_stack_entry(loop_driver, stack, make_request, answer):
    async def await_answer():
        return await stack.ask(B, text="Quit?")

    push_scenes(stack, A)
    task = stack.top.create_task(await_answer())
    await loop_driver.run()
    assert pop_hook_trace(stack) == "A.pause B.enter(text=Quit?)"
    make_request(stack)
    await loop_driver.run()
    assert task.result() == answer
    assert "result" not in pop_hook_trace(stack)


@pytest.mark.parametrize(
    "make_request",
    [
        lambda stack: stack.clear(),
        lambda stack: stack.reset(C),
        lambda stack: stack.shutdown(),
        lambda stack: (
            inject_hook_action(stack, "C", "enter", make_raising_action(KeyError())),
            stack.reset(C),
        ),
    ],
)
def test_ask_answers_none_when_entry_is_discarded(stack, make_request):
    answers = []
    push_scenes(stack, A)
    stack.ask(B).then(answers.append)
    try:
        make_request(stack)
    except KeyError:
        assert (stack.ids, answers) == (["A", "B"], [])
        stack.pop()
    assert answers == [None]


@pytest.mark.parametrize(("scene", "reason"), [(A, "duplicate:A"), (EnterTaskScene, "vetoed:no")])
@parametrize_loop_modes
async def test_awaiting_refused_ask_raises_refused(loop_driver, stack, scene, reason):
    async def await_answer():
        with pytest.raises(Refused) as exc_info:
            await answer
        return exc_info.value.result.reason

    answers = []
    push_scenes(stack, A)
    inject_hook_action(stack, "EnterTaskScene", "load", make_raising_action(Veto("no")))
    answer = stack.ask(scene)
    answer.then(answers.append)
    task = stack.top.create_task(await_answer())
    await loop_driver.run()
    assert (task.result(), answers) == (reason, [None])


def test_bool_of_answer_raises_type_error(stack):
    with pytest.raises(TypeError, match="await it"):
        bool(stack.ask(A))
