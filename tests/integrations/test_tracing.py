import asyncio
import json
import subprocess
import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode
from support.server import Server, calls, error, text

from toolbind import InMemorySaver, ModelError, ScriptedModel, create_agent, enable_tracing, interrupt, tool

CONFIG = {"configurable": {"thread_id": "t1"}}


@pytest.fixture
def provider():
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    provider.spans = exporter.get_finished_spans
    return provider


def paths(provider):
    spans = {span.context.span_id: span for span in provider.spans()}

    def path(span):
        return f"{path(spans[span.parent.span_id])} > {span.name}" if span.parent else span.name

    return sorted(map(path, spans.values()))


def named(provider, prefix):
    return [span for span in provider.spans() if span.name.startswith(prefix)]


async def drain(stream):
    return [item async for item in stream]


RUNS = {
    "invoke": lambda agent: agent.invoke("SECRET", CONFIG),
    "ainvoke": lambda agent: asyncio.run(agent.ainvoke("SECRET", CONFIG)),
    "stream": lambda agent: list(agent.stream("SECRET", CONFIG, stream_mode="messages")),
    "astream": lambda agent: asyncio.run(drain(agent.astream("SECRET", CONFIG, stream_mode="messages"))),
}


@pytest.mark.parametrize("run", RUNS)
def test_spans_nest_and_hold_no_content(provider, run, caplog):
    own = provider.get_tracer("app")

    @tool
    def look(word: str) -> str:
        """Look a word up."""
        with own.start_as_current_span("query"):
            return "SECRET"

    script = calls(("look", {"word": "SECRET"}), ("look", {"word": "SECRET 2"})), text("SECRET")
    with Server(*script) as server, enable_tracing(provider), own.start_as_current_span("request"):
        RUNS[run](create_agent(server.model(temperature=0.5), [look], name="helper"))
    below = ["", " > node tools"] + 2 * [" > node model", " > node model > chat mock"]
    below += 2 * [" > node tools > execute_tool look", " > node tools > execute_tool look > query"]
    assert paths(provider) == sorted(["request", *(f"request > invoke_agent helper{path}" for path in below)])
    chat = named(provider, "chat")[0]
    assert chat.kind is SpanKind.CLIENT
    assert {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "mock",
        "gen_ai.request.temperature": 0.5,
        "gen_ai.response.id": "chatcmpl-1",
        "gen_ai.response.finish_reasons": ("tool_calls",),
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 5,
        "server.address": "127.0.0.1",
    }.items() <= dict(chat.attributes).items()
    assert named(provider, "invoke_agent")[0].attributes["gen_ai.conversation.id"] == "t1"
    assert not [span.name for span in provider.spans() if "SECRET" in span.to_json()]
    assert not caplog.records  # OpenTelemetry logs a bad attribute or a context that was not restored


def test_content_is_recorded_on_request(provider):
    def add(a: int, b: int) -> int:
        """Add."""
        return a + b

    with Server(calls(("add", {"a": 1, "b": 2})), text("Three")) as server, enable_tracing(provider, content=True):
        create_agent(server.model(), [add]).invoke("Sum?")
    tool_span, chat = named(provider, "execute_tool")[0].attributes, named(provider, "chat")[1].attributes
    call_id = tool_span["gen_ai.tool.call.id"]
    assert tool_span["gen_ai.tool.call.arguments"] == '{"a": 1, "b": 2}'
    assert tool_span["gen_ai.tool.call.result"] == "3"
    assert [message["parts"] for message in json.loads(chat["gen_ai.input.messages"])] == [
        [{"type": "text", "content": "Sum?"}],
        [{"type": "tool_call", "id": call_id, "name": "add", "arguments": {"a": 1, "b": 2}}],
        [{"type": "tool_call_response", "id": call_id, "response": "3"}],
    ]
    assert json.loads(chat["gen_ai.output.messages"])[0]["parts"] == [{"type": "text", "content": "Three"}]
    assert chat["toolbind.request.body"].encode() == server.requests[1].body


def test_an_error_marks_its_spans_without_its_text(provider):
    with Server(error(400, "SECRET")) as server, enable_tracing(provider), pytest.raises(ModelError):
        create_agent(server.model(), []).invoke("Hi")
    marks = [(span.status.status_code, span.attributes["error.type"]) for span in provider.spans()]
    assert marks == [(StatusCode.ERROR, "ModelError")] * 3
    assert not [span.name for span in provider.spans() if "SECRET" in span.to_json()]


def test_a_pause_or_a_stream_left_early_is_no_error(provider):
    def ask() -> str:
        """Ask."""
        return interrupt("Sure?")

    agent = create_agent(ScriptedModel([{"name": "ask"}, "a b c"]), [ask], checkpointer=InMemorySaver())
    with enable_tracing(provider):
        assert "__interrupt__" in agent.invoke("Go", CONFIG)
        next(stream := agent.stream("Go", {"configurable": {"thread_id": "2"}}, stream_mode="messages"))
        stream.close()
    assert len(named(provider, "invoke_agent")) == 2
    assert len(named(provider, "execute_tool")) == 1
    assert {span.status.status_code for span in provider.spans()} == {StatusCode.UNSET}


def test_enabling_twice_does_not_double_and_disabling_stops(provider):
    model = ScriptedModel(["a", "b"])
    enable_tracing(provider)
    tracing = enable_tracing(provider)
    model.invoke("Hi")
    tracing.disable()
    model.invoke("Hi")
    assert paths(provider) == ["chat ScriptedModel"]


def test_opentelemetry_is_not_even_imported_when_off():
    program = (
        "import sys, toolbind as t; t.create_agent(t.ScriptedModel(['a']), []).invoke('Hi');"
        "sys.exit('opentelemetry' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
