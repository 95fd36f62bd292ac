"""Proves that a test backend keeps its half of the contract, by making real writes and watching the record."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import httpx2

from yada.core.calling import within
from yada.core.context import Context, Purpose
from yada.core.errors import ConfigError, Refused
from yada.core.identity import Identity
from yada.core.ids import new_id
from yada.core.previews import Applied, NotApplied, Preview, Receipt
from yada.tools.base import Arguments, InvalidArguments, Tool
from yada.tools.openapi.assembly import HTTPTool
from yada.tools.openapi.transport import BackendError, Response

CHECK_SECONDS = 60
_CANNOT_TELL = (Refused, BackendError, httpx2.HTTPError, TimeoutError, ValueError)


class Verdict(NamedTuple):
    claim: str
    fault: str | None
    """None if the claim is proven."""


class _Fault(Exception):
    pass


async def check_backend(
    tool: Tool, calls: Sequence[Arguments], identity: Identity, *, user_token: str | None = None
) -> AsyncIterator[Verdict]:
    """`calls` are arguments for one record that change it when made in turn: two values, or one that adds up."""
    if not (isinstance(tool, HTTPTool) and tool.writes and tool.checks_state):
        raise ConfigError(f"{tool.name} is not an HTTP write with a preview, so its effect cannot be seen. Pick one.")
    try:
        valid = [tool.validate(each) for each in calls]
    except InvalidArguments as error:
        raise ConfigError(f"The arguments do not fit {tool.name}: {error}.") from error
    probe = _Probe(tool, valid, Context(identity=identity, user_token=user_token))
    claims = {
        "a repeated key applies once": probe.repeat,
        "a stale version is refused": probe.stale,
        "a receipt is found": probe.found,
        "not_applied closes the id": probe.closed,
    }
    for claim, check in claims.items():
        try:
            await within(CHECK_SECONDS, check())
            fault = None
        except _Fault as error:
            fault = str(error)
        except _CANNOT_TELL as error:
            fault = f"It could not be checked: {str(error) or type(error).__name__}"
        yield Verdict(claim, fault)


class _Probe:
    """Each check first shows that its write does change the record, so that "unchanged" means something."""

    def __init__(self, tool: HTTPTool, calls: list[Arguments], ctx: Context) -> None:
        self._tool, self._calls, self._ctx = tool, calls, ctx
        self._watched = calls[0]  # always the same, since a card depends on its arguments

    async def repeat(self) -> None:
        key, arguments = await self._change()
        await self._change()
        # With the current version, so that only the key can stop it.
        before = await self._state()
        response = await self._send(key, arguments, before)
        if await self._state() != before:
            raise _Fault("The same Idempotency-Key changed the record again. Store it in the change's transaction.")
        if not (response.succeeded or response.status in (409, 412)):
            raise _Fault(f"The repeat was answered {response.status}, which reads as a failure. Repeat the result.")

    async def stale(self) -> None:
        await self._change()
        old = await self._state()
        await self._change()
        key = new_id("op")
        await self._expect_refusal(key, old, "with an old version", "Send a strong ETag, and compare If-Match with it.")
        if self._tool.receipt and isinstance(await self._receipt(key), Applied):
            raise _Fault("The refused write has an `applied` receipt. Store the key only when the change commits.")

    async def found(self) -> None:
        key, _ = await self._change()
        for _ in range(2):  # a lookup must not use the receipt up
            if not isinstance(answer := await self._receipt(key), Applied):
                raise _Fault(
                    f"The receipt of a write that happened was {type(answer).__name__}. "
                    'Store the Idempotency-Key with the change, and answer {"status": "applied"}.'
                )

    async def closed(self) -> None:
        await self._change()
        key = new_id("op")
        if not isinstance(answer := await self._receipt(key), NotApplied):
            raise _Fault(
                f'The receipt of an unused id was {type(answer).__name__}. Answer 200 {{"status": "not_applied"}}.'
            )
        await self._expect_refusal(key, await self._state(), "after not_applied", "Make the lookup store the id.")
        if not isinstance(await self._receipt(key), NotApplied):
            raise _Fault("The receipt changed after it had said not_applied. Keep the id closed for good.")

    async def _expect_refusal(self, key: str, seen: Preview, when: str, remedy: str) -> None:
        before = await self._state()
        response = await self._send(key, self._calls[0], seen)
        if await self._state() != before:
            raise _Fault(f"A write {when} changed the record. {remedy}")
        if not response.refused:
            raise _Fault(f"A write {when} was answered {response.status}. Refuse it with 409 or 412.")

    async def _change(self) -> tuple[str, Arguments]:
        """Make the next call that changes the record, and leave the one after it first in line."""
        for _ in range(len(self._calls)):
            arguments, key, before = self._calls.pop(0), new_id("op"), await self._state()
            self._calls.append(arguments)
            response = await self._send(key, arguments, before)
            if not response.succeeded:
                raise _Fault(f"An ordinary write failed. {response.refusal()}")
            if await self._state() != before:
                return key, arguments
        raise _Fault("The write left the record as it was. Give two sets of arguments that change it back and forth.")

    async def _state(self) -> Preview:
        assert self._tool.preview
        return await self._tool.preview(self._context("preview", new_id("op")), self._watched)

    async def _send(self, key: str, arguments: Arguments, seen: Preview) -> Response:
        ctx = replace(self._context("write", key), state_version=seen.version)
        return await self._tool.operation.send_write(ctx, arguments)

    async def _receipt(self, key: str) -> Receipt:
        if not self._tool.receipt:
            raise _Fault('It has no receipt lookup. Set receipts to the endpoint, and its receipt to "endpoint".')
        return await self._tool.receipt(self._context("receipt", key), self._calls[0])

    def _context(self, purpose: Purpose, key: str) -> Context:
        return replace(self._ctx, purpose=purpose, operation_id=key)
