import asyncio
from typing import NotRequired

import pytest
from support.twins import Twin, both, langchain, shape

import toolbind
from toolbind import InvalidUpdateError, ScriptedModel, before_model, create_agent

STAGES = ("before_agent", "before_model", "after_model", "after_agent")
WRAPS = ("wrap_model_call", "wrap_tool_call")

drivers = pytest.mark.parametrize("is_async", [False, True])


def step_hook(function, is_async):
    async def hook(state, runtime):
        return function(state)

    return hook if is_async else lambda state, runtime: function(state)


def wrap_hook(before, after, is_async):
    async def async_hook(request, handler):
        return after(await handler(before(request)))

    return async_hook if is_async else lambda request, handler: after(handler(before(request)))


def logger(twin, name, is_async):
    """A middleware class with all six hooks, sync or async."""

    def noting(*entry):
        return lambda value: twin.log.append((name, *entry)) or value

    hooks = {stage: step_hook(lambda state, stage=stage: noting(stage)(None), is_async) for stage in STAGES}
    hooks |= {wrap: wrap_hook(noting(wrap, "in"), noting(wrap, "out"), is_async) for wrap in WRAPS}
    members = {"a" * is_async + stage: staticmethod(hook) for stage, hook in hooks.items()}
    return type(name, (twin.AgentMiddleware,), members)()


def texts(state):
    return [each.content for each in state["messages"]]


@drivers
@pytest.mark.parametrize("hooks_are_async", [False, True])
def test_hooks_of_either_kind_run_in_langchains_order_under_either_driver(is_async, hooks_are_async):
    ours, theirs = Twin(toolbind, is_async), Twin(langchain(), is_async)
    ours.run([logger(ours, "One", hooks_are_async), logger(ours, "Two", not hooks_are_async)], ["a"], "Done")
    theirs.run([logger(theirs, name, is_async) for name in ("One", "Two")], ["a"], "Done")
    assert ours.log == theirs.log and len(ours.log) == 27


@drivers
@pytest.mark.parametrize(
    ("stage", "target"),
    [
        *((stage, "model") for stage in STAGES),
        *((stage, "end") for stage in STAGES[:3]),
        ("before_model", "tools"),
        ("after_model", "tools"),
    ],
)
def test_a_jump_goes_where_langchain_goes(is_async, stage, target):
    def program(twin):
        updates = [{"jump_to": target, **({"messages": [twin.calls("b")]} if target == "tools" else {})}]
        hook = step_hook(lambda state: updates.pop() if updates else None, is_async)
        jumper = getattr(twin, stage)(can_jump_to=[target], name="Jumper")(hook)
        state = twin.run([logger(twin, "Outer", is_async), jumper, logger(twin, "Inner", is_async)], "1", "2", "3")
        return twin.log, texts(state)

    both(program, is_async)


@drivers
def test_decorators_change_the_prompt_the_model_the_call_and_the_result(is_async):
    def program(twin):
        def prompt(request):
            return f"{len(request.messages)} so far, {{braces}}"

        async def async_prompt(request):
            return prompt(request)

        def other_tool(request):
            return request.override(tool_call={**request.tool_call, "args": {"n": "not a number"}})

        other_model = twin.model(["a"], "From the other model")
        middleware = [
            twin.dynamic_prompt(async_prompt if is_async else prompt),
            twin.wrap_model_call(wrap_hook(lambda r: r.override(model=other_model), lambda r: r.result[0], is_async)),
            twin.wrap_tool_call(name="Spoiler")(wrap_hook(other_tool, lambda result: result, is_async)),
        ]
        state = twin.run(middleware)
        return twin.log, shape(state), texts(state)[-1]

    log, (_, _, results), answer = both(program, is_async)
    assert log == [("model", ["1 so far, {braces}"]), ("model", ["3 so far, {braces}"])]
    assert results == [("c0", "error")]
    assert answer == "From the other model"


@drivers
def test_middleware_brings_its_own_state_and_tools(is_async):
    def program(twin):
        class Counted(twin.AgentState):
            replies: NotRequired[int]

        @twin.tool
        def extra(n: int) -> str:
            """Comes with the middleware."""
            return "Extra"

        hook = step_hook(lambda state: {"replies": state.get("replies", 0) + 1}, is_async)
        state = twin.run([twin.after_model(state_schema=Counted, tools=[extra])(hook)], ["extra"], "1", "2", turns=2)
        return state["replies"], texts(state)

    assert both(program, is_async) == (3, ["Hi", "", "Extra", "1", "Hi", "2"])


def test_a_wrap_hook_may_answer_by_itself_or_return_a_command():
    def program(twin):
        @twin.wrap_tool_call
        def cached(request, handler):
            result = twin.ToolMessage("Cached", tool_call_id=request.tool_call["id"])
            return result if request.tool.name == "a" else twin.Command(update={"messages": [result]})

        return texts(twin.run([cached], ["a"], ["b"], "Done")), [entry for entry in twin.log if entry[0] == "tool"]

    assert both(program, False) == (["Hi", "", "Cached", "", "Cached", "Done"], [])


def test_hook_config_declares_a_jump_for_the_drawing():
    def program(twin):
        class Gate(twin.AgentMiddleware):
            @twin.hook_config(can_jump_to=["end"])
            def before_model(self, state, runtime):
                return None

        return {(e.source, e.target) for e in twin.create_agent(twin.model(), middleware=[Gate()]).get_graph().edges}

    edges = program(Twin(toolbind, False))
    assert program(Twin(langchain(), False)) <= edges and ("Gate.before_model", "__end__") in edges


def test_a_sync_hook_does_not_block_the_event_loop():
    async def main():
        loop = asyncio.get_running_loop()

        def needs_the_loop(value):
            return asyncio.run_coroutine_threadsafe(asyncio.sleep(0, value), loop).result(30)

        middleware = [
            before_model(lambda state, runtime: needs_the_loop(None)),
            toolbind.wrap_model_call(wrap_hook(needs_the_loop, needs_the_loop, False)),
        ]
        return await create_agent(ScriptedModel(["Done"]), middleware=middleware).ainvoke("Hi")

    assert texts(asyncio.run(main())) == ["Hi", "Done"]


def test_a_jump_to_the_end_from_after_agent_ends_the_run():
    twin = Twin(toolbind, False)
    jumper = toolbind.after_agent(lambda state, runtime: {"jump_to": "end"})
    twin.run([logger(twin, "Outer", False), jumper, logger(twin, "Inner", False)], "Done")
    assert [entry for entry in twin.log if "after_agent" in entry] == [("Inner", "after_agent")]


def test_a_jump_to_nowhere_is_refused():
    agent = create_agent(ScriptedModel(), middleware=[before_model(lambda state, runtime: {"jump_to": "edn"})])
    with pytest.raises(InvalidUpdateError, match="'edn'"):
        agent.invoke("Hi")


def test_a_request_takes_its_system_prompt_as_text():
    from toolbind import ModelRequest

    request = ModelRequest(model=ScriptedModel(), messages=[], system_prompt="Be brief")
    assert request.override(tools=[]).system_message.content == "Be brief"
    assert request.override(system_message=None).system_prompt is None
