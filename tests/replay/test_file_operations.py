"""A replay repeats what each file operation returned or raised."""

import errno
import os
import zlib

import pytest

from scenestack import Scene, SceneStack, snapshot
from scenestack.replay import Player, Recorder

from support import ROOT


class ErrorDialog(Scene):
    def on_enter(self, message):
        self.message = message


class Level(Scene):
    """Each event names a file operation. A failed one opens `ErrorDialog`."""

    def on_enter(self):
        self.success_count = 0

    def handle(self, event):
        self.create_task(self.run_operation(event))

    async def run_operation(self, name):
        try:
            match name:
                case "save":
                    snapshot.save(self.stack, "save.json")
                case "save_async":
                    await snapshot.save_async(self.stack, "save.json")
                case "write_file":
                    snapshot.write_file("save.json", b"1")
                case "delete":
                    snapshot.delete("save.json")
                case "Slots.save":
                    snapshot.Slots(folder=".").save(self.stack, "a")
                case "Slots.delete":
                    snapshot.Slots(folder=".").delete("a")
            self.success_count += 1
        except snapshot.SnapshotError as error:
            self.stack.push(ErrorDialog, str(error))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_disk_read_only(patch):
    def raise_read_only_error(*args):
        raise OSError(errno.EROFS, "Read-only file system")

    patch.setattr(os, "replace", raise_read_only_error)
    patch.setattr(os, "unlink", raise_read_only_error)


def advance_ticks(recorder, tick_count=3):
    for _ in range(tick_count):
        recorder.advance(1 / 60)


def replay_run(scene, path="run.jsonl"):
    """Return the scenes that are on the stack at the end."""
    with Player(stack := SceneStack(), path) as player:
        player.start(scene)
        player.play()
        return list(stack)


@pytest.mark.parametrize(
    "operation", ["save", "save_async", "write_file", "delete", "Slots.save", "Slots.delete"]
)
def test_replay_fails_only_the_operation_that_failed_in_the_recording(operation, monkeypatch):
    with Recorder(stack := SceneStack(), "run.jsonl") as recorder:
        recorder.start(Level)
        recorder.send(operation)
        advance_ticks(recorder)
        with monkeypatch.context() as patch:
            make_disk_read_only(patch)
            recorder.send(operation)
            advance_ticks(recorder)
        expected_message = stack.top.message
    level, dialog = replay_run(Level)
    assert (level.success_count, dialog.message) == (1, expected_message)
    assert expected_message.endswith("Read-only file system")


def test_replay_fails_a_save_async_in_an_exit_task(monkeypatch):
    class Autosaving(Scene):
        def handle(self, event):
            self.stack.go(Level)

        async def before_exit(self):
            try:
                await snapshot.save_async(self.stack, "save.json")
            except snapshot.SnapshotError as error:
                messages.append(str(error))

    messages = []
    with monkeypatch.context() as patch, Recorder(stack := SceneStack(), "run.jsonl") as recorder:
        make_disk_read_only(patch)
        recorder.start(Autosaving)
        recorder.send("leave")
        while stack.ids != ["Level"]:
            advance_ticks(recorder, 1)
    replay_run(Autosaving)
    assert messages == ["cannot save save.json: Read-only file system"] * 2


def test_recording_of_format_3_replays_its_failed_save():
    level, dialog = replay_run(Level, ROOT / "tests/data/recording-3.jsonl")
    assert level.success_count == 1
    assert dialog.message == "cannot save save.json: Read-only file system"


class Reader(Scene):
    def on_enter(self):
        try:
            self.checksum = zlib.crc32(snapshot.read_file("large"))
        except snapshot.SnapshotError as error:
            self.checksum = str(error)


def record_reader(data):
    snapshot.write_file("large", data)
    with Recorder(SceneStack(), "run.jsonl") as recorder:
        recorder.start(Reader)
        advance_ticks(recorder)
    snapshot.delete("large")


def test_replay_of_read_file_returns_all_of_130_mib():
    record_reader(data := bytes(130 << 20) + b"end")
    assert replay_run(Reader)[0].checksum == zlib.crc32(data)


def test_replay_of_read_file_raises_if_the_recording_lacks_a_piece(tmp_path):
    record_reader(os.urandom(600_000))
    lines = (tmp_path / "run.jsonl").read_text().splitlines(keepends=True)
    lines.remove([line for line in lines if '"piece"' in line][-1])
    (tmp_path / "run.jsonl").write_text("".join(lines))
    assert replay_run(Reader)[0].checksum.endswith("its copy in the recording is damaged")
