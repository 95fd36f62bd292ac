"""A proxy in the environment never gets what is meant for this machine."""

import os

import httpx2
import pytest
from fastapi.responses import JSONResponse

from tests.providers.asking import ask
from tests.providers.wires import WIRES, Server, Turn
from tests.service.test_jwt import issuer_and_key, signed
from tests.support import serving_in_thread
from tests.support.backends import Recorder, document, use
from yada import Unavailable
from yada.loopback import UNPROXIED, is_local
from yada.providers import Anthropic
from yada.service import JWT
from yada.tools import OpenAPI
from yada.tools.credentials import ServiceCredential, TokenExchange


@pytest.fixture(autouse=True)
def proxy(monkeypatch):
    with serving_in_thread(recorder := Recorder()) as url:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", url)
        yield recorder


@pytest.mark.parametrize("client", [None, "foundry"])
async def test_a_providers_key(proxy, monkeypatch, client):
    async with Server(WIRES["anthropic"], [Turn(["Hi"])]) as server:
        for prefix in ("ANTHROPIC", "ANTHROPIC_FOUNDRY"):
            monkeypatch.setenv(f"{prefix}_API_KEY", "made-up-key")
            monkeypatch.setenv(f"{prefix}_BASE_URL", server.url)
        await ask(provider := Anthropic("m", client=client))
        await provider.close()
    assert "made-up-key" in server.heads[0]
    assert not proxy.seen


async def test_a_backends_document_token_and_request(proxy):
    backend = Recorder()
    backend.answers["GET /openapi"] = JSONResponse(document({"/orders": {"get": {"operationId": "list"}}}))
    backend.answers["POST /token"] = JSONResponse({"access_token": "exchanged"})
    with serving_in_thread(backend) as url:
        exchange = TokenExchange(f"{url}/token", client_id="yada", client_secret="s", subject=ServiceCredential("own"))
        await use(OpenAPI(f"{url}/openapi", base_url=url, include=["list"], credentials=exchange), "list")
    assert [each.path for each in backend.seen] == ["/openapi", "/token", "/orders"]
    assert not proxy.seen


async def test_an_issuers_keys(proxy):
    issuer, key = issuer_and_key()
    with serving_in_thread(issuer) as url:
        check = JWT(jwks_url=f"{url}/keys", audience="yada", single_tenant=True)
        assert (await check(signed(key, "ES256"))).user == "ann"
    assert not proxy.seen


async def test_a_remote_issuer_is_asked_through_the_proxy(proxy):
    with pytest.raises(Unavailable):
        await JWT(jwks_url="http://issuer.invalid/keys", audience="yada", single_tenant=True)(signed())
    assert [each.headers["host"] for each in proxy.seen] == ["issuer.invalid"]


async def test_a_socks_proxy_does_not_stop_a_local_request(proxy, monkeypatch):
    monkeypatch.setenv("all_proxy", os.environ["http_proxy"].replace("http:", "socks5:"))
    with serving_in_thread(backend := Recorder()) as url:
        await use(OpenAPI(base_url=url, endpoints={"list": {"method": "GET", "path": "/orders"}}), "list")
    assert [each.path for each in backend.seen] == ["/orders"]
    assert not proxy.seen


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        *((each, True) for each in ("localhost", "LOCALHOST", "127.0.0.2", "[::1]", "[0:0::1]", "0.0.0.0", "[::]")),
        *((each, False) for each in ("gateway.invalid", "localhost.invalid", "127.0.0.1.invalid", "192.0.2.1")),
    ],
)
def test_exactly_the_local_addresses_skip_the_proxy(host, expected):
    """No request is made."""
    url = httpx2.URL(f"http://{host}:1")
    with httpx2.Client(mounts=UNPROXIED) as client:
        assert (client._transport_for_url(url) is client._transport) == is_local(url.host) == expected
