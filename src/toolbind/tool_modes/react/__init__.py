"""The ReAct text protocol: Thought, Action, Action Input, Observation, Final Answer.

mode             the dialogue
prompt           the template, the history as steps, and the grammar
sections         cuts a reply at its labels
reading          turns those sections into a call or an answer
stream_filter    streams the Final Answer, and nothing else
"""

from toolbind.tool_modes.react.mode import dialogue

__all__ = ["dialogue"]
