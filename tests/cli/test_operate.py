import asyncio
import csv
import getpass
import io
import json
import sys
import types

import pytest
from typer.testing import CliRunner

from tests.support.clocks import ask_once_for_receipts
from tests.support.shop import ANN, Shop, approved, script
from yada import Agent, ConfigError, Identity, InvalidInput, Runtime
from yada.cli import app
from yada.testing import Fake

ODD = Identity("=1+1;@Zoë\x1b[2J", "acme")


def yada(*words, **options):
    return CliRunner().invoke(app, words, catch_exceptions=False, **options)


@pytest.fixture
def shop(store, monkeypatch):
    """An application with one write done, one lost and one proposed."""
    ask_once_for_receipts(monkeypatch)
    shop, module = Shop(has_receipts=True), types.ModuleType("shop_app")
    agent = Agent(Fake(script), tools=shop.tools)
    module.runtime = Runtime(agent, store=store)

    async def use():
        async with module.runtime as runtime:
            await approved(runtime.for_user(ANN), "1")
            shop.lost = (await shop.lose(runtime.for_user(ODD), "2")).operations[0].id
            await runtime.for_user(ANN).run("refund 3")

    asyncio.run(use())
    monkeypatch.setitem(sys.modules, "shop_app", module)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("YADA_APP", "shop_app")
    return shop


def test_list_and_recheck(shop):
    listing = yada("operations", "list").stdout
    assert shop.lost in listing and "answered Unknown" in listing and "\\x1b[2J" in listing
    assert json.loads(yada("operations", "list", "--json").stdout)["arguments"] == {"order": "2"}
    assert yada("operations", "recheck").exit_code == 3
    shop.receipts_are_up = True
    assert "succeeded" in yada("operations", "recheck", shop.lost).stdout
    assert yada("operations", "list").stdout == "0 unresolved.\n"


def test_recheck_goes_on_past_an_operation_of_another_application(shop, store):
    sys.modules["shop_app"].runtime = Runtime(Agent(Fake(script), name="other"), store=store)
    yada("operations", "restored")
    result = yada("operations", "recheck")
    assert (result.exit_code, result.stdout.count("has no agent 'default'")) == (3, 2)


def test_an_account_without_a_name_is_asked_for_one(shop, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: {}["uid"])
    with pytest.raises(InvalidInput, match="--by"):
        yada("switches", "stop", "--writes")
    assert "by olga" in yada("switches", "stop", "--writes", "--by", "olga").stdout


def test_restored_then_resolve(shop, store):
    output = yada("operations", "restored", "--store", store).stdout
    assert "1 marked unresolved" in output
    ruling = "operations", "resolve", output.split()[0], "--note", "Not in the ledger", "--by", "olga"
    with pytest.raises(InvalidInput, match="--not-applied"):
        yada(*ruling)
    assert "failed" in yada(*ruling, "--not-applied").stdout
    assert json.loads(yada("audit").stdout.splitlines()[-1])["ruled_by"] == "olga"
    assert shop.refunded == ["1", "2"]


def test_audit_and_outcomes(shop):
    records = [json.loads(line) for line in yada("audit").stdout.splitlines()]
    assert [(each["user"], each["status"]) for each in records][:2] == [("ann", "succeeded"), (ODD.user, "unresolved")]
    rows = list(csv.DictReader(io.StringIO(yada("audit", "--format", "csv").stdout_bytes.decode("utf-8-sig"))))
    assert [list(row) for row in rows] == [list(each) for each in records]
    assert rows[1]["user"] == "'=1+1;'@Zoë\x1b[2J" and json.loads(rows[0]["preview"])["summary"] == "Refund 1"
    assert "Refund" not in yada("audit", "--no-content").stdout
    assert yada("audit", "--until", "2020-01-01").stdout == yada("audit", "--tenant", "other").stdout == ""
    assert "2030-01-31" in yada("audit", "--since", "yesterday").output
    assert [(row["key"], row["proposed"]) for row in json.loads(yada("outcomes", "--by", "tool").stdout)] == [
        ("refund", 3)
    ]


def test_erase_asks_first_and_says_what_it_spared(shop):
    assert yada("erase", "--tenant", "acme", input="n\n").exit_code == 1
    result = yada("erase", "--tenant", "acme", "--yes")
    assert result.exit_code == 3
    assert all(words in result.stdout for words in ("erased: 1.", "live run", "unresolved operation"))


def test_switches(shop):
    assert "Stopped: the tool refund, for every tenant" in yada("switches", "stop", "--tool", "refund").stdout
    assert "refund" in yada("switches", "list").stdout
    assert yada("switches", "resume", "--tool", "refund").stdout == "Nothing is stopped.\n"


def test_a_mistyped_store_is_not_taken_for_an_empty_one(tmp_path):
    with pytest.raises(ConfigError, match="schema"):
        yada("operations", "restored", "--store", f"sqlite:///{tmp_path}/typo.db")
