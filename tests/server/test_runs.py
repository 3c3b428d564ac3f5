import asyncio
import datetime
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypedDict

from support.server import Server, calls, text
from support.serving import EVENTS, TOKEN, Client, refusal, serve_command, serving, until

from toolbind import (
    START,
    HumanInTheLoopMiddleware,
    InMemorySaver,
    MessagesState,
    ModelCallLimitMiddleware,
    ScriptedModel,
    SqliteSaver,
    StateGraph,
    create_agent,
    get_stream_writer,
    interrupt,
    tool,
)
from toolbind.cli import main
from toolbind.server.listener import listen


class Bank:
    """An agent with a guarded tool, and a slow one that ends when the test lets it."""

    def __init__(self, *replies, saver=None, **options):
        self.paid, self.at_work, self.may_end = [], threading.Event(), threading.Event()

        @tool(approval=True, preview=lambda amount: f"Pay {amount} EUR")
        def pay(amount: int) -> str:
            """Pay an amount."""
            self.paid.append(amount)
            return "Paid"

        @tool
        def audit() -> str:
            """Check the books."""
            get_stream_writer()("Counting")
            self.at_work.set()
            self.may_end.wait(30)
            return "In order"

        self.graph = create_agent(
            ScriptedModel(replies), [pay, audit], checkpointer=saver or InMemorySaver(), **options
        )


PAY, AUDIT = {"name": "pay", "args": {"amount": 5}}, {"name": "audit"}


def one_node(function, state=MessagesState, **options):
    builder = StateGraph(state, **options).add_node("work", function).add_edge(START, "work")
    return builder.compile(checkpointer=InMemorySaver())


def contents(thread):
    return [message["content"] for message in thread["values"]["messages"]]


def test_every_form_of_input_reaches_the_thread():
    message = {"role": "user", "content": "Hi"}
    options = {"middleware": [ModelCallLimitMiddleware(run_limit=1)], "checkpointer": InMemorySaver()}
    with serving(create_agent(ScriptedModel(lambda messages: "Hello"), **options)) as client:
        for turn, given in enumerate(["Hi", message, [message], [["user", "Hi"]], {"messages": [message]}], 1):
            answer = client.run({"input": given}).json()
            assert answer["status"] == "idle"
            assert contents(answer) == ["Hi", "Hello"] * turn
        assert client.thread() == answer and list(answer["values"]) == ["messages"]
        (listed,) = client.get("/api/threads").json()["threads"]
        assert listed["id"] == "t"
        assert listed["title"] == "Hi"
        assert listed["status"] == "idle"
        assert client.delete("/api/threads/t").status_code == 204
        assert refusal(client.get("/api/threads/t")) == (404, "not_found")


def test_any_state_comes_back_as_strict_json_and_the_context_arrives():
    class State(TypedDict):
        topic: str
        found: Any

    @dataclass
    class Context:
        user: str

    def work(state, runtime):
        return {"found": [runtime.context, float("nan"), {(1, 2): {3}}, datetime.date(2026, 1, 2), "\ud800"]}

    with serving(one_node(work, State, context_schema=Context)) as client:
        found = client.run({"input": {"topic": "x"}, "context": {"user": "Ana"}}).json()["values"]["found"]
        assert found == [{"user": "Ana"}, None, {"(1, 2)": [3]}, "2026-01-02", "\ud800"]
        assert "topic, found" in client.run({"input": "Text"}).json()["error"]["message"]
        assert refusal(client.run({"input": {"topic": "x"}, "context": {"typo": 1}})) == (422, "bad_input")


def test_events_name_nodes_in_subgraphs_and_end_with_the_state():
    with serving(one_node(create_agent(ScriptedModel(["Good morning"])))) as client:
        with client.events({"input": "Hi"}) as stream:
            events = list(stream)
        nodes = [(data["node"], data["active"]) for name, data in events if name == "node"]
        assert nodes == [("work", True), ("work:model", True), ("work:model", False), ("work", False)]
        assert "".join(data["text"] for name, data in events if name == "token") == "Good morning"
        assert [data["node"] for name, data in events if name == "update"] == ["work:model", "work"]
        assert events[-1] == ("end", client.thread())
        assert 'data-node="work:model"' in client.get("/api/graph").json()["svg"]


def test_the_timeline_gives_the_exact_request():
    with Server(text("Hola")) as model, serving(create_agent(model.model(), checkpointer=InMemorySaver())) as client:
        client.run({"input": "¿Qué tal?"})
        (entry,) = client.get("/api/threads/t/timeline").json()["entries"]
        assert client.get(f"/api/threads/t/requests/{entry['id']}").content == model.requests[0].body
        for missing in ("0", "x", "9" * 5000):
            assert refusal(client.get(f"/api/threads/t/requests/{missing}")) == (404, "not_found")


def test_a_reader_gets_only_the_messages_that_it_lacks_unless_one_was_rewritten():
    with serving(one_node(lambda state: None)) as client:
        client.run({"input": [{"role": "user", "content": str(n), "id": str(n)} for n in range(30)]})
        first = client.get("/api/threads/t?since=").json()
        client.run({"input": "More"})
        second = client.get(f"/api/threads/t?since={first['mark']}").json()
        assert first["skipped"] == 0
        assert second["skipped"] == 22
        assert contents(first)[:22] + contents(second) == contents(client.thread())
        client.run({"input": {"role": "user", "content": "Rewritten", "id": "3"}})
        assert contents(client.get(f"/api/threads/t?since={second['mark']}").json()) == contents(client.thread())


def test_an_approval_counts_once_and_a_bad_decision_changes_nothing():
    bank = Bank(PAY, "Done")
    with serving(bank.graph) as client:
        waiting = client.run({"input": "Pay"}).json()
        (asked,) = waiting["interrupts"]
        assert waiting["status"] == "waiting"
        assert asked["kind"] == "approval"
        assert asked["value"]["preview"] == "Pay 5 EUR"
        decisions = ["no", 1, None, {}, {"type": ["approve"]}, {"type": "edit", "args": {"amount": "much"}}]
        for resume in [True, {}, {"pay": True}, {"0" * 32: True}, *({asked["id"]: each} for each in decisions)]:
            for headers in ({}, EVENTS):
                assert refusal(client.run({"resume": resume}, headers=headers)) == (422, "bad_resume")
        assert client.thread() == waiting

        body = {"resume": {asked["id"]: {"type": "edit", "args": {"amount": 7}}}}
        with ThreadPoolExecutor(4) as pool:
            assert sorted(pool.map(lambda _: client.run(body).status_code, range(4))) == [200, 409, 409, 409]
        assert refusal(client.run(body)) == (409, "already_answered")
        assert bank.paid == [7]


def test_a_review_and_a_question_are_answered():
    bank = Bank(AUDIT, "Done", middleware=[HumanInTheLoopMiddleware({"audit": True})])
    with serving(bank.graph) as client:
        (asked,) = client.run({"input": "Audit"}).json()["interrupts"]
        answer = client.run({"resume": {asked["id"]: {"decisions": [{"type": "reject", "message": "Later"}]}}}).json()
        assert asked["kind"] == "review" and "Later" in contents(answer)[-2] and not bank.at_work.is_set()
    with serving(one_node(lambda state: {"messages": [("ai", interrupt("Which?"))]})) as client:
        (asked,) = client.run({"input": "Hi"}).json()["interrupts"]
        assert contents(client.run({"resume": {asked["id"]: "This"}}).json()) == ["Hi", "This"]


def test_a_client_that_leaves_loses_nothing_and_can_attach_again():
    bank = Bank(AUDIT, "All well", saver=InMemorySaver(lock_timeout=0.1))
    with serving(bank.graph) as client:
        with client.events({"input": "Audit"}) as stream:
            first = next(stream)
        bank.at_work.wait(30)
        assert client.thread()["status"] == "running"
        assert client.thread()["next"] == ["tools"]
        assert client.get("/api/threads/t/timeline").json()["entries"][-1]["outcome"] == "running"
        assert refusal(client.run({"input": "Again"})) == (409, "thread_busy")
        assert refusal(client.delete("/api/threads/t")) == (409, "thread_busy")
        with client.events() as stream:
            assert next(stream) == first
            bank.may_end.set()
            events = list(stream)
        assert ("custom", {"data": "Counting"}) in events
        assert contents(events[-1][1]) == ["Audit", "", "In order", "All well"]
        with client.events() as stream:
            assert list(stream) == events[-1:]


def test_runs_on_one_thread_wait_their_turn():
    async def reply(state):
        await asyncio.sleep(0.02)
        return {"messages": [("ai", state["messages"][-1].text)]}

    with serving(one_node(reply)) as client, ThreadPoolExecutor(4) as pool:
        assert {answer.status_code for answer in pool.map(lambda word: client.run({"input": word}), "abcd")} == {200}
        said = contents(client.thread())
        assert said[::2] == said[1::2] and sorted(said[::2]) == list("abcd")


def test_a_cancelled_run_goes_on_without_repeating_its_tool():
    bank = Bank(AUDIT, "Unsure")
    with serving(bank.graph) as client:
        with client.events({"input": "Audit"}) as stream:
            bank.at_work.wait(30)
            stopped = client.post("/api/threads/t/cancel").json()
            assert stopped["status"] == "stopped" and list(stream)[-1] == ("end", stopped)
        bank.may_end.set()
        assert refusal(client.post("/api/threads/t/cancel")) == (409, "not_running")
        assert "outcome unknown" in contents(client.run({"continue": True}).json())[-2]
        entries = client.get("/api/threads/t/timeline").json()["entries"]
        assert [entry["outcome"] for entry in entries] == ["done", "unknown", "done"]


def test_a_graph_that_never_waits_can_be_cancelled():
    async def spin(state):
        return None

    graph = StateGraph(MessagesState).add_node(spin).add_edge(START, "spin").add_edge("spin", "spin")
    graph = graph.compile(checkpointer=InMemorySaver()).with_config(recursion_limit=10**9)
    with serving(graph) as client, client.events({"input": "Go"}):
        assert client.post("/api/threads/t/cancel").json()["status"] == "stopped"


def test_a_failed_run_is_reported_and_can_be_tried_again():
    bank = Bank(ValueError("No luck"), SystemExit(3), "Now it works")
    with serving(bank.graph) as client:
        with client.events({"input": "Hi"}) as stream:
            assert list(stream)[-1] == ("error", {"error": {"code": "run_failed", "message": "ValueError: No luck"}})
        assert client.thread()["status"] == "failed"
        assert client.thread()["error"] == "ValueError: No luck"
        assert refusal(client.run({"continue": True})) == (500, "run_failed")
        assert contents(client.run({"continue": True}).json()) == ["Hi", "Now it works"]


def test_a_failed_step_that_is_tried_again_and_cancelled_is_only_stopped():
    attempts = []

    async def work(state):
        attempts.append(state)
        await asyncio.sleep(30 / (len(attempts) - 1))

    with serving(one_node(work)) as client:
        assert refusal(client.run({"input": "Go"})) == (500, "run_failed")
        with client.events({"continue": True}):
            until(lambda: len(attempts) == 2)
            stopped = client.post("/api/threads/t/cancel").json()
        assert stopped["status"] == "stopped"
        assert stopped["error"] is None


def test_a_second_server_on_the_database_follows_the_run(tmp_path):
    with SqliteSaver(tmp_path / "db") as one, SqliteSaver(tmp_path / "db", lock_timeout=0) as other:
        bank = Bank(AUDIT, "All well", saver=one)
        with serving(bank.graph) as first, serving(Bank(saver=other).graph) as second, first.events({"input": "Go"}):
            bank.at_work.wait(30)
            assert second.thread()["status"] == "running"
            assert refusal(second.run({"input": "Me too"})) == (409, "thread_busy")
            with second.events() as stream:
                assert next(stream)[0] == "node"
                bank.may_end.set()
                events = list(stream)
            assert ("custom", {"data": "Counting"}) in events
            assert contents(events[-1][1])[-1] == "All well"


def test_a_run_of_a_program_shows_as_progress_and_only_that_program_can_cancel_it():
    bank = Bank(AUDIT, "All well")
    with serving(bank.graph) as client, ThreadPoolExecutor() as pool:
        pool.submit(bank.graph.invoke, "Go", {"configurable": {"thread_id": "t"}})
        bank.at_work.wait(30)
        assert refusal(client.post("/api/threads/t/cancel")) == (409, "thread_busy")
        with client.events() as stream:
            assert next(stream) == ("progress", {})
            bank.may_end.set()
            assert contents(list(stream)[-1][1])[-1] == "All well"


TOOLS = '''
import pathlib, time
from toolbind import tool

@tool
def wait_for(name: str) -> str:
    """Wait until a file exists."""
    pathlib.Path("waiting").touch()
    while not pathlib.Path(name).exists():
        time.sleep(0.02)
    pathlib.Path("waiting").unlink()
    return "There"
'''


def test_the_command_lets_runs_finish_and_a_second_signal_stops_them(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    script = [calls(("wait_for", {"name": "a"})), text("Done"), calls(("wait_for", {"name": "b"}))]
    with Server(*script) as model:
        options = {"cwd": tmp_path, "OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "test"}
        with serve_command("tools.py", "--model", "openai:mock", **options) as (process, link):
            url, token = link.split("/#token=")
            with Client(url, token) as client, client.events({"input": "First"}) as stream:
                until((tmp_path / "waiting").exists)
                process.terminate()
                until(lambda: client.get("/health").status_code == 503)
                assert refusal(client.run({"input": "Late"}, "other")) == (503, "shutting_down")
                (tmp_path / "a").touch()
                assert contents(list(stream)[-1][1])[-1] == "Done"
            assert url.startswith("http://127.0.0.1:") and process.wait() == 0
            assert token not in process.stderr.read()

        with serve_command("tools.py", "--model", "openai:mock", **options, TOOLBIND_TOKEN=TOKEN) as (process, link):
            with Client(link) as client, client.events({"input": "Second"}) as stream:
                until((tmp_path / "waiting").exists)
                process.send_signal(signal.SIGINT)
                until(lambda: client.get("/health").status_code == 503)
                process.send_signal(signal.SIGINT)
                final = list(stream)[-1][1]
            assert final["status"] == "stopped"
            assert contents(final)[0] == "First"
            assert process.wait() == 0
            assert TOKEN not in link + process.stderr.read()


def test_answers_are_not_delayed_and_a_port_that_is_taken_gets_a_clear_error(capsys):
    with listen("127.0.0.1", 0) as listener:
        assert listener.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        assert main(["serve", "tools.py", "--port", str(listener.getsockname()[1])]) == 1
    assert "Choose another --port" in capsys.readouterr().err
