"""Inspecting annotations, and rewriting the recursive type aliases that msgspec cannot analyse.

Given `type Tree = dict[str, int | Tree]`, msgspec expands the alias until the C stack overflows.
So an annotation that reaches such an alias is replaced by a `DeferredType`, which msgspec passes
to its `dec_hook`. The hook expands one level of it, in which the parts are deferred again.
"""

import operator
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, reduce
from typing import (
    Annotated,
    Any,
    NamedTuple,
    NewType,
    NotRequired,
    TypeAliasType,
    TypedDict,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

import msgspec

from scenestack._state.type_table import get_type_info

get_field_annotations: Callable[[type], Mapping[str, Any]] = lru_cache(1024)(get_type_hints)
"""Return the evaluated annotations of a class, by field name."""


def unwrap_annotation(annotation: Any) -> Any:
    """Return what `annotation` stands for, without any alias, `NewType` or `Annotated`."""
    while True:
        if get_origin(annotation) is Annotated:
            annotation = annotation.__origin__
        elif (target := _get_alias_target(annotation)) is not annotation:
            annotation = target
        else:
            return annotation


def has_annotated_fields(cls: object) -> bool:
    """Return whether `cls` is a record class, a `TypedDict` or a named tuple class."""
    if not isinstance(cls, type):
        return False
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
    return is_named_tuple or is_typeddict(cls) or get_type_info(cls).field_names is not None


def walk_annotation(annotation: Any, enters_fields: bool = True) -> Iterator[Any]:
    """Yield `annotation` and every annotation that it reaches, breadth first.

    Raises `NameError` or `ImportError` if the value of an alias or a field cannot be evaluated.
    """
    queue, visited = [annotation], set()
    for current in queue:
        yield current
        queue += get_args(current)
        origin = get_origin(current) or current
        if isinstance(origin, TypeAliasType | NewType | type) and origin not in visited:
            visited.add(origin)
            if not isinstance(origin, type):
                queue.append(_get_alias_target(origin))
            elif enters_fields and has_annotated_fields(origin):
                queue += get_field_annotations(origin).values()


def defer_recursive_aliases(annotation: Any) -> Any:
    """Return `annotation`, or a `DeferredType` for it if it reaches a recursive alias."""
    try:
        hash(annotation)
    except TypeError:  # the metadata of `Annotated` can be any object
        return _defer.__wrapped__(annotation)
    return _defer(annotation)


class DeferredType(type):
    """The metaclass of a placeholder for `annotation`, which `dec_hook` decodes."""

    annotation: Any

    def __instancecheck__(cls, instance: object) -> bool:
        return True  # msgspec checks the hook's result against the placeholder

    def get_expansion(cls) -> Any:
        """Return `annotation` with its parts deferred. Pass what it decodes to `restore_record`."""
        if "_expansion" not in vars(cls):
            cls._expansion = _expand(cls.annotation)
        return cls._expansion


def restore_record(value: Any) -> Any:
    """Return `value`, or the game's own record if `value` is an instance of a proxy class."""
    if (cls := getattr(type(value), "_proxied_class", None)) is None:
        return value
    if isinstance(value, tuple):
        return cls._make(value)
    info = get_type_info(cls)
    if isinstance(value, msgspec.Struct):
        return cls(**dict(info.get_parts(value)))
    record = object.__new__(cls)  # as msgspec does, without calling `__init__`
    for name, part in info.get_parts(value):
        info.replace_part(record, name, part)
    for hook_name in ("__post_init__", "__attrs_post_init__"):
        if hasattr(record, hook_name):
            getattr(record, hook_name)()
    return record


@lru_cache(maxsize=1024)
def _defer(annotation: Any) -> Any:
    try:
        origins = (get_origin(part) or part for part in walk_annotation(annotation))
        aliases = {origin for origin in origins if isinstance(origin, TypeAliasType)}
    except NameError:  # msgspec reports it, if it needs that name
        return annotation
    if not any(map(_is_recursive, aliases)):
        return annotation
    return DeferredType("Deferred", (), {"annotation": annotation})


def _is_recursive(alias: TypeAliasType) -> bool:
    """A cycle through a record's fields does not count, since msgspec handles it."""
    return any(
        (get_origin(part) or part) is alias
        for part in walk_annotation(alias.__value__, enters_fields=False)
    )


def _expand(annotation: Any) -> Any:
    if defer_recursive_aliases(annotation) is annotation:
        return annotation
    if (target := _get_alias_target(annotation)) is not annotation:
        return _expand(target)
    origin, args = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        return Annotated[_expand(args[0]), *args[1:]]
    if origin is Union:  # msgspec allows no custom type in a union
        return reduce(operator.or_, map(_expand, args))
    if has_annotated_fields(origin):
        return _create_proxy_class(origin, args)
    return origin[tuple(map(defer_recursive_aliases, args))]


def _create_proxy_class(cls: Any, args: tuple[Any, ...]) -> Any:
    """Return a class with the fields and defaults of `cls[*args]`, and deferred field types."""
    type_arguments = dict(zip(getattr(cls, "__parameters__", ()), args, strict=False))
    hints = {
        name: defer_recursive_aliases(_substitute(hint, type_arguments))
        for name, hint in get_field_annotations(cls).items()
    }
    proxy: Any
    if is_typeddict(cls):
        optional = {name: NotRequired[hints[name]] for name in cls.__optional_keys__}
        return TypedDict(cls.__name__, hints | optional)  # type: ignore[operator]
    if issubclass(cls, tuple):
        create_named_tuple: Any = NamedTuple
        proxy = create_named_tuple(cls.__name__, list(hints.items()))
        proxy._field_defaults = cls._field_defaults
    elif issubclass(cls, msgspec.Struct):
        proxy = _create_proxy_struct(cls, hints)
    else:
        markers = ("__dataclass_fields__", "__attrs_attrs__")
        namespace = {name: getattr(cls, name) for name in markers if hasattr(cls, name)}
        proxy = type(cls.__name__, (), {**namespace, "__annotations__": hints})
    proxy._proxied_class = cls  # noqa: SLF001
    return proxy


def _create_proxy_struct(cls: type[msgspec.Struct], hints: dict[str, Any]) -> type:
    fields = []
    for field in msgspec.structs.fields(cls):
        default = msgspec.field(  # type: ignore[call-overload]
            default=field.default, default_factory=field.default_factory, name=field.encode_name
        )
        fields.append((field.name, hints[field.name], default))
    option_names = ("tag", "tag_field", "array_like", "forbid_unknown_fields")
    options = {name: getattr(cls.__struct_config__, name) for name in option_names}
    return msgspec.defstruct(cls.__name__, fields, kw_only=True, **options)


def _get_alias_target(annotation: Any) -> Any:
    """Return the value of an alias, a `NewType` or a `DeferredType`; otherwise `annotation`."""
    if isinstance(annotation, DeferredType):
        return annotation.annotation
    if isinstance(annotation, NewType):
        return annotation.__supertype__
    if isinstance(alias := get_origin(annotation) or annotation, TypeAliasType):
        type_arguments = dict(zip(alias.__type_params__, get_args(annotation), strict=False))
        return _substitute(alias.__value__, type_arguments)
    return annotation


def _substitute(annotation: Any, type_arguments: dict[Any, Any]) -> Any:
    if isinstance(annotation, TypeVar):
        return type_arguments.get(annotation, annotation)
    if type_arguments and get_origin(annotation) and annotation.__parameters__:
        return annotation[tuple(type_arguments.get(p, p) for p in annotation.__parameters__)]
    return annotation
