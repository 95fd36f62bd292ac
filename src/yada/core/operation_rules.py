"""How an operation moves from its proposal to its outcome.

proposed ─ approved ─ executing ─ succeeded | failed | unresolved ─ succeeded | failed
    │          └ stale | forbidden | expired | cancelled
    └ denied | expired | cancelled

Nothing leads back to `approved`, and only `begin` leaves it for `executing`. That is why a write is sent once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from yada.core import run_rules
from yada.core.errors import Conflict
from yada.core.identity import Identity
from yada.core.previews import Preview
from yada.core.records import IN_DOUBT, OperationRecord, RunError, moment
from yada.core.switches import why_stopped
from yada.core.text import digest
from yada.core.transaction import Claim, Transaction

MAX_RECHECK_SECONDS = 600


@dataclass(frozen=True, slots=True, kw_only=True)
class Proposal:
    id: str
    call_ids: Sequence[str]
    tool: str
    title: str
    target: str
    definition: str
    arguments: dict[str, Any]
    fingerprint: str
    preview: Preview


@dataclass(frozen=True, slots=True)
class Decision:
    """An answer to one proposal. An approval must carry the digest of the card that the user saw."""

    id: str
    decision: Literal["approve", "deny"]
    digest: str | None = None
    reason: str | None = None

    @property
    def status(self) -> Literal["approved", "denied"]:
        return "approved" if self.decision == "approve" else "denied"


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    applied: bool
    settled_by: Literal["response", "receipt", "operator"]
    result: str | None = None
    message: str | None = None
    display: Sequence[Any] = ()
    ruled_by: str | None = None
    note: str | None = None


def propose(tx: Transaction, proposals: Sequence[Proposal], approval_seconds: float) -> None:
    run, expires_at = tx.run, moment(tx.now + approval_seconds)
    for each in proposals:
        operation = OperationRecord(
            id=each.id,
            run_id=run.id,
            conversation_id=run.conversation_id,
            tool=each.tool,
            title=each.title,
            arguments=each.arguments,
            preview=each.preview,
            digest=digest(each.id, run.identity.owner, each.definition, each.arguments, each.preview, expires_at),
            status="proposed",
            created_at=moment(tx.now),
            expires_at=expires_at,
            identity=run.identity,
            agent=run.agent,
            model=run.model,
            position=tx.head.seq,
            call_ids=list(each.call_ids),
            target=each.target,
            definition=each.definition,
            fingerprint=each.fingerprint,
        )
        tx.update_operation(operation)


def is_repeat(operation: OperationRecord, decision: Decision) -> bool:
    """Whether this decision has been recorded already. Raises if it cannot be."""
    if decision.digest != operation.digest and (decision.decision == "approve" or decision.digest is not None):
        raise Conflict("The digest is not this operation's. Load it again and show it.", code="digest_mismatch")
    if operation.decision == decision.status:
        return True
    if operation.status != "proposed":
        raise Conflict(f"The operation can no longer be decided: it is {operation.status}.", code="not_proposed")
    return False


def decide(
    tx: Transaction, decision: Decision, identity: Identity, sealed_token: str | None, offer: Claim | None
) -> None:
    tx.require_owner(identity)
    operation = tx.operations.get(decision.id)
    if operation is None or is_repeat(operation, decision):
        return
    if operation.has_lapsed(tx.now):
        raise Conflict("The operation can no longer be decided: it is expired.", code="not_proposed")
    tx.update_operation(
        operation,
        status=decision.status,
        decision=decision.status,
        decided_at=moment(tx.now),
        message=decision.reason if decision.decision == "deny" else None,
        identity=identity,
    )
    tx.update_run(identity=identity)
    tx.head.sealed_token = sealed_token or tx.head.sealed_token
    if tx.run.status == "waiting":
        run_rules.make_ready(tx, offer)


def refuse(tx: Transaction, id: str, status: Literal["stale", "forbidden"], message: str) -> None:
    if tx.operations[id].status == "approved":
        tx.update_operation(tx.operations[id], status=status, message=message)


def forbid_run(tx: Transaction, message: str) -> None:
    """End the run of a user who has lost access."""
    for operation in tx.operations_in("approved"):
        refuse(tx, operation.id, "forbidden", message)
    run_rules.end(tx, "failed", RunError("forbidden", message))


def begin(tx: Transaction, id: str, lease_seconds: float, send_seconds: float, has_receipt: bool) -> None:
    """Record that the write is about to be sent. The fresh lease keeps other workers off until it has started."""
    operation = tx.operations[id]
    if operation.status != "approved":
        return
    if operation.expires_at.timestamp() <= tx.now:
        tx.update_operation(operation, status="expired")
    elif reason := why_stopped(tx.lookups.switches(), tx.head.tenant, operation.tool, writes=True):
        refuse(tx, id, "forbidden", reason)
    else:
        tx.update_operation(
            operation,
            status="executing",
            sent_at=tx.now,
            send_deadline=tx.now + send_seconds,
            sent_without_receipt=not has_receipt,
        )
        tx.head.due_at = tx.now + lease_seconds


def settle(tx: Transaction, id: str, outcome: Outcome) -> None:
    """Record an outcome. This needs no lease, so a worker that lost its own can still report a success."""
    operation = tx.operations.get(id)
    if operation is None or operation.status not in IN_DOUBT:
        return
    tx.update_operation(
        operation,
        status="succeeded" if outcome.applied else "failed",
        result=outcome.result,
        message=outcome.message,
        display=list(outcome.display),
        settled_at=tx.now,
        settled_by=outcome.settled_by,
        ruled_by=outcome.ruled_by,
        note=outcome.note,
        recheck_at=None,
    )
    if operation.status == "executing":
        if not outcome.applied:
            tx.update_run(failures=tx.run.failures + 1)
        _finish_cancelling(tx)


def give_up(tx: Transaction, id: str, evidence: str) -> None:
    if tx.operations[id].status == "executing":
        run_rules.flag_unresolved(tx, tx.operations[id], evidence)
        _finish_cancelling(tx)


def take_recheck(tx: Transaction, id: str) -> None:
    """Put off the next lookup, with backoff. The worker whose step did so makes this one."""
    operation = tx.operations.get(id)
    if operation and operation.recheck_at is not None and operation.recheck_at <= tx.now:
        rechecks = operation.rechecks + 1
        delay = min(run_rules.FIRST_RECHECK_SECONDS << min(rechecks, 16), MAX_RECHECK_SECONDS)
        tx.update_operation(operation, rechecks=rechecks, recheck_at=tx.now + delay)


def mark_announced(tx: Transaction, id: str) -> None:
    if operation := tx.operations.get(id):
        tx.update_operation(operation, announced=True)


def rule(tx: Transaction, id: str, outcome: Outcome) -> None:
    operation = tx.operations.get(id)
    if operation is None or operation.status != "unresolved":
        raise Conflict("Only an unresolved operation can be ruled on.", code="not_unresolved")
    if operation.send_deadline is not None and tx.now < operation.send_deadline:
        raise Conflict(
            f"The write may still arrive. Rule on it in {operation.send_deadline - tx.now + 0.5:.0f} s.",
            code="send_in_flight",
        )
    settle(tx, id, outcome)


def _finish_cancelling(tx: Transaction) -> None:
    if tx.run.cancelling:
        run_rules.end(tx, "cancelled")
