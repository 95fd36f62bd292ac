"""The two ways to reach a server. Both bound what it may send."""

import asyncio
import contextlib
import logging
import os
import signal
import ssl
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from yada.tools.external import AMBIGUOUS_REFUSALS

log = logging.getLogger("yada.tools")

MAX_MESSAGE_BYTES = 16_000_000
EXIT_SECONDS = 2
NO_CONNECTION = 0


@dataclass(slots=True)
class Exchange:
    """One request's credential, and what became of it."""

    headers: Mapping[str, str]
    status: int | None = None
    """Of the request itself: a failure to resume its answer later does not mean that it never arrived."""
    is_sent: bool = False

    @property
    def was_turned_away(self) -> bool:
        is_refusal = self.status is not None and 400 <= self.status < 500 and self.status not in AMBIGUOUS_REFUSALS
        return is_refusal or self.status == NO_CONNECTION


# The SDK has no per-call headers, but it sends each request in the context of its caller.
current_exchange: ContextVar[Exchange | None] = ContextVar("current_exchange", default=None)


@contextlib.asynccontextmanager
async def over_http(url: str, tls: ssl.SSLContext, upkeep: Callable[[], Exchange]) -> AsyncIterator[Any]:
    """`upkeep` serves the requests that the session makes by itself, such as the handshake."""
    async with (
        httpx2.AsyncClient(transport=_Transport(tls, upkeep), timeout=None) as client,
        streamable_http_client(
            url, http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


class _Transport(httpx2.AsyncHTTPTransport):
    def __init__(self, tls: ssl.SSLContext, upkeep: Callable[[], Exchange]) -> None:
        super().__init__(verify=tls)
        self._upkeep = upkeep

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        exchange = current_exchange.get() or self._upkeep()
        is_first, exchange.is_sent = not exchange.is_sent, True
        request.headers.update(exchange.headers)
        request.headers["accept-encoding"] = "identity"  # so that the bytes counted are the bytes kept
        try:
            response = await super().handle_async_request(request)
        except (httpx2.ConnectError, httpx2.LocalProtocolError) as error:
            if is_first:
                exchange.status = NO_CONNECTION
            if isinstance(error, httpx2.LocalProtocolError):  # its message quotes the credential
                raise httpx2.LocalProtocolError("a header has a character that HTTP does not allow") from None
            raise
        if is_first and response.is_redirect:  # the SDK follows one within the origin, such as /mcp to /mcp/
            exchange.is_sent = False
        elif is_first and (request.method, response.status_code) != ("DELETE", 405):  # ending a session is optional
            exchange.status = response.status_code
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Bounded(response.stream)
        return response


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            size += len(chunk)
            if size > MAX_MESSAGE_BYTES:
                raise httpx2.ReadError(f"the answer is longer than {MAX_MESSAGE_BYTES} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


@contextlib.asynccontextmanager
async def over_stdio(
    command: Sequence[str], env: Mapping[str, str], cwd: Path | None, on_exit: Callable[[], None]
) -> AsyncIterator[Any]:
    """The SDK's own transport adds to the child's environment, and buffers a line that never ends."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *command, env=dict(env), cwd=cwd, stdin=pipe, stdout=pipe, limit=MAX_MESSAGE_BYTES, start_new_session=True
    )
    stdin, stdout = process.stdin, process.stdout
    assert stdin and stdout
    deliver, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, accepted = anyio.create_memory_object_stream[SessionMessage]()

    async def read_line() -> bytes:
        try:
            return await stdout.readline()
        except ValueError:
            log.warning("%s sent a message of over %d bytes, so it is replaced", command[0], MAX_MESSAGE_BYTES)
            return b""

    async def read() -> None:
        with deliver, contextlib.suppress(OSError, anyio.BrokenResourceError):
            while line := await read_line():
                try:
                    message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                except ValueError:
                    log.debug("%s printed a line that is not MCP", command[0])
                    await asyncio.sleep(0.001)  # a flood of these must not take the event loop
                else:
                    await deliver.send(SessionMessage(message))
        on_exit()

    async def write() -> None:
        with accepted, contextlib.suppress(OSError):
            async for each in accepted:
                stdin.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                await stdin.drain()

    pumps = [asyncio.create_task(read()), asyncio.create_task(write())]
    try:
        with incoming, outgoing:
            yield incoming, outgoing
    finally:
        stdin.close()
        await _stop(process, stdout, pumps)


async def _stop(
    process: asyncio.subprocess.Process, stdout: asyncio.StreamReader, pumps: list[asyncio.Task[None]]
) -> None:
    """Give it time to leave, then end it and its children: `npx` and `uvx` start the real server as one."""

    async def exited() -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(EXIT_SECONDS):
                while await stdout.read(MAX_MESSAGE_BYTES):  # a process counts as running until its pipes are empty
                    pass
                await process.wait()

    try:
        for pump in pumps:
            pump.cancel()
        await asyncio.wait(pumps)
        await exited()
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
    await exited()
