"""The run protocol, through `langgraph-sdk`."""

import asyncio
from dataclasses import dataclass
from typing import TypedDict

import pytest
from langgraph_sdk import get_client
from support.serving import TOKEN, refusal, until
from support.team import BANK, bank_server, new_thread, refused, said, say, status_of, texts

from toolbind import START, InMemorySaver, MessagesState, ScriptedModel, StateGraph, create_agent, entrypoint, interrupt


def test_each_graph_is_an_assistant(sdk):
    found = sdk.assistants.search(sort_by="name", sort_order="asc")
    assert [(each["graph_id"], each["description"]) for each in found] == [("agent", None), ("per-run", None)]
    agent_id = found[0]["assistant_id"]
    assert agent_id == "fe096781-5601-53d2-b2f6-0d3403f7e9ca"  # As on LangGraph's server
    assert sdk.assistants.get(agent_id) == sdk.assistants.search(graph_id="agent")[0]
    assert {node["id"] for node in sdk.assistants.get_graph(agent_id)["nodes"]} >= {"model", "tools"}
    assert "messages" in sdk.assistants.get_schemas("per-run")["input_schema"]["properties"]
    assert sdk.assistants.get_subgraphs(agent_id) == {}
    assert texts(sdk.runs.wait(None, agent_id, input=say("Hi"))) == ["Hi", "You said Hi"]
    with refused(422, "agent, per-run"):
        list(sdk.runs.stream(None, "nobody", input=say("Hi")))


def test_a_new_thread_is_empty_and_its_id_is_taken(sdk):
    thread = sdk.threads.create(metadata={"topic": "bills"})
    thread_id = thread["thread_id"]
    assert (thread["status"], thread["values"]) == ("idle", None)
    assert sdk.threads.get(thread_id) == thread == sdk.threads.create(thread_id=thread_id, if_exists="do_nothing")
    state = sdk.threads.get_state(thread_id)
    assert (state["values"], state["next"], state["checkpoint"]) == ({}, [], None)
    assert sdk.threads.get_history(thread_id) == []
    with refused(409):
        sdk.threads.create(thread_id=thread_id)
    assert sdk.threads.update(thread_id, metadata={"paid": True})["metadata"] == {"topic": "bills", "paid": True}
    sdk.threads.delete(thread_id)
    with refused(404):
        sdk.threads.get(thread_id)


def test_threads_are_found_by_metadata_status_and_values(server, sdk, desk):
    tag = {"case": "search", "more": {"list": [1, 2]}}
    idle, waiting, failed = (new_thread(sdk, metadata=tag) for _ in range(3))
    sdk.runs.wait(idle, "agent", input=say("Hi"))
    sdk.runs.wait(waiting, "agent", input=say("pay 5"))
    sdk.runs.wait(failed, "agent", input=say("fail"), raise_error=False)

    def ids(**search):
        return [each["thread_id"] for each in sdk.threads.search(**{"metadata": {"case": "search"}, **search})]

    assert ids() == ids(metadata={"more": {"list": [2]}, "graph_id": "agent"}) == [failed, waiting, idle]
    assert ids(sort_order="asc", limit=1, offset=1) == ids(status="interrupted") == ids(ids=[waiting]) == [waiting]
    assert ids(status="error") == [failed]
    assert ids(values={"messages": [{"content": "You said Hi"}]}) == [idle]
    assert sdk.threads.count(metadata={"case": "search"}, status="idle") == 1
    assert sdk.threads.search(ids=[idle], select=["thread_id"]) == [{"thread_id": idle}]
    page = server.post("/threads/search", json={"metadata": tag, "limit": 2})
    assert (page.headers["x-pagination-total"], page.headers["x-pagination-next"]) == ("3", "2")


def test_a_stream_has_numbered_events_with_tokens_that_add_up(sdk):
    thread_id = new_thread(sdk)
    created = []
    message = {"id": "chosen", "type": "human", "content": [{"type": "text", "text": "good morning"}]}
    options = {"stream_mode": ["values", "messages-tuple", "updates"], "on_run_created": created.append}
    parts = list(sdk.runs.stream(thread_id, "agent", input={"messages": [message], "context": {}}, **options))
    assert [part.id for part in parts] == [str(number) for number in range(1, len(parts) + 1)]
    assert parts[0].event == "metadata"
    assert parts[0].data["run_id"] == created[0]["run_id"]
    question, answer = parts[-1].data["messages"]
    assert question["id"] == "chosen"
    chunks = [part.data for part in parts if part.event == "messages"]
    assert "".join(chunk["content"] for chunk, _ in chunks) == answer["content"] == "You said good morning"
    assert {(chunk["type"], chunk["id"]) for chunk, _ in chunks} == {("AIMessageChunk", answer["id"])}
    assert chunks[0][1].items() >= {"langgraph_node": "model", **created[0]}.items()
    assert [list(part.data) for part in parts if part.event == "updates"] == [["model"]]
    assert status_of(sdk, created[0]) == "success"


def test_the_other_stream_modes(sdk, desk):
    desk.open("now")
    modes = ["messages", "custom", "tasks", "checkpoints", "debug", "tools"]
    parts = list(sdk.runs.stream(None, "agent", input=say("hold now"), stream_mode=modes))
    by_name = {part.event: part.data for part in parts}
    assert by_name.keys() == {"metadata", *modes[1:], "messages/metadata", "messages/partial", "messages/complete"}
    assert by_name["messages/partial"][0]["content"] == by_name["messages/complete"][0]["content"] == "Held"
    assert by_name["custom"] == "Holding"
    assert [part.data["event"] for part in parts if part.event == "tools"] == ["on_tool_start", "on_tool_end"]


def test_the_async_client(server):
    async def talk():
        async with get_client(url=server.url, api_key=TOKEN) as client:
            thread = await client.threads.create()
            return [part async for part in client.runs.stream(thread["thread_id"], "agent", input=say("Hi"))]

    assert texts(asyncio.run(talk())[-1].data) == ["Hi", "You said Hi"]


def test_a_failure_is_an_event_or_a_value_and_a_run_with_no_input_tries_again(sdk):
    thread_id = new_thread(sdk)
    error = {"error": "ValueError", "message": "No luck"}
    last = list(sdk.runs.stream(thread_id, "agent", input=say("fail")))[-1]
    assert (last.event, last.data) == ("error", error)
    assert sdk.runs.wait(thread_id, "agent", raise_error=False) == {"__error__": error}
    assert [run["status"] for run in sdk.runs.list(thread_id)] == ["error", "error"]
    assert sdk.threads.get_state(thread_id)["tasks"][0]["error"] == "ValueError: No luck"


def test_an_edit_and_a_regeneration_are_branches_of_the_history(sdk):
    thread_id = new_thread(sdk, "count")
    answered, asked, empty = sdk.threads.get_history(thread_id)
    assert [state["metadata"]["step"] for state in (empty, asked, answered)] == [-1, 0, 1]
    again = sdk.runs.wait(thread_id, "agent", checkpoint=answered["parent_checkpoint"])
    assert len(texts(again)) == 2
    assert texts(again) != texts(answered["values"])
    edited = sdk.runs.wait(thread_id, "agent", input=say("Hi"), checkpoint_id=asked["parent_checkpoint_id"])
    assert texts(edited) == said(sdk, thread_id) == ["Hi", "You said Hi"]

    history = sdk.threads.get_history(thread_id, limit=100)
    ids = [state["checkpoint_id"] for state in history]
    assert ids == sorted(ids, reverse=True)
    assert history[-3:] == [answered, asked, empty]
    assert sdk.threads.get_history(thread_id, before=answered["checkpoint"], limit=1) == [asked]
    assert sdk.threads.get_state(thread_id, checkpoint=asked["checkpoint"]) == asked
    assert sdk.threads.get_state(thread_id, checkpoint_id=ids[-1], select=["next"]) == {"next": ["__start__"]}
    with refused(404, "no checkpoint"):
        sdk.threads.get_state(thread_id, checkpoint_id="999")


def test_a_state_update_is_what_the_next_run_sees(sdk):
    thread_id = new_thread(sdk, "Hi")
    made = sdk.threads.update_state(thread_id, say("Bye"), as_node="__start__")
    assert made["checkpoint"]["checkpoint_id"] == sdk.threads.get_state(thread_id)["checkpoint_id"]
    assert texts(sdk.runs.wait(thread_id, "agent"))[-1] == "You said Bye"
    with refused(422, "not a node"):
        sdk.threads.update_state(thread_id, say("Bye"), as_node="nowhere")


def test_a_background_run_is_joined_replayed_and_resumed_from_any_event(sdk, desk):
    thread_id = new_thread(sdk)
    run = sdk.runs.create(thread_id, "agent", input=say("hold a"), stream_mode=["values", "custom"], metadata={"n": 1})
    run_id = run["run_id"]
    desk.reached("a")
    assert (status_of(sdk, run), sdk.threads.get(thread_id)["status"]) == ("running", "busy")
    with refused(409):
        sdk.threads.update_state(thread_id, say("Hi"))
    stream = sdk.runs.join_stream(thread_id, run_id)
    live = [next(stream)]
    desk.open("a")
    live += stream
    assert sdk.runs.join(thread_id, run_id) == live[-1].data
    sdk.runs.wait(thread_id, "agent", input=say("Later"))

    assert sdk.runs.join(thread_id, run_id) == live[-1].data
    assert list(sdk.runs.join_stream(thread_id, run_id)) == []
    assert list(sdk.runs.join_stream(thread_id, run_id, last_event_id="-1")) == live
    assert list(sdk.runs.join_stream(thread_id, run_id, last_event_id="2")) == live[2:]
    only_custom = sdk.runs.join_stream(thread_id, run_id, last_event_id="1", stream_mode="custom")
    assert [part.data for part in only_custom] == ["Holding"]
    assert sdk.runs.get(thread_id, run_id)["metadata"] == {"n": 1}
    sdk.runs.delete(thread_id, run_id)
    assert len(sdk.runs.list(thread_id)) == 1


def test_a_cancelled_run_keeps_its_steps(sdk, desk):
    run = sdk.runs.create(new_thread(sdk), "agent", input=say("hold a"))
    desk.reached("a")
    sdk.runs.cancel(run["thread_id"], run["run_id"], wait=True)
    assert status_of(sdk, run) == "interrupted"
    assert sdk.threads.get_state(run["thread_id"])["next"] == ["tools"]
    with refused(404, "ended"):
        sdk.runs.cancel(run["thread_id"], run["run_id"])


@pytest.mark.parametrize(("on_disconnect", "status"), [("cancel", "interrupted"), ("continue", "success")])
def test_a_client_that_leaves_cancels_its_run_only_if_it_said_so(sdk, desk, on_disconnect, status):
    thread_id = new_thread(sdk)
    stream = sdk.runs.stream(thread_id, "agent", input=say("hold a"), on_disconnect=on_disconnect)
    run = next(stream).data
    desk.reached("a")
    stream.close()
    if on_disconnect == "continue":
        desk.open("a")
    until(lambda: status_of(sdk, run) != "running")
    assert status_of(sdk, run) == status


@pytest.mark.parametrize("earlier", [[], ["Hi"]])
@pytest.mark.parametrize("strategy", ["enqueue", "reject", "interrupt", "rollback"])
def test_the_strategies_for_a_busy_thread(sdk, desk, strategy, earlier):
    thread_id = new_thread(sdk, *earlier)
    before = ["Hi", "You said Hi"] if earlier else []
    first = sdk.runs.create(thread_id, "agent", input=say("hold a"))
    desk.reached("a")
    if strategy == "reject":
        with refused(409):
            sdk.runs.create(thread_id, "agent", input=say("Next"), multitask_strategy=strategy)
        sdk.threads.delete(thread_id)
        return
    second = sdk.runs.create(thread_id, "agent", input=say("Next"), multitask_strategy=strategy)
    assert second["status"] == "pending"
    if strategy == "enqueue":
        desk.open("a")
    *middle, asked, answer = texts(sdk.runs.join(thread_id, second["run_id"]))[len(before) :]
    assert (asked, answer) == ("Next", "You said Next")
    assert said(sdk, thread_id)[: len(before)] == before
    statuses = {run["run_id"]: run["status"] for run in sdk.runs.list(thread_id)}
    if strategy == "enqueue":
        assert (middle, statuses[first["run_id"]]) == (["hold a", "Held", "Held"], "success")
    elif strategy == "interrupt":
        assert (middle[0], statuses[first["run_id"]]) == ("hold a", "interrupted")
        assert "unknown" in middle[1]
    else:
        assert middle == []
        assert first["run_id"] not in statuses


def test_a_delayed_run_lets_others_pass(sdk):
    thread_id = new_thread(sdk)
    never = sdk.runs.create(thread_id, "agent", input=say("Never"), after_seconds=3600)
    sdk.runs.wait(thread_id, "agent", input=say("Now"), multitask_strategy="reject")
    soon = sdk.runs.create(thread_id, "agent", input=say("Soon"), after_seconds=0.1)
    assert texts(sdk.runs.join(thread_id, soon["run_id"]))[::2] == ["Now", "Soon"]
    assert [run["run_id"] for run in sdk.runs.list(thread_id, status="pending")] == [never["run_id"]]
    sdk.runs.cancel(thread_id, never["run_id"])
    assert status_of(sdk, never) == "interrupted"


def test_a_run_makes_its_thread_only_if_told_to(sdk):
    with refused(404):
        sdk.runs.create("made-by-a-run", "agent", input=say("Hi"))
    sdk.runs.wait("made-by-a-run", "agent", input=say("Hi"), if_not_exists="create")
    assert said(sdk, "made-by-a-run") == ["Hi", "You said Hi"]


def test_a_factory_builds_the_graph_of_each_run_from_its_config(sdk):
    thread_id = new_thread(sdk)
    for greeting in ("Hola", "Hej"):
        values = sdk.runs.wait(thread_id, "per-run", input=say("Hi"), config={"configurable": {"greeting": greeting}})
        assert texts(values)[-1].startswith(greeting)
    assert sdk.threads.get(thread_id)["values"] == values


def test_after_a_restart_a_factory_gets_the_config_of_the_thread_that_is_read():
    def build(config):
        return create_agent(ScriptedModel([config["configurable"]["reply"]]))

    saver = InMemorySaver()
    with bank_server({"agent": build}, checkpointer=saver) as server:
        thread_id = new_thread(server.sdk)
        server.sdk.runs.wait(thread_id, "agent", input=say("Hi"), config={"configurable": {"reply": "Hej"}})
    with bank_server({"agent": build}, checkpointer=saver) as server:
        with refused(500, "factory of the graph 'agent'"):
            server.sdk.assistants.get_schemas("agent")
        assert said(server.sdk, thread_id) == ["Hi", "Hej"]


def test_context_breakpoints_questions_subgraphs_and_functions():
    @dataclass
    class Context:
        city: str = "nowhere"

    class State(TypedDict):
        topic: str
        found: str

    def ask(state, runtime):
        return {"found": f"{interrupt('Which?')} in {runtime.context.city}"}

    @entrypoint()
    def double(number):
        return 2 * number

    trip = StateGraph(State, context_schema=Context).add_node(ask).add_edge(START, "ask")
    outer = StateGraph(MessagesState).add_node("inner", BANK["graph"]).add_edge(START, "inner")
    with bank_server({"trip": trip, "outer": outer, "double": double}) as server:
        sdk = server.sdk
        thread_id = new_thread(sdk)
        assert sdk.runs.wait(thread_id, "trip", input={"topic": "food"}, interrupt_before=["ask"]) == {"topic": "food"}
        [question] = sdk.runs.wait(thread_id, "trip")["__interrupt__"]
        assert list(sdk.threads.get(thread_id)["interrupts"].values()) == [[question]]
        answered = sdk.runs.wait(thread_id, "trip", command={"resume": "Tapas"}, context={"city": "León"})
        assert answered["found"] == "Tapas in León"
        sdk.runs.wait(thread_id, "trip", command={"goto": "ask", "update": {"topic": "art"}})
        answered = sdk.runs.wait(thread_id, "trip", command={"resume": 0}, config={"configurable": {"city": "Oslo"}})
        assert answered == {"topic": "art", "found": "0 in Oslo"}
        assert sdk.assistants.get_schemas("trip")["context_schema"]["properties"] == {"city": {"type": "string"}}

        names = [part.event for part in sdk.runs.stream(None, "outer", input=say("Hi"), stream_subgraphs=True)]
        assert any(name.startswith("values|inner:") for name in names)
        assert list(sdk.assistants.get_subgraphs("outer")) == ["inner"]
        assert sdk.runs.wait(None, "double", input=21) == 42


def test_the_store(sdk):
    sdk.store.put_item(["users", "1"], "likes", {"food": "rice"})
    assert sdk.store.get_item(["users", "1"], "likes")["value"] == {"food": "rice"}
    assert [item["key"] for item in sdk.store.search_items(["users"], filter={"food": "rice"})["items"]] == ["likes"]
    assert sdk.store.list_namespaces(prefix=["users"], max_depth=1) == {"namespaces": [["users"]]}
    with refused(422, "index"):
        sdk.store.search_items(["users"], query="food")
    sdk.store.delete_item(["users", "1"], "likes")
    assert sdk.store.get_item(["users", "1"], "likes") is None


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"webhook": "http://127.0.0.1:1"}, "webhook"),
        ({"feedback_keys": ["a"]}, "feedback_keys"),
        ({"stream_mode": ["events"]}, "'events'"),
        ({"multitask_strategy": "drop"}, "multitask_strategy"),
        ({"config": {"callbacks": []}}, "config.callbacks"),
        ({"config": {"configurable": {"langgraph_auth_user": "ann"}}}, "langgraph_auth_user"),
        ({"command": {"resume": 1}}, "not both"),
        ({"command": {"resume": None}, "input": {}}, "empty"),
        ({"stream_mode": "[" * 5000}, "stream_mode"),
        ({"input": {"mesages": []}}, "messages"),
        ({"input": {"messages": [5]}}, "5"),
        ({"input": None}, "nothing to resume"),
        ({"checkpoint_id": "77"}, "no checkpoint"),
        ({"interrupt_before": ["nowhere"]}, "nowhere"),
        ({"metadata": {"big": "x" * 70_000}}, "metadata"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_done_is_refused_by_name_and_leaves_no_run(server, sdk, fields, named):
    thread_id = new_thread(sdk)
    for route in ("runs", "runs/wait", "runs/stream"):
        body = {"assistant_id": "agent", "input": say("Hi"), **fields}
        response = server.post(f"/threads/{thread_id}/{route}", json=body)
        assert response.status_code == 422
        assert named in response.json()["detail"]
    assert sdk.runs.list(thread_id) == sdk.threads.get_history(thread_id) == []


def test_routes_that_are_left_out_say_so(server):
    assert refusal(server.post("/runs/crons", json={})) == (404, "not_found")
    assert "'ttl'" in server.post("/threads", json={"ttl": {"ttl": 5}}).json()["detail"]


def test_both_apis_see_the_same_threads_and_runs(server, sdk, desk):
    server.run({"input": "Hi"}, "a/b")
    assert said(sdk, "a/b") == ["Hi", "You said Hi"]
    assert [run["status"] for run in sdk.runs.list("a/b")] == ["success"]
    run = sdk.runs.create("a/b", "agent", input=say("hold a"))
    desk.reached("a")
    assert server.post("/api/threads/a%2Fb/cancel").json()["status"] == "stopped"
    assert status_of(sdk, run) == "interrupted"
    assert len(server.get("/api/threads/a%2Fb/timeline").json()["entries"]) == 3


def test_a_thread_that_a_program_began_is_listed_and_goes_on():
    saver = InMemorySaver()
    BANK["graph"].copy({"checkpointer": saver}).invoke("Hi", {"configurable": {"thread_id": "old"}})
    with bank_server(checkpointer=saver) as server:
        assert [thread["thread_id"] for thread in server.sdk.threads.search()] == ["old"]
        with refused(409):
            server.sdk.threads.create(thread_id="old")
        assert len(texts(server.sdk.runs.wait("old", "agent", input=say("More")))) == 4


def test_the_answers_fit_the_openapi_document(server, sdk, desk):
    """The plain client checks each one."""
    thread_id = new_thread(sdk, "Hi", "pay 1")
    paths = ["", "/state", "/state?subgraphs=true", "/runs"]
    assert {server.get(f"/threads/{thread_id}{path}").status_code for path in paths} == {200}
    searches = [f"/threads/{thread_id}/history", "/threads/search", "/assistants/search"]
    assert {server.post(path).status_code for path in searches} == {200}
