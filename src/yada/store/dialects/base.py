from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from threading import Event
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles

from yada.core.errors import ConfigError

LOCK_WAIT_SECONDS = 5
CONNECT_SECONDS = 5
MIGRATION_WAIT_SECONDS = 60
CLOCK_LAG_SECONDS = 0.1
"""How far behind the database's clock a swapped step's time may be. It is never ahead."""

CLOCKS = {
    "sqlite": "((julianday('now') - 2440587.5) * 86400.0)",
    "postgresql": "date_part('epoch', statement_timestamp())",
    "mysql": "(unix_timestamp(now(6)) + 0e0)",
}


class Now(sa.FunctionElement[float]):
    """The database's clock, in seconds. Nodes never compare their own clocks."""

    type = sa.Double(asdecimal=False)
    inherit_cache = True


@compiles(Now)
def _now(element: Now, compiler: sa.sql.compiler.SQLCompiler, **options: Any) -> str:
    return CLOCKS[compiler.dialect.name]


class StoredHead(NamedTuple):
    id: str
    format: int
    due_at: float | None
    body: str


class Shape(NamedTuple):
    table: sa.Table
    are_new: bool
    columns: tuple[str, ...]
    """Of rows to update, `id` is the last."""

    def sql(self, marker: str) -> str:
        """The statement for one row."""
        if self.are_new:
            markers = ", ".join([marker] * len(self.columns))
            return f"INSERT INTO {self.table.name} ({', '.join(self.columns)}) VALUES ({markers})"
        assignments = ", ".join(f"{name} = {marker}" for name in self.columns[:-1])
        return f"UPDATE {self.table.name} SET {assignments} WHERE id = {marker}"


_sql_for = cache(Shape.sql)


class Rows(NamedTuple):
    """Rows with the same columns, to insert, or else to update by `id`."""

    shape: Shape
    values: list[dict[str, Any]]

    def parameters(self) -> list[tuple[Any, ...]]:
        return [tuple(row.values()) for row in self.values]


class Dialect:
    """Connections are in autocommit mode, so a read is one round trip and a transaction starts with `begin`.

    Steps use `lock`, `select`, `finish` and `swap`. These write their own SQL, since SQLAlchemy's handling of each
    value would cost more than the database does.
    """

    begin_sql: str
    marker = "%s"
    single_writer = False
    can_notify = can_swap = must_end_frozen = False
    ping_seconds: float | None = None
    """How often a connection that writes must be used, if the server would otherwise end it."""

    def __init__(self, url: sa.URL, lease_seconds: float) -> None:
        durability = url.query.get("durability")
        if durability not in (None, "unchecked"):
            raise ConfigError("In the store's URL, durability can only be `unchecked`.")
        self._checks_durability = durability is None
        self.url = url.difference_update_query(["durability"])
        # A frozen process must give up its locks well before its leases end.
        self.idle_seconds = lease_seconds / 2

    def connect(self, answer_seconds: float | None) -> Any:
        """A driver connection. If a statement gets no answer for that long, it fails as if it had been cut."""
        raise NotImplementedError

    def prepare_to_write(self, connection: Any) -> None:
        """Set up a new driver connection that will hold transactions."""

    @contextmanager
    def begin(self, connection: sa.Connection) -> Iterator[None]:
        """The statements inside belong to one transaction, which the caller ends."""
        self._run(connection, self.begin_sql, [()])
        yield

    def lock(self, connection: sa.Connection, ids: Collection[str]) -> Sequence[Any]:
        """The clock, then a StoredHead's fields, for each conversation. One order keeps deadlocks away."""
        clock = CLOCKS[connection.dialect.name]
        sql = f"SELECT {clock}, id, format, due_at, body FROM yada_conversations WHERE id {{}} ORDER BY id"
        return self.select(connection, sql, ids) if self.single_writer else self._select_locked(connection, sql, ids)

    def select(self, connection: sa.Connection, sql: str, keys: Collection[str] = ()) -> Sequence[Any]:
        """In the query, `{}` stands for "is one of these keys"."""
        return self._run(connection, sql.format(f"IN ({','.join([self.marker] * len(keys))})"), [tuple(keys)])

    def _select_locked(self, connection: sa.Connection, sql: str, keys: Collection[str]) -> Sequence[Any]:
        return self.select(connection, f"{sql} FOR UPDATE", keys)

    def finish(self, connection: sa.Connection, changes: Sequence[Rows]) -> None:
        """Save a transaction's last changes. This may commit it too."""
        for rows in changes:
            self._run(connection, _sql_for(rows.shape, self.marker), rows.parameters())

    def swap(
        self, connection: sa.Connection, was: StoredHead | None, now: float, changes: Sequence[Rows]
    ) -> float | None:
        """Save one conversation's changes, its own row first, with no `lock` before. Returns the clock.

        If the row is not as it `was`, or the clock is not just past `now`, this changes nothing and returns None.
        """
        raise NotImplementedError

    def _run(self, connection: sa.Connection, sql: str, parameters: list[tuple[Any, ...]]) -> Sequence[Any]:
        result = connection.exec_driver_sql(sql, parameters)
        return result.all() if result.returns_rows else []

    def end_frozen(self, connection: sa.Connection) -> None:
        """End other nodes' sessions that are frozen with locks held, where the server's idle timeout does not."""
        raise NotImplementedError

    def purge(self, connection: sa.Connection) -> None:
        """Remove the database's own copies of deleted rows, where a client can and no reader needs them."""

    def is_transient(self, error: BaseException) -> bool:
        """Whether the same transaction may succeed if tried again."""
        raise NotImplementedError

    def is_refusal(self, error: BaseException) -> bool:
        """Whether the URL itself is wrong: its password, its database or its TLS settings."""
        raise NotImplementedError

    def is_read_only(self, error: BaseException) -> bool:
        """Whether a failover has left the connection on a replica."""
        return False

    def check_server(self, connection: sa.Connection) -> None:
        """Raise ConfigError for settings under which the promises would not hold."""

    @contextmanager
    def migrating(self, connection: sa.Connection) -> Iterator[None]:
        """Inside a transaction, keep other processes from migrating too."""
        yield

    def notify(self, connection: sa.Connection, payload: str) -> None:
        raise NotImplementedError

    def listen(self, connection: sa.Connection, hear: Callable[[str], object], stop: Event) -> None:
        """Block until `stop`, passing on each payload. Return at once where listening cannot work."""
        raise NotImplementedError

    def _refuse_lossy(self, setting: str, remedy: str) -> None:
        if self._checks_durability:
            raise ConfigError(
                f"The store's server has {setting}, so a crash could forget that a write was sent. Set {remedy}, "
                "or, if commits are kept safe some other way, add durability=unchecked to the URL's query."
            )
