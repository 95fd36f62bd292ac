import json
from contextlib import AsyncExitStack
from typing import Annotated

import httpx2
import pytest
from fastapi import Cookie, Depends, FastAPI

from tests.support import eventually, serving
from tests.support.ledger import pay
from yada import Agent, ConfigError, Identity, Runtime
from yada.service import api, create_app
from yada.testing import Fake


def authenticate(request):
    user = request.headers.get("authorization", "").removeprefix("Bearer ")
    return Identity(user, roles=["clerk"]) if user else None


@pytest.fixture
def runtime(store, ledger):
    return Runtime(Agent(Fake(ledger.model([pay(1), pay(2)], "Done.")), tools=ledger.tools), store=store)


@pytest.fixture
async def connect():
    async with AsyncExitStack() as stack:

        async def connect(app):
            url = await stack.enter_async_context(serving(app))
            client = httpx2.AsyncClient(base_url=url, headers={"authorization": "Bearer ann"}, timeout=30)
            return await stack.enter_async_context(client)

        yield connect


@pytest.fixture
async def http(connect, runtime):
    return await connect(create_app(runtime, authenticate=authenticate))


async def propose(http):
    accepted = await http.post("/v1/runs", json={"input": "pay"})
    assert accepted.status_code == 202
    return (await http.get(f"/v1/runs/{accepted.json()['id']}?wait=20")).json()


def problem(response):
    assert response.headers["content-type"] == "application/problem+json"
    return response.status_code, response.json()["code"]


async def test_a_whole_conversation(http):
    run = await propose(http)
    first, second = run["operations"]
    assert not {"result", "identity", "evidence"} & first.keys()
    wrong = await http.post(f"/v1/operations/{first['id']}/approve", json={"digest": second["digest"]})
    assert problem(wrong) == (409, "digest_mismatch")
    assert problem(await http.delete(f"/v1/conversations/{run['conversation_id']}")) == (409, "conversation_busy")

    decisions = [{"id": first["id"], "decision": "approve", "digest": first["digest"]}, {"id": "x", "decision": "deny"}]
    results = (await http.post("/v1/operations/decisions", json={"decisions": decisions})).json()["results"]
    assert (results[0]["operation"]["status"], results[1]["error"]["code"]) == ("approved", "not_found")
    assert (await http.post(f"/v1/operations/{second['id']}/deny")).json()["status"] == "denied"

    async with http.sse(f"/v1/runs/{run['id']}/events", headers={"last-event-id": "1"}) as stream:
        streamed = [(int(event.id), event.json()) async for event in stream]
    page = (await http.get(f"/v1/runs/{run['id']}/events?after=1", headers={"accept": "application/json"})).json()
    assert streamed == [(event["id"], event) for event in page["events"]]
    assert streamed[-1][1]["type"] == "run.completed"
    assert "paid" not in json.dumps(streamed)

    await http.post(f"/v1/runs/{run['id']}/feedback", json={"rating": "up"})
    (listed,) = (await http.get("/v1/conversations")).json()["conversations"]
    (turn,) = (await http.get(f"/v1/conversations/{listed['id']}")).json()["turns"]
    assert (turn["run"]["feedback"], turn["run"]["output"]) == ("up", "Done.")
    assert (await http.delete(f"/v1/conversations/{listed['id']}")).status_code == 204
    assert problem(await http.get(f"/v1/operations/{first['id']}")) == (404, "not_found")


async def test_every_v1_route_needs_a_user(http):
    paths = (await http.get("/openapi.json")).json()["paths"]
    routes = [(method, path) for path in paths for method in paths[path] if path.startswith("/v1")]
    assert len(routes) >= 12
    for method, path in routes:
        response = await http.request(method, path, json={}, headers={"authorization": ""})
        assert problem(response) == (401, "unauthenticated"), path


async def test_the_probes_need_no_user(http):
    async def is_ready():  # on a machine that stalls, it rightly says no
        return (await http.get("/readyz")).status_code == 200

    del http.headers["authorization"]
    assert (await http.get("/healthz")).status_code == 200
    await eventually(is_ready)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ('{"input": " "}', 422),
        ('{"input": 5}', 422),
        ("{", 422),
        ('{"input": "hi", "messages": [{"role": "system"}]}', 422),
        ('{"input": "hi", "\\ud800": 1}', 422),
        ('{"input": "hi", "agent": "\\ud800"}', 422),
        ('{"input": "hi", "conversation_id": "\\u0000"}', 404),
        ('{"input": "hi", "page": ' + "[" * 40 + "]" * 40 + "}", 422),
        ('{"input": "hi", "page": ' + "[" * 100_000 + "]" * 100_000 + "}", 400),
        ('{"input": "hi", "page": "' + "x" * 20_000 + '"}', 413),
        ('{"input": "' + "x" * 100_001 + '"}', 413),
        ('{"input": "hello\\ud800\\u0000", "page": NaN}', 202),
    ],
    ids=range(12),
)
async def test_bad_bodies_get_a_clear_answer(http, body, status):
    response = await http.post("/v1/runs", content=body, headers={"content-type": "application/json"})
    assert response.status_code == status
    assert status == 202 or problem(response)


async def test_an_endless_body_is_refused_before_it_is_all_read(runtime):
    sent = 0

    async def endless():
        nonlocal sent
        while True:
            sent += 1
            yield b" " * 100_000

    transport = httpx2.ASGITransport(create_app(runtime, authenticate=authenticate))
    async with httpx2.AsyncClient(transport=transport, base_url="http://yada") as http:
        response = await http.post("/v1/runs", content=endless(), headers={"content-type": "application/json"})
    assert (problem(response), sent) == ((413, "too_large"), 21)


async def test_a_silent_stream_has_heartbeats_and_is_not_buffered(http, monkeypatch):
    monkeypatch.setattr(api, "HEARTBEAT_SECONDS", 0.05)
    run = await propose(http)
    async with http.stream("GET", f"/v1/runs/{run['id']}/events?after=999") as stream:
        assert stream.headers["x-accel-buffering"] == "no"
        assert "no-transform" in stream.headers["cache-control"]
        assert (await anext(stream.aiter_text())).startswith(":")
    assert (await http.get(f"/v1/runs/{run['id']}")).json()["status"] == "waiting"


async def test_cors_is_closed_unless_origins_are_named(connect, runtime, http):
    async def allowed(client, origin):
        preflight = await client.options(
            "/v1/runs", headers={"origin": origin, "access-control-request-method": "POST"}
        )
        return preflight.headers.get("access-control-allow-origin")

    named = await connect(create_app(runtime, authenticate=authenticate, origins=["https://app.example"]))
    assert await allowed(http, "https://app.example") is None
    assert await allowed(named, "https://app.example") == "https://app.example"
    assert await allowed(named, "https://other.example") is None
    with pytest.raises(ConfigError, match="origins"):
        create_app(runtime, authenticate=authenticate, origins=["*"])


async def test_mounted_it_says_what_the_host_must_do(connect, runtime):
    host = FastAPI()
    host.mount("/assistant", create_app(runtime, authenticate=authenticate))
    http = await connect(host)
    refused = await http.post("/assistant/v1/runs", json={"input": "hello"})
    assert problem(refused) == (503, "not_started")
    assert "lifespan" in refused.json()["detail"]
    async with runtime:
        assert (await http.post("/assistant/v1/runs", json={"input": "hello"})).status_code == 202


async def test_a_decision_on_an_id_that_is_not_text_is_still_answered(http):
    body = '{"decisions": [{"id": "\\ud800", "decision": "deny"}]}'
    response = await http.post("/v1/operations/decisions", content=body, headers={"content-type": "application/json"})
    assert response.json()["results"][0]["error"]["code"] == "not_found"


async def test_mounted_authenticate_sees_the_hosts_app(connect, runtime):
    host = FastAPI(lifespan=runtime.lifespan)
    host.state.user = Identity("ann")
    host.mount("/assistant", create_app(runtime, authenticate=lambda request: request.app.state.user))
    assert (await (await connect(host)).get("/assistant/v1/conversations")).status_code == 200


def annotated(user: "Annotated[str, Depends(authenticate)]"):
    return Identity(str(user))


@pytest.mark.parametrize("option", ["authenticate", "console"])
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda request, user=Depends(authenticate): Identity(str(user)), "fill in 'user'"),  # noqa: B008
        (lambda request, login=Cookie(None): Identity(str(login)), "fill in 'login'"),  # noqa: B008
        (annotated, "fill in 'user'"),
        (lambda request, db: None, "its one argument"),
    ],
)
def test_a_sign_in_written_as_a_dependency_is_refused(runtime, option, function, message):
    with pytest.raises(ConfigError, match=f"{option}=.*{message}"):
        create_app(runtime, **{"authenticate": authenticate, option: function})


@pytest.mark.parametrize("annotation", ["Missing", "json.OnlyInStubs", "'Identity' | None"])
def test_a_sign_in_may_have_annotations_that_only_a_type_checker_reads(runtime, annotation):
    def sign_in(request): ...

    sign_in.__annotations__["return"] = annotation
    create_app(runtime, authenticate=sign_in)


async def test_over_plain_http_a_cookie_serves_only_known_origins(connect, runtime):
    http = await connect(create_app(runtime, authenticate=lambda _: Identity("ann"), origins=["http://app.example"]))
    del http.headers["authorization"]

    async def cancel_from(origin):
        return await http.post("/v1/runs/none/cancel", headers={"origin": origin})

    for origin in ("http://other.example", "null", "http://["):
        refused = await cancel_from(origin)
        assert problem(refused) == (403, "forbidden") and origin in refused.json()["detail"]
    for origin in ("http://app.example", str(http.base_url).rstrip("/")):
        assert problem(await cancel_from(origin)) == (404, "not_found")


async def test_first_attempts_are_told_the_remedy(http):
    for response in (await http.post("/v1/runs", data={"input": "hi"}), await http.post("/v1/operations/x/approve")):
        assert "Content-Type: application/json" in response.json()["detail"]
    for path in ("/", "/v1/runs"):
        assert f"no route GET {path}. /openapi.json" in (await http.get(path)).json()["detail"]
