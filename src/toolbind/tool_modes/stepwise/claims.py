"""Whether an answer says that something was done which no call did.

An action is known by its verb, in English: the language of tools' names, and of the model's thoughts, whatever the
user's. A verb is *open* if a tool is named for it and no successful call accounts for it, or if no call has succeeded.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from toolbind.tool_modes.history import Step
from toolbind.tools.convert import ToolSchemas

# Each verb, with its past forms
_ACTIONS = {
    verb: f"{verb.removesuffix('e')}ed"
    for verb in re.findall(
        r"\w+",
        """add approve archive assign book charge close create delete deploy disable email enable file forward
        install invite move order post print publish reboot refund register remove rename reserve restart save
        schedule share switch turn update upload""",
    )
} | {
    "buy": "bought",
    "cancel": "cancell?ed",
    "notify": "notified",
    "pay": "paid",
    "send": "sent",
    "set": "set",
    "submit": "submitted",
    "transfer": "transferred",
}
_ADVERBS = r"(?: (?:\w+ly|now|just|already))*"
_I_DID = rf"\b(?:i|we)(?: have|['’]ve)?{_ADVERBS} "
_WAS_DONE = rf"\b(?:(?:has|have){_ADVERBS} been{_ADVERBS}|(?:is|are) now|successfully) "
_ALL_DONE = re.compile(r"\b(?:done all|completed|successfully)\b")
_NO_STATEMENT = re.compile(r"\b(?:no|not|nothing|never|cannot|unable|once|if|whether|before|until)\b|n['’]t\b")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")


class Actions:
    """The actions that the conversation's calls do not account for."""

    def __init__(self, tools: ToolSchemas, steps: Sequence[Step]) -> None:
        succeeded = [step for step in steps if not step.failed]
        accounted = set()
        for step in succeeded:
            description = tools.by_name.get(step.name, {}).get("description", "")
            accounted |= _verbs_in(f"{step.name} {description}")
            accounted |= {verb for verb, past in _ACTIONS.items() if re.search(past, step.result.text.lower())}

        self._tool_by_verb: dict[str, str | None] = {}  # The open verbs
        if not succeeded:
            self._tool_by_verb = dict.fromkeys(_ACTIONS)
        for name in tools.by_name:
            verbs = [word for word in _words(name) if word in _ACTIONS]
            if verbs and not _only_reads(name) and verbs[0] not in accounted:
                self._tool_by_verb[verbs[0]] = name

    def are_in_question(self, texts: Iterable[str]) -> bool:
        """Whether the request or the thoughts speak of an open action, so that a false claim is likely."""
        text = " ".join(texts).lower()
        spoken = _verbs_in(text)
        return any(verb in spoken or re.search(rf"\b{_ACTIONS[verb]}\b", text) for verb in self._tool_by_verb)

    def claimed(self, thoughts: Sequence[str], answer: str) -> str | None:
        """The tool that would have done what is claimed, or "" if none would. The last thought is the answer's."""
        statements = _statements(f"{thoughts[-1]}\n{answer}")
        for verb, tool in self._tool_by_verb.items():
            subject = f"(?:{_I_DID}|{_WAS_DONE})" if tool else _I_DID
            if re.search(rf"{subject}{_ACTIONS[verb]}\b", statements):
                return tool or ""
        if _ALL_DONE.search(_statements(thoughts[-1])):  # This much holds for an answer in any language
            intended = _verbs_in(" ".join(thoughts))
            return next((tool for verb, tool in self._tool_by_verb.items() if tool and verb in intended), None)
        return None


def _statements(text: str) -> str:
    sentences = _SENTENCE_END.split(text.lower())
    return "\n".join(sentence for sentence in sentences if not _NO_STATEMENT.search(sentence))


def _only_reads(tool: str) -> bool:
    """In `get_order`, "order" is no verb."""
    return not {"get", "list", "find", "search", "read", "lookup", "track", "count", "status"}.isdisjoint(_words(tool))


def _verbs_in(text: str) -> set[str]:
    return {word.removesuffix("s") for word in _words(text)} & _ACTIONS.keys()


def _words(text: str) -> list[str]:
    """Also those of `snake_case` and `camelCase`."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", text)]
