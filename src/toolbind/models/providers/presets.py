"""`init_chat_model`: a model from a name such as `"groq:llama-3.3-70b-versatile"`."""

from __future__ import annotations

import re
from importlib import import_module
from typing import TYPE_CHECKING, Any

from toolbind.errors import did_you_mean
from toolbind.models.providers.hosts import HOSTS, from_environment

if TYPE_CHECKING:
    from toolbind.models.base import BaseChatModel

_CLASSES = {
    "openai": "providers.openai.ChatOpenAI",
    "azure_openai": "providers.openai.AzureChatOpenAI",
    "anthropic": "providers.anthropic.ChatAnthropic",
    "google_genai": "providers.gemini.ChatGoogleGenerativeAI",
    "ollama": "providers.ollama.ChatOllama",
    "local": "local.ChatLocal",
}
_SYNONYMS = {"azure": "azure_openai", "google": "google_genai", "gemini": "google_genai", "mistral": "mistralai"}
_SYNONYMS |= {"hf": "huggingface", "hugging_face": "huggingface", "llama.cpp": "llamacpp", "llama_cpp": "llamacpp"}
_PROVIDERS = [*HOSTS, "local"]
_MAKERS = {
    r"(ft:)?(gpt-(?!oss)|chatgpt|o\d)": "openai",
    "claude": "anthropic",
    "gemini": "google_genai",
    r"(mistral|ministral|magistral|codestral|devstral)-[^:]+$": "mistralai",
    r"deepseek-[^:]+$": "deepseek",
    "grok": "xai",
}


def init_chat_model(model: str | None = None, *, model_provider: str | None = None, **fields: Any) -> BaseChatModel:
    """The model for `"provider:name"`. `fields` go to its constructor.

    With no name it is the one in `TOOLBIND_MODEL`, or else `"local"`, the default embedded model.
    """
    if model is None:
        model = "" if model_provider else from_environment("TOOLBIND_MODEL") or "local"
    if not isinstance(model, str):
        raise TypeError(f"init_chat_model takes a name such as 'openai:gpt-5', not {type(model).__name__}.")
    provider, name = _split(model.strip(), model_provider)
    if not name and provider != "local":
        raise ValueError(f"{model!r} names no model. Write '{provider}:NAME'.")
    if provider not in _CLASSES:
        provider, fields = "openai", {**fields, "_preset": provider}
    module, _, class_name = _CLASSES[provider].rpartition(".")
    kind = getattr(import_module(f"toolbind.models.{module}"), class_name)
    return kind(**({"model": name} if name else {}), **fields)  # type: ignore[no-any-return]


def _split(model: str, given: str | None) -> tuple[str, str]:
    prefix, colon, rest = model.partition(":")
    if given is not None:
        if (provider := _provider(given)) is None:
            raise ValueError(f"Unknown model provider {given!r}.{_choices(given)}")
        return provider, model.removeprefix(f"{given}:")
    if (provider := _provider(prefix)) and (colon or provider == "local"):
        return provider, rest.strip()
    for pattern, provider in _MAKERS.items():
        if re.match(pattern, model):
            return provider, model
    raise ValueError(
        f"{model!r} names no known provider. Write 'provider:name', as in 'ollama:qwen3:8b'.{_choices(prefix)}"
    )


def _provider(word: str) -> str | None:
    word = word.strip().lower().replace("-", "_")
    return word if word in _PROVIDERS else _SYNONYMS.get(word)


def _choices(word: str) -> str:
    return f"{did_you_mean(word, _PROVIDERS)} The providers are {', '.join(_PROVIDERS)}."
