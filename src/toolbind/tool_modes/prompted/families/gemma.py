"""Gemma: Llama's format, but no system role."""

from dataclasses import replace

from toolbind.tool_modes.prompted.families.llama import LLAMA

GEMMA = replace(LLAMA, name_pattern="gemma", has_system_role=False)
