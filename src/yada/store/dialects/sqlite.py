import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from yada.core.errors import ConfigError
from yada.store.dialects.base import LOCK_WAIT_SECONDS, Dialect

_TRANSIENT = sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR
_REFUSALS = sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_READONLY


class SQLite(Dialect):
    marker = "?"
    begin_sql = "BEGIN IMMEDIATE"  # takes the file's write lock, which is also the migration lock
    single_writer = True

    def __init__(self, url: sa.URL, lease_seconds: float) -> None:
        if not url.database or ":memory:" in url.database or url.query.get("mode") == "memory":
            raise ConfigError("An in-memory store would forget approvals. Name a file, as in sqlite:///yada.db.")
        if "uri" in url.query:
            raise ConfigError("A SQLite store is named by a plain path, as in sqlite:///yada.db. Remove uri=.")
        # Fixed now, since connections are opened later and the working folder may change.
        file = Path(url.database).expanduser().absolute()
        if not file.parent.is_dir():
            raise ConfigError(f"The store's folder {file.parent} does not exist. Create it, or name another file.")
        super().__init__(url.set(drivername="sqlite", database=str(file)), lease_seconds)

    def connect(self, answer_seconds: float | None) -> Any:
        file = Path(str(self.url.database))
        is_new = not file.exists()
        connection = sqlite3.connect(file, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        if is_new:
            with suppress(PermissionError):  # some mounted folders have no modes
                file.chmod(0o600)  # its log takes the same
        for pragma in ("journal_mode=wal", "synchronous=full", "fullfsync=on", "secure_delete=on"):
            connection.execute(f"PRAGMA {pragma}")
        return connection

    @contextmanager
    def begin(self, connection: sa.Connection) -> Iterator[None]:
        connection.begin()  # sends nothing, but makes SQLAlchemy pass the commit on
        self._run(connection, self.begin_sql, [()])
        yield

    def _run(self, connection: sa.Connection, sql: str, parameters: list[tuple[Any, ...]]) -> Sequence[Any]:
        """Straight on the driver: these statements take less time than SQLAlchemy needs to pass them on."""
        driver: Any = connection.connection.driver_connection
        try:
            cursor = driver.execute(sql, parameters[0]) if len(parameters) == 1 else driver.executemany(sql, parameters)
            return list(cursor)
        except sqlite3.Error as error:
            raise sa.exc.DBAPIError.instance(sql, None, error, sqlite3.Error) from error

    def purge(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("PRAGMA busy_timeout = 50")  # commits wait meanwhile
        try:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {LOCK_WAIT_SECONDS * 1000}")

    def is_transient(self, error: BaseException) -> bool:
        return _code(error) in _TRANSIENT

    def is_refusal(self, error: BaseException) -> bool:
        return _code(error) in _REFUSALS


def _code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
