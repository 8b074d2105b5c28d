"""Saving, loading and recovering substacks."""

import pytest

from scenestack import SceneStack, snapshot
from scenestack.snapshot import SnapshotError

from harness import EnterTaskScene, ExitTaskScene
from support import (
    A,
    B,
    C,
    Dialog,
    TracedScene,
    inject_hook_action,
    make_raising_action,
    push_scenes,
)


class Phase(TracedScene):
    turns = 0

    def save_state(self):
        return self.turns

    def load_state(self, turns):
        self.turns = turns
        self.trace("state")


class Opening(Phase):
    pass


class Attack(Phase):
    pass


class Battle(TracedScene):
    def on_enter(self):
        self.phases = self.substack("phases")
        self.phases.push(Opening)


def start_battle(stack):
    stack.push(Battle)
    stack.top.phases.top.turns = 1
    stack.top.phases.go(Attack)
    stack.top.phases.top.turns = 3
    return stack.top.phases


@pytest.mark.parametrize("is_covered", [False, True])
def test_load_replaces_substack_scenes_pushed_by_on_enter(stack, caplog, is_covered):
    phases = start_battle(stack)
    push_scenes(stack.layer("hud"), C)
    if is_covered:
        stack.push(Dialog)
    loaded_stack = SceneStack(context=[])
    push_scenes(loaded_stack.layer("hud"), B)
    snapshot.from_data(loaded_stack.layer("hud"), snapshot.to_data(phases), scenes=[Battle, Dialog])
    loaded = loaded_stack.get(Battle).phases
    assert (loaded.dump(), loaded.history, loaded.top.turns) == (phases.dump(), ["Opening"], 3)
    assert (loaded_stack.layer("hud").dump(), caplog.messages) == ("B=active", [])
    assert snapshot.to_data(loaded_stack) == snapshot.to_data(stack)


def test_load_restores_substack_created_after_on_enter(stack):
    push_scenes(stack, A)
    push_scenes(stack.top.substack("mood", family=Phase), Attack)
    snapshot.from_data(stack, snapshot.to_data(stack))
    mood = stack.top.substack("mood", family=Phase, loading=C)
    assert (mood.ids, mood.push(B).reason) == (["Attack"], "foreign:B")


def test_load_fails_if_substack_with_own_context_is_not_recreated(stack):
    push_scenes(stack, A)
    push_scenes(stack.top.substack("mood", context=[]), B)
    with pytest.raises(SnapshotError, match=r"make that substack in A\.on_enter"):
        snapshot.from_data(stack, snapshot.to_data(stack))
    assert stack.top.substack("mood").ids == ["B"]


def test_save_in_on_enter_does_not_store_empty_substack(stack):
    class SavingBattle(Battle):
        def on_enter(self):
            super().on_enter()
            snapshots.append(snapshot.to_data(stack))

    snapshots = []
    stack.push(SavingBattle)
    snapshot.from_data(stack, snapshots[0])
    assert stack.top.phases.ids == ["Opening"]


def test_load_restores_substack_scene_with_enter_task(stack):
    stack.push(Battle)
    stack.top.phases.go(EnterTaskScene, "map")
    stack.settle()
    data = snapshot.to_data(stack)
    snapshot.from_data(stack, data)
    assert (
        snapshot.to_data(stack)["levels"][0]["substacks"]["phases"]["levels"][0]["scene"]
        == "EnterTaskScene"
    )
    stack.settle()
    assert (stack.top.phases.top.loaded, snapshot.to_data(stack)) == (("map",), data)


@pytest.mark.parametrize("failing_call", ["go", "load"])
def test_recovery_restores_substacks(stack, failing_call):
    start_battle(stack)
    data = snapshot.to_data(stack)
    stack.top.phases.top.turns = 4
    expected = snapshot.to_data(stack)
    inject_hook_action(
        stack,
        *(("B", "enter") if failing_call == "go" else ("Attack", "state")),
        make_raising_action(KeyError()),
    )
    with pytest.raises(KeyError):
        stack.go(B) if failing_call == "go" else snapshot.from_data(stack, data)
    assert (stack.top.phases.dump(), snapshot.to_data(stack)) == ("Attack=active", expected)


def test_load_keeps_initial_scenes_if_substack_was_excluded_from_save(stack, monkeypatch):
    monkeypatch.setattr(Attack, "in_snapshots", False)
    stack.push(Battle)
    stack.top.phases.top.turns = 1
    stack.top.phases.replace(Attack)
    snapshot.from_data(stack, snapshot.to_data(stack))
    assert (stack.top.phases.ids, stack.top.phases.top.turns) == (["Opening"], 1)


def test_load_restores_empty_substack(stack):
    stack.push(Battle)
    stack.top.phases.clear()
    snapshot.from_data(stack, snapshot.to_data(stack))
    assert stack.top.phases.ids == []


def test_load_skips_unknown_stateless_substack_scene(stack, caplog):
    stack.push(Battle)
    stack.top.phases.replace(B)
    data = snapshot.to_data(stack)
    data["levels"][0]["substacks"]["phases"]["levels"][0]["scene"] = "Gone"
    assert snapshot.from_data(stack, data).ok
    assert stack.top.phases.ids == ["Opening"]
    assert "Gone is left out" in caplog.text


def test_shutdown_save_skips_unsaveable_stateless_substack_scene(stack, tmp_path):
    push_scenes(stack, ExitTaskScene)
    stack.top.substack("phases").push(B, object())
    with pytest.raises(SnapshotError, match="in_snapshots"):
        snapshot.to_data(stack)
    inject_hook_action(
        stack, "ExitTaskScene", "save", lambda _: snapshot.save(stack, tmp_path / "save.json")
    )
    assert stack.shutdown().ok
    assert (tmp_path / "save.json").exists()


def test_save_in_on_exit_of_substack_scene_raises_snapshot_error(stack):
    phases = start_battle(stack)
    inject_hook_action(stack, "Attack", "exit", lambda _: snapshot.to_data(stack))
    with pytest.raises(SnapshotError, match=r"cannot save in Attack\.on_exit"):
        phases.go(B)
