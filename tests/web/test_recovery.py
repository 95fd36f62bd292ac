"""Other tabs, lost connections, expired tokens and restarts."""

import subprocess
import sys
from contextlib import ExitStack

from playwright.sync_api import expect

from tests.support import free_port, is_listening, serving_in_thread, until
from tests.web.site import CLIENT, STORY, Site


def test_a_second_tab_shares_new_runs_and_pending_cards(site, tab):
    second = tab.another()
    tab.ask("say hello")
    expect(second.answers).to_have_text("hello")

    tab.ask("move Kim", until="waiting")
    third = tab.another()
    expect(third.button("Approve")).to_be_visible()
    second.button("Approve").click()
    for each in (tab, second, third):
        expect(each.card.locator("[part=status]")).to_have_text("Done")
        expect(each.questions).to_have_text(["say hello", "move Kim"])
    assert site.moves == ["Kim"]


def test_messages_from_another_device_appear_in_order(site, visit):
    tab = visit(site.url, alone=True)
    tab.page.clock.install()
    tab.ask("say 0")
    id = tab.seen("yada-conversation")[0]["id"]

    def elsewhere(*numbers):
        for number in numbers:
            site.as_ann(lambda me, text=f"say {number}": me.run(text, conversation_id=id))

    elsewhere(1, 2, 3)
    polls = []
    tab.page.on("request", lambda request: polls.append(request.url))
    tab.wait(lambda: polls or tab.page.clock.fast_forward(15_000))  # no further, or the request would time out
    expect(tab.answers).to_have_count(4)
    elsewhere(4, 5)
    tab.ask("say 6")
    expect(tab.answers).to_have_text(list("0123456"))


def test_a_message_whose_answer_was_lost_is_not_run_twice(site, tab):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    tab.page.route("**/v1/runs", lose_the_answer)
    tab.type("say once")
    expect(tab.error).to_contain_text("could not be reached")
    tab.page.unroute("**/v1/runs")
    expect(tab.box).to_have_value("say once")
    tab.box.press("Enter")
    expect(tab.answers).to_have_text(["once"])
    assert site.asked == ["say once"]

    tab.ask("say once")
    assert site.asked == ["say once"] * 2


def test_a_token_that_expires_under_a_decision_changes_nothing_until_it_is_replaced(site, tab):
    def expire(route):  # any sooner, and the widget may notice by itself and hide the card
        site.users = {"new": "ann"}
        route.continue_()

    tab.ask("move Kim", until="waiting")
    tab.page.route("**/v1/operations/decisions", expire)
    tab.button("Approve").click()
    expect(tab.error).to_contain_text("You are signed out")
    expect(tab.card).to_have_count(0)
    assert site.moves == []

    tab.js("token = 'new'")
    tab.button("Approve").click()
    expect(tab.answers).to_have_text("That is settled.")
    expect(tab.error).to_have_count(0)
    assert site.moves == ["Kim"]


def test_a_graceful_restart_under_a_pending_card(store, visit):
    port = free_port()
    with serving_in_thread(Site(store).app, port) as url:
        tab = visit(url)
        tab.ask("move Kim", until="waiting")
    expect(tab.error).to_contain_text("Reconnecting")
    site = Site(store)
    with serving_in_thread(site.app, port):
        expect(tab.error).to_have_count(0)
        tab.button("Approve").click()
        expect(tab.answers).to_have_text("That is settled.")
        tab.page.close()
    assert site.moves == ["Kim"]


def test_a_service_killed_mid_stream_finishes_the_reply_once(store, visit):
    port = free_port()

    def start(stack, word_seconds, lease_seconds):
        command = [sys.executable, "-m", "tests.web.site", store, str(port), str(word_seconds), str(lease_seconds)]
        stack.callback(stack.enter_context(subprocess.Popen(command, cwd=CLIENT.parents[1])).kill)
        until(lambda: is_listening(port))

    with ExitStack() as first:
        start(first, word_seconds=1, lease_seconds=2)
        tab = visit(f"http://127.0.0.1:{port}")
        tab.type("story")
        expect(tab.answers).to_contain_text("word0")
    expect(tab.error).to_contain_text("Reconnecting")
    with ExitStack() as second:
        start(second, word_seconds=0.005, lease_seconds=20)  # which a busy machine does not lose
        expect(tab.button("Good answer")).to_be_visible()
        expect(tab.answers).to_have_text([STORY])
        expect(tab.error).to_have_count(0)
    assert [each["status"] for each in tab.seen("yada-run")] == ["running", "completed"]
