"""The hiring application's HTTP API. Previews and receipts are the only two routes that exist for Yada."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import jwt
import sqlalchemy as sa
from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException, Path, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field, ValidationError

from yada.backend import Closed
from yada.cli.demo.hiring import rules
from yada.cli.demo.hiring.data import applications, jobs, people, receipts
from yada.cli.demo.hiring.rules import Move, Note, Person, Record, Stage

AUDIENCE = "hiring"
SESSION_SECONDS = 3600

router = APIRouter(generate_unique_id_function=lambda route: route.name)


def create_backend(database: sa.Engine, session_secret: str, assistant_key: str) -> FastAPI:
    """It trusts its own session tokens, and assertions signed for `assistant_key`, a public key in PEM."""
    app = FastAPI(docs_url=None, redoc_url=None, telemetry={"auto_configure": False})
    app.state.database, app.state.keys = database, {"HS256": session_secret, "EdDSA": assistant_key}
    app.include_router(router)
    return app


def _transaction(request: Request) -> Iterator[sa.Connection]:
    with request.app.state.database.connect() as db:
        yield db  # rolled back, unless the route commits


def _claims(request: Request, bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> Record:
    try:
        algorithm = jwt.get_unverified_header(bearer.credentials)["alg"]
        return jwt.decode(bearer.credentials, request.app.state.keys[algorithm], [algorithm], audience=AUDIENCE)
    except (jwt.PyJWTError, KeyError):
        raise HTTPException(401, "Sign in first.") from None


Db = Annotated[sa.Connection, Depends(_transaction)]
Claims = Annotated[Record, Depends(_claims)]


def _person(db: Db, claims: Claims) -> Person:
    """The role comes from the database, whatever the token says."""
    row = db.execute(people.select().filter_by(id=claims["sub"], tenant=claims["tenant"])).first()
    if row is None:
        raise HTTPException(403, "This account has no access.")
    return Person(**row._asdict())


Me = Annotated[Person, Depends(_person)]
Id = Annotated[int, Path(description="The application's id.", ge=1, le=2**31)]


@dataclass
class _Writer:
    db: Db
    me: Me
    application: Id
    idempotency_key: Annotated[str | None, Header()] = None
    if_match: Annotated[str | None, Header()] = None

    def apply(self, action: str, body: object = None) -> Record:
        """The change, its email and its receipt are one transaction."""
        db, own = self.db, applications.c
        record = rules.find(db, self.me, self.application)
        try:
            if earlier := receipts.claim(db, self.idempotency_key):
                return dict(earlier.result)
        except Closed as closed:
            raise HTTPException(409, str(closed)) from None
        plan = rules.plan(action, self.me, record, body)
        values = {**plan.values, "version": own.version + 1, "emails_sent": own.emails_sent + int(bool(plan.email))}
        update = applications.update().filter_by(id=self.application, version=record["version"]).values(values)
        if self.if_match not in (None, f'"{record["version"]}"') or not db.execute(update).rowcount:
            raise HTTPException(412, "The application has changed.")
        result = {key: record[key] for key in ("id", "candidate", "stage")} | plan.values
        receipts.record(db, self.idempotency_key, result)
        db.commit()
        return result


Writer = Annotated[_Writer, Depends()]


@router.get("/jobs")
def list_jobs(db: Db, me: Me) -> list[Record]:
    """The company's open jobs."""
    return [row._asdict() for row in db.execute(sa.select(jobs.c.id, jobs.c.title).filter_by(tenant=me.tenant))]


@router.get("/applications")
def list_applications(db: Db, me: Me, stage: Stage | None = None) -> list[Record]:
    """The applications that the user may see, with each one's id, candidate, job and stage."""
    query = rules.visible_to(me)
    return [row._asdict() for row in db.execute(query.where(applications.c.stage == stage) if stage else query)]


@router.get("/applications/{application}")
def get_application(db: Db, me: Me, application: Id) -> Record:
    """One application, with its cover letter."""
    return rules.find(db, me, application)


@router.post("/applications/{application}/move")
def move_application(writer: Writer, body: Move) -> Record:
    """Move an application to another stage."""
    return writer.apply("move_application", body)


@router.post("/applications/{application}/reject")
def reject_application(writer: Writer) -> Record:
    """Reject an application for good."""
    return writer.apply("reject_application")


@router.post("/applications/{application}/note")
def set_note(writer: Writer, body: Note) -> Record:
    """Replace the note that recruiters keep on an application."""
    return writer.apply("set_note", body)


@router.post("/applications/{application}/withdraw")
def withdraw_application(writer: Writer) -> Record:
    """Withdraw the user's own application for good."""
    return writer.apply("withdraw_application")


class _Arguments(BaseModel):
    application: int = Field(ge=1, le=2**31)
    body: Any = None


@router.post("/previews/{action}", include_in_schema=False)
def preview(db: Db, me: Me, action: str, arguments: _Arguments) -> Record:
    if action not in rules.WRITES:
        raise HTTPException(404, "There is no such action.")
    record = rules.find(db, me, arguments.application)
    try:
        plan = rules.plan(action, me, record, arguments.body)
    except ValidationError:
        raise HTTPException(422, "The body does not fit this action.") from None
    return {
        "summary": plan.summary,
        "version": record["version"],
        "changes": [{"label": key.title(), "before": record[key], "after": new} for key, new in plan.values.items()],
        "effects": [plan.email] if plan.email else [],
        "irreversible": plan.closes,
    }


@router.post("/receipts/{operation}", include_in_schema=False)
def receipt(db: Db, claims: Claims, operation: str) -> Record:
    """Answered even if the user is gone, but only to the assistant, and only about the operation that it names."""
    if claims.get("operation") != operation:
        raise HTTPException(403, "This token is not for that operation.")
    return receipts.answer(db, operation)


@router.post("/sessions/{user}", include_in_schema=False)
def sign_in(request: Request, db: Db, user: str) -> Record:
    """Stands in for a sign-in page: the sample accounts have no passwords."""
    row = db.execute(people.select().filter_by(id=user)).first()
    if row is None:
        raise HTTPException(404, "There is no such account.")
    claims = {"sub": row.id, "tenant": row.tenant, "roles": [row.role], "aud": AUDIENCE}
    return {"token": jwt.encode(claims | {"exp": time.time() + SESSION_SECONDS}, request.app.state.keys["HS256"])}
