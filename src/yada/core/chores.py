"""Background work that is done again and again until it is cancelled."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from yada.core.errors import Unavailable

log = logging.getLogger("yada.engine")

Chore = asyncio.Task[None]


def repeat(
    work: Callable[[], Awaitable[None]], seconds: float, wake: asyncio.Event | None = None, *, at_once: bool = True
) -> Chore:
    woken = wake or asyncio.Event()

    async def forever() -> None:
        task = asyncio.current_task()
        if not at_once:
            await asyncio.sleep(seconds)
        while True:
            woken.clear()  # before the work, so that a wake-up during it is not lost
            try:
                with suppress(Unavailable):  # the store has logged why
                    await work()
            except Exception:
                log.exception("Background work failed and will be tried again")
            if task and task.cancelling():  # a save that fails as it is cancelled raises its own error instead
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await woken.wait()

    return asyncio.create_task(forever(), name="yada-chore", context=contextvars.Context())


async def stop_all(chores: list[Chore]) -> None:
    for chore in chores:
        chore.cancel()
    await asyncio.wait(chores)
