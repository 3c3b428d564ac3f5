"""The ways to offer tools to a model. Nothing here does I/O. Start at `turn`, the contract that every mode keeps.

    native       the server has tool calling of its own
    prompted/    the tools go in the prompt, in the format that the model's family was trained on
    stepwise/    the tools go in the prompt, and a grammar leads a small model through a job, one checked step at a time
    react/       the tools go in the prompt, and the model writes Thought, Action and Final Answer

The last three share `emulation` (what a server with tool calling would do), `history` (calls and results for a model
that knows neither), `grammar` (JSON Schema as GBNF) and `grounding` (whether a text mentions a value).
"""
