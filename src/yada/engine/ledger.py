"""Enforces budgets across nodes.

The store holds each account's total. While an account is far from its limits, a node counts runs in memory and
saves them each second, so a submission costs at most a shared read. Otherwise it checks and counts in one transaction.
Tokens and cost are known only after a reply, so each round first reserves the most that it may spend.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from itertools import islice

from yada.core.budgets import NOTHING, ONE_RUN, Budgets, Spent, usage_added
from yada.core.calling import uninterrupted
from yada.core.errors import Throttled, Unavailable
from yada.core.transaction import Transaction
from yada.engine.accounts import Account, Save
from yada.store import controls
from yada.store.store import Store

PATIENCE_SECONDS = 10
ACCOUNTS_PER_SAVE = 200


class Ledger:
    def __init__(self, store: Store, budgets: Budgets) -> None:
        self._store, self._budgets = store, budgets
        self._accounts: dict[tuple[tuple[str, ...], int], Account] = {}
        self._saving = asyncio.Lock()
        self._wanted: set[Account] = set()
        self._in_doubt: Save | None = None
        self.is_metered = budgets.is_metered

    async def charge_run(self, tenant: str, user: str) -> Sequence[Account]:
        """Count a run, or raise Throttled. Returns what `refund` needs."""
        accounts = self._accounts_of(tenant, user)
        if _charge_in_memory(accounts):
            return accounts
        self._wanted.update(accounts)
        try:
            await asyncio.wait_for(self._saving.acquire(), PATIENCE_SECONDS)
        except TimeoutError:
            raise Unavailable("The budget could not be checked. Try again shortly.") from None
        try:
            await self._refresh(accounts := self._accounts_of(tenant, user))
            if _charge_in_memory(accounts):
                return accounts
            if refusal := await uninterrupted(self._save(accounts, charge=True)):
                raise refusal
        finally:
            self._saving.release()
        return accounts

    def refund(self, accounts: Sequence[Account]) -> None:
        """The run did not start after all."""
        for account in accounts:
            account = self._kept(account)
            account.unsaved = account.unsaved.plus(ONE_RUN, -1)

    @asynccontextmanager
    async def reserving(self, tenant: str, user: str, most: Spent) -> AsyncIterator[None]:
        """Wraps a round and its commit. It waits while others may use up a budget, and raises Throttled if they do."""
        while True:
            with ExitStack() as releases:
                for account in map(self._kept, self._accounts_of(tenant, user)):
                    if account.budget.is_metered:
                        if not await self._reserve(account, most):
                            break
                        releases.callback(account.release, most)
                else:
                    yield
                    return

    def on_commit(self, step: Transaction) -> None:
        if usage := usage_added(step):
            head = step.head
            for account in self._accounts_of(head.tenant, head.user):
                account.unsaved = account.unsaved.plus(Spent(0, usage.total_tokens, usage.cost or 0))

    async def save(self) -> None:
        """Tell the store what was counted here, and forget the accounts that need no watching."""
        changed = [account for account in self._accounts.values() if account.unsaved != NOTHING]
        for start in range(0, len(changed), ACCOUNTS_PER_SAVE):
            async with self._saving:
                await uninterrupted(self._save(changed[start : start + ACCOUNTS_PER_SAVE], charge=False))
        async with self._saving:
            self._accounts = {key: each for key, each in self._accounts.items() if each.is_worth_keeping}
            self._wanted.intersection_update(self._accounts.values())

    async def _reserve(self, account: Account, most: Spent) -> bool:
        """False if its period ended during the wait."""
        async with account.line:
            while account.is_current:
                if not account.is_fresh:
                    self._wanted.add(account)
                    async with self._saving:
                        await self._refresh([account])
                if account.has_room():
                    account.reserve(most)
                    return True
                account.released.clear()
                await account.released.wait()
        return False

    async def _refresh(self, needed: Sequence[Account]) -> None:
        """One read also serves those who wait for the lock. Without the lock, it could see a save that is half done."""
        if any(each.budget.is_metered and not each.is_fresh for each in needed):
            await uninterrupted(self._settle_doubt())
            accounts = {*needed, *islice(self._wanted, ACCOUNTS_PER_SAVE)}
            self._wanted -= accounts
            totals = await self._store.read(controls.totals, [account.key for account in accounts])
            for account in accounts:
                account.saved, account.read_at = totals[account.key], time.time()
        self._wanted.difference_update(needed)

    def _kept(self, account: Account) -> Account:
        """It may have been forgotten since it was looked up."""
        return self._accounts.setdefault((account.owner, account.period_end), account)

    def _accounts_of(self, tenant: str, user: str) -> list[Account]:
        budgets, now, accounts = self._budgets, time.time(), []
        for owner, budget in (((tenant, user), budgets.user), ((tenant,), budgets.tenants.get(tenant, budgets.tenant))):
            if budget:
                key = owner, budget.period_end(now)
                accounts.append(
                    self._accounts.get(key) or self._accounts.setdefault(key, Account(owner, budget, key[1]))
                )
        return accounts

    async def _save(self, accounts: Sequence[Account], *, charge: bool) -> Throttled | None:
        await self._settle_doubt()
        await self._commit(save := Save(accounts, charge=charge))
        return save.refusal

    async def _settle_doubt(self) -> None:
        if earlier := self._in_doubt:
            await self._commit(earlier)
            if earlier.charge and not earlier.refusal:  # its submission was told that the store is unavailable
                self.refund(earlier.accounts)

    async def _commit(self, save: Save) -> None:
        self._in_doubt = None
        try:
            await self._store.write(save.run)
        except Unavailable:
            self._in_doubt = save  # it may have committed, so its amounts must not go into another
            raise
        save.update_accounts()


def _charge_in_memory(accounts: Sequence[Account]) -> bool:
    for account in accounts:
        if account.is_fresh:  # so that refusing a flood of requests costs the store nothing
            account.check(account.spent)
    if not all(account.has_slack for account in accounts):
        return False
    for account in accounts:
        account.unsaved = account.unsaved.plus(ONE_RUN)
    return True
