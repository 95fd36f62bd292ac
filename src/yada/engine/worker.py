"""Takes runs that are due, keeps their leases alive, and hands them back at shutdown."""

import asyncio
import contextvars
import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from cachetools import LRUCache

from yada.core import operation_rules, run_rules
from yada.core.chores import repeat, stop_all
from yada.core.errors import LeaseLost, NotFound, Unavailable
from yada.core.history import History
from yada.core.ids import new_id
from yada.core.transaction import Claim, Transaction
from yada.engine import receipts
from yada.engine.host import Host
from yada.engine.lease import Lease
from yada.engine.loop import drive
from yada.store import scheduling

log = logging.getLogger("yada.worker")

SWEEP_SECONDS = 0.25
RECHECKS_AT_ONCE = 20
LOOK_AHEAD = 200  # due runs considered beyond those that fit
HISTORY_CACHE_CHARACTERS = 32_000_000
HISTORY_OVERHEAD_CHARACTERS = 100_000  # counted for each, so that small histories are bounded in number too


@dataclass
class _Held:
    lease: Lease
    task: "asyncio.Task[None]"
    interrupted: bool = False

    def interrupt(self) -> None:
        # Only once: a second cancellation would stop the run from being released.
        if not self.interrupted:
            self.interrupted = True
            self.task.cancel()


class Worker:
    def __init__(self, host: Host, slots: int, owner: scheduling.Owner) -> None:
        self._host, self._store, self._slots, self._owner = host, host.store, slots, owner
        self._claim = Claim(new_id("wrk"), frozenset(host.agents), host.lease_seconds)
        self._held: dict[str, _Held] = {}
        self._runs: set[asyncio.Task[None]] = set()
        self._promised = 0  # slots offered to steps that have not committed yet
        self._has_backlog = self._stopping = False
        self._wake = self._store.work_queued
        self._served: dict[str, float] = {}  # when each tenant that has runs waiting last got a slot
        # Only saves reading the journal again: a lease catches its history up from wherever it stands.
        self._histories: LRUCache[str, History] = LRUCache(
            HISTORY_CACHE_CHARACTERS, getsizeof=lambda history: history.characters + HISTORY_OVERHEAD_CHARACTERS
        )
        self._store.listeners.append(self._on_commit)
        self._seeking = [
            repeat(self._claim_due, SWEEP_SECONDS, self._wake),
            repeat(self._recheck_due, 1),
            repeat(self._drop_old_deltas, 30),
        ]
        self._keeping = [repeat(self._renew, host.lease_seconds / 4), repeat(self._drop_lost, SWEEP_SECONDS)]

    @contextmanager
    def offer(self) -> Iterator[Claim | None]:
        """A claim for a step to use, if there is room and no queued run has a better right to it."""
        if self._stopping or self._has_backlog or self._room <= 0:
            yield None
            return
        self._promised += 1
        try:
            yield self._claim
        finally:
            self._promised -= 1

    async def stop(self) -> None:
        """Stop claiming, finish the writes in flight while still renewing, and release every run."""
        self._stopping = True
        await stop_all(self._seeking)
        await self._store.flush()
        while self._runs:
            await asyncio.sleep(0)  # a task that is cancelled before it starts would not release its run
            for held in self._held.values():
                held.interrupt()
            await asyncio.gather(*self._runs, return_exceptions=True)
        await stop_all(self._keeping)

    @property
    def _room(self) -> int:
        return self._slots - len(self._held) - self._promised

    def _on_commit(self, step: Transaction) -> None:
        head = step.head
        if head.epoch == step.before.epoch:
            return
        if (held := self._held.get(head.id)) and not step.by_holder:
            held.interrupt()
        if step.claimed_by == self._claim.worker:
            lease = Lease(self._host, step, self._histories.pop(head.id, History()))
            # A new context: a run must not inherit the request that happened to start it.
            task = asyncio.create_task(self._carry(lease), name=lease.run_id, context=contextvars.Context())
            self._held[head.id] = _Held(lease, task)
            self._runs.add(task)
            task.add_done_callback(lambda _: self._forget(lease, task))

    async def _carry(self, lease: Lease) -> None:
        try:
            try:
                if not self._stopping:
                    await drive(lease)
            finally:
                if self._stopping and lease.is_held:
                    await lease.commit(run_rules.release)
        except (LeaseLost, NotFound):
            log.info("Run %s is no longer this worker's", lease.run_id)
        except Unavailable:
            log.warning("Run %s will be recovered once the store is back", lease.run_id)
        except Exception:
            log.exception("Run %s will be recovered once its lease ends", lease.run_id)

    def _forget(self, lease: Lease, task: "asyncio.Task[None]") -> None:
        self._runs.discard(task)
        if (held := self._held.get(lease.conversation_id)) and held.task is task:
            del self._held[lease.conversation_id]
            with suppress(ValueError):  # larger than the whole cache
                self._histories[lease.conversation_id] = lease.history
        if self._has_backlog:
            self._wake.set()

    async def _claim_due(self) -> None:
        wanted = max(self._room, 0) + 1  # one more than fits shows whether there is a backlog
        due = await self._store.read(scheduling.due_runs, self._claim.agents, wanted, wanted + LOOK_AHEAD, self._owner)
        taken = self._take_fairly(due)
        self._has_backlog = len(due) > len(taken)
        self._promised += len(taken)
        try:
            claims = (self._store.commit(id, lambda tx: run_rules.claim(tx, self._claim)) for id in taken)
            for result in await asyncio.gather(*claims, return_exceptions=True):
                if isinstance(result, Transaction):
                    if self._has_backlog and not result.claimed_by:
                        self._wake.set()  # another worker was quicker, so the slot is still free
                elif not isinstance(result, NotFound):
                    log.warning("A run could not be claimed: %r", result)
        finally:
            self._promised -= len(taken)

    def _take_fairly(self, due: list[scheduling.Due]) -> list[str]:
        """Each free slot goes to the tenant that has the fewest, and among equals to the one served longest ago."""
        if not due:
            return []
        slots = Counter(held.lease.identity.tenant for held in self._held.values())
        served = {each.tenant: self._served.get(each.tenant, 0) for each in due}
        taken = sorted(due, key=lambda each: (slots[each.tenant] + each.place, served[each.tenant]))
        del taken[max(self._room, 0) :]
        self._served = served | {each.tenant: time.monotonic() for each in taken}
        return [each.conversation_id for each in taken]

    async def _drop_old_deltas(self) -> None:
        while await self._store.write(scheduling.drop_old_deltas):
            pass

    async def _renew(self) -> None:
        if held := {id: each.lease.epoch for id, each in self._held.items()}:
            await self._store.renewals.write(scheduling.renew, held, self._host.lease_seconds)

    async def _drop_lost(self) -> None:
        """Stop work on runs that were cancelled on another node, or taken over."""
        if held := dict(self._held):
            epochs = await self._store.read(scheduling.epochs, held)
            for id, each in held.items():
                if epochs.get(id) != each.lease.epoch:
                    each.interrupt()

    async def _recheck_due(self) -> None:
        due = await self._store.read(scheduling.due_rechecks, self._claim.agents, RECHECKS_AT_ONCE, self._owner)
        await asyncio.gather(*(self._recheck(*each) for each in due))

    async def _recheck(self, conversation_id: str, id: str) -> None:
        step = await self._store.commit(conversation_id, lambda tx: operation_rules.take_recheck(tx, id))
        if operation := step.changed_operations.get(id):
            await receipts.recheck(self._host, operation, step.head.sealed_token)
