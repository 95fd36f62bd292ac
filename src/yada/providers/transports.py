"""Two ways to send a request and get its events: over Yada's own connections, or through an SDK's client."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import aclosing, contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import httpx2

from yada.core.errors import ConfigError
from yada.core.text import clean
from yada.loopback import UNPROXIED, is_local
from yada.providers.base import ProviderError
from yada.providers.failures import failure
from yada.providers.reading import Json

STREAMS_PER_CLIENT = 16
MAX_STREAM_BYTES = 64_000_000
MAX_ERROR_BYTES = 64_000

_CLOUD_LIBRARIES = {"bedrock": "boto3", "vertex": "google.auth"}
_tls = cache(httpx2.create_ssl_context)


def is_exposed(url: httpx2.URL | str) -> bool:
    """Whether requests to it leave this machine unencrypted."""
    url = httpx2.URL(url)
    return url.scheme == "http" and not is_local(url.host)


class Http:
    """httpx2 scans its whole pool at each request's start and end, so many small pools stand in for a large one."""

    def __init__(self, base_url: str, headers: Mapping[str, str], seconds: float, *, is_sse: bool) -> None:
        self._base_url, self._is_sse = base_url, is_sse
        self._headers = {"content-type": "application/json", **headers}
        self._timeout = httpx2.Timeout(seconds, connect=min(seconds, 10))
        # Connections belong to an event loop. Each has its clients, and a stack with one entry per free place.
        self._pools: dict[asyncio.AbstractEventLoop, tuple[list[httpx2.AsyncClient], list[httpx2.AsyncClient]]] = {}

    async def events(self, path: str, body: Json) -> AsyncGenerator[Any]:
        url, content = self._base_url + path, clean(json.dumps(body, ensure_ascii=False, separators=(",", ":")))
        try:
            with self._client() as client:
                async with client.stream("POST", url, content=content.encode()) as response:
                    if response.status_code != 200:
                        raise failure(await _start_of(response), response.status_code, response.headers)
                    size = 0
                    async with aclosing(_sse(response) if self._is_sse else _lines(response)) as payloads:
                        async for payload in payloads:
                            _check_size(size := size + len(payload))
                            if payload.strip() and payload != "[DONE]":
                                yield json.loads(payload)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            where = httpx2.URL(url).netloc.decode()
            raise ProviderError("overloaded", f"could not connect to {where} ({error!r}). Check base_url.") from error
        except httpx2.HTTPError as error:
            raise ProviderError("broken_stream", repr(error)) from error

    async def close(self) -> None:
        clients, _ = self._pools.pop(asyncio.get_running_loop(), ([], []))
        for client in clients:
            await client.aclose()

    @contextmanager
    def _client(self) -> Iterator[httpx2.AsyncClient]:
        clients, free = self._pools.setdefault(asyncio.get_running_loop(), ([], []))
        if not free:
            limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=60)
            clients.append(
                httpx2.AsyncClient(
                    headers=self._headers, timeout=self._timeout, limits=limits, verify=_tls(), mounts=UNPROXIED
                )
            )
            free += clients[-1:] * STREAMS_PER_CLIENT
        client = free.pop()
        try:
            yield client
        finally:
            free.append(client)


async def _sse(response: httpx2.Response) -> AsyncGenerator[str]:
    async for event in httpx2.EventSource(response, max_event_size=MAX_STREAM_BYTES):
        yield event.data


async def _lines(response: httpx2.Response) -> AsyncGenerator[bytes]:
    """Not `aiter_lines`, which also splits at characters that JSON leaves unescaped, such as U+2028."""
    line = bytearray()
    async for chunk in response.aiter_bytes():
        *ends, start = chunk.split(b"\n")
        for end in ends:
            yield bytes(line + end)
            line.clear()
        line += start
        _check_size(len(line))
    yield bytes(line)


def _check_size(size: int) -> None:
    if size > MAX_STREAM_BYTES:
        raise ProviderError("bad_request", f"the reply passed {MAX_STREAM_BYTES} bytes without ending")


async def _start_of(response: httpx2.Response) -> str:
    async for start in response.aiter_text(MAX_ERROR_BYTES):
        return start
    return ""


class Sdk:
    """An `anthropic` or `openai` client, which brings a cloud's address and authentication."""

    def __init__(
        self, package: str, client: object, named: Mapping[str, str], headers: Mapping[str, str], seconds: float
    ) -> None:
        try:
            self._sdk = import_module(package)
        except ImportError:
            raise ConfigError(f"client= needs the {package} SDK: pip install 'yada-harness[{package}]'") from None
        if isinstance(client, str) and client in named and (library := _CLOUD_LIBRARIES.get(client)):
            try:
                import_module(library)
            except ImportError:
                raise ConfigError(f"client={client!r} needs {library}: pip install '{package}[{client}]'") from None
        self._options = {"max_retries": 0, "headers": headers, "timeout": seconds}  # the engine alone retries
        self._own_class = getattr(self._sdk, named[client]) if isinstance(client, str) and client in named else None
        self._client: Any = None if self._own_class else client
        if not (self._own_class or isinstance(client, self._sdk._base_client.AsyncAPIClient)):
            raise ConfigError(
                f"client= must be an async client of the {package} SDK, or one of: {', '.join(named)}. "
                f"It is {client if isinstance(client, str) else type(client).__name__}."
            )

    def client(self) -> Any:
        if self._client is None and self._own_class:
            try:
                client = self._own_class(http_client=self._sdk.DefaultAsyncHttpxClient(mounts=UNPROXIED))
            except Exception as error:  # each names the variable that it lacks, under a type of its own
                raise ConfigError(f"{self._own_class.__name__} could not start: {error}") from error
            if is_exposed(str(client.base_url)):
                raise ConfigError(
                    f"{self._own_class.__name__} would send the environment's credential to {client.base_url.host} "
                    "over plain HTTP. Use an https:// address, or build the client yourself."
                )
            self._client = client
        return self._client

    async def events(self, path: str, body: Json) -> AsyncGenerator[Any]:
        sdk = self._sdk
        try:
            # The typed methods cost several times the CPU, and drop fields that they do not know.
            stream: AsyncIterator[Any]
            async with await self.client().post(
                path, body=body, cast_to=object, stream=True, stream_cls=sdk.AsyncStream[object], options=self._options
            ) as stream:
                async for event in stream:
                    yield event
        except sdk.APIStatusError as error:
            raise failure(error.body, error.status_code, error.response.headers) from error
        except (sdk.APIConnectionError, httpx2.HTTPError, ValueError) as error:
            raise ProviderError("broken_stream", repr(error.__cause__ or error)) from error
        except sdk.APIError as error:
            raise failure(error.body) from error
        except Exception as error:  # from the cloud's own credential library
            raise ProviderError("bad_request", f"the SDK could not send the request: {error!r}") from error

    async def close(self) -> None:
        """A client that the application made is the application's to close."""
        if self._own_class and (client := self._client):
            self._client = None
            await client.close()
