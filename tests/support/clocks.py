"""Makes time pass at once. A deadline short enough to wait for is one that a healthy step misses on a busy machine."""

import asyncio
import math
import time

from yada.engine import receipts
from yada.store.dialects.sqlite import SQLite


def skip_ahead(seconds):
    """For this event loop's timers. The store's clock, and so every lease, is left as it is."""
    loop = asyncio.get_running_loop()
    now = loop.time
    loop.time = lambda: now() + seconds


async def outlast(seconds):
    """Take just longer than this."""
    skip_ahead(seconds)
    await asyncio.sleep(0.01)


class StoreClock:
    """The clock of the SQLite stores that are opened from now on."""

    def __init__(self, monkeypatch):
        self._ahead, connect = 0, SQLite.connect

        def connect_to_this_clock(*args):
            connection = connect(*args)
            connection.create_function("julianday", 1, lambda _: self.now() / 86_400 + 2440587.5)
            return connection

        monkeypatch.setattr(SQLite, "connect", connect_to_this_clock)

    def now(self):
        return time.time() + self._ahead

    def skip_ahead(self, seconds):
        self._ahead += seconds


def ask_once_for_receipts(monkeypatch):
    """A write in doubt is given up on after one lookup, which has as long as any hook."""
    look_up = receipts.look_up
    monkeypatch.setattr(receipts, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(
        receipts, "look_up", lambda host, operation, token, _: look_up(host, operation, token, math.inf)
    )
