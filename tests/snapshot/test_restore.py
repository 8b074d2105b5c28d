"""Loading a snapshot: the order of hooks, scene resolution, and invalid files."""

import json
import threading
import time

import pytest

from scenestack import Scene, SceneStack, Veto, snapshot
from scenestack.snapshot import SnapshotError
from scenestack.snapshot import _files as files

from harness import (
    EnterTaskScene,
    ExitTaskScene,
    SecondExitTaskScene,
    collect_final_reasons,
    parametrize_loop_modes,
)
from support import (
    ROOT,
    A,
    B,
    C,
    Dialog,
    TracedScene,
    inject_hook_action,
    make_raising_action,
    pop_hook_trace,
    push_scenes,
    wait_until,
)


class Context(list):
    gold = 0

    def save_state(self):
        return self.gold

    def load_state(self, gold):
        self.append(f"context.load({gold})")
        self.gold = gold


class Counts(TracedScene):
    coins = 0

    def save_state(self):
        return {"coins": self.coins}

    def load_state(self, state):
        self.trace("state", state["coins"])
        self.coins = state["coins"]


class Shop(Counts):
    pass


@pytest.fixture
def stack():
    return SceneStack(context=Context())


@pytest.fixture
def file(tmp_path):
    return tmp_path / "new directory" / "save.json"


def play_game(stack):
    stack.push(Shop), stack.go(A, 1), stack.go(Counts, map="cave")
    stack.top.coins, stack.context.gold = 5, 9
    stack.push(Dialog), stack.push(Dialog, "sure?")
    return stack


def test_load_into_a_new_stack_restores_entries_states_and_history(stack, file):
    snapshot.save(play_game(stack), file)
    loaded = SceneStack(context=Context())
    push_scenes(loaded, B)
    assert snapshot.load(loaded, file, scenes=[A, Counts, Shop, Dialog]).reason == "enter"
    assert pop_hook_trace(loaded) == (
        "B.exit context.load(9) Shop.state(0) Counts.enter(map=cave) Counts.state(5) Counts.pause "
        "Dialog.enter Dialog.pause Dialog#2.enter(sure?)"
    )
    assert loaded.dump() == stack.dump()
    assert snapshot.to_bytes(loaded) == file.read_bytes()
    loaded.pop_to(Counts), loaded.back()
    assert (loaded.context[-1], loaded.history, loaded.top.enter_count) == (
        "A.enter(1)",
        ["Shop"],
        2,
    )


def test_load_restores_all_of_a_format_1_file(stack):
    file = ROOT / "tests/data/snapshot-1.json"
    snapshot.load(stack, file, scenes=[A, Counts, Shop, Dialog])
    assert snapshot.to_data(stack) == snapshot.to_data(play_game(SceneStack(context=Context())))
    assert (stack.history_of(Counts), stack.context.gold) == (["Shop", "A"], 9)


def test_from_data_restores_instances_and_blank_scenes_of_format_1():
    levels = [{"scene": "menu", "blank": True}, {"scene": "B", "instance": True}]
    data = {"format": "scenestack snapshot", "version": 1, "levels": levels}
    snapshot.from_data(stack := SceneStack(context=[]), data, scenes=[instance := B()])
    assert (stack.ids, stack.top) == (["menu", "B"], instance)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_load_accepts_a_reformatted_file(stack, file, encoding):
    snapshot.save(play_game(stack), file)
    data = json.loads(file.read_bytes())
    file.write_text(json.dumps(data, indent="\t", sort_keys=True), encoding, newline="\r\n")
    stack.reset(B), snapshot.load(stack, file)
    assert snapshot.to_data(stack) == data


def test_load_discards_the_attributes_of_kept_scenes(stack):
    stack.push(A)
    data = snapshot.to_data(stack)
    stack.top.junk = 1
    stack.push(Shop)
    stack.top.coins = 99
    snapshot.from_data(stack, data)
    assert not hasattr(stack.top, "junk")
    stack.push(Shop)
    assert (stack.top.coins, stack.top.enter_count) == (0, 1)


def test_load_cancels_requests_from_on_enter(stack):
    answers = []
    push_scenes(stack, A, B)
    data = snapshot.to_data(stack)
    stack.ask(C).then(answers.append)
    inject_hook_action(stack, "A", "enter", lambda _: stack.push(Dialog))
    inject_hook_action(stack, "B", "enter", lambda _: stack.go(C))
    snapshot.from_data(stack, data)
    assert (stack.dump(), answers) == ("A=paused,B=active", [None])


@parametrize_loop_modes
async def test_load_with_a_failing_enter_task_keeps_the_previous_scene(loop_driver, stack):
    stack.push(EnterTaskScene, 1)
    await loop_driver.run()
    data = snapshot.to_data(stack)
    stack.reset(ExitTaskScene), pop_hook_trace(stack)
    inject_hook_action(stack, "EnterTaskScene", "load", make_raising_action(OSError()))
    reasons = collect_final_reasons(snapshot.from_data(stack, data))
    await loop_driver.run()
    assert (reasons, stack.ids, pop_hook_trace(stack)) == (
        ["failed:EnterTaskScene"],
        ["ExitTaskScene"],
        "EnterTaskScene.load(1)",
    )


@parametrize_loop_modes
async def test_load_runs_enter_tasks_but_no_exit_task(loop_driver, stack):
    stack.push(EnterTaskScene, 1)
    await loop_driver.run()
    data = snapshot.to_data(stack)
    stack.reset(ExitTaskScene), pop_hook_trace(stack)
    snapshot.from_data(stack, data)
    await loop_driver.run()
    assert (
        pop_hook_trace(stack) == "EnterTaskScene.load(1) ExitTaskScene.exit EnterTaskScene.enter(1)"
    )


def test_vetoed_load_changes_neither_stack_nor_context(stack):
    data = snapshot.to_data(play_game(stack))
    stack.context.gold = 1
    stack.reset(B), pop_hook_trace(stack)
    stack.add_validator(make_raising_action(Veto("no")))
    assert snapshot.from_data(stack, data).reason == "vetoed:no"
    assert (stack.ids, stack.context.gold, pop_hook_trace(stack)) == (["B"], 1, "")


def test_load_with_a_raising_load_state_recovers_the_previous_scene(stack):
    push_scenes(stack, A, Counts, B)
    data = snapshot.to_data(stack)
    stack.reset(C)
    pop_hook_trace(stack)
    inject_hook_action(stack, "Counts", "state", make_raising_action(KeyError()))
    with pytest.raises(KeyError):
        snapshot.from_data(stack, data)
    assert stack.dump() == "C=active"
    assert pop_hook_trace(stack).endswith(
        "Counts.enter Counts.state(0) A.exit context.load(0) C.enter context.load(0)"
    )


def test_save_in_on_enter_during_a_load_writes_the_loaded_snapshot(stack, file):
    snapshot.save(play_game(stack), file)
    expected = file.read_bytes()
    inject_hook_action(
        stack, "Counts", "enter", lambda _: (file.unlink(), snapshot.save(stack, file))
    )
    snapshot.load(stack, file)
    assert file.read_bytes() == expected


@pytest.mark.parametrize(
    ("hook", "trigger"),
    [
        ("enter", lambda stack: stack.reset(Counts)),
        ("update", lambda stack: stack.update(0)),
        ("pause", lambda stack: stack.push(Shop)),
        ("pause", lambda stack: stack.suspend()),
    ],
)
def test_save_in_a_hook_loads_with_that_scene_active(stack, file, hook, trigger):
    push_scenes(stack, Counts)
    inject_hook_action(stack, "Counts", hook, lambda _: snapshot.save(stack, file))
    trigger(stack)
    loaded = SceneStack(context=Context())
    snapshot.load(loaded, file, scenes=[Counts])
    assert loaded.dump() == "Counts=active"


def test_save_in_on_exit_raises_and_suggests_before_exit(stack, file):
    push_scenes(stack, Counts)
    snapshot.save(stack, file)
    old = file.read_bytes()
    inject_hook_action(stack, "Counts", "exit", lambda _: snapshot.save(stack, file))
    with pytest.raises(SnapshotError, match=r"Counts\.on_exit.*save in before_exit"):
        stack.shutdown()
    assert file.read_bytes() == old


def test_earlier_save_async_does_not_overwrite_the_exit_save(stack, file, monkeypatch):
    def prepare_delayed_write(file, data, *args, **kwargs):
        write = prepare_write(file, data)
        return lambda: (release.wait(), write(), written.set())

    release, written, prepare_write = (
        threading.Event(),
        threading.Event(),
        files.SaveFile.prepare_write,
    )
    push_scenes(stack, ExitTaskScene)
    with monkeypatch.context() as patch:
        patch.setattr(files.SaveFile, "prepare_write", prepare_delayed_write)
        stack.top.create_task(snapshot.save_async(stack, file))
    stack.context.gold = 7
    inject_hook_action(stack, "ExitTaskScene", "save", lambda _: snapshot.save(stack, file))
    assert stack.shutdown().ok
    release.set(), written.wait()
    assert json.loads(file.read_bytes())["context"]["value"] == 7


def test_load_waits_for_save_async_and_gets_the_state_at_its_call(stack, file, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: time.sleep(0.02))
    push_scenes(stack, A)
    stack.context.gold = 1
    stack.top.create_task(snapshot.save_async(stack, file))
    stack.context.gold = 2
    stack.go(B), stack.settle()
    snapshot.load(stack, file)
    assert (stack.ids, stack.context.gold) == (["A"], 1)


def test_save_async_failure_after_its_scene_exits_is_logged(stack, tmp_path, caplog):
    push_scenes(stack, A)
    stack.top.create_task(snapshot.save_async(stack, tmp_path))
    stack.go(B), stack.settle()
    (message,) = wait_until(lambda: caplog.messages)
    assert message.startswith(f"cannot save {tmp_path}: ")


@pytest.mark.parametrize("has_error", [False, True])
def test_save_in_the_enter_task_of_a_load_is_written_only_on_success(stack, file, has_error):
    def save_and_fail(_):
        snapshot.save(stack, file)
        if has_error:
            raise OSError

    stack.push(EnterTaskScene, 1), stack.settle()
    slot = snapshot.to_bytes(stack)
    stack.reset(A), snapshot.save(stack, file)
    autosave = file.read_bytes()
    inject_hook_action(stack, "EnterTaskScene", "load", save_and_fail)
    snapshot.from_bytes(stack, slot), stack.settle()
    assert file.read_bytes() == (autosave if has_error else slot)


def test_is_loading_is_true_only_in_hooks_of_a_load(stack):
    results = []
    for enter in (
        lambda: stack.push(A),
        lambda: snapshot.from_data(stack, snapshot.to_data(stack)),
    ):
        inject_hook_action(
            stack, "A", "enter", lambda _: results.append(snapshot.is_loading(stack))
        )
        enter()
    assert (results, snapshot.is_loading(stack)) == ([False, True], False)


class Cave(Scene):
    def on_enter(self):
        self.number, self.bats = 1, []

    def save_state(self):
        return [self.number, self.bats]

    def load_state(self, state):
        self.bats = state[1]


@pytest.mark.parametrize("create_source", [lambda: Cave, Cave])
@pytest.mark.parametrize("dependent_hook", ["save_state", "load_state"])
def test_load_defers_a_kept_state_that_needs_on_enter(
    stack, monkeypatch, create_source, dependent_hook
):
    if dependent_hook == "load_state":
        monkeypatch.setattr(Cave, "load_state", lambda self, state: self.bats.extend(state[1]))
    stack.push(create_source())
    stack.top.bats.append("a bat")
    stack.go(A)
    loaded = load_into_new_stack(stack, create_source(), A)
    assert snapshot.to_data(loaded) == snapshot.to_data(stack)
    loaded.back()
    assert loaded.top.bats == ["a bat"]
    loaded.go(A)
    loaded.back()
    assert loaded.top.bats == []


def load_into_new_stack(stack, *scenes):
    loaded = SceneStack(context=Context())
    snapshot.from_data(loaded, snapshot.to_data(stack), scenes=scenes)
    return loaded


@pytest.mark.parametrize("keep_instance", [True, False])
@pytest.mark.parametrize("create_source", [lambda: Shop, Shop])
def test_repeated_loads_keep_the_state_of_an_instance(
    stack, monkeypatch, keep_instance, create_source
):
    monkeypatch.setattr(Shop, "keep_instance", keep_instance, raising=False)
    stack.push(Shop())
    stack.top.coins = 9
    for step in (lambda stack: stack.go(A), lambda stack: None, lambda stack: stack.back()):
        stack = load_into_new_stack(stack, create_source(), A)
        step(stack)
    assert (stack.top.coins, stack.top.enter_count) == (9, 2)


@pytest.mark.parametrize("create_source", [lambda: Shop, Shop])
@pytest.mark.parametrize("is_on_top", [True, False])
def test_load_keeps_an_instance_distinct_from_the_cached_one_of_its_class(
    stack, create_source, is_on_top
):
    stack.push(Shop)
    stack.top.coins = 99
    stack.reset(Shop())
    stack.top.coins = 1
    if not is_on_top:
        stack.go(A)
    loaded = load_into_new_stack(stack, create_source(), A)
    loaded.back()
    instance = loaded.top
    loaded.reset(Shop)
    assert (loaded.top.coins, instance.coins) == (99, 1)


def test_load_uses_the_given_instance_above_a_copy_of_its_class(stack):
    stack.push(Dialog), stack.push(Dialog())
    loaded = load_into_new_stack(stack, instance := Dialog())
    assert (loaded.ids, loaded.top) == (["Dialog", "Dialog#2"], instance)


def test_save_omits_a_kept_scene_that_has_not_entered(stack):
    class AsyncCave(Cave):
        keep_instance = True

        async def before_enter(self): ...

    saved = []
    push_scenes(stack, A)
    inject_hook_action(stack, "A", "pause", lambda _: saved.append(snapshot.to_data(stack)))
    stack.push(AsyncCave), stack.settle()
    assert "kept" not in saved[0]


def test_load_finds_a_kept_scene_with_an_instance_id_by_its_class(stack):
    class Inn(Counts):
        def __init__(self):
            self.scene_id = "the inn"

    stack.push(Inn)
    stack.top.coins = 4
    stack.reset(A)
    loaded = SceneStack(context=Context())
    snapshot.from_data(loaded, snapshot.to_data(stack), scenes=[A, Inn])
    loaded.push(Inn)
    assert (loaded.top.coins, loaded.top.enter_count) == (4, 2)


def test_load_never_constructs_an_instance_with_default_arguments(stack):
    class Family(Scene): ...

    class Plain(Family): ...

    class Maze(Family):
        def __init__(self, hard=False):
            self.hard = hard

    stack.push(Maze(hard=True)), stack.push(Plain())
    data = snapshot.to_data(stack)
    loaded = SceneStack(family=Family, context=Context())
    with pytest.raises(SnapshotError, match=r"Maze takes constructor arguments.*in scenes="):
        snapshot.from_data(loaded, data)
    snapshot.from_data(stack, data), snapshot.from_data(loaded, data, scenes=[Maze])
    assert (stack.get(Maze).hard, loaded.get(Maze).hard) == (True, False)


def test_save_raises_for_two_classes_with_one_id(stack):
    class Other(Scene):
        scene_id = "A"

    stack.push(A), stack.go(B), stack.go(Other)
    with pytest.raises(SnapshotError, match=r"Other and support\.A share the id 'A'"):
        snapshot.to_data(stack)


async def async_hook(self, *_): ...


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("load_state", async_hook, "Counts.load_state is async"),
        ("save_state", async_hook, "Counts.save_state is async"),
        ("state_version", "1.1", "Counts.state_version must be an int, got '1.1'"),
    ],
)
def test_save_raises_for_invalid_state_hooks(stack, monkeypatch, name, value, message):
    monkeypatch.setattr(Counts, name, value, raising=False)
    stack.push(Counts)
    with pytest.raises(SnapshotError, match=message):
        snapshot.to_data(stack)


def test_load_resolves_a_former_id_and_migrates_the_state(stack):
    class Family(Scene): ...

    class Purse(Family):
        former_ids = ("Counts",)
        state_version = 2

        @classmethod
        def migrate_state(cls, state, version):
            return [state["coins"], version]

        def load_state(self, state: tuple[int, int]):
            self.state = state

    stack.push(Counts), stack.reset(Counts)
    loaded = SceneStack(family=Family, context=Context())
    snapshot.from_data(loaded, snapshot.to_data(stack))
    loaded.reset(Purse)
    assert (loaded.top.state, loaded.top.enter_count) == ((0, 1), 3)


class Npc(Counts):
    def __init__(self, name):
        self.scene_id = name


def test_load_resolves_instances_by_id(stack):
    stack.push(Npc("smith"))
    stack.top.coins = 3
    stack.go(Npc("baker"))
    loaded, smith = SceneStack(context=Context()), Npc("smith")
    snapshot.from_data(loaded, snapshot.to_data(stack), scenes=[smith, Npc("baker")])
    loaded.back()
    assert (loaded.top, smith.coins, smith.enter_count) == (smith, 3, 2)


def test_save_raises_for_two_instances_with_one_id(stack):
    stack.push(Npc("smith")), stack.go(Npc("baker"))
    stack.go(Npc("smith"))
    with pytest.raises(SnapshotError, match="two instances with the id 'smith'"):
        snapshot.to_data(stack)


def test_load_restores_string_ids_as_blank_scenes(stack):
    blank_stack = SceneStack()
    blank_stack.push("menu", 1, page=2), blank_stack.go("商店")
    snapshot.from_data(loaded := SceneStack(), snapshot.to_data(blank_stack))
    assert (loaded.ids, loaded.history) == (["商店"], ["menu"])


def test_load_resolves_a_saved_class_instead_of_a_blank_scene(stack):
    stack.push(SecondExitTaskScene)
    snapshot.from_data(loaded := SceneStack(context=Context()), snapshot.to_data(stack))
    assert type(loaded.top) is SecondExitTaskScene


class Typed(Counts):
    def on_enter(self, number: int): ...


def update_bottom_entry(**fields):
    return lambda data: data["levels"][0].update(fields)


@pytest.mark.parametrize(
    ("corruption", "message"),
    [
        (None, "No such file"),
        (b"", "truncated or is not JSON"),
        (b'{"format": "scenestack snapshot", "version": 1, "levels": [{"sce', "truncated"),
        (b"\x80\x04\x95pickle", "is not JSON"),
        (b"[1, 2]", "does not match the snapshot schema"),
        (b'{"format": "other", "version": 1}', "got 'other'"),
        (b"[" * 100_000, "nested over the limit"),
        (65 << 20, "over the limit of 64 MiB"),
        (lambda data: data.update(version=4, levels=0), "format version is 4.*upgrade"),
        (lambda data: data.update(levels=[]), r"does not match the snapshot schema.*\$\.levels"),
        (lambda data: data["levels"].append(data["levels"][0]), "has Typed twice"),
        (update_bottom_entry(scene="Tpyed"), "unknown scene 'Tpyed'; did you mean 'Typed'"),
        (update_bottom_entry(scene="os.system"), "unknown scene 'os.system'"),
        (
            update_bottom_entry(params={}),
            "do not match the hook.*missing a required argument: 'number'",
        ),
        (update_bottom_entry(params={"number": 1, "hard": 1}), "do not match the hook.*'hard'"),
        (update_bottom_entry(params={"number": "1"}), "Typed's parameter number does not match"),
        (
            update_bottom_entry(state={"version": 2, "value": 0}),
            "version 2, and this program reads up to 1",
        ),
        (update_bottom_entry(state={"version": 0, "value": 0}), r"Typed\.migrate_state"),
        (update_bottom_entry(scene="A", params={}), "A has a state, but no load_state"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_load_of_an_invalid_file_names_the_cause_and_changes_nothing(
    stack, tmp_path, corruption, message
):
    stack.push(Typed, 1)
    data, file = snapshot.to_data(stack), tmp_path / "save.json"
    push_scenes(stack, A)
    if callable(corruption):
        corruption(data), file.write_text(json.dumps(data))
    elif isinstance(corruption, int):
        with file.open("wb") as sparse:
            sparse.truncate(corruption)
    elif corruption is not None:
        file.write_bytes(corruption)
    with pytest.raises(SnapshotError, match=f"cannot load .*save.json: .*{message}"):
        snapshot.load(stack, file)
    assert (stack.ids, pop_hook_trace(stack)) == (["Typed", "A"], "")
