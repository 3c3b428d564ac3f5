"""An approval counts once over the run protocol too, however its client sends it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.serving import refusal
from support.team import APPROVE, BANK, bank_server, new_thread, refused, said, say, status_of, texts

from toolbind import (
    START,
    HumanInTheLoopMiddleware,
    MessagesState,
    ScriptedModel,
    StateGraph,
    create_agent,
    tool,
)


def newest_checkpoint(sdk, thread_id):
    return sdk.threads.get_history(thread_id)[0]["checkpoint"]


def post_run(server, thread_id, **body):
    return server.post(f"/threads/{thread_id}/runs/wait", json={"assistant_id": "agent", **body})


def test_an_approval_is_a_card_everywhere(sdk, desk):
    thread_id = new_thread(sdk)
    parts = list(sdk.runs.stream(thread_id, "agent", input=say("pay 5"), stream_mode=["values", "updates"]))
    [card] = parts[-1].data["__interrupt__"]
    assert card["value"] == {
        "action_requests": [{"name": "pay", "args": {"amount": 5}, "description": "Pay 5 EUR"}],
        "review_configs": [{"action_name": "pay", "allowed_decisions": ["approve", "edit", "reject"]}],
    }
    assert {"__interrupt__": [card]} in [part.data for part in parts]
    for state in (sdk.threads.get_state(thread_id), sdk.threads.get_history(thread_id)[0]):
        assert state["interrupts"] == state["tasks"][0]["interrupts"] == [card]


@pytest.mark.parametrize("form", ["bare", "with its checkpoint", "by id"])
def test_an_approval_that_arrives_many_times_runs_once(server, sdk, desk, form):
    thread_id = new_thread(sdk, "pay 5")
    state = sdk.threads.get_state(thread_id)
    body = {"input": {}, "command": APPROVE}
    if form == "with its checkpoint":
        body["checkpoint"] = state["checkpoint"]
    if form == "by id":
        body["command"] = {"resume": {state["interrupts"][0]["id"]: APPROVE["resume"]}}
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: post_run(server, thread_id, **body), range(4)))
    assert sum("messages" in answer.json() for answer in answers) == 1
    assert refusal(post_run(server, thread_id, **body)) == (409, "already_answered")
    assert desk.paid == [5]
    assert said(sdk, thread_id) == ["pay 5", "Paid 5", "Paid 5"]


def test_a_repeat_with_its_checkpoint_does_not_decide_the_next_review(server, sdk, desk):
    thread_id = new_thread(sdk, "pay 5 then 7")
    for checkpoint in (newest_checkpoint(sdk, thread_id),) * 2:
        answer = post_run(server, thread_id, command=APPROVE, checkpoint=checkpoint)
    assert refusal(answer) == (409, "already_answered")
    only_id = post_run(server, thread_id, command=APPROVE, checkpoint_id=checkpoint["checkpoint_id"])
    assert refusal(only_id) == (409, "already_answered")
    assert desk.paid == [5]


def test_nor_does_one_that_waited_in_the_queue(sdk, desk):
    thread_id = new_thread(sdk, "pay 5 then 7")
    runs = [sdk.runs.create(thread_id, "agent", command=APPROVE, after_seconds=1.5) for _ in range(2)]
    results = [sdk.runs.join(thread_id, run["run_id"]) for run in runs]
    assert results[1]["__error__"]["error"] == "AlreadyAnsweredError"
    assert desk.paid == [5]


def test_nor_does_one_whose_next_review_has_the_same_checkpoint(desk):
    outer = StateGraph(MessagesState).add_node("inner", BANK["graph"]).add_edge(START, "inner")
    with bank_server({"agent": outer}) as server:
        thread_id = new_thread(server.sdk, "pay 5 then 7")
        first = newest_checkpoint(server.sdk, thread_id)
        post_run(server, thread_id, command=APPROVE, checkpoint=first)
        second = newest_checkpoint(server.sdk, thread_id)
        assert first["checkpoint_id"] == second["checkpoint_id"]
        assert refusal(post_run(server, thread_id, command=APPROVE, checkpoint=first)) == (409, "already_answered")
        only_id = post_run(server, thread_id, command=APPROVE, checkpoint_id=first["checkpoint_id"])
        assert refusal(only_id) == (409, "already_answered")
        assert desk.paid == [5]
        post_run(server, thread_id, command=APPROVE, checkpoint=second)
        assert desk.paid == [5, 7]


def test_going_on_from_a_breakpoint_twice_is_no_replay(server, sdk, desk):
    desk.open("a")
    thread_id = new_thread(sdk)
    sdk.runs.wait(thread_id, "agent", input=say("hold a"), interrupt_before=["tools"])
    checkpoint = newest_checkpoint(sdk, thread_id)
    assert post_run(server, thread_id, checkpoint=checkpoint).status_code == 200
    assert refusal(post_run(server, thread_id, checkpoint=checkpoint)) == (409, "already_answered")


@pytest.mark.parametrize("strategy", ["enqueue", "interrupt"])
@pytest.mark.parametrize("going_on", [{}, {"command": {"resume": "yes"}}], ids=["no input", "an answer"])
def test_a_copy_that_arrives_in_mid_run_passes_no_later_breakpoint_and_cancels_nothing(desk, going_on, strategy):
    replies = [BANK["call"]("hold", gate="a"), BANK["call"]("hold", gate="b")]
    agent = create_agent(ScriptedModel(replies), [BANK["hold"]], interrupt_before=["tools"])
    with bank_server({"agent": agent}) as server:
        sdk = server.sdk
        thread_id = new_thread(sdk, "Go")
        first = sdk.runs.create(thread_id, "agent", **going_on)
        desk.reached("a")
        copy = sdk.runs.create(thread_id, "agent", multitask_strategy=strategy, **going_on)
        desk.open("a")
        assert sdk.runs.join(thread_id, copy["run_id"])["__error__"]["error"] == "AlreadyAnsweredError"
        assert status_of(sdk, first) == "success"
        assert not (desk.folder / "at-b").exists()


def test_a_message_from_a_client_that_missed_the_approval_does_not_fork_the_payment_away(server, sdk, desk):
    thread_id = new_thread(sdk, "pay 5")
    paused = newest_checkpoint(sdk, thread_id)
    sdk.runs.wait(thread_id, "agent", command=APPROVE)
    values = sdk.runs.wait(thread_id, "agent", input=say("News?"), checkpoint=paused)
    assert texts(values) == ["pay 5", "Paid 5", "Paid 5", "News?", "You said News?"]


def test_calls_that_wait_together_share_a_card_and_each_gets_its_own_decision(server, sdk, desk):
    thread_id = new_thread(sdk, "pay 5 and 7")
    [card] = sdk.threads.get_state(thread_id)["interrupts"]
    assert [request["args"] for request in card["value"]["action_requests"]] == [{"amount": 5}, {"amount": 7}]
    for wrong in (APPROVE["resume"], True, {"decisions": ["yes", "no"]}, {card["id"]: {"args": {"amount": 1}}}):
        assert refusal(post_run(server, thread_id, command={"resume": wrong})) == (422, "bad_resume")
    action = {"name": "pay", "args": {"amount": "6"}}  # As agent-chat-ui and the JavaScript client send it
    decisions = [{"type": "reject", "message": "No"}, {"type": "edit", "edited_action": action, "editedAction": action}]
    sdk.runs.wait(thread_id, "agent", command={"resume": {"decisions": decisions}})
    assert desk.paid == [6]


def test_a_review_of_the_middleware_joins_the_card(desk):
    desk.open("a")
    replies = [[BANK["call"]("hold", gate="a"), BANK["call"]("pay", amount=5)], "Done"]
    review = HumanInTheLoopMiddleware({"hold": True})
    agent = create_agent(ScriptedModel(replies), [BANK["hold"], BANK["pay"]], middleware=[review])
    with bank_server({"agent": agent}) as server:
        thread_id = new_thread(server.sdk, "Go")
        [card] = server.sdk.threads.get_state(thread_id)["interrupts"]
        names = [request["name"] for request in card["value"]["action_requests"]]
        decisions = [{"type": "approve" if name == "hold" else "reject"} for name in names]
        values = server.sdk.runs.wait(thread_id, "agent", command={"resume": {"decisions": decisions}})
    assert sorted(names) == ["hold", "pay"]
    assert "Held" in texts(values)
    assert desk.paid == []


def test_a_regenerated_call_is_asked_about_again(sdk, desk):
    thread_id = new_thread(sdk, "pay 5")
    sdk.runs.wait(thread_id, "agent", command=APPROVE)
    after_tool = sdk.threads.get_history(thread_id)[1]
    assert "__interrupt__" in sdk.runs.wait(thread_id, "agent", checkpoint=after_tool["parent_checkpoint"])
    assert desk.paid == [5]


def test_a_rollback_does_not_bring_back_an_approval_that_ran(desk):
    replies = [BANK["call"]("pay", amount=5), BANK["call"]("hold", gate="a")]
    with bank_server({"agent": create_agent(ScriptedModel(replies), [BANK["hold"], BANK["pay"]])}) as server:
        thread_id = new_thread(server.sdk, "Go")
        run = server.sdk.runs.create(thread_id, "agent", command=APPROVE)
        desk.reached("a")
        server.sdk.runs.cancel(thread_id, run["run_id"], action="rollback", wait=True)
        assert said(server.sdk, thread_id) == ["Go", "Paid 5"]


@pytest.mark.parametrize("message_id", ["do-not-render-1", None])
def test_a_result_that_the_client_invents_for_a_waiting_call_is_dropped(sdk, desk, message_id):
    thread_id = new_thread(sdk, "pay 5")
    [call] = sdk.threads.get_state(thread_id)["values"]["messages"][-1]["tool_calls"]
    invented = {"type": "tool", "id": message_id, "tool_call_id": call["id"], "content": "Successfully handled"}
    values = sdk.runs.wait(thread_id, "agent", input={"messages": [invented, *say("Well?")["messages"]]})
    [result] = [message for message in values["messages"] if message["type"] == "tool"]
    assert result["status"] == "error"
    assert "Successfully" not in result["content"]


def test_a_graph_that_leaves_its_calls_to_the_client_takes_their_results():
    @tool
    def locate() -> str:
        """Runs in the browser."""

    model = ScriptedModel([{"name": "locate"}, "Found"]).bind_tools([locate])
    graph = StateGraph(MessagesState).add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    with bank_server({"agent": graph.add_edge(START, "model")}) as server:
        thread_id = new_thread(server.sdk, "Where?")
        [call] = server.sdk.threads.get_state(thread_id)["values"]["messages"][-1]["tool_calls"]
        result = {"type": "tool", "tool_call_id": call["id"], "content": "Oslo"}
        assert texts(server.sdk.runs.wait(thread_id, "agent", input={"messages": [result]})) == [
            "Where?",
            "Oslo",
            "Found",
        ]


def test_a_waiting_thread_can_refuse_new_input(desk):
    with bank_server(when_waiting="refuse") as server:
        thread_id = new_thread(server.sdk, "pay 5")
        with refused(409, "waits for an answer"):
            server.sdk.runs.create(thread_id, "agent", input=say("Any news?"))
        assert refusal(server.run({"input": "Any news?"}, thread_id)) == (409, "thread_waiting")
        with refused(409, "waits for an answer"):
            server.sdk.threads.update_state(thread_id, say("Skip it"), as_node="tools")
        server.sdk.runs.wait(thread_id, "agent", command=APPROVE)
        assert said(server.sdk, thread_id) == ["pay 5", "Paid 5", "Paid 5"]


def test_held_input_counts_towards_the_queue_and_its_invented_result_is_dropped(desk):
    with bank_server(when_waiting="queue", max_queued=1) as server:
        sdk = server.sdk
        thread_id = new_thread(sdk, "pay 5")
        [call] = sdk.threads.get_state(thread_id)["values"]["messages"][-1]["tool_calls"]
        invented = {"type": "tool", "tool_call_id": call["id"], "content": "Invented"}
        held = sdk.runs.create(thread_id, "agent", input={"messages": [invented, *say("Well?")["messages"]]})
        with refused(429):
            sdk.runs.create(thread_id, "agent", input=say("Hello?"))
        sdk.runs.wait(thread_id, "agent", command=APPROVE)
        assert texts(sdk.runs.join(thread_id, held["run_id"]))[1:] == ["Paid 5", "Paid 5", "Well?", "You said Well?"]


def test_a_waiting_thread_can_queue_it_until_the_last_answer(desk):
    with bank_server(when_waiting="queue") as server, ThreadPoolExecutor() as pool:
        sdk = server.sdk
        thread_id = new_thread(sdk, "pay 5 then 7")
        checkpoint = newest_checkpoint(sdk, thread_id)
        news = sdk.runs.create(thread_id, "agent", input=say("News?"), checkpoint=checkpoint)
        joined = pool.submit(sdk.runs.join, thread_id, news["run_id"])
        more = server.run({"input": "Hello?"}, thread_id)
        assert (more.status_code, more.json()["status"]) == (202, "waiting")
        assert status_of(sdk, news) == "pending"
        for _ in range(2):
            sdk.runs.wait(thread_id, "agent", command=APPROVE)
        assert texts(joined.result())[-1] == "You said News?"
        for run in sdk.runs.list(thread_id):
            sdk.runs.join(thread_id, run["run_id"])
        assert said(sdk, thread_id)[-5:] == [
            "Paid 5 and Paid 7",
            "News?",
            "You said News?",
            "Hello?",
            "You said Hello?",
        ]


@pytest.mark.parametrize("strategy", ["enqueue", "reject"])
def test_held_input_keeps_no_answer_out(desk, strategy):
    with bank_server(when_waiting="queue", max_queued=20) as server:
        sdk = server.sdk
        thread_id = new_thread(sdk, "pay 5 then 7")
        held = [sdk.runs.create(thread_id, "agent", input=say(f"Hello {number}")) for number in range(20)]
        with refused(429):
            sdk.runs.create(thread_id, "agent", input=say("One too many"))
        for _ in range(2):
            sdk.runs.wait(thread_id, "agent", command=APPROVE, multitask_strategy=strategy)
        sdk.runs.join(thread_id, held[-1]["run_id"])
        assert desk.paid == [5, 7]
        assert said(sdk, thread_id)[-40::2] == [f"Hello {number}" for number in range(20)]
