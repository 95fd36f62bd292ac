"""Refuses to store an identity under another spelling, or to replace a look-alike's row by a unique key."""

import logging
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlglot import exp

from yada.core.errors import Refused
from yada.tools.sql.catalogue import KeyPart, Table, quoted
from yada.tools.sql.database import server_of
from yada.tools.sql.exact import AS_TEXT, COPY
from yada.tools.sql.owners import Owners, is_assignment
from yada.tools.sql.parsed import PARAMETER, Parsed, columns, parameter, rows_of

log = logging.getLogger("yada.tools")

_NAME = re.compile(r"""'[^']*'|COLLATE \S+|"([^"]+)"|`([^`]+)`|(?<!:)\b(\w+)\b(?!\()""")
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,18}")
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", re.IGNORECASE)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class _Value(NamedTuple):
    sql: str | None
    """If it is known before the statement runs."""
    owner: str | None
    """The parameter of the identity that it comes from."""


class _Row(NamedTuple):
    table: Table
    names: list[str]
    values: list[_Value | None]
    may_collide: bool


class StorageCheck:
    def __init__(self, parsed: Parsed, owners: Owners) -> None:
        self._parsed, self._owners = parsed, owners
        self._rows = [row for row in self._written() if any(not each or each.owner for each in row.values)]
        self.upserted = {row.table.name.lower() for row in self._rows if row.may_collide}

    def check(self, connection: sa.Connection, values: Mapping[str, Any]) -> None:
        self._check_uuids(connection, values)
        for written in self._rows:
            table, kinds = written.table, written.table.columns(connection)
            row = self._by_column(written, list(kinds))
            owners = {name: value.owner for name, value in row.items() if value.owner}
            for name, owner in owners.items():
                if not _keeps(kinds[name], owner, values[owner], self._parsed.is_sqlite):
                    raise _misspelled(table, name, kinds[name], owner)
            if owners and written.may_collide:
                # A view shows no keys, so any row of a look-alike counts.
                for key in table.keys(connection) or [[(quoted(connection, name), None) for name in owners]]:
                    if _has_look_alike(connection, table, key, row, values):
                        log.warning("A write is refused: %s needs an exact key for %s.", table.name, list(owners))
                        raise Refused("This would break a rule of the database, such as a unique value.")

    def _check_uuids(self, connection: sa.Connection, values: Mapping[str, Any]) -> None:
        """A uuid column gives its text in lower case, so one in capitals would silently find nothing."""
        for use in self._parsed.uses:
            text = str(values[owner := parameter(use)])
            if text != text.lower() and _UUID.fullmatch(text.lower()) and not use.find_ancestor(exp.Lower, exp.Collate):
                for node in self._parsed.tree.find_all(exp.Table):
                    table = Table(*self._parsed.names(node))
                    for name, kind in table.columns(connection).items() if table.name else ():
                        is_uuid = kind == "uuid" and not self._parsed.is_sqlite
                        if is_uuid and self._owners.owner_in(exp.column(name, node.alias_or_name)) == owner:
                            raise _misspelled(table, name, kind, owner)

    def _by_column(self, row: _Row, existing: list[str]) -> dict[str, _Value]:
        names, given = row.names or [name.lower() for name in existing], list(row.values)
        if None in given:  # a star, whose columns are taken to keep their names
            at = given.index(None)
            given[at:at] = [None] * (len(names) - len(given))
        found = dict(zip(names, given, strict=False))
        present = [name for name in existing if name.lower() in found]
        return {name: found[name.lower()] or _copied(self._owners.owner_by_name(name)) for name in present}

    def _written(self) -> Iterator[_Row]:
        # In SQLite, a table may itself say ON CONFLICT REPLACE.
        is_upsert = self._parsed.is_sqlite or self._parsed.is_upsert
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
                for row in rows_of(node.expression):
                    given = [None if each.is_star else self._value(each) for each in row]
                    yield _Row(Table(*self._parsed.names(table)), names, given, may_collide)

    def _value(self, node: exp.Expr) -> _Value:
        owner = next((name for value, name in self._owners.values if value is node), None)
        if owner or parameter(node) or isinstance(node, exp.Literal):
            return _Value(None if columns(node) else self._parsed.sql[slice(*self._parsed.span(node))], owner)
        return _copied(self._owners.owner_in(node))


def _copied(owner: str | None) -> _Value:
    return _Value(owner and f":{owner}", owner)


def _targets(node: exp.Expr, qualifier: str) -> list[exp.Table]:
    while node.parent and not isinstance(node.this, exp.Table | exp.Schema):
        node = node.parent
    return [table for table in node.this.find_all(exp.Table) if qualifier in ("", table.alias_or_name)]


def _keeps(kind: str, owner: str, text: Any, is_sqlite: bool) -> bool:
    """Whether a column of this type gives back the same text. An attribute may also be an amount."""
    if not isinstance(text, str):
        return True
    is_amount = not re.search("char|clob|text|blob|^$", kind) if is_sqlite else re.match("num|dec|real|doub|floa", kind)
    if re.match(r"(tiny|small|medium|big)?int(eger|\d)?\b", kind) or (is_amount and owner.startswith("identity_")):
        return bool(_WHOLE.fullmatch(text) or (is_sqlite and not _NUMBER.fullmatch(text)))
    if is_sqlite:
        return True
    if kind == "uuid":
        return bool(_UUID.fullmatch(text))
    if sized := re.match(r"(var)?(?:char|character|binary)( varying)?\((\d+)\)", kind):
        return len(text) <= int(sized[3]) and bool(sized[1] or sized[2] or not text.endswith(" "))
    return True


def _misspelled(table: Table, column: str, kind: str, owner: str) -> Refused:
    log.warning("%s.%s (%s) would alter :%s. Give it as the database prints it.", table.name, column, kind, owner)
    return Refused("Nothing was done, since the database cannot store this account as it is spelled.")


def _has_look_alike(
    connection: sa.Connection, table: Table, key: list[KeyPart], row: Mapping[str, _Value], values: Mapping[str, Any]
) -> bool:
    """Whether the key finds a row whose owner is spelled in another way. What is not known of the new row matches."""
    known, as_text = {name.lower(): name for name in row if row[name].sql}, AS_TEXT[server_of(connection)]
    same, other = [], []

    def filled(match: re.Match[str]) -> str:
        if not (name := known.get(match[match.lastindex or 0].lower())):
            return match[0]
        if row[name].owner:
            copy = PARAMETER.sub(rf":\1{COPY}", str(row[name].sql))
            other.append(f"{as_text.format(quoted(connection, name))} <> {as_text.format(copy)}")
        return f"({row[name].sql})"

    for old, prefix in key:
        if (new := _NAME.sub(filled, old)) != old:
            cut = f" OR char_length({new}) >= {prefix} AND left({old}, {prefix}) = left({new}, {prefix})"
            same.append(f"({old} = {new}{cut if prefix else ''})")
    query = f"SELECT 1 FROM {quoted(connection, *table)} WHERE {' AND '.join(same)} AND ({' OR '.join(other)}) LIMIT 1"
    return bool(other and connection.scalar(sa.text(query), values))
