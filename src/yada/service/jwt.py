"""Authentication by the JSON Web Tokens that an application already issues."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import jwt
from fastapi import Request

from yada.core.errors import ConfigError, InvalidInput
from yada.core.identity import Identity
from yada.service.auth import bearer_token
from yada.service.issuer import IssuerKeys

log = logging.getLogger("yada.service")

_PUBLIC_KEY_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
_SECRET_ALGORITHMS = ("HS256", "HS384", "HS512")


class JWT:
    """An `authenticate` for `create_app`. A token must be signed, unexpired, and meant for this service.

    Args:
        jwks_url: Where the issuer publishes its keys. It needs an `audience`, since issuers serve many applications.
        secret: A shared secret of 32 bytes or more, in place of `jwks_url`.
        issuer: The required `iss`.
        audience: The required `aud`. Without it, a token that names an audience is refused.
        algorithms: Narrows those accepted.
        user_claim: A claim's name, or a dotted path into one, such as `realm_access.roles`.
        tenant_claim: The claim that names the tenant. A token without it is refused.
        single_tenant: True in place of `tenant_claim` puts every user in the tenant "default".
        roles_claim: A list, or text separated by spaces.
        attribute_claims: Copied into `Identity.attributes`: a list of claims, or a map from attribute to claim.
        leeway_seconds: For clocks that differ.
    """

    def __init__(
        self,
        *,
        jwks_url: str | None = None,
        secret: str | None = None,
        issuer: str | None = None,
        audience: str | None = None,
        algorithms: Sequence[str] | None = None,
        user_claim: str = "sub",
        tenant_claim: str | None = None,
        single_tenant: bool = False,
        roles_claim: str = "roles",
        attribute_claims: Sequence[str] | Mapping[str, str] = (),
        leeway_seconds: float = 10,
    ) -> None:
        if (jwks_url is None) == (secret is None):
            raise ConfigError("JWT needs either jwks_url or secret, and not both.")
        if secret is not None and len(secret.encode()) < 32:
            raise ConfigError("The JWT secret must be 32 bytes or more. Make one with `openssl rand -hex 32`.")
        if jwks_url and not audience:
            raise ConfigError("JWT with jwks_url needs an audience, or a token for any other application would do.")
        usable = _PUBLIC_KEY_ALGORITHMS if secret is None else _SECRET_ALGORITHMS
        self._algorithms = list(algorithms or usable)
        if not set(self._algorithms) <= set(usable):
            raise ConfigError(f"With this kind of key, the JWT algorithms must be a list from: {', '.join(usable)}.")
        if bool(tenant_claim) == (single_tenant is True):  # a guess could give two tenants' users one identity
            raise ConfigError(
                "JWT needs either tenant_claim or single_tenant, and not both. Set tenant_claim to the claim that "
                'names the tenant, such as "org_id". If the application has only one tenant, set single_tenant to true.'
            )
        self._keys = None if jwks_url is None else IssuerKeys(jwks_url)
        self._secret, self._issuer, self._audience, self._leeway = secret, issuer, audience, leeway_seconds
        self._user, self._tenant, self._roles = user_claim, tenant_claim, roles_claim
        if isinstance(attribute_claims, str):
            raise ConfigError(f"JWT attribute_claims must be a list, as in [{attribute_claims!r}].")
        is_map = isinstance(attribute_claims, Mapping)
        self._attributes = dict(attribute_claims) if is_map else {name: name for name in attribute_claims}  # type: ignore[arg-type]

    async def __call__(self, request: Request) -> Identity | None:
        if (token := bearer_token(request)) is None:
            return None
        try:
            key = await self._keys.key_of(token) if self._keys else self._secret
            claims = jwt.decode(
                token,
                key or "",
                self._algorithms,
                issuer=self._issuer,
                audience=self._audience,
                leeway=self._leeway,
                options={"require": ["exp"], "verify_sub": False},  # many backends put a number in `sub`
            )
            return self._identity(claims)
        except jwt.PyJWTError as error:
            log.info("A token was refused: %r", error)
        except InvalidInput as error:  # the issuer signed it, so the set-up is at fault
            log.warning("A signed token was refused: %s", error)
        return None

    def _identity(self, claims: dict[str, Any]) -> Identity:
        roles = _claim(claims, self._roles) or ()
        if not isinstance(roles, str | list | tuple):
            raise InvalidInput(f"the claim {self._roles} is neither a list nor text")
        return Identity(
            user=_name(claims, self._user, "user_claim"),
            tenant=_name(claims, self._tenant, "tenant_claim") if self._tenant else "default",
            roles=roles.split() if isinstance(roles, str) else roles,
            attributes={
                name: value for name, path in self._attributes.items() if (value := _claim(claims, path)) is not None
            },
        )


def _claim(claims: dict[str, Any], path: str) -> Any:
    if path in claims:  # namespaced claims are URLs, dots included
        return claims[path]
    value: Any = claims
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _name(claims: dict[str, Any], path: str, option: str) -> str:
    value = _claim(claims, path)
    if type(value) not in (str, int):
        raise InvalidInput(
            f"the claim {path} is missing, or neither text nor a whole number. "
            f"Have the issuer add it, or set {option} to the right one of {sorted(claims)}."
        )
    return str(value)
