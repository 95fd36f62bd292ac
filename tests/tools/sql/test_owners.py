"""Owners whose names a database takes for one another: by case, or as the same number."""

import asyncio
import threading

import pytest
import sqlalchemy as sa

from tests.support.toolsets import ANN
from tests.tools.sql.test_mysql import rows
from yada import Context, Identity, Refused
from yada.core.errors import ConfigError
from yada.tools import SQL

LOOSE = {"sqlite": "text COLLATE NOCASE", "postgresql": "citext", "mysql": "varchar(20)"}
KINDS = {"text": ("acme", "Acme"), "number": ("7", "07")}
ON_CONFLICT = "INSERT INTO notes VALUES (:identity_tenant, :name, 'new') ON CONFLICT (tenant, name) DO"
UPSERTS = {
    "sqlite": [
        "REPLACE INTO notes VALUES (:identity_tenant, :name, 'new')",
        "INSERT OR REPLACE INTO Notes (body, NAME, tenant) SELECT 'new', :name, :identity_tenant",
        f"{ON_CONFLICT} UPDATE SET body = excluded.body",
    ],
    "postgresql": [
        f"{ON_CONFLICT} UPDATE SET body = excluded.body, tenant = :identity_tenant",
        "INSERT INTO public.Notes AS n (name, tenant) VALUES (:name, :identity_tenant)"
        " ON CONFLICT (tenant, name) DO UPDATE SET body = 'new'",
        "MERGE INTO notes USING (SELECT 1) AS one ON tenant = :identity_tenant AND name = :name"
        " WHEN MATCHED THEN UPDATE SET body = 'new' WHEN NOT MATCHED THEN INSERT VALUES (:identity_tenant, :name)",
    ],
    "mysql": [
        "REPLACE notes VALUES (:identity_tenant, :name, 'new')",
        "REPLACE INTO notes (body, NAME, tenant) SELECT 'new', :name, :identity_tenant",
        "INSERT INTO notes SET tenant = :identity_tenant, name = :name ON DUPLICATE KEY UPDATE body = 'new'",
    ],
}


def notes(shop, kind):
    """Gives the owner of its one row, and a look-alike."""
    own, other = KINDS[kind]
    if shop.kind == "postgresql":
        shop.execute("CREATE EXTENSION citext")
    column = LOOSE[shop.kind] if kind == "text" else "integer"
    shop.execute(
        f"CREATE TABLE notes (tenant {column}, name varchar(20), body varchar(20), UNIQUE (tenant, name))",
        f"INSERT INTO notes VALUES ('{own}', 'a', 'old')",
    )
    return Identity(own, own), Identity(other, other)


async def write(shop, sql, who, **arguments):
    settings = {"description": "Save.", "sql": sql, "parameters": dict.fromkeys(arguments, "string")}
    toolset = SQL(shop.url, writes={"save": settings | {"allow_no_rows": True}})
    [tool] = await toolset.tools(Context(identity=ANN))
    try:
        await tool.call(Context(identity=who, operation_id=f"op_{hash((sql, who, *arguments.values()))}"), arguments)
    finally:
        await toolset.close()


@pytest.mark.parametrize("kind", KINDS)
async def test_every_form_of_equality_is_exact(shop, kind):
    people = notes(shop, kind)
    conditions = [
        "tenant = :identity_tenant",
        "tenant = (:identity_tenant)",
        "(:identity_user) = (notes.tenant)",
        "tenant IN (:identity_tenant)",
        "tenant IN ('0', :identity_tenant, NULL)",
        ":identity_user IN (SELECT tenant FROM notes UNION SELECT tenant AS t FROM notes WHERE name = 'b')",
        ":identity_user = (SELECT tenant FROM notes WHERE name IS NOT NULL LIMIT 1)",
        "NOT tenant <> :identity_tenant",
        "NOT (tenant NOT IN (:identity_tenant))",
        "tenant = :identity_tenant IS NOT FALSE",
        "(name, tenant) = ('a', :identity_tenant)",
        "CAST(tenant AS char(20)) = :identity_tenant",
        "CASE WHEN tenant = :identity_tenant THEN 1 END = 1",
        *{
            "sqlite": [":identity_user IS NULL OR tenant IS :identity_tenant", "tenant == :identity_tenant || ''"],
            "mysql": [
                ":identity_user IN (NULL, tenant)",
                "name = 'a' && tenant = :identity_tenant && 1",
                "tenant = concat(:identity_tenant, '')",
            ],
            "postgresql": [
                "tenant IS NOT DISTINCT FROM :identity_tenant",
                ":identity_tenant = ANY(ARRAY[tenant])",
                "NOT :identity_tenant <> ALL(ARRAY[tenant])",
                f"tenant = CAST(:identity_tenant AS {'citext' if kind == 'text' else 'integer'})",
            ],
        }[shop.kind],
    ]
    for condition in conditions:
        assert await rows(shop, f"SELECT body FROM notes WHERE {condition}", *people) == [[["old"]], []], condition


async def test_an_owners_column_is_joined_exactly(shop):
    own, other = notes(shop, "text")
    shop.execute(f"CREATE TABLE teams (owner {LOOSE[shop.kind]})", "INSERT INTO teams VALUES ('acme'), ('Acme')")
    mine = "FROM teams WHERE owner = :identity_tenant"
    for sql in (
        "SELECT body FROM teams t JOIN notes n ON n.tenant = t.owner WHERE t.owner = :identity_tenant",
        "SELECT body FROM teams, notes WHERE owner = :identity_tenant AND tenant = owner",
        "SELECT body FROM teams a JOIN teams b ON a.owner = b.owner JOIN notes ON tenant = b.owner"
        " WHERE a.owner = :identity_tenant",
        f"SELECT body FROM notes WHERE tenant IN (SELECT owner {mine})",
        f"SELECT body FROM notes WHERE tenant = (SELECT owner {mine})",
        f"SELECT body FROM notes WHERE EXISTS (SELECT 1 {mine} AND owner = notes.tenant)",
        f"SELECT body FROM notes JOIN (SELECT owner AS me {mine}) AS d ON d.me = tenant",
        f"WITH mine AS (SELECT * {mine}) SELECT body FROM notes JOIN mine m ON m.owner = tenant",
    ):
        assert await rows(shop, sql, own, other) == [[["old"]], []], sql


async def test_other_comparisons_keep_their_meaning(shop):
    own, other = notes(shop, "text")
    for condition in (
        "lower(tenant) = lower(:identity_tenant)",
        "name = 'a' AND :identity_tenant <> 'x' AND tenant = 'ACME'",
        {
            "sqlite": "tenant LIKE :identity_tenant COLLATE NOCASE",
            "mysql": "tenant = :identity_tenant COLLATE utf8mb4_general_ci",
            "postgresql": 'tenant ILIKE :identity_tenant COLLATE "default"',
        }[shop.kind],
    ):
        assert await rows(shop, f"SELECT body FROM notes WHERE {condition}", own, other) == [[["old"]]] * 2, condition
    who = Identity("ann", "acme", attributes={"total": 20, "least": "10.6", "is_boss": True, "most": 5})
    sql = (
        "SELECT o.id FROM orders o JOIN customers c ON c.id = o.customer WHERE o.tenant = :identity_tenant"
        " AND total = :attribute_total AND total > :attribute_least AND (:attribute_is_boss OR c.name = 'x')"
        " AND :attribute_is_boss = TRUE LIMIT :attribute_most"
    )
    assert await rows(shop, sql, who) == [[[2]]]


@pytest.mark.parametrize("any_store", ["sqlite", "mysql", "mariadb"], indirect=True)
async def test_a_numeric_attribute_matches_only_its_own_text(shop):
    shop.execute("INSERT INTO secrets VALUES ('7'), ('07'), ('7f3a')")
    people = [Identity("ann", attributes={"team": team}) for team in (7, 0)]
    assert await rows(shop, "SELECT secret FROM secrets WHERE secret = :attribute_team", *people) == [[["7"]], []]


@pytest.mark.parametrize("kind", KINDS)
async def test_an_upsert_never_takes_a_look_alikes_row(shop, kind):
    own, other = notes(shop, kind)
    for sql in UPSERTS[shop.kind]:
        shop.execute("UPDATE notes SET body = 'old'")
        with pytest.raises(Refused):
            await write(shop, sql, other, name="a")
        assert shop.execute("SELECT body FROM notes") == ["old"], sql
        await write(shop, sql, own, name="a")
        assert shop.execute("SELECT body FROM notes") == ["new"], sql


async def test_look_alikes_may_both_write_until_their_keys_meet(shop):
    own, other = notes(shop, "text")
    await write(shop, UPSERTS[shop.kind][0], other, name="b")
    await write(shop, UPSERTS[shop.kind][0], own, name="a")
    assert shop.execute("SELECT tenant FROM notes ORDER BY name") == ["acme", "Acme"]
    ignoring = "INSERT IGNORE notes VALUES (:identity_tenant, :name, '')" if shop.kind == "mysql" else None
    with pytest.raises(Refused, match="unique value"):
        await write(shop, ignoring or f"{ON_CONFLICT} NOTHING", other, name="a")


@pytest.mark.parametrize("any_store", ["sqlite", "mysql", "mariadb"], indirect=True)
@pytest.mark.parametrize("selected", ["*", "tenant, name, body"])
async def test_an_owner_that_is_copied_counts_too(shop, selected):
    _, other = notes(shop, "text")
    shop.execute("CREATE TABLE drafts AS SELECT * FROM notes", "UPDATE drafts SET tenant = 'Acme', body = 'new'")
    with pytest.raises(Refused, match="unique value"):
        await write(shop, f"REPLACE INTO notes SELECT {selected} FROM drafts WHERE tenant = :identity_tenant", other)


async def test_a_key_that_is_looser_than_its_column_counts(shop):
    column, keys = {
        "sqlite": ("text", ["lower(tenant), name", "name, tenant COLLATE NOCASE"]),
        "postgresql": ("varchar(20)", ["lower(tenant), name", "name, left(tenant, 3)"]),
        "mysql": ("varchar(20) COLLATE utf8mb4_bin", ["tenant(3), name(1)", "(replace(tenant, 'E', 'e')), name"]),
    }[shop.kind]
    sql = "INSERT INTO notes VALUES (:identity_tenant, :name, 'new') ON CONFLICT DO NOTHING"
    sql = sql if shop.kind == "postgresql" else UPSERTS[shop.kind][0]
    for key in keys[:1] if getattr(shop.engine.dialect, "is_mariadb", False) else keys:
        shop.execute(
            f"CREATE TABLE notes (tenant {column}, name varchar(20), body varchar(20))",
            f"CREATE UNIQUE INDEX loose ON notes ({key})",
            "INSERT INTO notes VALUES ('acme', 'a', 'old')",
        )
        with pytest.raises(Refused, match="unique value"):
            await write(shop, sql, Identity(key, "acmE"), name="a")
        await write(shop, sql, Identity(key, "acmE"), name="b")
        assert shop.execute("SELECT body FROM notes ORDER BY name") == ["old", "new"], key
        await write(shop, sql, Identity(key, "acme"), name="a")
        shop.execute("DROP TABLE notes")


@pytest.mark.parametrize("any_store", ["mysql", "mariadb"], indirect=True)
async def test_simultaneous_upserts_both_apply(shop):
    own, _ = notes(shop, "text")
    sql = UPSERTS["mysql"][2]
    await write(shop, sql, own, name="a")
    together, held = threading.Barrier(2), set()

    def meet(connection, cursor, statement, *rest):
        """Just before each one's first lock that excludes the other."""
        if "ON DUPLICATE" in statement and not statement.startswith("EXPLAIN") and connection not in held:
            held.add(connection)
            together.wait(60)

    sa.event.listen(sa.Engine, "before_cursor_execute", meet)
    try:
        await asyncio.gather(*(write(shop, sql, own, name=name) for name in "bc"))
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", meet)
    assert shop.execute("SELECT name FROM notes ORDER BY name") == ["a", "b", "c"]


@pytest.mark.parametrize("any_store", ["postgresql", "mariadb"], indirect=True)
async def test_a_uuid_in_capitals_does_not_silently_find_nothing(shop, caplog):
    id = "0b9f6c1e-52aa-4e0c-9d3b-7a1c2e4f6a80"
    shop.execute("CREATE TABLE seats (id uuid, login text)", f"INSERT INTO seats VALUES ('{id}', '{id.upper()}')")
    with pytest.raises(Refused, match="as it is spelled"):
        await rows(shop, "SELECT count(*) FROM seats s WHERE s.id = :identity_user", Identity(id.upper()))
    assert "seats.id (uuid)" in caplog.text
    for condition in ("login = :identity_user", "concat(id, '') = lower(:identity_user)"):
        assert await rows(shop, f"SELECT count(*) FROM seats WHERE {condition}", Identity(id.upper())) == [[[1]]]


async def test_the_identity_is_not_stored_under_another_spelling(shop):
    own, other = notes(shop, "number")
    shop.execute("CREATE TABLE codes (fixed char(9), short varchar(4))")
    cases = [
        ("INSERT INTO notes (name, tenant) VALUES ('b', :identity_tenant)", other),
        ("UPDATE notes SET tenant = :identity_tenant", other),
    ]
    if shop.kind != "sqlite":
        cases += [
            (f"INSERT INTO codes ({each}) VALUES (:identity_user)", Identity("acme ")) for each in ("fixed", "short")
        ]
    for sql, who in cases:
        with pytest.raises(Refused, match="as it is spelled"):
            await write(shop, sql, who)
        await write(shop, sql, own)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT 1 FROM t WHERE a LIKE :identity_user", "Write column = :identity_user"),
        ("SELECT 1 FROM t WHERE a BETWEEN :identity_user AND :identity_user", "could match another owner"),
        ("SELECT 1 FROM t WHERE a = :identity_user + 0", "could match another owner"),
        ("SELECT 1 FROM t WHERE find_in_set(:attribute_team, a)", "could match another owner"),
        ("SELECT CASE a WHEN :attribute_team THEN b END FROM t", "could match another owner"),
        ("SELECT 1 FROM t JOIN (SELECT :identity_user AS me) AS d ON a = me", "could match another owner"),
        ("SELECT a, :identity_user AS me FROM t HAVING a = me", "could match another owner"),
        ("SELECT 1 FROM t WHERE a = ':identity_user'", "in quotes"),
        ("SELECT 1 FROM t JOIN u USING (a) WHERE t.a = :identity_user", "Write ON"),
        ("SELECT 1 FROM t NATURAL JOIN u WHERE a = :identity_user", "Write ON"),
        ("SELECT 1 FROM t WHERE a = :attribute_team < 1", "Add brackets"),
        ("SELECT 1 FROM t WHERE :identity_user IN (SELECT * FROM u)", "Name a column"),
        ("SELECT 1 FROM t WHERE a = = :identity_user", "cannot read"),
    ],
)
@pytest.mark.parametrize("url", ["mysql://app@db.invalid/shop", "postgresql://app@db.invalid/shop"])
def test_a_use_that_cannot_be_exact_is_refused_at_the_start(url, sql, message):
    with pytest.raises(ConfigError, match=f"SQL: look .*{message}"):
        SQL(url, queries={"look": {"description": "Look.", "sql": sql}})


@pytest.mark.parametrize(
    ("kind", "sql"),
    [
        ("mysql", "SELECT 1 FROM t WHERE MATCH(b) AGAINST (:operation_id IN BOOLEAN MODE) AND a = :identity_user"),
        ("mysql", "SELECT CONVERT_TZ(d, 'UTC', :attribute_zone) FROM t WHERE a = UUID_TO_BIN(:identity_user)"),
        (
            "mysql",
            "UPDATE IGNORE t SET a = JSON_OBJECT('by', :identity_user) WHERE replace(a, 'x', '') = :identity_user",
        ),
        ("mysql", "DELETE t FROM t JOIN u USING (id) WHERE data->>'$.a' = :identity_user AND n < :attribute_n * 2"),
        ("postgresql", "UPDATE t SET (a, b) = (:identity_user, 1), c = array_append(c, :identity_user)"),
        ("postgresql", "INSERT INTO t (SELECT :identity_user AS a FROM u WHERE a = :identity_user)"),
        ("postgresql", "INSERT INTO t VALUES (jsonb_build_object('by', :identity_user)) RETURNING :identity_user"),
    ],
)
def test_ordinary_statements_are_admitted(kind, sql):
    SQL(f"{kind}://app@db.invalid/shop", writes={"save": {"description": "Save.", "sql": sql}})
