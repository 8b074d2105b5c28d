"""Layers, substacks, and the requests that reach from one stack to another."""

import pytest

from scenestack import flow

from flow_support import format_edges, get_summaries


def get_named_stacks(target):
    """Map the id of each scene on a layer or substack of `target` to `(owner id, stack name)`."""
    scenes = flow.read(target).scenes
    return {
        s.id: (s.named_stack.owner and s.named_stack.owner.id, s.named_stack.name)
        for s in scenes
        if s.named_stack
    }


BATTLE = """
class Screen(Scene): pass
class World(Screen):
    def update(self, dt):
        self.stack.push(Battle)
class Battle(Screen):
    def on_enter(self):
        self.phases = self.substack("phases")
        self.phases.push(Countdown)
class Countdown(Scene):
    def update(self, dt):
        self.stack.replace(Fight)
class Fight(Scene):
    def update(self, dt):
        {}
class Pause(Screen):
    def handle(self, event):
        self.close()
run(World, family=Screen)
"""
PAUSE_UNREACHABLE = "no route reaches Pause"
BATTLE_NEVER_EXITS = "Battle is pushed, but never exits"


def test_read_assigns_substack_scenes_to_their_owner(write_program):
    assert get_named_stacks(write_program(BATTLE.format("pass"))) == {
        "Countdown": ("Battle", "phases"),
        "Fight": ("Battle", "phases"),
    }


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("self.close()", set()),
        ("self.stack.clear()", set()),
        ("self.stack.owner.close()", {"Fight return World"}),
        ("self.stack.root.pop()", {"Fight return World"}),
        ("self.stack.owner.stack.replace(Pause)", {"Fight replace Pause", "Pause return World"}),
        ("self.stack.root.push(Pause)", {"Fight push Pause", "Pause return Battle"}),
        ("self.stack.root.clear()", {"Fight end end"}),
    ],
)
def test_build_edges_applies_owner_and_root_requests_to_owner_entry(write_program, body, expected):
    baseline = format_edges(write_program(BATTLE.format("pass")))
    assert format_edges(write_program(BATTLE.format(body))) - baseline == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("self.close()", [BATTLE_NEVER_EXITS, PAUSE_UNREACHABLE]),
        ("self.stack.owner.close()", [PAUSE_UNREACHABLE]),
        ("self.stack.root.push(Pause)", [BATTLE_NEVER_EXITS]),
        ("self.stack.owner.stack.replace('Pause')", []),
        (
            "self.stack.owner.close(1)",
            ["World has no on_result for this value", PAUSE_UNREACHABLE],
        ),
        ("self.stack.root.go('Puase')", ["go('Puase'): there is no such scene"]),
        (
            "self.stack.root.go(Countdown)",
            ["go(Countdown) leaves the family Screen", PAUSE_UNREACHABLE],
        ),
        (
            "self.stack.owner.stack.go(Countdown)",
            ["go(Countdown) leaves the family Screen", PAUSE_UNREACHABLE],
        ),
    ],
)
def test_check_validates_substack_request_against_target_stack(write_program, body, expected):
    assert get_summaries(write_program(BATTLE.format(body))) == expected


def test_check_does_not_count_substack_request_as_owner_exit(write_program):
    source = BATTLE.format("self.stack.root.push(Pause)").replace("phases.push", "phases.reset")
    assert get_summaries(write_program(source)) == [BATTLE_NEVER_EXITS]


def test_check_uses_substack_family_from_any_call(write_program):
    source = """
    class Phase(Scene): pass
    class Stray(Scene): pass
    class Battle(Scene):
        def update(self, dt):
            self.substack("phases").push(Stray)
        def on_enter(self):
            self.substack("phases", family=Phase)
    """
    assert get_summaries(write_program(source)) == ["push(Stray) leaves the family Phase"]


def test_read_resolves_nested_substacks_that_contain_owner_class(write_program):
    source = """
    class World(Scene):
        def on_enter(self):
            self.substack("fights").push(Battle)
    class Battle(Scene):
        def on_enter(self):
            self.substack("phases").push(Aim)
            self.substack("phases").push(World)
    class Aim(Scene):
        def update(self, dt):
            self.stack.owner.stack.replace(Loot)
    class Loot(Scene): pass
    run(World)
    """
    assert get_named_stacks(write_program(source)) == {
        "Battle": ("World", "fights"),
        "Aim": ("Battle", "phases"),
        "Loot": ("World", "fights"),
    }


def test_read_ignores_overridden_substack_method(write_program):
    source = """
    class A(Scene):
        def substack(self, name):
            return []
        def update(self, dt):
            self.substack("cards").clear()
    """
    assert flow.read(write_program(source)).routes == []


LAYERS = """
class Screen(Scene): pass
class Title(Screen):
    def update(self, dt):
        self.stack.root.layer("toasts").push({toast})
class Toast(Scene):
    def on_enter(self, text): pass
class Hud(Scene):
    scene_id = "hud"
    def handle(self, event):
        self.stack.push(Map)
class Map(Scene): pass
run(Title, family=Screen, layers={layers})
"""


parametrize_layers = pytest.mark.parametrize(
    "layers", ["[Hud]", "(Hud(),)", "['hud']", "[Hud] if debug else None"]
)


@parametrize_layers
def test_check_accepts_layer_scenes_without_family_or_exit(write_program, layers):
    assert get_summaries(write_program(LAYERS.format(toast="Toast, 'Saved'", layers=layers))) == []


@parametrize_layers
def test_read_assigns_layer_scenes_to_their_layer(write_program, layers):
    target = write_program(LAYERS.format(toast="Toast, 'Saved'", layers=layers))
    expected = {"Toast": (None, "toasts"), "hud": (None, "hud"), "Map": (None, "hud")}
    assert get_named_stacks(target) == expected


@pytest.mark.parametrize(
    ("toast", "layers", "expected"),
    [
        ("Toast", "[Hud]", ["push(Toast): missing a required argument: 'text'"]),
        ("'Taost', ''", "[Hud]", ["push('Taost'): there is no such scene"]),
        ("Toast, ''", "[Hdu]", ["push(Hdu): there is no such scene"]),
        ("Toast, ''", "[]", ["no route reaches hud", "no route reaches Map"]),
    ],
)
def test_check_reports_problems_on_layers(write_program, toast, layers, expected):
    source = LAYERS.format(toast=toast, layers=layers).replace("push(Map)", "go(Map)")
    assert get_summaries(write_program(source)) == expected


def test_check_does_not_treat_layer_push_as_start(write_program):
    source = """
    class Hud(Scene): pass
    class Title(Scene): pass
    def add_hud(stack: SceneStack):
        stack.layer("hud").push(Hud)
    """
    assert get_summaries(write_program(source)) == []
