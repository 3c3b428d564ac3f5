"""Each family of models, with its prompt, its call format and any special rules.

To add a family, write a module here that declares a `Family`, and list it in `_FAMILIES`. Its calls must be in a format
that `toolbind.replies.formats` reads. Most families only fill in texts, as `mistral` does. One that needs other
requests sets `own_dialogue`, as `smollm` does.
"""

from __future__ import annotations

import re

from toolbind.tool_modes.prompted.families.gemma import GEMMA
from toolbind.tool_modes.prompted.families.granite import GRANITE
from toolbind.tool_modes.prompted.families.hermes import HERMES
from toolbind.tool_modes.prompted.families.llama import LLAMA
from toolbind.tool_modes.prompted.families.mistral import MISTRAL
from toolbind.tool_modes.prompted.families.smollm import SMOLLM
from toolbind.tool_modes.prompted.family import Family

# The first match wins. Hermes leads because its models are named after their base models too.
_FAMILIES = (HERMES, SMOLLM, GRANITE, MISTRAL, GEMMA, LLAMA)


def family_of(model: str) -> Family:
    for family in _FAMILIES:
        if re.search(family.name_pattern, model, re.IGNORECASE):
            return family
    return HERMES  # Most models know its format


def family_of_template(template: str, model: str) -> Family:
    """A chat template that describes tools tells how to call them, which is better evidence than a name."""
    for family in (GRANITE, MISTRAL, HERMES):
        marker = family.opener.rstrip("[\n")
        if marker in template:
            return family
    return family_of(model)
