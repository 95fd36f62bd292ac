"""Settles a write whose outcome is uncertain by asking the backend. Nothing here can send it again."""

import asyncio
import logging
import time
from typing import Literal

from yada.core import operation_rules
from yada.core.calling import within
from yada.core.context import Context
from yada.core.operation_rules import Outcome
from yada.core.previews import Applied, NotApplied, Unknown
from yada.core.records import OperationRecord
from yada.core.transaction import Transaction
from yada.engine.calls import result_text
from yada.engine.host import Host
from yada.engine.lease import Lease
from yada.store import queries

log = logging.getLogger("yada.engine")

PATIENCE_SECONDS = 10
NO_RECEIPT = "The tool has no receipt lookup."


def success(ctx: Context, value: object, settled_by: Literal["response", "receipt"], max_bytes: int) -> Outcome:
    try:
        result = None if value is None else result_text(value, max_bytes)
    except Exception:  # the write happened all the same
        log.exception("Run %s: the result of %s has no JSON form", ctx.run_id, ctx.operation_id)
        result = None
    return Outcome(applied=True, settled_by=settled_by, result=result, display=list(ctx.displayed))


async def settle(host: Host, operation: OperationRecord, outcome: Outcome) -> Transaction:
    step = await host.store.commit(
        operation.conversation_id, lambda tx: operation_rules.settle(tx, operation.id, outcome)
    )
    recorded = step.operations.get(operation.id) or await host.store.read(queries.any_operation, operation.id)
    if outcome.applied != (recorded.status == "succeeded"):
        log.error("%s is recorded as %s, but its %s says otherwise", operation.id, recorded.status, outcome.settled_by)
    return step


async def reconcile(lease: Lease, operation: OperationRecord, cause: str) -> None:
    """Ask for a while. Then flag the operation as unresolved, so that the run can go on."""
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.1
    while True:
        answer = await look_up(lease.host, operation, lease.latest.head.sealed_token, deadline - time.monotonic())
        if isinstance(answer, Outcome):
            return await lease.catch_up(await settle(lease.host, operation, answer))
        if answer == NO_RECEIPT or time.monotonic() + pause >= deadline:
            return await lease.commit(operation_rules.give_up, operation.id, f"{cause} {answer}")
        await asyncio.sleep(pause)
        pause = min(pause * 2, 2)


async def recheck(host: Host, operation: OperationRecord, sealed_token: str | None) -> None:
    """Ask once more about an unresolved operation."""
    answer = await look_up(host, operation, sealed_token, host.agents[operation.agent].limits.tool_seconds)
    if isinstance(answer, Outcome):
        await settle(host, operation, answer)


async def look_up(host: Host, operation: OperationRecord, sealed_token: str | None, seconds: float) -> Outcome | str:
    """The outcome, or why it is still unknown. This skips the gate: the truth is needed even if the user is gone."""
    agent = host.agents[operation.agent]
    ctx: Context = Context(
        identity=operation.identity,
        deps=host.deps,
        run_id=operation.run_id,
        conversation_id=operation.conversation_id,
        operation_id=operation.id,
        state_version=operation.preview.version,
        purpose="receipt",
        user_token=host.tokens.unseal(sealed_token),
    )
    try:
        async with asyncio.timeout(min(seconds, agent.limits.tool_seconds)):
            tool = (await agent.catalog(ctx)).get(operation.tool)
            if tool is None or tool.target != operation.target:  # another backend would wrongly say "not applied"
                return "The tool is unavailable, or now points elsewhere."
            if tool.receipt is None:
                return NO_RECEIPT
            with host.telemetry.hook("receipt", tool.name, ctx):
                receipt = await within(None, tool.receipt(ctx, operation.arguments))
        match receipt:
            case Applied():
                return success(ctx, receipt.result, "receipt", agent.limits.tool_output_bytes)
            case NotApplied() if operation.sent_without_receipt:
                return "It has no receipt, but was sent before the tool had a lookup."
            case NotApplied():
                return Outcome(applied=False, settled_by="receipt", message="The application never applied it.")
            case Unknown():
                return "The receipt lookup answered Unknown."
            case _:
                raise TypeError(
                    f"a receipt hook must return Applied(...), NotApplied() or Unknown(), not {receipt!r:.60}"
                )
    except Exception as error:
        log.warning("Run %s: the receipt lookup for %s failed", operation.run_id, operation.id, exc_info=True)
        return f"The receipt lookup raised {type(error).__name__}."
