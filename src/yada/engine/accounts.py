"""What a node knows of one budget's use in one period, and the transaction that shares it with other nodes."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from yada.core.budgets import NOTHING, ONE_RUN, Budget, Spent
from yada.core.errors import Throttled
from yada.core.ids import new_id
from yada.core.records import moment
from yada.core.text import digest
from yada.store import controls
from yada.store.controls import AccountKey

SAVE_SECONDS = 1
NEAR = 0.9
UNSAVED_SHARE = 0.01
"""Of a budget's runs, how many one node may admit before it tells the store."""


@dataclass(slots=True, eq=False)
class Account:
    owner: tuple[str, ...]
    """A tenant, or a tenant and a user."""
    budget: Budget
    period_end: int
    saved: Spent = NOTHING
    unsaved: Spent = NOTHING
    read_at: float = 0
    rounds: int = 0
    """Those that are under way on this node."""
    reserved: Spent = NOTHING
    """The most that they may spend."""
    line: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held by the next round, until there is room for it."""
    released: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def key(self) -> AccountKey:
        return self.period_end, digest(self.owner, self.budget.per)

    @property
    def spent(self) -> Spent:
        return self.saved.plus(self.unsaved)

    @property
    def is_current(self) -> bool:
        return self.period_end > time.time()

    @property
    def is_fresh(self) -> bool:
        return time.time() - self.read_at < SAVE_SECONDS

    @property
    def is_worth_keeping(self) -> bool:
        if self.unsaved != NOTHING or self.rounds or self.line.locked():
            return True
        return self.is_current and (self.is_fresh or bool(self.budget.used_up(self.saved, NEAR)))

    @property
    def has_slack(self) -> bool:
        """Whether one more run can be admitted without asking the store."""
        budget = self.budget
        if budget.runs is not None and self.unsaved.runs + 1 > budget.runs * UNSAVED_SHARE:
            return False
        # One run can spend any share of the tokens or the cost, so those are never taken on trust.
        return (self.is_fresh or not budget.is_metered) and not budget.used_up(self.spent, NEAR)

    def has_room(self) -> bool:
        """Whether some tokens and cost would be left after the rounds under way. Raises if none are left now."""
        spent = self.spent._replace(runs=-1)  # the run itself has been admitted
        self.check(spent)
        return not (self.rounds and self.budget.used_up(spent.plus(self.reserved)))

    def reserve(self, most: Spent) -> None:
        self.rounds, self.reserved = self.rounds + 1, self.reserved.plus(most)

    def release(self, most: Spent) -> None:
        self.rounds, self.reserved = self.rounds - 1, self.reserved.plus(most, -1)
        self.released.set()

    def check(self, spent: Spent) -> None:
        if measure := self.budget.used_up(spent):
            whose = "Your" if len(self.owner) == 2 else "Your organisation's"
            raise Throttled(
                f"{whose} budget for this {self.budget.per} is used up ({measure}={getattr(self.budget, measure)}). "
                f"It renews at {moment(self.period_end):%Y-%m-%d %H:%M} UTC.",
                code="budget_exceeded",
                retry_seconds=max(self.period_end - time.time(), 1),
            )


class Save:
    """Adds what these accounts have counted to the store's totals. With `charge`, it then checks and counts a run."""

    def __init__(self, accounts: Sequence[Account], *, charge: bool) -> None:
        self.accounts, self.charge = accounts, charge
        self.refusal: Throttled | None = None
        self._amounts = {account.key: account.unsaved for account in accounts}
        self._totals: dict[AccountKey, Spent] = {}
        self._mark = int(time.time()), new_id("save")

    def run(self, connection: sa.Connection) -> None:
        if not controls.is_first(connection, self._mark):
            return  # an earlier attempt committed, and its results are still here
        self._totals, self.refusal = controls.spend(connection, self._amounts), None
        if self.charge:
            try:
                for account in self.accounts:
                    account.check(self._totals[account.key])
            except Throttled as refusal:
                self.refusal = refusal  # raising would undo the amounts too
            else:
                self._totals = controls.spend(connection, dict.fromkeys(self._amounts, ONE_RUN))

    def update_accounts(self) -> None:
        """Once it has committed."""
        for account, (key, amount) in zip(self.accounts, self._amounts.items(), strict=True):
            account.saved, account.read_at = self._totals[key], time.time()
            account.unsaved = account.unsaved.plus(amount, -1)
