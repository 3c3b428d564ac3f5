"""Reads a server's refusal for a lesson. lessons.py says what becomes of that."""

from __future__ import annotations

import re
from collections.abc import Mapping

from toolbind.errors import ModelError, ModelNotFoundError
from toolbind.models.backend import Options
from toolbind.models.profiles import Habits
from toolbind.models.providers.failures import Failure
from toolbind.models.providers.lessons import Learner, Lesson, Omission, left_out, value_of
from toolbind.models.providers.openai_routing import RESPONSES_ONLY, has_hosted_tools
from toolbind.models.tuning import EFFORT_OPTIONS, TUNING_OPTIONS, can_do_without

_NOT_TAKEN = (
    r"unsupported|(not|n't) (currently |be )?(support|enabled|allowed|permitted|available|compatible|accept)"
    r"|(unknown|unrecognized|unexpected|extra) (request |keyword )?(param|argument|field|name|key|input)|deprecated"
    r"|incompatible|(cannot|can't|may not|must not) (both )?be (specified|set|used|enabled)|mutually exclusive"
    r"|may only be|only \S+ is allowed|(be|or) unset|must be 1 when|no endpoints found that support"
)
_OUT_OF_RANGE = r"\brange\b|\bbetween\b|(below|above) (the )?(minimum|maximum)"  # The caller's mistake
_OF_THE_VALUE = (
    r"unsupported.value|supported (values|levels)|not support [-\d]|only the default|may only be|only \S+ is"
)
_WHAT_IS_TAKEN = r"(?i)expected one of|\b(supported|allowed|valid) (param|field|argument)\w*( are|:)"  # A list follows
_OF_THE_CONTENT = r"(tools|messages|input|response_format|text\.format)\b"  # As a `param`

_NAMES_RESPONSES = (
    r"(use|using|only (supported|available) (in|on|with|via|through)) (the )?\W?(/?(v1)?/responses|responses api)"
    r"|chatCompletion operation does not work|requested operation is unsupported"
    r"|not (supported in|accessible via) the /?(v1/)?chat/completions endpoint"
)
_NAMES_CHAT = (
    r"(use|only (supported|available) (in|on|with|via|through)) (the )?\W?/?(v1/)?chat.completions"
    r"|model\b.{0,80} not supported (with|by|in) (the )?responses api|responses operation does not work"
)

# Other ways to write the same request: the protocol, the refusal's words, and the lesson
_REWRITES = (
    (
        "chat",
        "stream_options",
        Lesson(
            "stream_options",
            "does not take stream_options, so its streams may lack token counts.",
            Habits(stream_options=False),
            drops_option=True,
        ),
    ),
    (
        "responses",
        "encrypted.content is not supported",
        Lesson(
            "include",
            "has no encrypted reasoning, so include no longer asks for it.",
            Habits(encrypted_reasoning=False),
            drops_option=True,
        ),
    ),
    (
        "chat",
        r"use \W?max_completion_tokens",
        Lesson("max_tokens", "gets max_tokens as max_completion_tokens.", Habits(max_completion_tokens=True)),
    ),
    (
        "chat",
        "role 'user' after role 'tool'",
        Lesson(
            "roles",
            "takes no user message right after a tool's result, so a short assistant message goes between them.",
            Habits(user_after_results=False),
        ),
    ),
    (
        "chat",
        "assistant message must have either content or tool_calls",
        Lesson(
            "empty replies", "takes no empty assistant message, so those are left out.", Habits(blank_replies=False)
        ),
    ),
)
_TO_CHAT = Lesson(
    "chat",
    "is not served by the Responses API here, so it is asked through Chat Completions.",
    Habits(prefers_responses=False, has_responses=False, needs_responses="never"),
    undoes="responses",
)


def lesson_in(refusal: Failure, learner: Learner, may_change_api: bool) -> Lesson | None:
    """What to try after the learner's latest attempt was refused."""
    lesson = _other_api(refusal, learner) if may_change_api else None
    # A model that needs another API names an option too, but to drop that would change the reply
    if lesson is None and _is_about_the_request(refusal) and not names_responses(refusal.reason):
        lesson = _rewrite(refusal, learner) or _omission(refusal, learner)
    if lesson is None:
        return None
    return lesson._replace(warning=f"{lesson.warning} The server said: {refusal.reason}")


def names_responses(reason: str) -> bool:
    """Whether a refusal says to use OpenAI's Responses API."""
    return _mentions(_NAMES_RESPONSES, reason)


def _is_about_the_request(refusal: Failure) -> bool:
    if refusal.status == 404:  # OpenRouter's, if none of its providers takes an option
        return _mentions("no endpoints found that support", refusal.reason)
    return refusal.status in (400, 422) and refusal.kind is ModelError


def _other_api(refusal: Failure, learner: Learner) -> Lesson | None:
    # OpenAI says with a 404 that a model is only in the other API
    if refusal.status not in (400, 404, 405, 422) or "chat" in learner.tried:
        return None
    if learner.protocol == "responses":
        return _to_chat(refusal)
    if "responses" in learner.tried:
        return None
    return _to_responses(refusal, learner.sent)


def _to_chat(refusal: Failure) -> Lesson | None:
    is_missing = refusal.status in (404, 405) and refusal.kind is not ModelNotFoundError
    lacks_the_api = is_missing and not _mentions("with id|previous.response", refusal.reason)
    if lacks_the_api or _mentions(_NAMES_CHAT, refusal.reason):
        return _TO_CHAT
    return None


def _to_responses(refusal: Failure, sent: Options) -> Lesson | None:
    habits = Habits(has_responses=True)
    if names_responses(refusal.reason):
        habits["needs_responses"] = "for_tools" if _mentions("tools", refusal.reason) else "always"
    elif not _names_a_feature_of_responses(refusal, sent):
        return None
    return Lesson("responses", "needs the Responses API for this request, so it is asked there.", habits)


def _names_a_feature_of_responses(refusal: Failure, sent: Options) -> bool:
    """Chat Completions calls such an option unknown, and a hosted tool a faulty function."""
    words = f"{refusal.param} {refusal.reason}"
    if has_hosted_tools(sent) and _mentions(r"tools\[\d+\]\.(type|function)(?![.\w]\w)", words):
        return True
    options = RESPONSES_ONLY.intersection(sent)
    return _mentions(_NOT_TAKEN, words) and any(_mentions(rf"\b{name}\b", words) for name in options)


def _rewrite(refusal: Failure, learner: Learner) -> Lesson | None:
    for protocol, words, lesson in _REWRITES:
        if protocol == learner.protocol and lesson.name not in learner.tried and _mentions(words, refusal.reason):
            return lesson
    return None


def _omission(refusal: Failure, learner: Learner) -> Lesson | None:
    words = f"{refusal.code} {refusal.reason}"
    if not _mentions(_NOT_TAKEN, words) or _mentions(_OUT_OF_RANGE, words):
        return None
    if re.match(_OF_THE_CONTENT, refusal.param):  # A schema, say, can have a property called "temperature"
        return None
    sent = learner.sent
    complaint = re.split(_WHAT_IS_TAKEN, refusal.reason)[0]
    in_words = _options_named_in(complaint, sent)
    named = _options_named_in(refusal.param, sent) or in_words
    if not named:
        return None
    name = named[0]
    if name == "reasoning" and learner.protocol == "chat":  # It is the API that lacks it, and the model may well think
        return None
    value = None
    if name == "tool_choice" or _names_the_value(words, sent[name]):
        if name in EFFORT_OPTIONS:
            return None
        value = value_of(name, sent)
    beside = set(in_words) - {name}
    if "tools" in sent and _mentions(r"\btools\b", complaint):
        beside.add("tools")
    omission = Omission(name, learner.circumstances(), value, frozenset(beside))
    return Lesson(name, left_out(name, sent[name]), omission=omission, drops_option=True)


def _names_the_value(words: str, value: object) -> bool:
    if isinstance(value, Mapping):  # `reasoning`
        value = value.get("effort")
    if isinstance(value, str) and _mentions(rf"(?<![a-z]){re.escape(value)}(?![a-z])", words):
        return True
    return _mentions(_OF_THE_VALUE, words)


def _options_named_in(words: str, sent: Options) -> list[str]:
    """Only those that were sent, and that can be left out."""
    return [
        name
        for name, pattern in TUNING_OPTIONS.items()
        if can_do_without(name, sent) and _mentions(rf"\b({pattern})\b", words)
    ]


def _mentions(pattern: str, words: str) -> bool:
    return re.search(pattern, words, re.IGNORECASE) is not None
