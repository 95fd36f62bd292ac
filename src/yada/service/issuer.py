"""The keys that a token's issuer publishes. A fault of the issuer's is an outage, and never the user's bad token."""

import asyncio
import json
import logging
import re
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit
from urllib.request import HTTPDefaultErrorHandler, HTTPErrorProcessor, HTTPHandler, HTTPSHandler, OpenerDirector

import jwt

from yada.core.errors import ConfigError, Unavailable
from yada.loopback import is_local

log = logging.getLogger("yada.service")

FETCH_SECONDS = 5


class IssuerKeys(jwt.PyJWKClient):
    def __init__(self, url: str) -> None:
        if not re.fullmatch(r"(?i)https?://[^/@\s]+(/\S*)?", url.strip()):
            raise ConfigError("jwks_url must be a URL such as https://id.example.com/jwks.json, with no password.")
        super().__init__(url.strip(), timeout=FETCH_SECONDS)

    async def key_of(self, token: str) -> jwt.PyJWK:
        try:
            # Lookups take turns, so behind a silent issuer each request would wait for all those before it.
            async with asyncio.timeout(2 * FETCH_SECONDS):
                return await asyncio.to_thread(self.get_signing_key_from_jwt, token)
        except TimeoutError as error:
            raise _outage(error) from error

    def get_signing_keys(self, refresh: bool = False) -> list[jwt.PyJWK]:
        try:
            return super().get_signing_keys(refresh)
        except (jwt.PyJWTError, HTTPException, OSError, ValueError) as error:
            raise _outage(error) from error

    def fetch_data(self) -> Any:
        if not is_local(urlsplit(self.uri).hostname or ""):
            return super().fetch_data()
        # PyJWT would ask HTTP_PROXY even for these, and whoever answers could sign in as anyone.
        direct = OpenerDirector()  # with no handler for proxies or redirects
        for handler in (HTTPHandler(), HTTPSHandler(), HTTPErrorProcessor(), HTTPDefaultErrorHandler()):
            direct.add_handler(handler)
        with direct.open(self.uri, timeout=FETCH_SECONDS) as response:
            return json.load(response)


def _outage(error: Exception) -> Unavailable:
    log.error("The JWKS URL could not be read: %r", error)
    return Unavailable("Sign-in cannot be checked now. Try again shortly.")
