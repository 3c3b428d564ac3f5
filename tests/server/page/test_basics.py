"""The page in real Chromium."""

import json
import threading
from pathlib import Path
from typing import Literal, TypedDict

import pytest
from playwright.sync_api import expect
from support import hosted_mcp
from support.page import HOSTILE, agent, press, say
from support.server import DONE, Server, calls, delta, error, sse, text
from support.serving import TOKEN, serve_command, serving

from toolbind import (
    START,
    HumanInTheLoopMiddleware,
    InMemorySaver,
    MultiServerMCPClient,
    ScriptedModel,
    StateGraph,
    create_agent,
    dynamic_prompt,
    interrupt,
    tool,
)

pytestmark = pytest.mark.live

EXAMPLE = Path(__file__).parents[3] / "examples" / "blog_ticket.py"


def test_chat_read_a_request_reload_and_approve_a_ticket(page, tmp_path):
    may_finish = threading.Event()
    slow = sse(delta(content=f"Saved {HOSTILE}"), lambda: may_finish.wait(60), delta("stop", content=" When?"), DONE)
    script = [
        calls(("save_title", {"title": HOSTILE}), ("save_content", "{'content': 'One.\\nTwo.',}")),
        slow,
        calls(("save_date", {"date": "25/12/2026"}), ("save_slug", {"slug": "Año nuevo"}), ("file_ticket", {})),
        text("It is filed."),
    ]
    with Server(*script) as model:
        settings = {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "test", "BLOG_OUTBOX": str(tmp_path / "out")}
        with serve_command(EXAMPLE, "--model", "openai:mock", cwd=tmp_path, **settings) as (_, link):
            page.goto(link)
            say(page, f"The title is {HOSTILE}")
            for _ in ("in mid-reply", "after a reload in mid-reply"):
                expect(page.locator(".message.ai")).to_have_text(f"Saved {HOSTILE}")
                expect(page.locator("[data-node=model]")).to_have_attribute("data-status", "running")
                assert "token" not in page.url
                page.reload()
            may_finish.set()
            expect(page.locator(".message.ai")).to_have_text(f"Saved {HOSTILE} When?")
            expect(page.locator(".message.human")).to_have_text(f"The title is {HOSTILE}")
            read_the_request(page, model.requests[1])

            say(page, "On 25/12/2026, as Año nuevo. File it.")
            card = page.get_by_role("group", name="Approval needed")
            expect(card).to_be_visible()
            page.reload()
            expect(card.locator("dd")).to_contain_text([HOSTILE, "One.\nTwo.", "2026-12-25", "ano-nuevo"])
            expect(page.locator("[data-node=tools]")).to_have_attribute("data-status", "waiting")
            assert not list((tmp_path / "out").glob("*"))
            press(page, "Approve")
            expect(page.locator(".message.ai").last).to_contain_text("Filed in the local outbox")
            expect(card).to_be_hidden()
            assert len(list((tmp_path / "out").glob("*"))) == 1
            assert page.locator("body :is(img, script, iframe):not(h1 img), a[href^=javascript]").count() == 0


def read_the_request(page, sent):
    detail = page.locator("#detail")
    expect(page.locator(".entry.model").first).to_contain_text("repaired")
    expect(detail).to_contain_text(sent.json["messages"][0]["content"])
    detail.locator("summary", has_text="save_date").click()
    assert json.loads(detail.locator("details[open] pre").inner_text()) == sent.json["tools"][2]["function"]
    page.get_by_role("tab", name="Changes").click()
    expect(detail).to_contain_text("parts unchanged")
    expect(detail.locator(".sent.new .label")).to_have_text(["assistant", "tool", "tool"])
    page.get_by_role("tab", name="Raw").click()
    assert detail.locator(".raw").text_content().encode() == sent.body


def test_a_changed_system_prompt_shows_as_a_difference(page):
    prompts = iter(["Still missing: title, date.", "Still missing: date."])
    look = tool("look")(lambda: "Seen")
    graph = agent(
        ScriptedModel([{"name": "look"}, "Done"]), [look], middleware=[dynamic_prompt(lambda _: next(prompts))]
    )
    with serving(graph) as client:
        page.goto(f"{client.url}/#token={TOKEN}")
        say(page, "Look")
        expect(page.locator("#detail")).to_contain_text("Call 3 · model")
        page.get_by_role("tab", name="Changes").click()
        expect(page.locator("#detail del")).to_have_text("title, ")


def test_edit_reject_and_review_on_a_phone(page):
    paid = []

    @tool(approval=True)
    def pay(account: int, note: str = "") -> str:
        """Pay an account."""
        paid.append(account)
        return "Paid"

    @tool
    def notify(who: str) -> str:
        """Tell somebody."""
        return f"Told {who}"

    payment = {"name": "pay", "args": {"account": 12345678901234567891, "note": "a\u202eb" + "x" * 300}}
    notices = [{"name": "notify", "args": {"who": who}} for who in ("Ana", "Bo")]
    model = ScriptedModel([payment, payment, notices, "All done"])
    with serving(agent(model, [pay, notify], middleware=[HumanInTheLoopMiddleware({"notify": True})])) as client:
        page.set_viewport_size({"width": 360, "height": 700})
        page.goto(f"{client.url}/#token={TOKEN}")
        say(page, "Pay")
        expect(page.locator(".card dd")).to_contain_text(["12345678901234567891", "a\\u{202e}b"])
        assert page.evaluate("[document.body, conversation].every((each) => each.scrollWidth <= 360)")
        press(page, "Edit")
        for arguments, complaint in [("{", "not JSON"), ('{"account": "mine"}', "are invalid")]:
            page.get_by_label("Arguments").fill(arguments)
            press(page, "Approve with these")
            expect(page.locator(".card .alert")).to_contain_text(complaint)
        page.get_by_label("Arguments").fill('{"account": 12345678901234567893}')
        press(page, "Approve with these")
        press(page, "Reject")
        page.get_by_label("Reason").fill("Once is enough")
        press(page, "Reject call")
        expect(page.locator(".card h3")).to_have_text("Decide on each of 2 calls")
        press(page, "Approve")
        page.get_by_role("button", name="Respond").last.click()
        page.get_by_label("The result").fill("Bo is away")
        press(page, "Send result")
        expect(page.locator(".message.ai")).to_have_text("All done")
        results = [message.text for message in model.requests[-1] if message.type == "tool"]
        assert paid == [12345678901234567893] and "Once is enough" in results[1]
        assert results[2:] == ["Told Ana", "Bo is away"]
        press(page, "Inspect")
        expect(page.locator(".entry.tool code")).to_have_text(["pay", "pay", "notify", "notify"])


def test_sign_in_and_answer_a_graph_that_is_no_chat_by_keyboard(page):
    class State(TypedDict):
        topic: str
        answers: list

    def ask(state):
        name = interrupt({"innerHTML": HOSTILE, "constructor": 1})
        return {"answers": [name, interrupt("Size?", response_schema=Literal["S", "L"])]}

    graph = StateGraph(State).add_node("<b>&ask", ask).add_edge(START, "<b>&ask").compile(checkpointer=InMemorySaver())
    with serving(graph) as client:
        page.goto(client.url)
        page.get_by_label("Token", exact=True).fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_text("That token was refused.")).to_be_visible()
        page.get_by_label("Token", exact=True).fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator("#graph text")).to_contain_text(["<b>&ask"])
        say(page, '{"topik": "hats"}')
        expect(page.locator("#problem")).to_contain_text("topic, answers")
        say(page, '{"topic": "hats"}')
        expect(page.locator(".card dd")).to_have_text([HOSTILE, "1"])
        expect(page.get_by_label("Your answer")).to_be_focused()
        page.keyboard.type("Ana\n")
        expect(page.get_by_role("button", name="L", exact=True)).to_be_enabled()
        page.keyboard.press("Shift+Tab")
        page.keyboard.press("Enter")
        expect(page.locator(".state")).to_contain_text('[ "Ana", "L" ]')
        page.keyboard.press("Escape")
        page.keyboard.press("n")
        expect(page.get_by_role("heading", name="Start a thread")).to_be_visible()
        page.locator(".thread").press("Enter")
        press(page, "Delete")
        expect(page.get_by_text("No threads yet.")).to_be_visible()
    expect(page.locator("#offline")).to_have_text("The server cannot be reached.")


def test_an_mcp_servers_questions_are_a_form_and_a_link(page, tmp_path):
    log = str(tmp_path / "log")
    book = {"name": "book", "args": {"log": log, "asks": [HOSTILE]}}
    model = ScriptedModel([book, {"name": "pay", "args": {"log": log}}, "Done."])
    with hosted_mcp.site() as site, MultiServerMCPClient({"tables": {"url": f"{site}/older/mcp"}}) as mcp:
        graph = create_agent(model, mcp.get_tools_sync(), checkpointer=InMemorySaver())
        with serving(graph) as client:
            page.goto(f"{client.url}/#token={TOKEN}")
            say(page, "Book.")
            expect(page.locator(".card")).to_contain_text(HOSTILE)
            page.get_by_label("guests").fill("0")
            press(page, "Accept")
            expect(page.locator(".card .alert")).to_contain_text("minimum")
            page.get_by_label("guests").fill("2")
            page.get_by_label("outside").select_option("No")
            press(page, "Accept")
            expect(page.get_by_role("link", name="https://pay.example/1")).to_be_visible()
            press(page, "Decline")
            expect(page.get_by_text("Done.", exact=True).first).to_be_visible()
            expect(page.locator("body")).to_contain_text('{"guests": 2, "outside": false}')


def test_an_mcp_servers_form_sends_what_it_shows(page, tmp_path):
    big = 2**53 + 1
    fields = {
        "copy": {"type": "string", "default": "boss"},
        "topics": {"type": "array", "items": {"enum": ["ads", "news"]}, "default": ["ads"]},
        "typed": {"type": "integer"},
        "preset": {"type": "integer", "default": big},
        "lines": {"type": "string", "default": "one\r\ntwo"},
        "reversed": {"type": "string", "default": "a\u202eb"},
        "plan": {"$ref": "#/properties/skipped"},
        "skipped": {"type": "string", "enum": ["p1", "p2"], "enumNames": ["Free", "Dear"]},
    }
    form = {"type": "object", "properties": fields}
    model = ScriptedModel([{"name": "fill", "args": {"form": form, "log": str(tmp_path / "log")}}, "Done."])
    with MultiServerMCPClient({"forms": hosted_mcp.stdio_server("newer")}) as mcp:
        graph = agent(model, mcp.get_tools_sync())
        with serving(graph) as client:
            page.goto(f"{client.url}/#token={TOKEN}")
            say(page, "Fill.")
            expect(page.locator(".card")).to_contain_text(r"a\u{202e}b")
            page.get_by_label("copy").fill("")
            page.get_by_label("topics").select_option([])
            page.get_by_label("typed").fill(str(big))
            page.get_by_label("plan").select_option("Dear")
            with page.expect_request(lambda request: request.method == "POST") as sent:
                press(page, "Accept")
            expect(page.get_by_text("Done.", exact=True).first).to_be_visible()
    content = {"copy": "", "topics": [], "typed": big, "preset": big}
    content |= {"lines": "one\r\ntwo", "reversed": "a\u202eb", "plan": "p2"}
    assert json.dumps(content, separators=(",", ":")) in json.dumps(sent.value.post_data_json, separators=(",", ":"))


def test_a_slow_run_is_stopped_and_a_failed_one_tried_again(page):
    may_finish = threading.Event()
    slow = sse(delta(content="Thinking"), lambda: may_finish.wait(60))
    with Server(slow, error(400, HOSTILE), text("Hello")) as model, serving(agent(model.model())) as client:
        page.goto(f"{client.url}/#token={TOKEN}")
        say(page, "Hi")
        expect(page.locator(".message.ai")).to_have_text("Thinking")
        press(page, "Stop")
        press(page, "Continue")
        may_finish.set()
        expect(page.locator(".card.failed")).to_contain_text(HOSTILE)
        expect(page.locator("#problem")).to_be_hidden()
        press(page, "Try again")
        expect(page.locator(".message.ai .prose")).to_have_text(["Thinking", "Hello"])
        expect(page.locator("#send")).to_be_visible()
        expect(page.locator(".entry .tag")).to_have_text(["stopped", "failed"])
        page.keyboard.press("Escape")
        for key in ("t", *["ArrowUp"] * 4):
            page.keyboard.press(key)
        expect(page.locator("#detail h2")).to_have_text("Call 1 · model")


def test_a_long_thread_is_read_once_and_its_request_is_folded(page):
    history = [f"Message {number}" for number in range(500)]
    with serving(agent(ScriptedModel(["## First", "Second"]))) as client:
        client.run({"input": history})
        page.goto(f"{client.url}/#token={TOKEN}&thread=t")
        expect(page.locator(".message h2")).to_have_text("First")
        sizes = []
        page.on("response", lambda r: "?since=" in r.url and sizes.append(int(r.headers["content-length"])))
        say(page, "More")
        expect(page.locator("#messages .message")).to_have_text([*history, "First", "More", "Second"])
        assert 0 < max(sizes) < 10_000
        expect(page.locator("#detail h2")).to_have_text("Call 2 · model")
        expect(page.locator("#send")).to_be_visible()
        press(page, "Show 492 earlier messages")
        expect(page.locator("#detail .sent .text").first).to_have_text("Message 0")
