"""`Slots`: listing, file names, backups and platform differences."""

import asyncio
import json
import os
import random
import subprocess
import sys
import threading
import time
import types
from datetime import UTC, datetime

import pytest

from scenestack import Scene, SceneStack, snapshot
from scenestack import _disk as disk
from scenestack.snapshot import Slots, SnapshotError
from scenestack.snapshot._background import BACKGROUND_WRITER

from support import make_raising_action, run_code


class Level(Scene):
    reentrant = True

    def on_enter(self, number=0):
        self.number = number


@pytest.fixture
def stack():
    stack = SceneStack()
    stack.push(Level)
    return stack


@pytest.fixture
def saves(tmp_path):
    return Slots(folder=tmp_path / "saves")


def save_slot(saves, stack, number, name="Quick save"):
    stack.replace(Level, number)
    saves.save(stack, name, info={"number": number}, picture=b"\x89PNG%d" % number)


def get_only_file(saves):
    (file,) = saves.folder.glob("*.json")
    return file


def truncate_file(file):
    file.write_bytes(file.read_bytes()[:-20])


def test_list_is_empty_and_creates_no_directory_before_a_save(saves):
    assert (saves.list(), saves.latest(), saves.folder.exists()) == ([], None, False)


def test_list_returns_metadata_with_the_last_written_first(saves, stack):
    stack.update(1.5)
    for number, name in enumerate(["one", "two", "one"]):
        save_slot(saves, stack, number, name)
    assert [
        (slot.name, slot.info, slot.picture, slot.played, slot.damaged) for slot in saves.list()
    ] == [
        ("one", {"number": 2}, b"\x89PNG2", 1.5, False),
        ("two", {"number": 1}, b"\x89PNG1", 1.5, False),
    ]
    assert abs((saves.latest().saved_at - datetime.now(UTC)).total_seconds()) < 60


def test_load_restores_the_named_slot_and_its_time(saves, stack):
    stack.update(1.5)
    save_slot(saves, stack, 1, "two")
    save_slot(saves, stack, 2, "one")
    stack.update(9)
    assert saves.load(stack, "two").ok
    assert (stack.top.number, stack.time) == (1, 1.5)


NAMES = ["a/b", "..", "../x", "a\\b", ".", "CON", "nul.txt", "🙂", "x" * 300, "x" * 299 + "X"]
NAMES += ["Save", "save", "SAVE", "a b", "a_b", "+a", "%41", "", " ", "a.", "\0", "é", "e\u0301"]


def test_save_gives_any_name_a_distinct_portable_file(saves, stack):
    for number, name in enumerate(NAMES):
        save_slot(saves, stack, number, name)
    assert [slot.name for slot in saves.list()] == NAMES[::-1]
    file_names = os.listdir(saves.folder)
    assert len({name.lower() for name in file_names}) == len(NAMES)
    assert (os.listdir(saves.folder.parent), max(map(len, file_names)) < 90) == (["saves"], True)
    for number, name in enumerate(NAMES):
        saves.load(stack, name)
        assert stack.top.number == number


def test_list_ignores_other_files(saves, stack):
    save_slot(saves, stack, 1)
    for name in ("notes.txt", "settings.json", ".DS_Store", "slot-x - Copy.json"):
        (saves.folder / name).write_text("{}")
    (saves.folder / "slot-directory.json").mkdir()
    assert [slot.name for slot in saves.list()] == ["Quick save"]


@pytest.mark.parametrize("damage", [truncate_file, lambda file: file.write_bytes(b"\0" * 99)])
def test_load_of_a_damaged_slot_uses_its_backup(saves, stack, caplog, damage):
    save_slot(saves, stack, 1)
    save_slot(saves, stack, 2)
    damage(get_only_file(saves))
    assert (saves.latest().name, saves.latest().damaged) == ("Quick save", True)
    assert saves.load(stack, "Quick save").ok
    assert (stack.top.number, "its backup is loaded" in caplog.text) == (1, True)


@pytest.mark.parametrize("name", ["Quick save", "long " * 60])
def test_damaged_slot_with_no_backup_can_be_listed_and_deleted(saves, stack, name):
    save_slot(saves, stack, 1, name)
    get_only_file(saves).write_bytes(b"")
    (slot,) = saves.list()
    assert (slot.name[:9], slot.damaged, slot.info, slot.picture) == (name[:9], True, {}, None)
    with pytest.raises(SnapshotError, match="truncated"):
        saves.load(stack, slot.name)
    saves.delete(slot.name)
    assert os.listdir(saves.folder) == []


def test_list_reads_a_reformatted_slot(saves, stack):
    save_slot(saves, stack, 3)
    before, file = saves.list(), get_only_file(saves)
    text = json.dumps(json.loads(file.read_bytes()), indent=4, sort_keys=True)
    file.write_text(text, "utf-16", newline="\r\n")
    assert (saves.list(), saves.latest().damaged) == (before, False)


def test_repeated_saves_keep_a_damaged_file_and_its_backup(stack, tmp_path):
    file = tmp_path / "save.json"
    snapshot.save(stack, file)
    expected_backup = file.read_bytes()
    stack.replace(Level, 2)
    snapshot.save(stack, file)
    truncate_file(file)
    damaged = file.read_bytes()
    with pytest.raises(SnapshotError):
        snapshot.load(stack, file)
    for number in range(5):
        stack.replace(Level, 10 + number)
        snapshot.save(stack, file)
    assert (tmp_path / "save.json.damaged-1").read_bytes() == damaged
    assert (tmp_path / "save.json.damaged-1.bak").read_bytes() == expected_backup
    assert len(os.listdir(tmp_path)) == 4


def test_repeated_saves_keep_a_valid_file_whose_load_raised(saves, stack, monkeypatch):
    save_slot(saves, stack, 1)
    expected = get_only_file(saves).read_bytes()
    with monkeypatch.context() as patch, pytest.raises(KeyError):
        patch.setattr(Level, "on_enter", lambda self, number=0: {0: 0}[number])
        stack.replace(Level, 0)
        saves.load(stack, "Quick save")
    for number in range(3):
        save_slot(Slots(folder=saves.folder), stack, number)
    assert [file.read_bytes() for file in saves.folder.glob("*.damaged-*")] == [expected]


def test_save_keeps_the_latest_three_damaged_files(saves, stack):
    for number in range(5):
        save_slot(saves, stack, number)
        get_only_file(saves).write_bytes(b"%d" % number)
    save_slot(saves, stack, 9)
    assert [path.read_bytes() for path in sorted(saves.folder.glob("*.damaged-?"))] == [
        b"4",
        b"3",
        b"2",
    ]


def test_delete_removes_the_slot_with_its_backups_and_damaged_files(saves, stack):
    for number in range(5):
        save_slot(saves, stack, number)
        truncate_file(get_only_file(saves))
    save_slot(saves, stack, 9), save_slot(saves, stack, 10)
    saves.delete("Quick save")
    saves.delete("never saved")
    assert os.listdir(saves.folder) == []


def test_slot_in_a_newer_format_is_not_damaged_and_load_raises(saves, stack):
    save_slot(saves, stack, 1)
    save_slot(saves, stack, 2)
    file = get_only_file(saves)
    file.write_bytes(file.read_bytes().replace(b'"version":2', b'"version":9'))
    assert not saves.latest().damaged
    with pytest.raises(SnapshotError, match="upgrade scenestack"):
        saves.load(stack, "Quick save")


GAME = """if True:
    from scenestack import Scene, SceneStack, snapshot

    class Level(Scene):
        def on_enter(self, text): ...

    stack, saves = SceneStack(), snapshot.Slots(folder=".")
    def save(letter, size=500_000):
        stack.reset(Level, letter * size)
        saves.save(stack, "slot", info={"letter": letter}, picture=letter.encode() * 50_000)
"""


def read_letters(directory):
    (slot,) = Slots(folder=directory).list()
    text = json.loads((directory / "slot-slot.json").read_bytes())["levels"][0]["params"]["text"]
    assert not slot.damaged
    return {slot.info["letter"], *slot.picture.decode(), *text}


def test_save_killed_at_any_moment_leaves_a_consistent_slot(tmp_path):
    program = """
    save("a"), print(flush=True)
    while True:
        save("b"), save("a")
    """
    rng = random.Random(0)
    for _ in range(10):
        with subprocess.Popen(
            [sys.executable, "-c", GAME + program], cwd=tmp_path, stdout=-1
        ) as game:
            game.stdout.readline()
            time.sleep(rng.uniform(0, 0.05))
            game.kill()
        assert read_letters(tmp_path) in ({"a"}, {"b"})


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_save_over_the_file_size_limit_keeps_the_previous_slot(tmp_path):
    program = """
    import resource
    save("a", 10)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    try:
        save("b")
    except snapshot.SnapshotError as error:
        print(str(error).rpartition(": ")[2])
    """
    assert run_code(GAME + program, cwd=tmp_path) == "File too large\n"
    assert read_letters(tmp_path) == {"a"}


@pytest.mark.parametrize("call", ["replace", "unlink"])
@pytest.mark.parametrize("failure_count", [3, 1_000])
def test_save_retries_a_permission_error_on_windows(saves, stack, monkeypatch, call, failure_count):
    def fail_while_locked(*args):
        if len(delays) < failure_count:
            raise PermissionError(13, "Access is denied")
        return real_function(*args)

    delays, real_function = [], getattr(os, call)
    save_slot(saves, stack, 1)
    monkeypatch.setattr(disk, "sys", types.SimpleNamespace(platform="win32"))
    monkeypatch.setattr(disk.time, "sleep", delays.append)
    monkeypatch.setattr(os, call, fail_while_locked)
    if failure_count == 3:
        save_slot(saves, stack, 2)
        assert saves.latest().info == {"number": 2}
    else:
        with pytest.raises(SnapshotError, match="Access is denied"):
            saves.delete("Quick save") if call == "unlink" else save_slot(saves, stack, 2)
        assert (saves.latest().info, sum(delays) < 3) == ({"number": 1}, True)


def test_save_on_macos_uses_fullfsync(saves, stack, monkeypatch):
    commands = []
    fcntl = types.SimpleNamespace(F_FULLFSYNC=51, fcntl=lambda _, command: commands.append(command))
    monkeypatch.setitem(sys.modules, "fcntl", fcntl)
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(os, "fsync", None)
    save_slot(saves, stack, 1)
    assert set(commands) == {51}


def test_concurrent_save_async_calls_share_one_thread(saves, stack):
    async def main():
        writes = [saves.save_async(stack, str(number)) for number in range(30)]
        assert threading.active_count() <= before + 1
        await asyncio.gather(*writes)

    before = threading.active_count()
    asyncio.run(main())
    assert len(saves.list()) == 30


def test_save_async_writes_without_threads(saves, stack, monkeypatch):
    monkeypatch.setattr(BACKGROUND_WRITER, "_executor", None)
    monkeypatch.setattr(
        threading.Thread, "start", make_raising_action(RuntimeError("can't start new thread"))
    )
    asyncio.run(saves.save_async(stack, "one"))
    assert saves.latest().name == "one"


def test_slots_with_a_game_name_uses_the_user_data_directory(monkeypatch, tmp_path):
    monkeypatch.setattr("platformdirs.user_data_path", lambda name, appauthor: tmp_path / name)
    assert Slots("my-game").folder == tmp_path / "my-game" / "saves"


def test_file_functions_expand_a_tilde(stack, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    snapshot.save(stack, "~/save.json")
    Slots(folder="~/slots").save(stack, "a")
    assert sorted(os.listdir(tmp_path)) == ["save.json", "slots"]
    assert snapshot.exists("~/save.json")
    snapshot.delete("~/save.json")
    assert not snapshot.exists("~/save.json")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda saves, stack: snapshot.save("a.json", stack), TypeError, "arguments swapped"),
        (lambda saves, stack: snapshot.load("a.json", stack), TypeError, "arguments swapped"),
        (lambda saves, stack: saves.save("a", stack), TypeError, "arguments swapped"),
        (lambda saves, stack: saves.save(stack.top, "a"), TypeError, "pass its self.stack"),
        (lambda saves, stack: saves.save(stack, 1), TypeError, "must be a str, got 1"),
        (lambda saves, stack: saves.save(stack, "a", picture="a.png"), TypeError, "must be bytes"),
        (lambda saves, stack: saves.save(stack, "a", info={"at": (1,)}), SnapshotError, "info"),
        (lambda saves, stack: saves.load(stack, "none"), SnapshotError, "No such file"),
        (lambda saves, stack: Slots(), TypeError, "exactly one of game and folder"),
        (lambda saves, stack: Slots("saves/mine"), ValueError, r"Slots\(folder=path\)"),
    ],
)
def test_call_with_an_invalid_argument_raises_with_a_hint(saves, stack, call, error, message):
    with pytest.raises(error, match=message):
        call(saves, stack)
    assert not saves.folder.exists()
