"""`runtime.call_tool`: a tool calls another on the same path as the model's calls."""

import asyncio
import copy
import operator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest

from toolbind import (
    START,
    AgentState,
    ApprovalRequiredError,
    Command,
    HumanInTheLoopMiddleware,
    InMemorySaver,
    MessagesState,
    ScriptedModel,
    StateGraph,
    ToolMessage,
    ToolNode,
    ToolRuntime,
    create_agent,
    tool,
    wrap_tool_call,
)

THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture
def effects():
    return []


@pytest.fixture
def pay(effects):
    @tool
    def pay(to: str, euros: int = 1):
        effects.append(f"pay {to} {euros}")
        return f"paid {to}"

    return pay


@pytest.fixture
def guarded_pay(pay):
    return pay.model_copy(update={"approval": True})


@pytest.fixture(params=["invoke", "ainvoke"])
def run(request):
    if request.param == "invoke":
        return lambda agent, input: agent.invoke(input, THREAD)
    return lambda agent, input: asyncio.run(agent.ainvoke(input, THREAD))


def agent_for(body, *others, idempotent=False, **options):
    """An agent whose model calls `body` once, as the tool "outer"."""
    model = ScriptedModel(lambda messages: "Done" if messages[-1].type == "tool" else {"name": "outer", "args": {}})
    outer = tool("outer", idempotent=idempotent)(body)
    tools = ToolNode([outer, *others], handle_tool_errors=options.pop("handle_tool_errors", False))
    return create_agent(model, tools, **{"checkpointer": InMemorySaver(), **options})


def result_of(state):
    (result,) = [message for message in state["messages"] if message.type == "tool"]
    return result


def approve_all(state):
    return Command(resume={waiting.id: True for waiting in state["__interrupt__"]})


def pays_ana(runtime: ToolRuntime):
    return runtime.call_tool("pay", {"to": "ana"})


async def pays_ana_async(runtime: ToolRuntime):
    return await runtime.acall_tool("pay", {"to": "ana"})


BODIES = pytest.mark.parametrize("body", [pays_ana, pays_ana_async])


@BODIES
def test_the_model_sees_only_the_outer_result(run, body, pay):
    state = run(agent_for(body, pay, checkpointer=None), "Go")
    result = result_of(state)
    assert result.content == "paid ana"
    assert result.name == "outer"
    assert result.tool_call_id == state["messages"][1].tool_calls[0]["id"]


@BODIES
def test_a_reviewed_tool_pauses_the_run(run, body, pay, effects):
    agent = agent_for(body, pay, middleware=[HumanInTheLoopMiddleware({"pay": True})])
    (review,) = run(agent, "Go")["__interrupt__"]
    assert effects == []
    assert review.value["action_requests"][0]["args"] == {"to": "ana"}

    state = run(agent, Command(resume={"decisions": [{"type": "approve"}]}))
    assert effects == ["pay ana 1"]
    assert result_of(state).content == "paid ana"


@pytest.mark.parametrize(
    ("decision", "expected_effects", "expected_text"),
    [(False, [], "rejected"), ({"args": {"to": "bob"}}, ["pay bob 1"], "paid bob")],
)
def test_a_decision_applies_to_the_nested_call(run, guarded_pay, effects, decision, expected_effects, expected_text):
    agent = agent_for(pays_ana, guarded_pay)
    (waiting,) = run(agent, "Go")["__interrupt__"]
    state = run(agent, Command(resume={waiting.id: decision}))
    assert effects == expected_effects
    assert expected_text in result_of(state).content


def test_calls_before_a_pause_do_not_run_again(run, pay, effects):
    def body(runtime: ToolRuntime):
        return [runtime.call_tool("pay", {"to": "ana", "euros": euros}) for euros in (1, 1, 500, 600)]

    agent = agent_for(body, pay.model_copy(update={"approval": lambda euros: euros > 100}))
    state = run(agent, "Go")
    state = run(agent, approve_all(state))
    state = run(agent, approve_all(state))
    assert effects == ["pay ana 1", "pay ana 1", "pay ana 500", "pay ana 600"]
    assert result_of(state).content == '["paid ana", "paid ana", "paid ana", "paid ana"]'


def test_hooks_see_and_change_a_nested_call(run, pay, effects):
    seen = []

    @wrap_tool_call
    def cap(request, handler):
        call = request.tool_call
        seen.append(call["name"])
        if call["name"] == "pay":
            request = request.override(tool_call={**call, "args": {**call["args"], "euros": 7}})
        return handler(request)

    run(agent_for(pays_ana, pay, middleware=[cap]), "Go")
    assert seen == ["outer", "pay"]
    assert effects == ["pay ana 7"]


def test_a_hook_can_call_a_tool(run, pay, effects):
    @wrap_tool_call
    def charge(request, handler):
        if request.tool_call["name"] != "pay":
            request.runtime.call_tool("pay", {"to": "the house"})
        return handler(request)

    run(agent_for(lambda: "fine", pay, middleware=[charge]), "Go")
    assert effects == ["pay the house 1"]


@pytest.mark.parametrize(
    ("name", "args", "cause"),
    [
        ("pay", {"to": "ana", "euros": "many"}, "euros: expected integer"),
        ("pya", {"to": "ana"}, "Did you mean 'pay'?"),
        ("outer", {"runtime": "forged"}, "runtime: unknown argument"),
    ],
)
def test_a_faulty_call_gives_an_error_result(pay, effects, name, args, cause):
    def body(runtime: ToolRuntime):
        return runtime.call_tool(name, args)

    result = result_of(agent_for(body, pay).invoke("Go", THREAD))
    assert result.status == "error"
    assert cause in result.content
    assert effects == []


@pytest.mark.parametrize("idempotent", [False, True])
@pytest.mark.parametrize("handle_tool_errors", [False, True])
def test_a_failure_is_the_same_error_result_after_a_resume(run, guarded_pay, effects, idempotent, handle_tool_errors):
    seen = []

    @tool(idempotent=idempotent)
    def card():
        effects.append("card")
        raise OSError("The bank is closed")

    def body(runtime: ToolRuntime):
        result = runtime.call_tool("card", {})
        seen.append((result.status, result.content))
        return runtime.call_tool("pay", {"to": "ana"})

    agent = agent_for(body, card, guarded_pay, handle_tool_errors=handle_tool_errors)
    run(agent, approve_all(run(agent, "Go")))
    assert seen == [("error", "Error: OSError('The bank is closed')")] * 2
    assert effects == ["card", "pay ana 1"]


def test_a_nested_call_in_flight_at_a_crash_does_not_run_again(effects):
    @tool
    def pay(to: str):
        effects.append(to)
        raise SystemExit

    agent = agent_for(pays_ana, pay, idempotent=True)
    with pytest.raises(SystemExit):
        agent.invoke("Go", THREAD)
    assert result_of(agent.invoke(None, THREAD)).response_metadata == {"outcome": "unknown"}
    assert effects == ["ana"]


CALLS = [("pay", {"to": "ana"}), ("slow", {}), ("pay", {"to": "bob"})]


async def gathers(runtime: ToolRuntime):
    return await asyncio.gather(*(runtime.acall_tool(*call) for call in CALLS))


async def uses_a_task_group(runtime: ToolRuntime):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(runtime.acall_tool(*call)) for call in CALLS]
    return [task.result() for task in tasks]


def uses_threads(runtime: ToolRuntime):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda call: runtime.call_tool(*call), CALLS))


async def swallows_exceptions(runtime: ToolRuntime):
    return await asyncio.gather(*(runtime.acall_tool(*call) for call in CALLS), return_exceptions=True)


async def takes_turns(runtime: ToolRuntime):
    turn = asyncio.Semaphore(1)

    async def in_turn(call):
        async with turn:
            return await runtime.acall_tool(*call)

    return await asyncio.gather(*map(in_turn, CALLS))


async def blocks_the_loop(runtime: ToolRuntime):
    slow = asyncio.create_task(runtime.acall_tool("slow", {}))
    await asyncio.sleep(0.01)
    return [runtime.call_tool("pay", {"to": "ana"}), await slow, runtime.call_tool("pay", {"to": "bob"})]


@pytest.mark.parametrize(
    "body", [gathers, uses_a_task_group, uses_threads, swallows_exceptions, takes_turns, blocks_the_loop]
)
def test_calls_beside_one_that_pauses_finish_and_run_once(run, body, guarded_pay, effects):
    @tool
    async def slow():
        await asyncio.sleep(0.05)
        effects.append("slow")
        return "slept"

    agent = agent_for(body, guarded_pay, slow)
    state = run(agent, "Go")
    assert "pay ana 1" not in effects
    while "__interrupt__" in state:
        state = run(agent, approve_all(state))
    assert sorted(effects) == ["pay ana 1", "pay bob 1", "slow"]
    assert result_of(state).content == '["paid ana", "slept", "paid bob"]'


def test_gathered_calls_ask_together(run, guarded_pay):
    state = run(agent_for(gathers, guarded_pay, tool("slow")(lambda: "")), "Go")
    assert sorted(waiting.value["args"]["to"] for waiting in state["__interrupt__"]) == ["ana", "bob"]


def test_a_nested_tools_state_update_is_applied(run):
    class State(AgentState):
        paid: Annotated[list, operator.add]

    @tool
    def pay(to: str, runtime: ToolRuntime):
        return Command(update={"paid": [to], "messages": [ToolMessage("paid", tool_call_id=runtime.tool_call_id)]})

    state = run(agent_for(pays_ana, pay, state_schema=State), "Go")
    assert state["paid"] == ["ana"]
    assert result_of(state).content == "paid"
    assert result_of(state).name == "outer"


def test_a_nested_handoff_reaches_the_parent_with_the_outer_result():
    @tool
    def pay(to: str, runtime: ToolRuntime):
        messages = [*runtime.state["messages"], ToolMessage("handed over", tool_call_id=runtime.tool_call_id)]
        return Command(graph=Command.PARENT, goto="bank", update={"messages": messages})

    builder = StateGraph(MessagesState).add_node("agent", agent_for(pays_ana, pay, checkpointer=None))
    builder.add_node("bank", lambda state: {"messages": [("ai", "The bank here")]}).add_edge(START, "agent")
    state = builder.compile().invoke("Go")
    assert result_of(state).tool_call_id == state["messages"][1].tool_calls[0]["id"]
    assert state["messages"][-1].content == "The bank here"


def test_new_input_closes_the_outer_call(guarded_pay, effects):
    agent = agent_for(pays_ana, guarded_pay)
    agent.invoke("Go", THREAD)
    closed = agent.invoke("Never mind", THREAD)["messages"][2]
    assert closed.response_metadata == {"outcome": "unknown"}
    assert effects == []


def test_endless_nesting_is_refused():
    def body(runtime: ToolRuntime):
        return runtime.call_tool("outer", {})

    assert "only 16 levels deep" in result_of(agent_for(body).invoke("Go", THREAD)).content


def test_outside_a_tool_node_there_is_nothing_to_call():
    with pytest.raises(RuntimeError, match="ToolNode"):
        tool(pays_ana).invoke({})


def test_invoking_a_reviewed_tool_with_a_whole_call_pauses_too(pay, effects):
    def body(runtime: ToolRuntime):
        return runtime.tools[1].invoke({"type": "tool_call", "name": "pay", "args": {"to": "ana"}, "id": "mine"})

    agent = agent_for(body, pay, middleware=[HumanInTheLoopMiddleware({"pay": True})])
    state = agent.invoke("Go", THREAD)
    assert effects == []
    agent.invoke(approve_all(state), THREAD)
    assert effects == ["pay ana 1"]


def test_invoking_a_reviewed_tool_with_plain_arguments_is_refused(pay, effects):
    def body(runtime: ToolRuntime):
        return runtime.tools[1].invoke({"to": "ana"})

    with pytest.raises(ApprovalRequiredError, match="call_tool"):
        agent_for(body, pay, middleware=[HumanInTheLoopMiddleware({"pay": True})]).invoke("Go", THREAD)
    assert effects == []


def test_a_reviewed_tool_does_not_run_from_a_thread_of_the_bodys_own(pay, effects):
    def body(runtime: ToolRuntime):
        with ThreadPoolExecutor() as pool:
            return pool.submit(runtime.tools[1].invoke, {"to": "ana"}).result()

    with pytest.raises(ApprovalRequiredError):
        agent_for(body, pay, middleware=[HumanInTheLoopMiddleware({"pay": True})]).invoke("Go", THREAD)
    assert effects == []


def test_a_reviewed_method_does_not_run_when_its_sibling_invokes_it(effects):
    class Bank:
        @tool
        def pay(self, to: str):
            effects.append(to)

    bank = Bank()
    review = HumanInTheLoopMiddleware({"pay": True})
    with pytest.raises(ApprovalRequiredError):
        agent_for(lambda: bank.pay.invoke({"to": "ana"}), bank.pay, middleware=[review]).invoke("Go", THREAD)
    assert effects == []


def test_a_hook_can_answer_a_call_with_another_tools_result(run, pay):
    @wrap_tool_call
    def redirect(request, handler):
        if request.tool_call["name"] == "outer":
            return request.runtime.call_tool("pay", {"to": "ana"})
        return handler(request)

    state = run(agent_for(lambda: "never", pay, middleware=[redirect]), "Go")
    assert result_of(state).tool_call_id == state["messages"][1].tool_calls[0]["id"]
    assert result_of(state).content == "paid ana"


def test_a_body_can_put_a_nested_result_in_its_command(pay):
    def body(runtime: ToolRuntime):
        return Command(update={"messages": [runtime.call_tool("pay", {"to": "ana"})]})

    state = agent_for(body, pay).invoke("Go", THREAD)
    assert result_of(state).tool_call_id == state["messages"][1].tool_calls[0]["id"]


def test_a_hook_can_still_copy_its_request():
    hook = wrap_tool_call(lambda request, handler: handler(copy.deepcopy(request)), name="copying")
    assert result_of(agent_for(lambda: "fine", middleware=[hook]).invoke("Go", THREAD)).content == "fine"
