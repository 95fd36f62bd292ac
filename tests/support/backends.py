"""HTTP backends for tests: one that records what it is sent, and a shop that keeps the contract or breaks it."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import parse_qsl

import sqlalchemy as sa
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519
from fastapi import Body, FastAPI, Header, Request, Response
from fastapi.responses import JSONResponse

from tests.support import serving
from yada import Context, Identity
from yada.backend import Closed, Receipts

ANN = Identity("ann", "acme", ["clerk"], {"account": "AC7"})


def pem(key=None):
    key = key or ed25519.Ed25519PrivateKey.generate()
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*form).decode()


def document(paths, version="3.1.0", **components):
    return {"openapi": version, "info": {"title": "Test", "version": "1"}, "paths": paths, "components": components}


def json_body(schema, media_type="application/json", **more):
    return {"required": True, "content": {media_type: {"schema": schema, **more}}}


async def tools_of(toolset, identity=ANN):
    return {tool.name: tool for tool in await toolset.tools(Context(identity=identity))}


async def use(toolset, name, /, **arguments):
    """Validate and call one tool, as the engine would."""
    tool = (await tools_of(toolset))[name]
    try:
        return await tool.call(Context(identity=ANN, operation_id="op_1"), tool.validate(arguments))
    finally:
        await toolset.close()


@dataclass
class Seen:
    method: str
    path: str
    """As it was sent, before any decoding."""
    query: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def form(self):
        return parse_qsl(self.body.decode(), keep_blank_values=True)


class Recorder:
    """Answers `{"ok": true}`, or what `answers["METHOD /path prefix"]` holds: a Response, or a function giving one."""

    def __init__(self):
        self.seen, self.answers, self.url = [], {}, None

    @property
    def last(self):
        return self.seen[-1]

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        place = scope["raw_path"].decode(), scope["query_string"].decode()
        self.seen.append(seen := Seen(request.method, *place, dict(request.headers), await request.body()))
        matching = (each for key, each in self.answers.items() if f"{seen.method} {seen.path}".startswith(key))
        answer = next(matching, JSONResponse({"ok": True}))
        await (answer if isinstance(answer, Response) else answer(seen))(scope, receive, send)


@asynccontextmanager
async def recording():
    recorder = Recorder()
    async with serving(recorder) as recorder.url:
        yield recorder


def shop(url, fault=None):
    """One order, in a real database, behind the receipts helper. `fault` breaks one promise."""
    engine, metadata = sa.create_engine(url), sa.MetaData()
    columns = (sa.Column(name, sa.Integer) for name in ("id", "quantity", "version"))
    orders, receipts = sa.Table("orders", metadata, *columns), Receipts(metadata)
    metadata.create_all(engine)
    with engine.begin() as db:
        db.execute(orders.insert().values(id=1, quantity=2, version=1))
    app = FastAPI()

    @app.get("/orders/{id}", operation_id="getOrder")
    def get(id: int, response: Response):
        with engine.connect() as db:
            order = db.execute(orders.select().where(orders.c.id == id)).one()
        if fault == "hides changes":
            return {"id": id}
        response.headers["etag"] = ("W/" if fault == "weak etag" else "") + f'"{order.version}"'
        return {"id": id, "quantity": order.quantity}

    @app.patch("/orders/{id}", operation_id="updateOrder")
    def update(
        id: int,
        quantity: int = Body(embed=True),
        idempotency_key: str | None = Header(None),
        if_match: str | None = Header(None),
    ):
        key = None if fault == "keeps no keys" else idempotency_key
        with engine.connect() as db:
            try:
                if (earlier := receipts.claim(db, key)) and fault != "repeats":
                    return earlier.result
            except Closed as error:
                if fault != "leaves ids open":
                    return JSONResponse({"error": str(error)}, 409)
                key = None
            change = orders.update().where(orders.c.id == id).values(quantity=quantity, version=orders.c.version + 1)
            if if_match and fault != "ignores versions":
                change = change.where(orders.c.version == int(if_match.strip('"')))
            if not db.execute(change).rowcount:
                if fault == "keeps refused keys":
                    receipts.record(db, key, None)
                    db.commit()
                return JSONResponse({"error": "The order has changed."}, 412)
            receipts.record(db, key, result := {"id": id, "quantity": quantity})
            db.commit()
        return result

    @app.post("/orders/{id}/empty", operation_id="emptyOrder")
    def empty(id: int):
        """Stores no key, and loses its answer."""
        with engine.begin() as db:
            db.execute(orders.update().where(orders.c.id == id).values(quantity=0))
        return Response(status_code=502)

    @app.post("/receipts/{operation_id}", operation_id="lookUp")
    def look_up(operation_id: str):
        with engine.connect() as db:
            answer = receipts.answer(db, operation_id)
        lost = {"loses receipts": "applied", "answers 404": "not_applied"}.get(fault)
        return JSONResponse({}, 404) if answer["status"] == lost else answer

    return app
