"""Running the edited statements of one module, and those that depend on a change."""

import __future__

import ast
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import EnumType
from typing import Any

from scenestack.dev._caches import clear_game_caches
from scenestack.dev._changes import ChangeSet, iter_imports
from scenestack.dev._definitions import DefinitionMerger, MemberNames
from scenestack.dev._heap import replace_references
from scenestack.dev._journal import MISSING, Journal
from scenestack.dev._outline import Statement, find_edited_names, get_statement_nodes, get_writers
from scenestack.dev._program import ModuleVersion, Program
from scenestack.dev._selection import find_live_name, find_running_index, group_statements

_KEPT_VALUES_NAME = "__scenestack_kept__"
_FIELD_TABLE_NAMES = ("__dataclass_fields__", "__attrs_attrs__", "__struct_fields__", "_fields")


@dataclass
class Transaction:
    """The state of one reload."""

    program: Program
    changes: ChangeSet
    journal: Journal = field(default_factory=Journal)
    unapplied_edits: list[str] = field(default_factory=list)
    """A sentence for each edit that only a restart of the program can apply."""
    merged_classes: list[type] = field(default_factory=list)
    duplicate_classes: list[type] = field(default_factory=list)
    """The new definitions of `merged_classes`."""
    removed_classes: list[type] = field(default_factory=list)
    """Deleted, or replaced by a new class."""


class ModuleUpdate:
    """Turns the module from version `old` into `new`. `nodes` is parsed if it is `None`."""

    def __init__(
        self,
        transaction: Transaction,
        old: ModuleVersion,
        new: ModuleVersion,
        nodes: list[ast.stmt] | None,
        caches: list[Any],
    ) -> None:
        self._transaction = transaction
        self._changes, self._journal = transaction.changes, transaction.journal
        self._old, self._new, self._nodes, self._caches = old, new, nodes, caches
        self._module, self._namespace = new.module, vars(new.module)
        self._journal.owners[id(self._namespace)] = self._module
        self._live_values = {**old.deleted_values, **self._namespace}
        self._old_writers = get_writers(old.statements[: old.running_index])
        self._writers: dict[str, list[Statement]] = {}

    def apply(self) -> None:
        old, new = self._old, self._new
        if new.statements is old.statements and not any(
            self._changes.affects_statement(x, self._module) for x in new.statements
        ):
            return
        edited, deleted = self._match_statements()
        new.running_index = find_running_index(old, new.statements, edited)
        statements = new.statements[: new.running_index]
        self._writers = get_writers(statements)
        edited_names = find_edited_names(old.statements[: old.running_index], statements)
        for name in edited_names:
            edited.update(self._writers.get(name, ()))
        for name in edited_names - self._writers.keys():
            self._delete_variable(name)
            # A star import may have bound the name too.
            edited.update(x for x in statements if any(n == "*" for _, n in x.imports))
        for statement in deleted:
            is_writer = any(statement in writers for writers in self._old_writers.values())
            has_effect = statement.has_call or statement.mutated_names
            if has_effect and not is_writer and not _has_successor(statement, edited):
                self._report(statement, "was deleted, but what it did is not undone")

        groups = group_statements(statements, self._writers)
        for statement in new.statements:
            if statement not in edited and not self._changes.affects_statement(
                statement, self._module
            ):
                continue
            if statement not in groups:
                if statement in edited or statement.index == new.running_index:
                    self._report(statement, "starts the game or follows that, so it cannot rerun")
            elif group := groups[statement]:
                self._run_group(group[:])
                group.clear()

    def _match_statements(self) -> tuple[set[Statement], list[Statement]]:
        """Return the new statements that the old version lacks, and the reverse."""
        unmatched: dict[int, list[Statement]] = {}
        for statement in self._old.statements:
            unmatched.setdefault(statement.fingerprint, []).append(statement)
        edited = set()
        for statement in self._new.statements:
            if matches := unmatched.get(statement.fingerprint):
                statement.traced_calls = matches.pop(0).traced_calls
            else:
                edited.add(statement)
        return edited, [x for statements in unmatched.values() for x in statements]

    def _report(self, statement: Statement, problem: str) -> None:
        location = f"{os.path.basename(self._new.path)}, line {statement.lines.start}"
        self._transaction.unapplied_edits.append(f"{location} {problem}.")

    def _delete_variable(self, name: str) -> None:
        if (value := self._namespace.get(name, MISSING)) is MISSING:
            return
        self._new.deleted_values[name] = value
        self._journal.set_item(self._namespace, name, MISSING)
        self._changes.add_variable(self._module, name)
        if isinstance(value, type) and self._was_defined(name, value):
            self._transaction.removed_classes.append(value)

    def _run_group(self, group: list[Statement]) -> None:
        for statement in group:
            if name := find_live_name(statement, self._namespace):
                self._report(statement, f"cannot rerun, since the game is using {name}")
                return
        for statement in group:
            self._run_statement(statement)

    def _run_statement(self, statement: Statement) -> None:
        if self._nodes is None:
            tree = ast.parse(self._new.source, self._new.path)
            self._nodes = get_statement_nodes(tree, self._module.__name__)
        node = self._nodes[statement.index]
        if statement.has_call and self._caches:  # it must not get results of the old code
            changes = self._changes
            clear_game_caches(self._caches, changes.find_affected_code(), changes.versions)
        member_names = MemberNames(set(), set(), set())
        kept_values: list[object] = []
        is_method_edit = False
        if isinstance(node, ast.ClassDef):
            previous = self._old_writers.get(node.name, [statement])[-1]
            live = self._live_values.get(node.name)
            self._compare_members(previous, statement, node, live, member_names, kept_values)
            is_method_edit = _is_method_edit(previous, statement)
        previous_values = self._execute_node(node, statement, kept_values)

        merger = DefinitionMerger(
            self._journal, self._transaction.program.values, self._new.baselines, member_names
        )
        written_names = {x for x, writers in self._writers.items() if writers[-1] is statement}
        for name in sorted(written_names | previous_values.keys()):
            if name in written_names and name in statement.defined_names:
                self._merge_definition(name, merger, is_method_edit)
            elif name in written_names or name not in self._writers:
                self._merge_variable(name)
            elif statement not in self._writers[name]:  # bound by a star import or as `global`
                self._journal.set_item(self._namespace, name, previous_values[name])
        if merger.duplicates:
            replace_references(merger.duplicates)
        for cls, name in merger.changed_attributes:
            if not name.startswith("__"):
                self._changes.add_variable(cls, name)
        self._transaction.duplicate_classes += [
            x for x, _ in merger.duplicates if isinstance(x, type)
        ]
        self._transaction.merged_classes += merger.merged_classes
        self._transaction.removed_classes += merger.replaced_classes

    def _execute_node(
        self, node: ast.stmt, statement: Statement, kept_values: list[object]
    ) -> dict[str, object]:
        """Run `node`, and return the previous value of each global that it rebound."""
        flags = self._new.code.co_flags & __future__.annotations.compiler_flag
        # The `pass` keeps a string from becoming the module's docstring.
        tree = ast.Module([ast.copy_location(ast.Pass(), node), node], [])
        code = compile(tree, self._new.path, "exec", flags, dont_inherit=True)
        namespace, previous = self._namespace, self._namespace.copy()
        namespace[_KEPT_VALUES_NAME] = kept_values
        try:
            with self._transaction.program.tracer.trace_module(code) as calls:
                exec(code, namespace)
        finally:
            del namespace[_KEPT_VALUES_NAME]
            self._journal.add_side_effects(namespace, previous)
        kept_calls = statement.traced_calls if kept_values else set()
        statement.traced_calls = kept_calls.union(*calls.values())
        return {
            name: previous.get(name, MISSING)
            for name, value in namespace.items()
            if value is not previous.get(name, MISSING) and not name.startswith("__")
        }

    def _merge_variable(self, name: str) -> None:
        if (new := self._namespace.get(name, MISSING)) is MISSING:
            return
        baselines, live = self._new.baselines, self._live_values.get(name, MISSING)
        baseline = baselines.get(name, MISSING)
        value, baselines[name] = self._transaction.program.values.merge_value(
            baseline, live, new, self._journal
        )
        self._journal.set_item(self._namespace, name, value)
        self._live_values[name] = value
        was_deleted = self._new.deleted_values.pop(name, MISSING) is not MISSING
        if baselines[name] is not baseline or was_deleted:
            self._changes.add_variable(self._module, name)
        else:  # the value is the game's state, which a restore must be free to change
            del self._journal.redo_steps[id(self._namespace), name]

    def _merge_definition(self, name: str, merger: DefinitionMerger, is_method_edit: bool) -> None:
        live, value = self._live_values.get(name, MISSING), self._namespace.get(name, MISSING)
        if value is MISSING:
            return
        if self._was_defined(name, live) and len(self._writers[name]) == 1:
            value = merger.merge_definition(live, value)
        self._journal.set_item(self._namespace, name, value)
        self._new.deleted_values.pop(name, None)
        self._changes.functions.add((self._new.path, name))
        if value is not live:
            self._transaction.program.add_baselines(self._new, name, value)
        if value is not live or (_has_generated_members(value) and not is_method_edit):
            self._changes.add_variable(self._module, name)

    def _was_defined(self, name: str, value: object) -> bool:
        """Return whether `value` came from a `def` or `class` of this module, not an import."""
        is_wrapper = "<locals>" in getattr(value, "__qualname__", "")
        is_own = is_wrapper or getattr(value, "__module__", None) == self._module.__name__
        writers = self._old_writers.get(name)
        return is_own and (name in writers[-1].defined_names if writers else True)

    def _compare_members(
        self,
        old: Statement,
        new: Statement,
        node: ast.ClassDef,
        cls: Any,
        names: MemberNames,
        kept_values: list[object],
    ) -> None:
        """Fill in `names`, and make unchanged assignments in `node` read from `kept_values`."""
        if not isinstance(cls, type) or old.members is None or new.members is None:
            return
        prefix = f"{cls.__qualname__}."
        old_writers, writers = get_writers(old.members), get_writers(new.members)
        changed_names = find_edited_names(old.members, new.members)
        has_changed_calls = self._changes.affects_calls(new.traced_calls)
        for member in new.members:
            if (
                (has_changed_calls and member.has_call)
                or any(chain[0] in changed_names for chain in member.reads)
                or self._changes.affects_reads(member.reads, self._module)
            ):
                changed_names |= member.bound_names | member.mutated_names
        names.previous.update(prefix + name for name in old_writers)
        for name, (*others, member) in writers.items():
            previous = old_writers.get(name, [new])[-1]
            if name in member.defined_names & previous.defined_names:
                names.redefined.add(prefix + name)
            child = node.body[member.index]
            if isinstance(child, ast.ClassDef):
                inner = vars(cls).get(name)
                self._compare_members(previous, member, child, inner, names, kept_values)
            elif name in changed_names:
                self._changes.functions.add((self._new.path, prefix + name))
            elif not _has_generated_members(cls) or name in member.defined_names:
                names.unchanged.add(prefix + name)
                is_simple = not others and member.bound_names == {name} and name in vars(cls)
                if is_simple and isinstance(child, ast.Assign | ast.AnnAssign) and child.value:
                    index = ast.Constant(len(kept_values))
                    child.value = ast.Subscript(ast.Name(_KEPT_VALUES_NAME), index)
                    ast.fix_missing_locations(child)
                    kept_values.append(vars(cls)[name])


def iter_imported_names(version: ModuleVersion) -> Iterator[str]:
    """Yield the names of the modules that the top-level statements of `version` may import."""
    for statement in version.statements:
        for module_name, name in iter_imports(statement, version.module):
            yield from (module_name, f"{module_name}.{name}")


def _has_generated_members(value: object) -> bool:
    """Return whether `value` is a class that is built from its fields, such as a dataclass."""
    return isinstance(value, EnumType) or (
        isinstance(value, type) and any(hasattr(value, name) for name in _FIELD_TABLE_NAMES)
    )


def _is_method_edit(old: Statement, new: Statement) -> bool:
    """Return whether the class `new` has edited methods, and the other members of `old`."""
    old_members, members = old.members or [], new.members or []
    names = find_edited_names(old_members, members)
    return bool(names) and names <= {x for m in (*old_members, *members) for x in m.defined_names}


def _has_successor(deleted: Statement, edited: set[Statement]) -> bool:
    """Return whether one of `edited` makes the same calls, and so is `deleted` after an edit."""
    effects = deleted.procedure_calls, deleted.mutated_names
    return any((x.procedure_calls, x.mutated_names) == effects for x in edited)
