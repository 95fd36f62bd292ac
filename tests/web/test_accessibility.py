import pytest
from playwright.sync_api import expect

from tests.web.site import node_module

AXE = """async () => {
    const tags = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"];
    const { violations } = await axe.run(document, { runOnly: tags, preload: false });
    return violations.flatMap(({ id, nodes }) => nodes.map((node) => [id, node.html, node.failureSummary]));
}"""
RECORD_ANNOUNCEMENTS = """() => {
    window.spoken = [];
    const record = (changes) => changes.forEach((each) => each.addedNodes.forEach((p) => spoken.push(p.textContent)));
    new MutationObserver(record).observe(chat.shadowRoot.querySelector("[role=status]"), { childList: true });
}"""


@pytest.mark.parametrize(("scheme", "mode"), [("light", "inline"), ("dark", "launcher")])
def test_axe_finds_no_violation(site, visit, scheme, mode):
    site.show(f"""<yada-chat mode={mode} open suggestions='["Report"]'></yada-chat>""")
    # Tall, since axe does not judge the contrast of text that is scrolled out of view.
    tab = visit(site.url, color_scheme=scheme, reduced_motion="reduce", viewport={"width": 800, "height": 3000})
    tab.js("chat.style.setProperty('--yada-height', '2800px')")
    tab.js(node_module("axe-core/axe.min.js").read_text(encoding="utf-8"))
    assert tab.js(AXE) == []

    tab.ask("report")
    site.model_is_down = True
    tab.ask("say", until="failed")
    site.model_is_down = False
    tab.ask("move Kim Lee Max Noor", until="waiting")
    tab.page.get_by_role("checkbox", name="Lee").uncheck()
    assert tab.js(AXE) == []

    site.stages["Max"] = "hired"
    tab.button("Approve 3 of 4").click()
    expect(tab.button("Good answer")).to_have_count(2)
    tab.ask("pay K\u200bim", until="waiting")
    assert tab.js(AXE) == []

    tab.button("Conversations").click()
    tab.button("Delete “report”").click()
    expect(tab.button("Delete")).to_be_visible()
    assert tab.js(AXE) == []


def test_the_launcher_by_keyboard_alone(site, visit):
    site.show("<yada-chat mode=launcher></yada-chat>")
    tab = visit(site.url)
    press = tab.page.keyboard.press
    for key in ("Tab", "Tab", "Enter"):
        press(key)
    expect(tab.box).to_be_focused()
    tab.page.keyboard.type("move Kim\n")
    expect(tab.button("Approve")).to_be_visible()
    expect(tab.box).to_be_focused()

    press("Escape")
    expect(tab.button("Open the assistant: Needs your approval")).to_be_focused()
    press("Enter")
    expect(tab.box).to_be_focused()
    press("Shift+Tab")
    expect(tab.button("Approve")).to_be_focused()
    press("Enter")
    expect(tab.card).to_contain_text("Done")
    expect(tab.card).to_be_focused()
    assert tab.seen("yada-toggle") == [{"open": True}, {"open": False}, {"open": True}]


def test_on_a_narrow_phone_the_panel_fills_the_screen_and_holds_the_focus(site, visit):
    site.show("<yada-chat mode=launcher></yada-chat>", dir="rtl", lang="ar")
    tab = visit(site.url, viewport={"width": 320, "height": 600}, reduced_motion="reduce")
    tab.button("Open the assistant").click()
    tab.ask("report")
    tab.ask("pay " + "x" * 300, until="waiting")
    assert tab.page.get_by_role("dialog").bounding_box() == {"x": 0, "y": 0, "width": 320, "height": 600}
    assert tab.page.locator("[part=messages]").evaluate("(each) => each.scrollWidth <= each.clientWidth")
    assert tab.button("Send").bounding_box()["x"] < tab.box.bounding_box()["x"]
    tab.js("document.querySelector('a').focus()")
    expect(tab.box).to_be_focused()
    tab.button("Close the assistant").click()
    expect(tab.page.locator("[part=launcher]")).to_be_focused()


def test_announcements_are_few_and_never_the_streaming_text(serve, visit):
    site = serve(word_seconds=0.01)
    tab = visit(site.url)
    tab.js(RECORD_ANNOUNCEMENTS)

    def expect_spoken(text):
        tab.wait(lambda: text.split()[-1] in tab.js("spoken.join(' ')"))
        assert tab.js("spoken.splice(0).join(' ')") == text

    tab.ask("story")
    expect_spoken("Working… Reply finished.")
    tab.ask("move Kim", until="waiting")
    expect_spoken("Working… Needs your approval: Move Kim to interview")
    site.model_is_down = True
    tab.button("Approve").click()
    expect_spoken(f"Done. {tab.error.locator('bdi').inner_text()}")
    expect(tab.page.locator("[role=log], [role=alert], [aria-live]")).to_have_count(0)


def test_only_an_ordinary_enter_sends(site, tab):
    tab.box.fill("say 日本")
    tab.box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    tab.box.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})  # Safari
    tab.box.press("Shift+Enter")
    tab.page.keyboard.insert_text("語")
    tab.box.press("Enter")
    expect(tab.answers).to_have_count(1)
    assert site.asked == ["say 日本\n語"]


def test_reduced_motion_stops_animation(tab):
    tab.type("slow")
    tab.wait("chat.shadowRoot.getAnimations().length")
    tab.page.emulate_media(reduced_motion="reduce")
    assert tab.js("chat.shadowRoot.getAnimations().length") == 0
