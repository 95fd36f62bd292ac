"""The real npm clients against the real service. Each script checks what its client shows, and this what happened."""

import json
from pathlib import Path

import httpx2
import pytest

from tests.support import client_shop, missing, serving
from tests.support.client_shop import Shop, run_program
from tests.support.docs import blocks
from tests.support.shop import pass_send_deadline
from yada.testing import Fake, call

HERE = Path(__file__).parent
AG_UI_SAMPLE, AI_SDK_SAMPLE = blocks("docs/front-ends.md", "js")


def require_packages():
    if not (HERE / "node_modules").exists():
        missing("`npm ci` in tests/service/front_ends")


async def play(shop, script, *arguments):
    require_packages()
    async with serving(shop.app) as url:
        await run_program("node", script, url, *arguments, cwd=HERE)
        return await shop.runs(), shop.refunded


AG_UI = {
    "reads": (["completed"], []),
    "history": (["completed", "completed"], []),
    "decisions": (["completed"], [1, 13]),
    "second_interrupt_goes_stale": (["completed"], [1]),
    "bad_resumes": (["waiting"], []),
    "moving_on": (["cancelled", "completed"], []),
    "expiry": (["completed"], []),
    "dropped_stream": (["completed"], []),
    "discarded_reply": (["completed"], []),
    "endings": (["failed", "cancelled"], []),
}
AI_SDK = {
    "reads": (["completed"], []),
    "history": (["completed", "completed"], []),
    "decisions": (["completed"], [1, 13]),
    "one_at_a_time": (["completed"], [1]),
    "bad_decisions": (["waiting"], []),
    "edited_arguments": (["completed"], [1]),
    "reload": (["completed", "completed"], [1]),
    "discarded_reply": (["completed"], []),
    "endings": (["failed", "completed", "cancelled"], []),
}


@pytest.mark.parametrize("scenario", AG_UI)
async def test_ag_ui(store, scenario):
    shop = Shop(store)
    assert await play(shop, "ag-ui.mjs", scenario) == AG_UI[scenario]
    if scenario == "reads":
        assert shop.pages == [[{"description": "order", "value": "7"}]]


@pytest.mark.parametrize(
    ("package", "scenario"), [*(("ai", each) for each in AI_SDK), ("ai6", "reads"), ("ai6", "decisions")]
)
async def test_ai_sdk(store, package, scenario):
    shop = Shop(store)
    assert await play(shop, "ai-sdk.mjs", scenario, package) == AI_SDK[scenario]
    if scenario == "reads":
        assert shop.pages == [{"order": 7}]


@pytest.fixture
def run_sample(store, monkeypatch):
    """Runs a script made from a sample in the manual. Gives its output and what happened."""
    monkeypatch.setattr(client_shop, "Model", lambda: Fake([call("refund", order=7), "Done."]))

    async def run_sample(script):
        shop = Shop(store)
        require_packages()
        async with serving(shop.app) as url:
            script = script.replace('"/yada/', f'"{url}/')
            output = await run_program("node", "--input-type=module", "--eval", script, cwd=HERE)
            return output, await shop.runs(), shop.refunded

    return run_sample


@pytest.mark.parametrize(("answer", "refunded"), [("true", [7]), ("false", [])])
async def test_the_manuals_ag_ui_sample(run_sample, answer, refunded):
    names = f'const token = "ann", showCard = async ({{ preview }}) => (console.log(preview.summary), {answer});'
    assert await run_sample(names + AG_UI_SAMPLE) == ("Refund order 7\n", ["completed"], refunded)


async def test_the_manuals_ai_sdk_sample(run_sample):
    imports, hook, approval = AI_SDK_SAMPLE.split("\n\n")
    script = f"""{imports}
        import {{ createElement, useEffect }} from "react";
        import {{ create }} from "react-test-renderer";
        const chatId = "chat-1", token = "ann";
        function App() {{
            {hook}
            const parts = messages[1]?.parts ?? [];
            const part = parts.find((each) => each.state === "approval-requested");
            const reply = parts.find((each) => each.type === "text" && each.state === "done")?.text;
            useEffect(() => void sendMessage({{ text: "Refund order 7" }}), []);
            useEffect(() => {{ if (part) {{ {approval} }} }}, [part?.approval.id]);
            useEffect(() => {{ if (reply) console.log(reply); }}, [reply]);
        }}
        create(createElement(App));
    """
    output, *happened = await run_sample(script)
    assert (output.splitlines()[-1], *happened) == ("Done.", ["completed"], [7])


@pytest.fixture
async def post(store):
    async with serving(Shop(store).app) as url, httpx2.AsyncClient(base_url=url, trust_env=False, timeout=60) as client:
        headers = {"authorization": "Bearer ann", "content-type": "application/json"}
        yield lambda path, **body: client.post(path, content=json.dumps(body), headers=headers)


async def test_what_cannot_be_sent_is_refused_with_the_cause(post):
    image = {"type": "image", "source": {"type": "data", "value": "AA==", "mimeType": "image/png"}}
    for content, cause in [([image], "attachment"), (" ", "blank")]:
        messages = [{"id": "m", "role": "user", "content": content}]
        assert cause in (await post("/v1/ag-ui", threadId="t", runId="r", messages=messages)).text
    assert "Send a user message" in (await post("/v1/ag-ui", threadId="t", runId="r", messages=[])).text
    for role, part, cause in [("user", "file", "attachment"), ("user", "text", "blank"), ("system", "text", "Send a")]:
        response = await post("/v1/ai-sdk", id="t", messages=[{"id": "m", "role": role, "parts": [{"type": part}]}])
        assert response.status_code == 422
        assert cause in response.json()["detail"]


async def test_half_an_emoji_breaks_nothing(post):
    half = "hi \ud83c"
    messages = [{"id": half, "role": "user", "content": half, "parts": [{"type": "text", "text": half}]}]
    assert "Done." in (await post("/v1/ag-ui", threadId=half, runId=half, messages=messages)).text
    assert "Done." in (await post("/v1/ai-sdk", id="t", messages=messages)).text


async def test_a_late_outcome_does_not_hide_an_open_approval(store):
    shop = Shop(store)
    async with serving(shop.app) as url, httpx2.AsyncClient(base_url=url, trust_env=False, timeout=60) as client:
        run = await shop.ann.run("twice 13 2", thread="t")
        await shop.ann.approve(run.operations[0].id, digest=run.operations[0].digest)
        unresolved, proposed = (await shop.ann.wait(run.id)).operations
        await pass_send_deadline(shop.runtime, unresolved.id)
        await shop.runtime.operator.resolve(unresolved.id, applied=True, by="op", note="Seen in the ledger")
        stream = (await client.get("/v1/ai-sdk/t/stream", headers={"authorization": "Bearer ann"})).text
        assert f'"approvalId":"{proposed.id}.{proposed.digest}"' in stream
