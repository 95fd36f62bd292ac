"""How much a user or a tenant may use, over all their runs."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal, NamedTuple

from yada.core.errors import ConfigError
from yada.core.messages import Usage
from yada.core.records import moment
from yada.core.transaction import Transaction

_SECONDS = {"minute": 60, "hour": 3600, "day": 86_400}


class Spent(NamedTuple):
    runs: int = 0
    tokens: int = 0
    cost: float = 0

    def plus(self, other: "Spent", times: int = 1) -> "Spent":
        return Spent(self.runs + other.runs * times, self.tokens + other.tokens * times, self.cost + other.cost * times)


NOTHING, ONE_RUN = Spent(), Spent(runs=1)


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Once any of these is used up, new runs are refused until the period ends. Periods follow the UTC calendar.

    With no tokens or cost left, runs under way end too, before they next ask the model.
    """

    runs: int | None = None
    tokens: int | None = None
    """Input and output."""
    cost: float | None = None
    """In US dollars."""
    per: Literal["minute", "hour", "day", "month"] = "day"

    def __post_init__(self) -> None:
        if self.per not in (*_SECONDS, "month"):
            raise ConfigError(f'Budget.per must be "minute", "hour", "day" or "month", not {self.per!r}.')
        for name in Spent._fields:
            value = getattr(self, name)
            kinds, kind = ((int, float), "finite number") if name == "cost" else ((int,), "whole number")
            if value is not None and (type(value) not in kinds or not 0 <= value <= sys.float_info.max):
                raise ConfigError(f"Budget.{name} must be a {kind} of 0 or more, not {value!r}.")
        if self.runs is None and not self.is_metered:
            raise ConfigError("A Budget needs runs, tokens or cost. For no budget, use None in its place.")

    @property
    def is_metered(self) -> bool:
        return self.tokens is not None or self.cost is not None

    def period_end(self, now: float) -> int:
        if seconds := _SECONDS.get(self.per):
            return (int(now) // seconds + 1) * seconds
        next_month = moment(int(now)).replace(day=28, hour=0, minute=0, second=0) + timedelta(days=4)
        return int(next_month.replace(day=1).timestamp())

    def used_up(self, spent: Spent, share: float = 1) -> str | None:
        """The first measure of which `share` or more is spent."""
        for name, used, limit in zip(Spent._fields, spent, (self.runs, self.tokens, self.cost), strict=True):
            if limit is not None and used >= limit * share:
                return name
        return None


@dataclass(frozen=True, kw_only=True)
class Budgets:
    user: Budget | None = Budget(runs=10_000)
    """For each user."""
    tenant: Budget | None = None
    """For all of a tenant's users together."""
    tenants: Mapping[str, Budget] = field(default_factory=dict)
    """In place of `tenant`, for those named."""

    def __post_init__(self) -> None:
        if not isinstance(self.tenants, Mapping):
            raise ConfigError(f'Budgets.tenants must be like {{"acme": Budget(runs=500)}}, not {self.tenants!r:.60}.')
        for budget in self._each():
            if not isinstance(budget, Budget | None):
                raise ConfigError(f"Budgets holds values such as Budget(runs=500), not {budget!r:.60}.")

    @property
    def is_metered(self) -> bool:
        return any(budget and budget.is_metered for budget in self._each())

    @property
    def limits_cost(self) -> bool:
        return any(budget and budget.cost is not None for budget in self._each())

    def _each(self) -> list[Budget | None]:
        return [self.user, self.tenant, *self.tenants.values()]


def usage_added(step: Transaction) -> Usage | None:
    """What a step added to its run's usage. Summaries and failed attempts count as replies do."""
    before = step.before.run
    after = before and (step.changed_runs.get(before.id) or step.head.run)
    if before is None or after is None or after.usage is before.usage:
        return None
    old, new = before.usage, after.usage
    cost = None if new.cost is None else new.cost - (old.cost or 0)
    added = Usage(new.input_tokens - old.input_tokens, new.output_tokens - old.output_tokens, cost=cost)
    return added if added.total_tokens or cost else None
