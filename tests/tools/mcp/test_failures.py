"""Older protocol versions, and servers that are down, slow, endless or restarted."""

import asyncio
import json
import logging
import os
import shlex
import sys
from contextlib import AsyncExitStack

import pytest

from tests.support import eventually, free_port, serving
from tests.support.clocks import ask_once_for_receipts, skip_ahead
from tests.support.toolsets import ANN, levels_that_log
from tests.tools.mcp.servers import plain
from yada import Context, Identity, Limits, read
from yada.core.errors import ConfigError
from yada.tools import MCP, discovery
from yada.tools.mcp import server as mcp_server
from yada.tools.mcp import transports


@pytest.fixture
async def remote():
    async with serving(server := plain.Plain()) as server.url:
        yield server


@pytest.fixture
def child(tmp_path):
    class Child:
        log = tmp_path / "calls"

        def toolset(self, **options):
            command = [sys.executable, "-S", plain.__file__, str(self.log)]
            return MCP(command=command, name="p", connect_seconds=60, **options)

        def calls(self):
            return [line.split() for line in self.log.read_text().splitlines()] if self.log.exists() else []

    return Child()


def is_running(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


@read
async def local() -> str:
    """A tool of the application's own."""
    return "here"


@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
async def test_older_versions_and_paged_lists(remote, drive, version):
    remote.version = version
    agent = await drive(MCP(remote.url, name="p", reads=["echo"]))
    assert set(await agent.offered()) == {f"p__{name}" for name in plain.NAMES}
    assert await agent.read("p__echo", text="hi") == "hi"
    assert "Invalid arguments" in await agent.read("p__echo", text=1)
    assert remote.listings == 1


async def test_hints_are_trusted_only_by_choice(remote, drive):
    assert (await (await drive(MCP(remote.url, name="p"))).ask("p__echo")).status == "waiting"
    agent = await drive(MCP(remote.url, name="p", trust_hints=True))
    assert (await agent.ask("p__pay")).status == "waiting" and remote.calls == []
    assert await agent.read("p__echo") == "done"


async def test_include_visible_and_authorize(remote, drive):
    options = {"visible": lambda who: who.user == "ann", "authorize": lambda tool, text: (tool, text) == ("echo", "ok")}
    agent = await drive(MCP(remote.url, name="p", include=["ec*"], reads=["*"], **options))
    assert list(await agent.offered()) == ["p__echo"] and await agent.offered(Identity("bo")) == {}
    assert "not allowed" in await agent.read("p__echo", text="no")
    assert await agent.read("p__echo", text="ok") == "ok" and len(remote.calls) == 1


async def test_names_are_legal_distinct_and_stable(remote, drive):
    originals = ["a.b", "a_b", "a/b", "x" * 70 + "1", "x" * 70 + "2"]
    remote.tools = [*map(plain.tool, originals), plain.tool("unusable", a={"$ref": "#/missing"})]
    agent = await drive(MCP(remote.url, name="p", reads=["*"]), MCP(remote.url, name="q"), MCP(remote.url))
    names = list(await agent.offered())
    assert len(names) == 15
    for name in names[:5]:
        await agent.read(name)
    assert sorted(each["name"] for each in remote.calls) == sorted(originals)
    remote.tools.reverse()
    again = await drive(MCP(remote.url), MCP(remote.url, name="q"), MCP(remote.url, name="p"))
    assert set(await again.offered()) == set(names)


async def test_a_tool_that_changed_after_its_proposal_is_stale(remote, drive):
    agent = await drive(MCP(remote.url, name="p"))
    run = await agent.ask("p__pay", text="5")
    remote.tools[1] = plain.tool("pay", text={"type": "string"}, currency={"default": "EUR"})
    assert (await agent.approve(run)).status == "stale" and remote.calls == []
    assert (await agent.write("p__pay", text="5")).status == "succeeded"


async def test_an_unannounced_change_is_found_by_age(remote, drive):
    agent = await drive(MCP(remote.url, name="p", refresh_seconds=0.01))
    await agent.offered()
    remote.tools = [plain.tool("new")]

    async def is_new():
        return list(await agent.offered()) == ["p__new"]

    await eventually(is_new)


async def test_a_url_or_a_command_line_is_enough(remote, drive, tmp_path):
    line = shlex.join([sys.executable, "-S", plain.__file__, str(tmp_path / "a log")])
    toolsets = MCP(remote.url), MCP(command=line, connect_seconds=60)
    agent = await drive(*toolsets)
    for toolset in toolsets:
        assert (await agent.write(f"{toolset.name}__pay")).status == "succeeded"
    assert len(remote.calls) == 1 and "pay" in (tmp_path / "a log").read_text()


async def test_a_restart_between_calls_costs_nothing(remote, drive):
    agent = await drive(MCP(remote.url, name="p", reads=["echo"]))
    await agent.read("p__echo")
    remote.sessions.clear()
    assert await agent.read("p__echo", text="again") == "again"
    run = await agent.ask("p__pay")
    remote.sessions.clear()
    operation = await agent.approve(run)
    assert operation.status == "succeeded"
    assert [each["name"] for each in remote.calls] == ["echo", "echo", "pay"]
    assert remote.calls[-1]["_meta"]["yada/operation_id"] == operation.id


@pytest.mark.parametrize(
    ("status", "outcome"),
    [(403, "failed"), (404, "failed"), *((status, "unresolved") for status in (400, 409, 500, 504))],
)
async def test_only_a_refusal_is_a_certain_failure(remote, drive, status, outcome):
    agent = await drive(MCP(remote.url, name="p"))
    remote.status["tools/call"] = status
    assert (await agent.write("p__pay")).status == outcome and len(remote.calls) == 1


async def test_an_error_result_is_uncertain_unless_the_write_is_atomic(remote, drive):
    assert (await (await drive(MCP(remote.url, name="p"))).write("p__fail")).status == "unresolved"
    operation = await (await drive(MCP(remote.url, name="q", atomic=["fail"]))).write("q__fail", text="No funds")
    assert (operation.status, operation.message) == ("failed", "No funds")


@pytest.mark.parametrize("misdeed", ["die", "flood"])
async def test_a_write_without_an_answer_is_uncertain_and_sent_once(remote, child, drive, misdeed):
    agent = await drive(MCP(remote.url, name="r", reads=["echo"]), child.toolset(reads=["echo"]))
    for name in "rp":
        assert (await agent.write(f"{name}__{misdeed}")).status == "unresolved"
        assert await agent.read(f"{name}__echo", text="back") == "back"
    assert [each["name"] for each in remote.calls] == [name for _, name in child.calls()] == [misdeed, "echo"]
    await eventually(lambda: not is_running(child.calls()[0][0]))


async def test_a_slow_call_costs_a_tool_error(remote, drive):
    agent = await drive(MCP(remote.url, name="p", reads=["*"]), local, limits=Limits(tool_seconds=20))
    reading = asyncio.create_task(agent.read("p__hang"))
    await eventually(lambda: remote.calls)
    skip_ahead(20)
    assert await reading == "The tool timed out."
    assert await agent.read("local") == "here"


async def test_a_child_that_hangs_is_replaced(child, monkeypatch):
    monkeypatch.setattr(transports, "EXIT_SECONDS", 0.1)
    toolset, ctx = child.toolset(reads=["*"]), Context(identity=ANN)
    tools = {tool.name: tool for tool in await toolset.tools(ctx)}
    hanging = asyncio.create_task(tools["p__hang"].call(ctx, {}))
    [[pid, _]] = await eventually(child.calls)
    hanging.cancel()
    await asyncio.wait([hanging])
    toolset._server._health.wait_seconds = 0.2
    assert await toolset.tools(ctx)
    await eventually(lambda: not is_running(pid))
    assert await tools["p__echo"].call(ctx, {"text": "back"}) == "back"
    monkeypatch.setattr(transports, "EXIT_SECONDS", 60)  # a healthy child leaves when it is asked to
    await toolset.close()
    assert not is_running(child.calls()[-1][0])


async def test_a_server_that_is_down_costs_only_its_tools_until_it_is_back(drive, monkeypatch):
    monkeypatch.setattr(discovery, "RETRY_SECONDS", 0)
    port = free_port()
    agent = await drive(MCP(f"http://127.0.0.1:{port}", name="p", reads=["echo"]), local)
    assert list(await agent.offered()) == ["local"]

    async def is_back():
        return "p__echo" in await agent.offered()

    async with serving(plain.Plain(), port):
        await eventually(is_back)
        run = await agent.ask("p__pay")
    assert (await agent.approve(run)).status == "stale"
    assert await agent.read("p__echo") == "The server cannot be reached, so nothing was done."


async def test_runs_do_not_wait_for_a_server_known_to_be_stuck(remote):
    remote.is_stuck, toolset = True, MCP(remote.url, connect_seconds=0.1)
    assert await toolset.tools(Context(identity=ANN)) == []
    toolset._server._health.wait_seconds = 10_000  # waiting for this attempt would outlast the test
    assert await toolset.tools(Context(identity=Identity("bo"))) == []
    await toolset.close()


async def test_an_endless_list_is_given_up(remote, drive, caplog, monkeypatch):
    monkeypatch.setattr(mcp_server, "MAX_PAGES", 10)
    remote.pages_never_end = True
    assert list(await (await drive(MCP(remote.url), local)).offered()) == ["local"]
    assert "longer than 10 pages" in caplog.text


async def test_idle_sessions_are_closed(remote, monkeypatch):
    monkeypatch.setattr(mcp_server, "MAX_IDLE_USERS", 2)
    async with AsyncExitStack() as stack:
        stack.push_async_callback((toolset := MCP(remote.url)).close)
        for user in "abcde":
            assert await toolset.tools(Context(identity=Identity(user)))
        await eventually(lambda: len(remote.sessions) == 2)
    assert not remote.sessions


async def test_one_child_serves_every_owner_and_outlasts_idleness(child, drive, monkeypatch):
    monkeypatch.setattr(mcp_server, "IDLE_SECONDS", 0)
    agent = await drive(child.toolset(reads=["echo"]))
    proposed = await agent.ask("p__pay")
    for who in (ANN, Identity("ann", "globex"), Identity("bo", "acme")):
        await agent.read("p__echo", who)
    assert (await agent.approve(proposed)).status == "succeeded"
    assert len(child.calls()) == 4 and len({pid for pid, _ in child.calls()}) == 1


async def test_a_child_for_each_tenant_keeps_them_apart(drive, tmp_path):
    def notes_of(tenant):
        command = [sys.executable, "-S", plain.__file__, str(tmp_path / tenant)]
        return MCP(
            command=command, name=tenant, reads=["echo"], visible=lambda who: who.tenant == tenant, connect_seconds=60
        )

    agent, rival = await drive(*map(notes_of, ["acme", "globex"])), Identity("ann", "globex")
    assert {name.partition("__")[0] for name in await agent.offered(rival)} == {"globex"}
    for tool in ("acme__echo", "acme__pay"):
        assert "Unknown tool" in await agent.read(tool, rival)
    assert (await agent.write("acme__pay")).status == "succeeded"
    await agent.read("globex__echo", rival)
    (ours, paid), (theirs, echoed) = ((tmp_path / tenant).read_text().split() for tenant in ("acme", "globex"))
    assert (paid, echoed) == ("pay", "echo") and ours != theirs


@pytest.mark.parametrize("method", ["initialize", "tools/list", "tools/call"])
@pytest.mark.parametrize("answer", ["error", "result"])
async def test_a_protocol_errors_words_are_logged_only_at_debug(remote, drive, caplog, method, answer):
    caplog.set_level(logging.DEBUG, "yada")
    usual, words = remote.answer, "Kim's pay"
    bad = {"error": {"code": -32603, "message": words}, "result": {"content": words, "tools": words}}[answer]
    remote.answer = lambda m: {"jsonrpc": "2.0", "id": m["id"], answer: bad} if m["method"] == method else usual(m)
    agent = await drive(MCP(remote.url, name="p"))
    if await agent.offered():
        assert (await agent.write("p__pay")).status == "unresolved"
    assert levels_that_log(words, caplog) == {"DEBUG"}


async def test_a_tools_error_is_logged_only_at_debug(remote, drive, caplog, monkeypatch):
    caplog.set_level(logging.DEBUG, "yada")
    ask_once_for_receipts(monkeypatch)
    usual, failure = remote.answer, {"result": {"content": [{"type": "text", "text": "Kim's pay"}], "isError": True}}
    remote.answer = lambda message: usual(message) | (failure if message["method"] == "tools/call" else {})
    agent = await drive(MCP(remote.url, name="p", receipts={"pay": "echo"}))
    assert (await agent.write("p__pay")).status == "unresolved"
    await eventually(lambda: "echo gave no receipt" in caplog.text)
    assert levels_that_log("Kim's pay", caplog) == {"DEBUG"}
    assert "ERROR" in levels_that_log("pay reported an error", caplog)


async def test_a_child_gets_only_its_environment_and_announces_changes(child, drive, monkeypatch):
    monkeypatch.setenv("API_KEY", "private")
    agent = await drive(child.toolset(env={"GIVEN": "1", "LC_ALL": "C.UTF-8"}, reads=["*"]))
    assert json.loads(await agent.read("p__environment")).keys() == {"GIVEN", "LC_ALL", "PATH"}
    await agent.read("p__grow")
    assert "p__grown" in await agent.offered()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": None}, "either url"),
        ({"command": ["node"]}, "either url"),
        ({"url": "localhost:8000"}, "must start with http"),
        ({"url": None, "command": "npx 'server"}, "unclosed quote"),
        ({"url": None, "command": ["no-such-program"]}, "was not found"),
        ({"url": None, "command": [sys.executable], "credentials": print}, "either url"),
        ({"reads": "get_*"}, "must be a list"),
        ({"trust_hints": "false"}, "true or false"),
        ({"name": "a__b"}, "name must be"),
        ({"previews": {"pay": "pay"}}, "would then run unapproved"),
        ({"receipts": {"pay": "find"}, "reads": ["*"]}, "also matches reads"),
    ],
)
def test_mistakes_in_the_set_up(options, message):
    with pytest.raises(ConfigError, match=message):
        MCP(**{"url": "http://127.0.0.1:1/mcp"} | options)
