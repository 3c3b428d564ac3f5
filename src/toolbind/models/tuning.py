"""The options that a request can do without. No other option is ever left out, whatever a server says of it.

They only tune a reply. An option that limits what can run, what a reply can cost or what is stored does not belong
here: the tools, `max_tokens`, a thinking budget, `store`.
"""

from __future__ import annotations

from collections.abc import Mapping

from toolbind.models.backend import Options
from toolbind.models.profiles import SAMPLING, Profile
from toolbind.tools.convert import ToolSchemas

# Each with a pattern for its names in the servers' refusals. Where a refusal names several, the first goes first
TUNING_OPTIONS = {
    "top_k": "top.?k",
    "min_p": "min.?p",
    "top_p": "top.?p",
    "frequency_penalty": "frequency.?penalty|(?<![a-z_])penalty",
    "presence_penalty": "presence.?penalty|(?<![a-z_])penalty",
    "repeat_penalty": "repeat.?penalty",
    "repetition_penalty": "repetition.?penalty",
    "logit_bias": "logit.?bias",
    "top_logprobs": "(top.?)?logprobs",
    "logprobs": "logprobs",
    "seed": "(random.?)?seed",
    "temperature": "temperature|greedy sampling",
    "verbosity": "verbosity",
    "stop": "stop(.?sequences)?",
    "parallel_tool_calls": "parallel.?tool.?calls",
    "tool_choice": "tool.?choice|forced tool",
    "include_thoughts": "include.?thoughts",
    "thinking_level": "thinking.?level",
    "effort": "effort",
    "reasoning_effort": "reasoning.?effort",
    "reasoning": r"reasoning(\.effort)?(?![._]\w| model)|think(ing)?",
}
# A model that refuses only the value does think, and with its default it could think for longer than was asked
EFFORT_OPTIONS = frozenset(("thinking_level", "effort", "reasoning_effort", "reasoning"))

_DEFAULTS = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0, "logprobs": False}
_NO_TOOLS = ToolSchemas()


def refused_by(profile: Profile, options: Options) -> frozenset[str]:
    """The options that the model is known to refuse in a request with these."""
    if profile.samples_without_reasoning and has_no_reasoning(options):
        return profile.refused_options - SAMPLING
    return profile.refused_options


def has_no_reasoning(options: Options) -> bool:
    """Whether the request turns a GPT's reasoning off."""
    settings = {**options, **options.get("extra_body", {})}
    reasoning = settings.get("reasoning")
    if isinstance(reasoning, Mapping) and "effort" in reasoning:
        return bool(reasoning["effort"] == "none")
    return settings.get("reasoning_effort") == "none"


def can_do_without(name: str, options: Options) -> bool:
    """Whether the request has this option, and with a value that limits nothing."""
    if name not in options or name not in TUNING_OPTIONS:
        return False
    value = options[name]
    if name == "parallel_tool_calls":
        return value is True
    if name == "tool_choice":
        return value in ("auto", "required") or value in options.get("tools", _NO_TOOLS).by_name
    if name == "reasoning" and isinstance(value, dict):
        return "max_tokens" not in value  # OpenRouter's thinking budget
    return True


def has_effect(name: str, value: object) -> bool:
    """False for a value that asks for what a server does anyway."""
    if name in _DEFAULTS:
        return value != _DEFAULTS[name]
    return value not in ([], {})


def without(name: str, options: Options) -> Options:
    """To name a tool is also to rule out the others, so those go with the choice."""
    rest = {key: value for key, value in options.items() if key != name}
    if name == "tool_choice" and options[name] not in ("auto", "required"):
        chosen = options["tools"].by_name[options[name]]
        rest["tools"] = ToolSchemas(tool for tool in options["tools"] if tool.get("function") is chosen)
    return rest
