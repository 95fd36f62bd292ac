"""Everyday statements give, through Yada, what the database gives when they are run as written."""

import re
import uuid

import pytest
import sqlalchemy as sa

from yada import Context, Identity
from yada.tools import SQL

TENANTS = {
    "varchar(36)": ("acme", "globex"),
    "integer": ("7", "8"),
    "uuid": ("0b9f6c1e-52aa-4e0c-9d3b-7a1c2e4f6a80", "1c8e5b2d-63bb-4f1d-8e4c-6b2d3f5a7b91"),
}
ARGUMENTS = {"id": 1, "n": 2, "skip": 1, "ids": [1, 3], "none": [], "word": "open", "title": "New"}
TYPES = {int: "integer", str: "string", list: {"type": "array"}}
MINE = "tenant = :identity_tenant"
COMMON = [
    f"SELECT id FROM tasks WHERE {MINE} AND id NOT IN (:ids)",
    f"SELECT id FROM tasks WHERE {MINE} AND status IN :none",
    f"SELECT id FROM tasks WHERE {MINE} AND status NOT IN :none ORDER BY id",
    f"SELECT id FROM tasks WHERE {MINE} ORDER BY id LIMIT :n OFFSET :skip",
    f"SELECT id FROM tasks WHERE {MINE} AND (points, id) > (:n, :id) ORDER BY points, id LIMIT 20",
    f"SELECT count(*), sum(CASE WHEN owner = :identity_user THEN 1 ELSE 0 END) FROM tasks WHERE {MINE}",
    f"SELECT id, owner = :identity_user AS is_mine FROM tasks WHERE {MINE} ORDER BY owner = :identity_user DESC, id",
    f"SELECT id FROM tasks WHERE {MINE} AND (owner = :identity_user OR owner IS NULL) AND id IN :ids ORDER BY id",
    f"SELECT id FROM tasks WHERE {MINE} AND :identity_user IN (owner, title) ORDER BY id",
    f"SELECT id FROM tasks WHERE {MINE} AND (:attribute_role = 'admin' OR owner = :identity_user) ORDER BY id",
    f"SELECT id FROM tasks WHERE {MINE} AND :attribute_role IN ('admin', 'boss') AND points <= :attribute_most",
    f"SELECT id FROM tasks WHERE {MINE} AND lower(owner) = lower(:identity_user) AND status != 'done' ORDER BY id",
    f"SELECT id FROM tasks WHERE {MINE} AND coalesce(owner, '') <> :identity_user ORDER BY id",
    f"SELECT id FROM tasks -- the user's own\nWHERE {MINE} -- always\n  AND status = :word\nORDER BY id;",
    f"SELECT status, count(*) FROM tasks WHERE {MINE} GROUP BY status HAVING count(*) >= :id ORDER BY 1",
    f"SELECT id, row_number() OVER (PARTITION BY status ORDER BY id), count(*) OVER () FROM tasks WHERE {MINE}",
    "SELECT p.name, count(t.id) FROM projects p LEFT JOIN tasks t ON t.project = p.id AND t.tenant = p.tenant"
    " WHERE p.tenant = :identity_tenant GROUP BY p.name ORDER BY p.name",
    "SELECT t.id FROM tasks t JOIN projects p ON (p.tenant, p.id) = (t.tenant, t.project)"
    " WHERE t.tenant = :identity_tenant ORDER BY t.id",
    f"SELECT name FROM projects p WHERE {MINE} AND NOT EXISTS"
    " (SELECT 1 FROM tasks t WHERE t.project = p.id AND t.tenant = p.tenant)",
    f"WITH mine AS (SELECT * FROM tasks WHERE {MINE}), totals AS (SELECT project, sum(points) AS s FROM mine"
    " GROUP BY project) SELECT name, s FROM projects JOIN totals ON project = id",
    f"WITH RECURSIVE tree AS (SELECT id, tenant FROM tasks WHERE id = :id AND {MINE} UNION ALL SELECT t.id, t.tenant"
    " FROM tasks t JOIN tree ON t.parent = tree.id AND t.tenant = tree.tenant) SELECT id FROM tree ORDER BY id",
    f"SELECT title FROM tasks WHERE {MINE} UNION ALL SELECT name FROM projects WHERE {MINE} ORDER BY 1",
    "SELECT id FROM tasks WHERE tenant = (SELECT tenant FROM tasks WHERE owner = :identity_user LIMIT 1) ORDER BY id",
    f"UPDATE tasks SET owner = :identity_user, points = points + :n WHERE id = :id AND {MINE}",
    f"UPDATE tasks SET owner = CASE WHEN :word = 'open' THEN :identity_user ELSE owner END WHERE {MINE}",
    f"DELETE FROM tasks WHERE project IN (SELECT id FROM projects WHERE {MINE}) AND id IN :ids",
    "INSERT INTO tasks (id, tenant, title, owner) VALUES (8, :identity_tenant, :title, :identity_user),"
    " (9, :identity_tenant, 'Replace it', NULL)",
    f"INSERT INTO tasks (id, tenant, owner) SELECT id + 10, tenant, :identity_user FROM tasks WHERE {MINE}",
    "INSERT INTO projects (id, tenant, name) SELECT coalesce(max(id), 0) + 1, :identity_tenant, :title FROM projects",
    "INSERT INTO projects VALUES (9, (SELECT tenant FROM tasks WHERE owner = :identity_user LIMIT 1), :title)",
]
STANDARD = [
    f"SELECT id FROM tasks WHERE {MINE} AND title LIKE '%' || :title || '%'",
    f"SELECT count(*) FILTER (WHERE owner = :identity_user) FROM tasks WHERE {MINE}",
    f"SELECT id, data->>'by' FROM tasks WHERE {MINE} AND data->>'by' = :identity_user",
    f"UPDATE tasks SET title = 'Closed by ' || :identity_user WHERE id = :id AND {MINE} RETURNING id, title",
    f"DELETE FROM tasks WHERE {MINE} AND status = :word RETURNING id",
    "UPDATE tasks SET title = p.name FROM projects p WHERE p.id = tasks.project AND p.tenant = tasks.tenant"
    " AND tasks.tenant = :identity_tenant",
    "INSERT INTO prefs (tenant, login, theme) VALUES (:identity_tenant, :identity_user, :word) ON CONFLICT"
    " (tenant, login) DO UPDATE SET theme = excluded.theme WHERE prefs.tenant = excluded.tenant RETURNING theme",
    "INSERT INTO projects VALUES (:id, :identity_tenant, :title) ON CONFLICT (id) DO UPDATE SET name = :title"
    " WHERE projects.tenant = :identity_tenant",
    "INSERT INTO prefs VALUES (:identity_tenant, lower(:identity_user), :word), (:identity_tenant, 'cy', :word)"
    " ON CONFLICT DO NOTHING",
]
OWN = {
    "sqlite": [
        *STANDARD,
        f"SELECT id FROM tasks WHERE {MINE} AND date('now', '-' || :n || ' days') > '2020' AND title GLOB 'N*'",
        "SELECT t.id FROM tasks t, json_each(t.data, '$.team') j WHERE j.value = :identity_user",
        "SELECT id FROM tasks WHERE json_extract(data, '$.by') = :identity_user",
        f"UPDATE tasks SET data = json_set(data, '$.seen', :identity_user) WHERE {MINE}",
        f"UPDATE tasks SET data = json_object('by', :identity_user, 'team', json_array(:identity_user)) WHERE {MINE}",
        f"UPDATE tasks SET title = printf('%s by %s', :title, :identity_user) WHERE {MINE}",
        "INSERT OR REPLACE INTO prefs VALUES (:identity_tenant, :identity_user, :word)",
    ],
    "postgresql": [
        *STANDARD,
        f"SELECT DISTINCT ON (status) id::text FROM tasks WHERE {MINE} AND title ILIKE :title ORDER BY status, id",
        f"SELECT id FROM tasks WHERE {MINE} AND now() - interval '1 day' * :n < now() FETCH FIRST 9 ROWS ONLY",
        "SELECT id FROM tasks WHERE tenant::text = :identity_tenant ORDER BY id",
        f"SELECT id FROM tasks WHERE {MINE} AND to_tsvector('english', title) @@ plainto_tsquery(:title)",
        f"SELECT json_agg(json_build_object('id', id, 'mine', owner = :identity_user)) FROM tasks WHERE {MINE}",
        "SELECT id FROM tasks WHERE :identity_user IN (SELECT jsonb_array_elements_text(data->'team'))",
        "SELECT id FROM tasks WHERE data #>> '{team,0}' = :identity_user",
        "SELECT name, t.id FROM projects p, LATERAL (SELECT min(id) AS id FROM tasks WHERE tenant = p.tenant) t"
        " WHERE p.tenant = :identity_tenant ORDER BY 1",
        f"UPDATE tasks SET data = jsonb_set(data, '{{seen}}', to_jsonb(CAST(:identity_user AS text))) WHERE {MINE}",
        f"UPDATE tasks SET data = data || jsonb_build_object('seen', CAST(:identity_user AS text)) WHERE {MINE}",
        f"UPDATE tasks SET owner = :identity_user WHERE id = (SELECT id FROM tasks WHERE {MINE} AND owner IS NULL"
        " LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING id",
        f"WITH gone AS (DELETE FROM tasks WHERE id = :id AND {MINE} RETURNING *)"
        " INSERT INTO projects SELECT id + 10, tenant, title FROM gone",
        "WITH made AS (INSERT INTO projects VALUES (9, :identity_tenant, :title) RETURNING id, tenant)"
        " INSERT INTO tasks (id, tenant, project, owner) SELECT 9, tenant, id, :identity_user FROM made",
        "DELETE FROM tasks t USING projects p WHERE p.id = t.project AND p.tenant = :identity_tenant",
        "INSERT INTO prefs VALUES (:identity_tenant, :identity_user, :word)"
        " ON CONFLICT ON CONSTRAINT prefs_pkey DO UPDATE SET theme = :word",
    ],
    "mysql": [
        f"SELECT id FROM `tasks` WHERE `tasks`.{MINE} AND title LIKE CONCAT('%', :title, '%') LIMIT :skip, :n",
        f"SELECT GROUP_CONCAT(title ORDER BY id SEPARATOR ', '), SUM(owner = :identity_user) FROM tasks WHERE {MINE}",
        f"SELECT IF(owner = :identity_user, 'me', owner), TIME_FORMAT('10:20:30', '%H:%i') FROM tasks WHERE {MINE}",
        f"SELECT id FROM tasks WHERE {MINE} AND NOW() > DATE_SUB(NOW(), INTERVAL :n DAY) ORDER BY FIELD(id, 2, 1, 3)",
        "SELECT id FROM tasks WHERE JSON_UNQUOTE(JSON_EXTRACT(data, '$.by')) = :identity_user",
        f"UPDATE tasks SET data = JSON_SET(data, '$.seen', :identity_user) WHERE {MINE} ORDER BY id LIMIT 1",
        f"UPDATE tasks SET data = JSON_ARRAY_APPEND(data, '$.team', :identity_user) WHERE {MINE}",
        f"UPDATE tasks SET title = CONCAT_WS(' ', title, 'by', :identity_user) WHERE {MINE}",
        "UPDATE tasks t JOIN projects p ON p.id = t.project AND p.tenant = t.tenant SET t.owner = :identity_user"
        " WHERE p.tenant = :identity_tenant",
        "DELETE t FROM tasks t JOIN projects p ON p.id = t.project WHERE p.tenant = :identity_tenant",
        "INSERT INTO prefs (tenant, login, theme) VALUES (:identity_tenant, :identity_user, :word)"
        " ON DUPLICATE KEY UPDATE theme = VALUES(theme)",
        "INSERT IGNORE INTO prefs SET tenant = :identity_tenant, login = 'cy', theme = :word",
    ],
}
# What SQLAlchemy does not take as it is, with an equivalent for these rows.
RESPELLED = {
    "IN (:ids)": "IN :ids",
    "NOT IN :none": "IS NOT NULL",
    "IN :none": "IS NULL",
    ":identity_user::text": "CAST(:identity_user AS text)",
    ":n::int": "CAST(:n AS int)",
}
ONLY = {
    "postgresql": [
        f"SELECT id FROM tasks WHERE {MINE} AND id = ANY(:ids) ORDER BY id",
        "SELECT id + :n::int FROM tasks WHERE owner = :identity_user::text",
        f"SELECT id FROM tasks WHERE {MINE} AND (CAST(:word AS text) IS NULL OR status = :word) ORDER BY id",
        f"UPDATE tasks SET title = format('by %s', :identity_user::text) WHERE {MINE}",
    ],
    "mysql": [
        "SELECT id FROM tasks WHERE data->>'$.by' = :identity_user",
        "INSERT INTO prefs VALUES (:identity_tenant, :identity_user, :word) AS new"
        " ON DUPLICATE KEY UPDATE theme = new.theme",
    ],
    "mariadb": ["INSERT INTO projects VALUES (9, :identity_tenant, :title) RETURNING id, name"],
}


def filling(own, other):
    data = """'{"by": "ann", "team": ["ann", "bo"]}'"""
    return [
        *(f"DELETE FROM {table}" for table in ("projects", "tasks", "prefs")),
        f"INSERT INTO projects VALUES (1, '{own}', 'Site'), (2, '{own}', 'App'), (3, '{other}', 'Theirs')",
        f"INSERT INTO tasks VALUES (1, '{own}', 1, NULL, 'New', 'open', 'ann', 3, {data}),"
        f" (2, '{own}', 1, 1, 'New name', 'done', 'bo', 5, '{{}}'), (3, '{own}', 1, 2, 'Old', 'open', NULL, 1, '{{}}'),"
        f" (4, '{other}', 3, NULL, 'New', 'open', 'cy', 2, '{{}}')",
        f"INSERT INTO prefs VALUES ('{own}', 'ann', 'dark')",
    ]


def contents(connection):
    return [
        sorted(map(str, connection.exec_driver_sql(f"SELECT * FROM {each}"))) for each in ("projects", "tasks", "prefs")
    ]


@pytest.mark.parametrize("kind", TENANTS)
async def test_everyday_statements_keep_their_meaning(shop, kind):
    server = "mariadb" if getattr(shop.engine.dialect, "is_mariadb", False) else shop.kind
    own, other = TENANTS[kind]
    kind = "char(36)" if (server, kind) == ("mysql", "uuid") else kind
    shop.execute(
        f"CREATE TABLE projects (id integer PRIMARY KEY, tenant {kind}, name varchar(40))",
        f"CREATE TABLE tasks (id integer PRIMARY KEY, tenant {kind}, project integer, parent integer, title text,"
        f" status text, owner varchar(40), points integer, data {'jsonb' if server == 'postgresql' else 'json'})",
        f"CREATE TABLE prefs (tenant {kind}, login varchar(40), theme text, PRIMARY KEY (tenant, login))",
        *filling(own, other),
    )
    who = Identity("ann", own, attributes={"role": "admin", "most": 3})
    identity = {"identity_tenant": own, "identity_user": "ann", "attribute_role": "admin", "attribute_most": 3}
    for sql in [*COMMON, *OWN[shop.kind], *ONLY.get(server, [])]:
        arguments = {name: value for name, value in ARGUMENTS.items() if re.search(rf":{name}\b", sql)}
        plain = re.sub("|".join(map(re.escape, RESPELLED)), lambda match: RESPELLED[match[0]], sql)
        clause = sa.text(plain).bindparams(
            *(sa.bindparam(name, expanding=True) for name in re.findall(r"IN :(\w+)", plain))
        )
        with shop.engine.connect() as connection:  # rolled back
            if server == "sqlite":
                connection.exec_driver_sql("BEGIN")
            result = connection.execute(clause, arguments | identity)
            expected = [list(map(str, row)) for row in result] if result.returns_rows else [], contents(connection)

        is_write = re.search(r"\b(INSERT|UPDATE|DELETE)\b", sql)
        parameters = {name: TYPES[type(value)] for name, value in arguments.items()}
        declared = {"it": {"description": "Do it.", "sql": sql, "parameters": parameters}}
        toolset = SQL(shop.url, **{"writes" if is_write else "queries": declared})
        [tool] = await toolset.tools(ctx := Context(identity=who, operation_id=uuid.uuid4().hex))
        try:
            answer = await tool.call(ctx, arguments)
        finally:
            await toolset.close()
        with shop.engine.connect() as connection:
            assert ([list(map(str, row)) for row in answer.get("rows", [])], contents(connection)) == expected, sql
        if is_write:
            shop.execute(*filling(own, other))
