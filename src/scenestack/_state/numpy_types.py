"""The rows for numpy in the table of types. Imported only after a numpy object has been found."""

import mmap
import sys
from collections.abc import Iterable
from typing import Any

from scenestack._state.adapters import Adapter, Edge, ValueAdapter
from scenestack._state.type_table import CONSTANT, create_row

_numpy: Any = sys.modules["numpy"]


class _ArrayAdapter(Adapter):
    """The state is a copy of the elements, or `None` for an array that must not be written."""

    def read(self, instances: list[Any]) -> list[Any]:
        return [array.copy() if _is_restorable(array) else None for array in instances]

    def write(self, instances: list[Any], states: list[Any]) -> None:
        for array, state in zip(instances, states, strict=True):
            if state is None:
                continue
            if array.shape != state.shape:
                array.resize(state.shape, refcheck=False)
            array.flags.writeable = True
            array[...] = state

    def get_parts(self, states: list[Any]) -> Iterable[object]:
        for state in states:
            if state is not None and state.dtype == object:
                yield from state.flat

    def get_edges(self, states: list[Any], index: int) -> Iterable[Edge]:
        state = states[index]
        if state is None:
            return []
        if state.dtype == object:
            return [(f".flat[{position}]", item) for position, item in enumerate(state.flat)]
        return [("", state.tobytes())]


def _is_restorable(array: Any) -> bool:
    """Return whether `array` is writable, and is not backed by a file."""
    base = array
    while isinstance(base, _numpy.ndarray):
        base = base.base
    return bool(array.flags.writeable) and not isinstance(base, mmap.mmap)


def _set_bit_generator_state(bit_generator: Any, state: object) -> None:
    bit_generator.state = state


ROWS = {
    "numpy.ndarray": create_row(_ArrayAdapter()),
    "numpy.random._generator.Generator": create_row(
        ValueAdapter(
            lambda generator: generator.bit_generator.state,
            lambda generator, state: _set_bit_generator_state(generator.bit_generator, state),
        )
    ),
    "numpy.random.mtrand.RandomState": create_row(
        ValueAdapter(
            lambda generator: generator.get_state(legacy=False),
            lambda generator, state: generator.set_state(state),
        )
    ),
    "numpy.ufunc": CONSTANT,
    "numpy._ArrayFunctionDispatcher": CONSTANT,
}
