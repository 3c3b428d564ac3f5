"""The list of threads, the message box, and editing an earlier message."""

from typing import Literal

import pytest
from playwright.sync_api import expect
from support.page import agent, opened, press, say
from typing_extensions import TypedDict

from toolbind import START, InMemorySaver, ScriptedModel, StateGraph, tool, track_usage

pytestmark = pytest.mark.live


def echo(**options):
    return agent(ScriptedModel(lambda messages: f"You said {messages[-1].text}"), **options)


def test_sixty_threads_are_searched_and_renamed(page):
    with opened(page, echo()) as client:
        client.run({"input": "A question about the café in Zürich, and its hours"}, "oldest")
        for number in range(59):
            client.run({"input": f"A question about order {number}"}, f"other-{number}")
        expect(page.locator(".thread")).to_have_count(50)
        page.get_by_label("Search titles").fill("zurich CAFE")
        title = page.locator(".thread .name")
        expect(title).to_have_text(["A question about the café in Zürich, and its hours"])
        assert title.evaluate("title => title.scrollHeight <= title.clientHeight + 1")
        title.click()
        expect(page.locator("#title")).to_contain_text("Zürich")
        press(page, "Rename")
        page.keyboard.type("Opening <b>hours\n")
        expect(page.locator("#title")).to_have_text("Opening <b>hours")
        page.reload()
        expect(page.locator("#title")).to_have_text("Opening <b>hours")
        page.get_by_label("Search titles").fill("opening")
        expect(title).to_have_text(["Opening <b>hours"])


def test_unsent_text_stays_with_its_thread(page):
    with opened(page, echo()) as client:
        client.run({"input": "Here"})
        client.run({"input": "There"}, "other")
        page.locator("#text").fill("Not yet")
        page.get_by_role("link", name="There").click()
        expect(page.locator("#text")).to_have_value("")
        page.go_back()
        expect(page.locator("#text")).to_have_value("Not yet")
        page.reload()
        expect(page.locator("#text")).to_have_value("Not yet")


def test_word_of_a_lost_connection_goes_when_it_is_back(page):
    with opened(page, echo()):
        page.context.set_offline(True)
        say(page, "Hi")
        expect(page.locator("#problem")).to_have_text("The server cannot be reached.")
        page.context.set_offline(False)
        expect(page.locator("#problem")).to_be_hidden()
        expect(page.locator("#offline")).to_be_hidden()
        expect(page.locator("#text")).to_have_value("Hi")


def test_the_focus_is_never_lost_in_a_narrow_list_of_threads(page):
    page.set_viewport_size({"width": 390, "height": 800})
    with opened(page, echo()) as client:
        for name in ("one", "two"):
            client.run({"input": name}, name)
        press(page, "Threads")
        page.get_by_role("link", name="two").focus()
        page.keyboard.press("ArrowDown")
        expect(page.get_by_role("link", name="one")).to_be_focused()
        client.run({"input": "More"}, "one")
        expect(page.locator(".thread").first).to_contain_text("one")
        expect(page.get_by_role("link", name="one")).to_be_focused()
        page.keyboard.press("Enter")
        expect(page.locator("#chat")).to_be_focused()


def test_the_hint_for_a_json_graph_has_each_keys_type(page):
    class Size(TypedDict):
        width: float

    class Order(TypedDict):
        name: str
        count: int
        rush: bool
        tags: list[str]
        kind: Literal["hat", "cap"]
        size: Size | None

    builder = StateGraph(Order).add_node("work", lambda state: None).add_edge(START, "work")
    with opened(page, builder.compile(checkpointer=InMemorySaver())):
        hint = '{"name":"…","count":0,"rush":false,"tags":["…"],"kind":"hat","size":{"width":0}}'
        expect(page.locator("#text")).to_have_attribute("placeholder", hint)


def test_a_new_thread_runs_the_chosen_graph_and_shows_its_drawing(page):
    graphs = {"plain": echo(), "handy": agent(ScriptedModel(["With tools"]), [tool("look")(lambda: "")])}
    with opened(page, graphs, checkpointer=InMemorySaver()):
        page.get_by_label("Graph for this thread").select_option("handy")
        expect(page.locator("[data-node=tools]")).to_be_visible()
        say(page, "Hi")
        expect(page.locator(".message.ai")).to_have_text("With tools")
        page.reload()
        expect(page.locator("#graph-name")).to_have_text("handy")


def test_an_earlier_message_is_edited_and_the_thread_goes_on_from_there(page):
    with opened(page, echo()) as client:
        for said in ("one", "two", "three"):
            client.run({"input": said})
        expect(page.locator(".message")).to_have_count(6)
        page.get_by_label("Edit this message").nth(1).click()
        page.get_by_label("New text").fill("2")
        page.keyboard.press("Enter")
        expect(page.locator(".message")).to_have_text(["one", "You said one", "2", "You said 2"])


def test_tokens_and_cost_are_shown(page):
    model = ScriptedModel(["Hello"], usage={"input_tokens": 1000, "output_tokens": 500})
    with opened(page, track_usage(agent(model), {"*": {"input": 2, "output": 10}})):
        say(page, "Hi")
        expect(page.locator("#totals")).to_have_text("1 call · 1,500 tokens · $0.007")
