"""Deciding on calls, and going on after a stop or a failure."""

import threading

import pytest
from playwright.sync_api import expect
from support.page import agent, opened, press, say
from support.server import DONE, Server, delta, sse

from toolbind import (
    START,
    Command,
    HumanInTheLoopMiddleware,
    InMemorySaver,
    MessagesState,
    ScriptedModel,
    StateGraph,
    ToolMessage,
    ToolRuntime,
    create_agent,
    tool,
)

pytestmark = pytest.mark.live

TO_ANA = {"name": "mail", "args": {"to": "ana"}}
TO_BO = {"name": "mail", "args": {"to": "bo"}}


def mailer(sent, **options):
    @tool(**options)
    def mail(to: str) -> str:
        """Send a mail."""
        sent.append(to)
        return "Sent"

    return mail


def reviewed(sent):
    model = ScriptedModel([[TO_ANA, TO_BO], "Done"])
    return agent(model, [mailer(sent)], middleware=[HumanInTheLoopMiddleware({"mail": True})])


def test_a_decision_that_was_taken_back_does_not_count(page):
    sent = []
    with opened(page, reviewed(sent)) as client:
        say(page, "Mail both")
        first, second = page.locator(".part").nth(0), page.locator(".part").nth(1)
        for name in ("Approve", "Reject", "Back"):
            press(first, name)
        press(second, "Reject")
        press(second, "Reject call")
        expect(second.get_by_role("button", name="Reject ✓")).to_be_enabled()
        expect(first).not_to_contain_text("✓")
        assert client.thread()["status"] == "waiting"
        assert sent == []
        press(first, "Approve")
        expect(page.locator(".message.ai")).to_have_text("Done")
        assert sent == ["ana"]


def test_an_edit_shows_on_the_card_the_row_and_the_timeline(page):
    sent = []
    with opened(page, reviewed(sent)):
        say(page, "Mail both")
        first = page.locator(".part").first
        press(first, "Edit")
        page.get_by_label("Arguments").fill('{"to": "cy"}')
        press(first, "Approve with these")
        expect(first.locator(".tag")).to_have_text("edited")
        expect(first).not_to_contain_text("ana")
        expect(first.locator("dd")).to_have_text("cy")
        press(page.locator(".part").last, "Approve")
        expect(page.locator(".message.ai")).to_have_text("Done")
        page.reload()
        expect(page.locator(".call summary")).to_have_text(["mailto: cyedited", "mailto: bo"])
        expect(page.locator(".entry.tool", has_text="edited")).to_contain_text("to: cy")
        page.locator(".call summary").first.click()
        expect(page.locator(".call").first).to_contain_text("ran withtocythe model asked fortoana")
        assert sorted(sent) == ["bo", "cy"]


def test_an_edit_is_known_also_when_the_tool_returns_a_command(page):
    @tool(approval=True)
    def mail(to: str, runtime: ToolRuntime) -> Command:
        """Send a mail."""
        return Command(update={"messages": [ToolMessage("Sent", tool_call_id=runtime.tool_call_id)]})

    model = ScriptedModel([TO_ANA, "Done"])
    with opened(page, agent(model, [mail])):
        say(page, "Mail")
        press(page.locator(".card"), "Edit")
        page.get_by_label("Arguments").fill('{"to": "cy"}')
        press(page, "Approve with these")
        expect(page.locator(".message.ai")).to_have_text("Done")
        expect(page.locator(".call summary")).to_have_text("mailto: cyedited")
        assert '{"to": "cy"}' in model.requests[-1][-1].text


def click_twice(page, target, gap, as_double_click):
    """A touch screen may report the second tap as a click of its own."""
    target.hover()
    for count in (1, 2 if as_double_click else 1):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        page.wait_for_timeout(gap)


@pytest.mark.parametrize(("gap", "as_double_click"), [(800, True), (60, False)])
def test_two_clicks_on_send_are_one_message(page, gap, as_double_click):
    may_finish = threading.Event()
    slow = sse(delta(content="Hel"), lambda: may_finish.wait(60), delta("stop", content="lo"), DONE)
    with Server(slow) as model, opened(page, agent(model.model())):
        page.locator("#text").fill("Hi")
        click_twice(page, page.locator("#send"), gap, as_double_click)
        may_finish.set()
        expect(page.locator(".message")).to_have_text(["Hi", "Hello"])


@pytest.mark.parametrize(("gap", "as_double_click"), [(800, True), (60, False)])
def test_two_clicks_on_the_first_of_two_cards_are_one_decision(page, gap, as_double_click):
    sent = []
    with opened(page, agent(ScriptedModel([[TO_ANA, TO_BO], "Done"]), [mailer(sent, approval=True)])) as client:
        say(page, "Mail both")
        approve = page.get_by_role("button", name="Approve")
        expect(approve.first).to_be_enabled()
        click_twice(page, approve.first, gap, as_double_click)
        expect(approve).to_have_count(1)
        expect(approve).to_be_enabled()
        assert sent == ["ana"]
        assert client.thread()["status"] == "waiting"


@pytest.mark.parametrize("is_still_at_work", [False, True])
def test_a_rejection_that_comes_second_is_told_of_the_approval(page, is_still_at_work):
    may_finish, has_begun = threading.Event(), threading.Event()

    @tool(approval=True)
    def mail(to: str) -> str:
        """Send a mail."""
        has_begun.set()
        return str(is_still_at_work and may_finish.wait(60))

    with opened(page, agent(ScriptedModel([TO_ANA, "Done"]), [mail])):
        say(page, "Mail")
        press(page, "Reject")
        page.route("**/api/threads?*", lambda route: route.abort())  # So that this tab has not yet seen the other's
        other = page.context.new_page()
        other.goto(f"{page.url}&token=test-token")
        press(other, "Approve")
        assert has_begun.wait(20)
        press(page, "Reject call")
        expect(page.locator("#problem")).to_contain_text("Already approved")
        page.unroute("**/api/threads?*")
        may_finish.set()
        expect(page.locator(".message.ai")).to_have_text("Done")
        expect(page.locator("#problem")).to_contain_text("Already approved")


@pytest.mark.parametrize(
    ("idempotent", "future", "verb", "runs"),
    [(False, "It will not run again: the model will be told", "Continue", 1), (True, "run again", "Try again", 2)],
)
def test_after_a_tool_raised_the_card_says_what_going_on_will_do(page, idempotent, future, verb, runs):
    tries = []

    @tool(idempotent=idempotent)
    def mail(to: str) -> str:
        """Send a mail."""
        tries.append(to)
        if len(tries) == 1:
            raise ConnectionError("No route")
        return "Sent"

    with opened(page, agent(ScriptedModel([TO_ANA, "Done"]), [mail])):
        say(page, "Mail")
        expect(page.locator(".card .fate")).to_contain_text("mail raised an error")
        expect(page.locator(".card .fate")).to_contain_text(future)
        press(page, verb)
        expect(page.locator(".message.ai")).to_have_text("Done")
        assert len(tries) == runs


def test_a_stop_during_a_sync_tool_says_that_it_may_have_taken_effect(page):
    may_finish = threading.Event()
    slow = tool("mail")(lambda to: str(may_finish.wait(60)))
    with opened(page, agent(ScriptedModel([TO_ANA, "Done"]), [slow])):
        say(page, "Mail")
        expect(page.locator(".entry.tool.running")).to_be_visible()
        press(page, "Stop")
        expect(page.locator(".card .fate")).to_contain_text("mail was at work when the run stopped. It may have taken")
        expect(page.locator(".call .tag, .entry.tool .tag")).to_have_text(["may have run"] * 2)
        may_finish.set()


def test_a_tool_that_a_node_invokes_directly_is_said_to_run_again(page):
    def work(state):
        mailer([]).invoke({"to": "ana"})
        raise ConnectionError("No route")

    builder = StateGraph(MessagesState).add_node(work).add_edge(START, "work")
    with opened(page, builder.compile(checkpointer=InMemorySaver())):
        say(page, "Mail")
        expect(page.locator(".fate")).to_contain_text("mail has run. Its node calls it directly and will start over")


def test_each_open_call_is_named_and_one_inside_a_failed_call_is_not_said_to_run_again(page):
    @tool(idempotent=True)
    def mail(to: str) -> str:
        """Send a mail."""
        raise ConnectionError("No route")

    inner = create_agent(ScriptedModel([{**TO_ANA, "id": "same"}]), [mail])
    helper = tool("helper")(lambda: inner.invoke("Mail"))
    with opened(page, agent(ScriptedModel([{"name": "helper", "id": "same"}]), [helper])):
        say(page, "Mail")
        expect(page.locator(".fate code")).to_have_text(["helper", "mail"])
        expect(page.locator(".fate")).to_contain_text(["It will not run again"] * 2)


def test_a_call_that_is_declined_with_a_message_shows_as_rejected(page):
    with opened(page, agent(ScriptedModel([TO_ANA, "Fine"]), [mailer([], approval=True)])):
        say(page, "Mail")
        expect(page.locator(".card")).to_be_visible()
        say(page, "No, wait")
        expect(page.locator(".call .tag")).to_have_text("rejected")


def test_cards_take_no_click_just_after_another_tab_has_moved_them(page):
    with opened(page, agent(ScriptedModel([[TO_ANA, TO_BO]]), [mailer([], approval=True)])) as client:
        first, _ = client.run({"input": "Mail both"}).json()["interrupts"]
        expect(page.locator("fieldset:enabled")).to_have_count(2)
        page.evaluate(
            """() => new MutationObserver(() => {
                if (cards.children.length === 1) window.wasGuarded ??= cards.firstChild.disabled;
            }).observe(cards, {childList: true})"""
        )
        client.run({"resume": {first["id"]: False}})
        expect(page.locator("fieldset")).to_have_count(1)
        assert page.evaluate("wasGuarded")
