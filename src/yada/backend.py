"""A Python backend's half of a write: apply each `Idempotency-Key` once, and say afterwards what became of it.

It needs only SQLAlchemy, and works in the application's own transaction on SQLite, PostgreSQL and MySQL.
"""

import hashlib
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from yada.core.previews import Applied, NotApplied
from yada.core.text import to_plain

__all__ = ["Closed", "Receipts"]

Database = sa.Connection | Session


class Closed(Exception):
    """The write must not happen now, usually because a lookup has said that it never did. Answer 409."""


class Receipts:
    """Adds one table to the application's metadata. With async SQLAlchemy, call the methods through `run_sync`.

    A key that is None or empty is a request from some other client, for which `claim` and `record` do nothing.
    """

    def __init__(self, metadata: sa.MetaData, name: str = "yada_receipts") -> None:
        self.table = sa.Table(
            name,
            metadata,
            # A hash, so that a key of any length or case is compared exactly by every database.
            sa.Column("key_hash", sa.String(64), primary_key=True),
            # Null between `claim` and `record`. If that much is committed, nobody can say what happened.
            sa.Column("applied", sa.Boolean),
            sa.Column("result", sa.JSON),
            sa.Column("created_at", sa.DateTime(timezone=True), nullable=False, server_default=sa.func.now()),
            # Whatever the server's default, a receipt must roll back with its change.
            mysql_engine="InnoDB",
            mariadb_engine="InnoDB",
        )

    def claim(self, db: Database, key: str | None) -> Applied | None:
        """Call this in the change's transaction, before the change. To refuse the change after all, roll back.

        Returns None for a new key. For a repeat it returns `Applied(result)`: answer with that and change nothing.
        """
        earlier = self._insert(db, key, applied=None) if key else None
        if earlier and not earlier.applied:
            raise Closed("This request came too late: its key is closed, or in use by another request.")
        return Applied(earlier.result) if earlier else None

    def record(self, db: Database, key: str | None, result: Any) -> None:
        """Mark the change as applied and keep what it answered, in the same transaction."""
        if key:
            claimed = self.table.c.key_hash == _hash(key), self.table.c.applied.is_not(False)
            update = self.table.update().where(*claimed).values(applied=True, result=to_plain(result))
            if not _connection(db).execute(update).rowcount:
                raise ValueError("This key was not claimed. Call claim() before the change, in the same transaction.")

    def receipt(self, db: Database, operation_id: str) -> Applied | NotApplied:
        """The answer for a tool's receipt hook. It commits, so that `NotApplied` is final once said."""
        earlier = self._insert(db, operation_id, applied=False)
        db.commit()
        if earlier and earlier.applied is None:
            raise ValueError("This key was claimed but not recorded. Call record() after a change, or else roll back.")
        return Applied(earlier.result) if earlier and earlier.applied else NotApplied()

    def answer(self, db: Database, operation_id: str) -> dict[str, Any]:
        """The same, as the body for `POST {receipts}/{operation id}`."""
        if isinstance(receipt := self.receipt(db, operation_id), Applied):
            return {"status": "applied", "result": receipt.result}
        return {"status": "not_applied"}

    def _insert(self, db: Database, key: str, *, applied: bool | None) -> sa.Row[Any] | None:
        """The row that was there first, if any. The primary key makes this wait for a rival that is still open."""
        connection, table = _connection(db), self.table
        insert: sa.Insert
        match connection.dialect.name:
            case "postgresql":
                insert = postgresql.insert(table).on_conflict_do_nothing()
            case "sqlite":
                insert = sqlite.insert(table).on_conflict_do_nothing()
            case "mysql" | "mariadb":
                insert = table.insert().prefix_with("IGNORE")
            case other:
                raise NotImplementedError(f"Receipts works on SQLite, PostgreSQL and MySQL, not {other}.")
        insert = insert.values(key_hash=_hash(key), applied=applied).execution_options(preserve_rowcount=True)
        if connection.execute(insert).rowcount:
            return None
        # A locking read sees the rival's row even from an older snapshot.
        return connection.execute(table.select().where(table.c.key_hash == _hash(key)).with_for_update(read=True)).one()


def _connection(db: Database) -> sa.Connection:
    return db if isinstance(db, sa.Connection) else db.connection()


def _hash(key: str) -> str:
    return hashlib.sha256(key.strip('"').encode(errors="replace")).hexdigest()  # some clients quote the header
