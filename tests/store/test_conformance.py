"""What the engine relies on, checked alike on every database and behind PgBouncer."""

import asyncio
import time
from enum import Enum

import pytest
import sqlalchemy as sa

from tests.store.steps import ANN, WORKER, say, sql, submit
from tests.support.databases import engine_for
from yada import Identity, write
from yada.core import run_rules
from yada.core.entries import Streamed
from yada.core.errors import Conflict, LeaseLost, NotFound, Throttled, Unavailable
from yada.core.messages import Usage
from yada.core.transaction import Claim, Transaction
from yada.store import queries, scheduling
from yada.store.committer import Duplicate
from yada.testing import call


async def together(steps):
    return await asyncio.gather(*steps)


async def in_turn(steps):
    """A lone step is saved by other SQL than a group's."""
    return [await step for step in steps]


@pytest.mark.parametrize("take", [together, in_turn])
async def test_text_comes_back_exactly(open_store, take):
    store = await open_store()
    texts = ["nul \0", "😀 中文 \u2028", "'; -- \\' \\ %s %(x)s $1 ? {} \n", " ", "é" * 1_000_000]
    steps = await take(submit(store, text=text) for text in texts)
    stored = [await store.read(queries.journal_between, step.head.id, 0, 1) for step in steps]
    assert [journal[0].entry.text for journal in stored] == texts


@pytest.mark.parametrize("take", [together, in_turn])
async def test_owners_are_compared_exactly(open_store, take):
    store = await open_store()
    names = ["ann", "Ann", "ann ", "änn", "a_n", "a%", "ann\\", "o'ann", "😀", "😁", "é" * 127]
    names.append(Enum("Tenant", {"NORTH": "north"}, type=str).NORTH)
    owners = [Identity(user=name, tenant="acme") for name in names] + [Identity(user="x", tenant=n) for n in names]
    steps = await take(submit(store, owner) for owner in owners)
    for owner, step in zip(owners, steps, strict=True):
        assert [head.id for head in await store.read(queries.heads, owner, None, 50)] == [step.head.id]
    with pytest.raises(NotFound):
        await store.read(queries.run, owners[1], steps[0].run.id)


async def test_racing_nodes_leave_no_gap_and_lose_no_step(open_store):
    nodes = await asyncio.gather(*(open_store() for _ in range(3)))  # they race to migrate, too
    ids = [(await submit(nodes[0])).head.id for _ in range(2)]

    async def talk(number, node):
        for turn in range(10):  # in opposite orders, which would deadlock if locks were taken as asked
            order = ids if number % 2 else ids[::-1]
            await asyncio.gather(*(node.commit(id, say(f"{number} {turn}")) for id in order))

    await asyncio.gather(*(talk(*each) for each in enumerate(nodes)))
    for id in ids:
        journal = await nodes[0].read(queries.journal_between, id, 0, 1000)
        assert [each.seq for each in journal] == list(range(1, 32))
        assert len({each.entry.text for each in journal}) == 31


async def test_a_bad_step_fails_alone_and_changes_nothing(open_store, store):
    node = await open_store()
    first = await submit(node, request_key="used")

    def give_up(tx):
        say("never")(tx)
        raise Conflict("No.")

    steps = submit(node), submit(node, request_key="used"), node.commit(first.head.id, give_up), submit(node)
    results = await asyncio.gather(*steps, return_exceptions=True)
    assert [type(each) for each in results] == [Transaction, Duplicate, Conflict, Transaction]
    assert sql(store, "SELECT count(*) FROM yada_journal") == [(3,)]


async def test_a_value_that_cannot_be_stored_fails_alone(open_store, store):
    node = await open_store()
    first = await submit(node)

    def overflow(tx):
        tx.update_run(status="queued", usage=Usage(input_tokens=2**70))

    results = await asyncio.gather(submit(node), node.commit(first.head.id, overflow), return_exceptions=True)
    assert [isinstance(each, Transaction) for each in results] == [True, False]
    assert sql(store, "SELECT count(*) FROM yada_journal") == [(2,)]


async def test_a_conversation_from_a_newer_version_is_left_alone(open_store, store):
    node = await open_store()
    id = (await submit(node)).head.id
    sql(store, "UPDATE yada_conversations SET format = format + 1")
    assert await node.read(scheduling.due_runs, ["default"], 5, 5) == []
    with pytest.raises(Unavailable, match="newer version"):
        await node.commit(id, say("never"))


async def test_a_column_that_a_newer_version_added_gets_its_default(open_store, store):
    node = await open_store()
    sql(store, "ALTER TABLE yada_runs ADD COLUMN added integer DEFAULT 7")
    await asyncio.gather(submit(node), submit(node))
    assert sql(store, "SELECT added FROM yada_runs") == [(7,), (7,)]


async def test_one_claim_wins_and_the_former_holder_is_fenced_out(open_store):
    nodes = [await open_store() for _ in range(2)]
    lapsed = await submit(nodes[0], offer=Claim("slow", ["default"], 0))
    id, epoch = lapsed.head.id, lapsed.head.epoch
    assert lapsed.now == pytest.approx(time.time(), abs=120)
    assert await nodes[1].read(scheduling.due_runs, ["another agent"], 5, 5) == []
    assert await nodes[1].read(scheduling.due_runs, ["default"], 5, 5) == [(id, "acme", 1)]

    claims = await asyncio.gather(*(node.commit(id, lambda tx: run_rules.claim(tx, WORKER)) for node in nodes))
    assert sum(bool(each.claimed_by) for each in claims) == 1
    with pytest.raises(LeaseLost):
        await nodes[0].commit(id, lambda tx: tx.require_lease(epoch))
    await nodes[0].renewals.write(scheduling.renew, {id: epoch}, -1)
    assert await nodes[1].read(scheduling.due_runs, ["default"], 5, 5) == []
    await nodes[0].renewals.write(scheduling.renew, {id: epoch + 1}, -1)
    assert len(await nodes[1].read(scheduling.due_runs, ["default"], 5, 5)) == 1


async def test_only_the_deltas_of_finished_runs_are_dropped(open_store, store, monkeypatch):
    node = await open_store()
    live, ended = await submit(node, offer=WORKER), await submit(node, offer=WORKER)
    for step in (live, ended):
        await node.commit(step.head.id, lambda tx: run_rules.stream(tx, Streamed("msg", "Hel")))
    await node.commit(ended.head.id, lambda tx: run_rules.end(tx, "cancelled"))
    await node.write(scheduling.drop_old_deltas)
    assert sql(store, "SELECT count(*) FROM yada_deltas") == [(2,)]
    sql(store, "UPDATE yada_runs SET ended_at = ended_at - 61")
    await node.write(scheduling.drop_old_deltas)
    assert sql(store, f"SELECT count(*), sum(CASE run_id WHEN '{live.run.id}' THEN 1 END) FROM yada_deltas") == [(1, 1)]


async def test_twins_approved_on_two_nodes_are_sent_once(start):
    sent, finish = [], asyncio.Event()

    @write
    async def pay(amount: int) -> None:
        sent.append(amount)
        await finish.wait()

    users = [(await start([call("pay", amount=5), "Done."], [pay])).for_user(ANN) for _ in range(2)]
    runs = [await user.run("Pay") for user in users]
    await asyncio.gather(
        *(me.approve(run.operations[0].id, digest=run.operations[0].digest) for me in users for run in runs)
    )
    waits = [asyncio.create_task(users[0].wait(run.id)) for run in runs]
    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finish.set()
    assert sorted(run.operations[0].status for run in await asyncio.gather(*waits)) == ["stale", "succeeded"]
    assert sent == [5]


async def test_an_api_node_queues_up_to_a_limit_for_a_worker_node(start, store):
    api = await start(["Hi."], worker=False, max_queued=2)
    me = api.for_user(ANN)
    runs = [await me.submit("Hello") for _ in range(2)]
    with pytest.raises(Throttled):
        await me.submit("Hello")
    await api.for_user(Identity(user="bob", tenant="Acme")).submit("Hello")
    await start(["Hi."])
    assert [(await me.wait(run.id)).output for run in runs] == ["Hi.", "Hi."]
    assert all(name.startswith("yada_") for name in sa.inspect(engine_for(store)).get_table_names())


@pytest.mark.parametrize("slots", [1, 3])
async def test_a_busy_tenant_does_not_starve_another(start, slots):
    api = await start(["Hi."], worker=False)
    busy, quiet = api.for_user(ANN), api.for_user(Identity(user="bob", tenant="small"))
    await asyncio.gather(*(busy.submit("busy") for _ in range(30)))
    runs = [await quiet.submit("quiet") for _ in range(2)]
    worker, order = await start(["Hi."], slots=slots), []
    # The order of the claims, since a run that has its slot may still be slow to reach the model.
    worker.node().store.listeners.append(lambda step: step.claimed_by and order.append(step.head.tenant))
    for run in runs:
        await quiet.wait(run.id)
    assert order[:8].count("small") == 2
