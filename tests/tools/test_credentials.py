import asyncio
import base64
import logging
import sqlite3
import traceback
from contextlib import closing

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from fastapi.responses import JSONResponse, Response

from tests.support import eventually
from tests.support.backends import ANN, pem, recording, use
from tests.support.clocks import ask_once_for_receipts
from yada import ConfigError, Context, Identity, Refused
from yada.service import create_app
from yada.testing import call
from yada.tools import OpenAPI
from yada.tools.credentials import Assertion, CredentialError, ServiceCredential, TokenExchange, UserToken, headers_for

MARKER, TOKEN_KEY = "marker-0123456789", "k" * 32
ENDPOINTS = {"look": {"method": "GET", "path": "/look"}, "pay": {"method": "POST", "path": "/pay"}}

RECEIPTS = {"receipts": "/receipts", "operations": {"pay": {"receipt": "endpoint"}}}


@pytest.fixture
async def backend():
    async with recording() as recorder:
        yield recorder


def api(backend, credentials, **options):
    return OpenAPI(base_url=backend.url, endpoints=ENDPOINTS, credentials=credentials, **options)


def bearers(backend, prefix="/"):
    return [
        each.headers["authorization"].removeprefix("Bearer ") for each in backend.seen if each.path.startswith(prefix)
    ]


async def approve(me, run):
    await me.approve(run.operations[0].id, digest=run.operations[0].digest)
    return await me.wait(run.id)


def stored(store):
    with closing(sqlite3.connect(store.removeprefix("sqlite:///"))) as db:
        return "\n".join(db.iterdump())


async def published_keys(runtime):
    transport = httpx2.ASGITransport(create_app(runtime, authenticate=lambda request: None))
    async with httpx2.AsyncClient(transport=transport) as client:
        return (await client.get("http://yada.test/.well-known/jwks.json")).json()


@pytest.mark.parametrize("kind", ["EdDSA", "ES256", "RS256"])
async def test_an_assertion_names_user_tenant_and_operation_under_a_published_key(start, backend, kind):
    makers = {"EdDSA": lambda: None, "ES256": lambda: ec.generate_private_key(ec.SECP256R1())}
    key = makers.get(kind, lambda: rsa.generate_private_key(65537, 2048))()
    assertion = Assertion(pem(key), audience="shop", other_keys=[pem()])
    runtime = await start([call("pay"), "Done"], [api(backend, assertion)])
    me = runtime.for_user(ANN)
    run = await approve(me, await me.run("Pay"))

    keys, [token] = await published_keys(runtime), bearers(backend)
    assert len(keys["keys"]) == 2
    assert not any("d" in each for each in keys["keys"])
    claims = jwt.decode(
        token, jwt.PyJWKSet.from_dict(keys)[jwt.get_unverified_header(token)["kid"]], [kind], audience="shop"
    )
    expected = {
        "sub": "ann",
        "tenant": "acme",
        "roles": ["clerk"],
        "purpose": "write",
        "operation": run.operations[0].id,
    }
    assert claims.items() >= expected.items()
    assert claims["exp"] - claims["iat"] == 60


@pytest.mark.parametrize("key", ["secret-text", pem(ec.generate_private_key(ec.SECP384R1()))], ids=["text", "P-384"])
def test_an_unusable_key_is_refused_without_being_quoted(key):
    with pytest.raises(ConfigError, match=r"(?i)ed25519") as raised:
        Assertion(key, audience="shop")
    assert key not in str(raised.value)


@pytest.mark.parametrize(
    ("credentials", "headers"),
    [
        (ServiceCredential("abc\n"), {"authorization": "Bearer abc"}),
        (ServiceCredential("abc", header="X-Key"), {"x-key": "abc"}),
        (ServiceCredential("b", username="a"), {"authorization": "Basic YTpi"}),
        (lambda ctx: {"X-User": ctx.identity.user}, {"x-user": "ann"}),
    ],
)
async def test_headers(credentials, headers):
    assert await headers_for(credentials, Context(identity=ANN)) == headers


def exchange(backend, **options):
    def issue(seen):
        form = dict(seen.form)
        subject = form.get("subject_token")
        user = jwt.decode(subject, options={"verify_signature": False})["sub"] if subject else "service"
        if user == "disabled":
            return JSONResponse({"error": "invalid_grant"}, 400)
        return JSONResponse({"access_token": f"for-{user}", "expires_in": options.get("lasts", 600)})

    backend.answers["POST /token"] = issue
    subject = Assertion(pem(), audience="login")
    return TokenExchange(
        f"{backend.url}/token", client_id="yada", client_secret="s:1", subject=subject, audience="shop"
    )


async def test_an_exchanged_token_is_kept_for_its_own_user(backend):
    credentials = exchange(backend)
    users = [ANN, Identity("bob", "acme"), Identity("ann", "other"), ANN]
    assert [await credentials(Context(identity=who)) for who in users] == ["for-ann", "for-bob", "for-ann", "for-ann"]
    assert len(backend.seen) == 3
    form = dict(backend.last.form)
    assert (form["grant_type"], form["audience"]) == ("urn:ietf:params:oauth:grant-type:token-exchange", "shop")
    assert form["subject_token_type"] == "urn:ietf:params:oauth:token-type:jwt"
    assert backend.last.headers["authorization"] == "Basic " + base64.b64encode(b"yada:s%3A1").decode()


async def test_a_token_about_to_expire_is_not_kept(backend):
    credentials = exchange(backend, lasts=5)
    for _ in range(2):
        await credentials(Context(identity=ANN))
    assert len(backend.seen) == 2


async def test_a_disabled_user_gets_no_token_but_their_receipt_lookup_does(backend):
    credentials, who = exchange(backend), Identity("disabled")
    with pytest.raises(Refused):
        await credentials(Context(identity=who))
    assert await credentials(Context(identity=who, purpose="receipt")) == "for-service"
    backend.answers["POST /token"] = Response("<html>", 502)
    with pytest.raises(CredentialError):
        await credentials(Context(identity=ANN))


async def test_a_forwarded_token_is_sealed_refreshed_by_the_decision_and_erased(start, backend, store):
    script, tools = [call("look"), call("pay"), "Done"], [api(backend, UserToken())]
    front = await start(script, tools, token_key=TOKEN_KEY, worker=False)
    await start(script, tools, token_key=TOKEN_KEY)

    run = await front.for_user(ANN, token=f"{MARKER}-first").run("Pay")
    assert "gAAAAA" in stored(store)  # how a Fernet token starts
    assert MARKER not in stored(store)
    await approve(front.for_user(ANN, token=f"{MARKER}-second"), run)
    assert bearers(backend) == [f"{MARKER}-first", f"{MARKER}-second"]
    assert "gAAAAA" not in stored(store)


@pytest.mark.parametrize("ending", ["cancel", "expiry"])
async def test_a_forwarded_token_is_erased_when_nobody_decides(start, backend, store, ending):
    seconds = 0.2 if ending == "expiry" else 900
    runtime = await start(
        [call("pay"), "Done"], [api(backend, UserToken())], token_key=TOKEN_KEY, approval_seconds=seconds
    )
    me = runtime.for_user(ANN, token=MARKER)
    run = await me.run("Pay")
    if ending == "cancel":
        await me.cancel(run.id)

    async def ended():
        return (await me.get(run.id)).status in ("completed", "cancelled")

    await eventually(ended)
    assert "gAAAAA" not in stored(store)


async def test_a_receipt_is_found_after_the_user_is_gone(start, backend, store, monkeypatch):
    ask_once_for_receipts(monkeypatch)
    backend.answers["POST"] = Response(status_code=503)
    users = {"ann": ANN}
    tools = [api(backend, UserToken(for_receipts=ServiceCredential("service")), **RECEIPTS)]
    runtime = await start(
        [call("pay"), "Done"], tools, token_key=TOKEN_KEY, refresh_identity=lambda who: users.get(who.user)
    )
    me = runtime.for_user(ANN, token=MARKER)
    [operation] = (await approve(me, await me.run("Pay"))).operations
    assert operation.status == "unresolved"

    users.clear()
    backend.answers["POST"] = JSONResponse({"status": "applied"})
    assert (await runtime.operator.recheck(operation.id)).status == "succeeded"
    assert set(bearers(backend, "/receipts")) == {"service"}
    assert "gAAAAA" not in stored(store)


async def test_receipts_cannot_rest_on_the_users_token(backend):
    with pytest.raises(ConfigError, match="for_receipts"):
        api(backend, UserToken(), **RECEIPTS)


def failing(ctx):
    raise RuntimeError(MARKER)


@pytest.mark.parametrize(
    ("credentials", "status", "sent"),
    [
        (ServiceCredential(MARKER), 200, 2),
        (ServiceCredential(MARKER, header="X-Api-Key"), 401, 2),
        (lambda ctx: {"Cookie": f"session={MARKER}"}, 200, 2),
        (lambda ctx: f"{MARKER}\n", 200, 0),
        (failing, 200, 0),
    ],
)
async def test_no_credential_reaches_the_model_the_store_or_a_log(
    start, backend, store, caplog, credentials, status, sent
):
    caplog.set_level(logging.DEBUG)
    backend.answers[""] = lambda seen: JSONResponse({"you sent": seen.headers}, status)
    shown = []

    def script(request):
        shown.extend(message.text for message in request.messages)
        return [call("look"), call("pay"), "Done"][request.round]

    me = (await start(script, [api(backend, credentials)])).for_user(ANN)
    run = await approve(me, await me.run("Pay"))
    events = [event async for event in me.events(run.id)]
    assert (len(backend.seen), run.operations[0].status) == (sent, "succeeded" if sent and status == 200 else "failed")
    assert MARKER not in f"{shown} {events} {stored(store)} {caplog.text}"


async def test_overlapping_users_keep_their_own_credentials(start, backend):
    backend.answers["GET"] = lambda seen: Response(seen.headers["x-user"])
    tools = [api(backend, lambda ctx: {"x-user": ctx.identity.user})]
    runtime = await start(lambda request: request.messages[-1].text if request.round else call("look"), tools)
    users = [f"user{number}" for number in range(20)]
    runs = await asyncio.gather(*(runtime.for_user(Identity(user)).run("Who am I?") for user in users))
    assert [run.output for run in runs] == users


async def test_a_quoted_credential_is_hidden_whatever_its_header_is_called(backend):
    backend.answers["GET"] = JSONResponse({"you sent": MARKER})
    assert MARKER not in await use(api(backend, ServiceCredential(MARKER, header="X-Acme")), "look")


async def test_a_failing_function_is_safe_to_log():
    def sign_in(ctx):
        raise ValueError(MARKER)

    with pytest.raises(CredentialError, match="ValueError at") as caught:
        await headers_for(sign_in, Context(identity=ANN))
    assert MARKER not in "".join(traceback.format_exception(caught.value))


def test_a_header_that_cannot_be_sent_stops_the_start():
    with pytest.raises(ConfigError, match="header's name"):
        ServiceCredential(MARKER, header="Authorization: Token")
