"""A model loaded into llama.cpp, shared by every `ChatLocal` that asks for the same one."""

from __future__ import annotations

import atexit
import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Protocol
from weakref import WeakValueDictionary, proxy

from toolbind.errors import ModelError, require
from toolbind.models.local.control_tokens import ControlTokens
from toolbind.models.local.files import locate
from toolbind.models.local.header import read_metadata
from toolbind.models.local.saved_prompts import SLOTS, SavedPrompts, prompts_folder
from toolbind.util.values import JsonObject

DEFAULT_CONTEXT = 8192

_loading = threading.Lock()
# By file, context size and thread count
_engines: WeakValueDictionary[tuple[Path, int | None, int | None], Engine] = WeakValueDictionary()
_latest: Engine | None = None  # Kept loaded for programs that make a new ChatLocal for each call
_exiting = threading.Event()


class _Server(Protocol):
    """What is used of `xllamacpp.Server`. The callback returns whether to stop."""

    listening_address: str

    def handle_chat_completions(self, body: bytes, callback: Callable[[bytes], bool], /) -> object: ...

    def handle_completions(self, body: bytes, callback: Callable[[bytes], bool], /) -> object: ...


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
        self.control_tokens = ControlTokens(metadata)
        self._busy = threading.Lock()
        self._process_id = os.getpid()
        self._api_key = os.urandom(24).hex()
        folder = prompts_folder()
        try:
            self._server = _start_server(path, self.context, threads, self._api_key, folder)
        except RuntimeError:
            raise ModelError(
                f"llama.cpp cannot load {path}. The file may be damaged, its architecture ({architecture!r}) unknown "
                f"to this version of xllamacpp, or a context of {self.context} tokens too large for the memory."
            ) from None
        properties = self._request("GET", "/props", None) or {}
        self.template: str = properties["chat_template"]
        self.has_tools_template: bool = properties["chat_template_caps"]["supports_tools"]
        self.template_keeps_calls: bool = properties["chat_template_caps"]["supports_tool_calls"]
        # Through a proxy, since a cycle would keep the model in memory until the collector runs
        self._saved_prompts = SavedPrompts(proxy(self), folder, _identity(path)) if folder else None

    def generate(
        self, body: bytes, emit: Callable[[Any], None], abandoned: Callable[[], bool], save_prompt: bool
    ) -> None:
        """Block until the reply is over or nobody wants it. Requests take turns, since one fills every core."""

        def should_stop() -> bool:
            return abandoned() or _exiting.is_set()

        def on_event(event: bytes) -> bool:
            emit(json.loads(event))
            return should_stop()

        if self._process_id != os.getpid():  # Its threads stayed in the parent, so the request would wait for ever
            raise ModelError("A loaded ChatLocal cannot be used after a fork. Start processes with 'spawn'.")
        with self._busy:
            if save_prompt and self._saved_prompts and not should_stop():
                self._saved_prompts.prepare(json.loads(body), should_stop)
            if not should_stop():
                self._server.handle_chat_completions(body, on_event)

    def evaluate(self, tokens: list[int], slot: int, should_stop: Callable[[], bool]) -> bool:
        """Read the tokens into a slot, and write nothing. False if that was stopped or refused."""
        events = []

        def on_event(event: bytes) -> bool:
            events.append(json.loads(event))
            return should_stop()

        request = {"prompt": tokens, "id_slot": slot, "max_tokens": 0, "stream": True, "return_progress": True}
        self._server.handle_completions(json.dumps(request).encode(), on_event)
        return not should_stop() and not any("error" in event for event in events)

    def post(self, path: str, body: JsonObject) -> JsonObject | None:
        """For the routes that the library offers only over its port. `None` if the engine refuses."""
        return self._request("POST", path, json.dumps(body))

    def _request(self, method: str, path: str, body: str | None) -> JsonObject | None:
        address = self._server.listening_address.removeprefix("http://")
        with closing(HTTPConnection(address, timeout=60)) as connection:
            connection.request(method, path, body, headers={"Authorization": f"Bearer {self._api_key}"})
            response = connection.getresponse()
            if response.status != 200:
                return None
            answer: JsonObject = json.load(response)
        return answer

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


def _start_server(path: Path, context: int, threads: int | None, api_key: str, prompts: Path | None) -> _Server:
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
    params.n_parallel = SLOTS
    params.kv_unified = True
    params.slot_prompt_similarity = 0.3
    params.cache_ram_mib = 0
    params.cache_idle_slots = False
    if prompts:
        params.slot_save_path = f"{prompts}{os.sep}"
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


def _identity(path: Path) -> str:
    """Changes with the model's file, and with the engine."""
    stat = path.stat()
    return f"{path} {stat.st_size} {stat.st_mtime_ns} {require('xllamacpp', 'local').__version__}"
