"""The demo, from a wheel, in a browser. The tests share one demo, and each moves another application."""

import sqlite3
from contextlib import closing

import httpx2
import pytest
from playwright.sync_api import expect

from tests.support import until
from tests.support.installed import from_wheel, is_running

WAIT = {"timeout": 60_000}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder, yada = tmp_path_factory.mktemp("demo"), from_wheel(tmp_path_factory)
    with yada.running("demo", "--no-browser", cwd=folder, ready="Ctrl-C", TMPDIR=str(folder)) as process:
        process.folder = folder
        yield process


@pytest.fixture
def page(browser, demo):
    httpx2.put(f"{demo.url}/demo/faults", json={}, timeout=60).raise_for_status()
    page, errors = browser.new_page(reduced_motion="reduce"), []  # animations cost most of the CPU
    page.context.set_default_timeout(WAIT["timeout"])
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(demo.url)
    expect(page.get_by_text("Assistant · scripted model")).to_be_visible(**WAIT)
    yield page
    page.close()
    assert not errors


def state(demo):
    return httpx2.get(f"{demo.url}/demo/state", timeout=60).json()


def stored(demo, candidate):
    """The stage and the number of emails, from the backend's own database."""
    with closing(sqlite3.connect(next(demo.folder.glob("yada-demo-*/hiring.db")))) as db:
        return db.execute("select stage, emails_sent from applications where candidate_id = ?", [candidate]).fetchone()


def sends(demo, application):
    return [line for line in state(demo)["log"] if line["what"] == f"POST /applications/{application}/move"]


def shows(page, selector, text):
    expect(page.locator(selector).last).to_contain_text(text, **WAIT)


def say(page, text):
    page.get_by_role("textbox").fill(text)
    page.get_by_role("button", name="Send").click()  # which waits until the chat can send


def approve_under(page, fault, request=None):
    if request:
        say(page, request)
        expect(page.get_by_role("button", name="Approve")).to_be_visible(**WAIT)
    page.get_by_role("button", name=fault).click()
    shows(page, "#guide", "Now press Approve")
    page.get_by_role("button", name="Approve").click()


def test_a_record_changed_under_the_card_is_not_written(demo, page):
    approve_under(page, "Change the record", "Move Ravi Nair to screening")

    shows(page, "[part~=card]", "Out of date")
    shows(page, "#guide", "Nothing was sent")
    shows(page, ".applied", "Omar Haddad: Wait for references.")
    assert (stored(demo, "ravi"), sends(demo, 3)) == (("applied", 0), [])


def test_a_lost_response_is_settled_by_receipt(demo, page):
    page.select_option("#user", "gus")
    shows(page, ".screening", "Noor Aziz")
    approve_under(page, "Lose the response")  # with no card open, the control asks for one

    shows(page, "[part~=card]", "Done")
    shows(page, ".interview", "Noor AzizData analyst1 email sent")
    shows(page, "#log li", "Asked for the receiptapplied")
    assert (stored(demo, "noor"), len(sends(demo, 8))) == (("interview", 1), 1)


def test_a_fault_chosen_while_the_assistant_writes_waits_for_it(page):
    page.select_option("#user", "noor")
    expect(page.locator("#board li")).to_have_count(1, **WAIT)
    page.route("**/v1/conversations/**", lambda route: route.abort())  # so that the reply stays unfinished
    say(page, "Hello")
    expect(page.get_by_role("button", name="Stop")).to_be_visible(**WAIT)
    page.get_by_role("button", name="Change the record").click()
    shows(page, "#guide", "Waiting for the assistant to finish")

    page.unroute("**/v1/conversations/**")
    shows(page, "#guide", "Now press Approve")
    shows(page, "[part~=card]", "Withdraw your application")


def test_without_receipts_a_write_is_unresolved_until_they_are_back(demo, page):
    approve_under(page, "Take receipts down", "Move Lena Fischer to interview")
    shows(page, "[part~=card]", "Not confirmed")
    shows(page, "#unresolved", "1 unresolved")

    page.get_by_role("button", name="Bring receipts back").click()

    shows(page, "[part~=card]", "Done")
    expect(page.locator("#unresolved")).to_be_hidden(**WAIT)
    assert (stored(demo, "lena"), len(sends(demo, 2))) == (("interview", 1), 1)


def test_an_operator_rules_on_an_unresolved_write(demo, page):
    approve_under(page, "Take receipts down", "Move Jonas Lind to offer")
    shows(page, "[part~=card]", "Not confirmed")

    with page.expect_popup() as opened:
        page.get_by_role("link", name="Operator console").click()
    console = opened.value
    console.locator("a[href*='/operations/op_']").first.click()

    def rule():  # refused until the send's deadline has passed
        console.locator("input[value=applied]").check()
        console.locator("[name=note]").fill("The board shows it.")
        with console.expect_navigation():
            console.locator("form[action$='/resolve'] button").click()
        return not state(demo)["unresolved"]

    until(rule)
    console.close()
    shows(page, "[part~=card]", "Done")
    assert stored(demo, "jonas") == ("offer", 1)


def test_another_worker_finishes_the_run_of_a_killed_one(demo, page):
    pids = {worker["name"]: worker["pid"] for worker in state(demo)["workers"]}
    approve_under(page, "Kill the worker", "Move Mei Tanaka to screening")

    shows(page, "[part~=assistant]", "Done.")
    shows(page, ".screening", "Mei TanakaProduct designer1 email sent")
    [sent], receipt = sends(demo, 5), state(demo)["log"][-1]
    assert (receipt["answer"], stored(demo, "mei")) == ("applied", ("screening", 1))
    assert receipt["worker"] != sent["worker"]
    until(lambda: not is_running(pids[sent["worker"]]))
    until(lambda: [worker["ready"] for worker in state(demo)["workers"]] == [True, True])


def test_each_user_has_their_own_board_and_conversation(page):
    page.get_by_role("button", name="Move Kim Park to interview").click()
    page.get_by_role("button", name="Approve").click()
    shows(page, ".interview", "Kim Park")

    page.select_option("#user", "kim")
    expect(page.locator("#board li b")).to_have_text(["Kim Park"], **WAIT)
    page.get_by_role("button", name="Move me to offer").click()
    shows(page, "[part~=assistant]", "Your role does not have that tool")
    expect(page.locator("[part~=card]")).to_have_count(0)

    page.select_option("#user", "gus")
    shows(page, "#board", "Theo Martin")
    expect(page.locator("#board")).not_to_contain_text("Kim Park")
    say(page, "Write a poem")
    shows(page, "[part~=assistant]", "yada demo --model provider:name")


@pytest.mark.parametrize("header", [{"host": "rebound.example"}, {"origin": "http://other.example"}, {"via": "proxy"}])
def test_it_answers_only_its_own_page(demo, header):
    assert httpx2.post(f"{demo.url}/hiring/sessions/ann", headers=header, timeout=60).status_code == 403
