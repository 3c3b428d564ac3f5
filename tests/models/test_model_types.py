"""What `mypy --strict` makes of a user's program. An ignore that is not needed is an error, so each marks a mistake."""

import subprocess
import sys

import pytest

import toolbind

PROGRAM = """
from collections.abc import AsyncGenerator, Iterator
from typing import Any, assert_type

import httpx2
from pydantic import BaseModel, SecretStr

from toolbind import (
    AIMessage, AIMessageChunk, AzureChatOpenAI, BaseChatModel, ChatAnthropic, ChatGoogleGenerativeAI, ChatLocal,
    ChatOllama, ChatOpenAI, ChatResult, BaseMessage, HumanMessage, ScriptedModel, init_chat_model,
)


class City(BaseModel):
    name: str


class Mine(ChatOpenAI):
    team: str = ""

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return super()._generate(messages, stop, run_manager, **kwargs)


model = ChatOpenAI("gpt-5", temperature=0)
ChatOpenAI(model="gpt-5", api_key=SecretStr("k"), timeout=httpx2.Timeout(5), http_client=httpx2.Client())
ChatOpenAI(model_name="gpt-5", openai_api_key="k", max_completion_tokens=5, request_timeout=(1, 2))
AzureChatOpenAI(azure_endpoint="https://x", deployment_name="d", azure_ad_token_provider=lambda: "t")
ChatAnthropic("claude", anthropic_api_key="k", max_tokens_to_sample=5, thinking={"type": "adaptive"})
ChatGoogleGenerativeAI("gemini", google_api_key="k", max_output_tokens=5)
ChatOllama("qwen3", num_predict=5)
ChatLocal("some/model", n_ctx=512)
ScriptedModel(["Hi", {"name": "add"}, AIMessage("Hi")])
Mine("gpt-5", team="a", openai_api_key="k")

assert_type(model.model_name, str)
assert_type(init_chat_model("openai:gpt-5", temperature=0), BaseChatModel)
assert_type(model.invoke([HumanMessage("Hi"), ("ai", "Hi")]), AIMessage)
assert_type(model.bind_tools([City]).invoke("Hi"), AIMessage)
assert_type(model.stream("Hi"), Iterator[AIMessageChunk])
assert_type(model.astream("Hi"), AsyncGenerator[AIMessageChunk, None])
assert_type(model.with_structured_output(City, method="json_schema").invoke("Hi"), City)
assert_type(model.with_structured_output({"type": "object"}).invoke("Hi"), dict[str, Any])
assert_type(model.with_structured_output(City, include_raw=True).invoke("Hi")["parsed"], City | None)
assert_type(model.with_structured_output({"type": "object"}, include_raw=True).invoke("Hi")["raw"], AIMessage)

ChatOpenAI("gpt-5", temprature=0)  # type: ignore[call-arg]
ChatOpenAI("gpt-5", temperature="hot")  # type: ignore[arg-type]
ChatOpenAI("gpt-5", tool_mode="nativ")  # type: ignore[arg-type]
model.invoke(42)  # type: ignore[arg-type]
"""
ALIASED = ["ChatOpenAI", "AzureChatOpenAI", "ChatAnthropic", "ChatGoogleGenerativeAI", "ChatOllama"]


def use_of_every_alias():
    lines = ["anything: Any"]
    for name in ALIASED:
        lines += [f"{name}({alias}=anything)" for alias in getattr(toolbind, name).__aliases__]
    return "\n".join(lines)


@pytest.mark.slow
def test_a_users_program_is_typed(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM + use_of_every_alias())
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
