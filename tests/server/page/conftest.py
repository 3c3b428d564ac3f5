import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """Any script error, alert, breach of the policy or request for a foreign thing fails the test."""
    faults = []

    def check(request):
        is_own = request.url.startswith("http://127.0.0.1:")
        if not (is_own and request.url.split("/")[3].split("#")[0] in ("", "api", "page")):
            faults.append(request.url)

    options = {"viewport": {"width": 1440, "height": 900}, "permissions": ["clipboard-read", "clipboard-write"]}
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog.message))
        page.on("console", lambda note: "Failed to load resource" in note.text or faults.append(note.text))
        page.on("request", check)
        yield page
    assert faults == []
