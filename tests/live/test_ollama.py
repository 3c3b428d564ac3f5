"""One agent program on a real Ollama, with and without a tools template."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel
from support.ollama import running_ollama

from toolbind import (
    ChatOllama,
    ChatOpenAI,
    ContextOverflowError,
    ModelNotFoundError,
    capture,
    create_agent,
    tool,
)
from toolbind.models.local.files import locate

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]

TEMPLATE = Path(__file__).parents[2] / "benchmarks" / "accuracy" / "smollm2.template"
PLAIN, WITH_TOOLS = "smollm2-plain", "smollm2-tools"
STEADY = {"temperature": 0, "max_tokens": 80, "timeout": 600}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with running_ollama(tmp_path_factory.mktemp("ollama")) as ollama:
        gguf = locate("HuggingFaceTB/SmolLM2-1.7B-Instruct")
        ollama.create(PLAIN, gguf)
        ollama.create(WITH_TOOLS, gguf, TEMPLATE.read_text())
        yield ollama.url


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def run_the_agent(model):
    with capture() as exchanges:
        _, asked, result, answer = create_agent(model, [add]).invoke("Add 4817 and 2956")["messages"]
    assert [(call["name"], call["args"]) for call in asked.tool_calls] == [("add", {"a": 4817, "b": 2956})]
    assert result.content == "7773"
    assert "7773" in answer.text.replace(",", "")
    assert answer.usage_metadata["output_tokens"] > 0
    return exchanges


@pytest.mark.parametrize("streaming", [False, True])
def test_with_a_tools_template_calls_are_native(url, streaming):
    exchanges = run_the_agent(ChatOllama(model=WITH_TOOLS, base_url=url, streaming=streaming, **STEADY))
    assert [len(exchange.request["tools"]) for exchange in exchanges] == [1, 1]
    assert exchanges[0].request["messages"] == [{"role": "user", "content": "Add 4817 and 2956"}]


def test_without_one_the_same_program_is_prompted_and_says_so_once(url, caplog):
    exchanges = run_the_agent(ChatOllama(model=PLAIN, base_url=url, **STEADY))
    assert exchanges[0].status == 400
    assert not any("tools" in exchange.request for exchange in exchanges[1:])
    assert sum("prompted" in record.getMessage() for record in caplog.records) == 1


def test_the_openai_endpoint_falls_back_too(url):
    run_the_agent(ChatOpenAI(model=PLAIN, base_url=f"{url}/v1", api_key="none", **STEADY))


def test_a_required_call_is_constrained_by_the_server(url):
    model = ChatOllama(model=PLAIN, base_url=url, tool_mode="prompted", **STEADY)
    assert model.bind_tools([add], tool_choice="add").invoke("Add 12 and 30").tool_calls[0]["args"] == {
        "a": 12,
        "b": 30,
    }


def test_structured_output(url):
    class Person(BaseModel):
        name: str
        age: int

    model = ChatOllama(model=PLAIN, base_url=url, **STEADY).with_structured_output(Person)
    assert model.invoke("Ada is 36 years old.") == Person(name="Ada", age=36)


def test_errors_are_typed(url):
    with pytest.raises(ModelNotFoundError, match="ollama pull"):
        ChatOllama(model="absent", base_url=url).invoke("Hi")
    with pytest.raises(ContextOverflowError):
        ChatOllama(model=PLAIN, base_url=url, num_ctx=256, **STEADY).invoke("word " * 1000)


@pytest.mark.parametrize(("name", "mode"), [(WITH_TOOLS, "native"), (PLAIN, "prompted")])
def test_the_check_command_reports_a_working_call_and_the_tool_mode(url, name, mode):
    command = [sys.executable, "-m", "toolbind", "check", f"ollama:{name}"]
    done = subprocess.run(command, env={**os.environ, "OLLAMA_HOST": url}, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    verdicts = [line.split()[0] for line in done.stdout.splitlines()[:5]]
    assert verdicts[:2] == ["ok", "ok"]
    assert done.returncode == int("FAIL" in verdicts)
    assert re.search(f"Tool mode: +{mode}", done.stdout)
