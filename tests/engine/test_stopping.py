"""Cancels, shutdowns and lost leases. Crashes at every step are in tests/faults."""

import asyncio

import sqlalchemy as sa

from tests.support import eventually
from tests.support.clocks import skip_ahead
from tests.support.ledger import ANN, pay, statuses
from yada import Limits, read
from yada.store.schema import conversations
from yada.testing import Fake, call

WORDS = "word " * 2000


async def first_delta(me, run):
    return await anext(event async for event in me.events(run.id) if event.type == "text.delta")


async def test_a_cancel_on_another_node_stops_the_read(start, ledger):
    stopped = asyncio.Event()

    @read
    async def search() -> None:
        try:
            ledger.reads.append("search")
            await asyncio.sleep(60)
        finally:
            stopped.set()

    model = ledger.model([call("search")], "Never said.")
    me = (await start(model, [search])).for_user(ANN)
    elsewhere = (await start(model, [search], worker=False)).for_user(ANN)
    run = await me.submit("search")
    await eventually(lambda: ledger.reads)

    assert (await elsewhere.cancel(run.id)).status == "cancelled"
    await asyncio.wait_for(stopped.wait(), 20)
    assert (await me.run("hello", conversation_id=run.conversation_id)).output == "Hello."
    assert ledger.told == ["No result: the run ended first (cancelled)."]


async def test_a_cancel_keeps_the_text_already_shown(start, ledger):
    me = (await start(Fake(ledger.model(WORDS), word_seconds=0.02))).for_user(ANN)
    run = await me.submit("talk")
    await first_delta(me, run)
    run = await me.cancel(run.id)

    events = [event async for event in me.events(run.id)]
    shown = "".join(event.text for event in events if event.type == "text.delta")
    assert (events[-2].text, events[-2].incomplete, run.output) == (shown, True, shown)
    await me.run("hello", conversation_id=run.conversation_id)
    assert ledger.requests[-1].messages[1].text.startswith(shown)


async def test_a_cancel_waits_for_the_write_in_flight_and_withdraws_the_rest(start, ledger):
    me = (await start(ledger.model([pay(1, "stall"), pay(2)], "Never said."), ledger.tools)).for_user(ANN)
    run = await me.run("pay")
    for operation in run.operations:
        await me.approve(operation.id, digest=operation.digest)
    await eventually(lambda: ledger.applied)

    assert statuses(await me.cancel(run.id)) == ["executing", "cancelled"]
    ledger.release.set()
    run = await me.wait(run.id)
    assert (run.status, statuses(run), len(ledger.sent)) == ("cancelled", ["succeeded", "cancelled"], 1)


async def test_a_shutdown_finishes_its_write_and_keeps_its_lease_meanwhile(start, ledger, store_clock):
    model = ledger.model([pay(fault="stall")], "Done.")
    options = {"limits": Limits(recoveries=0, tool_seconds=300), "lease_seconds": 100}
    first = await start(model, ledger.tools, **options)
    run = await first.for_user(ANN).run("pay")
    await first.for_user(ANN).approve(run.operations[0].id, digest=run.operations[0].digest)
    await eventually(lambda: ledger.applied)
    second = await start(model, ledger.tools, **options)
    me = second.for_user(ANN)

    async def is_renewed():
        due_at = await second.node().store.read(lambda connection: connection.scalar(sa.select(conversations.c.due_at)))
        return due_at > store_clock.now() + 75

    stopping = asyncio.create_task(first.__aexit__())
    try:
        for _ in range(4):  # in all, longer than the lease
            store_clock.skip_ahead(30)
            skip_ahead(30)
            await eventually(is_renewed)
        assert not stopping.done()
        assert statuses(await me.get(run.id)) == ["executing"]
    finally:
        ledger.release.set()
    await stopping

    run = await me.wait(run.id)
    assert (run.output, statuses(run), len(ledger.sent)) == ("Done.", ["succeeded"], 1)


async def test_a_shutdown_hands_over_mid_reply_without_costing_a_recovery(start):
    limits = Limits(recoveries=0)
    first = await start(Fake([WORDS], word_seconds=0.02), limits=limits)
    run = await first.for_user(ANN).submit("talk")
    delta = await first_delta(first.for_user(ANN), run)
    await first.__aexit__()

    me = (await start(["Short."], limits=limits)).for_user(ANN)
    events = [event async for event in me.events(run.id)]
    assert [event.type for event in events[-3:]] == ["message.discarded", "message", "run.completed"]
    assert (events[-3].message_id, events[-2].text) == (delta.message_id, "Short.")


async def test_finished_reads_are_not_repeated_by_the_next_worker(start, ledger):
    model = ledger.model([call("balance", account="quick"), call("balance", account="slow")], "Both read.")
    first = await start(model, ledger.tools)
    run = await first.for_user(ANN).submit("read")
    async for event in first.for_user(ANN).events(run.id):
        if event.type == "tool.finished":
            break
    await first.__aexit__()
    ledger.release.set()

    assert (await (await start(model, ledger.tools)).for_user(ANN).wait(run.id)).output == "Both read."
    assert (ledger.reads.count("quick"), len(ledger.requests)) == (1, 2)
