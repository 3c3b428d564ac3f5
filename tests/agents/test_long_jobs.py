"""Long results, context editing, tool errors and the list of steps."""

import re

import pytest
from support.running import CONFIG, call, results
from support.twins import langchain

from toolbind import (
    ClearToolUsesEdit,
    CodeModeMiddleware,
    ContextEditingMiddleware,
    InMemorySaver,
    LargeResultMiddleware,
    ScriptedModel,
    SqliteSaver,
    TodoListMiddleware,
    ToolErrorMiddleware,
    convert_to_messages,
    create_agent,
    tool,
    wrap_tool_call,
)

LOG = "".join(
    f"line {number}: {'ERROR (disk) hunter2' if number % 500 == 499 else 'fine'}\n" for number in range(15_000)
)


@tool
def read_log() -> str:
    """Read the log."""
    return LOG


def reading(**args):
    def reply(messages):
        [result_id] = set(re.findall(r'result_id="(\w+)"', " ".join(message.text for message in messages)))
        return call("read_result", result_id=result_id, **args)

    return reply


def read(*replies, middleware=()):
    model = ScriptedModel([call("read_log"), *replies, "Done."])
    agent = create_agent(model, [read_log], middleware=[LargeResultMiddleware(), *middleware])
    return [result.content for result in results(agent.invoke("Go"))]


def test_the_pages_of_a_long_result_add_up_to_all_of_it():
    pages = read(*(reading(offset=offset) for offset in range(10_000, len(LOG), 10_000)))
    assert "".join(page.rpartition("\n[")[0] for page in pages) == LOG
    assert pages[1].endswith("Go on with offset=20000.]")
    assert pages[-1].endswith("That is the end.]")


def test_a_search_shows_where_each_match_is():
    found = read(reading(search="error (DISK)"))[1]
    assert found.startswith("Matches: 30.")
    offset, excerpt = re.search(r"\[offset=(\d+)\] (.{50})", found, re.DOTALL).groups()
    assert LOG[int(offset) :].startswith(excerpt)
    onward = int(re.search(r"search again with offset=(\d+)", found)[1])
    assert read(reading(search="error (DISK)", offset=onward))[1].startswith("Matches: 10.")


def test_a_hook_redacts_what_can_be_read_later():
    @wrap_tool_call
    def redact(request, handler):
        result = handler(request)
        if request.tool_call["name"] == "read_log":
            result.content = result.content.replace("hunter2", "…")
        return result

    assert "is not in the result" in read(reading(search="hunter2"), middleware=[redact])[1]


def test_a_wrong_id_or_offset_is_explained():
    _, wrong_id, too_far = read(call("read_result", result_id="x"), reading(offset=10**9))
    assert re.search(r"no cut result 'x'. It has: r\w+", wrong_id)
    assert f"only {len(LOG):,} characters" in too_far


def test_a_result_can_be_read_after_a_restart(invoke, tmp_path):
    for replies in ([call("read_log"), "Done."], [reading(search="line 14999"), "Done."]):
        with SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver:
            middleware = [LargeResultMiddleware()]
            agent = create_agent(ScriptedModel(replies), [read_log], middleware=middleware, checkpointer=saver)
            state = invoke(agent, "Go", CONFIG)
    assert "line 14999: ERROR" in results(state)[-1].content


def test_a_script_gets_a_long_result_whole():
    model = ScriptedModel([call("run_code", code="len(await read_log())"), "Done."])
    agent = create_agent(model, [read_log], middleware=[LargeResultMiddleware(), CodeModeMiddleware()])
    assert results(agent.invoke("Go"))[0].content == str(len(LOG))


# Context editing


def conversation():
    messages = [{"role": "user", "content": "Go"}]
    for number, name in enumerate(["a", "b", "a", "a", "b"]):
        calls = [{"name": name, "args": {"n": number}, "id": str(number), "type": "tool_call"}]
        messages.append({"role": "assistant", "content": "", "tool_calls": calls})
        messages.append({"role": "tool", "content": "x" * 100, "tool_call_id": str(number), "name": name})
    return messages


@pytest.mark.parametrize(
    "options",
    [
        {"trigger": 502},
        {"trigger": 501},
        {"trigger": 1, "keep": 0},
        {"trigger": 1, "keep": 9},
        {"trigger": 1, "keep": 1, "clear_at_least": 150},
        {"trigger": 1, "keep": 1, "exclude_tools": ["b"], "placeholder": "gone"},
        {"trigger": 1, "clear_tool_inputs": True},
    ],
)
def test_clearing_agrees_with_langchain(options):
    from langchain_core.messages import convert_to_messages as their_messages

    def edited(edit, messages):
        edit.apply(messages, count_tokens=lambda messages: sum(len(message.content) for message in messages))
        return [(message.content, getattr(message, "tool_calls", None)) for message in messages]

    theirs = edited(langchain().ClearToolUsesEdit(**options), their_messages(conversation()))
    assert edited(ClearToolUsesEdit(**options), convert_to_messages(conversation())) == theirs


def test_only_the_request_is_edited(invoke):
    class Shout:
        def apply(self, messages, *, count_tokens):
            messages[0].content = messages[0].content.upper()

    model = ScriptedModel(["Done."])
    editing = ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=10, keep=1), Shout()])
    state = invoke(create_agent(model, middleware=[editing]), conversation())
    assert [message.content for message in model.requests[0][::2]] == ["GO", *["[cleared]"] * 4, "x" * 100]
    assert [message.content for message in state["messages"][:11:2]] == ["Go", *["x" * 100] * 5]


def test_a_model_that_cannot_count_warns():
    agent = create_agent(ScriptedModel(["Hi."]), middleware=[ContextEditingMiddleware(token_count_method="model")])
    with pytest.warns(UserWarning, match="cannot count tokens"):
        agent.invoke("Hi")


# Tool errors


@tool
def divide(a: int, b: int) -> float:
    """Divide."""
    if a < 0:
        raise ValueError("negative")
    return a / b


def dividing(a, **options):
    return create_agent(
        ScriptedModel([call("divide", a=a, b=0), "Done."]),
        [divide, read_log],
        middleware=[ToolErrorMiddleware(**options)],
    )


def explain(error, request):
    return f"{request.tool_call['name']} cannot do that." if isinstance(error, ZeroDivisionError) else None


async def explain_async(error, request):
    return explain(error, request)


@pytest.mark.parametrize("options", [{"on_error": explain}, {"aon_error": explain_async}])
def test_the_chosen_errors_reach_the_model(invoke, options):
    [result] = results(invoke(dividing(1, **options), "Go"))
    assert result.content == "divide cannot do that."
    assert result.status == "error"
    with pytest.raises(ValueError, match="negative"):
        invoke(dividing(-1, **options), "Go")


def test_another_tools_error_is_raised():
    with pytest.raises(ZeroDivisionError):
        dividing(1, on_error=explain, tools=[read_log]).invoke("Go")


def test_a_pause_is_no_error():
    guarded = divide.model_copy(update={"approval": True})
    middleware = [ToolErrorMiddleware(lambda error, request: "Caught.")]
    model = ScriptedModel([call("divide", a=1, b=1)])
    agent = create_agent(model, [guarded], middleware=middleware, checkpointer=InMemorySaver())
    assert len(agent.invoke("Go", CONFIG)["__interrupt__"]) == 1


# The list of steps

PLAN = [{"content": "Read", "status": "completed"}, {"content": "Write", "status": "in_progress"}]


def test_the_list_is_in_the_state_and_its_prompt_in_the_request(invoke):
    model = ScriptedModel([call("write_todos", todos=PLAN[:1]), call("write_todos", todos=PLAN), "Done."])
    agent = create_agent(model, system_prompt="Be brief.", middleware=[TodoListMiddleware(system_prompt="Plan.")])
    assert invoke(agent, "Go")["todos"] == PLAN
    assert {request[0].content for request in model.requests} == {"Be brief.\n\nPlan."}


@pytest.mark.parametrize(
    "reply", [[call("write_todos", todos=PLAN)] * 2, call("write_todos", todos=[{"content": "a", "status": "ok"}])]
)
def test_an_unclear_list_is_refused(reply):
    state = create_agent(ScriptedModel([reply, "Done."]), middleware=[TodoListMiddleware()]).invoke("Go")
    assert "todos" not in state
    assert {result.status for result in results(state)} == {"error"}


def test_an_answer_that_goes_straight_to_the_user_is_not_paged():
    report = tool("report", return_direct=True)(lambda: "x" * 20_000)
    agent = create_agent(ScriptedModel([call("report")]), [report], middleware=[LargeResultMiddleware()])
    assert agent.invoke("Go")["messages"][-1].content == "x" * 20_000
