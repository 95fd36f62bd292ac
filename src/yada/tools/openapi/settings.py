"""What an application can say about an operation, beyond its document."""

import inspect
import logging
from collections.abc import Callable, Mapping, Sized
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from yada.core.errors import Refused
from yada.core.identity import Identity
from yada.tools.openapi.document import Listed
from yada.tools.openapi.endpoints import LOCATIONS

log = logging.getLogger("yada.tools")

Function = Callable[..., Any]
EVERYTHING = ["*"]


def _source(source: Any) -> Any:
    if inspect.iscoroutinefunction(source):
        raise ValueError("use a plain function of the identity, not an async one")
    is_constant = isinstance(source, Mapping) and source.keys() == {"value"} and source["value"] is not None
    is_named = isinstance(source, str) and (source in ("user", "tenant") or source.startswith("attributes."))
    if not (is_constant or is_named or callable(source)):
        raise ValueError('write "user", "tenant", "attributes.NAME", or {value = ...} for a constant')
    return source


def _flattened(fixed: Any) -> Any:
    """TOML reads an unquoted `path.id` as a table named path."""
    if not isinstance(fixed, Mapping):
        return fixed
    flat: dict[str, Any] = {}
    for key, source in fixed.items():
        is_table = key in LOCATIONS and isinstance(source, Mapping) and source.keys() != {"value"}
        flat |= {f"{key}.{name}": each for name, each in source.items()} if is_table else {key: source}
    return flat


Fixed = Annotated[dict[str, Annotated[Any, AfterValidator(_source)]], BeforeValidator(_flattened)]
"""From a parameter's or body field's name, which may start with its location (`path.id`), to its source."""


def fixed_value(source: Any, identity: Identity) -> Any:
    if isinstance(source, Mapping):
        return source["value"]
    if callable(source):
        try:
            value = source(identity)
        except Exception:  # it must cost neither the other tools nor the certainty that nothing was sent
            log.exception("A function under fixed= failed")
            value = None
    elif source.startswith("attributes."):
        value = identity.attributes.get(source.removeprefix("attributes."))
    else:
        value = getattr(identity, source)
    # An empty list is sent as nothing at all, and leaving a value out could widen the request to every tenant.
    if value is None or (isinstance(value, Sized) and not value):
        raise Refused("The user's account lacks a detail that this needs.")
    return value


def _fields(names: list[str]) -> list[str]:
    if names != EVERYTHING and any("*" in name for name in names):
        raise ValueError('name each field, or write ["*"] alone to keep everything')
    return names


class Settings(BaseModel):
    """One entry of `operations`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    title: str | None = None
    description: str | None = None
    writes: bool | None = None
    roles: Annotated[list[str], Field(min_length=1)] | None = None
    visible: Function | None = None
    authorize: Function | None = None
    fixed: Fixed = {}
    fields: Annotated[list[str], Field(min_length=1), AfterValidator(_fields)] | None = None
    summary: str | None = None
    effects: list[str] = []
    irreversible: bool | None = None
    preview: Literal["endpoint", "get", "none"] | Function | None = None
    receipt: Literal["endpoint"] | Function | None = None

    def is_write(self, method: str) -> bool:
        return method not in ("GET", "HEAD") if self.writes is None else self.writes


class Declared(BaseModel):
    """One entry of `endpoints`: an operation that is in no document."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    method: Annotated[
        Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(lambda name: str(name).upper())
    ]
    path: str
    description: str = ""
    parameters: dict[str, dict[str, Any]] = {}
    """A JSON Schema for each. Those that the path does not name go in the query."""
    required: list[str] = []
    body: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if not self.path.startswith("/") or "/:" in self.path or "<" in self.path:
            raise ValueError("write its path like /orders/{id}, with each parameter in braces")
        if unknown := [
            name for name in self.required if name not in self.parameters and f"{{{name}}}" not in self.path
        ]:
            raise ValueError(f"required has {unknown[0]!r}; add it to parameters, or correct it")
        return self

    def definition(self) -> dict[str, Any]:
        parameters = [
            {
                "name": name,
                "in": "path" if f"{{{name}}}" in self.path else "query",
                "required": name in self.required,
                "schema": schema,
            }
            for name, schema in self.parameters.items()
        ]
        body = {"required": True, "content": {"application/json": {"schema": self.body}}}
        return {
            "description": self.description,
            "parameters": parameters,
            "requestBody": None if self.body is None else body,
        }


class Options(BaseModel):
    """The plain data among `OpenAPI`'s arguments."""

    include: list[str]
    endpoints: dict[str, Declared]
    operations: dict[str, Settings]
    fixed: Fixed
    max_response_bytes: Annotated[int, Field(gt=0)]

    def settings_of(self, listed: Listed) -> Settings:
        """Globs apply in order, and then the exact name. Their fixed values add up."""
        merged: dict[str, Any] = {"fixed": {}}
        for glob, each in sorted(self.operations.items(), key=lambda entry: entry[0] == listed.name):
            if listed.matches(glob):
                own = {key: getattr(each, key) for key in each.model_fields_set}
                merged |= own | {"fixed": merged["fixed"] | each.fixed}
        return Settings(**merged)
