import asyncio
import threading

import pytest

from tests.support import eventually
from tests.support.clocks import ask_once_for_receipts, skip_ahead
from tests.support.ledger import ANN, approve, pay, statuses
from yada import Applied, Conflict, Limits, Unknown, write
from yada.core import run_rules
from yada.engine import receipts
from yada.testing import call


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    ask_once_for_receipts(monkeypatch)


async def reaches(me, operation, status):
    async def is_there():
        return (await me.operation(operation.id)).status == status

    await eventually(is_there)


@pytest.mark.parametrize(("fault", "status"), [("lose", "succeeded"), ("drop", "failed"), ("refuse", "failed")])
async def test_a_write_that_raises_is_settled_without_being_sent_again(start, ledger, fault, status):
    me = (await start(ledger.model([pay(fault=fault)], "Done."), ledger.tools)).for_user(ANN)
    run = await approve(me, await me.run("pay"))
    assert (statuses(run), len(ledger.sent)) == ([status], 1)
    assert "secret-host" not in repr([ledger.told, await me.conversation(run.conversation_id)])
    assert ("frozen" in ledger.told[0]) == (fault == "refuse")


async def test_a_lookup_that_fails_is_made_again_before_the_run_goes_on(start, monkeypatch):
    monkeypatch.setattr(receipts, "PATIENCE_SECONDS", 60)
    answers = [Unknown(), None, Applied("sent")]

    @write
    def send() -> None:
        raise ConnectionError

    send.receipt(lambda: answers.pop(0))
    me = (await start([[call("send")], "Done."], [send])).for_user(ANN)
    assert (statuses(await approve(me, await me.run("send"))), answers) == (["succeeded"], [])


async def test_a_late_receipt_reaches_the_record_and_the_model(start, ledger, monkeypatch):
    monkeypatch.setattr(run_rules, "FIRST_RECHECK_SECONDS", 0)
    runtime = await start(ledger.model([pay(fault="lose")], "Unsure."), ledger.tools)
    me, ledger.receipts_up = runtime.for_user(ANN), False
    run = await approve(me, await me.run("pay"))
    assert (run.status, statuses(run)) == ("completed", ["unresolved"])
    assert "unknown" in ledger.told[0]
    with pytest.raises(Conflict, match="unresolved"):
        await me.delete_conversation(run.conversation_id)

    ledger.receipts_up, ledger.allowed = True, False  # a lookup does not need the user's permission
    await reaches(me, run.operations[0], "succeeded")
    await me.run("hello", conversation_id=run.conversation_id)

    assert "carried out" in ledger.told[-1]
    assert (len(ledger.sent), list(await runtime.operator.unresolved())) == (1, [])


async def test_a_twin_cannot_be_proposed_or_executed_while_the_first_is_in_doubt(start, ledger):
    runtime = await start(ledger.model([pay(fault="lose")], "Done."), ledger.tools)
    me, ledger.receipts_up = runtime.for_user(ANN), False
    first, twin = await me.run("pay"), await me.run("pay")
    first = await approve(me, first)

    assert statuses(await approve(me, twin)) == ["stale"]
    assert (await me.run("pay")).operations == []
    assert "identical" in ledger.told[0]

    ledger.receipts_up = True
    assert (await runtime.operator.recheck(first.operations[0].id)).status == "succeeded"
    assert (statuses(await me.run("pay")), len(ledger.sent)) == (["proposed"], 1)


async def test_an_operator_rules_only_after_the_sends_deadline(start, ledger, store_clock):
    @write
    async def send() -> None:
        raise ConnectionError

    model = ledger.model([call("send")], "Unsure.")
    runtime = await start(model, [send], limits=Limits(tool_seconds=300))
    me = runtime.for_user(ANN)
    run = await approve(me, await me.run("send"))
    (flagged,) = await runtime.operator.unresolved()
    assert "no receipt" in flagged.evidence

    def rule():
        return runtime.operator.resolve(flagged.id, applied=False, by="olga", note="Not in the outbox")

    store_clock.skip_ahead(240)
    with pytest.raises(Conflict) as refusal:
        await rule()
    store_clock.skip_ahead(60 + runtime.lease_seconds)
    ruled = await rule()
    assert (ruled.status, ruled.ruled_by, refusal.value.code) == ("failed", "olga", "send_in_flight")
    assert ruled.settled_at >= ruled.send_deadline
    await me.run("hello", conversation_id=run.conversation_id)
    assert "did not happen" in ledger.told[-1]
    assert "outbox" not in repr([ledger.told, await me.conversation(run.conversation_id)])


async def test_a_thread_that_outlives_its_deadline_still_reports_its_success(start, ledger):
    finish, loop = threading.Event(), asyncio.get_running_loop()

    @write
    def send() -> str:
        loop.call_soon_threadsafe(skip_ahead, 20)
        finish.wait(60)
        return "sent"

    send.receipt(lambda: Unknown())
    me = (await start(ledger.model([call("send")], "Unsure."), [send], limits=Limits(tool_seconds=20))).for_user(ANN)
    run = await approve(me, await me.run("send"))
    assert statuses(run) == ["unresolved"]
    finish.set()
    await reaches(me, run.operations[0], "succeeded")


async def test_a_result_that_cannot_be_encoded_is_still_a_success(start):
    @write
    def send(ctx) -> object:
        ctx.display(object())
        return object()

    me = (await start([[call("send")], "Done."], [send])).for_user(ANN)
    assert statuses(await approve(me, await me.run("send"))) == ["succeeded"]


async def test_a_receipt_hook_that_returns_nothing_settles_nothing(start, caplog):
    @write
    def send() -> None:
        raise ConnectionError

    send.receipt(lambda: None)
    me = (await start([[call("send")], "Unsure."], [send])).for_user(ANN)
    assert statuses(await approve(me, await me.run("send"))) == ["unresolved"]
    assert "must return Applied" in caplog.text
