import ast
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolbind.cli import main


@pytest.fixture
def migrate(tmp_path, capsys, monkeypatch):
    """Writes a file, migrates it and returns its bytes. `migrate.status`, `.diff` and `.notes` tell the rest."""
    monkeypatch.chdir(tmp_path)

    def run(content, name="app.py", flags=("--write",)):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        run.status = main(["migrate", name, *flags])
        run.diff, run.notes = capsys.readouterr()
        return (tmp_path / name).read_bytes()

    return run


def test_it_shows_a_diff_and_writes_only_when_told(migrate):
    source = b"import os\nfrom langgraph.graph import END\n"
    assert migrate(source, flags=()) == source
    assert "-from langgraph.graph import END\n+from toolbind import END\n" in migrate.diff
    assert migrate.status == 0
    assert "--write" in migrate.notes
    assert migrate(migrate(source)) == b"import os\nfrom toolbind import END\n"
    assert migrate.diff == ""


def test_langchains_byte_store_is_not_taken_for_ours(migrate):
    source = b"from langchain_core.stores import BaseStore\nfrom langchain.storage import InMemoryStore\n"
    assert migrate(source) == source and migrate.status == 0


SOURCE = """# coding: {encoding}
'''é from langgraph.graph import END'''
# from langgraph.graph import END, it's a comment
from  {}  import (  # (why)
\tAIMessage as AI,  # é, Other
\tToolCall
)
text = "from langgraph.graph import END"; from {} import END;x = '\\''
if x: from {} \\
   import tool, \\
   BaseTool as B  # noqa
from .langgraph import END
from langchainish import END
type Newer[T] = list[T]"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1", "cp1252", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_every_other_byte_stays(migrate, encoding, line_end):
    def saved(*modules):
        return SOURCE.format(*modules, encoding=encoding).replace("\n", line_end).encode(encoding)

    assert migrate(saved("langchain_core.messages", "langgraph.graph", "langchain.tools")) == saved(*["toolbind"] * 3)
    assert migrate.status == 0


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "from M import END, Channel, START as S  # c\n",
            "from toolbind import END, START as S\nfrom M import Channel  # c\n",
        ),
        ("try: from M import (Channel, END)", "try: from toolbind import END; from M import (Channel)"),
        (
            "if x:\r\n  from M import (\r\n    END,\r\n    Channel,\r\n    START,  # c\r\n  )",
            "if x:\r\n  from toolbind import END, START\r\n  from M import (\r\n    Channel,\r\n    # c\r\n  )",
        ),
        (
            "from M import (\n    END, START,\n    Channel, Send, Command,\n)",
            "from toolbind import END, START, Send, Command\nfrom M import (\n    Channel,\n)",
        ),
    ],
)
def test_a_mixed_import_is_split(migrate, before, after):
    assert migrate(before.replace("M", "langgraph.graph")).decode() == after.replace("M", "langgraph.graph")


@given(st.permutations(["END", "START as S", "Send", "Channel", "Other as O"]), st.booleans(), st.data())
def test_any_layout_keeps_its_names_and_comments(tmp_path_factory, names, parenthesised, data):
    gaps = st.sampled_from(["", " ", "\n", "\n  ", "  # (a, b)\n"] if parenthesised else ["", " ", " \\\n "])
    listed = ",".join(data.draw(gaps) + name + data.draw(gaps) for name in names)
    source = (
        f"from langgraph.graph import {f'({listed})' if parenthesised else listed.rstrip(chr(92) + chr(10) + ' ')}\n"
    )
    (path := tmp_path_factory.getbasetemp() / "layout.py").write_text(source)
    main(["migrate", "--write", str(path)])
    found = {each.module: sorted(map(ast.unparse, each.names)) for each in ast.parse(path.read_text()).body}
    assert found == {"toolbind": ["END", "START as S", "Send"], "langgraph.graph": ["Channel", "Other as O"]}
    assert path.read_text().count("# (a, b)") == source.count("# (a, b)")


def test_what_cannot_move_is_listed_with_its_line_and_advice(migrate):
    lines = {
        "from langchain.agents import create_react_agent": "create_agent(model, tools)",
        "from langchain_groq import ChatGroq": "init_chat_model",
        "from langchain_aws import BedrockLLM": "--move engine",
        "from langgraph.graph import *": "one by one",
        "import os, langchain_core.tools as tools": "with 'from'",
        "patch('langchain_openai.ChatOpenAI')": "This string",
        "from langgraph.checkpoint.redis import RedisSaver": "SqliteSaver",
    }
    source = "\n".join(lines).encode()
    assert migrate(source, flags=("--write", "--move", "whole")) == source
    assert migrate.status == 1
    for number, (note, advice) in enumerate(
        zip(migrate.notes.splitlines()[: len(lines)], lines.values(), strict=True), 1
    ):
        assert note.startswith(f"app.py:{number}: ") and advice in note


def notebook(first, second, **layout):
    cells = [
        {"cell_type": "markdown", "source": ["from langgraph.graph import END"]},
        {"cell_type": "code", "source": ["%pip install it's 😀\n", first, "1e0"], "outputs": [{"text": "é/"}]},
        {"cell_type": "code", "source": second, "outputs": []},
    ]
    return json.dumps({"cells": cells, "nbformat": 4}, **layout).replace("/", "\\/")


@pytest.mark.parametrize("layout", [{}, {"indent": 1, "ensure_ascii": False}])
def test_a_notebook_changes_only_in_its_code(migrate, layout):
    before = notebook("from langgraph.graph import END\n", "!ls\nfrom langgraph.channels import Topic, START", **layout)
    mixed = "!ls\nfrom toolbind import START\nfrom langgraph.channels import Topic"
    assert migrate(before, "a.ipynb").decode() == notebook("from toolbind import END\n", mixed, **layout)
    assert "a.ipynb:cell 3:" in migrate.notes


@pytest.mark.parametrize("text", ['{"cells": ["langgraph', '["langgraph"]', '{"cells": [{"source": "langgraph"}]}'])
def test_a_damaged_notebook_is_named_and_left_alone(migrate, text):
    assert migrate(text, "a.ipynb").decode() == text
    assert migrate.status == 1
    assert "a.ipynb: left unchanged: it is not" in migrate.notes


def test_a_folder_is_walked_without_environments_or_links(tmp_path):
    source, project = "from langgraph.graph import END\n", tmp_path / "project"
    files = [project / name for name in ("pkg/a.py", "env/lib/b.py", ".git/c.py", "notes.txt", "../outside.py")]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(source)
    (project / "env/pyvenv.cfg").touch()
    (project / "link.py").symlink_to(files[-1])
    files[0].chmod(0o751)
    assert main(["migrate", "--write", str(project)]) == 0
    assert [file.read_text() != source for file in files] == [True, False, False, False, False]
    assert files[0].stat().st_mode & 0o777 == 0o751
    assert list(files[0].parent.iterdir()) == files[:1]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("from langgraph.pregel import Pregel", "from toolbind import CompiledStateGraph as Pregel"),
        ("from langgraph.pregel import Pregel as P", "from toolbind import CompiledStateGraph as P"),
        ("from langgraph.graph.message import add_messages", "from toolbind import add_messages"),
        ("from langgraph.prebuilt.chat_agent_executor import AgentState", "from toolbind import AgentState"),
    ],
)
def test_a_deep_path_moves_to_its_equivalent(migrate, before, after):
    assert migrate(before).decode() == after


def test_a_name_is_changed_in_a_notebook(migrate):
    after = migrate(notebook("", "from langgraph.pregel import Pregel"), "a.ipynb")
    assert after.decode() == notebook("", "from toolbind import CompiledStateGraph as Pregel")


def test_source_text_cannot_drive_the_terminal(migrate):
    migrate("from langgraph.graph import END  # \x1b[2J")
    assert "\\x1b[2J" in migrate.diff and "\x1b" not in migrate.diff


def test_a_missing_path_is_an_error(tmp_path, capsys):
    assert main(["migrate", str(tmp_path / "nothing")]) != 0
    assert "no file or folder" in capsys.readouterr().err
