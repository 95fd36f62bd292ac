import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.backends import ANN, document, pem
from yada import ConfigError, Context, Identity, Limits
from yada.cli.config import load_config
from yada.core.budgets import Budget

MODEL = 'model = "llamacpp:small"\n'
API = MODEL + '[[openapi]]\ndocument = "api.json"\nbase_url = "http://backend.test"\ninclude = ["ping"]\n'
WHOLE = """
name = "helper"
instructions = '''
Say “café”.
Quote $${price} and $5.'''
store = "sqlite:///data.db"
fallback = "llamacpp:spare"

[model]
name = "llamacpp:${SIZE:-small}"
base_url = "http://model.test/v1"

[limits]
rounds = "${ROUNDS}"

[runtime]
approval_seconds = 60
retention_days = 90
token_key = "${SECRET}"

[budgets.tenants.acme]
runs = 5

[auth]
secret = "${SECRET}"
single_tenant = true

[service]
origins = ["https://app.example.com"]

[[console.operators]]
name = "olga"
password = "${SECRET}"

[[openapi]]
document = "api.json"
base_url = "http://backend.test"
include = ["ping"]
roles = ["clerk"]

[openapi.credentials]
type = "token_exchange"
token_url = "https://login.test/token"
client_id = "yada"
client_secret = "${SECRET}"
subject = { type = "user_token" }
for_receipts = { type = "assertion", key = "${KEY}", audience = "shop" }

[[mcp]]
url = "http://mcp.test"
name = "notes"
credentials = { type = "service", token = "${SECRET}" }

[[sql]]
url = "sqlite:///shop.db"
queries.count = { sql = "select count(*) as n from orders", description = "Count orders." }

[skills]
folder = "skills"
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name, value in {"SECRET": "hush" * 8, "ROUNDS": "7", "KEY": pem(), "EMPTY": ""}.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "api.json").write_text(json.dumps(document({"/ping": {"get": {"operationId": "ping"}}})))
    (tmp_path / "skills/greet").mkdir(parents=True)
    (tmp_path / "skills/greet/SKILL.md").write_text("---\nname: greet\ndescription: Greets.\n---\nHello.")
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.execute("create table orders (id)")

    def load(text, encoding="utf-8", newline=None):
        (tmp_path / "yada.toml").write_text(text, encoding, newline=newline)
        return load_config(tmp_path / "yada.toml")

    return load


@pytest.mark.parametrize("saved", [(), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
async def test_a_whole_file(load, saved):
    runtime, app = load(WHOLE, *saved)
    agent = runtime.agents["helper"]
    assert agent.instructions == "Say “café”.\nQuote ${price} and $5."
    assert (agent.model.model, agent.fallback.model, agent.limits) == ("small", "spare", Limits(rounds=7))
    assert (runtime.approval_seconds, runtime.retention_days, runtime.budgets.tenants) == (
        60,
        90,
        {"acme": Budget(runs=5)},
    )
    assert [type(each).__name__ for each in agent.toolsets] == ["OpenAPI", "MCP", "SQL", "Skills"]
    assert app.state.runtime is runtime
    [ping] = await agent.toolsets[0].tools(Context(identity=ANN))
    assert [await ping.visible(who) for who in (ANN, Identity("bob"))] == [True, False]


async def test_paths_are_relative_to_the_file(load, tmp_path):
    (tmp_path / "prompt.md").write_text("Be brief.")
    runtime, app = load(MODEL + 'instructions_file = "prompt.md"\n' + WHOLE[WHOLE.index("[[sql]]") :])
    agent, ctx = runtime.agents["default"], Context(identity=ANN)
    async with runtime:
        tools = await agent.catalog(ctx)
        assert "0" in str(await tools["count"].call(ctx, {}))
    assert (agent.instructions, app, "load_skill" in tools) == ("Be brief.", None, True)
    assert (tmp_path / "yada.db").exists()


@pytest.mark.parametrize(
    ("store", "file"),
    [
        ("sqlite:///a.db", "a.db"),
        (" sqlite:///a.db ", "a.db"),
        ("sqlite:///file:a.db", "file:a.db"),
        ("sqlite:///~/a.db", "skills/a.db"),
    ],
)
def test_the_store_does_not_depend_on_the_working_folder(load, tmp_path, monkeypatch, store, file):
    monkeypatch.setenv("HOME", str(tmp_path / "skills"))
    assert load(f'{MODEL}store = "{store}"').runtime.dialect.url.database == str(tmp_path / file)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "model is missing. Add it, as in"),
        ("model = claude", "not valid TOML.*line 1"),
        ('model = "claude"', r"\[model\] Write the model"),
        ('modle = "a:b"', "modle is not a setting. Did you mean model"),
        ('[model]\nname = "llamacpp:a"\nbase_ulr = "x"', r"\[model\].*base_ulr"),
        (MODEL + 'store = "${UNSET_STORE}"', "store needs the environment variable UNSET_STORE"),
        (MODEL + '[auth]\nsecret = "${EMPTY}"', "auth.secret needs the environment variable EMPTY"),
        (MODEL + '[auth]\nsecret = "${ SECRET }"', "auth.secret has a .* names no variable"),
        (MODEL + '[auth]\nsecret = "hush"', r"\[auth\].*32 bytes"),
        (MODEL + '[auth]\nsecret = ["${SECRET}"]', "auth.secret: it should be a valid string"),
        (MODEL + '[auth]\nsecret = "${SECRET}"', r"\[auth\].*either tenant_claim or single_tenant"),
        (MODEL + 'auth = "${SECRET}"', "auth must be a table"),
        (MODEL + '[service]\norigin = ["https://a.test"]', r"service.*\[auth\]"),
        (MODEL + "[limits]\nround = 5", "limits.round is not a setting. Did you mean rounds"),
        (MODEL + "[limits]\nrounds = true", "limits.rounds must be a number"),
        (MODEL + "[limits]\nrounds = 0", "rounds must be a whole number above 0"),
        (MODEL + '[limits]\ninstructions = "x"', r"before the first \[table\]"),
        (MODEL + '[runtime]\ntoken_key = "${SECRET}"', "no credentials forward"),
        (MODEL + '[budgets.user]\nruns = 1\nper = "week"', "budgets.user.per: it should be 'minute'"),
        (MODEL + 'instructions_file = "none.md"', "none.md cannot be opened"),
        (MODEL + '[[openapi]]\ndocument = "api.json"', "openapi.base_url is missing"),
        (API.replace('["ping"]', '"ping"'), "openapi.include must be a list"),
        (API.replace("http://", "http://a:hush@"), "base_url must be a URL"),
        (API + API.removeprefix(MODEL) + "reciepts = 1", r"openapi\[2\].reciepts .* Did you mean receipts"),
        (API + API.removeprefix(MODEL), "Two tools are named 'ping'"),
        (API + "[openapi.operations.ping]\nrole = []", r"\[openapi\] operations.ping.role .* Did you mean roles"),
        (API + 'credentials = { type = "jwt" }', "openapi.credentials.type: it should be 'assertion'"),
        (API + 'credentials = { type = "assertion", key = "${KEY}" }', "openapi.credentials.audience is missing"),
        (API + 'credentials = { type = "user_token" }', "runtime.token_key is missing"),
        ("a = " + "[" * 100_000, "nest"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_names_the_key_and_the_remedy_but_no_secret(load, text, message):
    with pytest.raises(ConfigError, match=f"^yada.toml: .*{message}") as raised:
        load(text)
    assert "hush" not in str(raised.value)


def test_another_encoding_is_named(load):
    with pytest.raises(ConfigError, match="Save it as UTF-8"):
        load(MODEL + 'instructions = "café"', "cp1252")
