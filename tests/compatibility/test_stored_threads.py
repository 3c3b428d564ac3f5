"""Databases that earlier releases wrote open whole, and their runs go on with no effect repeated."""

import shutil
from pathlib import Path

import pytest
from support import format_2
from support.format_1 import check_threads
from support.format_1_nested import keeper, office, own_objects, thread
from support.format_1_sub_agents import pay_run
from support.office import THREAD

from toolbind import Command, Item, SqliteSaver

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def saver(tmp_path):
    with SqliteSaver(shutil.copy(FIXTURES / "format-1-nested.db", tmp_path)) as opened:
        yield opened


def test_a_format_1_database_opens(tmp_path):
    with SqliteSaver(shutil.copy(FIXTURES / "format-1.db", tmp_path)) as saver:
        check_threads(saver)


def test_a_format_2_thread_opens_and_goes_on(tmp_path):
    with SqliteSaver(shutil.copy(FIXTURES / "format-2.db", tmp_path)) as saver:
        graph = format_2.shop(saver)
        assert graph.get_state(format_2.THREAD).values == format_2.stock(first=10)
        assert graph.invoke(Command(resume=1000), format_2.THREAD)["total"] == sum(range(10, 200)) + 1 + 1000


@pytest.mark.parametrize("name", ["plain", "hooked"])
def test_an_approval_in_a_sub_agent_and_a_call_in_flight_go_on_with_no_effect_repeated(saver, name):
    effects = []
    agent = office(saver, effects, hooked=name == "hooked")

    (waiting,) = agent.invoke(None, thread(name))["__interrupt__"]
    assert effects == []

    _, _, delegated, sent, answer = agent.invoke(Command(resume={waiting.id: True}), thread(name))["messages"]
    assert effects == ["pay Ana"]
    assert delegated.content == "reserved and paid"
    assert sent.response_metadata == {"outcome": "unknown"}
    assert answer.content == "Done"


@pytest.mark.parametrize("order", [["ana", "bo", "cy"], ["cy", "bo", "ana"]])
def test_sub_agents_that_were_known_by_their_order_go_on_in_any_order(tmp_path, order):
    effects = []
    with SqliteSaver(shutil.copy(FIXTURES / "format-1-sub-agents.db", tmp_path)) as saver:
        graph = pay_run(saver, effects, order)
        (waiting,) = graph.get_state(THREAD).interrupts
        paid = graph.invoke(Command(resume={waiting.id: True}), THREAD)["out"]
    assert paid == {"ana": "paid ana", "bo": "paid bo", "cy": "paid cy"}
    assert sorted(effects) == ["bo", "cy"]


def test_a_stored_item_comes_back_as_an_item(saver):
    item = saver.read_thread("objects").values["value"][0]
    assert type(item) is Item
    assert item.value == {"city": "Cádiz"}


def test_our_own_classes_are_found_under_their_former_names(saver):
    classes = [type(value) for value in own_objects()]
    stored = keeper(saver).get_state(thread("objects")).values["value"]
    assert [type(value) for value in stored] == classes
