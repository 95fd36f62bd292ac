"""A small product with the service mounted in it, and a page under a strict Content-Security-Policy."""

import asyncio
import sys
import threading
from contextlib import asynccontextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Response
from fastapi.responses import HTMLResponse

from tests.support import missing
from yada import Agent, Applied, Change, Context, Identity, Preview, Refused, Runtime, Unknown, read, write
from yada.service import create_app
from yada.testing import Fake, call

CLIENT = Path(__file__).parents[2] / "clients" / "web"
STRICT = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "require-trusted-types-for 'script'; trusted-types lit-html"
)
PAGE = """<!doctype html><html lang="{lang}" dir="{dir}"><meta charset="utf-8"><title>Hiring</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<main><h1>Hiring</h1><a href="#top">Top</a>{body}</main>
<script src="/host.js"></script><script src="{service}/widget.js"></script></html>"""
# This runs before the element is defined, so every test also covers properties that were set early.
HOST_SCRIPT = """
window.seen = []; window.token = "ann"; window.chat = document.querySelector("yada-chat");
if (chat) chat.getToken = () => token;
for (const type of ["yada-operation", "yada-run", "yada-conversation", "yada-toggle"])
  document.addEventListener(type, (event) => seen.push([type, event.detail]));
"""
REPORT = """## Open roles

There are **three** people in `screening`. See the [handbook](https://example.com/handbook).

| Name | Role | Days |
|---|---|--:|
| Kim | Backend engineer | 4 |
| Lee | Designer | 11 |

1. Review Lee first
2. Then book a room

```sql
select name from applications where stage = 'screening';
```
"""
STORY = " ".join(f"word{number}" for number in range(60))


def node_module(path):
    found = CLIENT / "node_modules" / path
    return found if found.exists() else missing("`npm ci` in clients/web")


class Site:
    """The model answers by the first word of the message. "say TEXT" gives TEXT."""

    def __init__(self, store, *, word_seconds=0, origins=(), **options):
        self.stages = dict.fromkeys(["Kim", "Lee", "Max", "Noor"], "screening")
        self.moves, self.pages, self.asked = [], [], []
        self.users = {"ann": "ann", "bob": "bob"}
        self.files = {"host.js": HOST_SCRIPT}
        self.html, self.policy = "", STRICT
        self.may_finish, self.has_receipt = threading.Event(), threading.Event()
        self.model_is_down = False
        agent = Agent(Fake(self._reply, word_seconds=word_seconds), tools=self._tools())
        self.runtime = Runtime(agent, store=store, **options)

        @asynccontextmanager
        async def lifespan(app):
            self.loop = asyncio.get_running_loop()
            async with self.runtime:
                yield

        self.app = FastAPI(lifespan=lifespan)
        self.app.mount("/assistant", create_app(self.runtime, authenticate=self._authenticate, origins=origins))
        self.app.get("/")(lambda: HTMLResponse(self.html, headers={"content-security-policy": self.policy}))
        self.app.get("/{name}.js")(lambda name: Response(self.files[f"{name}.js"], media_type="text/javascript"))
        self.show("<yada-chat></yada-chat>")

    def show(self, body, *, lang="en", dir="ltr", service="/assistant"):
        self.html = PAGE.format(body=body, lang=lang, dir=dir, service=service)

    def as_ann(self, action):
        """What another device would do: `site.as_ann(lambda me: me.run("say hi"))`."""
        me = self.runtime.for_user(Identity(user="ann"))
        return asyncio.run_coroutine_threadsafe(action(me), self.loop).result()

    def _authenticate(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ") or request.cookies.get("session")
        user, _, tenant = self.users.get(token, "").partition("@")
        return Identity(user=user, tenant=tenant or "default") if user else None

    def _reply(self, request):
        text = next(each.text for each in reversed(request.messages) if each.role == "user")
        verb, _, rest = text.partition(" ")
        if self.model_is_down:
            raise RuntimeError("the model is down")
        if request.round:
            return REPORT if verb.lower() == "report" else "That is settled."
        self.asked.append(text)
        return {
            "story": STORY,
            "report": call("list_applications"),
            "slow": call("search"),
            "move": [call("move", name=name, stage="interview") for name in rest.split()],
            "refund": [call("refund", order=order, amount=950) for order in rest.split()],
            "pay": call("pay", to=rest, account=2**63 - 1),
        }.get(verb.lower(), rest or text)

    def _tools(self):
        @read
        async def list_applications(ctx: Context) -> dict:
            """List the applications."""
            self.pages.append(ctx.page)
            ctx.display({"count": len(self.stages)})
            return self.stages

        @read
        async def search(ctx: Context) -> str:
            """Search the archive."""
            ctx.progress("Page 1 of 3")
            while not self.may_finish.is_set():
                await asyncio.sleep(0.02)
            return "nothing"

        @write
        async def move(ctx: Context, name: str, stage: str) -> str:
            """Move an application."""
            if name == "Noor":
                raise Refused("Noor has withdrawn.")
            self.moves.append(name)
            self.stages[name] = stage
            ctx.display({"moved": name})
            return stage

        @move.preview
        async def _(name: str, stage: str) -> Preview:
            change = Change("Stage", self.stages.get(name), stage)
            effects = ["Emails the candidate"]
            return Preview(f"Move {name} to {stage}", changes=[change], effects=effects, irreversible=name == "Kim")

        @write
        async def pay(to: str, account: int) -> str:
            """Pay a referral bonus."""
            raise ConnectionError("no answer")

        @pay.receipt
        async def _() -> Applied | Unknown:
            return Applied("paid") if self.has_receipt.is_set() else Unknown()

        @write
        async def refund(order: str, amount: int) -> str:
            """Refund an order."""
            return "refunded"

        @refund.preview
        async def _(order: str) -> Preview:
            return Preview(f"Refund order {order}")

        return [list_applications, search, move, pay, refund]


if __name__ == "__main__":  # a service that a test can kill
    site = Site(sys.argv[1], word_seconds=float(sys.argv[3]), lease_seconds=float(sys.argv[4]))
    uvicorn.run(site.app, host="127.0.0.1", port=int(sys.argv[2]), log_level="warning")
