"""The console as an operator meets it, in a real browser."""

from types import SimpleNamespace

import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from playwright.sync_api import expect

from tests.support import serving_in_thread
from tests.support.clocks import ask_once_for_receipts
from tests.support.shop import ANN, Shop, pass_send_deadline, script
from yada import Agent, Identity, Runtime
from yada.service import create_app
from yada.service.console import Access, Passwords
from yada.testing import Fake

LOGIN = {"username": "olga", "password": "a long enough password"}
MARKUP = '"><img src=x onerror=alert(1)>'
PATIENCE_MS = 60_000
CHAT_PAGE = """<!doctype html><title>Shop</title><yada-chat url="/"></yada-chat><script src="/widget.js"></script>
<script>document.querySelector("yada-chat").getToken = () => "ann"</script>"""


@pytest.fixture
def site(store, browser, monkeypatch):
    ask_once_for_receipts(monkeypatch)
    expect.set_options(timeout=PATIENCE_MS)
    shop = Shop(has_receipts=True)
    runtime = Runtime(Agent(Fake(script), tools=shop.tools), store=store)
    staff = Passwords({Access(LOGIN["username"], content=True): LOGIN["password"]})
    app = create_app(runtime, authenticate=lambda request: ANN, console=staff)
    app.get("/")(lambda: HTMLResponse(CHAT_PAGE))
    with serving_in_thread(app) as url, browser.new_context(http_credentials=LOGIN) as context:
        context.set_default_timeout(PATIENCE_MS)
        yield SimpleNamespace(url=url, shop=shop, runtime=runtime, new_page=context.new_page)


def test_a_lost_write_is_ruled_on_and_the_widget_and_the_model_learn_of_it(site):
    user, console = site.new_page(), site.new_page()

    def say(text):
        user.get_by_role("textbox").fill(text)
        user.get_by_role("button", name="Send").click()  # which waits until the chat can send

    site.shop.loses_answers = True
    user.goto(site.url)
    say("refund 1042")
    user.get_by_role("button", name="Approve").click()
    expect(user.get_by_text("Not confirmed", exact=True)).to_be_visible()
    expect(user.get_by_text("Heard: The outcome is unknown").first).to_be_visible()

    console.goto(f"{site.url}/console")
    console.get_by_role("link", name="1 unresolved operation needs attention").click()
    expect(console.get_by_role("row", name="refund")).to_contain_text("The receipt lookup answered Unknown")
    console.get_by_role("button", name="Recheck").click()
    expect(console.get_by_role("alert")).to_contain_text("still cannot say")
    expect(console.get_by_text("Refund 1042")).to_be_visible()
    site.runtime.sync.call(pass_send_deadline, site.runtime, site.runtime.sync.operator.unresolved()[0].id)
    console.get_by_label("It happened").check()
    console.get_by_label("How you know").fill("The payment provider lists it")
    console.get_by_role("button", name="Record ruling").click()
    expect(console.locator(".badge")).to_have_text("succeeded")
    console.get_by_role("link", name="Its run").click()
    expect(console.get_by_text("Write refund succeeded, as ruled by olga")).to_be_visible()

    user.bring_to_front()
    expect(user.get_by_text("Done", exact=True)).to_be_visible()
    say("And now?")
    expect(user.get_by_text("is now settled. The user approved this and it was carried out").first).to_be_visible()
    assert site.shop.refunded == ["1042"]


def test_text_stays_text(site):
    me = site.runtime.for_user(Identity(MARKUP, f"{MARKUP}\u200b"))
    run = site.runtime.sync.call(site.shop.lose, me, f"{MARKUP}\u202e")
    site.runtime.sync.operator.stop(tenant=me.identity.tenant, by=MARKUP, note=MARKUP)
    page, complaints = site.new_page(), []
    page.on("console", lambda message: "favicon" in message.location["url"] or complaints.append(message.text))
    for path in (
        "?by=tenant",
        "operations",
        f"operations/{run.operations[0].id}",
        "runs",
        f"runs/{run.id}",
        "switches",
    ):
        page.goto(f"{site.url}/console/{path}")
        text = page.inner_text("main")
        assert f"{MARKUP}[U+200B]" in text and "\u202e" not in text and page.locator("img").count() == 0
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_text("Nothing is stopped")).to_be_visible()
    assert complaints == []


def test_a_form_works_from_the_console_and_not_from_another_origin(site):
    page, other = site.new_page(), FastAPI()
    form = (
        f'<form method="post" action="{site.url}/console/switches/stop"><button name="kind" value="writes">Go</button>'
    )
    other.get("/")(lambda: HTMLResponse(form))
    page.goto(f"{site.url}/console/switches")
    page.get_by_label("One tool").check()
    page.get_by_label("Tool's name").fill("refund")
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_role("cell", name="the tool refund, for every tenant")).to_be_visible()
    with serving_in_thread(other) as url:
        page.goto(url)
        page.get_by_role("button").click()
        expect(page.get_by_role("alert")).to_contain_text("did not come from the console")
    assert [each.kind for each in site.runtime.sync.operator.switches()] == ["tool"]
