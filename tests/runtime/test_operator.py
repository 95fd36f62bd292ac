import asyncio
import sqlite3
from contextlib import closing
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import eventually
from tests.support.clocks import ask_once_for_receipts
from tests.support.ledger import ANN as CLERK
from tests.support.ledger import approve, pay, statuses
from tests.support.shop import ANN, BOB, ZOE, Shop, approved, pass_send_deadline, script
from yada import Agent, Applied, Conflict, InvalidInput, NotApplied, NotFound, Runtime, Throttled
from yada.core import run_rules
from yada.core.operation_rules import Outcome
from yada.core.transaction import Claim
from yada.engine import receipts
from yada.runtime.operator import Operator
from yada.runtime.sync import SyncOperator
from yada.store.reports import Outcomes
from yada.testing import Fake, call


async def test_a_ruling_waits_for_the_deadline_and_reaches_the_model(start):
    shop, flagged = Shop(), []
    runtime = await start(script, shop.tools, on_unresolved=flagged.append)
    me, operator = runtime.for_user(ANN), runtime.operator
    run = await shop.lose(me, "7")
    [operation] = await operator.unresolved()
    assert "ConnectionResetError" in operation.evidence
    with pytest.raises(InvalidInput):
        await operator.resolve(operation.id, applied=True, by="olga", note=" ")
    with pytest.raises(Conflict, match="may still arrive"):
        await operator.resolve(operation.id, applied=True, by="olga", note="It is in the ledger")
    await pass_send_deadline(runtime, operation.id)
    await operator.resolve(operation.id, applied=True, by="olga", note="It is in the ledger")
    later = await me.run("and?", conversation_id=run.conversation_id)
    assert "carried out" in later.output and "ledger" not in later.output
    record = await operator.audit_record(operation.id)
    assert (record.status, record.settled_by, record.ruled_by) == ("succeeded", "operator", "olga")
    await eventually(lambda: flagged)
    assert ([each.id for each in flagged], shop.refunded, await operator.unresolved()) == ([operation.id], ["7"], [])


async def test_a_late_answer_that_contradicts_a_ruling_is_logged(start, caplog):
    shop = Shop()
    runtime = await start(script, shop.tools)
    id = (await shop.lose(runtime.for_user(ANN), "7")).operations[0].id
    await pass_send_deadline(runtime, id)
    ruled = await runtime.operator.resolve(id, applied=False, by="olga", note="Not in the ledger")
    await receipts.settle(runtime.node().host, ruled, Outcome(applied=True, settled_by="response"))
    assert f"{id} is recorded as failed, but its response says otherwise" in caplog.text


async def test_a_recheck_settles_by_receipt_and_a_broken_hook_harms_nothing(start, monkeypatch, caplog):
    ask_once_for_receipts(monkeypatch)
    shop = Shop(has_receipts=True)
    runtime = await start(script, shop.tools, on_unresolved=lambda operation: 1 / 0)
    id = (await shop.lose(runtime.for_user(ANN), "7")).operations[0].id
    assert (await runtime.operator.recheck(id)).status == "unresolved"
    shop.receipts_are_up = True
    assert (await runtime.operator.recheck(id)).result == "Receipt for 7"
    await eventually(lambda: "on_unresolved failed" in caplog.text)


async def test_an_alert_is_repeated_until_it_is_delivered(start, monkeypatch):
    monkeypatch.setattr(run_rules, "FIRST_RECHECK_SECONDS", 0)
    alerts = []

    def alert(operation):
        alerts.append(operation.id)
        if len(alerts) == 1:
            raise ConnectionError

    shop = Shop()
    runtime = await start(script, shop.tools, on_unresolved=alert)
    id = (await shop.lose(runtime.for_user(ANN), "7")).operations[0].id

    async def is_announced():
        return (await runtime.operator.operation(id)).announced

    await eventually(is_announced)
    operation = await runtime.operator.operation(id)
    await runtime.node().store.commit(operation.conversation_id, lambda tx: tx.update_operation(tx.operations[id]))
    await runtime.__aexit__()  # which waits for alerts under way
    assert alerts == [id, id]


async def test_a_lookup_added_later_can_prove_only_that_a_write_happened(start):
    shop = Shop()
    runtime = await start(script, shop.tools)
    first, second = [(await shop.lose(runtime.for_user(ANN), order)).operations[0].id for order in "78"]

    _, refund = shop.tools
    refund.receipt(lambda order: Applied("Found") if order == "7" else NotApplied())
    upgraded = await start(script, shop.tools)
    assert (await upgraded.operator.recheck(first)).status == "succeeded"
    assert (await upgraded.operator.recheck(second)).status == "unresolved"


async def test_after_a_restore_nothing_that_was_open_is_sent(any_store):
    shop = Shop()
    agent = Agent(Fake(script), tools=shop.tools)
    working, idle = Runtime(agent, store=any_store), Runtime(agent, store=any_store, worker=False)
    async with working:
        done = await approved(working.for_user(ANN), "0")
        runs = [await working.for_user(ANN).run(f"refund {order}") for order in "12"]
    async with idle:
        await idle.for_user(ANN).approve(runs[0].operations[0].id, digest=runs[0].operations[0].digest)
        assert {each.run_id for each in await idle.operator.restored()} == {run.id for run in runs}
        assert await idle.operator.restored() == []
    async with working:
        me = working.for_user(ANN)
        for run in runs:
            ended = await me.wait(run.id)
            assert (ended.error.code, ended.operations[0].status) == ("restored", "unresolved")
        assert not (await me.run("refund 1")).operations
        assert (await me.get(done.id)).operations[0].status == "succeeded"
        await working.operator.resolve(runs[1].operations[0].id, applied=False, by="olga", note="Not in the ledger")
    assert shop.refunded == ["0"]


@pytest.mark.parametrize("writes_done", [None, 0, 1], ids=["queued", "waiting", "second write in flight"])
async def test_a_restored_run_proposes_nothing_again_and_the_model_is_told(store, tmp_path, ledger, writes_done):
    agent = Agent(Fake(ledger.model([pay(1)], [pay(2, "stall")], "Done.")), tools=ledger.tools)

    def back_up():
        with closing(sqlite3.connect(tmp_path / "yada.db")) as live, closing(sqlite3.connect(tmp_path / "b")) as copy:
            live.backup(copy)

    async with Runtime(agent, store=store, worker=False) as runtime:
        run = await runtime.for_user(CLERK).submit("pay twice")
        back_up()
    async with Runtime(agent, store=store) as runtime:
        me = runtime.for_user(CLERK)
        run = await me.wait(run.id)
        if writes_done == 0:
            back_up()
        second = (await approve(me, run)).operations[1]
        await me.approve(second.id, digest=second.digest)
        await eventually(lambda: len(ledger.applied) == 2)
        if writes_done == 1:
            back_up()
        ledger.release.set()

    ledger.receipts_up = False
    async with Runtime([], store=f"sqlite:///{tmp_path}/b") as runtime:
        assert len(await runtime.operator.restored()) == (writes_done is not None)
    async with Runtime(agent, store=f"sqlite:///{tmp_path}/b") as runtime:
        me = runtime.for_user(CLERK)
        run = await me.wait(run.id)
        assert (run.status, run.error.code) == ("failed", "restored") and "proposed" not in statuses(run)
        assert (await me.run("hello", conversation_id=run.conversation_id)).output == "Hello."
    assert "restored from a backup" in ledger.told[-1] and len(ledger.sent) == 2
    assert writes_done is None or "outcome is unknown" in ledger.told[-2]


async def test_restored_twins_each_block_the_write_until_both_are_settled(start):
    shop = Shop()
    runtime = await start(script, shop.tools)
    me, operator = runtime.for_user(ANN), runtime.operator
    twins = [(await me.run("refund 1")).operations[0] for _ in range(2)]
    assert len(await operator.restored()) == 2
    for twin in twins:
        with pytest.raises(Conflict, match="it is unresolved"):
            await me.approve(twin.id, digest=twin.digest)
        assert (await me.wait(twin.run_id)).error.code == "restored"
        assert not (await me.run("refund 1")).operations
        await operator.resolve(twin.id, applied=False, by="olga", note="Not in the ledger")
    assert (await approved(me, "1")).operations[0].status == "succeeded"
    assert shop.refunded == ["1"]


async def test_a_run_that_a_lost_worker_held_sends_nothing_after_a_restore(start, store):
    shop = Shop()
    async with Runtime(Agent(Fake(script), tools=shop.tools), store=store) as working:
        run = await working.for_user(ANN).run("refund 1")
    idle = await start(script, shop.tools, worker=False)
    await idle.for_user(ANN).approve(run.operations[0].id, digest=run.operations[0].digest)
    await idle.node().store.commit(run.conversation_id, lambda tx: run_rules.claim(tx, Claim("dead", {"default"}, 0)))
    assert len(await idle.operator.restored()) == 1
    run = await (await start(script, shop.tools)).for_user(ANN).wait(run.id)
    assert (run.error.code, run.operations[0].status, shop.refunded) == ("restored", "unresolved", [])


async def test_outcomes_and_audit(start, any_store):
    shop = Shop()
    runtime = await start(script, shop.tools, store=any_store)
    ann, zoe, operator = runtime.for_user(ANN), runtime.for_user(ZOE), runtime.operator
    done = await approved(ann, "1")
    await ann.feedback(done.id, "up")
    denied = await ann.run("refund 2")
    await ann.deny(denied.operations[0].id, reason="No")
    await ann.wait(denied.id)
    await ann.cancel((await ann.run("refund 3")).id)
    await shop.lose(zoe, "4")
    await zoe.feedback((await zoe.run("fail")).id, "down")

    writes = {"proposed": 3, "approved": 1, "denied": 1, "cancelled": 1, "succeeded": 1}
    acme = Outcomes("acme", asked=3, answered=2, abandoned=1, thumbs_up=1, tokens=500, cost=1.25, **writes)
    writes = {"proposed": 1, "approved": 1, "unresolved": 1}
    errors = {"limit_exceeded": 1}
    zenith = Outcomes("zenith", asked=2, answered=1, errors=errors, thumbs_down=1, tokens=300, cost=0.75, **writes)
    assert await operator.outcomes("tenant") == [acme, zenith]
    assert await operator.within("zenith").outcomes("tenant") == [zenith]
    assert [(row.key, row.asked, row.proposed) for row in await operator.outcomes("tool")] == [("refund", 4, 4)]
    assert [(row.key, row.asked) for row in await operator.outcomes("model")] == [("fake:scripted", 5)]
    days = await operator.outcomes("day", since=done.created_at - timedelta(seconds=1))
    assert (days[0].key, sum(day.asked for day in days)) == (done.created_at.date().isoformat(), 5)
    assert await operator.outcomes("day", until=done.created_at - timedelta(seconds=1)) == []

    records = [each async for each in operator.audit()]
    assert [(each.user, each.decision, each.decided_by, each.status) for each in records] == [
        ("ann", "approved", "ann", "succeeded"),
        ("ann", "denied", "ann", "denied"),
        ("ann", None, None, "cancelled"),
        ("zoe", "approved", "zoe", "unresolved"),
    ]
    first = records[0]
    assert (first.preview.summary, first.result, first.model) == ("Refund 1", "Refunded 1", "fake:scripted")
    assert first.proposed_at <= first.decided_at <= first.sent_at <= first.settled_at
    assert [each.arguments async for each in operator.audit(user="zoe", content=False)] == [None]

    newest = await operator.runs(limit=2)
    assert [run.user for run in [*newest, *await operator.runs(before=newest[-1].id)]] == ["zoe"] * 2 + ["ann"] * 3
    assert [run.error_code for run in await operator.runs(status="failed")] == ["limit_exceeded"]
    assert (await operator.health()).unresolved == 1
    assert [each.identity for each in await operator.unresolved(limit=5)] == [ZOE]
    assert await operator.unresolved(skip=1) == []


async def test_a_run_counts_once_under_each_known_tool_that_it_called(start, any_store):
    calls = [call("look", order="1"), call("look", order="2"), call("invented")]
    runtime = await start([calls, [call("refund", order="1"), calls[0]]], Shop().tools, store=any_store)
    await runtime.for_user(ANN).run("hi")
    rows = await runtime.operator.outcomes("tool")
    assert [(row.key, row.asked, row.proposed) for row in rows] == [("look", 1, 0), ("refund", 1, 1)]


async def test_a_model_that_never_replied_is_blamed_for_its_failures(start):
    runtime = await start([])
    await runtime.for_user(ANN).run("hi")
    [row] = await runtime.operator.outcomes("model")
    assert (row.key, row.errors, row.cost) == ("fake:scripted", {"model_bad_request": 1}, None)


async def test_a_timeline_has_content_only_on_request(start):
    runtime = await start(script, Shop().tools)
    run = await approved(runtime.for_user(ANN), "SECRET")
    timeline = await runtime.operator.timeline(run.id)
    assert [step.label for step in timeline.steps] == [
        "The user asked",
        "Reply from fake:scripted",
        "Write refund proposed",
        "Waiting for the user",
        "Write refund approved by ann",
        "Write refund executing",
        "Write refund succeeded, by its response",
        "Reply from fake:scripted",
        "Run completed",
    ]
    assert timeline.run.cost == 0.5 and "SECRET" not in str(asdict(timeline))
    assert (await runtime.operator.timeline(run.id, content=True)).steps[0].content == "refund SECRET"


async def test_a_tool_name_that_the_model_made_up_is_content(start):
    runtime = await start([[call("SECRET"), call("look")], "Sorry."], Shop().tools)
    timeline = await runtime.operator.timeline((await runtime.for_user(ANN).run("hi")).id)
    troubles = sorted(step.label for step in timeline.steps if step.is_trouble)
    assert troubles == ["A call failed or was refused", "Tool look failed or was refused"]


async def test_blocking_code_has_every_method(start):
    runtime = await start(script, Shop().tools)
    for who in (ANN, ZOE, BOB):
        await approved(runtime.for_user(who), "1")

    def audit():
        return [each.user for each in runtime.sync.operator.within("acme").audit(content=False)]

    assert await asyncio.to_thread(audit) == ["ann", "bob"]
    assert {name for name in vars(Operator) if not name.startswith("_")} <= set(vars(SyncOperator))


async def test_a_tenants_operator_finds_nothing_of_another(start):
    shop = Shop()
    runtime = await start(script, shop.tools)
    run = await shop.lose(runtime.for_user(ZOE), "1")
    acme, id = runtime.operator.within("acme"), run.operations[0].id
    ruling = acme.resolve(id, applied=True, by="olga", note="n")
    for attempt in (
        acme.recheck(id),
        acme.audit_record(id),
        acme.timeline(run.id),
        acme.erase(tenant="zenith"),
        ruling,
    ):
        with pytest.raises(NotFound):
            await attempt
    assert await acme.within(None).unresolved() == await acme.runs() == [each async for each in acme.audit()] == []
    assert (await acme.health()).unresolved == 0
    await runtime.operator.stop(tenant="acme", by="olga", force=True)
    await runtime.operator.stop(tenant="zenith", by="olga")
    await runtime.operator.stop(writes=True, by="olga", note="Zenith was charged twice")
    seen = {(each.tenant, each.by, each.note) for each in await acme.switches()}
    assert seen == {("acme", None, None), (None, None, None)}
    with pytest.raises(Conflict):
        await acme.resume(tenant="acme")


async def test_stopping_writes_holds_on_another_node_at_once(start, any_store):
    shop = Shop()
    runtime = await start(script, shop.tools, store=any_store)
    elsewhere = (await start(script, shop.tools, store=any_store, worker=False)).operator
    me = runtime.for_user(ANN)
    run = await me.run("refund 1")
    for _ in range(2):
        await elsewhere.stop(writes=True, by="olga", note="Incident 🔥")
    await me.approve(run.operations[0].id, digest=run.operations[0].digest)
    run = await me.wait(run.id)
    assert run.operations[0].status == "forbidden" and "switched off" in run.output and "Incident" not in run.output
    assert not (await me.run("refund 2")).operations
    assert "is paid" in (await me.run("look 2")).output
    assert [each.note for each in await elsewhere.switches()] == ["Incident 🔥"]
    await elsewhere.resume(writes=True)

    async def is_proposed():
        return (await me.run("refund 3")).operations

    await eventually(is_proposed)
    assert shop.refunded == []


async def test_a_tool_can_be_stopped_in_one_tenant(start):
    runtime = await start(script, Shop().tools)
    await runtime.operator.stop(tool="look", tenant="acme", by="olga", force=True)
    assert "switched this tool off" in (await runtime.for_user(BOB).run("look 1")).output
    assert (await runtime.for_user(BOB).run("refund 1")).operations
    assert "is paid" in (await runtime.for_user(ZOE).run("look 1")).output


async def test_a_switch_needs_a_name_that_is_known(start, any_store):
    await (await start(script, Shop().tools, store=any_store)).for_user(ANN).run("look 1")
    async with Runtime([], store=any_store) as without_tools:
        operator = without_tools.operator
        for misspelt in ({"tool": "Look"}, {"tool": "loo"}, {"tenant": "Acme"}, {"writes": True, "tenant": "acm"}):
            with pytest.raises(InvalidInput, match="with force"):
                await operator.stop(**misspelt, by="olga")
        await operator.stop(tool="look", tenant="acme", by="olga")
        assert len(await operator.switches()) == 1


async def test_a_stopped_tenant_starts_nothing_and_its_live_runs_end(start):
    asked, release = asyncio.Event(), asyncio.Event()

    async def slow(request):
        asked.set()
        await release.wait()
        return script(request)

    runtime = await start(slow, Shop().tools)
    me = runtime.for_user(ANN)
    live = await me.submit("look 1")
    await asked.wait()
    await runtime.operator.stop(tenant="acme", by="olga")
    release.set()
    assert (await me.wait(live.id)).error.code == "forbidden"
    with pytest.raises(Throttled, match="switched off"):
        await me.submit("hi")
    assert (await runtime.for_user(ZOE).run("hi")).status == "completed"


async def test_mistakes_are_refused(start):
    operator = (await start(script, Shop().tools)).operator
    for attempt, cause in [
        (operator.stop(by="olga"), "Name one tool"),
        (operator.stop(tool="refnud", by="olga"), "Did you mean refund"),
        (operator.stop(tenant="", by="olga"), "tenant must be"),
        (operator.erase(), "Name a tenant"),
        (operator.within("acme").erase(), "Name a tenant"),
        (operator.erase(user="ann", older_than_days=1), "Name a tenant"),
        (operator.erase(tenant="acme", user=""), "user must be"),
        (operator.erase(older_than_days=-1), "above 0"),
        (operator.outcomes("user"), "grouped by"),
        (operator.outcomes(since=datetime.now(UTC).replace(tzinfo=None)), "zone"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            await attempt
    with pytest.raises(NotFound):
        await operator.resume(writes=True)
