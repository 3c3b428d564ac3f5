"""Reads the tool calls in a model's reply. Nothing here does I/O."""
