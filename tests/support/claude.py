"""Made-up replies of Claude with any blocks and any stop reason, written from the types of Anthropic's SDK."""

import json

from support.server import Reply, sse

SEARCH = {"type": "web_search_20260209", "name": "web_search"}


def says(words):
    return {"type": "text", "text": words}


def searches(id="srvtoolu_1"):
    return {"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": "rain"}}


def found(id="srvtoolu_1"):
    return {"type": "web_search_tool_result", "tool_use_id": id, "content": []}


def uses(name, **args):
    return {"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": args}


def claude(*blocks, stop="end_turn", usage=None, **envelope):
    """Streamed if asked. Usage is 10 + 5."""
    usage = {"input_tokens": 10, "output_tokens": 5, **(usage or {})}

    def answer(request):
        if not request.json["stream"]:
            return Reply({"content": blocks, "stop_reason": stop, "usage": usage, **envelope})
        events = [{"type": "message_start", "message": {"id": "msg_1"}}]
        for index, block in enumerate(blocks):
            start, deltas = _split(block)
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        events.append({"type": "message_delta", "delta": {"stop_reason": stop, **envelope}, "usage": usage})
        return sse(*events, {"type": "message_stop"})

    return answer


def _split(block):
    if block["type"] == "text":
        return says(""), [{"type": "text_delta", "text": block["text"]}]
    if block["type"] == "compaction":
        return {"type": "compaction", "content": None}, [{**block, "type": "compaction_delta"}]
    if "input" in block:
        return {**block, "input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
    return block, []
