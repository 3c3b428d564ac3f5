"""The ways to offer tools to a model: native, prompted and ReAct. Nothing here does I/O."""
