"""The FastAPI and Django examples, set up and served as their READMEs say."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from playwright.sync_api import expect

from tests.support.docs import blocks

EXAMPLES = Path(__file__).parents[2] / "examples"
PASSWORD = "a sample password"
ADD_USERS = f"""
for name in ("ann", "bob"):
    Order.objects.create(customer=User.objects.create_user(name, password={PASSWORD!r}))
"""
APPS = {
    "fastapi": SimpleNamespace(
        setup=[["shop.py", "ann", PASSWORD], ["shop.py", "bob", PASSWORD]],
        asgi="app:app",
        runtime="app:runtime",
        bob="bob",
        script=["shop.py", "cy", PASSWORD],
    ),
    "django": SimpleNamespace(
        setup=[["manage.py", "migrate"], ["manage.py", "shell", "-c", ADD_USERS]],
        asgi="shop.asgi:application",
        runtime="shop.asgi:runtime",
        bob="2",
        script=["manage.py", "migrate"],
    ),
}
LOSSES = """
name: Receipts settle what was lost
identity: "{bob}"
turns:
  - {{say: Cancel., model: &script [cancel_order: {{order: 2}}, Done.], decide: approve, faults: lost_request}}
  - {{say: Cancel., model: *script, decide: approve, faults: lost_response}}
  - {{say: Look., model: [my_orders: {{}}, Done.], expect: {{model_saw: cancelled}}}}
expect:
  operations: [{{status: failed, settled_by: receipt}}, {{status: succeeded, settled_by: receipt}}]
"""
CONNECTIONS = """
import asyncio
from django.db import connections
from yada.core.calling import invoke

def query():
    connections["default"].ensure_connection()
    return connections["default"]

assert asyncio.run(invoke(query)).connection is None
"""
ENVIRONMENT = os.environ | {"SECRET_KEY": "for tests", "MODEL": ""}


def python(folder, *arguments):
    ended = subprocess.run([sys.executable, *arguments], cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr


@contextmanager
def served(folder, asgi, *options):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", asgi, "--fd", str(listener.fileno()), "--log-level", "warning"]
        server = subprocess.Popen([*command, *options], cwd=folder, env=ENVIRONMENT, pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    with server:
        try:
            yield url
        finally:
            server.terminate()


@pytest.fixture(scope="module", params=APPS)
def app(request, tmp_path_factory):
    app, folder = APPS[request.param], tmp_path_factory.mktemp(request.param)
    leftovers = shutil.ignore_patterns("*.db*")
    shutil.copytree(EXAMPLES / f"{request.param}-app", folder, ignore=leftovers, dirs_exist_ok=True)
    for arguments in app.setup:
        python(folder, *arguments)
    with served(folder, app.asgi) as url:
        yield SimpleNamespace(**vars(app), folder=folder, url=url)


@contextmanager
def logged_in(browser, app, name):
    with browser.new_context() as context:
        context.set_default_timeout(90_000)
        page = context.new_page()
        page.goto(app.url)
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        page.get_by_text("Your orders").wait_for()
        yield page


def test_a_customer_approves_a_cancellation(browser, app):
    with logged_in(browser, app, "ann") as page:
        page.get_by_role("button", name="Cancel order 1").click()
        page.get_by_role("button", name="Approve").wait_for()
        page.reload()
        expect(page.get_by_text("Order 1: open")).to_be_visible(timeout=60_000)
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_text("Order 1: cancelled")).to_be_visible(timeout=60_000)


def test_the_login_decides_who_may_do_what(browser, app):
    with logged_in(browser, app, "bob") as page:
        cookies = {each["name"]: each["value"] for each in page.context.cookies()}
    with httpx2.Client(base_url=f"{app.url}/assistant/v1", cookies=cookies, timeout=90, trust_env=False) as bob:
        id = bob.post("/runs", json={"input": "Cancel order 1"}).json()["id"]
        run = bob.get(f"/runs/{id}?wait=60").json()
        assert (run["status"], run["operations"]) == ("completed", []), "order 1 is Ann's"
        for site, status in (("same-site", 403), ("cross-site", 403), ("same-origin", 200)):
            assert bob.post(f"/runs/{id}/cancel", headers={"sec-fetch-site": site}).status_code == status
        bob.cookies = dict.fromkeys(cookies, "made-up")
        assert bob.get(f"/runs/{id}").status_code == 401
        bob.cookies = {}
        assert bob.get(f"/runs/{id}").status_code == 401


def test_receipts_settle_a_lost_request_and_a_lost_response(app):
    (app.folder / "losses.yaml").write_text(LOSSES.format(bob=app.bob))
    python(app.folder, "-m", "yada", "eval", "losses.yaml", "--app", app.runtime, "--allow-writes")


def test_the_data_does_not_depend_on_the_working_folder(app, tmp_path):
    with served(tmp_path, app.asgi, "--app-dir", app.folder) as url:
        assert httpx2.get(url, follow_redirects=True, timeout=90, trust_env=False).status_code == 200
    python(tmp_path, app.folder / app.script[0], *app.script[1:])
    assert list(tmp_path.iterdir()) == []


def test_the_manuals_django_code_works_in_the_example(browser, tmp_path):
    shutil.copytree(EXAMPLES / "django-app", tmp_path, ignore=shutil.ignore_patterns("*.db*"), dirs_exist_ok=True)
    asgi, write = blocks("docs/frameworks.md", "python fragment")
    (tmp_path / "shop/asgi.py").write_text(asgi.replace("mysite", "shop"))
    parts = (assistant := tmp_path / "shop/assistant.py").read_text().split("\n\n\n")
    [own_write] = (each for each in parts if each.startswith("@write"))
    [own_receipt] = (each for each in parts if each.startswith("@cancel_order.receipt"))
    assistant.write_text(assistant.read_text().replace(own_receipt, "").replace(own_write, write))
    django = APPS["django"]
    for arguments in django.setup:
        python(tmp_path, *arguments)
    with served(tmp_path, django.asgi) as url:
        app = SimpleNamespace(**vars(django), folder=tmp_path, url=url)
        test_a_customer_approves_a_cancellation(browser, app)
        test_receipts_settle_a_lost_request_and_a_lost_response(app)


def test_a_tools_thread_keeps_no_django_connection(tmp_path):
    shutil.copytree(EXAMPLES / "django-app", tmp_path, dirs_exist_ok=True)
    python(tmp_path, "manage.py", "shell", "-c", CONNECTIONS)
