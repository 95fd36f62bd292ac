"""Sends one request, once: no retry, no redirect, no cookie kept, and no more read than the cap."""

import json
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from yada.core.context import Context
from yada.core.errors import Refused
from yada.core.text import to_json
from yada.loopback import UNPROXIED
from yada.tools.credentials import CredentialError, Credentials, headers_for
from yada.tools.openapi.requests import Request
from yada.tools.redaction import Redactor

log = logging.getLogger("yada.tools")

_PAGE_START = re.compile(r"\s*<(!doctype html|html)", re.IGNORECASE)
_TAG = re.compile(r"<[!/A-Za-z]")
_BINARY = re.compile(r"(image|audio|video|font)/|application/(pdf|zip|gzip|octet-stream|vnd\.(ms-|openxml))")


@dataclass(frozen=True)
class Response:
    status: int
    etag: str | None
    media_type: str
    text: str
    shortfall: str | None = None
    """Why `text` is not the whole body, if it is not."""

    @property
    def succeeded(self) -> bool:
        return 200 <= self.status < 300

    @property
    def refused(self) -> bool:
        return 400 <= self.status < 500

    @property
    def is_page(self) -> bool:
        """Many frameworks label everything as HTML, even JSON, "OK" or nothing."""
        if "html" not in self.media_type:
            return bool(_PAGE_START.match(self.text))
        return bool(self.shortfall or (_TAG.search(self.text) and self.value() == self.text))

    def value(self) -> Any:
        """The body as JSON, or else as text."""
        try:
            return json.loads(self.text)
        except (ValueError, RecursionError):
            return self.text

    def refusal(self, narrow: Callable[[Any], Any] | None = None) -> Refused:
        is_markup = self.text.lstrip().startswith("<")  # a framework's error page is noise, or a stack trace
        detail = "" if is_markup else self.text.strip()
        if narrow and isinstance(value := self.value(), dict | list):
            detail = to_json(error) if (error := narrow(value)) else ""
        return Refused(f"The application answered {self.status}" + (f": {detail}" if detail else "."))


class BackendError(Exception):
    """An answer that is neither a success nor a refusal."""


class Transport:
    def __init__(self, credentials: Credentials | None, max_bytes: int) -> None:
        self._credentials, self._max_bytes = credentials, max_bytes
        self._client: httpx2.AsyncClient | None = None

    def open(self) -> httpx2.AsyncClient:
        self._client = self._client or httpx2.AsyncClient(
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),  # one client serves every user
            timeout=httpx2.Timeout(None, connect=5, pool=10),  # the engine sets the deadline of a call
            # Sooner than servers drop an idle connection: a write that meets the drop would be uncertain.
            limits=httpx2.Limits(max_connections=100, max_keepalive_connections=20, keepalive_expiry=1),
            mounts=UNPROXIED,
        )
        return self._client

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.aclose()

    async def send(self, ctx: Context, base_url: str, request: Request) -> Response:
        """Raises Refused only if nothing was sent."""
        proof = await self._proof(ctx)
        # Compression can alter or weaken an ETag.
        headers = {"accept": "application/json, */*;q=0.5", "accept-encoding": "identity", "user-agent": "yada"}
        TraceContextTextMapPropagator().inject(headers)  # the trace alone: baggage may hold anything
        headers |= request.headers | proof
        if "cookie" in proof and "cookie" in request.headers:
            own = {each.partition("=")[0].strip() for each in proof["cookie"].split(";")}
            others = [each for each in request.headers["cookie"].split("; ") if each.partition("=")[0] not in own]
            headers["cookie"] = "; ".join([proof["cookie"], *others])
        outgoing = httpx2.Request(request.method, base_url + request.path, headers=headers, content=request.content)
        try:
            response = await self.open().send(outgoing, stream=True)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout) as error:
            log.warning("Run %s: no connection to %s: %r", ctx.run_id, base_url, error)
            raise Refused("The application could not be reached, so nothing was sent.") from error
        if response.status_code == 401:  # otherwise only the model would hear of it
            log.warning("Run %s: %s answered 401. Check the toolset's credentials.", ctx.run_id, base_url)
        kind = response.headers.get("content-type", "").partition(";")[0].lower()
        try:
            content, shortfall = await self._read(response, kind)
        finally:
            await response.aclose()
        text = content.decode(response.encoding or "utf-8", "replace").removeprefix("\ufeff")
        redact = Redactor(self._credentials, proof)
        return Response(response.status_code, response.headers.get("etag"), kind, redact(text), shortfall)

    async def _proof(self, ctx: Context) -> dict[str, str]:
        try:
            return await headers_for(self._credentials, ctx)
        except CredentialError as error:
            log.error("Run %s: no credential: %s", ctx.run_id, error)
            raise Refused("The assistant could not sign in to the application, so nothing was sent.") from None

    async def _read(self, response: httpx2.Response, kind: str) -> tuple[bytearray, str | None]:
        """The status has already said what happened, so a broken body is not an error here."""
        content = bytearray()
        if _BINARY.match(kind):
            return content, f"it is {kind:.60}, not text"
        try:
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > self._max_bytes:
                    return bytearray(), f"it is larger than {self._max_bytes} bytes"
        except httpx2.RequestError:
            return bytearray(), "it broke off"
        return content, None
