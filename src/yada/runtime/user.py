"""What one user can do. HTTP, the terminal and blocking code all come through here."""

import asyncio
import math
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Unpack

from yada.core import operation_rules, run_rules
from yada.core.errors import Conflict, InvalidInput, NotFound
from yada.core.events import Event, events_of
from yada.core.identity import Identity
from yada.core.ids import is_id, new_id
from yada.core.limits import MAX_DECISIONS
from yada.core.operation_rules import Decision
from yada.core.records import BUSY, ENDED, Operation, OperationRecord, Rating, Run, RunError
from yada.core.text import clean
from yada.runtime import conversations, inputs
from yada.runtime.node import Node
from yada.runtime.submissions import SubmitOptions, owned_key, submit
from yada.runtime.views import Conversation, ConversationPage, DecisionResult, EventPage
from yada.store import edits, queries
from yada.store.watch import Watch

STEPS_PER_PAGE = 500


class UserHandle:
    def __init__(self, node: Callable[[], Node], identity: Identity, sealed_token: str | None) -> None:
        self.identity, self._node, self._sealed_token = identity, node, sealed_token

    async def submit(self, input: str, **options: Unpack[SubmitOptions]) -> Run:
        """Send a message. Once this returns, the run survives any crash."""
        run, _ = await submit(self._node(), self.identity, self._sealed_token, new_id("run"), input, **options)
        return run

    async def run(self, input: str, **options: Unpack[SubmitOptions]) -> Run:
        """Send a message, and wait until its run needs a decision or has ended."""
        node, id = self._node(), new_id("run")
        with node.store.watch(id) as watch:
            run, watch.seq = await submit(node, self.identity, self._sealed_token, id, input, **options)
            if run.id == id:
                return await self._until_idle(id, watch, run)
        return await self.wait(run.id)

    async def thread_id(self, thread: str) -> str | None:
        """The id of the conversation that was started with this `thread` name, if there is one."""
        return await self._node().store.read(queries.thread_id, owned_key(self.identity, thread))

    async def get(self, run_id: str) -> Run:
        return (await self._read(run_id)).run

    async def wait(self, run_id: str, timeout: float | None = None) -> Run:
        """The run once it is neither queued nor running, or as it stands after `timeout` seconds."""
        if timeout is not None and (not isinstance(timeout, int | float) or math.isnan(timeout)):
            raise InvalidInput(f"The timeout must be a number of seconds or None, not {timeout!r:.60}.")
        if is_id(run_id):
            with suppress(TimeoutError), self._node().store.watch(run_id) as watch:
                async with asyncio.timeout(timeout):
                    return await self._until_idle(run_id, watch, self._busy_here(run_id, watch))
        return await self.get(run_id)

    async def events(self, run_id: str, after: int = 0) -> AsyncGenerator[Event]:
        """Each event with an id above `after`, as it is committed, until the run ends."""
        if not is_id(run_id):
            raise NotFound("No such run.")
        store = self._node().store
        with store.watch(run_id, every_step=True) as watch:
            step = None
            while True:
                if step:
                    entries, is_live = step.entries, bool(step.head.run and step.head.run.id == run_id)
                    has_more = False
                else:
                    stored = await self._read(run_id)
                    entries, has_more = await store.read(queries.run_entries, stored, after, STEPS_PER_PAGE)
                    watch.seq, is_live = stored.seq, stored.run.status not in ENDED
                for event in events_of(each for each in entries if each.run_id == run_id and each.seq > after):
                    yield event
                after = max(after, entries[-1].seq if has_more else watch.seq)
                if not (has_more or is_live):
                    return
                step = None if has_more else await watch.next()

    async def event_page(self, run_id: str, after: int = 0) -> EventPage:
        """The next stored events, without waiting."""
        stored = await self._read(run_id)
        while True:
            entries, has_more = await self._node().store.read(queries.run_entries, stored, after, STEPS_PER_PAGE)
            if (events := events_of(entries)) or not has_more:
                return EventPage(events, has_more, stored.run.status)
            after = entries[-1].seq

    async def cancel(self, run_id: str) -> Run:
        """Stop a run. If a write is in flight, the run ends once that has an outcome."""
        run = await self.get(run_id)
        if run.status in ENDED:
            return run
        await self._node().store.commit(run.conversation_id, lambda tx: run_rules.cancel(tx, run_id))
        return await self.get(run_id)

    async def feedback(self, run_id: str, rating: Rating | None) -> Run:
        """Record a thumb up or down, or take it back with None."""
        if rating not in ("up", "down", None):
            raise InvalidInput('The rating must be "up", "down" or None.')
        run = await self.get(run_id)
        await self._node().store.write(edits.rate, run.id, rating)
        return replace(run, feedback=rating)

    async def operation(self, id: str) -> Operation:
        return (await self._read_operation(id)).public()

    async def approve(self, id: str, *, digest: str) -> Operation:
        """Approve the operation whose card, with this digest, the user was shown."""
        return await self._decide(await self._to_decide(id), Decision(id, "approve", digest))

    async def deny(self, id: str, *, reason: str | None = None) -> Operation:
        return await self._decide(await self._to_decide(id), Decision(id, "deny", reason=reason))

    async def decide(self, decisions: Sequence[Decision]) -> list[DecisionResult]:
        """Many decisions, each with its own result. Approved operations run in the order of their calls."""
        if len(decisions) > MAX_DECISIONS:
            raise InvalidInput(f"Send at most {MAX_DECISIONS} decisions at a time.", code="too_large")
        found = await self._node().store.read(queries.owned_operations, self.identity, {each.id for each in decisions})

        async def result_of(decision: Decision) -> DecisionResult:
            if decision.id not in found:
                return DecisionResult(clean(decision.id), None, RunError(NotFound.code, "No such operation."))
            try:
                return DecisionResult(decision.id, await self._decide(found[decision.id], decision))
            except (Conflict, InvalidInput) as error:
                return DecisionResult(decision.id, await self.operation(decision.id), RunError(error.code, str(error)))

        ordered = sorted(
            enumerate(decisions), key=lambda each: found[each[1].id].position if each[1].id in found else 0
        )
        results = await asyncio.gather(*(result_of(decision) for _, decision in ordered))
        by_index = {index: result for (index, _), result in zip(ordered, results, strict=True)}
        return [by_index[index] for index in range(len(decisions))]

    async def conversations(self, *, cursor: str | None = None, limit: int = 50) -> ConversationPage:
        """Most recently used first."""
        return await self._node().store.read(conversations.read_page, self.identity, cursor, inputs.page_size(limit))

    async def conversation(self, id: str, *, cursor: str | None = None, limit: int = 50) -> Conversation:
        """Its latest `limit` turns, or those before `cursor`."""
        return await self._node().store.read(conversations.read_one, self.identity, id, cursor, inputs.page_size(limit))

    async def delete_conversation(self, id: str) -> None:
        store = self._node().store
        await store.read(queries.head, self.identity, id)
        await store.write(edits.erase_conversation, id)
        await store.purge()

    async def _read(self, run_id: str) -> queries.StoredRun:
        return await self._node().store.read(queries.run, self.identity, run_id)

    async def _read_operation(self, id: str) -> OperationRecord:
        if found := await self._node().store.read(queries.owned_operations, self.identity, [id]):
            return found[id]
        raise NotFound("No such operation.")

    async def _to_decide(self, id: str) -> OperationRecord:
        """A remembered proposal will do, since the deciding step looks at it again under the lock."""
        recent = self._node().store.recent.find(self.identity, id)
        if recent and id in recent.operations and recent.operations[id].status == "proposed":
            return recent.operations[id]
        return await self._read_operation(id)

    def _busy_here(self, run_id: str, watch: Watch) -> Run | None:
        """A remembered run will do to start waiting from, since the watch reports whatever came after it."""
        recent = self._node().store.recent.find(self.identity, run_id)
        if recent and (run := recent.head.run) and run.id == run_id and run.status in BUSY:
            watch.seq = recent.head.seq
            return run.public(())
        return None

    async def _until_idle(self, run_id: str, watch: Watch, run: Run | None) -> Run:
        while run is None or run.status in BUSY:
            step = await watch.next() if run else None
            if step is None:
                run, _, watch.seq = await self._read(run_id)
            elif run_id in step.changed_runs:
                run = step.view(run_id)
        return run

    async def _decide(self, operation: OperationRecord, decision: Decision) -> Operation:
        if decision.decision not in ("approve", "deny"):
            raise InvalidInput('A decision is "approve" or "deny".')
        decision = replace(decision, reason=inputs.remark(decision.reason, "reason"))
        node = self._node()
        while not operation_rules.is_repeat(operation, decision):
            with node.offer() as offer:
                step = await node.store.commit(
                    operation.conversation_id,
                    lambda tx: operation_rules.decide(tx, decision, self.identity, self._sealed_token, offer),
                )
            # If its run ended meanwhile the step did not see it, and the stored record has the answer.
            operation = step.operations.get(operation.id) or await self._read_operation(operation.id)
        return operation.public()
