"""A provider reached over HTTP: its settings, and the course of one request."""

import asyncio
import json
import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, ClassVar

import httpx2

from yada.core.errors import ConfigError
from yada.core.messages import Message, Native, Reply, Request, Usage
from yada.core.text import check_nesting, clean, to_json
from yada.providers import prices
from yada.providers.base import OnText, Provider, ProviderError
from yada.providers.failures import rejects_reasoning
from yada.providers.reading import Json, Reader
from yada.providers.transports import Http, Sdk, is_exposed

# Larger windows exist, but a few rounds that filled one would spend a run's whole `total_tokens`.
DEFAULT_CONTEXT_TOKENS = 200_000
# After the reply has ended, how long to wait for its usage and for the connection to become reusable.
LINGER_SECONDS = 3
# For servers that report no usage. It is low for English, so that limits and budgets err towards stopping early.
BYTES_PER_TOKEN = 3
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class WireProvider(Provider):
    default_url: ClassVar[str | None] = None
    url_variable: ClassVar[str] = ""
    key_variables: ClassVar[Sequence[str]] = ()
    needs_key: ClassVar[bool] = True
    """At its default address. A gateway may need none."""
    sellers: ClassVar[Sequence[str]] = ()
    """Where genai-prices may list its models."""
    sdk: ClassVar[str] = ""
    sdk_clients: ClassVar[Mapping[str, str]] = {}
    is_sse: ClassVar[bool] = True
    context_tokens: int = DEFAULT_CONTEXT_TOKENS

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        effort: str | None = None,
        output_tokens: int | None = None,
        context_tokens: int | None = None,
        timeout_seconds: float = 300,
        price: Mapping[str, float] | None = None,
        extra: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        client: object = None,
    ) -> None:
        """
        Args:
            effort: How hard the model reasons, in its provider's own words, such as "low" or "high".
            output_tokens: The most that this model may write, where that is below the agent's limit.
                The default is half of `context_tokens`, if that is given.
            context_tokens: The window to keep conversations within.
            timeout_seconds: The longest silence from the provider.
            price: US dollars for a million `input` and `output` tokens, in place of the listed price.
            extra: Merged into every request's body. None as a value removes a field.
            client: The SDK's async client for a cloud, or the cloud's name to build one from the environment.
        """
        _require(isinstance(model, str) and model.strip(), "The model's name must be text that is not empty.")
        _require(isinstance(effort, str | None), f'effort must be text such as "low", not {effort!r}.')
        _require(isinstance(api_key, str | None), "api_key must be text.")
        for setting, value in ("output_tokens", output_tokens), ("context_tokens", context_tokens):
            _require(value is None or (type(value) is int and value > 0), f"{setting} must be a whole number above 0.")
        _require(type(timeout_seconds) in (int, float) and timeout_seconds > 0, "timeout_seconds must be above 0.")
        self.model, self.effort, self.output_tokens = model.strip(), effort, output_tokens
        self.context_tokens, self._window_is_set = context_tokens or self.context_tokens, bool(context_tokens)
        self.extra, own_headers = _table("extra", extra), _table("headers", headers)
        if context_tokens and not output_tokens:  # some servers refuse a limit that leaves no room for the prompt
            self.output_tokens = context_tokens // 2
        self._price: prices.Price | prices.Listing | None = None if price is None else prices.stated(price)
        self._was_looked_up = not self.sellers
        self._key, self._key_problem = "", ""
        self._transport: Http | Sdk
        if client is not None:
            _require(self.sdk, f"{type(self).__name__} takes no client=. Use base_url= and headers=.")
            _require(not (base_url or api_key), "client= has its own address and key: leave out base_url and api_key.")
            self._transport = Sdk(self.sdk, client, self.sdk_clients, _checked(own_headers), timeout_seconds)
            return
        url = base_url or os.environ.get(self.url_variable) or self.default_url
        variable = None if api_key else next(filter(os.environ.get, self.key_variables), None)
        self._key, address = (os.environ[variable] if variable else api_key or "").strip(), self._valid(url)
        if self.needs_key and url == self.default_url and not self._key:
            self._key_problem = f"needs a key. Set {self.key_variables[0]}, or pass api_key=."
        elif variable and self._key and is_exposed(address):
            self._key_problem = (
                f"would send {variable} to {httpx2.URL(address).host} over plain HTTP. "
                "Use an https:// address, unset the variable, or pass that server's own key as api_key=."
            )
        sent = _checked(self._headers(self._key) | {name.lower(): value for name, value in own_headers.items()})
        self._transport = Http(self._root(address), sent, timeout_seconds, is_sse=self.is_sse)

    @abstractmethod
    def _path(self) -> str: ...

    @abstractmethod
    def _body(self, request: Request) -> Json:
        """The request in the provider's format. Any `native` in it is this model's own."""

    @abstractmethod
    def _reader(self, request: Request, on_text: OnText) -> Reader: ...

    def _headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def _root(self, url: str) -> str:
        return url

    def _accepts(self, native: Native) -> bool:
        return native.provider == self.name and native.model == self.model

    def check(self) -> None:
        if self._key_problem:
            raise ConfigError(f"{self.label} {self._key_problem}")
        if isinstance(self._transport, Sdk):
            self._transport.client()

    async def cost(self, usage: Usage, hour_cache_tokens: int = 0) -> float | None:
        if not self._was_looked_up:
            await asyncio.to_thread(self._look_up)
        return self._price.cost(usage, hour_cache_tokens) if self._price else None

    async def reply(self, request: Request, on_text: OnText) -> Reply:
        try:
            self.check()
        except ConfigError as error:
            raise ProviderError("bad_key", str(error)) from None
        limit = min(request.output_tokens, self.output_tokens or request.output_tokens)
        request = replace(request, messages=self._replayable(request.messages), output_tokens=limit)
        try:
            return await self._ask(request, on_text)
        except ProviderError as error:
            if not (rejects_reasoning(error) and any(message.native for message in request.messages)):
                raise
        # Reasoning is tied to the account, and by some models to the instructions, tools and history before it.
        bare = [replace(message, native=None) for message in request.messages]
        reply = await self._ask(replace(request, messages=bare), on_text)
        return replace(reply, native=Native(self.name, self.model, reply.native and reply.native.data, True))

    async def close(self) -> None:
        await self._transport.close()

    def _replayable(self, messages: Sequence[Message]) -> list[Message]:
        sent, is_stale = list(messages), False
        for at in reversed(range(len(sent))):
            if native := sent[at].native:
                is_own = self._accepts(native)
                if is_stale or not is_own or native.data is None:
                    sent[at] = replace(sent[at], native=None)
                is_stale |= is_own and native.starts_afresh
        return sent

    async def _ask(self, request: Request, on_text: OnText) -> Reply:
        reader, body = self._reader(request, on_text), _merged(self._body(request), self.extra)
        try:
            try:
                await self._stream(body, reader)
                reply = self._reply_of(reader)
            except _MALFORMED as error:
                raise ProviderError("broken_stream", f"the stream is malformed: {error!r:.500}") from error
        except ProviderError as error:
            cause = str(error).replace(self._key, "[key]") if len(self._key) >= 8 else str(error)
            error.args, error.usage = (f"{self.label}: {cause}",), await self._priced(reader)
            raise
        reader.usage = _completed(reader.usage, body, reply, request.output_tokens)
        return replace(reply, usage=await self._priced(reader))

    async def _stream(self, body: Json, reader: Reader) -> None:
        try:
            async with asyncio.timeout(None) as linger, aclosing(self._transport.events(self._path(), body)) as events:
                async for event in events:
                    reader.read(event)
                    if reader.stop and linger.when() is None:
                        linger.reschedule(asyncio.get_running_loop().time() + LINGER_SECONDS)
        except TimeoutError:
            pass
        except ProviderError as error:
            if not (reader.stop and error.__cause__):  # a connection that fails after the end has lost nothing
                raise

    def _reply_of(self, reader: Reader) -> Reply:
        if not reader.stop:
            raise ProviderError("broken_stream", "the stream ended before the reply did")
        ending = reader.ending()
        if ending != "finished" and ending != "cut_short":
            raise ProviderError(ending, f"the reply stopped with {reader.stop!r:.200}")
        if ending == "cut_short":
            return Reply("".join(reader.pieces), cut_short=True)
        native = None
        if data := reader.native():
            check_nesting(data)  # with the cleaning, this makes it storable
            native = Native(self.name, self.model, json.loads(clean(json.dumps(data, ensure_ascii=False))))
        return Reply("".join(reader.pieces), reader.calls(), native=native)

    async def _priced(self, reader: Reader) -> Usage:
        usage = reader.usage
        return replace(usage, cost=await self.cost(usage, reader.hour_cache_tokens)) if usage.total_tokens else usage

    def _look_up(self) -> None:
        listing = prices.find(self.sellers, self.model.removeprefix("models/"))
        self._price = self._price or listing
        if listing and listing.context_tokens and not self._window_is_set:
            self.context_tokens = min(listing.context_tokens, self.context_tokens)
        self._was_looked_up = True

    def _valid(self, url: object) -> str:
        problem = f"{type(self).__name__} needs a base_url such as http://localhost:8000/v1, without a query."
        try:
            parsed = httpx2.URL(str(url).strip())
        except httpx2.InvalidURL:
            raise ConfigError(problem) from None
        _require(parsed.scheme in ("http", "https") and parsed.host and not parsed.query, problem)
        return str(parsed).rstrip("/")


def _completed(usage: Usage, body: Json, reply: Reply, output_limit: int) -> Usage:
    """Estimate each count that the server left out, or its replies would spend nothing of any limit or budget."""
    if not usage.input_tokens:
        usage = replace(usage, input_tokens=_estimate(body))
    if not usage.output_tokens:
        written = [
            reply.text,
            *(call.name + call.arguments for call in reply.calls),
            reply.native and reply.native.data,
        ]
        usage = replace(usage, output_tokens=output_limit if reply.cut_short else _estimate(written))
    return usage


def _estimate(content: object) -> int:
    return len(to_json(content).encode()) // BYTES_PER_TOKEN


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ConfigError(problem)


def _table(setting: str, value: Mapping[str, Any] | None) -> Json:
    try:
        table: Json = json.loads(json.dumps({**(value or {})}, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{setting} must be a table of JSON values: {error}") from None
    return table


def _checked(headers: Json) -> dict[str, str]:
    """Checked here because the HTTP library's own error would quote the secret."""
    for name, value in headers.items():
        is_legal = isinstance(value, str) and (name + value).isascii() and (name + value).isprintable()
        _require(is_legal, f"The header {name!r} must be one line of ASCII text. Check the key for stray characters.")
    return {name: value.strip() for name, value in headers.items()}


def _merged(body: Json, extra: Json) -> Json:
    merged = dict(body)
    for key, value in extra.items():
        both_tables = isinstance(value, dict) and isinstance(body.get(key), dict)
        merged[key] = _merged(body[key], value) if both_tables else value
    return {key: value for key, value in merged.items() if value is not None}
