"""A write's card. The preview gives the rows as they are, and the statements say what becomes of them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlglot import exp

from yada.core.errors import ConfigError
from yada.core.previews import Change
from yada.core.text import to_json
from yada.tools.base import Arguments
from yada.tools.sql.parsed import Parsed, columns, parameter

Row = dict[str, Any]


class _Edit(NamedTuple):
    """What a statement does to one table. Names are in lower case."""

    parsed: Parsed
    node: exp.Expr
    table: str
    assigned: dict[str, exp.Expr]


class _Computed(str):
    """Stands for a value that only the database will know."""


class Card:
    def __init__(self, preview: Parsed, statements: Sequence[Parsed]) -> None:
        self._edits = [edit for statement in statements for edit in _edits(statement)]
        altering = [edit for edit in self._edits if edit.assigned or isinstance(edit.node, exp.Delete)]
        tables = (each for each in preview.tree.find_all(exp.Table) if not each.find_ancestor(exp.Condition, exp.Alias))
        table = next((each for each in tables if any(edit.table == each.name.lower() for edit in altering)), None)
        self._shown = [edit for edit in altering if table and edit.table == table.name.lower()]
        self._columns = dict(_columns(table)) if table and table.parent_select is preview.tree else {}
        plain = [edit for edit in self._shown if isinstance(edit.node, exp.Update | exp.Delete)]
        # Of several edits, or of an upsert, nobody can say which rows each will reach.
        self._sole = plain[0] if len(plain) == len(self._shown) == 1 else None
        self.bounded = [edit.parsed for edit in plain]
        """The statements that may match no more rows than the card shows."""
        for edit in plain:
            if edit.node is not edit.parsed.tree or sum(each.node is edit.node for each in self._edits) > 1:
                raise ConfigError(
                    f"changes {edit.table} where its rows cannot be counted against the preview. "
                    "Give sql as a list, with that UPDATE or DELETE as a statement of its own."
                )

    def describe(self, rows: list[Row], arguments: Arguments) -> tuple[list[Change], list[str]]:
        """The changes to these rows, and in words whatever else the statements do."""
        own = {name: column for name in rows[0] if (column := self._column(name))}
        foreseen = [name for name in rows[0] if f"new_{name}" in rows[0] and own.get(f"new_{name}") != f"new_{name}"]
        after, effects, is_removal = Row(), [], False
        for edit in self._edits:
            if edit is self._sole and isinstance(edit.node, exp.Delete) and own:
                after, is_removal = dict.fromkeys(own), True
            elif not isinstance(edit.node, exp.Update):
                effects.append(f"{_verb(edit)} {edit.table}")
            for column, node in edit.assigned.items():
                value = _value(node, edit, arguments, is_certain=edit is self._sole or edit not in self._shown)
                if names := [name for name in own if own[name] == column and edit in self._shown]:
                    is_counter = column == "version" and not _used(node, arguments)
                    after |= {} if is_counter else dict.fromkeys(names, value)
                elif column in own or column not in foreseen:
                    text = value if isinstance(value, _Computed) else to_json(value)
                    verb = "Sets" if isinstance(edit.node, exp.Update) else "May set"
                    effects.append(f"{verb} {column} in {edit.table} to {text}")

        changes, hidden = [], {"version", *(f"new_{name}" for name in foreseen)}
        for number, row in enumerate(rows, 1):
            new = {name: after[name] for name in after if not (is_removal and name in hidden)}
            new |= {name: row[f"new_{name}"] for name in foreseen}
            changing = [name for name in new if new[name] != row[name]] or list(new)
            which = ", ".join(str(row[name]) for name in row if name not in new and name not in hidden)
            which = which or (f"row {number}" if len(rows) > 1 else "")
            changes += [Change(f"{name} ({which})" if which else name, row[name], new[name]) for name in changing]
        return changes, list(dict.fromkeys(effects))

    def _column(self, name: str) -> str | None:
        return self._columns.get(name.lower(), self._columns.get("*") and name.lower())


def _edits(parsed: Parsed) -> Iterator[_Edit]:
    for node in parsed.tree.find_all(exp.Insert, exp.Update, exp.Delete, exp.Merge):
        if not isinstance(node.parent, exp.When):  # a part of MERGE
            named = {table.alias.lower(): table.name.lower() for table in node.find_all(exp.Table) if table.alias}
            targets = [each.name.lower() for each in node.args.get("tables") or node.this.find_all(exp.Table)]
            tables: dict[str, dict[str, exp.Expr]] = {}
            for column, value in _assignments(node):
                if not column.table and len(targets) > 1:
                    raise ConfigError(f"sets {column.name} in a join. For the card, write its table before it.")
                name = column.table.lower() or targets[0]
                tables.setdefault(named.get(name, name), {})[column.name.lower()] = value
            for table, assigned in (tables or {named.get(name, name): {} for name in targets}).items():
                yield _Edit(parsed, node, table, assigned)


def _assignments(node: exp.Expr) -> Iterator[tuple[exp.Column, exp.Expr]]:
    branches = node.args.get("conflict") or node.args.get("whens")
    for clause in branches.find_all(exp.OnConflict, exp.Update) if branches else [node]:
        for each in clause.expressions:  # the value on the right is not that of `a` in `(a, b) =` or `a[1] =`
            yield from ((column, each.expression if column is each.this else each) for column in columns(each.this))


def _columns(table: exp.Table) -> Iterator[tuple[str, str | None]]:
    """Each name that the preview selects, with the column of this table that it is, if any."""
    for selected in table.parent_select.selects if table.parent_select else ():
        column = selected.unalias()
        is_own = isinstance(column, exp.Column | exp.Star) and not parameter(column)
        if is_own and column.text("table").lower() in ("", table.alias_or_name.lower()):
            yield selected.alias_or_name.lower(), column.name.lower()
        elif not selected.is_star:
            yield selected.alias_or_name.lower(), None


def _verb(edit: _Edit) -> str:
    if isinstance(edit.node, exp.Insert):
        return "Adds or changes rows in" if edit.parsed.is_upsert else "Adds rows to"
    return "Deletes rows from" if isinstance(edit.node, exp.Delete) else "May add, change or delete rows in"


def _value(node: exp.Expr, edit: _Edit, arguments: Arguments, *, is_certain: bool) -> Any:
    if is_certain and parameter(node) in arguments:
        return arguments[parameter(node)]
    # A string in the tree may have been altered for the parser.
    is_verbatim = isinstance(node, exp.Literal) and node.name in edit.parsed.sql
    if is_certain and (is_verbatim or isinstance(node, exp.Boolean | exp.Null)):
        return float(node.name) if node.is_number and not node.is_int else node.to_py()
    used = ", ".join(f"{name} = {to_json(arguments[name])}" for name in _used(node, arguments))
    return _Computed(f"(computed from {used})" if used else "(computed)")


def _used(node: exp.Expr, arguments: Arguments) -> list[str]:
    return [name for name in arguments if name in map(parameter, node.walk())]
