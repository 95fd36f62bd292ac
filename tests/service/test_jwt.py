import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from tests.support import free_port, serving
from tests.support.backends import Recorder
from yada import ConfigError, Identity, Unavailable
from yada.service import JWT

SECRET = "s" * 64
CLAIMS = {"sub": "ann", "org": 7, "iss": "us", "aud": "yada", "realm": {"roles": ["clerk"]}, "exp": time.time() + 3600}


def request(token):
    return Request({"type": "http", "headers": [(b"authorization", f"bearer {token}".encode())]})


def signed(key=SECRET, algorithm="HS256", kid="one", **changes):
    claims = {name: value for name, value in (CLAIMS | changes).items() if value is not None}
    return request(jwt.encode(claims, key, algorithm, {"kid": kid}))


def issuer_and_key():
    issuer, key = Recorder(), ec.generate_private_key(ec.SECP256R1())
    public = jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True)
    issuer.answers["GET /keys"] = JSONResponse({"keys": [public | {"kid": "one"}]})
    return issuer, key


by_secret = JWT(
    secret=SECRET,
    issuer="us",
    audience="yada",
    algorithms=["HS256"],
    tenant_claim="org",
    roles_claim="realm.roles",
    attribute_claims={"source": "iss"},
)


async def test_claims_map_to_an_identity():
    assert await by_secret(signed()) == Identity("ann", "7", ["clerk"], {"source": "us"})
    assert (await by_secret(signed(sub=12, realm={"roles": "a b"}))).roles == ("a", "b")


@pytest.mark.parametrize(
    "changes",
    [
        *({"exp": 1}, {"exp": None}, {"iss": "them"}, {"aud": "other"}, {"aud": None}, {"org": None}, {"sub": ["a"]}),
        *({"key": "x" * 64}, {"algorithm": "HS512"}, {"key": None, "algorithm": "none"}),
    ],
)
async def test_a_token_that_falls_short_is_refused(changes):
    assert await by_secret(signed(**changes)) is None


async def test_keys_come_from_the_jwks_url():
    issuer, key = issuer_and_key()
    other = ec.generate_private_key(ec.SECP256R1())
    async with serving(issuer) as url:
        check = JWT(jwks_url=f"{url}/keys\n", audience="yada", single_tenant=True)  # as a mounted secret ends
        assert await check(signed(key, "ES256")) == Identity("ann")
        for bad in (signed(other, "ES256"), signed(key, "ES256", kid="two"), signed(), request("junk")):
            assert await check(bad) is None


async def test_unknown_keys_do_not_flood_the_issuer():
    issuer, key = issuer_and_key()
    async with serving(issuer) as url:
        check = JWT(jwks_url=f"{url}/keys", audience="yada", single_tenant=True)
        for number in range(10):
            assert await check(signed(key, "ES256", kid=str(number))) is None
            assert await check(signed(key, "ES256")) == Identity("ann")
    assert len(issuer.seen) == 2


async def test_an_unreachable_jwks_url_is_not_the_users_fault():
    with pytest.raises(Unavailable):
        await JWT(jwks_url=f"http://127.0.0.1:{free_port()}/keys", audience="yada", tenant_claim="org")(signed())


@pytest.mark.parametrize(
    "options",
    [
        *({}, {"secret": "short"}, {"secret": SECRET, "algorithms": ["none"]}),
        *({"jwks_url": "https://id.example/keys"}, {"jwks_url": "id.example/keys", "audience": "yada"}),
        {"jwks_url": "https://ann:secret@id.example/keys", "audience": "yada"},
    ],
)
def test_an_unsafe_set_up_is_refused(options):
    with pytest.raises(ConfigError):
        JWT(**options, tenant_claim="org")


@pytest.mark.parametrize("body", ["<html>Down for maintenance</html>", '{"keys": []}', "[]"])
async def test_an_issuer_that_serves_no_keys_is_an_outage(body):
    issuer = FastAPI()
    issuer.get("/keys")(lambda: Response(body))
    async with serving(issuer) as url:
        with pytest.raises(Unavailable):
            await JWT(jwks_url=f"{url}/keys", audience="yada", tenant_claim="org")(signed())


async def test_a_redirect_is_not_followed_for_keys():
    issuer = Recorder()
    issuer.answers["GET /keys"] = Response(status_code=302, headers={"location": "/elsewhere"})
    async with serving(issuer) as url:
        with pytest.raises(Unavailable):
            await JWT(jwks_url=f"{url}/keys", audience="yada", tenant_claim="org")(signed())
    assert [each.path for each in issuer.seen] == ["/keys"]


async def test_an_outage_is_logged_without_the_urls_query(caplog):
    caplog.set_level("INFO", "yada")
    async with serving(FastAPI()) as url:
        with pytest.raises(Unavailable):
            await JWT(jwks_url=f"{url}/keys?key=secret", audience="yada", tenant_claim="org")(signed())
    assert "404" in caplog.text and "secret" not in caplog.text


def test_one_attribute_claim_is_not_read_as_its_letters():
    with pytest.raises(ConfigError, match="must be a list"):
        JWT(secret=SECRET, tenant_claim="org", attribute_claims="email")


@pytest.mark.parametrize(
    "options", [{}, {"tenant_claim": ""}, {"single_tenant": "false"}, {"tenant_claim": "org", "single_tenant": True}]
)
def test_the_tenant_is_never_guessed(options):
    with pytest.raises(ConfigError, match="either tenant_claim or single_tenant"):
        JWT(secret=SECRET, **options)


async def test_a_token_without_the_tenant_claim_is_logged_with_the_remedy(caplog):
    assert await by_secret(signed(org=None, tenantId="acme")) is None
    [record] = caplog.records
    assert record.levelname == "WARNING" and "set tenant_claim to" in record.message
    assert "tenantId" in record.message and "acme" not in record.message
