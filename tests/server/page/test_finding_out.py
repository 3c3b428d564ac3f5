"""Finding out why a run went as it did: the timeline, the graph and the request."""

import operator
import re
import threading
from typing import Annotated, TypedDict

import pytest
from playwright.sync_api import expect
from support.page import RED_DOT, agent, open_tab, opened, press, say
from support.providers import PROTOCOLS, model_for, turn
from support.server import Server, calls, error, text

from toolbind import (
    END,
    START,
    InMemorySaver,
    MessagesState,
    ScriptedModel,
    Send,
    StateGraph,
    ToolException,
    create_agent,
    tool,
)

pytestmark = pytest.mark.live


@tool
def divide(a: int, b: int) -> float:
    """Divide two numbers."""
    if not b:
        raise ToolException("Error: b is zero.")
    return a / b


def lines(page):
    """Each row's depth and name."""
    script = "rows => rows.map((row) => [Number(row.ariaLevel), row.querySelector('b, code').textContent])"
    return [tuple(line) for line in page.locator(".entry").evaluate_all(script)]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_timeline_and_the_request_on_each_protocol(page, protocol):
    wanted = [("divide", {"a": 6, "b": 3}), ("divide", {"a": 1, "b": 0}), ("divide", {"a": "many", "b": 1})]
    script = [error(429, retry_after="0.2"), error(500, retry_after="0.1"), turn(protocol, "", *wanted)]
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{RED_DOT}"}}
    with Server(*script, turn(protocol, "It is", cut=True), routes={"/api/show": error(404)}) as server:
        graph = agent(model_for(protocol, server, max_retries=2), [divide], system_prompt="Be brief.")
        with opened(page, graph) as client:
            client.run({"input": {"role": "user", "content": [{"type": "text", "text": "Work it out"}, image]}})
            attempts = ["Attempt 1429then waited 200 ms", "Attempt 2500then waited 100 ms", "Attempt 3200"]
            expect(page.locator(".entry.attempt .name")).to_have_text(attempts)
            expect(page.locator(".entry.tool.done")).to_contain_text("a: 6, b: 3")
            expect(page.locator(".entry.tool.failed")).to_contain_text("a: 1, b: 0")
            expect(page.locator(".entry.tool.refused")).to_contain_text("invalid arguments for divide: a:")
            expect(page.locator(".entry.model").last).to_contain_text("cut off")
            expect(page.locator("#totals")).to_contain_text("5 calls · 30 tokens")

            system, tools, messages = (page.locator("#detail .group").nth(at) for at in range(3))
            expect(system.locator(".text")).to_have_text("Be brief.")
            expect(tools.locator("summary")).to_have_text("divideDivide two numbers.")
            expect(messages.locator(".asked code")).to_contain_text(["divide({"] * 3)
            expect(messages.locator(".result")).to_contain_text(["2.0", "b is zero", "was not run"])
            expect(messages.locator(".result.failed")).to_have_count(2)
            assert messages.locator(".result .id").all_inner_texts() == messages.locator(".asked .id").all_inner_texts()
            if protocol in ("chat", "responses", "anthropic"):  # The others pair by name
                expect(messages.locator(".result .id")).to_have_count(3)
            expect(messages.locator("img")).to_have_js_property("naturalWidth", 1)
            expect(messages).not_to_contain_text(RED_DOT)
            expect(page.locator(".message.human img")).to_be_visible()


def test_a_wait_for_another_attempt_shows_while_it_lasts(page):
    with Server(error(429, "Slow down", retry_after="100")) as server, opened(page, agent(server.model(max_retries=1))):
        say(page, "Hi")
        expect(page.locator(".entry.attempt").first).to_contain_text("then waited 100.0 s")
        page.locator(".entry.attempt").first.click()
        expect(page.locator("#detail")).to_contain_text("Slow down")
        press(page, "Stop")
        expect(page.locator(".entry.model")).to_contain_text("stopped")


def test_a_repaired_call_shows_what_the_model_wrote(page):
    written = "{'a': 6, 'b': 3,}"
    as_text = '<tool_call>{"name": "divide", "arguments": {"a": 8, "b": 2}}</tool_call>'
    script = [calls(("divide", written)), text(as_text), calls(("divide", '{"a": 1')), text("Done")]
    with Server(*script) as server, opened(page, agent(server.model(), [divide])):
        say(page, "Divide")
        expect(page.locator(".message.ai")).to_have_text("Done")
        page.locator(".entry.model").first.click()
        detail = open_tab(page, "Reply")
        expect(detail.locator("pre")).to_have_text([f"divide({written})", 'divide({"a": 6, "b": 3})'])
        page.locator(".entry.model").nth(1).click()
        expect(detail).to_contain_text(as_text)
        page.locator(".entry.refused").click()
        expect(detail.locator("pre")).to_contain_text(['{"a": 1', "was not run"])


class Desk(MessagesState):
    notes: Annotated[list, operator.add]


def supervisor(on_search=lambda: None):
    @tool
    def search(query: str) -> str:
        """Search."""
        on_search()
        return "Found"

    def member(name):
        model = ScriptedModel([{"name": "search", "args": {"query": name}}, "Checked"])
        return create_agent(model, [search], name=name, system_prompt=f"You are {name}.").as_tool(description="Helps.")

    def summarize(state):
        return {"notes": [ScriptedModel(["Short"]).invoke(state["topic"]).text]}

    def route(state):
        return [Send("summarize", {"topic": f"topic {number}"}) for number in range(1, 21)]

    delegations = [{"name": name, "args": {"task": "Look"}} for name in ("researcher", "checker")]
    lead = create_agent(ScriptedModel([*delegations, "Done"]), [member("researcher"), member("checker")], name="lead")
    builder = StateGraph(Desk).add_node("supervisor", lead).add_node(summarize).add_edge(START, "supervisor")
    for number in range(8):
        builder.add_node(f"polish_{number}", lambda state: None)
        builder.add_edge(f"polish_{number - 1}" if number else "summarize", f"polish_{number}")
    builder.add_conditional_edges("supervisor", route, {"many": "summarize", "some": "summarize", "none": END})
    return builder.compile(checkpointer=InMemorySaver())


def test_a_supervisor_is_a_tree_by_agent_and_branch(page):
    with opened(page, supervisor()):
        say(page, "Go")
        expect(page.locator("#totals")).to_contain_text("31 calls")
        expect(page.locator("#send")).to_be_visible()
        member = [(4, "model"), (4, "search"), (4, "model")]
        lead = [(3, "model"), (3, "researcher"), *member, (3, "model"), (3, "checker"), *member, (3, "model")]
        branches = [(3, f"summarize {number}") for number in range(1, 21)]
        assert lines(page) == [(1, "Run 1"), (2, "lead"), *lead, (2, "summarize"), *branches]
        expect(page.locator(".entry").last).to_contain_text("topic: topic 20")
        assert not re.search("[0-9a-f]{8}", page.locator("#timeline").inner_text())

        starts = page.locator(".entry.tool").evaluate_all(
            "rows => rows.map((row) => +row.style.getPropertyValue('--from'))"
        )
        assert 0 < starts[0] < starts[2] < 1

        for row, node in [(".entry.model", "supervisor:model"), (".entry:has-text('query')", "supervisor:tools")]:
            page.locator(row).first.click()
            expect(page.locator("#graph [data-selected]")).to_have_attribute("data-node", node)
        page.locator(".entry.fan").click()
        expect(page.locator("#graph [data-selected]")).to_have_attribute("data-node", "summarize")
        page.keyboard.press("ArrowLeft")
        expect(page.locator(".entry").last).to_contain_text("× 20")


def test_changes_compares_an_agent_only_with_itself(page):
    with opened(page, supervisor()):
        say(page, "Go")
        expect(page.locator("#totals")).to_contain_text("31 calls")
        detail = open_tab(page, "Changes")
        models = page.locator(".entry.model")
        for at, title in [(1, "researcher"), (4, "checker"), (8, "summarize 2")]:
            models.nth(at).click()
            expect(detail.locator("h2")).to_contain_text(title)
            expect(detail).to_contain_text("First request")
        for at, since in [(5, "Since call 8"), (3, "Since call 1")]:
            models.nth(at).click()
            expect(detail).to_contain_text(since)


def test_a_large_graph_is_readable_and_marks_the_node_that_calls_an_agent(page):
    may_finish = threading.Event()
    with opened(page, supervisor(lambda: may_finish.wait(60))):
        say(page, "Go")
        expect(page.locator(".entry.running", has_text="search").last).to_contain_text("query")
        expect(page.locator("#graph [data-status=running]")).to_have_attribute("data-node", "supervisor:tools")
        expect(page.locator("#graph [data-status=running]")).to_be_in_viewport()
        may_finish.set()
        expect(page.locator("#graph .edge text")).to_have_text(["none", "many, some"])
        frame = page.locator("#graph .frame rect").bounding_box()
        inner = page.locator("[data-node='supervisor:model'] rect").bounding_box()
        assert frame["x"] < inner["x"] < frame["x"] + frame["width"] - inner["width"]

        def label_height():
            return page.locator("#graph .edge text").first.bounding_box()["height"]

        at_first = label_height()
        assert at_first >= 9
        press(page, "Zoom in")
        assert label_height() > at_first
        press(page, "Fit")
        assert page.evaluate("graph.scrollHeight <= graph.clientHeight")


class Held(TypedDict):
    value: object
    total: Annotated[int, operator.add]


@pytest.mark.parametrize(
    ("update", "reason"),
    [({"value": threading.Lock()}, "In the state key 'value': A _thread.lock cannot"), ({"total": "x"}, "TypeError")],
    ids=["storage", "reducer"],
)
def test_a_run_that_fails_between_its_nodes_says_why_also_after_a_reload(page, update, reason):
    builder = StateGraph(Held).add_node("work", lambda state: update).add_edge(START, "work")
    with opened(page, builder.compile(checkpointer=InMemorySaver())):
        say(page, '{"total": 1}')
        for _ in ("now", "after a reload"):
            expect(page.locator("#status, .thread .status")).to_have_text(["Failed"] * 2)
            expect(page.locator(".card.failed")).to_contain_text(reason)
            page.reload()


def test_500_calls_are_numbered_and_filtered_and_40_tools_are_folded(page):
    spare = [tool(f"spare_{number}")(lambda: "") for number in range(39)]
    script = []
    for number in range(50):
        wanted = [
            {"name": "divide", "args": {"a": 8 * number + at, "b": int((number, at) != (7, 3))}} for at in range(8)
        ]
        script += [wanted, "Done"]
    with opened(page, agent(ScriptedModel(script), [divide, *spare])) as client:
        for number in range(50):
            client.run({"input": f"Round {number}"})
        expect(page.locator("#totals")).to_contain_text("500 calls")
        expect(page.locator(".entry .number").last).to_have_text("500")
        expect(page.locator(".entry")).to_have_count(50 + 10)
        expect(page.locator(".entry.run", has_text="error inside")).to_contain_text("Run 8")
        expect(page.locator("#detail .folded > summary")).to_contain_text("40 tools")
        expect(page.locator("#detail code", has_text="spare_38")).to_be_hidden()
        page.get_by_label("1 error").check()
        expect(page.locator(".entry")).to_contain_text(["Run 8", "a: 59, b: 0"])
        expect(page.locator(".entry")).to_have_count(2)
