"""Reads a `langgraph.json`. A key that would change what is served, and that we do not implement, is refused."""

from __future__ import annotations

import importlib
import json
import os
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Literal, cast

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from toolbind.cli import terminal
from toolbind.cli.files import decode, extend_import_path, import_file, load_env_file, split_name
from toolbind.errors import ToolbindError, did_you_mean
from toolbind.util.values import strict_json

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

    from toolbind.store.base import IndexConfig

# They say how to build a container image, or are for an editor
_NOT_FOR_SERVING = {
    *("$schema", "api_version", "base_image", "dockerfile_lines", "image_distro", "keep_pkg_tools", "node_version"),
    *("pip_config_file", "pip_installer", "python_version", "source", "_INTERNAL_docker_tag"),
}


def _check_prefix(prefix: str) -> str:
    if not re.fullmatch(r"(/[\w.~-]+)*/?", prefix):
        raise ValueError("write a path such as /agents")
    return prefix


def _as_graph(entry: object) -> object:
    return {"path": entry} if isinstance(entry, str) else entry


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Graph(_Section):
    path: str
    description: str | None = None


class _Auth(_Section):
    path: str
    openapi: object = None  # It only documents the API
    disable_studio_auth: bool = True  # LangSmith's Studio gets no way in of its own


class _Cors(_Section):
    allow_origins: list[str] = []
    allow_methods: list[str] = []
    allow_headers: list[str] = []
    allow_credentials: bool = False
    expose_headers: list[str] = []
    max_age: int = 600


class _Http(_Section):
    app: str | None = None
    mount_prefix: Annotated[str, AfterValidator(_check_prefix)] = ""
    cors: _Cors = _Cors()
    # What these turn off does not exist here
    disable_mcp: bool = True
    disable_a2a: bool = True
    disable_ui: bool = True
    disable_webhooks: bool = True
    # Only their defaults are implemented
    disable_assistants: Literal[False] = False
    disable_threads: Literal[False] = False
    disable_runs: Literal[False] = False
    disable_store: Literal[False] = False
    disable_meta: Literal[False] = False
    enable_custom_route_auth: Literal[False] = False


class _Index(_Section):
    embed: str
    dims: int | None = None
    fields: list[str] | None = None


class _Store(_Section):
    index: _Index | None = None


class _File(_Section):
    graphs: Annotated[dict[str, Annotated[_Graph, BeforeValidator(_as_graph)]], Field(min_length=1)]
    dependencies: list[str] = []
    env: str | dict[str, object] = {}
    auth: _Auth | None = None
    http: _Http = _Http()
    store: _Store = _Store()


class Project:
    """FILE is the path of the file, or `PATH:name` for one of its graphs alone."""

    def __init__(self, file: str) -> None:
        self.path, only = split_name(file)
        self._folder = Path(os.path.abspath(self.path)).parent
        self._file = self._read()
        self.http = self._file.http
        graphs = self._file.graphs
        if only is not None and only not in graphs:
            raise ToolbindError(f"{self.path} has no graph {only!r}. It has: {', '.join(graphs)}.")
        self.graphs = {name: entry for name, entry in graphs.items() if only in (None, name)}

    def _read(self) -> _File:
        try:
            given = strict_json(decode(Path(self.path).read_bytes()))
        except OSError as error:
            raise ToolbindError(f"{self.path} cannot be read: {error.strerror}.") from None
        except ValueError as error:
            raise ToolbindError(f"{self.path} is not JSON: {error}.") from None
        if not isinstance(given, dict) or not given.get("graphs"):
            raise ToolbindError(f"{self.path} must hold an object with at least one entry under 'graphs'.")
        try:
            return _File.model_validate(
                {key: given[key] for key in given if key not in _NOT_FOR_SERVING and given[key]}
            )
        except ValidationError as error:
            faults = dict.fromkeys(map(_describe, error.errors()))
            raise ToolbindError("\n  ".join([f"{self.path} cannot be served as it is:", *faults])) from None

    def load_env(self) -> None:
        """A variable that is already set wins."""
        env = self._file.env
        if isinstance(env, dict):
            for name, value in env.items():
                if value is not None:
                    os.environ.setdefault(name, value if isinstance(value, str) else json.dumps(value))
        elif (self._folder / env).is_file():
            load_env_file(self._folder / env)
        else:
            terminal.note(f"warning: {self.path} names {env} as its env, and there is no such file.", "yellow")

    def load_auth(self) -> object:
        if self._file.auth is None:
            return None
        auth = self.load(self._file.auth.path)
        if auth is None:
            raise ToolbindError(f"{self.path}: auth.path names {self._file.auth.path}, which is None.")
        return auth

    def load_index(self) -> IndexConfig | None:
        index = self._file.store.index
        if index is None:
            return None
        is_own = re.search(r"[./]", index.embed.partition(":")[0])
        embed = self.load(index.embed) if is_own else self._providers_embedder(index.embed)
        return cast("IndexConfig", {**index.model_dump(exclude_none=True), "embed": embed})

    def _providers_embedder(self, name: str) -> object:
        """toolbind has no embedding models, so a name such as `openai:…` needs LangChain beside it."""
        try:
            return importlib.import_module("langchain.embeddings").init_embeddings(name)
        except (ImportError, ValueError) as error:
            raise ToolbindError(
                f"{self.path}: store.index.embed is {name!r}, for which LangChain is needed ({error}). "
                "Or name a function of yours from texts to vectors, as in './embed.py:embed'."
            ) from None

    def load(self, reference: str) -> object:
        """The object that `./file.py:name` or `package.module:name` stands for."""
        place, _, name = reference.replace("\\", "/").rpartition(":")
        if not place or place.endswith((".ts", ".js", ".mts", ".mjs")):
            raise ToolbindError(f"{self.path}: {reference!r} must name a Python object, as in './agent.py:graph'.")
        self._extend_import_path()
        with redirect_stdout(sys.stderr):  # The file may print as it loads
            is_file = place.endswith(".py") or "/" in place
            module = import_file(self._folder / place) if is_file else self._import_module(place)
        if not hasattr(module, name):
            raise ToolbindError(f"{place} defines no {name!r}.{did_you_mean(name, vars(module))}")
        return getattr(module, name)

    def _import_module(self, name: str) -> ModuleType:
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):  # The module is there, and lacks one of its own imports
                raise
            raise ToolbindError(f"{self.path} names the module {name!r}, which is not in its dependencies.") from None

    def _extend_import_path(self) -> None:
        """The folders among the dependencies. Packages are the user's to install."""
        roots = [self._folder / each for each in (".", *self._file.dependencies)]
        folders = [Path(os.path.abspath(root / inner)) for root in roots for inner in (".", "src")]
        extend_import_path([folder for folder in folders if folder.is_dir() and str(folder) not in sys.path])


def _describe(fault: ErrorDetails) -> str:
    name = ".".join(map(str, fault["loc"]))
    if name == "checkpointer":
        return "'checkpointer' is not implemented. Remove it, and name the database with --db. Threads never expire."
    if fault["type"] == "extra_forbidden":
        return f"{name!r} is not implemented.{did_you_mean(name, _File.model_fields)}"
    if fault["type"] == "literal_error":
        return f"{name!r}: {json.dumps(fault['input'])} is not implemented."
    if fault["type"] == "model_type":
        return f"{name!r} must be an object."
    if fault["loc"][0] == "env":
        return "'env' must be the path of a file, or an object."
    return f"{name!r}: {fault['msg'].removeprefix('Value error, ')}."
