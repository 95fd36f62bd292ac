import asyncio
import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import httpx2
from pydantic import ValidationError

from yada.core.context import Context
from yada.core.errors import ConfigError, Refused, Unavailable
from yada.core.identity import Identity
from yada.core.text import clean, digest
from yada.tools.base import Tool, Toolset, Visible, title_of
from yada.tools.credentials import Credentials, check_credentials
from yada.tools.external import portable_name
from yada.tools.mistakes import describe, suggestion
from yada.tools.openapi.assembly import HTTPTool, assemble, check_read_settings, is_write, permission
from yada.tools.openapi.document import Document, Inexpressible, Listed, Source, is_url
from yada.tools.openapi.endpoints import PLACEHOLDER, endpoint_of
from yada.tools.openapi.marks import declares_page, declares_statuses, marks_of
from yada.tools.openapi.operation import Backend, HTTPOperation
from yada.tools.openapi.requests import Routes
from yada.tools.openapi.settings import EVERYTHING, Declared, Function, Options, Settings
from yada.tools.openapi.transport import Transport

log = logging.getLogger("yada.tools")

MAX_DESCRIPTION_CHARACTERS = 2_000
MAX_TITLE_CHARACTERS = 60


class OpenAPI(Toolset):
    """An HTTP backend's operations as tools. GET and HEAD are reads, and all else writes.

    Args:
        document: OpenAPI 3.0 or 3.1: a JSON or YAML file, a URL, or a dict. It can be left out with `endpoints`.
        base_url: Where requests go. The document's own `servers` are never used.
        include: The names of the operations to expose, or globs.
        endpoints: Operations that are in no document, by name: `method`, `path`, `description`, `parameters`,
            `required` and `body`.
        operations: Settings by name or glob: `title`, `description`, `writes`, `roles`, `visible`, `authorize`,
            `fixed`, `fields`, `summary`, `effects`, `irreversible`, `preview` and `receipt`.
        fixed: Parameters and body fields that the model never sees, each from "user", "tenant", "attributes.NAME",
            `{"value": constant}` or a function of the identity.
        previews: The path or URL under which the backend makes approval cards.
        receipts: The path or URL under which it says what became of a write whose `receipt` is "endpoint".
        credentials: How requests prove whom they act for. See `yada.tools.credentials`.
        visible: Who is offered these tools.
        authorize: Asked before every call.
        max_response_bytes: Reading an answer stops here.
    """

    def __init__(
        self,
        document: Source | None = None,
        *,
        base_url: str,
        include: Sequence[str] = (),
        endpoints: Mapping[str, Mapping[str, Any]] | None = None,
        operations: Mapping[str, Mapping[str, Any]] | None = None,
        fixed: Mapping[str, Any] | None = None,
        previews: str | None = None,
        receipts: str | None = None,
        credentials: Credentials | None = None,
        visible: Visible | None = None,
        authorize: Function | None = None,
        max_response_bytes: int = 1_000_000,
    ) -> None:
        tables = {"endpoints": endpoints or {}, "operations": operations or {}, "fixed": fixed or {}}
        try:
            self._options = Options.model_validate(
                {"include": include, "max_response_bytes": max_response_bytes, **tables}
            )
        except ValidationError as error:
            known = {"operations": Settings.model_fields, "endpoints": Declared.model_fields}
            raise ConfigError(describe(error, known=known.get(str(error.errors()[0]["loc"][0]), ()))) from None
        if document is None and not endpoints:
            raise ConfigError("document is missing. Give an OpenAPI file or URL, or declare endpoints.")
        if document is not None and not include:
            raise ConfigError(
                "include is empty, so the assistant would get no operation. "
                'List or uncomment those that it may use, as in ["getOrder", "list*"].'
            )
        check_credentials(credentials, has_receipts=bool(receipts))
        self.credentials, self._visible, self._authorize = credentials, visible, authorize
        base_url = _url("base_url", base_url)
        self._backend = Backend(
            base_url=base_url,
            previews_url=previews and _url("previews", previews, base_url),
            receipts_url=receipts and _url("receipts", receipts, base_url),
            routes=Routes(()),
            transport=Transport(credentials, self._options.max_response_bytes),
        )
        _check_receipts(receipts, self._options.operations)
        self.skipped: dict[str, str] = {}
        """Included operations that cannot be tools, each with the reason."""
        self._source: Source = {"openapi": "3.1.0"} if document is None else document
        self._fetching: asyncio.Future[list[HTTPTool]] | None = None
        self._tools = None if is_url(document) else self._load()

    async def open(self) -> None:
        self._backend.transport.open()
        try:
            await self._loaded()
        except Unavailable as error:
            log.warning("%s It will be asked for again.", error)

    async def close(self) -> None:
        await self._backend.transport.close()

    async def tools(self, ctx: Context) -> Sequence[Tool]:
        return [_bound(tool, ctx.identity) for tool in await self._loaded()]

    async def _loaded(self) -> list[HTTPTool]:
        if self._tools is None:
            if self._fetching is None or self._fetching.done():
                self._fetching = asyncio.ensure_future(asyncio.to_thread(self._load))
            self._tools = await asyncio.shield(self._fetching)
        return self._tools

    def _load(self) -> list[HTTPTool]:
        options, document = self._options, Document.load(self._source)
        declared = [
            Listed(name, each.method, each.path, "", each.definition()) for name, each in options.endpoints.items()
        ]
        known = [*document.operations, *declared]
        self._backend = replace(self._backend, routes=Routes([*document.paths, *(each.path for each in declared)]))
        self.skipped = dict(document.unreadable_paths)
        _require_matches("include", options.include, document.operations, self.skipped)
        _require_matches("operations", options.operations, known, self.skipped)
        chosen = [each for each in document.operations if any(_matches(each, glob) for glob in options.include)]
        readers = {each.path: each for each in known if each.method == "GET"}
        counts = Counter(each.name for each in chosen + declared)
        built: dict[str, HTTPTool] = {}
        for listed in chosen + declared:
            try:
                if counts[listed.name] > 1:
                    raise Inexpressible("two operations have this name")
                built[listed.name] = self._tool(document, listed, readers.get(listed.path))
            except Inexpressible as reason:
                self.skipped[listed.name] = str(reason)
        for name, why in self.skipped.items():
            log.warning("The operation %s is left out: %s", name, why)
        if tools := [built[each.name] for each in chosen + declared if each.name in built]:
            self._require_fixed(tools, chosen + declared)
        self._require_fields([each for each in chosen + declared if each.name in built], readers.values())
        self.names = [tool.name for tool in tools]
        return tools

    def _tool(self, document: Document, listed: Listed, get: Listed | None) -> HTTPTool:
        settings = self._settings(listed)
        operation = self._operation(document, listed, settings)
        if is_write(listed.method, settings):
            operation = self._write(document, listed, get, settings, operation)
        else:
            check_read_settings(listed.name, self._options.operations.get(listed.name, Settings()))
        parts = (str(listed.definition.get(key) or "").strip() for key in ("summary", "description"))
        description = clean("\n".join(dict.fromkeys(filter(None, parts)))[:MAX_DESCRIPTION_CHARACTERS])
        return assemble(operation, settings, description or operation.title, self._visible, self._authorize)

    def _operation(self, document: Document, listed: Listed, settings: Settings) -> HTTPOperation:
        shared = {key: source for key, source in self._options.fixed.items() if key not in settings.fixed}
        sources = shared | settings.fixed
        return HTTPOperation(
            backend=self._backend,
            name=portable_name(listed.name),
            title=settings.title or _title(listed),
            endpoint=endpoint_of(document, listed, sources),
            sources=sources,
            fields=None if settings.fields == EVERYTHING else settings.fields,
        )

    def _write(
        self, document: Document, listed: Listed, get: Listed | None, settings: Settings, write: HTTPOperation
    ) -> HTTPOperation:
        write = replace(
            write, answers_with_page=declares_page(document, listed), answers_by_item=declares_statuses(listed)
        )
        is_automatic = listed.method in ("PUT", "PATCH", "DELETE") and not self._backend.previews_url
        if not (settings.preview == "get" or (get and is_automatic and not settings.preview)):
            return write
        get = get or replace(listed, name=f"GET {listed.path}", method="GET")
        if reader := self._reader(document, get, write):
            return replace(write, reader=reader, marks=marks_of(document, get, listed))
        if settings.preview == "get":
            raise ConfigError(
                f'operations.{listed.name}.preview is "get", but {get.name} is a write, or needs parameters that '
                "this write lacks or fixes differently. Give them under fixed, or choose another preview."
            )
        return write

    def _reader(self, document: Document, get: Listed, write: HTTPOperation) -> HTTPOperation | None:
        """The GET of the same path, if it changes nothing and the write's arguments lead it to the same record."""
        own = self._settings(get)
        if own.writes:
            return None
        settings = Settings(fixed=own.fixed | dict(write.sources), fields=own.fields)
        try:
            reader, as_declared = (self._operation(document, get, each) for each in (settings, own))
        except Inexpressible:
            return None
        given = {(each.location, each.name) for each in write.endpoint.parameters}
        needed = {(each.location, each.name) for each in reader.endpoint.parameters if each.required and each.argument}
        only_its_own = reader.endpoint.fixed.keys() - write.endpoint.fixed.keys()
        if not needed <= given or only_its_own & given:
            return None
        try:
            return replace(reader, may_read=permission(as_declared, own, self._visible, self._authorize))
        except ConfigError as error:
            raise ConfigError(f"{error} It is asked because this GET previews {write.name}.") from None

    def _settings(self, listed: Listed) -> Settings:
        """Globs apply in order, and then the exact name. Their fixed values add up."""
        merged: dict[str, Any] = {"fixed": {}}
        for glob, each in sorted(self._options.operations.items(), key=lambda entry: entry[0] == listed.name):
            if _matches(listed, glob):
                own = {key: getattr(each, key) for key in each.model_fields_set}
                merged |= own | {"fixed": merged["fixed"] | each.fixed}
        return Settings(**merged)

    def _require_fields(self, included: list[Listed], gets: Iterable[Listed]) -> None:
        """A write often answers with its record, and only the application knows the shape of that answer."""
        whole = [each for each in included if is_write(each.method, own := self._settings(each)) and not own.fields]
        for get in (each for each in gets if self._settings(each).fields not in (None, EVERYTHING)):
            if names := [each.name for each in whole if _is_same_resource(get.path, each.path)]:
                raise ConfigError(
                    f"{get.name} has fields, but the answer of {', '.join(names)} could show what they hide. Under "
                    'operations.NAME, give each such write its own fields, or fields = ["*"] to keep everything.'
                )

    def _require_fixed(self, tools: list[HTTPTool], listed: list[Listed]) -> None:
        """A misspelt name would leave the real parameter to the model."""
        tables = {f"operations.{glob}.fixed": (glob, each.fixed) for glob, each in self._options.operations.items()}
        for label, (glob, fixed) in ({"fixed": ("*", self._options.fixed)} | tables).items():
            names = {portable_name(each.name) for each in listed if _matches(each, glob)}
            endpoints = [tool.operation.endpoint for tool in tools if tool.name in names]
            used = {key for endpoint in endpoints for key in endpoint.fixed.values()}
            if endpoints and (unused := [key for key in fixed if key not in used]):
                choices = {each.name for endpoint in endpoints for each in endpoint.parameters}
                raise ConfigError(
                    f"{label}.{unused[0]} is no parameter or body field of an included operation. "
                    + suggestion(unused[0], choices)
                )


def _bound(tool: HTTPTool, identity: Identity) -> HTTPTool:
    """An approval must not outlive the fixed values that it was previewed with, so they are part of the target."""
    if not (tool.writes and tool.operation.endpoint.fixed):
        return tool
    try:
        values = sorted(tool.operation.fixed_values(identity).items())
    except Refused:
        values = []
    return replace(tool, target=f"{tool.target} #{digest(values):.16}")


def _is_same_resource(get_path: str, write_path: str) -> bool:
    """The path above the GET's, or any in its collection: /orders/{id} has /orders and all that is below that."""
    get, write = (
        re.findall(r"[^/:]+", re.sub(r"\.\w+$", "", PLACEHOLDER.sub("{}", path))) for path in (get_path, write_path)
    )
    collection = get[:-1] if get[-1:] == ["{}"] else get
    return write == get[:-1] or write[: len(collection)] == collection


def _title(listed: Listed) -> str:
    """A generated name, such as update_ticket_tickets__id__patch, makes a poor heading for a card."""
    summary = clean(str(listed.definition.get("summary") or "")).strip().removesuffix(".")
    return summary if 0 < len(summary) <= MAX_TITLE_CHARACTERS else title_of(listed.name)


def _matches(listed: Listed, glob: str) -> bool:
    return listed.name == glob or fnmatchcase(listed.name, glob) or portable_name(listed.name) == glob


def _require_matches(key: str, globs: Iterable[str], known: list[Listed], unreadable: Mapping[str, str]) -> None:
    for glob in globs:
        if not any(_matches(each, glob) for each in known):
            notes = "".join(f" The path {path} was not read: {why}." for path, why in list(unreadable.items())[:3])
            names = [each.name for each in known]
            # Frameworks add the route to a handler's name.
            hint = suggestion(glob, [name for name in names if glob in name] or names)
            raise ConfigError(f"{key} has {glob!r}, which matches no operation. {hint}{notes}")


def _check_receipts(receipts: str | None, operations: Mapping[str, Settings]) -> None:
    """Of a write whose handler stores no key, the endpoint would say not_applied even if it happened."""
    remedy = 'Set receipt = "endpoint" under operations.NAME for each write whose handler stores its Idempotency-Key.'
    names = [name for name, each in operations.items() if each.receipt == "endpoint"]
    if receipts and not names:
        raise ConfigError(f"receipts is set, but no write uses it. {remedy}")
    if glob := next((name for name in names if re.search(r"[*?[]", name)), None):
        raise ConfigError(f"operations.{glob} would claim receipts for writes that are added later too. {remedy}")


def _url(key: str, url: str, base_url: str = "") -> str:
    whole = base_url + url if str(url).startswith("/") else str(url)
    try:
        is_usable = re.fullmatch(r"https?://[^/@?#{}\s]+(/[^?#{}\s]*)?", whole) and httpx2.URL(whole).host
    except httpx2.InvalidURL:
        is_usable = None
    if not is_usable:
        example = "a path such as /yada/" + key + ", or " if base_url else ""
        raise ConfigError(
            f"{key} must be {example}a URL such as https://api.example.com/v1, with no password or query."
        )
    return whole.rstrip("/")
