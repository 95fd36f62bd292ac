"""An agent on an MCP server, with a scripted model. Run it with `python examples/mcp/main.py`."""

import asyncio
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from yada import Agent, Identity, Runtime
from yada.testing import Fake, call
from yada.tools import MCP

stock = MCP(
    command=[sys.executable, "server.py"],
    cwd=Path(__file__).parent,
    name="stock",
    reads=["count"],
    previews={"reserve": "preview_reserve"},
    receipts={"reserve": "receipt"},
    connect_seconds=60,
)


def script(request):
    turns = [call("stock__reserve", item="lamp", quantity=2), call("stock__count", item="lamp")]
    return turns[request.round] if request.round < len(turns) else request.messages[-1].text


async def main(folder):
    async with Runtime(Agent(Fake(script), tools=[stock]), store=f"sqlite:///{folder}/yada.db") as runtime:
        me = runtime.for_user(Identity("ann"))
        run = await me.run("Reserve two lamps")
        [operation] = run.operations
        print("Approving:", operation.preview.summary)
        await me.approve(operation.id, digest=operation.digest)
        print((await me.wait(run.id)).output)


with TemporaryDirectory() as folder:
    asyncio.run(main(folder))
