"""How a remote tool proves to a backend whom it acts for."""

import base64
import hashlib
import json
import re
import secrets
import time
import traceback
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any
from urllib.parse import quote_plus

import httpx2
import jwt
from cachetools import TLRUCache
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from yada.core.calling import invoke
from yada.core.context import Context
from yada.core.errors import ConfigError, Refused
from yada.core.text import digest
from yada.loopback import UNPROXIED

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)

Credential = str | Mapping[str, str]
"""A bearer token, or headers."""
Credentials = Callable[[Context], Credential | Awaitable[Credential]]
"""Asked before every request, on whichever worker makes it."""


class CredentialError(Exception):
    """No credential could be had. The message never holds one."""


def check_credentials(credentials: Credentials | None, *, has_receipts: bool, prefix: str = "") -> None:
    """Raises ConfigError unless a toolset can work with them."""
    if credentials is not None and not callable(credentials):
        raise ConfigError(f"{prefix}credentials must be a function of the context. For a token, use ServiceCredential.")
    if has_receipts and isinstance(credentials, UserToken) and not credentials.for_receipts:
        raise ConfigError(
            f"{prefix}receipts must be found after a user's token has expired. "
            "Give the credentials a for_receipts, such as a service credential."
        )


async def headers_for(credentials: Credentials | None, ctx: Context) -> dict[str, str]:
    """Raises only Refused or CredentialError, so that whatever goes wrong is safe to log."""
    if credentials is None:
        return {}
    try:
        # The ready-made ones are objects with an async `__call__`, and need no thread.
        credential = await (credentials(ctx) if isinstance(credentials, ReadyMade) else invoke(credentials, ctx))
    except (Refused, CredentialError):
        raise
    except Exception as error:  # its message might quote the credential
        place = "".join(traceback.format_tb(error.__traceback__)[-3:])
        raise CredentialError(f"{type(error).__name__} at\n{place}") from None
    headers = {"authorization": f"Bearer {credential}"} if isinstance(credential, str) else credential
    # Checked here, because the HTTP library's own complaint would quote the value.
    if not isinstance(headers, Mapping) or not all(map(_is_header_value, headers.values())):
        raise CredentialError("a credential must be a token or a map of headers, in printable ASCII on one line")
    return {name.lower(): value for name, value in headers.items()}


def _is_header_value(value: object) -> bool:
    return isinstance(value, str) and value.isascii() and value.isprintable() and value == value.strip()


def _check_header(name: str | None) -> None:
    if name and not HEADER_NAME.fullmatch(name):
        raise ConfigError("header must be only a header's name, such as X-API-Key.")


class ReadyMade:
    public_keys: Sequence[Mapping[str, Any]] = ()
    """The JSON Web Keys that the service publishes for it."""
    needs_user_token = False

    async def __call__(self, ctx: Context) -> Credential:
        raise NotImplementedError


class ServiceCredential(ReadyMade):
    """One secret for all users, so the backend cannot tell them apart: limit them with `roles` and `fixed`.

    Args:
        token: Sent as a bearer token, or as it is in `header`.
        header: Such as `X-API-Key`.
        username: Sends HTTP Basic authentication, with `token` as the password.
    """

    def __init__(self, token: str, *, header: str | None = None, username: str | None = None) -> None:
        _check_header(header)
        token = token.strip()  # one read from a file ends in a newline
        if username is not None:
            header, token = "authorization", "Basic " + base64.b64encode(f"{username}:{token}".encode()).decode()
        if not (token and _is_header_value(token)):
            raise ConfigError("token must be printable ASCII on one line, and not empty.")
        self._credential: Credential = {header: token} if header else token

    async def __call__(self, ctx: Context) -> Credential:
        return self._credential


class Assertion(ReadyMade):
    """A short-lived JWT that Yada signs for each request, naming the user, the tenant and the operation.

    The service publishes the keys to check it at `/.well-known/jwks.json`.

    Args:
        key: A private key in PEM: Ed25519, P-256 or RSA.
        audience: Its `aud`, which names the backend.
        issuer: Its `iss`.
        seconds: How long it is good for.
        other_keys: More keys to publish, in PEM: the next one before a rotation, and the last one after it.
        header: Sends it in this header, and not as a bearer token.
    """

    def __init__(
        self,
        key: str,
        *,
        audience: str,
        issuer: str = "yada",
        seconds: int = 60,
        other_keys: Sequence[str] = (),
        header: str | None = None,
    ) -> None:
        _check_header(header)
        if not 0 < seconds <= 3600:
            raise ConfigError("seconds must be from 1 to 3600: an assertion is made anew for each request.")
        self._key = _load_key("key", key, must_sign=True)
        self.public_keys = [_jwk(each) for each in (self._key, *(_load_key("other_keys", pem) for pem in other_keys))]
        self._claims, self._seconds, self._header = {"iss": issuer, "aud": audience}, seconds, header

    async def __call__(self, ctx: Context) -> Credential:
        now, who, public = int(time.time()), ctx.identity, self.public_keys[0]
        claims: dict[str, Any] = self._claims | {"sub": who.user, "tenant": who.tenant, "purpose": ctx.purpose}
        claims |= {"roles": list(who.roles), "iat": now, "exp": now + self._seconds, "jti": secrets.token_urlsafe(12)}
        if ctx.operation_id:
            claims["operation"] = ctx.operation_id
        token = jwt.encode(claims, self._key, public["alg"], {"kid": public["kid"]})
        return {self._header: token} if self._header else token


class UserToken(ReadyMade):
    """Forwards the user's own bearer token, which `Runtime(token_key=)` keeps encrypted while it is needed.

    Args:
        for_receipts: Used for receipt lookups, which must work after the token has expired or its user is gone.
    """

    needs_user_token = True

    def __init__(self, *, for_receipts: Credentials | None = None) -> None:
        self.for_receipts = for_receipts
        self.public_keys = getattr(for_receipts, "public_keys", ())

    async def __call__(self, ctx: Context) -> Credential:
        if ctx.purpose == "receipt" and self.for_receipts:
            return await headers_for(self.for_receipts, ctx)
        if ctx.user_token is None:
            raise CredentialError("no user token was kept; set Runtime(token_key=), and call with a bearer token")
        return ctx.user_token


class TokenExchange(ReadyMade):
    """Trades proof of the user for an access token at an OAuth server (RFC 8693), and keeps it while it lasts.

    Args:
        token_url: The server's token endpoint.
        client_id: Yada's own, sent with `client_secret` as HTTP Basic authentication.
        subject: The proof: an `Assertion` that the server trusts, or a `UserToken`.
        audience: Asked for, like `scope` and `resource`, if given.
        for_receipts: Used for receipt lookups, since the server refuses a disabled user. By default they use Yada's
            own token, from the client credentials grant.
    """

    def __init__(
        self,
        token_url: str,
        *,
        client_id: str,
        client_secret: str,
        subject: Credentials,
        audience: str | None = None,
        scope: str | None = None,
        resource: str | None = None,
        for_receipts: Credentials | None = None,
    ) -> None:
        if not token_url.startswith(("http://", "https://")):
            raise ConfigError("token_url must be a URL such as https://login.example.com/oauth/token.")
        self._url, self._subject, self._for_receipts = token_url, subject, for_receipts
        self._client = quote_plus(client_id), quote_plus(client_secret)  # as RFC 6749 asks
        wanted = {"audience": audience, "scope": scope, "resource": resource}
        self._wanted = {name: value for name, value in wanted.items() if value}
        self._tls = httpx2.create_ssl_context()  # the costly part of a client
        self._tokens: TLRUCache[str, tuple[str, float]] = TLRUCache(10_000, lambda key, kept, now: now + kept[1])
        self.public_keys = [key for each in (subject, for_receipts) for key in getattr(each, "public_keys", ())]
        self.needs_user_token = getattr(subject, "needs_user_token", False)

    async def __call__(self, ctx: Context) -> Credential:
        is_receipt = ctx.purpose == "receipt"
        if is_receipt and self._for_receipts:
            return await headers_for(self._for_receipts, ctx)
        key = "" if is_receipt else digest(ctx.identity, ctx.user_token)
        if (kept := self._tokens.get(key)) is None:
            grant = {"grant_type": "client_credentials"} if is_receipt else await self._exchange_grant(ctx)
            kept = self._tokens[key] = await self._ask(grant)
        return kept[0]

    async def _exchange_grant(self, ctx: Context) -> dict[str, str]:
        [proof] = (await headers_for(self._subject, ctx)).values()
        return {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "subject_token": proof.removeprefix("Bearer "),
            "subject_token_type": "urn:ietf:params:oauth:token-type:"
            + ("access_token" if self.needs_user_token else "jwt"),
        }

    async def _ask(self, grant: dict[str, str]) -> tuple[str, float]:
        """A token, and for how many seconds to keep it."""
        try:
            async with httpx2.AsyncClient(verify=self._tls, timeout=10, mounts=UNPROXIED) as client:
                response = await client.post(self._url, data=grant | self._wanted, auth=self._client)
            answer = response.json()
            if response.is_success:
                # Five minutes at most, so that a user who is disabled at the server is soon refused.
                return answer["access_token"], min(float(answer.get("expires_in", 0)) - 30, 300)
            code = answer["error"]
        except (httpx2.HTTPError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise CredentialError(f"the token endpoint gave no token ({type(error).__name__})") from None
        if code in ("invalid_grant", "access_denied"):
            raise Refused("The user's sign-in is no longer accepted.")
        raise CredentialError(f"the token endpoint answered {response.status_code} {code!s:.30}")


def _load_key(label: str, pem: str, *, must_sign: bool = False) -> Any:
    data = pem.replace("\\n", "\n").encode()  # as a key is often written in a variable
    try:
        if b"PUBLIC KEY" in data and not must_sign:
            return serialization.load_pem_public_key(data)
        return serialization.load_pem_private_key(data, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ConfigError(
            f"{label} must be a private key in PEM, with no password. "
            "Make one with `openssl genpkey -algorithm ed25519`."
        ) from None


def _jwk(key: Any) -> dict[str, Any]:
    public = key.public_key() if hasattr(key, "public_key") else key
    if isinstance(public, ed25519.Ed25519PublicKey):
        algorithm = "EdDSA"
    elif isinstance(public, ec.EllipticCurvePublicKey) and isinstance(public.curve, ec.SECP256R1):
        algorithm = "ES256"
    elif isinstance(public, rsa.RSAPublicKey) and public.key_size >= 2048:
        algorithm = "RS256"
    else:
        raise ConfigError("An assertion's key must be Ed25519, P-256, or RSA of 2048 bits or more.")
    jwk = jwt.get_algorithm_by_name(algorithm).to_jwk(public, as_dict=True)
    members = {name: jwk[name] for name in ("crv", "e", "kty", "n", "x", "y") if name in jwk}
    thumbprint = hashlib.sha256(json.dumps(members, separators=(",", ":")).encode()).digest()  # RFC 7638
    return members | {"kid": base64.urlsafe_b64encode(thumbprint).decode().rstrip("="), "alg": algorithm, "use": "sig"}
