from typing import TypedDict

import pytest
from pydantic import BaseModel
from support.running import CONFIG, call, results

from toolbind import (
    START,
    ApprovalRequiredError,
    CodeModeMiddleware,
    Command,
    InMemorySaver,
    ScriptedModel,
    StateGraph,
    ToolDefinitionError,
    ToolRuntime,
    create_agent,
    tool,
)


def delegating(sub_agent, *tasks, **options):
    """An agent that hands these tasks over, in one reply."""
    wanted = [call("helper", task=task) for task in tasks]
    model = ScriptedModel(lambda messages: "Done." if messages[-1].type == "tool" else wanted)
    return create_agent(model, [sub_agent.as_tool(name="helper", description="Helps.")], **options)


def clerk(*tools, **options):
    """It calls each tool in turn with its task, and answers with the results."""

    def plan(messages):
        done = [message.text for message in messages if message.type == "tool"]
        if len(done) == len(tools):
            return ", ".join(done)
        return call(tools[len(done)].name, who=messages[0].text)

    return create_agent(ScriptedModel(plan), tools, **options)


def effect(name, log, **options):
    def body(who: str) -> str:
        log.append(f"{name} {who}")
        return log[-1]

    return tool(name, **options)(body)


def test_only_the_task_goes_in_and_only_the_answer_comes_out(invoke):
    @tool
    def greet(who: str, runtime: ToolRuntime) -> str:
        """Greet."""
        return f"{runtime.context} {who}"

    state = invoke(delegating(clerk(greet), "Ann"), "Go", context="Hello")
    assert [message.content for message in state["messages"]] == ["Go", "", "Hello Ann", "Done."]


def test_approvals_reach_the_top_from_two_levels_down(invoke):
    log = []
    inner = clerk(effect("book", log), effect("pay", log, approval=True))
    agent = delegating(delegating(inner, "ana", "bo"), "Settle", checkpointer=InMemorySaver())
    asked = invoke(agent, "Go", CONFIG)["__interrupt__"]
    decisions = {each.id: each.value["args"]["who"] == "bo" for each in asked}
    assert len(decisions) == 2
    assert "__interrupt__" not in invoke(agent, Command(resume=decisions), CONFIG)
    assert sorted(log) == ["book ana", "book bo", "pay bo"]


def test_a_script_can_call_sub_agents_that_need_approval(invoke):
    log = []
    helper = clerk(effect("book", log), effect("pay", log, approval=True)).as_tool(name="helper", description="Helps.")
    code = "import asyncio\nawait asyncio.gather(helper('ana'), helper('bo'))"
    model = ScriptedModel([call("run_code", code=code), "Done."])
    agent = create_agent(model, [helper], middleware=[CodeModeMiddleware()], checkpointer=InMemorySaver())
    asked = invoke(agent, "Go", CONFIG)["__interrupt__"]
    state = invoke(agent, Command(resume={each.id: True for each in asked}), CONFIG)
    assert results(state)[0].content == '["book ana, pay ana", "book bo, pay bo"]'
    assert len(log) == 4


def test_after_a_crash_the_sub_agent_goes_on_where_it_was():
    log = []

    @tool
    def stop(who: str) -> str:
        """Stop the process."""
        raise KeyboardInterrupt

    agent = delegating(clerk(effect("book", log), stop, effect("pay", log)), "ana", checkpointer=InMemorySaver())
    with pytest.raises(KeyboardInterrupt):
        agent.invoke("Go", CONFIG)
    [result] = results(agent.invoke(None, CONFIG))
    assert "outcome unknown" in result.content
    assert log == ["book ana", "pay ana"]


def test_a_structured_answer_is_the_result():
    class Count(BaseModel):
        count: int

    counter = create_agent(ScriptedModel([call("Count", count=3)]), response_format=Count)
    assert results(delegating(counter, "Count").invoke("Go"))[0].content == '{"count": 3}'


def test_a_graph_without_messages_takes_its_input_schema():
    class Number(TypedDict):
        value: int

    graph = StateGraph(Number).add_node("double", lambda state: {"value": 2 * state["value"]}).add_edge(START, "double")
    doubler = graph.compile(name="doubler").as_tool(description="Doubles.")
    assert doubler.name == "doubler"
    assert doubler.args == {"value": {"type": "integer"}}
    assert doubler.invoke({"value": "4"}) == {"value": 8}


def test_a_pause_with_nobody_to_ask_is_an_error():
    helper = clerk(effect("pay", [], approval=True), checkpointer=InMemorySaver()).as_tool(description="Pays.")
    with pytest.raises(ApprovalRequiredError):
        helper.invoke({"task": "ana"}, CONFIG)


def test_it_needs_a_description():
    with pytest.raises(ToolDefinitionError, match="needs a description"):
        clerk().as_tool(name="helper")


def remembering(*tools):
    def reply(messages):
        if tools and messages[-1].type == "human":
            return call(tools[0].name, who=messages[-1].text)
        return "+".join(message.text for message in messages if message.type == "human")

    return create_agent(ScriptedModel(reply), tools, checkpointer=True)


def test_sub_agents_that_remember_each_have_their_own_conversation(invoke):
    tools = [remembering().as_tool(name=name, description="Remembers.") for name in "ab"]
    model = ScriptedModel([[call("a", task="1"), call("b", task="2")], call("a", task="3"), "Done."])
    state = invoke(create_agent(model, tools, checkpointer=InMemorySaver()), "Go", CONFIG)
    assert [result.content for result in results(state)] == ["1", "2", "1+3"]


@pytest.mark.parametrize("max_concurrency", [1, 2])
def test_a_sub_agent_that_remembers_takes_one_task_at_a_time(invoke, max_concurrency):
    log = []
    config = {**CONFIG, "max_concurrency": max_concurrency}
    agent = delegating(remembering(effect("pay", log, approval=True)), "ana", "bo", checkpointer=InMemorySaver())
    [asked] = invoke(agent, "Go", config)["__interrupt__"]
    state = invoke(agent, Command(resume={asked.id: True}), config)
    assert sorted(result.status for result in results(state)) == ["error", "success"]
    assert log == [f"pay {asked.value['args']['who']}"]


def test_an_agent_is_told_arguments_of_ones_own_as_json():
    class Order(BaseModel):
        number: int

    echo = create_agent(ScriptedModel(lambda messages: messages[0].text)).as_tool(Order, description="Echoes.")
    assert echo.invoke({"number": 7}) == '{"number": 7}'
