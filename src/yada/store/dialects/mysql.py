"""MySQL 8 and later, and MariaDB 10.6 and later."""

import math
import ssl
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pymysql
import sqlalchemy as sa
from pymysql.constants import CLIENT

from yada.core.errors import ConfigError
from yada.database_urls.mysql import driver_options, tls_advice
from yada.store.dialects.base import CONNECT_SECONDS, LOCK_WAIT_SECONDS, MIGRATION_WAIT_SECONDS, Dialect

# The driver calls nearly every error an OperationalError, so these go by number.
_TRANSIENT = {
    *(1020, 1180, 1205, 1213, 3101),  # a conflict, lock wait or deadlock
    *(1021, 1037, 1038, 1040, 1041, 1114, 1135, 1203, 1226),  # out of disk, memory or connections
    *(1047, 1053, 1152, 1317, 1927, 1969, 3024, 4031),  # not ready, shutting down, killed or timed out
    *(1158, 1159, 1160, 1161, 2002, 2003, 2006, 2013, 2055),  # the network
}
_REFUSALS = {1044, 1045, 1049, 1130, 1142, 1698, 1862, 2026, 2059, 3118, 3159, 4151}
_READ_ONLY = {1290, 1792, 1836}
_ALREADY_DONE = {1050, 1051, 1060, 1061, 1091}  # the table, column or index is already there, or already gone


class MySQL(Dialect):
    begin_sql = "START TRANSACTION"

    def __init__(self, url: sa.URL, lease_seconds: float) -> None:
        super().__init__(url.set(drivername="mysql+pymysql"), lease_seconds)
        if not url.database:
            raise ConfigError("The store's URL names no database. End it with one, as in mysql://user@host/app.")
        self._options = driver_options(self.url, "The store's URL")
        self.url = self.url.set(query={})
        self._idle_seconds = min(math.ceil(self.idle_seconds), 86_400)
        # MySQL has no timeout for idle transactions alone, so the one that ends them ends idle connections too.
        self.ping_seconds = self._idle_seconds / 3

    @tls_advice()
    def connect(self, answer_seconds: float | None) -> Any:
        return pymysql.connect(
            **self.url.translate_connect_args(username="user", password=None),
            **self._options,
            autocommit=True,
            charset="utf8mb4",
            client_flag=CLIENT.FOUND_ROWS,
            connect_timeout=CONNECT_SECONDS,
            read_timeout=answer_seconds,
            write_timeout=answer_seconds,
            init_command=(
                "SET time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION',"
                f" innodb_lock_wait_timeout = {LOCK_WAIT_SECONDS}, lock_wait_timeout = {LOCK_WAIT_SECONDS}"
            ),
        )

    def prepare_to_write(self, connection: Any) -> None:
        timeouts = (f"{name}_timeout = {self._idle_seconds}" for name in ("wait", "net_read", "net_write"))
        with connection.cursor() as cursor:
            cursor.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
            cursor.execute(f"SET {', '.join(timeouts)}")

    def select(self, connection: sa.Connection, sql: str, keys: Collection[str] = ()) -> Sequence[Any]:
        found = super().select(connection, sql, keys)
        return [[each.decode() if isinstance(each, bytes) else each for each in row] for row in found]

    def is_transient(self, error: BaseException) -> bool:
        return _number(error) in _TRANSIENT

    def is_refusal(self, error: BaseException) -> bool:
        cause = getattr(error, "original_exception", None)
        return _number(error) in _REFUSALS or isinstance(cause, ssl.SSLCertVerificationError)

    def is_read_only(self, error: BaseException) -> bool:
        return _number(error) in _READ_ONLY

    def check_server(self, connection: sa.Connection) -> None:
        settings = "SELECT @@innodb_flush_log_at_trx_commit, @@log_bin, @@sync_binlog"
        flush, has_binlog, sync_binlog = connection.exec_driver_sql(settings).one()
        if flush in (0, 2):
            self._refuse_lossy(f"innodb_flush_log_at_trx_commit={flush}", "it to 1")
        if has_binlog and sync_binlog != 1:  # recovery rolls back what the binary log lacks
            self._refuse_lossy(f"sync_binlog={sync_binlog}", "it to 1")

    @contextmanager
    def migrating(self, connection: sa.Connection) -> Iterator[None]:
        connection.exec_driver_sql(f"SET wait_timeout = {MIGRATION_WAIT_SECONDS}, default_storage_engine = InnoDB")
        name = "concat('yada.', left(database(), 59))"
        if connection.exec_driver_sql(f"SELECT get_lock({name}, {MIGRATION_WAIT_SECONDS})").scalar() != 1:
            raise ConfigError("Another process has been migrating the store for a minute. Try again when it is done.")
        sa.event.listen(connection.engine, "do_execute", _skip_if_done)
        try:
            yield
            connection.exec_driver_sql("COMMIT")  # the new version must be visible before the lock is free
        finally:
            sa.event.remove(connection.engine, "do_execute", _skip_if_done)
            if not connection.invalidated:
                connection.exec_driver_sql(f"SELECT release_lock({name})")


def _skip_if_done(cursor: Any, statement: str, parameters: Any, context: Any) -> bool:
    """Each change of schema commits by itself, so a migration that was killed has made some of its changes."""
    try:
        cursor.execute(statement, parameters)
    except pymysql.Error as error:
        if not (context.isddl and _number(error) in _ALREADY_DONE):
            raise
    return True


def _number(error: BaseException) -> object:
    return error.args[0] if error.args else None
