"""Trying a model call again with changes, and saving it as a case."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from playwright.sync_api import expect
from support.page import agent, open_tab, opened, press, say
from support.server import Server, calls, text
from support.serving import Client, serve_command

from toolbind import ScriptedModel, tool
from toolbind.evaluation.cases import load_cases

pytestmark = pytest.mark.live

TOOLS = '''
from pathlib import Path
from toolbind import tool

@tool
def weather(city: str) -> str:
    """Data on a city."""
    Path("ran").touch()
    return "Rain"
'''


def by_docstring(request):
    if "umbrella" in request.json["tools"][0]["function"]["description"]:
        return calls(("weather", {"city": "Oslo"}))
    return text(f"{request.json['model']} cannot say.")


def test_a_better_docstring_is_found_saved_and_passes_eval(page, tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    with Server(always=by_docstring) as model:
        settings = {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "test"}
        options = ["--model", "openai:small", "--try-model", "openai:large"]
        with serve_command("tools.py", *options, cwd=tmp_path, **settings) as (_, link):
            page.goto(f"{link}&thread=t")
            say(page, "Do I need one in Oslo?")
            expect(page.locator(".message.ai")).to_have_text("small cannot say.")
            expect(page.locator("#send")).to_be_visible()
            client = Client(*link.split("/#token="))
            before = client.thread(), client.get("/api/threads/t/timeline").json()

            press(page, "Try it again")
            dialog = page.locator("#trials")
            dialog.get_by_label("Model").select_option("large")
            dialog.get_by_label("System prompt").fill("Be brief.")
            press(dialog, "Send")
            expect(dialog.get_by_label("Trial 1")).to_contain_text("large cannot say.")
            assert model.requests[-1].json["messages"][0] == {"role": "system", "content": "Be brief."}

            dialog.get_by_label("Model").select_option("small")
            dialog.get_by_label("Description of weather").fill("The weather, as for an umbrella.")
            dialog.get_by_label("weather: city").fill("Its English name.")
            dialog.get_by_label("Message 1").fill("Do I need an umbrella in Oslo?")
            dialog.get_by_label("How many times").select_option("5")
            press(dialog, "Send")
            second = dialog.get_by_label("Trial 2")
            expect(second.locator(".tally")).to_have_text("weather 5 of 5")
            assert "Its English name." in model.requests[-1].body.decode()
            assert dialog.get_by_label("Original").bounding_box()["y"] == second.bounding_box()["y"]
            assert (client.thread(), client.get("/api/threads/t/timeline").json()) == before
            assert not (tmp_path / "ran").exists()

            press(second, "Save as a case")
            command = second.locator(".save code").inner_text()
            client.close()

        def passes():
            words = [sys.executable, "-m", *shlex.split(command), "--min-accuracy", "1"]
            environment = {**os.environ, **settings, "TOOLBIND_CACHE": str(tmp_path)}
            return subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True).returncode == 0

        assert not passes()
        (tmp_path / "tools.py").write_text(TOOLS.replace("Data on a city.", "The weather, as for an umbrella."))
        assert passes()


def test_without_a_file_of_cases_the_case_is_downloaded(page, tmp_path):
    look = tool("look")(lambda at, why: "Seen")
    with opened(
        page, agent(ScriptedModel([{"name": "look", "args": {"at": "sky", "why": "x" * 5000}}, "Blue"]), [look])
    ):
        say(page, "Look up")
        expect(page.locator(".message.ai")).to_have_text("Blue")
        page.locator(".entry.model").first.click()
        with page.expect_download() as download:
            press(open_tab(page, "Reply"), "Save as a case")
        download.value.save_as(tmp_path / "case.jsonl")
    [case] = load_cases(tmp_path / "case.jsonl")
    assert case.expected == [("look", {"at": "sky"})]
    assert json.loads((tmp_path / "case.jsonl").read_text())["messages"] == [{"role": "user", "content": "Look up"}]
