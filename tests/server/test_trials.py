"""Trying a turn again, and editing a message, through the API."""

import json
import operator
from functools import partial
from typing import Annotated, TypedDict

import pytest
from support.page import agent
from support.providers import PROTOCOLS, model_for, turn
from support.server import Server, calls, error, text
from support.serving import Client, refusal, serving

from toolbind import (
    START,
    ChatPromptTemplate,
    InMemorySaver,
    MessagesState,
    ModelFallbackMiddleware,
    ScriptedModel,
    SqliteSaver,
    StateGraph,
    create_agent,
    tool,
)

ran = []


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    ran.append((a, b))
    return a + b


def last_turn(client, thread="t"):
    entries = client.get(f"/api/threads/{thread}/timeline").json()["entries"]
    return f"/api/threads/{thread}/turns/{[entry for entry in entries if entry['kind'] == 'model'][-1]['id']}"


def one_node(function, state=MessagesState):
    builder = StateGraph(state).add_node("work", function).add_edge(START, "work")
    return builder.compile(checkpointer=InMemorySaver())


def unstreamed(request):
    return {key: value for key, value in request.json.items() if not key.startswith("stream")}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_trial_with_no_change_sends_the_same_request_also_after_a_restart(tmp_path, protocol):
    wants_sum = turn(protocol, "", ("add", {"a": 1, "b": 2}), thought="Hm")
    with Server(wants_sum, turn(protocol, "3"), wants_sum, routes={"/api/show": error(404)}) as server:

        def build(saver):
            return create_agent(model_for(protocol, server), [add], system_prompt="Be brief.", checkpointer=saver)

        with SqliteSaver(tmp_path / "db") as saver, serving(build(saver)) as client:
            client.run({"input": "1 + 2?"})
        original = server.requests[-1]
        ran.clear()
        with SqliteSaver(tmp_path / "db") as saver, serving(build(saver)) as client:
            before = list(saver.conn.execute("SELECT * FROM toolbind_records"))
            trial = client.post(f"{last_turn(client)}/trials", json={}).json()
            assert list(saver.conn.execute("SELECT * FROM toolbind_records")) == before
    assert unstreamed(server.requests[-1]) == unstreamed(original)
    assert trial["requests"] == [server.requests[-1].body.decode()]
    assert trial["calls"] == [{"name": "add", "args": '{"a": 1, "b": 2}', "error": None}]
    assert ran == []


def test_a_turn_goes_to_another_protocol_and_another_tool_mode():
    with Server(text("Final Answer: 3"), turn("anthropic", "", ("add", {"a": "x", "b": 2}))) as server:
        graph = agent(server.model(tool_mode="react").bind(seed=7), [add])
        with serving(graph, models=[model_for("anthropic", server)]) as client:
            client.run({"input": "1 + 2?"})
            changes = {"model": "claude-sonnet-4-5", "tools": {"add": {"description": "Sum."}}}
            trial = client.post(f"{last_turn(client)}/trials", json=changes).json()
    sent = server.requests[-1].json
    assert [each["description"] for each in sent["tools"]] == ["Sum."]
    assert "seed" not in sent
    assert "Final Answer" not in json.dumps(sent)
    assert trial["calls"][0]["error"].startswith("invalid arguments: a")


def test_a_providers_own_tools_are_left_out_of_a_trial():
    with Server(always=turn("anthropic", "Hello")) as server:
        servers = [{"type": "url", "url": "https://mcp.example", "name": "m"}]
        model = model_for("anthropic", server, mcp_servers=servers)
        with serving(agent(model, [add, {"type": "web_search_20250305", "name": "web_search"}])) as client:
            client.run({"input": "Hi"})
            assert client.get(last_turn(client)).json()["hosted_tools"] == ["web_search"]
            client.post(f"{last_turn(client)}/trials", json={})
    assert [each["name"] for each in server.requests[-1].json["tools"]] == ["add"]
    assert "mcp_servers" not in server.requests[-1].json


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"model": "openai:gpt-5"}, "unknown_model", "--try-model"),
        ({"base_url": "http://127.0.0.1:1"}, "bad_body", "base_url"),
        ({"messages": {"5": "x"}}, "bad_body", "no message 5"),
        ({"messages": {"-1": "x"}}, "bad_body", "messages"),
        ({"tools": {"ad": {"description": "x"}}}, "bad_body", "Did you mean 'add'"),
        ({"tools": {"add": {"parameters": {"c": "x"}}}}, "bad_body", "no parameter 'c'"),
    ],
)
def test_a_faulty_trial_is_refused_and_sends_nothing(changes, code, words):
    with Server(text("Hello")) as server, serving(agent(server.model(), [add])) as client:
        client.run({"input": "Hi"})
        response = client.post(f"{last_turn(client)}/trials", json=changes)
    assert refusal(response) == (422, code)
    assert words in response.json()["detail"]
    assert len(server.requests) == 1


def test_a_models_failure_is_the_trials_result():
    script = [text("Hello"), error(401, "Bad key sk-secret")]
    with Server(*script) as server, serving(agent(server.model(api_key="sk-secret"))) as client:
        client.run({"input": "Hi"})
        trial = client.post(f"{last_turn(client)}/trials", json={}).json()
    assert trial["outcome"] == "failed"
    assert "Bad key" in trial["error"]
    assert "sk-secret" not in trial["error"]


def named(name):
    return ScriptedModel(lambda messages: name, name=name)


BOUND = named("global").bind_tools([add])
CHAIN = ChatPromptTemplate.from_messages([("user", "{text}")]) | named("chained")
UNUSED = named("unused")


def ask_the_chain():
    return CHAIN.invoke({"text": "Hi"})


class Writer:
    def __init__(self):
        self.model = named("attribute")

    def write(self, state):
        self.model.invoke("Hi")


def test_the_models_of_a_hand_built_graph_are_found_and_no_others():
    enclosed = named("enclosed")
    helper = create_agent(named("sub-agent"), middleware=[ModelFallbackMiddleware(named("fallback"))])
    nodes = [
        ("a", lambda state: {"messages": [BOUND.invoke("Hi"), ask_the_chain(), enclosed.invoke("Hi")]}),
        ("b", Writer().write),
        ("c", partial(lambda state, model: {"messages": model.invoke("Hi")}, model=named("given"))),
        ("d", create_agent(named("agent"), [helper.as_tool(description="Helps.")])),
        ("e", lambda state: {"messages": named("built in the run").invoke("Hi")}),
    ]
    graph = StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "a").compile(checkpointer=InMemorySaver())
    with serving(graph) as client:
        client.run({"input": "Hi"})
        found = client.get(last_turn(client)).json()
        assert refusal(client.post(f"{last_turn(client)}/trials", json={})) == (422, "unknown_model")
    assert found["model"] is None
    expected = {"global", "chained", "enclosed", "attribute", "given", "agent", "sub-agent", "fallback"}
    assert set(found["models"]) == expected


@pytest.mark.parametrize(
    "settings", [lambda value: {"temperature": value}, lambda value: {"extra_body": {"temperature": value}}]
)
def test_of_two_models_with_one_name_a_trial_takes_the_one_that_made_the_call(settings):
    with Server(always=text("Hello")) as server:
        cold, warm = server.model(**settings(0)), server.model(**settings(1))
        with serving(one_node(lambda state: {"messages": [cold.invoke("Hi"), warm.invoke("Hi")]})) as client:
            client.run({"input": "Hi"})
            assert client.get(last_turn(client)).json()["models"] == ["mock", "mock (2)"]
            client.post(f"{last_turn(client)}/trials", json={})
    assert server.requests[-1].json["temperature"] == 1


def test_a_namesake_at_another_host_is_not_taken_for_the_calls_model():
    with Server(always=text("Hello")) as first, Server(always=text("Hello")) as second:
        graph = one_node(lambda state: {"messages": second.model().invoke("Hi")})
        with serving(graph, models=[first.model()]) as client:
            client.run({"input": "Hi"})
            assert refusal(client.post(f"{last_turn(client)}/trials", json={})) == (422, "unknown_model")
    assert first.requests == []


def test_options_with_an_effect_at_the_provider_are_left_out_of_a_trial():
    with Server(always=text("Hello")) as server:
        model = server.model(extra_body={"conversation": "c", "top_k": 3}).bind(web_search_options={})
        with serving(agent(model)) as client:
            client.run({"input": "Hi"})
            client.post(f"{last_turn(client)}/trials", json={})
    assert unstreamed(server.requests[-1]).keys() == {"model", "messages", "top_k"}


def test_a_model_of_langchains_can_be_tried_again():
    from langchain_openai import ChatOpenAI

    with Server(text("Hello"), calls(("add", {"a": 1, "b": 2}))) as server:
        model = ChatOpenAI(model="theirs", base_url=server.base_url, api_key="k").bind_tools([add.func])
        with serving(one_node(lambda state: {"messages": model.invoke("Hi")})) as client:
            client.run({"input": "Hi"})
            trial = client.post(f"{last_turn(client)}/trials", json={"messages": {"0": "1 + 2?"}}).json()
    assert [call["name"] for call in trial["calls"]] == ["add"]
    assert server.requests[-1].json["messages"] == [{"role": "user", "content": "1 + 2?"}]


@pytest.mark.parametrize(("models", "status"), [([], 422), ([named("own")], 200)])
def test_with_auth_only_the_models_that_were_named_can_be_tried(models, status):
    graph = agent(named("own"))
    with serving(graph, auth=lambda request: "ann", models=models) as server, Client(server.url) as client:
        client.run({"input": "Hi"})
        assert client.post(f"{last_turn(client)}/trials", json={}).status_code == status


# Editing a message


def texts(thread):
    return [message["content"] for message in thread["values"]["messages"]]


@pytest.mark.parametrize(("index", "kept"), [(0, []), (2, ["one", "ONE"])])
def test_an_edit_goes_on_from_its_message_and_the_old_course_stays_in_the_history(index, kept):
    graph = agent(ScriptedModel(lambda messages: messages[-1].text.upper()))
    with serving(graph) as client:
        for said in ("one", "two", "three"):
            client.run({"input": said})
        assert texts(client.run({"edit": {"message": index, "text": "new"}}).json()) == [*kept, "new", "NEW"]
        assert texts(client.run({"edit": {"message": index, "text": "newer"}}).json()) == [*kept, "newer", "NEWER"]
    history = graph.get_state_history({"configurable": {"thread_id": "t"}})
    assert max(len(state.values["messages"]) for state in history) == 6


def test_an_edit_keeps_the_rest_of_its_input_and_tells_twins_without_ids_apart():
    class State(TypedDict):
        messages: Annotated[list, operator.add]
        mood: str

    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    yes = {"role": "user", "content": [{"type": "text", "text": "yes"}, image]}
    with serving(one_node(lambda state: None, State)) as client:
        for mood in ("calm", "glad", "sad"):
            client.run({"input": {"messages": [yes], "mood": mood}})
        thread = client.run({"edit": {"message": 1, "text": "no"}}).json()
    assert texts(thread) == [yes["content"], [{"type": "text", "text": "no"}, image]]
    assert thread["values"]["mood"] == "glad"


@pytest.mark.parametrize(
    "edit", [{"message": 1, "text": "x"}, {"message": 9, "text": "x"}, {"message": 0, "text": " "}, {"message": 0}, "x"]
)
def test_a_faulty_edit_changes_nothing(edit):
    with serving(agent(named("Hello"))) as client:
        before = client.run({"input": "Hi"}).json()
        assert client.run({"edit": edit}).status_code == 422
        assert client.thread() == before


def test_an_empty_title_brings_the_first_message_back():
    with serving(agent(named("Hello"))) as client:
        client.run({"input": "Hi"})
        assert client.patch("/api/threads/t", json={"title": " New\nname "}).json()["title"] == "New name"
        assert refusal(client.patch("/api/threads/t", json={"title": "x" * 101})) == (422, "bad_body")
        assert client.patch("/api/threads/t", json={"title": ""}).json()["title"] == "Hi"
