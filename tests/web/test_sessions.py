"""Signing out and switching users, on a page that never calls `reset`."""

import pytest
from playwright.sync_api import expect

# Each gives the page a `signIn(token)`.
AT_HAND = "window.signIn = (next) => { token = next }; chat.getToken = async () => token"
THROWING = "window.signIn = (next) => { token = next }; chat.getToken = () => token.trim()"
FETCHED = """window.signIn = (next) => { token = next }; window.asked = 0;
    chat.getToken = () => (asked++, fetch("/host.js").then(() => token))"""
COOKIE = "window.signIn = (next) => { document.cookie = `session=${next}` }; signIn('ann'); delete chat.getToken"
NO_POLLING = "window.setInterval = () => 0"
TICKS = "window.ticks = []; window.setInterval = (tick) => ticks.push(tick)"
COUNT_REQUESTS = """window.unanswered = window.streams = 0;
    window.fetch = ((send) => async (url, init) => {
        unanswered++;
        const response = await send(url, init).finally(() => unanswered--);
        streams += url.includes("/events");
        return response;
    })(fetch)"""


@pytest.fixture
def start(site, visit):
    def start(*scripts):
        site.files["host.js"] += ";".join([COUNT_REQUESTS, *scripts])
        return visit(site.url, alone=True)

    return start


def leave_a_card_and_a_draft(tab):
    tab.ask("move Kim Lee", until="waiting")
    tab.page.get_by_role("checkbox", name="Lee").uncheck()
    tab.box.fill("say secret")
    tab.wait("streams && !unanswered")  # or a late request would meet the change of user before the test's own step


def expect_a_fresh_chat(tab):
    expect(tab.page.get_by_text("How can I help?")).to_be_visible()
    expect(tab.box).to_have_value("")


@pytest.mark.parametrize("user", ["bob", "ann@other"])
def test_a_token_at_hand_is_watched(site, start, user):
    site.users["next"] = user
    tab = start(AT_HAND)
    tab.page.clock.set_fixed_time(0)  # so that no quiet spell passes
    leave_a_card_and_a_draft(tab)
    tab.js("signIn('next')")
    expect_a_fresh_chat(tab)


@pytest.mark.parametrize("sign_in", [AT_HAND, THROWING], ids=["at hand", "throwing"])
def test_a_sign_out_hides_all_until_the_same_user_is_back(site, start, sign_in):
    site.users["new"] = "ann"
    tab = start(sign_in)
    leave_a_card_and_a_draft(tab)
    tab.js("signIn(null)")
    expect(tab.error).to_contain_text("sign")
    for each in (tab.questions, tab.card, tab.box):
        expect(each).to_have_count(0)

    tab.js("signIn('new')")
    expect(tab.box).to_have_value("say secret")
    expect(tab.error).to_have_count(0)
    tab.button("Approve 1 of 2").click()
    expect(tab.answers).to_have_text("That is settled.")
    assert site.moves == ["Kim"]


def test_a_refreshed_token_loses_nothing(site, start):
    tab = start("chat.getToken = ({ refresh }) => (token = refresh ? 'new' : token)")
    leave_a_card_and_a_draft(tab)
    card = tab.card.element_handle()
    with tab.page.expect_response(lambda each: each.request.headers.get("authorization") == "Bearer new"):
        site.users = {"new": "ann"}
        tab.js("dispatchEvent(new Event('focus'))")
    tab.button("Approve 1 of 2").click()
    expect(tab.answers).to_have_text("That is settled.")
    expect(tab.box).to_have_value("say secret")
    assert card.is_visible()


@pytest.mark.parametrize("sign_in", [FETCHED, COOKIE], ids=["fetched", "cookie"])
class TestWithNoTokenAtHand:
    def test_the_windows_focus(self, start, sign_in):
        tab = start(sign_in, NO_POLLING)
        leave_a_card_and_a_draft(tab)
        tab.js("signIn('bob'); dispatchEvent(new Event('focus'))")
        expect_a_fresh_chat(tab)

    def test_opening(self, site, start, sign_in):
        site.show('<yada-chat mode="launcher" open></yada-chat>')
        tab = start(sign_in, NO_POLLING)
        leave_a_card_and_a_draft(tab)
        tab.box.press("Escape")
        expect(tab.box).to_be_hidden()
        tab.js("signIn('bob'); chat.open = true")
        expect_a_fresh_chat(tab)

    def test_a_first_message_is_not_sent_as_the_next_user(self, site, start, sign_in):
        tab = start(sign_in, NO_POLLING)
        with tab.page.expect_response("**/v1/me") as check:
            tab.box.fill("say secret")
        check.value.finished()
        tab.wait("!unanswered")
        tab.js("signIn('bob')")
        tab.box.press("Enter")
        tab.js("chat.updateComplete")  # until the message is drawn, the chat looks fresh already
        expect_a_fresh_chat(tab)
        tab.ask("say mine")
        assert site.asked == ["say mine"]

    def test_a_decision_is_not_sent_as_the_next_user(self, start, sign_in):
        tab, methods = start(sign_in, NO_POLLING), []
        leave_a_card_and_a_draft(tab)
        tab.page.on("request", lambda request: methods.append(request.method))
        tab.button("Approve 1 of 2").evaluate("(button) => { signIn('bob'); button.click() }")
        expect_a_fresh_chat(tab)
        assert "POST" not in methods

    def test_a_quiet_spell(self, start, sign_in):
        tab = start(sign_in, TICKS)
        tab.page.clock.set_fixed_time(1000)
        leave_a_card_and_a_draft(tab)
        tab.js("signIn(null)")
        tab.page.clock.set_fixed_time(1021)
        tab.js("ticks.forEach((tick) => tick())")
        expect(tab.error).to_contain_text("You are signed out")
        expect(tab.card).to_have_count(0)


def test_a_token_that_is_fetched_is_not_polled(start):
    tab = start(FETCHED, TICKS)
    tab.page.clock.set_fixed_time(1000)
    leave_a_card_and_a_draft(tab)
    calls = tab.js("""async () => {
        const before = asked;
        for (let second = 0; second < 10; second++) await Promise.all(ticks.map((tick) => tick()));
        return asked - before;
    }""")
    assert calls == 0
