"""What the steps of one transaction may ask beyond their conversations. Most never ask."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa

from yada.core.entries import Recorded, Streamed
from yada.core.records import OperationRecord
from yada.core.switches import Switch
from yada.core.transaction import Head
from yada.store import controls, rows
from yada.store.dialects import Dialect


class Lookups:
    """One read serves all the steps that ask the same."""

    def __init__(self, connection: sa.Connection, dialect: Dialect, fingerprints: Collection[str]) -> None:
        self._connection, self._dialect, self._fingerprints = connection, dialect, fingerprints
        self._switches: list[Switch] | None = None
        self._in_doubt: set[str] | None = None
        self.unsaved: list[Recorded] = []
        """The entries of earlier steps in this transaction."""

    def operations(self, ids: Collection[str]) -> Iterable[OperationRecord]:
        found = self._dialect.select(self._connection, "SELECT body FROM yada_operations WHERE id {}", ids)
        return (rows.load_operation(body) for (body,) in found)

    def switches(self) -> list[Switch]:
        if self._switches is None:
            self._switches = controls.load_switches(self._dialect.select(self._connection, controls.SWITCHES_SQL))
        return self._switches

    def is_in_doubt(self, fingerprint: str) -> bool:
        assert fingerprint in self._fingerprints
        if self._in_doubt is None:
            sql = "SELECT in_doubt FROM yada_operations WHERE in_doubt {}"
            self._in_doubt = {each for (each,) in self._dialect.select(self._connection, sql, self._fingerprints)}
        return fingerprint in self._in_doubt

    def draft(self, head: Head) -> str:
        sql = "SELECT seq, run_id, at, body FROM yada_deltas WHERE conversation_id {} ORDER BY seq"
        saved = rows.load_steps(self._dialect.select(self._connection, sql, [head.id]))
        entries = (each.entry for each in saved + self.unsaved)
        return "".join(each.text for each in entries if isinstance(each, Streamed) and each.message_id == head.draft_id)
