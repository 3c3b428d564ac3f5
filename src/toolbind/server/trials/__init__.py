"""Asking a model again, with changes, outside any run: no tool runs and no thread changes."""
