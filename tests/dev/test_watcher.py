import os
from itertools import count

import pytest

from scenestack.dev._watcher import EMPTY_SETTLE_SECONDS, FileWatcher

FRAME_SECONDS = 1 / 60


class SteppedWatcher(FileWatcher):
    def __init__(self, *paths):
        super().__init__()
        self.clock = count(step=FRAME_SECONDS)
        for path in paths:
            path.write_text("SPEED = 1\n")
            self.add_path(str(path))

    def poll_frames(self, frame_count=5):
        """Return each non-empty result of `frame_count` polls."""
        return [x for _ in range(frame_count) if (x := self.poll_changes(next(self.clock)))]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "game.py"


def test_poll_reports_nothing_for_unchanged_file(path):
    assert SteppedWatcher(path).poll_frames() == []


def test_poll_reports_overwritten_file_once(path):
    watcher = SteppedWatcher(path)
    path.write_text("SPEED = 22\n")
    assert watcher.poll_frames() == [{str(path)}]


def test_poll_reports_file_renamed_over_with_same_size_and_time(path):
    watcher, temporary = SteppedWatcher(path), path.with_suffix(".tmp")
    temporary.write_text("SPEED = 2\n")
    os.utime(temporary, ns=(0, path.stat().st_mtime_ns))
    temporary.replace(path)
    assert watcher.poll_frames() == [{str(path)}]


def test_poll_waits_while_file_is_renamed_to_backup(path):
    watcher = SteppedWatcher(path)
    path.rename(path.with_suffix(".py~"))
    assert watcher.poll_frames() == []
    path.write_text("SPEED = 22\n")
    assert watcher.poll_frames() == [{str(path)}]


def test_poll_waits_while_file_is_truncated(path):
    watcher = SteppedWatcher(path)
    path.write_text("")
    assert watcher.poll_frames(10) == []
    path.write_text("SPEED = 22\n")
    assert watcher.poll_frames() == [{str(path)}]


def test_poll_reports_file_that_stays_empty(path):
    watcher = SteppedWatcher(path)
    path.write_text("")
    assert watcher.poll_frames(round(EMPTY_SETTLE_SECONDS / FRAME_SECONDS) + 5) == [{str(path)}]


def test_poll_waits_while_file_grows(path):
    watcher = SteppedWatcher(path)
    for length in range(20, 30):
        path.write_text("#" * length)
        assert watcher.poll_frames(1) == []


def test_poll_reports_files_of_one_save_together(tmp_path):
    paths = [tmp_path / f"module{index}.py" for index in range(100)]
    watcher = SteppedWatcher(*paths)
    for path in (paths[0], paths[-1]):
        path.write_text("SPEED = 22\n")
    assert watcher.poll_frames(10) == [{str(paths[0]), str(paths[-1])}]


@pytest.mark.parametrize(
    "contents",
    [
        pytest.param("x = 1\r\nNAME = 'é'\r\n".encode(), id="CRLF"),
        pytest.param("NAME = 'é'\n".encode("utf-8-sig"), id="byte-order mark"),
        pytest.param("# coding: latin-1\nNAME = 'é'\n".encode("latin-1"), id="declared encoding"),
    ],
)
def test_reload_decodes_source_as_python_does(import_game, project, path, contents):
    game = import_game("NAME = 'e'")
    path.write_bytes(contents)
    project.reload_files([str(path)])
    assert game.module.NAME == "é"


def test_reload_of_line_endings_alone_runs_nothing(import_game, project, path):
    game = import_game('score = 0\nTEXT = """a\nb"""\n')
    game.module.score, game.module.TEXT = 40, "changed"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    project.reload_files([str(path)])
    assert (game.module.score, game.module.TEXT) == (40, "changed")


def test_import_does_not_watch_site_packages_of_another_environment(
    import_game, project, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    import_game("import library\n# file: site-packages/library.py\npass")
    assert project.program.paths == {str(tmp_path / "game.py")}
