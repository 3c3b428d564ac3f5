"""The ways to offer tools to a model. Nothing here does I/O. Start at `turn`, the contract that every mode keeps.

    native       the server has tool calling of its own
    prompted/    the tools go in the prompt, in the format that the model's family was trained on
    react/       the tools go in the prompt, and the model writes Thought, Action and Final Answer

The last two share `emulation` (what a server with tool calling would do), `history` (calls and results for a model
that knows neither) and `grammar` (JSON Schema as GBNF).
"""
