"""A declared statement, in which owners are kept apart whatever the database would do."""

import re
from collections.abc import Mapping
from functools import cache, cached_property, partial
from typing import Any

import sqlalchemy as sa

from yada.tools.sql.database import server_of
from yada.tools.sql.exact import exact_sql
from yada.tools.sql.owners import Owners
from yada.tools.sql.parsed import PARAMETER, Parsed
from yada.tools.sql.settings import is_from_identity
from yada.tools.sql.stored import StorageCheck


class Statement:
    def __init__(self, sql: str, dialect: str, lists: tuple[str, ...]) -> None:
        """`lists` are the parameters that expand, for IN."""
        self._sql, self._dialect, self._lists = sql, dialect, lists
        self._names = frozenset(filter(is_from_identity, PARAMETER.findall(sql)))
        self._clause = cache(self._build)
        self.upserted: set[str] = set()
        if self._names:  # any other statement runs as it is, even if sqlglot cannot read it
            self._storage = StorageCheck(self.parsed, owners := Owners(self.parsed))
            self.upserted = self._storage.upserted
            self._exact = partial(exact_sql, self.parsed, owners)
            self._exact("mysql", self._names)  # so that it fails now, if at all

    @cached_property
    def parsed(self) -> Parsed:
        return Parsed(self._sql, self._dialect)

    def clause(self, connection: sa.Connection, values: Mapping[str, Any], prefix: str = "") -> sa.TextClause:
        texts = frozenset(name for name in self._names if isinstance(values[name], str))
        empty = frozenset(name for name in self._lists if not values[name] and self._dialect == "postgres")
        return self._clause(server_of(connection), texts, empty, prefix)

    def checked(self, connection: sa.Connection, values: Mapping[str, Any]) -> sa.TextClause:
        """To run now, unless the tables would mistake this identity."""
        if self._names:
            self._storage.check(connection, values)
        return self.clause(connection, values)

    def _build(self, server: str, texts: frozenset[str], empty: frozenset[str], prefix: str) -> sa.TextClause:
        sql = self._exact(server, texts) if self._names else self._sql
        for name in empty:  # SQLAlchemy would make it a list of integers
            sql = re.sub(rf"\b(?i:NOT\s+IN)\s*:{name}\b", "<> ALL('{}')", sql)
            sql = re.sub(rf"\b(?i:IN)\s*:{name}\b", "= ANY('{}')", sql)
        lists = set(self._lists) - empty
        return sa.text(prefix + sql).bindparams(*(sa.bindparam(name, expanding=True) for name in lists))
