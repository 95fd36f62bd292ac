"""The SQL that saves steps on PostgreSQL."""

from collections.abc import Collection, Sequence
from functools import cache, lru_cache

from pydantic_core import to_json

from yada.store.dialects.base import CLOCK_LAG_SECONDS, CLOCKS, Rows, Shape, StoredHead
from yada.store.dialects.postgres_driver import Statement

_BODIES = {"__all__": {"body"}}


def _array(keys: Collection[str]) -> str:
    return f"{{{to_json(keys).decode()[1:-1]}}}"


def selecting(sql: str, keys: Collection[str]) -> Statement:
    return sql.format("= ANY({})"), [_array(keys)] if keys else []


def saving(rows: Rows) -> Statement:
    """Any number of rows, as JSON. Their bodies go apart, one a line, which saves escaping those twice."""
    columns, bodies = to_json(rows.values, exclude=_BODIES).decode(), "\n".join(row["body"] for row in rows.values)
    ids = [] if rows.shape.are_new else [_array([row["id"] for row in rows.values])]
    return _saving(rows.shape), [columns, bodies, *ids]


@cache
def _saving(shape: Shape) -> str:
    table, are_new, columns = shape
    parts = f"json_populate_recordset(NULL::{table.name}, {{}}), unnest(string_to_array({{}}, chr(10)))"
    source = f"ROWS FROM ({parts}) AS given"
    given = {name: "given.unnest" if name == "body" else f"given.{name}" for name in columns}
    if are_new:
        return f"INSERT INTO {table.name} ({', '.join(given)}) SELECT {', '.join(given.values())} FROM {source}"
    assignments = ", ".join(f"{name} = {value}" for name, value in given.items() if name != "id")
    # The planner cannot count the rows in the JSON. Without the list of ids it might scan the table.
    return f"UPDATE {table.name} AS t SET {assignments} FROM {source} WHERE t.id = given.id AND t.id = ANY({{}})"


def swapping(was: StoredHead | None, now: float, changes: Sequence[Rows]) -> Statement:
    """One statement, in which every other row is saved only if the conversation's is."""
    shapes = tuple(rows.shape for rows in changes for _ in rows.values)
    head, *others = (row for rows in changes for row in rows.parameters())
    expected = (now, was.format, was.due_at, was.body) if was else (now,)
    return _swapping(shapes), [*head, *expected, *(value for row in others for value in row)]


@lru_cache(256)
def _swapping(shapes: tuple[Shape, ...]) -> str:
    head, *others = shapes
    clock = CLOCKS["postgresql"]
    expected = f"{clock} - {{}} BETWEEN 0 AND {CLOCK_LAG_SECONDS}"
    if not head.are_new:
        expected += " AND (format, due_at, body) IS NOT DISTINCT FROM ({}, {}, {})"
    parts = [
        f"head AS ({_one_row(head, expected)} RETURNING 1)",
        *(f"row_{number} AS ({_one_row(each, 'EXISTS (TABLE head)')})" for number, each in enumerate(others)),
    ]
    return f"WITH {', '.join(parts)} SELECT {clock} FROM head"


def _one_row(shape: Shape, condition: str) -> str:
    table, is_new, columns = shape
    if is_new:
        markers = ", ".join(["{}"] * len(columns))
        return f"INSERT INTO {table.name} ({', '.join(columns)}) SELECT {markers} WHERE {condition}"
    return f"{shape.sql('{}')} AND {condition}"
