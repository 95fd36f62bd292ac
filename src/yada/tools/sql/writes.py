"""A declared write: its card, then the change and its receipt in one transaction."""

import logging
import re
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import sqlalchemy as sa

from yada.backend import Closed
from yada.core.calling import invoke, invoke_write
from yada.core.context import Context
from yada.core.errors import ConfigError, Refused
from yada.core.previews import Preview, Receipt
from yada.core.text import digest, to_plain
from yada.tools.base import Arguments, Tool, Visible
from yada.tools.external import python_hook
from yada.tools.sql.card import Card, Row
from yada.tools.sql.database import Rows
from yada.tools.sql.declared import OF_OPERATION, READS, Declared
from yada.tools.sql.settings import Function, Write, identity_values
from yada.tools.sql.source import Source

log = logging.getLogger("yada.tools")

# Not DDL or CALL, which in MySQL may commit, and so part a change from its receipt.
_WRITES = ("INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE", "WITH", "SELECT")
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def write_tool(source: Source, name: str, write: Write, visible: Visible | None, authorize: Function | None) -> Tool:
    declared = Declared(source, name, write)
    change = _Writer(declared, write)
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


class _Writer:
    """Its methods block."""

    def __init__(self, declared: Declared, write: Write) -> None:
        self._declared, self._write, self._source = declared, write, declared.source
        self._statements = [declared.statement(sql, _WRITES, OF_OPERATION) for sql in write.sql]
        self._query = declared.statement(write.preview, READS) if isinstance(write.preview, str) else None
        try:
            self._card = self._query and Card(self._query.parsed, [each.parsed for each in self._statements])
        except ConfigError as error:
            raise ConfigError(f"SQL: {declared.name} {error}") from error

    def preview(self, ctx: Context, arguments: Arguments) -> Preview:
        with self._source.refusing(ctx):
            values = self._declared.values(ctx, arguments)
            self._source.require_rollback(self._statements, values)
            with self._source.transaction(ctx) as connection:
                rows, version = self._state(connection, ctx, values)
        changes, unseen = self._card.describe(rows, arguments) if self._card else ([], [])
        fields = (rows[0] if rows else {}) | arguments

        def filled(template: str) -> str:
            return _PLACEHOLDER.sub(lambda match: str(fields.get(match[1], match[0])), template)

        write = self._write
        summary, effects = filled(write.summary or self._declared.title), list(map(filled, write.effects))
        return Preview(summary, version, changes, effects + unseen, write.irreversible)

    def apply(self, ctx: Context, arguments: Arguments) -> Any:
        source = self._source
        with ExitStack() as stack:
            with source.refusing(ctx):
                receipts, values = source.receipts(), self._declared.values(ctx, arguments)
                source.require_rollback(self._statements, values)
                connection = stack.enter_context(source.transaction(ctx, writes=True))
                source.wait_for_turn(connection, self._statements)
                try:
                    if earlier := receipts.claim(connection, ctx.operation_id):
                        return earlier.result
                except Closed as error:
                    raise Refused("It could not be started in time.") from error
                rows, version = self._state(connection, ctx, values)
                if self._query and version != ctx.state_version:
                    raise Refused("The record has changed since this was approved, so nothing was done.")
                result = self._execute(connection, values, len(rows))
                receipts.record(connection, ctx.operation_id, result)
            connection.commit()  # the one step whose failure is uncertain
        return result

    def receipt(self, ctx: Context, arguments: Arguments) -> Receipt:
        receipts = self._source.receipts()
        with self._source.database.transaction({}, writes=True) as connection:
            return receipts.receipt(connection, str(ctx.operation_id))

    def _state(self, connection: sa.Connection, ctx: Context, values: Mapping[str, Any]) -> tuple[list[Row], str]:
        """The rows of the preview query, and their version."""
        rows: list[Row] = []
        if self._query is not None:
            found = self._source.database.read(connection, self._query.checked(connection, values), values)
            if found.cut_by:
                raise Refused(
                    f"This affects more than can be shown for approval ({found.cut_by}). Change less at once."
                )
            if not found.rows:
                raise Refused("No record matches, so nothing was done.")
            if len(set(found.columns)) < len(found.columns):
                log.error("The preview of %s has two columns of one name. Rename one with AS.", self._declared.name)
                raise Refused("This cannot be shown for approval. Tell an administrator.")
            rows = [dict(zip(found.columns, to_plain(row), strict=True)) for row in found.rows]
        # An approval must not outlive the attributes that it was shown with. Rows may come in any order.
        scope = identity_values([*self._declared.bound, *self._source.row_security.values()], ctx.identity)
        return rows, digest(scope, sorted(map(digest, rows)))

    def _execute(self, connection: sa.Connection, values: Mapping[str, Any], shown: int) -> dict[str, Any]:
        database, counts, returned = self._source.database, [], {}
        for statement in self._statements:
            clause = statement.checked(connection, values)
            result = connection.execute(clause, values, execution_options={"preserve_rowcount": True})
            if result.returns_rows:
                rows = Rows.take(result, database.bounds)
                returned = rows.for_model()
                count = max(len(rows.rows) + 1, database.matched(connection, result)) if rows.cut_by else len(rows.rows)
            else:
                count = database.matched(connection, result)
            if not count and not self._write.allow_no_rows:
                raise Refused("No record matches, so nothing was done.")
            if self._card and count > shown and statement.parsed in self._card.bounded:
                log.error(
                    "%s matched %d rows, and its preview %d. Give both the same WHERE.",
                    self._declared.name,
                    count,
                    shown,
                )
                raise Refused("This would change more records than were shown for approval, so nothing was done.")
            counts.append(count)
        return {"rows_matched": counts, **returned}
