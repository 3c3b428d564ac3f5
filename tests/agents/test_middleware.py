import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.server import Server, calls, error, text
from support.twins import Twin, both, shape

import toolbind
from toolbind import (
    AIMessage,
    ApprovalRequiredError,
    AuthenticationError,
    Command,
    GraphDefinitionError,
    HumanMessage,
    InMemorySaver,
    ModelCallLimitMiddleware,
    ModelError,
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    RateLimitError,
    ScriptedModel,
    SummarizationMiddleware,
    SystemMessage,
    ToolCallLimitExceededError,
    ToolCallLimitMiddleware,
    ToolMessage,
    ToolRetryMiddleware,
    capture,
    create_agent,
    interrupt,
    tool,
)

THREAD = {"configurable": {"thread_id": "1"}}
DOWN = ConnectionError("down")
AT_ONCE = {"initial_delay": 0}

drivers = pytest.mark.parametrize("is_async", [False, True])


@tool
def add(a: int, b: int) -> int:
    """Add."""
    return a + b


def adding(a, b=1):
    return {"name": "add", "args": {"a": a, "b": b}}


@drivers
@pytest.mark.parametrize(
    ("name", "options", "replies", "turns"),
    [
        ("ModelCallLimit", {"run_limit": 2}, [["a"], ["a"], ["a"], "Done"], 2),
        ("ModelCallLimit", {"thread_limit": 3}, [["a"], "One", ["a"]], 3),
        ("ModelCallLimit", {"run_limit": 0}, [], 1),
        ("ModelCallLimit", {"run_limit": 1, "exit_behavior": "error"}, [["a"]], 1),
        ("ToolCallLimit", {"run_limit": 2}, [["a"], ["a", "b"], ["a"], "Done"], 1),
        ("ToolCallLimit", {"tool_name": "a", "thread_limit": 1}, [["a"], "One", ["a", "b"], "Two"], 2),
        ("ToolCallLimit", {"run_limit": 1, "thread_limit": 2}, [["a", "a"], "1", ["a", "a"], "2", ["a"], "3"], 3),
        ("ToolCallLimit", {"run_limit": 2, "exit_behavior": "end"}, [["a"], ["a", "b"], ["b"], "Done"], 2),
        ("ToolCallLimit", {"run_limit": 2, "exit_behavior": "error"}, [["a"], ["a", "b"]], 1),
        ("ModelRetry", AT_ONCE, [DOWN, ValueError(), "Done"], 1),
        ("ModelRetry", AT_ONCE, [DOWN] * 3, 1),
        ("ModelRetry", {**AT_ONCE, "max_retries": 1, "on_failure": "error"}, [DOWN] * 2, 1),
        ("ModelRetry", {"retry_on": (KeyError,)}, [DOWN], 1),
        ("ToolRetry", AT_ONCE, [["bad"], "Done"], 1),
        ("ToolRetry", {**AT_ONCE, "on_failure": "error"}, [["bad"]], 1),
        ("ToolRetry", {"tools": ["a"]}, [["bad"]], 1),
        ("ToolRetry", {"retry_on": lambda error: "boom" not in str(error)}, [["bad"]], 1),
    ],
)
def test_limits_and_retries_do_what_langchains_do(is_async, name, options, replies, turns):
    def program(twin):
        try:
            return shape(twin.run([getattr(twin, f"{name}Middleware")(**options)], *replies, turns=turns)), twin.log
        except Exception as failure:  # Each library has its own classes, under the same names
            return type(failure).__name__, twin.log

    both(program, is_async)


@drivers
def test_fallbacks_are_tried_in_order_and_the_last_error_is_raised(is_async):
    def program(twin):
        spares = twin.model(DOWN, KeyError("second")), twin.model("From the third", IndexError("third"))
        middleware = [twin.ModelFallbackMiddleware(*spares)]
        answer = twin.run(middleware, DOWN)["messages"][-1].content
        with pytest.raises(IndexError):
            twin.run(middleware, DOWN)
        with pytest.raises(ConnectionError):
            twin.run([twin.ModelFallbackMiddleware(*spares, fallback_on=(KeyError,))], DOWN)
        return answer, twin.log

    assert both(program, is_async)[0] == "From the third"


@pytest.mark.parametrize(("keep", "is_async"), [(1, False), (3, True), (4, False)])
@pytest.mark.parametrize(
    "trigger", [("messages", 6), [("tokens", 9999), ("messages", 4)], {"messages": 2, "tokens": 999}]
)
def test_summaries_are_made_when_and_where_langchain_makes_them(is_async, trigger, keep):
    def program(twin):
        summarizer = toolbind.ScriptedModel(lambda _: "Notes") if twin.library is toolbind else twin.model(*"xyz")
        middleware = twin.SummarizationMiddleware(summarizer, trigger=trigger, keep=("messages", keep))
        return shape(twin.run([middleware], ["a"], ["a", "b"], "Done"))

    both(program, is_async)


def test_a_fallback_gets_the_tools_and_the_history_over_http():
    with Server(calls(("add", {"a": 1, "b": 2})), error(503)) as main, Server(text("3")) as spare:
        create_agent(main.model(), [add], middleware=[ModelFallbackMiddleware(spare.model())]).invoke("Add")
        assert spare.requests[0].json == main.requests[1].json


def test_waits_grow_honour_retry_after_and_are_capped(monkeypatch):
    monkeypatch.setattr("time.sleep", (waits := []).append)
    model = ScriptedModel([DOWN, RateLimitError("Slow down", retry_after=7), DOWN, DOWN, DOWN, "Done"])
    create_agent(model, middleware=[ModelRetryMiddleware(max_retries=5, max_delay=10, jitter=False)]).invoke("Hi")
    assert waits == [1, 7, 4, 8, 10]


def test_a_refused_key_is_not_retried():
    agent = create_agent(ScriptedModel([AuthenticationError("No", status=401)]), middleware=[ModelRetryMiddleware()])
    with pytest.raises(AuthenticationError):
        agent.invoke("Hi")


def test_on_failure_words_the_result():
    middleware = [ToolRetryMiddleware(max_retries=0, on_failure=lambda failure: f"Sorry: {failure}")]
    assert Twin(toolbind, False).run(middleware, ["bad"], "Done")["messages"][2].content == "Sorry: boom"


def test_a_retry_lets_pauses_and_refusals_pass():
    @tool
    def ask() -> str:
        """Ask."""
        return interrupt("Which?")

    everything = [ToolRetryMiddleware(retry_on=lambda failure: True, **AT_ONCE)]
    agent = create_agent(
        ScriptedModel([{"name": "ask"}, "Done"]), [ask], middleware=everything, checkpointer=InMemorySaver()
    )
    assert agent.invoke("Hi", THREAD)["__interrupt__"][0].value == "Which?"
    assert agent.invoke(Command(resume="This"), THREAD)["messages"][2].content == "This"
    with pytest.raises(ApprovalRequiredError):
        create_agent(ScriptedModel([adding(1)]), [tool(approval=True)(add.func)], middleware=everything).invoke("Hi")


@pytest.mark.parametrize(("idempotent", "attempts"), [(False, 1), (True, 3)])
def test_an_approval_is_good_for_one_attempt_unless_the_tool_is_idempotent(idempotent, attempts):
    tried = []

    @tool(approval=True, idempotent=idempotent)
    def pay() -> str:
        """Pay."""
        tried.append(1)
        raise DOWN

    model, middleware = ScriptedModel([{"name": "pay"}, "Done"]), [ToolRetryMiddleware(tools=[pay], **AT_ONCE)]
    agent = create_agent(model, [pay], middleware=middleware, checkpointer=InMemorySaver())
    [asked] = agent.invoke("Pay", THREAD)["__interrupt__"]
    result = agent.invoke(Command(resume={asked.id: True}), THREAD)["messages"][2]
    assert (len(tried), result.status) == (attempts, "error") and "down" in result.content


def test_a_pause_does_not_reset_a_runs_counts():
    middleware = [ToolCallLimitMiddleware(run_limit=1), ModelCallLimitMiddleware(run_limit=2)]
    model, guarded = ScriptedModel([adding(1), adding(2)]), tool(approval=True)(add.func)
    agent = create_agent(model, [guarded], middleware=middleware, checkpointer=InMemorySaver())
    [asked] = agent.invoke("Add", THREAD)["__interrupt__"]
    state = agent.invoke(Command(resume={asked.id: True}), THREAD)
    assert list(state) == ["messages"]
    assert "tool calls (1 per run)" in state["messages"][-2].content
    assert state["messages"][-1].content == "Stopped at the limit on model calls (2 per run)."


def test_a_thread_goes_on_after_a_limit_raised():
    with Server(calls(("add", {"a": 1, "b": 2})), text("Fine")) as server:
        limits = [ToolCallLimitMiddleware(run_limit=0, exit_behavior="error")]
        agent = create_agent(server.model(), [add], middleware=limits, checkpointer=InMemorySaver())
        with pytest.raises(ToolCallLimitExceededError, match="0 per run"):
            agent.invoke("Add", THREAD)
        assert agent.invoke("Never mind", THREAD)["messages"][-1].content == "Fine"
        assert [each["role"] for each in server.requests[1].json["messages"]] == ["user", "assistant", "tool", "user"]


def test_a_limit_that_ends_the_run_leaves_a_result_for_every_call():
    with Server(calls(("add", {"a": 1, "b": 2}), ("add", "{oops"), ("add", {"a": 3, "b": 4}))) as server:
        limits = [ToolCallLimitMiddleware(run_limit=1, tool_name="add", exit_behavior="end")]
        messages = create_agent(server.model(), [add], middleware=limits).invoke("Add")["messages"]
    assert [getattr(each, "status", each.type) for each in messages] == ["human", "ai", *["error"] * 3, "ai"]


@pytest.mark.parametrize(
    "middleware", [ToolCallLimitMiddleware(tool_name="ad", run_limit=1), ToolRetryMiddleware(tools=["ad"])]
)
def test_a_misspelt_tool_is_refused(middleware):
    with pytest.raises(GraphDefinitionError, match="Did you mean 'add'"):
        create_agent(ScriptedModel(), [add], middleware=[middleware])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ModelCallLimitMiddleware(), "needs thread_limit or run_limit"),
        (lambda: ToolCallLimitMiddleware(run_limit="3"), "whole number"),
        (lambda: ModelCallLimitMiddleware(run_limit=1, exit_behavior="continue"), "end, error"),
        (lambda: ModelRetryMiddleware(max_retries=-1), "negative"),
        (lambda: ToolRetryMiddleware(on_failure="ignore"), "'ignore'"),
        (lambda: SummarizationMiddleware(ScriptedModel(), trigger=("token", 5)), "'token'"),
        (lambda: SummarizationMiddleware(ScriptedModel(), trigger=("fraction", 0.5)), "context size is unknown"),
        (lambda: SummarizationMiddleware(ScriptedModel(), summary_prompt="Sum up"), "{messages}"),
    ],
)
def test_bad_settings_are_refused_at_once(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_the_summary_request_is_captured_and_not_streamed():
    history = [SystemMessage("Be brief."), HumanMessage("I am {Ann}."), AIMessage("Hello."), HumanMessage("Who am I?")]
    with Server(text("The user is Ann."), text("Ann")) as server, capture() as exchanges:
        middleware = SummarizationMiddleware(server.model(), trigger=("tokens", 10), keep=("tokens", 1))
        events = create_agent(server.model(), middleware=[middleware]).stream(history, stream_mode="messages")
        assert "".join(message.text for message, _ in events if isinstance(message, AIMessage)) == "Ann"
    [prompt], (system, summary, question) = (each.request["messages"] for each in exchanges)
    assert "I am {Ann}." in prompt["content"] and "Who am I?" not in prompt["content"]
    assert system["content"] == "Be brief."
    assert question["content"] == "Who am I?"
    assert summary["content"].endswith("The user is Ann.")


def test_a_long_history_is_summarised_in_pieces_and_none_is_dropped():
    writer = ScriptedModel(lambda messages: f"notes{len(writer.requests)}")
    options = {"summary_prompt": "{messages}", "trim_tokens_to_summarize": 50, "messages_to_keep": 1}
    middleware = SummarizationMiddleware(writer, max_tokens_before_summary=10, **options)
    state = create_agent(ScriptedModel(["Done"]), middleware=[middleware]).invoke(["§" * 500, "Go on"])
    first, second, third = (request[0].content for request in writer.requests)
    assert (first + second + third).count("§") == 500 and "notes1" in second and "notes2" in third
    assert state["messages"][0].content.endswith("notes3")


@pytest.mark.parametrize("reply", [ModelError("Down"), " "])
def test_a_failed_summary_loses_nothing(reply):
    middleware = SummarizationMiddleware(ScriptedModel([reply]), trigger=("messages", 2), keep=("messages", 1))
    agent = create_agent(ScriptedModel(), middleware=[middleware], checkpointer=InMemorySaver())
    with pytest.raises(ModelError):
        agent.invoke(["One", "Two"], THREAD)
    assert [each.content for each in agent.get_state(THREAD).values["messages"]] == ["One", "Two"]


@given(
    st.lists(st.tuples(st.integers(0, 3), st.booleans()), min_size=1, max_size=5),
    st.tuples(st.just("messages"), st.integers(1, 8)) | st.tuples(st.just("tokens"), st.integers(1, 150)),
)
def test_a_summary_never_parts_a_call_from_its_result(rounds, keep):
    history = [HumanMessage("Start")]
    for number, (size, is_interrupted) in enumerate(rounds):
        ids = [f"{number}-{index}" for index in range(size)]
        history += [AIMessage("Step", tool_calls=[{**adding(number), "id": id} for id in ids])]
        history += [HumanMessage("Wait")] * is_interrupted + [ToolMessage("Result", tool_call_id=id) for id in ids]
    middleware = SummarizationMiddleware(ScriptedModel(["Notes"]), trigger=("messages", 1), keep=keep)
    kept = create_agent(ScriptedModel(["Done"]), middleware=[middleware]).invoke(history)["messages"]
    called = [call["id"] for each in kept if each.type == "ai" for call in each.tool_calls]
    assert called == [each.tool_call_id for each in kept if each.type == "tool"]
    assert kept[-2].id == history[-1].id


def test_a_limit_holds_when_its_tool_is_named_afterwards():
    ran = []
    limit = ToolCallLimitMiddleware(run_limit=1)
    limit.tool_name = "pay"
    model = ScriptedModel([{"name": "pay", "args": {"to": name}} for name in "abc"] + ["Done"])
    create_agent(model, [tool("pay")(lambda to: ran.append(to))], middleware=[limit]).invoke("Go")
    assert ran == ["a"]
