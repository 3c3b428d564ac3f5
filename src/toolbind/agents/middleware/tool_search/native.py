"""`loading="native"`: the provider searches. It is sent every schema, and keeps the hidden ones out of the prompt."""

from __future__ import annotations

from toolbind.agents.model_node import ModelLike, to_model
from toolbind.runtime.runnable import unbound
from toolbind.tools.schema import Schema


def providers_search_tool(model: ModelLike) -> Schema | None:
    """`None` for a model whose provider has none. So too behind `with_fallbacks`, whose models get the same tools."""
    from toolbind.models.providers.http import HttpModel

    hosted = unbound(to_model(model))
    if not isinstance(hosted, HttpModel) or hosted.tool_mode not in ("auto", "native"):
        return None
    tool = hosted.__backend__().profile.tool_search
    if tool is None or hosted.profile["api"] == "chat":
        return None
    return dict(tool)
