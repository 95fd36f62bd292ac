"""What a PostgreSQL URL means to the driver."""

import re

import psycopg
import sqlalchemy as sa

from yada.core.errors import ConfigError

# Hosting services print these for other clients' connection pools.
_IGNORED = "connection_limit", "pool_timeout", "supa", "pgbouncer"


def driver_options(url: sa.URL, label: str) -> dict[str, str]:
    """libpq's options for the URL's query. `label` starts an error's message."""
    options = {name: values[-1] for name, values in url.normalized_query.items() if name not in _IGNORED}
    if options.pop("ssl", "false") != "false":
        options.setdefault("sslmode", "require")
    if options.get("sslmode") == "no-verify":
        options["sslmode"] = "require"
    if (schema := options.pop("schema", "public")) != "public":
        if not re.fullmatch(r"\w+", schema):
            raise ConfigError(f"{label} names a schema, which may have only letters, digits and _.")
        options["options"] = f'{options.get("options", "")} -csearch_path="{schema}"'.strip()
    known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
    if unknown := options.keys() - known:
        raise ConfigError(f"{label} has the option {min(unknown)!r}, which PostgreSQL lacks. Remove it.")
    return options
