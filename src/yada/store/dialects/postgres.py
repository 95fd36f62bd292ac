import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from threading import Event
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import make_conninfo

from yada.core.errors import ConfigError
from yada.database_urls.postgres import driver_options, tls_advice
from yada.store.dialects.base import (
    CONNECT_SECONDS,
    LOCK_WAIT_SECONDS,
    MIGRATION_WAIT_SECONDS,
    Dialect,
    Rows,
    StoredHead,
)
from yada.store.dialects.postgres_driver import Connection, Cursor, Statement
from yada.store.dialects.postgres_statements import saving, selecting, swapping

_DEFAULTS = {
    "application_name": "yada",
    "connect_timeout": str(CONNECT_SECONDS),
    "keepalives_idle": "30",
    "keepalives_interval": "5",
    "keepalives_count": "3",
}
# SQLSTATE prefixes: lost connection, deadlock, out of resources, shutdown or timeout, I/O error, lock wait, idle.
_TRANSIENT = "08", "40", "53", "57", "58", "55P03", "25P03", "25P04"
# libpq gives no SQLSTATE for a failure to connect. One that is worded otherwise is reported after the usual retries.
_REFUSAL = re.compile(
    r"authentication failed|no password supplied|does not exist|no such (database|user)|pg_hba\.conf"
    r"|permission denied|not permitted to log in|SSL was required|certificate|invalid \S+ value|unsupported startup"
)
_BEGIN: Statement = "BEGIN ISOLATION LEVEL READ COMMITTED", ()
_COMMIT: Statement = "COMMIT", ()
# The server's idle timeout does not run in the middle of a request, so a process that froze there keeps its locks.
_END_FROZEN = """
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE datname = current_database() AND usename = session_user AND application_name = current_setting('application_name')
AND state = 'active' AND wait_event_type = 'Client' AND query_start < clock_timestamp() - make_interval(secs => %s)
AND pid IN (SELECT pid FROM pg_locks WHERE relation = to_regclass('yada_conversations') AND mode <> 'AccessShareLock')
"""


class PostgreSQL(Dialect):
    can_notify = can_swap = must_end_frozen = True

    def __init__(self, url: sa.URL, lease_seconds: float) -> None:
        super().__init__(url.set(drivername="postgresql+psycopg"), lease_seconds)
        self._is_pooled = self.url.normalized_query.get("pgbouncer", ["false"])[-1] != "false"
        self._options = _DEFAULTS | driver_options(self.url, "The store's URL")
        self.url = self.url.set(query={})
        self._settings = (
            f"SELECT set_config('lock_timeout', '{LOCK_WAIT_SECONDS}s', {{0}}),"
            f" set_config('idle_in_transaction_session_timeout', '{_milliseconds(self.idle_seconds)}', {{0}}),"
            " set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), {0})"
        )

    @tls_advice()
    def connect(self, answer_seconds: float | None) -> Any:
        address = self.url.translate_connect_args(username="user", database="dbname")
        connection = Connection.connect(
            make_conninfo(**address | self._options | {"client_encoding": "utf8"}),
            autocommit=True,
            prepare_threshold=None,
            cursor_factory=Cursor,
        )
        connection.answer_seconds = answer_seconds
        # A pooler announces a made-up process id.
        [(process,)] = connection.send(("SELECT pg_backend_pid()", ()))
        connection.is_direct = not self._is_pooled and process == connection.info.backend_pid
        return connection

    def prepare_to_write(self, connection: Any) -> None:
        if connection.is_direct:
            connection.execute(self._settings.format("false"))

    def _settings_for(self, driver: Connection) -> list[Statement]:
        """For one transaction, since a pooler may give each a different session."""
        return [] if driver.is_direct else [(self._settings.format("true"), ())]

    @contextmanager
    def begin(self, connection: sa.Connection) -> Iterator[None]:
        driver: Any = connection.connection.driver_connection
        driver.unsent_begin = _BEGIN, *self._settings_for(driver)
        try:
            yield
        finally:
            driver.unsent_begin = ()  # or the next read would open a transaction that nobody ends

    def select(self, connection: sa.Connection, sql: str, keys: Collection[str] = ()) -> Sequence[Any]:
        """A mere lookup opens no transaction, which would cost a swap another round trip to end."""
        with self._driver(connection) as driver:
            return driver.send(selecting(sql, keys))

    def _select_locked(self, connection: sa.Connection, sql: str, keys: Collection[str]) -> Sequence[Any]:
        with self._driver(connection) as driver:
            return driver.send(*driver.take_begin(), selecting(f"{sql} FOR UPDATE", keys))

    def finish(self, connection: sa.Connection, changes: Sequence[Rows]) -> None:
        """One round trip, with the commit in it."""
        with self._driver(connection) as driver:
            driver.send(*driver.take_begin(), *map(saving, changes), _COMMIT)

    def swap(
        self, connection: sa.Connection, was: StoredHead | None, now: float, changes: Sequence[Rows]
    ) -> float | None:
        """One round trip, which the server runs as one transaction."""
        with self._driver(connection) as driver:
            saved = driver.send(*self._settings_for(driver), swapping(was, now, changes))
        return saved[0][0] if saved else None

    def end_frozen(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(_END_FROZEN, (self.idle_seconds,))

    @contextmanager
    def _driver(self, connection: sa.Connection) -> Iterator[Connection]:
        """For use past SQLAlchemy, with its errors raised as SQLAlchemy would."""
        driver: Any = connection.connection.driver_connection
        try:
            yield driver
        except psycopg.Error as error:
            is_reset = isinstance(error, psycopg.errors.InvalidSqlStatementName)  # by a proxy
            if is_lost := driver.closed or is_reset or self.is_read_only(error):
                connection.invalidate(error)
            raise sa.exc.DBAPIError.instance(
                None, None, error, psycopg.Error, connection_invalidated=is_lost
            ) from error

    def is_transient(self, error: BaseException) -> bool:
        state: str | None = getattr(error, "sqlstate", None)
        return state.startswith(_TRANSIENT) if state else isinstance(error, psycopg.OperationalError)

    def is_refusal(self, error: BaseException) -> bool:
        if isinstance(error, psycopg.errors.InsufficientPrivilege | psycopg.errors.InvalidSchemaName):
            return True
        return isinstance(error, psycopg.OperationalError) and bool(_REFUSAL.search(str(error)))

    def is_read_only(self, error: BaseException) -> bool:
        return isinstance(error, psycopg.errors.ReadOnlySqlTransaction)

    def check_server(self, connection: sa.Connection) -> None:
        settings = map(sa.func.current_setting, ("server_encoding", "fsync", "synchronous_standby_names"))
        encoding, fsync, standbys = connection.execute(sa.select(*settings)).one()
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise ConfigError(f"The store's database is {encoding}, which cannot hold all text. Use one in UTF8.")
        if fsync == "off" and not standbys:
            self._refuse_lossy("fsync=off", "fsync=on")

    @contextmanager
    def migrating(self, connection: sa.Connection) -> Iterator[None]:
        connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = '{MIGRATION_WAIT_SECONDS}s'")
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({int.from_bytes(b'yada')})")
        yield

    def notify(self, connection: sa.Connection, payload: str) -> None:
        connection.execute(sa.select(sa.func.pg_notify("yada", payload)))

    def listen(self, connection: sa.Connection, hear: Callable[[str], object], stop: Event) -> None:
        driver: Any = connection.connection.driver_connection
        if not driver.is_direct:
            return  # LISTEN would stay behind, on a session that others borrow
        while not stop.is_set():
            connection.exec_driver_sql("LISTEN yada")  # again after an error, so that the pool learns of it
            try:
                while not stop.is_set():
                    for notice in driver.notifies(timeout=0.1):
                        hear(notice.payload)
            except psycopg.OperationalError:
                continue


def _milliseconds(seconds: float) -> int:
    return min(math.ceil(seconds * 1000), 2**31 - 1)
