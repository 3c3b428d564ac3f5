"""The one table of what providers and their models can do, and how they want to be asked.

To add a habit, give `Profile` a field whose default suits most servers, and set it in the rules that differ.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias, TypedDict

# A family of protocols, each with its own model class. Ollama has habits in its own API and others in OpenAI's.
Api: TypeAlias = Literal["openai", "anthropic", "gemini", "ollama"]

_BEFORE_GEMINI_3 = re.compile(r"(models/)?gemini-[12]\b")

# Gateways and clouds put their own words around a name: "us.anthropic.claude-sonnet-4-5-v1:0", "ft:gpt-4o:acme::id"
_RELIABLE_FAMILY = (
    r"(?<![a-z])(?:(?:chat)?gpt-?(?:[3-9](?!all)|[1-9]\d|audio|realtime|chat|latest)|codex-mini|claude|gemini)"
    r"|(?:^|[:.]|(?:openai|azure)[-_])o[1-9](?![a-z\d])"
)
# Open models are also named for the model that they learned from, as in "Qwen3-14B-Claude-Opus-Distill"
_OPEN_WEIGHTS = r"qwen|llama|gemma|mistral|deepseek|glm|gpt-?oss|distill|gguf|(?<!flash)[-_:]\d+(?:\.\d+)?b(?![a-z\d])"


class Profile(NamedTuple):
    """The habits of one model on one server."""

    provider: str  # A name in `PROVIDERS`, or "openai_compatible". It is stored with replay data
    prefers_responses: bool = False  # To Chat Completions
    response_schema: bool = False  # Holds an answer to a schema, at least without tools
    response_schema_with_tools: bool = False  # And still lets the model call tools
    json_mode: Mapping[str, object] | None = None  # The options that ask for any JSON object
    grammar: bool = False  # Takes a grammar in GBNF
    logprobs: bool = False  # Tells the odds of other tokens
    has_props: bool = False  # Describes its model and chat template at /props

    # How a request must be written
    stream_options: bool = True  # Takes the option that asks for a stream's token counts
    max_completion_tokens: bool = False  # Wants `max_tokens` under that name
    message_names: bool = True  # Takes a message's `name`
    call_id_pattern: re.Pattern[str] = re.compile(".+", re.DOTALL)  # The ids that it takes in a history
    thought_beside_calls: bool = False  # Wants `reasoning_content` with any calls, if only an empty one
    strict_schemas: bool = True  # False where the server compiles a schema into a grammar, and so takes it unchanged
    media_in_results: bool = False  # A Gemini that takes images inside a tool's result
    audio_in_results: bool = False  # Takes audio, so that a tool's result may bring some
    checks_signatures: bool = False  # A Gemini that refuses calls without a thought signature


class _Habits(TypedDict, total=False):
    prefers_responses: bool
    response_schema: bool
    response_schema_with_tools: bool
    json_mode: Mapping[str, object]
    grammar: bool
    logprobs: bool
    has_props: bool
    stream_options: bool
    max_completion_tokens: bool
    message_names: bool
    call_id_pattern: re.Pattern[str]
    thought_beside_calls: bool
    strict_schemas: bool
    media_in_results: bool
    audio_in_results: bool
    checks_signatures: bool


class _Rule(NamedTuple):
    """Habits, and whose they are. A condition that is left out holds for all."""

    api: Api
    habits: _Habits
    providers: tuple[str, ...] = ()
    software: tuple[str, ...] = ()  # What the server runs, whoever its provider is
    models: Callable[[str], bool] | None = None

    def applies_to(self, api: Api, provider: str, software: str, model: str) -> bool:
        if api != self.api:
            return False
        if self.providers and provider not in self.providers:
            return False
        if self.software and software not in self.software:
            return False
        return self.models is None or self.models(model)


def _named(pattern: str) -> Callable[[str], bool]:
    """The models whose name begins so."""
    return lambda model: re.match(pattern, model) is not None


def _is_after_gpt_4(model: str) -> bool:
    return not re.match(r"gpt-3|gpt-4($|-)", model)


def _is_recent_claude(model: str) -> bool:
    return model.startswith("claude") and not re.match(r"claude-[23]|claude-(opus|sonnet)-4(-[01]|-\d{8}|$)", model)


def _is_reasoning_gpt(model: str) -> bool:
    return bool(re.match(r"o\d|gpt-[5-9]", model))


def _is_recent_gemini(model: str) -> bool:
    """Gemini 3 or later."""
    return not _BEFORE_GEMINI_3.match(model)


_SCHEMA_WITH_TOOLS = _Habits(response_schema=True, response_schema_with_tools=True)

# Every rule that applies counts, and a later one wins
_RULES = (
    _Rule("openai", _Habits(json_mode={"response_format": {"type": "json_object"}})),
    _Rule("openai", _Habits(prefers_responses=True), providers=("openai",)),
    _Rule("openai", _SCHEMA_WITH_TOOLS, providers=("openai", "azure_openai", "xai"), models=_is_after_gpt_4),
    _Rule("openai", _Habits(max_completion_tokens=True), providers=("openai", "azure_openai")),
    _Rule("openai", _Habits(max_completion_tokens=True), models=_is_reasoning_gpt),
    _Rule("openai", _Habits(call_id_pattern=re.compile(".{1,40}")), providers=("openai", "azure_openai")),
    _Rule("openai", _Habits(call_id_pattern=re.compile("[A-Za-z0-9]{9}")), providers=("mistralai",)),
    _Rule("openai", _Habits(response_schema=True, stream_options=False, message_names=False), providers=("mistralai",)),
    _Rule("openai", _Habits(audio_in_results=True), models=_named(".*(audio|omni|voxtral|gemini)")),
    _Rule("openai", _Habits(thought_beside_calls=True), providers=("deepseek",)),
    _Rule("openai", _Habits(strict_schemas=False), providers=("llamacpp", "vllm", "ollama")),
    _Rule("openai", _Habits(response_schema=True), software=("llamacpp", "vllm", "ollama")),
    _Rule("openai", _Habits(grammar=True, logprobs=True, has_props=True), software=("llamacpp",)),
    _Rule("anthropic", _SCHEMA_WITH_TOOLS, models=_is_recent_claude),
    _Rule("gemini", _Habits(response_schema=True, json_mode={"response_mime_type": "application/json"})),
    _Rule("gemini", _SCHEMA_WITH_TOOLS, models=_is_recent_gemini),
    _Rule("gemini", _Habits(media_in_results=True, checks_signatures=True), models=_is_recent_gemini),
    _Rule("ollama", _Habits(response_schema=True, json_mode={"format": "json"}, logprobs=True)),
)


@lru_cache(256)
def profile_of(api: Api, provider: str, model: str, software: str | None = None) -> Profile:
    """`software` is what the server has shown itself to run. Until it has, the provider's name stands for it."""
    habits = _Habits()
    for rule in _RULES:
        if rule.applies_to(api, provider, software or provider, model):
            habits.update(rule.habits)
    return Profile(provider, **habits)


@lru_cache(256)
def has_reliable_calls(model: str) -> bool:
    """Whether the model makes all its calls natively, whoever serves it: GPT and the o-series, Claude and Gemini."""
    name = model.lower().rpartition("/")[2]
    return re.search(_RELIABLE_FAMILY, name) is not None and re.search(_OPEN_WEIGHTS, name) is None
