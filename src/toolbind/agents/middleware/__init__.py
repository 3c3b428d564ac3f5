"""Hooks around an agent's model calls and tool calls, and the ready-made ones."""
