"""The tags with which models set off reasoning and results, and the keys with which they write a call as JSON."""

# Each opening tag, with its closing tag
REASONING_TAGS = {
    "<think>": "</think>",
    "<Think>": "</Think>",
    "<THINK>": "</THINK>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<analysis>": "</analysis>",
    "<mm:think>": "</mm:think>",
    "<seed:think>": "</seed:think>",
    "<scratch_pad>": "</scratch_pad>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|>",
}
RESULT_TAGS = {"<tool_response>": "</tool_response>", "[TOOL_RESULTS]": "[/TOOL_RESULTS]"}

# A chat template may open the reasoning itself, so these end it even when the reply has no opening tag.
# "<|end|>" is left out because it also ends Phi's turns.
REASONING_ENDS = tuple(tag for tag in REASONING_TAGS.values() if tag != "<|end|>")

NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name", "action", "recipient_name")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "tool_input", "action_input")
LABEL_KEYS = ("type", "id", "index", "call_id", "tool_call_id")  # They may stand in a call, and are ignored
WRAPPER_KEYS = ("function", "function_call", "tool_call", "tool_calls")  # Their value is a call, or a list of calls
CALL_KEYS = frozenset(NAME_KEYS + ARGUMENT_KEYS + LABEL_KEYS + WRAPPER_KEYS)
