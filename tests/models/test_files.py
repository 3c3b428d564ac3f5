"""Images, documents, audio and video: each shape goes out in the vendor's form, or is refused before sending."""

import json
from base64 import b64encode, urlsafe_b64encode
from contextlib import ExitStack
from typing import Literal, NotRequired, Required, TypedDict

import pytest
from support.files import FILES, VENDORS, Vendor, block, data_of, data_url_of, shapes, url_of
from support.sdk_types import faults

from toolbind import AIMessage, HumanMessage, ScriptedModel, SystemMessage, ToolMessage, create_agent, tool

SOURCES = ["base64", "url", "file_id"]
# The files that each vendor is sent as data, by URL and by id. The others are refused
TAKEN = {
    "anthropic": ("png pdf txt csv", "png pdf", "png pdf txt csv"),
    "responses": ("png pdf txt csv doc wav", "png pdf txt csv doc", "png pdf txt csv doc wav"),
    "chat": ("png pdf txt csv wav", "png", "pdf"),
    "mistral": ("png pdf txt csv doc wav flac",) * 3,
    "compatible": (" ".join(FILES),) * 3,
    "gemini": ("png pdf txt csv doc wav flac mp4",) * 3,
    "ollama": ("png txt csv", "", ""),
}
CELLS = [(vendor, name, source) for vendor in VENDORS for name in FILES for source in SOURCES]
SENT = [cell for cell in CELLS if cell[1] in TAKEN[cell[0]][SOURCES.index(cell[2])].split()]
REFUSED = [cell for cell in CELLS if cell not in SENT]
PNG = data_of("png")


@pytest.fixture(scope="module")
def vendors():
    with ExitStack() as stack:
        yield {name: stack.enter_context(Vendor(name)) for name in VENDORS}


# Mistral's SDK is not installed. These have the fields of its `ContentChunk` in version 3.12
class MistralText(TypedDict):
    type: Required[Literal["text"]]
    text: Required[str]


class MistralImage(TypedDict):
    type: Required[Literal["image_url"]]
    image_url: Required[str | dict]


class MistralDocument(TypedDict):
    type: Required[Literal["document_url"]]
    document_url: Required[str]
    document_name: NotRequired[str]


class MistralFile(TypedDict):
    type: Required[Literal["file"]]
    file_id: Required[str]


class MistralAudio(TypedDict):
    type: Required[Literal["input_audio"]]
    input_audio: Required[str]


def faults_for(vendor, body):
    if vendor == "anthropic":
        from anthropic.types import MessageCreateParams

        return faults(body, MessageCreateParams)
    if vendor == "responses":
        from openai.types.responses import ResponseCreateParams

        return faults(body, ResponseCreateParams)
    if vendor == "chat":
        from openai.types.chat import CompletionCreateParams

        return faults(body, CompletionCreateParams)
    if vendor == "mistral":
        chunk = MistralText | MistralImage | MistralDocument | MistralFile | MistralAudio
        return faults([message["content"] for message in body["messages"]], list[str | list[chunk] | None])
    if vendor == "gemini":
        from google.genai.types import Content

        for content in body["contents"]:
            Content.model_validate_json(json.dumps(content))  # It forbids unknown fields
    if vendor == "ollama":
        return faults([message.get("images", []) for message in body["messages"]], list[list[str]])
    return []


def holds(body, name, source):
    wanted = {"base64": [data_of(name), FILES[name][2].decode("latin-1")], "url": [url_of(name)], "file_id": ['"f1"']}
    return any(each in json.dumps(body) for each in wanted[source])


@pytest.mark.parametrize(("vendor", "name", "source"), SENT)
def test_every_shape_of_a_file_that_the_vendor_takes_fits_its_types(vendors, vendor, name, source):
    for writer, part in {"LangChain": block(name, source), **shapes(name, source)}.items():
        body = vendors[vendor].for_message(part)
        assert faults_for(vendor, body) == [], writer
        assert holds(body, name, source), writer


@pytest.mark.parametrize(("vendor", "name", "source"), REFUSED)
def test_a_file_that_the_vendor_cannot_take_is_refused_before_sending(vendors, vendor, name, source):
    server = vendors[vendor]
    before = len(server.requests)
    with pytest.raises(ValueError, match=r"cannot take part 2 of a user message, .* \(.*/.*\)\. [A-Z]"):
        server.body([HumanMessage(["Look", block(name, source)])])
    assert len(server.requests) == before


@pytest.mark.parametrize(("vendor", "name", "source"), CELLS)
def test_every_shape_of_a_file_in_a_result_fits_the_vendors_types(vendors, vendor, name, source):
    for writer, part in {"LangChain": block(name, source), **shapes(name, source)}.items():
        body = vendors[vendor].for_result(part)
        assert faults_for(vendor, body) == [], writer
        assert holds(body, name, source) or "[Not shown: " in json.dumps(body), writer


@pytest.mark.parametrize(("vendor", "name", "source"), REFUSED)
def test_a_file_that_the_vendor_cannot_take_is_a_note_in_a_result(vendors, vendor, name, source):
    assert f"({FILES[name][1]})" in json.dumps(vendors[vendor].for_result(block(name, source)))


@pytest.mark.parametrize("name", ["png", "txt", "csv"])
@pytest.mark.parametrize("vendor", VENDORS)
def test_images_and_text_files_in_a_result_reach_every_vendor(vendors, vendor, name):
    assert holds(vendors[vendor].for_result(block(name)), name, "base64")


def test_the_check_of_the_types_notices_a_fault():
    body = {"messages": [{"content": [{"type": "file", "file": {"file_id": "f1"}}]}]}
    assert faults_for("mistral", body)


@pytest.mark.parametrize(
    ("vendor", "part"),
    [
        ("anthropic", {"type": "image", "source": {"type": "base64", "media_type": "image/heic", "data": PNG}}),
        ("anthropic", {"type": "document", "source": {"type": "content", "content": "Hi"}, "title": "A"}),
        ("anthropic", {"type": "document", "source": {"type": "file", "file_id": "f1"}, "newer": 1}),
        ("anthropic", {"type": "container_upload", "file_id": "f1"}),
        ("responses", {"type": "input_file", "file_data": data_url_of("zip"), "filename": "a.zip"}),
        ("responses", {"type": "input_image", "file_id": "f1", "detail": "original", "newer": 1}),
        ("responses", {"type": "input_audio", "file_id": "f1", "format": {"type": "audio/pcm", "sample_rate": 8000}}),
        ("chat", {"type": "file", "file": {"file_data": data_url_of("doc"), "filename": "a.doc"}}),
        ("chat", {"type": "image_url", "image_url": {"url": url_of("svg"), "detail": "low"}}),
        ("mistral", {"type": "document_url", "document_url": url_of("zip"), "document_name": "a"}),
        ("mistral", {"type": "image_url", "image_url": url_of("png")}),
        ("gemini", {"fileData": {"fileUri": "files/a"}, "videoMetadata": {"fps": 2}}),
        ("gemini", {"inline_data": {"data": data_of("zip"), "mime_type": "application/zip"}}),
        ("compatible", {"type": "image_url", "image_url": {"url": "file:///srv/a.png"}, "uuid": "a"}),
        ("compatible", {"type": "image_url", "image_url": None, "uuid": "a"}),
        ("compatible", {"type": "image_embeds", "image_embeds": PNG}),
        ("compatible", {"type": "audio_url", "audio_url": {"url": data_url_of("flac")}}),
        ("compatible", {"type": "input_video", "input_video": {"data": data_of("mp4")}}),
        ("compatible", {"type": "video", "video": [url_of("png"), url_of("png")]}),
        ("compatible", {"type": "file", "file": {"file_data": url_of("pdf"), "filename": "a.pdf"}}),
    ],
)
def test_a_vendors_own_form_goes_unchanged(vendors, vendor, part):
    assert vendors[vendor].sent_part(part) == part


def test_langchains_wrapping_of_a_vendors_part_is_taken_off(vendors):
    upload = {"type": "container_upload", "file_id": "f1"}
    assert vendors["anthropic"].sent_part({"type": "non_standard", "value": upload}) == upload


def test_langchains_bookkeeping_on_a_vendors_part_is_not_sent(vendors):
    part = {"type": "image_url", "image_url": {"url": url_of("png")}}
    assert vendors["chat"].sent_part({**part, "id": "lc_1", "index": 0}) == part


@pytest.mark.parametrize("place", [None, "extras", "metadata"])
@pytest.mark.parametrize(
    ("vendor", "name", "options", "wanted"),
    [
        ("anthropic", "pdf", {"citations": {"enabled": True}, "title": "A", "context": "B"}, None),
        ("anthropic", "png", {"cache_control": {"type": "ephemeral"}}, None),
        ("responses", "pdf", {"filename": "a.pdf", "detail": "low"}, None),
        ("responses", "png", {"detail": "low", "prompt_cache_breakpoint": {"mode": "explicit"}}, None),
        ("chat", "pdf", {"filename": "a.pdf"}, {"file": {"file_data": data_url_of("pdf"), "filename": "a.pdf"}}),
        ("chat", "png", {"detail": "low"}, {"image_url": {"url": data_url_of("png"), "detail": "low"}}),
        ("chat", "txt", {"title": "A letter", "context": "Of 1843"}, {"text": "A letter\n\nOf 1843\n\nDear Ada"}),
        ("mistral", "pdf", {"filename": "a.pdf"}, {"document_name": "a.pdf"}),
        ("gemini", "mp4", {"video_metadata": {"fps": 2}}, {"videoMetadata": {"fps": 2}}),
        ("gemini", "png", {"media_resolution": "LOW"}, {"mediaResolution": {"level": "LOW"}}),
    ],
)
def test_a_parts_options_reach_the_vendor(vendors, vendor, name, options, wanted, place):
    part = block(name, **({place: options} if place else options))
    assert (wanted or options).items() <= vendors[vendor].sent_part(part).items()


@pytest.mark.parametrize(
    ("part", "wanted"),
    [
        (block("mp4", "url"), {"type": "video_url", "video_url": {"url": url_of("mp4")}}),
        (block("wav", "url"), {"type": "audio_url", "audio_url": {"url": url_of("wav")}}),
        (block("flac"), {"type": "input_audio", "input_audio": {"data": data_of("flac"), "format": "flac"}}),
        (block("pdf", "url"), {"type": "file", "file": {"file_data": url_of("pdf"), "filename": "file.pdf"}}),
    ],
)
def test_a_compatible_server_gets_the_forms_that_openai_lacks(vendors, part, wanted):
    assert vendors["compatible"].sent_part(part) == wanted


@pytest.mark.parametrize(
    "fields",
    [
        {"base64": PNG},
        {"base64": PNG, "mime_type": "image/jpeg"},
        {"base64": PNG, "mime_type": "application/octet-stream"},
        {"base64": PNG, "mime_type": "Image/PNG; name=a"},
        {"base64": PNG.encode()},
        {"base64": PNG.rstrip("=")},
        {"base64": f"{PNG[:4]}\n{PNG[4:]}\n"},
        {"base64": data_url_of("png")},
        {"data": FILES["png"][2]},
    ],
    ids=str,
)
def test_an_image_is_sent_as_what_its_bytes_are(vendors, fields):
    sent = vendors["anthropic"].sent_part({"type": "image", **fields})
    assert sent["source"] == {"type": "base64", "media_type": "image/png", "data": PNG}


def test_base64_in_the_alphabet_of_googles_sdk_is_read(vendors):
    jpeg = b"\xff\xd8\xff\xfb\xef\xbe"
    part = {"inline_data": {"data": urlsafe_b64encode(jpeg).decode(), "mime_type": "image/jpeg"}}
    assert vendors["anthropic"].sent_part(part)["source"]["data"] == b64encode(jpeg).decode()


@pytest.mark.parametrize("part", [{"type": "file", "url": "data:,a%20b"}, {"type": "file", "data": b"a b"}])
def test_a_file_with_no_type_that_reads_as_text_is_text(vendors, part):
    assert vendors["anthropic"].sent_part(part)["source"] == {"type": "text", "media_type": "text/plain", "data": "a b"}


@pytest.mark.parametrize(
    ("part", "mime_type"),
    [
        ({"type": "video", "url": "https://example.com/watch"}, "video/mp4"),
        ({"type": "audio", "url": "https://example.com/a.mp4?v=1"}, "audio/mp4"),
        ({"type": "file", "url": "https://example.com/get.php?id=1"}, "application/pdf"),
        ({"type": "media", "file_uri": "https://www.youtube.com/watch?v=a"}, None),
        ({"type": "file", "file_id": "files/a"}, None),
        ({"type": "audio", "url": "gs://a/b", "mime_type": "audio/pcm;rate=16000"}, "audio/pcm;rate=16000"),
    ],
)
def test_the_type_that_gemini_is_told_for_a_link(vendors, part, mime_type):
    assert vendors["gemini"].sent_part(part)["fileData"].get("mimeType") == mime_type


@pytest.mark.parametrize("vendor", [vendor for vendor in VENDORS if vendor != "compatible"])
@pytest.mark.parametrize(
    ("part", "advice"),
    [
        ({"type": "image", "path": "cat.png"}, "No file was found in it"),
        ({"type": "image", "url": "photos/cat.png"}, "give it as `base64`"),
        ({"type": "image", "base64": "not base64!"}, "not base64"),
        ({"type": "image", "url": "data:image/png;base64,"}, "It is empty"),
    ],
)
def test_a_faulty_part_is_refused_with_its_cause(vendors, vendor, part, advice):
    with pytest.raises(ValueError, match=advice):
        vendors[vendor].for_message(part)


def test_a_refusal_does_not_quote_a_signed_url(vendors):
    with pytest.raises(ValueError, match="a video") as caught:
        vendors["anthropic"].for_message({"type": "video", "url": "https://example.com/a?signature=SECRET"})
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize("vendor", ["anthropic", "chat", "mistral"])
def test_an_image_in_a_system_prompt_that_holds_only_text_is_refused(vendors, vendor):
    with pytest.raises(ValueError, match="Move the part to a user's message"):
        vendors[vendor].body([SystemMessage([block("png")]), "Hi"])


def test_a_text_file_in_claudes_system_prompt_is_text(vendors):
    body = vendors["anthropic"].body([SystemMessage([block("txt")]), "Hi"])
    assert body["system"] == [{"type": "text", "text": "Dear Ada"}]


@pytest.mark.parametrize("vendor", VENDORS)
@pytest.mark.parametrize(
    "record",
    [
        {"type": "document", "url": "https://example.com/a", "content": "FOUND"},
        {"type": "file", "title": "FOUND", "text": "a"},
        {"type": "search_result", "url": "https://example.com/a", "title": "FOUND"},
        {"type": "row", "value": "FOUND"},
    ],
)
def test_a_record_in_a_result_is_sent_as_its_json(vendors, vendor, record):
    assert json.dumps(json.dumps(record)) in json.dumps(vendors[vendor].for_result(record))


def test_claudes_own_blocks_stay_in_a_result(vendors):
    found = {"type": "search_result", "source": "wiki", "title": "A", "content": [{"type": "text", "text": "B"}]}
    assert vendors["anthropic"].for_result(found)["messages"][-1]["content"][0]["content"] == [found]


def test_a_note_keeps_the_link(vendors):
    note = vendors["ollama"].for_result(block("png", "url"))["messages"][-1]["content"]
    assert note == "[Not shown: an image (image/png) at https://example.com/a.png]"


@pytest.mark.parametrize("vendor", VENDORS)
@pytest.mark.parametrize("part", [block("svg"), shapes("svg", "base64")["Chat"], block("png", base64="?")])
def test_an_image_that_no_model_reads_is_a_note_in_a_result(vendors, vendor, part):
    assert "[Not shown: an image" in json.dumps(vendors[vendor].for_result(part))


def test_a_pdf_in_a_result_is_a_note_for_a_server_that_has_no_part_for_files():
    with Vendor("vllm") as server:
        assert server.for_result(block("pdf"))["messages"][-1]["content"] == "[Not shown: a file (application/pdf)]"


@pytest.mark.parametrize("vendor", ["chat", "responses"])
def test_audio_in_a_result_goes_only_to_a_model_that_takes_audio(vendor):
    called = AIMessage(tool_calls=[{"name": "record", "args": {}, "id": "a"}])
    history = ["Listen", called, ToolMessage([block("wav")], tool_call_id="a")]
    with Vendor(vendor) as deaf, Vendor(vendor, model="gpt-audio") as hearing:
        assert not holds(deaf.body(history), "wav", "base64")
        assert holds(hearing.body(history), "wav", "base64")


@pytest.mark.parametrize(
    ("part", "is_inside"),
    [(block("png"), True), (block("pdf"), True), (block("wav"), False), (block("png", "url"), False)],
)
def test_gemini_gets_inside_a_result_only_what_a_result_can_hold(vendors, part, is_inside):
    last = vendors["gemini"].for_result(part)["contents"][-1]["parts"][0]
    assert ("functionResponse" in last) is is_inside


@pytest.mark.parametrize("tool_mode", ["native", "prompted"])
def test_an_agent_goes_on_after_a_result_that_the_vendor_cannot_take(tool_mode):
    @tool
    def film() -> list:
        """Film it."""
        return [block("mp4")]

    history = create_agent(ScriptedModel([{"name": "film"}, "Filmed"]), [film]).invoke("Go")["messages"]
    with Vendor("ollama", tool_mode=tool_mode) as server:
        state = create_agent(server.chat, [film]).invoke({"messages": [*history, "And?"]})
        assert "[Not shown: a video (video/mp4)]" in server.requests[-1].body.decode()
    assert state["messages"][2].content == [block("mp4")]
