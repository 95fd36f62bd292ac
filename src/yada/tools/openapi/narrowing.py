"""Keeps a backend's answers within the `fields` that the application chose."""

from collections.abc import Collection, Sequence
from typing import Any

from yada.tools.openapi.marks import WHOLE

HIDDEN = "(hidden)"

_ERROR_KEYS = {"error", "errors", "error_description", "message", "detail", "title", "code", "reason"}
_ERROR_KEYS |= {"field", "loc", "msg"}  # of one validation error
_GENERAL_ERROR_KEYS = {"non_field_errors", "base"}  # of Django REST Framework and Rails
_OUTCOME_KEYS = ("error", "errors", "success", "ok", "status")


def narrowed(value: Any, fields: Sequence[str] | None, *, mask: bool = False) -> Any:
    """Only the chosen fields. A dotted name reaches inside objects, and lists are looked through.

    With `mask` the others stay as HIDDEN, so that a card does not say that they are empty.
    """
    if fields is None:
        return value
    if isinstance(value, list):
        return [narrowed(each, fields, mask=mask) for each in value]
    if not isinstance(value, dict):
        return HIDDEN if mask else None
    kept = {}
    for key, each in value.items():
        if key in fields:
            kept[key] = each
        elif inner := _inside(key, fields):
            kept[key] = narrowed(each, inner, mask=mask)
        elif mask:
            kept[key] = HIDDEN
    return kept


def _inside(key: str, fields: Sequence[str]) -> list[str]:
    return [name.removeprefix(f"{key}.") for name in fields if name.startswith(f"{key}.")]


def with_outcome(value: Any, fields: Sequence[str], *, by_item: bool) -> Any:
    """A write's answer: the chosen fields, and those without which a failure would read as a success."""
    return _with_statuses(value, fields) if by_item else narrowed(value, [*fields, *_OUTCOME_KEYS])


def _with_statuses(value: Any, fields: Sequence[str], *, is_item: bool = False) -> Any:
    """A 207 may list its items at any depth. What lies inside an item that has a status is its record."""
    if isinstance(value, list):
        return [_with_statuses(each, fields, is_item=True) for each in value]
    kept = narrowed(value, chosen := [*fields, *_OUTCOME_KEYS, "code"])
    if isinstance(value, dict) and not (is_item and "status" in value):
        for key, each in value.items():
            if key not in chosen and any((found := _with_statuses(each, _inside(key, fields))) or ()):
                kept[key] = found
    return kept


def error_in(value: Any, *, body: Any = None, by_field: bool = False) -> Any:
    """What a refusal of `body` says, without the record that may come with it. Messages are often listed by field."""
    if isinstance(value, list):
        return [error_in(each, body=body) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        key: error_in(each, by_field=key == "errors")
        for key, each in value.items()
        if key in _ERROR_KEYS or (isinstance(each, list) and (by_field or _are_messages(key, each, body)))
    }


def _are_messages(key: str, items: list[Any], body: Any) -> bool:
    was_sent = any(isinstance(each, dict) and key in each for each in (body if isinstance(body, list) else [body]))
    return (was_sent or key in _GENERAL_ERROR_KEYS) and all(isinstance(each, str) for each in items)


def concealed(value: Any, names: Collection[str]) -> Any:
    if isinstance(value, list):
        return [concealed(each, names) for each in value]
    if isinstance(value, dict):
        return {key: HIDDEN if key in names else concealed(each, names) for key, each in value.items()}
    return HIDDEN if WHOLE in names and value is not None else value
