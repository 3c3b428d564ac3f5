"""Tool search: the model is shown a few tools, and finds the others by asking. Start at middleware.py."""
