import asyncio
import json
import subprocess
import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode
from support.files import block, data_of, url_of
from support.providers import PROTOCOLS, model_for, turn
from support.server import Server, calls, error, text

from toolbind import (
    AIMessage,
    HumanMessage,
    InMemorySaver,
    ModelError,
    ScriptedModel,
    ToolMessage,
    create_agent,
    enable_tracing,
    interrupt,
    tool,
)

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


def content_of_last_chat(provider, name):
    return json.loads(named(provider, "chat")[-1].attributes.get(name, "[]"))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_input_messages_follow_the_conventions_on_every_protocol(provider, protocol):
    called = AIMessage("Adding", tool_calls=[{"name": "add", "args": {"a": 1}, "id": "c1"}])
    history = [HumanMessage(["Sum?", block("png")]), called, ToolMessage("3", tool_call_id="c1"), "Thanks"]
    with Server(turn(protocol, "ok")) as server, enable_tracing(provider, content=True):
        model_for(protocol, server).invoke(history)
    image = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": data_of("png")}
    call = {"type": "tool_call", "id": "c1", "name": "add", "arguments": {"a": 1}}
    assert content_of_last_chat(provider, "gen_ai.input.messages") == [
        {"role": "user", "parts": [{"type": "text", "content": "Sum?"}, image]},
        {"role": "assistant", "parts": [{"type": "text", "content": "Adding"}, call]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "3"}]},
        {"role": "user", "parts": [{"type": "text", "content": "Thanks"}]},
    ]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_system_prompt_is_recorded_once_where_the_protocol_has_it(provider, protocol):
    with Server(turn(protocol, "ok")) as server, enable_tracing(provider, content=True):
        model_for(protocol, server).invoke([("system", "Be brief"), "Hi"])
    apart = content_of_last_chat(provider, "gen_ai.system_instructions")
    messages = content_of_last_chat(provider, "gen_ai.input.messages")
    among = [part for message in messages if message["role"] == "system" for part in message["parts"]]
    prompt = [{"type": "text", "content": "Be brief"}]
    assert (apart, among) == ((prompt, []) if protocol in ("anthropic", "gemini") else ([], prompt))


@pytest.mark.parametrize("protocol", ["chat", "responses", "anthropic", "ollama"])
def test_a_thought_is_a_reasoning_part_without_its_signature(provider, protocol):
    script = turn(protocol, "", ("add", {}), thought="Hm"), turn(protocol, "ok")
    with Server(*script) as server, enable_tracing(provider, content=True):
        model = model_for(protocol, server)
        reply = model.invoke("Sum?")
        (output,) = content_of_last_chat(provider, "gen_ai.output.messages")
        model.invoke(
            ["Sum?", reply, ToolMessage("3", tool_call_id=(reply.tool_calls + reply.invalid_tool_calls)[0]["id"])]
        )
    resent = content_of_last_chat(provider, "gen_ai.input.messages")[1]
    assert output["parts"][0] == resent["parts"][0] == {"type": "reasoning", "content": "Hm"}


@pytest.mark.parametrize("protocol", ["chat", "responses", "anthropic"])
def test_links_and_stored_files_are_uri_and_file_parts(provider, protocol):
    with Server(turn(protocol, "ok")) as server, enable_tracing(provider, content=True):
        model_for(protocol, server).invoke([HumanMessage([block("png", "url"), block("pdf", "file_id")])])
    assert content_of_last_chat(provider, "gen_ai.input.messages")[0]["parts"] == [
        {"type": "uri", "modality": "image", "mime_type": "image/png", "uri": url_of("png")},
        {"type": "file", "modality": "document", "mime_type": None, "file_id": "f1"},
    ]


@pytest.mark.parametrize("protocol", ["responses", "anthropic", "gemini", "ollama"])
def test_a_result_with_an_image_is_a_list_of_parts(provider, protocol):
    called = AIMessage(tool_calls=[{"name": "map", "args": {}, "id": "c1"}])
    with Server(turn(protocol, "ok")) as server, enable_tracing(provider, content=True):
        model_for(protocol, server).invoke(["Where?", called, ToolMessage(["Here", block("png")], tool_call_id="c1")])
    (result,) = content_of_last_chat(provider, "gen_ai.input.messages")[-1]["parts"]
    assert [part["type"] for part in result["response"]] == ["text", "blob"]


@pytest.mark.parametrize("protocol", ["gemini", "ollama"])
def test_settings_that_a_protocol_renames_are_recorded(provider, protocol):
    with Server(turn(protocol, "ok")) as server, enable_tracing(provider):
        model_for(protocol, server, top_p=0.5, top_k=4, stop="END").invoke("Hi")
    wanted = {"gen_ai.request.top_p": 0.5, "gen_ai.request.top_k": 4, "gen_ai.request.stop_sequences": ("END",)}
    assert wanted.items() <= dict(named(provider, "chat")[0].attributes).items()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_system_prompt_is_content_too(provider, protocol):
    with Server(turn(protocol, "ok")) as server, enable_tracing(provider):
        model_for(protocol, server).invoke([("system", "SECRET"), "Hi"])
    assert "SECRET" not in named(provider, "chat")[0].to_json()
