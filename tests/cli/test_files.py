import pytest
from support.command import Terminal, cli  # noqa: F401
from support.server import calls, text

# ruff: noqa: F811

TOOL = "from toolbind import tool\n@tool\ndef {}(x: int):\n    'A tool.'\n"
HEAD = """
from typing import TypedDict
from toolbind import START, AIMessage, MessagesState, ScriptedModel, StateGraph
from toolbind import create_agent, get_stream_writer, init_chat_model
"""


def names(outcome):
    assert outcome.status == 0, outcome.err
    return [each["function"]["name"] for each in outcome.json]


def graph_file(cli, body, nodes, state="MessagesState", options=""):
    """A graph whose nodes all start at once."""
    wiring = "".join(f"builder.add_node({node}).add_edge(START, {node!r})\n" for node in nodes)
    cli.write("graph.py", f"{HEAD}{body}\nbuilder = StateGraph({state})\n{wiring}graph = builder.compile({options})")


def test_tools_prints_what_the_model_is_sent(cli):
    cli.server.add(text("Hello"))
    cli("run", "tools.py", "Hi")
    assert cli("tools", "tools.py").json == cli.server.requests[0].json["tools"]


def test_tools_flags_missing_descriptions_and_types(cli):
    cli.write("bare.py", "from toolbind import tool\n@tool\ndef bare(x, y: int): ...")
    outcome = cli("tools", "bare.py")
    assert outcome.status == 0
    assert all(f"bare has no {gap}" in outcome.err for gap in ("description.", "type for x.", "description for x, y."))
    assert cli("tools", "bare.py", "--strict").status == 1
    assert cli("tools", "tools.py:add", "--strict")[::2] == (0, "loading\n")


def test_a_tools_list_decides_and_otherwise_every_public_tool_counts(cli):
    cli.write("all.py", TOOL.format("a") + TOOL.format("_hidden") + "alias = a\nfrom tools import add")
    cli.write("some.py", TOOL.format("a") + TOOL.format("b") + "def plain(x: int): 'Plain.'\ntools = [b, plain]")
    assert names(cli("tools", "all.py")) == ["a", "add"]
    assert names(cli("tools", "some.py")) == ["b", "plain"]


def test_tools_finds_those_of_a_subgraph_and_of_a_configured_node(cli):
    body = "from toolbind import ToolNode\nfrom tools import add, echo\n"
    body += "_inner = create_agent(ScriptedModel([]), [add])\n"
    body += "_node = ToolNode([echo]).with_config(tags=['a'])\n"
    body += "builder = StateGraph(MessagesState).add_node('a', _inner).add_node('b', _node)\n"
    cli.write("graph.py", f"{HEAD}{body}graph = builder.add_edge(START, 'a').add_edge('a', 'b').compile()")
    assert names(cli("tools", "graph.py")) == ["add", "echo"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "latin-1"])
def test_a_python_file_may_be_utf_16_or_declare_its_encoding(cli, tmp_path, encoding):
    declaration = "# coding: latin-1\n" if encoding == "latin-1" else ""
    (tmp_path / "cafe.py").write_text(declaration + TOOL.format("order").replace("A tool", "Un café"), encoding)
    assert cli("tools", "cafe.py").json[0]["function"]["description"] == "Un café."


def test_a_file_imports_its_neighbours_and_is_not_main(cli):
    cli.write("app/helper.py", TOOL.format("near"))
    cli.write("app/json.py", "from helper import near\nimport json\nassert json.dumps and __name__ != '__main__'")
    cli.write("package/__init__.py", "")
    cli.write("package/helper.py", TOOL.format("relative"))
    cli.write("package/agent.py", "from .helper import relative")
    assert names(cli("tools", "app/json.py")) == ["near"]
    assert names(cli("tools", "package/agent.py")) == ["relative"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def broken(:", "SyntaxError"),
        ("import not_installed", "No module named 'not_installed'"),
        ("from toolbind import tol", "cannot import name 'tol'"),
        ("import json; json.loads('{')", "JSONDecodeError"),
        ("from toolbind import tool; tool(timeout=-1)(lambda: 1)", "timeout"),
    ],
)
def test_an_error_in_the_file_shows_its_line_and_none_of_ours(cli, source, message):
    cli.write("bad.py", f"# A comment\n{source}\n")
    status, out, err = cli("run", "bad.py", "Hi")
    assert status == 1
    assert out == ""
    assert message in err and 'bad.py", line 2' in err and source in err and err.count("File ") == 1


def test_a_file_that_exits_as_it_loads_is_a_failure(cli):
    cli.write("script.py", "raise SystemExit(0)")
    status, _, err = cli("run", "script.py", "Hi")
    assert status == 1 and "script.py exited (0) while it was imported" in err


def test_a_file_with_one_graph_means_that_graph(cli):
    cli.write("agent.py", HEAD + "from tools import add, send\nagent = same = create_agent(init_chat_model(), [add])")
    cli.server.add(calls(("add", {"a": 1, "b": 1})), text("2"))
    assert cli("run", "agent.py", "Add", "--model", "vllm:chosen").out == "2\n"
    assert cli.server.requests[0].json["model"] == "chosen"
    assert names(cli("tools", "agent.py")) == ["add"]
    assert "--system is for a file of tools" in cli("run", "agent.py", "Hi", "--system", "Be brief").err


def test_several_graphs_need_a_name(cli):
    cli.write("two.py", HEAD + "a, b = (create_agent(ScriptedModel([each])) for each in 'AB')")
    assert "two.py:a, two.py:b" in cli("run", "two.py", "Hi").err
    assert cli("run", "two.py:b", "Hi").out == "B\n"
    cli.write("one.py", "from two import a, b as _b")
    assert cli("run", "one.py", "Hi").out == "A\n"


@pytest.mark.parametrize("options", [[], ["--stream"]])
def test_a_message_that_no_model_streamed_is_the_answer(cli, options):
    node = "def reply(state):\n    get_stream_writer()('Halfway')\n    return {'messages': [('ai', 'Plain')]}"
    graph_file(cli, node, ["reply"])
    status, out, err = cli("run", "graph.py:builder", "Hi", *options)
    assert (status, out) == (0, "Plain\n") and "Halfway" in err


def test_of_several_model_calls_only_the_last_message_is_the_answer(cli):
    node = "model = ScriptedModel(['A rough draft', 'The final text'])\n"
    graph_file(cli, node + "def write(state): return {'messages': model.invoke([model.invoke('Draft')])}", ["write"])
    outcome = cli("run", "graph.py", "Hi")
    assert outcome.out == "The final text\n" and "A rough draft" in outcome.err
    assert cli("run", "graph.py", "Hi", "--stream").out == "A rough draft\nThe final text\n"


def test_replies_that_stream_side_by_side_are_not_mixed(cli):
    body = """
import threading
together = threading.Barrier(2, timeout=30)
def say(word):
    chunks = [(chunk, together.wait())[0] for chunk in ScriptedModel([f"{word} {word} {word}"]).stream("Go")]
    return {"messages": sum(chunks[1:], chunks[0])}
def a(state): return say("a")
def b(state): return say("b")"""
    graph_file(cli, body, ["a", "b"])
    # Either may start first. The output ends with the answer, which is b's
    assert cli("run", "graph.py", "Hi", "--stream").out in ("a a a\nb b b\n", "b b b\na a a\nb b b\n")


def test_a_graph_without_messages_takes_and_gives_json(cli):
    body = "class State(TypedDict):\n    topic: str\n    count: int\n"
    body += "def work(state): return {'count': state.get('count', 0) + len(ScriptedModel(['Aside']).invoke('').text)}"
    graph_file(cli, body, ["work"], "State")
    assert cli("run", "graph.py", '{"topic": "é", "count": 1}', "--stream").json == {"topic": "é", "count": 6}
    assert cli("run", "graph.py", "Cats", "--input", '{"count": 2}').json == {"topic": "Cats", "count": 7}
    assert cli("run", "graph.py", "--input", '{"count": 2}', "--json").json["answer"] == {"count": 7}
    assert "JSON object with any of: topic, count" in cli("run", "graph.py", "Cats").err


@pytest.mark.parametrize(
    ("state", "update", "question", "answer"),
    [
        ("dict", "{'messages': 2}", "{}", {"messages": 2}),
        ("Annotated[list, add_messages]", "AIMessage('Root')", "Hi", "Root"),
        ("TypedDict('S', {'messages': list})", "{'messages': ['Bare text']}", "Hi", "Bare text"),
        ("TypedDict('S', {'messages': list, 'size': int})", "{'size': 1}", "Hi", {"size": 1}),
        ("create_model('S', topic=(str, ...))", "{'topic': state.topic.upper()}", "cats", {"topic": "CATS"}),
    ],
)
def test_every_shape_of_state_gives_an_answer(cli, state, update, question, answer):
    body = "from typing import Annotated\nfrom pydantic import create_model\nfrom toolbind import add_messages\n"
    graph_file(cli, f"{body}def work(state): return {update}", ["work"], state)
    assert cli("run", "graph.py", question, "--json").json["answer"] == answer


def test_a_json_answer_stays_valid_whatever_it_holds(cli):
    graph_file(cli, "class State(TypedDict):\n    text: str\ndef keep(state): return state", ["keep"], "State")
    assert cli("run", "graph.py", text := "\x1b\x7f\x9b\u202e é").json == {"text": text}


def test_a_structured_response_is_the_answer(cli):
    body = "from pydantic import BaseModel\nclass City(BaseModel):\n    name: str\n"
    body += "agent = create_agent(ScriptedModel([{'name': 'City', 'args': {'name': 'Oslo'}}]), response_format=City)"
    cli.write("agent.py", HEAD + body)
    assert cli("run", "agent.py", "Where?").json == {"name": "Oslo"}


def test_a_breakpoint_pauses_until_resumed(cli):
    graph_file(
        cli, "def act(state): return {'messages': AIMessage('Acted')}", ["act"], options="interrupt_before='act'"
    )
    paused = cli("run", "graph.py", "Hi")
    assert paused[:2] == (3, "") and "Next: act" in paused.err
    assert cli.follow(paused.command_to("resume"))[:2] == (0, "Acted\n")
    with Terminal("run", "graph.py", "Hi") as terminal:
        terminal.expect("Paused before act. Go on? [y]es, [n]o: ", "y\n")
        assert terminal.wait() == 0 and terminal.screen.count("Acted\n") == 1


@pytest.mark.parametrize(("saver", "options"), [("InMemorySaver()", []), ("SqliteSaver('own.db')", ["--db", "own.db"])])
def test_a_graph_keeps_its_own_checkpointer_only_if_it_lasts(cli, saver, options):
    body = "import toolbind\ndef count(state, store): store.put(('a',), 'b', {}); return {'messages': AIMessage('Ok')}"
    graph_file(cli, body, ["count"], options=f"toolbind.{saver}, store=toolbind.InMemoryStore()")
    assert cli("run", "graph.py", "Hi", "-t", "kept").status == 0
    assert cli("threads", *options).out.startswith("kept ")
