"""Which host a model talks to, and with which key. A mock transport stands in for the network."""

import httpx2
import pytest

from toolbind import (
    AuthenticationError,
    AzureChatOpenAI,
    ChatAnthropic,
    ChatOllama,
    ChatOpenAI,
    ModelError,
    init_chat_model,
)

CHAT = "/chat/completions"
PRESETS = {
    "openai": ("OPENAI_API_KEY", "https://api.openai.com/v1/responses"),
    "anthropic": ("ANTHROPIC_API_KEY", "https://api.anthropic.com/v1/messages"),
    "google_genai": ("GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent"),
    "groq": ("GROQ_API_KEY", f"https://api.groq.com/openai/v1{CHAT}"),
    "mistralai": ("MISTRAL_API_KEY", f"https://api.mistral.ai/v1{CHAT}"),
    "deepseek": ("DEEPSEEK_API_KEY", f"https://api.deepseek.com{CHAT}"),
    "openrouter": ("OPENROUTER_API_KEY", f"https://openrouter.ai/api/v1{CHAT}"),
    "xai": ("XAI_API_KEY", f"https://api.x.ai/v1{CHAT}"),
    "cerebras": ("CEREBRAS_API_KEY", f"https://api.cerebras.ai/v1{CHAT}"),
    "huggingface": ("HF_TOKEN", f"https://router.huggingface.co/v1{CHAT}"),
    "vllm": ("VLLM_API_KEY", f"http://127.0.0.1:8000/v1{CHAT}"),
    "llama.cpp": ("LLAMA_API_KEY", f"http://127.0.0.1:8080/v1{CHAT}"),
    "ollama": ("OLLAMA_API_KEY", "http://127.0.0.1:11434/api/chat"),
}


def request_of(make, *args, **fields):
    seen = []
    transport = httpx2.MockTransport(lambda request: seen.append(request) or httpx2.Response(418))
    with pytest.raises(ModelError) as raised:
        make(*args, http_client=httpx2.Client(transport=transport, trust_env=False), **fields).invoke("Hi")
    if not seen:
        raise raised.value
    return seen[0]


@pytest.fixture
def all_keys(monkeypatch):
    for variable, _ in PRESETS.values():
        monkeypatch.setenv(variable, f"key-of-{variable}")


def keys_in(request):
    return [value.partition("key-of-")[2] for value in request.headers.values() if "key-of-" in value]


@pytest.mark.parametrize("provider", PRESETS)
def test_each_provider_gets_its_own_key_and_no_other(all_keys, provider):
    request = request_of(init_chat_model, f"{provider}:m")
    assert (*keys_in(request), str(request.url)) == PRESETS[provider]


def test_a_missing_key_is_never_made_up_for_with_another(all_keys, monkeypatch):
    assert keys_in(request_of(ChatOpenAI, "m", base_url="https://api.groq.com/openai/v1")) == ["GROQ_API_KEY"]
    monkeypatch.delenv("GROQ_API_KEY")
    monkeypatch.delenv("VLLM_API_KEY")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    with pytest.raises(AuthenticationError, match="GROQ_API_KEY"):
        request_of(init_chat_model, "groq:m")
    with pytest.raises(AuthenticationError, match="GROQ_API_KEY"):
        request_of(ChatOpenAI, "m", base_url="https://API.groq.com/openai/v1")
    assert keys_in(request_of(init_chat_model, "vllm:m")) == []


def test_openai_uses_responses_only_on_its_own_host(all_keys, monkeypatch):
    assert request_of(ChatOpenAI, "m", use_responses_api=False).url.path == f"/v1{CHAT}"
    assert request_of(ChatOpenAI, "m", stop="END").url.path == f"/v1{CHAT}"
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1/")
    assert str(request_of(ChatOpenAI, "m").url) == f"http://127.0.0.1:1/v1{CHAT}"
    assert request_of(ChatOpenAI, "m", use_responses_api=True).url.path == "/v1/responses"


def test_groqs_address_may_be_written_as_its_sdk_wants_it(all_keys, monkeypatch):
    monkeypatch.setenv("GROQ_BASE_URL", "https://api.groq.com/")
    assert str(request_of(init_chat_model, "groq:m").url) == PRESETS["groq"][1]


def test_langchains_argument_names():
    fields = {
        "model_name": "m",
        "openai_api_key": "k",
        "openai_api_base": "http://127.0.0.1:1",
        "max_completion_tokens": 5,
    }
    fields |= {"model_kwargs": {"user": "u"}, "extra_body": {"top_k": 3}, "default_headers": {"X-Team": "a"}}
    request = request_of(ChatOpenAI, **fields)
    assert request.content.startswith(b'{"model":"m","max_tokens":5,"user":"u","stream":false,"top_k":3,')
    assert request.headers["authorization"] == "Bearer k"
    assert request.headers["x-team"] == "a"


def test_azure(monkeypatch):
    root = "https://mine.openai.azure.com"
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{root}/")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "k")
    classic = request_of(AzureChatOpenAI, azure_deployment="d", api_version="2024-10-21")
    assert str(classic.url) == f"{root}/openai/deployments/d{CHAT}?api-version=2024-10-21"
    assert classic.headers["api-key"] == "k" and "authorization" not in classic.headers
    modern = request_of(init_chat_model, "azure_openai:d", use_responses_api=True, azure_ad_token_provider=lambda: "t")
    assert str(modern.url) == f"{root}/openai/v1/responses"
    assert modern.headers["authorization"] == "Bearer t"


def test_anthropics_auth_token(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "t")
    assert request_of(ChatAnthropic, "m").headers["authorization"] == "Bearer t"


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":11500", "http://127.0.0.1:11500"),
        ("box", "http://box:11434"),
        ("::1", "http://[::1]:11434"),
        ("https://box/v1/", "https://box"),
    ],
)
def test_ollama_host_as_people_write_it(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert str(request_of(ChatOllama, "m").url) == f"{url}/api/chat"


def test_names(monkeypatch):
    assert (
        init_chat_model("ollama:qwen3:8b").model
        == init_chat_model("qwen3:8b", model_provider="ollama").model
        == "qwen3:8b"
    )
    assert [type(init_chat_model(name)) for name in ("gpt-5", "claude-opus-5")] == [ChatOpenAI, ChatAnthropic]
    assert init_chat_model("local:some/model").model == "some/model"
    assert init_chat_model().model == init_chat_model("local:").model == init_chat_model("local").model
    monkeypatch.setenv("TOOLBIND_MODEL", "ollama:phi4")
    assert init_chat_model(temperature=0).model == "phi4"
    with pytest.raises(ValueError, match="Did you mean 'ollama'"):
        init_chat_model("olama:phi4")
    with pytest.raises(ValueError, match="openai:NAME"):
        init_chat_model("openai:")
