"""What each release stored still opens, whole, and its runs go on."""

import sqlite3
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.stored.writer import ANN, REASONING, Bank
from tests.support.ledger import approve, check_history, statuses
from yada import Change, Preview

FIXTURES = sorted(Path(__file__).parent.glob("*.sql"))


def test_this_release_has_a_fixture():
    assert version("yada-harness") in [each.stem for each in FIXTURES]


@pytest.fixture(params=FIXTURES, ids=lambda each: each.stem)
async def opened(request, tmp_path, store_clock):
    with closing(sqlite3.connect(tmp_path / "yada.db")) as database:
        database.executescript(request.param.read_text(encoding="utf-8"))
        [(written,)] = database.execute("SELECT max(created_at) FROM yada_runs")
    store_clock.skip_ahead(written + 86_400 - store_clock.now())  # a day later, whatever today is
    bank = Bank()
    async with bank.runtime(tmp_path / "yada.db") as runtime:
        yield bank, runtime, runtime.for_user(ANN)


async def only_turn(me, thread):
    (turn,) = (await me.conversation(await me.thread_id(thread))).turns
    return turn


async def test_a_finished_run_is_whole_and_its_conversation_continues(opened):
    bank, _, me = opened
    turn = await only_turn(me, "finished")
    assert (turn.run.output, statuses(turn.run), turn.run.usage.input_tokens) == ("Done.", ["succeeded"], 10)
    assert turn.run.operations[0].preview == Preview(
        "Pay 5", "1", [Change("Balance", 100, 95)], ["Emails the payee"], True
    )
    assert [event.display for event in turn.events if event.type == "tool.finished"] == [[{"chart": [100]}]]
    assert (await me.submit("5", thread="finished", idempotency_key="finished")).id == turn.run.id

    assert (await me.run("Thanks", thread="finished")).output == "Done."
    (history,) = [each.messages for each in bank.requests if each.conversation_id == turn.run.conversation_id]
    check_history(history)
    page, asked, reply, balance, payment, *_ = history
    assert ("payments" in page.text, asked.text, reply.native) == (True, "5", REASONING)
    assert (balance.text, payment.text.endswith("Paid."), bank.paid) == ('{"balance":"100 €"}', True, [])


async def test_a_waiting_run_is_approved_and_a_queued_one_is_taken(opened):
    bank, _, me = opened
    run = await approve(me, (await only_turn(me, "waiting")).run)
    assert (run.status, statuses(run), bank.paid) == ("completed", ["succeeded"], [7])
    assert (await me.wait((await only_turn(me, "queued")).run.id)).output == "Done."


async def test_an_unresolved_write_still_blocks_its_twin_and_can_be_ruled_on(opened):
    bank, runtime, me = opened
    (flagged,) = await runtime.operator.unresolved()
    assert flagged.identity == ANN
    assert (await me.run("13")).operations == []

    ruled = await runtime.operator.resolve(flagged.id, applied=True, by="olga", note="It is on the statement")
    assert ruled.status == "succeeded"
    await me.run("Well?", thread="unresolved")
    assert "now settled" in bank.requests[-1].messages[-2].text
