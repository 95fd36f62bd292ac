"""Some backends quote the request in their answers, which must not carry its credential any further."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

from yada.tools.credentials import Credentials, ReadyMade

T = TypeVar("T")

MIN_SECRET_CHARACTERS = 8
_SECRET_HEADER = re.compile(r"auth|cookie|key|token|secret|assertion|password|session|signature|jwt")


class Redactor:
    """Replaces the secrets among one request's `headers`, in text or anywhere inside a parsed answer."""

    def __init__(self, credentials: Credentials | None, headers: Mapping[str, str]) -> None:
        parts = (
            part.partition("=")[2] if name == "cookie" else part
            for name, value in headers.items()
            # A function may also set plain headers, such as a tenant.
            if isinstance(credentials, ReadyMade) or _SECRET_HEADER.search(name)
            for part in re.split(r"[\s;]+", value)
        )
        self._secrets = [part for part in parts if len(part) >= MIN_SECRET_CHARACTERS]

    def __call__(self, value: T) -> T:
        return self._redacted(value) if self._secrets else value

    def _redacted(self, value: Any) -> Any:
        match value:
            case str():
                for secret in self._secrets:
                    value = value.replace(secret, "[credential]").replace(secret.replace("/", r"\/"), "[credential]")
            case list():
                return [self._redacted(each) for each in value]
            case dict():
                return {self._redacted(key): self._redacted(each) for key, each in value.items()}
            case BaseModel():
                return value.model_copy(update={name: self._redacted(each) for name, each in value})
        return value
