"""Hermes, Qwen and SmolLM3: each call between a pair of `<tool_call>` tags."""

from toolbind.tool_modes.prompted.family import WHEN_TO_CALL, Family

_INSTRUCTIONS = """\
# Tools

These functions are available to you:
<tools>
{tools}
</tools>

To call one, write its name and arguments as JSON between tool_call tags, one pair of tags for each call:
<tool_call>
{"name": "function_name", "arguments": {"parameter": "value"}}
</tool_call>

"""

HERMES = Family(
    name_pattern="hermes|qwen|smollm3",
    instructions=_INSTRUCTIONS + WHEN_TO_CALL,
    opener="<tool_call>\n",
    separator="\n</tool_call>\n<tool_call>\n",
    closer="\n</tool_call>",
)
