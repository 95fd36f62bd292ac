"""Transactions on the application's database, which itself enforces their mode and time limit. All of it blocks."""

import logging
import math
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, ClassVar

import sqlalchemy as sa
from pydantic_core import to_json

from yada.core.errors import ConfigError
from yada.database_urls import importing_driver, mysql, parse

log = logging.getLogger("yada.tools")

CONNECT_SECONDS = 5
MAX_VALUE_BYTES = 16_000_000
FETCH_ROWS = 128
_MYSQL_FLAGS = 1 << 1 | 1 << 23  # FOUND_ROWS, and SESSION_TRACK for mysql_rollback
_PLAIN = frozenset([type(None), bool, int, float, str, bytes, dict])


@dataclass(frozen=True, slots=True)
class Bounds:
    rows: int
    bytes: int
    seconds: float


@dataclass(frozen=True, slots=True)
class Rows:
    columns: list[str]
    rows: list[list[Any]]
    cut_by: str | None

    @classmethod
    def take(cls, result: sa.CursorResult[Any], bounds: Bounds) -> "Rows":
        """Stops fetching at a limit."""
        columns, size, deadline = list(result.keys()), 0, time.monotonic() + bounds.seconds
        rows: list[list[Any]] = []
        with result:
            while batch := result.fetchmany(FETCH_ROWS):
                room = batch[: bounds.rows - len(rows)]
                kept = [[each if type(each) in _PLAIN else _plain(each) for each in row] for row in room]
                if size + (added := _size(kept)) > bounds.bytes and kept:
                    fitting = sum(size + total <= bounds.bytes for total in accumulate(map(_size, kept)))
                    return cls(columns, rows + kept[: min(fitting, len(kept) - 1)], f"{bounds.bytes} bytes")
                rows += kept
                size += added
                if len(kept) < len(batch):
                    return cls(columns, rows, f"{bounds.rows} rows")
                if len(batch) < FETCH_ROWS:
                    break
                if time.monotonic() > deadline:  # PostgreSQL times each fetch apart
                    return cls(columns, rows, f"{bounds.seconds} seconds")
        return cls(columns, rows, None)

    def for_model(self) -> dict[str, Any]:
        notice = f"Only the first {len(self.rows)} rows fit the limit of {self.cut_by}. Ask for less."
        return ({"truncated": notice} if self.cut_by else {}) | {"columns": self.columns, "rows": self.rows}


def _size(value: Any) -> int:
    return len(to_json(value, bytes_mode="base64"))


def _plain(value: Any) -> Any:
    """Dates, decimals, ranges, addresses and the like become the text that the driver gives them."""
    if isinstance(value, list):
        return list(map(_plain, value))
    return value if type(value) in _PLAIN else str(value)


class Database:
    driver: ClassVar[str]
    dialect: ClassVar[str]
    """As sqlglot names it."""
    label: ClassVar[str]
    _tls_advice: Callable[[], AbstractContextManager[None]] = nullcontext

    def __init__(self, url: sa.URL, bounds: Bounds, **connect_args: Any) -> None:
        self.bounds, self.url = bounds, url
        self.address = f"{self.label} {sa.URL.create('', None, None, url.host, url.port, url.database)}"
        self.engine = sa.create_engine(
            url.set(drivername=self.driver),
            connect_args=connect_args,
            poolclass=sa.QueuePool,
            pool_size=10,
            max_overflow=10,
            pool_timeout=bounds.seconds,
            hide_parameters=True,
        )

    @contextmanager
    def transaction(self, settings: Mapping[str, str], *, writes: bool) -> Iterator[sa.Connection]:
        """Rolled back unless the caller commits. In one that writes, a row that was read cannot change unnoticed."""
        with self._connect() as connection:
            try:
                self._begin(connection, settings, writes)
            except sa.exc.DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                connection.rollback()  # it had died in the pool, so this takes a new one
                self._begin(connection, settings, writes)
            yield connection

    def read(self, connection: sa.Connection, query: sa.TextClause, values: Mapping[str, Any]) -> Rows:
        return Rows.take(connection.execute(query, values, execution_options={"stream_results": True}), self.bounds)

    def read_verbatim(self, connection: sa.Connection, sql: str) -> Rows:
        """For a SELECT in which `:` and `%` are not parameters."""
        options = {"stream_results": True, "no_parameters": True}
        return Rows.take(connection.exec_driver_sql(sql, execution_options=options), self.bounds)

    def matched(self, connection: sa.Connection, result: sa.CursorResult[Any]) -> int:
        return result.rowcount

    def is_timeout(self, error: sa.exc.DBAPIError) -> bool:
        raise NotImplementedError

    def _connect(self) -> sa.Connection:
        try:
            with self._tls_advice():
                return self.engine.connect()
        except sa.exc.DBAPIError as error:  # unlike a statement's, its message quotes no data
            log.warning("No connection to %s: %s", self.address, error.orig)
            raise

    def _begin(self, connection: sa.Connection, settings: Mapping[str, str], writes: bool) -> None:
        raise NotImplementedError


class SQLite(Database):
    driver, dialect, label = "sqlite", "sqlite", "SQLite"

    def __init__(self, url: sa.URL, bounds: Bounds) -> None:
        if not Path(url.database or "").is_file():  # SQLite would make an empty one
            raise ConfigError(f"SQL: there is no database file {url.database!r}. Create it, or correct the URL.")
        super().__init__(url, bounds, timeout=bounds.seconds, check_same_thread=False, isolation_level=None)

    def matched(self, connection: sa.Connection, result: sa.CursorResult[Any]) -> int:
        """The driver does not count after WITH, or until all of RETURNING has been read."""
        return int(connection.exec_driver_sql("SELECT changes()").scalar_one())

    def is_timeout(self, error: sa.exc.DBAPIError) -> bool:
        return getattr(error.orig, "sqlite_errorcode", 0) in (sqlite3.SQLITE_INTERRUPT, sqlite3.SQLITE_BUSY)

    def _begin(self, connection: sa.Connection, settings: Mapping[str, str], writes: bool) -> None:
        driver: Any = connection.connection.driver_connection
        deadline = time.monotonic() + self.bounds.seconds
        driver.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        driver.execute(f"PRAGMA query_only = {not writes}")
        if writes:
            driver.execute("PRAGMA foreign_keys = on")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")


class PostgreSQL(Database):
    driver, dialect, label = "postgresql+psycopg", "postgres", "PostgreSQL"

    def __init__(self, url: sa.URL, bounds: Bounds) -> None:
        from yada.database_urls.postgres import driver_options, tls_advice  # it imports the driver, which is an extra

        options, self._tls_advice = driver_options(url, "SQL: url"), tls_advice
        # The search path stays in the URL, where it tells one tenant's connection from another's.
        query = {name: value for name, value in options.items() if name == "options"}
        defaults = {"prepare_threshold": None, "connect_timeout": CONNECT_SECONDS}
        super().__init__(url.set(query=query), bounds, **defaults | options)

    def read_verbatim(self, connection: sa.Connection, sql: str) -> Rows:
        # The server would send a value of up to 1 GB. Plain SQL cannot raise an error, but a cast that fails does.
        # Having parameters also makes it take only one statement.
        bounded = (
            f"SELECT q.* FROM ({sql.replace('%', '%%')}) AS q WHERE CAST(CASE WHEN octet_length(CAST(q.* AS text)) > %s"
            " THEN 'a row is too large: select less' END AS integer) IS NULL LIMIT %s"
        )
        return Rows.take(
            connection.exec_driver_sql(bounded, (2 * self.bounds.bytes, self.bounds.rows + 1)), self.bounds
        )

    def is_timeout(self, error: sa.exc.DBAPIError) -> bool:
        return getattr(error.orig, "sqlstate", None) == "57014"

    def _begin(self, connection: sa.Connection, settings: Mapping[str, str], writes: bool) -> None:
        # All of it lasts for this transaction only, since a pooler may give the next one to someone else.
        milliseconds = math.ceil(self.bounds.seconds * 1000)
        connection.exec_driver_sql(
            f"SET TRANSACTION {'ISOLATION LEVEL REPEATABLE READ' if writes else 'READ ONLY'};"
            f" SET LOCAL statement_timeout = {milliseconds};"
            f" SET LOCAL idle_in_transaction_session_timeout = {milliseconds + CONNECT_SECONDS * 1000};"
            " SET LOCAL standard_conforming_strings = on"
        )
        for setting in settings.items():
            connection.exec_driver_sql("SELECT set_config(%s, %s, true)", setting)


class MySQL(Database):
    driver, dialect, label = "mysql+pymysql", "mysql", "MySQL"

    def __init__(self, url: sa.URL, bounds: Bounds) -> None:
        options, self._tls_advice = mysql.driver_options(url, "SQL: url"), mysql.tls_advice
        # MySQL itself limits only a SELECT's time.
        options |= {"connect_timeout": CONNECT_SECONDS, "read_timeout": bounds.seconds + CONNECT_SECONDS}
        super().__init__(url.set(query={}), bounds, **options | {"charset": "utf8mb4", "client_flag": _MYSQL_FLAGS})

    def is_timeout(self, error: sa.exc.DBAPIError) -> bool:
        return error.orig is not None and error.orig.args[:1] in ((3024,), (1969,), (1205,))

    def _begin(self, connection: sa.Connection, settings: Mapping[str, str], writes: bool) -> None:
        seconds, is_mariadb = self.bounds.seconds, server_of(connection) == "mariadb"
        limit = f"max_statement_time = {seconds}" if is_mariadb else f"max_execution_time = {math.ceil(seconds * 1000)}"
        # The driver reads a result to its end, so the server must stop at the row limit.
        connection.exec_driver_sql(
            f"SET {limit}, innodb_lock_wait_timeout = {math.ceil(seconds)},"
            f" sql_select_limit = {'DEFAULT' if writes else self.bounds.rows + 1}"
        )
        if writes:
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
        connection.exec_driver_sql("START TRANSACTION READ WRITE" if writes else "START TRANSACTION READ ONLY")


def server_of(connection: sa.Connection) -> str:
    return "mariadb" if getattr(connection.dialect, "is_mariadb", False) else connection.dialect.name


def database_at(url: str, bounds: Bounds) -> Database:
    kind, parsed = parse(url, "SQL: url")
    with importing_driver(kind, "SQL: url"):
        return {"sqlite": SQLite, "postgres": PostgreSQL, "mysql": MySQL}[kind](parsed, bounds)
