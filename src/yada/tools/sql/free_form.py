"""The opt-in tool with which the model writes its own SELECT."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa

from yada.core.calling import invoke
from yada.core.context import Context
from yada.core.errors import ConfigError, Refused
from yada.tools.base import Arguments, Tool, Visible
from yada.tools.external import object_schema, python_hook, schema_validator
from yada.tools.sql.catalogue import quoted
from yada.tools.sql.guard import MAX_QUERY_CHARACTERS, admit
from yada.tools.sql.settings import Function
from yada.tools.sql.source import Source

_PARAMETERS = object_schema({"sql": {"type": "string", "maxLength": MAX_QUERY_CHARACTERS}})
_UNPROTECTED = sa.text(
    "SELECT name FROM unnest(CAST(:tables AS text[])) AS name WHERE NOT row_security_active(CAST(name AS regclass))"
)


class FreeForm:
    """Its methods block."""

    def __init__(
        self, source: Source, name: str, tables: Sequence[str], visible: Visible | None, authorize: Function | None
    ) -> None:
        self._source, self._database, self._tables = source, source.database, tables
        self._tool = partial(
            Tool,
            name=name,
            title="Query the database",
            parameters=_PARAMETERS,
            writes=False,
            target=source.database.address,
            validate=schema_validator(_PARAMETERS),
            call=partial(invoke, self._run),
            visible=visible,
            authorize=python_hook(authorize, name, ["sql"], "authorize") if authorize else None,
        )

    def discover(self) -> Tool:
        """The tool, with the tables' present shape in its description."""
        with self._database.transaction({}, writes=False) as connection:
            inspector = sa.inspect(connection)
            described = [self._describe(inspector, name) for name in self._tables]
            self._require_row_security(connection)
        label = "MariaDB" if getattr(inspector.dialect, "is_mariadb", False) else self._database.label
        opening = f"Run one SELECT in {label}. At most {self._database.bounds.rows} rows are returned. The tables:"
        return self._tool(description="\n".join([opening, *described]))

    def _run(self, ctx: Context, arguments: Arguments) -> dict[str, Any]:
        source, database = self._source, self._database
        sql = admit(arguments["sql"], database.dialect, self._tables)
        with source.refusing(ctx), source.transaction(ctx) as connection:
            self._require_row_security(connection)  # again, since a migration may have turned it off
            try:
                return database.read_verbatim(connection, sql).for_model()
            except sa.exc.DBAPIError as error:
                if error.connection_invalidated or database.is_timeout(error):
                    raise
                # The query read only what this user may, so its error gives nothing away, and the model needs it.
                message = str(error.orig).partition("\n")[0]
                raise Refused(f"The database said: {message}") from error

    def _describe(self, inspector: sa.Inspector, name: str) -> str:
        schema, _, table = name.rpartition(".")
        place = table, schema or None
        try:
            columns = inspector.get_columns(*place)
        except sa.exc.NoSuchTableError:
            raise ConfigError(f"SQL: {self._database.address} has no table {name!r}. Correct `tables`.") from None
        quote, key = inspector.dialect.identifier_preparer.quote, inspector.get_pk_constraint(*place)
        parts = [
            " ".join(filter(None, [quote(each["name"]), _type_of(each["type"]), _remark(each.get("comment"))]))
            for each in columns
        ]
        if key["constrained_columns"]:
            parts.append(f"PRIMARY KEY ({', '.join(key['constrained_columns'])})")
        for link in inspector.get_foreign_keys(*place):
            other = ".".join(filter(None, [link["referred_schema"], link["referred_table"]]))
            if other in self._tables:
                own, theirs = ", ".join(link["constrained_columns"]), ", ".join(link["referred_columns"])
                parts.append(f"FOREIGN KEY ({own}) REFERENCES {other} ({theirs})")
        return f"{name} ({', '.join(parts)})"

    def _require_row_security(self, connection: sa.Connection) -> None:
        if self._source.row_security:
            tables = [quoted(connection, *name.split(".")) for name in self._tables]
            if name := connection.scalar(_UNPROTECTED, {"tables": tables}):
                raise ConfigError(
                    f"SQL: row-level security does not apply to {name} for this database user. Enable it on the "
                    "table, and connect as a role that neither owns the table nor bypasses it."
                )


def _type_of(kind: sa.types.TypeEngine[Any]) -> str:
    if isinstance(kind, sa.Enum):
        return f"ENUM({', '.join(map(repr, kind.enums))})"
    return "" if isinstance(kind, sa.types.NullType) else kind.__visit_name__.upper()


def _remark(comment: str | None) -> str:
    return f"/* {comment} */" if comment else ""
