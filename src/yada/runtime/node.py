import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext

from yada.core.errors import Throttled, Unavailable
from yada.core.identity import Identity
from yada.core.switches import why_stopped
from yada.core.transaction import Claim
from yada.engine.host import Host
from yada.engine.worker import Worker
from yada.runtime.queues import Queues


class Node:
    """A started runtime, as its handles see it."""

    def __init__(self, host: Host, worker: Worker | None, max_queued: int) -> None:
        self.host, self.store, self.loop = host, host.store, asyncio.get_running_loop()
        self._worker, self._queues = worker, Queues(host.store, max_queued)

    def offer(self) -> AbstractContextManager[Claim | None]:
        return self._worker.offer() if self._worker else nullcontext()

    @asynccontextmanager
    async def admission(self, identity: Identity) -> AsyncIterator[Claim | None]:
        """Wraps the commit of a submission. One that is turned down costs nothing of a budget."""
        if reason := why_stopped(self.host.switchboard.switches, identity.tenant):
            raise Throttled(reason, code="stopped", retry_seconds=60)
        with self.offer() as offer:
            async with nullcontext() if offer else self._queues.place(identity.tenant):
                accounts = await self.host.ledger.charge_run(identity.tenant, identity.user)
                try:
                    yield offer
                except Unavailable:
                    raise  # it may have been saved
                except Exception:
                    self.host.ledger.refund(accounts)
                    raise
