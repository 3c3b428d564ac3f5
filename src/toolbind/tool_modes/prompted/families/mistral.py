"""Mistral's models: one JSON list of calls after `[TOOL_CALLS]`."""

from toolbind.tool_modes.prompted.family import WHEN_TO_CALL, Family

_INSTRUCTIONS = """\
[AVAILABLE_TOOLS]{tools}[/AVAILABLE_TOOLS]

To use these tools, reply with a list of calls:
[TOOL_CALLS][{"name": "function_name", "arguments": {"parameter": "value"}}]

"""

MISTRAL = Family(
    name_pattern="mi[sx]tral|ministral|codestral|devstral|magistral",
    instructions=_INSTRUCTIONS + WHEN_TO_CALL,
    tools_as_list=True,
    has_system_role=False,
    opener="[TOOL_CALLS][",
    separator=", ",
    closer="]",
    result_opener="[TOOL_RESULTS]",
    result_closer="[/TOOL_RESULTS]",
)
