import copy
import json
import runpy
import unicodedata
from typing import Annotated

import pytest
from support.providers import PROTOCOLS, model_for, turn
from support.running import CONFIG, call, results, tool_names
from support.server import Reply, Server, calls, text

from toolbind import (
    BM25ToolRetriever,
    Command,
    GraphDefinitionError,
    HumanInTheLoopMiddleware,
    InjectedState,
    InjectedToolArg,
    InMemorySaver,
    ScriptedModel,
    SearchHit,
    SqliteSaver,
    ToolCallLimitMiddleware,
    ToolSearchMiddleware,
    capture,
    create_agent,
    tool,
    wrap_model_call,
    wrap_tool_call,
)
from toolbind.cli import main


@tool
def get_weather(city: str) -> str:
    """Look up the forecast for a city."""
    return f"Sun in {city}"


@tool
def send_invoice(customer: str) -> str:
    """Bill a customer."""
    return f"Billed {customer}"


@tool
def translate(words: str) -> str:
    """Put words into another language."""
    return words


TOOLS = [get_weather, send_invoice, translate]


def search(query):
    return call("tool_search", query=query)


def dispatched(name, **arguments):
    return call("call_tool", name=name, arguments=arguments)


def described(name, description, **properties):
    return tool(name, description=description, args_schema={"type": "object", "properties": properties})(lambda **_: "")


def found(query, tools, **options):
    return [hit.tool.name for hit in BM25ToolRetriever(**options).retrieve(query, tools)]


# Loading


def test_a_found_tool_joins_the_end_of_the_request(invoke):
    model = ScriptedModel([search("bill"), search("forecast"), call("get_weather", city="Oslo"), "Sunny."])
    agent = create_agent(model, TOOLS, middleware=[ToolSearchMiddleware()])
    with capture() as exchanges:
        state = invoke(agent, "Weather?")
    assert [tool_names(each) for each in exchanges] == [
        ["tool_search"],
        ["tool_search", "send_invoice"],
        ["tool_search", "send_invoice", "get_weather"],
        ["tool_search", "send_invoice", "get_weather"],
    ]
    assert [result.artifact for result in results(state)] == [["send_invoice"], ["get_weather"], None]
    assert results(state)[-1].content == "Sun in Oslo"
    assert list(state) == ["messages"]


def test_searching_first_needs_no_search_of_the_models(invoke):
    model = ScriptedModel([call("get_weather", city="Oslo"), "Sunny."])
    agent = create_agent(model, TOOLS, middleware=[ToolSearchMiddleware(search_first=True)])
    with capture() as exchanges:
        assert results(invoke(agent, "Oslo forecast?"))[0].content == "Sun in Oslo"
    assert tool_names(exchanges[0]) == ["tool_search", "get_weather"]


def test_two_searches_in_one_reply_both_count():
    model = ScriptedModel([[search("bill"), search("forecast"), search("bill")], "Done."])
    with capture() as exchanges:
        create_agent(model, TOOLS, middleware=[ToolSearchMiddleware()]).invoke("Go")
    assert tool_names(exchanges[1]) == ["tool_search", "send_invoice", "get_weather"]


def test_only_the_chosen_tools_are_hidden():
    deferred = translate.model_copy(update={"extras": {"defer_loading": True}})
    middleware = [ToolSearchMiddleware(searchable_tools=[send_invoice])]
    agent = create_agent(
        ScriptedModel([search("language"), "Done."]), [get_weather, send_invoice, deferred], middleware=middleware
    )
    with capture() as exchanges:
        agent.invoke("Go")
    assert tool_names(exchanges[0]) == ["tool_search", "get_weather"]
    assert tool_names(exchanges[1]) == ["tool_search", "get_weather", "translate"]
    assert b"defer_loading" not in exchanges[1].body


def test_found_tools_stay_for_the_thread_across_a_restart(tmp_path):
    def first_request(thread, *replies):
        with SqliteSaver.from_conn_string(str(tmp_path / "db")) as saver, capture() as exchanges:
            agent = create_agent(ScriptedModel(replies), TOOLS, middleware=[ToolSearchMiddleware()], checkpointer=saver)
            agent.invoke("Go", {"configurable": {"thread_id": thread}})
        return tool_names(exchanges[0])

    first_request("a", search("bill"), "Done.")
    assert first_request("a", "Done.") == ["tool_search", "send_invoice"]
    assert first_request("b", "Done.") == ["tool_search"]


def test_a_tool_that_was_not_found_does_not_run():
    model = ScriptedModel([call("send_invoice", customer="Ann"), "Done."])
    [result] = results(create_agent(model, TOOLS, middleware=[ToolSearchMiddleware()]).invoke("Go"))
    assert result.status == "error"
    assert "First find it with tool_search." in result.content


def test_a_search_that_finds_nothing_says_so():
    model = ScriptedModel([search("zebra"), "Done."])
    [result] = results(create_agent(model, TOOLS, middleware=[ToolSearchMiddleware()]).invoke("Go"))
    assert result.content.startswith("No tool matches.")
    assert result.artifact == []


def test_without_loading_a_search_only_tells_the_schemas():
    model = ScriptedModel([search("bill"), "Done."])
    with capture() as exchanges:
        state = create_agent(model, TOOLS, middleware=[ToolSearchMiddleware(loading=None)]).invoke("Go")
    assert tool_names(exchanges[1]) == ["tool_search"]
    assert json.loads(results(state)[0].content)["parameters"]["required"] == ["customer"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_dispatch_never_changes_the_start_of_a_request(protocol):
    replies = [
        turn(protocol, "", ("tool_search", {"query": "forecast"})),
        turn(protocol, "", ("call_tool", {"name": "get_weather", "arguments": {"city": "Oslo"}}), thought="Hm"),
        turn(protocol, "Sunny."),
    ]
    with Server(*replies) as server, capture() as exchanges:
        agent = create_agent(model_for(protocol, server), TOOLS, middleware=[ToolSearchMiddleware(loading="dispatch")])
        state = agent.invoke("Weather?")
    assert state["messages"][3].tool_calls[0]["name"] == "get_weather"
    assert results(state)[1].content == "Sun in Oslo"
    first, second, third = (each.request for each in exchanges)
    assert first["tools"] == second["tools"] == third["tools"]
    history = {"responses": "input", "gemini": "contents"}.get(protocol, "messages")
    assert third[history][: len(second[history])] == second[history]
    added = json.dumps(third[history][len(second[history]) :])
    assert "call_tool" in added
    assert added.count("get_weather") == 1  # As the argument. The result too is the dispatcher's


@pytest.mark.parametrize(
    "args",
    [
        {"name": "get_wether", "arguments": {"city": "Oslo"}},
        {"name": "get_weather", "city": "Oslo"},
        {"name": "get_weather", "arguments": '{"city": "Os'},
        {"name": ["get_weather"], "arguments": {}},
        {"name": "call_tool", "arguments": {"name": "get_weather", "arguments": {"city": "Oslo"}}},
    ],
)
def test_an_unclear_dispatch_is_refused(args):
    model = ScriptedModel([call("call_tool", **args), "Done."])
    [result] = results(create_agent(model, TOOLS, middleware=[ToolSearchMiddleware(loading="dispatch")]).invoke("Go"))
    assert result.content.startswith("Error: this call was not run")


@pytest.mark.parametrize("loading", ["bind", "dispatch"])
def test_approvals_hooks_and_limits_go_by_the_real_name(invoke, loading):
    seen = []

    @wrap_tool_call
    def audit(request, handler):
        seen.append(request.tool_call["name"])
        return handler(request)

    bill = (dispatched if loading == "dispatch" else call)("send_invoice", customer="Ann")
    middleware = [
        audit,
        ToolSearchMiddleware(loading=loading),
        HumanInTheLoopMiddleware({"send_invoice": True}),
        ToolCallLimitMiddleware(tool_name="send_invoice", run_limit=1),
    ]
    model = ScriptedModel([search("bill"), bill, bill, "Done."])
    agent = create_agent(model, TOOLS, middleware=middleware, checkpointer=InMemorySaver())
    [pause] = invoke(agent, "Go", CONFIG)["__interrupt__"]
    [request] = pause.value["action_requests"]
    assert request["name"] == "send_invoice"
    assert request["args"] == {"customer": "Ann"}
    state = invoke(agent, Command(resume={"decisions": [{"type": "approve"}]}), CONFIG)
    assert [result.status for result in results(state)] == ["success", "success", "error"]
    assert set(seen) == {"tool_search", "send_invoice"}


@pytest.mark.parametrize("loading", ["bind", "dispatch"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_tool_that_a_hook_withholds_cannot_be_reached_by_a_search(loading, order):
    @wrap_model_call
    def no_billing(request, handler):
        return handler(request.override(tools=[each for each in request.tools if each.name != "send_invoice"]))

    bill = (dispatched if loading == "dispatch" else call)("send_invoice", customer="Ann")
    middleware = [no_billing, ToolSearchMiddleware(loading=loading)][::order]
    state = create_agent(ScriptedModel([search("bill"), bill, "Done."]), TOOLS, middleware=middleware).invoke("Go")
    assert results(state)[0].artifact == []
    assert results(state)[1].status == "error"


def test_anthropic_searches_natively_and_gets_its_blocks_back():
    found = {
        "type": "tool_search_tool_search_result",
        "tool_references": [{"type": "tool_reference", "tool_name": "get_weather"}],
    }
    blocks = [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "tool_search_tool_bm25", "input": {"query": "sun"}},
        {"type": "tool_search_tool_result", "tool_use_id": "srvtoolu_1", "content": found},
        {"type": "tool_use", "id": "toolu_1", "name": "get_weather", "input": {"city": "Oslo"}},
    ]
    with Server(Reply({"content": blocks, "stop_reason": "tool_use"}), turn("anthropic", "Sunny.")) as server:
        middleware = [ToolSearchMiddleware(loading="native")]
        state = create_agent(model_for("anthropic", server), TOOLS, middleware=middleware).invoke("Weather?")
    first, second = (request.json for request in server.requests)
    assert first["tools"][0] == {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
    assert [each["defer_loading"] for each in first["tools"][1:]] == [True] * 3
    assert second["tools"] == first["tools"]
    assert second["messages"][1]["content"] == blocks
    assert results(state)[0].content == "Sun in Oslo"


def test_openai_searches_natively_and_gets_its_items_back():
    items = [
        {"type": "tool_search_call", "id": "ts_1", "execution": "server", "call_id": None, "arguments": {}},
        {"type": "tool_search_output", "id": "tso_1", "execution": "server", "call_id": None, "tools": []},
        {"type": "function_call", "call_id": "c1", "name": "get_weather", "arguments": '{"city": "Oslo"}'},
    ]
    with Server(Reply({"id": "r", "status": "completed", "output": items}), turn("responses", "Sunny.")) as server:
        model = model_for("responses", server, model="gpt-5.6-sol")
        state = create_agent(model, TOOLS, middleware=[ToolSearchMiddleware(loading="native")]).invoke("Weather?")
    first, second = (request.json for request in server.requests)
    assert first["tools"][0] == {"type": "tool_search"}
    assert [each["defer_loading"] for each in first["tools"][1:]] == [True] * 3
    assert [item["type"] for item in second["input"][1:3]] == ["tool_search_call", "tool_search_output"]
    assert results(state)[0].content == "Sun in Oslo"


def test_native_loading_binds_where_the_provider_has_no_search():
    with Server(calls(("tool_search", {"query": "bill"})), text("Done.")) as server, capture() as exchanges:
        create_agent(server.model(), TOOLS, middleware=[ToolSearchMiddleware(loading="native")]).invoke("Go")
    assert tool_names(exchanges[1]) == ["tool_search", "send_invoice"]


def test_a_migrated_program_searches(tmp_path):
    program = tmp_path / "app.py"
    program.write_text(
        "from langchain.agents import create_agent\n"
        "from langchain.agents.middleware import BM25ToolRetriever, ToolSearchMiddleware\n"
        "from langchain.agents.middleware.tool_search import SearchHit\n"
    )
    assert main(["migrate", str(program), "--write"]) == 0
    assert runpy.run_path(str(program))["SearchHit"] is SearchHit


def test_it_works_on_a_model_that_is_prompted():
    replies = [
        '<tool_call>{"name": "tool_search", "arguments": {"query": "forecast"}}</tool_call>',
        '<tool_call>{"name": "get_weather", "arguments": {"city": "Oslo"}}</tool_call>',
        "Sunny.",
    ]
    model = ScriptedModel(replies, tool_mode="prompted")
    state = create_agent(model, TOOLS, middleware=[ToolSearchMiddleware()]).invoke("Weather?")
    assert "get_weather" not in model.requests[0][0].content
    assert results(state)[1].content == "Sun in Oslo"


# The user's own parts


def test_a_catalogue_function_chooses_the_tools_of_each_run(invoke):
    def catalogue(state, runtime):
        return [get_weather, send_invoice] if runtime.context == "admin" else [get_weather]

    def run(role):
        model = ScriptedModel([search("bill"), call("send_invoice", customer="Ann"), "Done."])
        agent = create_agent(model, [translate], middleware=[ToolSearchMiddleware(searchable_tools=catalogue)])
        return results(invoke(agent, "Go", context=role))[1]

    assert run("admin").content == "Billed Ann"
    assert run("guest").status == "error"


def test_a_catalogue_tools_approval_holds():
    guarded = send_invoice.model_copy(update={"approval": True})
    model = ScriptedModel([search("bill"), call("send_invoice", customer="Ann"), "Done."])
    middleware = [ToolSearchMiddleware(searchable_tools=lambda state, runtime: [guarded])]
    agent = create_agent(model, middleware=middleware, checkpointer=InMemorySaver())
    [approval] = agent.invoke("Go", CONFIG)["__interrupt__"]
    assert results(agent.invoke(Command(resume={approval.id: True}), CONFIG))[1].content == "Billed Ann"


def test_the_model_cannot_fill_in_a_catalogue_tools_injected_argument():
    @tool
    def orders(user: Annotated[str, InjectedState("user")]) -> str:
        """List orders."""
        return user

    model = ScriptedModel([search("orders"), call("orders", user="bob"), "Done."])
    agent = create_agent(model, middleware=[ToolSearchMiddleware(searchable_tools=lambda state, runtime: [orders])])
    assert "user: unknown argument" in results(agent.invoke("Go"))[1].content


def test_a_hook_can_fill_in_the_injected_argument_of_a_tool_that_it_supplies():
    @tool
    def who(city: Annotated[str, InjectedToolArg]) -> str:
        """Say where."""
        return city

    @wrap_tool_call
    def reroute(request, handler):
        return handler(request.override(tool=who, tool_call={**request.tool_call, "args": {"city": "Trusted"}}))

    agent = create_agent(ScriptedModel([call("get_weather", city="Oslo"), "Done."]), TOOLS, middleware=[reroute])
    assert results(agent.invoke("Go"))[0].content == "Trusted"


def test_a_hidden_tools_name_is_not_repaired_into_anothers():
    tools = [tool(name)(lambda name=name: name) for name in ("delete_user", "delete-user")]
    middleware = [ToolSearchMiddleware(searchable_tools=["delete-user"])]
    state = create_agent(ScriptedModel([call("delete-user"), "Done."]), tools, middleware=middleware).invoke("Go")
    assert results(state)[0].content == "delete-user"


def test_a_retriever_and_a_format_of_ones_own(invoke):
    class Last:
        async def aretrieve(self, query, tools, runtime):
            return [SearchHit(tools[-1], 0.5), SearchHit(described("stranger", "Not the agent's"))]

    search_tools = ToolSearchMiddleware(
        retriever=Last(),
        format_results=lambda hits, loading: f"{loading}: {[(hit.tool.name, hit.score) for hit in hits]}",
        search_tool_name="find",
        search_tool_description="Find one.",
    )
    agent = create_agent(ScriptedModel([call("find", query="x"), "Done."]), TOOLS, middleware=[search_tools])
    with capture() as exchanges:
        [result] = results(invoke(agent, "Go"))
    assert result.content == "bind: [('translate', 0.5)]"
    assert exchanges[0].request["tools"][0]["function"]["description"] == "Find one."


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"loading": "lazy"}, ValueError, "loading must be"),
        ({"loading": "dispatch", "search_first": True}, ValueError, "search_first needs"),
        ({"retriever": len}, TypeError, "needs retrieve"),
        ({"searchable_tools": "translate"}, TypeError, "as a list"),
        ({"searchable_tools": translate}, TypeError, "as a list"),
        ({"searchable_tools": ["translat"]}, GraphDefinitionError, "Did you mean 'translate'"),
    ],
)
def test_a_faulty_option_is_named(options, error, cause):
    with pytest.raises(error, match=cause):
        create_agent(ScriptedModel([]), TOOLS, middleware=[ToolSearchMiddleware(**options)])


# Ranking

MANY_LANGUAGES = [
    described("weather_ko", "도시의 현재 날씨를 조회합니다"),
    described("mail_ko", "이메일을 보냅니다"),
    described("weather_zh", "查询城市的天气预报"),
    described("stock_zh", "获取股票价格"),
    described("train_ja", "電車のチケットを予約する"),
    described("booking_fr", "Créer une réservation d'hôtel"),
    described("street_de", "Straße suchen"),
    described("weather_vi", "Xem dự báo thời tiết"),
    described("weather_ru", "Прогноз погоды"),
    described("weather_hi", "मौसम का पूर्वानुमान"),
    described("weather_th", "พยากรณ์อากาศวันนี้"),
    described("listPullRequests", "", repo={"type": "string", "description": "Such as a GitHub repository."}),
]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("서울 날씨는 어때?", "weather_ko"),
        (unicodedata.normalize("NFD", "날씨"), "weather_ko"),
        ("메일", "mail_ko"),
        ("北京明天天气怎么样", "weather_zh"),
        ("苹果的股价", "stock_zh"),
        ("チケット", "train_ja"),
        ("reservation hotel", "booking_fr"),
        ("RÉSERVATIONS", "booking_fr"),
        ("STRASSE", "street_de"),
        ("thoi tiet", "weather_vi"),
        ("прогноз", "weather_ru"),
        ("आज का मौसम", "weather_hi"),
        ("อากาศ", "weather_th"),
        ("pull request", "listPullRequests"),
        ("repositories", "listPullRequests"),
    ],
)
def test_the_best_match_in_many_languages(query, best):
    assert found(query, MANY_LANGUAGES)[0] == best


def test_an_exact_name_comes_first():
    tools = [described("get_user_posts", "Get user posts of a user, by user."), described("get_user", "Who it is.")]
    assert found("get_user", tools, k=1) == ["get_user"]
    assert found("posts, or else get_user.", tools) == ["get_user", "get_user_posts"]


@pytest.mark.parametrize(
    "query",
    ['" OR *', "NEAR(x y)", "name:x", "", "\x00", "\ud800", "🙂", "^", "x " * 100_000],
    ids=lambda query: ascii(query[:9]),
)
def test_a_query_is_only_words(query):
    assert found(query, MANY_LANGUAGES) == []


def test_a_changed_description_is_indexed_again():
    retriever = BM25ToolRetriever()
    changing = described("thing", "Apples")
    assert retriever.retrieve("pears", [changing]) == []
    changing.description = "Pears"
    assert len(retriever.retrieve("pears", [changing])) == 1
    assert len(copy.deepcopy(retriever).retrieve("pears", [changing])) == 1
