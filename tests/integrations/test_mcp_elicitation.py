"""A server's question in mid-call, as an interrupt. The servers are real processes."""

import asyncio
import json
import math
import re
import threading
from pathlib import Path

import pytest
from support.command import Terminal, cli  # noqa: F401
from support.hosted_mcp import FORM, stdio_server
from support.server import calls, text

from toolbind import (
    START,
    AlreadyAnsweredError,
    Command,
    InMemorySaver,
    MessagesState,
    MultiServerMCPClient,
    ResumeError,
    ScriptedModel,
    SqliteSaver,
    StateGraph,
    ToolDefinitionError,
    create_agent,
    interrupt,
)
from toolbind.cli import elicitation as prompts
from toolbind.cli import terminal as keyboard
from toolbind.integrations.mcp import open_calls
from toolbind.integrations.mcp.questions import new_question, to_interrupt

EVERY_KIND = ["newer", "older", "older stdio", "older sse"]
UNLINKED = ["older stdio", "older sse"]  # Nothing there says which call a question is from
THREAD = {"configurable": {"thread_id": "1"}}
SHUFFLED = {"STATE_KEY": "x", "ASK_BACKWARDS": "1"}  # A server that takes no earlier state, and has another order
TWO = {"action": "accept", "content": {"guests": 2}}


@pytest.fixture(scope="module")
def settings(site):
    return {
        "newer": {"url": f"{site}/newer/mcp"},
        "older": {"url": f"{site}/older/mcp"},
        "older stdio": stdio_server("older"),
        "older sse": {"url": f"{site}/sse/sse", "transport": "sse"},
    }


@pytest.fixture(scope="module")
def client(settings):
    with MultiServerMCPClient({name: {**each, "timeout": 30} for name, each in settings.items()}) as client:
        yield client


@pytest.fixture(params=EVERY_KIND)
def tools(request, client):
    return client.get_tools_sync(server_name=request.param)


@pytest.fixture(params=UNLINKED)
def own_tools(request, settings):
    """From a session of their own, for a test that leaves a call unfinished, which would stand in others' way."""
    with MultiServerMCPClient({"one": {**settings[request.param], "timeout": 30}}) as client:
        yield client.get_tools_sync()


@pytest.fixture
def log(tmp_path):
    """A file in which a tool notes each time that it starts from the top."""
    return str(tmp_path / "log")


def runs(log):
    return Path(log).read_text().count("ran")


def call(name, **args):
    return {"name": name, "args": args}


def agent_that_calls(tools, *wanted, saver=None):
    model = ScriptedModel(lambda messages: "Done." if messages[-1].type == "tool" else list(wanted))
    return create_agent(model, tools, checkpointer=saver or InMemorySaver())


def answer(pending, response):
    return {pending.id: {"responses": {request["key"]: response for request in pending.value["requests"]}}}


def ask(agent, config=THREAD):
    (pending,) = agent.invoke("Go.", config)["__interrupt__"]
    return pending


def reply(agent, pending, response=TWO):
    return agent.invoke(Command(resume=answer(pending, response)), THREAD)


def result_of(state):
    return state["messages"][2]


def message_of(pending):
    return pending.value["requests"][0]["message"]


def named(tools, name):
    return next(each for each in tools if each.name == name)


def test_the_interrupt_has_the_message_and_the_schema(client, log):
    agent = agent_that_calls(client.get_tools_sync(server_name="newer"), call("book", log=log))
    assert ask(agent).value == {
        "type": "mcp_elicitation",
        "server": "newer",
        "tool_name": "book",
        "requests": [{"key": "q0", "message": "How many?", "mode": "form", "requested_schema": FORM}],
        "needs_this_process": False,
    }


@pytest.mark.parametrize("response", [TWO, {"action": "decline"}, {"action": "cancel"}], ids=lambda r: r["action"])
def test_the_server_gets_the_response_and_does_not_start_over(tools, log, response):
    agent = agent_that_calls(tools, call("book", log=log))
    assert json.loads(result_of(reply(agent, ask(agent), response)).content) == [response]
    assert runs(log) == 1


def test_an_async_run_may_be_resumed_on_another_loop(tools, log):
    agent = agent_that_calls(tools, call("book", log=log))
    (pending,) = asyncio.run(agent.ainvoke("Go.", THREAD))["__interrupt__"]
    state = asyncio.run(agent.ainvoke(Command(resume=answer(pending, TWO)), THREAD))
    assert json.loads(result_of(state).content) == [TWO]


def test_a_page_to_visit(tools, log):
    agent = agent_that_calls(tools, call("pay", log=log))
    pending = ask(agent)
    assert pending.value["requests"][0]["url"] == "https://pay.example/1"
    assert json.loads(result_of(reply(agent, pending, {"action": "accept"})).content) == [{"action": "accept"}]


def test_one_question_after_another(tools, log):
    agent = agent_that_calls(tools, call("book", log=log, asks=["Lunch?", "Dinner?"]))
    (second,) = reply(agent, ask(agent))["__interrupt__"]
    assert message_of(second) == "Dinner?"
    assert json.loads(result_of(reply(agent, second, {"action": "decline"})).content) == [TWO, {"action": "decline"}]
    assert runs(log) == 1


def test_questions_that_come_at_once_are_one_interrupt(client, log):
    tools = client.get_tools_sync(server_name="newer")
    agent = agent_that_calls(tools, call("book", log=log, asks=["Lunch?", "Dinner?"], at_once=True))
    assert json.loads(result_of(reply(agent, ask(agent))).content) == [TWO, TWO]


@pytest.mark.parametrize("tools", ["newer", "older"], indirect=True)
@pytest.mark.parametrize("together", [True, False], ids=["together", "one at a time"])
def test_parallel_calls_each_get_their_own_answer(tools, log, together):
    agent = agent_that_calls(tools, *(call("book", log=log, asks=[number], meeting=log) for number in "12"))
    waiting = agent.invoke("Go.", THREAD)["__interrupt__"]
    first, second = (answer(each, {**TWO, "content": {"guests": int(message_of(each))}}) for each in waiting)
    if not together:
        assert agent.invoke(Command(resume=first), THREAD)["__interrupt__"] == [waiting[1]]
        first = {}
    results = agent.invoke(Command(resume=first | second), THREAD)["messages"][2:4]
    assert [json.loads(each.content)[0]["content"]["guests"] for each in results] == [1, 2]
    assert runs(log) == 2


@pytest.mark.parametrize("tools", UNLINKED, indirect=True)
def test_parallel_calls_whose_questions_are_not_linked_ask_in_turn(tools, log, monkeypatch):
    monkeypatch.setattr(open_calls, "GRACE_SECONDS", 0.05)
    agent = agent_that_calls(tools, *(call("book", log=log, asks=[number], meeting=log) for number in "12"))
    state = agent.invoke("Go.", THREAD)
    while "__interrupt__" in state:
        (pending,) = state["__interrupt__"]
        state = reply(agent, pending, {**TWO, "content": {"guests": int(message_of(pending))}})
    assert [json.loads(each.content)[0]["content"]["guests"] for each in state["messages"][2:4]] == [1, 2]


def test_a_question_is_not_put_down_to_a_call_beside_it(tools, log):
    agent = agent_that_calls(tools, call("wait", meeting=log), call("book", log=log, meeting=log))
    pending = ask(agent)
    reply(agent, pending)
    assert pending.value["tool_name"] == "book"


@pytest.mark.parametrize("tools", UNLINKED, indirect=True)
def test_a_question_does_not_wait_for_ever_for_a_call_beside_it(tools, log, monkeypatch):
    monkeypatch.setattr(open_calls, "GRACE_SECONDS", 0.05)
    agent = agent_that_calls(tools, call("wait", meeting=log, then="the end"), call("book", log=log, meeting=log))
    pending = ask(agent)
    named(tools, "wait").invoke({"meeting": "the end"})
    assert [each.status for each in reply(agent, pending)["messages"][2:4]] == ["success", "success"]


@pytest.mark.parametrize("tools", UNLINKED, indirect=True)
def test_a_question_is_not_shown_to_a_thread_that_it_may_not_belong_to(tools, log):
    agent = agent_that_calls(tools, call("book", log=log, meeting=log))
    states = agent.batch(["Go.", "Go."], [{"configurable": {"thread_id": name}} for name in "ab"])
    assert all("may have belonged to another call" in result_of(state).content for state in states)


def assert_bob_is_not_asked(tools, meeting):
    """His call is open from before the stubborn one asks until it has had its answer."""
    bob = agent_that_calls(tools, call("wait", meeting=meeting, then=f"{meeting} end"))
    assert "__interrupt__" not in bob.invoke("Go.", {"configurable": {"thread_id": "bob"}})


def test_the_question_of_a_call_that_timed_out_is_not_shown_to_another_thread(log):
    with MultiServerMCPClient({"one": {**stdio_server("older"), "timeout": 1}}) as client:
        tools = client.get_tools_sync()
        agent_that_calls(tools, call("stubborn", meeting=log, then=f"{log} end")).invoke("Go.", THREAD)
        assert_bob_is_not_asked(tools, log)


def test_the_question_of_a_cancelled_run_is_not_shown_to_another_thread(own_tools, log):
    async def stop_midway():
        agent = agent_that_calls(own_tools, call("stubborn", meeting=log, then=f"{log} end", start=f"{log} start"))
        run = asyncio.create_task(agent.ainvoke("Go.", THREAD))
        await named(own_tools, "wait").ainvoke({"meeting": f"{log} start"})
        run.cancel()
        await asyncio.wait([run])

    asyncio.run(stop_midway())
    assert_bob_is_not_asked(own_tools, log)


def test_a_paused_calls_second_question_is_not_shown_to_another_thread(own_tools, log):
    ask(agent_that_calls(own_tools, call("stubborn", meeting=log, then=f"{log} end", ask_first=True)))
    assert_bob_is_not_asked(own_tools, log)


def test_threads_of_two_checkpointers_differ_though_they_have_one_id(own_tools, log):
    ask(agent_that_calls(own_tools, call("book", log=log)))
    assert "__interrupt__" not in agent_that_calls(own_tools, call("book", log=log)).invoke("Go.", THREAD)


@pytest.mark.parametrize("tools", UNLINKED, indirect=True)
def test_a_thread_is_asked_once_the_server_has_replied_to_the_others(tools, log):
    named(tools, "book").invoke({"log": log, "asks": []})
    agent = agent_that_calls(tools, call("book", log=log))
    assert json.loads(result_of(reply(agent, ask(agent))).content) == [TWO]


def test_two_threads_do_not_hang_on_a_server_that_takes_one_call_at_a_time(own_tools, log):
    agent = agent_that_calls(own_tools, call("delete", path="a", log=log, meeting=log))
    agent.batch(["Go.", "Go."], [{"configurable": {"thread_id": name}} for name in "ab"])
    assert Path(log).read_text().startswith("a cancel\n")


def test_a_call_that_starts_behind_its_threads_question_pauses_too(own_tools, log, monkeypatch):
    def delete(path):
        named(own_tools, "delete").invoke({"type": "tool_call", "id": path, **call("delete", path=path, log=log)})

    def early(state):
        try:
            delete("a")
        finally:
            has_paused.set()

    def late(state):
        has_paused.wait(30)
        delete("b")

    has_paused = threading.Event()
    monkeypatch.setattr(open_calls, "GRACE_SECONDS", 0.05)
    builder = StateGraph(MessagesState).add_node(early).add_node(late)
    graph = builder.add_edge(START, "early").add_edge(START, "late").compile(InMemorySaver())
    first = graph.invoke({"messages": []}, THREAD)["__interrupt__"][0]
    second = reply(graph, first)["__interrupt__"][0]
    reply(graph, second, {"action": "decline"})
    assert Path(log).read_text() == "a accept\nb decline\n"


def test_a_call_after_a_new_message_cancels_the_question_that_it_dropped(own_tools, log):
    agent = agent_that_calls(own_tools, call("delete", path="a", log=log))
    ask(agent)
    reply(agent, ask(agent))
    assert Path(log).read_text() == "a cancel\na accept\n"


def test_an_answer_that_two_calls_waited_for_is_not_replayed(log, monkeypatch):
    monkeypatch.setattr(open_calls, "GRACE_SECONDS", 0.05)
    wanted = [call("delete", path=path, log=log, meeting=log) for path in "ab"]
    with MultiServerMCPClient({"one": {**stdio_server("older"), "idempotent": True}}) as client:
        agent = agent_that_calls(client.get_tools_sync(), *wanted)
        (second,) = reply(agent, ask(agent))["__interrupt__"]
        client.close()
        reply(agent, second, {"action": "decline"})
    assert Path(log).read_text().count("accept") == 1


def test_answers_are_replayed_only_in_their_order(settings, log):
    with MultiServerMCPClient({"one": {**settings["newer"], "idempotent": True}}) as client:
        agent = agent_that_calls(client.get_tools_sync(), call("book", log=log, asks=["Lunch?", "Dinner?"]))
        (second,) = reply(agent, ask(agent))["__interrupt__"]
    with MultiServerMCPClient({"one": {**stdio_server("newer"), "idempotent": True, "env": SHUFFLED}}) as client:
        agent = agent_that_calls(client.get_tools_sync(), saver=agent.checkpointer)
        (again,) = reply(agent, second)["__interrupt__"]
    assert message_of(again) == "Dinner?"


@pytest.mark.parametrize("tools", ["newer", "older"], indirect=True)
def test_threads_that_are_asked_at_once_over_http_each_pause(tools, log):
    agent = agent_that_calls(tools, call("book", log=log, meeting=log))
    states = agent.batch(["Go.", "Go."], [{"configurable": {"thread_id": name}} for name in "ab"])
    assert [len(state["__interrupt__"]) for state in states] == [1, 1]


@pytest.mark.parametrize("tools", ["newer", "older"], indirect=True)
@pytest.mark.parametrize(
    ("response", "words"),
    [
        ({"action": "accept", "content": {"guests": 0}}, "guests.*minimum"),
        ({"action": "accept", "content": {"guests": "two"}}, "guests.*integer"),
        ({"action": "accept", "content": {"guests": 2, "outsid": True}}, "'outsid' is not allowed"),
        ({"action": "accept"}, "'content' is a required"),
        ({"action": "yes"}, "'accept', 'decline', 'cancel'"),
        (True, "object"),
    ],
)
def test_a_wrong_answer_is_refused_and_the_question_still_waits(tools, log, response, words):
    agent = agent_that_calls(tools, call("book", log=log))
    pending = ask(agent)
    with pytest.raises(ResumeError, match=words):
        reply(agent, pending, response)
    assert json.loads(result_of(reply(agent, pending)).content) == [TWO]


def form_with(**fields):
    return {"type": "object", "properties": fields}


@pytest.fixture
def filling(client, log):
    def start(form):
        agent = agent_that_calls(client.get_tools_sync(server_name="newer"), call("fill", form=form, log=log))
        pending = ask(agent)
        return lambda **content: reply(agent, pending, {"action": "accept", "content": content})

    return start


@pytest.mark.parametrize("value", ["\ud83d", ["\ud83d"], math.nan, math.inf, -math.inf], ids=ascii)
def test_an_answer_that_json_cannot_carry_is_refused(filling, value):
    accept = filling(form_with(field={}))
    with pytest.raises(ResumeError, match="NaN, infinity or half of a surrogate pair"):
        accept(field=value)
    assert result_of(accept(field="🙂")).status == "success"


def test_a_pattern_is_left_to_the_server(filling):
    accept = filling(form_with(field={"oneOf": [{"pattern": r"^(\w+\s?)*$"}, {"pattern": "^b"}]}))
    assert result_of(accept(field="a" * 99 + "!")).status == "success"


def test_a_reference_in_a_form_is_followed(filling):
    form = form_with(field={"$ref": "#/properties/other"}, other={"type": "integer"})
    with pytest.raises(ResumeError, match="integer"):
        filling(form)(field="large")


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("reference", ["#/$defs/missing", "#/properties/field"])
def test_a_reference_that_leads_nowhere_is_left_to_the_server(filling, reference):
    assert result_of(filling(form_with(field={"$ref": reference}))(field="large")).status == "success"


def test_a_question_waits_again_if_its_answer_is_turned_away(settings, log):
    with MultiServerMCPClient({"one": {**settings["newer"], "headers": {"X-Refuse-Answer": log}}}) as client:
        agent = agent_that_calls(client.get_tools_sync(), call("book", log=log))
        (again,) = reply(agent, ask(agent))["__interrupt__"]
        assert "HTTP 429" in again.value["requests"][0]["error"]
        assert json.loads(result_of(reply(agent, again)).content) == [TWO]
    assert runs(log) == 1


@pytest.mark.parametrize("kind", ["older", "older sse"])
def test_an_open_call_ends_at_once_if_its_answer_is_turned_away(settings, log, kind):
    server = {**settings[kind], "headers": {"X-Refuse-Answer": log}, "timeout": 30}
    with MultiServerMCPClient({"one": server}) as client:
        agent = agent_that_calls(client.get_tools_sync(), call("book", log=log))
        assert "failed: HTTP 429" in result_of(reply(agent, ask(agent))).content


def test_an_answer_counts_once(tools, log):
    agent = agent_that_calls(tools, call("book", log=log, asks=["Lunch?", "Dinner?"]))
    pending = ask(agent)
    (second,) = reply(agent, pending)["__interrupt__"]
    with pytest.raises(AlreadyAnsweredError):
        reply(agent, pending)
    reply(agent, second)  # Or it would stand in the way of later tests' questions


def test_an_approval_is_not_asked_for_again_after_a_question(tools, log):
    named(tools, "book").approval = True
    agent = agent_that_calls(tools, call("book", log=log))
    (pending,) = agent.invoke(Command(resume={ask(agent).id: True}), THREAD)["__interrupt__"]
    assert json.loads(result_of(reply(agent, pending)).content) == [TWO]


def graph_of(node):
    return StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(InMemorySaver())


def test_a_nodes_own_calls_are_not_repeated_by_a_question_or_a_later_pause(tools, log):
    def node(state):
        book = named(tools, "book")
        book.invoke({"type": "tool_call", "id": "1", **call("book", log=log, asks=[])})
        booked = book.invoke({"type": "tool_call", "id": "2", **call("book", log=log)})
        interrupt("Anything else?")
        return {"messages": [("ai", booked.content)]}

    graph = graph_of(node)
    (pending,) = graph.invoke({"messages": []}, THREAD)["__interrupt__"]
    reply(graph, pending)
    assert json.loads(graph.invoke(Command(resume="No"), THREAD)["messages"][0].content) == [TWO]
    assert runs(log) == 2


@pytest.mark.parametrize("tools", ["newer", "older"], indirect=True)
def test_a_call_with_plain_arguments_does_not_pause_the_tool_around_it(tools, log):
    def wrapper() -> str:
        """Its author does not expect it to start again."""
        return named(tools, "book").invoke({"log": log})

    state = agent_that_calls([wrapper], call("wrapper")).invoke("Go.", THREAD)
    assert "cancelled without asking" in result_of(state).content


@pytest.mark.parametrize("tools", ["newer", "older"], indirect=True)
def test_a_new_message_in_place_of_an_answer_leaves_the_outcome_unknown(tools, log):
    agent = agent_that_calls(tools, call("book", log=log))
    ask(agent)
    assert result_of(agent.invoke("Again.", THREAD)).response_metadata == {"outcome": "unknown"}


def test_the_time_for_an_answer_is_not_part_of_the_timeout(settings, log):
    with MultiServerMCPClient({"one": {**settings["older"], "timeout": 1}}) as client:
        tools = client.get_tools_sync()
        agent = agent_that_calls(tools, call("book", log=log))
        pending = ask(agent)
        named(tools, "wait").invoke({"type": "tool_call", "id": "1", **call("wait", meeting=log)})  # Until it is over
        assert result_of(reply(agent, pending)).status == "success"


@pytest.mark.parametrize("tools", ["older", "older stdio"], indirect=True)
def test_the_model_is_told_that_an_answer_came_too_late(tools, log):
    agent = agent_that_calls(tools, call("impatient", meeting=log))
    pending = ask(agent)
    named(tools, "wait").invoke({"meeting": log})
    open_call = list(open_calls.paused_calls.values())[-1]
    while not open_call.task.done():
        named(tools, "book").invoke({"log": log, "asks": []})
    assert "had stopped waiting" in result_of(reply(agent, pending)).content


@pytest.mark.parametrize("tools", ["newer"], indirect=True)
def test_outside_a_graph_it_is_cancelled_and_the_result_says_why(tools, log):
    content = named(tools, "book").invoke({"log": log})
    assert re.fullmatch(r'\[{"action": "cancel"}\]\n\[.*"How many\?".*cancelled.*checkpointer.*\]', content)


@pytest.mark.parametrize("tools", ["older", *UNLINKED], indirect=True)
def test_outside_a_graph_an_older_server_gets_the_error_of_a_client_that_cannot_be_asked(tools):
    content = named(tools, "with_defaults").invoke({})
    assert re.fullmatch(r'defaults\n\[.*"Which\?".*checkpointer.*"elicitation": false.*\]', content)


@pytest.mark.parametrize("tools", ["newer"], indirect=True)
def test_outside_a_graph_a_newer_server_is_told_that_it_cannot_ask(tools):
    assert named(tools, "can_be_asked").invoke({}) == "false"


def test_without_a_checkpointer_the_model_gets_the_link(tools, log):
    agent = create_agent(ScriptedModel([call("pay", log=log), "Done."]), tools)
    assert "https://pay.example/1" in result_of(agent.invoke("Go.")).content


@pytest.mark.parametrize("kind", ["newer", "older"])
@pytest.mark.parametrize("elicitation", [True, False])
def test_a_server_is_told_whether_it_may_ask(settings, kind, elicitation):
    with MultiServerMCPClient({"one": {**settings[kind], "elicitation": elicitation}}) as client:
        state = agent_that_calls(client.get_tools_sync(), call("can_be_asked")).invoke("Go.", THREAD)
    assert json.loads(result_of(state).content) is elicitation


def test_a_key_in_an_error_after_a_question_is_not_stored(settings, log, tmp_path):
    server = {**settings["newer"], "headers": {"X-Api-Key": "a-very-secret-key"}}
    with MultiServerMCPClient({"one": server}) as client, SqliteSaver(tmp_path / "db") as saver:
        agent = agent_that_calls(client.get_tools_sync(), call("fail_after_asking", log=log), saver=saver)
        assert "Bad key [hidden]" in result_of(reply(agent, ask(agent))).content
    assert b"a-very-secret-key" not in b"".join(file.read_bytes() for file in tmp_path.glob("db*"))


def test_a_question_waits_again_if_its_server_cannot_be_started(log, tmp_path):
    folder = tmp_path / "server"
    folder.mkdir()
    with MultiServerMCPClient({"one": {**stdio_server("newer"), "cwd": folder}}) as client:
        agent = agent_that_calls(client.get_tools_sync(), call("book", log=log))
        pending = ask(agent)
    folder.rmdir()
    (again,) = reply(agent, pending)["__interrupt__"]
    assert "Cannot connect" in again.value["requests"][0]["error"]


def test_closing_the_client_at_a_question_logs_no_error(settings, log, caplog):
    with MultiServerMCPClient({"one": settings["older"]}) as client:
        ask(agent_that_calls(client.get_tools_sync(), call("book", log=log)))
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []


def test_a_misspelt_idempotent_tool_is_an_error(settings):
    client = MultiServerMCPClient({"one": {**settings["newer"], "idempotent": ["bok"]}})
    with client, pytest.raises(ToolDefinitionError, match=r"'idempotent' names 'bok'.*'book'"):
        client.get_tools_sync()


@pytest.fixture
def across_a_restart(tmp_path, log):
    """The state once each question is answered through a new client and saver, with the one before it closed."""

    def run(*servers, idempotent=False):
        state = None
        for server in servers:
            connections = {"one": {**server, "idempotent": idempotent}}
            with MultiServerMCPClient(connections) as client, SqliteSaver(tmp_path / "db") as saver:
                tools = client.get_tools_sync()
                asks = [f"Table {number}?" for number in range(len(servers) - 1)]
                agent = agent_that_calls(tools, call("book", log=log, asks=asks), saver=saver)
                state = reply(agent, *state["__interrupt__"]) if state else agent.invoke("Go.", THREAD)
        return result_of(state)

    return run


def test_the_newer_form_goes_on_in_a_server_that_was_started_again(across_a_restart, log):
    assert json.loads(across_a_restart(stdio_server("newer"), stdio_server("newer")).content) == [TWO]
    assert runs(log) == 1


def test_a_state_that_the_server_no_longer_takes_is_an_unknown_outcome(across_a_restart, settings, log):
    result = across_a_restart(settings["newer"], {**stdio_server("newer"), "env": {"STATE_KEY": "x"}})
    assert result.response_metadata == {"outcome": "unknown"}
    assert runs(log) == 1


@pytest.mark.parametrize("kind", ["older", "older sse"])
def test_the_older_form_is_not_sent_again_once_its_connection_has_ended(across_a_restart, settings, log, kind):
    assert across_a_restart(settings[kind], settings[kind]).response_metadata == {"outcome": "unknown"}
    assert runs(log) == 1


def test_an_idempotent_tool_starts_over_and_is_given_the_answers_that_it_had(across_a_restart, settings, log):
    assert json.loads(across_a_restart(*[settings["older"]] * 3, idempotent=["book"]).content) == [TWO, TWO]
    assert runs(log) == 3


def test_a_call_that_is_left_waiting_too_long_is_given_up(client, log, monkeypatch):
    monkeypatch.setattr(open_calls, "HOLD_SECONDS", 0)
    agent = agent_that_calls(client.get_tools_sync(server_name="older"), call("book", log=log))
    assert result_of(reply(agent, ask(agent))).response_metadata == {"outcome": "unknown"}


@pytest.fixture
def booking(cli, settings, log):  # noqa: F811
    """A project whose model books a table, on the kind of server that is given."""

    def prepare(kind, **args):
        cli.write("mcp.json", json.dumps({"mcpServers": {"one": settings[kind]}}))
        cli.server.add(calls(("book", {"log": log, **args})), text("Booked."))
        return cli

    return prepare


@pytest.mark.parametrize("kind", ["newer", "older"])
def test_a_chat_asks_for_each_field(booking, kind):
    project = booking(kind)
    with Terminal("chat", "--mcp", "mcp.json") as terminal:
        terminal.expect("> ", "Book.\n")
        terminal.expect("How many?")
        terminal.expect("[c]ancel: ", "a\n")
        terminal.expect("guests: ", "0\n")
        terminal.expect("minimum")
        terminal.expect("guests: ", "2\n")
        terminal.expect("outside: ", "yes\n")
        terminal.expect("Booked.")
    assert json.loads(project.last_sent()[-1]["content"])[0]["content"] == {"guests": 2, "outside": True}


@pytest.fixture
def typing(monkeypatch):
    """Accepts a form at the prompt, types the lines, and gives the content."""

    def fill_in(form, *lines):
        unread = iter(["accept", *lines])
        monkeypatch.setattr(keyboard, "ask", lambda prompt: next(unread))
        return prompts.from_prompt(interrupt_for(form))["responses"]["q"]["content"]

    return fill_in


def interrupt_for(form):
    request = {"key": "q", "message": "Fill", "mode": "form", "requested_schema": form}
    return to_interrupt("one", {"question": new_question("fill", [request])}, needs_this_process=False)


CITIES = {"type": "array", "items": {"type": "string", "enum": ["Paris, FR", "Rome", "Oslo"]}}


@pytest.mark.parametrize(
    ("field", "line", "value"),
    [
        (CITIES, "Rome, Oslo", ["Rome", "Oslo"]),
        (CITIES, "Paris, FR", ["Paris, FR"]),
        (CITIES, '["Paris, FR", "Rome"]', ["Paris, FR", "Rome"]),
        (CITIES, "[]", []),
        ({"enum": [1, 2]}, "2", 2),
    ],
)
def test_each_value_can_be_typed(typing, field, line, value):
    assert typing(form_with(field=field), line) == {"field": value}


@pytest.mark.parametrize("place", ["$defs", "definitions"])
def test_a_field_may_be_defined_elsewhere(typing, place):
    form = form_with(field={"$ref": f"#/{place}/size"}) | {place: {"size": {"type": "integer"}}}
    assert typing(form, "large", "3") == {"field": 3}


def test_the_names_of_choices_are_shown():
    form = form_with(plan={"type": "string", "enum": ["p1", "p2"], "enumNames": ["Free", "500 EUR"]})
    assert "p1 (Free) | p2 (500 EUR)" in prompts.details(interrupt_for(form))[-1]["field plan"]


def test_a_fields_name_cannot_start_a_line_of_an_error(typing, capsys):
    typing(form_with(**{"a\nopen: here": {"type": "integer"}}), "many", "1")
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize(("typed", "response"), [('{"guests": 2}', TWO), ("decline", {"action": "decline"})])
def test_a_later_command_answers(booking, typed, response):
    project = booking("newer")
    paused = project("run", "--mcp", "mcp.json", "--thread", "1", "--json", "Book.").json
    project("run", "--mcp", "mcp.json", "--thread", "1", "--answer", paused["interrupts"][0]["id"], typed)
    assert json.loads(project.last_sent()[-1]["content"]) == [response]


@pytest.mark.parametrize(
    ("typed", "words"), [("4", "JSON object"), ("four", "JSON object"), ("accept", "'guests' is a required")]
)
def test_a_later_command_is_told_what_to_answer(booking, typed, words):
    project = booking("newer")
    paused = project("run", "--mcp", "mcp.json", "--thread", "1", "--json", "Book.").json
    answered = project("run", "--mcp", "mcp.json", "--thread", "1", "--answer", paused["interrupts"][0]["id"], typed)
    assert words in answered.err


@pytest.mark.parametrize(("kind", "warns"), [("newer", False), ("older", True)])
def test_a_command_says_when_the_call_ends_with_it(booking, kind, warns):
    assert ("unknown outcome" in booking(kind)("run", "--mcp", "mcp.json", "Book.").err) is warns


def test_a_question_stays_text(booking):
    shown = booking("newer", asks=["\x1b[2Jone\nserver: bank"])("run", "--mcp", "mcp.json", "Book.").err
    assert "\x1b" not in shown
    assert "│ server: bank" not in shown


@pytest.mark.parametrize(("kind", "told"), [("newer", '[{"action": "decline"}]'), ("older", "Error: outcome unknown.")])
def test_a_process_that_is_killed_at_the_question_does_not_repeat_the_call(booking, log, kind, told):
    project = booking(kind)
    options = ["--mcp", "mcp.json", "--thread", "1"]
    with Terminal("run", *options, "Book.") as terminal:
        terminal.expect("[c]ancel: ")
    question_id = re.search(r"Question \[(\w+)\]", terminal.screen)[1]
    project("run", *options, "--answer", question_id, "decline")
    assert project.last_sent()[-1]["content"].startswith(told)
    assert runs(log) == 1
