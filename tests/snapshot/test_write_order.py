import pytest

from scenestack.snapshot._files import SaveFile


@pytest.fixture
def file(tmp_path):
    (tmp_path / "score").write_bytes(b"40")
    return SaveFile(tmp_path / "score")


def test_prepare_delete_removes_the_file_only_when_its_result_is_called(file):
    delete = file.prepare_delete()
    assert file.exists()
    delete()
    assert not file.exists()


def test_prepared_delete_does_not_remove_a_later_write(file):
    delete = file.prepare_delete()
    file.prepare_write(b"41")()
    delete()
    assert file.read() == b"41"


def test_prepare_write_with_sets_aside_keeps_the_previous_file_once(file):
    file.prepare_write(b"0", keeps_backup=False, sets_aside=True)()
    file.prepare_write(b"1", keeps_backup=False)()
    contents = {path.name: path.read_bytes() for path in file.path.parent.iterdir()}
    assert contents == {"score": b"1", "score.damaged-1": b"40"}


def test_write_that_overtakes_one_with_sets_aside_keeps_the_previous_file(file):
    earlier_write = file.prepare_write(b"0", keeps_backup=False, sets_aside=True)
    file.prepare_write(b"1", keeps_backup=False)()
    earlier_write()
    assert (file.read(), file.path.with_suffix(".damaged-1").read_bytes()) == (b"1", b"40")
