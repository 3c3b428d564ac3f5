"""The providers that are known by name: where each lives, and which variables hold its key and address."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit


class Provider(NamedTuple):
    url: str
    key_variables: tuple[str, ...]
    url_variables: tuple[str, ...]
    model_class: str = "providers.openai.ChatOpenAI"  # Under toolbind.models
    other_hosts: tuple[str, ...] = ()  # Besides that of `url`. One that starts with a dot stands for its subdomains
    synonyms: tuple[str, ...] = ()  # Other prefixes for `init_chat_model`
    model_names: str | None = None  # A pattern for the names that need no prefix


# A provider's name is stored with replay data, so it never changes
PROVIDERS = {
    "openai": Provider(
        url="https://api.openai.com/v1",
        key_variables=("OPENAI_API_KEY",),
        url_variables=("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        other_hosts=(".api.openai.com",),
        model_names=r"(ft:)?(gpt-(?!oss)|chatgpt|o\d)",
    ),
    "azure_openai": Provider(
        url="",
        key_variables=("AZURE_OPENAI_API_KEY",),
        url_variables=("AZURE_OPENAI_ENDPOINT",),
        model_class="providers.azure.AzureChatOpenAI",
        other_hosts=(".openai.azure.com", ".services.ai.azure.com"),
        synonyms=("azure",),
    ),
    "anthropic": Provider(
        url="https://api.anthropic.com",
        key_variables=("ANTHROPIC_API_KEY",),
        url_variables=("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"),
        model_class="providers.anthropic.ChatAnthropic",
        model_names="claude",
    ),
    "google_genai": Provider(
        url="https://generativelanguage.googleapis.com",
        key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        url_variables=("GOOGLE_GEMINI_BASE_URL",),
        model_class="providers.gemini.ChatGoogleGenerativeAI",
        synonyms=("google", "gemini"),
        model_names="gemini",
    ),
    "ollama": Provider(
        url="http://127.0.0.1:11434",
        key_variables=("OLLAMA_API_KEY",),
        url_variables=("OLLAMA_HOST",),
        model_class="providers.ollama.ChatOllama",
        other_hosts=("ollama.com",),
    ),
    "groq": Provider(
        url="https://api.groq.com/openai/v1",
        key_variables=("GROQ_API_KEY",),
        url_variables=("GROQ_BASE_URL", "GROQ_API_BASE"),
    ),
    "mistralai": Provider(
        url="https://api.mistral.ai/v1",
        key_variables=("MISTRAL_API_KEY",),
        url_variables=("MISTRAL_BASE_URL",),
        synonyms=("mistral",),
        model_names=r"(mistral|ministral|magistral|codestral|devstral)-[^:]+$",
    ),
    "deepseek": Provider(
        url="https://api.deepseek.com",
        key_variables=("DEEPSEEK_API_KEY",),
        url_variables=("DEEPSEEK_BASE_URL", "DEEPSEEK_API_BASE"),
        model_names=r"deepseek-[^:]+$",
    ),
    "openrouter": Provider(
        url="https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
        url_variables=("OPENROUTER_BASE_URL", "OPENROUTER_API_BASE"),
    ),
    "xai": Provider(
        url="https://api.x.ai/v1",
        key_variables=("XAI_API_KEY",),
        url_variables=("XAI_BASE_URL", "XAI_API_BASE"),
        model_names="grok",
    ),
    "cerebras": Provider(
        url="https://api.cerebras.ai/v1",
        key_variables=("CEREBRAS_API_KEY",),
        url_variables=("CEREBRAS_BASE_URL", "CEREBRAS_API_BASE"),
    ),
    "huggingface": Provider(
        url="https://router.huggingface.co/v1",
        key_variables=("HF_TOKEN", "HUGGINGFACEHUB_API_TOKEN"),
        url_variables=("HF_BASE_URL",),
        synonyms=("hf", "hugging_face"),
    ),
    "vllm": Provider(
        url="http://127.0.0.1:8000/v1",
        key_variables=("VLLM_API_KEY",),
        url_variables=("VLLM_BASE_URL",),
    ),
    "llamacpp": Provider(
        url="http://127.0.0.1:8080/v1",
        key_variables=("LLAMA_API_KEY",),
        url_variables=("LLAMACPP_BASE_URL",),
        synonyms=("llama.cpp", "llama_cpp"),
    ),
}


@lru_cache(64)
def owner_of(url: str) -> str | None:
    """The provider whose own host this is. A default address on this machine is nobody's own."""
    host = _host_of(url)
    for name, provider in PROVIDERS.items():
        if provider.url.startswith("https://") and host == _host_of(provider.url):
            return name
        for other in provider.other_hosts:
            if host == other or (other.startswith(".") and host.endswith(other)):
                return name
    return None


@lru_cache(64)
def with_usual_path(url: str) -> str:
    """A provider's bare host, as Groq's SDK wants it, stands for the provider's usual address."""
    for provider in PROVIDERS.values():
        if provider.url.startswith("https://") and url.rstrip("/") == f"https://{_host_of(provider.url)}":
            return provider.url
    return url


def _host_of(url: str) -> str:
    try:
        return (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        return ""


def from_environment(*variables: str) -> str | None:
    """The value of the first of these variables that is not blank."""
    for name in variables:
        value = os.environ.get(name, "").strip()
        if value:
            return value
    return None
