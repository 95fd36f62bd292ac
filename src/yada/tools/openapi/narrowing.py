"""Keeps a backend's answers within the `fields` that the application chose."""

from collections.abc import Collection, Sequence
from typing import Any

from yada.tools.openapi.marks import WHOLE

HIDDEN = "(hidden)"

_ERROR_KEYS = {"error", "errors", "error_description", "message", "detail", "title", "code", "reason"}
_ERROR_KEYS |= {"field", "loc", "msg"}  # of one validation error
_REPORT_KEYS = {"id", "ok", "success", "status", "message", "error", "job", "job_id", "jobId", "task_id", "taskId"}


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
        elif inner := [name.removeprefix(f"{key}.") for name in fields if name.startswith(f"{key}.")]:
            kept[key] = narrowed(each, inner, mask=mask)
        elif mask:
            kept[key] = HIDDEN
    return kept


def narrowed_if_record(value: Any, fields: Sequence[str]) -> Any:
    """For an answer that `fields` were not chosen for. With none of them, it wraps the record or reports on work."""
    if isinstance(value, list):
        return [kept for each in value if (kept := narrowed_if_record(each, fields))]
    if not isinstance(value, dict):
        return None
    if record := narrowed(value, fields):
        return record
    report = {key: each for key, each in value.items() if key in _REPORT_KEYS and not isinstance(each, dict | list)}
    return report | {key: kept for key, each in value.items() if (kept := narrowed_if_record(each, fields))}


def error_in(value: Any, *, by_field: bool = False) -> Any:
    """What a refusal says, without the record that may come with it. `errors` often lists messages by field."""
    if isinstance(value, list):
        return [error_in(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        key: error_in(each, by_field=key == "errors")
        for key, each in value.items()
        if key in _ERROR_KEYS or (by_field and isinstance(each, list))
    }


def concealed(value: Any, names: Collection[str]) -> Any:
    if isinstance(value, list):
        return [concealed(each, names) for each in value]
    if isinstance(value, dict):
        return {key: HIDDEN if key in names else concealed(each, names) for key, each in value.items()}
    return HIDDEN if WHOLE in names and value is not None else value
