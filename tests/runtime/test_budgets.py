import asyncio
import time
from datetime import UTC, datetime

import pytest

from tests.providers.wires import WIRES, Server, Turn
from tests.support import eventually
from tests.support.shop import ANN, BOB, ZOE, script
from yada import Agent, ConfigError, Conflict, Identity, Limits, Runtime, Throttled, Unavailable, read
from yada.core.budgets import Budget, Budgets
from yada.core.messages import Reply, Usage
from yada.engine.accounts import Account, Save
from yada.providers import Anthropic, Ollama, prices
from yada.providers.base import ProviderError
from yada.store import controls
from yada.store.schema import spending
from yada.testing import Fake, call

period_end = Budget.period_end


@pytest.fixture(autouse=True)
def no_period_ends(monkeypatch):
    """In a period's last ten minutes, a test runs in the next."""
    soon = time.time() + 600
    monkeypatch.setattr(Budget, "period_end", lambda self, now: period_end(self, soon))


def monthly(**limits):
    return Budget(**limits, per="month")


async def outcomes(*submissions):
    return [getattr(each, "code", "ok") for each in await asyncio.gather(*submissions, return_exceptions=True)]


async def saved(runtime):
    accounts = spending.select().where(~spending.c.account.startswith("save"))
    return await runtime.node().store.read(lambda connection: connection.execute(accounts).all())


async def test_racing_nodes_admit_exactly_the_budget(start, any_store):
    budgets = Budgets(user=monthly(runs=5), tenant=monthly(runs=7))
    nodes = [await start(script, store=any_store, budgets=budgets) for _ in range(2)]
    for who, admitted in ((ANN, 5), (BOB, 2), (ZOE, 5)):
        codes = await outcomes(*(node.for_user(who).run("hi") for node in nodes for _ in range(6)))
        assert sorted(codes) == ["budget_exceeded"] * (12 - admitted) + ["ok"] * admitted


async def test_a_refusal_says_whose_budget_and_when_it_renews(start):
    runtime = await start(script, budgets=Budgets(tenant=monthly(runs=9), tenants={"acme": monthly(runs=0)}))
    with pytest.raises(Throttled, match=r"organisation's budget for this month .*runs=0.*-01 00:00 UTC") as refusal:
        await runtime.for_user(ANN).run("hi")
    assert 0 < refusal.value.retry_seconds <= 31 * 86_400 + 600
    assert (await runtime.for_user(ZOE).run("hi")).status == "completed"


@pytest.mark.parametrize("limit", [{"tokens": 200}, {"cost": 0.5}])
async def test_tokens_and_cost_spent_on_one_node_count_on_another(start, limit):
    first, second = [await start(script, budgets=Budgets(user=monthly(**limit))) for _ in range(2)]
    assert [*await outcomes(first.for_user(ANN).run("1")), *await outcomes(first.for_user(ANN).run("2"))] == ["ok"] * 2
    assert await outcomes(first.for_user(ANN).run("3")) == ["budget_exceeded"]

    async def is_saved():
        return [row.tokens for row in await saved(second)] == [200]

    await eventually(is_saved)
    assert await outcomes(second.for_user(ANN).run("4"), second.for_user(BOB).run("1")) == ["budget_exceeded", "ok"]


class Dear(Fake):
    """Every reply uses all of its 1,000 tokens, at a dollar for those. It never stops calling a tool."""

    asked = together = most_together = 0

    async def reply(self, request, on_text):
        self.asked, self.together = self.asked + 1, self.together + 1
        self.most_together = max(self.most_together, self.together)
        await self.think()
        self.together -= 1
        return Reply("", [call("look")], Usage(output_tokens=1000, cost=1))

    async def think(self):
        await asyncio.sleep(0.05)

    async def cost(self, usage):
        return usage.total_tokens / 1000


@read
async def look() -> str:
    """Look."""
    return "Nothing"


@pytest.mark.parametrize("limit", [{"tokens": 4500}, {"cost": 4.5}])
@pytest.mark.parametrize("whose", ["user", "tenant"])
async def test_runs_under_way_pass_a_budget_by_one_round_at_most(start, whose, limit):
    class Overlapping(Dear):
        async def think(self):
            await eventually(lambda: self.most_together > 1)
            await super().think()

    budgets = Budgets(**{"user": monthly(tokens=10**9), whose: monthly(**limit)})
    me = (await start(Dear([]), worker=False, budgets=budgets)).for_user(ANN)
    runs = [await me.submit("hi") for _ in range(20)]
    await start(model := Overlapping([]), [look], limits=Limits(output_tokens=1000), budgets=budgets)
    assert {(await me.wait(run.id)).error.code for run in runs} == {"budget_exceeded"}
    assert (model.asked, model.most_together > 1) == (5, True)


async def test_rounds_that_waited_into_a_new_period_keep_to_its_budget(start, monkeypatch):
    period = [int(time.time()) + 3600]
    monkeypatch.setattr(Budget, "period_end", lambda self, now: period[0])
    monkeypatch.setattr(Account, "is_current", property(lambda self: self.period_end == period[0]))
    release = asyncio.Event()

    class Held(Dear):
        async def reply(self, request, on_text):
            await release.wait()
            return await super().reply(request, on_text)

    budgets = Budgets(user=Budget(tokens=2500))
    me = (await start(model := Held([]), [look], limits=Limits(output_tokens=3000), budgets=budgets)).for_user(ANN)
    runs = [await me.submit("hi") for _ in range(10)]
    period[0] += 1
    release.set()
    assert {(await me.wait(run.id)).error.code for run in runs} == {"budget_exceeded"}
    assert model.asked == 3


async def test_a_round_that_waited_obeys_a_switch(start):
    release, asked = asyncio.Event(), []

    async def held(request):
        asked.append(request)
        await release.wait()
        return "done"

    runtime = await start(held, budgets=Budgets(user=monthly(tokens=100)))
    await runtime.for_user(ANN).submit("hi")
    await eventually(lambda: asked)
    waiting = await runtime.for_user(ANN).submit("hi")
    await eventually(lambda: any(each.line.locked() for each in runtime.node().host.ledger._accounts.values()))
    await runtime.operator.stop(tenant="acme", by="olga")
    release.set()
    assert ((await runtime.for_user(ANN).wait(waiting.id)).error.code, len(asked)) == ("forbidden", 1)


async def test_a_round_that_is_cancelled_makes_room_for_the_next(start):
    asked = []

    async def hang(request):
        asked.append(request.messages[-1].text)
        return "done" if asked[-1] == "3" else await asyncio.Future()

    me = (await start(hang, budgets=Budgets(user=monthly(tokens=100)))).for_user(ANN)
    first = await me.submit("1")
    await eventually(lambda: asked)
    waiting, last = await me.submit("2"), await me.submit("3")
    await me.cancel(waiting.id)
    await me.cancel(first.id)
    assert ((await me.wait(last.id)).output, asked) == ("done", ["1", "3"])


@pytest.mark.parametrize("committed", [True, False])
async def test_a_save_whose_answer_is_lost_counts_once(start, any_store, monkeypatch, committed):
    runtime = await start(script, store=any_store, budgets=Budgets(user=monthly(runs=3)))
    me, store = runtime.for_user(ANN), runtime.node().store
    write, losses = store.write, []

    async def lossy(change, *args):
        if not (losses and getattr(getattr(change, "__self__", None), "charge", False)):
            return await write(change, *args)
        if committed:
            await write(change, *args)
        raise losses.pop()

    monkeypatch.setattr(store, "write", lossy)
    await me.run("1")
    losses.append(Unavailable("lost"))
    codes = [(await outcomes(me.run("hi")))[0] for _ in range(4)]
    assert codes == ["unavailable", "ok", "ok", "budget_exceeded"]
    await runtime.node().host.ledger.save()
    assert [(row.runs, row.tokens) for row in await saved(runtime)] == [(3, 300)]


@pytest.mark.parametrize("role", ["model", "fallback"])
@pytest.mark.parametrize("whose", [{"user": Budget(cost=1)}, {"tenants": {"acme": Budget(cost=0)}}])
async def test_a_cost_budget_needs_every_models_price(store, role, whose):
    agent = Agent(**{"model": Anthropic("claude-haiku-4-5", api_key="k"), role: Ollama("qwen3")})
    with pytest.raises(ConfigError, match=r"cannot limit ollama:qwen3.*price="):
        await Runtime(agent, store=store, budgets=Budgets(**whose)).__aenter__()
    async with Runtime(agent, store=store, budgets=Budgets(**whose), worker=False):  # as operators' commands do
        pass
    async with Runtime(agent, store=store, budgets=Budgets(user=Budget(tokens=1))):
        pass


@pytest.mark.parametrize(
    ("rates", "dollars"),
    [({}, 100 * 2 + 20 * 5), ({"cached": 0.5, "cache_write": 3}, 30 * 2 + 60 * 0.5 + 10 * 3 + 20 * 5)],
)
@pytest.mark.parametrize("name", ["unlisted", "claude-haiku-4-5"])
async def test_a_stated_price_is_spent_from_a_cost_budget(start, name, rates, dollars):
    async with Server(WIRES["anthropic"], [Turn(["Hi"])]) as server:
        model = server.wire.provider(server.url, model=name, price={"input": 2, "output": 5, **rates})
        me = (await start(model, budgets=Budgets(user=monthly(cost=0.0001)))).for_user(ANN)
        assert (await me.run("1")).usage.cost == pytest.approx(dollars / 1e6)
        assert await outcomes(me.run("2")) == ["budget_exceeded"]


def test_counts_that_contradict_each_other_still_have_a_cost():
    listing = prices.find(["anthropic"], "claude-haiku-4-5")
    assert listing.cost(Usage(10, 20, cached_tokens=50), 7) == pytest.approx((50 * 0.1 + 20 * 5) / 1e6)


@pytest.mark.parametrize("bad", [3, {"input": 1}, {"input": 1, "output": -1}, {"input": 1, "output": 1, "cache": 1}])
def test_a_bad_price_is_refused(bad):
    with pytest.raises(ConfigError, match="US dollars for a million tokens"):
        Ollama("qwen3", price=bad)


async def test_a_failed_attempt_counts_too(start):
    def refuse(request):
        error = ProviderError("refusal", "no")
        error.usage = Usage(input_tokens=100)
        raise error

    me = (await start(refuse, budgets=Budgets(user=monthly(tokens=100)))).for_user(ANN)
    assert (await me.run("1")).status == "failed"
    assert await outcomes(me.run("2")) == ["budget_exceeded"]


async def test_repeats_and_conflicts_cost_nothing(start):
    release = asyncio.Event()

    async def slow(request):
        await release.wait()
        return "done"

    me = (await start(slow, budgets=Budgets(user=monthly(runs=2)))).for_user(ANN)
    run = await me.submit("hi", idempotency_key="k")
    for _ in range(3):
        assert (await me.submit("hi", idempotency_key="k")).id == run.id
        with pytest.raises(Conflict):
            await me.submit("again", conversation_id=run.conversation_id)
    release.set()
    assert [*await outcomes(me.run("2")), *await outcomes(me.run("3"))] == ["ok", "budget_exceeded"]
    assert (await me.submit("hi", idempotency_key="k")).id == run.id


async def test_overlapping_repeats_share_the_last_run_of_a_budget(start, any_store):
    me = (await start(script, store=any_store, budgets=Budgets(user=monthly(runs=1)))).for_user(ANN)
    runs = await asyncio.gather(*(me.submit("hi", idempotency_key="k") for _ in range(4)))
    assert len({run.id for run in runs}) == 1


async def test_requests_over_a_budget_take_no_place_in_the_queue(start, monkeypatch):
    monkeypatch.setattr(Account, "is_fresh", True)
    runtime = await start(script, worker=False, max_queued=2, budgets=Budgets(user=monthly(runs=1)))
    await runtime.for_user(ANN).submit("hi")
    codes = await outcomes(*(runtime.for_user(who).submit("hi") for who in (ANN, ANN, BOB)))
    assert codes == ["budget_exceeded", "budget_exceeded", "ok"]


async def test_a_large_budget_is_counted_in_memory_and_still_ends_exactly(store, monkeypatch):
    monkeypatch.setattr("yada.engine.ledger.PATIENCE_SECONDS", 120)  # the last in line waits for all the others
    runtime = Runtime(Agent(Fake(script)), store=store, budgets=Budgets(user=monthly(runs=300)))
    async with runtime:
        codes = await outcomes(*(runtime.for_user(ANN).run("hi") for _ in range(310)))
    assert codes.count("ok") == 300


async def test_the_default_budget_asks_the_store_nothing_and_is_saved_at_shutdown(store, monkeypatch):
    charges, run = [], Save.run
    monkeypatch.setattr(Save, "run", lambda save, connection: charges.append(save.charge) or run(save, connection))
    runtime = Runtime(Agent(Fake(script)), store=store)
    async with runtime:
        await asyncio.gather(*(runtime.for_user(who).run("hi") for who in [ANN, BOB] * 20))
    assert charges and not any(charges)
    async with runtime:
        assert sum(row.runs for row in await saved(runtime)) == 40
    assert runtime.budgets.user.runs == 10_000


async def test_users_with_token_budgets_share_their_reads_and_need_no_write(start, monkeypatch):
    monkeypatch.setattr("yada.engine.accounts.SAVE_SECONDS", 3600)  # for which a read stays fresh
    charges, run = [], Save.run
    monkeypatch.setattr(Save, "run", lambda save, connection: charges.append(save.charge) or run(save, connection))
    reads, totals = [], controls.totals
    monkeypatch.setattr(controls, "totals", lambda *args: reads.append(args) or totals(*args))
    runtime = await start(script, worker=False, budgets=Budgets(user=monthly(tokens=10**6)))
    await asyncio.gather(*(runtime.for_user(Identity(f"user{n}")).submit("hi") for n in range(50)))
    assert (any(charges), len(reads) < 10) == (False, True)


async def test_a_new_period_starts_afresh_and_old_counters_go(start, any_store, monkeypatch):
    runtime = await start(script, store=any_store, budgets=Budgets(user=monthly(runs=1)), worker=False)
    me = runtime.for_user(ANN)
    with monkeypatch.context() as long_ago:
        long_ago.setattr(Budget, "period_end", lambda self, now: 60)
        assert sorted(await outcomes(me.submit("1"), me.submit("2"))) == ["budget_exceeded", "ok"]
    assert await outcomes(me.submit("3")) == ["ok"]
    await runtime.node().store.write(controls.drop_past_periods)
    assert [row.period_end > 60 for row in await saved(runtime)] == [True]


@pytest.mark.parametrize(
    ("per", "now", "end"),
    [
        ("minute", "2028-02-29T10:15:00", "2028-02-29T10:16"),
        ("day", "2028-02-28T23:59:59.9", "2028-02-29"),
        ("month", "2028-02-29T10:15:07.5", "2028-03-01"),
        ("month", "2028-12-01", "2029-01-01"),
    ],
)
def test_periods_follow_the_calendar(per, now, end):
    now, end = (datetime.fromisoformat(each).replace(tzinfo=UTC).timestamp() for each in (now, end))
    assert period_end(Budget(runs=1, per=per), now) == end


@pytest.mark.parametrize("bad", [{}, {"runs": -1}, {"runs": "5"}, {"cost": float("nan")}, {"runs": 1, "per": "week"}])
def test_a_bad_budget_is_refused(bad):
    with pytest.raises(ConfigError, match="Budget"):
        Budget(**bad)


def test_tenants_budgets_must_be_named():
    with pytest.raises(ConfigError, match="acme"):
        Budgets(tenants=Budget(runs=1))
