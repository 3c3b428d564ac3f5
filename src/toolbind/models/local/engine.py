"""A model loaded into llama.cpp, shared by every `ChatLocal` that asks for the same one."""

from __future__ import annotations

import atexit
import json
import os
import re
import sys
import threading
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Protocol
from weakref import WeakValueDictionary

from toolbind.errors import ModelError, require
from toolbind.models.local.files import locate
from toolbind.models.local.header import Metadata, read_metadata

DEFAULT_CONTEXT = 8192

# Token types in GGUF
_UNKNOWN = 2
_CONTROL = 3
_USER_DEFINED = 4

_loading = threading.Lock()
# By file, context size and thread count
_engines: WeakValueDictionary[tuple[Path, int | None, int | None], Engine] = WeakValueDictionary()
_latest: Engine | None = None  # Kept loaded for programs that make a new ChatLocal for each call
_exiting = threading.Event()


class _Server(Protocol):
    """What is used of `xllamacpp.Server`. The callback returns whether to stop."""

    listening_address: str

    def handle_chat_completions(self, body: bytes, callback: Callable[[bytes], bool], /) -> object: ...


def load(model: str, context: int | None, threads: int | None) -> Engine:
    """The engine for a model's name or path. The first call may download and convert the model."""
    global _latest
    with _loading:
        _import_llama_cpp()
    path = locate(model)
    with _loading:
        engine = _engines.get((path, context, threads))
        if engine is None:
            _latest = None  # Frees its memory before the next model needs it
            engine = Engine(path, context, threads)
            _engines[path, context, threads] = engine
        _latest = engine
    return engine


def _import_llama_cpp() -> None:
    """By default OpenMP's threads spin while they wait, which is several times slower once the cores are shared."""
    is_configured = "GOMP_SPINCOUNT" in os.environ or "OMP_WAIT_POLICY" in os.environ
    if is_configured or "xllamacpp" in sys.modules:
        require("xllamacpp", "local")
        return
    os.environ["GOMP_SPINCOUNT"] = "300"  # Read once, as the library loads
    try:
        require("xllamacpp", "local")
    finally:
        del os.environ["GOMP_SPINCOUNT"]


class Engine:
    """One loaded model. It takes requests in the Chat Completions shape, one at a time."""

    def __init__(self, path: Path, context: int | None, threads: int | None) -> None:
        metadata = read_metadata(path)
        architecture = metadata.get("general.architecture")
        trained_context = metadata.get(f"{architecture}.context_length", 2048)
        self.description = f"{metadata.get('general.name', '')} {architecture}"
        self.context: int = context or min(trained_context, DEFAULT_CONTEXT)
        self._control_token_start = _control_token_pattern(metadata)
        self._busy = threading.Lock()
        self._process_id = os.getpid()
        api_key = os.urandom(24).hex()
        try:
            self._server = _start_server(path, self.context, threads, api_key)
        except RuntimeError:
            raise ModelError(
                f"llama.cpp cannot load {path}. The file may be damaged, its architecture ({architecture!r}) unknown "
                f"to this version of xllamacpp, or a context of {self.context} tokens too large for the memory."
            ) from None
        self.has_tools_template = _template_supports_tools(self._server, api_key)

    def escape_control_tokens(self, value: Any) -> Any:
        """A JSON value with a zero-width space inside whatever spells a control token, so that it stays text."""
        if isinstance(value, str):
            return self._control_token_start.sub("\\g<1>\u200b", value)
        if isinstance(value, dict):
            return {self.escape_control_tokens(key): self.escape_control_tokens(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.escape_control_tokens(item) for item in value]
        return value

    def generate(self, body: bytes, emit: Callable[[Any], None], abandoned: Callable[[], bool]) -> None:
        """Block until the reply is over or nobody wants it. Requests take turns, since one fills every core."""

        def on_event(event: bytes) -> bool:
            emit(json.loads(event))
            return abandoned() or _exiting.is_set()

        if self._process_id != os.getpid():  # Its threads stayed in the parent, so the request would wait for ever
            raise ModelError("A loaded ChatLocal cannot be used after a fork. Start processes with 'spawn'.")
        with self._busy:
            if not abandoned() and not _exiting.is_set():
                self._server.handle_chat_completions(body, on_event)

    def unload(self) -> None:
        """Wait for the running request, and free the model."""
        with self._busy:
            del self._server


@atexit.register
def _unload_all() -> None:
    """llama.cpp crashes if the interpreter ends under a running request."""
    _exiting.set()
    with _loading:
        for engine in list(_engines.values()):
            engine.unload()


def _start_server(path: Path, context: int, threads: int | None, api_key: str) -> _Server:
    llama = require("xllamacpp", "local")
    params = llama.CommonParams()
    params.model.path = str(path)
    params.model_alias = {path.name}
    params.n_ctx = context
    params.verbosity = -1
    params.warmup = False
    if threads:
        params.cpuparams.n_threads = threads
        params.cpuparams_batch.n_threads = threads
    # The weights are repacked for the CPU, so a mapped file would count twice
    params.load_mode = llama.llama_load_mode.LLAMA_LOAD_MODE_NONE
    # A request can be stopped only between batches
    params.n_batch = 64
    params.n_ubatch = 64
    # Two prompts stay cached in the one context: a small model alternates between choosing calls and answering
    params.n_parallel = 2
    params.kv_unified = True
    params.slot_prompt_similarity = 0.3
    params.cache_ram_mib = 0
    params.cache_idle_slots = False
    # The library listens on a port even for use in-process. Nobody else gets the key
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [api_key]
    params.n_threads_http = 1
    params.ui = False
    params.offline = True
    params.endpoint_slots = False
    params.cors_origins = "http://127.0.0.1"
    server: _Server = llama.Server(params)
    return server


def _template_supports_tools(server: _Server, api_key: str) -> bool:
    address = server.listening_address.removeprefix("http://")
    with closing(HTTPConnection(address, timeout=60)) as connection:
        connection.request("GET", "/props", headers={"Authorization": f"Bearer {api_key}"})
        properties = json.load(connection.getresponse())
    return bool(properties["chat_template_caps"]["supports_tools"])


def _control_token_pattern(metadata: Metadata) -> re.Pattern[str]:
    """Matches the first character of each control token."""
    texts = metadata.get("tokenizer.ggml.tokens", ())
    token_types = metadata.get("tokenizer.ggml.token_type", ())
    spellings = []
    for text, token_type in zip(texts, token_types, strict=False):
        if len(text) > 1 and _is_control_token(text, token_type):
            spellings.append(re.escape(text))
    any_spelling = "|".join(spellings) or "(?!)"  # With no control tokens, nothing matches
    return re.compile(f"(?={any_spelling})(.)", re.DOTALL)


def _is_control_token(text: str, token_type: int) -> bool:
    if token_type == _USER_DEFINED:  # Some models mark their turns with such tokens
        return re.search(r"[|｜]|_turn>", text) is not None
    return token_type in (_UNKNOWN, _CONTROL)
