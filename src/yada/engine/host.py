from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from yada.core.identity import Identity
from yada.engine.agent import Agent
from yada.engine.ledger import Ledger
from yada.engine.switchboard import Switchboard
from yada.engine.telemetry import Telemetry
from yada.engine.tokens import TokenSeal
from yada.store.store import Store

RefreshIdentity = Callable[[Identity], Identity | Awaitable[Identity | None] | None]


@dataclass(frozen=True, kw_only=True)
class Host:
    """What a started runtime lends to the engine."""

    store: Store
    agents: Mapping[str, Agent]
    deps: Any
    lease_seconds: float
    approval_seconds: float
    refresh_identity: RefreshIdentity | None
    tokens: TokenSeal
    ledger: Ledger
    switchboard: Switchboard
    telemetry: Telemetry
