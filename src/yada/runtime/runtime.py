import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Self

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from yada.core.budgets import Budgets
from yada.core.calling import uninterrupted
from yada.core.errors import ConfigError, Unavailable
from yada.core.identity import Identity
from yada.core.messages import Usage
from yada.engine.agent import Agent
from yada.engine.host import Host, RefreshIdentity
from yada.engine.ledger import Ledger
from yada.engine.switchboard import Switchboard
from yada.engine.telemetry import Telemetry
from yada.engine.tokens import TokenSeal
from yada.engine.worker import Worker
from yada.providers import Provider, prices
from yada.runtime.node import Node
from yada.runtime.operator import Operator
from yada.runtime.sync import SyncRuntime
from yada.runtime.upkeep import OnUnresolved, Upkeep
from yada.runtime.user import UserHandle
from yada.store.dialects import dialect_for
from yada.store.store import Store


class Runtime:
    """Agents on a store. Enter it with `async with`, or use `runtime.sync` from blocking code.

    Args:
        agents: One agent or several. The first answers when a request names none.
        store: A `sqlite:///`, `postgresql://` or `mysql://` URL.
        deps: Given to tools as `ctx.deps`.
        lease_seconds: How long a dead worker's runs wait before another takes them.
        approval_seconds: How long a proposal can be approved.
        worker: False makes a node that only accepts requests.
        slots: How many runs this worker carries at once.
        max_queued: How many of one tenant's runs may wait for a worker before more are refused.
        migrate: False only verifies the schema, and leaves upgrading to `yada migrate`.
        refresh_identity: The application's current view of a user, or None if they are gone.
        token_key: Keeps each user's bearer token, encrypted with this key, for tools that forward it.
        budgets: What each user and tenant may use. By default a user has 10,000 runs a day.
        retention_days: Workers erase conversations that have had no message for this long. By default none are.
        on_unresolved: Called with each operation that becomes unresolved, and again later if it did not return.
        tracer_provider: Where spans go, in place of OpenTelemetry's global provider.
        meter_provider: The same for metrics.
    """

    def __init__(
        self,
        agents: Agent | Sequence[Agent],
        /,
        *more: Agent,
        store: str = "sqlite:///yada.db",
        deps: Any = None,
        lease_seconds: float = 15,
        approval_seconds: float = 900,
        worker: bool = True,
        slots: int = 1000,
        max_queued: int = 1000,
        migrate: bool = True,
        refresh_identity: RefreshIdentity | None = None,
        token_key: str | None = None,
        budgets: Budgets = Budgets(),  # noqa: B008  (frozen)
        retention_days: float | None = None,
        on_unresolved: OnUnresolved | None = None,
        tracer_provider: TracerProvider | None = None,
        meter_provider: MeterProvider | None = None,
    ) -> None:
        listed = [*([agents] if isinstance(agents, Agent) else agents), *more]
        self.agents = {agent.name: agent for agent in listed}
        if len(self.agents) < len(listed):
            raise ConfigError("Two agents have the same name. Give each its own with Agent(name=).")
        numbers = {"lease_seconds": lease_seconds, "approval_seconds": approval_seconds}
        if retention_days is not None:
            numbers["retention_days"] = retention_days
        for name, value in (numbers | {"slots": slots, "max_queued": max_queued}).items():
            if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e9:
                raise ConfigError(f"Runtime({name}=) must be a number above 0 and below 1e9, not {value!r}.")
        for name, value in ("slots", slots), ("max_queued", max_queued):
            if not isinstance(value, int):
                raise ConfigError(f"Runtime({name}=) must be a whole number, not {value!r}.")
        if not isinstance(budgets, Budgets):
            raise ConfigError(f"Runtime(budgets=) must be like Budgets(user=Budget(runs=500)), not {budgets!r:.60}.")
        if not (on_unresolved is None or callable(on_unresolved)):
            raise ConfigError("Runtime(on_unresolved=) must be a function of the operation.")
        self.budgets, self.retention_days, self._on_unresolved = budgets, retention_days, on_unresolved
        self._telemetry = Telemetry(self.agents, tracer_provider, meter_provider)
        self.deps, self.worker, self.slots, self.max_queued, self.migrate = deps, worker, slots, max_queued, migrate
        self.lease_seconds, self.approval_seconds = lease_seconds, approval_seconds
        self.refresh_identity, self._tokens = refresh_identity, TokenSeal(token_key)
        self.dialect = dialect_for(store, lease_seconds)
        self.only_owner: tuple[str, str] | None = None
        """Keeps the worker of a trial, such as `yada chat`, away from other users' runs in the same store."""
        self._node: Node | None = None
        self._entered, self._turn, self._resources = 0, asyncio.Lock(), AsyncExitStack()
        self.operator = Operator(self.node)
        self.sync = SyncRuntime(self)

    def for_user(self, identity: Identity, *, token: str | None = None) -> UserHandle:
        """What this user can do, and nothing of anyone else's. `token` is kept only with `token_key`."""
        return UserHandle(self.node, identity, self._tokens.seal(token))

    @property
    def loop(self) -> asyncio.AbstractEventLoop | None:
        """The event loop that it is running on, if it is."""
        return self._node.loop if self._node else None

    def node(self) -> Node:
        if self._node is None:
            raise Unavailable(
                "The runtime is not started. Enter it with `async with runtime:`; when Yada is mounted in another "
                "application, do that in the host's lifespan.",
                code="not_started",
            )
        if self._node.loop is not asyncio.get_running_loop():
            raise ConfigError("The runtime is running on another event loop. From here, use runtime.sync.")
        return self._node

    @asynccontextmanager
    async def lifespan(self, app: object) -> AsyncIterator[None]:
        """For the application that mounts the service, as in `FastAPI(lifespan=runtime.lifespan)`."""
        async with self:
            yield

    async def __aenter__(self) -> Self:
        if self._node:
            self.node()
        async with self._turn:
            if not self._entered:
                await self._start()
            self._entered += 1
        return self

    async def __aexit__(self, *exception: object) -> None:
        async with self._turn:
            self._entered -= 1
            if not self._entered:
                await uninterrupted(self._resources.aclose())

    async def _check(self, model: Provider) -> None:
        model.check()
        if self.budgets.limits_cost and await model.cost(Usage()) is None:
            raise ConfigError(
                f"A cost budget cannot limit {model.label}, since its price is not known. Give the model its price "
                f"in US dollars for a million tokens, as in {prices.EXAMPLE}, or budget tokens in place of cost."
            )

    async def _start(self) -> None:
        async with AsyncExitStack() as stack:
            store = Store(self.dialect)
            stack.push_async_callback(store.close)
            stack.callback(setattr, self, "_node", None)
            await store.open(may_migrate=self.migrate)
            for model in {model for agent in self.agents.values() for model in agent.models}:
                if self.worker:
                    await self._check(model)
                stack.push_async_callback(model.close)
            for toolset in dict.fromkeys(each for agent in self.agents.values() for each in agent.toolsets):
                stack.push_async_callback(toolset.close)
                await toolset.open()
            host = Host(
                store=store,
                agents=self.agents,
                deps=self.deps,
                lease_seconds=self.lease_seconds,
                approval_seconds=self.approval_seconds,
                refresh_identity=self.refresh_identity,
                tokens=self._tokens,
                ledger=Ledger(store, self.budgets),
                switchboard=Switchboard(store),
                telemetry=self._telemetry,
            )
            self._telemetry.look_for_sdk()
            await host.switchboard.refresh()
            upkeep = Upkeep(host, self._on_unresolved)
            stack.push_async_callback(upkeep.stop)
            worker = Worker(host, self.slots, self.only_owner) if self.worker and self.agents else None
            if worker:
                stack.push_async_callback(worker.stop)
            if worker and not self.only_owner:
                upkeep.keep_tidy(self.retention_days)
            self._node = Node(host, worker, self.max_queued)
            self._resources = stack.pop_all()
