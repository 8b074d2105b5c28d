import itertools

import pytest

from scenestack import Scene, SceneStack, flow
from scenestack._core import SYNC_HOOK_NAMES, TASK_NAMES
from scenestack.flow._model import HOOK_ARGUMENTS

from fault_injection import DEMO, copy_demo_with_fault
from flow_support import format_problems, get_messages
from run_page import iter_code_blocks
from support import ROOT

# Text in the demo's scenes.py, its replacement, and the level and message expected on that line.
INJECTED_FAULTS = [
    (
        "self.stack.go(Levels)",
        "self.stack.go(Levles)",
        "error",
        "no such scene; did you mean 'Levels'",
    ),
    ("self.stack.push(Pause)", 'self.stack.push("pause")', "error", "did you mean 'Pause'"),
    (
        "replace(Level, self.next_number)",
        "replace(Level)",
        "error",
        "missing a required argument: 'number'",
    ),
    ("self.stack.go, Level, number", "self.stack.go, Level, 1, 2", "error", "too many positional"),
    ("before_enter(self, number: int)", "before_enter(self)", "error", "disagree"),
    ("self.stack.go(Controls)", "self.stack.go(Hunt)", "error", "Hunt is not a scene"),
    (
        "class Loading(Screen):",
        "class Second(Menu): scene_id = 'Pause'\nclass Loading(Screen):",
        "error",
        "share the id 'Pause'",
    ),
    ("def on_result(", "def on_reslut(", "error", "rename it to the hook on_result"),
    ("def on_result(", "async def on_result(", "error", "must be synchronous"),
    (
        "class Loading(",
        "class Credits(Menu): ...\nclass Loading(",
        "warning",
        "no route reaches Credits",
    ),
    ("self.stack.go(Controls)", "self.stack.go(Settings)", "warning", "set reentrant = True"),
]


@pytest.mark.parametrize(("old", "new", "level", "message"), INJECTED_FAULTS)
def test_check_reports_injected_fault_at_its_line(tmp_path, old, new, level, message):
    copy, line = copy_demo_with_fault(tmp_path, old, new)
    (problem,) = (problem for problem in flow.check(copy) if message in problem.message)
    assert (problem.where, problem.level) == ((str(copy / "scenes.py"), line), level)


@pytest.mark.parametrize(
    ("old", "new", "expected_line_text", "message"),
    [
        (
            "class Controls(Menu):",
            "from scenestack import Scene\nclass Controls(Scene):",
            "go(Controls)",
            "error: go(Controls) leaves the family Screen",
        ),
        (
            "        self.stack.push(Pause)",
            "        self.stack.push(Pause), self.stack.push(Loading)",
            "class Loading",
            "warning: Loading is pushed, but never exits",
        ),
        (
            "    def on_result(self, choice",
            "    def choose(self, choice",
            'self.close("restart")',
            "warning: Level has no on_result for this value",
        ),
    ],
)
def test_check_reports_injected_fault_at_affected_line(
    tmp_path, old, new, expected_line_text, message
):
    copy, _ = copy_demo_with_fault(tmp_path, old, new)
    lines = (copy / "scenes.py").read_text().splitlines()
    (problem,) = (problem for problem in flow.check(copy) if message in str(problem))
    assert expected_line_text in lines[problem.where.line - 1]


@pytest.mark.parametrize(
    "target",
    [DEMO, ROOT / "examples", ROOT / "tests/data/forty_scenes.py"],
    ids=["demo", "examples", "forty"],
)
def test_check_reports_nothing_for_correct_program(target):
    assert flow.check(target) == []


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_check_reports_nothing_for_docs_page(page, tmp_path):
    source = "\n".join(code for kind, _, code in iter_code_blocks(page) if kind == "python")
    (tmp_path / "page.py").write_text(
        f"{source}\nimport scenestack\nclass _(scenestack.Scene): ..."
    )
    problems = [p for p in flow.check(tmp_path) if "reaches _;" not in p.message]
    if page.name == "saves.md":  # its example scenes have no routes, so warnings are expected
        problems = [p for p in problems if p.level == "error"]
    assert problems == []


START = "class A(Scene):\n    def handle(self, event): {}\nclass B(Scene):\n    {}\nrun(A)\n"


@pytest.mark.parametrize(
    ("handler_body", "class_body"),
    [
        ("self.stack.go(event)", "pass"),
        ("self.stack.go(B, *event)", "def on_enter(self, a, b): pass"),
        ("self.stack.go(B, 1)", "@event\n    def on_enter(self): pass"),
        (
            "x = B; self.stack.go(x, 1); x = A; self.stack.push(x); self.close()",
            "def on_enter(self, n): self.close()",
        ),
        ("self.stack.go(['B', 'quit'][event]) if event != 'quit' else 0", "pass"),
        (
            "self.stack.go('npc'), self.stack.go(B('npc'))",
            "def __init__(self, id): self.scene_id = id",
        ),
        ("QUIT = 'quit'; to = ['B', QUIT][event]; to == QUIT or self.stack.go(to)", "pass"),
        (
            "\n        to = [B, Scene][event]\n        if to is B: self.stack.go(to, 1)"
            "\n        else: self.stack.go(to)",
            "def on_enter(self, n): pass",
        ),
        (
            "self.stack.go(B, n=1)",
            "def on_enter(self, n): pass\n    def before_enter(self, **params): pass",
        ),
        ("self.to = ''; self.to = 'B'; self.to and self.stack.go(self.to)", "pass"),
        ("self.stack.ask(B)", "def handle(self, event): self.close(1)"),
        ("self.stack.push(B); self.stack.pop()", "pass"),
        ("self.stack.push(B)", "def on_enter(self): self.button = Button(self.close)"),
        ("self.stack.push(B)", "def on_enter(self): self.button = CloseButton(self)"),
        ("self.stack.push(B)", "def handle(self, event): raise SystemExit"),
        (
            "self.stack.push(B)",
            "def handle(self, event):\n        self.close()\n        self.stack.go(B)",
        ),
        (
            "self.stack.go(B), event.updates()",
            "def updates(self): pass\n    def draw_hud(self): pass",
        ),
        (
            "self.stack.go(B, 1)",
            "def on_enter(self, n): pass\n    def before_enter(self, *a, **k): pass",
        ),
    ],
)
def test_check_accepts_possibly_correct_code(write_program, handler_body, class_body):
    assert flow.check(write_program(START.format(handler_body, class_body))) == []


@pytest.mark.parametrize(
    ("name", "hook"),
    [
        *[(name, "on_enter") for name in ("on_entr", "on_entry", "onEnter", "on_Enter", "enter")],
        *[("udpate", "update"), ("befor_exit", "before_exit"), ("on_pouse", "on_pause")],
        *[("save_sate", "save_state"), ("on_exti", "on_exit"), ("drw", "draw")],
        ("on_shwon", "on_shown"),
        *[(name, None) for name in ("on_text", "on_next", "on_edit", "on_center", "on_reset")],
        *[(name, None) for name in ("load_stage", "save_stats", "upgrade", "ward", "_")],
    ],
)
def test_check_reports_only_misspelled_hooks_in_mixin(write_program, name, hook):
    source = f"class Mixin:\n  def {name}(self): pass\n"
    source += "class A(Mixin, Scene): pass\nclass B(Mixin, Scene): pass"
    actual = get_messages(write_program(source))
    message = f"Mixin.{name} is never called; rename it to the hook {hook}"
    assert actual == ([message] if hook else [])


def test_check_accepts_mixin_synonym_if_scene_defines_hook(write_program):
    source = """
    class Listener:
        def on_update(self): pass
    class Level(Listener, Scene):
        def update(self, dt): pass
    class Boss(Level): pass
    """
    assert flow.check(write_program(source)) == []


TWO_STACKS = """
class World(Scene[{context}]): pass
class Ui(Scene): pass
class Field(World):
    def handle(self, event): {request}
class Idle(World): pass
class UiIdle(Ui):
    scene_id = "Idle"
    def on_enter(self, text): self.close()
def make(family): return SceneStack(family=family)
class App:
    def __init__(self): self.ui, self.world = make(Ui), make(World)
SceneStack(family=World, context=App()).push(Field)
"""


@pytest.mark.parametrize("context", ["App", "object"])
@pytest.mark.parametrize(
    ("call", "errors"),
    [
        ("self.context.ui.push(UiIdle, 'hi'), self.context.world.go(Idle)", []),
        ("self.context.ui.push('Idle', 'hi'), self.context.world.go('Idle')", []),
        ("event.stack.push(UiIdle, 'hi')", []),
        ("self.stack.push(UiIdle, 'hi')", ["push(Idle) leaves the family World"]),
        ("self.context.ui.go(Field)", ["go(Field) leaves the family Ui"]),
        ("self.context.ui.go('Idel')", ["go('Idel'): there is no such scene"]),
    ],
)
def test_check_validates_route_against_target_stack(write_program, context, call, errors):
    actual = flow.check(write_program(TWO_STACKS.format(context=context, request=call)))
    summaries = [
        problem.message.partition(";")[0] for problem in actual if problem.level == "error"
    ]
    assert summaries == errors


def test_check_skips_reachability_without_start(write_program):
    assert flow.check(write_program("class A(Scene): pass\nclass B(Scene): pass")) == []


def test_check_accepts_any_id_on_stack_without_classes(write_program):
    assert flow.check(write_program("class A(Scene): pass\nSceneStack().push('menu')")) == []


def test_check_reports_misspelled_id_at_its_list_item(write_program):
    source = """
    class Shop(Scene):
        ITEMS = [("Buy", "Shop"),
                 ("Sell", "Shpo")]
        def handle(self, event): self.stack.go(self.ITEMS[event][1])
    """
    assert format_problems(write_program(source)) == [
        "game.py:4: error: go('Shpo'): there is no such scene; did you mean 'Shop'?"
    ]


def test_check_accepts_duplicate_ids_on_separate_stacks(write_program):
    hero = "from scenestack import Scene\nclass Hero(Scene): pass\nclass Idle(Hero): pass"
    source = """
    import hero
    class Ui(Scene): pass
    class Idle(Ui): pass
    SceneStack(family=Ui).push(Idle), SceneStack(family=hero.Hero).push(hero.Idle)
    """
    assert flow.check(write_program(source, hero=hero)) == []


def test_check_reports_same_argument_errors_as_push(write_program):
    signatures = ["", "a", "a, b=1", "a, /, *, b", "*rest", "a=1, **more"]
    calls = ["", "1", "1, 2", "a=1", "1, b=2", "1, a=2", "c=3"]
    for signature, call in itertools.product(signatures, calls):
        source = f"class A(Scene):\n  def on_enter(self, {signature}): pass\n"
        source += f"SceneStack().push(A, {call})"
        try:
            exec(source, {"Scene": Scene, "SceneStack": SceneStack})
            raised = []
        except TypeError as error:
            raised = [str(error)]
        assert get_messages(write_program(source)) == raised


@pytest.mark.parametrize(
    ("hook", "declaration"),
    [
        ("def update(self, surface, keys, now)", "update(self, dt)"),
        ("def update(self, dt, *, keys)", "update(self, dt)"),
        ("def draw(self)", "draw(self, target)"),
        ("def on_exit()", "on_exit(self)"),
        ("def on_shown(self, effect)", "on_shown(self)"),
        ("async def before_exit(self, path)", "before_exit(self)"),
    ],
)
def test_check_reports_incompatible_hook_signature_once(write_program, hook, declaration):
    source = f"class Base(Scene):\n  {hook}: pass\nclass A(Base): pass\nclass B(Base): pass"
    name = declaration.partition("(")[0]
    assert format_problems(write_program(source)) == [
        f"game.py:3: error: the stack cannot call Base.{name} with these parameters; "
        f"declare it as {declaration}"
    ]


@pytest.mark.parametrize(
    "body",
    [
        "def update(self, seconds, keys=None, *, now=0): pass",
        "def update(*args): pass",
        "def on_pause(self, why=None, **more): pass",
        "@with_keys\n  def update(self, dt, keys): pass",
        "def update(self, dt, keys): pass\nclass B(A):\n  def update(self, dt): pass",
    ],
)
def test_check_accepts_compatible_hook_signature(write_program, body):
    assert get_messages(write_program(f"class A(Scene):\n  {body}")) == []


def test_hook_arguments_covers_all_but_enter_hooks():
    assert {*SYNC_HOOK_NAMES, *TASK_NAMES.values()} - {*HOOK_ARGUMENTS} == {
        "on_enter",
        "before_enter",
    }


@pytest.mark.parametrize(
    "assignment",
    [
        "next = 'Levle'",
        "def on_enter(self): self.next = 'Levle'",
        "def on_enter(self, won=0): self.next = 'Levle' if won else Level",
    ],
)
def test_check_reports_misspelled_id_despite_foreign_assignment(write_program, assignment):
    source = f"""
    class Menu(Scene):
        {assignment}
        def update(self, dt): self.stack.go(self.next)
    class Level(Scene): pass
    def link(node, other): node.next = other
    """
    assert format_problems(write_program(source)) == [
        "game.py:3: error: go('Levle'): there is no such scene; did you mean 'Level'?"
    ]


CHAT = """
class World(Scene):
    def update(self, dt):
        self.stack.push(Chat)
    def handle(self, event):
        {}
class Chat(Scene): pass
run(World)
"""


@pytest.mark.parametrize(
    "call",
    [
        "self.stack.remove(Chat, 'bye')",
        "self.stack.remove('Chat')",
        "self.stack.remove(self.stack.get(Chat))",
        "self.stack.get(Chat).close()",
        "self.stack.remove(event.scene)",
    ],
)
def test_check_counts_remove_as_exit_of_its_argument(write_program, call):
    assert get_messages(write_program(CHAT.format(call))) == []


@pytest.mark.parametrize(
    "call",
    [
        "self.unlocked.remove(Chat)",
        "event.stack.remove(event.card)",
        "self.stack.get(Chat)",
        "self.stack.remove(World)",
    ],
)
def test_check_does_not_count_get_or_unrelated_remove_as_exit(write_program, call):
    assert get_messages(write_program(CHAT.format(call))) == [
        "Chat is pushed, but never exits; call self.close() in it"
    ]


@pytest.mark.parametrize("call", ["get", "remove"])
def test_check_reports_scene_unreachable_despite_get_or_remove(write_program, call):
    source = CHAT.format(f"self.stack.{call}(Chat)").replace("self.stack.push(Chat)", "pass")
    assert get_messages(write_program(source)) == [
        "no route reaches Chat; add a push or a go to it, or remove it"
    ]


def test_check_reports_wrong_start_over_arguments(write_program):
    (message,) = get_messages(write_program(START.format("self.stack.start_over(B, 1)", "pass")))
    assert message.startswith("start_over(B): too many positional arguments")


def test_check_reports_syntax_error_and_checks_other_files(write_program):
    source = """
    from broken import *
    import broken
    class Cave(broken.Level):
        scene_id = "cave"
    class Credits(Scene): pass
    class Menu(Scene):
        def handle(self, event):
            self.stack.go(Shop), self.stack.go(broken.Shop)
            self.stack.go("Shop"), self.stack.go("cave")
            self.stack.go("Mneu")
    run(Menu)
    """
    broken = "class Shop(Scene):\n  def update(self, dt) self.stack.go('Credits')"
    assert format_problems(write_program(source, broken=broken)) == [
        "broken.py:2: error: syntax error: expected ':'",
        "game.py:11: error: go('Mneu'): there is no such scene; did you mean 'Menu'?",
    ]
