"""The lifecycle's transitions, and the state machines that run them."""

import gc
import json
import signal

import pytest
from statemachine import StateMachine

from scenestack import Action, Lifecycle, SceneStack, SceneState, transition

from support import ROOT, A, B, pop_hook_trace, push_scenes

TRANSITIONS = {
    ("idle", "enter"): "active",
    ("active", "pause"): "paused",
    ("active", "exit"): "exited",
    ("paused", "resume"): "active",
    ("paused", "exit"): "exited",
}
TRACES = (ROOT / "tests/data/kernel-traces.jsonl").read_text("utf-8").splitlines()


@pytest.mark.parametrize("action", Action)
@pytest.mark.parametrize("state", SceneState)
def test_transition_matches_table(state, action):
    result = transition(state, action)
    target = TRANSITIONS.get((state, action))
    expected = (True, target, action) if target else (False, state, f"illegal:{state}->{action}")
    assert (result.ok, result.target, result.reason) == expected
    assert result.source is state
    assert bool(result) is result.ok
    assert transition(str(state), str(action)) == result


@pytest.mark.parametrize(("state", "action"), [("idle", "jump"), ("gone", "enter"), (None, "exit")])
def test_transition_with_unknown_name_raises_value_error(state, action):
    with pytest.raises(ValueError, match=r"(action|state) must be one of .*, got "):
        transition(state, action)


def test_result_is_immutable():
    with pytest.raises(AttributeError):
        transition("idle", "enter").ok = False


@pytest.mark.parametrize("line", TRACES, ids=range(len(TRACES)))
def test_requests_match_recorded_traces(line):
    trace, stack = json.loads(line), SceneStack()
    for step in trace["steps"]:
        name, *args = step.pop("call")
        result = getattr(stack, name)(*args)
        actual = {key: getattr(result, key) for key in ("ok", "source", "target", "reason")}
        assert {**actual, "dump": stack.dump()} == step
    assert stack.log == trace["log"]


@pytest.fixture
def events(monkeypatch):
    """The list of (machine, event) for each transition of a `Lifecycle`."""
    transitions, original_init = [], Lifecycle.__init__

    class Listener:
        def after_transition(self, machine, event):
            transitions.append((machine, str(event)))

    monkeypatch.setattr(
        Lifecycle, "__init__", lambda *args: original_init(*args, listeners=[Listener()])
    )
    return transitions


def test_each_activation_has_own_machine_from_pool(stack, events):
    stack.push(A)
    stack.push(B)
    stack.pop()
    stack.push(B)
    machines = list(dict.fromkeys(machine for machine, _ in events))
    assert all(isinstance(machine, StateMachine) for machine in machines)
    assert [(machines.index(machine), event) for machine, event in events] == [
        (0, "enter"),
        (0, "pause"),
        (1, "enter"),
        (1, "exit"),
        (0, "resume"),
        (0, "pause"),
        (1, "enter"),
    ]


def test_illegal_step_is_rejected_by_state_machine(stack, monkeypatch):
    rejected_events, send = [], Lifecycle.send

    def send_and_record(machine, event):
        with pytest.raises(Lifecycle.TransitionNotAllowed) as exc_info:
            send(machine, event)
        rejected_events.append(event)
        raise exc_info.value

    monkeypatch.setattr(Lifecycle, "send", send_and_record)
    stack.push(A)
    assert stack.resume_top().reason == "illegal:active->resume"
    assert rejected_events == ["resume"]


def test_frame_calls_do_not_access_state_machine(stack, monkeypatch):
    push_scenes(stack, A)
    monkeypatch.setattr(Lifecycle, "__getattribute__", None)
    stack.update(1)
    stack.handle(1)
    stack.draw(1)
    stack.resize(1)
    assert pop_hook_trace(stack) == "A.update A.handle(1) A.draw A.resize(1)"


@pytest.mark.parametrize("hook", ["before_transition", "after_transition"])
@pytest.mark.usefixtures("default_sigint_handler")
def test_sigint_in_state_machine_is_deferred_until_after_commit(stack, monkeypatch, hook):
    pending_signals, original_init = [], Lifecycle.__init__

    def raise_pending_signal(self):
        if pending_signals:
            signal.raise_signal(pending_signals.pop())

    listener = type("Listener", (), {hook: raise_pending_signal})
    monkeypatch.setattr(
        Lifecycle, "__init__", lambda *args: original_init(*args, listeners=[listener()])
    )
    push_scenes(stack, A)
    pending_signals.append(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        stack.push(B)
    assert (stack.dump(), pop_hook_trace(stack)) == ("A=paused,B=active", "A.pause B.enter")
    assert stack.pop().ok
    assert stack.dump() == "A=active"


@pytest.mark.usefixtures("gc_disabled")
def test_requests_create_no_reference_cycles(stack):
    def make_requests():
        stack.go(B)
        stack.ask(A).then(print)
        stack.pop(1)
        stack.update(0)
        stack.top.call_later(1, print)
        stack.back()
        stack.reset(A)

    stack.push(A)
    make_requests()
    gc.collect()
    make_requests()
    assert gc.collect() == 0
