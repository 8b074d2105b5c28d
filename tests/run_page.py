"""Run a Markdown page as one program: `python` blocks as code, `pycon` blocks as doctests."""

import collections
import doctest
import itertools
import re
import sys
import types
from pathlib import Path

from scenestack._core.asynchronous import tasks
from scenestack.driver import Driver
from scenestack.testing import Game


def iter_code_blocks(page):
    """Yield the language, line offset and source of each Python code block in `page`."""
    text = page.read_text("utf-8")
    for match in re.finditer(r"^```(python|pycon)\n(.*?)^```$", text, re.M | re.S):
        yield match[1], text.count("\n", 0, match.start(2)), match[2]


def limit_frame_count():
    """Make each `run` call on a page quit after ten frames."""
    advance, frame_counts = Driver.advance, collections.Counter()

    def advance_and_count(driver, *args):
        advance(driver, *args)
        caller_name = sys._getframe(1).f_globals["__name__"]
        frame_counts[driver] += caller_name.startswith(("scenestack.hosts", "scenestack.replay"))
        driver._has_quit |= frame_counts[driver] >= 10

    Driver.advance = advance_and_count


def main(page):
    limit_frame_count()
    # The same clock as the `fix_frame_budget` fixture.
    tasks.perf_counter = itertools.count(step=tasks.FRAME_BUDGET_SECONDS / 60).__next__
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for language, line, source in iter_code_blocks(page):
        if language == "python":
            exec(compile("\n" * line + source, page, "exec"), vars(module))
        else:
            test = doctest.DocTestParser().get_doctest(source, {}, page.name, str(page), line)
            test.globs = vars(module)
            runner.run(test, clear_globs=False)
    for name, test in list(vars(module).items()):
        if name.startswith("test_"):
            test(play_scenes=Game)
    return runner.failures


if __name__ == "__main__":
    runner_module = sys.modules[__name__]  # keeps this module alive when `main` replaces `__main__`
    sys.exit(main(Path(sys.argv[1])))
