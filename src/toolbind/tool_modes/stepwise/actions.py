"""What a tool does, as far as the verb in its name tells.

Verbs are in English: the language of tools' names, and of the model's thoughts, whatever the user's.
"""

from __future__ import annotations

import re

# The verbs of one action share a line, and the first stands for them all
_SYNONYMS = """
    add create register
    approve
    archive
    assign
    book reserve schedule
    buy order
    cancel
    charge pay transfer
    close
    delete remove
    deploy install
    disable enable switch turn
    file submit
    move rename
    post publish share upload
    print
    reboot restart
    refund
    save set update
    send email forward invite notify
"""
_IRREGULAR = {"buy": "bought", "notify": "notified", "pay": "paid", "send": "sent", "set": "set"}
_READING = {"check", "count", "find", "get", "list", "lookup", "read", "search", "show", "status", "track"}

ACTION_BY_VERB = {verb: line.split()[0] for line in _SYNONYMS.splitlines() for verb in line.split()}


def past_forms(action: str) -> str:
    """A pattern for "deleted" and "removed", if the action is "delete"."""
    forms = []
    for verb in ACTION_BY_VERB:
        if ACTION_BY_VERB[verb] == action:
            regular = f"{verb.removesuffix('e')}{verb[-1]}?ed"  # The last letter may be doubled
            forms.append(_IRREGULAR.get(verb, regular))
    return rf"\b(?:{'|'.join(forms)})\b"


def action_of(tool: str) -> str | None:
    if only_reads(tool):  # In `get_order`, "order" is no verb
        return None
    return next((ACTION_BY_VERB[word] for word in _words(tool) if word in ACTION_BY_VERB), None)


def only_reads(tool: str) -> bool:
    return not _READING.isdisjoint(_words(tool))


def actions_in(text: str) -> set[str]:
    verbs = {word.removesuffix("s") for word in _words(text)} & ACTION_BY_VERB.keys()
    return {ACTION_BY_VERB[verb] for verb in verbs}


def _words(text: str) -> list[str]:
    """Also those of `snake_case` and `camelCase`."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", text)]
