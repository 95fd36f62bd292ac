"""Refuses a write that would file the identity under another's name, or replace another's row by a unique key."""

import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlglot import exp

from yada.core.errors import Refused
from yada.tools.sql.catalogue import Table
from yada.tools.sql.exact import AS_TEXT, COPY
from yada.tools.sql.owners import Owners, is_assignment
from yada.tools.sql.parsed import PARAMETER, Parsed, columns, parameter

log = logging.getLogger("yada.tools")

_UPSERT = re.compile(r"\b(REPLACE(?!\s*\()|IGNORE|DUPLICATE|CONFLICT)\b", re.IGNORECASE)
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,18}")
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", re.IGNORECASE)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass(frozen=True)
class _Value:
    sql: str | None
    """If it is known before the statement runs."""
    owner: str | None
    """The parameter of the identity that it comes from."""


@dataclass(frozen=True)
class _Row:
    table: Table
    names: list[str]
    values: list[_Value | None]
    may_collide: bool


class Stored:
    def __init__(self, parsed: Parsed, owners: Owners) -> None:
        self._parsed, self._owners = parsed, owners
        self._rows = [row for row in self._written() if any(not each or each.owner for each in row.values)]

    def check(self, connection: sa.Connection, server: str, values: Mapping[str, Any]) -> None:
        for written in self._rows:
            table, kinds = written.table, written.table.columns(connection)
            row = self._by_column(written, list(kinds))
            owners = {name: value.owner for name, value in row.items() if value.owner}
            for name, owner in owners.items():
                if isinstance(text := values[owner], str) and not _keeps(kinds[name], owner, text, server):
                    log.warning("A write is refused: %s.%s (%s) would alter :%s.", table.name, name, kinds[name], owner)
                    raise Refused("Nothing was done, since the database cannot store this account as it is spelled.")
            if owners and written.may_collide:
                # A view shows no keys, so any row of a look-alike counts.
                for key in table.keys(connection) or [list(owners)]:
                    known = {name: row[name] for name in key if name in row and row[name].sql}
                    if _has_look_alike(connection, server, table, known, values):
                        log.warning("A write is refused: %s needs an exact collation for %s.", table.name, list(owners))
                        raise Refused("This would break a rule of the database, such as a unique value.")

    def _by_column(self, row: _Row, existing: list[str]) -> dict[str, _Value]:
        names, given = row.names or [name.lower() for name in existing], list(row.values)
        if None in given:  # a star, whose columns are taken to keep their names
            at = given.index(None)
            given[at:at] = [None] * (len(names) - len(given))
        found = {name: value or _copied(self._owners.named(name)) for name, value in zip(names, given, strict=False)}
        return {name: found[name.lower()] for name in existing if name.lower() in found}

    def _written(self) -> Iterator[_Row]:
        # In SQLite, a table may itself say ON CONFLICT REPLACE.
        is_upsert = self._parsed.is_sqlite or bool(_UPSERT.search(self._parsed.sql))
        for node in self._parsed.tree.find_all(exp.Insert, exp.EQ):
            if isinstance(node, exp.Insert) and node.expression:
                listed = node.this.expressions if isinstance(node.this, exp.Schema | exp.Tuple) else []
            elif is_assignment(node):
                listed = node.this.expressions or [node.this]
            else:
                continue
            names = [each.name.lower() for each in listed]
            may_collide = is_upsert and not isinstance(node.parent, exp.OnConflict)
            for table in _targets(node, listed[0].text("table") if listed else ""):
                for row in _rows(node.expression):
                    given = [None if each.is_star else self._value(each) for each in row]
                    yield _Row(Table(*self._parsed.names(table)), names, given, may_collide)

    def _value(self, node: exp.Expr) -> _Value:
        node = node.unalias()
        owner = next((name for value, name in self._owners.values if value is node), None)
        if owner or parameter(node) or isinstance(node, exp.Literal):
            return _Value(None if columns(node) else self._parsed.text(node), owner)
        return _copied(self._owners.held_by(node))


def _copied(owner: str | None) -> _Value:
    return _Value(owner and f":{owner}", owner)


def _rows(node: exp.Expr) -> list[list[exp.Expr]]:
    if isinstance(node, exp.Values):
        return [row.expressions for row in node.expressions]
    if isinstance(node, exp.SetOperation):
        return _rows(node.this) + _rows(node.expression)
    if isinstance(node, exp.Subquery):
        return _rows(node.this)
    return [node.expressions if isinstance(node, exp.Select | exp.Tuple) else [node]]


def _targets(node: exp.Expr, qualifier: str) -> list[exp.Table]:
    while node.parent and not isinstance(node.this, exp.Table | exp.Schema):
        node = node.parent
    return [table for table in node.this.find_all(exp.Table) if qualifier in ("", table.alias_or_name)]


def _keeps(kind: str, owner: str, text: str, server: str) -> bool:
    """Whether a column of this type gives back the same text. An attribute may also be an amount."""
    is_amount = re.match("num|dec|real|doub|floa", kind) or (
        server == "sqlite" and not re.search("char|clob|text|blob|^$", kind)
    )
    if re.match(r"(tiny|small|medium|big)?int(eger|\d)?\b", kind) or (is_amount and owner.startswith("identity_")):
        return bool(_WHOLE.fullmatch(text) or (server == "sqlite" and not _NUMBER.fullmatch(text)))
    if server == "sqlite":
        return True
    if kind == "uuid":
        return bool(_UUID.fullmatch(text))
    if sized := re.match(r"(var)?(?:char|character|binary)( varying)?\((\d+)\)", kind):
        return len(text) <= int(sized[3]) and bool(sized[1] or sized[2] or not text.endswith(" "))
    return True


def _has_look_alike(
    connection: sa.Connection, server: str, table: Table, key: Mapping[str, _Value], values: Mapping[str, Any]
) -> bool:
    """Whether the key finds a row whose owner is spelled in another way."""
    quote, as_text = connection.dialect.identifier_preparer.quote_identifier, AS_TEXT[server]
    found = [f"{quote(name)} = {value.sql}" for name, value in key.items()]
    other = [
        as_text.format(quote(name)) + " <> " + as_text.format(PARAMETER.sub(rf":\1{COPY}", value.sql or ""))
        for name, value in key.items()
        if value.owner
    ]
    query = f"SELECT 1 FROM {table.quoted(connection)} WHERE {' AND '.join(found)} AND ({' OR '.join(other)}) LIMIT 1"
    return bool(other and connection.scalar(sa.text(query), values))
