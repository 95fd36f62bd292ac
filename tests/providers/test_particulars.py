"""What only one provider does, settings, and the SDKs' clients."""

import base64
import json
import re
import struct
import subprocess
import sys
import time
import zlib
from email.utils import formatdate

import pytest

from tests.providers.asking import ask, exchange, outcome
from tests.providers.wires import WIRES, Raw, Server, Turn, error
from yada import Agent, ConfigError, Identity, Limits, Runtime
from yada.core.messages import Call, Message, ToolSpec
from yada.providers import Anthropic, OpenAI, OpenAICompatible, provider_for
from yada.providers.failures import failure

ANTHROPIC, OPENAI, GEMINI, CHAT = (WIRES[name] for name in ("anthropic", "openai", "gemini", "openai-compatible"))
HI = Message("user", "Hi")
TWO_CALLS = Turn(["Wait."], [("a", "{}"), ("b", '{"x": 1}')], secret="sig")


async def test_anthropic_blocks_go_back_in_order(serve):
    server, provider = await serve(ANTHROPIC, [TWO_CALLS] * 2)
    await ask(provider, HI, *exchange(await ask(provider)))
    assert server.bodies[1]["messages"][1]["content"] == [
        {"type": "thinking", "thinking": "Hmm.", "signature": "sig"},
        {"type": "text", "text": "Wait."},
        {"type": "tool_use", "id": "toolu_0", "name": "a", "input": {}},
        {"type": "redacted_thinking", "data": "sig-1"},
        {"type": "tool_use", "id": "toolu_1", "name": "b", "input": {"x": 1}},
    ]


async def test_anthropic_sends_a_signature_whole(serve):
    events = list(ANTHROPIC.events(TWO_CALLS))
    events[1]["content_block"]["signature"] = "earlier"
    _, provider = await serve(ANTHROPIC, [Raw([*map(ANTHROPIC.frame, events)])])
    assert (await ask(provider)).native.data[0]["signature"] == "sig"


async def test_parameters_that_anthropic_refuses_are_renamed_and_named_back(serve):
    schema = {"type": "object", "properties": {"$top": {}, "_top": {}, "größe": {}}, "required": ["$top"]}
    written = {"_top_2": 1, "_top": 2, "gr__e": 3}
    server, provider = await serve(ANTHROPIC, [Turn([], [("a", json.dumps(written))])] * 2)
    reply = await ask(provider, tools=(tools := [ToolSpec("a", "", schema)]))
    assert json.loads(reply.calls[0].arguments) == {"$top": 1, "_top": 2, "größe": 3}
    await ask(provider, HI, *exchange(reply), tools=tools)
    sent = server.bodies[1]["tools"][0]["input_schema"]
    assert (list(sent["properties"]), sent["required"]) == (list(written), ["_top_2"])
    assert server.bodies[1]["messages"][1]["content"][0]["input"] == written


@pytest.mark.parametrize(
    "wire, rejection",
    [
        (ANTHROPIC, error(400, {"error": {"message": "Invalid `data` in `redacted_thinking` block"}})),
        (OPENAI, Raw([OPENAI.frame({"type": "error", "code": "invalid_encrypted_content"})])),
    ],
)
async def test_rejected_reasoning_is_left_out(serve, wire, rejection):
    server, provider = await serve(wire, [TWO_CALLS, rejection, Turn(["Fine."])])
    assert (await ask(provider, HI, *exchange(await ask(provider)))).text == "Fine."
    assert ['"sig"' in json.dumps(body) for body in server.bodies] == [False, True, False]


async def test_anthropic_caches_the_instructions_and_the_conversation(serve):
    mark = {"type": "ephemeral", "ttl": "1h"}
    for settings, expected in ({}, {"type": "ephemeral"}), ({"extra": {"cache_control": mark}}, mark):
        server, provider = await serve(ANTHROPIC, [Turn(["Hi"])] * 2, **settings)
        for _ in range(2):
            await ask(provider, instructions="Help.")
        for body in server.bodies:
            assert (
                body["system"][0]["cache_control"] == body["messages"][-1]["content"][-1]["cache_control"] == expected
            )
            assert "cache_control" not in body


async def test_thinking_that_is_bound_to_old_instructions_is_left_out_from_then_on(serve, start):
    def answer(body):
        instructions = body["system"][0]["text"]
        blocks = [block for message in body["messages"] for block in message["content"]]
        if any(block.get("signature", instructions) != instructions for block in blocks):
            message = "Invalid block. The block is bound to a different conversation."
            return error(400, {"error": {"type": "invalid_request_error", "message": message}})
        return Turn(["Hi"], secret=instructions)

    server, provider = await serve(ANTHROPIC, answer)
    conversation = None
    for instructions in "old", "new", "new":
        me = (await start(provider, instructions=instructions)).for_user(Identity(user="ann"))
        run = await me.run("Hi", conversation_id=conversation)
        conversation = run.conversation_id
        assert run.output == "Hi"
    signatures = [
        [b["signature"] for m in body["messages"] for b in m["content"] if "signature" in b] for body in server.bodies
    ]
    assert signatures == [[], ["old"], [], ["new"]]


@pytest.mark.parametrize(
    "name, stop, kind",
    [
        ("anthropic", "schema_enforcement_failed", "broken_stream"),
        ("anthropic", "model_context_window_exceeded", "context_overflow"),
        ("gemini", "MALFORMED_FUNCTION_CALL", "broken_stream"),
        ("gemini", "ESCALATION", "refusal"),
        ("gemini", "PUP_LIMITED_DISABLED", "bad_key"),
        ("deepseek", "insufficient_system_resource", "overloaded"),
        ("llamacpp", "length", "context_overflow"),  # well before the output limit
        ("ollama", "length", "context_overflow"),
    ],
)
async def test_stops_that_are_failures(serve, name, stop, kind):
    _, provider = await serve(WIRES[name], [Turn(["Hi"], [("a", "{}")], stop=stop)])
    assert (await outcome(provider, output_tokens=1000)).kind == kind


async def test_reasoning_without_its_encrypted_content_is_dropped_with_the_ids(serve):
    events = list(OPENAI.events(TWO_CALLS))
    del events[2]["item"]["encrypted_content"]
    server, provider = await serve(OPENAI, [Raw([*map(OPENAI.frame, events)]), TWO_CALLS])
    await ask(provider, HI, *exchange(await ask(provider)))
    assert not any("id" in item or item["type"] == "reasoning" for item in server.bodies[1]["input"])


async def test_gemini_signs_the_first_call_and_echoes_ids(serve):
    events = list(GEMINI.events(TWO_CALLS))
    events[2]["candidates"][0]["content"]["parts"][0]["functionCall"]["id"] = "g1"
    server, provider = await serve(GEMINI, [Raw([*map(GEMINI.frame, events)]), TWO_CALLS])
    foreign = Call("c", "{}", "f1")
    history = [HI, Message("assistant", "", [foreign]), Message("tool", "no", answers=foreign, is_error=True)]
    await ask(provider, *history, *exchange(await ask(provider)))
    _, other, failed, own, results = (content["parts"] for content in server.bodies[1]["contents"])
    assert base64.b64decode(other[0]["thoughtSignature"]) == b"skip_thought_signature_validator"
    assert failed[0]["functionResponse"]["response"] == {"error": "no"}
    assert [part.get("thoughtSignature") for part in own] == [None, "sig", None]
    assert [part["functionResponse"].get("id") for part in results] == [None, "g1"]


async def test_gemini_stops_at_its_limit_for_one_request(serve):
    _, provider = await serve(GEMINI, [Turn(["Hi"], stop="CONTINUATION")])
    assert (await ask(provider)).cut_short


async def test_gemini_blocks_a_prompt(serve):
    _, provider = await serve(GEMINI, [Raw([GEMINI.frame({"promptFeedback": {"blockReason": "OTHER"}})])])
    assert (await outcome(provider)).kind == "refusal"


async def test_a_template_that_demands_alternating_roles(serve):
    def answer(body):
        roles = [message["role"] for message in body["messages"]]
        if roles != ["user", "assistant", "user"]:
            return error(500, {"error": {"message": "Conversation roles must alternate user/assistant/user"}})
        return Turn([body["messages"][-1]["content"]])

    server, provider = await serve(WIRES["llamacpp"], answer)
    assert [(await ask(provider, Message("user", "Unanswered"), HI)).text for _ in range(2)] == ["Hi", "Hi"]
    assert len(server.bodies) == 3


def fragment(arguments, name=None, **label):
    return {**label, "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    "fragments",
    [
        [fragment('{"x":1}', "a", index=0, id="1"), fragment('{"x":2}', "a", index=0, id="2")],
        [fragment('{"x":1}', "a", index=0, id="1"), fragment('{"x":2}', "a", index=0, id="1")],
        [fragment('{"x":1}', "a", index=0), fragment("", "a", index=0), fragment('{"x":2}', index=0)],
        [fragment({"x": 1}, "a"), fragment({"x": 2}, "a")],
        [fragment('{"x"', "a", id="1"), fragment(":1}", "a", id="1"), fragment('{"x":2}', "a", id="2")],
    ],
    ids=["one index", "one index and id", "no ids", "objects", "repeated name"],
)
async def test_badly_labelled_calls_stay_apart(serve, fragments):
    events = [*(CHAT.chunk({"tool_calls": [each]}) for each in fragments), CHAT.chunk({}, "tool_calls")]
    _, provider = await serve(CHAT, [Raw([*map(CHAT.frame, events)])])
    assert [(c.name, json.loads(c.arguments)) for c in (await ask(provider)).calls] == [
        ("a", {"x": 1}),
        ("a", {"x": 2}),
    ]


@pytest.mark.parametrize(
    "status, body, kind",
    [
        (429, {"error": {"code": "insufficient_quota"}}, "quota"),
        (400, {"error": {"type": "invalid_request_error", "message": "Your credit balance is too low"}}, "quota"),
        (429, {"status": "RESOURCE_EXHAUSTED", "quotaId": "GenerateRequestsPerDayPerProject"}, "quota"),
        (400, {"error": {"type": "exceed_context_size_error"}}, "context_overflow"),
        (400, {"status": "FAILED_PRECONDITION", "message": "Please enable billing on your project"}, "quota"),
        (
            429,
            {"code": "rate_limit_exceeded", "message": "Request too large for m on tokens per min"},
            "context_overflow",
        ),
        (429, {"code": "rate_limit_exceeded", "message": "Rate limit reached for m on tokens per min"}, "rate_limit"),
        (400, {"message": "Input tokens exceeded the limit"}, "context_overflow"),
        (200, {"error": {"type": "throttlingException"}}, "rate_limit"),
        (200, {"error": {"type": "validationException"}}, "bad_request"),
        (500, {"error": {"message": "Failed to parse grammar"}}, "bad_request"),
    ],
)
def test_the_body_outranks_the_status(status, body, kind):
    assert failure(body, status).kind == kind


def test_retry_after_as_a_date_or_nonsense():
    assert 0 < failure("", 429, {"retry-after": formatdate(time.time() + 500, usegmt=True)}).retry_seconds <= 500
    assert [failure("", 429, {"retry-after": value}).retry_seconds for value in ("soon", "nan", "-1")] == [
        None,
        None,
        0,
    ]


def test_retry_after_in_milliseconds_comes_first():
    assert failure("", 429, {"retry-after-ms": "1500", "retry-after": "2"}).retry_seconds == 1.5


async def test_a_cache_write_for_an_hour_costs_more(serve):
    events = list(ANTHROPIC.events(Turn(["Hi"])))
    events[0]["message"]["usage"]["cache_creation"] = {"ephemeral_1h_input_tokens": 10}
    _, provider = await serve(ANTHROPIC, [Raw([*map(ANTHROPIC.frame, events)])], model="claude-haiku-4-5")
    assert (await ask(provider)).usage.cost == pytest.approx((30 + 60 * 0.1 + 10 * 2 + 20 * 5) / 1e6)


def without_usage(turn):
    return Raw([CHAT.frame(event) for event in CHAT.events(turn) if "usage" not in event])


async def test_usage_that_is_not_reported_is_estimated_and_priced(serve):
    turns = [Turn(["a" * 300], [("look", json.dumps({"q": "b" * 300}))], secret="c" * 300), Turn(["a"], stop="length")]
    _, provider = await serve(CHAT, [*map(without_usage, turns)], price={"input": 1, "output": 2})
    usage = (await ask(provider, Message("user", "語" * 1000))).usage
    assert 1000 <= usage.input_tokens < 1100 and 300 <= usage.output_tokens < 350
    assert usage.cost == pytest.approx((usage.input_tokens + 2 * usage.output_tokens) / 1e6)
    assert (await ask(provider, output_tokens=77)).usage.output_tokens == 77


async def test_the_token_limit_stops_a_server_that_reports_no_usage(serve, tmp_path):
    _, provider = await serve(CHAT, [without_usage(Turn(calls=[("look", "{}")])), without_usage(Turn(["Done."]))])
    async with Runtime(Agent(provider, limits=Limits(total_tokens=10)), store=f"sqlite:///{tmp_path}/db") as runtime:
        run = await runtime.for_user(Identity("ann")).run("Hi")
    assert run.error and run.error.code == "limit_exceeded"


async def test_gemini_is_priced_under_its_full_name(serve):
    _, provider = await serve(GEMINI, [Turn(["Hi"])], model="models/gemini-2.5-flash")
    assert (await ask(provider)).usage.cost > 0


async def test_the_output_limit_leaves_room_in_a_small_window(serve):
    server, provider = await serve(CHAT, [Turn(["Hi"])], context_tokens=8192)
    await ask(provider, output_tokens=16_000)
    assert server.bodies[0]["max_tokens"] == 4096


async def test_cost_and_window_come_from_the_price_list(serve):
    _, provider = await serve(ANTHROPIC, [Turn(["Hi"])], model="claude-haiku-4-5")
    # Dollars a million: 1 in, 0.10 read from the cache, 1.25 written to it, 5 out.
    assert (await ask(provider)).usage.cost == pytest.approx((30 + 60 * 0.1 + 10 * 1.25 + 20 * 5) / 1e6)
    _, provider = await serve(OPENAI, [Turn(["Hi"])], model="gpt-4o-mini")
    await ask(provider)
    assert provider.context_tokens == 128_000
    _, provider = await serve(ANTHROPIC, [Turn(["Hi"])], model="unlisted")
    assert (await ask(provider)).usage.cost is None


@pytest.mark.parametrize("name", ["anthropic", "openai", "gemini", "deepseek"])
def test_a_missing_key_names_its_variable(name, monkeypatch):
    kind = type(provider_for(f"{name}:m"))
    for variable in (*kind.key_variables, kind.url_variable):
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(ConfigError, match=f"Set {name.upper()}_API_KEY"):
        kind("m").check()
    monkeypatch.setenv(f"{name.upper()}_API_KEY", "key\n")
    kind("m").check()


async def test_a_worker_without_its_key_does_not_start(start, monkeypatch):
    monkeypatch.delenv("DEEPSEEK_API_KEY", raising=False)
    with pytest.raises(ConfigError, match="DEEPSEEK_API_KEY"):
        await start(provider_for("deepseek:m"))


@pytest.mark.parametrize("name", ["anthropic", "openai", "gemini", "deepseek", "ollama", "llamacpp"])
def test_a_key_from_the_environment_never_travels_in_the_clear(name, monkeypatch):
    """`check` makes no connection."""
    kind = type(provider_for(f"{name}:m"))
    monkeypatch.setenv(variable := kind.key_variables[0], "made-up-key")
    with pytest.raises(ConfigError, match=f"{variable} to gateway.invalid over plain HTTP"):
        kind("m", base_url="http://gateway.invalid").check()
    kind("m", base_url="http://gateway.invalid", api_key="its-own").check()
    for url in ("https://gateway.invalid", "http://localhost:1", "http://127.0.0.2", "http://[::1]", "http://0.0.0.0"):
        kind("m", base_url=url).check()
    if kind.url_variable:
        monkeypatch.setenv(kind.url_variable, "http://gateway.invalid")
        with pytest.raises(ConfigError, match="plain HTTP"):
            kind("m").check()


def test_a_named_cloud_client_refuses_plain_http(monkeypatch):
    settings = {
        "AZURE_OPENAI_ENDPOINT": "http://gateway.invalid",
        "AZURE_OPENAI_API_KEY": "k",
        "OPENAI_API_VERSION": "1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match="plain HTTP"):
        OpenAI("m", client="azure").check()


@pytest.mark.parametrize("name", ["openai-compatible", "ollama", "llamacpp"])
async def test_no_other_vendors_key_is_picked_up(name, monkeypatch):
    for vendor in ("OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE", "DEEPSEEK", "OLLAMA", "LLAMA"):
        monkeypatch.setenv(f"{vendor}_API_KEY", f"key-of-{vendor}")
    async with Server(WIRES[name], [Turn(["Hi"])]) as server:
        await ask(provider := provider_for(f"{name}:m", base_url=server.url))
        await provider.close()
    expected = {"ollama": ["OLLAMA"], "llamacpp": ["LLAMA"]}.get(name, [])
    assert re.findall(r"key-of-(\w+)", server.heads[0]) == expected


async def test_ollama_host_may_be_bare(monkeypatch):
    async with Server(WIRES["ollama"], [Turn(["Hi"])]) as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url.removeprefix("http://"))
        provider = provider_for("ollama:qwen3:8b")
        await ask(provider)
        await provider.close()
    assert server.heads[0].startswith("POST /api/chat ") and server.bodies[0]["model"] == "qwen3:8b"


@pytest.mark.parametrize(
    "model, settings, problem",
    [
        ("claude", {}, "provider:name"),
        ("openai:m", {"temperature": 1}, "no setting 'temperature'"),
        ("openai-compatible:m", {}, "needs a base_url"),
        ("openai:m", {"base_url": "localhost:8000"}, "needs a base_url"),
        ("openai:m", {"output_tokens": "10"}, "whole number"),
        ("openai:m", {"extra": [1]}, "table"),
        ("openai:m", {"api_key": "sk\u200b1"}, "stray characters"),
        ("gemini:m", {"client": "vertex"}, "takes no client"),
        ("openai:m", {"client": "bedrock"}, "one of: azure"),
    ],
)
def test_bad_settings(model, settings, problem):
    with pytest.raises(ConfigError, match=problem):
        provider_for(model, **settings)


@pytest.mark.parametrize("module, extra", [("anthropic", "yada-harness[anthropic]"), ("boto3", "anthropic[bedrock]")])
def test_a_missing_extra_names_the_command(monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError) as raised:
        provider_for("anthropic:m", client="bedrock")
    assert f"pip install '{extra}'" in str(raised.value)


def test_naming_a_model_imports_no_sdk_and_no_prices():
    code = (
        "import sys; from yada.providers import *; Anthropic('m'), OpenAI('m');"
        "assert not {'anthropic', 'openai', 'genai_prices'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_fallback_is_named_like_a_model():
    assert [model.label for model in Agent("ollama:a", fallback="llamacpp:b").models] == ["ollama:a", "llamacpp:b"]


def aws_frame(event):
    """One message of Amazon's event stream encoding."""
    fields = {":message-type": "event", ":event-type": "chunk", ":content-type": "application/json"}
    head = b"".join(
        bytes([len(k)]) + k.encode() + struct.pack(">BH", 7, len(v)) + v.encode() for k, v in fields.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    lengths = struct.pack(">II", 16 + len(head) + len(payload), len(head))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + head + payload
    return message + struct.pack(">I", zlib.crc32(message))


@pytest.mark.parametrize("cloud", ["bedrock", "vertex", "foundry", "azure", "azure-chat"])
async def test_a_cloud_client(cloud, monkeypatch):
    import anthropic
    import openai

    wire = {"azure": OPENAI, "azure-chat": CHAT}.get(cloud, ANTHROPIC)
    script = [TWO_CALLS, error(429, {}, **{"retry-after": 3}), Raw(wire.encode(TWO_CALLS)[:2], end="drop")]
    script.append(Raw([wire.frame(wire.failure)]))
    if cloud == "bedrock":
        kind = {"content-type": "application/vnd.amazon.eventstream"}
        script[0] = Raw([*map(aws_frame, wire.events(TWO_CALLS))], headers=kind)
        script[2:] = [Raw(script[0].chunks[:2], headers=kind, end="drop")]
    async with Server(wire, script) as server:
        url = server.url
        for name, value in {
            "AZURE_OPENAI_ENDPOINT": url,
            "AZURE_OPENAI_API_KEY": "k",
            "OPENAI_API_VERSION": "v",
        }.items():
            monkeypatch.setenv(name, value)
        make, path = {
            "bedrock": (
                lambda: anthropic.AsyncAnthropicBedrock(base_url=url, api_key="k", aws_region="eu-west-1"),
                "/model/m/invoke-with-response-stream",
            ),
            "vertex": (
                lambda: anthropic.AsyncAnthropicVertex(base_url=url, access_token="k", region="r", project_id="p"),
                "/models/m:streamRawPredict",
            ),
            "foundry": (lambda: anthropic.AsyncAnthropicFoundry(base_url=url, api_key="k"), "/v1/messages"),
            "azure": (lambda: "azure", "/openai/responses?api-version=v"),
            "azure-chat": (openai.AsyncAzureOpenAI, "/openai/deployments/m/chat/completions"),
        }[cloud]
        provider = {ANTHROPIC: Anthropic, OPENAI: OpenAI, CHAT: OpenAICompatible}[wire]("m", client=(client := make()))
        reply, *failures = [await outcome(provider, tools=[ToolSpec("a", "", {})]) for _ in script]
        await (provider if cloud == "azure" else client).close()
    assert (reply.text, len(reply.calls), reply.usage.total_tokens) == ("Wait.", 2, 120) and path in server.heads[0]
    assert [each.kind for each in failures] == ["rate_limit", "broken_stream", "overloaded"][: len(failures)]
    assert failures[0].retry_seconds == 3 and len(server.bodies) == len(script)  # the SDK did not retry


async def test_anthropic_is_addressed_as_its_sdk_does(serve):
    import anthropic

    server, provider = await serve(ANTHROPIC, [Turn(["Hi"])] * 2)
    async with anthropic.AsyncAnthropic(base_url=server.url, api_key="test-key-123") as client:
        assert await ask(provider) == await ask(Anthropic("m", client=client))
    own, official = (
        {line for line in head.lower().splitlines() if line.startswith(("post", "auth", "x-api", "anthropic-"))}
        for head in server.heads
    )
    assert own == official and len(own) == 3
