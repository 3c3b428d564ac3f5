import re
import sys
from itertools import combinations
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolbind import END, START, MessagesState, MissingExtraError, StateGraph

AWKWARD = ["end", 'a"b<script>&', "x --> y;\n%%click", "*b* _i_", "日本語 😀", "\x1b[2J", "a" * 200]


def idle(state):
    return None


def review_graph(builder=StateGraph, state=MessagesState):
    inner = builder(state).add_node("fetch", idle).add_node("parse it", idle)
    inner.add_edge(START, "fetch").add_edge("fetch", "parse it")
    outer = builder(state).add_node("plan", idle).add_node("sub", inner.compile()).add_edge(START, "plan")
    outer.add_conditional_edges("plan", idle, {"go on": "sub", END: END}).add_edge("sub", "plan")
    return outer.compile(interrupt_before=["plan"])


def chain(names):
    return StateGraph(MessagesState).add_sequence([(name, idle) for name in names]).add_edge(START, names[0]).compile()


def groups(svg, kind):
    return [each for each in ElementTree.fromstring(svg) if each.get("class") == kind]


@pytest.mark.parametrize("xray", [False, True])
def test_mermaid_has_langgraphs_nodes_and_edges(xray):
    from langgraph import graph as oracle

    def statements(graph):
        lines = graph.get_graph(xray=xray).draw_mermaid().partition("graph TD;")[2].splitlines()
        return sorted(line for line in lines if not line.strip().startswith(("classDef", "subgraph")))

    assert statements(review_graph()) == statements(review_graph(oracle.StateGraph, oracle.MessagesState))


def test_any_name_stays_text():
    drawing = chain(AWKWARD).get_graph()
    lines = drawing.draw_mermaid(with_styles=False).splitlines()[2:]
    nodes = [re.fullmatch(r"\t([\w\\]+)\(((?:[\w ]|#\d+;)+)\)", line) for line in lines[: len(AWKWARD)]]
    assert [re.sub(r"#(\d+);", lambda code: chr(int(code[1])), node[2]) for node in nodes] == AWKWARD
    assert "end" not in [node[1] for node in nodes]
    shown = [group.find("{*}text").text for group in groups(drawing.draw_svg(), "node")]
    assert {'a"b<script>&', "日本語 😀", "\\x1b[2J"} <= set(shown)
    assert "\x1b" not in drawing.draw_ascii()


def test_svg_marks_nodes_pauses_and_conditional_edges():
    drawing = review_graph().get_graph(xray=True)
    svg = drawing._repr_svg_()
    assert {group.get("data-node") for group in groups(svg, "node")} == {
        START,
        END,
        "plan",
        "sub:fetch",
        "sub:parse it",
    }
    assert ["stroke-dasharray" in each[0].attrib for each in groups(svg, "edge")] == [
        e.conditional for e in drawing.edges
    ]
    assert "pauses before" in svg and "go on" in svg


@settings(max_examples=40)
@given(st.lists(st.lists(st.integers(0, 5), max_size=3), min_size=6, max_size=6))
def test_no_box_overlaps_another_or_leaves_the_picture(targets):
    builder = StateGraph(MessagesState).add_conditional_edges(START, idle, [f"n{'o' * n * 3}de" for n in range(6)])
    for number, ends in enumerate(targets):
        paths = {f"to {end}": f"n{'o' * end * 3}de" for end in ends} | {END: END}
        builder.add_node(name := f"n{'o' * number * 3}de", idle).add_conditional_edges(name, idle, paths)
    root = ElementTree.fromstring(builder.compile().get_graph().draw_svg())
    boxes = [[float(each.get(key)) for key in ("x", "y", "width", "height")] for each in root.iterfind(".//{*}rect")]
    for x, y, width, height in boxes:
        assert 0 <= x <= float(root.get("width")) - width and 0 <= y <= float(root.get("height")) - height
    for a, b in combinations(boxes, 2):
        assert any(p[axis] + p[axis + 2] <= q[axis] for p, q in ((a, b), (b, a)) for axis in (0, 1))


def test_text_and_json(capsys):
    drawing = review_graph().get_graph()
    drawing.print_ascii()
    assert "plan (pauses before)\n  ..> __end__\n  ..> sub [go on]\n" in capsys.readouterr().out
    assert {"source": "plan", "target": "sub", "data": "go on", "conditional": True} in drawing.to_json()["edges"]
    assert [node["id"] for node in drawing.to_json()["nodes"]] == [START, "plan", "sub", END]


def test_png_is_drawn_locally_or_says_what_to_install(tmp_path, monkeypatch):
    drawing = review_graph().get_graph()
    png = drawing.draw_mermaid_png(output_file_path=tmp_path / "graph.png")
    assert png.startswith(b"\x89PNG") and (tmp_path / "graph.png").read_bytes() == png
    monkeypatch.setitem(sys.modules, "resvg_py", None)
    with pytest.raises(MissingExtraError, match=r"toolbind\[draw\]"):
        drawing.draw_mermaid_png()


def test_a_frame_holds_the_nodes_of_its_subgraph_and_no_others():
    def around(inner):
        builder = StateGraph(MessagesState).add_node("sub", inner).add_node("beside", idle)
        builder.add_conditional_edges(START, idle, ["sub", "beside"])
        return builder.add_conditional_edges("sub", idle, {"again": "sub", "on": "beside"}).compile()

    def holds(outer, inner):
        (x, y, width, height), (x2, y2, width2, height2) = (
            [float(group.find("{*}rect").get(key)) for key in ("x", "y", "width", "height")] for group in (outer, inner)
        )
        return x < x2 + width2 and x2 < x + width and y < y2 + height2 and y2 < y + height

    svg = around(around(chain(["first", "second"]))).get_graph(xray=True).draw_svg()
    assert [frame.get("data-node") for frame in groups(svg, "frame")] == ["sub", "sub:sub"]
    for frame in groups(svg, "frame"):
        for node in groups(svg, "node"):
            assert holds(frame, node) == node.get("data-node").startswith(f"{frame.get('data-node')}:")
