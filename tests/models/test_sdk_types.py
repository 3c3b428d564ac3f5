"""Our requests against the request types of the official SDKs."""

import pytest
from pydantic import BaseModel, Field
from support.providers import PIXEL, ask, model_for, turn
from support.sdk_types import faults
from support.server import Server

from toolbind import HumanMessage, SystemMessage, ToolMessage, tool

IMAGE = {"type": "image", "base64": PIXEL, "mime_type": "image/png"}
PDF = {"type": "file", "base64": "JVBERg==", "mime_type": "application/pdf"}
SETTINGS = {
    "chat": {"temperature": 0.5, "stop": "END", "seed": 1, "reasoning_effort": "low", "top_logprobs": 2},
    "responses": {"temperature": 0.5, "reasoning_effort": "low", "verbosity": "low", "reasoning": {"summary": "auto"}},
    "anthropic": {
        "stop": "END",
        "thinking": {"type": "adaptive"},
        "effort": "low",
        "cache_control": {"type": "ephemeral"},
    },
    "gemini": {"temperature": 0.5, "stop": "END", "thinking_level": "low", "include_thoughts": True, "top_k": 4},
}


class Place(BaseModel):
    """Somewhere."""

    city: str = Field(min_length=1)
    zip: int | None = None


@tool
def weather(place: Place, days: int = 1) -> str:
    """The forecast."""
    return "rain"


def bodies(protocol):
    """Requests that between them use everything that the encoder can write."""
    thought = "" if protocol == "chat" else "Pondering"  # OpenAI itself sends none there
    with Server(always=turn(protocol, '{"city": "Oslo"}')) as server:
        model = model_for(protocol, server, max_tokens=99, **SETTINGS[protocol])
        for stream, choice in zip((False, True, False, True), ("auto", "any", "none", "weather"), strict=True):
            bound = model.bind_tools([weather], tool_choice=choice, parallel_tool_calls=False, strict=stream)
            history = [SystemMessage("Be brief"), HumanMessage(["Where?", IMAGE, PDF], name="Ada L")]
            server.add(turn(protocol, "Hm.", *[("weather", {"place": {"city": "Oslo"}})] * 2, thought=thought))
            history.append(reply := ask(bound, history, stream))
            history.append(ToolMessage(["Map", IMAGE], tool_call_id=reply.tool_calls[0]["id"]))
            history.append(ToolMessage("No", tool_call_id=reply.tool_calls[1]["id"], status="error"))
            ask(bound, [*history, ("ai", "Rain."), "Thanks"], stream)
        model.with_structured_output(Place, method="json_schema").invoke("Where?")
        return [request.json for request in server.requests]


@pytest.mark.parametrize("protocol", ["chat", "responses", "anthropic"])
def test_typed_dict_sdks(protocol):
    if protocol == "chat":
        from openai.types.chat import CompletionCreateParams as Params
    elif protocol == "responses":
        from openai.types.responses import ResponseCreateParams as Params
    else:
        from anthropic.types import MessageCreateParams as Params

    requests = bodies(protocol)
    assert [faults(body, Params) for body in requests] == [[]] * 9
    assert faults({**requests[0], "tools": [{"nmae": "x"}]}, Params), "the check itself must notice a fault"


def test_gemini_sdk():
    from google.genai import types as sdk
    from pydantic import ConfigDict

    class Body(BaseModel):
        model_config = ConfigDict(extra="forbid")
        contents: list[sdk.Content]
        systemInstruction: sdk.Content | None = None
        tools: list[sdk.Tool] = []
        toolConfig: sdk.ToolConfig | None = None
        generationConfig: sdk.GenerationConfig

    assert [Body(**body).generationConfig.max_output_tokens for body in bodies("gemini")] == [99] * 9
