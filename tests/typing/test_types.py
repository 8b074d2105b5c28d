import json
import re
import sys
from pathlib import Path

from support import run_python, skip_unless_installed

CALLS = Path(__file__).with_name("calls.py")
EXPECTED_ERROR_LINES = {
    number
    for number, line in enumerate(CALLS.read_text().splitlines(), 1)
    if line.endswith("# expect-error")
}


def test_mypy_reports_exactly_the_marked_lines(tmp_path):
    report = run_python("-m", "mypy", "--strict", CALLS, cwd=tmp_path).stdout
    assert set(map(int, re.findall(r"calls\.py:(\d+): error", report))) == EXPECTED_ERROR_LINES, (
        report
    )


@skip_unless_installed("node")
def test_pyright_reports_exactly_the_marked_lines(tmp_path):
    options = "--outputjson", "--pythonpath", sys.executable
    report = json.loads(run_python("-m", "pyright", *options, CALLS, cwd=tmp_path).stdout)
    diagnostics = report["generalDiagnostics"]
    assert {
        diagnostic["range"]["start"]["line"] + 1 for diagnostic in diagnostics
    } == EXPECTED_ERROR_LINES, diagnostics
