"""The providers that are known by name: where each lives, and which variables hold its key and address."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit


class Host(NamedTuple):
    url: str
    key_variables: str
    url_variables: str

    @property
    def is_hosted(self) -> bool:
        return self.url.startswith("https://")


HOSTS = {
    "openai": Host("https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL OPENAI_API_BASE"),
    "azure_openai": Host("", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT"),
    "anthropic": Host("https://api.anthropic.com", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL ANTHROPIC_API_URL"),
    "google_genai": Host(
        "https://generativelanguage.googleapis.com", "GOOGLE_API_KEY GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"
    ),
    "ollama": Host("http://127.0.0.1:11434", "OLLAMA_API_KEY", "OLLAMA_HOST"),
    "groq": Host("https://api.groq.com/openai/v1", "GROQ_API_KEY", "GROQ_BASE_URL GROQ_API_BASE"),
    "mistralai": Host("https://api.mistral.ai/v1", "MISTRAL_API_KEY", "MISTRAL_BASE_URL"),
    "deepseek": Host("https://api.deepseek.com", "DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL DEEPSEEK_API_BASE"),
    "openrouter": Host("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "OPENROUTER_BASE_URL OPENROUTER_API_BASE"),
    "xai": Host("https://api.x.ai/v1", "XAI_API_KEY", "XAI_BASE_URL XAI_API_BASE"),
    "cerebras": Host("https://api.cerebras.ai/v1", "CEREBRAS_API_KEY", "CEREBRAS_BASE_URL CEREBRAS_API_BASE"),
    "huggingface": Host("https://router.huggingface.co/v1", "HF_TOKEN HUGGINGFACEHUB_API_TOKEN", "HF_BASE_URL"),
    "vllm": Host("http://127.0.0.1:8000/v1", "VLLM_API_KEY", "VLLM_BASE_URL"),
    "llamacpp": Host("http://127.0.0.1:8080/v1", "LLAMA_API_KEY", "LLAMACPP_BASE_URL"),
}
_OWNERS = {urlsplit(host.url).hostname: name for name, host in HOSTS.items() if host.is_hosted}
_OWNERS["ollama.com"] = "ollama"
_DOMAINS = {".api.openai.com": "openai", ".openai.azure.com": "azure_openai", ".services.ai.azure.com": "azure_openai"}


def _hostname(url: str) -> str:
    try:
        return (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        return ""


@lru_cache(64)
def owner_of(url: str) -> str | None:
    """The provider whose own host this is."""
    name = _hostname(url)
    return _OWNERS.get(name) or next((owner for domain, owner in _DOMAINS.items() if name.endswith(domain)), None)


def from_environment(variables: str) -> str | None:
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables.split())), None)
