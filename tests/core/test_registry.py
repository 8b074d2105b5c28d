"""Scene instances, ids and families."""

import enum
import weakref

import pytest

from scenestack import Scene, SceneStack

from support import A, B, ReentrantScene, inject_hook_action, push_scenes


def test_push_reuses_instance_and_increments_enter_count(stack):
    stack.push(A)
    first = stack.top
    stack.pop()
    stack.push(A)
    assert (stack.top, first.enter_count) == (first, 2)


def test_push_without_keep_instance_creates_instance_and_counts(stack):
    class Fresh(Scene):
        keep_instance = False

    stack.push(Fresh)
    first = stack.top
    stack.go(A)
    stack.back()
    assert stack.top is not first
    assert stack.top.enter_count == 2


def test_keep_instance_defaults_to_false_with_before_enter():
    class EnterTaskScene(Scene):
        async def before_enter(self): ...

    class Kept(EnterTaskScene):
        keep_instance = True

    assert (Scene.keep_instance, EnterTaskScene.keep_instance, Kept.keep_instance) == (
        True,
        False,
        True,
    )


def test_push_uses_given_instance_and_counts_per_stack(stack):
    scene, other_stack = ReentrantScene(), SceneStack(context=[])
    stack.push(scene)
    stack.go(ReentrantScene)
    assert (stack.top, scene.enter_count) == (scene, 2)
    assert other_stack.push(scene).reason == "foreign:ReentrantScene"
    stack.clear()
    other_stack.push(scene)
    assert (scene.stack, scene.enter_count) == (other_stack, 1)


def test_queued_push_of_instance_on_other_stack_is_refused_as_foreign(stack):
    scene, other_stack, results = B(), SceneStack(context=[]), []
    push_scenes(stack, A)
    inject_hook_action(
        stack,
        "A",
        "update",
        lambda _: (stack.push(scene).then(results.append), other_stack.push(scene)),
    )
    stack.update(0)
    assert ([result.reason for result in results], stack.ids) == (["foreign:B"], ["A"])


class Payload:
    pass


@pytest.mark.usefixtures("gc_disabled")
def test_exited_scene_and_parameters_are_freed_without_gc():
    stack, scene, payload = SceneStack(context=[]), A(), Payload()
    refs = weakref.ref(scene), weakref.ref(payload)
    stack.push(scene, payload)
    stack.update(0)
    stack.go(B, payload)
    del scene, payload
    assert all(ref() for ref in refs)
    stack.pop()
    assert not any(ref() for ref in refs)


def test_scene_id_comes_from_class_property_or_instance():
    class Named(Scene):
        scene_id = "main menu"

    class Child(Named):
        pass

    class Computed(Scene):
        scene_id = property(lambda self: "computed")

    class InstanceId(Scene):
        def __init__(self, name="own"):
            self.scene_id = name

    stack = SceneStack()
    for scene in (Named, Child, Computed, InstanceId, InstanceId("given")):
        assert stack.push(scene).ok
    assert stack.ids == ["main menu", "Child", "computed", "own", "given"]
    assert stack.state_of(InstanceId) == "paused"
    assert stack.push(InstanceId).reason == "duplicate:own"
    assert stack.push("given").reason == "duplicate:given"
    given_scene = stack.top
    assert stack.reset("given").ok
    assert list(stack) == [given_scene]


def test_str_enum_id_becomes_plain_string():
    class Id(str, enum.Enum):  # noqa: UP042
        MENU = "menu"

    stack = SceneStack()
    stack.push(Id.MENU)
    assert (stack.dump(), stack.state_of("menu")) == ("menu=active", "active")


def test_go_by_id_finds_registered_class(stack):
    stack.push(ReentrantScene)
    stack.go(B)
    assert stack.go("ReentrantScene").ok
    assert type(stack.top) is ReentrantScene


def test_go_by_misspelled_id_is_refused_with_suggestion(stack, caplog):
    push_scenes(stack, ReentrantScene, B)
    assert stack.go("rentrantscene").reason == "unknown:rentrantscene"
    assert caplog.messages == [
        "go(rentrantscene) was refused: unknown:rentrantscene; did you mean 'ReentrantScene'?"
    ]


def test_family_refuses_scenes_outside_it():
    class Ui(Scene): ...

    class Menu(Ui): ...

    class Options(Menu): ...

    stack = SceneStack(family=Ui)
    assert stack.push("Options").ok
    assert type(stack.top) is Options
    assert stack.push(A).reason == stack.push(A()).reason == "foreign:A"
    assert stack.push("A").reason == "unknown:A"


def test_ambiguous_id_in_family_raises_value_error():
    class Ui(Scene): ...

    class One(Ui):
        scene_id = "same"

    class Two(Ui):
        scene_id = "same"

    with pytest.raises(ValueError, match=r"One and .*Two share the id 'same'"):
        SceneStack(family=Ui).push("same")
