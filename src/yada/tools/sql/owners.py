"""Finds where a statement compares or stores the identity, and refuses any use that cannot be made exact."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from yada.core.errors import ConfigError
from yada.tools.sql.parsed import PARAMETER, Parsed, columns, parameter, rows_of
from yada.tools.sql.settings import is_from_identity

_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In)
_CHAINED = (*_EQUALITIES, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
# These hand a value on without comparing it.
_WRAPPERS = (exp.Paren, exp.Cast, exp.Lower, exp.Upper, exp.Trim, exp.Concat, exp.DPipe, exp.Coalesce, exp.Array)
# These put it into a document or a text.
_BUILDERS = re.compile(
    r"jsonb?_?(keyvalue|set|insert|(build_)?(object|array)|array_?append)|to_jsonb?|arrayappend|format|printf"
)
# In these an attribute is an amount, a date or a flag, and names no owner.
_AMOUNTS = (
    *(exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between, exp.Limit, exp.Offset, exp.Fetch, exp.Least, exp.Greatest),
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Neg, exp.Interval, exp.DateAdd, exp.DateSub, exp.AtTimeZone),
    *(exp.ConvertTimezone, exp.Connector, exp.Not, exp.Where, exp.If),
)


class Comparison(NamedTuple):
    node: exp.Expr
    operands: list[exp.Expr]
    """Of rows, those in one position. Of a subquery after IN, what it selects."""
    uses: list[exp.Column]
    """The identity's parameters in it. A join has none."""


class Owners:
    def __init__(self, parsed: Parsed) -> None:
        self._parsed, self._columns = parsed, dict[tuple[str, str], str]()
        self.comparisons: list[Comparison] = []
        """With the identity, or of another column with one that holds it."""
        self.values: list[tuple[exp.Expr, str]] = []
        """What is stored or selected, and its parameter."""

        compared, joins = set[int](), []  # by id, since nodes that read the same are equal
        for node in parsed.tree.find_all(*_EQUALITIES):
            for operands in _operands(node):
                uses = [use for use in parsed.uses if id(_outermost(use)) in map(id, operands)]
                compared.update(map(id, uses))
                if any(isinstance(operand, exp.Collate) for operand in operands):
                    continue
                if uses:
                    self.comparisons.append(Comparison(node, operands, uses))
                    self._mark_columns(operands, parameter(uses[0]))
                elif sum(bool(columns(operand)) for operand in operands) > 1:
                    joins.append(Comparison(node, operands, []))
        for use in parsed.uses:
            test = _outermost(use).parent
            if isinstance(test, _CHAINED) and isinstance(test.parent, _CHAINED) and not is_assignment(test.parent):
                raise ConfigError(f"has {parsed.show(test.parent)}, which databases read differently. Add brackets.")
            if id(use) not in compared:
                self._admit(use)
        self._follow_joins(joins)
        starts = {use.this.meta["start"] for use in parsed.uses}
        for match in PARAMETER.finditer(parsed.sql):
            if is_from_identity(match[1]) and match.start() not in starts and not parsed.is_comment(match.start()):
                raise ConfigError(f"has {match[0]} in quotes or where a name belongs. Write column = {match[0]}.")

    def owner_in(self, node: exp.Expr) -> str | None:
        """The parameter that a column is compared with, directly or through joins."""
        node = node.unalias()
        if isinstance(node, exp.Subquery):
            return next(filter(None, map(self.owner_in, node.selects)), None)
        found = (self._columns.get(key) for column in _sources(node) for key in _keys(column))
        return next(filter(None, found), None)

    def owner_by_name(self, column: str) -> str | None:
        return next((name for (_, each), name in self._columns.items() if each == column.lower()), None)

    def _mark_columns(self, operands: list[exp.Expr], name: str) -> None:
        for operand in operands:
            if not operand.find(exp.Lower, exp.Upper):  # then the column may be spelled in any case
                self._columns |= {key: name for column in _sources(operand) for key in _keys(column)}

    def _admit(self, use: exp.Column) -> None:
        name, value = parameter(use), _outermost(use)
        if _name(value.parent) in ("collate", "uuid_to_bin") or _is_amount(use, value):
            return
        while value.parent and _BUILDERS.fullmatch(_name(value.parent)):
            value = _outermost(value.parent)
        if not _is_output(value):
            raise ConfigError(
                f"uses :{name} in {self._parsed.show(value.parent or value)}, where it could match another owner. "
                f"Write column = :{name}, in a subquery if need be. To compare it your own way, put COLLATE after it."
            )
        self.values.append((value, name))

    def _follow_joins(self, joins: list[Comparison]) -> None:
        tree, known = self._parsed.tree, -1
        derived = [(each.alias.lower(), each.this) for each in tree.find_all(exp.Subquery, exp.CTE) if each.alias]
        derived += [
            (table.alias.lower(), query)
            for table in tree.find_all(exp.Table)
            for alias, query in derived
            if table.name.lower() == alias
        ]
        while known < (known := len(self._columns)):
            for join in joins:
                if name := next(filter(None, map(self.owner_in, join.operands)), None):
                    self._mark_columns(join.operands, name)
            for alias, query in derived:
                for selected in getattr(query, "selects", ()):
                    if selected.is_star:
                        self._columns |= {(alias, column): name for (_, column), name in self._columns.items()}
                    elif name := self.owner_in(selected):
                        self._columns[alias, selected.alias_or_name.lower()] = name
        self.comparisons += [join for join in joins if any(map(self.owner_in, join.operands))]
        for each in tree.find_all(exp.Join):
            shared = any(self.owner_by_name(column.name) for column in each.args.get("using") or ())
            if shared or (each.method == "NATURAL" and self._columns):
                raise ConfigError(
                    f"has {self._parsed.show(each)}, which could join another owner's rows. Write ON a.x = b.x."
                )


def _operands(node: exp.Expr) -> Iterator[list[exp.Expr]]:
    if is_assignment(node):
        return
    rows: list[list[exp.Expr]] = []
    for side in node.iter_expressions():
        while isinstance(side, exp.Is | exp.Not):  # databases read `a = b IS TRUE` as `(a = b) IS TRUE`
            side = side.this
        if side.arg_key == "query" or _name(side) in ("any", "all"):
            side = next(side.iter_expressions()).unnest()
            if isinstance(side, exp.Query):
                rows += rows_of(side)
                continue
        if side.arg_key != "field":  # a list from the model
            rows.append(side.expressions if isinstance(side, exp.Tuple) else [side])
    for operands in zip(*rows, strict=False):
        yield [each for each in operands if not isinstance(each, exp.Boolean | exp.Null)]


def _name(node: exp.Expr | None) -> str:
    """As in sqlglot, or as in SQL for a function that sqlglot does not know."""
    return node.name.lower() if isinstance(node, exp.Anonymous) else getattr(node, "key", "")


def is_array(operand: exp.Expr) -> bool:
    return _name(operand.parent.parent if isinstance(operand.parent, exp.Paren) else operand.parent) in ("any", "all")


def is_assignment(node: exp.Expr | None) -> bool:
    return (
        isinstance(node, exp.EQ)
        and node.arg_key == "expressions"
        and isinstance(node.parent, exp.Update | exp.OnConflict)
    )


def _outermost(node: exp.Expr) -> exp.Expr:
    """The widest expression that only hands this value on."""
    while parent := node.parent:
        if isinstance(parent, exp.If) and node.arg_key != "this":
            node = parent.parent if isinstance(parent.parent, exp.Case) else parent
        elif isinstance(parent, exp.Paren) and isinstance(parent.parent, exp.Any):
            break
        elif isinstance(parent, _WRAPPERS) or (isinstance(parent, exp.Case) and node.arg_key == "default"):
            node = parent
        else:
            break
    return node


def _sources(node: exp.Expr) -> list[exp.Column]:
    return [column for column in columns(node) if _outermost(column).depth <= node.depth]


def _is_amount(use: exp.Column, value: exp.Expr) -> bool:
    if isinstance(test := value.parent, exp.Is):
        return isinstance(test.expression, exp.Null | exp.Boolean)
    if isinstance(test, exp.If) and isinstance(test.parent, exp.Case) and test.parent.this:  # CASE owner WHEN
        return False
    return parameter(use).startswith("attribute_") and isinstance(test, _AMOUNTS)


def _is_output(value: exp.Expr) -> bool:
    """Whether it is stored or returned, so that the statement cannot go on to compare it."""
    if isinstance(alias := value.parent, exp.Alias):
        for column in columns(alias.parent or alias):
            if not column.table and column.name.lower() == alias.alias.lower():
                test = column.find_ancestor(exp.Predicate, exp.Func)
                if test and not any(map(parameter, test.iter_expressions())):
                    return False
        value = alias
    holder = value.parent
    while isinstance(holder, exp.Tuple | exp.Values | exp.Union | exp.Subquery) or (
        isinstance(holder, exp.Select) and value.arg_key == "expressions"
    ):
        value, holder = holder, holder.parent
    return holder is None or isinstance(holder, exp.Insert | exp.Returning) or is_assignment(holder)


def _keys(column: exp.Column) -> list[tuple[str, str]]:
    """Without a table, it may be of any that its query reads."""
    query = column.parent_select or column.root()
    tables = [each for each in query.find_all(exp.Table, exp.Subquery) if (each.parent_select or each.root()) is query]
    names = [column.table] if column.table else [table.alias_or_name for table in tables]
    return [(name.lower(), column.name.lower()) for name in names]
