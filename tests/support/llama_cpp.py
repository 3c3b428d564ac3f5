"""A scripted server that describes itself as llama.cpp does, with a chat template that drops earlier calls."""

from support.server import Reply, Server, text
from toolbind import init_chat_model


class LlamaCpp(Server):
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
