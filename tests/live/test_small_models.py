"""The models that chain calls, for real: embedded, and behind a llama.cpp server."""

import re
from pathlib import Path

import httpx2
import pytest
from huggingface_hub import hf_hub_download
from support.llama_cpp import real_server
from tokenizers import Tokenizer

from toolbind import ChatLocal, ChatOpenAI, capture, create_agent, tool

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]

SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"
GRANITE = "ibm-granite/granite-3.3-2b-instruct"


@tool
def find_parcel(recipient: str) -> dict:
    """Find the parcel that was sent to a person."""
    return {"parcel_id": "PX-7305"}


@tool
def locate_parcel(parcel_id: str) -> str:
    """Tell in which city a parcel is."""
    return "Trieste" if parcel_id == "PX-7305" else "No parcel has that id."


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@pytest.fixture(scope="module", params=[SMOLLM3, GRANITE])
def name(request):
    return request.param


def calls_in(messages):
    return [call["args"] for message in messages for call in getattr(message, "tool_calls", ())]


def test_one_result_feeds_the_next_call_and_the_answer_streams(name):
    agent = create_agent(ChatLocal(name, max_tokens=120), [find_parcel, locate_parcel])
    shown = []
    for mode, data in agent.stream("Where is the parcel that we sent to Ines?", stream_mode=["messages", "values"]):
        if mode == "values":
            messages = data["messages"]
        elif data[0].type != "tool" and data[0].text:
            shown.append(data[0].text)
    assert calls_in(messages) == [{"recipient": "Ines"}, {"parcel_id": "PX-7305"}]
    assert "Trieste" in messages[-1].text
    assert len(shown) > 1
    assert "".join(shown) == messages[-1].text


def test_thinking_ends_at_its_budget(name):
    reply = ChatLocal(name, thinking_budget=12, max_tokens=60).invoke("What is 17 times 3? Give only the number.")
    assert 0 < len(reply.additional_kwargs["reasoning_content"].split()) <= 14
    assert re.search(r"\d", reply.text)  # An answer follows, though so short a thought may not make it right
    assert reply.response_metadata["finish_reason"] == "stop"


def test_on_a_server_the_model_sees_its_own_call_and_has_the_original_token_ids(name):
    server = real_server(name)
    url = f"{server.listening_address}/v1"
    fields = {"tool_mode": "native", "thinking": False, "temperature": 0, "max_tokens": 60}
    with capture() as exchanges:
        agent = create_agent(ChatOpenAI(model="any", base_url=url, api_key="test", **fields), [add])
        messages = agent.invoke("Use the tool to add 4817 and 2956")["messages"]
    assert calls_in(messages) == [{"a": 4817, "b": 2956}]
    assert "7773" in messages[-1].text.replace(",", "")

    original = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json")).compile()
    headers = {"Authorization": "Bearer test"}
    with httpx2.Client(base_url=server.listening_address, headers=headers, trust_env=False) as web:
        prompt = web.post("/apply-template", json=exchanges[-1].request).json()["prompt"]
        assert '{"name": "add", "arguments": {"a": 4817, "b": 2956}}' in prompt
        for text in (prompt, "It's  12345;\n\n\t naïve 日本語 한국어 🙂", Path(__file__).read_text("utf-8")):
            ids = web.post("/tokenize", json={"content": text, "add_special": True}).json()["tokens"]
            assert ids == original.encode(text).ids
