"""The client without the widget."""

import pytest
from playwright.sync_api import expect


@pytest.fixture
def open_client(visit, bundle):
    def open_client(site):
        site.files["host.js"] = bundle("""
            import { Chat, Client } from "./src/index.ts";
            window.Chat = Chat;
            window.connect = (options) => new Client({ url: "/assistant/", getToken: () => "ann", ...options });
        """)
        site.show("")
        return visit(site.url)

    return open_client


def test_the_verbs(site, open_client):
    outcome = open_client(site).js("""async () => {
        const client = connect(), run = await client.submit({ input: "move Kim Lee" });
        for await (const event of client.events(run.id)) if (event.type === "run.waiting") break;
        const [kim, lee] = (await client.run(run.id)).operations;
        const wrong = await client.approve({ ...kim, digest: "other" }).catch((error) => [error.status, error.code]);
        await client.approve(kim);
        await client.deny(lee, "Not yet");
        let last, pastTheEnd = 0;
        for await (last of client.events(run.id));
        for await (const _ of client.events(run.id, { after: last.id })) pastTheEnd++;
        const { message } = await client.operation(lee.id);
        await client.deleteConversation(run.conversation_id);
        const gone = await client.events(run.id).next().catch((error) => error.code);
        return [wrong, last.type, pastTheEnd, message, gone, await client.me()];
    }""")
    ann = {"tenant": "default", "user": "ann"}
    assert outcome == [[409, "digest_mismatch"], "run.completed", 0, "Not yet", "not_found", ann]
    assert site.moves == ["Kim"]


def test_a_stream_that_keeps_breaking_mid_event_gives_each_event_once(serve, open_client):
    events, connections = open_client(serve(word_seconds=0.005)).js("""async () => {
        let connections = 0;
        const client = connect({ async fetch(url, init) {
            const response = await fetch(url, init);
            if (init.headers.accept !== "text/event-stream" || ++connections > 3) return response;
            const { value } = await response.body.pipeThrough(new TextDecoderStream()).getReader().read();
            return new Response(`${value.split(/\\r?\\n\\r?\\n/)[0]}\\n\\nid: 999\\ndata: {"type": "text.del`);
        }});
        const run = await client.submit({ input: "report" });
        return [await Array.fromAsync(client.events(run.id)), connections];
    }""")
    ids = [each["id"] for each in events]
    assert connections == 4 and ids == sorted(set(ids))
    types = [each["type"] for each in events if each["type"] != "text.delta"]
    assert types == ["run.started", "tool.started", "tool.finished", "message", "run.completed"]


def test_a_silent_connection_is_replaced(site, visit):
    tab, streams = visit(site.url, alone=True), []
    tab.page.clock.install()
    tab.page.on("request", lambda request: "/events" in request.url and streams.append(request.url))
    tab.type("slow")
    expect(tab.page.locator("[part=tool]")).to_contain_text("Page 1 of 3")
    tab.wait(lambda: tab.page.clock.fast_forward(46_000) or len(streams) > 1)
    site.may_finish.set()
    expect(tab.answers).to_have_text("That is settled.")
    assert not streams[-1].endswith("after=0")


def test_requests_refused_together_share_one_refresh(site, open_client):
    asked = open_client(site).js("""async () => {
        const asked = [];
        const client = connect({ getToken: ({ refresh }) => (asked.push(refresh), refresh ? "ann" : "expired") });
        await Promise.all([1, 2, 3, 4].map(() => client.conversations()));
        return asked;
    }""")
    assert asked == [False, True]


def test_the_store_sends_once_and_keeps_unchanged_turns(site, open_client):
    outcome = open_client(site).js("""async () => {
        const chat = new Chat(connect());
        const idle = () => new Promise((resolve) => chat.subscribe((state) => state.busy || resolve(state)));
        const sent = await Promise.all([chat.send("say a"), chat.send("say a")]);
        const before = await idle();
        await chat.send("say b");
        const after = await idle();
        return [sent, before.turns.length, after.turns[0] === before.turns[0], after.turns[1].parts[0].text];
    }""")
    assert outcome == [[True, False], 1, True, "b"]
    assert site.asked == ["say a", "say b"]


def test_a_throttled_retry_keeps_the_key_of_a_message_that_arrived(site, open_client):
    keys = open_client(site).js("""async () => {
        const keys = [];
        const chat = new Chat(connect({ async fetch(url, init) {
            const attempt = init.method && keys.push(init.headers["idempotency-key"]);
            if (attempt === 2) return new Response("", { status: 429 });
            const response = await fetch(url, init);
            return attempt === 1 ? new Response("", { status: 504 }) : response;
        }}));
        await chat.send("say once").catch(() => chat.send("say once"));
        return keys;
    }""")
    assert keys == keys[:1] * 3
