"""One call, get_weather(city="Oslo", days=3), in the formats of newer models."""

ARGS = '{"city": "Oslo", "days": 3}'
CALL = f'{{"name": "get_weather", "arguments": {ARGS}}}'
_TAGS = (
    '<@invoke name="get_weather">\n<@parameter name="city" string="true">Oslo</@parameter>\n'
    '<@parameter name="days" string="false">3</@parameter>\n</@invoke>'
)


def minimax(name, elements):
    """MiniMax M3's markup around plain XML."""
    return f'<tool_call>\n<invoke name="{name}">{elements}</invoke>\n</tool_call>'.replace("<", "]<]minimax[>[<")


NEWER_FORMATS = [
    f"functools[{CALL}]",
    f"functools[\n  {CALL}\n]<|end|>",
    f"<|tool_call|> [{CALL}]<|end_of_text|>",
    f"<|tool_call|>[{CALL}]<|/tool_call|>",
    minimax("get_weather", "<city>Oslo</city>\n<days>3</days>"),
    minimax("get_weather", "<city>Oslo</city><days>3</days>") + "[e~[",
    *(f"<@tool_calls>\n{_TAGS}\n</@tool_calls>".replace("@", mark) for mark in ("‖DSML‖", "||DSML||")),
    f"<@calls>\n{_TAGS}\n</@calls>".replace("@", "｜DSML｜ "),
    "<｜DSML｜ calls>\n" + f"{_TAGS}\n</@calls>".replace("@", "｜｜DSML｜｜ "),
    f"<@function_calls>\n{_TAGS}\n</@function_calls>".replace("@", "atem:"),
    f"<|channel|>analysis to=functions.get_weather code<|message|>{ARGS}<|call|>",
    f"<|start|>assistant<|channel|>analysis to=functions.get_weather <|constrain|>json<|message|>{ARGS}",
    f"<|start|>assistant to=functions.get_weather<|channel|>analysis json<|message|>{ARGS}<|call|>",
]
