import logging

import pytest
from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support import eventually
from tests.support.clocks import ask_once_for_receipts
from tests.support.shop import ANN, Shop, approved, script
from yada import Agent, Runtime, read
from yada.core import run_rules
from yada.core.transaction import Claim
from yada.runtime import upkeep
from yada.testing import Fake, call


class Collector:
    def __init__(self):
        self._exporter, self._reader, self.points = InMemorySpanExporter(), InMemoryMetricReader(), {}
        self.tracers = TracerProvider(shutdown_on_exit=False)
        self.tracers.add_span_processor(SimpleSpanProcessor(self._exporter))
        meters = MeterProvider([self._reader], shutdown_on_exit=False)
        self.options = {"tracer_provider": self.tracers, "meter_provider": meters}

    def spans(self, prefix=""):
        return [span for span in self._exporter.get_finished_spans() if span.name.startswith(prefix)]

    def metric(self, name, **labels):
        for resource in getattr(self._reader.get_metrics_data(), "resource_metrics", ()):
            self.points |= {
                each.name: each.data.data_points for scope in resource.scope_metrics for each in scope.metrics
            }
        points = [
            point for point in self.points.get(name, ()) if set(labels.values()) <= set(point.attributes.values())
        ]
        return sum(point.value if hasattr(point, "value") else point.sum for point in points)


@pytest.fixture
def otel(monkeypatch):
    monkeypatch.setattr(upkeep, "GAUGE_SECONDS", 0.05)
    return Collector()


async def test_a_run_is_one_trace_across_workers(store, otel):
    first, second = (Runtime(Agent(Fake(script), tools=Shop().tools), store=store, **otel.options) for _ in range(2))
    async with first:
        run = await first.for_user(ANN).run("refund 1")
    async with second:
        await second.for_user(ANN).approve(run.operations[0].id, digest=run.operations[0].digest)
        await second.for_user(ANN).wait(run.id)
    assert [span.name for span in otel.spans()] == [
        *("chat scripted", "preview refund", "invoke_agent default"),
        *("preview refund", "execute_tool refund", "chat scripted", "invoke_agent default"),
    ]
    assert len({span.context.trace_id for span in otel.spans()}) == 1
    chat = otel.spans("chat")[0]
    assert chat.kind == trace.SpanKind.CLIENT and chat.parent.span_id == otel.spans("invoke")[0].context.span_id
    assert (chat.attributes["gen_ai.provider.name"], chat.attributes["gen_ai.usage.input_tokens"]) == ("fake", 90)
    assert otel.spans("execute")[0].attributes["yada.operation.id"] == run.operations[0].id
    assert (otel.metric("gen_ai.client.token.usage", type="input"), otel.metric("yada.cost")) == (180, 0.5)
    for name in ("gen_ai.client.operation.duration", "yada.tool.duration", "yada.run.duration"):
        assert otel.metric(name) > 0


async def test_the_callers_trace_reaches_a_tool_in_its_thread(start, otel):
    @read
    def where() -> str:
        """Name the trace."""
        return str(trace.get_current_span().get_span_context().trace_id)

    runtime = await start(
        lambda request: request.messages[-1].text if request.round else call("where"), [where], **otel.options
    )
    with otel.tracers.get_tracer("app").start_as_current_span("request") as span:
        run = await runtime.for_user(ANN).run("hi")
    assert run.output == str(span.get_span_context().trace_id)


async def test_an_unresolved_write_is_counted_and_no_content_leaves(start, otel, monkeypatch, caplog):
    ask_once_for_receipts(monkeypatch)
    caplog.set_level(logging.DEBUG, "yada")
    shop = Shop(has_receipts=True)
    runtime = await start(script, shop.tools, **otel.options)
    me = runtime.for_user(ANN)
    await me.run("look SECRET")
    await approved(me, "SECRET")
    run = await shop.lose(me, "SECRET-2")
    await eventually(lambda: otel.metric("yada.operations.unresolved") == 1 and len(otel.spans("invoke")) == 5)
    assert otel.metric("yada.operation.transitions", status="unresolved") == 1
    assert otel.spans("execute")[-1].attributes["error.type"] == "ConnectionResetError" and otel.spans("receipt refund")
    assert "SECRET" not in str([[span.to_json() for span in otel.spans()], otel.points, caplog.messages])
    warnings = [each for each in caplog.records if each.name == "yada.engine" and each.levelno >= logging.WARNING]
    assert len(warnings) == 2 and {each.run_id for each in warnings} == {run.id}


async def test_a_failed_run_marks_its_spans(start, otel):
    await (await start([], **otel.options)).for_user(ANN).run("hi")
    await eventually(lambda: otel.spans("invoke"))
    assert [span.attributes["error.type"] for span in otel.spans()] == ["bad_request", "model_bad_request"]
    assert not any(span.status.is_ok for span in otel.spans())


async def test_the_queue_and_lost_leases_are_measured(start, otel):
    front = await start(script, worker=False, **otel.options)
    run = await front.for_user(ANN).submit("hi")
    await eventually(lambda: otel.metric("yada.queue.depth") == 1 and otel.metric("yada.queue.age") > 0)
    await front.node().store.commit(run.conversation_id, lambda tx: run_rules.claim(tx, Claim("dead", {"default"}, 0)))
    await start(script, **otel.options)
    await front.for_user(ANN).wait(run.id)
    await eventually(lambda: otel.metric("yada.queue.depth") == 0 and otel.metric("yada.lease.losses") == 1)
    assert "Recovered after a lost lease" in (await front.operator.timeline(run.id)).steps[2].label


async def test_without_an_sdk_no_span_is_made(start):
    runtime = await start(script)
    assert not runtime.node().host.telemetry.is_on
