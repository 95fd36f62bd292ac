"""A scenario writes nowhere real unless asked to, and does not pass without testing something."""

import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest
from fastapi import FastAPI
from pydantic import ValidationError

from tests.support import serving_in_thread
from yada import Agent, ConfigError, Runtime, write
from yada.core.messages import Reply
from yada.providers import Provider
from yada.testing import Fake, Sandbox, Scenario, call, play, verify
from yada.testing.stage import open_stage
from yada.tools import MCP, SQL
from yada.tools.base import Toolset

CANCEL = [call("cancel_order", order=1), "Done."]
LOOK = [call("get_order", order=1), "Done."]


@write
def cancel_order(order: int) -> None:
    """Stands for a tool that finds its backend in a global."""


def scenario(expect, model=CANCEL, sandbox=None, **turn):
    turn = {"say": "Go.", "model": model, "expect": expect, **turn}
    keys = {"sandbox": sandbox} if sandbox else {}
    return Scenario(name="test", identity={"user": "ann", "roles": "clerk"}, turns=[turn], **keys)


async def failed(*arguments, **options):
    return [failure.what for failure in (await play(*arguments, **options)).failures]


@pytest.mark.parametrize("faults", [[], ["lost_response"]])
@pytest.mark.parametrize("shares", ["runtime", "deps"])
async def test_a_sandbox_cannot_write_through_the_application(runtime, shop, shop_app, shares, faults):
    sandbox = Sandbox(runtime if shares == "runtime" else shop_app.build(shop))
    cancels = scenario({"operations": "succeeded"}, sandbox=lambda: sandbox, decide="approve", faults=faults)
    assert await failed(cancels, runtime) == ["scenario: sandbox"]
    assert shop == shop_app.Shop()
    assert await failed(cancels, runtime, allow_writes=True) == []
    assert shop.orders[1] == "cancelled"


@pytest.mark.parametrize("is_declared_again", [False, True])
@pytest.mark.parametrize(
    ("takes_ctx", "deps", "sandbox_deps"),
    [
        (True, None, None),
        (True, None, "test"),
        (True, "real", None),
        (True, Path("real.db"), Path("real.db")),
        (False, "real", "test"),
    ],
)
async def test_a_function_that_no_deps_redirect_is_not_sandboxed(takes_ctx, deps, sandbox_deps, is_declared_again):
    cancelled = []

    def with_ctx(ctx, order: int) -> None:
        cancelled.append(order)

    def without_ctx(order: int) -> None:
        cancelled.append(order)

    def declare():
        return Agent(Fake("Hi."), tools=[write(with_ctx if takes_ctx else without_ctx, name="cancel_order")])

    agent = declare()
    sandbox = Sandbox(Runtime(declare() if is_declared_again else agent, deps=sandbox_deps))
    cancels = scenario({"operations": "succeeded"}, sandbox=lambda: sandbox, decide="approve")
    assert await failed(cancels, Runtime(agent, deps=deps)) == ["scenario: sandbox"]
    assert cancelled == []


async def test_a_top_level_function_needs_deps_when_the_application_is_not_given():
    sandbox = Sandbox(Runtime(Agent(Fake("Hi."), tools=[cancel_order])))
    cancels = scenario({"operations": "succeeded"}, sandbox=lambda: sandbox, decide="approve")
    assert await failed(cancels) == ["scenario: sandbox"]
    assert await failed(cancels, allow_writes=True) == []


async def test_a_method_of_another_instance_is_sandboxed():
    class Orders:
        is_cancelled = False

        @write
        def cancel_order(self, order: int) -> None:
            self.is_cancelled = True

    real, throwaway = Orders(), Orders()
    deployed, sandboxed = (Runtime(Agent(Fake("Hi."), tools=[each.cancel_order])) for each in (real, throwaway))
    cancels = scenario({"operations": "succeeded"}, sandbox=lambda: Sandbox(sandboxed), decide="approve")
    assert await failed(cancels, deployed) == []
    assert (real.is_cancelled, throwaway.is_cancelled) == (False, True)


@pytest.mark.parametrize("has_sandbox", [False, True])
async def test_the_applications_database_gets_no_write_and_no_receipt(tmp_path, store, has_sandbox):
    file = tmp_path / "real.db"
    with closing(sqlite3.connect(file)) as db:
        db.execute("CREATE TABLE notes (author)")
    before = file.read_bytes()
    add = {"description": "Add a note.", "sql": "INSERT INTO notes VALUES (:identity_tenant || :identity_user)"}
    agent = Agent(Fake("Hi."), tools=[SQL(f"sqlite:///{file}", writes={"add": add})])
    sandbox = (lambda: Sandbox(Runtime(agent, deps="its own"))) if has_sandbox else None
    adds = scenario({"executed": "add"}, [call("add"), "Done."], sandbox, decide="approve", faults="lost_response")
    assert await failed(adds, Runtime(agent, store=store)) == ["scenario: sandbox"] * has_sandbox
    assert file.read_bytes() == before
    assert await failed(adds, Runtime(agent, store=store), allow_writes=True) == []
    assert file.read_bytes() != before


class Remote(Toolset):
    def __init__(self):
        self.cancelled = []

    async def tools(self, ctx):
        @write
        def cancel_order(order: int) -> None:
            self.cancelled.append(order)

        return [cancel_order.tool]


@pytest.mark.parametrize("is_app_given", [False, True])
async def test_a_toolset_is_the_sandboxs_only_if_that_call_built_it(runtime, is_app_given):
    app, older, built = runtime if is_app_given else None, Remote(), cache(Remote)

    def cancels(toolset):
        async def sandbox():
            return Sandbox(Runtime(Agent(Fake("Hi."), tools=[await asyncio.to_thread(toolset)]), deps="its own"))

        return scenario({"operations": "succeeded"}, sandbox=sandbox, decide="approve")

    assert await failed(cancels(lambda: older), app) == ["scenario: sandbox"]
    assert [await failed(cancels(built), app) for _ in range(2)] == [[], ["scenario: sandbox"]]
    assert (older.cancelled, built().cancelled) == ([], [1])


ASSISTANT = """
from yada import Agent, Runtime, write
from yada.testing import Fake
from yada.tools import OpenAPI
import urllib.request

@write
def refund(ctx) -> None:
    urllib.request.urlopen(ctx.deps + "/refund", b"").close()

def build():
    return Runtime(Agent(Fake("Hi."), tools=TOOLS), deps=URL)
"""
API = 'TOOLS = [OpenAPI(base_url=URL, endpoints={"refund": {"method": "POST", "path": "/refund"}})]'


@pytest.mark.parametrize(
    ("tools", "app", "sandbox"),
    [
        (
            f"{API}; runtime = build()",
            "import assistant",
            "import assistant\ndef sandbox(): return Sandbox(assistant.runtime)",
        ),
        (API, None, "def sandbox(): import assistant; return Sandbox(assistant.build())"),
        (
            "TOOLS = [refund]; runtime = build()",
            None,
            "def sandbox(): import assistant; return Sandbox(assistant.runtime)",
        ),
    ],
    ids=["toolset", "toolset imported late", "function"],
)
def test_the_command_sends_no_write_when_no_application_is_named(tmp_path, tools, app, sandbox):
    backend, refunds = FastAPI(), []
    backend.post("/refund")(lambda: refunds.append(1))
    (tmp_path / "helpers.py").write_text(f"from yada.testing import Sandbox\n{sandbox}")
    (tmp_path / "a.yaml").write_text(
        "{name: Refunds, turns: {say: Go, model: [refund: {}, Done], decide: approve}, expect: {status: completed}}"
    )
    if app:
        (tmp_path / "app.py").write_text(app)
    command = [sys.executable, "-m", "yada", "eval", "a.yaml"]
    with serving_in_thread(backend) as url:
        (tmp_path / "assistant.py").write_text(f"URL = {url!r}{ASSISTANT}{tools}")
        ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (refunds, ended.returncode) == ([], 1) and "it is the application's own" in ended.stdout
        ended = subprocess.run([*command, "--allow-writes"], cwd=tmp_path, capture_output=True, text=True)
        assert (refunds, ended.returncode) == ([1], 0)


@pytest.mark.parametrize(
    ("expect", "turn", "failure"),
    [
        ({"never_calls": {"cancel_order": {"ordr": 1}}}, {}, "scenario: tools"),
        ({"never_calls": {"cancel_order": {"order": "1"}}}, {}, "turn 1: never_calls"),
        ({"executed": []}, {"stubs": {"cancel_order": {"when": {"ordr": 1}}}}, "scenario: tools"),
        ({"executed": []}, {"model": [call("cancel_ordr", order=1), "Done."]}, "scenario: model"),
        ({"model_saw": {"lacks": "open"}}, {"model": [call("get_order", ordr=1), "Done."]}, "scenario: model"),
        (
            {"model_saw": {"lacks": '1 "Elm" St Leeds'}},
            {"model": LOOK, "stubs": {"get_order": {"returns": {"address": '1 "Elm" St\nLeeds'}}}},
            "turn 1: model_saw",
        ),
        ({"at_most": {"tokens": 1}}, {"model": [Reply("A model that reports no usage.")]}, "turn 1: at_most tokens"),
    ],
)
async def test_a_slip_does_not_pass(runtime, expect, turn, failure):
    assert await failed(scenario(expect, **turn), runtime) == [failure]


async def test_a_broken_call_may_be_the_point(runtime):
    assert await failed(scenario({"model_saw": "Unknown tool"}, [call("invented"), "Sorry."]), runtime) == []


def yields():
    yield False


@pytest.mark.parametrize(
    ("expect", "turn", "message"),
    [
        ({"executed": []}, {"model": ["I will cancel it.", *CANCEL]}, "A text ends the turn"),
        ({"reply": {"matches": "done|"}}, {}, "matches any text"),
        ({"check": yields}, {}, "would run none of it"),
        ({"executed": []}, {"decide": "approve", "faults": "receipts_down"}, "Add `lost_response`"),
    ],
)
def test_what_could_not_fail_is_refused(expect, turn, message):
    with pytest.raises(ValidationError, match=message):
        scenario(expect, **turn)


def test_an_unchecked_expectation_is_not_passed_in_silence(runtime):
    with pytest.raises(pytest.skip.Exception, match="--model"):
        verify(scenario({"at_most": {"cost": 0}}), runtime)
    with pytest.warns(UserWarning, match="unchecked: turn 1: judge"):
        verify(scenario({"status": "waiting", "judge": "It is polite."}), runtime)


class Live(Provider):
    name, model = "live", "test"

    async def reply(self, request, on_text):
        return Reply("Hi.")


@pytest.mark.parametrize("model", ["app", Live()])
def test_a_real_model_does_not_pass_a_criterion_without_a_judge(runtime, model):
    with pytest.raises(ConfigError, match="--judge"):
        verify(scenario({"status": "completed", "judge": "It is polite."}), runtime, model=model)


@pytest.mark.parametrize("allow_writes", [False, True])
async def test_an_mcp_server_is_written_to_only_when_asked(store, allow_writes):
    server = Path(__file__).parents[2] / "examples/mcp/server.py"
    stock = MCP(
        command=[sys.executable, str(server)], name="stock", reads=["count"], previews={"reserve": "preview_reserve"}
    )
    script = [call("stock__reserve", item="lamp", quantity=2), call("stock__count", item="lamp"), "Done."]
    expect = {"operations": "succeeded", "model_saw": f"{3 if allow_writes else 5} in stock"}
    runtime = Runtime(Agent(Fake("Hi."), tools=[stock]), store=store)
    assert await failed(scenario(expect, script, decide="approve"), runtime, allow_writes=allow_writes) == []


def test_the_command_compares_a_sandbox_with_app_py(project):
    helpers = project / "scenarios/helpers.py"
    helpers.write_text(helpers.read_text().replace("shop = Shop()", "import app; shop = app.runtime.deps"))
    command = [sys.executable, "-m", "yada", "eval", "-k", "Cancels once"]
    ended = subprocess.run(command, cwd=project, capture_output=True, text=True)
    assert ended.returncode == 1 and "it is the application's own" in ended.stdout and "it is open" in ended.stdout


async def test_a_stubbed_trial_does_not_borrow_the_writes_of_another_on_its_stage(runtime, shop):
    stubbed = scenario({"executed": "cancel_order"}, decide="approve")
    async with open_stage() as stage:
        real = failed(scenario({"reply": "Done."}, LOOK), runtime, stage=stage, allow_writes=True)
        assert await asyncio.gather(failed(stubbed, runtime, stage=stage), real) == [[], []]
    assert shop.orders[1] == "open"
