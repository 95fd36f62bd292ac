"""The Dart client against the real service. Its scenarios check what it shows, and this what happened."""

import asyncio
from pathlib import Path

import pytest

from tests.support import client_shop, eventually, free_port, serving
from tests.support.client_shop import Shop, run_program
from tests.support.docs import blocks
from yada.testing import Fake, call

PACKAGE = Path(__file__).parents[2] / "clients/dart"

SCENARIOS = {
    "conversations": (["completed", "failed"], []),
    "decisions": (["completed"], [1]),
    "lostReplies": (["completed"], [1]),
    "tokens": ([], []),
    "numbers": ([], []),
    "limits": ([], []),
    "trickling": ([], []),
    "pausing": ([], []),
    "badNetwork": (["completed"], []),
    "closing": (["waiting"], []),
}

# What the README's sample leaves to the reader. This user approves every card.
READER = """
final auth = Auth(), chat = Chat();

class Auth {
  String token = 'expired';
  String renewToken() => token = 'ann';
}

class Chat {
  Future<void>? approval;
  void append(String id, String text) {}
  void replace(String id, String text) => print(text);
  void remove(String id) {}
  void showError(String message) => throw StateError(message);
  void showCard(String id,
      {required OperationStatus status, required List<String> lines, Future<void> Function()? onApprove}) {
    if (onApprove == null) return;
    lines.forEach(print);
    approval = onApprove();
  }
}
"""


def dart(*arguments):
    return run_program("dart", *arguments, cwd=PACKAGE)


@pytest.fixture(scope="module")
def scenarios(tmp_path_factory):
    compiled = str(tmp_path_factory.mktemp("dart") / "scenarios.dill")
    asyncio.run(dart("pub", "get", "--offline"))
    asyncio.run(dart("compile", "kernel", "test/scenarios.dart", "-o", compiled))
    return compiled


@pytest.mark.parametrize("name", SCENARIOS)
async def test_scenario(scenarios, store, name):
    shop = Shop(store)
    async with serving(shop.app) as url:
        await dart(scenarios, url, name)
        assert (await shop.runs(), shop.refunded) == SCENARIOS[name]


async def test_a_stream_continues_after_the_service_restarts(scenarios, store):
    first, second, port = Shop(store), Shop(store), free_port()
    async with serving(first.app, port) as url:
        client = asyncio.create_task(dart(scenarios, url, "restart"))
        await eventually(lambda: first.version > 1 or client.done())
    second.model.go_on.set()
    async with serving(second.app, port):
        await client
        assert await second.runs() == ["completed"]


@pytest.mark.usefixtures("scenarios")
async def test_the_sample_in_the_readme(store, tmp_path, monkeypatch):
    monkeypatch.setattr(client_shop, "Model", lambda: Fake([call("refund", order=7), "Done."]))
    [sample] = blocks("clients/dart/README.md", "dart")
    imports, start, rest = sample.partition("final yada")
    shop, program = Shop(store), tmp_path / "sample.dart"
    async with serving(shop.app) as url:
        body = start + rest.replace("https://app.example.com/yada", url)
        # The run may end before the approval's own answer arrives.
        program.write_text(f"{imports}{READER}void main() async {{ {body} await chat.approval; yada.close(); }}")
        shown = await dart("--packages=.dart_tool/package_config.json", str(program))
        assert (await shop.runs(), shop.refunded) == (["completed"], [7])
    card = ["Refund order 7", 'Status: "paid" → "refunded"', "Emails the buyer", "This cannot be undone.", "order: 7"]
    assert shown.splitlines() == [*card, "Done."]


@pytest.mark.usefixtures("scenarios")
async def test_the_package_is_analyzed_and_formatted():
    assert "No issues found" in await dart("analyze", "--fatal-infos")
    await dart("format", "--output=none", "--set-exit-if-changed", ".")
