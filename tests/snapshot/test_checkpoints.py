"""What `restore_checkpoint` does to entries, hooks, timers, tasks and attached stacks."""

import asyncio
import itertools
import random
import weakref
from collections import deque
from contextlib import contextmanager

import pytest

from scenestack import Scene, SceneStack, Veto, snapshot
from scenestack.snapshot import SnapshotError, create_checkpoint, restore_checkpoint

transient_attributes = ("hook_calls",)
hook_calls = []


class Hero:
    def __init__(self):
        self.gold = 0

    def buy(self, *_):
        self.gold += 1


class Traced(Scene):
    def on_enter(self, *args):
        hook_calls.append(f"{self.scene_id}:enter")
        self.hero, self.args = Hero(), args

    def on_exit(self):
        hook_calls.append(f"{self.scene_id}:exit")

    def on_pause(self):
        hook_calls.append(f"{self.scene_id}:pause")

    def on_resume(self):
        hook_calls.append(f"{self.scene_id}:resume")

    def on_shown(self):
        hook_calls.append(f"{self.scene_id}:shown")

    def on_restore(self):
        hook_calls.append(f"{self.scene_id}:restore")


class Level(Traced):
    reentrant = True


class Menu(Traced):
    keep_instance = False


class Dialog(Traced):
    stackable = True


@pytest.fixture
def stack():
    with SceneStack(context={"coins": []}) as stack:
        stack.push(Level, 1)
        yield stack


def restore_and_get_hooks(stack, checkpoint):
    hook_calls.clear()
    result = restore_checkpoint(stack, checkpoint)
    assert result.ok, result
    return " ".join(hook_calls)


def test_restore_within_a_scene_calls_no_hook_and_keeps_identities(stack):
    hero, coins, checkpoint = stack.top.hero, stack.context["coins"], create_checkpoint(stack)
    for _ in range(2):
        hero.buy()
        coins.append(1)
        stack.top.hero = Hero()
        stack.update(1)
        assert restore_and_get_hooks(stack, checkpoint) == ""
        assert (stack.top.hero, hero.gold, coins, stack.time) == (hero, 0, [], 0)


def test_restore_repeats_the_numbers_of_random(stack):
    checkpoint, expected = create_checkpoint(stack), random.random()
    stack.go(Menu)
    restore_checkpoint(stack, checkpoint)
    assert random.random() == expected


@pytest.mark.parametrize(
    ("change", "expected_hooks"),
    [
        (lambda stack: stack.go(Menu), "Menu:exit Level:enter Level:restore"),
        (lambda stack: stack.go(Level, 2), "Level:exit Level:enter Level:restore"),
        (lambda stack: stack.push(Menu), "Menu:exit Level:resume"),
        (lambda stack: stack.clear(), "Level:enter Level:restore"),
        (lambda stack: stack.pause_top(), "Level:resume"),
        (lambda stack: stack.start_over(Level, 2), "Level:exit Level:enter Level:restore"),
    ],
)
def test_restore_across_a_change_runs_the_steps_and_returns_the_originals(
    stack, change, expected_hooks
):
    level, hero, checkpoint = stack.top, stack.top.hero, create_checkpoint(stack)
    hero.buy()
    change(stack)
    assert restore_and_get_hooks(stack, checkpoint) == expected_hooks
    assert (stack.dump(), stack.history, stack.top) == ("Level=active", [], level)
    assert (level.hero, hero.gold, level.args, level.enter_count) == (hero, 0, (1,), 1)
    assert restore_and_get_hooks(stack, checkpoint) == ""


def test_restore_can_go_forward_to_a_later_checkpoint(stack):
    earlier = create_checkpoint(stack)
    stack.go(Menu)
    menu, later = stack.top, create_checkpoint(stack)
    restore_checkpoint(stack, earlier)
    restore_checkpoint(stack, later)
    assert (stack.top, stack.history) == (menu, ["Level"])


def test_restore_forgets_the_instances_and_enter_counts_of_later_scenes(stack):
    checkpoint = create_checkpoint(stack)
    stack.push(Dialog)
    abandoned = stack.top
    restore_checkpoint(stack, checkpoint)
    stack.push(Dialog)
    assert (stack.top is abandoned, stack.top.enter_count) == (False, 1)


def test_restore_covers_a_kept_scene_that_is_off_the_stack(stack):
    level = stack.top
    stack.go(Menu)
    checkpoint = create_checkpoint(stack)
    level.hero.buy()
    restore_checkpoint(stack, checkpoint)
    assert level.hero.gold == 0


def test_restore_puts_back_an_entry_that_was_removed_from_the_middle(stack):
    stack.push(Dialog), stack.push(Dialog)
    scenes, checkpoint = list(stack), create_checkpoint(stack)
    stack.remove(scenes[1])
    restore_checkpoint(stack, checkpoint)
    assert (stack.dump(), list(stack)) == ("Level=paused,Dialog=paused,Dialog#2=active", scenes)


def test_restore_from_update_takes_effect_when_the_frame_call_returns(stack):
    class Rewinding(Level):
        def update(self, dt):
            hook_calls.append(restore_checkpoint(self.stack, self.checkpoint).pending)
            self.hero.buy()

    stack.go(Rewinding)
    stack.top.checkpoint = create_checkpoint(stack)
    stack.update(1)
    assert (hook_calls[-1], stack.top.hero.gold) == (True, 0)


def test_restore_keeps_an_attribute_that_holds_a_checkpoint(stack):
    checkpoint = stack.top.quicksave = stack.context["quicksave"] = create_checkpoint(stack)
    restore_checkpoint(stack, checkpoint)
    assert stack.top.quicksave is stack.context["quicksave"] is checkpoint


def test_checkpoint_does_not_keep_alive_the_one_that_it_replaces(stack, gc_disabled):
    stack.top.quicksave = create_checkpoint(stack)
    reference = weakref.ref(stack.top.quicksave)
    stack.top.quicksave = create_checkpoint(stack)
    assert reference() is None


@pytest.mark.parametrize("has_scene_change", [False, True])
def test_restore_keeps_checkpoints_in_attributes_that_on_enter_sets(stack, has_scene_change):
    class Saving(Level):
        def on_enter(self):
            self.quicksave, self.slots = None, {}

    stack.go(Saving)
    level = stack.top
    first = level.slots[1] = create_checkpoint(stack)
    second = level.slots[2] = level.quicksave = create_checkpoint(stack)
    for checkpoint in (first, second):
        if has_scene_change:
            stack.go(Menu)
        restore_checkpoint(stack, checkpoint)
        assert (level.quicksave, level.slots) == (second, {1: first, 2: second})


def test_restore_from_an_undo_list_steps_back_to_the_start(stack):
    level, golds = stack.top, []
    level.undo = []
    for _ in range(3):
        level.undo.append(create_checkpoint(stack))
        level.hero.buy()
    for _ in range(3):
        restore_checkpoint(stack, level.undo.pop())
        golds.append(level.hero.gold)
    assert (golds, level.undo) == ([2, 1, 0], [])


def test_checkpoint_that_leaves_a_bounded_deque_is_freed(stack, gc_disabled):
    undo = stack.top.undo = deque([create_checkpoint(stack)], maxlen=2)
    reference = weakref.ref(undo[0])
    for _ in range(2):
        undo.append(create_checkpoint(stack))
    assert reference() is None


def test_restore_calls_on_resize_if_the_size_has_changed(stack):
    stack.top.on_resize = lambda size: setattr(stack.top, "size", size)
    stack.resize((1, 1))
    checkpoint = create_checkpoint(stack)
    stack.resize((2, 2))
    restore_checkpoint(stack, checkpoint)
    assert stack.top.size == (2, 2)


def test_restore_runs_before_enter_but_no_exit_task(stack):
    class Loading(Level):
        async def before_enter(self):
            hook_calls.append("before_enter")

    class Saving(Level):
        async def before_exit(self):
            hook_calls.append("before_exit")

    stack.go(Loading), stack.settle()
    hero, checkpoint = stack.top.hero, create_checkpoint(stack)
    stack.go(Saving)
    hook_calls.clear()
    assert restore_checkpoint(stack, checkpoint).pending
    stack.settle()
    assert hook_calls == ["before_enter", "Saving:exit", "Loading:enter", "Loading:restore"]
    assert stack.top.hero is hero


def test_restore_writes_no_file(stack, tmp_path):
    class Writing(Scene):
        def on_enter(self):
            snapshot.write_file(tmp_path / "file", b"")

        on_exit = on_pause = on_resume = on_restore = on_enter

    class OtherWriting(Writing):
        pass

    stack.push(Writing)
    checkpoint = create_checkpoint(stack)
    for change in (stack.push, stack.go):
        change(OtherWriting)
        (tmp_path / "file").unlink()
        restore_checkpoint(stack, checkpoint)
        assert list(tmp_path.iterdir()) == []


def restore_while_asset_is_shared(stack, close):
    @contextmanager
    def load_asset():
        yield
        close()

    checkpoint = create_checkpoint(stack)
    stack.go(Menu)
    stack.top.share(load_asset)
    restore_checkpoint(stack, checkpoint)


def test_restore_closes_a_newer_shared_asset_before_the_objects_are_restored(stack):
    hero = stack.top.hero
    restore_while_asset_is_shared(stack, lambda: (hero.buy(), hook_calls.append("close")))
    assert (hero.gold, hook_calls[-2:]) == (0, ["close", "Level:restore"])


def test_restore_drops_the_write_of_a_shared_asset_that_it_closes(stack, tmp_path):
    restore_while_asset_is_shared(stack, lambda: snapshot.write_file(tmp_path / "file", b""))
    assert list(tmp_path.iterdir()) == []


def test_restore_cancels_the_requests_of_the_second_on_enter(stack):
    class Intro(Level):
        def on_enter(self):
            super().on_enter()
            self.stack.layer("toast").push(Dialog)
            self.stack.ask(Menu).then(lambda _: self.hero.buy())

    stack.go(Intro)
    stack.pop(), stack.layer("toast").clear()
    checkpoint = create_checkpoint(stack)
    stack.go(Level)
    restore_checkpoint(stack, checkpoint)
    assert (stack.ids, stack.layer("toast").ids, stack.top.hero.gold) == (["Intro"], [], 1)


def test_restore_after_a_recovery_is_refused_if_a_resource_holds_the_second_object(stack):
    class Shop(Scene):
        def on_enter(self):
            self.hero = Hero()
            self.own(self.hero.buy)

    class Broken(Scene):
        def on_enter(self):
            raise OSError("missing asset")

    stack.go(Shop)
    checkpoint = create_checkpoint(stack)
    with pytest.raises(OSError, match="missing asset"):
        stack.go(Broken)
    assert restore_checkpoint(stack, checkpoint).reason == "inexact:Shop.hero"


def test_vetoed_restore_changes_nothing(stack):
    checkpoint = create_checkpoint(stack)
    stack.go(Menu)
    stack.context["coins"].append(1)

    @stack.add_validator
    def refuse_entering(step):
        if step.action == "enter":
            raise Veto("locked")

    assert restore_checkpoint(stack, checkpoint).reason == "vetoed:locked"
    assert (stack.ids, stack.context) == (["Menu"], {"coins": [1]})


def test_restore_whose_on_enter_raises_recovers_the_running_game(stack):
    class EntersOnce(Scene):
        def on_enter(self):
            if "entered" in hook_calls:
                raise OSError("missing asset")
            hook_calls.append("entered")

    hook_calls.clear()
    stack.go(EntersOnce)
    checkpoint = create_checkpoint(stack)
    stack.go(Menu)
    stack.context["coins"].append(1)
    with pytest.raises(OSError, match="missing asset"):
        restore_checkpoint(stack, checkpoint)
    assert (stack.ids, stack.history) == (["Menu"], ["Level", "EntersOnce"])
    assert stack.context == {"coins": [1]}


@pytest.mark.parametrize("has_scene_change", [False, True])
def test_dropping_a_checkpoint_frees_its_objects(stack, has_scene_change, gc_disabled):
    reference, checkpoint = weakref.ref(stack.top.hero), create_checkpoint(stack)
    if has_scene_change:
        stack.go(Menu)
    restore_checkpoint(stack, checkpoint)
    stack.top.hero = None
    assert reference() is not None
    del checkpoint
    assert reference() is None


# Timers


@pytest.mark.parametrize("has_scene_change", [False, True])
def test_restore_gives_timers_their_remaining_time(stack, has_scene_change):
    class Timed(Level):
        def on_enter(self):
            super().on_enter()
            self.timer = self.call_later(2, self.hero.buy)

    stack.go(Timed)
    stack.update(1.5)
    level, checkpoint = stack.top, create_checkpoint(stack)
    stack.update(1)
    level.call_later(0, level.hero.buy)
    if has_scene_change:
        stack.go(Menu)
    restore_checkpoint(stack, checkpoint)
    golds = [stack.update(dt) or level.hero.gold for dt in (0.4, 0.1, 10)]
    assert golds == [0, 1, 1]
    restore_checkpoint(stack, checkpoint)
    level.timer.cancel()
    stack.update(10)
    assert level.hero.gold == 0


def test_checkpoint_from_a_timer_holds_the_other_timers_that_are_due(stack):
    checkpoints = []
    stack.top.call_later(1, lambda: checkpoints.append(create_checkpoint(stack)))
    stack.top.call_later(1, stack.top.hero.buy)
    stack.update(1)
    restore_checkpoint(stack, checkpoints[0])
    stack.update(0)
    assert stack.top.hero.gold == 1


def test_transient_timer_runs_on_through_a_restore(stack):
    stack.top.call_later(2, lambda: hook_calls.append("fired"), transient=True)
    checkpoint = create_checkpoint(stack)
    stack.update(1.5)
    restore_and_get_hooks(stack, checkpoint)
    stack.update(0.5)
    assert hook_calls == ["fired"]


def test_transient_timer_is_not_saved(stack):
    stack.top.call_later(2, int, key="poll", transient=True)
    assert b"poll" not in snapshot.to_bytes(stack)


# Tasks


async def run_cutscene(scene):
    try:
        await scene.sleep(100)
    finally:
        scene.hero.buy()


def test_create_checkpoint_names_a_running_task(stack):
    stack.top.create_task(run_cutscene(stack.top))
    with pytest.raises(SnapshotError, match=r"task run_cutscene of Level .*transient=True"):
        create_checkpoint(stack)


def test_restore_cancels_a_newer_task_before_the_objects_are_restored(stack):
    checkpoint = create_checkpoint(stack)
    task = stack.top.create_task(run_cutscene(stack.top))
    stack.update(1)
    restore_checkpoint(stack, checkpoint)
    stack.update(1)
    assert (task.cancelled(), stack.top.hero.gold) == (True, 0)


@pytest.mark.parametrize("has_scene_change", [False, True])
def test_restore_on_a_running_loop_waits_for_a_cancelled_task(stack, has_scene_change):
    async def play():
        level, checkpoint = stack.top, create_checkpoint(stack)
        task = level.create_task(run_cutscene(level))
        await asyncio.sleep(0)
        if has_scene_change:
            stack.go(Menu)
        result = await restore_checkpoint(stack, checkpoint)
        await asyncio.wait([task])
        return result.ok, level.hero.gold

    assert asyncio.run(play()) == (True, 0)


async def run_cutscene_with_fade(scene, finish):
    try:
        await scene.sleep(100)
    finally:
        await scene.sleep(1)
        finish()


def restore_during_cutscene(stack, finish):
    checkpoint = create_checkpoint(stack)
    task = stack.top.create_task(run_cutscene_with_fade(stack.top, finish))
    stack.update(0)
    restore_checkpoint(stack, checkpoint)
    for _ in range(3):
        stack.update(1)
    assert task.cancelled()


def test_restore_waits_for_a_finally_block_that_sleeps(stack):
    restore_during_cutscene(stack, stack.top.hero.buy)
    assert stack.top.hero.gold == 0


def test_restore_drops_the_write_of_a_cancelled_task(stack, tmp_path):
    restore_during_cutscene(stack, lambda: snapshot.write_file(tmp_path / "file", b""))
    assert list(tmp_path.iterdir()) == []


def test_restore_drops_the_request_of_a_cancelled_task(stack):
    restore_during_cutscene(stack, lambda: stack.push(Menu))
    assert stack.ids == ["Level"]


def test_restore_from_a_task_waits_for_that_task(stack):
    level, checkpoint = stack.top, create_checkpoint(stack)

    async def undo():
        try:
            await restore_checkpoint(stack, checkpoint)
            await level.sleep(100)
        finally:
            level.hero.buy()

    task = level.create_task(undo())
    stack.update(0), stack.settle(), stack.update(0)
    assert (task.cancelled(), level.hero.gold) == (True, 0)


def test_restore_waits_for_a_transient_task_of_a_newer_scene(stack):
    level, checkpoint = stack.top, create_checkpoint(stack)
    stack.push(Menu)
    task = stack.top.create_task(run_cutscene(level), transient=True)
    stack.update(0)
    restore_checkpoint(stack, checkpoint)
    stack.update(0)
    assert (task.cancelled(), level.hero.gold) == (True, 0)


def test_restore_cancels_a_task_of_the_second_on_enter(stack):
    class Rewarding(Level):
        def on_enter(self):
            super().on_enter()
            self.create_task(self.reward())

        async def reward(self):
            self.hero.buy()

    stack.go(Rewarding), stack.update(0)
    checkpoint = create_checkpoint(stack)
    stack.go(Menu)
    restore_checkpoint(stack, checkpoint)
    stack.update(0)
    assert stack.top.hero.gold == 1


def test_transient_task_runs_on_through_a_restore(stack):
    task = stack.top.create_task(asyncio.Event().wait(), transient=True)
    stack.update(0)
    restore_checkpoint(stack, create_checkpoint(stack))
    stack.update(0)
    assert not task.done()


# Answers


def test_restore_reopens_an_ask_that_has_been_answered(stack):
    level = stack.top
    stack.ask(Menu).then(level.hero.buy)
    checkpoint = create_checkpoint(stack)
    stack.pop()
    restore_checkpoint(stack, checkpoint)
    assert level.hero.gold == 0
    stack.pop()
    assert level.hero.gold == 1


def test_restore_does_not_answer_a_newer_ask_of_a_scene(stack):
    stack.top.handle = lambda event: stack.ask(Menu).then(hook_calls.append)
    checkpoint = create_checkpoint(stack)
    stack.handle("talk")
    assert restore_and_get_hooks(stack, checkpoint) == "Menu:exit Level:resume"


def test_restore_answers_a_newer_ask_from_outside_the_scenes_with_none(stack):
    answers, checkpoint = [], create_checkpoint(stack)
    stack.ask(Menu).then(answers.append)
    restore_checkpoint(stack, checkpoint)
    assert answers == [None]


# Layers and substacks


class Battle(Level):
    def on_enter(self):
        super().on_enter()
        self.phases = self.substack("phases", history_limit=5)
        self.phases.push(Dialog)


@pytest.mark.parametrize(
    "change",
    [
        lambda stack: stack.top.phases.clear(),
        lambda stack: stack.top.phases.shutdown(),
        lambda stack: stack.push(Menu),
        lambda stack: stack.go(Menu),
        lambda stack: stack.go(Battle),
    ],
)
def test_restore_returns_the_original_substack_with_its_entries(stack, change):
    stack.go(Battle)
    phases = stack.top.phases
    phases.go(Level)
    phase, checkpoint = phases.top, create_checkpoint(stack)
    phase.hero.buy()
    change(stack)
    restore_checkpoint(stack, checkpoint)
    assert stack.top.phases is stack.top.substack("phases") is phases
    assert (phases.dump(), phases.history, phases.top) == ("Level=active", ["Dialog"], phase)
    assert (phase.hero.gold, phases.back().ok) == (0, True)


def test_restore_cancels_a_request_that_waits_in_a_paused_substack(stack):
    stack.go(Battle)
    phases, checkpoint = stack.top.phases, create_checkpoint(stack)
    stack.push(Menu), phases.push(Menu)
    restore_checkpoint(stack, checkpoint)
    assert phases.ids == ["Dialog"]


@pytest.mark.parametrize("method_name", ["clear", "shutdown", "pause_top"])
def test_restore_returns_the_entries_of_a_layer(stack, method_name):
    hud = stack.layer("hud")
    hud.push(Menu)
    stack.layer("console").push(Dialog)
    scene, checkpoint = hud.top, create_checkpoint(stack)
    getattr(hud, method_name)()
    restore_checkpoint(stack, checkpoint)
    assert (stack.layer("hud"), hud.dump(), hud.top) == (hud, "Menu=active", scene)


def test_restore_empties_a_newer_layer(stack):
    checkpoint = create_checkpoint(stack)
    stack.layer("toast").push(Menu)
    assert restore_and_get_hooks(stack, checkpoint) == "Menu:exit"
    assert stack.layer("toast").push(Menu).ok


def test_restore_waits_for_the_enter_task_of_a_scene_on_a_layer(stack):
    class Loading(Level):
        async def before_enter(self):
            self.is_loaded = True

    hud = stack.layer("hud")
    hud.push(Loading), stack.settle()
    hero, checkpoint = hud.top.hero, create_checkpoint(stack)
    hud.go(Menu), stack.go(Menu)
    restore_checkpoint(stack, checkpoint), stack.settle()
    assert (stack.ids, hud.top.hero, hud.go(Menu).ok) == (["Level"], hero, True)


def describe_tree(stack):
    stacks = [stack, stack.layer("hud"), *(x.phases for x in stack if isinstance(x, Battle))]
    return [
        (x.dump(), x.history, [(id(s), id(s.hero), s.hero.gold, s.enter_count) for s in x])
        for x in stacks
    ]


@pytest.mark.parametrize("is_failure_on_layer", [False, True])
@pytest.mark.parametrize("has_exit_code", [False, True])
def test_restore_whose_on_enter_raises_returns_layers_and_substacks(
    stack, is_failure_on_layer, has_exit_code
):
    class EntersOnce(Level):
        def on_enter(self):
            super().on_enter()
            if hook_calls.count("EntersOnce:enter") > 1:
                raise OSError("missing asset")

    class Plain(Scene):
        def on_enter(self):
            self.hero = Hero()

    hook_calls.clear()
    stack.go(Battle)
    battle, hud = stack.top, stack.layer("hud")
    failing_stack = hud if is_failure_on_layer else stack
    failing_stack.push(EntersOnce)
    checkpoint = create_checkpoint(stack)
    failing_stack.pop()
    for target in (battle.phases, hud, stack):
        target.push(Menu if has_exit_code else Plain)
        target.top.hero.buy()
    expected = describe_tree(stack)
    with pytest.raises(OSError, match="missing asset"):
        restore_checkpoint(stack, checkpoint)
    assert describe_tree(stack) == expected


@pytest.mark.parametrize("seed", range(25))
def test_restore_returns_a_random_tree_to_any_of_its_checkpoints(stack, seed):
    rng, history = random.Random(seed), []
    for _ in range(60):
        battles = [x for x in stack if isinstance(x, Battle) and stack.state_of(x) == "active"]
        target = rng.choice([stack, stack, stack.layer("hud"), *(x.phases for x in battles)])
        scene_class = rng.choice([Level, Menu, Dialog, *[Battle] * (target is stack)])
        match rng.choice(["push", "go", "back", "pop", "remove", "pause_top", "buy", "restore"]):
            case "push" | "go" | "remove" as name:
                getattr(target, name)(scene_class)
            case "back" | "pop" | "pause_top" as name:
                getattr(target, name)()
            case "buy" if target.top:
                target.top.hero.buy()
            case "restore" if history:
                checkpoint, expected = rng.choice(history)
                assert restore_checkpoint(stack, checkpoint).ok
                assert describe_tree(stack) == expected
        if rng.random() < 0.3:
            history.append((create_checkpoint(stack), describe_tree(stack)))


# Errors


def test_create_checkpoint_raises_in_on_enter(stack):
    class Eager(Scene):
        def on_enter(self):
            create_checkpoint(self.stack)

    with pytest.raises(SnapshotError, match=r"go\(Eager\) is pending"):
        stack.go(Eager)


def test_create_checkpoint_raises_during_an_asynchronous_change(stack):
    class Loading(Scene):
        async def before_enter(self): ...

    checkpoint = create_checkpoint(stack)
    stack.layer("hud").push(Loading)
    with pytest.raises(SnapshotError, match=r"push\(Loading\) is pending"):
        create_checkpoint(stack)
    assert restore_checkpoint(stack, checkpoint).reason == "busy"


def test_create_checkpoint_raises_while_suspended(stack):
    stack.suspend()
    with pytest.raises(SnapshotError, match="suspended"):
        create_checkpoint(stack)


def test_create_checkpoint_names_an_unfinished_generator(stack):
    stack.top.hero.script = (step for step in range(2))
    with pytest.raises(SnapshotError, match=r"Level\.hero\.script is the unfinished generator"):
        create_checkpoint(stack)
    list(stack.top.hero.script)
    assert restore_checkpoint(stack, create_checkpoint(stack)).ok


def test_create_checkpoint_logs_a_library_class_with_state_once(stack, caplog):
    stack.top.frames = itertools.pairwise([])
    create_checkpoint(stack), create_checkpoint(stack)
    (message,) = (message for message in caplog.messages if "pairwise" in message)
    assert message.startswith("Level.frames is a itertools.pairwise")


def test_restore_checkpoint_rejects_a_checkpoint_of_another_stack(stack):
    with pytest.raises(ValueError, match="another stack"):
        restore_checkpoint(stack, create_checkpoint(SceneStack()))


def test_restore_checkpoint_rejects_a_value_that_is_no_checkpoint(stack):
    with pytest.raises(TypeError, match="must be a result of create_checkpoint, got bytes"):
        restore_checkpoint(stack, b"")
