import asyncio
import json
import random
import time
from concurrent.futures import Future

import pytest

from scenestack import Scene, SceneStack, snapshot
from scenestack.replay import Diverged, Player, Recorder, RecordingError

from harness import Keys
from support import ROOT, run_python


class GameScene(Scene):
    pass


class Menu(GameScene):
    def handle(self, event):
        if event == "+go":
            self.stack.go(Level, random.randrange(1000))


class Level(GameScene):
    delay = 0.01

    async def before_enter(self, number):
        await asyncio.to_thread(time.sleep, self.delay)

    def on_enter(self, number):
        self.events, self.time, self.pass_count = [], 0.0, 0

    async def count_passes(self):
        while True:
            self.pass_count += 1
            await asyncio.sleep(0)

    def update(self, dt):
        self.time += dt * random.random()
        if "crash" in self.events and self.time > 0.3:
            raise KeyError("the bug")

    def handle(self, event):
        self.events.append(repr(event) if event != "crash" else event)
        if event == "grind":
            self.create_task(self.count_passes())
        elif event == "+pause":
            self.stack.push(Ask)

    def save_state(self):
        return [self.events, self.time, self.pass_count, list(self.stack.size)]

    def load_state(self, state): ...


class Ask(GameScene):
    def handle(self, event):
        self.close(event == "yes")


def confirm_close(stack):
    return stack.ask(Ask)


def enter_level(driver):
    driver.start(Menu), driver.resize((8, 6)), driver.advance(0.05), driver.send("+go")
    while driver.stack.busy:
        driver.advance(1 / 60)
        time.sleep(0.002)


def record_run(path, rate=60, has_busy_task=True):
    """Return the log and the snapshot at the end."""
    stack = SceneStack(family=GameScene)
    with Recorder(stack, path, Keys(), on_close=confirm_close, rate=rate) as driver:
        enter_level(driver)
        for event in ["+w", "+pause", "no", "-w", (1, [2.5], {"a": None})] + [
            "grind"
        ] * has_busy_task:
            driver.send(event), driver.advance(0.021)
        driver.set_focused(False), driver.advance(1), driver.set_focused(True)
        driver.set_minimised(True), driver.request_close(), driver.send("no")
        for _ in range(10 if has_busy_task else 200):
            driver.advance(0.013)
        driver.request_close(), driver.send("yes")
        return stack.log, snapshot.to_data(stack)


def replay_run(path, frame_by_frame=False):
    stack = SceneStack(family=GameScene)
    with Player(stack, path, Keys(), on_close=confirm_close) as player:
        player.start(Menu)
        while frame_by_frame and player.running:
            player.send("+pause"), player.set_focused(False), player.advance(0.03)
        player.play()
        return stack.log, snapshot.to_data(stack)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.mark.parametrize("rate", [60, None])
@pytest.mark.parametrize("frame_by_frame", [False, True])
@pytest.mark.parametrize("delay", [0, 0.03])
def test_replay_gives_the_recorded_steps_and_snapshot(
    path, monkeypatch, rate, frame_by_frame, delay
):
    recorded = record_run(path, rate, has_busy_task=bool(delay))
    monkeypatch.setattr(Level, "delay", delay)
    assert replay_run(path, frame_by_frame) == recorded


def test_replay_of_format_1_gives_its_stored_end_state():
    log, data = replay_run(ROOT / "tests/data/recording-1.jsonl")
    assert {"log": log, "levels": data["levels"]} == json.loads(
        (ROOT / "tests/data/recording-1-end.json").read_text()
    )


def test_replay_of_format_2_gives_its_stored_end_state():
    log, data = replay_run(ROOT / "tests/data/recording-2.jsonl")
    assert {"log": log, "levels": data["levels"]} == json.loads(
        (ROOT / "tests/data/recording-2-end.json").read_text()
    )


def test_replay_accepts_a_byte_order_mark_crlf_and_blank_lines(path):
    recorded = record_run(path, has_busy_task=False)
    lines = [json.dumps(json.loads(line), sort_keys=True) for line in path.read_text().splitlines()]
    path.write_text("\n".join(["", *lines, "", ""]), "utf-8-sig", newline="\r\n")
    assert replay_run(path) == recorded


def test_diverged_names_the_first_tick_and_both_steps(path, monkeypatch):
    record_run(path)
    (tick,) = (
        json.loads(line)["tick"] for line in path.read_text().splitlines() if "+pause" in line
    )
    monkeypatch.setattr(Level, "handle", lambda self, event: event == "+pause" and self.close())
    with pytest.raises(Diverged) as caught:
        replay_run(path)
    assert (
        str(caught.value) == f"at tick {tick} the recording has Level:pause, the replay Level:exit"
    )


def test_replay_raises_diverged_for_a_step_in_a_tick_with_no_line(path, monkeypatch):
    record_run(path, has_busy_task=False)
    ticks = iter(range(1000))
    update = Level.update
    monkeypatch.setattr(
        Level, "update", lambda self, dt: (update(self, dt), next(ticks) == 100 and self.close())
    )
    with pytest.raises(Diverged, match="has no step, the replay Level:exit"):
        replay_run(path)


@pytest.mark.parametrize("is_killed", [False, True])
def test_replay_of_a_crashed_run_raises_the_same_exception(path, is_killed):
    with pytest.raises(KeyError), Recorder(SceneStack(family=GameScene), path, Keys()) as driver:
        enter_level(driver), driver.send("crash")
        while True:
            data_before_crash = path.read_bytes()
            driver.advance(1 / 60)
    if is_killed:
        path.write_bytes(data_before_crash + b'{"tick":')
    with pytest.raises(KeyError, match="the bug"):
        replay_run(path)


def test_replay_logs_a_recorded_crash_that_does_not_recur(path, caplog):
    with pytest.raises(KeyError), Recorder(SceneStack(family=GameScene), path, Keys()) as driver:
        enter_level(driver)
        raise KeyError("in draw")
    replay_run(path)
    assert caplog.messages[:1] == [
        "the recording ended with KeyError('in draw'), and the replay did not"
    ]


def test_cancelled_load_leaves_random_state_independent_of_its_progress(path):
    class Dungeon(Scene):
        async def before_enter(self):
            self.context.extend(random.random() for _ in range(next(room_counts)))
            await asyncio.Event().wait()

    class Gate(Scene):
        def on_enter(self):
            random.seed(42)
            self.stack.go(Dungeon).then(lambda _: rolls.append(random.random()))

    class Spinner(Scene):
        def handle(self, event):
            self.stack.cancel()

    room_counts, rolls = iter([3, 5]), []
    with Recorder(SceneStack(context=[], loading=Spinner), path) as driver:
        (
            driver.start(Gate),
            driver.step(0.1),
            driver.send("stop"),
            driver.step(0.1),
            driver.step(0.1),
        )
    with Player(SceneStack(context=[], loading=Spinner), path) as player:
        player.start(Gate), player.play()
    assert rolls == [random.Random(42).random()] * 2


def test_replay_counts_sleeps_for_the_recorded_duration_of_an_exit_task(path):
    class Swamp(Scene):
        def on_enter(self):
            self.create_task(self.poison())
            self.call_later(0, self.close)

        async def poison(self):
            while True:
                await self.sleep(0.1)
                self.context.append("hurt")

        def before_exit(self):
            return next(saves)

    saves = iter([slow := Future(), asyncio.sleep(0)])
    with Recorder(recorded := SceneStack(context=[]), path) as driver:
        driver.start(Swamp)
        for _ in range(5):
            driver.step(0.1)
        slow.set_result(None)
        while driver.running:
            driver.step(0.1)
    with Player(replayed := SceneStack(context=[]), path) as player:
        player.start(Swamp)
        player.play()
    assert replayed.context == recorded.context == ["hurt"] * 5


def test_request_close_stops_a_replay_unless_the_recording_has_one_nearby(path):
    recorded = record_run(path, has_busy_task=False)
    (tick, _) = (
        json.loads(line)["tick"] for line in path.read_text().splitlines() if '"close":true' in line
    )
    for tick_offset, log in ((-1, recorded[0]), (20, None)):
        with Player(
            stack := SceneStack(family=GameScene), path, Keys(), on_close=confirm_close
        ) as player:
            player.start(Menu)
            while player.tick < tick + tick_offset:
                player.step(0)
            player.request_close()
            assert player.running is (log is not None)
            player.play()
            assert log is None or stack.log == log


def test_unencodable_event_is_logged_once_and_stops_the_replay(path, caplog):
    with Recorder(SceneStack(family=GameScene), path, Keys()) as driver:
        driver.start(Menu), driver.send(object()), driver.send(object())
    assert len(caplog.messages) == 1
    with pytest.raises(RecordingError, match="the input at tick 0: it could not be recorded"):
        replay_run(path)


HEADER = (ROOT / "tests/data/recording-1.jsonl").read_text().splitlines(True)[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "No such file"),
        ("", "it is empty"),
        ("hello\n", "line 1: it is not the start of a scenestack recording"),
        (HEADER.replace('"version":1', '"version":4'), "format version is 4"),
        (HEADER.replace("plain", "pygame"), "it holds pygame input, not plain"),
        (HEADER + '{"tick":"x"}\n', "line 2: Expected `int`"),
        (HEADER + '{"tick":3}\n{"tick":2}\n', "line 3: tick 2 cannot follow tick 3"),
        (HEADER + '{"tick":1000000000000}\n', "cannot follow tick 0"),
        (HEADER + '{"tick":0,"input":"' + "x" * (1 << 20), "over the limit of 1 MiB"),
        (HEADER + '{"tick":0,"input":' + "[" * 100_000 + "\n", "line 2"),
    ],
    ids=lambda value: value if value and len(value) < 60 else "",
)
def test_player_raises_recording_error_for_an_invalid_file(path, text, message):
    if text is not None:
        path.write_text(text)
    with pytest.raises(RecordingError, match=message):
        Player(SceneStack(), path)


@pytest.mark.parametrize("engine", ["pygame", "pyglet"])
def test_run_replays_its_recording_in_a_window_and_headless(desktop, path, engine):
    program = f"""if True:
        import random, sys
        from scenestack import Scene
        from scenestack.hosts.{engine} import run

        class Game(Scene):
            ticks = 0
            def update(self, dt):
                self.ticks += 1
                if self.ticks == 10:
                    print(random.random(), self.stack.size), self.close()

        run(Game, size=(64, 48), window=sys.argv[2] == "window", **{{sys.argv[1]: {str(path)!r}}})
    """
    runs = [("record", "window"), ("replay", "window"), ("replay", "headless")]
    outputs = [run_python("-c", program, *arguments, env=desktop).stdout for arguments in runs]
    assert outputs[0].endswith("(64, 48)\n")
    assert outputs == outputs[:1] * 3
