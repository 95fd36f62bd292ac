"""Runs plain functions of a connection on threads, crossing once per transaction, and retries what is transient."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from yada.core.errors import Unavailable
from yada.store.dialects import Dialect

log = logging.getLogger("yada.store")

P = ParamSpec("P")
T = TypeVar("T")


class Lane:
    """Threads with a connection each, so that one kind of work never queues behind another.

    Work is retried for `patience_seconds` after its first failure. Silence for `answer_seconds` is a failure.
    """

    def __init__(
        self,
        dialect: Dialect,
        name: str,
        *,
        threads: int = 1,
        writes: bool = True,
        patience_seconds: float,
        answer_seconds: float | None,
    ) -> None:
        self._dialect, self._patience_seconds = dialect, patience_seconds
        self._threads = ThreadPoolExecutor(threads, thread_name_prefix=f"yada-{name}")
        self._engine = sa.create_engine(
            dialect.url,
            creator=lambda: dialect.connect(answer_seconds),
            isolation_level="AUTOCOMMIT",
            skip_autocommit_rollback=True,  # it would cost MySQL a round trip after everything
            pool_size=threads,
            max_overflow=0,
            hide_parameters=True,  # errors are logged, and parameters are conversation content
        )
        self._keeps_connection = threads == 1  # taking it from the pool each time is a twentieth of a commit
        self._kept: sa.Connection | None = None
        sa.event.listen(self._engine, "handle_error", self._leave_replica)
        if writes:
            sa.event.listen(self._engine.pool, "connect", lambda connection, _: dialect.prepare_to_write(connection))

    async def read(self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        def run() -> T:
            with self._connect() as connection:
                return query(connection, *args, **kwargs)

        return await self._retrying(run)

    async def write(self, change: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `change` in a transaction. It must be safe to repeat, since a commit's acknowledgement can be lost."""

        def run() -> T:
            with self._connect() as connection:
                try:
                    with self._dialect.begin(connection):
                        result = change(connection, *args, **kwargs)
                    connection.commit()
                except BaseException:
                    _roll_back(connection)
                    raise
                return result

        return await self._retrying(run)

    async def close(self) -> None:
        await asyncio.to_thread(self._threads.shutdown)
        if self._kept:
            self._kept.close()
        self._engine.dispose()

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        connection, self._kept = self._kept or self._engine.connect(), None
        try:
            yield connection
            if self._keeps_connection:
                connection.rollback()  # sends nothing, but SQLAlchemy takes any statement for a transaction's start
                self._kept = connection
        finally:
            if connection is not self._kept:
                connection.close()

    async def _retrying(self, run: Callable[[], T]) -> T:
        deadline, pause = None, 0.005
        while True:
            try:
                return await self._attempt(run)
            except sa.exc.DBAPIError as error:
                cause = error.orig or error
                is_refusal = self._dialect.is_refusal(cause)
                if not (is_refusal or error.connection_invalidated or self._dialect.is_transient(cause)):
                    raise
                deadline = deadline or time.monotonic() + self._patience_seconds
                if is_refusal or time.monotonic() > deadline:
                    log.warning("The store is unavailable: %s", cause)
                    raise Unavailable("The store is unavailable. Try again shortly.") from cause
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, 0.5)

    async def _attempt(self, run: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, run)

    def _leave_replica(self, context: sa.engine.ExceptionContext) -> None:
        if self._dialect.is_read_only(context.original_exception):
            context.is_disconnect = True  # a new connection finds the new primary


def _roll_back(connection: sa.Connection) -> None:
    if not connection.invalidated:
        try:
            connection.connection.rollback()
        except Exception:
            connection.invalidate()  # closing it ends the transaction too
