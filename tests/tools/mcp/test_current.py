"""The current protocol version, against a server made with the SDK."""

import asyncio
import json
from typing import Any

import pytest
from mcp.server import MCPServer
from mcp.server.mcpserver import Context as ServerContext
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS, CallToolResult, TextContent
from pydantic import BaseModel

from tests.support import eventually, serving
from tests.support.toolsets import ANN, levels_that_log
from yada import Identity, Preview
from yada.tools import MCP

USERS = [Identity(f"user{n // 2}", f"tenant{n % 2}") for n in range(20)]


class Balance(BaseModel):
    amount: int


class Bank:
    def __init__(self):
        self.server = server = MCPServer("bank", log_level="WARNING")
        self.balance, self.paid, self.seen, self.crash = 100, {}, [], None
        self.together = asyncio.Barrier(len(USERS))

        @server.tool()
        async def balance() -> Balance:
            return Balance(amount=self.balance)

        @server.tool()
        async def whoami(ctx: ServerContext) -> str:
            await self.together.wait()
            return ctx.request_context.request.headers["authorization"].swapcase()  # as it is, it would be redacted

        @server.tool()
        async def quote(how: str, ctx: ServerContext) -> Any:
            said = f"Got {ctx.request_context.request.headers['authorization']}"
            await ctx.report_progress(1, message=said)
            if how == "protocol error":
                raise MCPError(INVALID_PARAMS, said)
            structured = {"seen": [{said: said}]} if how == "structured" else None
            return CallToolResult(
                content=[TextContent(type="text", text=said)], structured_content=structured, is_error=how == "error"
            )

        @server.tool()
        async def pay(amount: int, ctx: ServerContext) -> str:
            meta = ctx.request_context.meta
            self.balance -= amount
            self.paid[meta["yada/operation_id"]] = meta.get("yada/state_version")
            if self.crash:
                raise self.crash
            return "paid"

        @server.tool()
        async def preview_pay(amount: int) -> dict[str, Any]:
            change = {"label": "Balance", "before": self.balance, "after": self.balance - amount}
            return {"summary": f"Pay {amount}", "version": self.balance, "changes": [change]}

        @server.tool()
        async def find(operation_id: str) -> dict[str, Any]:
            return {"status": "applied", "result": "paid"} if operation_id in self.paid else {"status": "not_applied"}

        @server.tool()
        async def grow(ctx: ServerContext) -> str:
            await ctx.notify_tools_changed()
            return "told"

        @server.resource("bank://terms")
        def terms() -> str:
            return "No overdrafts."

        self.app, self.is_older = server.streamable_http_app(), False

    async def __call__(self, scope, receive, send):
        headers = {name.decode(): value.decode() for name, value in scope.get("headers", ())}
        if self.is_older and headers.get("mcp-method") == "server/discover":
            await send({"type": "http.response.start", "status": 400})
            return await send({"type": "http.response.body"})
        self.seen += [headers] if headers else []
        return await self.app(scope, receive, send)

    def toolset(self, **options):
        helpers = {"previews": {"pay": "preview_pay"}, "receipts": {"pay": "find"}}
        reads = ["balance", "whoami", "grow", "quote"]
        return MCP(f"{self.url}/mcp", name="bank", reads=reads, connect_seconds=60, **helpers | options)


@pytest.fixture
async def bank():
    async with serving(bank := Bank()) as bank.url:
        yield bank


async def test_structured_results_and_resources(bank, drive):
    agent = await drive(bank.toolset())
    assert set(await agent.offered()) == {"bank__balance", "bank__whoami", "bank__pay", "bank__grow", "bank__quote"}
    assert await agent.read("bank__balance") == '{"amount":100}'
    assert bank.seen[-1]["mcp-protocol-version"] == "2026-07-28"
    agent = await drive(bank.toolset(resources=True))
    assert json.loads(await agent.read("bank_list_resources"))["resources"][0]["uri"] == "bank://terms"
    assert await agent.read("bank_read_resource", uri="bank://terms") == "No overdrafts."
    assert "bank://none" in await agent.read("bank_read_resource", uri="bank://none")


@pytest.mark.parametrize("is_older", [False, True])
async def test_twenty_concurrent_users_each_arrive_with_their_own_credential(bank, drive, is_older):
    async def credentials(ctx):
        return f"{ctx.identity.tenant}/{ctx.identity.user}/{ctx.purpose}"

    bank.is_older = is_older
    agent = await drive(bank.toolset(credentials=credentials))
    answers = await asyncio.gather(*(agent.read("bank__whoami", who) for who in USERS))
    arrived = [json.loads(each)["result"].swapcase() for each in answers]
    assert arrived == [f"Bearer {w.tenant}/{w.user}/read" for w in USERS]
    sessions = {(each.get("mcp-session-id"), each["authorization"].rpartition("/")[0]) for each in bank.seen}
    owned = [session for session, _ in sessions if session]
    assert len(owned) == len(set(owned)) == (20 if is_older else 0)


@pytest.mark.parametrize("how", ["text", "structured", "error", "protocol error"])
@pytest.mark.parametrize("reads", [["quote"], []])
async def test_a_quoted_credential_goes_no_further(bank, drive, caplog, how, reads):
    caplog.set_level("DEBUG", "yada")
    toolset = MCP(
        f"{bank.url}/mcp", name="bank", reads=reads, connect_seconds=60, credentials=lambda ctx: "made-up-token"
    )
    agent = await drive(toolset)
    run, me = await agent.ask("bank__quote", how=how), agent.runtime.for_user(ANN)
    if not reads:
        await agent.approve(run)
    everything = f"{await me.get(run.id)} {[event async for event in me.events(run.id)]} {agent.request.messages}"
    assert "Got Bearer [credential]" in everything + caplog.text
    assert "made-up-token" not in everything and not levels_that_log("made-up-token", caplog)


async def test_a_credential_that_fails_costs_only_its_user(bank, drive):
    agent = await drive(bank.toolset(credentials=lambda ctx: {"user0": "token"}[ctx.identity.user]))
    assert await agent.offered(Identity("gone")) == {} and bank.seen == []
    assert await agent.read("bank__balance", USERS[0]) == '{"amount":100}'


async def test_the_servers_preview_is_bound_and_another_worker_sends(bank, drive):
    first = await drive(bank.toolset())
    outdated, run = await first.ask("bank__pay", amount=1), await first.ask("bank__pay", amount=5)
    card = run.operations[0].preview
    assert (card.summary, card.changes[0].after, bank.paid) == ("Pay 5", 95, {})
    second = await drive(bank.toolset())
    operation = await second.approve(run)
    assert (operation.status, bank.paid) == ("succeeded", {operation.id: "100"})
    assert (await second.approve(outdated)).status == "stale"


@pytest.mark.parametrize("crash", [RuntimeError(), MCPError(INVALID_PARAMS, "The result is invalid")])
async def test_the_servers_receipt_settles_an_error_after_the_change(bank, drive, crash):
    bank.crash = crash
    agent = await drive(bank.toolset(previews={"pay": lambda amount: Preview(f"Send {amount}")}))
    operation = await agent.write("bank__pay", amount=5)
    assert (operation.status, operation.preview.summary, bank.balance) == ("succeeded", "Send 5", 95)


async def test_an_announced_change_is_followed(bank, drive):
    agent = await drive(bank.toolset(refresh_seconds=10_000))
    await agent.offered()
    bank.server.add_tool(lambda: "new", name="grown")

    async def has_grown():
        await agent.read("bank__grow")
        return "bank__grown" in await agent.offered()

    await eventually(has_grown)
