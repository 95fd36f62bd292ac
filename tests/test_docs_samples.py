"""The manual's settings, scenarios and fragments work, given what each leaves to the reader."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.backends import document, json_body, pem
from tests.support.docs import ROOT, blocks
from yada import Agent
from yada.cli.config import load_config
from yada.testing import Fake
from yada.tools import MCP

SETTINGS = {
    f"{page.name} {number}": text for page in ROOT.glob("docs/*.md") for number, text in enumerate(blocks(page, "toml"))
}
PATH = [{"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in ("tenant_id", "id")]
QUANTITY = json_body({"type": "object", "properties": {"quantity": {"type": "integer"}}})
ORDERS = {
    "/{tenant_id}/orders": {"get": {"operationId": "listOrders", "parameters": PATH[:1]}},
    "/{tenant_id}/orders/{id}": {
        "get": {"operationId": "getOrder", "parameters": PATH},
        "patch": {"operationId": "updateOrder", "parameters": PATH, "requestBody": QUANTITY},
    },
}
# What a block needs before it, by what it has.
CONTEXT = {
    "[openapi.credentials]": '[[openapi]]\ndocument = "openapi.yaml"\nbase_url = "https://a.test"\ninclude = ["*"]\n',
    "[[console": '[auth]\nsecret = "${OAUTH_SECRET}"\nsingle_tenant = true\n',
}
APP = '''
from types import SimpleNamespace
from yada import Agent, Context, Runtime, read, write
from yada.testing import Fake

class Shop:
    def __init__(self, file): self.status = "open"
    def order(self, order): return SimpleNamespace(status=self.status)
    def set_status(self, order, status): self.status = status
    def close(self): pass

@read
def get_order(ctx: Context, order: int) -> dict:
    """Find an order."""
    return vars(ctx.deps.order(order))

@write
def cancel_order(ctx: Context, order: int) -> None:
    """Cancel an order."""
    ctx.deps.set_status(order, "cancelled")

def build_runtime(shop):
    return Runtime(Agent(Fake([]), tools=[get_order, cancel_order]), deps=shop)

runtime = build_runtime(Shop(None))
'''
STUBBED = """
name: A stub answers
turns:
  - {say: Look., model: [get_order: {order: 9}, Done.], expect: {model_saw: There is no such order.}}
"""


@pytest.mark.parametrize("name", sorted(SETTINGS))
def test_settings_load(name, tmp_path, monkeypatch):
    (tmp_path / "openapi.yaml").write_text(json.dumps(document(ORDERS)))
    (skill := tmp_path / "skills/hr-leave").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: hr-leave\ndescription: Leave.\n---\nAsk.")
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        shop.execute("CREATE TABLE orders (id integer, tenant text, status text)")
    secrets = dict.fromkeys(
        ("OAUTH_SECRET", "ORDERS_API_KEY", "YADA_TOKEN_KEY", "RECEIPTS_KEY", "OLGA_PASSWORD"), "s" * 64
    )
    urls = dict.fromkeys(("DATABASE_URL", "SHOP_DATABASE_URL"), "sqlite:///shop.db")
    for variable, value in (secrets | urls | {"YADA_SIGNING_KEY": pem()}).items():
        monkeypatch.setenv(variable, value)
    text = SETTINGS[name]
    model = "" if text.startswith(("model", "[model]")) else 'model = "llamacpp:unused"\n'
    (tmp_path / "yada.toml").write_text("".join([model, *(CONTEXT[key] for key in CONTEXT if key in text), text]))
    [agent] = load_config(tmp_path / "yada.toml").runtime.agents.values()
    assert bool(agent.tool_names) == any(kind in text for kind in ("openapi", "[[mcp", "[[sql", "[[skills"))


def test_the_scenarios_pass_under_pytest(tmp_path):
    scenario, stubs = blocks("docs/evaluations.md", "yaml")
    helpers, test = blocks("docs/evaluations.md", "python fragment")
    (tmp_path / "scenarios").mkdir()
    scenarios = {"scenarios/cancel.yaml": scenario, "scenarios/stubbed.yaml": STUBBED + stubs}
    for name, text in (scenarios | {"scenarios/helpers.py": helpers, "app.py": APP, "test_app.py": test}).items():
        (tmp_path / name).write_text(text)
    ended = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "2 passed" in ended.stdout, ended.stdout


def test_an_mcp_server_for_each_tenant():
    names = {"MCP": MCP, "Agent": Agent, "model": Fake([])}
    exec(*blocks("docs/mcp.md", "python fragment"), names)
    assert names["agent"].tool_names == ["acme__*", "globex__*"]


def test_a_bedrock_client_is_accepted():
    exec(*blocks("docs/models.md", "python fragment"), names := {})
    names["model"].check()
    assert names["model"].model.startswith("us.anthropic.")
