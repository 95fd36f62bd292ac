"""What a node does in the background besides carrying runs."""

import asyncio
import contextvars
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from yada.core import operation_rules
from yada.core.calling import invoke, within
from yada.core.chores import repeat, stop_all
from yada.core.errors import Unavailable
from yada.core.records import OperationRecord
from yada.core.transaction import Transaction
from yada.engine.accounts import SAVE_SECONDS
from yada.engine.host import Host
from yada.runtime import erasure
from yada.store import controls, oversight
from yada.store.reports import DAY_SECONDS

log = logging.getLogger("yada.runtime")

OnUnresolved = Callable[[OperationRecord], object]

SWITCH_SECONDS = 1
GAUGE_SECONDS = 5
TIDY_SECONDS = 3600
HOOK_SECONDS = 30


class Upkeep:
    def __init__(self, host: Host, on_unresolved: OnUnresolved | None) -> None:
        self._host, self._store, self._on_unresolved = host, host.store, on_unresolved
        self._hooks: dict[str, asyncio.Task[None]] = {}
        self._store.listeners += [host.telemetry.on_commit, host.ledger.on_commit]
        if on_unresolved:
            self._store.listeners.append(self._announce)
        self._chores = [
            repeat(host.switchboard.refresh, SWITCH_SECONDS),
            repeat(host.ledger.save, SAVE_SECONDS),
            repeat(self._measure, GAUGE_SECONDS),
        ]

    def keep_tidy(self, retention_days: float | None) -> None:
        """For workers only, so that a command which merely looks at the store never erases anything."""

        async def tidy() -> None:
            await self._store.write(controls.drop_past_periods)
            if retention_days is not None:
                result = await erasure.erase(self._store, oversight.unused_for(retention_days * DAY_SECONDS))
                if result.erased or result.spared:
                    message = "Retention erased %d conversations, and spared %d that are live or unresolved"
                    log.info(message, result.erased, len(result.spared))

        self._chores.append(repeat(tidy, TIDY_SECONDS))

    async def stop(self) -> None:
        await stop_all(self._chores)
        await asyncio.gather(*self._hooks.values(), return_exceptions=True)
        with suppress(Unavailable):
            await self._host.ledger.save()

    async def _measure(self) -> None:
        telemetry = self._host.telemetry
        telemetry.look_for_sdk()
        if telemetry.has_metrics:
            telemetry.record_health(await self._store.read(oversight.health, None))

    def _announce(self, step: Transaction) -> None:
        """Each recheck is a step too, so an alert that failed or died with its process is sent again."""
        for id, operation in step.changed_operations.items():
            if operation.status == "unresolved" and not operation.announced and id not in self._hooks:
                self._hooks[id] = asyncio.create_task(self._call_hook(operation), context=contextvars.Context())

    async def _call_hook(self, operation: OperationRecord) -> None:
        assert self._on_unresolved
        try:
            await within(HOOK_SECONDS, invoke(self._on_unresolved, operation))
            await self._store.commit(
                operation.conversation_id, partial(operation_rules.mark_announced, id=operation.id)
            )
        except Exception:
            log.exception("Run %s: on_unresolved failed for %s", operation.run_id, operation.id)
        finally:
            del self._hooks[operation.id]
