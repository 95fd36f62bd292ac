"""The gate, the limits, and whatever a model or a tool may produce."""

import asyncio
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.clocks import outlast
from tests.support.ledger import ANN, approve, pay, statuses
from yada import Agent, Change, Context, Identity, Limits, Preview, Refused, Runtime, read, write
from yada.core.messages import Call, Reply, Usage
from yada.testing import Fake, call


async def test_a_hidden_tool_is_neither_offered_nor_callable(start, ledger):
    me = (await start(ledger.model([pay(), call("nothing")], "Sorry."), ledger.tools)).for_user(Identity("guest"))
    run = await me.run("pay")
    assert (run.operations, [tool.name for tool in ledger.requests[0].tools]) == ([], ["balance"])
    assert ledger.told[0].replace("pay", "nothing") == ledger.told[1]


async def hangs():
    await outlast(20)
    return True


async def says_no():
    return False


def raises():
    raise KeyError("secret")


@pytest.mark.parametrize("check", [raises, hangs, says_no, lambda: None])
@pytest.mark.parametrize("kind", ["visible", "authorize"])
async def test_a_check_that_does_not_say_yes_refuses(start, ledger, kind, check):
    def look() -> None:
        ledger.reads.append("look")

    tool = read(look, visible=lambda who: check()) if kind == "visible" else read(look)
    if kind == "authorize":
        tool.authorize(lambda: check())
    runtime = await start(ledger.model([call("look")], "Sorry."), [tool], limits=Limits(tool_seconds=20))
    assert (await runtime.for_user(ANN).run("look")).output == "Sorry."
    assert not ledger.reads
    assert "secret" not in ledger.told[0]


BAD_ARGUMENTS = [
    *("{", "[]", "null", "", '{"amount": "lots"}', '{"amount": 1, "more": 2}', '{"amount": NaN}'),
    '{"amount": 1, "fault": "\\ud800"}',
    '{"amount": ' + "[" * 5000 + "]" * 5000 + "}",
    '{"amount": 1, "fault": "' + "x" * 300_000 + '"}',
]


async def test_bad_arguments_are_explained_to_the_model(start, ledger):
    model = ledger.model([Call("pay", each) for each in BAD_ARGUMENTS], "Sorry.")
    run = await (await start(model, ledger.tools, limits=Limits(failures=20))).for_user(ANN).run("pay")
    assert (run.output, run.operations) == ("Sorry.", [])
    assert [text.split(":")[0] for text in ledger.told] == ["Invalid arguments"] * len(BAD_ARGUMENTS)


async def test_missing_repeated_and_illegal_call_ids_get_their_own(start, ledger):
    calls = [Call("balance", '{"account": "a"}', id) for id in ("", "same", "same", "no spaces", "x" * 99)]
    run = await (await start(ledger.model(calls, calls, "Done."), ledger.tools)).for_user(ANN).run("read")
    assert (run.output, len(ledger.reads)) == ("Done.", 10)


async def cancelled():
    raise asyncio.CancelledError


def refuses():
    raise Refused("No such record.")


@pytest.mark.parametrize(
    ("body", "told"),
    [
        (raises, "The tool failed."),
        (cancelled, "The tool failed."),
        (sys.exit, "The tool failed."),
        (hangs, "The tool timed out."),
        (refuses, "No such record."),
    ],
)
async def test_a_failing_read_costs_only_its_result(start, ledger, body, told):
    tool = read(lambda: body(), name="look")
    runtime = await start(ledger.model([call("look")], "Sorry."), [tool], limits=Limits(tool_seconds=20))
    assert ((await runtime.for_user(ANN).run("look")).output, ledger.told) == ("Sorry.", [told])


async def test_reads_run_together_up_to_the_limit(start):
    running, most, three = set(), [], asyncio.Barrier(3)

    @read
    async def look(n: int) -> None:
        running.add(n)
        most.append(len(running))
        await three.wait()
        running.remove(n)

    runtime = await start([[call("look", n=n) for n in range(9)], "Done."], [look], limits=Limits(concurrency=3))
    assert ((await runtime.for_user(ANN).run("look")).output, max(most)) == ("Done.", 3)


READ = call("balance", account="a")


@pytest.mark.parametrize(
    ("limit", "turn", "requests", "reads"),
    [
        ({"rounds": 3}, [READ], 3, 3),
        ({"tool_calls": 5}, [READ, READ], 3, 4),
        ({"failures": 2}, [call("nothing")], 3, 0),
        ({"total_tokens": 250}, Reply(calls=[READ], usage=Usage(90, 10)), 3, 3),
        ({"output_tokens": 10}, Reply("Let me", [READ, pay()], cut_short=True), 1, 0),
        ({"run_seconds": 20}, [call("dawdle")], 1, 1),
    ],
)
async def test_each_limit_ends_the_run_and_leaves_the_conversation_usable(start, ledger, limit, turn, requests, reads):
    @read
    async def dawdle() -> None:
        ledger.reads.append("dawdle")
        await hangs()

    me = (await start(ledger.model(turn), [*ledger.tools, dawdle], limits=Limits(**limit))).for_user(ANN)
    run = await me.run("go")
    assert (run.status, run.error.code, run.operations) == ("failed", "limit_exceeded", [])
    assert next(iter(limit)) in run.error.message
    assert (len(ledger.requests), len(ledger.reads)) == (requests, reads)
    assert (await me.run("hello", conversation_id=run.conversation_id)).output == "Hello."


async def test_waiting_for_the_user_is_not_run_time(start, ledger, store_clock):
    me = (await start(ledger.model([pay()], "Done."), ledger.tools, limits=Limits(run_seconds=60))).for_user(ANN)
    run = await me.run("pay")
    store_clock.skip_ahead(61)
    await outlast(61)
    assert (await approve(me, run)).output == "Done."


async def test_long_output_is_cut_between_characters_with_a_notice(start, ledger):
    tool = read(lambda: "é" * 5_000_000, name="dump")
    runtime = await start(ledger.model([call("dump")], "Done."), [tool], limits=Limits(tool_output_bytes=101))
    await runtime.for_user(ANN).run("dump")
    assert ledger.told == ["é" * 50 + "\n[Truncated: only the first 50 of 5000000 characters are shown.]"]


async def test_the_context_carries_deps_page_progress_and_display(start, ledger):
    @read(title="Look around")
    def look(ctx: Context[dict]) -> list:
        ctx.progress("Halfway")
        ctx.display({"chart": [1, 2]})
        return [ctx.deps["answer"], ctx.page, ctx.identity.user]

    model = ledger.model([call("look")], "Done.")
    runtime = await start(model, [look], deps={"answer": "deep"}, instructions=lambda who: f"Serve {who.user}.")
    me = runtime.for_user(ANN)
    run = await me.run("look", page={"record": 7})

    events = {event.type: event async for event in me.events(run.id)}
    assert (events["tool.started"].title, events["tool.progress"].text) == ("Look around", "Halfway")
    assert events["tool.finished"].display == [{"chart": [1, 2]}]
    assert "deep" not in repr(events)
    assert '{"record":7}' in ledger.told[0]
    assert ledger.told[1] == '["deep",{"record":7},"ann"]'
    assert (ledger.requests[0].instructions, ledger.requests[0].messages[-1].text) == ("Serve ann.", "look")


awkward = st.text(st.sampled_from('a \0\n"\\\ud800\udc00\u2028\u202e\ufeff😀'), max_size=12)


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(text=awkward)
async def test_no_text_can_break_a_run_or_the_next(tmp_path_factory, ledger, text):
    @read
    def echo(ctx: Context) -> dict:
        ctx.progress(text)
        ctx.display({"text": text})
        return {text: text}

    @write
    def send() -> None:
        raise Refused(text)

    send.preview(lambda: Preview(text, text, [Change(text, text, [text])], [text]))
    first = Reply(text, [call("echo"), call("send"), Call(text, text, text)])
    agent = Agent(Fake(ledger.model(first, f"{text}."), word_seconds=0.001), tools=[echo, send])
    async with Runtime(agent, store=f"sqlite:///{tmp_path_factory.mktemp('store')}/yada.db") as runtime:
        me = runtime.for_user(ANN)
        run = await approve(me, await me.run(f"{text}?", page={text: text}))
        assert (run.status, statuses(run)) == ("completed", ["failed"])
        assert ledger.told[1].startswith("{")
        assert (await me.run("hello", conversation_id=run.conversation_id)).output == "Hello."
        assert len((await me.conversation(run.conversation_id)).turns) == 2
