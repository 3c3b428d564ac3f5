"""Prompt templates and message utilities, to put before or after a model with `|`."""
