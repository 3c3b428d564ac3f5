"""A reply keeps its signatures under a label of the protocol and the server. Under another, none is sent back."""

import pytest
from support.providers import model_for, turn
from support.server import Server, text

from toolbind import tool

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
