"""`init_chat_model`: a model from a name such as `"anthropic:claude-sonnet-5-6"`."""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection
from importlib import import_module
from typing import TYPE_CHECKING, Literal

from toolbind.errors import did_you_mean
from toolbind.models.providers.hosts import PROVIDERS, from_environment

if TYPE_CHECKING:
    from toolbind.models.base import BaseChatModel

_LOCAL = "local"


def init_chat_model(
    model: str | None = None,
    *,
    model_provider: str | None = None,
    configurable_fields: Collection[str] | Literal["any"] | None = None,
    config_prefix: str | None = None,
    **fields: object,
) -> BaseChatModel:
    """The model for `"provider:name"`. `fields` go to its constructor.

    With no name it is the one in `TOOLBIND_MODEL`, or else `"local"`, the default embedded model.
    A call's config may change the `configurable_fields`, which with no name are `model` and `model_provider`.
    """
    if isinstance(configurable_fields, str) and configurable_fields != "any":
        raise ValueError(f"configurable_fields is 'any' or a list, such as [{configurable_fields!r}].")
    if model is not None and not configurable_fields:
        if config_prefix:
            warnings.warn("config_prefix has no effect without configurable_fields.", stacklevel=2)
        return _named_model(model, model_provider, **fields)
    from toolbind.models.providers.choosing import Chooser, UnchosenModel

    default: BaseChatModel = UnchosenModel()
    if model or not configurable_fields or from_environment("TOOLBIND_MODEL"):
        default = _named_model(model, model_provider, **fields)
    defaults = {**fields, "model": model, "model_provider": model_provider}
    changeable = configurable_fields or ("model", "model_provider")
    default.__chooser__ = Chooser(_named_model, defaults, changeable, config_prefix)
    return default


def names_known_provider(model: str) -> bool:
    try:
        _split(model.strip(), None)
    except ValueError:
        return False
    return True


def _named_model(model: str | None, model_provider: str | None = None, **fields: object) -> BaseChatModel:
    if model is None and model_provider:
        model = ""
    elif model is None:
        model = from_environment("TOOLBIND_MODEL") or _LOCAL
    if not isinstance(model, str):
        raise TypeError(f"init_chat_model takes a name such as 'openai:gpt-5.6-sol', not {type(model).__name__}.")
    provider, name = _split(model.strip(), model_provider)
    if name:
        fields["model"] = name
    if provider == _LOCAL:
        return _build("local.ChatLocal", fields)
    if not name:
        raise ValueError(f"{model!r} names no model. Write '{provider}:NAME'.")
    return _build(PROVIDERS[provider].model_class, {**fields, "__provider__": provider})


def _build(class_path: str, fields: dict[str, object]) -> BaseChatModel:
    """Classes go by name, so that only this provider's code is loaded."""
    module, _, class_name = class_path.rpartition(".")
    model_class = getattr(import_module(f"toolbind.models.{module}"), class_name)
    model: BaseChatModel = model_class(**fields)
    return model


def _split(model: str, given_provider: str | None) -> tuple[str, str]:
    """The provider, and its name for the model."""
    if given_provider is not None:
        provider = _provider_called(given_provider)
        if provider is None:
            raise ValueError(f"Unknown model provider {given_provider!r}.{_choices(given_provider)}")
        return provider, model.removeprefix(f"{given_provider}:")
    prefix, colon, rest = model.partition(":")
    provider = _provider_called(prefix)
    if provider and (colon or provider == _LOCAL):
        return provider, rest.strip()
    for provider, row in PROVIDERS.items():
        if row.model_names and re.match(row.model_names, model):
            return provider, model
    raise ValueError(
        f"{model!r} names no known provider. Write 'provider:name', as in 'ollama:qwen3:8b'.{_choices(prefix)}"
    )


def _provider_called(word: str) -> str | None:
    word = word.strip().lower().replace("-", "_")
    if word == _LOCAL:
        return _LOCAL
    for provider, row in PROVIDERS.items():
        if word == provider or word in row.synonyms:
            return provider
    return None


def _choices(word: str) -> str:
    names = [*PROVIDERS, _LOCAL]
    return f"{did_you_mean(word, names)} The providers are {', '.join(names)}."
