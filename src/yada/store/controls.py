"""What every node must agree on before it acts: budgets' counters and operators' switches."""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql, postgresql, sqlite

from yada.core.budgets import NOTHING, ONE_RUN, Spent
from yada.core.records import moment
from yada.core.switches import Switch, SwitchKind
from yada.store.dialects import Now
from yada.store.schema import spending, switches

AccountKey = tuple[int, str]
"""A period's end, and a hash of whose budget it is."""

_SWITCHES = switches.select().order_by(switches.c.at)
SWITCHES_SQL = str(_SWITCHES)
_TOTALS = spending.select().where(
    spending.c.period_end.in_(sa.bindparam("ends", expanding=True)),
    spending.c.account.in_(sa.bindparam("accounts", expanding=True)),
)


def _upsert(connection: sa.Connection, table: sa.Table, added: tuple[str, ...]) -> Any:
    """An insert that, where the row exists, adds these columns to it and leaves the others."""
    if connection.dialect.name == "mysql":
        into = mysql.insert(table)
        return into.on_duplicate_key_update({name: table.c[name] + into.inserted[name] for name in added})
    insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(table)
    sums = {name: table.c[name] + insert.excluded[name] for name in added}
    return insert.on_conflict_do_update(index_elements=table.primary_key, set_=sums)


def spend(connection: sa.Connection, amounts: Mapping[AccountKey, Spent]) -> dict[AccountKey, Spent]:
    """Add to accounts, which stay locked until the transaction ends, and return their totals."""
    added = [{"period_end": end, "account": name, **amounts[end, name]._asdict()} for end, name in sorted(amounts)]
    connection.execute(_upsert(connection, spending, Spent._fields), added)
    return totals(connection, amounts)


def totals(connection: sa.Connection, keys: Collection[AccountKey]) -> dict[AccountKey, Spent]:
    among = {"ends": list({end for end, _ in keys}), "accounts": [name for _, name in keys]}
    found = {(end, name): Spent(*spent) for end, name, *spent in connection.execute(_TOTALS, among)}
    return {key: found.get(key, NOTHING) for key in keys}


def is_first(connection: sa.Connection, mark: AccountKey) -> bool:
    """Whether no transaction with this mark has committed. A mark is an account whose period is over at once."""
    return spend(connection, {mark: ONE_RUN})[mark] == ONE_RUN


def drop_past_periods(connection: sa.Connection) -> None:
    # An hour late, for the sake of nodes whose clocks are behind, and of saves that are still being retried.
    connection.execute(spending.delete().where(spending.c.period_end < Now() - 3600))


def read_switches(connection: sa.Connection) -> list[Switch]:
    return load_switches(connection.execute(_SWITCHES))


def load_switches(found: Iterable[Any]) -> list[Switch]:
    return [
        Switch(kind=kind, tenant=tenant or None, tool=tool or None, by=by, at=moment(at), note=json.loads(note))
        for kind, tenant, tool, by, at, note in found
    ]


def stop(connection: sa.Connection, kind: SwitchKind, tenant: str, tool: str, by: str, note: str | None) -> None:
    resume(connection, kind, tenant, tool)
    row = {"kind": kind, "tenant": tenant, "tool": tool, "stopped_by": by, "at": Now(), "note": json.dumps(note)}
    connection.execute(switches.insert().values(row))


def resume(connection: sa.Connection, kind: SwitchKind, tenant: str, tool: str) -> bool:
    """Whether there was such a switch."""
    key = switches.c.kind == kind, switches.c.tenant == tenant, switches.c.tool == tool
    return connection.execute(switches.delete().where(*key)).rowcount > 0
