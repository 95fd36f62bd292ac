"""The widget as a guest in a page."""

import httpx2
from playwright.sync_api import expect

from tests.support import serving_in_thread
from tests.web.site import Site

REACT = """
import { StrictMode, useState, useSyncExternalStore } from "react";
import { createRoot } from "react-dom/client";
import { Chat, Client } from "./src/index.ts";

const store = new Chat(new Client({ url: "/assistant", getToken: () => "ann" }));

function App() {
  const [moved, setMoved] = useState(0);
  const [shown, setShown] = useState(true);
  const { turns } = useSyncExternalStore(store.subscribe, store.getState);
  return <>
    <p id="moved">{moved}</p>
    <p id="own">{turns[0]?.parts[0]?.text}</p>
    <button onClick={() => store.send("say from the store")}>Own</button>
    <button onClick={() => setShown(!shown)}>Toggle</button>
    {shown && <yada-chat url="/assistant" getToken={async () => "ann"} page={{ moved }} suggestions={["Move Kim"]}
      strings={{ approve: "Go ahead" }} renderDisplay={(data) => data.moved && `Card for ${data.moved}`}
      onyada-operation={({ detail }) => detail.status === "succeeded" && setMoved(moved + 1)} />}
  </>;
}
addEventListener("load", () => createRoot(document.querySelector("#app")).render(<StrictMode><App /></StrictMode>));
"""
STYLE = """(element) => {
    const style = getComputedStyle(element);
    return ["color", "font", "letterSpacing", "textTransform", "textAlign"].map((name) => style[name]);
}"""


def test_inside_a_react_page(site, visit, bundle):
    site.files["host.js"] = bundle(REACT)
    site.show('<div id="app"></div>')
    tab = visit(site.url)
    tab.button("Move Kim").click()
    expect(tab.button("Go ahead")).to_be_visible()
    tab.button("Toggle").click()
    tab.button("Toggle").click()
    tab.button("Go ahead").click()
    expect(tab.page.locator("#moved")).to_have_text("1")
    expect(tab.page.get_by_text("Card for Kim")).to_be_visible()

    tab.type("report")
    expect(tab.page.get_by_role("table")).to_be_visible()
    assert site.pages == [{"moved": 1}]
    tab.button("Own").click()
    expect(tab.page.locator("#own")).to_have_text("from the store")


def test_on_another_origin_with_a_token_that_comes_late(store, site, visit):
    with serving_in_thread(Site(f"{store}2", origins=[site.url]).app) as service:
        site.policy = f"default-src 'none'; script-src 'self' {service}; connect-src {service}"
        site.files["host.js"] += "delete chat.getToken"
        site.show("<yada-chat></yada-chat>", service=f"{service}/assistant")
        tab = visit(site.url)
        tab.type("say hello")
        expect(tab.error).to_contain_text("You are signed out")
        tab.js("chat.getToken = () => 'ann'; null")
        expect(tab.error).to_have_count(0)
        tab.ask("say hello")
        tab.page.close()


def test_styles_cross_only_by_variables_and_parts(site, visit):
    site.policy = ""
    tab = visit(site.url)
    tab.ask("report")
    paragraph, panel = tab.answers.locator("p").first, tab.page.locator("[part=panel]")
    before = paragraph.evaluate(STYLE)
    tab.page.add_style_tag(
        content="""* { color: red !important; font: italic 40px/3 serif !important; letter-spacing: 5px;
            text-transform: uppercase; text-align: right }"""
    )
    assert paragraph.evaluate(STYLE) == before
    assert tab.js("[document.styleSheets.length, document.adoptedStyleSheets.length]") == [1, 0]

    tab.js("chat.theme = 'dark'")
    expect(panel).to_have_css("background-color", "rgb(23, 25, 30)")
    tab.page.add_style_tag(content="main { --yada-background: #010203 } ::part(panel) { border-radius: 1px }")
    expect(panel).to_have_css("background-color", "rgb(1, 2, 3)")
    expect(panel).to_have_css("border-radius", "1px")


def test_the_page_draws_display_data_once(tab):
    tab.js("""() => {
        window.drawn = [];
        chat.renderDisplay = (data, { tool }) => {
            drawn.push(tool);
            return Object.assign(document.createElement("output"), { textContent: `${data.count} people` });
        };
    }""")
    tab.ask("report")
    tab.ask("say more")
    expect(tab.page.locator("output")).to_be_visible()
    assert tab.js("[drawn, document.querySelector('output').textContent]") == [["list_applications"], "4 people"]
    tab.button("New conversation").click()
    expect(tab.page.locator("output")).to_have_count(0)


def test_a_removed_widget_closes_its_stream_and_the_run_goes_on(site, tab):
    with tab.page.expect_response(lambda response: "/events" in response.url):
        tab.type("slow")
    expect(tab.page.locator("[part=tool]")).to_contain_text("Page 1 of 3")
    with tab.page.expect_event("requestfailed", lambda request: "/events" in request.url):
        tab.js("chat.remove()")
    site.may_finish.set()
    tab.js("document.body.append(chat)")
    expect(tab.answers).to_have_text("That is settled.")


def test_the_script_is_small_cached_and_public(site):
    with httpx2.Client(base_url=f"{site.url}/assistant", trust_env=False) as http:
        script = http.get("/widget.js")
        assert script.headers["content-type"] == "text/javascript; charset=utf-8"
        assert script.num_bytes_downloaded <= 40_000 < len(script.content)
        assert http.get("/widget.js", headers={"accept-encoding": "identity"}).content == script.content
        assert http.get("/widget.js", headers={"if-none-match": script.headers["etag"]}).status_code == 304
        assert "== marked ==" in http.get("/widget.js.LICENSE.txt").text
