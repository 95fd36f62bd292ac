"""A small application for testing clients in other languages. The user's text picks what the model does."""

import asyncio
import os
import shutil
from collections import Counter

from tests.support import missing
from yada import Agent, Change, Context, Identity, Preview, Runtime, read, write
from yada.core.messages import Reply
from yada.providers.base import ProviderError
from yada.service import create_app
from yada.testing import Fake, call

STORY = "Once upon a time 🌧 there was\na «shop»."


class Model(Fake):
    def __init__(self):
        super().__init__([])
        self.attempts, self.go_on = Counter(), asyncio.Event()

    async def reply(self, request, on_text):
        asked = [each.text for each in request.messages if each.role == "user"]
        self.attempts[asked[-1]] += 1
        is_first = self.attempts[asked[-1]] == 1
        match asked[-1].split(), request.round:
            case ["refund", *orders], 0:
                return Reply("", [call("refund", order=int(order)) for order in orders])
            case ["twice", *orders], 0 | 1:
                return Reply("", [call("refund", order=int(orders[request.round]))])
            case ["stock" | "hang" as name], 0:
                return Reply("", [call(name)])
            case ["fail"], _ if is_first:
                raise ProviderError("bad_request", "a secret cause")
            case ["stumble"], 0:
                return Reply("Checking.", [call("stock")])
            case ["stumble"], 1 if self.attempts["stumble"] == 2:
                on_text("A false start")
                await asyncio.sleep(0.01)  # lets the draft be saved
                raise ProviderError("broken_stream", "cut off", retry_seconds=0)
            case ["story"], _:
                on_text(STORY[:18])
                await self.go_on.wait()
                on_text(STORY[18:])
                return Reply(STORY)
            case ["history"], _:
                return Reply("|".join(each.text for each in request.messages))
        return Reply("Done.")


class Shop:
    def __init__(self, store):
        self.model, self.refunded, self.pages, self.version = Model(), [], [], 1

        @read
        async def stock(ctx: Context) -> str:
            """Count the stock."""
            self.pages.append(ctx.page)
            ctx.progress("Counting")
            ctx.display({"left": 3})
            return "a raw result"

        @read
        async def hang() -> None:
            """Never finish."""
            await asyncio.Event().wait()

        @write
        async def refund(order: int) -> str:
            """Refund an order."""
            self.refunded.append(order)
            if order == 13:
                raise ConnectionError("no reply")
            return "a raw result"

        @refund.preview
        async def preview(order: int) -> Preview:
            changes = [Change("Status", "paid", "refunded")]
            return Preview(f"Refund order {order}", str(self.version), changes, ["Emails the buyer"], True)

        def authenticate(request):
            user = request.headers.get("authorization", "").removeprefix("Bearer ")
            return Identity(user=user) if user in ("ann", "bob") else None

        self.runtime = Runtime(Agent(self.model, tools=[stock, hang, refund]), store=store)
        self.app = create_app(self.runtime, authenticate=authenticate)
        self.ann = self.runtime.for_user(Identity(user="ann"))

        @self.app.post("/shop/go-on")
        async def go_on() -> None:
            self.model.go_on.set()

        @self.app.post("/shop/change")
        async def change() -> None:
            self.version += 1

        @self.app.post("/shop/expire/{id}")
        async def expire(id: str) -> None:
            """A short `approval_seconds` could run out before the client has seen the proposal."""

            def backdate(tx):
                tx.update_operation(tx.operations[id], expires_at=tx.operations[id].created_at)
                tx.head.due_at = tx.now

            await self.runtime.node().store.commit((await self.ann.operation(id)).conversation_id, backdate)

    async def runs(self):
        """The status of each of Ann's runs, oldest first."""
        listed = reversed((await self.ann.conversations()).conversations)
        return [turn.run.status for each in listed for turn in (await self.ann.conversation(each.id)).turns]


async def run_program(program, *arguments, cwd):
    """Its output, once it has succeeded."""
    if not shutil.which(program):
        missing(program)
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    environment = {**os.environ, "DART_SUPPRESS_ANALYTICS": "true"}
    process = await asyncio.create_subprocess_exec(program, *arguments, cwd=cwd, env=environment, **pipes)
    try:
        output = (await asyncio.wait_for(process.communicate(), 120))[0].decode()
    finally:
        if process.returncode is None:
            process.kill()
    assert process.returncode == 0, output
    return output
