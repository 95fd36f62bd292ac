"""A declared statement, in which owners are kept apart whatever the database would do."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import sqlalchemy as sa

from yada.tools.sql.exact import COPY, exactly
from yada.tools.sql.owners import Owners
from yada.tools.sql.parsed import PARAMETER, Parsed
from yada.tools.sql.settings import is_from_identity
from yada.tools.sql.stored import Stored


class Statement:
    def __init__(self, sql: str, dialect: str, lists: tuple[str, ...]) -> None:
        """`lists` are the parameters that expand, for IN."""
        self._sql, self._lists = sql, lists
        self._names = frozenset(filter(is_from_identity, PARAMETER.findall(sql)))
        self._clause = cache(self._build)
        if self._names:  # any other statement runs as it is, even if sqlglot cannot read it
            self._parsed = Parsed(sql, dialect)
            self._owners = Owners(self._parsed)
            self._stored = Stored(self._parsed, self._owners)
            exactly(self._parsed, self._owners, "mysql", self._names)  # so that it fails now, if at all

    def clause(self, connection: sa.Connection, values: Mapping[str, Any], prefix: str = "") -> sa.TextClause:
        """To run with these values."""
        texts = frozenset(name for name in self._names if isinstance(values[name], str))
        return self._clause(_server(connection), texts, prefix)

    def require_own_rows(self, connection: sa.Connection, values: Mapping[str, Any]) -> None:
        if self._names:
            self._stored.check(connection, _server(connection), values)

    def _build(self, server: str, texts: frozenset[str], prefix: str) -> sa.TextClause:
        sql = exactly(self._parsed, self._owners, server, texts) if self._names else self._sql
        return sa.text(prefix + sql).bindparams(*(sa.bindparam(name, expanding=True) for name in self._lists))


def with_copies(values: dict[str, Any]) -> dict[str, Any]:
    return values | {name + COPY: value for name, value in values.items()}


def _server(connection: sa.Connection) -> str:
    return "mariadb" if getattr(connection.dialect, "is_mariadb", False) else connection.dialect.name
