"""An argument that is accepted has its effect, or warns."""

import asyncio
import json
import threading
import time
from datetime import date

import pytest
from langchain_core.runnables.graph import CurveStyle, MermaidDrawMethod, NodeStyles
from pydantic import BaseModel
from support.providers import model_for, turn
from support.server import Server

from toolbind import (
    START,
    AIMessage,
    ChatPromptTemplate,
    HumanMessage,
    MessagesState,
    PromptTemplate,
    RunnableLambda,
    RunnableParallel,
    RunnablePassthrough,
    ScriptedModel,
    StateGraph,
    StrOutputParser,
    ToolNode,
    ToolStrategy,
    create_agent,
    create_react_agent,
    tool,
    wrap_model_call,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Person(BaseModel):
    name: str


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def double(a: int) -> int:
    """Double a number."""
    return 2 * a


def asking():
    return {"messages": [AIMessage(tool_calls=[{"name": "add", "args": {"a": 1, "b": 2}, "id": "1"}])]}


def graph_of(node=lambda state: {}):
    return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile()


def events_of(runnable, input):
    async def collect():
        return [event async for event in runnable.astream_events(input)]

    return asyncio.run(collect())


@pytest.fixture
def server():
    with Server(strict=False) as running:
        yield running


WITHOUT_EFFECT = {
    "exclude_unset=": lambda: HumanMessage("Hi").model_dump(exclude_unset=True),
    "nested include=": lambda: HumanMessage("Hi").model_dump(include={"additional_kwargs": {"a"}}),
    "mode='json'": lambda: HumanMessage("Hi", additional_kwargs={(1, 2): 3}).model_dump(mode="json"),
    "input_variables=.'b'": lambda: PromptTemplate("{a}", input_variables=["a", "b"]),
    "input_variables=.'c'": lambda: ChatPromptTemplate(["{a}"], input_variables=["c"]),
    "stop=.*template": lambda: (PromptTemplate("{a}") | ScriptedModel(["Hi"])).bind(stop=["."]).invoke("a"),
    "stop=.*parser": lambda: StrOutputParser().invoke("a", stop=["."]),
    "stop=.*Passthrough": lambda: RunnablePassthrough().invoke("a", stop=["."]),
    "stop=.*parallel": lambda: RunnableParallel(a=str).invoke("a", stop=["."]),
    "tags=.*tool": lambda: add.invoke({"a": 1, "b": 2}, tags=["x"]),
    "runtime=": lambda: ToolNode([add]).invoke(asking(), runtime=object()),
    "infer_schema=False": lambda: tool(double, infer_schema=False),
    "temperature=": lambda: ScriptedModel().bind(temperature=0).with_structured_output(Person),
    "react_template=": lambda: ScriptedModel(react_template="{tools}"),
    "version='v3'": lambda: graph_of().invoke({"messages": []}, version="v3"),
    "version='2'": lambda: list(graph_of().stream({"messages": []}, version="2")),
    "can_jump_to=": lambda: wrap_model_call(can_jump_to=["end"]),
    "handle_errors=": lambda: create_react_agent(
        ScriptedModel(), [], response_format=ToolStrategy(Person, handle_errors=False)
    ),
    "wrap_label_n_words=": lambda: graph_of().get_graph().draw_mermaid(wrap_label_n_words=2),
    "node_colors=": lambda: graph_of().get_graph().draw_mermaid(node_colors={"first": "fill:red"}),
}


@pytest.mark.parametrize("named", WITHOUT_EFFECT)
def test_a_warning_names_the_argument(named):
    with pytest.warns(UserWarning, match=named) as caught:
        WITHOUT_EFFECT[named]()
    assert [each.filename for each in caught] == [__file__]


def test_values_that_ask_for_what_happens_anyway_are_quiet(server):
    HumanMessage("Hi").model_dump(mode="python", by_alias=True, exclude_unset=False, include=None)
    PromptTemplate("{a} {b}", input_variables=["b"], partial_variables={"a": 1})
    ChatPromptTemplate([("placeholder", "{history}"), "{a}"], input_variables=["a", "history"])
    tool(double, parse_docstring=False, infer_schema=True)
    ScriptedModel().bind_tools([add], tool_choice="auto").with_structured_output(Person)
    create_react_agent(ScriptedModel(), [], response_format=ToolStrategy(Person))
    graph_of().invoke({"messages": []}, durability="exit", version="v1")
    graph_of().get_graph().draw_mermaid(wrap_label_n_words=9, node_colors=None)
    model_for("chat", server, output_version="v0", verbose=False)
    model_for("anthropic", server, stream_usage=False)


@pytest.mark.parametrize(
    ("protocol", "name", "value"),
    [
        ("anthropic", "verbose", True),
        ("chat", "output_version", "responses/v1"),
        ("gemini", "convert_system_message_to_human", True),
        ("ollama", "validate_model_on_init", True),
    ],
)
def test_fields_that_are_only_accepted(server, protocol, name, value):
    with pytest.warns(UserWarning, match=f"{name}=.* has no effect"):
        model_for(protocol, server, **{name: value})


@pytest.mark.parametrize(
    ("protocol", "name", "value"),
    [
        ("gemini", "parallel_tool_calls", False),
        ("ollama", "parallel_tool_calls", False),
        ("ollama", "tool_choice", "required"),
        ("ollama", "tool_choice", "add"),
        ("ollama", "strict", True),
    ],
)
def test_tool_options_that_a_protocol_lacks(server, protocol, name, value):
    server.add(turn(protocol, "Hi"), turn(protocol, "Hi"))
    model = model_for(protocol, server)
    model.bind_tools([add], parallel_tool_calls=True, tool_choice="auto", strict=False).invoke("Hi")
    with pytest.warns(UserWarning, match=f"{name}="):
        model.bind_tools([add], **{name: value}).invoke("Hi")


def test_a_call_that_toolbind_itself_forces_is_quiet(server):
    answer = turn("ollama", "", ("Person", {"name": "Ann"}))
    server.add(answer, answer)
    model = model_for("ollama", server)
    assert model.with_structured_output(Person, method="function_calling").invoke("Hi").name == "Ann"
    agent = create_agent(model, [add], response_format=Person)
    assert asyncio.run(agent.ainvoke({"messages": ["Hi"]}))["structured_response"].name == "Ann"


def test_options_of_a_picture():
    pytest.importorskip("resvg_py")
    drawing = graph_of().get_graph()
    drawing.draw_mermaid_png(draw_method=MermaidDrawMethod.PYPPETEER, curve_style=CurveStyle.LINEAR, max_retries=5)
    assert drawing.draw_png(background_color="red") != drawing.draw_png()
    with pytest.warns(UserWarning, match="fontname="):
        drawing.draw_png(fontname="Arial")


def test_mermaid_takes_a_curve_and_colors():
    frontmatter = {"config": {"theme": "dark"}}
    styles = NodeStyles(first="fill:red")
    drawing = graph_of().get_graph()
    source = drawing.draw_mermaid(curve_style=CurveStyle.BASIS, node_colors=styles, frontmatter_config=frontmatter)
    assert 'config: {"theme": "dark", "flowchart": {"curve": "basis"}}' in source
    assert "classDef first fill:red" in source
    assert frontmatter == {"config": {"theme": "dark"}}


def test_options_of_a_dump():
    message = HumanMessage("é", additional_kwargs={"on": date(2020, 1, 2)})
    assert message.model_dump(include={"content", "type"}) == {"content": "é", "type": "human"}
    assert message.model_dump(mode="json")["additional_kwargs"] == {"on": "2020-01-02"}
    text = message.model_dump_json(include={"content"}, indent=2, ensure_ascii=True)
    assert text == json.dumps({"content": "é"}, indent=2)


def test_html_makes_the_title_bold():
    from langchain_core.messages import HumanMessage as Theirs

    assert HumanMessage("Hi").pretty_repr(html=True) == Theirs("Hi").pretty_repr(html=True)


def test_the_tags_of_a_tool_node_reach_its_tools():
    events = events_of(graph_of(ToolNode([add], tags=["mine"])), asking())
    [start] = [event for event in events if event["event"] == "on_tool_start"]
    assert "mine" in start["tags"]
    assert len(start["parent_ids"]) == 2


def test_structured_output_keeps_the_bound_config():
    model = ScriptedModel([{"name": "Person", "args": {"name": "Ann"}}]).with_config(tags=["mine"])
    events = events_of(model.with_structured_output(Person), "Hi")
    [start] = [event for event in events if event["event"] == "on_chat_model_start"]
    assert "mine" in start["tags"]


ONE_AT_A_TIME = {"max_concurrency": 1}


def batch_in_a_node(step):
    def node(state):
        step.batch([1, 2, 3])

    graph_of(node).invoke({"messages": []}, ONE_AT_A_TIME)


@pytest.mark.parametrize(
    "run",
    [
        lambda step: RunnableParallel(a=step, b=step, c=step).invoke(1, ONE_AT_A_TIME),
        lambda step: step.with_config(ONE_AT_A_TIME).batch([1, 2, 3]),
        batch_in_a_node,
    ],
)
def test_max_concurrency(run):
    busy = threading.Lock()

    def alone(_):
        assert busy.acquire(blocking=False)
        time.sleep(0.05)
        busy.release()

    run(RunnableLambda(alone))
