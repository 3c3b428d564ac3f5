import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.oracle_names import langchain, plain

import toolbind
from toolbind import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ScriptedModel,
    ToolMessage,
    count_tokens_approximately,
    filter_messages,
    merge_message_runs,
    trim_messages,
)

texts = st.text("ab\n", max_size=8)
lines = st.lists(st.text("ab", min_size=1, max_size=3), min_size=1, max_size=3).map("\n".join)
chats = st.lists(st.tuples(st.sampled_from(["system", "human", "ai"]), lines), max_size=6)
kinds = st.sampled_from([None, "human", "ai", ("human", "tool")])


@st.composite
def trims(draw):
    options = {"max_tokens": draw(st.integers(0, 30)), "allow_partial": draw(st.booleans()), "end_on": draw(kinds)}
    if draw(st.booleans()):
        return {**options, "strategy": "first"}
    return {**options, "start_on": draw(kinds), "include_system": draw(st.booleans())}


@st.composite
def tool_chats(draw):
    messages = []
    for calls in draw(st.lists(st.integers(0, 3), max_size=5)):  # Every turn uses the same ids, as some models do
        asked = [{"name": "f", "args": {}, "id": str(n)} for n in range(calls)]
        messages.append(AIMessage(draw(texts), tool_calls=asked) if calls else HumanMessage(draw(texts)))
        messages += [ToolMessage(draw(texts), tool_call_id=call["id"], name="f" + call["id"]) for call in asked]
    return messages


def characters(messages):
    return sum(len(message.content) + 1 for message in messages)


def assert_paired(messages):
    waiting = []
    for message in messages:
        if message.type == "tool":
            waiting.remove(message.tool_call_id)
        else:
            assert not waiting
            waiting = [call["id"] for call in getattr(message, "tool_calls", ())]
    assert not waiting


def conversation(lib):
    calls = [{"name": "f", "args": {"a": "é<"}, "id": "1"}, {"name": "g", "args": {}, "id": "2"}]
    usage = {"input_tokens": 30, "output_tokens": 30, "total_tokens": 60}
    return [
        lib.SystemMessage("Be brief.", id="s"),
        lib.HumanMessage("a & b", name="ann"),
        lib.AIMessage("On it.", tool_calls=calls, usage_metadata=usage, response_metadata={"model_provider": "x"}),
        lib.ToolMessage("one", tool_call_id="1", name="f"),
        lib.ToolMessage("two", tool_call_id="2", name="g"),
        lib.ChatMessage("Hm.", role="critic"),
    ]


@settings(max_examples=150)
@given(chats, trims())
def test_trimming_plain_chat_matches_langchain(chat, options):
    ours, theirs = (lib.trim_messages(chat, token_counter=characters, **options) for lib in (toolbind, langchain))
    assert plain(ours) == plain(theirs)


@given(tool_chats(), trims())
def test_trimming_keeps_calls_with_results_within_the_limit(messages, options):
    kept = trim_messages(messages, token_counter=characters, **options)
    assert_paired(kept)
    assert characters(kept) <= options["max_tokens"]


def test_trimming_drops_no_more_than_it_must():
    messages = conversation(toolbind)
    sizes = [len(trim_messages(messages, max_tokens=limit, token_counter=len)) for limit in range(7)]
    assert sizes == [0, 1, 1, 1, 4, 5, 6]
    assert trim_messages(messages[:3], max_tokens=1, token_counter=len) == [messages[2]]  # A call still waiting


def test_kinds_of_token_counter():
    def each(message: BaseMessage):
        return 5

    for counter in (each, "approximate", ScriptedModel()):
        assert len(trim_messages(["abcd"] * 4, max_tokens=12, token_counter=counter)) == 2
    with pytest.raises(ValueError, match="token_counter"):
        trim_messages([], max_tokens=1, token_counter="exact")


@given(
    tool_chats(), st.sampled_from([{"exclude_types": "tool"}, {"exclude_types": AIMessage}, {"exclude_names": ["f1"]}])
)
def test_filtering_keeps_calls_with_results(messages, options):
    before = plain(messages)
    kept = filter_messages(messages, **options)
    assert_paired(kept)
    assert [each for each in kept if each.type == "human"] == [each for each in messages if each.type == "human"]
    assert plain(messages) == before


CASES = {
    "filter by type or name": lambda lib, chat: lib.filter_messages(
        chat, include_types="system", include_names=["ann"]
    ),
    "filter by class and id": lambda lib, chat: lib.filter_messages(
        chat, include_types=[lib.SystemMessage, lib.HumanMessage], exclude_ids=["s"]
    ),
    "look up results": lambda lib, chat: lib.filter_messages(chat, include_types=["tool"]),
    "look up replies": lambda lib, chat: lib.filter_messages(chat, include_types=["ai"]),
    "drop all calls": lambda lib, chat: lib.filter_messages(chat, exclude_tool_calls=True),
    "drop one call": lambda lib, chat: lib.filter_messages(chat, exclude_tool_calls=["1"]),
    "merge": lambda lib, chat: lib.merge_message_runs(
        [*chat[:2], "", "b", ("ai", "x"), *chat[2:]], chunk_separator="|"
    ),
    "merge parts": lambda lib, chat: lib.merge_message_runs(["a", ("user", [{"type": "text", "text": "b"}]), "c"]),
    "transcript": lambda lib, chat: lib.get_buffer_string(chat, "Me", tool_prefix="T"),
    "xml": lambda lib, chat: lib.get_buffer_string(chat, format="xml"),
    "count": lambda lib, chat: lib.count_tokens_approximately(chat, tools=[{"name": "f"}]),
    "count options": lambda lib, chat: lib.count_tokens_approximately(chat, chars_per_token=1, count_name=False),
    "count scaled": lambda lib, chat: lib.count_tokens_approximately(chat, use_usage_metadata_scaling=True),
    "count parts": lambda lib, chat: lib.count_tokens_approximately(
        [("user", ["a", {"type": "image_url", "image_url": {"url": "x" * 999}}, {"type": "other"}])]
    ),
    "trim parts": lambda lib, chat: lib.trim_messages(
        [("user", ["a", "b", "c"])], max_tokens=3, token_counter=characters, allow_partial=True
    ),
    "as runnables": lambda lib, chat: (
        lib.filter_messages(exclude_types="system") | lib.trim_messages(max_tokens=1, token_counter=len)
    ).invoke(chat),
}


@pytest.mark.parametrize("case", CASES)
def test_same_as_langchain(case):
    ours, theirs = (plain(CASES[case](lib, conversation(lib))) for lib in (toolbind, langchain))
    assert ours == theirs


def test_merging_leaves_its_input_alone():
    messages = [HumanMessage("a"), HumanMessage("b")]
    assert merge_message_runs(messages)[0].content == "a\nb"
    assert [message.content for message in messages] == ["a", "b"]


def test_tools_count_as_their_schemas():
    def add(a: int, b: int):
        """Add."""

    assert 30 < count_tokens_approximately([], tools=[add]) < 80
