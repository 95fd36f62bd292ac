"""What the client and the widget do with more than a service should send."""

import json

import pytest
from playwright.sync_api import expect

# `mock(start, again)` is a client whose responses repeat `again` for ever, if it is given.
MOCKS = """() => {
    performance.now = () => 0; // or a stall would end a reading of markdown before the bound that is tested
    window.requests = 0;
    window.mock = (start, again, status = 200) => new Client({ url: "", fetch: async () => {
        requests++;
        const [first, more] = [start, again].map((text) => new TextEncoder().encode(text));
        const pull = (stream) => (again ? stream.enqueue(more) : stream.close());
        return new Response(new ReadableStream({ start: (stream) => stream.enqueue(first), pull }), { status });
    }});
    window.sse = (fields) => `data: ${JSON.stringify({ id: 1, type: "run.completed", ...fields })}\\n\\n`;
    window.follow = (client) => Array.fromAsync(client.events("r"));
    window.refusal = (request) => request.catch((error) => [error.code, error.message, requests]);
}"""


@pytest.fixture
def js(site, visit, bundle):
    site.files["host.js"] = bundle("""
        import { Chat, Client } from "./src/index.ts";
        import { lex, lexGrowing } from "./src/widget/lexer.ts";
        Object.assign(window, { Chat, Client, lex, lexGrowing });
    """)
    site.show("")
    tab = visit(site.url)
    tab.js(MOCKS)
    return tab.js


@pytest.fixture
def show(tab):
    """Opens a conversation of one turn, which has these events."""

    def show(*events):
        run = {"id": "r", "status": "completed", "operations": [], "feedback": None, "error": None}
        turn = {"run": run, "events": [each | {"id": number} for number, each in enumerate(events, 1)]}
        page = json.dumps({"turns": [turn], "next_cursor": None})
        tab.js("(page) => { chat.fetch = async () => new Response(page); return chat.updateComplete }", page)
        tab.js("chat.openConversation('c')")

    return show


def proposal(arguments, id="o"):
    preview = {"summary": "Save", "changes": [], "effects": [], "irreversible": False}
    times = {"created_at": "2030-01-01T00:00:00Z", "expires_at": "2030-01-01T00:15:00Z"}
    fields = {"id": id, "tool": "save", "title": "Save", "status": "proposed", "display": []}
    return {"type": "operation.updated", "operation": fields | times | {"arguments": arguments, "preview": preview}}


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ("follow(mock('data: ', 'x'.repeat(1e5)))", "An event is over 4 million"),
        ("follow(mock('', `data: ${'x'.repeat(1e5)}\\n`))", "An event is over 4 million"),
        ("follow(mock(sse({ text: 'x'.repeat(5e6) })))", "An event is over 4 million"),
        ("""follow(mock(`data: [1234567890123456, "${'\\\\"'.repeat(1e6)}\\n\\n`))""", "not JSON"),
        ("mock('', 'x'.repeat(1e6)).run('r')", "A reply is over 64 million"),
    ],
)
def test_an_endless_or_broken_response_is_refused_once(js, request_, cause):
    code, message, requests = js(f"refusal({request_})")
    assert (code, requests) == ("bad_response", 1) and cause in message


def test_what_is_within_the_limits_arrives(js):
    many = "sse({ type: 'text.delta', text: 'x'.repeat(3.9e6) }).repeat(3) + sse()"
    assert js(f"follow(mock({many})).then((events) => events.length)") == 4
    escapes = """mock(`{"text": "${'\\\\n'.repeat(8e6)}", "id": 18446744073709551615}`).run("r")"""
    assert js(f"{escapes}.then(({{ text, id }}) => [text.length, id])") == [8e6, "18446744073709551615"]


def test_an_endless_error_page_gives_its_status(js):
    assert js("refusal(mock('', 'x'.repeat(1e4), 403).run('r'))") == ["http_error", "The service answered 403.", 1]


def test_an_endless_message_is_refused(show, tab):
    show(*[{"type": "text.delta", "message_id": "m", "text": "x" * 2_000_001}] * 2)
    expect(tab.error).to_contain_text("A message is over 4 million")


def test_markdown_is_read_up_to_each_bound(js):
    def is_read(text):
        return js("(text) => lex(text) !== null", text)

    for nested in ("> ", "- "):
        assert is_read(f"{nested * 30}a") and not is_read(f"{nested * 31}a")
    header = f"{'|a' * 200}|\n{'|-' * 200}|\n"
    assert is_read(header + f"{'|x' * 200}|\n" * 20) and not is_read(header + "x\n" * 200)
    definition = f"[a]: /{'x' * 2000}\n\n"
    assert is_read(definition + "[a] " * 5) and not is_read(definition + "[a] " * 500)
    kinds = js("[9998, 9999].map((length) => lex(`*${'a'.repeat(length)}*`)[0].tokens[0].type)")
    assert kinds == ["em", "plain"]
    assert js("() => { let now = 0; performance.now = () => (now += 600); return lex('a') }") is None


def test_a_long_block_is_not_read_again_for_each_word(js):
    readings = js("""() => {
        const results = new Set();
        for (let length = 50_000; length < 60_000; length += 5) results.add(lexGrowing("```\\n" + "a".repeat(length)));
        return results.size;
    }""")
    assert 10 < readings < 30


@pytest.mark.parametrize(
    ("text", "notice"),
    [("> " * 31 + "a", "too complex to format"), ("word " * 40_001, "too long to show")],
    ids=["deep", "long"],
)
def test_a_reply_past_a_bound_says_so(show, tab, text, notice):
    show({"type": "message", "message_id": "m", "text": text})
    expect(tab.answers).to_contain_text(notice)
    expect(tab.answers).to_contain_text(text[:100])


def test_many_hidden_characters_are_named_in_the_text(show, tab):
    show(proposal({"few": "a\u200b" * 500, "many": ["b\u202e"] * 501}))
    expect(tab.card.locator("mark")).to_have_count(500)
    assert tab.card.text_content().count("b⟦U+202E⟧") == 501


@pytest.mark.parametrize("value", ["x" * 1_000_000, json.loads("[" * 100 + "]" * 100)], ids=["long", "deep"])
def test_what_cannot_be_shown_cannot_be_approved(show, tab, value):
    show(proposal({"value": value}))
    expect(tab.card).to_contain_text("too large to show")
    expect(tab.button("Approve")).to_be_disabled()
    expect(tab.button("Deny")).to_be_enabled()
    show(proposal({"value": value}), proposal({"value": "x" * 900_000}, "other"))
    expect(tab.button("Approve 1 of 2")).to_be_enabled()


def test_decisions_go_two_hundred_at_a_time(js):
    assert js("""mock('{"results": []}').decide(Array(401).fill({})).then(() => requests)""") == 3
