"""Refuses settings that would silently do less than the application meant."""

import re
from collections.abc import Iterable, Mapping

from yada.core.errors import ConfigError
from yada.tools.mistakes import suggestion
from yada.tools.openapi.document import Listed
from yada.tools.openapi.endpoints import PLACEHOLDER, Endpoint
from yada.tools.openapi.settings import EVERYTHING, Options, Settings

_WRITES_ONLY = ("summary", "effects", "irreversible", "preview", "receipt")


def check_matches(key: str, globs: Iterable[str], known: list[Listed], unreadable: Mapping[str, str]) -> None:
    for glob in globs:
        if not any(each.matches(glob) for each in known):
            notes = "".join(f" The path {path} was not read: {why}." for path, why in list(unreadable.items())[:3])
            names = [each.name for each in known]
            # Frameworks add the route to a handler's name.
            hint = suggestion(glob, [name for name in names if glob in name] or names)
            raise ConfigError(f"{key} has {glob!r}, which matches no operation. {hint}{notes}")


def check_receipts(receipts: str | None, operations: Mapping[str, Settings]) -> None:
    """Of a write whose handler stores no key, the endpoint would say not_applied even if it happened."""
    remedy = 'Set receipt = "endpoint" under operations.NAME for each write whose handler stores its Idempotency-Key.'
    names = [name for name, each in operations.items() if each.receipt == "endpoint"]
    if receipts and not names:
        raise ConfigError(f"receipts is set, but no write uses it. {remedy}")
    if glob := next((name for name in names if re.search(r"[*?[]", name)), None):
        raise ConfigError(f"operations.{glob} would claim receipts for writes that are added later too. {remedy}")


def check_read_settings(name: str, settings: Settings) -> None:
    if misplaced := [key for key in _WRITES_ONLY if key in settings.model_fields_set]:
        raise ConfigError(f"operations.{name}.{misplaced[0]} is for writes. Remove it, or set writes to true.")


def check_fixed(options: Options, included: Mapping[Listed, Endpoint]) -> None:
    """A misspelt name would leave the real parameter to the model."""
    tables = {f"operations.{glob}.fixed": (glob, each.fixed) for glob, each in options.operations.items()}
    for label, (glob, fixed) in ({"fixed": ("*", options.fixed)} | tables).items():
        endpoints = [endpoint for listed, endpoint in included.items() if listed.matches(glob)]
        used = {key for endpoint in endpoints for key in endpoint.fixed.values()}
        if endpoints and (unused := [key for key in fixed if key not in used]):
            choices = {each.name for endpoint in endpoints for each in endpoint.parameters}
            raise ConfigError(
                f"{label}.{unused[0]} is no parameter or body field of an included operation. "
                + suggestion(unused[0], choices)
            )


def check_fields(options: Options, included: Iterable[Listed], gets: Iterable[Listed]) -> None:
    """A write often answers with its record, and only the application knows the shape of that answer."""
    whole = [each for each in included if (own := options.settings_of(each)).is_write(each.method) and not own.fields]
    for get in (each for each in gets if options.settings_of(each).fields not in (None, EVERYTHING)):
        if names := [each.name for each in whole if _is_same_resource(get.path, each.path)]:
            raise ConfigError(
                f"{get.name} has fields, but the answer of {', '.join(names)} could show what they hide. Under "
                'operations.NAME, give each such write its own fields, or fields = ["*"] to keep everything.'
            )


def _is_same_resource(get_path: str, write_path: str) -> bool:
    """The path above the GET's, or any in its collection: /orders/{id} has /orders and all that is below that."""
    get, write = (
        re.findall(r"[^/:]+", re.sub(r"\.\w+$", "", PLACEHOLDER.sub("{}", path))) for path in (get_path, write_path)
    )
    collection = get[:-1] if get[-1:] == ["{}"] else get
    return write == get[:-1] or write[: len(collection)] == collection
