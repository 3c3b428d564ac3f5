"""SmolLM2, which was trained on a question and its calls, and on nothing after them.

    dialogue      a fresh request for each job: whether to call, the calls, and the answer
    prompts       the words of those requests
    screening     drops the calls that the model made up, by `confidence` and `grounding`

The thresholds belong to this model and its prompts together; benchmarks/accuracy measures them.
"""

from toolbind.tool_modes.prompted.families.smollm.dialogue import one_round_dialogue
from toolbind.tool_modes.prompted.families.smollm.prompts import INSTRUCTIONS
from toolbind.tool_modes.prompted.family import Family

SMOLLM = Family(
    name_pattern="smollm",
    instructions=INSTRUCTIONS,
    tools_as_list=True,
    opener="<tool_call>[",
    separator=", ",
    closer="]</tool_call>",
    own_dialogue=one_round_dialogue,
)
