"""A model that is chosen for each call, by the config's `configurable`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Literal, NoReturn

from toolbind.errors import ModelError
from toolbind.models.base import BaseChatModel
from toolbind.runtime.config import Config
from toolbind.runtime.scope import ensure_config

MOST_MODELS = 64  # That are kept for the next call

Build = Callable[..., BaseChatModel]


class Chooser:
    """`build` takes the `defaults`, with what the config changes of them."""

    def __init__(
        self, build: Build, defaults: Mapping[str, object], fields: Collection[str] | Literal["any"], prefix: str | None
    ) -> None:
        self._build = build
        self._defaults = defaults
        self._fields = fields
        self._prefix = f"{prefix.removesuffix('_')}_" if prefix else ""
        self._built: dict[object, BaseChatModel] = {}

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_built": {}}

    def model_for(self, config: Config) -> BaseChatModel | None:
        """`None` if the config changes nothing."""
        changes = self._changes_in(ensure_config(config)["configurable"])
        if not changes:
            return None
        key = tuple(sorted(changes.items()))
        with suppress(TypeError, KeyError):  # A value such as a dict makes no key
            return self._built[key]
        arguments = {**self._defaults, **changes}
        if ":" in str(changes.get("model")) and "model_provider" not in changes:
            arguments.pop("model_provider", None)  # The name may bring its own
        model = self._build(**arguments)
        if len(self._built) >= MOST_MODELS:
            self._built = {}
        with suppress(TypeError):
            self._built[key] = model
        return model

    def _changes_in(self, configurable: Mapping[str, object]) -> dict[str, object]:
        given = {
            key.removeprefix(self._prefix): value
            for key, value in configurable.items()
            if key.startswith(self._prefix) and value is not None
        }
        return {name: value for name, value in given.items() if self._is_configurable(name)}

    def _is_configurable(self, name: str) -> bool:
        if self._fields != "any":
            return name in self._fields
        from toolbind.models.providers.http import HttpModel

        # With no prefix, `configurable` also holds the thread's id and the program's own settings
        return bool(self._prefix) or name in ("model_provider", *HttpModel.__field_names__, *HttpModel.__aliases__)


class UnchosenModel(BaseChatModel):
    """What `init_chat_model` gives if only the config will name the model."""

    def _generate(self, messages: object, **options: object) -> NoReturn:
        raise ModelError(
            "No model is named. Give one to init_chat_model, or as 'model' in the config's 'configurable'."
        )
