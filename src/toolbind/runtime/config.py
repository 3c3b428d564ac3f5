"""A run's config, and how two of them combine."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias, TypedDict, cast


class RunnableConfig(TypedDict, total=False):
    configurable: dict[str, Any]
    metadata: dict[str, Any]
    tags: list[str]
    recursion_limit: int
    max_concurrency: int | None
    run_name: str
    run_id: Any
    callbacks: Any


Config: TypeAlias = RunnableConfig | None


def merge_configs(base: Mapping[str, Any] | None, extra: Mapping[str, Any] | None) -> RunnableConfig:
    """A new config that always has `tags`, `metadata` and `configurable`. Unknown keys go into `configurable`."""
    merged: dict[str, Any] = {"tags": [], "metadata": {}, "configurable": {}}
    for config in (base, extra):
        for key, value in (config or {}).items():
            if value is None:
                continue
            if key == "tags":
                merged[key] = list(dict.fromkeys([*merged[key], *value]))
            elif key in ("metadata", "configurable"):
                merged[key].update(value)
            elif key == "callbacks" and value and isinstance(value, list) and isinstance(merged.get(key), list):
                merged[key] = [*merged[key], *(handler for handler in value if handler not in merged[key])]
            elif key in RunnableConfig.__optional_keys__:
                merged[key] = value
            else:
                merged["configurable"][key] = value
    return cast(RunnableConfig, merged)
