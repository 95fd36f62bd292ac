import time

import pytest
from playwright.sync_api import expect


def test_approve_after_a_reload(site, tab):
    tab.ask("move Kim", until="waiting")
    tab.page.reload()
    for text in ["Move Kim to interview", "Before: screening", "After: interview", "Emails the", "cannot be undone"]:
        expect(tab.card).to_contain_text(text)
    expect(tab.card).to_contain_text("Expires in 1")
    assert site.moves == []

    tab.button("Approve").dblclick()
    expect(tab.answers).to_have_text("That is settled.")
    expect(tab.card.locator("[part=status]")).to_have_text("Done")
    expect(tab.card.get_by_role("button")).to_have_count(0)
    assert site.moves == ["Kim"]
    statuses = [each["status"] for each in tab.seen("yada-operation")]
    assert statuses[-1] == "succeeded" and len(set(statuses)) == len(statuses)


@pytest.mark.parametrize("orders", ["7", "7 8"])
def test_a_card_with_no_changes_keeps_its_arguments_in_view(tab, orders):
    tab.ask(f"refund {orders}", until="waiting")
    expect(tab.card).to_contain_text("Refund order 7")
    assert [each.is_visible() for each in tab.card.get_by_text("950").all()] == [True for _ in orders.split()]
    expect(tab.card.locator("details")).to_have_count(0)


def test_deny(site, tab):
    tab.ask("move Kim", until="waiting")
    tab.button("Deny").click()
    expect(tab.answers).to_have_text("That is settled.")
    expect(tab.card.locator("[part=status]")).to_have_text("Denied")
    assert site.moves == []


def test_stale(site, tab):
    tab.ask("move Kim", until="waiting")
    site.stages["Kim"] = "hired"
    tab.button("Approve").click()
    expect(tab.card).to_contain_text("Out of date")
    expect(tab.card).to_contain_text("Nothing was changed")
    assert site.moves == []


def test_expired(serve, visit):
    tab = visit(serve(approval_seconds=0.5).url)
    tab.ask("move Kim")
    expect(tab.card).to_contain_text("the time ran out")
    expect(tab.button("Approve")).to_have_count(0)


def test_time_left_goes_by_the_services_clock(site, visit):
    tab = visit(site.url, alone=True)
    tab.page.clock.set_system_time(time.time() + 86_400)
    tab.ask("move Kim", until="waiting")
    expect(tab.card).to_contain_text("Expires in 1")


def test_a_new_message_withdraws_the_proposal(tab):
    tab.ask("move Kim", until="waiting")
    tab.box.fill("yes, approve")
    expect(tab.page.get_by_text("Sending a message withdraws")).to_be_visible()
    tab.ask("yes, approve")
    expect(tab.card.locator("[part=status]")).to_have_text("Withdrawn")


def test_a_bulk_decision_has_a_result_for_each_row(site, tab):
    tab.ask("move Kim Lee Max Noor", until="waiting")
    expect(tab.page.locator("[part=card]")).to_have_count(1)
    tab.page.get_by_role("checkbox", name="Select all").uncheck()
    expect(tab.button("Approve 0 of 4")).to_be_disabled()
    tab.page.get_by_role("checkbox", name="Select all").check()
    tab.page.get_by_role("checkbox", name="Lee").uncheck()
    site.stages["Max"] = "hired"
    tab.button("Approve 3 of 4").click()

    expect(tab.card.locator("li [part=status]")).to_have_text(["Done", "Denied", "Out of date", "Failed"])
    expect(tab.card).to_contain_text("Noor has withdrawn.")
    assert site.moves == ["Kim"]


def test_an_unresolved_write_is_settled_on_screen_after_its_run_has_ended(site, tab):
    tab.ask("pay Kim", until="waiting")
    tab.button("Approve").click()
    expect(tab.button("Good answer")).to_be_visible()
    expect(tab.card).to_contain_text("may or may not have happened")
    tab.page.route("**/v1/conversations/**", lambda route: route.abort())  # leaves only the operation's own poll

    site.has_receipt.set()
    expect(tab.card.locator("[part=status]")).to_have_text("Done")
    assert tab.seen("yada-operation")[-1]["status"] == "succeeded"


def test_the_card_shows_exactly_what_will_be_sent(tab):
    tab.js("delete JSON.rawJSON")  # as in older browsers
    tab.ask("pay kim\u202e\u200b\u200b@example.com" + " " * 300 + "\U000e0041\u3164<b>", until="waiting")
    expect(tab.card).to_contain_text("contains hidden characters")
    to, account = tab.card.locator("dd").all_inner_texts()
    assert to == "kimU+202EU+200B ×2@example.com␣ ×300U+E0041U+3164<b>"
    assert account == str(2**63 - 1)

    tab.ask('pay "12345678901234567890\\"\b', until="waiting")
    expect(tab.card).to_contain_text("contains hidden characters")
    assert tab.card.locator("dd").all_inner_texts() == ['"12345678901234567890\\"U+0008', account]

    tab.ask("pay \nkim", until="waiting")
    expect(tab.card.locator("dd").first).to_have_text("↵kim")
