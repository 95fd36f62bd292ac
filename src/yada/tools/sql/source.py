"""One database, as the tools use it: scoped to the user, and with failures put into words."""

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from yada.backend import Receipts
from yada.core.context import Context
from yada.core.errors import Refused
from yada.tools.sql import mysql_rollback
from yada.tools.sql.database import Database
from yada.tools.sql.settings import identity_values
from yada.tools.sql.statement import Statement

log = logging.getLogger("yada.tools")


class Source:
    def __init__(self, database: Database, row_security: Mapping[str, str]) -> None:
        self.database, self.row_security = database, row_security
        self._receipts = Receipts(sa.MetaData())
        self._has_receipts, self._creating = False, threading.Lock()

    @contextmanager
    def transaction(self, ctx: Context, *, writes: bool = False) -> Iterator[sa.Connection]:
        values = identity_values(self.row_security.values(), ctx.identity)
        settings = {setting: str(values[name]) for setting, name in self.row_security.items()}
        with self.database.transaction(settings, writes=writes) as connection:
            yield connection

    @contextmanager
    def refusing(self, ctx: Context) -> Iterator[None]:
        """For work that commits nothing. The database's own message may quote data, so only DEBUG logs it."""
        try:
            yield
        except (sa.exc.SQLAlchemyError, OverflowError) as error:
            kind = type(getattr(error, "orig", None) or error).__name__
            log.warning("Run %s: %s failed with %s. DEBUG logs its message.", ctx.run_id, self.database.address, kind)
            log.debug("Run %s: %s", ctx.run_id, error)
            if isinstance(error, sa.exc.DBAPIError) and self.database.is_timeout(error):
                raise Refused(
                    f"The database took more than {self.database.bounds.seconds} s and was stopped."
                ) from error
            if isinstance(error, sa.exc.IntegrityError):
                raise Refused("This would break a rule of the database, such as a unique value.") from error
            raise Refused("The database could not do this, and nothing was changed.") from error

    def require_rollback(self, statements: Sequence[Statement], values: Mapping[str, Any]) -> None:
        """EXPLAIN opens every table that a statement may change, so MySQL can say whether all of them roll back."""
        if self.database.dialect == "mysql":
            with self.database.transaction({}, writes=True) as connection:
                clauses = [statement.clause(connection, values, "EXPLAIN ") for statement in statements]
                if self._has_receipts:
                    clauses.append(sa.text(f"EXPLAIN INSERT INTO {self._receipts.table.name} (key_hash) VALUES ('')"))
                mysql_rollback.require_rollback(connection, clauses, values)

    def wait_for_turn(self, connection: sa.Connection, statements: Sequence[Statement]) -> None:
        """In MySQL, two upserts would deadlock on the locks that their checks take. So they queue, at a row."""
        if self.database.dialect == "mysql":
            for table in sorted({table for statement in statements for table in statement.upserted}):
                row = mysql.insert(self._receipts.table).values(key_hash=f"upsert {table}"[:64], applied=False)
                connection.execute(row.on_duplicate_key_update(applied=False))

    def receipts(self) -> Receipts:
        """Its table is made on first use, apart from any write, since MySQL commits at a CREATE."""
        with self._creating:
            if not self._has_receipts:
                try:
                    self._create_receipts()
                except sa.exc.DBAPIError:  # another worker may have been making it too
                    self._create_receipts()
                self._has_receipts = True
        return self._receipts

    def _create_receipts(self) -> None:
        with self.database.transaction({}, writes=True) as connection:
            self._receipts.table.create(connection, checkfirst=True)
            connection.commit()
