"""A model of ours as callback handlers expect to be told of one. Only these fields are told, so never a key."""

from __future__ import annotations

from typing import Any, NamedTuple

from toolbind.runtime.invocations import ModelRun

_SETTINGS = ("temperature", "max_tokens", "top_p", "stop", "seed", "reasoning_effort", "tool_choice")


class Description(NamedTuple):
    serialized: dict[str, Any]
    parameters: dict[str, Any]
    metadata: dict[str, Any]


def describe_model(run: ModelRun) -> Description:
    model = run.subject
    class_name = type(model).__name__
    name = run.options.get("model") or getattr(model, "model", None) or class_name
    provider = getattr(model, "__provider__", None) or class_name.lower()

    settings = {key: run.options.get(key, getattr(model, key, None)) for key in _SETTINGS}
    parameters = {"_type": provider, "model": str(name), "model_name": str(name)}
    parameters.update({key: value for key, value in settings.items() if value is not None})
    metadata = {"ls_provider": provider, "ls_model_name": str(name), "ls_model_type": "chat"}
    metadata.update(
        {f"ls_{key}": parameters[key] for key in ("temperature", "max_tokens", "stop") if key in parameters}
    )

    serialized = {"lc": 1, "type": "not_implemented", "id": ["toolbind", class_name], "name": class_name}
    tools = run.options.get("tools")
    return Description(serialized, {**parameters, "tools": list(tools)} if tools else parameters, metadata)
