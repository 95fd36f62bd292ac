"""Who is connected to a server. Each owner has their own session or process, and idle ones are closed."""

import asyncio
import contextvars
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

from yada.core.context import Context
from yada.tools.discovery import BackendHealth, Discovery
from yada.tools.mcp.sessions import Connect, Link, Session

T = TypeVar("T")

MAX_IDLE_USERS = 200
IDLE_SECONDS = 300
SWEEP_SECONDS = 0.5


class Seat(Generic[T]):
    def __init__(self, connect: Connect, health: BackendHealth) -> None:
        self.offer: Discovery[T] = Discovery(health)
        self.link = Link(connect, health.wait_seconds, self.offer.changed)

    async def close(self) -> None:
        await self.offer.close()
        await self.link.close()


class Seats(Generic[T]):
    """At an HTTP server."""

    def __init__(self, connect: Connect, health: BackendHealth, most: int | None = None) -> None:
        self._connect, self._health, self._most = connect, health, most or MAX_IDLE_USERS
        self._taken: OrderedDict[object, Seat[T]] = OrderedDict()  # least recently used first
        self._tasks: set[asyncio.Task[None]] = set()
        self._next_sweep: asyncio.TimerHandle | None = None

    def of(self, ctx: Context) -> Seat[T]:
        """Use it before the next await, while it cannot be closed as idle."""
        key = self._key(ctx)
        if key not in self._taken:
            self._close_idle(keep=self._most - 1)
            self._taken[key] = Seat(self._connect, self._health)
            self._sweep_later()
        self._taken.move_to_end(key)
        return self._taken[key]

    def to_list(self, ctx: Context) -> Iterator[Seat[T]]:
        """Those that know this user's tools, the best first."""
        yield self.of(ctx)

    async def close(self) -> None:
        if self._next_sweep:
            self._next_sweep.cancel()
        seats, self._taken, self._next_sweep = self._taken, OrderedDict(), None
        await asyncio.gather(*self._tasks, *(seat.close() for seat in seats.values()))
        self._health.is_down = False

    def _key(self, ctx: Context) -> object:
        # Receipt lookups may use a stronger credential, whose session and tools must not become the user's.
        return ctx.identity.owner, ctx.purpose == "receipt"

    def _close_idle(self, keep: int) -> None:
        for key, seat in list(self._taken.items()):
            if len(self._taken) <= keep and time.monotonic() - seat.link.last_used < IDLE_SECONDS:
                break
            if not seat.link.is_busy and not seat.offer.is_fetching:
                closing = asyncio.create_task(self._taken.pop(key).close())
                self._tasks.add(closing)
                closing.add_done_callback(self._tasks.discard)

    def _sweep(self) -> None:
        self._next_sweep = None
        self._close_idle(keep=self._most)
        self._sweep_later()

    def _sweep_later(self) -> None:
        """Often, since a newcomer may be waiting for a seat that is still busy."""
        if self._taken and not self._next_sweep:
            loop = asyncio.get_running_loop()
            self._next_sweep = loop.call_later(SWEEP_SECONDS, self._sweep, context=contextvars.Context())


class Processes(Seats[T]):
    """Up to `most` for owners who call a tool. One more lists the tools, so that other runs need not start one."""

    def __init__(self, connect: Connect, health: BackendHealth, most: int, *, is_shared: bool) -> None:
        super().__init__(self._start_in_turn, health, most)
        self._start, self._is_shared = connect, is_shared
        self._room = asyncio.Semaphore(most)
        self._common: Seat[T] = Seat(connect, health)

    def of(self, ctx: Context) -> Seat[T]:
        return self._common if self._is_shared else super().of(ctx)

    def to_list(self, ctx: Context) -> Iterator[Seat[T]]:
        if self._key(ctx) in self._taken:
            yield self.of(ctx)
        yield self._common

    async def close(self) -> None:
        await asyncio.gather(self._common.close(), super().close())
        # The next runtime may have another event loop.
        self._room, self._common = asyncio.Semaphore(self._most), Seat(self._start, self._health)

    def _key(self, ctx: Context) -> object:
        return ctx.identity.owner  # a receipt is asked of the process that got the write

    @asynccontextmanager
    async def _start_in_turn(self, session: Session) -> AsyncIterator[Any]:
        async with self._room, self._start(session) as streams:
            yield streams
