import sqlite3
import subprocess
from contextlib import closing

import pytest
import sqlalchemy as sa

from tests.support import eventually
from tests.support.shop import ANN, BOB, ZOE, Shop, approved, script
from yada import Identity, Runtime
from yada.core.entries import Summarised
from yada.runtime import erasure, submissions
from yada.store import edits, oversight
from yada.store.schema import conversations
from yada.testing import Fake

MARKER = "xyzzy"


async def tables_with(runtime, marker):
    """Searches the tables that the database has, not those that the code knows of."""

    def search(connection):
        names = sa.inspect(connection).get_table_names()
        return {
            name for name in names if marker in str([*map(tuple, connection.exec_driver_sql(f"SELECT * FROM {name}"))])
        }

    return await runtime.node().store.read(search)


async def age(runtime, run, days):
    older = conversations.update().where(conversations.c.id == run.conversation_id)
    older = older.values(updated_at=conversations.c.updated_at - days * 86_400)
    await runtime.node().store.write(lambda connection: connection.execute(older))


async def test_erasing_a_user_leaves_no_content_in_any_table(start, any_store, monkeypatch):
    monkeypatch.setattr(erasure, "IDS_PER_READ", 3)
    monkeypatch.setattr(erasure, "CONVERSATIONS_PER_BATCH", 2)
    runtime = await start(Fake(script, word_seconds=0.001), Shop().tools, store=any_store)
    me, operator = runtime.for_user(Identity("ann", "acme", [MARKER], {"name": MARKER})), runtime.operator
    done = await approved(me, MARKER, page={"title": MARKER}, idempotency_key=MARKER)
    await me.run(f"look {MARKER}")
    await me.run(MARKER)
    run = await me.run(f"refund {MARKER}-2")
    await runtime.node().store.commit(run.conversation_id, lambda tx: tx.append(Summarised(MARKER, 1)))
    await me.deny(run.operations[0].id, reason=MARKER)
    await me.wait(run.id)
    others = [(who, await approved(runtime.for_user(who), "kept")) for who in (BOB, Identity("ann", "zenith"))]
    before = await operator.outcomes("tenant")
    tables = {f"yada_{name}" for name in ("conversations", "journal", "deltas", "runs", "operations")}
    assert await tables_with(runtime, MARKER) == tables

    assert await operator.erase(tenant="acme", user="ann") == erasure.Erasure(erased=4)

    assert await tables_with(runtime, MARKER) == set()
    assert await operator.outcomes("tenant") == before
    record = await operator.audit_record(done.operations[0].id)
    assert (record.erased, record.status, record.decided_by, record.preview) == (True, "succeeded", "ann", None)
    assert record.digest == done.operations[0].digest
    assert (await operator.timeline(done.id)).run.erased
    for who, run in others:
        assert (await runtime.for_user(who).get(run.id)).operations[0].arguments == {"order": "kept"}


def files_with(text, folder):
    """By another process, since closing a file here would drop SQLite's locks on it."""
    return subprocess.run(["grep", "-rl", text, folder], capture_output=True, check=False).stdout.split()


@pytest.mark.parametrize("by", ["operator", "user"])
async def test_sqlites_files_are_private_and_keep_no_erased_text(start, tmp_path, by):
    (folder := tmp_path / "data").mkdir()
    runtime = await start(script, store=f"sqlite:///{folder}/yada.db")
    # A background read that is under way would put the purge off, which is the next test's subject.
    reads, commits = runtime.node().store._reads, runtime.node().store._commits
    reads._threads, earlier = commits._threads, reads._threads
    earlier.shutdown()
    run = await runtime.for_user(ANN).run(f"{MARKER} " * 2000)
    assert {file.stat().st_mode & 0o777 for file in folder.iterdir()} == {0o600}
    assert files_with(MARKER, folder)
    if by == "operator":
        await runtime.operator.erase(tenant="acme")
    else:
        await runtime.for_user(ANN).delete_conversation(run.conversation_id)
    assert not files_with(MARKER, folder)


async def test_text_that_a_reader_kept_in_sqlites_log_goes_once_it_has_finished(start, tmp_path, monkeypatch):
    monkeypatch.setattr("yada.store.store.PURGE_SECONDS", 0.2)
    (folder := tmp_path / "data").mkdir()
    runtime = await start(script, store=f"sqlite:///{folder}/yada.db")
    await runtime.for_user(ANN).run(MARKER)
    with closing(sqlite3.connect(folder / "yada.db")) as backup:
        backup.executescript("BEGIN; SELECT * FROM yada_journal")
        async with Runtime([], store=f"sqlite:///{folder}/yada.db") as command:
            assert (await command.operator.erase(tenant="acme")).erased == 1
        assert files_with(MARKER, folder)
    await eventually(lambda: not files_with(MARKER, folder))


async def test_live_and_unresolved_conversations_are_spared_and_named(start):
    shop = Shop()
    runtime = await start(script, shop.tools)
    waiting, lost = await runtime.for_user(ANN).run("refund 1"), await shop.lose(runtime.for_user(BOB), "2")
    for who in (ANN, ZOE):
        await runtime.for_user(who).run("hi")
    spared = {waiting.conversation_id: "live_run", lost.conversation_id: "unresolved_operation"}
    assert await runtime.operator.erase(tenant="acme") == erasure.Erasure(1, spared)
    assert (await runtime.operator.unresolved())[0].arguments == {"order": "2"}


async def test_retention_is_off_by_default_and_then_takes_only_what_is_old(start, any_store):
    runtime = await start(script, store=any_store)
    old, recent = [await runtime.for_user(ANN).run(text) for text in (MARKER, "recent")]
    await age(runtime, old, 31)
    await age(runtime, recent, 29)
    await (await start(script, store=any_store)).for_user(ANN).run("hi")
    assert await tables_with(runtime, MARKER)

    await start(script, store=any_store, retention_days=30)

    async def is_gone():
        return not await tables_with(runtime, MARKER)

    await eventually(is_gone)
    assert (await runtime.for_user(ANN).get(recent.id)).output == "Heard: recent"


async def test_a_conversation_used_after_it_was_listed_is_kept(start):
    runtime = await start(script)
    run = await runtime.for_user(ANN).run("hi")
    assert (
        await runtime.node().store.write(edits.erase_conversations, [run.conversation_id], *oversight.unused_for(3600))
        == {}
    )


async def test_a_thread_erased_during_a_submission_starts_afresh(start, monkeypatch):
    runtime = await start(script)
    me, find = runtime.for_user(ANN), submissions._find_or_start
    first = await me.run(MARKER, thread="help")

    async def find_then_erase(*args):
        found = await find(*args)
        await runtime.operator.erase(tenant="acme")
        return found

    monkeypatch.setattr(submissions, "_find_or_start", find_then_erase)
    second = await me.run("hi", thread="help")
    assert second.output == "Heard: hi" and second.conversation_id != first.conversation_id
    assert await tables_with(runtime, MARKER) == set()
