"""Construction of a `SceneInfo` for each scene class."""

import ast
import sys
from functools import cache
from inspect import Parameter, Signature

from scenestack.flow._evaluator import Evaluator
from scenestack.flow._model import FLAG_DEFAULTS, Method, SceneInfo
from scenestack.flow._modules import Modules
from scenestack.flow._scopes import Binding, Scope, get_last_name, get_named_parameters
from scenestack.flow._values import Constant, Frame

_PLAIN_DECORATORS = {"override", "final", "abstractmethod"}


class _SourceText:
    """A default value or an annotation, whose `repr` is its source code."""

    def __init__(self, node: ast.expr) -> None:
        self._node = node

    def __repr__(self) -> str:
        return ast.unparse(self._node)


def describe_scenes(modules: Modules, evaluator: Evaluator) -> dict[Scope, SceneInfo]:
    """Return a `SceneInfo` for the scope of each scene class in `modules`."""
    classes = [scope for module in modules for scope in module.scopes if scope.is_class]
    referenced = modules.referenced_names.union(*(module.strings for module in modules))
    get_own_methods = cache(_describe_methods)
    scenes: dict[Scope, SceneInfo] = {}
    for scope in filter(evaluator.is_scene, classes):
        hierarchy = evaluator.get_hierarchy(scope)
        where = scope.locate(scope.node)
        scene = scenes[scope] = SceneInfo(scope.name, scope.name, where, scope.module.group)
        scene.has_unknown_base = "other" in hierarchy.external_bases
        for cls in reversed(hierarchy.mro):
            scene.methods |= get_own_methods(cls)
        scene_bases = filter(evaluator.is_scene, hierarchy.mro[1:])
        inherited = {cls for parent in scene_bases for cls in evaluator.get_hierarchy(parent).mro}
        scene.unused_methods = [
            name
            for cls in hierarchy.mro
            if cls not in inherited
            for name, (*_, binding) in cls.bindings.items()
            if binding.kind == "scope"
            and name not in referenced
            and scene.methods[name].arity is not None
        ]
        _assign_id(scene, hierarchy.mro, evaluator)
        for flag in FLAG_DEFAULTS:
            if any(flag in cls.attributes for cls in hierarchy.mro):
                scene.flags[flag] = None
            elif definer := next((cls for cls in hierarchy.mro if flag in cls.bindings), None):
                value = _resolve_constant(definer.bindings[flag], evaluator)
                scene.flags[flag] = None if value is None else bool(value)
    for scope, scene in scenes.items():
        bases = [scenes[cls] for cls in evaluator.get_hierarchy(scope).mro[1:] if cls in scenes]
        scene.ancestors = frozenset(bases)
        if bases:
            scene.parent = bases[0]
            scene.parent.children.append(scene)
        for base in bases:
            base.is_base = True
    return scenes


def _assign_id(scene: SceneInfo, mro: list[Scope], evaluator: Evaluator) -> None:
    """Set `id` and `has_dynamic_id` on `scene`, from the `scene_id` of the classes in `mro`."""
    assigned = [binding for cls in mro for binding in cls.attributes.get("scene_id", ())]
    is_computed = any(b.kind == "scope" for cls in mro for b in cls.bindings.get("scene_id", ()))
    if bindings := assigned or mro[0].bindings.get("scene_id"):
        value = _resolve_constant(bindings, evaluator)
        scene.id = value if isinstance(value, str) else scene.name
        scene.has_dynamic_id = not isinstance(value, str)
    scene.has_dynamic_id |= is_computed


def _resolve_constant(bindings: list[Binding], evaluator: Evaluator) -> object:
    """Return the value of `bindings` if they assign exactly one constant, otherwise None."""
    match bindings:
        case [Binding("value", node, scope, ())]:
            match evaluator.resolve(node, scope, Frame()):
                case [Constant(value)]:
                    return value
    return None


def _describe_methods(cls: Scope) -> dict[str, Method]:
    """Return a `Method` for each name that the body of `cls` binds."""
    return {name: _describe_method(bindings[-1], cls) for name, bindings in cls.bindings.items()}


def _describe_method(binding: Binding, owner: Scope) -> Method:
    """Return the `Method` for `binding` in the class `owner`."""
    scope = binding.payload
    if binding.kind != "scope" or not scope.is_function:
        return Method(owner.locate(owner.node), owner.name)
    where, node = owner.locate(scope.node), scope.node
    if any(get_last_name(decorator) not in _PLAIN_DECORATORS for decorator in node.decorator_list):
        return Method(where, owner.name)
    signature = _build_signature(node.args) if scope.name in ("on_enter", "before_enter") else None
    is_async_or_generator = scope.is_generator or isinstance(node, ast.AsyncFunctionDef)
    return Method(where, owner.name, _get_arity(node.args), signature, is_async_or_generator)


def _get_arity(arguments: ast.arguments) -> range:
    """Return the positional argument counts that `arguments` accepts after `self`."""
    if None in arguments.kw_defaults:  # a keyword argument is required
        return range(0)
    max_count = len(arguments.posonlyargs) + len(arguments.args) - 1
    min_count = max_count - len(arguments.defaults)
    return range(min_count, sys.maxsize if arguments.vararg else max_count + 1)


def _build_signature(arguments: ast.arguments) -> Signature | None:
    """Return the signature that `arguments` declares, without `self`; None if it is invalid."""

    def build_parameter(arg: ast.arg, kind: int, default: ast.expr | None = None) -> Parameter:
        default_text = _SourceText(default) if default else Parameter.empty
        annotation = _SourceText(arg.annotation) if arg.annotation else Parameter.empty
        return Parameter(arg.arg, kind, default=default_text, annotation=annotation)  # type: ignore[arg-type]

    kinds: list[int] = [Parameter.POSITIONAL_ONLY] * len(arguments.posonlyargs)
    kinds += [Parameter.POSITIONAL_OR_KEYWORD] * len(arguments.args)
    self_count = 1 if kinds else 0
    kinds += [Parameter.KEYWORD_ONLY] * len(arguments.kwonlyargs)
    named = list(zip(get_named_parameters(arguments), kinds, strict=True))[self_count:]
    variadic = {Parameter.VAR_POSITIONAL: arguments.vararg, Parameter.VAR_KEYWORD: arguments.kwarg}
    try:
        result = [build_parameter(arg, kind, default) for (arg, default), kind in named]
        result += [build_parameter(arg, kind) for kind, arg in variadic.items() if arg is not None]
        return Signature(sorted(result, key=lambda parameter: parameter.kind))
    except ValueError:  # such as a repeated name, which only compiling would report
        return None
