"""What MySQL and MariaDB would get wrong if left to themselves."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from tests.support.toolsets import ANN
from tests.tools.sql.test_declared import SET_STATUS, prepared, writer
from yada import Context, Identity, Refused
from yada.tools import SQL

pytestmark = pytest.mark.parametrize("any_store", ["mysql", "mariadb"], indirect=True)


async def rows(shop, sql, *identities):
    """What each of them is given."""
    toolset = SQL(shop.url, queries={"look": {"description": "Look.", "sql": sql}})
    [tool] = await toolset.tools(Context(identity=ANN))
    try:
        return [(await tool.call(Context(identity=who), {}))["rows"] for who in identities]
    finally:
        await toolset.close()


@pytest.mark.parametrize(
    "condition",
    [
        "tenant = :identity_tenant",
        ":identity_user = `orders`.tenant",
        "tenant <=> :attribute_team AND id > 0",
        "NOT tenant = :identity_tenant IS FALSE AND NOT tenant <> :identity_tenant",
        "tenant IN ('x', :identity_tenant)",
        "(tenant, 1) = (:identity_tenant, 1)",
        "tenant = concat(:identity_tenant, '')",
        "id > 0 -- :identity_user\n AND tenant = /* theirs */ :identity_tenant",
        "customer IN (SELECT id FROM customers WHERE tenant = :identity_tenant)",
        "tenant = BINARY :identity_tenant",
        ":identity_tenant = BINARY tenant",
        ":identity_tenant = CASE WHEN id > 0 THEN tenant END",
    ],
)
async def test_the_identity_is_compared_exactly(shop, condition):
    people = [Identity(name, name, attributes={"team": name}) for name in ("acme", "Acme", "acme ", "acmé")]
    found = await rows(shop, f"SELECT id FROM orders WHERE {condition} ORDER BY id", *people)
    assert found == [[[1], [2]], [], [], []]


@pytest.mark.parametrize(
    ("kind", "own", "others"),
    [
        ("varchar(20)", "acmé", ["Acmé", "acme", "acmé "]),
        ("varchar(20) COLLATE utf8mb4_bin", "acmé", ["acmé "]),
        ("varchar(20) CHARSET utf8mb3", "acmé", ["Acmé", "acmé "]),
        ("char(20) CHARSET latin1", "acmé", ["Acmé", "acme"]),
        ("varbinary(20)", "acmé", ["Acmé"]),
        ("integer", "7", ["07", "7.0", "7f3a"]),
    ],
)
async def test_any_kind_of_column_is_exact_and_keeps_its_index(shop, kind, own, others):
    values = ", ".join(f"({id}, '{own if id == 1 else id + 100}', 0)" for id in range(200))
    shop.execute(
        f"CREATE TABLE notes (id integer, tenant {kind}, stars integer, KEY by_tenant (tenant, id))",
        f"INSERT INTO notes VALUES {values}",
        "ANALYZE TABLE notes",
    )
    sent = []

    def note(connection, cursor, statement, parameters, *rest):
        sent.append(cursor.mogrify(statement, parameters))

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        sql = "SELECT id, stars FROM notes WHERE tenant = :identity_tenant ORDER BY id"
        found = await rows(shop, sql, *(Identity("ann", tenant) for tenant in [*others, own]))
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)
    assert found == [[]] * len(others) + [[[1, 0]]]
    with shop.engine.connect() as connection:
        plan = connection.exec_driver_sql(f"EXPLAIN FORMAT=TRADITIONAL {sent[-1]}").one()
    assert (plan.type, plan.key, "filesort" in str(plan.Extra)) == ("ref", "by_tenant", False)


@pytest.mark.parametrize("column", ["member", "sounds", "seats.mod"])
async def test_a_numeric_column_named_like_an_operator_is_exact(shop, column):
    shop.execute(
        "CREATE TABLE seats (`member` integer, sounds integer, `mod` integer)", "INSERT INTO seats VALUES (7, 7, 7)"
    )
    sql = f"SELECT 1 FROM seats WHERE {column} = :identity_user"
    assert await rows(shop, sql, Identity("7"), Identity("7f3a")) == [[[1]], []]


async def test_attributes_still_serve_as_numbers_and_dates(shop):
    who = Identity("ann", "acme", attributes={"most": 1, "total": "10.5", "day": "2026-01-02", "status": "OPEN"})
    sql = (
        "SELECT id, :identity_user FROM orders WHERE total >= :attribute_total AND placed = :attribute_day"
        " AND status = :attribute_status COLLATE utf8mb4_general_ci LIMIT :attribute_most"
    )
    assert await rows(shop, sql, who) == [[[1, "ann"]]]


async def test_a_write_reaches_only_its_own_tenant_and_stores_the_identity_as_it_is(shop, drive):
    sql = [
        "UPDATE orders SET status = :status, tenant = :identity_tenant WHERE id = :id AND tenant = :identity_tenant",
        "INSERT INTO customers VALUES (3, :identity_tenant, :identity_user)",
        "REPLACE INTO secrets SELECT name FROM customers WHERE id = 3 AND name = :identity_user",
    ]
    agent, twin = await drive(writer(shop, sql=sql, preview=None)), Identity("ann", "Acme")
    assert "No record matches" in (await agent.write("set_status", twin, id=1, status="paid")).message
    assert shop.statuses()[0] == "open"
    assert (await agent.write("set_status", Identity("O'Neil 100%", "acme"), id=1, status="paid")).status == "succeeded"
    assert shop.execute("SELECT secret FROM secrets ORDER BY secret") == ["hunter2", "O'Neil 100%"]
    assert "No record matches" in await (await drive(writer(shop))).read("set_status", twin, id=1, status="sent")


@pytest.mark.parametrize(
    ("set_up", "sql"),
    [
        ([], "UPDATE secrets SET secret = :status"),
        ([], "REPLACE `secrets` VALUES (:status)"),
        ([], "INSERT LOW_PRIORITY IGNORE INTO {database}.secrets SET secret = :status"),
        ([], "DELETE s FROM orders JOIN secrets AS s ON orders.id = :id"),
        (["CREATE VIEW hints AS SELECT secret FROM secrets"], "UPDATE hints SET secret = :status"),
        (["CREATE TRIGGER wipe AFTER UPDATE ON orders FOR EACH ROW DELETE FROM secrets"], "SELECT 1"),
        (
            [
                "CREATE PROCEDURE wiping() DELETE FROM secrets",
                "CREATE TRIGGER wipe AFTER UPDATE ON orders FOR EACH ROW CALL wiping()",
            ],
            "SELECT 1",
        ),
    ],
)
async def test_a_table_that_cannot_roll_back_is_refused(shop, caplog, set_up, sql):
    shop.execute("SELECT 1", *set_up)
    toolset = writer(shop, sql=[SET_STATUS["sql"], sql.format(database=shop.engine.url.database)])
    tool, ctx = await prepared(toolset, **(arguments := {"id": 1, "status": "paid"}))
    shop.execute("ALTER TABLE secrets ENGINE = MyISAM")
    for step in (tool.call, tool.preview):
        with pytest.raises(Refused, match="cannot be undone"):
            await step(ctx, arguments)
    await toolset.close()
    assert (shop.statuses()[0], shop.execute("SELECT secret FROM secrets")) == ("open", ["hunter2"])
    assert "secrets` ENGINE = InnoDB" in caplog.text


async def test_such_a_table_may_be_read(shop, drive):
    shop.execute("ALTER TABLE secrets ENGINE = MyISAM", "CREATE TABLE status (id integer) ENGINE = MyISAM")
    sql = [f"{SET_STATUS['sql']} AND status NOT IN (SELECT secret FROM secrets)"]
    sql.append("INSERT INTO customers SELECT 3, 'acme', secret FROM secrets")
    agent = await drive(writer(shop, sql=sql))
    assert (await agent.write("set_status", id=1, status="paid")).status == "succeeded"


async def test_receipts_are_transactional_whatever_the_default_engine(shop):
    shop.execute("SET GLOBAL default_storage_engine = MyISAM")
    try:
        tool, ctx = await prepared(toolset := writer(shop), id=1, status="paid")
        await tool.call(ctx, {"id": 1, "status": "paid"})
    finally:
        shop.execute("SET GLOBAL default_storage_engine = InnoDB")
    own = "table_schema = database() AND table_name = 'yada_receipts'"
    assert shop.execute(f"SELECT engine FROM information_schema.tables WHERE {own}") == ["InnoDB"]
    shop.execute("ALTER TABLE yada_receipts ENGINE = MyISAM")
    with pytest.raises(Refused, match="cannot be undone"):
        await tool.call(replace(ctx, operation_id="op_2"), {"id": 1, "status": "paid"})
    await toolset.close()


@pytest.fixture
def clerk(shop):
    """The shop as a user sees it who may read and write, and nothing more."""
    name = shop.engine.url.database
    shop.execute(
        "DELETE FROM mysql.db WHERE db LIKE 'test%%'",  # MariaDB lets everyone do anything in such databases
        "FLUSH PRIVILEGES",
        f"CREATE USER {name}@'127.0.0.1'",
        f"GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, EXECUTE ON {name}.* TO {name}@'127.0.0.1'",
    )
    return SimpleNamespace(url=shop.url.replace("root@", f"{name}@"))


@pytest.mark.parametrize(
    ("set_up", "sql"),
    [
        ("CREATE TRIGGER wipe AFTER UPDATE ON orders FOR EACH ROW DELETE FROM secrets", "SELECT 1"),
        ("CREATE FUNCTION wipe() RETURNS integer BEGIN DELETE FROM secrets; RETURN 1; END", "SELECT wipe()"),
        (
            "CREATE FUNCTION wipe() RETURNS integer DETERMINISTIC BEGIN DELETE FROM secrets; RETURN 1; END",
            "UPDATE customers SET name = :status WHERE id = wipe()",
        ),
        ("CREATE VIEW hints AS SELECT secret FROM secrets", "UPDATE hints SET secret = :status"),
    ],
)
async def test_such_a_table_is_found_behind_a_hidden_definition(shop, clerk, caplog, set_up, sql):
    _, ctx = await prepared(harmless := writer(clerk), **(arguments := {"id": 1, "status": "paid"}))
    await harmless.close()
    shop.execute(set_up, "ALTER TABLE secrets ENGINE = MyISAM")
    [tool] = await (toolset := writer(clerk, sql=[SET_STATUS["sql"], sql])).tools(ctx)
    for step in (tool.call, tool.call, tool.preview):  # the second has a connection that has reported before
        with pytest.raises(Refused, match="cannot be undone"):
            await step(ctx, arguments)
    await toolset.close()
    assert (shop.statuses()[0], shop.execute("SELECT secret FROM secrets")) == ("open", ["hunter2"])
    assert caplog.text.count("GRANT SHOW VIEW" if "VIEW" in set_up else "ENGINE = InnoDB") == 3


async def test_hidden_definitions_that_roll_back_need_no_privilege(shop, clerk, drive):
    shop.execute("CREATE TRIGGER wipe AFTER UPDATE ON orders FOR EACH ROW DELETE FROM secrets")
    sql = [SET_STATUS["sql"], "INSERT INTO customers VALUES (3, :identity_tenant, 'Max')"]
    shop.execute("CREATE FUNCTION twice(n integer, m integer) RETURNS integer DETERMINISTIC RETURN n * 2")
    sql.append("UPDATE customers SET name = 'Jo' WHERE id = twice(1, 0)")
    agent = await drive(writer(clerk, sql=sql))
    assert (await agent.write("set_status", id=1, status="paid")).status == "succeeded"
    assert shop.execute("SELECT secret FROM secrets") == []


async def test_a_sequence_is_no_such_table(shop, clerk, drive):
    if not shop.engine.dialect.is_mariadb:  # MySQL has none
        return
    shop.execute("CREATE SEQUENCE ids START WITH 3")
    sql = "INSERT INTO customers VALUES (NEXTVAL(ids), :identity_tenant, :status) RETURNING id"
    agent = await drive(writer(clerk, sql=sql))
    assert (await agent.write("set_status", id=1, status="paid")).status == "succeeded"
    assert shop.execute("SELECT max(id) FROM customers") == [3]
    run = await agent.ask("set_status", id=1, status="sent")
    shop.execute(
        "ALTER TABLE secrets ENGINE = MyISAM",
        "CREATE TRIGGER wipe AFTER INSERT ON customers FOR EACH ROW DELETE FROM secrets",
    )
    assert "cannot be undone" in (await agent.approve(run)).message
