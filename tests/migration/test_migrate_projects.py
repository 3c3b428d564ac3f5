"""Which move a project gets, and what is listed afterwards."""

import os
from pathlib import Path
from typing import NamedTuple

import pytest

from toolbind.cli import main

APP = "from langchain_openai import ChatOpenAI\nfrom langgraph.graph import StateGraph\n"
WHOLE = "from toolbind import ChatOpenAI\nfrom toolbind import StateGraph\n"
ENGINE = "from langchain_openai import ChatOpenAI\nfrom toolbind.langchain import StateGraph\n"
INIT = "from langchain.chat_models import init_chat_model\n"
AGENT = "from langchain.agents import create_agent\n"
SQLITE = "from langgraph.checkpoint.sqlite import SqliteSaver\n"
STORE = "from langgraph.store.sqlite import SqliteStore\n"
BEDROCK = "from langchain_aws import ChatBedrockConverse\n"


class Result(NamedTuple):
    status: int
    diff: str
    notes: str


@pytest.fixture
def migrate(tmp_path, capsys, monkeypatch):
    """Adds the files to a project that has `app.py`, and migrates it."""
    monkeypatch.chdir(tmp_path)
    for variable in [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_"))]:
        monkeypatch.delenv(variable)
    Path("app.py").write_text(APP)

    def run(files, *flags, path="."):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        status = main(["migrate", "--write", *flags, path])
        return Result(status, *capsys.readouterr())

    return run


def app():
    return Path("app.py").read_text()


@pytest.mark.parametrize(
    "code",
    [
        "from langchain_community.document_loaders import WikipediaLoader",
        "from langchain_openai import OpenAIEmbeddings",
        "from langgraph_sdk.schema import Command",
        "from langgraph._internal._typing import DeprecatedKwargs",
        INIT + "NAME = 'openai:gpt-4o'\ninit_chat_model(NAME, temperature=0)",
        INIT + "init_chat_model(f'anthropic:{name}')",
        INIT + "init_chat_model(name, model_provider='ollama')",
        "from langchain_core.tools import BaseTool\nclass Mine(BaseTool): ...",
        "from langchain_core.tools import tool\ntool('a', parse_docstring=True, return_direct=True, args_schema=A)",
        "import openai\nclient = openai.OpenAI()\ntry: client.files.list()\nexcept openai.APIError: ...",
        "from pydantic import ValidationError\ntry: Settings()\nexcept ValidationError: ...",
        "# LANGSMITH_TRACING=true",
        "from langchain_core.prompts import PromptTemplate as P\nP.from_template(t, template_format='f-string')",
        "from langchain_core.messages import AIMessage\npool.map(f, rows)\nmessage.pretty_print()",
        "from langgraph.store.memory import InMemoryStore as S\nS(index={'embed': f}, ttl=None)\ncache.put(k, ttl=5)",
        "db.execute('SELECT * FROM checkpoints')",
        SQLITE + "db.execute('SELECT city FROM store')\nprint('Loaded from checkpoints')",
    ],
)
def test_what_needs_none_of_langchains_objects_allows_the_whole_move(migrate, code):
    result = migrate({"other.py": code})
    assert app() == WHOLE
    assert result.status == 0


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (BEDROCK, "other.py:1: langchain_aws.ChatBedrockConverse stays"),
        ("from trustcall import create_extractor", "trustcall"),
        ("from langfuse.langchain import CallbackHandler", "langfuse"),
        ("from toolbind.langchain import to_langchain", "only in toolbind.langchain"),
        ("import langchain_core.messages", "langchain_core.messages"),
        ("patch('langchain_openai.ChatOpenAI')", "langchain_openai.ChatOpenAI"),
        ("from langgraph.utils.runnable import RunnableCallable", "RunnableCallable"),
        ("from langchain.agents.middleware import PIIMiddleware", "PIIMiddleware"),
        (INIT + "init_chat_model('bedrock:nova')", "no provider for 'bedrock:nova'"),
        (AGENT + "create_agent('bedrock:nova')", "no provider for 'bedrock:nova'"),
        (AGENT + "import openai\ntry: create_agent('bedrock:a').invoke(x)\nexcept openai.APIError: ...", "bedrock"),
        (AGENT + "import os\nMODEL = os.getenv('MODEL')\ncreate_agent(MODEL)", "only at run time"),
        (AGENT + "create_agent(f'{provider}:{name}')", "only at run time"),
        ("from langchain_core.prompts import PromptTemplate as P\nP(t, template_format='jinja2')", "template_format"),
        ("from langchain_core.prompts import PromptTemplate\nawait prompt.aformat(a=1)", "aformat"),
        ("from langchain_core.prompts import PromptTemplate\np.messages[0].prompt.template", "have no prompt"),
        ("from langchain_core.prompts import PromptTemplate\n(prompt | model).pick('a')", "have no pick"),
        ("from langchain_core.tools import tool\nadd.input_schema", "input_schema"),
        (INIT + "def load(name): return init_chat_model(name)", "only at run time"),
        (INIT + "init_chat_model('gpt-4o', configurable_fields='any')", "only at run time"),
        (INIT + "init_chat_model('gpt-4o', tiktoken_model_name='a')", "tiktoken_model_name="),
        ("from langchain_core.messages import AIMessage\nclass Mine(AIMessage): ...", "Mine subclasses"),
        ("from langchain_core.messages import AIMessage\nAIMessage.parse_raw(text)", "no parse_raw()"),
        ("from langchain_core.messages import AIMessage\nmessage.dict()", "no dict()"),
        ("from langchain_core.messages import AIMessage\nchain.with_listeners()", "with_listeners"),
        (
            "import pydantic\nfrom langchain.tools import BaseTool\n"
            "class Mine(BaseTool):\n  @pydantic.field_validator('a')\n  def check(cls, a): ...",
            "pydantic validators",
        ),
        ("import openai\ntry: ask()\nexcept openai.RateLimitError: ...", "openai.RateLimitError"),
        ("os.environ['LANGSMITH_TRACING'] = 'true'", "LangSmith"),
    ],
)
def test_what_may_need_langchains_objects_keeps_them(migrate, code, reason):
    result = migrate({"other.py": code})
    assert app() == ENGINE
    assert reason in result.notes
    assert result.status == 0


def test_tracing_in_a_settings_file_keeps_the_models(migrate):
    # Not `.env`, which the command would load into this process, so that later tests would send traces
    result = migrate({".env.production": "OTHER_KEY=secret\nLANGCHAIN_TRACING_V2=true\n"})
    assert app() == ENGINE
    assert "secret" not in result.notes


def test_tracing_in_the_environment_keeps_the_models(migrate, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    migrate({})
    assert app() == ENGINE


def test_a_file_outside_the_paths_counts_and_is_not_changed(migrate):
    result = migrate({"pyproject.toml": "", "lib/other.py": APP}, path="app.py")
    assert app() == ENGINE
    assert Path("lib/other.py").read_text() == APP
    assert "not among the paths" in result.notes


def test_the_engine_move_splits_langchains_tools_module(migrate):
    migrate({"app.py": "from langchain.tools import ToolRuntime, tool\n"}, "--move", "engine")
    assert app() == "from toolbind.langchain import ToolRuntime\nfrom langchain.tools import tool\n"


@pytest.mark.parametrize(("files", "flags"), [({}, []), ({"other.py": BEDROCK}, []), ({}, ["--move", "engine"])])
def test_a_second_run_changes_nothing(migrate, files, flags):
    migrate(files, *flags)
    assert migrate({}).diff == ""


def test_a_project_goes_from_engine_only_to_whole(migrate):
    migrate({"other.py": BEDROCK})
    assert "--move whole" in migrate({"other.py": ""}).notes
    assert migrate({}, "--move", "whole").status == 0
    assert app() == WHOLE


@pytest.mark.parametrize("package", ["langgraph_shop", "src/langgraph_supervisor", "trustcall"])
def test_a_projects_own_package_is_left_alone(migrate, package):
    code = f"from {Path(package).name}.graph import StateGraph\n"
    result = migrate({f"{package}/__init__.py": code})
    assert Path(package, "__init__.py").read_text() == code
    assert app() == WHOLE
    assert result.status == 0


def test_an_inner_module_does_not_hide_the_package_of_its_name(migrate):
    migrate({"models/__init__.py": "", "models/langchain_aws.py": BEDROCK, "tests/langgraph/__init__.py": ""})
    assert app() == ENGINE


def test_a_file_that_feeds_a_langgraph_package_stays_on_langgraph(migrate):
    code = "from langgraph_supervisor import create_supervisor\nfrom langchain.agents import create_agent\n"
    result = migrate({"team.py": code})
    assert Path("team.py").read_text() == code
    assert app() == ENGINE
    assert result.status == 1


@pytest.mark.parametrize(
    ("code", "listed"),
    [
        ("ChatOpenAI(tiktoken_model_name='a')", "app.py:3: toolbind's ChatOpenAI does not take tiktoken_model_name="),
        ("options = {'tiktoken_model_name': 'a'}\nChatOpenAI(**options)", "tiktoken_model_name="),
        ("builder = StateGraph(S)\nbuilder.add_node(f, cache_policy=p)", "add_node does not take cache_policy="),
        ("StateGraph(S).add_node(f).compile(cache=c)", "compile does not take cache="),
        ("graph = StateGraph(S).compile()\ngraph.invoke(x, output_keys='a')", "output_keys="),
        ("graph = StateGraph(S).compile()\ngraph.clear_cache()", "has no clear_cache()"),
        ("from langgraph.pregel import Pregel\nPregel(nodes={})", "does not take nodes="),
        ("from langgraph.checkpoint.memory import MemorySaver\nMemorySaver(factory=f)", "factory="),
        ("from langgraph.checkpoint.base import BaseCheckpointSaver as B\nclass Mine(B): ...", "methods of Mine"),
        ("from langgraph.prebuilt import ToolNode\nnode._inject_tool_args(call)", "internal"),
        ("from langchain.agents import AgentState\nstate['remaining_steps']", "RemainingSteps"),
        ("from openai import RateLimitError as E\ntry: f()\nexcept (OSError, E): ...", "Add toolbind's RateLimitError"),
        ("import openai\nmodel.with_retry(retry_if_exception_type=(openai.APIError,))", "Add toolbind's ModelError"),
        ("import pydantic\ntry: t.invoke(a)\nexcept pydantic.ValidationError: ...", "ToolArgumentsError"),
        ("from langchain.agents import AgentState\nstate.get('remaining_steps', 0)", "RemainingSteps"),
        ("self.builder.add_node(f, cache_policy=p)", "add_node does not take cache_policy="),
        ("g = StateGraph(S)\ng = g.compile()\ng.invoke(x, output_keys='a')", "output_keys="),
        ("StateGraph(S).compile().channels", "has no channels"),
        ("await self.graph.aget_graph()", "Use get_graph"),
        ("saver.get_tuple(config).pending_writes", "no pending_writes"),
        ("saver.get(config)['channel_versions']", "no channel_versions"),
        ("from langgraph.checkpoint.memory import MemorySaver\nm = MemorySaver()\nm.storage.clear()", "no storage"),
        (SQLITE + "with SqliteSaver.from_conn_string(p) as saver: saver.cursor()", "has no cursor()"),
        (SQLITE + "db.execute('SELECT DISTINCT thread_id FROM checkpoints')", "table checkpoints"),
        (SQLITE + "db.execute(f'delete from writes where thread_id = {t}')", "table writes"),
        (STORE + "SqliteStore(db, index={'embed': 'openai:text-embedding-3-small'})", "init_embeddings"),
        (STORE + "SqliteStore.from_conn_string(p, ttl={'default_ttl': 5})", "ttl="),
        (STORE + "runtime.store.put(space, key, value, ttl=5)", "ttl="),
        ("from langgraph.store.base import BaseStore\nclass Mine(BaseStore): ...", "batch method of Mine"),
        ("%pip install x\nChatOpenAI(tiktoken_model_name='a')", "app.py:4: "),
    ],
)
def test_what_will_break_is_listed_on_every_run(migrate, code, listed):
    for files in ({"app.py": APP + code}, {}):
        result = migrate(files, "--move", "whole")
        assert listed in result.notes
        assert result.status == 1


def test_a_clause_that_also_names_toolbinds_error_is_done(migrate):
    code = "import openai, toolbind\ntry: f()\nexcept (openai.RateLimitError, toolbind.RateLimitError): ..."
    assert migrate({"app.py": APP + code}, "--move", "whole").status == 0


def test_an_option_of_the_engine_is_listed_and_does_not_decide_the_move(migrate):
    result = migrate({"app.py": APP + "StateGraph(S).compile(cache=c)"})
    assert app().startswith(WHOLE)
    assert result.status == 1


def test_a_callable_moves_to_the_adapter(migrate):
    code = "from langgraph.utils.runnable import RunnableCallable\nfrom langgraph.store.base import BaseStore\n"
    assert migrate({"other.py": code + "RunnableCallable(f, name='a')"}).status == 0
    assert "langgraph" not in Path("other.py").read_text()


def test_an_option_that_the_adapters_callable_lacks_is_listed(migrate):
    pytest.importorskip("langchain_core")
    code = "from langgraph.utils.runnable import RunnableCallable\nRunnableCallable(f, explode_args=True)"
    assert "RunnableCallable does not take explode_args=" in migrate({"other.py": code}).notes


def test_stored_threads_and_dependencies_are_noted(migrate):
    result = migrate(
        {
            "db.py": "from langgraph.checkpoint.sqlite import SqliteSaver",
            "requirements.txt": "langgraph\n",
            "requirements-dev.txt": "pytest\n",
        }
    )
    assert "db.py: toolbind has its own format" in result.notes
    assert "requirements.txt: Add toolbind" in result.notes
    assert "requirements-dev.txt" not in result.notes
    assert result.status == 0
