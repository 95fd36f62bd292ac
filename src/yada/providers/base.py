"""The one interface behind every model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal

from yada.core.messages import Reply, Request, Usage

OnText = Callable[[str], None]
ErrorKind = Literal[
    "bad_key", "quota", "rate_limit", "overloaded", "context_overflow", "refusal", "broken_stream", "bad_request"
]


class ProviderError(Exception):
    """A model request failed. The message is the cause, for operators; users see only the kind."""

    def __init__(self, kind: ErrorKind, message: str, *, retry_seconds: float | None = None) -> None:
        super().__init__(message)
        self.kind, self.retry_seconds = kind, retry_seconds
        self.usage = Usage()
        """What the failed attempt used, as far as the provider reported it."""

    @property
    def is_transient(self) -> bool:
        return self.kind in ("rate_limit", "overloaded", "broken_stream")


class Provider(ABC):
    name: str
    model: str
    context_tokens: int | None = None
    """The window to stay within. With None, history is summarised only after an overflow error."""

    @property
    def label(self) -> str:
        return f"{self.name}:{self.model}"

    @abstractmethod
    async def reply(self, request: Request, on_text: OnText) -> Reply:
        """Make one attempt, passing text to `on_text` as it arrives.

        Return only a reply that the provider marked as finished, whose text is all that was passed on.
        Otherwise raise ProviderError: the engine owns retries.
        """

    def check(self) -> None:  # noqa: B027
        """Raise ConfigError if no request could succeed, as when the key is missing."""

    async def cost(self, usage: Usage) -> float | None:
        """In US dollars, or None if its price is not known. A cost budget needs this, and `usage.cost` in replies."""
        return None

    async def close(self) -> None:  # noqa: B027  (a provider without connections has nothing to do)
        """Free connections. A later request opens new ones."""
