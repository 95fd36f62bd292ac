"""Connections that die, hang or lose their answers."""

import asyncio
import itertools
from functools import partial

import psycopg
import pytest

from tests.faults.network import Relay
from tests.store.steps import ANN, SERVERS, WORKER, only, say, sql, submit
from tests.support import eventually
from tests.support.clocks import skip_ahead
from tests.support.databases import engine_for
from yada.core import run_rules
from yada.core.entries import Streamed
from yada.engine import worker
from yada.store import queries, watch
from yada.store import store as store_module
from yada.store.dialects import postgres, postgres_statements


@pytest.fixture
def relay(store):
    with Relay(store) as relay:
        if store.startswith("mysql"):
            relay.url += "?ssl-mode=disabled"  # so that the tests can tell statements apart
        yield relay


@pytest.fixture
def never_late(monkeypatch):
    """On PostgreSQL, a step from memory that a pause has made late is sent a second time."""
    monkeypatch.setattr(postgres_statements, "CLOCK_LAG_SECONDS", 3600)
    monkeypatch.setattr(postgres_statements, "_swapping", postgres_statements._swapping.__wrapped__)  # not cached


def once(word, fault):
    """Apply `fault` to the first link that sends `word`."""

    def on_request(link, data):
        if word in data and not on_request.happened:
            on_request.happened = True
            fault(link)
        return data

    on_request.happened = False
    return on_request


async def texts(store, id):
    return [each.entry.text for each in await store.read(queries.journal_between, id, 0, 1000)]


@only(*SERVERS, "pgbouncer")
@pytest.mark.parametrize("fault", ["loses_answer", "is_silent"])
@pytest.mark.parametrize(("continued", "started"), [(1, 1), (1, 0), (0, 1)])
async def test_a_commit_whose_answer_never_comes_is_applied_once(
    relay, open_store, store, fault, continued, started, monkeypatch
):
    monkeypatch.setattr(store_module, "STEP_SECONDS", 1)
    node = await open_store(relay.url)
    id = (await submit(node)).head.id
    # PostgreSQL commits in the message that has the changes.
    word = b"COMMIT" if store.startswith("mysql") else b"once"
    writers, at_commit = set(), once(word, lambda link: setattr(link, fault, True))

    def on_request(link, data):
        writers.update([link] if b"once" in data else [])
        return at_commit(link, data) if link in writers else data

    relay.on_request = on_request
    new = [submit(node, text="once", request_key="key") for _ in range(started)]
    await asyncio.gather(*new, *(node.commit(id, say("once")) for _ in range(continued)))
    assert at_commit.happened
    assert await texts(node, id) == ["Hello"] + ["once"] * continued
    assert [await texts(node, each.result().head.id) for each in new] == [["once"]] * started


@only(*SERVERS)
async def test_connections_that_were_cut_are_replaced(relay, open_store):
    node = await open_store(relay.url)
    id = (await submit(node, offer=WORKER)).head.id
    assert await texts(node, id) == ["Hello"]
    relay.cut()
    assert await texts(node, id) == ["Hello"]
    await node.commit(id, lambda tx: run_rules.stream(tx, Streamed("msg", "Shown")))
    relay.on_request = once(b"FROM yada_deltas", lambda link: link.cut())
    ended = await node.commit(id, lambda tx: run_rules.end(tx, "cancelled"))
    assert relay.on_request.happened
    assert [run.output for run in ended.changed_runs.values()] == ["Shown"]


@only(*SERVERS, "pgbouncer")
@pytest.mark.parametrize("half_way", [False, True])
async def test_a_node_frozen_in_a_transaction_loses_its_locks(relay, open_store, half_way):
    """It freezes once it has asked for its locks, or half way through sending its changes."""
    frozen, other = await open_store(relay.url, lease_seconds=1), await open_store(lease_seconds=1)
    ids = [(await submit(other)).head.id for _ in range(2)]
    word = b"thawed" if half_way else ids[0].encode()

    def freeze(link, data):
        link.is_silent = word in data
        return data[: data.rindex(word)] if link.is_silent and half_way else data

    relay.on_request = freeze
    stuck = asyncio.gather(*(frozen.commit(id, say("thawed")) for id in ids))
    await eventually(lambda: any(link.is_silent for link in list(relay.links)))
    await other.commit(ids[0], say("meanwhile"))
    relay.on_request = lambda link, data: data
    relay.cut()
    await stuck
    assert await texts(other, ids[0]) == ["Hello", "meanwhile", "thawed"]


@only("postgresql")
async def test_a_stalled_session_of_another_program_is_left_alone(open_store, store):
    node = await open_store()
    node._dialect.idle_seconds = 0
    stalled = "SELECT 1 FROM pg_stat_activity WHERE starts_with(query, 'COPY') AND wait_event = 'ClientRead'"
    with psycopg.connect(store) as other, other.cursor().copy("COPY yada_conversations FROM STDIN"):
        await eventually(lambda: sql(store, stalled))
        await node.read(node._dialect.end_frozen)
        assert sql(store, stalled)


@only("postgresql")
@pytest.mark.parametrize("together", [1, 2])
async def test_an_answer_that_is_not_postgresqls_ends_the_connection(relay, open_store, together):
    node = await open_store(relay.url)
    ids = [(await submit(node)).head.id for _ in range(together)]

    def answer_as_a_proxy(link):
        link.is_silent = True
        link.client.sendall(b"HTTP/1.1 502 Bad Gateway\r\n\r\n")

    relay.on_request = once(b"once", answer_as_a_proxy)
    await asyncio.gather(*(node.commit(id, say("once")) for id in ids))
    assert (relay.on_request.happened, await texts(node, ids[0])) == (True, ["Hello", "once"])


@only("postgresql", "pgbouncer")
@pytest.mark.parametrize("together", [1, 2])
async def test_no_statement_that_the_server_might_log_holds_content(open_store, store, never_late, together):
    node = await open_store()
    sql(
        store,
        "CREATE TABLE seen (statement text);"
        "CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO seen"
        " VALUES (current_query()); RETURN NULL; END $$;"
        "CREATE TRIGGER see AFTER INSERT ON yada_journal EXECUTE FUNCTION see()",
    )
    for _ in range(3):
        started = await asyncio.gather(*(submit(node, text="private") for _ in range(together)))
        await asyncio.gather(*(node.commit(each.head.id, say("private")) for each in started))
    assert sql(store, "SELECT count(*), count(*) FILTER (WHERE statement LIKE '%%private%%') FROM seen") == [(6, 0)]


@only("mysql", "mariadb")
async def test_idle_connections_outlive_the_timeout_for_frozen_ones(open_store):
    """Those that write are used twice or more within the timeout, and those that read do not have it."""
    node = await open_store(lease_seconds=1200)

    def timeouts(connection):
        return connection.exec_driver_sql("SELECT @@wait_timeout, @@global.wait_timeout").one()

    def selects(connection):
        return int(connection.exec_driver_sql("SHOW SESSION STATUS LIKE 'Com_select'").one()[1])

    async def uses():
        return [await lane.read(selects) for lane in writers]

    async def are_all_used_since(before):
        return all(now > then for now, then in zip(await uses(), before, strict=True))

    writers = node._commits, node._chores, node.renewals
    [(timeout, default)] = {await lane.read(timeouts) for lane in writers}
    assert (timeout, await node.read(timeouts)) == (600, (default, default))
    for _ in range(2):
        before = await uses()
        skip_ahead(timeout / 2)
        await eventually(partial(are_all_used_since, before))


@only("postgresql")
async def test_a_connection_left_on_a_replica_is_replaced(open_store, store):
    node = await open_store()
    await node.write(lambda connection: connection.exec_driver_sql("SET default_transaction_read_only = on"))
    await node.write(lambda connection: connection.exec_driver_sql("CREATE TABLE written (id int)"))
    assert sql(store, "SELECT * FROM written") == []


@only("postgresql", "pgbouncer")
async def test_a_lone_step_is_synchronous_and_waits_for_no_lock_without_limit(open_store, store, never_late):
    sql(store, f"ALTER DATABASE {store.rpartition('/')[2]} SET synchronous_commit = off")
    node = await open_store()
    id = (await submit(node)).head.id
    sql(
        store,
        "CREATE TABLE seen (synchronous text, lock_timeout text);"
        "CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO seen"
        " VALUES (current_setting('synchronous_commit'), current_setting('lock_timeout')); RETURN NULL; END $$;"
        "CREATE TRIGGER see AFTER INSERT ON yada_journal EXECUTE FUNCTION see()",
    )
    for _ in range(3):
        await node.commit(id, say("Again"))
    assert sql(store, "SELECT * FROM seen") == [("on", "5s")] * 3


@only("postgresql")
@pytest.mark.parametrize("gives_up", ["the node", "the server"])
async def test_a_step_that_waited_for_a_table_is_applied_once(open_store, store, monkeypatch, gives_up):
    """If the node gives up first, its step is still waiting when the retry starts."""
    monkeypatch.setattr(
        *(store_module, "STEP_SECONDS") if gives_up == "the node" else (postgres, "LOCK_WAIT_SECONDS"), 0.5
    )
    node = await open_store()
    id = (await submit(node)).head.id
    await node.commit(id, say("prepared"))
    waiting = (
        "SELECT pid, query_start FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'"
    )
    attempts = set()
    with engine_for(store).begin() as blocking:
        blocking.exec_driver_sql("LOCK yada_journal IN SHARE MODE")
        step = node.commit(id, say("once"))
        await eventually(lambda: attempts.update(sql(store, waiting)) or len(attempts) > 1)
        assert gives_up == "the node" or len({pid for pid, _ in attempts}) == 1
    await step
    assert await texts(node, id) == ["Hello", "prepared", "once"]


@only("postgresql")
async def test_a_session_that_was_reset_is_replaced(open_store):
    node = await open_store()
    id = (await submit(node)).head.id
    for text in ("before", "after"):
        await node.commit(id, say(text))
        await node._commits.read(lambda connection: connection.exec_driver_sql("DISCARD ALL"))
    assert await texts(node, id) == ["Hello", "before", "after"]


@only("postgresql")
async def test_a_transaction_without_statements_leaves_nothing_on_its_connection(open_store, store):
    node = await open_store()
    await node.renewals.write(lambda connection: None)
    await node.renewals.read(lambda connection: connection.exec_driver_sql("CREATE TABLE written (id int)"))
    assert sql(store, "SELECT * FROM written") == []


@only(*SERVERS)
async def test_a_mistake_is_not_tried_again(open_store):
    node, attempts = await open_store(), itertools.count()

    def mistake(connection):
        next(attempts)
        connection.exec_driver_sql("SELECT no_such_column FROM yada_runs")

    with pytest.raises(Exception, match="no_such_column"):
        await node.write(mistake)
    assert next(attempts) == 1


@only(*SERVERS)
@pytest.mark.parametrize("conversations", [1, 2])
async def test_a_step_costs_no_more_round_trips_than_it_needs(relay, open_store, store, never_late, conversations):
    node, requests = await open_store(relay.url, lease_seconds=600), []
    ids = [(await submit(node, offer=WORKER)).head.id for _ in range(conversations)]
    relay.on_request = lambda link, data: requests.append((link, data)) or data
    counts = []
    for _ in range(4):  # the first prepares its statements
        requests.clear()
        await asyncio.gather(*(node.commit(id, say("Begin, lock, head, journal, commit")) for id in ids))
        committing = next(link for link, data in requests if b"Begin, lock" in data)
        counts.append(sum(link is committing for link, _ in requests))
    assert counts[1:] == [conversations if store.startswith("postgresql") else 4 + conversations] * 3


@only("postgresql")
async def test_notifications_wake_other_nodes_without_polling(start, store, monkeypatch):
    monkeypatch.setattr(worker, "SWEEP_SECONDS", 3600)
    monkeypatch.setattr(watch, "POLL_SECONDS", 3600)
    api, _ = await start(["Hi."], worker=False), await start(["Hi."])
    listeners = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND query = 'LISTEN yada'"
    first = set()
    for _ in range(2):  # the second time, on new connections
        await eventually(lambda: len(set(sql(store, f"{listeners} AND state = 'idle'")) - first) == 2)  # noqa: B023
        assert (await asyncio.wait_for(api.for_user(ANN).run("Hello"), 60)).output == "Hi."
        first = set(sql(store, listeners))
        sql(store, listeners.replace("pid", "pg_terminate_backend(pid)"))


@only("pgbouncer", "postgresql")
@pytest.mark.parametrize("word", [b"LISTEN", b"PREPARE"])
async def test_nothing_is_left_on_a_session_of_a_pooler(relay, start, request, word):
    """One that is found out, or one that the URL announces."""
    relay.on_request = once(word, lambda link: None)
    url = relay.url + ("?pgbouncer=true" if request.node.callspec.params["store"] == "postgresql" else "")
    api, _ = await start(["Hi."], worker=False, store=url), await start(["Hi."], store=url)
    assert (await api.for_user(ANN).run("Hello")).output == "Hi."
    assert not relay.on_request.happened


@only(*SERVERS)
async def test_the_pool_is_bounded(relay, start):
    me = (await start(["Hi."], store=relay.url)).for_user(ANN)
    runs = await asyncio.gather(*(me.run("Hello") for _ in range(100)))
    await asyncio.gather(*(me.feedback(run.id, "up") for run in runs[:20]))
    assert len(relay.links) <= 8
