import pytest
from typer.testing import CliRunner

from tests.support import serving_in_thread
from tests.support.backends import shop
from yada.cli import app

CONFIG = """
model = "llamacpp:unused"

[[openapi]]
document = "{url}/openapi.json"
base_url = "{url}"
include = ["*Order"]
receipts = "/receipts"
operations.updateOrder.receipt = "endpoint"
"""
CALLS = ['{"id": 1, "body": {"quantity": 3}}', '{"id": 1, "body": {"quantity": 4}}']
REPEAT, STALE = "a repeated key applies once", "a stale version is refused"
FOUND, CLOSED = "a receipt is found", "not_applied closes the id"


@pytest.fixture
def check(tmp_path):
    def check(*arguments, fault=None, input=None):
        with serving_in_thread(shop(f"sqlite:///{tmp_path}/shop.db", fault)) as url:
            (config := tmp_path / "yada.toml").write_text(CONFIG.format(url=url))
            return CliRunner().invoke(app, ["check-backend", "--app", str(config), "--user", "ann", *arguments], input)

    return check


@pytest.mark.parametrize(
    ("fault", "failures"),
    [
        (None, []),
        ("repeats", [REPEAT]),
        ("ignores versions", [STALE]),
        ("weak etag", [STALE]),
        ("keeps refused keys", [STALE]),
        ("loses receipts", [FOUND]),
        ("leaves ids open", [CLOSED]),
        ("answers 404", [CLOSED]),
        ("keeps no keys", [REPEAT, FOUND, CLOSED]),
    ],
)
@pytest.mark.parametrize("calls", [CALLS, CALLS[:1]], ids=["two calls", "one call"])
def test_each_broken_promise_is_found(check, calls, fault, failures):
    result = check("updateOrder", *calls, "--yes", fault=fault)
    verdicts = [line.split(maxsplit=1) for line in result.stdout.splitlines() if not line.startswith(" ")]
    assert verdicts == [["FAIL" if each in failures else "ok", each] for each in (REPEAT, STALE, FOUND, CLOSED)]
    assert result.exit_code == bool(failures)


def test_a_write_whose_effect_cannot_be_seen_proves_nothing(check):
    result = check("updateOrder", *CALLS, "--yes", fault="hides changes")
    assert (result.stdout.count("FAIL"), result.exit_code) == (4, 1)
    assert "left the record as it was" in result.stdout


def test_it_asks_before_it_writes(check):
    result = check("updateOrder", *CALLS, input="n\n")
    assert "test backend?" in result.stdout
    assert (REPEAT in result.stdout, result.exit_code) == (False, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["updateOrdr", "{}"], "Did you mean updateOrder"),
        (["updateOrder", "{}"], "do not fit"),
        (["updateOrder", "{"], "JSON"),
    ],
)
def test_mistakes(check, arguments, message):
    assert message in str(check(*arguments, "--yes").exception)
