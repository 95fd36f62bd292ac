"""What a database URL means. The store and SQL tools share this, so that one URL is equally safe in both."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from yada.core.errors import ConfigError

_KINDS = {
    "sqlite": "sqlite",
    **dict.fromkeys(("postgresql", "postgres"), "postgres"),
    **dict.fromkeys(("mysql", "mysql2", "mariadb"), "mysql"),
}
_LOGIN = re.compile(r"[^:]*://([^:/]*(?::[^@]*)?)@(.*)")  # where SQLAlchemy takes the user and password to end


def parse(text: str, label: str) -> tuple[str, sa.URL]:
    """The kind of database, as its extra is named, and the URL. Errors start with `label`, and never quote the URL."""
    # If that is at the wrong @, a part of the password would be looked up as a host, and logged.
    if (login := _LOGIN.match(str(text))) and ("@" in login[2] or re.search(r"\?[\w-]+=", login[1])):
        raise ConfigError(f"{label} is ambiguous. In a password or an option, write @ as %40, and ? as %3F.")
    try:
        url = sa.make_url(text.strip())
        return _KINDS[url.get_backend_name()], url
    except (sa.exc.ArgumentError, AttributeError, KeyError, ValueError):
        raise ConfigError(
            f"{label} must be a URL like sqlite:///app.db, postgresql://user:password@host:port/database "
            "or the same with mysql://."
        ) from None


@contextmanager
def importing_driver(kind: str, label: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ConfigError(f"{label} needs its database's driver: pip install 'yada-harness[{kind}]'") from error
