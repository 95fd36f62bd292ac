"""What a URL's TLS options mean, for the store and for SQL tools, against servers that have a certificate."""

import re
import shutil
import socket
import ssl
from contextlib import ExitStack
from functools import cache

import certifi
import pytest
import sqlalchemy as sa

from tests.store.steps import ANN, sql
from tests.support import databases
from yada import Context, Refused
from yada.core.errors import ConfigError
from yada.database_urls import postgres
from yada.database_urls.tls import is_private
from yada.store.dialects import dialect_for
from yada.store.store import Store
from yada.tools import SQL

CIPHERS = {
    "postgresql": "SELECT cipher FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
    "mysql": "SELECT variable_value FROM performance_schema.session_status WHERE variable_name = 'Ssl_cipher'",
    "mariadb": "SELECT variable_value FROM information_schema.session_status WHERE variable_name = 'Ssl_cipher'",
}
NAMED, MISNAMED = "127.0.0.1", "localhost"  # one server, whose certificate has only the first name
PUBLIC, PUBLIC_MISNAMED = "db.example.com", "other.example.com"  # likewise
UNVERIFIED = "certificate verify failed|does not match host name"


class Certified(databases.Server):
    """Has `own.pem`, which it presents, and `other.pem`. Each is its own authority."""

    def initialise(self):
        super().initialise()
        for name in ("own", "other"):
            files = "-keyout", f"{name}.key", "-out", f"{name}.pem"
            subject = "-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{NAMED},DNS:{PUBLIC}"
            self.prepare(
                databases.program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *files, *subject
            )

    def certificate_options(self):
        return (
            f"--ssl-cert={self.folder}/own.pem",
            f"--ssl-key={self.folder}/own.key",
            f"--ssl-ca={self.folder}/own.pem",
        )


class MySQL(Certified, databases.MySQL):
    def command(self):
        return *super().command(), *self.certificate_options(), "--performance-schema=ON"


class MariaDB(Certified, databases.MariaDB):
    def command(self):
        return *super().command(), *self.certificate_options()


class PostgreSQL(Certified, databases.PostgreSQL):
    def command(self):
        return *super().command(), "-l", "--ssl_cert_file=../own.pem", "--ssl_key_file=../own.key"


@pytest.fixture(scope="module")
def certified():
    """`certified("mysql")` gives that server's folder and the URL of a database on it."""
    with ExitStack() as stack:

        @cache
        def certified(kind):
            server = stack.enter_context({"mysql": MySQL, "mariadb": MariaDB, "postgresql": PostgreSQL}[kind]())
            return server.folder, server.new_database()

        yield certified


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    """Every name is this machine, with no lookup, and libpq has no settings of the developer's."""
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *args, **options: resolve(NAMED, *args, **options))
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("PGHOST", "PGHOSTADDR", "PGSSLMODE", "PGSSLROOTCERT", "PGSERVICE", "PGSERVICEFILE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["store", "tool"])
def outcome(request, caplog):
    """Of connecting: "encrypted", "plain", or what the operator is told."""

    async def of_store(url, kind):
        store = Store(dialect_for(url, 15))
        try:
            await store.open(may_migrate=True)
            return await store.read(lambda connection: connection.exec_driver_sql(CIPHERS[kind]).scalar())
        finally:
            await store.close()

    async def of_tool(url, kind):
        toolset = SQL(url, queries={"cipher": {"description": "Look.", "sql": CIPHERS[kind]}})
        [tool] = await toolset.tools(ctx := Context(identity=ANN))
        try:
            return (await tool.call(ctx, {}))["rows"][0][0]
        finally:
            await toolset.close()

    async def outcome(url, kind):
        try:
            return "encrypted" if await {"store": of_store, "tool": of_tool}[request.param](url, kind) else "plain"
        except (ConfigError, Refused) as error:
            return f"{error} {caplog.text}"

    return outcome


@pytest.mark.parametrize("kind", ["mysql", "mariadb"])
@pytest.mark.parametrize(
    ("host", "query", "expected"),
    [
        (NAMED, "", "^encrypted"),
        (NAMED, "ssl-mode=DISABLED", "^plain"),
        (NAMED, "ssl_disabled=true", "^plain"),
        (NAMED, "ssl_disabled=false", "^encrypted"),
        (NAMED, "requireSSL=false", "^encrypted"),
        (MISNAMED, "ssl-mode=REQUIRED", "^encrypted"),
        (MISNAMED, "ssl-mode=VERIFY_CA&ssl-ca={own}", "^encrypted"),
        (NAMED, "ssl-mode=VERIFY_CA&ssl-ca={other}", UNVERIFIED),
        (NAMED, "ssl-ca={other}", UNVERIFIED),
        (NAMED, "ssl-mode=VERIFY_IDENTITY&ssl-ca={own}", "^encrypted"),
        (NAMED, "ssl_ca={own}&ssl_verify_cert=true&ssl_verify_identity=true", "^encrypted"),
        (MISNAMED, "ssl-mode=VERIFY_IDENTITY&ssl-ca={own}", UNVERIFIED),
        (MISNAMED, "ssl_ca={own}&ssl_check_hostname=true", UNVERIFIED),
        (NAMED, "ssl-mode=VERIFY_IDENTITY", UNVERIFIED),
        (NAMED, 'ssl={{"rejectUnauthorized":true}}', UNVERIFIED),
        (NAMED, "ssl-mode=VERIFY_IDENTITY&ssl-mode=DISABLED", UNVERIFIED),
        (NAMED, "ssl-mode=VERIFY_IDENTITY&sslmode=disable", UNVERIFIED),
        ("db", "", "^encrypted"),
        (MISNAMED, "ssl-ca={own}", "^encrypted"),
        (PUBLIC, "", "certificate verify failed.*ssl-ca=PATH.*ssl-mode=REQUIRED"),
        (PUBLIC, "requireSSL=false", UNVERIFIED),
        (PUBLIC, "ssl-ca={own}", "^encrypted"),
        (PUBLIC_MISNAMED, "ssl-ca={own}", "Hostname mismatch"),
        (PUBLIC_MISNAMED, "ssl-ca={own}&ssl-mode=VERIFY_CA", "^encrypted"),
        (PUBLIC, "ssl-mode=REQUIRED", "^encrypted"),
        (PUBLIC, "ssl-mode=PREFERRED", "^encrypted"),
        (PUBLIC, "ssl-mode=DISABLED&durability=unchecked", "^plain"),
    ],
)
async def test_mysql_modes(certified, outcome, kind, host, query, expected):
    folder, url = certified(kind)
    query = query.format(own=folder / "own.pem", other=folder / "other.pem")
    assert re.search(expected, await outcome(f"{url.replace(NAMED, host)}?{query}", kind))


@pytest.mark.parametrize("query", ["ssl-mode=VERIFY_CA", "ssl_verify_cert=true", "sslaccept=strict"])
async def test_a_public_authority_vouches_only_for_a_name(certified, outcome, monkeypatch, query):
    folder, url = certified("mariadb")
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "own.pem"))
    assert await outcome(f"{url}?{query}", "mariadb") == "encrypted"
    assert re.search(UNVERIFIED, await outcome(f"{url.replace(NAMED, MISNAMED)}?{query}", "mariadb"))


async def test_a_client_certificate_and_a_password_beyond_ascii(certified, outcome):
    folder, url = certified("mysql")
    sql(url, "CREATE USER IF NOT EXISTS ann IDENTIFIED BY 'pä€' REQUIRE X509")
    sql(url, "GRANT ALL ON *.* TO ann")
    url = url.replace("root", "ann:pä€")
    assert "Access denied" in await outcome(url, "mysql")
    assert await outcome(f"{url}?ssl-cert={folder}/own.pem&ssl-key={folder}/own.key", "mysql") == "encrypted"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", "^plain"),
        ("ssl-mode=PREFERRED", "^plain"),
        *((query, "SSL is required") for query in ("ssl-mode=REQUIRED", "ssl-mode=VERIFY_CA", "requireSSL=true")),
        ("ssl-mod=REQUIRED", "does not know"),
    ],
)
async def test_a_mysql_server_without_tls(database_server, outcome, query, expected):
    assert re.search(expected, await outcome(f"{database_server('mariadb').new_database()}?{query}", "mariadb"))


@pytest.mark.parametrize(
    ("host", "query", "expected"),
    [
        (NAMED, "sslmode=disable", "^plain"),
        (MISNAMED, "sslmode=require", "^encrypted"),
        (NAMED, "sslmode=verify-full&sslrootcert={own}", "^encrypted"),
        (NAMED, "sslmode=verify-full&sslrootcert={other}", UNVERIFIED),
        (MISNAMED, "sslmode=verify-full&sslrootcert={own}", UNVERIFIED),
        ("db", "", "^encrypted"),
        ("db", "ssl=true&schema=public&pgbouncer=true&durability=unchecked", "^encrypted"),
        ("db", "ssl=verify-full", UNVERIFIED),
        ("db", "sslrootcert=system", UNVERIFIED),
        (PUBLIC, "", UNVERIFIED),
        (PUBLIC, "ssl=true", UNVERIFIED),
        (PUBLIC, f"hostaddr={NAMED}", UNVERIFIED),
        (NAMED, f"host={PUBLIC}", UNVERIFIED),
        (f"db,{PUBLIC}", "", UNVERIFIED),
        (NAMED, f"host=db:{{port}}&host={PUBLIC}:{{port}}", UNVERIFIED),
        (NAMED, "host=db:{port}&host=db2:{port}", "^encrypted"),
        (PUBLIC, "host=db", "^encrypted"),
        (PUBLIC, "sslrootcert={own}", "^encrypted"),
        (PUBLIC_MISNAMED, "sslrootcert={own}", "does not match host name"),
        (PUBLIC_MISNAMED, "sslrootcert={own}&sslmode=verify-ca", "^encrypted"),
        (PUBLIC, "sslmode=require", "^encrypted"),
        (PUBLIC, "sslmode=no-verify", "^encrypted"),
        (PUBLIC, "sslmode=prefer", "^encrypted"),
        (PUBLIC, "sslmode=disable", "^plain"),
        (PUBLIC, "ssl=false", "^plain"),
        (PUBLIC, "sslmod=disable", "PostgreSQL lacks"),
    ],
)
async def test_postgresql_modes(certified, outcome, host, query, expected):
    folder, url = certified("postgresql")
    query = query.format(own=folder / "own.pem", other=folder / "other.pem", port=sa.make_url(url).port)
    assert re.search(expected, await outcome(f"{url.replace(NAMED, host)}?{query}", "postgresql"))


@pytest.mark.parametrize(
    ("kind", "cause", "weaker"),
    [("postgresql", "does not support SSL", "sslmode=disable"), ("mariadb", "SSL is required", "ssl-mode=DISABLED")],
)
async def test_a_public_host_without_tls_is_refused(database_server, outcome, kind, cause, weaker):
    url = database_server(kind).new_database()
    assert await outcome(url.replace(NAMED, "db.internal"), kind) == "plain"
    assert cause in await outcome(url.replace(NAMED, PUBLIC), kind)
    assert await outcome(f"{url.replace(NAMED, PUBLIC)}?{weaker}", kind) == "plain"


async def test_postgresql_failures_give_the_remedy(certified, database_server, outcome, caplog):
    for url in (certified("postgresql")[1], database_server("postgresql").new_database()):
        caplog.clear()
        said = await outcome(url.replace(NAMED, PUBLIC), "postgresql")
        assert re.search("sslrootcert=PATH.*sslmode=require.*sslmode=disable", said)


async def test_a_mysql_socket_is_local_whatever_the_host(database_server, outcome):
    server = database_server("mariadb")
    url = f"{server.new_database().replace(NAMED, PUBLIC)}?socket={server.folder}/socket"
    assert await outcome(url, "mariadb") == "plain"


@pytest.mark.parametrize("kind", ["postgresql", "mariadb"])
async def test_a_public_host_is_verified_by_the_systems_authorities(certified, outcome, monkeypatch, kind):
    folder, url = certified(kind)
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "own.pem"))
    assert await outcome(url.replace(NAMED, PUBLIC), kind) == "encrypted"
    assert re.search(UNVERIFIED, await outcome(url.replace(NAMED, PUBLIC_MISNAMED), kind))


@pytest.mark.parametrize("query", ["", "sslmode=verify-full", "sslrootcert=system"])
@pytest.mark.parametrize("source", ["system", "certifi"])
async def test_libpq_is_told_where_the_authorities_are(certified, outcome, monkeypatch, source, query):
    folder, url = certified("postgresql")
    own = str(folder / "own.pem")
    paths = ssl.get_default_verify_paths()._replace(cafile=own if source == "system" else None)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    monkeypatch.setattr(certifi, "where", lambda: own if source == "certifi" else None)
    assert await outcome(f"{url.replace(NAMED, PUBLIC)}?{query}", "postgresql") == "encrypted"


async def test_libpqs_own_authority_is_kept(certified, outcome, tmp_path):
    folder, url = certified("postgresql")
    (tmp_path / ".postgresql").mkdir()
    shutil.copy(folder / "own.pem", tmp_path / ".postgresql/root.crt")
    assert await outcome(url.replace(NAMED, PUBLIC), "postgresql") == "encrypted"


@pytest.mark.parametrize("place", ["environment", "service", "PGSERVICE"])
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"host": "db"}, "^encrypted"),
        ({"host": PUBLIC}, UNVERIFIED),
        ({"host": PUBLIC, "sslmode": "disable"}, "^plain"),
        ({"host": PUBLIC, "sslmode": "prefer"}, "^encrypted"),
        ({"host": PUBLIC, "sslrootcert": "{own}"}, "^encrypted"),
        ({"host": PUBLIC_MISNAMED, "sslrootcert": "{own}"}, UNVERIFIED),
    ],
)
async def test_libpqs_other_settings_count(certified, outcome, monkeypatch, tmp_path, place, settings, expected):
    folder, url = certified("postgresql")
    url = sa.make_url(url)
    settings = {name: value.format(own=folder / "own.pem") for name, value in settings.items()}
    settings |= {"hostaddr": NAMED, "port": str(url.port)}
    lines = ["[app]", *(f"{name}={value}" for name, value in settings.items()), ""]
    (tmp_path / ".pg_service.conf").write_text("\n".join(lines))
    for name, value in {"environment": settings, "service": {}, "PGSERVICE": {"service": "app"}}[place].items():
        monkeypatch.setenv(f"PG{name.upper()}", value)
    query = "service=app" if place == "service" else ""
    assert re.search(expected, await outcome(f"postgresql://postgres@/{url.database}?{query}", "postgresql"))


@pytest.mark.parametrize(("host", "checked"), [("db", "db"), ("", "192.0.2.1")])
def test_a_public_hostaddr_is_verified(host, checked):
    options = postgres.driver_options(sa.make_url(f"postgresql://{host}/app?hostaddr=192.0.2.1"), "The URL")
    assert (options["sslmode"], options["host"]) == ("verify-full", checked)


def test_which_hosts_are_private():
    private = (
        *("", "/run/postgresql", "@abstract", "localhost", "LOCALHOST.", "db", "my_db-1", "host.docker.internal"),
        *("a.localhost", "db.shop.svc", "db.shop.svc.cluster.local.", "nas.home.arpa", "127.0.0.1", "127.1"),
        *("10.1.2.3", "172.31.0.1", "192.168.0.9", "100.64.0.1", "::1", "fd00::1", "fe80::1%eth0", "::ffff:10.0.0.1"),
    )
    public = (
        *(PUBLIC, "example.", "localhost.example.com", "db.internal.example.com", "db.notlocal", "10.0.0.1.example"),
        *("db\u3002example\u3002com", "192.0.2.1", "3221225985", "0xc0000201", "010.0.0.1", "172.32.0.1"),
        *("2001:db8::1", "::ffff:192.0.2.1", "2002:c000:201::1"),
    )
    assert tuple(filter(is_private, private + public)) == private


def test_a_tools_password_is_not_taken_for_a_host():
    with pytest.raises(ConfigError, match="%40"):
        SQL({"acme": "postgresql://ann:top@secret@127.0.0.1/app"}, tables=["orders"])
