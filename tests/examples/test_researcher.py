import asyncio
import unicodedata

import pytest
from support.exa import ExaServer, failure
from support.examples import call, load_example, thread
from support.server import Server, calls, text

from toolbind import AIMessage, ScriptedModel

MOON, SEA = "https://tides.example/moon", "https://sea.example/wiki/Tide_(sea)"
SEARCH = call("exa_search", query="tides")


@pytest.fixture
def exa():
    with ExaServer() as server:
        yield server


@pytest.fixture
def researcher(exa, monkeypatch):
    return lambda *replies: load_example("researcher", monkeypatch, ScriptedModel(replies), **exa.environment)["graph"]


def answer(graph, question="Why are there tides?"):
    return graph.invoke({"messages": question}, thread())["messages"][-1].text


def test_the_graph_is_a_loop_of_two_nodes(researcher):
    edges = {(each.source, each.target, each.conditional) for each in researcher().get_graph().edges}
    assert edges >= {("researcher", "tools", True), ("researcher", "__end__", True), ("tools", "researcher", False)}


def test_a_greeting_needs_no_search_and_lists_no_sources(researcher, exa):
    graph = researcher("Hello!", SEARCH, "The Moon.", "You are welcome.", f"It was {SEA}.")
    assert answer(graph, "Hi") == "Hello!"
    assert exa.requests == []
    assert answer(graph) == f"The Moon.\n\nSources:\n- {MOON} The Moon and tides\n- {SEA}"
    assert answer(graph, "Thanks") == "You are welcome."
    assert answer(graph, "Which page?") == f"It was {SEA}.\n\nSources:\n- {SEA}"


@pytest.mark.parametrize(
    "invented",
    [
        "See https://made-up.example/x.",
        "See HTTP://made-up.example",
        f"See {MOON}/made-up and <{MOON}?made-up>",
        "See www.made-up.example or made-up.org/tides",
        "See [a study](https://made-up.example 'title') and ![](//made-up.example/p.png)",
        "See [[a study](a.md)](made-up.md)",
        "See htt[p](a.md)://made-up.example",
        "[1]: https://made-up.example",
        "\n**Sources:**\n\n1. A made-up book\n2. made-up.md",
        "\n## Referencias\n- Un libro made-up",
        "\nSource: The made-up Journal",
    ],
)
def test_only_what_a_search_returned_is_a_source(researcher, invented):
    said = answer(researcher(SEARCH, f"The Moon, says [this page]({MOON}). {invented}"))
    assert "made-up" not in said
    assert said.startswith(f"The Moon, says [this page]({MOON}).")
    assert said.endswith(f"\n\nSources:\n- {MOON} The Moon and tides")


def test_a_link_with_no_search_behind_it_is_removed(researcher):
    assert answer(researcher(f"Read {MOON}."), f"Is {MOON} good?") == "Read [link removed]."


@pytest.mark.parametrize("is_async", [False, True])
def test_an_invented_link_never_reaches_a_stream(exa, monkeypatch, is_async):
    replies = (
        calls(("exa_search", {"query": "tides"}), content="Try https://made-up.example/1"),
        text("A www.made-up.x"),
    )
    with Server(*replies) as server:
        graph = load_example("researcher", monkeypatch, server.model(), **exa.environment)["graph"]
        arguments = {"input": {"messages": "Tides?"}, "config": thread(), "stream_mode": ["messages", "updates"]}

        async def collect():
            return [event async for event in graph.astream(**arguments)]

        events = asyncio.run(collect()) if is_async else list(graph.stream(**arguments))
    assert "made-up" not in repr(events)
    streamed = "".join(data[0].text for mode, data in events if mode == "messages" and isinstance(data[0], AIMessage))
    assert streamed.count("Sources:") == 1


def test_failed_empty_and_invalid_searches_are_told_to_the_model(researcher, exa):
    exa.add(failure(402, "No credits"))
    exa.pages = []
    cut_off = AIMessage(invalid_tool_calls=[{"name": "exa_search", "args": '{"que', "id": "x", "error": "cut off"}])
    messages = researcher(SEARCH, SEARCH, cut_off, "Nothing.").invoke({"messages": "Tides?"}, thread())["messages"]
    assert "The search failed: Exa answered 402" in messages[2].text
    assert messages[4].text == "The search found nothing."
    assert messages[6].status == "error"
    assert messages[7].text == "Nothing."


def test_a_model_that_keeps_searching_is_made_to_answer(exa, monkeypatch):
    def reply(request):
        is_last = request.json.get("tool_choice") == "none"
        return text("Enough.") if is_last else calls(("exa_search", {"query": f"tides {len(exa.requests)}"}))

    with Server(always=reply) as server:
        graph = load_example("researcher", monkeypatch, server.model(), **exa.environment)["graph"]
        assert answer(graph).startswith("Enough.")
    assert len(exa.requests) == 5


def test_without_a_key_it_says_so_and_searches_the_docs(monkeypatch, capsys):
    model = ScriptedModel([call("search_documents", query="Exa and Jira settings"), "Found it."])
    said = answer(load_example("researcher", monkeypatch, model)["graph"])
    assert "EXA_API_KEY is not set" in capsys.readouterr().err
    assert "Sources:\n- " in said
    assert ".md" in said


def test_it_searches_the_users_folder_side_by_side(monkeypatch, tmp_path):
    (tmp_path / "tea.md").write_text("# Tea\n\nSteep it. The timer is at http://tea.example/timer.")
    searches = [call("search_documents", query=query) for query in ("steeping", "tea", "coffee")]
    model = ScriptedModel([searches, "Use http://tea.example/timer."])
    said = answer(load_example("researcher", monkeypatch, model, RESEARCH_FOLDER=tmp_path)["graph"])
    assert said == "Use http://tea.example/timer.\n\nSources:\n- tea.md Tea"
    assert model.requests[1][-1].text == "The search found nothing."


TEXTS = {
    "ko.md": "서울은 대한민국의 수도입니다. 물은 백 도에서 끓는다.",
    "zh.txt": "北京是中国的首都，我的猫住在那里。使用SQLite数据库。",
    "es.txt": "La reunión de mañana es en el café de Málaga.",
    "de.json": '{"Gr\\u00f6\\u00dfe": 1}',
    "en.html": "<style>p { colour: red }</style><p>The kettle boils at noon &amp; whistles.</p>",
}


@pytest.fixture
def found(monkeypatch, tmp_path):
    for name, content in TEXTS.items():
        (tmp_path / name).write_text(content, encoding="utf-8")
    documents = load_example("documents", monkeypatch)["Documents"](tmp_path)
    return lambda query: [each["url"] for each in documents.search(query)]


def test_documents_are_found_in_any_script(found):
    for name, queries in {
        "ko.md": ["서울", "대한민국 수도는 어디?", "물", unicodedata.normalize("NFD", "수도")],
        "zh.txt": ["首都", "中国的首都是哪里？", "猫", "sqlite", "ＳＱＬｉｔｅ"],
        "es.txt": ["reunion", "MALAGA", "¿Dónde es la reunión?", unicodedata.normalize("NFD", "café")],
        "de.json": ["Größe", "grosse"],
        "en.html": ["When is the kettle boiling?", 'kettle" OR NEAR(* -url:'],
    }.items():
        assert [found(query) for query in queries] == [[name]] * len(queries)
    assert found("colour") == found("") == found('"*') == found("What is the zebra?") == []


@pytest.mark.parametrize(
    ("name", "encoding", "query"),
    [
        ("ko.md", "utf-16", "수도"),
        ("ko.md", "cp949", "수도"),
        ("zh.txt", "gbk", "首都"),
        ("es.txt", "cp1252", "reunión"),
        ("es.txt", "utf-8-sig", "reunión"),
    ],
)
def test_documents_in_other_encodings(found, tmp_path, name, encoding, query):
    (tmp_path / name).write_text(TEXTS[name], encoding=encoding)
    assert found(query) == [name]


def test_the_index_follows_the_folder_and_names_what_it_skips(found, tmp_path, capsys):
    assert found("kettle") == ["en.html"]
    (tmp_path / "en.html").unlink()
    for name, content in {"a/new.md": b"word " * 500 + b"kettle", ".git/x.md": b"kettle", "b.txt": b"\0kettle"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    (tmp_path / "c.pdf").write_bytes(b"kettle")
    assert found("kettle") == ["a/new.md"]
    assert [line.partition(":")[0] for line in capsys.readouterr().err.splitlines()] == [
        "Skipped b.txt",
        "Skipped c.pdf",
    ]


@pytest.mark.parametrize("content", ["d #   →f", "½ f c", "é|± x"])
def test_utf8_that_is_mostly_symbols_is_not_taken_for_another_encoding(monkeypatch, tmp_path, content):
    (tmp_path / "symbols.txt").write_text(content, encoding="utf-8")
    documents = load_example("documents", monkeypatch)["Documents"](tmp_path)
    assert documents.search("symbols")[0]["text"] == content
