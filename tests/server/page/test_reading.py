"""Reading an answer on the page."""

import threading
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect
from support.page import HOSTILE, agent, opened, press, say
from support.server import DONE, Server, delta, sse, text

from toolbind import START, InMemorySaver, MessagesState, ScriptedModel, StateGraph

pytestmark = pytest.mark.live

ANSWER = """| City | People |
|---|--:|
| Lima | 10 |

See [the docs](https://docs.example/a?b=1).

1. Run this:

   ```python
   print("a < b")
   ```

2. Then note that 2 ** 3 and x ** 2 differ, as do 2**3 and x**2, a*b*c and __init__ in main.py.

That is **all**."""


def test_markdown_is_formatted_and_keeps_its_meaning(page):
    with opened(page, agent(ScriptedModel([ANSWER]))):
        say(page, "Explain")
        reply = page.locator(".message.ai")
        expect(reply.locator("strong, em")).to_have_text(["all"])
        expect(reply.locator("td")).to_have_text(["Lima", "10"])
        expect(reply.locator("td").last).to_have_css("text-align", "right")
        expect(reply.get_by_role("link")).to_have_attribute("href", "https://docs.example/a?b=1")
        expect(reply.locator("ol > li pre")).to_have_text('print("a < b")')
        last_item = "Then note that 2 ** 3 and x ** 2 differ, as do 2**3 and x**2, a*b*c and __init__ in main.py."
        expect(reply.locator("ol > li").last).to_have_text(last_item)
        press(reply, "Copy")
        assert page.evaluate("navigator.clipboard.readText()") == 'print("a < b")'


def test_what_markdown_would_swallow_is_kept(page):
    kept = [r"Open C:\me\.ssh with \d+\.\d+", r"So \(x^2\)", "Glob *.py and src/*.js", "[1]: https://a.example/x"]
    with opened(page, agent(ScriptedModel(["\n\n".join([*kept, "| a | b |\n|-|-|\n| or | `p|q` |", r"\*x\*"])]))):
        say(page, "Explain")
        expect(page.locator(".prose :is(p, td)")).to_have_text([*kept, "or", "p|q", "*x*"])


@pytest.mark.parametrize("end", ["España", "서울특별시", "Python_(language)"])
def test_a_link_goes_to_its_whole_address(page, end):
    address = f"https://wiki.example/wiki/{end}"
    with opened(page, agent(ScriptedModel([f"See {address}. Or (this: {address}), or [that]({address})."]))):
        say(page, "Where?")
        links = page.locator(".message.ai a")
        expect(links).to_have_text([address, address, "that"])
        assert [unquote(link.evaluate("link => link.href")) for link in links.all()] == [address] * 3


def test_hostile_markdown_stays_text_and_loads_nothing(page):
    attacks = [
        HOSTILE,
        "<div onmouseover=alert(1)>\n<iframe src=//evil.example></iframe>\n</div>",
        "![logo](https://evil.example/pixel.png?secret=1)",
        "[a](data:text/html,x) [b](vbscript:x) [c](JaVaScRiPt&#58;alert(1)) [d](//evil.example) <javascript:alert(1)>",
        '[https://bank.example](https://evil.example "x\\" onclick=\\"alert(1)")',
        "| <b>a</b> |\n|---|\n| <svg onload=alert(1)> |",
        "```<script>alert(1)</script>\n</pre><script>alert(1)</script>\n```",
    ]
    with opened(page, agent(ScriptedModel(["\n\n".join([*attacks, "End"])]))):
        say(page, "Attack")
        reply = page.locator(".message.ai")
        expect(reply).to_contain_text("End")
        expect(reply).to_contain_text(HOSTILE)
        assert reply.locator("img, script, iframe, svg, b, [onclick], [onmouseover]").count() == 0
        links = reply.locator("a").evaluate_all("links => links.map((link) => [link.protocol, link.dataset.host])")
        assert links == [["https:", "evil.example"]] * 2


def test_a_selection_holds_while_a_reply_streams_and_when_it_ends(page):
    more, end = threading.Event(), threading.Event()
    events = [delta(content="First **point**.\n\nSecond"), lambda: more.wait(60), delta(content=" point.\n\n- a")]
    with Server(sse(*events, lambda: end.wait(60), delta("stop"), DONE)) as model, opened(page, agent(model.model())):
        say(page, "Talk")
        expect(page.locator(".message.ai")).to_contain_text("Second")
        page.locator(".prose").evaluate(
            "({children}) => getSelection().setBaseAndExtent(children[0].firstChild, 0, children[1].firstChild, 3)"
        )
        more.set()
        expect(page.locator(".message.ai li")).to_have_text("a")
        end.set()
        expect(page.locator("#send")).to_be_visible()
        assert page.evaluate("getSelection().toString()").split() == ["First", "point.", "Sec"]


@pytest.mark.parametrize("in_sync_node", [False, True])
def test_a_stopped_reply_stays_whole_and_marked_after_a_reload(page, in_sync_node):
    released = threading.Event()
    long = "Word " * 2000 + "last"
    with Server(sse(delta(content=long), lambda: released.wait(60)), text("Fine")) as server:
        graph = agent(server.model())
        if in_sync_node:
            builder = StateGraph(MessagesState).add_edge(START, "talk")
            builder.add_node("talk", lambda state: {"messages": server.model().invoke(state["messages"])})
            graph = builder.compile(checkpointer=InMemorySaver())
        with opened(page, graph):
            say(page, "Talk")
            expect(page.locator(".message.ai")).to_have_text(long)
            press(page, "Stop")
            for _ in ("now", "after a reload"):
                expect(page.locator(".message.ai .ending")).to_contain_text("Stopped.")
                expect(page.locator(".message.ai .prose")).to_have_text(long)
                page.reload()
            released.set()
            say(page, "Shorter")
            expect(page.locator(".message.human, .prose")).to_have_text(["Talk", long, "Shorter", "Fine"])


@pytest.mark.parametrize(
    ("reply", "note"),
    [
        (text("The capital of", "length"), "Cut off at the limit on output tokens."),
        (text("To build a", "content_filter"), "The provider's filter stopped this reply."),
        (text(""), "The reply was empty."),
    ],
    ids=["length", "filter", "empty"],
)
def test_a_reply_that_did_not_end_well_says_so(page, reply, note):
    with Server(reply) as server, opened(page, agent(server.model(max_empty_retries=None))):
        say(page, "Hi")
        expect(page.locator(".message.ai .ending")).to_have_text(note)


def test_empty_replies_that_fail_the_run_are_marked_in_the_timeline(page):
    with Server(always=text("")) as server, opened(page, agent(server.model())):
        say(page, "Hi")
        expect(page.locator(".card.failed")).to_contain_text("Its reply was empty")
        expect(page.locator(".entry.model .tag")).to_have_text(["empty", "empty", "failed"])
