"""Code objects: comparing two versions of a module's functions, and what each one reads."""

import dis
import inspect
from collections.abc import Iterator
from types import CodeType

type FunctionKey = tuple[str, str]
"""A file name and a qualified name."""
type NameChain = tuple[str, ...]
"""A global and the attributes that are read from it: `c.SPEED` is `("c", "SPEED")`."""
type CodeTable = dict[str, list[CodeType]]
"""The code of a module's functions and class bodies, by qualified name, in source order."""

_VARIADIC_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


def create_code_table(module_code: CodeType) -> CodeTable:
    table: CodeTable = {}
    for code in _iter_nested_code(module_code):
        table.setdefault(code.co_qualname, []).append(code)
    return table


def _iter_nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _iter_nested_code(constant)


def is_function_code(code: CodeType) -> bool:
    """Return whether `code` is of a `def` or a `lambda`, not a class body or an annotation."""
    return bool(code.co_flags & inspect.CO_OPTIMIZED) and code.co_name != "__annotate__"


def get_function_key(code: CodeType) -> FunctionKey:
    return code.co_filename, code.co_qualname


def get_location(code: CodeType) -> tuple[str, int, int]:
    """Return the qualified name, the line and, for lambdas, the column that identify `code`."""
    positions = code.co_positions() if code.co_name == "<lambda>" else ()
    column = max((end or 0 for _, _, _, end in positions), default=0)
    return code.co_qualname, code.co_firstlineno, column


def get_behavior(code: CodeType) -> object:
    """Return a value that is equal for code that differs only in position or in nested code."""
    constants = [x.co_name if isinstance(x, CodeType) else repr(x) for x in code.co_consts]
    names = code.co_names, code.co_varnames, code.co_freevars
    return code.co_code, code.co_exceptiontable, code.co_flags, constants, names


def get_parameters(code: CodeType) -> object:
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return names, code.co_argcount, code.co_flags & _VARIADIC_FLAGS


def pair_code(old: list[CodeType], new: list[CodeType]) -> list[tuple[CodeType, CodeType]]:
    """Pair two versions of the code objects that share a qualified name, such as lambdas.

    Equal ones are paired first, then the others in order, unless their number has changed.
    """
    if len(old) == len(new) == 1:
        return [(old[0], new[0])]
    unpaired_old, unpaired_new = dict(enumerate(old)), dict(enumerate(new))
    behaviors = list(map(get_behavior, new))
    pairs = []
    for is_index_required in (len(old) == len(new), False):
        for old_index, code in list(unpaired_old.items()):
            behavior = get_behavior(code)
            for index in [old_index] if is_index_required else unpaired_new:
                if behaviors[index] == behavior:
                    pairs.append((unpaired_old.pop(old_index), unpaired_new.pop(index)))
                    break
    if len(unpaired_old) == len(unpaired_new):
        pairs += zip(unpaired_old.values(), unpaired_new.values(), strict=True)
    return pairs


def find_global_reads(code: CodeType) -> set[NameChain]:
    chains: set[NameChain] = set()
    chain: NameChain = ()
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_ATTR" and chain:
            chain += (instruction.argval,)
        elif instruction.opname != "EXTENDED_ARG":
            chains.add(chain)
            chain = (instruction.argval,) if instruction.opname == "LOAD_GLOBAL" else ()
    return chains - {()}
