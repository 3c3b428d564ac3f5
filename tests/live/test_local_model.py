"""SmolLM2, for real: embedded, and behind a llama.cpp server."""

import json
from pathlib import Path

import pytest
from support.llama_cpp import real_server

from toolbind import ChatLocal, ChatOpenAI, capture, create_agent, tool

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]

SMOLLM2 = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@pytest.fixture(scope="module")
def model():
    return ChatLocal(SMOLLM2, max_tokens=100)


@pytest.fixture(scope="module")
def server(model):
    """A llama.cpp server with the model's own template, which has no tools."""
    return real_server(model.model)


def calls_in(messages):
    return [call["args"] for message in messages for call in getattr(message, "tool_calls", ())]


def test_the_agent_calls_a_tool_streams_its_answer_and_follows_up(model):
    agent, shown = create_agent(model, [add]), []
    for mode, data in agent.stream("Add 4817 and 2956", stream_mode=["messages", "values"]):
        if mode == "values":
            messages = data["messages"]
        elif data[0].type != "tool" and data[0].text:
            shown.append(data[0].text)
    assert calls_in(messages) == [{"a": 4817, "b": 2956}]
    assert "7773" in messages[-1].text.replace(",", "")
    assert len(shown) > 1 and "".join(shown) == messages[-1].text

    with capture() as exchanges:
        later = agent.invoke([*messages, "Now add 100 to that"])["messages"][len(messages) :]
    assert calls_in(later) == [{"a": 7773, "b": 100}]
    assert exchanges[0].usage["input_token_details"]["cache_read"] > 200


@pytest.mark.parametrize("question", ["Hello!", "What is the capital of Spain?"])
def test_a_question_that_needs_no_tool_is_answered_without_one(model, question):
    reply = model.bind_tools([add]).invoke(question)
    assert reply.text and not reply.tool_calls


def test_parallel_calls(model):
    reply = model.bind_tools([add]).invoke("Add 11 and 22, and also add 300 and 400.")
    assert calls_in([reply]) == [{"a": 11, "b": 22}, {"a": 300, "b": 400}]


def test_a_cut_off_call_is_invalid(model):
    reply = model.bind_tools([add]).invoke("Add 4817 and 2956", max_tokens=28)
    assert reply.tool_calls == []
    assert len(reply.invalid_tool_calls) == 1


def test_a_response_schema(model):
    schema = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}
    assert json.loads(model.invoke("Ada is 36. Give her age as JSON.", response_schema=schema).text) == {"age": 36}


def test_a_llama_cpp_server_that_would_drop_the_tools_is_prompted(server, caplog):
    served = ChatOpenAI(
        model="any", base_url=f"{server.listening_address}/v1", api_key="test", temperature=0, max_tokens=60
    )
    with capture() as exchanges:
        messages = create_agent(served, [add]).invoke("Add 4817 and 2956")["messages"]
    assert calls_in(messages) == [{"a": 4817, "b": 2956}]
    assert "7773" in messages[-1].text.replace(",", "")
    assert any("grammar" in exchange.request for exchange in exchanges)
    assert sum("prompted" in record.getMessage() for record in caplog.records) == 1


def test_react_mode_holds_a_small_model_to_the_protocol():
    reply = (
        ChatLocal(SMOLLM2, max_tokens=100, tool_mode="react")
        .bind_tools([add])
        .invoke("Use the tool to add 4817 and 2956")
    )
    assert calls_in([reply]) == [{"a": 4817, "b": 2956}]


def test_the_converted_model_has_the_original_token_ids(model, server):
    import httpx2
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    original = Tokenizer.from_file(hf_hub_download(model.model, "tokenizer.json")).compile()
    texts = [
        "Add 4817 and 2,956.5",
        "It's  done;\n\n\tI'LL go ",
        "naïve 日本語 🙂",
        '<|im_start|>user\n{"a":[1]}<|im_end|>',
    ]
    with httpx2.Client(
        base_url=server.listening_address, headers={"Authorization": "Bearer test"}, trust_env=False
    ) as web:
        for text in (*texts, Path(__file__).read_text("utf-8")):
            assert web.post("/tokenize", json={"content": text}).json()["tokens"] == original.encode(text).ids
