from contextlib import AsyncExitStack, ExitStack
from functools import cache

import pytest
from hypothesis.internal.conjecture import providers

from tests.support import databases
from tests.support.clocks import StoreClock
from tests.support.ledger import Ledger
from yada import Agent, Runtime
from yada.providers import Provider
from yada.testing import Fake

SERVERS = {"postgresql": databases.PostgreSQL, "mysql": databases.MySQL, "mariadb": databases.MariaDB}

# Hypothesis draws on the constants of the modules imported so far, so a seed's examples would depend on earlier tests.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(scope="session")
def database_server():
    """`database_server("postgresql")` starts that server on first use."""
    with ExitStack() as stack:
        yield cache(lambda kind: stack.enter_context(SERVERS[kind]()))


@pytest.fixture
def store(tmp_path):
    """The URL of a new store."""
    return f"sqlite:///{tmp_path}/yada.db"


@pytest.fixture(params=["sqlite", *SERVERS])
def any_store(request, tmp_path, database_server):
    """The URL of a new database, of each kind in turn."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/yada.db"
    return database_server(request.param).new_database()


@pytest.fixture
async def start(store):
    """`await start(script or provider, tools)` gives a started Runtime. Those of one test share a store."""
    async with AsyncExitStack() as stack:

        async def start(model, tools=(), *, limits=None, instructions="", **options):
            model = model if isinstance(model, Provider) else Fake(model)
            agent = Agent(model, instructions=instructions, tools=tools, limits=limits)
            return await stack.enter_async_context(Runtime(agent, **{"store": store, **options}))

        yield start


@pytest.fixture(scope="module")
def browser():
    """Per module, since Playwright's blocking API keeps an event loop running that async tests cannot share."""
    from tests.support.browser import chromium

    with chromium() as browser:
        yield browser


@pytest.fixture
def store_clock(monkeypatch):
    return StoreClock(monkeypatch)


@pytest.fixture
def ledger():
    return Ledger()
