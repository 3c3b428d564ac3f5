"""When the tokens that a provider reports bring on a summary. The messages here are far too short to do so."""

import pytest
from support.examples import thread
from support.server import Reply, Server

from toolbind import AIMessage, InMemorySaver, ScriptedModel, SummarizationMiddleware, create_agent


def reply(prompt_tokens, completion_tokens=2, **details):
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
    choice = {"message": {"content": "Sure."}, "finish_reason": "stop"}
    return Reply({"choices": [choice], "usage": {**usage, "completion_tokens_details": details}})


def summarised_turns(*replies, question="Hi", **options):
    """The turns, counted from 1, that began with a summary. There is one more turn than there are replies."""
    writer = ScriptedModel(lambda _: "Notes")
    summarize = SummarizationMiddleware(writer, **{"trigger": ("tokens", 4000), "keep": ("messages", 1), **options})
    turns = []
    with Server(*replies, reply(10)) as server:
        agent = create_agent(server.model(), middleware=[summarize], checkpointer=InMemorySaver())
        for turn in range(1, len(replies) + 2):
            before = len(writer.requests)
            agent.invoke(question, thread())
            if len(writer.requests) > before:
                turns.append(turn)
    return turns


def is_summarised(*messages):
    writer = ScriptedModel(lambda _: "Notes")
    summarize = SummarizationMiddleware(writer, trigger=("tokens", 4000), keep=("messages", 1))
    create_agent(ScriptedModel(["ok"]), middleware=[summarize]).invoke(list(messages))
    return bool(writer.requests)


def usage(tokens):
    return {"input_tokens": tokens, "output_tokens": 0, "total_tokens": tokens}


def test_a_count_over_the_trigger_brings_a_summary():
    assert summarised_turns(reply(3000), reply(4100), reply(500)) == [3]


def test_the_messages_since_the_count_are_added_to_it():
    assert summarised_turns(reply(3900), question="word " * 200) == [2]


@pytest.mark.parametrize(("reasoning", "turns"), [(0, [2]), (1900, [])])
def test_the_reply_counts_without_its_reasoning(reasoning, turns):
    assert summarised_turns(reply(3000, 2000, reasoning_tokens=reasoning)) == turns


def test_the_counts_of_kept_replies_are_out_of_date():
    uncounted = reply(0)
    assert summarised_turns(reply(2000), reply(2500), reply(6000), uncounted, keep=("messages", 5)) == [4]


@pytest.mark.parametrize("floor", [3990, 6000])
def test_a_system_prompt_that_fills_the_trigger_does_not_bring_one_each_turn(floor):
    assert summarised_turns(*(reply(floor + 20 * turn) for turn in range(1, 6))) == [2]


def test_growth_after_a_summary_brings_the_next():
    assert summarised_turns(reply(6000), reply(6000), reply(6500), reply(7100)) == [2, 5]


def test_a_counter_of_ones_own_has_the_last_word():
    assert summarised_turns(reply(6000), token_counter=len) == []


def test_the_other_sizes_of_a_trigger_must_be_reached_too():
    assert summarised_turns(reply(6000), reply(6000), trigger={"tokens": 4000, "messages": 5}) == [3]


def test_a_turn_of_several_requests_counts_as_its_last():
    retried = AIMessage("Sure.", usage_metadata=usage(6000), response_metadata={"token_usage": {"prompt_tokens": 3000}})
    assert not is_summarised("Hi", retried, "More")


def test_a_model_that_gives_only_usage_metadata():
    assert is_summarised("Hi", AIMessage("Sure.", usage_metadata=usage(6000)), "More")
