"""Large files, unreadable files and wrong clocks."""

import errno
import json
import os
import sys
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenestack import Scene, SceneStack, snapshot
from scenestack import _disk as disk
from scenestack.snapshot import Slots, SnapshotError
from scenestack.snapshot import _files as files
from scenestack.snapshot import _format as format
from scenestack.snapshot import _slots as slots

from support import run_code


class Level(Scene):
    def on_enter(self, value=None):
        self.value = value


def create_stack(value=None):
    stack = SceneStack()
    stack.push(Level, value)
    return stack


def round_trip(value):
    stack = create_stack()
    snapshot.from_bytes(stack, snapshot.to_bytes(create_stack(value)))
    return stack.top.value


def test_to_bytes_writes_four_large_tile_layers_with_one_row_per_line():
    layers = [[[(x + y) % 10 for x in range(1200)] for y in range(1200)] for _ in range(4)]
    data = snapshot.to_bytes(create_stack(layers))
    assert len(data) < 12_000_000
    assert 4800 < data.count(b"\n") < 4900
    assert json.loads(data)["levels"][0]["params"]["value"] == layers


ROW = json.dumps([*range(30)], separators=(",", ":"))


@given(st.lists(st.sampled_from([ROW, "-0.0E+0", "0", "1", "\\", '"', "[", "-"])).map("".join))
def test_load_restores_strings_that_resemble_number_arrays(text):
    value = [text, [*range(30)], {text: [-1.5e300] * 30}]
    assert round_trip(value) == value


def test_to_bytes_omits_indentation_that_would_exceed_the_size_limit(monkeypatch):
    monkeypatch.setattr(format, "MAX_BYTES", 5_000)
    assert round_trip(["a"] * 1_000) == ["a"] * 1_000


@pytest.fixture
def saves(tmp_path):
    """One slot with the value 2, whose backup has the value 1."""
    saves = Slots(folder=tmp_path)
    for value in (1, 2):
        saves.save(create_stack(value), "a", info={"value": value})
    return saves


def load_value(saves):
    stack = create_stack()
    assert saves.load(stack, "a").ok
    return stack.top.value


def deny_reads(monkeypatch, denied_path):
    def open_path(path, *args):
        if path == denied_path:
            raise OSError(errno.EIO, "Input/output error")
        return real_open(path, *args)

    real_open = Path.open
    monkeypatch.setattr(Path, "open", open_path)


CORRUPTIONS = {
    "missing": lambda path, _: path.unlink(),
    "unreadable": lambda path, monkeypatch: deny_reads(monkeypatch, path),
    "directory": lambda path, _: (path.unlink(), path.mkdir()),
    "empty": lambda path, _: path.write_bytes(b""),
    "truncated": lambda path, _: os.truncate(path, 70),
    "too large": lambda path, _: (path.write_bytes(b""), os.truncate(path, 65 << 20)),
    "too deep": lambda path, _: path.write_bytes(b"[" * 200),
    "version 0": lambda path, _: path.write_text('{"format":"scenestack snapshot","version":0}'),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_slot_with_a_bad_file_is_listed_and_loads_its_backup(saves, monkeypatch, corruption):
    CORRUPTIONS[corruption](saves.folder / "slot-a.json", monkeypatch)
    assert [(slot.name, slot.info, slot.damaged) for slot in saves.list()] == [
        ("a", {"value": 1}, True)
    ]
    assert load_value(saves) == 1


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_slot_with_a_bad_backup_is_listed_and_loads_its_file(saves, monkeypatch, corruption):
    CORRUPTIONS[corruption](saves.folder / "slot-a.json.bak", monkeypatch)
    assert [(slot.name, slot.info, slot.damaged) for slot in saves.list()] == [
        ("a", {"value": 2}, False)
    ]
    assert load_value(saves) == 2


def test_list_omits_a_slot_with_no_file_and_a_bad_backup(saves):
    (saves.folder / "slot-a.json").unlink()
    (saves.folder / "slot-a.json.bak").write_bytes(b"")
    assert saves.list() == []


def test_save_sets_aside_a_file_that_was_unreadable_during_the_load(saves, monkeypatch):
    path = saves.folder / "slot-a.json"
    expected = path.read_bytes()
    with monkeypatch.context() as patch:
        deny_reads(patch, path)
        load_value(saves)
    for value in (3, 4):
        saves.save(create_stack(value), "a")
    assert (saves.folder / "slot-a.json.damaged-1").read_bytes() == expected


def test_save_sets_aside_a_lone_backup_that_failed_to_load(saves):
    (saves.folder / "slot-a.json").unlink()
    expected = (saves.folder / "slot-a.json.bak").read_bytes()
    with pytest.raises(SnapshotError, match="Level"):
        saves.load(SceneStack(), "a")
    for value in (3, 4):
        saves.save(create_stack(value), "a")
    assert (saves.folder / "slot-a.json.damaged-1.bak").read_bytes() == expected


def save_a_year_ahead(directory, name, monkeypatch):
    class FutureDatetime(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(days=365)

    with monkeypatch.context() as patch:
        patch.setattr(slots, "datetime", FutureDatetime)
        Slots(folder=directory).save(create_stack(), name)


def edit_header(path, edit):
    data = json.loads(path.read_bytes())
    edit(data["slot"])
    path.write_text(json.dumps(data, indent=2, sort_keys=True))


@pytest.mark.parametrize(
    "edit",
    [None, lambda header: None, lambda header: header.pop("sequence")],
    ids=["as written", "reformatted", "no sequence"],
)
def test_latest_is_the_slot_that_another_process_wrote_last(tmp_path, monkeypatch, edit):
    save_a_year_ahead(tmp_path, "first", monkeypatch)
    if edit is not None:
        edit_header(tmp_path / "slot-first.json", edit)
    program = """if True:
        from scenestack import Scene, SceneStack, snapshot
        stack = SceneStack()
        stack.push(Scene)
        snapshot.Slots(folder=".").save(stack, "second")
    """
    run_code(program, cwd=tmp_path)
    latest, earlier = Slots(folder=tmp_path).list()
    assert (latest.name, earlier.name) == ("second", "first")
    assert latest.saved_at < earlier.saved_at


def test_list_orders_slots_with_no_sequence_by_date(tmp_path):
    saves = Slots(folder=tmp_path)
    for name, year in [("current", None), ("newer", 2002), ("older", 2001)]:
        saves.save(create_stack(), name)
        if year is not None:
            path = tmp_path / f"slot-{name}.json"
            edit_header(path, lambda header: header.pop("sequence", None))
            edit_header(path, lambda header, y=year: header.update(saved_at=f"{y}-01-01T00:00:00Z"))
    assert [slot.name for slot in saves.list()] == ["current", "newer", "older"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows retries")
def test_save_raises_a_permission_error_without_retrying(saves, monkeypatch):
    def deny(*args):
        raise PermissionError(errno.EACCES, "Permission denied")

    delays = []
    monkeypatch.setattr(disk.time, "sleep", delays.append)
    monkeypatch.setattr(os, "replace", deny)
    with pytest.raises(SnapshotError, match="Permission denied"):
        saves.save(create_stack(), "a")
    assert delays == []


class LocalStorage(dict):
    getItem, setItem = dict.get, dict.__setitem__

    def removeItem(self, key):
        self.pop(key, None)


@pytest.fixture(params=["real", "memory", "browser"])
def any_disk(request):
    disks = {"real": disk.Disk(), "memory": disk.MemoryDisk()}
    mount = disk.Mount(disks.get(request.param) or disk.BrowserDisk(LocalStorage(), disk.Disk()))
    yield mount.disk
    mount.close()


def test_read_file_returns_all_of_70_mib(any_disk, tmp_path):
    data = bytes(70 << 20) + b"end"
    snapshot.write_file(tmp_path / "large", data)
    is_equal = snapshot.read_file(tmp_path / "large") == data
    assert is_equal


def test_read_file_raises_for_a_file_over_the_limit(any_disk, tmp_path, monkeypatch):
    snapshot.write_file(tmp_path / "large", bytes(11))
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    with pytest.raises(SnapshotError, match=r"cannot read .* over the limit"):
        snapshot.read_file(tmp_path / "large")


def test_write_file_refuses_data_over_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)
    with pytest.raises(SnapshotError, match=r"cannot save .* over the limit"):
        snapshot.write_file(tmp_path / "large", bytes(11))
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("any_disk", ["browser"], indirect=True)
def test_read_file_raises_for_a_truncated_value_in_browser_storage(any_disk, tmp_path):
    snapshot.write_file(tmp_path / "scores", bytes(range(256)))
    ((key, text),) = any_disk._storage.items()
    any_disk._storage[key] = text[:100]
    with pytest.raises(SnapshotError, match="corrupt"):
        snapshot.read_file(tmp_path / "scores")


@pytest.mark.parametrize("any_disk", ["browser"], indirect=True)
def test_save_replaces_a_corrupt_value_in_browser_storage(any_disk, tmp_path):
    path = tmp_path / "save.json"
    any_disk._storage[any_disk._get_key(path)] = "not Base64"
    snapshot.save(create_stack(), path)
    assert snapshot.read_file(tmp_path / "save.json.damaged-1") == b"not Base64"
