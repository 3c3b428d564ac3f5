import copy
import functools
import operator
import pickle

import pytest
from pydantic import BaseModel

from toolbind import (
    REMOVE_ALL_MESSAGES,
    AIMessage,
    AIMessageChunk,
    AnyMessage,
    HumanMessage,
    RemoveMessage,
    SystemMessage,
    add_messages,
    convert_to_messages,
)


def test_every_input_form_becomes_a_message():
    call = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
    given = ["a", ("system", "b"), {"role": "assistant", "content": None, "tool_calls": [call]}]
    human, system, reply = convert_to_messages(given)
    assert type(human) is HumanMessage
    assert type(system) is SystemMessage
    assert reply.content == ""
    assert reply.tool_calls == [{"name": "add", "args": {"a": 1}, "id": "1", "type": "tool_call"}]
    assert convert_to_messages([reply.model_dump()]) == [reply]


@pytest.mark.parametrize(
    ("given", "reason"),
    [([("usr", "a")], "Did you mean 'user'"), ([{"content": "a"}], "'role'"), ([3], "Not a message")],
)
def test_bad_input_names_the_cause(given, reason):
    with pytest.raises(ValueError, match=reason):
        convert_to_messages(given)


def test_add_messages_appends_replaces_and_removes():
    history = add_messages([], [("user", "a"), AIMessage("b", id="2"), AIMessage("c", id="3")])
    assert history[0].id
    assert [each.content for each in add_messages(history, AIMessage("B", id="2"))] == ["a", "B", "c"]
    assert [each.content for each in add_messages(history, RemoveMessage(id="2"))] == ["a", "c"]
    assert [each.content for each in add_messages(history, [RemoveMessage(id=REMOVE_ALL_MESSAGES), "z"])] == ["z"]
    with pytest.raises(ValueError, match="'9'"):
        add_messages(history, RemoveMessage(id="9"))


def test_a_sum_of_chunks_never_completes_a_call_by_guessing():
    parts = [{"name": "delete", "args": '{"table": "users"', "id": "1"}, {"args": ', "where": "x"}'}]
    chunks = [AIMessageChunk(tool_call_chunks=[{**part, "index": 0}]) for part in parts]
    assert chunks[0].tool_calls == []
    assert functools.reduce(operator.add, chunks).tool_calls[0]["args"] == {"table": "users", "where": "x"}


def test_messages_copy_pickle_and_nest_in_pydantic():
    class State(BaseModel):
        messages: list[AnyMessage]

    message = AIMessage([{"type": "text", "text": "a"}, {"type": "image_url"}], id="1")
    assert message.text == message.text() == "a"
    assert copy.deepcopy(message) == pickle.loads(pickle.dumps(message)) == message
    assert State.model_validate(State(messages=[message]).model_dump()).messages == [message]


def test_pretty_print_spells_out_terminal_escapes(capsys):
    AIMessage("\x1b[2Jhi").pretty_print()
    assert capsys.readouterr().out.endswith("\\x1b[2Jhi\n")


def test_fastapi_encodes_a_message_with_its_type():
    from fastapi.encoders import jsonable_encoder

    message = AIMessage("Hi", id="1")
    assert jsonable_encoder({"messages": [message]}) == {"messages": [message.model_dump()]}


def test_messages_add_up_to_a_prompt():
    prompt = SystemMessage.model_construct(content="Be brief") + HumanMessage("Hi") + "{question}"
    assert [each.content for each in prompt.invoke({"question": "Why?"}).to_messages()] == ["Be brief", "Hi", "Why?"]
