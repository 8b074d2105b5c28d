"""The `play_scenes` fixture. It is a top-level module, so loading it does not import scenestack."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from scenestack.testing import Game


@pytest.fixture
def play_scenes() -> Iterator[Callable[..., Game]]:
    """Return a factory of `scenestack.testing.Game` objects, which close when the test ends."""
    from scenestack.testing import Game

    with ExitStack() as exit_stack:
        yield lambda *args, **kwargs: exit_stack.enter_context(Game(*args, **kwargs))
