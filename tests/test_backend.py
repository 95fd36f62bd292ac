"""The receipts helper, in an application's own transactions."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from threading import Barrier

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from yada import Applied
from yada.backend import Closed, Receipts

DRIVERS = {"sqlite": "sqlite", "postgresql": "postgresql+psycopg"}
metadata = sa.MetaData()
receipts = Receipts(metadata)


@pytest.fixture
def engine(any_store):
    url = sa.make_url(any_store)
    engine = sa.create_engine(url.set(drivername=DRIVERS.get(url.get_backend_name(), "mysql+pymysql")))
    metadata.create_all(engine)
    yield engine
    engine.dispose()


def apply(engine, key, result="done"):
    with Session(engine) as db, db.begin():
        db.execute(receipts.table.select())  # as an application reads first, which fixes MySQL's snapshot
        try:
            if earlier := receipts.claim(db, key):
                return earlier
        except Closed:
            return "closed"
        receipts.record(db, key, result)
        return "new"


def look_up(engine, key):
    with engine.connect() as db:
        return receipts.answer(db, key)


def test_a_key_applies_once_and_a_lookup_closes_an_unused_one(engine):
    assert apply(engine, '"op_1"', {"sum": Decimal("1.50")}) == "new"
    assert apply(engine, "op_1") == Applied({"sum": "1.50"})
    assert look_up(engine, "op_1") == {"status": "applied", "result": {"sum": "1.50"}}
    assert [apply(engine, key) for key in ("OP_1", "x" * 5000, None, None, "", "")] == ["new"] * 6

    with engine.connect() as db:
        receipts.claim(db, "op_2")
        db.rollback()
        with pytest.raises(ValueError, match="not claimed"):
            receipts.record(db, "op_2", None)
    assert look_up(engine, "op_2") == look_up(engine, "op_2") == {"status": "not_applied"}
    assert apply(engine, "op_2") == "closed"


def test_a_refusal_that_was_not_rolled_back_is_never_called_applied(engine):
    with engine.begin() as db:
        receipts.claim(db, "op_1")
    with pytest.raises(ValueError, match="claimed but not recorded"):
        look_up(engine, "op_1")
    assert apply(engine, "op_1") == "closed"


def test_two_writes_and_a_lookup_that_race_agree(engine):
    together = Barrier(3)

    def race(act, key):
        together.wait()
        return act(engine, key)

    with ThreadPoolExecutor(3) as pool:
        for key in map(str, range(15)):
            receipt, *writes = pool.map(race, (look_up, apply, apply), [key] * 3)
            expected = {"applied": {"new", Applied("done")}, "not_applied": {"closed"}}
            assert set(writes) == expected[receipt["status"]]


@pytest.mark.parametrize("any_store", ["postgresql"], indirect=True)
async def test_an_async_session(engine):
    async_engine = create_async_engine(engine.url)
    async with AsyncSession(async_engine) as db:
        assert await db.run_sync(receipts.claim, "op_1") is None
        await db.run_sync(receipts.record, "op_1", 7)
        await db.commit()
        assert await db.run_sync(receipts.answer, "op_1") == {"status": "applied", "result": 7}
    await async_engine.dispose()


def test_it_loads_without_the_rest():
    probe = "import sys, yada.backend; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True).stdout.split()
    assert "yada.backend" in loaded
    assert not {"yada.engine", "yada.store", "yada.tools", "fastapi", "httpx2", "alembic"} & set(loaded)
