"""Real database servers in temporary folders."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import sqlalchemy as sa

from tests.support import free_port, missing, until

AS_ROOT = os.geteuid() == 0
DRIVERS = {"postgresql": "postgresql+psycopg", "mysql": "mysql+pymysql", "sqlite": "sqlite"}


def engine_for(url, **options):
    """A SQLAlchemy engine for a store URL."""
    url = sa.make_url(url)
    if url.drivername == "mysql":
        options["connect_args"] = {"ssl_disabled": True}  # or each connection loads all the system's certificates
    return sa.create_engine(url.set(drivername=DRIVERS[url.drivername]), poolclass=sa.NullPool, **options)


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"]))
    return found or missing(name)


class Server:
    """Use it as a context manager. `stop` and `start` keep its data and port."""

    user = None
    stop_signal = signal.SIGKILL

    def __enter__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="yada-db-")), free_port()
        if self.user:
            shutil.chown(self.folder, self.user)
        self.initialise()
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def spawn(self, *command):
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(command, user=self.user, cwd=self.folder, stdout=log, stderr=log)

    def prepare(self, *command):
        assert self.spawn(*command).wait() == 0, (self.folder / "log").read_text()

    def start(self):
        self.process = self.spawn(*self.command())
        until(self.is_ready, 120)

    def stop(self):
        """As a crash would: nothing is flushed."""
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def is_ready(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            self.execute("SELECT 1")
        except sa.exc.OperationalError:
            return False
        return True

    def execute(self, statement):
        with engine_for(f"{self.url}/{self.own_database}", isolation_level="AUTOCOMMIT").connect() as connection:
            connection.exec_driver_sql(statement)

    def new_database(self):
        name = f"test_{uuid.uuid4().hex[:12]}"
        self.execute(f"CREATE DATABASE {name}")
        return f"{self.url}/{name}"


class PostgreSQL(Server):
    own_database = "postgres"
    user = "nobody" if AS_ROOT else None  # it refuses to run as root
    stop_signal = signal.SIGQUIT

    def __init__(self):
        self.programs = Path(program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin")))).parent

    @property
    def url(self):
        return f"postgresql://postgres@127.0.0.1:{self.port}"

    def initialise(self):
        self.prepare(self.programs / "initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        rules = "host all with_password 127.0.0.1/32 scram-sha-256", "host all all 127.0.0.1/32 trust"
        (self.folder / "data/pg_hba.conf").write_text("\n".join(rules))

    def command(self):
        return self.programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""


class MariaDB(Server):
    own_database = "mysql"

    def __init__(self):
        self.program = program("mariadbd")

    @property
    def url(self):
        return f"mysql://root@127.0.0.1:{self.port}"

    def options(self):
        # A server that starts deletes the temporary tables that it finds, even another's.
        folders = f"--datadir={self.folder}/data", f"--tmpdir={self.folder}"
        return "--no-defaults", *folders, *(["--user=root"] if AS_ROOT else [])

    def initialise(self):
        self.prepare(program("mariadb-install-db"), *self.options(), "--auth-root-authentication-method=normal")

    def command(self):
        address = "--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/socket"
        return self.program, *self.options(), *address


class MySQL(MariaDB):
    def __init__(self):
        self.program = program("mysqld")
        if "MariaDB" in subprocess.check_output([self.program, "--version"], text=True):
            missing("MySQL's own mysqld on PATH")

    def initialise(self):
        self.prepare(self.program, *self.options(), "--initialize-insecure")

    def command(self):
        return *super().command(), "--mysqlx=OFF", "--performance-schema=OFF", "--skip-log-bin"


class PgBouncer(Server):
    """In transaction mode, with fewer server connections than a runtime uses, and wiping each after every use."""

    own_database = "postgres"
    user = PostgreSQL.user

    def __init__(self, postgresql):
        self.program, self.behind = program("pgbouncer"), postgresql

    @property
    def url(self):
        return f"postgresql://postgres@127.0.0.1:{self.port}"

    def initialise(self):
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.behind.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\nserver_reset_query_always = 1\n"
        )

    def command(self):
        return self.program, "pgbouncer.ini"
