"""Carries out an approved operation: check everything again, record the intent, send once, record the outcome."""

import asyncio
import logging
import time

from yada.core import operation_rules
from yada.core.calling import uninterrupted, within
from yada.core.context import Context
from yada.core.errors import Refused, Unavailable
from yada.core.operation_rules import Outcome
from yada.core.records import OperationRecord
from yada.core.transaction import Transaction
from yada.engine import receipts
from yada.engine.calls import TWIN_IN_DOUBT
from yada.engine.gate import Gate, message_of
from yada.engine.host import Host
from yada.engine.identities import refresh_identity
from yada.engine.lease import Lease
from yada.engine.streaming import progress_of
from yada.store.committer import Duplicate
from yada.store.dialects.base import CLOCK_LAG_SECONDS
from yada.tools.base import Tool

log = logging.getLogger("yada.engine")

SAVE_ATTEMPTS = 10  # each waits for the store as long as any commit does

_late_sends: set[asyncio.Task[None]] = set()


class _Stale(Refused):
    pass


async def execute(lease: Lease, operation: OperationRecord) -> None:
    try:
        tool = await _check_again(lease, operation)
    except Refused as refusal:
        is_stale = isinstance(refusal, _Stale)
        await lease.commit(
            operation_rules.refuse, operation.id, "stale" if is_stale else "forbidden", message_of(refusal)
        )
    else:
        await uninterrupted(_send_once(lease, tool, operation))


async def _check_again(lease: Lease, operation: OperationRecord) -> Tool:
    await refresh_identity(lease)
    ctx = lease.context("preview", operation_id=operation.id, state_version=operation.preview.version)
    gate = Gate(lease, await lease.agent.catalog(lease.context("list")))
    tool = gate.catalog.get(operation.tool)
    if tool and not await gate.is_visible(tool, ctx):
        raise Refused("The user is no longer allowed to use this tool.")
    if tool is None or not tool.writes or tool.definition != operation.definition:
        raise _Stale("The tool has changed or is unavailable since this was proposed.")
    await gate.authorize(tool, ctx, operation.arguments)
    try:
        shown, fresh = operation.preview, await gate.preview(tool, ctx, operation.arguments)
    except Refused as refusal:
        raise _Stale(str(refusal)) from refusal
    if fresh.version != shown.version or (tool.preview and shown.version is None and fresh != shown):
        raise _Stale("The record has changed since this was proposed.")
    return tool


async def _send_once(lease: Lease, tool: Tool, operation: OperationRecord) -> None:
    host, seconds = lease.host, lease.limits.tool_seconds
    # Timed from before the commit, so that the send starts inside the lease which the commit renews.
    start_seconds = host.lease_seconds * 0.75
    start_by, send_seconds = time.monotonic() + start_seconds, CLOCK_LAG_SECONDS + start_seconds + seconds
    try:
        await lease.commit(operation_rules.begin, operation.id, host.lease_seconds, send_seconds, bool(tool.receipt))
    except Duplicate:
        await lease.commit(operation_rules.refuse, operation.id, "stale", TWIN_IN_DOUBT)
    status = lease.latest.operations[operation.id].status
    if status == "forbidden":  # by a switch, which this node's copy may still lack
        await host.switchboard.refresh()
    if status != "executing":
        return

    with progress_of(lease, operation.call_ids[0], operation.id) as progress:
        version = operation.preview.version
        ctx = lease.context("write", operation_id=operation.id, state_version=version, on_progress=progress)
        sending = asyncio.create_task(_send(lease, tool, ctx, operation, start_by))
        await asyncio.wait([sending], timeout=seconds)
    if not sending.done():
        sending.cancel()
        late = asyncio.create_task(_keep_late_outcome(host, operation, sending))
        _late_sends.add(late)
        late.add_done_callback(_late_sends.discard)
        await receipts.reconcile(lease, operation, f"The write gave no answer in {seconds} s.")
    elif isinstance(outcome := sending.result(), Outcome):
        await lease.catch_up(await _save(host, operation, outcome))
    else:
        await receipts.reconcile(lease, operation, outcome)


async def _send(lease: Lease, tool: Tool, ctx: Context, operation: OperationRecord, start_by: float) -> Outcome | str:
    """The outcome, or why it is uncertain. This is the only place where a write is called."""
    if time.monotonic() > start_by:
        return Outcome(applied=False, settled_by="response", message="It could not be sent in time.")
    try:
        with lease.host.telemetry.tool(tool.name, operation.call_ids[0], operation.id):
            value = await within(None, tool.call(ctx, operation.arguments))
    except Refused as refusal:
        return Outcome(applied=False, settled_by="response", message=message_of(refusal), display=list(ctx.displayed))
    except Exception as error:
        log.exception("Run %s: the outcome of %s (%s) is uncertain", ctx.run_id, operation.id, tool.name)
        return f"The write raised {type(error).__name__}."
    return receipts.success(ctx, value, "response", lease.limits.tool_output_bytes)


async def _save(host: Host, operation: OperationRecord, outcome: Outcome) -> Transaction:
    """Retry the save, never the write."""
    for _ in range(SAVE_ATTEMPTS - 1):
        try:
            return await receipts.settle(host, operation, outcome)
        except Unavailable:
            log.warning("Run %s: the outcome of %s is not saved yet", operation.run_id, operation.id)
    return await receipts.settle(host, operation, outcome)


async def _keep_late_outcome(host: Host, operation: OperationRecord, sending: "asyncio.Task[Outcome | str]") -> None:
    """A thread cannot be stopped at its deadline, and what it reports afterwards is still true."""
    await asyncio.wait([sending])
    if not sending.cancelled() and isinstance(outcome := sending.result(), Outcome):
        try:
            await _save(host, operation, outcome)
        except Exception:
            log.exception("Run %s: the late outcome of %s could not be saved", operation.run_id, operation.id)
