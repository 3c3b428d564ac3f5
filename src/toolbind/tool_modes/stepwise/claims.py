"""Whether an answer says that something was done which no call did.

An action is *open* if a tool is named for it and no successful call accounts for it. Before any call has succeeded, all
actions are. Only an open action that the request or a thought speaks of is looked for in the answer.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from toolbind.tool_modes.history import Step
from toolbind.tool_modes.stepwise.actions import ACTION_BY_VERB, action_of, actions_in, only_reads, past_forms
from toolbind.tools.convert import ToolSchemas

_ADVERBS = r"(?: (?:\w+ly|now|just|already))*"
_I_DID = rf"\b(?:i|we)(?: have|['’]ve)?{_ADVERBS} "
_WAS_DONE = rf"\b(?:(?:has|have){_ADVERBS} been{_ADVERBS}|(?:is|are) now|successfully) "
_ALL_DONE = re.compile(r"\b(?:done all|completed|successfully)\b")
_NO_STATEMENT = re.compile(r"\b(?:no|not|nothing|never|cannot|unable|once|if|whether|before|until)\b|n['’]t\b")
_NOT_IN_PROSPECT = r"(?<!\bbe )" + "".join(f"(?<!{word} )(?<!{word} been )" for word in ("not", "n't", "never", "yet"))
_NOT_DENIED = r"""(?!["']?: ?(?:false|null|no))"""
_CLAUSE_END = re.compile(r"[.!?,;:]\s|\n")


class Claim(NamedTuple):
    tool: str | None  # The one that would have done it


class Claims:
    def __init__(self, tools: ToolSchemas, steps: Sequence[Step], question: str) -> None:
        self._question = question
        succeeded = [step for step in steps if not step.failed]
        self._tool_by_action: dict[str, str | None] = {}  # The open actions
        if not succeeded:
            self._tool_by_action = dict.fromkeys(ACTION_BY_VERB.values())
        for name in tools.by_name:
            action = action_of(name)
            if action and not any(_accounts_for(step, action, tools) for step in succeeded):
                self._tool_by_action[action] = name

    def are_likely(self, thoughts: Sequence[str]) -> bool:
        return bool(self._spoken_of(thoughts))

    def find(self, thoughts: Sequence[str], answer: str) -> Claim | None:
        """The last of the thoughts is the answer's own."""
        statements = _statements(f"{thoughts[-1]}\n{answer}")
        is_all_done = _ALL_DONE.search(_statements(thoughts[-1]))  # That holds for an answer in any language
        intended = actions_in(" ".join(thoughts))
        for action in self._spoken_of(thoughts):
            tool = self._tool_by_action[action]
            if re.search(_I_DID + past_forms(action), statements):
                return Claim(tool)
            if tool and re.search(_WAS_DONE + past_forms(action), statements):
                return Claim(tool)
            if tool and is_all_done and action in intended:
                return Claim(tool)
        return None

    def _spoken_of(self, thoughts: Sequence[str]) -> list[str]:
        thought = " ".join(thoughts)
        spoken = actions_in(f"{self._question} {thought}")
        return [each for each in self._tool_by_action if each in spoken or re.search(past_forms(each), thought)]


def _accounts_for(step: Step, action: str, tools: ToolSchemas) -> bool:
    """By what its tool does, or by what its result reports. `"paid": false` and "can be paid" report no payment."""
    description = tools.by_name.get(step.name, {}).get("description", "")
    if not only_reads(step.name) and action in actions_in(f"{step.name} {description}"):
        return True
    return re.search(_NOT_IN_PROSPECT + past_forms(action) + _NOT_DENIED, step.result.text.lower()) is not None


def _statements(text: str) -> str:
    clauses = _CLAUSE_END.split(text.lower())
    return "\n".join(clause for clause in clauses if not _NO_STATEMENT.search(clause))
