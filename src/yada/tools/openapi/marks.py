"""What a document says about a record's fields and a write's answers, beyond what a request may hold."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from yada.tools.openapi.document import Document, Inexpressible, Listed
from yada.tools.openapi.schemas import as_flag

WHOLE = ""
"""The name of a mark that is on a whole body."""


@dataclass(frozen=True)
class Marks:
    """By name at any depth, since a record is often wrapped in one place and bare in another."""

    secret: frozenset[str] = frozenset()
    read_only: frozenset[str] = frozenset()


def marks_of(document: Document, *operations: Listed) -> Marks:
    bodies = [part for each in operations for part in (each.definition.get("requestBody"), _successes(each))]
    secret, read_only = set(), set()
    for node in _reachable(document, bodies):
        whole = [(WHOLE, _table(media).get("schema")) for media in _table(node.get("content")).values()]
        for name, schema in (*whole, *_table(node.get("properties")).items()):
            for each in _reachable(document, schema, ("allOf", "anyOf", "oneOf", "items", "additionalProperties")):
                if each.get("format") == "password" or _is_set(each, "writeOnly"):
                    secret.add(name)
                if _is_set(each, "readOnly"):
                    read_only.add(name)
    return Marks(frozenset(secret), frozenset(read_only))


def declares_page(document: Document, operation: Listed) -> bool:
    responses = _reachable(document, _successes(operation), ())
    return any("html" in str(kind).lower() for each in responses for kind in _table(each.get("content")))


def declares_statuses(operation: Listed) -> bool:
    return "207" in map(str, _table(operation.definition.get("responses")))


def _successes(operation: Listed) -> list[Any]:
    responses = _table(operation.definition.get("responses"))
    return [each for status, each in responses.items() if str(status).startswith("2")] or [responses.get("default")]


def _table(node: Any) -> Mapping[str, Any]:
    """A slip in the parts that no request needs must not cost the operation."""
    return node if isinstance(node, Mapping) else {}


def _reachable(document: Document, start: Any, keys: tuple[str, ...] | None = None) -> Iterator[Mapping[str, Any]]:
    """Each object once, through references and the given keys, or all keys. A broken reference says nothing."""
    pending, seen = [start], set()
    while pending:
        node = pending.pop()
        if not isinstance(node, list | Mapping) or id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, list):
            pending += node
            continue
        yield node
        pending += node.values() if keys is None else map(node.get, keys)
        if isinstance(reference := node.get("$ref"), str):
            with suppress(Inexpressible):
                pending.append(document.target(reference))


def _is_set(schema: Mapping[str, Any], flag: str) -> bool:
    try:
        return flag in schema and as_flag(schema[flag])
    except ValueError:
        return False
