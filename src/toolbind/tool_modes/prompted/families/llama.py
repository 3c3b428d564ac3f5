"""Llama 3 and 4: JSON with no tags around it."""

from toolbind.tool_modes.prompted.family import WHEN_TO_CALL, Family

_INSTRUCTIONS = """\
These functions are available to you:
{tools}

To call one, reply with this JSON and no other text. Put a semicolon between calls.
{"name": "function_name", "parameters": {"parameter": "value"}}

"""

LLAMA = Family(
    # Not "llama" alone: that is also the architecture of many other families, and part of "ollama" and "llama.cpp"
    name_pattern=r"(?<![a-z])llama[-_ ]?[34]",
    instructions=_INSTRUCTIONS + WHEN_TO_CALL,
    opener="",
    separator="; ",
    closer="",
    arguments_key="parameters",
    result_opener="Result: ",
    result_closer="",
)
