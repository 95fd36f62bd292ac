import asyncio
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import httpx2
from pydantic import ValidationError

from yada.core.context import Context
from yada.core.errors import ConfigError, Refused, Unavailable
from yada.core.identity import Identity
from yada.core.text import digest
from yada.tools.base import Tool, Toolset, Visible
from yada.tools.credentials import Credentials, check_credentials
from yada.tools.mistakes import describe
from yada.tools.openapi.assembly import HTTPTool
from yada.tools.openapi.catalog import Catalog
from yada.tools.openapi.checks import check_receipts
from yada.tools.openapi.document import Document, Source, is_url
from yada.tools.openapi.operation import Backend
from yada.tools.openapi.requests import Routes
from yada.tools.openapi.settings import Declared, Function, Options, Settings
from yada.tools.openapi.transport import Transport

log = logging.getLogger("yada.tools")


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
        check_receipts(receipts, self._options.operations)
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
        catalog = Catalog(Document.load(self._source), self._options, self._backend, self._visible, self._authorize)
        self.names, self.skipped = [tool.name for tool in catalog.tools], catalog.skipped
        return catalog.tools


def _bound(tool: HTTPTool, identity: Identity) -> HTTPTool:
    """An approval must not outlive the fixed values that it was previewed with, so they are part of the target."""
    if not (tool.writes and tool.operation.endpoint.fixed):
        return tool
    try:
        values = sorted(tool.operation.fixed_values(identity).items())
    except Refused:
        values = []
    return replace(tool, target=f"{tool.target} #{digest(values):.16}")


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
