"""Runs and operations: as their owner sees them, and as they are stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any, Literal

from yada.core.identity import Identity
from yada.core.messages import Usage
from yada.core.previews import Change, Preview

Ending = Literal["completed", "failed", "cancelled"]
RunStatus = Literal["queued", "running", "waiting", Ending]
OperationStatus = Literal[
    "proposed",
    "approved",
    "executing",
    "unresolved",
    "succeeded",
    "failed",
    "denied",
    "stale",
    "forbidden",
    "expired",
    "cancelled",
]
Rating = Literal["up", "down"]

BUSY = ("queued", "running")
ENDED = ("completed", "failed", "cancelled")
UNSENT = ("proposed", "approved")
AWAITING_OUTCOME = (*UNSENT, "executing")
IN_DOUBT = ("executing", "unresolved")


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


@dataclass(frozen=True, kw_only=True)
class Operation:
    """One write, from its proposal to its outcome."""

    id: str
    run_id: str
    conversation_id: str
    tool: str
    title: str
    arguments: dict[str, Any]
    preview: Preview
    digest: str
    """Names exactly what is being approved. An approval must repeat it."""
    status: OperationStatus
    created_at: datetime
    expires_at: datetime
    decision: Literal["approved", "denied"] | None = None
    decided_at: datetime | None = None
    message: str | None = None
    """Why it did not happen, in words that the user may see."""
    display: list[Any] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class OperationRecord(Operation):
    identity: Identity
    agent: str
    model: str
    position: int
    call_ids: list[str]
    """The calls that it answers: identical calls in one reply are one operation."""
    target: str
    definition: str
    fingerprint: str
    """Of owner, tool and arguments. Only one operation with a fingerprint may be in doubt at a time."""
    sent_at: float | None = None
    send_deadline: float | None = None
    sent_without_receipt: bool = False
    """The backend may have stored no id then, so a lookup that is added later can prove only that it happened."""
    result: str | None = None
    settled_at: float | None = None
    settled_by: Literal["response", "receipt", "operator"] | None = None
    recheck_at: float | None = None
    rechecks: int = 0
    announced: bool = False
    """Whether `on_unresolved` has taken it."""
    evidence: str | None = None
    """For operators: what is known of why the outcome is uncertain."""
    ruled_by: str | None = None
    note: str | None = None

    def has_lapsed(self, now: float) -> bool:
        """Whether it is a proposal that was not decided in time."""
        return self.status == "proposed" and self.expires_at.timestamp() <= now

    def public(self) -> Operation:
        """Shares nothing that can be edited, since this record may be the one that executes."""
        shown = {name: getattr(self, name) for name in _OPERATION_FIELDS}
        card = self.preview
        changes = [Change(each.label, _copy(each.before), _copy(each.after)) for each in card.changes]
        preview = Preview(card.summary, card.version, changes, list(card.effects), card.irreversible)
        shown.update(arguments=_copy(self.arguments), preview=preview, display=_copy(self.display))
        return Operation(**shown)


def _copy(plain: Any) -> Any:
    """Of JSON values, for which `copy.deepcopy` is several times slower."""
    if isinstance(plain, dict):
        return {key: _copy(value) for key, value in plain.items()}
    return [_copy(value) for value in plain] if isinstance(plain, list) else plain


_OPERATION_FIELDS = [each.name for each in fields(Operation)]


@dataclass(frozen=True, slots=True)
class RunError:
    code: str
    message: str


RESTORED = RunError(
    "restored",
    "The assistant was restored from a backup, and lost track of this request. "
    "Some or all of it may have been carried out, so check before you ask again.",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """The work done for one message from the user."""

    id: str
    conversation_id: str
    agent: str
    status: RunStatus
    output: str | None
    error: RunError | None
    usage: Usage
    operations: Sequence[Operation]
    created_at: datetime
    feedback: Rating | None = None


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    id: str
    conversation_id: str
    agent: str
    identity: Identity
    status: RunStatus = "queued"
    created_at: float
    first_seq: int
    request_key: str | None = None
    request_digest: str | None = None
    trace: dict[str, str] | None = None
    """The trace context of the submission, so that every worker continues one trace."""
    model: str = ""
    usage: Usage = field(default_factory=Usage)
    rounds: int = 0
    tool_calls: int = 0
    tools: list[str] = field(default_factory=list)
    """The known tools that it has called, for reports."""
    failures: int = 0
    recoveries: int = 0
    active_seconds: float = 0
    cancelling: bool = False
    """Cancelled during a write: the run ends once that has an outcome."""
    ended_at: float | None = None
    output: str | None = None
    error: RunError | None = None

    def public(self, operations: Iterable[OperationRecord], feedback: Rating | None = None) -> Run:
        return Run(
            id=self.id,
            conversation_id=self.conversation_id,
            agent=self.agent,
            status=self.status,
            output=self.output,
            error=self.error,
            usage=self.usage,
            operations=[each.public() for each in sorted(operations, key=lambda each: each.position)],
            created_at=moment(self.created_at),
            feedback=feedback,
        )
