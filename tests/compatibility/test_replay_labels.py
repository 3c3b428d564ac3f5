"""A reply keeps its signatures under a label of the protocol and the server. Under another, none is sent back."""

import httpx2
import pytest
from support.providers import model_for, turn
from support.server import Server, text

from toolbind import init_chat_model, tool

LABELS = {
    "responses": "responses openai_compatible",
    "anthropic": "anthropic anthropic",
    "gemini": "gemini google_genai",
}


@tool
def look(city: str):
    """Look up the weather."""


def label_of(protocol, reply):
    with Server(reply) as server:
        message = model_for(protocol, server).bind_tools([look]).invoke("Weather?")
    return message.additional_kwargs["replay"]["source"].rpartition(" 127.0.0.1")[0]


@pytest.mark.parametrize("protocol", LABELS)
def test_a_signed_thought_is_labelled_as_in_the_first_release(protocol):
    assert label_of(protocol, turn(protocol, "", ("look", {"city": "Oslo"}), thought="Hm")) == LABELS[protocol]


def test_reasoning_details_of_chat_completions_are_labelled_as_in_the_first_release():
    reply = text("Rain", reasoning_details=[{"type": "reasoning.encrypted", "data": "SIGNED"}])
    assert label_of("chat", reply) == "chat openai_compatible"


@pytest.mark.parametrize(
    ("name", "base_url", "label"),
    [
        ("openai", None, "chat openai api.openai.com"),
        ("openai", "https://eu.api.openai.com/v1", "chat openai eu.api.openai.com"),
        ("openai", "https://api.groq.com/openai/v1", "chat groq api.groq.com"),
        ("openai", "https://ollama.com/v1", "chat ollama ollama.com"),
        ("openai", "http://127.0.0.1:8000/v1", "chat openai_compatible 127.0.0.1"),
        ("azure", "https://mine.openai.azure.com", "chat azure_openai mine.openai.azure.com"),
        ("groq", "https://api.openai.com/v1", "chat groq api.openai.com"),
        ("mistral", None, "chat mistralai api.mistral.ai"),
        ("deepseek", None, "chat deepseek api.deepseek.com"),
        ("openrouter", None, "chat openrouter openrouter.ai"),
        ("xai", None, "chat xai api.x.ai"),
        ("cerebras", None, "chat cerebras api.cerebras.ai"),
        ("hf", None, "chat huggingface router.huggingface.co"),
        ("vllm", None, "chat vllm 127.0.0.1"),
        ("llama.cpp", None, "chat llamacpp 127.0.0.1"),
    ],
)
def test_each_preset_is_labelled_as_in_the_first_release(name, base_url, label):
    message = {"content": "Rain", "reasoning_details": [{"type": "reasoning.encrypted", "data": "SIGNED"}]}
    no_network = httpx2.MockTransport(lambda request: httpx2.Response(200, json={"choices": [{"message": message}]}))
    with httpx2.Client(transport=no_network, trust_env=False) as client:
        fields = {"base_url": base_url, "api_key": "test", "use_responses_api": False, "http_client": client}
        reply = init_chat_model(f"{name}:m", **fields).invoke("Weather?")
    assert reply.additional_kwargs["replay"]["source"] == label
