import asyncio
from dataclasses import replace

import pytest

from tests.support import eventually
from tests.support.ledger import ANN, approve, pay, statuses
from yada import Conflict, Decision, Identity, Preview, Refused, write
from yada.testing import call


async def test_a_write_waits_for_approval_and_racing_approvals_send_it_once(start, ledger):
    nodes = [(await start(ledger.model([pay()], "Paid."), ledger.tools)).for_user(ANN) for _ in range(2)]
    run = await nodes[0].run("pay")
    (operation,) = run.operations
    assert (run.status, operation.status, operation.preview.summary) == ("waiting", "proposed", "Pay 5")
    assert not ledger.sent

    decided = await asyncio.gather(*(me.approve(operation.id, digest=operation.digest) for me in nodes * 4))
    run = await nodes[1].wait(run.id)

    assert {each.decision for each in decided} == {"approved"}
    assert (run.status, run.output, statuses(run)) == ("completed", "Paid.", ["succeeded"])
    assert ledger.sent == [operation.id]
    assert '{"paid":5}' in ledger.told[0]
    assert (await nodes[0].approve(operation.id, digest=operation.digest)).status == "succeeded"


async def test_proposals_are_decided_separately_in_any_order(start, ledger):
    calls = [pay(1), call("balance", account="a"), pay(2)]
    me = (await start(ledger.model(calls, "Done."), ledger.tools)).for_user(ANN)
    run = await approve(me, await me.run("pay"), index=1)
    assert (run.status, statuses(run), len(ledger.requests)) == ("waiting", ["proposed", "succeeded"], 1)

    await me.deny(run.operations[0].id, reason="Too early")
    run = await me.wait(run.id)

    assert (run.status, statuses(run)) == ("completed", ["denied", "succeeded"])
    assert (ledger.sent, ledger.reads) == ([run.operations[1].id], ["a"])
    assert "Too early" in ledger.told[0]
    assert ledger.told[1] == '{"balance":100}'


async def test_a_batch_gives_each_decision_its_own_result_and_runs_in_call_order(start, ledger):
    me = (await start(ledger.model([pay(n) for n in range(4)], "Done."), ledger.tools)).for_user(ANN)
    run = await me.run("pay")
    first, second, third, fourth = run.operations
    results = await me.decide(
        [
            Decision(third.id, "approve", third.digest),
            Decision(second.id, "approve", first.digest),
            Decision("nothing", "deny"),
            Decision(fourth.id, "approve"),
            Decision(first.id, "approve", first.digest),
        ]
    )
    codes = [each.error and each.error.code for each in results]
    assert codes == [None, "digest_mismatch", "not_found", "digest_mismatch", None]
    assert statuses(await me.wait(run.id)) == ["succeeded", "proposed", "succeeded", "proposed"]
    assert ledger.sent == [first.id, third.id]


async def test_identical_writes_in_one_reply_are_one_operation(start, ledger):
    same = [pay(5), call("pay", amount="5")]
    me = (await start(ledger.model(same, "Done."), ledger.tools)).for_user(ANN)
    run = await approve(me, await me.run("pay"))
    assert (statuses(run), len(ledger.sent), len(ledger.told)) == (["succeeded"], 1, 2)


async def test_a_decision_cannot_be_reversed(start, ledger):
    me = (await start(ledger.model([pay()], "Done."), ledger.tools)).for_user(ANN)
    (operation,) = (await me.run("pay")).operations
    await me.deny(operation.id)
    assert (await me.deny(operation.id)).status == "denied"
    with pytest.raises(Conflict, match="denied"):
        await me.approve(operation.id, digest=operation.digest)
    assert not ledger.sent


async def test_text_never_approves(start, ledger):
    me = (await start(ledger.model([pay()]), ledger.tools)).for_user(ANN)
    run = await me.run("pay")
    assert (await me.run("hello", conversation_id=run.conversation_id)).output == "Hello."
    with pytest.raises(Conflict, match="cancelled"):
        await approve(me, run)
    assert ((await me.get(run.id)).status, ledger.sent) == ("cancelled", [])
    assert ledger.told == ["Not run: the proposal was cancelled."]


async def test_a_proposal_expires_without_anyone_asking(start, ledger):
    me = (await start(ledger.model([pay()], "Too late."), ledger.tools, approval_seconds=0.1)).for_user(ANN)
    run = await me.submit("pay")
    assert [event.type async for event in me.events(run.id)][-1] == "run.completed"
    run = await me.get(run.id)
    assert statuses(run) == ["expired"]
    with pytest.raises(Conflict, match="expired"):
        await approve(me, run)


async def test_an_approval_that_expires_in_the_queue_is_not_executed(start, ledger, store_clock):
    model = ledger.model([pay()], "Too late.")
    node = await start(model, ledger.tools, approval_seconds=300)
    run = await node.for_user(ANN).run("pay")
    await node.__aexit__()
    node.worker = False
    me = (await node.__aenter__()).for_user(ANN)
    await me.approve(run.operations[0].id, digest=run.operations[0].digest)
    store_clock.skip_ahead(300)
    await start(model, ledger.tools)
    assert (statuses(await me.wait(run.id)), ledger.sent) == (["expired"], [])


@pytest.mark.parametrize(("change", "status"), [({"version": 1}, "stale"), ({"allowed": False}, "forbidden")])
async def test_state_and_permission_are_checked_again(start, ledger, change, status):
    me = (await start(ledger.model([pay()], "Sorry."), ledger.tools)).for_user(ANN)
    run = await me.run("pay")
    vars(ledger).update(change)
    assert (statuses(await approve(me, run)), ledger.sent) == ([status], [])
    assert ledger.told[0].startswith("Not run")


async def test_a_decision_brings_a_fresh_identity(start, ledger):
    runtime = await start(ledger.model([pay()], "Sorry."), ledger.tools)
    run = await runtime.for_user(ANN).run("pay")
    demoted = runtime.for_user(replace(ANN, roles=[]))
    assert (statuses(await approve(demoted, run)), ledger.sent) == (["forbidden"], [])


def fails(who):
    raise ConnectionError


@pytest.mark.parametrize(
    "later",
    [lambda who: None, lambda who: replace(who, roles=[]), lambda who: Identity("eve", "acme", ["clerk"]), fails],
)
async def test_the_application_has_the_last_word_on_who_the_user_is(start, ledger, later):
    views = [lambda who: who]
    runtime = await start(ledger.model([pay()], "Sorry."), ledger.tools, refresh_identity=lambda who: views[-1](who))
    me = runtime.for_user(ANN)
    run = await me.run("pay")
    views.append(later)
    assert (statuses(await approve(me, run)), ledger.sent) == (["forbidden"], [])


async def test_without_a_version_the_previews_content_is_checked(start):
    prices, bought = [10], []

    @write
    def buy() -> None:
        bought.append(prices[-1])

    buy.preview(lambda: Preview(f"Buy for {prices[-1]}"))
    me = (await start([[call("buy")], "Done."], [buy])).for_user(ANN)
    assert statuses(await approve(me, await me.run("buy"))) == ["succeeded"]
    run = await me.run("buy")
    prices.append(99)
    assert (statuses(await approve(me, run)), bought) == (["stale"], [10])


async def test_an_approval_does_not_survive_a_change_of_schema_but_does_a_rewording(start):
    sent = []

    def tool(default, description):
        def send(to: str, urgent: bool = default) -> None:
            sent.append(to)

        return write(send, description=description)

    script = [[call("send", to="a")], "Done."]
    old = await start(script, [tool(False, "Send.")])
    runs = [await old.for_user(ANN).run("send") for _ in range(2)]
    assert runs[0].operations[0].arguments == {"to": "a", "urgent": False}
    assert runs[0].operations[0].preview.summary == "Send"
    reworded = (await start(script, [tool(False, "Send a letter.")])).for_user(ANN)
    changed = (await start(script, [tool(True, "Send.")])).for_user(ANN)
    assert statuses(await approve(reworded, runs[0])) == ["succeeded"]
    assert (statuses(await approve(changed, runs[1])), sent) == (["stale"], ["a"])


async def test_a_preview_can_refuse_the_proposal(start, ledger):
    @write
    def close() -> None: ...

    @close.preview
    def preview():
        raise Refused("It is already closed.")

    run = await (await start(ledger.model([call("close")], "Sorry."), [close])).for_user(ANN).run("close")
    assert (run.status, run.operations, ledger.told) == ("completed", [], ["It is already closed."])


async def test_a_decision_made_while_the_run_is_busy_is_not_missed(start, ledger):
    model = ledger.model([pay(), call("balance", account="slow")], "Done.")
    me = (await start(model, ledger.tools)).for_user(ANN)
    elsewhere = (await start(model, ledger.tools, worker=False)).for_user(ANN)
    run = await me.submit("pay")

    async def proposals():
        return (await me.get(run.id)).operations

    (operation,) = await eventually(proposals)
    await elsewhere.approve(operation.id, digest=operation.digest)
    ledger.release.set()
    run = await me.wait(run.id)
    assert (run.status, statuses(run)) == ("completed", ["succeeded"])
