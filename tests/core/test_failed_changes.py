"""What a change leaves behind when the entering scene raises and the program continues."""

import asyncio
import sys

import pytest

from scenestack import Scene, SceneStack, snapshot

from support import FailingScene, fail_go

with_and_without_on_exit = pytest.mark.parametrize("has_on_exit", [False, True])


class Target(Scene):
    pass


def create_level(has_on_exit, base=Scene, **members):
    """Return a scene class named `Level`, with an `on_exit` if `has_on_exit`."""
    if has_on_exit:
        members["on_exit"] = lambda self: None
    return type("Level", (base,), members)


class ScoreLevel(Scene):
    """Has no `save_state`, and writes its score to the path that is the context."""

    def on_enter(self):
        self.score = 0

    async def before_exit(self):
        snapshot.write_file(self.context, b"%d" % self.score)


def start_score_level(save_path, has_on_exit):
    stack = SceneStack(context=save_path)
    stack.push(create_level(has_on_exit, ScoreLevel))
    stack.top.score = 40
    return stack


def test_failed_go_keeps_attributes_of_scene_without_exit_code(save_path):
    stack = start_score_level(save_path, has_on_exit=False)
    level = stack.top
    fail_go(stack)
    assert (stack.top, level.score, level.enter_count) == (level, 40, 1)


@with_and_without_on_exit
def test_shutdown_after_failed_go_keeps_saved_score(save_path, has_on_exit):
    stack = start_score_level(save_path, has_on_exit)
    fail_go(stack)
    assert stack.shutdown().ok
    assert save_path.read_bytes() == b"40"


def test_exit_task_of_reset_scene_is_skipped_for_one_visit(save_path, caplog):
    stack = start_score_level(save_path, has_on_exit=True)
    fail_go(stack)
    stack.go(Target)
    stack.back()
    stack.top.score = 7
    stack.shutdown()
    assert (save_path.read_bytes(), caplog.text.count("Level.before_exit is skipped")) == (b"7", 1)


def test_write_by_reset_scene_sets_previous_file_aside(save_path):
    stack = start_score_level(save_path, has_on_exit=True)
    fail_go(stack)
    stack.top.call_later(0, lambda: snapshot.write_file(save_path, b"0"))
    stack.update(0)
    assert save_path.with_name("save.json.damaged-1").read_bytes() == b"40"


@with_and_without_on_exit
@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt])
def test_exit_exception_in_on_enter_keeps_saved_score(save_path, has_on_exit, error):
    stack = start_score_level(save_path, has_on_exit)
    with pytest.raises(error), stack:
        stack.go(FailingScene, error)
        stack.settle()
    assert save_path.read_bytes() == b"40"


def test_system_exit_is_a_crash_if_scenes_entered_again():
    exit_tasks = []

    async def before_exit(self):
        exit_tasks.append(self)

    methods = {"save_state": lambda _: 0, "load_state": lambda *_: 0, "before_exit": before_exit}
    stack = SceneStack()
    stack.push(create_level(True, **methods))
    with pytest.raises(SystemExit), stack:
        stack.go(FailingScene, SystemExit)
        stack.settle()
    assert len(exit_tasks) == 1


class SingleLoadLevel(Scene):
    load_count = 0

    async def before_enter(self):
        type(self).load_count += 1
        if self.load_count > 1:
            raise OSError("the download has expired")


def test_failed_go_does_not_repeat_before_enter_without_exit_code():
    stack = SceneStack()
    stack.push(create_level(False, SingleLoadLevel))
    stack.settle()
    fail_go(stack)
    assert stack.dump() == "Level=active"


def test_save_after_dropped_scene_sets_previous_save_aside_once(save_path):
    stack = SceneStack()
    stack.push(Target)
    stack.push(create_level(True, SingleLoadLevel))
    stack.settle()
    snapshot.save(stack, save_path)
    expected = save_path.read_bytes()
    fail_go(stack)
    for _ in range(3):
        snapshot.save(stack, save_path)
    (preserved_path,) = save_path.parent.glob("*.damaged-?")
    assert (stack.ids, preserved_path.read_bytes()) == (["Target"], expected)


class BagLevel(Scene):
    reentrant = True

    def on_enter(self, fails=False):
        self.bag = self.context
        self.bag.clear()
        if fails:
            raise KeyError

    def save_state(self):
        return self.bag

    def load_state(self, bag):
        self.bag = bag


@with_and_without_on_exit
@pytest.mark.parametrize("is_restart", [False, True])
def test_failed_go_keeps_list_shared_with_context(has_on_exit, is_restart):
    stack, level_class = SceneStack(context=[]), create_level(has_on_exit, BagLevel)
    stack.push(level_class)
    stack.context.append("key")
    with pytest.raises(KeyError):
        stack.go(level_class, fails=True) if is_restart else stack.go(FailingScene)
    assert stack.top.bag is stack.context
    assert stack.context == ["key"]


def test_failed_go_keeps_timer_without_key():
    stack, fired = SceneStack(), []
    stack.push(Target)
    stack.top.call_later(2, lambda: fired.append(stack.time))
    stack.update(1)
    fail_go(stack)
    stack.update(1)
    assert fired == [2]


def test_failed_reset_keeps_task_that_awaits_ask():
    async def ask():
        answers.append(await stack.ask(create_level(False)))

    stack, answers = SceneStack(), []
    stack.push(Target)
    stack.top.create_task(ask())
    stack.settle()
    with pytest.raises(KeyError):
        stack.reset(FailingScene)
    stack.pop("yes")
    stack.settle()
    assert answers == ["yes"]


@with_and_without_on_exit
def test_failed_reset_keeps_request_waiting_in_substack(has_on_exit):
    stack = SceneStack()
    stack.push(create_level(has_on_exit))
    substack = stack.top.substack("phases")
    substack.push(Scene)
    stack.push(Target)
    substack.push(Target)
    with pytest.raises(KeyError):
        stack.reset(FailingScene)
    stack.pop()
    assert stack.top.substack("phases").dump() == "Scene=paused,Target=active"


def test_failed_go_reinstates_nested_stacks():
    stack = SceneStack()
    stack.push(Target)
    substack = stack.top.substack("phases")
    layer = substack.layer("hints")
    substack.push(Scene)
    layer.push(Scene)
    inner = substack.top.substack("inner")
    inner.push(Scene)
    fail_go(stack)
    assert [nested.dump() for nested in (substack, layer, inner)] == ["Scene=active"] * 3
    assert inner.push(Target).ok


@pytest.mark.parametrize("hook", ["on_enter", "before_enter"])
def test_failed_entering_restores_attributes_of_kept_instance(hook):
    def rebind_and_raise(self):
        self.coins, self.added = 0, True
        raise KeyError

    methods = {"save_state": lambda self: self.coins, "load_state": lambda *_: None}
    stack, level_class = SceneStack(), create_level(False, keep_instance=True, **methods)
    stack.push(level_class)
    level, stack.top.coins = stack.top, 5
    stack.go(Target)
    expected = snapshot.to_data(stack)
    setattr(level_class, hook, rebind_and_raise)
    try:
        stack.back()
        stack.settle()
    except KeyError:
        assert hook == "on_enter"
    assert (snapshot.to_data(stack), hasattr(level, "added")) == (expected, False)


def test_go_from_scene_without_exit_code_does_not_call_save_state():
    stack = SceneStack()
    stack.push(create_level(False, save_state=sys.exit, load_state=sys.exit))
    assert stack.go(Target).ok


@pytest.mark.parametrize("uses_asyncio", [False, True])
def test_go_cleans_up_old_task_before_new_task_starts(uses_asyncio):
    class MusicScene(Scene):
        keep_instance, reentrant = False, True

        def on_enter(self, track):
            self.create_task(self.play(track))

        async def play(self, track):
            events.append(f"start {track}")
            try:
                await asyncio.Event().wait()
            finally:
                events.append(f"stop {track}")

    async def play_tracks():
        for track in (1, 2):
            stack.go(MusicScene, track)
            await stack.idle()
        await stack.aclose()

    stack, events = SceneStack(), []
    if uses_asyncio:
        asyncio.run(play_tracks())
    else:
        with stack:
            for track in (1, 2):
                stack.go(MusicScene, track)
                stack.settle()
    assert events == ["start 1", "stop 1", "start 2", "stop 2"]


@pytest.mark.parametrize(("numbers", "expected"), [((2, 2), [1, 2]), ((2, 3), [1, 2, 3])])
def test_two_go_calls_in_one_update_enter_once_if_equal(numbers, expected):
    class Level(Scene):
        reentrant = True

        def on_enter(self, number):
            entered.append(number)

        def update(self, dt):
            for number in numbers:
                self.stack.go(Level, number)

    stack, entered = SceneStack(), []
    stack.push(Level, 1)
    stack.update(0)
    assert entered == expected


def test_timeout_around_async_with_interrupts_exit_task():
    async def before_exit(self):
        await asyncio.Event().wait()

    async def main():
        async with asyncio.timeout(0.02), stack:
            stack.push(create_level(False, before_exit=before_exit))

    stack = SceneStack()
    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert len(stack) == 0
