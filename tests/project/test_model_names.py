"""Every hosted model that users are shown is one that its vendor's SDK lists, and does not call deprecated.

A provider with no SDK here has no list to check against, so its examples must say `NAME` or `…`.
"""

import inspect
import re
from pathlib import Path
from typing import get_args

import pytest
from anthropic._data.deprecated_models import DEPRECATED_MODELS
from anthropic.types import Model as ClaudeModel
from google.genai._gaos.types.interactions.model import Model as GeminiModel
from openai.types.shared import chat_model, responses_model

from toolbind.models.providers.hosts import PROVIDERS

ROOT = Path(__file__).parents[2]
FILES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.*"), *ROOT.glob("src/toolbind/**/*.py")]
# The table's patterns describe families, old ones too, and the converter names a tokenizer
NOT_EXAMPLES = {"src/toolbind/models/profiles.py", "src/toolbind/models/local/convert.py"}
ON_YOUR_MACHINE = {"ollama", "vllm", "llamacpp"}
WITH_SDK = {"openai", "azure_openai", "anthropic", "google_genai"}

REST = r"(?:[\w.-]*\w)?"
BARE_NAME = rf"(?<![\w-])(?:gpt-\d|chatgpt-|o[1-9]\b|claude-(?:\d|[a-z]+-\d)|gemini-(?:\d|flash|pro)){REST}"
UNCHECKABLE_NAME = (
    rf"(?<![\w/:-])(?:grok-\d|deepseek-[a-z]|(?:mistral|ministral|magistral|codestral|devstral)-[a-z\d]){REST}"
)


def literals(hint):
    if isinstance(hint, str):
        return {hint}
    return {name for inner in get_args(hint) for name in literals(inner)}


def deprecated_by_openai():
    """The SDK says so only in the text under each list."""
    sources = [inspect.getsource(module) for module in (chat_model, responses_model)]
    return {name for text in sources for name in re.findall(r'"([\w.-]+)"', text.partition("Deprecated values")[2])}


def names_after(providers, text):
    prefixes = [prefix for name in providers for prefix in (name, *PROVIDERS[name].synonyms)]
    return set(re.findall(rf"(?<![\w-])(?:{'|'.join(prefixes)}):([a-z](?:[\w./-]*\w)?)", text))


def faulty_names(text):
    listed = literals(responses_model.ResponsesModel) | literals(ClaudeModel) | literals(GeminiModel)
    current = listed - deprecated_by_openai() - set(DEPRECATED_MODELS)
    names = {*re.findall(BARE_NAME, text), *names_after(WITH_SDK, text)}
    unchecked = {*re.findall(UNCHECKABLE_NAME, text), *names_after(PROVIDERS.keys() - WITH_SDK - ON_YOUR_MACHINE, text)}
    return (names - current) | unchecked


def test_every_hosted_model_that_is_named_is_current():
    texts = {file.relative_to(ROOT).as_posix(): file.read_text(encoding="utf-8") for file in FILES}
    found = {(file, name) for file in texts.keys() - NOT_EXAMPLES for name in faulty_names(texts[file])}
    assert sorted(found) == []


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('create_agent("anthropic:claude-sonnet-4-5")', "claude-sonnet-4-5"),
        ("Use claude-opus-4-5.", "claude-opus-4-5"),
        ('azure_deployment="gpt-5"', "gpt-5"),
        ("--model openai:davinci", "davinci"),
        ("`gemini-1.5-pro`", "gemini-1.5-pro"),
        ("groq:llama-3.3-70b-versatile", "llama-3.3-70b-versatile"),
        ('init_chat_model("grok-4")', "grok-4"),
    ],
)
def test_the_check_finds_a_name_that_is_gone_deprecated_or_on_no_list(text, name):
    assert faulty_names(text) == {name}
