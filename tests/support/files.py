"""Small files, the ways in which programs write them as parts, and what each kind of server is sent for one."""

from base64 import b64encode

from support.providers import model_for, turn
from support.server import Server
from toolbind import AIMessage, AzureChatOpenAI, HumanMessage, ToolMessage, init_chat_model

# "chat" and "responses" are OpenAI's own, as Azure serves them. "compatible" is any other server of Chat Completions
VENDORS = ["anthropic", "responses", "chat", "mistral", "compatible", "gemini", "ollama"]
FILES = {
    "png": ("image", "image/png", b"\x89PNG\r\n\x1a\n"),
    "svg": ("image", "image/svg+xml", b"<svg/>"),
    "pdf": ("file", "application/pdf", b"%PDF-1.4"),
    "txt": ("file", "text/plain", b"Dear Ada"),
    "csv": ("file", "text/csv", b"year,total"),
    "doc": ("file", "application/msword", b"\xd0\xcf\x11\xe0"),
    "zip": ("file", "application/zip", b"PK\x03\x04"),
    "wav": ("audio", "audio/wav", b"RIFF\0\0\0\0WAVE"),
    "flac": ("audio", "audio/flac", b"fLaC\0\0"),
    "mp4": ("video", "video/mp4", b"\0\0\0\x18ftypmp42"),
}


def data_of(name):
    return b64encode(FILES[name][2]).decode()


def data_url_of(name):
    return f"data:{FILES[name][1]};base64,{data_of(name)}"


def url_of(name):
    return f"https://example.com/a.{name}"


def block(name, source="base64", **fields):
    """LangChain's current block for one of `FILES`. `source` is "base64", "url" or "file_id"."""
    kind, mime_type, _ = FILES[name]
    where = {"base64": data_of(name), "url": url_of(name), "file_id": "f1"}[source]
    return {"type": kind, source: where, "mime_type": mime_type, **fields}


def shapes(name, source):
    """The other ways to write what `block` writes, by who writes it so."""
    kind, mime_type, content = FILES[name]
    data = data_of(name)
    url = url_of(name) if source == "url" else data_url_of(name)
    claude_type = {"image": "image", "file": "document"}.get(kind)
    if source == "file_id":
        found = {"older LangChain": {"type": kind, "source_type": "id", "id": "f1", "mime_type": mime_type}}
        if name == "png":
            found["Responses"] = {"type": "input_image", "file_id": "f1"}
        if name == "pdf":
            found["Responses"] = {"type": "input_file", "file_id": "f1"}
            found["Chat"] = {"type": "file", "file": {"file_id": "f1"}}
            found["Mistral"] = {"type": "file", "file_id": "f1"}
        if name in ("png", "pdf"):
            found["Anthropic"] = {"type": claude_type, "source": {"type": "file", "file_id": "f1"}}
        return found
    if source == "url":
        found = {
            "older LangChain": {"type": kind, "source_type": "url", "url": url, "mime_type": mime_type},
            "LangChain for Gemini": {"type": "media", "file_uri": url, "mime_type": mime_type},
            "Gemini": {"fileData": {"fileUri": url, "mimeType": mime_type}},
            "Gemini's SDK": {"file_data": {"file_uri": url, "mime_type": mime_type}},
        }
        claude_source = {"type": "url", "url": url}
    else:
        found = {
            "older LangChain": {"type": kind, "source_type": "base64", "data": data, "mime_type": mime_type},
            "LangChain with a data URL": {"type": kind, "url": url},
            "LangChain for Gemini": {"type": "media", "data": content, "mime_type": mime_type},
            "Gemini": {"inlineData": {"data": data, "mimeType": mime_type}},
            "Gemini's SDK": {"inline_data": {"data": content, "mime_type": mime_type}},
        }
        claude_source = {"type": "base64", "data": data, "media_type": mime_type}
    if name in ("png", "pdf"):
        found["Anthropic"] = {"type": claude_type, "source": claude_source}
    if kind == "image":
        found["Chat"] = {"type": "image_url", "image_url": {"url": url}}
        found["Mistral"] = {"type": "image_url", "image_url": url}
        found["Responses"] = {"type": "input_image", "image_url": url}
    elif name == "pdf":
        found["Chat"] = {"type": "file", "file": {"file_data": url}}
        found["Mistral"] = {"type": "document_url", "document_url": url}
        found["Responses"] = {"type": "input_file", "file_url": url}
        if source == "base64":
            found["Responses"] = {"type": "input_file", "file_data": url, "filename": "file.pdf"}
    elif name == "txt" and source == "base64":
        text = content.decode()
        found["Anthropic"] = {"type": "document", "source": {"type": "text", "data": text, "media_type": mime_type}}
        found["LangChain's plain text"] = {"type": "text-plain", "text": text, "mime_type": mime_type}
        found["older LangChain's text"] = {"type": "file", "source_type": "text", "text": text}
    elif name == "wav" and source == "base64":
        found["Chat"] = {"type": "input_audio", "input_audio": {"data": data, "format": "wav"}}
        found["Mistral"] = {"type": "input_audio", "input_audio": data}
        found["Responses"] = {"type": "input_audio", "audio_url": url}
    elif name == "mp4":
        found["vLLM"] = {"type": "video_url", "video_url": {"url": url}}
    return found


class Vendor(Server):
    """A server that answers "ok", and a model that speaks to it."""

    def __init__(self, name, **fields):
        self.name = name
        protocol = name if name in ("anthropic", "responses", "gemini", "ollama") else "chat"
        super().__init__(always=turn(protocol, "ok"))
        if name in ("chat", "responses"):
            own = {"model": "gpt-5", "api_version": "preview", "use_responses_api": name == "responses"}
            self.chat = AzureChatOpenAI(azure_endpoint=self.url, api_key="test", **own | fields)
        elif name in ("mistral", "vllm"):
            self.chat = init_chat_model(f"{name}:mistral-medium-latest", base_url=self.url, api_key="test", **fields)
        else:
            self.chat = model_for(protocol, self, **fields)

    def body(self, messages):
        self.chat.invoke(messages)
        return self.requests[-1].json

    def for_message(self, part):
        return self.body([HumanMessage([part])])

    def for_result(self, part):
        called = AIMessage(tool_calls=[{"name": "look", "args": {}, "id": "abcdefghi"}])
        return self.body(["Look", called, ToolMessage([part], tool_call_id="abcdefghi")])

    def sent_part(self, part):
        """For Ollama, which has no parts, the whole message."""
        body = self.for_message(part)
        (message,) = body.get("messages") or body.get("input") or body["contents"]
        if self.name == "ollama":
            return message
        (sent,) = message.get("content") or message["parts"]
        return sent
