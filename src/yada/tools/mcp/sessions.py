"""A connection to a server that repairs itself. Only its own task opens and closes the SDK's client."""

import asyncio
import contextlib
import contextvars
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from yada.core.errors import Refused
from yada.tools.mcp.failures import kind_of
from yada.tools.mcp.transports import NO_CONNECTION, Exchange, current_exchange

T = TypeVar("T")
Request = Callable[[Client], Awaitable[T]]
Connect = Callable[["Session"], contextlib.AbstractAsyncContextManager[Any]]

CLOSE_SECONDS = 5


class Unreachable(Exception):
    """The request was not sent."""


class Session:
    """From one handshake until the server forgets it or exits."""

    def __init__(self, link: "Link", headers: Mapping[str, str]) -> None:
        self.link, self.headers = link, headers
        self.client: Client | None = None
        self.failure: Exception | None = None
        self.last_upkeep = Exchange(headers)
        self.settled = asyncio.Event()
        self.requests, self.is_retired = 0, False
        self._finished = asyncio.Event()
        # An empty context, so that nothing of the first caller's reaches later requests.
        self.task = asyncio.create_task(self._live(), context=contextvars.Context())

    def upkeep(self) -> Exchange:
        self.last_upkeep = Exchange(self.headers)
        return self.last_upkeep

    def retire(self) -> None:
        """Take no new requests, and close once those in flight have ended."""
        self.is_retired = True
        if not self.requests:
            self._finished.set()
            if not self.settled.is_set():
                self.task.cancel()
                self.settled.set()

    async def _live(self) -> None:
        try:
            async with asyncio.timeout(self.link.connect_seconds) as deadline:
                client = Client(
                    self.link.connect(self),
                    cache=None,
                    client_info=types.Implementation(name="yada", version="1"),
                    message_handler=self._on_message,
                    validate_tool_results=False,  # a write that happened must not fail over the shape of its result
                )
                async with client:
                    deadline.reschedule(None)
                    self.client = client
                    self.settled.set()
                    listening = asyncio.create_task(self._listen(client))
                    try:
                        await self._finished.wait()
                    finally:
                        listening.cancel()
                        deadline.reschedule(asyncio.get_running_loop().time() + CLOSE_SECONDS)
        except Exception as error:
            self.failure = error
            while isinstance(self.failure, ExceptionGroup):
                self.failure = self.failure.exceptions[0]
        finally:
            self.is_retired = True
            self.settled.set()

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.link.on_change()

    async def _listen(self, client: Client) -> None:
        """Older servers announce changes unasked. Either way it is only a hint: the list is also fetched by age."""
        tools = client.server_capabilities.tools
        if client.protocol_version in MODERN_PROTOCOL_VERSIONS and tools and tools.list_changed:
            with contextlib.suppress(Exception):
                async with client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        self.link.on_change()


class Link:
    """One user's way to an HTTP server, or everyone's to a child process."""

    def __init__(self, connect: Connect, connect_seconds: float, on_change: Callable[[], None]) -> None:
        self.connect, self.connect_seconds, self.on_change = connect, connect_seconds, on_change
        self.last_used = time.monotonic()
        self._session: Session | None = None
        self._sessions: set[Session] = set()

    @property
    def is_busy(self) -> bool:
        return any(session.requests for session in self._sessions)

    def reset(self) -> None:
        if self._session:
            self._session.retire()

    async def close(self) -> None:
        self.reset()
        for session in self._sessions:
            if session.requests:
                session.task.cancel()
        if self._sessions:
            await asyncio.wait([session.task for session in self._sessions])

    async def read(self, headers: Mapping[str, str], request: Request[T]) -> T:
        """For a request that is safe to repeat, which it is once if the server has forgotten the session."""
        try:
            # Many servers say so with a 400. After a write that proves nothing, since it may also follow the change.
            return await self.send(headers, request, lost=(400, 404))
        except _SessionLost:
            return await self.send(headers, request)

    async def send(self, headers: Mapping[str, str], request: Request[T], lost: tuple[int, ...] = (404,)) -> T:
        """Send once. Refused and Unreachable mean that the server did nothing."""
        if self._session is None or self._session.is_retired:
            self._session = opened = Session(self, headers)
            self._sessions.add(opened)
            opened.task.add_done_callback(lambda _: self._sessions.discard(opened))
        session, exchange = self._session, Exchange(headers)
        session.headers = headers
        session.requests += 1
        token = current_exchange.set(exchange)
        try:
            await session.settled.wait()
            if session.client is None:
                _explain(session.last_upkeep.status, session.failure)
                raise Unreachable(f"the handshake failed ({kind_of(session.failure)})") from session.failure
            return await request(session.client)
        except MCPError as error:
            if isinstance(error, ConnectionClosedError) and not exchange.is_sent:  # the child process has gone
                session.retire()
            is_older = session.client and session.client.protocol_version not in MODERN_PROTOCOL_VERSIONS
            if is_older and exchange.status in lost:
                session.retire()
                raise _SessionLost("The server no longer knew the session, so nothing was done. Try again.") from error
            # A current server also answers 400 for some errors that a tool raises while it runs.
            if exchange.was_turned_away and exchange.status != 400:
                _explain(exchange.status, error)
                raise Unreachable("no connection could be made") from error
            raise
        finally:
            current_exchange.reset(token)
            session.requests -= 1
            self.last_used = time.monotonic()
            if session.is_retired:
                session.retire()


class _SessionLost(Refused):
    pass


def _explain(status: int | None, cause: Exception | None) -> None:
    if status in (401, 403):
        raise Refused(f"The server did not accept the user's credential (HTTP {status}).") from cause
    if status is not None and status != NO_CONNECTION and 400 <= status < 500:
        raise Refused(f"The server refused the request (HTTP {status}).") from cause
