"""Compares the stack with a reference model, under hooks that raise, veto and make requests."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from scenestack import Scene, SceneStack, Veto

from support import A, B, C, Dialog, ReentrantScene, TracedScene, inject_hook_action, pop_hook_trace


class NoExit(TracedScene):
    on_exit = Scene.on_exit


class OtherNoExit(NoExit):
    pass


class ReentrantNoExit(NoExit):
    reentrant = True


class InjectedError(Exception):
    pass


class InjectedBaseError(BaseException):
    pass


SCENES = {
    cls.__name__: cls
    for cls in (A, B, C, ReentrantScene, Dialog, NoExit, OtherNoExit, ReentrantNoExit)
}
ERROR_TYPES = (InjectedError, InjectedBaseError)
ERRORS = st.sampled_from(ERROR_TYPES)
NAMES = st.sampled_from(list(SCENES))
VALUES = st.sampled_from([(), (7,)])
REQUESTS = st.one_of(
    st.tuples(st.sampled_from(["push", "push", "go", "go", "replace", "reset"]), NAMES, VALUES),
    st.tuples(st.just("pop_to"), NAMES, VALUES),
    st.tuples(st.sampled_from(["pop", "back"]), st.none(), VALUES),
    st.tuples(st.sampled_from(["pause_top", "resume_top", "clear"]), st.none(), st.just(())),
)
TARGET_STATES = {"enter": "active", "pause": "paused", "resume": "active", "exit": "exited"}


def has_on_exit(scene_id):
    return not issubclass(SCENES[scene_id.partition("#")[0]], NoExit)


class Model:
    """Stack entries are dicts. Each request computes the complete list of resulting entries."""

    def __init__(self):
        self.entries, self.log, self.hooks, self.reasons, self.queue = [], [], [], [], []
        self.injected_actions, self.vetoes, self.error_count = {}, set(), 0

    def create_entry(self, below, name, args, history=(), entry_token=None):
        copy_count = sum(entry["name"] == name for entry in below)
        scene_id = f"{name}#{copy_count + 1}" if copy_count else name
        return {
            "scene_id": scene_id,
            "name": name,
            "args": args,
            "history": history,
            "state": "idle",
            "entry_token": entry_token or object(),
        }

    def create_plan(self, author, entry_token, method, name, args):
        old, ids = self.entries, [entry["scene_id"] for entry in self.entries]
        top = old[-1] if old else None
        if method == "reset" or (not old and method in ("push", "go", "replace")):
            new = self.create_entry([], name, args)
            return [*((entry, "exit") for entry in old[::-1]), (new, "enter")], [new]
        if not old or (method == "back" and len(old) == 1 and not top["history"]):
            return "empty"
        if method == "push":
            if name in ids and name != "Dialog":
                return f"duplicate:{name}"
            new = self.create_entry(old, name, args)
            return [(top, "pause"), (new, "enter")], [*old, new]
        if method in ("pause_top", "resume_top"):
            return [(top, method.removesuffix("_top"))], old
        if method in ("go", "replace"):
            if author in ids[:-1] or any(entry["entry_token"] is entry_token for entry in old[:-1]):
                return f"stale:{author}"
            if name == top["name"] and not SCENES[name].reentrant:
                return f"duplicate:{top['scene_id']}"
            if name in ids[:-1]:
                return f"duplicate:{name}"
            remembered = ((top["name"], top["args"]),) if method == "go" else ()
            new = self.create_entry(
                old[:-1], name, args, top["history"] + remembered, top["entry_token"]
            )
            return [(top, "exit"), (new, "enter")], [*old[:-1], new]
        if method == "back" and top["history"]:
            new = self.create_entry(
                old[:-1], *top["history"][-1], top["history"][:-1], top["entry_token"]
            )
            return [(top, "exit"), (new, "enter")], [*old[:-1], new]
        if method == "pop_to" and name not in ids[:-1]:
            return "empty" if name in ids else f"unknown:{name}"
        retained_count = (
            ids.index(name) + 1 if method == "pop_to" else 0 if method == "clear" else len(old) - 1
        )
        steps = [(entry, "exit") for entry in old[retained_count:][::-1]]
        return steps + [(entry, "resume") for entry in old[:retained_count][-1:]], old[
            :retained_count
        ]

    def validate_request(self, author, entry_token, request):
        plan = self.create_plan(author, entry_token, *request)
        if isinstance(plan, str):
            return plan
        entry, action = plan[0][0]
        if TARGET_STATES[action] == entry["state"]:
            return f"illegal:{entry['state']}->{action}"
        if any((entry["scene_id"], action) in self.vetoes for entry, action in plan[0]):
            return "vetoed:no"
        return plan

    def call_hook(self, scene_id, hook, values=()):
        """Return whether the hook raised."""
        if hook == "exit" and not has_on_exit(scene_id):
            return False
        self.hooks.append(f"{scene_id}.{hook}" + "".join(f"({value})" for value in values))
        injected_actions = self.injected_actions.pop((scene_id, hook), [])
        entry_token = next(
            (entry["entry_token"] for entry in self.entries if entry["scene_id"] == scene_id), None
        )
        queue_length = len(self.queue)
        for request in injected_actions:
            if request in ERROR_TYPES:
                self.error_count += 1
                self.cancel_requests_from(queue_length)
                return True
            if not self.queue and isinstance(
                plan_or_reason := self.validate_request(scene_id, entry_token, request), str
            ):
                self.reasons.append(plan_or_reason)
            else:
                self.queue.append((scene_id, entry_token, request))
        return False

    def record_steps(self, steps):
        for entry, action in steps:
            entry["state"] = TARGET_STATES[action]
            self.log.append(f"{entry['scene_id']}:{action}")

    def execute_request(self, author, entry_token, request):
        plan_or_reason, (method, name, args) = (
            self.validate_request(author, entry_token, request),
            request,
        )
        if isinstance(plan_or_reason, str):
            return plan_or_reason
        previous_entries, was_paused = (
            self.entries,
            any(entry["state"] == "paused" for entry in self.entries[-1:]),
        )
        steps, self.entries = plan_or_reason
        self.change_start_index = len(self.queue)
        if (failed := self.apply_steps(steps)) is not None:
            self.remove_entries(len(self.entries) - 1)
            exited_entries = previous_entries[len(self.entries) :]
            is_reinstatement = not any(
                has_on_exit(entry["scene_id"]) or entry["scene_id"] == failed["scene_id"]
                for entry in exited_entries
            )
            self.recover_entries(exited_entries, was_paused, is_reinstatement)
            self.cancel_requests_from(self.change_start_index)
            return f"failed:{failed['scene_id']}"
        if method in ("pop", "back", "pop_to") and args and self.entries:
            self.call_hook(self.entries[-1]["scene_id"], "result", args)
        return "enter" if name and method != "pop_to" else steps[0][1]

    def apply_steps(self, steps, reinstated=()):
        """Return the entry that failed to enter, or `None`. `reinstated` entries get no hook."""
        self.record_steps(steps)
        for entry, action in steps:
            if entry in reinstated:
                continue
            is_entering = action == "enter"
            if (
                self.call_hook(entry["scene_id"], action, entry["args"] if is_entering else ())
                and is_entering
            ):
                return entry
        return None

    def remove_entries(self, retained_count):
        self.record_steps([(entry, "exit") for entry in self.entries[retained_count:][::-1]])
        self.entries = self.entries[:retained_count]

    def recover_entries(self, exited_entries, was_paused, is_reinstatement=False):
        self.cancel_requests_from(self.change_start_index)
        steps = [step for entry in exited_entries for step in ((entry, "enter"), (entry, "pause"))]
        if not was_paused:
            steps = steps[:-1] or [(entry, "resume") for entry in self.entries[-1:]]
        self.entries = self.entries + exited_entries
        if (
            failed := self.apply_steps(steps, exited_entries if is_reinstatement else ())
        ) is not None:
            self.remove_entries([entry is failed for entry in self.entries].index(True))
            self.recover_entries([], was_paused=False)

    def cancel_requests_from(self, start_index):
        self.reasons += ["cancelled"] * len(self.queue[start_index:])
        del self.queue[start_index:]

    def process_queue(self):
        while self.queue:
            reason = self.execute_request(*self.queue.pop(0))
            self.reasons.append(reason)


class StackAgainstModel(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack, self.model, self.reasons = SceneStack(context=[]), Model(), []
        self.stack.observe(lambda result, steps: self.reasons.append(result.reason))
        self.stack.add_validator(self.validate_step)

    def validate_step(self, step):
        if (step.scene.scene_id, step.action) in self.model.vetoes and step.action != "enter":
            raise Veto("no")
        if step.action == "enter" and (type(step.scene).__name__, "enter") in self.model.vetoes:
            raise Veto("no")

    def perform_action(self, request):
        if request in ERROR_TYPES:
            raise request
        method, name, args = request
        getattr(self.stack, method)(*([SCENES[name]] if name else []), *args)

    def call_and_count_errors(self, call):
        error_count = 0
        try:
            call()
        except* ERROR_TYPES as group:
            error_count = len(group.exceptions)
        self.model.process_queue()
        assert error_count == self.model.error_count
        self.model.error_count = 0

    @rule(request=REQUESTS)
    def make_request(self, request):
        self.model.queue.append((None, None, request))
        self.call_and_count_errors(lambda: self.perform_action(request))

    @rule(actions=st.lists(REQUESTS | ERRORS, min_size=1, max_size=3))
    def run_update(self, actions):
        entries = self.model.entries
        if entries and entries[-1]["state"] == "active":
            self.inject_actions(entries[-1]["scene_id"], ["update"], actions)
            self.model.call_hook(entries[-1]["scene_id"], "update")
        self.call_and_count_errors(lambda: self.stack.update(0))

    @rule(
        scene_id=NAMES,
        hook_names=st.lists(st.sampled_from([*TARGET_STATES, "result"]), min_size=1, max_size=3),
        actions=st.lists(ERRORS | REQUESTS, min_size=1, max_size=2),
    )
    def inject_actions(self, scene_id, hook_names, actions):
        for hook in hook_names:
            self.model.injected_actions[scene_id, hook] = actions
            inject_hook_action(
                self.stack,
                scene_id,
                hook,
                lambda _: [self.perform_action(action) for action in actions],
            )

    @rule(method=st.sampled_from(["push", "go", "replace", "reset"]), name=NAMES, error=ERRORS)
    def make_failing_request(self, method, name, error):
        self.inject_actions(name, ["enter"], [error])
        self.make_request((method, name, ()))

    @rule(
        scene_id=st.sampled_from(["A", "B", "ReentrantScene"]),
        action=st.sampled_from(list(TARGET_STATES)),
    )
    def set_veto(self, scene_id, action):
        self.model.vetoes = {(scene_id, action)}

    @invariant()
    def check_stack_matches_model(self):
        stack, model = self.stack, self.model
        assert stack.dump() == ",".join(
            f"{entry['scene_id']}={entry['state']}" for entry in model.entries
        )
        assert [stack.history_of(scene) for scene in stack] == [
            [name for name, _ in entry["history"]] for entry in model.entries
        ]
        assert stack.log == model.log
        assert pop_hook_trace(stack) == " ".join(model.hooks)
        assert sorted(self.reasons) == sorted(model.reasons)
        model.hooks.clear()


TestStackAgainstModel = StackAgainstModel.TestCase
TestStackAgainstModel.settings = settings(max_examples=150, stateful_step_count=50)
