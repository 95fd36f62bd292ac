import json

from playwright.sync_api import expect

from tests.web.site import REPORT, STORY


def test_a_suggestion_gets_a_markdown_answer_that_can_be_rated(site, visit):
    site.show("""<yada-chat suggestions='["Report on screening"]' page='{"job": 7}'></yada-chat>""")
    tab = visit(site.url, permissions=["clipboard-read", "clipboard-write"])
    tab.button("Report on screening").click()

    expect(tab.page.get_by_role("row")).to_have_count(3)
    expect(tab.page.get_by_role("cell", name="Designer")).to_be_visible()
    expect(tab.page.get_by_role("link", name="handbook")).to_have_attribute("href", "https://example.com/handbook")
    expect(tab.page.locator("[part=tool]")).to_contain_text("List applications")
    expect(tab.box).to_be_focused()
    assert site.pages == [{"job": 7}]

    tab.page.locator("[part=code]").get_by_role("button").click()
    tab.wait("navigator.clipboard.readText().then((text) => text.startsWith('select name from'))")

    tab.button("Bad answer").click()
    expect(tab.button("Bad answer")).to_have_attribute("aria-pressed", "true")
    tab.page.reload()
    expect(tab.button("Bad answer")).to_have_attribute("aria-pressed", "true")
    tab.button("Bad answer").click()
    expect(tab.button("Bad answer")).to_have_attribute("aria-pressed", "false")


def test_a_late_copy_of_the_conversation_does_not_undo_a_rating(tab):
    tab.ask("say hello")
    tab.js("""() => {
        const send = fetch, released = new Promise((resolve) => (window.release = resolve));
        window.fetch = async (url, init) => {
            if (!url.includes("/conversations/")) return send(url, init);
            window.fetch = send;
            const body = await (await send(url, init)).text();
            window.isHeld = true;
            await released;
            return new Response(body);
        };
        dispatchEvent(new Event("online"));
    }""")
    tab.wait("window.isHeld")
    tab.button("Good answer").click()
    expect(tab.button("Good answer")).to_have_attribute("aria-pressed", "true")
    tab.button("Good answer").evaluate("""(button) => {
        window.pressed = [];
        new MutationObserver(() => pressed.push(button.ariaPressed)).observe(button, { attributes: true });
        release();
    }""")
    tab.ask("say more")
    assert tab.js("pressed") == []


def test_stop_keeps_the_text_so_far_and_the_conversation_goes_on(serve, visit):
    tab = visit(serve(word_seconds=1).url)
    tab.type("story")
    expect(tab.answers).to_contain_text("word0")
    tab.button("Stop").click()
    expect(tab.page.locator(".turn")).to_contain_text("Stopped")
    shown = tab.answers.inner_text()
    assert STORY.startswith(shown) and shown != STORY

    tab.page.reload()
    expect(tab.answers).to_have_text(shown)
    tab.ask("say again")
    expect(tab.answers).to_have_text([shown, "again"])


def test_markdown_that_streams_in_is_drawn_like_the_whole(serve, visit):
    tab = visit(serve(word_seconds=0.01).url)
    tab.type(f"say {REPORT}\n1. a\n\n2. b\n\n3. c\n\nend{' and on' * 5000}")
    expect(tab.answers).to_contain_text("end and")
    blocks = tab.answers.evaluate("(answer) => [...answer.children].map((each) => each.className || each.localName)")
    assert blocks == ["h2", "p", "table", "ol", "code", "ol", "p"]


def test_a_running_tool_shows_progress_through_a_reload_and_holds_back_a_second_message(site, tab):
    tab.type("slow")
    expect(tab.page.locator("[part=tool]")).to_contain_text("Page 1 of 3")
    tab.page.reload()
    expect(tab.page.locator("[part=tool]")).to_contain_text("Page 1 of 3")
    tab.box.fill("say next")
    tab.box.press("Enter")

    site.may_finish.set()
    expect(tab.answers).to_have_text("That is settled.")
    expect(tab.box).to_have_value("say next")
    assert site.asked == ["slow"]


def test_a_failed_run_can_be_tried_again(site, tab):
    site.model_is_down = True
    tab.ask("say hello", until="failed")
    site.model_is_down = False
    tab.button("Try again").evaluate("(button) => { button.click(); button.click() }")
    expect(tab.answers).to_have_text("hello")
    expect(tab.box).to_have_value("")
    expect(tab.button("Try again")).to_have_count(0)


def test_a_refused_message_returns_to_the_box_and_can_be_sent_once_its_cause_is_gone(tab):
    tab.js("chat.page = () => 'x'.repeat(20_000); null")
    tab.type("say hello")
    expect(tab.error).to_contain_text("page context is over")
    expect(tab.box).to_have_value("say hello")
    tab.js("chat.page = null")
    tab.box.press("Enter")
    expect(tab.answers).to_have_text("hello")
    expect(tab.error).to_have_count(0)


def test_conversations_are_listed_opened_and_deleted(site, tab):
    tab.ask("say one")
    tab.button("New conversation").click()
    tab.ask("say two")
    tab.button("Conversations").click()
    expect(tab.page.locator(".entry bdi")).to_have_text(["say two", "say one"])
    tab.page.locator(".entry").last.click()
    expect(tab.answers).to_have_text(["one"])
    expect(tab.box).to_be_focused()

    tab.button("Conversations").click()
    tab.button("Delete “say one”").click()
    tab.button("Delete").click()
    expect(tab.page.locator(".entry bdi")).to_have_text(["say two"])
    tab.page.keyboard.press("Escape")
    expect(tab.page.get_by_text("How can I help?")).to_be_visible()
    assert [each.title for each in site.as_ann(lambda me: me.conversations()).conversations] == ["say two"]


def test_earlier_turns_load_without_moving_the_view(site, tab):
    async def talk(me):
        id = None
        for number in range(55):
            id = (await me.run(f"say {number}", conversation_id=id)).conversation_id
        return id

    tab.js(f"chat.openConversation({json.dumps(site.as_ann(talk))})")
    expect(tab.answers).to_have_count(50)
    expect(tab.answers.last).to_be_in_viewport()
    tab.button("Show earlier messages").scroll_into_view_if_needed()
    expect(tab.button("Go to the latest message")).to_be_visible()
    place = tab.answers.first.bounding_box()["y"]
    tab.button("Show earlier messages").click()
    expect(tab.answers).to_have_text([str(number) for number in range(55)])
    assert abs(tab.answers.nth(5).bounding_box()["y"] - place) < 2
    assert tab.seen("yada-run") == []

    tab.ask("say 55")
    expect(tab.answers).to_have_count(56)
    expect(tab.answers.last).to_be_in_viewport()


def test_another_user_sees_nothing_of_the_last_one(tab):
    tab.ask("say secret")
    tab.js("token = 'bob'; chat.reset()")
    expect(tab.page.get_by_text("How can I help?")).to_be_visible()
    tab.button("Conversations").click()
    expect(tab.page.get_by_text("No conversations yet.")).to_be_visible()


def test_the_next_user_cannot_decide_for_the_last_one_even_without_a_reset(site, tab):
    tab.ask("move Kim", until="waiting")
    tab.button("Approve").evaluate("(button) => { token = 'bob'; button.click() }")  # before the widget can notice
    expect(tab.page.get_by_text("How can I help?")).to_be_visible()
    assert site.moves == []


def test_a_message_under_way_does_not_pass_to_the_next_user(site, tab):
    tab.js("""async () => {
        chat.fetch = () => {
            chat.fetch = (url, init) => fetch(url, init);
            token = "bob";
            chat.reset();
            throw new TypeError("offline");
        };
        await chat.updateComplete;
        await chat.send("say secret");
        await chat.updateComplete;
    }""")
    expect(tab.box).to_have_value("")
    expect(tab.error).to_have_count(0)
    tab.ask("say mine")
    assert site.asked == ["say mine"]
