import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import sqlalchemy as sa

from yada.core.chores import Chore, repeat
from yada.core.transaction import Head, Rule, Transaction
from yada.store import migrate
from yada.store.batch import Step
from yada.store.committer import Committer
from yada.store.database import Lane
from yada.store.dialects import Dialect
from yada.store.hints import Hints
from yada.store.watch import Watches

# How long a statement may go unanswered. Steps and renewals wait only for locks, but a report may take a while.
STEP_SECONDS = 10
QUERY_SECONDS = 30
PURGE_SECONDS = 60


class Store:
    """At most eight connections, none of them held across a model or tool call."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._reads = Lane(dialect, "read", threads=4, writes=False, patience_seconds=10, answer_seconds=QUERY_SECONDS)
        self._commits = Lane(dialect, "commit", patience_seconds=30, answer_seconds=STEP_SECONDS)
        self._chores = self.renewals = self._commits
        if not dialect.single_writer:
            self._chores = Lane(dialect, "chore", patience_seconds=10, answer_seconds=QUERY_SECONDS)
            self.renewals = Lane(dialect, "renew", patience_seconds=1, answer_seconds=STEP_SECONDS)
        self._writers = dict.fromkeys([self._commits, self._chores, self.renewals])
        self._committer = Committer(self._commits, dialect, self._publish)
        self.recent = self._committer.recent
        self._watches = Watches(self._reads)
        self._hints: Hints | None = None
        self._duties: list[Chore] = []
        self.read, self.write, self.watch = self._reads.read, self._chores.write, self._watches.watch
        self.listeners: list[Callable[[Transaction], None]] = [self._watches.publish]
        """Called with each step that this process commits, before its author resumes. They must not raise."""
        self.work_queued = asyncio.Event()
        """Set when a run is known to have joined the queue, here or on another node."""

    async def open(self, *, may_migrate: bool) -> None:
        await migrate.prepare(self._dialect, may_migrate=may_migrate)
        if self._dialect.can_notify:
            self._hints = Hints(
                self._dialect, self._chores, {"queued": self.work_queued, "changed": self._watches.hint}
            )
        duties: list[tuple[Callable[[], Awaitable[None]], float]] = [(self.purge, PURGE_SECONDS)]
        if seconds := self._dialect.ping_seconds:
            duties += [(partial(lane.read, _ping), seconds) for lane in self._writers]
        if self._dialect.must_end_frozen:
            duties.append((partial(self.read, self._dialect.end_frozen), self._dialect.idle_seconds / 2))
        self._duties = [repeat(*duty, at_once=False) for duty in duties]

    def commit(
        self, conversation: str | Head, rule: Rule, fingerprints: Sequence[str] = ()
    ) -> "asyncio.Future[Transaction]":
        """Apply `rule` to a conversation, or to a new one. The result arrives once it is durable."""
        return self._committer.commit(Step(conversation, rule, fingerprints))

    async def purge(self) -> None:
        """After an erasure. A reader may prevent it, and a command may then exit, so every node also repeats it."""
        await self._chores.read(self._dialect.purge)

    async def flush(self) -> None:
        """Wait for the steps queued so far."""
        await self._committer.flush()

    async def close(self) -> None:
        await self.flush()
        await self._watches.close()
        for duty in self._duties:
            duty.cancel()
        if self._hints:
            await self._hints.close()
        for lane in (self._reads, *self._writers):
            await lane.close()

    def _publish(self, step: Transaction) -> None:
        for listener in self.listeners:
            listener(step)
        if not step.entries:
            return
        if step.head.run and step.head.run.status == "queued":
            self.work_queued.set()
            if self._hints:
                self._hints.give("queued")
        elif self._hints and step.before.run and not self._watches.is_watched(step.entries[-1].run_id):
            self._hints.give("changed")  # whoever follows the run is not here


def _ping(connection: sa.Connection) -> None:
    connection.scalar(sa.select(1))
