"""One server: who is connected to it, what it offers each of them, and requests on their behalf."""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic import ValidationError

from yada.core.context import Context
from yada.core.errors import Refused
from yada.core.text import digest
from yada.tools.credentials import Credentials, headers_for
from yada.tools.discovery import BackendHealth, Discovery
from yada.tools.mcp.failures import kind_of, withheld
from yada.tools.mcp.sessions import Connect, Link, Unreachable
from yada.tools.redaction import Redactor

log = logging.getLogger("yada.tools")

T = TypeVar("T")
Call = Callable[[Client, Context], Awaitable[T]]
"""It must report progress through the context that it is given."""

MAX_PAGES = 200
MAX_TOOLS = 2_000
MAX_IDLE_USERS = 200
IDLE_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Listing:
    tools: dict[str, types.Tool]
    digest: str


class _Seat:
    def __init__(self, connect: Connect, health: BackendHealth) -> None:
        self.offer: Discovery[Listing] = Discovery(health)
        self.link = Link(connect, health.wait_seconds, self.offer.changed)

    async def close(self) -> None:
        await self.offer.close()
        await self.link.close()


class Server:
    def __init__(
        self, connect: Connect, health: BackendHealth, credentials: Credentials | None, *, is_shared: bool
    ) -> None:
        self._connect, self._health, self._credentials, self._is_shared = connect, health, credentials, is_shared
        self._seats: OrderedDict[object, _Seat] = OrderedDict()  # least recently used first
        self._closing: set[asyncio.Task[None]] = set()

    async def close(self) -> None:
        seats, self._seats = self._seats, OrderedDict()
        await asyncio.gather(*self._closing, *(seat.close() for seat in seats.values()))
        self._health.is_down = False

    async def listing(self, ctx: Context) -> Listing | None:
        """The last one known, if any."""
        seat = self._seat(ctx)
        return await seat.offer.get(lambda: self._discover(ctx, seat.link))

    async def fresh_listing(self, ctx: Context) -> Listing:
        listing = self._seat(ctx).offer.value = await self.read(ctx, lambda client, _: _list_tools(client))
        return listing

    async def read(self, ctx: Context, call: Call[T]) -> T:
        return await self._ask(ctx, Link.read, call)

    async def write(self, ctx: Context, call: Call[T]) -> T:
        return await self._ask(ctx, Link.send, call)

    async def _ask(self, ctx: Context, how: Callable[..., Awaitable[T]], call: Call[T]) -> T:
        """Whatever the server says leaves here without the credential: results, errors and progress."""
        headers = await self._headers(ctx)
        seat, redact = self._seat(ctx), Redactor(self._credentials, headers)
        guarded = replace(ctx, on_progress=lambda text: ctx.progress(redact(text))) if ctx.on_progress else ctx
        try:
            return redact(await how(seat.link, headers, lambda client: call(client, guarded)))
        except Unreachable as error:
            log.warning("Run %s: %s is unavailable: %s", ctx.run_id, self._health.label, error)
            raise Refused("The server cannot be reached, so nothing was done.") from None
        except ConnectionClosedError:
            raise
        except MCPError as error:
            raise MCPError(error.code, redact(error.message)) from None
        except ValidationError as error:
            raise withheld(ctx, f"{self._health.label} sent {kind_of(error)}", redact(error.json())) from None
        except asyncio.CancelledError:
            seat.offer.expire()  # the next listing finds out whether the server hangs
            raise

    async def _discover(self, ctx: Context, link: Link) -> Listing:
        headers = await self._headers(ctx)
        redact = Redactor(self._credentials, headers)
        try:
            return await link.read(headers, _list_tools)
        except Unreachable as error:
            raise withheld(ctx, str(error), redact(str(error.__cause__))) from None
        except (MCPError, ValidationError) as error:
            raise withheld(ctx, f"its list of tools ended with {kind_of(error)}", redact(str(error))) from None
        except asyncio.CancelledError:  # it does not even list its tools, so start afresh
            link.reset()
            raise

    async def _headers(self, ctx: Context) -> Mapping[str, str]:
        try:
            return await headers_for(self._credentials, ctx)
        except Refused:
            raise
        except Exception as error:
            log.exception("Run %s: the credentials of %s failed", ctx.run_id, self._health.label)
            raise Refused("The user's credential could not be obtained, so nothing was done.") from error

    def _seat(self, ctx: Context) -> _Seat:
        # Receipt lookups may use a stronger credential, whose session and tools must not become the user's.
        key = None if self._is_shared else (ctx.identity.owner, ctx.purpose == "receipt")
        if key not in self._seats:
            self._drop_idle()
            self._seats[key] = _Seat(self._connect, self._health)
        self._seats.move_to_end(key)
        return self._seats[key]

    def _drop_idle(self) -> None:
        for key, seat in list(self._seats.items()):
            if len(self._seats) < MAX_IDLE_USERS and time.monotonic() - seat.link.last_used < IDLE_SECONDS:
                return
            if not seat.link.is_busy and not seat.offer.is_fetching:
                closing = asyncio.create_task(self._seats.pop(key).close())
                self._closing.add(closing)
                closing.add_done_callback(self._closing.discard)


async def _list_tools(client: Client) -> Listing:
    tools: dict[str, types.Tool] = {}
    if client.server_capabilities.tools is None and client.server_capabilities.resources is not None:
        return Listing(tools, "")
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if len(tools) > MAX_TOOLS:
            break
        if not (cursor := page.next_cursor):
            # In one order, since a provider caches a prompt only while its tools stay the same.
            return Listing(dict(sorted(tools.items())), digest(tools))
    raise ValueError(f"its list of tools is longer than {MAX_PAGES} pages or {MAX_TOOLS} tools")
