"""The one table of what providers and their models can do, and how they want to be asked.

To add a habit, give `Profile` a field whose default suits most servers, and set it in the rules that differ.
No list of names stays true for long, so the table holds only what is certain. providers/lessons.py learns the rest.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias, TypedDict

# A family of protocols, each with its own model class. Ollama has habits in its own API and others in OpenAI's.
Api: TypeAlias = Literal["openai", "anthropic", "gemini", "ollama"]
Need: TypeAlias = Literal["never", "for_tools", "always"]

OPENAI = ("openai", "azure_openai")  # The providers that serve OpenAI's own models
SAMPLING = frozenset(("temperature", "top_p"))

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
    max_input_tokens: int | None = None
    max_output_tokens: int | None = None
    refused_options: frozenset[str] = frozenset()  # Some of those in tuning.py
    samples_without_reasoning: bool = False  # Takes `SAMPLING` after all, if its reasoning effort is "none"
    thinks_by_default: bool = False  # A Claude whose thinking is adaptive unless it is turned off
    has_responses: bool = False  # The server has OpenAI's Responses API
    prefers_responses: bool = False  # To Chat Completions
    needs_responses: Need = "never"
    response_schema: bool = False  # Holds an answer to a schema, at least without tools
    response_schema_with_tools: bool = False  # And still lets the model call tools
    json_mode: Mapping[str, object] | None = None  # The options that ask for any JSON object
    grammar: bool = False  # Takes a grammar in GBNF
    logprobs: bool = False  # Tells the odds of other tokens
    tool_search: Mapping[str, str] | None = None  # The provider's own tool that searches the deferred ones
    has_props: bool = False  # Describes its model and chat template at /props

    # How a request must be written
    stream_options: bool = True  # Takes the option that asks for a stream's token counts
    max_completion_tokens: bool = False  # Wants `max_tokens` under that name
    seed_name: str = "seed"
    encrypted_reasoning: bool = True  # Can be asked for it on the Responses API
    user_after_results: bool = True  # Takes a user's message right after a tool's result
    blank_replies: bool = True  # Takes an assistant's message with neither text nor calls
    message_names: bool = True  # Takes a message's `name`
    call_id_pattern: re.Pattern[str] = re.compile(".+", re.DOTALL)  # The ids that it takes in a history
    thought_beside_calls: bool = False  # Wants `reasoning_content` with any calls, if only an empty one
    strict_schemas: bool = True  # False where the server compiles a schema into a grammar, and so takes it unchanged
    media_in_results: bool = False  # A Gemini that takes images inside a tool's result
    audio_in_results: bool = False  # Takes audio, so that a tool's result may bring some
    checks_signatures: bool = False  # A Gemini that refuses calls without a thought signature
    must_announce_mixed_tools: bool = False  # A Gemini that wants a flag when its own tools stand beside functions


class Habits(TypedDict, total=False):
    """Some of a profile's fields."""

    max_input_tokens: int
    max_output_tokens: int
    refused_options: frozenset[str]
    samples_without_reasoning: bool
    thinks_by_default: bool
    has_responses: bool
    prefers_responses: bool
    needs_responses: Need
    response_schema: bool
    response_schema_with_tools: bool
    json_mode: Mapping[str, object]
    grammar: bool
    logprobs: bool
    tool_search: Mapping[str, str]
    has_props: bool
    stream_options: bool
    max_completion_tokens: bool
    seed_name: str
    encrypted_reasoning: bool
    user_after_results: bool
    blank_replies: bool
    message_names: bool
    call_id_pattern: re.Pattern[str]
    thought_beside_calls: bool
    strict_schemas: bool
    media_in_results: bool
    audio_in_results: bool
    checks_signatures: bool
    must_announce_mixed_tools: bool


class _Rule(NamedTuple):
    """Habits, and whose they are. A condition that is left out holds for all."""

    api: Api
    habits: Habits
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


def _limits(api: Api, names: str, input_tokens: int, output_tokens: int) -> _Rule:
    return _Rule(api, Habits(max_input_tokens=input_tokens, max_output_tokens=output_tokens), models=_named(names))


_SCHEMA_WITH_TOOLS = Habits(response_schema=True, response_schema_with_tools=True)
_CLAUDES_SEARCH = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
_SINCE_GPT_5_4 = r"gpt-(5\.[4-9]|6)(?!.*(chat|nano))"
_SINCE_GPT_5_5 = r"gpt-(5\.[5-9]|6)(?!.*chat)"  # The first to reason unless they are told not to
_CLAUDE_5 = r"claude-[a-z]+-5(?!\d)"

# Every rule that applies counts, and a later one wins
_RULES = (
    # Which of OpenAI's APIs
    _Rule("openai", Habits(has_responses=True), providers=(*OPENAI, "xai")),
    _Rule("openai", Habits(prefers_responses=True), providers=("openai",)),
    _Rule("openai", Habits(needs_responses="for_tools"), providers=OPENAI, models=_named(r"gpt-(5\.[6-9]|[6-9])")),
    _Rule("openai", Habits(needs_responses="always"), providers=OPENAI, models=_named(r"(gpt-|o\d).*-(pro|codex)\b")),
    # Refused options
    _Rule("openai", Habits(refused_options=SAMPLING, samples_without_reasoning=True), models=_named(_SINCE_GPT_5_5)),
    _Rule("openai", Habits(refused_options=SAMPLING | {"stop"}), models=_named(r"gpt-6(\.3-astra|-luna)")),
    _Rule("anthropic", Habits(refused_options=SAMPLING | {"top_k"}), models=_named(f"{_CLAUDE_5}|claude-opus-4-[78]")),
    # Structured output
    _Rule("openai", Habits(json_mode={"response_format": {"type": "json_object"}})),
    _Rule("openai", _SCHEMA_WITH_TOOLS, providers=(*OPENAI, "xai"), models=_is_after_gpt_4),
    _Rule("openai", Habits(response_schema=True), providers=("mistralai",)),
    _Rule("openai", Habits(response_schema=True), software=("llamacpp", "vllm", "ollama")),
    _Rule("openai", Habits(strict_schemas=False), providers=("llamacpp", "vllm", "ollama")),
    _Rule("anthropic", _SCHEMA_WITH_TOOLS, models=_is_recent_claude),
    _Rule("gemini", Habits(response_schema=True, json_mode={"response_mime_type": "application/json"})),
    _Rule("gemini", _SCHEMA_WITH_TOOLS, models=_is_recent_gemini),
    _Rule("ollama", Habits(response_schema=True, json_mode={"format": "json"}, logprobs=True)),
    # Tool search
    _Rule("openai", Habits(tool_search={"type": "tool_search"}), models=_named(_SINCE_GPT_5_4)),
    _Rule("anthropic", Habits(tool_search=_CLAUDES_SEARCH), models=_is_recent_claude),
    # How a request is written
    _Rule("openai", Habits(max_completion_tokens=True, call_id_pattern=re.compile(".{1,40}")), providers=OPENAI),
    _Rule("openai", Habits(max_completion_tokens=True), models=_is_reasoning_gpt),
    _Rule("openai", Habits(encrypted_reasoning=False), models=_named("(ft:)?(gpt-[34]|chatgpt)")),
    _Rule("openai", Habits(audio_in_results=True), models=_named(".*(audio|omni|voxtral|gemini)")),
    _Rule("openai", Habits(call_id_pattern=re.compile("[A-Za-z0-9]{9}")), providers=("mistralai",)),
    _Rule("openai", Habits(seed_name="random_seed", stream_options=False), providers=("mistralai",)),
    _Rule("openai", Habits(message_names=False, blank_replies=False), providers=("mistralai",)),
    _Rule("openai", Habits(thought_beside_calls=True), providers=("deepseek",)),
    _Rule("openai", Habits(grammar=True, logprobs=True, has_props=True), software=("llamacpp",)),
    _Rule("anthropic", Habits(thinks_by_default=True), models=_named(_CLAUDE_5)),
    _Rule("gemini", Habits(media_in_results=True, checks_signatures=True), models=_is_recent_gemini),
    _Rule("gemini", Habits(must_announce_mixed_tools=True), models=_is_recent_gemini),
    # Limits. From GPT-5, the input may take what the longest output leaves of the context
    _limits("openai", r"gpt-4o(-mini)?(-2024-(07|08|11)-\d\d)?$", 128_000, 16_384),
    _limits("openai", r"gpt-4\.1", 1_047_576, 32_768),
    _limits("openai", r"gpt-5(\.[1-4])?(?![.\d]|.*chat)", 272_000, 128_000),
    _limits("openai", r"gpt-(5\.[4-6]|6(\.[1-3])?)(?![.\d]|.*(chat|mini|nano))", 922_000, 128_000),
    _limits("anthropic", r"claude-3-(?!7)", 200_000, 4096),  # Some versions of 3.5 write more
    _limits("anthropic", r"claude-[a-z]+-4-5\b", 200_000, 64_000),
    _limits("anthropic", rf"{_CLAUDE_5}|claude-[a-z]+-4-[678]\b", 1_000_000, 128_000),
    _limits("gemini", r"(models/)?gemini-(2\.5|3(\.\d)?)-(flash|pro)(?!.*(image|tts|live|audio))", 1_048_576, 65_536),
)


@lru_cache(256)
def profile_of(api: Api, provider: str, model: str, software: str | None = None) -> Profile:
    """`software` is what the server has shown itself to run. Until it has, the provider's name stands for it."""
    habits = Habits()
    for rule in _RULES:
        if rule.applies_to(api, provider, software or provider, model):
            habits.update(rule.habits)
    return Profile(provider, **habits)


def with_habits(profile: Profile, habits: Habits) -> Profile:
    if not habits:
        return profile
    return profile._replace(**habits)


@lru_cache(256)
def has_reliable_calls(model: str) -> bool:
    """Whether the model makes all its calls natively, whoever serves it: GPT and the o-series, Claude and Gemini."""
    name = model.lower().rpartition("/")[2]
    return re.search(_RELIABLE_FAMILY, name) is not None and re.search(_OPEN_WEIGHTS, name) is None
