"""A declared write: its card, then the change and its receipt in one transaction."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import sqlalchemy as sa

from yada.backend import Closed
from yada.core.calling import invoke, invoke_write
from yada.core.context import Context
from yada.core.errors import Refused
from yada.core.previews import Change, Preview, Receipt
from yada.core.text import digest, to_plain
from yada.tools.base import Arguments, Tool, Visible
from yada.tools.external import python_hook
from yada.tools.sql.database import Rows
from yada.tools.sql.declared import OF_OPERATION, READS, Declared
from yada.tools.sql.settings import Function, Write, identity_values
from yada.tools.sql.source import Source

# Not DDL or CALL, which in MySQL may commit, and so part a change from its receipt.
_WRITES = ("INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE", "WITH", "SELECT")
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
Row = dict[str, Any]


def write_tool(source: Source, name: str, write: Write, visible: Visible | None, authorize: Function | None) -> Tool:
    declared = Declared(source, name, write)
    change = _Change(declared, write)
    return declared.tool(
        visible,
        authorize,
        partial(invoke_write, change.apply),
        preview=python_hook(write.preview, name, write.parameters, "preview")
        if callable(write.preview)
        else partial(invoke, change.preview),
        has_fixed_card=write.preview is None,
        receipt=partial(invoke, change.receipt),
    )


class _Change:
    """Its methods block."""

    def __init__(self, declared: Declared, write: Write) -> None:
        self._declared, self._write, self._source = declared, write, declared.source
        self._statements = [declared.statement(sql, _WRITES, OF_OPERATION) for sql in write.sql]
        self._query = declared.statement(write.preview, READS) if isinstance(write.preview, str) else None

    def preview(self, ctx: Context, arguments: Arguments) -> Preview:
        with self._source.refusing(ctx), self._source.transaction(ctx) as connection:
            self._source.require_rollback(connection, self._write.sql)
            rows, version = self._state(connection, ctx, arguments)
        fields = arguments | (rows[0] if rows else {})

        def filled(template: str) -> str:
            return _PLACEHOLDER.sub(lambda match: str(fields.get(match[1], match[0])), template)

        write = self._write
        summary, effects = filled(write.summary or self._declared.title), list(map(filled, write.effects))
        return Preview(summary, version, list(_changes(rows, arguments)), effects, write.irreversible)

    def apply(self, ctx: Context, arguments: Arguments) -> Any:
        source = self._source
        with ExitStack() as stack:
            with source.refusing(ctx):
                receipts, values = source.receipts(), self._declared.values(ctx, arguments)
                source.rehearse(self._statements, values)
                connection = stack.enter_context(source.transaction(ctx, writes=True))
                source.require_rollback(connection, self._write.sql)
                try:
                    if earlier := receipts.claim(connection, ctx.operation_id):
                        return earlier.result
                except Closed as error:
                    raise Refused("It could not be started in time.") from error
                if self._query is not None and self._state(connection, ctx, arguments)[1] != ctx.state_version:
                    raise Refused("The record has changed since this was approved, so nothing was done.")
                result = self._execute(connection, values)
                receipts.record(connection, ctx.operation_id, result)
            connection.commit()  # the one step whose failure is uncertain
        return result

    def receipt(self, ctx: Context, arguments: Arguments) -> Receipt:
        receipts = self._source.receipts()
        with self._source.database.transaction({}, writes=True) as connection:
            return receipts.receipt(connection, str(ctx.operation_id))

    def _state(self, connection: sa.Connection, ctx: Context, arguments: Arguments) -> tuple[list[Row], str]:
        """The rows of the preview query, and their version."""
        rows: list[Row] = []
        if self._query is not None:
            values = self._declared.values(ctx, arguments)
            found = self._source.database.read(connection, self._query.clause(connection, values), values)
            if found.cut_by:
                raise Refused(
                    f"This affects more than can be shown for approval ({found.cut_by}). Change less at once."
                )
            if not found.rows:
                raise Refused("No record matches, so nothing was done.")
            rows = [dict(zip(found.columns, to_plain(row), strict=True)) for row in found.rows]
        # An approval must not outlive the attributes that it was shown with. Rows may come in any order.
        scope = identity_values([*self._declared.bound, *self._source.row_security.values()], ctx.identity)
        return rows, digest(scope, sorted(map(digest, rows)))

    def _execute(self, connection: sa.Connection, values: Mapping[str, Any]) -> dict[str, Any]:
        database, counts, returned = self._source.database, [], {}
        for statement in self._statements:
            statement.require_own_rows(connection, values)
            clause = statement.clause(connection, values)
            result = connection.execute(clause, values, execution_options={"preserve_rowcount": True})
            if result.returns_rows:
                rows = Rows.take(result, database.bounds)
                returned, count = rows.for_model(), max(len(rows.rows), result.rowcount, bool(rows.cut_by))
            else:
                count = database.matched(connection, result)
            if not count and not self._write.allow_no_rows:
                raise Refused("No record matches, so nothing was done.")
            counts.append(count)
        return {"rows_matched": counts, **returned}


def _changes(rows: list[Row], arguments: Arguments) -> Iterator[Change]:
    """A column `x` changes to the column `new_x`, or else to the argument `x`. The rest only say which row it is."""
    for number, row in enumerate(rows, 1):
        after = {name: row.get(f"new_{name}", arguments.get(name, value)) for name, value in row.items()}
        shown = [name for name in row if name != "version" and not (name.startswith("new_") and name[4:] in row)]
        changing = [name for name in shown if after[name] != row[name]]
        if not changing:  # such as a DELETE
            yield from (Change(name if len(rows) == 1 else f"{name} (row {number})", row[name]) for name in shown)
        which = ", ".join(str(row[name]) for name in shown if name not in changing)
        yield from (Change(f"{name} ({which})" if which else name, row[name], after[name]) for name in changing)
