"""The loop: pick the next step from the record, perform it, commit.

A fresh run, a resumed approval and a recovery all come through here, and it cannot tell them apart.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext

from yada.core import operation_rules, run_rules
from yada.core.budgets import Spent
from yada.core.entries import CallStarted
from yada.core.errors import LeaseLost, NotFound, Refused, Throttled, Unavailable
from yada.core.limits import LimitExceeded
from yada.core.messages import Request, Usage
from yada.core.records import RunError
from yada.core.transaction import Transaction
from yada.engine import calls, compaction, receipts, writes
from yada.engine.gate import Gate
from yada.engine.identities import refresh_identity
from yada.engine.lease import Lease
from yada.engine.replies import describe_failure, get_reply
from yada.engine.telemetry import describe_reply, mark_failed
from yada.providers.base import ProviderError
from yada.tools.base import Tool

log = logging.getLogger("yada.engine")


async def drive(lease: Lease) -> None:
    """Carry a run on until it waits or ends."""
    with lease.host.telemetry.run(lease):
        await _drive(lease)


async def _drive(lease: Lease) -> None:
    try:
        await _advance(lease)
    except (LeaseLost, NotFound, Unavailable):
        raise  # nothing can be recorded: the run is another's, or will be once the lease lapses
    except LimitExceeded as limit:
        await _fail(lease, RunError("limit_exceeded", str(limit)))
    except Throttled as refusal:
        await _fail(lease, RunError(refusal.code, str(refusal)))
    except Refused as refusal:
        mark_failed("forbidden")
        await lease.commit(operation_rules.forbid_run, str(refusal))
    except ProviderError as error:
        log.error("Run %s: the model failed (%s): %s", lease.run_id, error.kind, error)
        await _fail(lease, describe_failure(error))
    except Exception:
        log.exception("Run %s failed", lease.run_id)
        await _fail(lease, RunError("internal_error", "Something went wrong. Please try again."))


async def _fail(lease: Lease, error: RunError) -> None:
    def record(tx: Transaction) -> None:
        tx.update_run(model=tx.run.model or lease.agent.model.label)  # so that reports blame one that never replied
        run_rules.end(tx, "failed", error)

    mark_failed(error.code)
    await lease.commit(record)


async def _advance(lease: Lease) -> None:
    await lease.catch_up(lease.latest)
    if lease.run.recoveries > lease.limits.recoveries:
        raise LimitExceeded("recoveries", lease.limits)
    if operation := lease.next_operation("executing"):
        await receipts.reconcile(lease, operation, "Its worker stopped during the write.")
    await refresh_identity(lease)
    gate = Gate(lease, await lease.agent.catalog(lease.context("list")))

    async with _in_time(lease):
        while lease.is_held:
            lease.host.switchboard.check(lease.identity.tenant)
            if lease.seconds_left <= 0:
                raise LimitExceeded("run_seconds", lease.limits)
            if pending := lease.history.pending_calls:
                await calls.dispatch(lease, gate, pending)
            elif operation := lease.next_operation("approved"):
                await writes.execute(lease, operation)
            elif lease.next_operation("proposed"):
                await lease.commit(run_rules.park)
            else:
                await _ask(lease, gate)


async def _ask(lease: Lease, gate: Gate) -> None:
    run, limits = lease.run, lease.limits
    if run.rounds >= limits.rounds:
        raise LimitExceeded("rounds", limits)
    if run.failures > limits.failures:
        raise LimitExceeded("failures", limits)
    if run.usage.total_tokens >= limits.total_tokens:
        raise LimitExceeded("total_tokens", limits)
    tools = await gate.offered()
    request = Request(
        instructions=await lease.agent.instructions_for(lease.context("list")),
        messages=list(lease.history.messages),
        tools=[tool.spec for tool in tools.values()],
        output_tokens=limits.output_tokens,
        round=run.rounds,
        conversation_id=run.conversation_id,
    )
    ledger, owner = lease.host.ledger, lease.identity.owner
    async with ledger.reserving(*owner, await _most_spent(lease, request)) if ledger.is_metered else nullcontext():
        lease.host.switchboard.check(lease.identity.tenant)  # again, since that may have been a long wait
        await _take_round(lease, gate, tools, request)


async def _most_spent(lease: Lease, request: Request) -> Spent:
    usage = Usage(compaction.input_tokens(lease.history, request), request.output_tokens)
    return Spent(0, usage.total_tokens, max([await model.cost(usage) or 0 for model in lease.agent.models]))


async def _take_round(lease: Lease, gate: Gate, tools: Mapping[str, Tool], request: Request) -> None:
    run, limits = lease.run, lease.limits
    with lease.host.telemetry.chat(lease.agent.model, run.conversation_id) as span:
        reply = await get_reply(lease, request)
        describe_reply(span, reply)

    too_many = run.tool_calls + len(reply.calls) > limits.tool_calls
    passed = "output_tokens" if reply.incomplete else "tool_calls" if too_many else None
    # A write is announced by its proposal instead.
    started = [
        CallStarted(call.id, call.name, tools[call.name].title if call.name in tools else call.name)
        for call in reply.calls
        if not passed and not gate.is_write(call)
    ]
    new_tools = {call.name for call in reply.calls if call.name in tools}.difference(run.tools)

    def record(tx: Transaction) -> None:
        run_rules.record_reply(tx, reply, started)
        if new_tools:
            tx.update_run(tools=sorted(new_tools.union(tx.run.tools)))
        if passed:
            error = RunError("limit_exceeded", str(LimitExceeded(passed, limits)))
            run_rules.end(tx, "failed", error, output=reply.text or None)
        elif not reply.calls:
            run_rules.end(tx, "completed", output=reply.text)

    if passed:
        mark_failed("limit_exceeded")
    await lease.commit(record)


@asynccontextmanager
async def _in_time(lease: Lease) -> AsyncIterator[None]:
    """Stops whatever is under way when the run's time is up, except a write, which finishes first."""
    try:
        async with asyncio.timeout(lease.seconds_left) as deadline:
            yield
    except TimeoutError:
        if deadline.expired():
            raise LimitExceeded("run_seconds", lease.limits) from None
        raise
