"""Everything that differs between SQLite, PostgreSQL and MySQL."""

from importlib import import_module

from yada.database_urls import importing_driver, parse
from yada.store.dialects.base import Dialect, Now

__all__ = ["Dialect", "Now", "dialect_for"]

_CLASS_BY_MODULE = {"sqlite": "SQLite", "postgres": "PostgreSQL", "mysql": "MySQL"}


def dialect_for(store: str, lease_seconds: float) -> Dialect:
    kind, url = parse(store, "The store")
    with importing_driver(kind, "The store"):
        dialect: type[Dialect] = getattr(import_module(f"{__name__}.{kind}"), _CLASS_BY_MODULE[kind])
    return dialect(url, lease_seconds)
