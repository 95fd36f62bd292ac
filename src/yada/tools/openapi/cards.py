"""What a user is shown of a write and of the record that it changes."""

from collections import ChainMap
from collections.abc import Iterator
from typing import Any

from yada.core.previews import Change
from yada.core.text import cut, to_json
from yada.tools.base import Arguments
from yada.tools.openapi.endpoints import PLACEHOLDER, Endpoint, fold
from yada.tools.openapi.marks import Marks
from yada.tools.openapi.narrowing import HIDDEN, concealed
from yada.tools.openapi.styles import text_of

MAX_BEFORE_BYTES = 2_000
_OTHERS = "*"


def filled(template: str, arguments: Arguments) -> str:
    """`{id}` and `{body.amount}` become those arguments."""

    def look_up(path: str) -> str:
        value: Any = arguments
        for key in [path] if path in arguments else path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return "(none)" if value is None else text_of(value)

    return PLACEHOLDER.sub(lambda match: look_up(match[1]), template)


def changes(endpoint: Endpoint, marks: Marks, record: Any, arguments: Arguments) -> list[Change]:
    """Before and after. Where the body is not the record's own fields, the card's arguments have to say it."""
    body, schema = arguments.get("body"), endpoint.schema["properties"].get("body")
    record, body = concealed(record, marks.secret), concealed(body, marks.secret)
    if endpoint.method == "DELETE":
        fields = record if isinstance(record, dict) else {"record": record}
        return [Change(name, _shortened(before), None) for name, before in fields.items()]
    if not isinstance(body, dict):
        return [Change("record", _shortened(record), body)] if endpoint.method == "PUT" else []
    record, listed = record if isinstance(record, dict) else {}, _listed(endpoint, schema)
    # Many APIs wrap the record, or the body, in one named field.
    if not body.keys() & record.keys():
        wrapped = record.get("data", next(iter(record.values())) if len(record) == 1 else None)
        if isinstance(wrapped, dict):
            record = wrapped
        elif len(body) == 1 and isinstance(inner := next(iter(body.values())), dict) and inner.keys() & record:
            body, listed = inner, _listed(endpoint, listed.get(next(iter(body))))
    omitted = [name for name in record if endpoint.method == "PUT" and name not in body and record[name] is not None]
    removed = [name for name in omitted if _is_writable(name, listed, endpoint, marks)]
    return [*_differences("", record, body), *(Change(name, _shortened(record[name]), None) for name in removed)]


def _differences(prefix: str, record: dict[str, Any], body: dict[str, Any]) -> Iterator[Change]:
    for name, after in body.items():
        before = record.get(name)
        if isinstance(before, dict) and isinstance(after, dict) and before.keys() <= after.keys():
            yield from _differences(f"{prefix}{name}.", before, after)
        # Two hidden values may differ.
        elif name not in record or text_of(before) != text_of(after) or HIDDEN in text_of(after):
            yield Change(prefix + name, _shortened(before), after)


def _listed(endpoint: Endpoint, schema: Any) -> dict[str, Any]:
    """The fields of a body's schema and of its branches, with _OTHERS if it declares that it takes more."""
    if not isinstance(schema, dict):
        return {}
    is_closed = schema.get("additionalProperties", False) is False
    fields = schema.get("properties", {}) | ({} if is_closed else {_OTHERS: {}})
    branches = [each for key in ("allOf", "anyOf", "oneOf") for each in schema.get(key, ())]
    if "$ref" in schema:
        branches.append(endpoint.schema["$defs"][schema["$ref"].rpartition("/")[2]])
    return dict(ChainMap(fields, *(_listed(endpoint, each) for each in branches)))


def _is_writable(name: str, listed: dict[str, Any], endpoint: Endpoint, marks: Marks) -> bool:
    # The request still carries these, although the model's body does not.
    sent = {name for _, name in endpoint.fixed} | {each.name for each in endpoint.parameters if each.location == "path"}
    is_open = not listed or _OTHERS in listed
    return fold(name) not in map(fold, sent) and (name in listed or (is_open and name not in marks.read_only))


def _shortened(value: Any) -> Any:
    return value if len(to_json(value)) <= MAX_BEFORE_BYTES else cut(text_of(value), MAX_BEFORE_BYTES)
