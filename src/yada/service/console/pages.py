"""The console's routes. Each only translates between a page and the operator's handle."""

from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from urllib.parse import unquote

from fastapi import APIRouter, Depends, FastAPI, Form, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException

from yada.core.errors import Conflict, InvalidInput, NotFound
from yada.core.ids import is_id
from yada.core.records import RunStatus
from yada.core.switches import SwitchKind
from yada.runtime.operator import Operator
from yada.runtime.runtime import Runtime
from yada.service.console.access import CheckOperator, Scoped, Who, current_access
from yada.service.console.rendering import HEADERS, page, root_of
from yada.service.problems import STATUSES
from yada.store.reports import Dimension, Outcomes

PAGE_SIZE = 50
MAX_TABLE_ROWS = 200


Days = Annotated[int, Query(ge=1, le=366)]
Text = Annotated[str, Form()]

router = APIRouter(dependencies=[Depends(current_access)])


def _go(request: Request, path: str) -> Response:
    return RedirectResponse(root_of(request) + path, HTTPStatus.SEE_OTHER)


def _first_day(days: int) -> datetime:
    return datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days - 1)


@router.get("/")
async def overview(request: Request, operator: Scoped, by: Dimension = "day", days: Days = 30) -> Response:
    since, total = _first_day(days), Outcomes()
    rows = await operator.outcomes(by, since=since)
    for row in rows:
        total.add(row)
    by_key = {row.key: row for row in rows}
    dates = [(since + timedelta(day)).date().isoformat() for day in range(days)]
    return page(
        request,
        "overview",
        by=by,
        days=days,
        total=total,
        rows=rows[::-1] if by == "day" else rows[:MAX_TABLE_ROWS],
        row_count=len(rows),
        series=[by_key.get(date) or Outcomes(date) for date in dates],
        health=await operator.health(),
        switches=await operator.switches(),
    )


@router.get("/outcomes.json")
async def outcomes(operator: Scoped, by: Dimension = "day", days: Days = 30) -> Response:
    return JSONResponse([asdict(row) for row in await operator.outcomes(by, since=_first_day(days))], headers=HEADERS)


@router.get("/operations")
async def queue(request: Request, operator: Scoped, skip: Annotated[int, Query(ge=0, le=10**9)] = 0) -> Response:
    found = await operator.unresolved(limit=PAGE_SIZE + 1, skip=skip)
    return page(request, "queue", operations=found[:PAGE_SIZE], next=len(found) > PAGE_SIZE and skip + PAGE_SIZE)


async def _operation_page(
    request: Request, operator: Operator, id: str, status: int = 200, problem: str = "", **form: str
) -> Response:
    record = await operator.audit_record(id, content=request.state.access.content)
    return page(request, "operation", status, operation=record, problem=problem, form=form)


@router.get("/operations/{id}")
async def operation(request: Request, operator: Scoped, id: str) -> Response:
    return await _operation_page(request, operator, id)


@router.post("/operations/{id}/recheck")
async def recheck(request: Request, operator: Scoped, id: str) -> Response:
    if (await operator.recheck(id)).status == "unresolved":
        return await _operation_page(request, operator, id, problem="The backend still cannot say what happened.")
    return _go(request, f"/operations/{id}")


@router.post("/operations/{id}/resolve")
async def resolve(
    request: Request, operator: Scoped, who: Who, id: str, outcome: Text = "", note: Text = ""
) -> Response:
    try:
        if outcome not in ("applied", "not_applied") or not note.strip():
            raise InvalidInput("Choose whether it happened, and note how you know.")
        await operator.resolve(id, applied=outcome == "applied", by=who.name, note=note)
    except (Conflict, InvalidInput) as error:
        status = STATUSES[type(error)]
        return await _operation_page(request, operator, id, status, str(error), outcome=outcome, note=note)
    return _go(request, f"/operations/{id}")


@router.get("/runs")
async def runs(
    request: Request,
    operator: Scoped,
    id: str = "",
    tenant: str = "",
    user: str = "",
    status: RunStatus | Literal[""] = "",
    before: str | None = None,
) -> Response:
    if id := id.strip():
        if not is_id(id):
            raise NotFound("That is not the id of a run or an operation.")
        return _go(request, f"/operations/{id}" if id.startswith("op_") else f"/runs/{id}")
    scoped = operator.within(tenant or None)
    found = await scoped.runs(user=user or None, status=status or None, before=before, limit=PAGE_SIZE + 1)
    return page(
        request,
        "runs",
        runs=found[:PAGE_SIZE],
        has_more=len(found) > PAGE_SIZE,
        filters={"tenant": tenant, "user": user, "status": status},
        statuses=get_args(RunStatus),
    )


@router.get("/runs/{id}")
async def run(request: Request, operator: Scoped, who: Who, id: str) -> Response:
    timeline = await operator.timeline(id, content=who.content)
    return page(request, "run", run=timeline.run, steps=timeline.steps)


@router.get("/switches")
async def switches(request: Request, operator: Scoped) -> Response:
    return page(request, "switches", switches=await operator.switches())


@router.post("/switches/stop")
async def stop(
    request: Request,
    operator: Scoped,
    who: Who,
    kind: Annotated[SwitchKind, Form()],
    tool: Text = "",
    tenant: Text = "",
    note: Text = "",
    force: Annotated[bool, Form()] = False,
) -> Response:
    if bool(tool.strip()) != (kind == "tool"):
        raise InvalidInput('Give a tool\'s name with "One tool", and leave it empty otherwise.')
    named = tenant.strip() or None
    await operator.stop(
        tool=tool.strip() or None, writes=kind == "writes", tenant=named, by=who.name, note=note, force=force
    )
    return _go(request, "/switches")


@router.post("/switches/resume")
async def resume(request: Request, operator: Scoped, kind: Text, tool: Text = "", tenant: Text = "") -> Response:
    # The page percent-encodes the tenant, since a form would not bring every name back exactly.
    await operator.resume(tool=tool or None, writes=kind == "writes", tenant=unquote(tenant) or None)
    return _go(request, "/switches")


async def _error_page(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        status, message = 422, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
    else:
        status, message = next(code for kind, code in STATUSES.items() if isinstance(error, kind)), str(error)
    response = page(request, "error", status, title=HTTPStatus(status).phrase, message=message)
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def console_app(runtime: Runtime, check: CheckOperator, **options: Any) -> FastAPI:
    """An app of its own, so that its errors are pages and it stays out of the API's document."""
    app = FastAPI(openapi_url=None, **options)
    app.state.runtime, app.state.check = runtime, check
    app.include_router(router)
    for kind in (HTTPException, RequestValidationError, *STATUSES):
        app.add_exception_handler(kind, _error_page)

    @app.get("/console.css")
    async def style() -> Response:
        return FileResponse(Path(__file__).with_name("console.css"), media_type="text/css")

    return app
