"""Atomic and durable writes on a real file system."""

import json
import os
import random
import subprocess
import sys
import time

import pytest

from scenestack import snapshot

from support import run_code

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")

GAME = """if True:
    import sys
    from scenestack import Scene, SceneStack, snapshot

    class Level(Scene):
        def on_enter(self, text): ...

    stack = SceneStack()
    def save(text):
        stack.reset(Level, text), snapshot.save(stack, "save.json")
"""


def read_saved_text(directory):
    return json.loads((directory / "save.json").read_bytes())["levels"][0]["params"]["text"]


def test_save_killed_at_any_moment_leaves_a_valid_file(tmp_path):
    program = """
    save("a" * 4_000_000), print(flush=True)
    while True:
        save("b" * 4_000_000), save("a" * 4_000_000)
    """
    rng, kill_count, temporary_paths = random.Random(0), 0, set()
    while kill_count < 8 or not temporary_paths:
        assert kill_count < 100
        with subprocess.Popen(
            [sys.executable, "-c", GAME + program], cwd=tmp_path, stdout=-1
        ) as game:
            game.stdout.readline()
            time.sleep(rng.uniform(0, 0.08))
            game.kill()
        assert read_saved_text(tmp_path) in ("a" * 4_000_000, "b" * 4_000_000)
        kill_count, temporary_paths = kill_count + 1, set(tmp_path.glob(".*.tmp"))
    for path in temporary_paths:
        os.utime(path, (0, 0))
    snapshot.write_file(tmp_path / "save.json", b"")
    assert not list(tmp_path.glob(".save.json.[0-9]*.tmp"))


def test_save_over_the_file_size_limit_keeps_the_previous_file(tmp_path):
    program = """
    import resource
    save("old")
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
    try:
        save("new" * 10_000)
    except snapshot.SnapshotError as error:
        print(error)
    """
    assert run_code(GAME + program, cwd=tmp_path) == "cannot save save.json: File too large\n"
    assert (read_saved_text(tmp_path), sorted(os.listdir(tmp_path))) == (
        "old",
        ["save.json", "save.json.bak"],
    )


def test_write_file_syncs_the_file_and_then_its_directory(tmp_path, monkeypatch):
    sync_calls, path = [], tmp_path / "save.json"
    monkeypatch.setattr(
        os, "fsync", lambda fd: sync_calls.append((os.fstat(fd).st_ino, path.exists()))
    )
    snapshot.write_file(path, b"1")
    assert sync_calls == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_write_file_keeps_a_symlink_and_the_permissions(tmp_path):
    target, link = tmp_path / "synced.json", tmp_path / "save.json"
    target.touch(0o600), link.symlink_to(target)
    snapshot.write_file(link, b"1")
    assert (link.is_symlink(), target.read_bytes(), target.stat().st_mode & 0o777) == (
        True,
        b"1",
        0o600,
    )
