"""The /v1 routes. Each only translates between HTTP and a user's handle."""

from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter
from sse_starlette import EventSourceResponse, ServerSentEvent

from yada.core.errors import NotFound, Unavailable
from yada.core.events import Event
from yada.core.limits import MAX_DECISIONS
from yada.core.operation_rules import Decision
from yada.core.records import Operation, Rating, Run
from yada.runtime.inputs import MAX_PAGE_SIZE
from yada.runtime.views import Conversation, ConversationPage, DecisionResult, EventPage
from yada.service.auth import Me
from yada.service.problems import documented

HEARTBEAT_SECONDS = 15
MAX_EVENT_ID = 2**53

router = APIRouter(prefix="/v1", responses=documented(400, 401, 403, 404, 409, 413, 422, 429, 503))

Limit = Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)]
_EVENT: TypeAdapter[Event] = TypeAdapter(Event)


class _Body(BaseModel):
    # A client that sends `messages` or `system` must learn that the server owns the history.
    model_config = ConfigDict(extra="forbid")


class NewRun(_Body):
    input: str
    conversation_id: str | None = None
    agent: str | None = None
    page: Any = Field(None, description="What the user is looking at, as JSON.")


class Approval(_Body):
    digest: str


class Denial(_Body):
    reason: str | None = None


class OneDecision(_Body):
    id: str
    decision: Literal["approve", "deny"]
    digest: str | None = Field(None, description="Required to approve.")
    reason: str | None = None


class Decisions(_Body):
    decisions: list[OneDecision] = Field(max_length=MAX_DECISIONS)


class DecisionResults(BaseModel):
    results: list[DecisionResult]


class Feedback(_Body):
    rating: Rating | None


class User(BaseModel):
    tenant: str
    user: str


@router.get("/me")
async def get_me(me: Me) -> User:
    """Who is signed in, by which a client tells a refreshed token from another user's."""
    return User(tenant=me.identity.tenant, user=me.identity.user)


@router.post("/runs", status_code=202)
async def create_run(
    me: Me, body: NewRun, idempotency_key: Annotated[str | None, Header(max_length=255)] = None
) -> Run:
    """Send a message. A repeat with the same Idempotency-Key gives the same run."""
    return await me.submit(
        body.input,
        conversation_id=body.conversation_id,
        agent=body.agent,
        page=body.page,
        idempotency_key=idempotency_key or None,
    )


@router.get("/runs/{id}")
async def get_run(me: Me, id: str, wait: Annotated[float, Query(ge=0, le=60)] = 0) -> Run:
    """With `wait`, hold for up to that many seconds while the run is queued or running."""
    return await me.wait(id, wait) if wait else await me.get(id)


@router.get("/runs/{id}/events", response_model=EventPage, responses={200: {"content": {"text/event-stream": {}}}})
async def get_events(
    me: Me,
    request: Request,
    id: str,
    after: Annotated[int, Query(ge=0, le=MAX_EVENT_ID)] = 0,
    last_event_id: Annotated[int, Header(ge=0, le=MAX_EVENT_ID)] = 0,
) -> EventPage | Response:
    """Server-sent events until the run ends, or one page of them for `Accept: application/json`."""
    after, accept = max(after, last_event_id), request.headers.get("accept", "")
    if "application/json" in accept and "text/event-stream" not in accept:
        return await me.event_page(id, after)
    await me.get(id)  # a 404 must come before the stream's headers

    async def stream() -> AsyncIterator[ServerSentEvent]:
        with suppress(Unavailable, NotFound):  # the client reconnects, and is told then
            async with aclosing(me.events(id, after)) as events:
                async for event in events:
                    yield ServerSentEvent(_EVENT.dump_json(event).decode(), id=str(event.id))

    return event_stream(stream())


def event_stream(events: AsyncIterator[ServerSentEvent], headers: dict[str, str] | None = None) -> Response:
    """With heartbeats, and with `no-transform` so that proxies neither compress nor buffer it."""
    headers = {"Cache-Control": "no-store, no-transform", **(headers or {})}
    return EventSourceResponse(events, ping=HEARTBEAT_SECONDS, headers=headers, sep="\n", send_timeout=60)


@router.post("/runs/{id}/cancel")
async def cancel_run(me: Me, id: str) -> Run:
    return await me.cancel(id)


@router.post("/runs/{id}/feedback")
async def rate_run(me: Me, id: str, body: Feedback) -> Run:
    return await me.feedback(id, body.rating)


@router.post("/operations/decisions")
async def decide_operations(me: Me, body: Decisions) -> DecisionResults:
    """Many decisions, each with its own digest and its own result."""
    return DecisionResults(results=await me.decide([Decision(**dict(each)) for each in body.decisions]))


@router.get("/operations/{id}")
async def get_operation(me: Me, id: str) -> Operation:
    return await me.operation(id)


@router.post("/operations/{id}/approve")
async def approve_operation(me: Me, id: str, body: Approval) -> Operation:
    return await me.approve(id, digest=body.digest)


@router.post("/operations/{id}/deny")
async def deny_operation(me: Me, id: str, body: Denial | None = None) -> Operation:
    return await me.deny(id, reason=body.reason if body else None)


@router.get("/conversations")
async def list_conversations(me: Me, cursor: str | None = None, limit: Limit = 50) -> ConversationPage:
    return await me.conversations(cursor=cursor, limit=limit)


@router.get("/conversations/{id}")
async def get_conversation(me: Me, id: str, cursor: str | None = None, limit: Limit = 50) -> Conversation:
    return await me.conversation(id, cursor=cursor, limit=limit)


@router.delete("/conversations/{id}", status_code=204)
async def delete_conversation(me: Me, id: str) -> None:
    await me.delete_conversation(id)
