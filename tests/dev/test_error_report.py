import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenestack.dev._error_report import create_error_report
from scenestack.dev._overlay import iter_error_lines
from scenestack.dev._safe_repr import ValueFormatter
from scenestack.dev._text import Line, Style, fit_lines

SOURCE = """\
import json
class Hero:
    def __init__(self):
        self.speed, self.unused = 3, 0
    def move(self, dt):
        distance = dt * self.speed
        return json.loads(distance)
def play():
    Hero().move(2)
"""


def create_report(project, call):
    with pytest.raises(BaseException) as raised:
        call()
    return create_error_report(raised.value, project.program.paths.__contains__)


@pytest.fixture
def report(import_game, project):
    return create_report(project, import_game(SOURCE).module.play)


def test_report_locates_error_in_innermost_frame_of_game(report):
    assert report.location == "game.py, line 7, in Hero.move"
    assert report.callers == ["game.py, line 9, in play"]


def test_report_marks_failing_line_in_its_context(report):
    assert [line.text for line in report.source[2:5]] == [
        "   6          distance = dt * self.speed",
        ">  7          return json.loads(distance)",
        "   8  def play():",
    ]


def test_report_lists_variables_of_failing_line_first(report):
    assert report.variables[0] == "distance = 6"
    assert set(report.variables[1:]) == {"dt = 2", "self = <Hero>", "self.speed = 3"}


def test_report_includes_suggestion_for_misspelt_name(import_game, project):
    game = import_game("def play(speed=1): return sped")
    assert "Did you mean: 'speed'?" in create_report(project, game.module.play).message


def test_report_points_at_column_of_syntax_error(import_game, project):
    report = create_report(project, import_game("SPEED = «1¦1 +* 2»\n").apply_edit)
    assert [line.text for line in report.source] == ["> 1  SPEED = 1 +* 2", " " * 16 + "^"]


def test_report_describes_first_error_of_group(import_game, project):
    game = import_game("def play(): raise ExceptionGroup('', [KeyError('door'), OSError()])")
    assert create_report(project, game.module.play).message == "KeyError: 'door'"


def test_report_survives_failing_str(import_game, project):
    game = import_game("class Bad(Exception):\n    __str__ = None\ndef play(): raise Bad")
    assert "Bad" in create_report(project, game.module.play).message


def test_small_error_screen_keeps_message_and_failing_line(report):
    rows = fit_lines(list(iter_error_lines(report, "Fix it.")), 40, 7)
    assert {Style.ERROR, Style.HEADING, Style.FAILING_SOURCE, Style.HINT} <= {x.style for x in rows}


@given(
    st.lists(st.tuples(st.text(), st.sampled_from(Style))), st.integers(8, 40), st.integers(1, 9)
)
def test_fit_lines_stays_within_grid(lines, column_count, row_count):
    rows = fit_lines([Line(*line) for line in lines], column_count, row_count)
    assert len(rows) <= row_count
    assert all(len(row.text) <= column_count and row.text.isprintable() for row in rows)


class RaisingRepr:
    def __repr__(self):
        raise KeyError


class EndlessRepr:
    def __repr__(self):
        while True:
            try:
                sum(range(10))
            except Exception:
                continue


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        pytest.param(RaisingRepr(), "<RaisingRepr: __repr__ raised KeyError>", id="raising"),
        pytest.param([EndlessRepr()], "[<EndlessRepr>]", id="endless"),
        pytest.param(list(range(10**5)), "[0, 1, 2, 3, 4, 5, ...]", id="long"),
    ],
)
def test_format_value_returns_short_text(value, expected):
    assert ValueFormatter().format_value(value) == expected
