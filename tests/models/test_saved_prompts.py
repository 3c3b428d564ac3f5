"""The evaluated start of a prompt, kept between processes. The engine is real, and the model has random weights."""

import json
import os
import subprocess
import sys

import pytest
from support.tiny_llama import write_tiny_llama

from toolbind import ChatLocal

SYSTEM = "You are a careful assistant. " * 8
PROGRAM = """
import json, sys, toolbind
model = toolbind.ChatLocal(sys.argv[1], max_tokens=8)
reply = model.invoke([("system", sys.argv[2]), ("user", "Hello")], grammar="root ::= [a-z]{99}")
print(json.dumps([reply.text, reply.usage_metadata["input_token_details"]["cache_read"]]))
"""


@pytest.fixture(autouse=True)
def prompts(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLBIND_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TOOLBIND_THREADS", "1")
    return tmp_path / "cache" / "prompts"


@pytest.fixture
def folder(tmp_path):
    return write_tiny_llama(tmp_path / "tiny")


def ask(folder, system=SYSTEM, question="Hello", **fields):
    model = ChatLocal(folder, max_tokens=8, **fields)
    return model.invoke([("system", system), ("user", question)], grammar="root ::= [a-z]{99}")


def in_new_process(folder):
    done = subprocess.run([sys.executable, "-c", PROGRAM, folder, SYSTEM], capture_output=True, check=True)
    return json.loads(done.stdout)


def test_a_new_process_uses_the_file_and_gives_the_same_reply(folder, prompts):
    expected = ask(folder).text
    (file,) = prompts.iterdir()
    written = file.stat().st_ino
    reply, cached = in_new_process(folder)
    assert reply == expected
    assert cached > 200
    assert file.stat().st_ino == written  # A start that is evaluated again is saved as a new file


def test_a_damaged_file_is_replaced(folder, prompts):
    expected = ask(folder).text
    (file,) = prompts.iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) // 2])
    assert in_new_process(folder)[0] == expected
    assert file.stat().st_size == len(whole)


def test_nothing_of_the_conversation_is_saved(folder, prompts):
    ask(folder, question="A secret. " * 30)
    (file,) = prompts.iterdir()
    with_secret = file.read_bytes()
    file.unlink()
    in_new_process(folder)
    assert file.read_bytes() == with_secret
    assert prompts.stat().st_mode & 0o077 == 0


def test_three_prompts_in_turn_all_keep_their_start(folder, prompts):
    systems = [f"{name} {SYSTEM}" for name in ("Red", "Green", "Blue")]
    replies = [ask(folder, system) for system in systems * 2]
    assert len(list(prompts.iterdir())) == 3
    assert all(reply.usage_metadata["input_token_details"]["cache_read"] > 200 for reply in replies)
    assert [reply.text for reply in replies[:3]] == [reply.text for reply in replies[3:]]


def test_a_short_start_or_the_setting_leaves_no_file(folder, prompts):
    ask(folder, "Be brief.")
    ask(folder, save_prompts=False)
    assert list(prompts.iterdir()) == []


def test_the_oldest_files_go_when_the_folder_is_full(folder, prompts):
    prompts.mkdir(parents=True)
    for age, name in enumerate(["oldest.kv", "older.kv"]):
        with (prompts / name).open("wb") as file:
            file.truncate(600_000_000)
        os.utime(prompts / name, (age, age))
    ask(folder)
    names = [file.name for file in prompts.iterdir()]
    assert len(names) == 2
    assert "older.kv" in names


def test_a_folder_that_cannot_be_made_costs_only_time(folder, prompts):
    prompts.parent.mkdir()
    prompts.write_text("in the way")
    assert len(ask(folder).text) >= 8


def test_a_start_is_restored_or_read_beside_a_conversation_that_fills_the_context(folder):
    systems = [f"{name} {SYSTEM}" for name in ("Red", "Green", "Blue")]
    expected = [ask(folder, system).text for system in systems]
    ask(folder, systems[2], question="x" * 1750)
    assert ask(folder, systems[0]).text == expected[0]
    ask(folder, systems[0], question="x" * 1750)
    assert len(ask(folder, f"New {SYSTEM}").text) >= 8
