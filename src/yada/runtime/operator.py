"""What the people who run Yada can do, across users. The console and the commands both come through here."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from dataclasses import replace
from datetime import datetime
from typing import TypeVar, get_args

from yada.core import operation_rules, run_rules
from yada.core.errors import Conflict, InvalidInput, NotFound
from yada.core.identity import MAX_NAME_BYTES, is_name
from yada.core.ids import is_id
from yada.core.operation_rules import Outcome
from yada.core.records import OperationRecord, RunStatus
from yada.core.switches import Switch, SwitchKind
from yada.engine import receipts
from yada.runtime import audit, erasure, inputs, timeline
from yada.runtime.audit import AuditRecord
from yada.runtime.erasure import Erasure
from yada.runtime.node import Node
from yada.runtime.timeline import RunSummary, Timeline
from yada.store import controls, oversight, queries, reports, schema
from yada.store.oversight import Health
from yada.store.reports import DAY_SECONDS, Dimension, Outcomes
from yada.tools.base import PORTABLE_NAME
from yada.tools.mistakes import suggestion

log = logging.getLogger("yada.operator")

RECORDS_PER_READ = 500

Name = TypeVar("Name", str, str | None)


class Operator:
    def __init__(self, node: Callable[[], Node], tenant: str | None = None) -> None:
        self._node, self.tenant = node, tenant

    def within(self, tenant: str | None) -> "Operator":
        """A handle for which only this tenant exists. None changes nothing, and no handle can be widened."""
        if tenant is None:
            return self
        if self.tenant not in (None, _name(tenant, "tenant")):
            raise NotFound("No such tenant.")
        return Operator(self._node, tenant)

    # Unresolved operations

    async def unresolved(self, *, limit: int | None = None, skip: int = 0) -> list[OperationRecord]:
        """Writes whose outcome nobody knows, oldest first."""
        return await self._node().store.read(oversight.unresolved, self.tenant, limit, skip)

    async def operation(self, id: str) -> OperationRecord:
        operation = await self._node().store.read(queries.any_operation, id)
        if self.tenant not in (None, operation.identity.tenant):
            raise NotFound("No such operation.")
        return operation

    async def recheck(self, id: str) -> OperationRecord:
        """Ask for an unresolved operation's receipt now, and return it as it then stands."""
        node, operation = self._node(), await self.operation(id)
        if operation.status == "unresolved":
            if operation.agent not in node.host.agents:
                raise Conflict(f"This runtime has no agent {operation.agent!r} to ask with.", code="unknown_agent")
            head = await node.store.read(queries.head, operation.identity, operation.conversation_id)
            await receipts.recheck(node.host, operation, head.sealed_token)
        return await self.operation(id)

    async def resolve(self, id: str, *, applied: bool, by: str, note: str) -> OperationRecord:
        """Rule on an unresolved operation after checking the backend. The user and the model learn the outcome."""
        if not (isinstance(applied, bool) and by.strip() and note.strip()):
            raise InvalidInput("A ruling needs applied=True or False, who made it, and a note on how they know.")
        outcome = Outcome(
            applied=applied,
            settled_by="operator",
            message=None if applied else "An operator confirmed that it did not happen.",
            ruled_by=_name(by, "operator's name"),
            note=inputs.remark(note, "note"),
        )
        operation = await self.operation(id)
        step = await self._node().store.commit(
            operation.conversation_id, lambda tx: operation_rules.rule(tx, id, outcome)
        )
        log.info("Run %s: %r ruled that %s %s", operation.run_id, by, id, step.operations[id].status)
        return step.operations[id]

    async def restored(self) -> list[OperationRecord]:
        """After a restore, and before any worker starts: end live runs, and flag the writes that they may have sent."""
        store, flagged = self._node().store, list[OperationRecord]()
        live = [*oversight.with_live_runs(), *oversight.matching(schema.conversations, tenant=self.tenant)]
        async for ids in erasure.batches(store, live):
            for step in await asyncio.gather(*(store.commit(id, run_rules.end_restored) for id in ids)):
                flagged += step.changed_operations.values()
        return flagged

    # Reports

    async def health(self) -> Health:
        return await self._node().store.read(oversight.health, self.tenant)

    async def outcomes(
        self, by: Dimension = "day", *, since: datetime | None = None, until: datetime | None = None
    ) -> list[Outcomes]:
        """What became of requests, with no conversation content."""
        if by not in get_args(Dimension):
            raise InvalidInput(f"Outcomes can be grouped by {', '.join(get_args(Dimension))}, not {by!r:.60}.")
        return await self._node().store.read(reports.outcomes, by, self.tenant, _span(since, until))

    async def runs(
        self, *, user: str | None = None, status: RunStatus | None = None, before: str | None = None, limit: int = 50
    ) -> list[RunSummary]:
        """Newest first. For the next page, pass the last one's id as `before`."""
        if status not in (None, *get_args(RunStatus)) or not (before is None or is_id(before)):
            raise InvalidInput("The status must be one of a run's, and `before` a run's id.")
        only = oversight.matching(schema.runs, tenant=self.tenant, user_id=_name(user, "user"), status=status)
        found = await self._node().store.read(oversight.run_rows, only, before, inputs.page_size(limit))
        return [timeline.summary_of(row) for row in found]

    async def timeline(self, run_id: str, *, content: bool = False) -> Timeline:
        row, journal = await self._node().store.read(oversight.run_journal, self.tenant, run_id)
        steps = [each if content else replace(each, content=None) for each in timeline.steps_of(row, journal)]
        return Timeline(timeline.summary_of(row), steps)

    async def audit(
        self,
        *,
        user: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        content: bool = True,
    ) -> AsyncGenerator[AuditRecord]:
        """Every write proposed in that time, oldest first, erased ones included."""
        only = oversight.matching(
            schema.operations, _span(since, until), tenant=self.tenant, user_id=_name(user, "user")
        )
        after = ""
        while found := await self._node().store.read(oversight.operation_rows, only, after, RECORDS_PER_READ):
            for row in found:
                yield audit.record_of(row, content)
            after = found[-1].id

    async def audit_record(self, id: str, *, content: bool = True) -> AuditRecord:
        only = oversight.matching(schema.operations, id=id, tenant=self.tenant)
        if is_id(id) and (found := await self._node().store.read(oversight.operation_rows, only, "", 1)):
            return audit.record_of(found[0], content)
        raise NotFound("No such operation.")

    # Erasure

    async def erase(
        self, *, tenant: str | None = None, user: str | None = None, older_than_days: float | None = None
    ) -> Erasure:
        """Erase the conversations that match all that is given, except those that are live or unresolved."""
        names_nothing = tenant is None and user is None and older_than_days is None
        tenant = self.within(tenant).tenant
        if names_nothing or (tenant is None and user is not None):
            raise InvalidInput(
                'Name a tenant, a tenant and a user, or an age. Without tenants, the tenant is "default".'
            )
        only = oversight.matching(schema.conversations, tenant=tenant, user_id=_name(user, "user"))
        if older_than_days is not None:
            if not 0 < older_than_days < 1e6:
                raise InvalidInput("The age must be a number of days above 0.")
            only = [*only, *oversight.unused_for(older_than_days * DAY_SECONDS)]
        return await erasure.erase(self._node().store, only)

    # Switches

    async def switches(self) -> list[Switch]:
        """Those in force. A tenant's handle is not told by whom or why, since a note may be about other tenants."""
        found = await self._node().store.read(controls.read_switches)
        if self.tenant is None:
            return found
        return [replace(each, by=None, note=None) for each in found if each.tenant in (None, self.tenant)]

    async def stop(
        self,
        *,
        tool: str | None = None,
        writes: bool = False,
        tenant: str | None = None,
        by: str,
        note: str = "",
        force: bool = False,
    ) -> None:
        """Stop one tool or all writes, everywhere or in one tenant. A tenant alone stops all of its runs.

        A misspelt name would stop nothing, so one that is not known needs `force`.
        """
        host, key, by = self._node().host, self._switch_key(tool, writes, tenant), _name(by, "operator's name")
        if not force:
            await self._require_known(tool, tenant)
        await host.store.write(controls.stop, *key, by, inputs.remark(note, "note"))
        log.warning("%r set a switch: %s (tenant %r, tool %r)", by, *key)
        await host.switchboard.refresh()

    async def resume(self, *, tool: str | None = None, writes: bool = False, tenant: str | None = None) -> None:
        """Lift the switch that `stop` set with the same arguments."""
        host, key = self._node().host, self._switch_key(tool, writes, tenant)
        if not await host.store.write(controls.resume, *key):
            raise NotFound("No such switch is set. Name it exactly as it was stopped.")
        log.warning("A switch was lifted: %s (tenant %r, tool %r)", *key)
        await host.switchboard.refresh()

    async def _require_known(self, tool: str | None, tenant: str | None) -> None:
        host, remedy = self._node().host, "If the name is right, stop it with force."
        names = {name for agent in host.agents.values() for name in agent.tool_names}
        if tool and tool not in names and not await host.store.read(oversight.was_called, tool):
            hint = suggestion(tool, names, if_none="Check its spelling.")
            raise InvalidInput(f"No tool {tool!r} is known, or has been called. {hint} {remedy}")
        if tenant and not await host.store.read(oversight.has_runs, tenant):
            raise InvalidInput(f"The tenant {tenant!r} has had no run. Check its spelling and case. {remedy}")

    def _switch_key(self, tool: str | None, writes: bool, tenant: str | None) -> tuple[SwitchKind, str, str]:
        if self.tenant is not None:  # or a tenant's own staff could lift the stop that was put on them
            raise Conflict("Only an operator of every tenant can change switches.", code="not_allowed")
        if (tool is not None and writes) or (tool is None and not writes and tenant is None):
            raise InvalidInput("Name one tool, or all writes, or a tenant.")
        if tool is not None and not PORTABLE_NAME.fullmatch(tool):
            raise InvalidInput(f"{tool!r:.80} is not a tool's name.")
        return "tool" if tool else "writes" if writes else "tenant", _name(tenant, "tenant") or "", tool or ""


def _name(name: Name, label: str) -> Name:
    if name is not None and not is_name(name):
        raise InvalidInput(f"The {label} must be text of 1 to {MAX_NAME_BYTES} bytes, not {name!r:.60}.")
    return name


def _span(since: datetime | None, until: datetime | None) -> oversight.Span:
    if any(each and each.utcoffset() is None for each in (since, until)):
        raise InvalidInput("A time needs its zone, as in datetime(2030, 1, 1, tzinfo=UTC).")
    return since.timestamp() if since else None, until.timestamp() if until else None
