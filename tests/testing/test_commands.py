import json
import subprocess
import sys
from xml.etree import ElementTree

from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from tests.support import serving_in_thread
from yada import Identity


def run(project, *arguments):
    return subprocess.run([sys.executable, "-m", *arguments], cwd=project, capture_output=True, text=True)


def model_server(*replies):
    replies = iter(replies)

    async def complete(request):
        chunk = {"choices": [{"index": 0, "delta": {"content": next(replies)}, "finish_reason": "stop"}]}
        return Response(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n", media_type="text/event-stream")

    return serving_in_thread(Starlette(routes=[Route("/v1/chat/completions", complete, methods=["POST"])]))


def test_eval_needs_no_arguments(project):
    done = run(project, "yada", "eval")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "6 passed, 0 failed" in done.stdout
    assert not list(project.glob("*.db*"))


def test_a_failure_is_explained_and_reported(project):
    file = project / "scenarios/orders.yaml"
    file.write_text(file.read_text().replace("status: cancelled", "status: open"))
    done = run(project, "yada", "eval", "--json", "r.json", "--junit", "r.xml")
    assert done.returncode == 1
    for text in ("orders.yaml:17", "expected: status_is(order=1, status='open')", "it is cancelled", "user: Cancel"):
        assert text in done.stdout
    verdicts = [each["verdict"] for each in json.loads((project / "r.json").read_text())["results"]]
    assert verdicts == ["pass", "fail", "pass", "pass", "pass", "pass"]
    assert len(ElementTree.parse(project / "r.xml").findall(".//failure")) == 1


def test_scenarios_run_from_pytest(project):
    (project / "test_scenarios.py").write_text(
        "import pytest\nfrom yada.testing import load_scenarios, verify\n"
        "@pytest.mark.parametrize('scenario', load_scenarios(), ids=str)\ndef test(scenario): verify(scenario)\n"
    )
    done = run(project, "pytest", "-q", "--disable-plugin-autoload")
    assert "6 passed" in done.stdout, done.stdout


def test_models_are_repeated_and_compared(project):
    (project / "hi.yaml").write_text("name: Greets\nturns: {say: Hi, model: Unused, expect: {reply: hello}}")
    with model_server("Hello.", "Go away.", "Hello.") as url:
        done = run(project, "yada", "eval", "hi.yaml", "--model", "app", "--model", f"llamacpp:m@{url}/v1")
    assert done.returncode == 1
    assert "pass  Greets  [app]  3/3" in done.stdout and "FAIL  Greets  [llamacpp:m]  2/3" in done.stdout
    assert "3/3         2/3  Greets" in done.stdout
    assert "[6/6] Greets on llamacpp:m" in done.stderr


def test_a_criterion_is_judged_or_named_as_not_checked(project):
    (project / "hi.yaml").write_text(
        "- {name: Greets, turns: {say: Hi, model: Hello, expect: {reply: hello}}}\n"
        "- {name: Is kind, turns: {say: Hi, model: Hello, expect: {reply: hello, judge: It is polite.}}}"
    )
    command = "yada", "eval", "hi.yaml", "--repeat", "1"
    assert "Is kind  (NOT CHECKED: turn 1: judge 'It is polite.')" in run(project, *command).stdout
    with model_server("Hello.", "Hello.", "PASS") as url:
        model = f"llamacpp:m@{url}/v1"
        refused = run(project, *command, "--model", model)
        judged = run(project, *command, "--model", model, "--judge", model)
    assert (refused.returncode, refused.stdout) == (1, "") and "--judge" in refused.stderr
    assert judged.returncode == 0 and "(model-judged)" in judged.stdout and "NOT CHECKED" not in judged.stdout


def test_a_cost_budget_does_not_stop_an_unpriced_model(tmp_path):
    (tmp_path / "hi.yaml").write_text(
        "- {name: Greets, turns: {say: Hi, expect: {reply: hello}}}\n"
        "- {name: Is cheap, turns: {say: Hi, expect: {at_most: {cost: 1}}}}"
    )
    with model_server(*["Hello."] * 4) as url:
        (tmp_path / "yada.toml").write_text(
            f'model = {{name = "openai-compatible:own", base_url = "{url}/v1", price = {{input = 1, output = 1}}}}\n'
            "budgets.user.cost = 5"
        )
        models = "--model", f"openai-compatible:new@{url}/v1", "--model", "app"
        said = run(tmp_path, "yada", "eval", "hi.yaml", "--repeat", "1", *models).stdout
    assert "pass  Greets  [openai-compatible:new]" in said and "FAIL  Is cheap  [openai-compatible:new]" in said
    assert "a `price` and use --model app" in said and "pass  Is cheap  [app]" in said


async def test_a_stored_conversation_becomes_a_scenario(project, shop_app, shop):
    async with shop_app.build(shop, store=f"sqlite:///{project}/shop.db") as runtime:
        id = (await runtime.for_user(Identity("ann")).run("Hi")).conversation_id
    assert run(project, "yada", "scenario", id, "-o", "new.yaml").returncode == 0
    assert "1 passed" in run(project, "yada", "eval", "new.yaml").stdout
    again = run(project, "yada", "scenario", id, "-o", "new.yaml")
    assert again.returncode == 1 and "File exists" in again.stderr
