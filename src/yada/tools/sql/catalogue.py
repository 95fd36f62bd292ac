"""A table's columns and unique keys. SQLAlchemy's reflection would need more privileges than a write does."""

from dataclasses import dataclass

import sqlalchemy as sa

_THIS = "table_schema = coalesce(:schema, database()) AND table_name = :name"
_COLUMNS = {
    "sqlite": "SELECT name, type FROM pragma_table_info(:name, :schema)",
    "postgresql": "SELECT attname, CASE WHEN typtype = 'd' THEN format_type(typbasetype, typtypmod)"
    " ELSE format_type(atttypid, atttypmod) END FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid"
    " WHERE attrelid = to_regclass(:quoted) AND attnum > 0 ORDER BY attnum",
    "mysql": f"SELECT column_name, column_type FROM information_schema.columns WHERE {_THIS}"
    " AND extra NOT LIKE '%INVISIBLE%' ORDER BY ordinal_position",
}
_KEYS = {
    "sqlite": "SELECT list.name, part.name FROM pragma_index_list(:name, :schema) AS list,"
    ' pragma_index_info(list.name, :schema) AS part WHERE list."unique"',
    "postgresql": "SELECT indexrelid, attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid"
    " AND attnum = ANY(indkey[0:indnkeyatts - 1]) WHERE indrelid = to_regclass(:quoted) AND indisunique",
    "mysql": f"SELECT index_name, column_name FROM information_schema.statistics WHERE {_THIS} AND NOT non_unique",
}


@dataclass(frozen=True)
class Table:
    schema: str | None
    name: str

    def columns(self, connection: sa.Connection) -> dict[str, str]:
        """Their types, in order."""
        return {name: kind.lower() for name, kind in self._ask(connection, _COLUMNS)}

    def keys(self, connection: sa.Connection) -> list[list[str]]:
        keys: dict[str, list[str]] = {}
        for key, column in self._ask(connection, _KEYS):
            keys.setdefault(key, []).append(column)
        return list(keys.values())

    def quoted(self, connection: sa.Connection) -> str:
        quote = connection.dialect.identifier_preparer.quote_identifier
        return ".".join(map(quote, filter(None, [self.schema, self.name])))

    def _ask(self, connection: sa.Connection, queries: dict[str, str]) -> sa.Result[str, str]:
        place = {"schema": self.schema, "name": self.name, "quoted": self.quoted(connection)}
        return connection.execute(sa.text(queries[connection.dialect.name]), place)
