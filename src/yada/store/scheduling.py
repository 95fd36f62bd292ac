"""What workers ask of the store between steps: what is due, and whether their leases hold."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from yada.core.entries import JOURNAL_FORMAT
from yada.store.dialects import Now
from yada.store.schema import conversations, deltas, operations, runs

DELTA_SECONDS = 60
RUNS_AT_ONCE = 500

Owner = tuple[str, str] | None
"""A tenant and a user, or None for everyone."""

_KNOWN = conversations.c.agent.in_(sa.bindparam("agents", expanding=True)) & (conversations.c.format <= JOURNAL_FORMAT)
# Written so that no planner reaches for the index of owners, and walks every conversation that a tenant ever had.
_TENANT = sa.func.coalesce(conversations.c.tenant, conversations.c.tenant)
# Within a tenant, lapsed leases and expiries go before queued runs.
_PLACE = sa.func.row_number().over(
    partition_by=_TENANT, order_by=(conversations.c.status == "queued", conversations.c.due_at)
)
_DUE = sa.select(conversations.c.id, conversations.c.tenant, _PLACE.label("place"), conversations.c.due_at).where(
    conversations.c.due_at.between(0, Now()), _KNOWN
)
_DUE_RECHECKS = (
    sa.select(operations.c.conversation_id, operations.c.id)
    .join(runs, runs.c.id == operations.c.run_id)
    .where(operations.c.recheck_at <= Now(), runs.c.agent.in_(sa.bindparam("agents", expanding=True)))
    .order_by(operations.c.recheck_at)
    .limit(sa.bindparam("limit"))
)
_QUEUED = (
    sa.select(conversations.c.id)
    .where(conversations.c.due_at.between(0, Now()), conversations.c.status == "queued")
    .where(sa.bindparam("tenant", type_=conversations.c.tenant.type) == _TENANT)
    .limit(sa.bindparam("limit"))
)
_QUEUE_LENGTH = sa.select(sa.func.count()).select_from(_QUEUED.subquery())
_EPOCHS = sa.select(conversations.c.id, conversations.c.epoch).where(
    conversations.c.id.in_(sa.bindparam("ids", expanding=True))
)
_LOCK_EPOCHS = _EPOCHS.order_by(conversations.c.id).with_for_update()  # in the order that batches lock
_RENEW = (
    conversations.update()
    .where(conversations.c.id.in_(sa.bindparam("ids", expanding=True)))
    .values(due_at=Now() + sa.bindparam("seconds"))
)
_OLD_DELTAS = (
    sa.select(deltas.c.conversation_id, deltas.c.run_id)
    .join(runs, runs.c.id == deltas.c.run_id)
    .where(runs.c.ended_at < Now() - DELTA_SECONDS)
    .distinct()
    .limit(RUNS_AT_ONCE)
)


class Due(NamedTuple):
    conversation_id: str
    tenant: str
    place: int
    """In its tenant's line, from 1."""


def due_runs(
    connection: sa.Connection, agents: Collection[str], each: int, limit: int, owner: Owner = None
) -> list[Due]:
    """Runs that need a worker: every tenant's first, then every tenant's second, up to `each`.

    Only a claim that commits permits work on one.
    """
    values = {"agents": list(agents), "each": each, "limit": limit}
    return [Due(*row) for row in connection.execute(_due_runs(owner), values)]


def due_rechecks(connection: sa.Connection, agents: Collection[str], limit: int, owner: Owner) -> list[tuple[str, str]]:
    return list(connection.execute(_owned(_DUE_RECHECKS, runs, owner), {"agents": list(agents), "limit": limit}).all())


@cache
def _due_runs(owner: Owner) -> sa.Select[str, str, int]:
    due = _owned(_DUE, conversations, owner).subquery()
    first = sa.select(due.c.id, due.c.tenant, due.c.place).where(due.c.place <= sa.bindparam("each"))
    return first.order_by(due.c.place, due.c.due_at).limit(sa.bindparam("limit"))


def _owned(query: sa.Select[*tuple[Any, ...]], table: sa.Table, owner: Owner) -> sa.Select[*tuple[Any, ...]]:
    return query.where(table.c.tenant == owner[0], table.c.user_id == owner[1]) if owner else query


def epochs(connection: sa.Connection, conversation_ids: Collection[str]) -> dict[str, int]:
    return dict(connection.execute(_EPOCHS, {"ids": list(conversation_ids)}).all())


def renew(connection: sa.Connection, held: Mapping[str, int], seconds: float) -> None:
    stored = connection.execute(_LOCK_EPOCHS, {"ids": list(held)})
    if ids := [id for id, epoch in stored if epoch == held[id]]:
        connection.execute(_RENEW, {"ids": ids, "seconds": seconds})


def drop_old_deltas(connection: sa.Connection) -> bool:
    """Remove each finished run's deltas together, so that a reader finds all or none. True if more may be left."""
    # Found first and deleted by key, since MySQL would lock every row that a deleting search looked at.
    if old := connection.execute(_OLD_DELTAS).all():
        conversation_ids, run_ids = zip(*old, strict=True)
        found = deltas.c.conversation_id.in_(conversation_ids), deltas.c.run_id.in_(run_ids)
        connection.execute(deltas.delete().where(*found))
    return len(old) == RUNS_AT_ONCE


def queue_room(connection: sa.Connection, tenant: str, max_queued: int) -> int:
    return max_queued - connection.execute(_QUEUE_LENGTH, {"tenant": tenant, "limit": max_queued}).scalar_one()
