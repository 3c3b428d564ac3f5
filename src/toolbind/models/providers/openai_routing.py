"""Which of OpenAI's two APIs a request goes to, where the user has not said."""

from __future__ import annotations

from toolbind.models.backend import Options
from toolbind.models.profiles import Profile
from toolbind.models.tuning import has_effect, has_no_reasoning

CHAT_ONLY = frozenset(("stop", "seed", "n", "frequency_penalty", "presence_penalty", "logit_bias", "modalities"))
RESPONSES_ONLY = frozenset(("reasoning", "include", "truncation", "context_management", "previous_response_id"))


def goes_to_responses(profile: Profile, options: Options, has_tools: bool) -> bool:
    """What the model needs comes first, then what only one of the APIs has, then the server's preference."""
    if profile.needs_responses == "always" or options.get("use_previous_response_id"):
        return True
    if profile.needs_responses == "for_tools" and has_tools and not has_no_reasoning(options):
        return True
    if profile.has_responses and (has_hosted_tools(options) or not RESPONSES_ONLY.isdisjoint(options)):
        return True
    return profile.prefers_responses and not any(has_effect(name, options[name]) for name in CHAT_ONLY & options.keys())


def has_hosted_tools(options: Options) -> bool:
    """Chat Completions has only functions, and custom tools in a shape of its own."""
    return any("function" not in tool and "custom" not in tool for tool in options.get("tools", ()))
