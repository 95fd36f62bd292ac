"""psycopg, adjusted so that a request is one round trip and never waits for ever."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import psycopg
from psycopg import generators
from psycopg.abc import PQGen
from psycopg.adapt import Transformer
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

Statement = tuple[str, Sequence[str | float | None]]
"""SQL with a `{}` for each value, and those values."""

# A prepared statement's plan is kept while its table grows, so it must not be one that suits a small table.
_PLANNER = "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off"
MAX_PREPARED = 200


class Cursor(psycopg.ClientCursor[Any]):
    """Sends each of SQLAlchemy's requests as one message, so that the server's idle timeout covers every wait.

    Values become part of the statement, which the server's log may quote. So content goes through `Connection.send`.
    """

    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        connection: Any = self.connection
        if not connection.unsent_begin:
            return super().execute(query, params, **options)
        super().execute("; ".join([*(sql for sql, _ in connection.take_begin()), self.mogrify(query, params)]).encode())
        return self.set_result(-1)

    def executemany(self, query: Any, params_seq: Iterable[Any], *, returning: bool = False) -> None:
        self.execute(";".join(self.mogrify(query, params) for params in params_seq).encode())


class Connection(psycopg.Connection[Any]):
    answer_seconds: float | None = None
    unsent_begin: Sequence[Statement] = ()
    """It travels with the transaction's first statement, which saves a round trip."""
    is_direct = False
    """Whether the session is this connection's alone. Behind a pooler nothing may be left on it."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._names: dict[str, bytes] = {}
        self._loader = Transformer(self)

    def take_begin(self) -> Sequence[Statement]:
        begin, self.unsent_begin = self.unsent_begin, ()
        return begin

    def send(self, *statements: Statement) -> list[Any]:
        """The rows of the last one. They run as one transaction, unless they say otherwise."""
        names = [self._names.get(sql) or self._prepare(sql) for sql, _ in statements]
        try:
            results = self.wait(self._exchange(list(zip(names, statements, strict=True))))
        except BaseException:
            self.close()  # half a request cannot be taken back
            raise
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                raise psycopg.errors.error_from_result(result)
        self._loader.set_pgresult(results[-1])
        return self._loader.load_rows(0, results[-1].ntuples, tuple)

    def _exchange(self, statements: list[tuple[bytes | None, Statement]]) -> PQGen[list[PGresult]]:
        """Through libpq's own pipeline, since psycopg's waits after each statement."""
        pgconn, results = self.pgconn, list[PGresult]()
        if len(statements) == 1:  # a pipeline would make a lone step a tenth slower
            self._start(*statements[0])
            results += yield from generators.execute(pgconn)
            return results
        pgconn.enter_pipeline_mode()
        for each in statements:
            self._start(*each)
        pgconn.pipeline_sync()
        yield from generators.send(pgconn)
        while not (results and results[-1].status == ExecStatus.PIPELINE_SYNC):
            fetched = yield from generators.fetch_many(pgconn)
            if self.closed or any(map(_ends_session, fetched)):  # then no sync will come
                raise psycopg.OperationalError(pgconn.get_error_message())
            results += fetched
        pgconn.exit_pipeline_mode()
        return results[:-1]

    def _start(self, name: bytes | None, statement: Statement) -> None:
        sql, values = statement
        texts = (str(each) if isinstance(each, int | float) else each for each in values)
        parameters = [None if text is None else text.encode() for text in texts]
        if name:
            self.pgconn.send_query_prepared(name, parameters)
        else:
            self.pgconn.send_query_params(_numbered(sql).encode(), parameters)

    def _prepare(self, sql: str) -> bytes | None:
        """Its name, if it can be planned once for the session."""
        if not self.is_direct or len(self._names) >= MAX_PREPARED or sql.startswith(("BEGIN", "COMMIT")):
            return None
        name = f"yada_{len(self._names)}"
        psycopg.Cursor(self).execute(f"{_PLANNER}; PREPARE {name} AS {_numbered(sql)}".encode(), prepare=False)
        self._names[sql] = name.encode()
        return self._names[sql]

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        """Gives up on a server that has gone silent. TCP alone would not notice that behind a proxy."""
        if timeout is not None:
            return super().wait(gen, interval, timeout)
        try:
            return super().wait(gen, interval, self.answer_seconds)
        except psycopg.OperationalError:
            if self.info.transaction_status != TransactionStatus.ACTIVE:
                raise
            self.close()
            raise psycopg.OperationalError(f"the server gave no answer in {self.answer_seconds} s") from None


def _ends_session(result: PGresult) -> bool:
    return result.error_field(DiagnosticField.SEVERITY_NONLOCALIZED) == b"FATAL"


def _numbered(sql: str) -> str:
    return sql.format(*(f"${number + 1}" for number in range(sql.count("{}"))))
