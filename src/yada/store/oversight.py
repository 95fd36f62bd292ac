"""Reads across users, for operators. A `tenant` of None means every tenant."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from yada.core.entries import Recorded
from yada.core.errors import NotFound
from yada.core.ids import is_id
from yada.core.records import OperationRecord
from yada.store import rows
from yada.store.dialects import Now
from yada.store.schema import conversations, journal, operations, runs

AnyRow = sa.Row[*tuple[Any, ...]]
Conditions = Sequence[sa.ColumnElement[bool]]
Span = tuple[float | None, float | None]
"""From and until, in seconds. Either may be open."""

_IS_UNRESOLVED = operations.c.recheck_at >= 0
_RUN_FACTS = sa.select(*(column for column in runs.c if column.name != "body"), runs.c.body.is_(None).label("erased"))


class Health(NamedTuple):
    queued: int
    """Runs that are due and have no worker."""
    queued_seconds: float
    """How long the oldest has waited."""
    unresolved: int


def matching(table: sa.Table, span: Span = (None, None), **values: str | None) -> Conditions:
    conditions = [table.c[name] == value for name, value in values.items() if value is not None]
    if span[0] is not None:
        conditions.append(table.c.created_at >= span[0])
    if span[1] is not None:
        conditions.append(table.c.created_at < span[1])
    return conditions


def health(connection: sa.Connection, tenant: str | None) -> Health:
    due = sa.select(sa.func.count(), Now() - sa.func.min(conversations.c.due_at))
    due = due.where(conversations.c.due_at <= Now(), *matching(conversations, tenant=tenant))
    flagged = sa.select(sa.func.count()).where(_IS_UNRESOLVED, *matching(operations, tenant=tenant))
    queued, seconds = connection.execute(due).one()
    return Health(queued, seconds or 0, connection.execute(flagged).scalar_one())


def unresolved(connection: sa.Connection, tenant: str | None, limit: int | None, skip: int) -> list[OperationRecord]:
    flagged = sa.select(operations.c.body).where(_IS_UNRESOLVED, *matching(operations, tenant=tenant))
    page = flagged.order_by(operations.c.created_at, operations.c.id).limit(limit).offset(skip or None)
    return [rows.load_operation(body) for body in connection.scalars(page)]


def operation_rows(connection: sa.Connection, only: Conditions, after: str, limit: int) -> Sequence[AnyRow]:
    """Oldest first: ids begin with the time."""
    page = operations.select().where(operations.c.id > after, *only).order_by(operations.c.id).limit(limit)
    return connection.execute(page).all()


def run_rows(connection: sa.Connection, only: Conditions, before: str | None, limit: int) -> Sequence[AnyRow]:
    """Newest first."""
    page = _RUN_FACTS.where(*only).order_by(runs.c.id.desc()).limit(limit)
    return connection.execute(page.where(runs.c.id < before) if before else page).all()


def run_journal(connection: sa.Connection, tenant: str | None, id: str) -> tuple[AnyRow, list[Recorded]]:
    """A run's row and its entries, a late outcome's included."""
    if not (is_id(id) and (found := run_rows(connection, matching(runs, id=id, tenant=tenant), None, 1))):
        raise NotFound("No such run.")
    steps = sa.select(journal.c.seq, journal.c.run_id, journal.c.at, journal.c.body).where(
        journal.c.conversation_id == found[0].conversation_id,
        journal.c.seq >= found[0].first_seq,
        journal.c.run_id == id,
    )
    return found[0], rows.load_steps(connection.execute(steps.order_by(journal.c.seq)))


def conversation_ids(connection: sa.Connection, only: Conditions, after: str, limit: int) -> Sequence[str]:
    page = sa.select(conversations.c.id).where(conversations.c.id > after, *only)
    return connection.scalars(page.order_by(conversations.c.id).limit(limit)).all()


def has_runs(connection: sa.Connection, tenant: str) -> bool:
    return connection.scalar(sa.select(runs.c.id).where(runs.c.tenant == tenant).limit(1)) is not None


def was_called(connection: sa.Connection, tool: str) -> bool:
    lists = connection.scalars(sa.select(runs.c.tools).distinct()).all()  # LIKE would ignore case in SQLite
    return any(tool in names.split() for names in lists)


def with_live_runs() -> Conditions:
    return [conversations.c.due_at.is_not(None)]


def unused_for(seconds: float) -> Conditions:
    return [conversations.c.updated_at < Now() - seconds]
