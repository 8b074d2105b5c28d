import re

import pytest

from edit_table import EDITS, evaluate_probe
from support import ROOT

APPLIED_EDITS = [pytest.param(x, id=x.title) for x in EDITS if x.notice is None]
REPORTED_EDITS = [pytest.param(x, id=x.title) for x in EDITS if x.notice is not None]


def start_game(import_game, edit):
    game, namespace = import_game(edit.source), {}
    exec(f"import game\nfrom game import *\n{edit.setup}", namespace)
    assert evaluate_probe(edit, namespace) != edit.expected
    return game, namespace


@pytest.mark.parametrize("edit", APPLIED_EDITS)
def test_reload_applies_edit(import_game, edit):
    game, namespace = start_game(import_game, edit)
    result = game.apply_edit()
    assert evaluate_probe(edit, namespace) == edit.expected
    assert result.unapplied_edits == []


@pytest.mark.parametrize("edit", REPORTED_EDITS)
def test_reload_reports_edit_that_cannot_take_effect(import_game, project, edit):
    game, namespace = start_game(import_game, edit)
    result = game.apply_edit()
    assert evaluate_probe(edit, namespace) != edit.expected
    notices = [*result.unapplied_edits, *project.program.tracer.get_uncalled_names()]
    assert any(edit.notice in notice for notice in notices)


def test_docs_list_each_edit_with_its_outcome():
    page = (ROOT / "docs/dev.md").read_text("utf-8").partition("## Kinds of edit")[2]
    rows = re.findall(r"^\| (.+?) \| (yes|reported)\b", page, re.M)
    assert rows == [(x.title, "reported" if x.notice else "yes") for x in EDITS]
