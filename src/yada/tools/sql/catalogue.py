"""A table's columns and unique keys. SQLAlchemy's reflection would need more privileges than a write does."""

from typing import Any, NamedTuple

import sqlalchemy as sa
import sqlglot
from sqlglot import exp

_THIS = "table_schema = coalesce(:schema, database()) AND table_name = :name"
_COLUMNS = {
    "sqlite": "SELECT name, type FROM pragma_table_info(:name, :schema)",
    "postgresql": "SELECT attname, CASE WHEN typtype = 'd' THEN format_type(typbasetype, typtypmod)"
    " ELSE format_type(atttypid, atttypmod) END FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid"
    " WHERE attrelid = to_regclass(:quoted) AND attnum > 0 ORDER BY attnum",
    "mysql": f"SELECT column_name, column_type FROM information_schema.columns WHERE {_THIS}"
    " AND extra NOT LIKE '%INVISIBLE%' ORDER BY ordinal_position",
}
# SQLite has an expression only within the index's definition.
_KEYS = {
    "sqlite": "SELECT list.name, coalesce('`' || part.name || '` COLLATE ' || coll,"
    " (SELECT sql FROM sqlite_master WHERE name = list.name)), NULL FROM pragma_index_list(:name, :schema) AS list,"
    ' pragma_index_xinfo(list.name, :schema) AS part WHERE list."unique" AND part.key ORDER BY seqno',
    "postgresql": "SELECT indexrelid, '(' || pg_get_indexdef(indexrelid, n, true) || ')' || coalesce(' COLLATE ' ||"
    " CAST(CAST(nullif(indcollation[n - 1], 0) AS regcollation) AS text), ''), NULL FROM pg_index,"
    " generate_series(1, indnkeyatts) AS n WHERE indrelid = to_regclass(:quoted) AND indisunique",
    # MariaDB has no expressions in keys, and skips that comment.
    "mysql": "SELECT index_name, coalesce(/*!80013 replace(expression, concat(char(92 USING ascii), ''''), ''''), */"
    f" concat('`', column_name, '`')), sub_part FROM information_schema.statistics WHERE {_THIS} AND NOT non_unique",
}

KeyPart = tuple[str, int | None]
"""A column or an expression such as `lower(tenant)`, and the length of its prefix if only that counts."""


class Table(NamedTuple):
    schema: str | None
    name: str

    def columns(self, connection: sa.Connection) -> dict[str, str]:
        """Their types, in order."""
        return {name: kind.lower() for name, kind in self._ask(connection, _COLUMNS)}

    def keys(self, connection: sa.Connection) -> list[list[KeyPart]]:
        keys: dict[str, list[KeyPart]] = {}
        for key, sql, prefix in self._ask(connection, _KEYS):
            parts = keys.setdefault(key, [])
            if sql.startswith("CREATE"):
                sql = list(sqlglot.parse_one(sql, "sqlite").find_all(exp.Ordered))[len(parts)].this.sql("sqlite")
            parts.append((sql, prefix))
        return list(keys.values())

    def _ask(self, connection: sa.Connection, queries: dict[str, str]) -> sa.Result[*tuple[Any, ...]]:
        place = {"schema": self.schema, "name": self.name, "quoted": quoted(connection, *self)}
        return connection.execute(sa.text(queries[connection.dialect.name]), place)


def quoted(connection: sa.Connection, *path: str | None) -> str:
    return ".".join(map(connection.dialect.identifier_preparer.quote_identifier, filter(None, path)))
