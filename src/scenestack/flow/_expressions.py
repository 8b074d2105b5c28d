"""Evaluation of expressions, attribute accesses and calls to abstract values."""

import ast
from dataclasses import replace
from functools import partial

from scenestack.flow._containers import (
    call_builtin,
    call_method,
    get_item,
    get_items,
    get_literal_key,
)
from scenestack.flow._evaluator import Evaluator
from scenestack.flow._model import REQUESTS
from scenestack.flow._scopes import Binding, Scope, get_last_name
from scenestack.flow._values import (
    AMBIGUOUS,
    UNKNOWN,
    UNKNOWN_THUNK,
    Call,
    Class,
    Constant,
    Container,
    External,
    Frame,
    Function,
    Instance,
    LocalModule,
    RequestMethod,
    RunningScene,
    Stack,
    Thunk,
    Undefined,
    Value,
    Values,
    get_api_name,
    make_thunk,
)


def evaluate_expression(evaluator: Evaluator, node: ast.AST, scope: Scope, frame: Frame) -> Values:
    """Return the values of the expression `node` in `scope` and `frame`."""
    if type(node) is ast.Name:
        result = evaluator.look_up_name(node.id, node, scope, frame)
        return evaluator.apply_usage(result, node.id, scope.module.mutated)
    if type(node) is ast.Attribute:
        result = []
        for receiver in evaluator.evaluate(node.value, scope, frame):
            result += evaluate_attribute(evaluator, receiver, node.attr, node, scope)
        return evaluator.apply_usage(result, node.attr, evaluator.mutated)

    def evaluate_all(*nodes: ast.AST) -> Values:
        return [value for item in nodes for value in evaluator.evaluate(item, scope, frame)]

    def defer_item(item: ast.AST | None) -> Thunk:
        if item is None or isinstance(item, ast.Starred):
            return UNKNOWN_THUNK
        return partial(evaluate_all, item)

    match node:
        case ast.Constant(value):
            return [Constant(value, scope.locate(node), value in scope.module.compared_constants)]
        case ast.Call():
            return _evaluate_call(evaluator, node, scope, frame)
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            return [Container([defer_item(item) for item in items])]
        case ast.Dict(keys, items):
            thunks = [defer_item(key and item) for key, item in zip(keys, items, strict=True)]
            return [Container(thunks, [*map(defer_item, keys)])]
        case ast.Subscript(container, index):
            result = evaluate_all(container)
            if isinstance(index, ast.Slice):
                return [Container([partial(get_items, result)])]
            is_generic = all(isinstance(item, Class | External) for item in result)
            return result if is_generic else get_item(result, get_literal_key(index))
        case ast.BinOp(left, ast.Add(), right):
            return [Container([partial(get_items, evaluate_all(left, right))])]
        case ast.IfExp(_, first, second):
            return evaluate_all(first, second)
        case ast.BoolOp(_, choices):
            return evaluate_all(*choices)
        case ast.NamedExpr(_, inner):
            return evaluate_all(inner)
    return [UNKNOWN]


def evaluate_attribute(
    evaluator: Evaluator, value: Value, name: str, node: ast.AST, scope: Scope
) -> Values:
    """Return the values of the attribute `name` of `value`, which is read at `node` in `scope`."""
    match value:
        case Instance() | Class():
            result = _evaluate_member(evaluator, value, name, node)
            is_shared = isinstance(value, Instance) and value.is_shared
            return _filter_context_values(result) if is_shared else result
        case Stack() if name in REQUESTS and name not in ("close", "start"):
            return [RequestMethod(name, value, node)]
        case Stack() if name == "root":
            return [Stack(is_certain=value.is_certain, via="root")]
        case Stack() if name == "owner":
            via = "owner" if value.is_own else ""
            return [RunningScene(Stack(is_certain=value.is_certain, via=via))]
        case RunningScene(stack) if name == "stack":
            return [stack]
        case RunningScene(stack, argument) if name == "close" and argument:
            return [RequestMethod("remove", stack, node, Call((argument,)))]
        case RunningScene(stack) if name == "close":
            return [RequestMethod(name, stack, node)]
        case External(dotted):
            return [External(f"{dotted}.{name}")]
        case LocalModule(path):
            return evaluator.look_up_global(path, name, scope.locate(node))
        case Constant(None):
            return []
        case Constant() if name == "value":  # a member of an enum
            return [value]
        case Constant() | Container() | Undefined():
            return [UNKNOWN]
    if value is AMBIGUOUS:
        return [AMBIGUOUS]
    if name in REQUESTS:
        return [RequestMethod(name, None, node)]
    return [Stack(is_certain=False) if name == "stack" else UNKNOWN]


def _filter_context_values(values: Values) -> Values:
    """Replace the mutable data among the context's `values` with `UNKNOWN`.

    Stacks, methods, scenestack objects and instances are kept.
    """
    result: Values = []
    for value in values:
        if isinstance(value, Instance):
            result.append(replace(value, is_shared=True))
        elif value is not AMBIGUOUS:
            is_stable = isinstance(value, Stack | Function | RequestMethod) or get_api_name(value)
            result.append(value if is_stable else UNKNOWN)
    return result


def _evaluate_member(
    evaluator: Evaluator, owner: Instance | Class, name: str, node: ast.AST
) -> Values:
    """Return the values of the attribute `name` of `owner`, an instance or class of the program."""
    is_scene = evaluator.is_scene(owner.scope)
    mro, result, field = evaluator.get_hierarchy(owner.scope).mro, list[Value](), list[Value]()
    if isinstance(owner, Instance):
        if is_scene and name in ("stack", "close", "__class__"):
            stack = Stack(is_certain=owner.init_call is None, is_own=owner.init_call is None)
            builtin = {"stack": stack, "__class__": Class(owner.scope, is_type_of_self=True)}
            return [builtin.get(name) or RequestMethod(name, stack, node)]
        if owner.super_of in mro:
            mro = mro[mro.index(owner.super_of) + 1 :]
        else:
            field = _evaluate_field(owner, mro, name)
            result = _evaluate_self_assignments(evaluator, owner, mro, name, node) + field
    is_hidden = field and AMBIGUOUS not in field  # an argument hides the field's default
    definer = None if is_hidden else next((cls for cls in mro if name in cls.bindings), None)
    if definer is not None:
        bindings = definer.bindings[name]
        values = evaluator.evaluate_bindings(bindings, node, Frame())
        for value in _mark_assigned_constants(values, bindings[-1], is_scene):
            result += _bind_member(evaluator, value, owner)
    if name == "context" and not result and is_scene:
        return _filter_context_values(_evaluate_context(evaluator, mro))
    if name == "scene_id" and not result:
        return [Class(owner.scope, isinstance(owner, Instance))]  # it identifies the same scene
    if not result and evaluator.is_stack(owner.scope) and name in REQUESTS:
        return [RequestMethod(name, _get_subclass_stack(evaluator, owner.scope), node)]
    if not result or name in evaluator.foreign_writes:
        result.append(Stack(is_certain=False) if name == "stack" else UNKNOWN)
    return result


def _evaluate_self_assignments(
    evaluator: Evaluator, owner: Instance, mro: list[Scope], name: str, node: ast.AST
) -> Values:
    """Return the values that the methods of the classes in `mro` assign to `name` on `owner`."""
    result: Values = []
    assignments = [binding for cls in mro for binding in cls.attributes.get(name, ())]
    for binding in assignments:
        unit = binding.scope and binding.scope.unit
        init_call = owner.init_call if unit and unit.name == "__init__" else None
        call = Call((make_thunk(owner),)).concat(init_call or Call(has_unpacking=True))
        in_scene = evaluator.is_scene(owner.scope)
        frame = evaluator.bind_frame(unit, call, in_scene) if unit else Frame()
        values = evaluator.evaluate_binding(binding, node, frame)
        result += _mark_assigned_constants(values, binding, in_scene)
    return [*result, AMBIGUOUS] if len(assignments) > 1 else result


def _mark_assigned_constants(values: Values, binding: Binding, in_scene: bool) -> Values:
    """If `in_scene`, mark the constants in `values` that `binding` assigns directly."""
    if not in_scene or not isinstance(binding.payload, ast.Constant | ast.IfExp | ast.BoolOp):
        return values
    return [replace(v, is_assigned=True) if isinstance(v, Constant) else v for v in values]


def _evaluate_field(owner: Instance, mro: list[Scope], name: str) -> Values:
    """Return the argument for the field `name` of `owner`, a dataclass or named tuple instance."""
    call = owner.init_call
    if call is None and not any(cls.node.decorator_list for cls in mro):
        return []
    statements = [node for cls in reversed(mro) for node in cls.node.body]
    fields = [get_last_name(node.target) for node in statements if isinstance(node, ast.AnnAssign)]
    if name not in fields or any("__init__" in cls.bindings for cls in mro):
        return []
    passed = {} if call is None else dict(zip(fields, call.args, strict=False)) | {**call.keywords}
    if name in passed:
        return passed[name]()
    return [UNKNOWN, AMBIGUOUS] if call is None or call.has_unpacking else []


def _evaluate_context(evaluator: Evaluator, mro: list[Scope]) -> Values:
    """Return the `App` of a `Scene[App]` base in `mro`, or else the program's only `context=`."""
    for scope in mro:
        for base in scope.node.bases:
            if isinstance(base, ast.Subscript):
                match evaluator.evaluate(base.slice, scope.parent or scope, Frame()):
                    case [Class(cls)] if "other" not in evaluator.get_hierarchy(cls).external_bases:
                        return [Instance(cls, Call(has_unpacking=True))]
    match evaluator.contexts.get(mro[0].module.group):
        case [(node, scope)]:
            return evaluator.evaluate(node, scope, Frame())
    return [UNKNOWN]


def _bind_member(evaluator: Evaluator, value: Value, owner: Instance | Class) -> Values:
    """Return the class attribute `value` as accessed on `owner`: bind a method, call a property."""
    if not isinstance(value, Function):
        return [value]
    decorators = {get_last_name(node) for node in value.scope.node.decorator_list}
    receiver: Value = replace(owner, super_of=None) if isinstance(owner, Instance) else owner
    if "classmethod" in decorators:
        receiver = Class(owner.scope, is_type_of_self=True)
    elif "staticmethod" in decorators or isinstance(owner, Class):
        return [value]
    method = Function(value.scope, Call((make_thunk(receiver),)))
    is_property = decorators & {"property", "cached_property"}
    return _evaluate_returns(evaluator, method, Call()) if is_property else [method]


def _evaluate_call(evaluator: Evaluator, node: ast.Call, scope: Scope, frame: Frame) -> Values:
    """Return the values that the call `node` may return in `scope` and `frame`."""
    call, name = evaluator.defer_arguments(node, scope, frame), get_last_name(node.func)
    if isinstance(node.func, ast.Attribute):
        match evaluator.evaluate(node.func.value, scope, frame):
            case [Container() as container]:
                key = get_literal_key(node.args[0]) if node.args else UNKNOWN
                return call_method(container, name, call, key)
            case [Class(cls)] if name == "instance" and evaluator.is_stack(cls):
                return [_get_subclass_stack(evaluator, cls)]
            case [External() as cls] if name == "instance" and get_api_name(cls) == "SceneStack":
                return [evaluator.get_stack("SceneStack", Call())]
            case [Instance()] if name == "own" and call.args:
                return call.args[0]()
            case [Instance(cls)] if name == "substack" and _has_substack_method(evaluator, cls):
                return [evaluator.get_named_stack(call, cls.module.group, cls)]
            case [Stack() as stack, *_] if name == "layer":
                layer = evaluator.get_named_stack(call, scope.module.group)
                return [replace(layer, is_certain=stack.is_certain)]
            case [Stack() as stack, *_] if name == "get" and len(call.args) == 1:
                return [RunningScene(stack, call.args[0])]
    result: Values = []
    for callee in evaluator.evaluate(node.func, scope, frame):
        match callee:
            case Class(cls) if evaluator.is_stack(cls):
                options = _get_stack_options(evaluator, cls).concat(call)
                result.append(evaluator.get_stack(node, options, frame.in_scene))
            case Class(cls):
                result.append(Instance(cls, call))
            case Function():
                result += _evaluate_returns(evaluator, callee, call)
            case External() if get_api_name(callee) == "SceneStack":
                result.append(evaluator.get_stack(node, call, frame.in_scene))
            case External() if get_api_name(callee) == "Slots":
                result.append(callee)  # its methods are recognized by name
            case External(dotted):
                result += _evaluate_external_call(evaluator, dotted, call, node, scope, frame)
            case _:
                is_preserved = isinstance(callee, Undefined) or callee is AMBIGUOUS
                result.append(callee if is_preserved else UNKNOWN)
    return result


def _evaluate_returns(evaluator: Evaluator, function: Function, call: Call) -> Values:
    """Return the values that `function` may return for the arguments in `call`."""
    scope = function.scope
    if scope.is_generator or not scope.returns or isinstance(scope.node, ast.AsyncFunctionDef):
        return [UNKNOWN]
    frame = evaluator.bind_frame(scope, function.bound.concat(call), False)
    result = [value for node in scope.returns for value in evaluator.evaluate(node, scope, frame)]
    return [*result, AMBIGUOUS] if len(scope.returns) > 1 else result


def _get_subclass_stack(evaluator: Evaluator, cls: Scope) -> Stack:
    """Return the stack that `self` or `instance()` refers to in the `SceneStack` subclass `cls`."""
    return evaluator.get_stack(cls, _get_stack_options(evaluator, cls))


def _get_stack_options(evaluator: Evaluator, scope: Scope) -> Call:
    """Return the arguments that the `SceneStack` subclass `scope` passes to `super().__init__`."""
    for cls in evaluator.get_hierarchy(scope).mro:
        for binding in cls.bindings.get("__init__", ()):
            for node, inner in binding.payload.calls if binding.kind == "scope" else ():
                if get_last_name(node.func) == "__init__":
                    return evaluator.defer_arguments(node, inner, Frame())
    return Call()


def _has_substack_method(evaluator: Evaluator, cls: Scope) -> bool:
    """Return whether `cls` is a scene class that does not redefine `substack`."""
    mro = evaluator.get_hierarchy(cls).mro
    is_redefined = any("substack" in c.bindings or "substack" in c.attributes for c in mro)
    return evaluator.is_scene(cls) and not is_redefined


def _evaluate_external_call(
    evaluator: Evaluator, dotted: str, call: Call, node: ast.AST, scope: Scope, frame: Frame
) -> Values:
    """Return the results of calling the external function `dotted` with `call`, at `node`."""
    if dotted == "super" and scope.owner is not None:
        operands = evaluator.look_up_name("self", node, scope, frame)
    elif dotted in ("type", "functools.partial"):
        operands = call.args[0]() if call.args else []
    else:
        return call_builtin(dotted, call)
    result: Values = []
    for value in operands:
        match dotted, value:
            case "type", Instance(cls, init_call):
                result.append(Class(cls, init_call is None))
            case "super", Instance() as instance:
                result.append(replace(instance, super_of=scope.owner))
            case "functools.partial", (Function() | RequestMethod()) as function:
                bound = function.bound.concat(call._replace(args=call.args[1:]))
                result.append(replace(function, bound=bound))
            case _:
                result.append(UNKNOWN)
    return result
