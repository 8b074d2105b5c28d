from concurrent.futures import Future

import pytest

from scenestack import Refused, SceneStack, Veto
from scenestack.driver import Driver

from harness import EnterTaskScene, ExitTaskScene, Keys
from support import (
    A,
    B,
    C,
    Dialog,
    inject_hook_action,
    make_raising_action,
    pop_hook_trace,
    push_scenes,
)

STEP_SECONDS = 1 / 60


def create_driver(stack, *scenes, **options):
    driver = Driver(stack, Keys(), **options)
    push_scenes(stack, *scenes or [A])
    driver.advance(STEP_SECONDS)
    pop_hook_trace(stack)
    return driver


def send_events(driver, events):
    for event in events.split():
        driver.send(event)
    return pop_hook_trace(driver.stack)


def test_send_withholds_rest_of_press_from_scene_that_it_pushed(stack):
    driver = create_driver(stack)
    inject_hook_action(stack, "A", "handle", lambda _: stack.push(B))
    assert send_events(driver, '+n "n +n "n -n') == "A.handle(+n) A.handle(-n) A.pause B.enter"
    assert send_events(driver, '+n "n -n') == 'B.handle(+n) B.handle("n) B.handle(-n)'


def test_push_releases_held_keys_to_paused_scene(stack):
    driver = create_driver(stack)
    send_events(driver, "+w +d")
    stack.push(B)
    assert send_events(driver, "-w") == "A.handle(-w) A.handle(-d) A.pause B.enter"
    stack.pop()
    assert send_events(driver, "-d") == "B.exit A.resume"


def test_refused_push_releases_no_key(stack):
    driver = create_driver(stack)
    send_events(driver, "+w")
    stack.push(A)
    assert pop_hook_trace(stack) == ""


def test_async_push_releases_held_keys(stack):
    driver = create_driver(stack)
    send_events(driver, "+w")
    stack.push(EnterTaskScene)
    assert send_events(driver, "+x") == "A.handle(-w)"
    stack.settle()
    pop_hook_trace(stack)
    assert send_events(driver, "-w -x") == ""


@pytest.mark.parametrize("pause_in_background", [True, False])
def test_focus_loss_releases_held_keys(stack, pause_in_background):
    driver = create_driver(stack, pause_in_background=pause_in_background)
    send_events(driver, "+w")
    driver.set_focused(False)
    driver.set_focused(True)
    assert pop_hook_trace(stack) == "A.handle(-w)" + " A.pause A.resume" * pause_in_background
    assert send_events(driver, "+w") == "A.handle(+w)"


def test_send_delivers_each_event_once_for_any_step_count(stack):
    driver = create_driver(stack)
    driver.send("x")
    driver.advance(0)
    driver.send("y")
    driver.advance(3 * STEP_SECONDS)
    assert pop_hook_trace(stack) == "A.handle(x) A.handle(y) A.update A.update A.update"


def test_repeated_focus_events_suspend_and_wake_once_each(stack):
    driver = create_driver(stack)
    for focused in (False, False, True, True, False):
        driver.set_focused(focused)
    driver.set_minimised(True)
    driver.set_minimised(False)
    assert pop_hook_trace(stack) == "A.pause A.resume A.pause"


def test_set_focused_wakes_minimised_game(stack):
    driver = create_driver(stack)
    driver.set_focused(False)
    driver.set_minimised(True)
    pop_hook_trace(stack)
    driver.set_focused(True)
    assert pop_hook_trace(stack) == "A.resume"


@pytest.mark.parametrize("rate", [60, None])
@pytest.mark.parametrize("delay", ["background", "load"])
def test_advance_after_long_delay_runs_one_normal_step(stack, delay, rate):
    driver = create_driver(stack, rate=rate)
    for _ in range(5):
        driver.advance(STEP_SECONDS)
    if delay == "background":
        driver.set_focused(False)
        driver.advance(STEP_SECONDS)
        driver.set_focused(True)
    else:
        stack.push(B)
        driver.advance(STEP_SECONDS)  # the frame whose on_enter is slow
    pop_hook_trace(stack)
    driver.advance(600)
    assert (pop_hook_trace(stack).count("update"), driver.clock.dt) == (1, STEP_SECONDS)


def test_advance_updates_scene_that_entered_in_same_frame(stack):
    driver = create_driver(stack)
    inject_hook_action(stack, "A", "update", lambda _: stack.go(B))
    inject_hook_action(stack, "B", "update", lambda _: stack.go(C))
    driver.advance(STEP_SECONDS)
    assert pop_hook_trace(stack) == "A.update A.exit B.enter B.update B.exit C.enter C.update"
    stack.go(A)
    driver.advance(0)
    assert pop_hook_trace(stack) == "C.exit A.enter A.update"


def test_advance_sets_stack_alpha(stack):
    create_driver(stack).advance(STEP_SECONDS / 4)
    assert stack.alpha == pytest.approx(0.25)


def test_advance_runs_exit_task_while_unfocused(stack):
    driver = create_driver(stack, ExitTaskScene)
    stack.go(B)
    driver.set_focused(False)
    driver.advance(STEP_SECONDS)
    assert pop_hook_trace(stack) == "ExitTaskScene.pause ExitTaskScene.save"


def test_request_close_stops_running_and_exit_shuts_down(stack):
    with create_driver(stack, ExitTaskScene) as driver:
        driver.request_close()
        driver.advance(STEP_SECONDS)
        assert not driver.running
    assert pop_hook_trace(stack) == "ExitTaskScene.save ExitTaskScene.exit"


def test_request_close_while_minimised_restores_window_and_asks_once(stack):
    driver = create_driver(stack, on_close=lambda stack: stack.ask(Dialog))
    driver.bring_back = lambda: stack.context.append("restored")
    driver.set_focused(False)
    driver.set_minimised(True)
    driver.request_close()
    driver.request_close()
    assert pop_hook_trace(stack) == "A.pause A.resume A.pause Dialog.enter restored"


def test_request_close_quits_only_after_dialog_confirms(stack):
    driver = create_driver(stack, on_close=lambda stack: stack.ask(Dialog))
    driver.request_close()
    stack.pop(False)
    assert driver.running
    driver.request_close()
    stack.pop(True)
    assert not driver.running


@pytest.mark.parametrize(("answer", "running"), [(True, False), (False, True), (None, True)])
def test_request_close_quits_only_if_on_close_returns_true(stack, answer, running):
    driver = create_driver(stack, on_close=lambda _: answer)
    driver.request_close()
    assert driver.running is running


@pytest.mark.parametrize("is_repeated", [False, True])
def test_request_close_waits_for_async_change_unless_repeated(stack, is_repeated):
    driver, load_future = create_driver(stack, on_close=lambda stack: stack.ask(Dialog)), Future()
    inject_hook_action(stack, "EnterTaskScene", "load", lambda _: load_future)
    stack.go(EnterTaskScene)
    driver.advance(STEP_SECONDS)
    for _ in range(1 + is_repeated):
        driver.request_close()
    load_future.set_result(None)
    driver.advance(STEP_SECONDS)
    assert (driver.running, Dialog in stack) == (not is_repeated, not is_repeated)
    stack.shutdown()


def test_request_close_quits_if_dialog_is_refused(stack):
    driver = create_driver(stack, on_close=lambda stack: stack.ask(Dialog))
    stack.pause_top()
    driver.request_close()
    assert not driver.running


@pytest.mark.parametrize(("error", "expected_error"), [(OSError(), OSError), (Veto("no"), Refused)])
def test_exit_raises_if_first_scene_fails_before_enter(error, expected_error):
    stack = SceneStack(context=[])
    inject_hook_action(stack, "EnterTaskScene", "load", make_raising_action(error))
    with pytest.raises(expected_error), Driver(stack) as driver:
        driver.start(EnterTaskScene)
        while driver.running:
            driver.advance(STEP_SECONDS)


def test_send_runs_new_tasks_before_next_event(stack):
    async def buy():
        stack.context.append(f"bought:{await stack.ask(Dialog)}")

    driver = create_driver(stack, A, B)
    inject_hook_action(stack, "B", "handle", lambda shop: shop.create_task(buy()))
    assert send_events(driver, "buy buy") == "B.handle(buy) B.pause Dialog.enter Dialog.handle(buy)"
    inject_hook_action(stack, "Dialog", "handle", lambda dialog: dialog.close(True))
    inject_hook_action(stack, "B", "handle", lambda shop: shop.close())
    assert "B.resume bought:True B.handle(leave) B.exit" in send_events(driver, "yes leave")
