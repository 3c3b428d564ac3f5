"""llama.cpp's server: a scripted one, and the real one."""

import os

from support.server import Reply, Server, text
from toolbind import init_chat_model
from toolbind.models.local.files import locate


class LlamaCpp(Server):
    """It describes itself as llama.cpp does, with a chat template that drops earlier calls."""

    def __init__(self, *replies, file="SmolLM3-3B.gguf", template="<tool_call>", keeps_calls=False):
        abilities = {"supports_tools": True, "supports_tool_calls": keeps_calls}
        props = Reply({"model_path": f"/models/{file}", "chat_template": template, "chat_template_caps": abilities})
        script = [text(reply) if isinstance(reply, str) else reply for reply in replies]
        super().__init__(*script, routes={"/props": props}, headers={"server": "llama.cpp"})

    def named_model(self, **fields):
        """Unlike `model()`, it knows before its first request what the server is."""
        return init_chat_model("llamacpp:m", base_url=self.base_url, **fields)

    @property
    def chats(self):
        return [request.json for request in self.requests if request.method == "POST"]


def real_server(model):
    """With the model's own template, and the key "test"."""
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(locate(model))
    params.n_ctx = 1024
    params.verbosity = -1
    params.hostnames = ["127.0.0.1"]
    params.api_keys = ["test"]
    params.ui = False
    params.offline = True
    if threads := os.environ.get("TOOLBIND_THREADS"):
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = int(threads)
    return xllamacpp.Server(params)
