"""Rewinding a game, recording a run, and playing it again."""

from scenestack.replay._comparison import Diverged
from scenestack.replay._format import RecordingError
from scenestack.replay._functions import is_resimulating, record_value, rewind
from scenestack.replay._player import Player
from scenestack.replay._recorder import Recorder
from scenestack.replay._routes import played

__all__ = [
    "Diverged",
    "Player",
    "Recorder",
    "RecordingError",
    "is_resimulating",
    "played",
    "record_value",
    "rewind",
]
