"""IBM's Granite 3: one JSON list of calls after `<|tool_call|>`."""

from toolbind.tool_modes.prompted.family import WHEN_TO_CALL, Family

_HOW_TO_CALL = """\
To use the tools, reply with a list of calls and no other text:
<|tool_call|>[{"name": "function_name", "arguments": {"parameter": "value"}}]"""

GRANITE = Family(
    name_pattern=r"granite[-_ ]?3",
    instructions=f"These tools are available to you:\n{{tools}}\n\n{_HOW_TO_CALL}\n\n{WHEN_TO_CALL}",
    lost_with_system_prompt=_HOW_TO_CALL,
    tools_as_list=True,
    opener="<|tool_call|>[",
    separator=", ",
    closer="]",
)
