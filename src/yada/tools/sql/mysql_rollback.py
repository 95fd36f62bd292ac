"""Asks MySQL itself whether a write could be rolled back, since it also knows the definitions that it hides."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from yada.core.errors import Refused
from yada.tools.sql.catalogue import quoted

log = logging.getLogger("yada.tools")

_VIEW_IS_HIDDEN = 1345
# A transaction's state has a letter for each kind of access. The group is for a write to a table without transactions.
_STATE = re.compile(rb"\x08T[r_][R_]([w_])[W_]")
_FUNCTIONS = sa.text(
    "SELECT specific_schema, specific_name, max(ordinal_position) FROM information_schema.parameters"
    " WHERE routine_type = 'FUNCTION' AND specific_name IN :names"
    " AND (specific_schema = database() OR specific_schema IN :names) GROUP BY specific_schema, specific_name"
).bindparams(sa.bindparam("names", expanding=True))
_WITHOUT_TRANSACTIONS = sa.text(
    "SELECT table_schema, table_name FROM information_schema.tables"
    " WHERE table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')"
    " AND engine IN (SELECT engine FROM information_schema.engines WHERE transactions = 'NO')"
    " ORDER BY table_schema <> database() LIMIT 10"
)
# MariaDB reports NEXTVAL as such a write too. That explains it only if there is no such table, and nothing is hidden.
_HAS_SEQUENCE = sa.text(
    "SELECT 1 FROM information_schema.tables WHERE table_schema = database() AND table_type = 'SEQUENCE'"
    " AND table_schema NOT IN (SELECT trigger_schema FROM information_schema.triggers WHERE action_statement IS NULL"
    " UNION SELECT routine_schema FROM information_schema.routines WHERE routine_definition IS NULL)"
)


def require_rollback(connection: sa.Connection, explains: Sequence[sa.TextClause], values: Mapping[str, Any]) -> None:
    """In a transaction of its own, which the caller rolls back."""
    # EXPLAIN may run a stored function, so each is first opened in a branch that is not taken.
    names = re.findall(r"[\w$]+", " ".join(each.text for each in explains))
    calls = [
        sa.text(f"EXPLAIN SELECT IF(0, {quoted(connection, schema, name)}({', '.join(['NULL'] * count)}), 0)")
        for schema, name, count in connection.execute(_FUNCTIONS, {"names": names})
    ]
    if problem := (calls and _problem(connection, calls, {})) or _problem(connection, explains, values):
        log.error("A write to the database %s is refused: %s", connection.engine.url.database, problem)
        raise Refused("Nothing was done, since it may be that a failed change cannot be undone. Tell an administrator.")


def _problem(connection: sa.Connection, clauses: Sequence[sa.TextClause], values: Mapping[str, Any]) -> str | None:
    connection.exec_driver_sql("SET session_track_transaction_info = STATE")
    connection.exec_driver_sql("START TRANSACTION READ WRITE")
    try:
        for clause in clauses:
            connection.execute(clause, values).close()
    except sa.exc.DBAPIError as error:
        if error.orig is None or error.orig.args[:1] != (_VIEW_IS_HIDDEN,):
            raise
        return "it uses a view that may not be inspected. GRANT SHOW VIEW on it, and SELECT on the tables behind it."
    # The state comes only with an answer that has no rows, and this one has it. The driver does not parse it.
    connection.exec_driver_sql("SET session_track_transaction_info = CHARACTERISTICS")
    driver: Any = connection.connection.driver_connection
    if not (state := _STATE.search(driver._result.message)):
        return "the server's report on the transaction did not arrive. A proxy must pass on session tracking."
    if state[1] != b"w":
        return None
    remedies = [f"ALTER TABLE `{schema}`.`{name}`" for schema, name in connection.execute(_WITHOUT_TRANSACTIONS)]
    if not remedies and connection.scalar(_HAS_SEQUENCE):
        return None
    return (
        "it may change a table without transactions, perhaps through a view, trigger or routine. Convert that table: "
        + " or ".join(f"{each} ENGINE = InnoDB" for each in remedies or ["ALTER TABLE ..."])
        + ". A MariaDB sequence passes only if there is no such table, and this user sees all triggers and routines."
    )
