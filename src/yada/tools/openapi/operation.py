"""Calls one operation of a backend: the read or write itself, its preview and its receipt."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from urllib.parse import quote

from yada.core.context import Context
from yada.core.errors import Refused
from yada.core.identity import Identity
from yada.core.previews import Applied, NotApplied, Preview, Receipt, Unknown
from yada.core.text import digest, to_json
from yada.tools.base import Arguments, Hook, InvalidArguments
from yada.tools.external import AMBIGUOUS_REFUSALS, preview_from, receipt_from
from yada.tools.openapi import cards
from yada.tools.openapi.endpoints import Endpoint
from yada.tools.openapi.marks import Marks
from yada.tools.openapi.narrowing import error_in, narrowed, with_outcome
from yada.tools.openapi.requests import FixedValues, Request, Routes, build_request, with_fixed_fields
from yada.tools.openapi.settings import fixed_value
from yada.tools.openapi.transport import BackendError, Response, Transport

log = logging.getLogger("yada.tools")

CONTENT_VERSION = "content:"
ABSENT = "content:none"
_QUALIFIED = {
    202: "But the application has only accepted it (202). It is not done yet and may still fail. Tell the user so.",
    207: "Each item has its own status (207), and any of them may have failed. Report only what each status says.",
}


@dataclass(frozen=True, kw_only=True)
class Backend:
    base_url: str
    previews_url: str | None
    receipts_url: str | None
    routes: Routes
    transport: Transport


@dataclass(frozen=True, kw_only=True)
class HTTPOperation:
    backend: Backend
    name: str
    title: str
    endpoint: Endpoint
    sources: Mapping[str, Any]
    """Where fixed values come from."""
    fields: list[str] | None
    answers_with_page: bool = False
    answers_by_item: bool = False
    """Whether it declares a 207, since a receipt does not say what the status was."""
    reader: "HTTPOperation | None" = None
    """The GET that previews this write."""
    may_read: Hook[bool] | None = None
    """On a reader: whether this user may see its answer."""
    marks: Marks = field(default_factory=Marks)

    async def read(self, ctx: Context, arguments: Arguments) -> Any:
        response = await self._send(ctx, self._request(ctx, arguments))
        return self._result(self._checked(response, arguments), narrowed)

    async def write(self, ctx: Context, arguments: Arguments, receipt: Hook[Receipt] | None) -> Any:
        response = await self.send_write(ctx, arguments)
        if receipt and response.status in AMBIGUOUS_REFUSALS:
            # Asked here, since a confirmed refusal should keep the backend's own words.
            try:
                answer = await receipt(replace(ctx, purpose="receipt"), arguments)
            except Refused:  # it is the lookup that did not happen
                answer = Unknown()
            if isinstance(answer, Applied):
                return answer.result
            if not isinstance(answer, NotApplied):
                raise BackendError(f"{self.name} answered {response.status}, and no receipt confirms it")
        if response.succeeded and response.is_page and not self.answers_with_page:
            raise BackendError(
                f"{self.name} answered {response.status} with an HTML page, which may be a sign-in page. "
                "Check base_url and the credentials, or declare text/html among its responses"
            )
        note = _QUALIFIED.get(response.status)
        if response.succeeded and response.shortfall:
            return f"{note or 'Done.'} The application's answer is left out: {response.shortfall}."
        result = self._result(self._checked(response, arguments), partial(with_outcome, by_item=response.status == 207))
        return f"{note}\n{result if isinstance(result, str) else to_json(result)}" if note else result

    async def send_write(self, ctx: Context, arguments: Arguments) -> Response:
        request = self._request(ctx, arguments)
        # Bare, so that it is the very text that a receipt lookup asks for.
        request.headers["idempotency-key"] = ctx.operation_id or ""
        # A weak ETag never satisfies If-Match, and the backend knows nothing of a version made from content.
        if (version := ctx.state_version) and not version.startswith(("W/", CONTENT_VERSION)):
            is_etag = (self.reader or version.startswith('"')) and version.isascii() and version.isprintable()
            request.headers["if-match"] = version if is_etag else f'"{quote(version, safe=":+/=")}"'
        elif version == ABSENT:
            request.headers["if-none-match"] = "*"
        return await self._send(ctx, request)

    async def preview_by_get(self, ctx: Context, arguments: Arguments) -> Preview:
        assert self.reader
        own = {(each.location, each.name): arguments.get(each.argument) for each in self.endpoint.parameters}
        shared = {
            each.argument: value
            for each in self.reader.endpoint.parameters
            if each.argument and (value := own.get((each.location, each.name))) is not None
        }
        response = await self._send(ctx, self.reader._request(ctx, shared))
        method, fields = self.endpoint.method, self.reader.fields
        if response.status == 404 and method == "PUT":
            return Preview(self.title, ABSENT, cards.changes(self.endpoint, self.marks, None, arguments))
        record = self.reader._checked(response, shared).value()
        shown = narrowed(record, fields or self.fields, mask=method != "DELETE")
        changes = cards.changes(self.endpoint, self.marks, shown, arguments)
        # What the card hides must not blind the check to what this write would overwrite.
        unmasked = replace(self.marks, secret=frozenset())
        overwritten = [] if method == "DELETE" else cards.changes(self.endpoint, unmasked, record, arguments)
        # The GET's own check may ask about a parameter that only this write fixes.
        fixed = {name: value for (_, name), value in self.reader.fixed_values(ctx.identity).items()}
        return Preview(
            self.title,
            version=response.etag or CONTENT_VERSION + digest(narrowed(record, fields), overwritten),
            changes=changes if not self.reader.may_read or await self.reader.may_read(ctx, fixed | shared) else [],
            effects=["Replaces the whole record"] if method == "PUT" else [],
        )

    async def preview_by_endpoint(self, ctx: Context, arguments: Arguments) -> Preview:
        fixed = self.fixed_values(ctx.identity)
        complete = arguments | {name: value for (location, name), value in fixed.items() if location != "body"}
        if fields := {name: value for (location, name), value in fixed.items() if location == "body"}:
            complete["body"] = with_fixed_fields(arguments.get("body", {}), fields)
        response = await self._post(ctx, self.backend.previews_url, self.name, complete)
        return preview_from(self._checked(response, arguments).value())

    async def receipt(self, ctx: Context, arguments: Arguments) -> Receipt:
        about = {"tool": self.name, "tenant": ctx.identity.tenant, "user": ctx.identity.user}
        response = await self._post(ctx, self.backend.receipts_url, ctx.operation_id or "", about)
        answer = receipt_from(response.value()) if response.succeeded else Unknown()
        if isinstance(answer, Unknown):  # its words may say what the backend lacks
            log.info("The receipt of %s is unknown: %s. DEBUG logs the answer.", ctx.operation_id, response.status)
            log.debug("The receipt of %s: %.300r", ctx.operation_id, response.text)
        if isinstance(answer, Applied) and self.fields:
            return Applied(with_outcome(answer.result, self.fields, by_item=self.answers_by_item))
        return answer

    def fixed_values(self, identity: Identity) -> FixedValues:
        values = {place: fixed_value(self.sources[key], identity) for place, key in self.endpoint.fixed.items()}
        for name in self.endpoint.integer_fields:
            if isinstance(value := values["body", name], str) and value.isdecimal() and value == str(int(value)):
                values["body", name] = int(value)
        return values

    def _request(self, ctx: Context, arguments: Arguments) -> Request:
        try:
            return build_request(self.endpoint, arguments, self.fixed_values(ctx.identity), self.backend.routes)
        except InvalidArguments as error:
            raise Refused(f"The request cannot be made: {error}.") from error

    async def _send(self, ctx: Context, request: Request) -> Response:
        return await self.backend.transport.send(ctx, self.backend.base_url, request)

    async def _post(self, ctx: Context, url: str | None, name: str, body: object) -> Response:
        """To the previews or receipts endpoint. A fixed header may be what selects the tenant's database."""
        fixed = [each for each in self.endpoint.parameters if each.location == "header" and not each.argument]
        endpoint = Endpoint(method="POST", path=f"/{name}", parameters=fixed)
        request = replace(self, endpoint=replace(endpoint, fixed=self.endpoint.fixed))._request(ctx, {})
        request.headers["content-type"] = "application/json"
        return await self.backend.transport.send(ctx, url or "", replace(request, content=to_json(body).encode()))

    def _result(self, response: Response, narrow: Callable[[Any, list[str]], Any]) -> Any:
        result = narrow(response.value(), self.fields) if self.fields else response.text or None
        return {"status": response.status} if result is None else result

    def _checked(self, response: Response, arguments: Arguments) -> Response:
        if response.refused:
            raise response.refusal(partial(error_in, body=arguments.get("body")) if self.fields else None)
        if not response.succeeded:
            hint = "; redirects are not followed, so check base_url and the path" if response.status < 400 else ""
            raise BackendError(f"the backend answered {response.status}{hint}")
        if response.shortfall:
            raise Refused(f"The application's answer cannot be used: {response.shortfall}. Try asking for less.")
        return response
