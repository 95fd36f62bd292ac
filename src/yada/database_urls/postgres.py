"""What a PostgreSQL URL means to the driver."""

import os
import re
import ssl
from functools import partial
from pathlib import Path

import certifi
import sqlalchemy as sa
from psycopg import pq
from psycopg.conninfo import make_conninfo
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from yada.core.errors import ConfigError
from yada.database_urls.tls import advising, is_private

# Hosting services print these for other clients' connection pools, and the store reads the last two itself.
_IGNORED = "connection_limit", "pool_timeout", "supa", "pgbouncer", "durability"
_SPELLINGS = {"no-verify": "require", "false": "disable", "0": "disable"}
_MAY_BE_PLAIN = None, "disable", "allow", "prefer"

Options = dict[str, str]

tls_advice = partial(advising, authority="sslrootcert", unverified="sslmode=require", plain="sslmode=disable")


def driver_options(url: sa.URL, label: str) -> Options:
    """libpq's options for the URL's hosts and query. `label` starts an error's message."""
    options = {name: values[-1] for name, values in url.normalized_query.items() if name not in _IGNORED}
    options |= _hosts(url, label)
    switch = options.pop("ssl", None)
    is_switched_on = switch in ("true", "1")
    if mode := options.get("sslmode", None if is_switched_on else switch):
        options["sslmode"] = _SPELLINGS.get(mode, mode)
    if (schema := options.pop("schema", "public")) != "public":
        if not re.fullmatch(r"\w+", schema):
            raise ConfigError(f"{label} names a schema, which may have only letters, digits and _.")
        options["options"] = f'{options.get("options", "")} -csearch_path="{schema}"'.strip()
    known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    if unknown := options.keys() - known:
        raise ConfigError(f"{label} has the option {min(unknown)!r}, which PostgreSQL lacks. Remove it.")
    return options | _tls(options, is_switched_on, label)


def _hosts(url: sa.URL, label: str) -> Options:
    try:
        _, found = PGDialect_psycopg().create_connect_args(url)  # type: ignore[no-untyped-call]
    except (sa.exc.ArgumentError, ValueError):
        raise ConfigError(f"{label} has hosts and ports that do not pair up. Write host=a,b&port=5432,5433.") from None
    return {name: str(found[name]) for name in ("host", "port") if name in found}


def _tls(options: Options, is_switched_on: bool, label: str) -> Options:
    settings = _inherited(options.get("service"), label) | options
    host, address = settings.get("host", ""), settings.get("hostaddr", "")
    resolved = options.get("host", os.environ.get("PGHOST", ""))  # psycopg prefers it even to a service's host
    mode, authority = settings.get("sslmode"), settings.get("sslrootcert")
    if not mode and (authority == "system" or not all(map(is_private, f"{host},{address},{resolved}".split(",")))):
        mode = "verify-full"
    if is_switched_on and "sslmode" not in options and mode in _MAY_BE_PLAIN:
        mode = "require"
    tls = {"sslmode": mode} if mode else {}
    if mode == "verify-full":
        if authority == "system" or not (authority or _has_own_authority()):
            # Not `system`, which the OpenSSL in psycopg's wheel looks for in a folder that does not exist.
            tls["sslrootcert"] = ssl.get_default_verify_paths().cafile or certifi.where()
        if address and not host:
            tls["host"] = address  # libpq checks a certificate only against `host`
    return tls


def _inherited(service: str | None, label: str) -> Options:
    """What libpq takes from its environment and service files, with `sslmode` only if one of them states it."""
    found = _ask_libpq(label, service=service)
    is_stated = found["sslmode"] != "prefer" or "PGSSLMODE" in os.environ
    if not is_stated and pq.version() >= 160000:  # sslrootcert=system changes the default mode, but no stated one
        is_stated = _ask_libpq(label, service=service, sslrootcert="system")["sslmode"] == "prefer"
    if not is_stated:
        del found["sslmode"]
    return found


def _ask_libpq(label: str, **given: str | None) -> Options:
    """Only a connection reads a service. The invalid value ends this one before any lookup or socket."""
    attempt = pq.PGconn.connect_start(make_conninfo("", **given, channel_binding="invalid").encode())
    found = {each.keyword.decode(): os.fsdecode(each.val) for each in attempt.info if each.val is not None}
    reason = attempt.get_error_message()
    attempt.finish()
    if "sslmode" not in found:
        raise ConfigError(f"{label} needs a service that cannot be read: {reason}. Correct its name or its file.")
    return found


def _has_own_authority() -> bool:
    """Whether there is the file that libpq trusts when none is named."""
    try:
        folder = Path(os.environ["APPDATA"], "postgresql") if os.name == "nt" else Path.home() / ".postgresql"
        return (folder / "root.crt").is_file()
    except (KeyError, OSError, RuntimeError):  # a container's user may have no home
        return False
