"""A write's card says only what its statements do."""

import pytest

from tests.tools.sql.test_declared import prepared
from yada import Change, Context, Refused
from yada.core.errors import ConfigError
from yada.tools import SQL

ONE = "WHERE id = 1 AND tenant = :identity_tenant"
STATUS = f"SELECT id, status FROM orders {ONE}"
JOINED = "FROM orders o JOIN customers c ON c.id = o.customer WHERE o.id = 1"


def declared(shop, sql, preview, arguments, options=(), **settings):
    parameters = {name: "integer" if isinstance(value, int) else "string" for name, value in arguments.items()}
    write = {"description": "Do it.", "sql": sql, "preview": preview, "parameters": parameters}
    return SQL(shop.url, writes={"it": write | settings}, **dict(options))


async def card(shop, sql, preview, arguments, **settings):
    tool, ctx = await prepared(toolset := declared(shop, sql, preview, arguments, **settings), **arguments)
    try:
        return await tool.preview(Context(identity=ctx.identity), arguments)
    finally:
        await toolset.close()


CARDS = {
    "a sum": (
        f"UPDATE orders SET customer = customer + :customer {ONE}",
        f"SELECT id, customer FROM orders {ONE}",
        {"customer": 3},
        [Change("customer (1)", 1, "(computed from customer = 3)")],
        [],
    ),
    "a sum that is foreseen": (
        f"UPDATE orders SET customer = customer + :customer {ONE}",
        f"SELECT id, customer, customer + :customer AS new_customer FROM orders {ONE}",
        {"customer": 3},
        [Change("customer (1)", 1, 4)],
        [],
    ),
    "a constant": ("UPDATE orders SET status = 'shipped'", STATUS, {}, [Change("status (1)", "open", "shipped")], []),
    "no difference": ("UPDATE orders SET status = 'open'", STATUS, {}, [Change("status (1)", "open", "open")], []),
    "a constant like a verb": (
        "UPDATE orders SET status = 'replace it'",
        STATUS,
        {},
        [Change("status (1)", "open", "(computed)")],
        [],
    ),
    "other names": (
        "UPDATE orders SET STATUS = :to WHERE status <> :state",
        f"SELECT status AS state FROM orders {ONE}",
        {"to": "paid", "state": "held"},
        [Change("state", "open", "paid")],
        [],
    ),
    "omitted columns": (
        f"UPDATE orders SET status = :status, customer = 2, placed = current_date {ONE}",
        f"SELECT id, upper(status) AS status FROM orders {ONE}",
        {"status": "paid"},
        [],
        ['Sets status in orders to "paid"', "Sets customer in orders to 2", "Sets placed in orders to (computed)"],
    ),
    "another table's column": (
        f"UPDATE orders SET tenant = :tenant {ONE}",
        f"SELECT o.id, c.tenant {JOINED}",
        {"tenant": "other"},
        [],
        ['Sets tenant in orders to "other"'],
    ),
    "a removal": (
        f"DELETE FROM orders {ONE} AND status <> :status",
        f"SELECT c.name, o.status {JOINED}",
        {"status": "paid"},
        [Change("status (Kim)", "open", None)],
        [],
    ),
    "other tables": (
        ["DELETE FROM orders WHERE customer = 1", "INSERT INTO secrets VALUES (:name)"],
        f"SELECT name, (SELECT count(*) FROM orders) AS orders FROM customers {ONE}",
        {"name": "Max"},
        [],
        ["Deletes rows from orders", "Adds rows to secrets"],
    ),
    "two updates": (
        ["UPDATE orders SET status = 'held' WHERE id = 1", "UPDATE orders SET status = 'sent' WHERE id = 2"],
        "SELECT id, status FROM orders WHERE id < 3 ORDER BY id",
        {},
        [Change("status (1)", "open", "(computed)"), Change("status (2)", "paid", "(computed)")],
        [],
    ),
}


@pytest.mark.parametrize("any_store", ["sqlite", "postgresql", "mysql"], indirect=True)
async def test_the_card_follows_the_statement(shop):
    for case, (sql, preview, arguments, changes, effects) in CARDS.items():
        shown = await card(shop, sql, preview, arguments)
        assert (list(shown.changes), list(shown.effects)) == (changes, effects), case


async def test_a_star_has_real_columns_and_only_a_counter_is_hidden(sqlite_shop):
    sqlite_shop.execute("CREATE TABLE apps (price, new_price, version)", "INSERT INTO apps VALUES (5, 6, 1)")
    shown = await card(sqlite_shop, "UPDATE apps SET new_price = 7.5, version = version + 1", "SELECT * FROM apps", {})
    assert (list(shown.changes), list(shown.effects)) == ([Change("new_price (5)", 6, 7.5)], [])
    shown = await card(sqlite_shop, "UPDATE apps SET version = :v", "SELECT version FROM apps", {"v": 9})
    assert list(shown.changes) == [Change("version", 1, 9)]


async def test_a_binary_key_can_be_shown(sqlite_shop):
    shown = await card(
        sqlite_shop, "UPDATE orders SET status = 'x'", "SELECT x'ff00' AS id, status FROM orders LIMIT 1", {}
    )
    assert [(each.before, each.after) for each in shown.changes] == [("open", "x")]


async def test_an_upsert_promises_no_value(sqlite_shop):
    sql = "INSERT INTO orders (id, status) VALUES (1, :status) ON CONFLICT (id) DO UPDATE SET status = :status"
    shown = await card(sqlite_shop, f"{sql}, total = 0", STATUS, {"status": "paid"})
    assert list(shown.changes) == [Change("status (1)", "open", '(computed from status = "paid")')]
    assert list(shown.effects) == ["Adds or changes rows in orders", "May set total in orders to (computed)"]


async def test_the_summary_takes_an_argument_before_a_column(sqlite_shop):
    shown = await card(
        sqlite_shop, "UPDATE orders SET status = :status", STATUS, {"status": "paid"}, summary="{id} to {status}"
    )
    assert shown.summary == "1 to paid"


async def test_columns_of_one_name_are_refused(sqlite_shop):
    with pytest.raises(Refused, match="cannot be shown"):
        await card(sqlite_shop, "UPDATE orders SET tenant = 'x'", f"SELECT o.tenant, c.tenant {JOINED}", {})


async def test_more_rows_than_were_shown_roll_back(shop):
    wide = "WHERE tenant = :identity_tenant"
    statements = [f"UPDATE orders SET status = 'sent' {wide}", f"DELETE FROM orders {wide}"]
    statements += {
        "sqlite": [f"WITH x AS (SELECT 1) DELETE FROM orders {wide} RETURNING printf('%99d', id)"],
        "postgresql": [f"DELETE FROM orders {wide} RETURNING id"],
        "mysql": ["DELETE o FROM customers c JOIN orders o ON c.id = o.customer WHERE c.id = 1"],
    }[shop.kind]
    for sql in statements:
        tool, ctx = await prepared(toolset := declared(shop, sql, STATUS, {}, {"max_bytes": 50}))
        with pytest.raises(Refused, match="more records than were shown"):
            await tool.call(ctx, {})
        await toolset.close()
        assert shop.statuses() == ["open", "paid", "open"], sql


@pytest.mark.parametrize(
    ("kind", "sql"),
    [
        ("postgresql", "WITH gone AS (DELETE FROM orders RETURNING id) SELECT count(*) FROM gone"),
        ("mysql", "UPDATE orders o JOIN customers c ON c.id = o.customer SET o.status = 'x', c.name = 'y'"),
        ("mysql", "UPDATE customers c JOIN orders o ON c.id = o.customer SET status = 'x'"),
    ],
)
def test_rows_that_cannot_be_counted_are_refused_at_the_start(kind, sql):
    with pytest.raises(ConfigError, match=r"SQL: it (changes orders .* a statement of its own|sets status in a join)"):
        SQL(f"{kind}://app@db.invalid/shop", writes={"it": {"description": "Do it.", "sql": sql, "preview": STATUS}})
