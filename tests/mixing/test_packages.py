"""Real packages that are built on langchain-core, against servers on loopback."""

import gzip
import json
import sqlite3
import struct
import uuid
import zlib
from contextlib import closing

import langchain.agents
import pytest
from support.mixing import add, their_model
from support.server import Reply, Server, calls, text

import toolbind
import toolbind.langchain

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def langfuse_spans(make_agent, make_model):
    """What Langfuse's own exporter sends for one turn with a call."""
    from langfuse import Langfuse
    from langfuse.langchain import CallbackHandler
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    from opentelemetry.sdk.trace import TracerProvider

    key = f"pk-{uuid.uuid4()}"
    with (
        Server(always=Reply(b""), strict=False) as collector,
        Server(calls(("add", {"a": 1, "b": 2})), text("3")) as llm,
    ):
        client = Langfuse(public_key=key, secret_key="sk", base_url=collector.url, tracer_provider=TracerProvider())
        config = {"callbacks": [CallbackHandler(public_key=key)], "metadata": {"langfuse_user_id": "ann"}}
        make_agent(make_model(llm), [add]).invoke({"messages": "1 + 2"}, config)
        client.shutdown()
    spans = []
    for request in collector.requests:
        body = gzip.decompress(request.body) if request.headers.get("content-encoding") else request.body
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            spans += [span for scope in resource.scope_spans for span in scope.spans]
    names = {span.span_id: span.name for span in spans}
    described = []
    for span in sorted(spans, key=lambda span: span.start_time_unix_nano):
        attributes = {each.key: each.value.string_value for each in span.attributes}
        usage = json.loads(attributes.get("langfuse.observation.usage_details", "{}"))
        facts = [
            attributes.get(key) for key in ("langfuse.observation.type", "langfuse.observation.model.name", "user.id")
        ]
        described.append((span.name, names.get(span.parent_span_id), *facts, usage.get("input"), usage.get("output")))
    return described


@pytest.fixture(scope="module")
def spans_under_langgraph():
    return langfuse_spans(langchain.agents.create_agent, their_model)


@pytest.mark.parametrize(
    ("make_agent", "make_model"),
    [(toolbind.create_agent, Server.model), (toolbind.langchain.create_agent, their_model)],
)
def test_langfuse_gets_the_same_spans_as_under_langgraph(spans_under_langgraph, make_agent, make_model):
    assert len(spans_under_langgraph) == 7
    assert langfuse_spans(make_agent, make_model) == spans_under_langgraph


def event_frame(kind, payload):
    """One message of Amazon's event stream."""
    headers = b""
    for name, value in {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}.items():
        headers += struct.pack("!B", len(name)) + name.encode() + struct.pack("!BH", 7, len(value)) + value.encode()
    body = json.dumps(payload).encode()
    prelude = struct.pack("!II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack("!I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack("!I", zlib.crc32(message))


def converse(block, stop):
    usage = {"usage": {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}, "metrics": {"latencyMs": 1}}

    def answer(request):
        if request.path.endswith("/converse"):
            return Reply(
                {"output": {"message": {"role": "assistant", "content": [block]}}, "stopReason": stop, **usage}
            )
        events = [("messageStart", {"role": "assistant"})]
        delta = block
        if "toolUse" in block:
            call = dict(block["toolUse"])
            delta = {"toolUse": {"input": json.dumps(call.pop("input"))}}
            events.append(("contentBlockStart", {"contentBlockIndex": 0, "start": {"toolUse": call}}))
        events += [("contentBlockDelta", {"contentBlockIndex": 0, "delta": delta})]
        events += [("contentBlockStop", {"contentBlockIndex": 0}), ("messageStop", {"stopReason": stop})]
        return Reply(b"".join(event_frame(*event) for event in [*events, ("metadata", usage)]))

    return answer


@pytest.mark.parametrize("stream_mode", ["values", ["values", "messages"]], ids=["whole", "streamed"])
@pytest.mark.parametrize(("stop", "result"), [("tool_use", "3"), ("max_tokens", "was not run")])
def test_bedrock_drives_an_agent(monkeypatch, stream_mode, stop, result):
    from langchain_aws import ChatBedrockConverse

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    call = {"toolUse": {"toolUseId": "t1", "name": "add", "input": {"a": 1, "b": 2}}}
    with Server(converse(call, stop), converse({"text": "It is 3."}, "end_turn"), strict=False) as server:
        keys = {"aws_access_key_id": "id", "aws_secret_access_key": "secret", "region_name": "us-east-1"}
        model = ChatBedrockConverse(model="anthropic.claude-sonnet-4-6", endpoint_url=server.url, **keys)
        *_, last = toolbind.create_agent(model, [add]).stream("1 + 2", stream_mode=stream_mode)
    reply = (last if stream_mode == "values" else last[1])["messages"][-1]
    assert reply.text == "It is 3."
    assert reply.usage_metadata["total_tokens"] == 15
    asked, answered = server.requests[1].json["messages"][1:]
    assert asked["content"][0]["toolUse"]["toolUseId"] == "t1"
    assert result in answered["content"][0]["toolResult"]["content"][0]["text"]
    assert server.requests[0].path.endswith("-stream") is (stream_mode != "values")


def test_the_sql_toolkit_answers_from_sqlite(tmp_path):
    from langchain_community.agent_toolkits import SQLDatabaseToolkit
    from langchain_community.utilities import SQLDatabase

    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript("CREATE TABLE teas (name TEXT); INSERT INTO teas VALUES ('Assam'), ('Sencha');")
    query = {"query": "SELECT count(*) FROM teas"}
    script = [calls(("sql_db_list_tables", {})), calls(("sql_db_query_checker", query)), text(query["query"])]
    with Server(*script, calls(("sql_db_query", query)), text("Two.")) as server:
        model = server.model()
        database = SQLDatabase.from_uri(f"sqlite:///{tmp_path / 'shop.db'}")
        tools = SQLDatabaseToolkit(db=database, llm=toolbind.langchain.to_langchain(model)).get_tools()
        messages = toolbind.create_agent(model, tools).invoke("How many teas?")["messages"]
    assert [each.content for each in messages if each.type == "tool"] == ["teas", query["query"], "[(2,)]"]
