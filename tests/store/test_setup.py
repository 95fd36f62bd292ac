"""URLs, server settings and migrations."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from typer.testing import CliRunner

from tests.store.steps import SERVERS, only, sql, submit
from tests.support import eventually
from tests.support.databases import engine_for
from yada.cli import app
from yada.core.errors import ConfigError, Unavailable
from yada.store import migrate
from yada.store.dialects import dialect_for
from yada.store.schema import metadata


def differences(url):
    with engine_for(url).connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": migrate.VERSION_TABLE})
        return compare_metadata(context, metadata)


@only("postgresql")
@pytest.mark.parametrize(
    ("scheme", "query"),
    [
        ("postgres", "sslmode=prefer&channel_binding=prefer&connect_timeout=20"),
        ("postgresql+asyncpg", "schema=public&pgbouncer=true&connection_limit=1&supa=base-pooler.x"),
    ],
)
async def test_postgresql_urls_as_hosts_print_them(open_store, store, scheme, query):
    await submit(await open_store(f" {store.replace('postgresql', scheme)}?{query}\n"))


@only("postgresql")
@pytest.mark.parametrize("query", ["schema=agent", "options=-csearch_path%3Dagent"])
async def test_a_schema_of_its_own(open_store, store, query):
    with pytest.raises(ConfigError, match="no schema"):
        await open_store(f"{store}?{query}")
    sql(store, "CREATE SCHEMA agent")
    await submit(await open_store(f"{store}?{query}"))
    assert sql(store, "SELECT count(*) FROM agent.yada_runs") == [(1,)]


@only("mysql")
@pytest.mark.parametrize(
    ("query", "encrypted"),
    [
        ("reconnect=true", True),
        ("ssl-mode=REQUIRED", True),
        ("ssl-mode=VERIFY_CA&ssl-ca={ca}", True),
        ("ssl_ca={ca}&charset=utf8mb4", True),
        ("useSSL=false", False),
    ],
)
async def test_mysql_urls_as_hosts_print_them(open_store, store, database_server, query, encrypted):
    node = await open_store(f"{store}?{query.format(ca=database_server('mysql').folder / 'data/ca.pem')}")
    status = await node.read(lambda connection: connection.exec_driver_sql("SHOW STATUS LIKE 'Ssl_cipher'").one())
    assert bool(status[1]) == encrypted


@only("mysql")
@pytest.mark.parametrize(
    "query",
    [
        'ssl={"rejectUnauthorized":true}',
        "sslaccept=strict",
        "ssl_verify_cert=true",
        "ssl-mode=VERIFY_IDENTITY&ssl-ca=CA",
    ],
)
async def test_a_certificate_that_cannot_be_verified_is_refused(open_store, store, database_server, query):
    with pytest.raises(ConfigError, match="CERTIFICATE_VERIFY_FAILED"):
        await open_store(f"{store}?{query.replace('=CA', '=' + str(database_server('mysql').folder / 'data/ca.pem'))}")


@only("postgresql", "mariadb")
async def test_required_tls_is_never_dropped(open_store, store):
    with pytest.raises(ConfigError, match="SSL"):
        await open_store(f"{store}?sslmode=require")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("yada.db", "must be a URL"),
        (None, "must be a URL"),
        ("oracle://ann:secret@127.0.0.1/app", "must be a URL"),
        ("postgres://ann:top@secret@127.0.0.1/app", "%40"),
        ("postgres://ann:top@127.0.0.1/secret@127.0.0.1/app", "%40"),
        ("postgres://ann:top@secret?x@127.0.0.1/app", "%40"),
        ("postgres://127.0.0.1:5432/app?user=ann@server&password=secret", "%40"),
        ("postgres://ann:secret@127.0.0.1/app?sslmod=require", "'sslmod'"),
        ("postgres://ann:secret@/app?host=a,b&port=1,2,3", "do not pair up"),
        ("postgres://ann:secret@127.0.0.1/app?service=misspelt", "service that cannot be read"),
        ("mysql://ann:secret@127.0.0.1/app?sslmod=require", "'sslmod'"),
        ("mysql://ann:secret@127.0.0.1/app?ssl-mode=yes-please", "TLS mode"),
        ("mysql://ann:secret@127.0.0.1/app?ssl-ca=missing.pem", "cannot be used"),
        ("mysql://ann:secret@127.0.0.1", "names no database"),
        ("sqlite://", "in-memory"),
        ("sqlite:///file:yada.db?uri=true", "plain path"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, message):
    with pytest.raises(ConfigError, match=message) as raised:
        dialect_for(url, 15)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(("extra", "driver"), [("postgres", "psycopg"), ("mysql", "pymysql")])
def test_a_missing_driver_names_its_extra(monkeypatch, extra, driver):
    monkeypatch.setitem(sys.modules, driver, None)
    monkeypatch.delitem(sys.modules, f"yada.store.dialects.{extra}", raising=False)
    with pytest.raises(ConfigError, match=rf"yada-harness\[{extra}\]"):
        dialect_for(f"{extra}://ann@127.0.0.1/app", 15)


@only(*SERVERS)
async def test_a_wrong_password_or_database_is_refused_without_retries(open_store, store, monkeypatch):
    monkeypatch.setattr(migrate, "START_SECONDS", 3600)
    url, user, password = sa.make_url(store), "with_password", "pä@ss/wörd"
    if store.startswith("mysql"):
        sql(store, f"CREATE USER {user}@'127.0.0.1' IDENTIFIED BY '{password}'")
        sql(store, f"GRANT ALL ON {url.database}.* TO {user}@'127.0.0.1'")
    else:
        sql(store, f"CREATE USER {user} PASSWORD '{password}'; GRANT ALL ON SCHEMA public TO {user}")
    await submit(await open_store(url.set(username=user, password=password).render_as_string(False)))
    with pytest.raises(ConfigError, match=r"authentication failed|Access denied") as raised:
        await open_store(url.set(username=user, password="secret").render_as_string(False))
    assert "secret" not in str(raised.value)
    with pytest.raises(ConfigError, match="misspelt"):
        await open_store(url.set(database="misspelt").render_as_string(False))


@only("sqlite")
@pytest.mark.parametrize("scheme", ["postgres", "mysql"])
async def test_a_server_that_is_down_is_reported(open_store, monkeypatch, scheme):
    monkeypatch.setattr(migrate, "START_SECONDS", 0.05)
    with socket.socket() as closed:  # bound but not listening
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(Unavailable, match="refused"):
            await open_store(f"{scheme}://ann@127.0.0.1:{closed.getsockname()[1]}/app")


@only("sqlite")
async def test_a_file_that_is_no_database_is_left_alone(open_store, tmp_path):
    (tmp_path / "yada.db").write_text("notes\n" * 100)
    with pytest.raises(ConfigError, match="not a database"):
        await open_store()
    assert (tmp_path / "yada.db").read_text() == "notes\n" * 100


@only("mysql", "mariadb")
async def test_a_server_that_may_lose_commits_is_refused(open_store, store):
    sql(store, "SET GLOBAL innodb_flush_log_at_trx_commit = 2")
    try:
        with pytest.raises(ConfigError, match="innodb_flush_log_at_trx_commit=2"):
            await open_store()
        await open_store(f"{store}?durability=unchecked")
    finally:
        sql(store, "SET GLOBAL innodb_flush_log_at_trx_commit = 1")


@only("postgresql")
async def test_postgresql_without_fsync_is_refused(open_store, store, database_server):
    async def set_fsync(value):
        for statement in (f"ALTER SYSTEM SET fsync = {value}", "SELECT pg_reload_conf()"):
            database_server("postgresql").execute(statement)
        await eventually(lambda: sql(store, "SHOW fsync") == [(value,)])

    try:
        await set_fsync("off")
        with pytest.raises(ConfigError, match="fsync=off"):
            await open_store()
    finally:
        await set_fsync("on")


@only("postgresql")
@pytest.mark.parametrize(("default", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
async def test_commits_are_synchronous_whatever_the_default(open_store, store, default, used):
    sql(store, f"ALTER DATABASE {sa.make_url(store).database} SET synchronous_commit = {default}")
    node = await open_store()
    assert await node.write(lambda connection: connection.exec_driver_sql("SHOW synchronous_commit").scalar()) == used


@only("sqlite", *SERVERS)
async def test_a_migration_that_died_half_way_is_finished_by_the_next(open_store, store):
    created = []

    def die(connection, cursor, statement, *rest):
        created.extend([statement] * ("CREATE" in statement))
        if len(created) == 4:
            connection.invalidate()
            raise RuntimeError("killed")

    sa.event.listen(sa.Engine, "after_cursor_execute", die)
    try:
        with pytest.raises(RuntimeError, match="killed"):
            await open_store()
    finally:
        sa.event.remove(sa.Engine, "after_cursor_execute", die)
    await submit(await open_store())
    assert differences(store) == []


@only("sqlite")
def test_processes_that_start_together_migrate_once(store):
    command = [sys.executable, "-m", "yada", "migrate", "--store", store]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(sql(store, "SELECT * FROM yada_version")) == 1


@only("sqlite")
def test_the_command_checks_and_migrates_an_applications_store(store, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    file = Path(tmp_path, "migrated_app.py")
    file.write_text(f"from yada import Runtime\nruntime = Runtime([], store={store!r}, migrate=False)")

    def run(*options):
        result = CliRunner().invoke(app, ["migrate", str(file), *options])
        return str(result.exception or result.output)

    assert "Run `yada migrate`" in run("--check")
    assert sql(store, "SELECT name FROM sqlite_master") == []
    assert "Migrated" in run()
    assert "up to date" in run("--check")
    sql(store, "UPDATE yada_version SET version_num = '9999'")
    assert "Upgrade Yada" in run()
