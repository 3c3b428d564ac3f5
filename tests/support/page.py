"""What a person does on the page."""

from contextlib import contextmanager

from playwright.sync_api import expect

from support.serving import TOKEN, serving
from toolbind import InMemorySaver, create_agent

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script> ![x](/x.png) [a](javascript:alert(3))"
RED_DOT = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def agent(model, tools=(), **options):
    return create_agent(model, tools, checkpointer=InMemorySaver(), **options)


@contextmanager
def opened(page, graph, **options):
    """The page of a new server, at the thread that its client uses."""
    with serving(graph, **options) as client:
        page.goto(f"{client.url}/#token={TOKEN}&thread=t")
        expect(page.locator("#graph svg")).to_be_attached()
        yield client


def say(page, message):
    expect(page.locator("#send")).to_be_visible()
    page.locator("#text").fill(message)
    page.keyboard.press("Enter")


def press(within, name):
    within.get_by_role("button", name=name, exact=True).first.click()


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()
    return page.locator("#detail")
