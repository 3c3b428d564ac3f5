"""Finding, downloading and converting models."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.tiny_llama import write_tiny_llama

from toolbind import ChatLocal, ModelError, ModelNotFoundError

COMMIT = "c" * 40
PROGRAM = """
import sys, toolbind
for name in sys.argv[1:]:
    try:
        toolbind.ChatLocal(name, max_tokens=1).invoke("Hi", grammar='root ::= "a"')
        print("answered")
    except toolbind.ModelError as error:
        print(type(error).__name__)
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLBIND_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TOOLBIND_THREADS", "1")
    return tmp_path / "cache" / "models"


@pytest.fixture
def folder(tmp_path):
    return write_tiny_llama(tmp_path / "my modèl")


def answers(name):
    return ChatLocal(name, max_tokens=1).invoke("Hi", grammar='root ::= "a"').text == "a"


def start(*names, **variables):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", PROGRAM, *names], env={**os.environ, **variables}, **pipes)


def test_a_folder_is_converted_once_and_again_when_it_changes(folder, capsys):
    assert answers(folder)
    output, progress = capsys.readouterr()
    assert output == "" and "Converting" in progress and "100%" in progress and " MB" in progress
    assert answers(folder / "model.safetensors") and capsys.readouterr().err == ""
    os.utime(folder / "model.safetensors", (0, 0))
    assert answers(folder) and "Converting" in capsys.readouterr().err


def test_a_suffix_chooses_the_quantization_and_a_gguf_loads_as_it_is(folder, cache, tmp_path):
    assert answers(f"{folder}:Q8_0") and answers(f"{folder}:f16")
    small, large = sorted(cache.glob("*.gguf"), key=lambda path: path.stat().st_size)
    assert small.stat().st_size < large.stat().st_size
    (builds := tmp_path / "builds").mkdir()
    shutil.copy(small, builds / "tiny-Q8_0.gguf")
    assert answers(builds / "tiny-Q8_0.gguf") and answers(builds) and answers(f"{builds}:q8_0")
    with pytest.raises(ModelNotFoundError, match=r"tiny-Q8_0\.gguf"):
        answers(f"{builds}:q2_k")


def test_an_interrupted_conversion_leaves_nothing_broken(folder, cache, monkeypatch):
    class Interrupting:
        isatty = flush = staticmethod(lambda: False)

        def write(self, text):
            if "%" in text:
                raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sys, "stderr", Interrupting())
        answers(folder)
    assert {path.suffix for path in cache.iterdir()} <= {".lock"}
    assert answers(folder)


def test_two_processes_convert_once(folder):
    results = [process.communicate() for process in (start(folder), start(folder))]
    assert [output for output, _ in results] == ["answered\n"] * 2
    assert sum("Converting" in errors for _, errors in results) == 1


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "mamba"}, "architecture is 'mamba'"),
        ({"rope_scaling": {"rope_type": "yarn"}}, "RoPE"),
        ({"hidden_act": "gelu"}, "activation"),
        ({"model_type": "smollm3", "use_sliding_window": True}, "sliding window"),
        ({"model_type": "smollm3", "no_rope_layers": [0]}, "layers without RoPE"),
    ],
)
def test_a_model_that_would_not_convert_faithfully_is_refused(tmp_path, config, cause):
    with pytest.raises(ModelError, match=f"{cause}.*GGUF"):
        answers(write_tiny_llama(tmp_path / "other", **config))


SCALES = {"attention_multiplier": 0.1, "embedding_multiplier": 2.0, "residual_multiplier": 0.5, "logits_scaling": 4.0}


@pytest.mark.parametrize("config", [{"model_type": "smollm3"}, {"model_type": "granite", **SCALES}])
def test_the_relatives_of_llama_convert_and_run(tmp_path, config):
    assert answers(write_tiny_llama(tmp_path / "relative", **config))


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
def test_a_truncated_source_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-20])
    with pytest.raises(ModelError, match=name):
        answers(folder)


@pytest.mark.parametrize("kept", [0, 3, 200, -2000])
def test_a_damaged_gguf_is_named(folder, cache, tmp_path, kept):
    answers(folder)
    (tmp_path / "cut.gguf").write_bytes(next(cache.glob("*.gguf")).read_bytes()[:kept])
    with pytest.raises(ModelError, match=r"cut\.gguf"):
        answers(tmp_path / "cut.gguf")


@pytest.mark.parametrize("name", ["", "smollm2", "./missing", "models/missing.gguf", "a/b/c"])
def test_what_is_neither_a_path_nor_a_hub_name_is_not_found(name):
    with pytest.raises(ModelNotFoundError, match="neither"):
        answers(name)


class Hub(BaseHTTPRequestHandler):
    """Just enough of Hugging Face."""

    def do_GET(self):
        path = self.path.partition("?")[0]
        self.server.paths.append(path)
        body = None
        for name, files in self.server.repositories.items():
            siblings = [{"rfilename": file, "size": len(data)} for file, data in files.items()]
            if path == f"/api/models/{name}":
                body = json.dumps({"id": name, "sha": COMMIT, "siblings": siblings}).encode()
            elif path.startswith(f"/{name}/resolve/"):
                body = files.get(path.split("/", 5)[5])
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Length", str(len(body or b"")))
        self.send_header("ETag", hashlib.sha256(body or b"").hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        self.wfile.write(body if body and self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


def test_hub_models_are_fetched_once_and_then_need_no_network(folder, cache, tmp_path):
    answers(folder)
    sources = {path.name: path.read_bytes() for path in folder.iterdir()}
    hub = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    hub.paths = []
    hub.repositories = {
        "me/raw": {**sources, "onnx/model.onnx": b"unwanted"},
        "me/built": {"m-Q4_K_M.gguf": next(cache.glob("*.gguf")).read_bytes(), "m-Q8_0.gguf": b"unwanted"},
        "me/mamba": {"config.json": b'{"model_type": "mamba"}', "model.safetensors": b"unwanted"},
    }
    threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
    variables = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "hf")}
    variables |= {"HF_HUB_CACHE": str(tmp_path / "hf" / "hub"), "HF_HUB_OFFLINE": "0", "HF_TOKEN": ""}
    try:
        output, errors = start("me/raw", "me/built", "me/mamba", "me/missing", **variables).communicate()
    finally:
        hub.shutdown()
        hub.server_close()
    assert output.split() == ["answered", "answered", "ModelError", "ModelNotFoundError"], errors
    assert "Downloading me/raw (1 MB)" in errors
    assert not [path for path in hub.paths if "onnx" in path or "Q8_0" in path or "mamba/resolve/main/model" in path]

    output, errors = start("me/raw", "me/built", "me/raw:q8_0", "me/missing", **variables).communicate()
    assert output.split() == ["answered", "answered", "answered", "ModelConnectionError"], errors
