import pytest

from scenestack._state.graph import GraphRecord
from scenestack._state.packages import NO_PACKAGES

numpy = pytest.importorskip("numpy")


def record_graph(root):
    return GraphRecord([("root", root)], NO_PACKAGES)


def test_restore_writes_an_array_in_place():
    grid = numpy.arange(4).reshape(2, 2)
    row, record = grid[1], record_graph([grid, numpy.broadcast_to(grid, (2, 2, 2))])
    grid += 1
    record.restore()
    assert row.tolist() == [2, 3]


def test_restore_follows_the_elements_of_an_object_array():
    cells = numpy.array([{"gold": 1}, None])
    record = record_graph(cells)
    cells[0]["gold"] = 2
    record.restore()
    assert cells[0] == {"gold": 1}


def test_restore_does_not_write_a_memory_mapped_file(tmp_path):
    mapped = numpy.memmap(tmp_path / "map", dtype="u1", mode="w+", shape=1)
    record = record_graph([mapped, numpy.asarray(mapped)])
    mapped[0] = 7
    record.restore()
    assert mapped[0] == 7


@pytest.mark.parametrize("name", ["default_rng", "RandomState"])
def test_restore_repeats_the_numbers_of_a_generator(name):
    rng = getattr(numpy.random, name)(1)
    record = record_graph(rng)
    expected = rng.random()
    record.restore()
    assert rng.random() == expected
