"""The manual's samples for the browser, as they are written. Each test supplies only the names left to the reader."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.support.docs import blocks
from tests.web.site import Site
from yada.testing import call

[COOKIE_PAGE] = blocks("docs/frameworks.md", "html")
[TOKEN_PAGE] = blocks("docs/widget.md", "html")
DISPLAY, STRINGS = blocks("docs/widget.md", "js")
[REACT] = blocks("docs/widget.md", "jsx")
STORE, VERBS = blocks("clients/web/README.md", "js")


@pytest.fixture
def run_module(serve, visit, bundle, monkeypatch):
    """Runs a sample that imports "yada-client", to its end. Gives the site and the tab."""
    move = call("move", name="Kim", stage="interview")
    monkeypatch.setattr(Site, "_reply", lambda _, request: "Done." if request.round else move)
    site = serve()

    def run_module(names, sample):
        site.files["client.js"] = bundle('import * as all from "./src/index.ts"; window.yada = all;')
        site.files["client.js"] += "export const { Chat, Client } = window.yada;"
        imports = json.dumps({"imports": {"yada-client": "/client.js"}})
        site.policy = "default-src 'self' 'unsafe-inline'"
        site.html = f"""<!doctype html><meta charset="utf-8"><script type="importmap">{imports}</script>
            <script type="module">const getToken = () => "ann"; {names}\n{sample}\nwindow.finished = true;</script>"""
        tab = visit(site.url)
        tab.wait("window.finished")
        return site, tab

    return run_module


def test_the_page_with_a_session_cookie(site, visit):
    site.html = f"<!doctype html>{COOKIE_PAGE}"
    cookie = {"name": "session", "value": "ann", "domain": "127.0.0.1", "path": "/"}
    tab = visit(site.url, storage_state={"cookies": [cookie]})
    tab.type("move Kim")
    tab.button("Approve").click()
    expect(tab.answers.last).to_contain_text("That is settled.")
    assert site.moves == ["Kim"]


def test_the_page_with_a_token(site, visit):
    site.policy = "default-src 'self' 'unsafe-inline'"
    site.html = """<!doctype html><script>
        const auth = { token: "expired", renewToken: async () => (auth.token = "ann") };
        const reloadTheBoard = () => (window.reloads += 1);
        window.reloads = 0;
    </script>""" + TOKEN_PAGE.replace("https://example.com", site.url)
    tab = visit(site.url)
    tab.page.locator("[part=launcher]").click()
    tab.button("Who is in screening?").click()
    expect(tab.answers).to_contain_text("is in screening?")
    tab.type("move Kim")
    tab.button("Approve").click()
    expect(tab.answers.last).to_contain_text("That is settled.")
    assert (site.moves, tab.js("reloads")) == (["Kim"], 1)


def test_drawing_display_data(site, visit):
    site.files["host.js"] += DISPLAY
    tab = visit(site.url)
    tab.ask("report")
    expect(tab.page.get_by_role("link", name="See all 4")).to_have_attribute("href", "/applications")


def test_replacing_words(site, visit):
    site.files["host.js"] += STRINGS
    tab = visit(site.url)
    tab.ask("move Kim", until="waiting")
    expect(tab.button("Ablehnen")).to_be_visible()
    expect(tab.card).to_contain_text(re.compile("Läuft in .+ ab"))
    tab.button("Genehmigen").click()
    tab.wait(lambda: site.moves == ["Kim"])


def test_the_element_in_react(site, visit, bundle):
    site.files["host.js"] = bundle(f"""
        import {{ createRoot }} from "react-dom/client";
        const getToken = () => "ann", job = {{ id: 7 }}, refresh = ({{ detail }}) => (window.latest = detail.status);
        customElements.whenDefined("yada-chat").then(() => createRoot(document.querySelector("#app")).render({REACT}));
    """)
    site.show('<div id="app"></div>')
    tab = visit(site.url)
    tab.type("report")
    expect(tab.page.get_by_role("table")).to_be_visible()
    tab.type("move Kim")
    tab.button("Approve").click()
    tab.wait("window.latest === 'succeeded'")
    assert (site.pages, site.moves) == ([{"job": 7}], ["Kim"])


def test_a_conversation_as_a_store(run_module):
    _, tab = run_module("const draw = (turns) => (window.drawn = turns);", STORE)
    tab.wait("drawn[0]?.status === 'waiting'")
    [turn] = tab.js("drawn")
    assert turn["input"] == "Move Kim to interview"
    assert [each["preview"]["summary"] for each in turn["parts"][-1]["operations"]] == ["Move Kim to interview"]


@pytest.mark.parametrize(("answer", "moves"), [("true", ["Kim"]), ("false", [])])
def test_the_verbs(run_module, answer, moves):
    names = f"""import {{ Client }} from "yada-client";
        const askUser = async (text) => ((window.asked = text), {answer});"""
    site, tab = run_module(names, VERBS)
    assert tab.js("asked").splitlines() == [
        "Move Kim to interview",
        'Stage: "screening" → "interview"',
        "Emails the candidate",
        "This cannot be undone.",
        *json.dumps({"name": "Kim", "stage": "interview"}, indent=2).splitlines(),
    ]
    assert site.moves == moves
