import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel
from support.providers import PROTOCOLS, model_for, turn
from support.running import CONFIG, call, results
from support.server import Server, text

from toolbind import (
    START,
    AIMessage,
    ApprovalRequiredError,
    BaseChatModel,
    BudgetMiddleware,
    ChatGeneration,
    ChatOpenAI,
    ChatResult,
    Command,
    InMemorySaver,
    MessagesState,
    ResumeError,
    RunnableConfig,
    ScriptedModel,
    SqliteSaver,
    StateGraph,
    SummarizationMiddleware,
    UnknownPriceError,
    UsageMiddleware,
    capture,
    create_agent,
    get_usage,
    tool,
    track_usage,
    wrap_model_call,
)

HUNDRED = {"input_tokens": 90, "output_tokens": 10}
PRICES = {"mock": {"input": 1000, "output": 1000}}  # So that a request costs $0.10


def scripted(replies, name="mock"):
    return ScriptedModel(replies, usage=HUNDRED, name=name)


@tool
def step(number: int) -> str:
    """Take a step."""
    return f"step {number}"


def endless(messages):
    if "budget is used up" in messages[-1].text:
        return "This is how far I came."
    return call("step", number=len(messages))


def worker(*middleware, tools=(), **options):
    return create_agent(scripted(endless), [step, *tools], middleware=middleware, **options)


# Totals


def test_a_scripted_model_reports_usage():
    short, long = (ScriptedModel(["Hello"]).invoke(prompt).usage_metadata for prompt in ("Hi", "Hi " * 100))
    assert 0 < short["input_tokens"] < long["input_tokens"]
    assert short["total_tokens"] == short["input_tokens"] + short["output_tokens"]
    assert ScriptedModel(["Hello"], usage=None).invoke("Hi").usage_metadata is None
    first, *rest = scripted(["Two words"]).stream("Hi")
    assert sum(rest, first).usage_metadata == {**HUNDRED, "total_tokens": 100}


def test_one_total_counts_sub_agents_summaries_retries_and_a_tools_own_requests(invoke):
    @tool
    def ask_aside(config: RunnableConfig) -> str:
        """Ask on another thread, and in a graph with a thread of its own."""
        with ThreadPoolExecutor() as pool:
            pool.submit(scripted(["Aside."], "aside").invoke, "Hi", config).result()
        alone = create_agent(scripted(["Alone."], "aside"), checkpointer=InMemorySaver())
        return alone.invoke("Hi", {"configurable": {"thread_id": "other"}})["messages"][-1].text

    helper = create_agent(scripted([call("step", number=1), "Helped."], "helper"), [step])
    empty = AIMessage("", response_metadata={"finish_reason": "stop"})
    model = scripted([empty, [call("help", task="Help"), call("ask_aside")], "Done."])
    summary = SummarizationMiddleware(scripted(["Notes."], "writer"), trigger=("messages", 4), keep=("messages", 3))
    tools = [helper.as_tool(name="help", description="Helps."), ask_aside]
    usage = invoke(create_agent(model, tools, middleware=[summary, UsageMiddleware()]), "Go")["usage"]["run"]
    requests = {name: counts["requests"] for name, counts in usage["models"].items()}
    assert requests == {"mock": 3, "helper": 2, "aside": 2, "writer": 1}
    assert usage["total_tokens"] == 800


def test_a_thread_adds_up_its_runs_across_a_pause_and_a_restart(invoke, tmp_path):
    def run(input, *replies):
        with SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver:
            guarded = step.model_copy(update={"approval": True})
            middleware = [UsageMiddleware(prices=PRICES)]
            agent = create_agent(scripted(replies), [guarded], middleware=middleware, checkpointer=saver)
            return invoke(agent, input, CONFIG), get_usage(agent, CONFIG)

    run("Hi", "Hello.")
    paused, totals = run("Go", call("step", number=1))
    assert paused["usage"] is None
    assert totals["run"]["total_tokens"] == 100
    state, totals = run(Command(resume={paused["__interrupt__"][0].id: True}), "Done.")
    assert state["usage"]["run"]["cost"] == pytest.approx(0.2)
    assert totals["thread"]["cost"] == pytest.approx(0.3)


def test_a_hand_built_graph_is_tracked():
    model = scripted(lambda messages: "Hello.")
    builder = StateGraph(MessagesState)
    for name in "abc":
        builder.add_node(name, lambda state: {"messages": [model.invoke(state["messages"])]})
        builder.add_edge(START, name)
    plain = builder.compile(InMemorySaver())
    with pytest.raises(ValueError, match="does not count its usage"):
        get_usage(plain, CONFIG)
    track_usage(plain, PRICES).invoke("Hi", CONFIG)
    plain.invoke("Hi", CONFIG)
    assert get_usage(plain, CONFIG)["thread"]["requests"] == 3


def test_a_server_that_reports_nothing_is_estimated():
    agent = create_agent(ScriptedModel(["Hello."], usage=None), middleware=[UsageMiddleware()])
    usage = agent.invoke("Hi")["usage"]["run"]
    assert usage["estimated_requests"] == 1
    assert usage["total_tokens"] > 0


# Prices


def cost_on(protocol, prices=None, **fields):
    with Server(turn(protocol, "Hello.")) as server:
        agent = create_agent(model_for(protocol, server, **fields), middleware=[UsageMiddleware(prices=prices)])
        return agent.invoke("Hi")["usage"]["run"]["cost"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_users_price_comes_first(protocol):
    assert cost_on(protocol, {"gpt-5": {"input": 2, "output": 4}}, model="gpt-5") == pytest.approx(40e-6)


def test_cached_tokens_have_their_own_price():
    prices = {"anthropic:claude-sonnet-4-5": {"input": 10, "output": 0, "cache_read": 1}}
    assert cost_on("anthropic", prices) == pytest.approx(64e-6)


def test_a_listed_price_is_found_offline():
    from genai_prices import Usage, calc_price

    listed = calc_price(Usage(input_tokens=10, cache_read_tokens=4, output_tokens=5), "claude-sonnet-4-5")
    assert cost_on("anthropic") == pytest.approx(float(listed.total_price))


@pytest.mark.parametrize(("protocol", "name"), [("ollama", "qwen3"), ("chat", "gpt-oss-120b"), ("chat", "my-own")])
def test_a_model_on_ones_own_server_has_no_listed_price(protocol, name):
    assert cost_on(protocol, model=name) is None


def test_without_the_extra_a_price_is_unknown(monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    assert cost_on("anthropic") is None


def test_one_unknown_price_makes_the_total_unknown():
    helper = create_agent(scripted(["Helped."], "helper")).as_tool(name="help", description="Helps.")
    agent = create_agent(
        scripted([call("help", task="x"), "Done."]), [helper], middleware=[UsageMiddleware(prices=PRICES)]
    )
    usage = agent.invoke("Go")["usage"]["run"]
    assert usage["cost"] is None
    assert usage["models"]["mock"]["cost"] == pytest.approx(0.2)


# Budgets


@pytest.mark.parametrize("limit", [{"max_tokens": 250}, {"max_cost": 0.25}])
def test_a_budget_ends_the_run_with_an_answer(invoke, limit):
    with capture() as exchanges:
        state = invoke(worker(BudgetMiddleware(**limit, prices=PRICES)), "Go")
    assert len(results(state)) == 3
    assert state["messages"][-1].content == "This is how far I came."
    assert "budget" in state["messages"][-1].response_metadata["stopped"]
    assert exchanges[-1].request["tool_choice"] == "none"
    assert state["usage"]["run"]["requests"] == 4
    assert [message.type for message in state["messages"]].count("human") == 1


def test_a_model_that_only_calls_is_answered_for():
    model = scripted(lambda messages: call("step", number=len(messages)))
    state = create_agent(model, [step], middleware=[BudgetMiddleware(max_tokens=1)]).invoke("Go")
    assert len(results(state)) == 1
    assert state["messages"][-1].content.startswith("Stopped because the run's budget of 1 tokens is used up.")


def test_a_structured_answer_is_still_given():
    class Report(BaseModel):
        steps: int

    model = scripted([call("step", number=1), call("Report", steps=1)])
    agent = create_agent(model, [step], response_format=Report, middleware=[BudgetMiddleware(max_tokens=1)])
    assert agent.invoke("Go")["structured_response"] == Report(steps=1)


def test_a_runs_budget_starts_again_and_a_threads_does_not(tmp_path):
    def requests_of_a_run():
        with SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver, capture() as exchanges:
            budgets = [BudgetMiddleware(max_tokens=200), BudgetMiddleware(max_tokens=700, per="thread")]
            worker(*budgets, checkpointer=saver).invoke("Go", CONFIG)
        return len(exchanges)

    assert [requests_of_a_run() for _ in range(4)] == [3, 3, 2, 0]


def test_a_budget_asks_for_more_across_restarts(invoke, tmp_path):
    def run(input):
        with SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver:
            return invoke(
                worker(BudgetMiddleware(max_tokens=200, exit_behavior="ask"), checkpointer=saver), input, CONFIG
            )

    [first] = run("Go")["__interrupt__"]
    assert first.value["message"] == "The run has used 200 tokens. Allow 200 tokens more?"
    with pytest.raises(ResumeError):
        run(Command(resume="no"))
    assert run(None)["__interrupt__"][0].id == first.id
    [second] = run(Command(resume={first.id: True}))["__interrupt__"]
    assert second.value["used"] == 400
    with pytest.raises(ResumeError, match="already answered"):
        run(Command(resume={first.id: True}))
    state = run(Command(resume=False))
    assert len(results(state)) == 4
    assert state["messages"][-1].content == "This is how far I came."


def test_a_failure_after_a_yes_does_not_grant_twice():
    model = scripted([call("step", number=1), ConnectionError(), call("step", number=2)])
    budget = BudgetMiddleware(max_tokens=100, exit_behavior="ask")
    agent = create_agent(model, [step], middleware=[budget], checkpointer=InMemorySaver())
    agent.invoke("Go", CONFIG)
    with pytest.raises(ConnectionError):
        agent.invoke(Command(resume=True), CONFIG)
    assert agent.invoke(None, CONFIG)["__interrupt__"][0].value["limit"] == 200


def test_asking_needs_a_checkpointer():
    with pytest.raises(ApprovalRequiredError, match="checkpointer"):
        worker(BudgetMiddleware(max_tokens=1, exit_behavior="ask")).invoke("Go")


def test_a_sub_agent_stops_at_its_callers_budget(invoke):
    model = scripted([call("help", task="Go"), "Done."])
    budget = BudgetMiddleware(max_tokens=300, exit_behavior="ask")
    helper = worker().as_tool(name="help", description="Helps.")
    state = invoke(create_agent(model, [helper], middleware=[budget], checkpointer=InMemorySaver()), "Go", CONFIG)
    assert results(state)[0].content.startswith("[It stopped early, because the run's budget of 300 tokens")
    assert state["__interrupt__"][0].value["used"] == 400


def test_time_counts_across_a_pause_but_not_during_it():
    wait = tool("wait")(lambda: time.sleep(0.2))
    guarded = step.model_copy(update={"approval": True})
    model = scripted([[call("wait"), call("step", number=1)], "Out of time."])
    budget = BudgetMiddleware(max_seconds=0.2)
    agent = create_agent(model, [wait, guarded], middleware=[budget], checkpointer=InMemorySaver())
    started = time.monotonic()
    [pause] = agent.invoke("Go", CONFIG)["__interrupt__"]
    time.sleep(0.2)
    state = agent.invoke(Command(resume={pause.id: True}), CONFIG)
    assert "0.2 s" in state["messages"][-1].response_metadata["stopped"]
    assert 0.2 <= state["usage"]["run"]["seconds"] <= time.monotonic() - started - 0.2


def test_a_budget_of_money_needs_the_price_and_goes_on_once_it_has_it():
    saver = InMemorySaver()
    with pytest.raises(UnknownPriceError, match="the price of 'mock' is unknown"):
        worker(BudgetMiddleware(max_cost=0.15), checkpointer=saver).invoke("Go", CONFIG)
    state = worker(BudgetMiddleware(max_cost=0.15, prices=PRICES), checkpointer=saver).invoke(None, CONFIG)
    assert state["usage"]["run"]["cost"] == pytest.approx(0.3)


def test_streamed_requests_are_counted():
    with Server(text("Hello there.")) as server:
        agent = create_agent(server.model(), middleware=[UsageMiddleware()], checkpointer=InMemorySaver())
        list(agent.stream("Hi", CONFIG, stream_mode="messages"))
    assert get_usage(agent, CONFIG)["run"]["total_tokens"] == 15


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "needs max_tokens"),
        ({"max_tokens": -1}, "max_tokens must be"),
        ({"max_cost": "5"}, "max_cost must be"),
        ({"max_tokens": 1, "per": "day"}, "per must be"),
        ({"max_tokens": 1, "exit_behavior": "pause"}, "exit_behavior must be"),
        ({"max_tokens": 1, "prices": {"mock": (1, 2)}}, "price of 'mock'"),
        ({"max_tokens": 1, "prices": {"mock": {"input": 1}}}, "price of 'mock'"),
    ],
)
def test_a_faulty_option_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        BudgetMiddleware(**options)


# Several budgets, and other middleware


def test_a_yes_does_not_raise_a_hard_budget():
    budgets = [BudgetMiddleware(max_tokens=400, exit_behavior="ask"), BudgetMiddleware(max_tokens=500)]
    agent = worker(*budgets, BudgetMiddleware(max_seconds=100), checkpointer=InMemorySaver())
    agent.invoke("Go", CONFIG)
    assert agent.invoke(Command(resume=True), CONFIG)["usage"]["run"]["total_tokens"] == 600


def test_a_used_up_thread_spends_nothing_on_summaries_and_gives_no_old_answer():
    class Report(BaseModel):
        steps: int

    summary = SummarizationMiddleware(scripted([]), trigger=("messages", 3), keep=("messages", 1))
    middleware = [summary, BudgetMiddleware(max_tokens=100, per="thread")]
    model = scripted([call("Report", steps=1)])
    agent = create_agent(model, response_format=Report, middleware=middleware, checkpointer=InMemorySaver())
    agent.invoke("Go", CONFIG)
    state = agent.invoke("Again", CONFIG)
    assert state["structured_response"] is None
    assert state["usage"]["thread"]["requests"] == 1


@pytest.mark.parametrize("checkpointer", [None, False])
def test_a_sub_agents_thread_budget_covers_all_its_calls(invoke, checkpointer):
    budget = BudgetMiddleware(max_tokens=300, per="thread")
    helper = create_agent(scripted(lambda messages: "Helped."), middleware=[budget], checkpointer=checkpointer)
    tools = [helper.as_tool(name=name, description="Helps.") for name in ("help", "other")]
    replies = [[call("help", task=task) for task in "abc"], "Done.", [call("help", task="d"), call("other", task="e")]]
    agent = create_agent(scripted([*replies, "Done."]), tools, checkpointer=InMemorySaver())
    invoke(agent, "Go", CONFIG)
    answers = [result.content[:7] for result in results(invoke(agent, "Go", CONFIG))]
    assert answers == ["Helped."] * 3 + ["Stopped", "Helped."]


def test_a_thread_budget_without_a_thread_warns():
    with pytest.warns(UserWarning, match="without a checkpointer"):
        worker(BudgetMiddleware(max_tokens=1, per="thread")).invoke("Go")


def test_hooks_do_not_take_the_last_request_for_the_users():
    seen = []

    @wrap_model_call
    def watch(request, handler):
        seen.append(request.messages[-1].type)
        return handler(request)

    worker(watch, BudgetMiddleware(max_tokens=1)).invoke("Go")
    assert seen == ["human", "tool"]


def test_a_model_that_passes_its_request_on_is_counted_once(invoke):
    class Router(BaseChatModel):
        def _generate(self, messages, **options):
            return ChatResult(generations=[ChatGeneration(message=scripted(["Hello."]).invoke(messages))])

    usage = invoke(create_agent(Router(), middleware=[UsageMiddleware(prices=PRICES)]), "Hi")["usage"]["run"]
    assert usage["requests"] == 1
    assert usage["cost"] == pytest.approx(0.1)


def test_a_replaced_generate_is_counted():
    class Own(ChatOpenAI):
        def _generate(self, messages, **options):
            return ChatResult(generations=[ChatGeneration(message=AIMessage("Hello."))])

    agent = create_agent(Own("mine", base_url="http://127.0.0.1:1"), middleware=[UsageMiddleware()])
    assert agent.invoke("Hi")["usage"]["run"]["requests"] == 1


def test_a_sub_agents_prices_reach_its_caller():
    own_prices = UsageMiddleware(prices={"*": {"input": 0, "output": 0}})
    helper = create_agent(scripted(["Helped."], "helper"), middleware=[own_prices])
    model = scripted([call("help", task="x"), "Done."])
    tools = [helper.as_tool(name="help", description="Helps.")]
    usage = create_agent(model, tools, middleware=[UsageMiddleware(prices=PRICES)]).invoke("Go")["usage"]["run"]
    assert usage["cost"] == pytest.approx(0.2)


def test_a_scripted_models_estimate_triggers_no_summary():
    summary = SummarizationMiddleware(scripted([]), trigger=("tokens", 200), keep=("messages", 1))
    model = ScriptedModel([call("step", number=1), "Done."])
    assert (
        len(create_agent(model, [step], system_prompt="x" * 2000, middleware=[summary]).invoke("Go")["messages"]) == 4
    )


def test_a_model_that_asks_a_helper_and_answers_itself_counts_both():
    class Guarded(ScriptedModel):
        def _generate(self, messages, **options):
            scripted(["Safe."]).invoke(messages)
            return super()._generate(messages, **options)

    model = Guarded(["Hello."], usage={"input_tokens": 5, "output_tokens": 1})
    assert create_agent(model, middleware=[UsageMiddleware()]).invoke("Hi")["usage"]["run"]["total_tokens"] == 106


def test_named_sub_agents_of_one_node_have_their_own_thread_budgets():
    def node(state):
        for name in ("one", "other"):
            budget = BudgetMiddleware(max_tokens=100, per="thread")
            answer = create_agent(scripted(["Hello."]), middleware=[budget], name=name).invoke("Hi")["messages"][-1]
        return {"messages": [answer]}

    graph = StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile(InMemorySaver())
    assert graph.invoke("Hi", CONFIG)["messages"][-1].content == "Hello."
