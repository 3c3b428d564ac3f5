"""Reads the user's files: `.env`, and the Python file that FILE names."""

from __future__ import annotations

import importlib
import io
import json
import os
import re
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from toolbind.cli import diagnostics, terminal
from toolbind.errors import ToolbindError, did_you_mean

_DATA_SUFFIXES = (".ipynb", ".json", ".jsonl", ".yaml", ".yml")


def decode(data: bytes) -> str:
    """UTF-8, or the UTF-16 that Windows tools write. JSON's rule for telling them apart suits any text."""
    return data.decode(json.detect_encoding(data))


def split_name(file: str) -> tuple[str, str | None]:
    """The path and the name in `FILE:name`. A file that has such a colon in its own name stays whole."""
    match = re.fullmatch(r"(?i)(.+?\.json):([^/\\]+)", file) or re.fullmatch(r"(.+):(\w+)", file)
    if match is None or os.path.exists(file):
        return file, None
    return match[1], match[2]


def is_project_file(file: str | None) -> bool:
    """Whether FILE is a langgraph.json, under that name or another."""
    path = Path(split_name(file or "")[0])
    if path.suffix.lower() != ".json":
        return False
    return "langgraph" in path.name.lower() or (path.is_file() and b'"graphs"' in path.read_bytes())


def load_env(file: str | None) -> None:
    """Read `.env` in the current folder, then the one beside FILE. A variable that is already set wins."""
    path, _ = split_name(file or ".")
    for env_file in dict.fromkeys([Path(".env"), Path(path).parent / ".env"]):
        if os.path.isfile(env_file):
            load_env_file(env_file)


def load_env_file(path: Path) -> None:
    from dotenv import load_dotenv

    try:
        text = decode(path.read_bytes())
        text = os.fsdecode(text.encode())  # So that `os.environ` takes it, whatever the locale
        load_dotenv(stream=io.StringIO(text, newline=None))
    except (OSError, ValueError) as error:
        terminal.note(f"warning: {path} was not read: {diagnostics.reason_of(error)}", "yellow")


def import_file(path: Path) -> ModuleType:
    """Run a Python file as a module. It can import its neighbours, and its package if it lies in one."""
    _check_is_python(path)
    path = Path(os.path.abspath(path))
    root, packages = _enclosing_packages(path)
    extend_import_path([root, path.parent])
    if packages:
        importlib.import_module(".".join(packages))
    name = ".".join([*packages, path.stem.replace(".", "_")])
    if getattr(sys.modules.get(name), "__file__", None) == str(path):  # Its package has imported it
        return sys.modules[name]
    if name in sys.modules or name in sys.stdlib_module_names:
        name += "_"
    return _execute(name, path)


def _check_is_python(path: Path) -> None:
    if not path.is_file():
        neighbours = map(str, path.parent.glob("*.py"))
        hint = did_you_mean(path, neighbours) or " FILE is a Python file of tools or a graph."
        raise ToolbindError(f"There is no file {str(path)!r}.{hint}")
    if path.suffix in _DATA_SUFFIXES:
        message = f"{path} is not a Python file."
        if is_project_file(str(path)):
            message += " A langgraph.json is for serve, run, chat and worker."
        elif path.suffix == ".json":
            message += " For MCP servers, use --mcp."
        raise ToolbindError(message)


def _enclosing_packages(path: Path) -> tuple[Path, list[str]]:
    """The folder that holds the file's top package, and the names of the packages from there down."""
    root = path.parent
    packages: list[str] = []
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        packages.insert(0, root.name)
        root = root.parent
    return root, packages


def extend_import_path(folders: list[Path]) -> None:
    """The folders go after the standard library, so that a neighbour named calendar.py or email.py breaks nothing."""
    site_packages = (index for index, entry in enumerate(sys.path) if entry.endswith("-packages"))
    position = next(site_packages, len(sys.path))
    sys.path[position:position] = dict.fromkeys(map(str, folders))
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def _execute(name: str, path: Path) -> ModuleType:
    spec = spec_from_file_location(name, path, loader=SourceFileLoader(name, str(path)))
    assert spec is not None
    module = module_from_spec(spec)
    sys.modules[name] = module
    code = _compile(path)
    try:
        exec(code, vars(module))
    except SystemExit as stop:
        advice = 'Put code that exits or reads arguments under: if __name__ == "__main__":'
        raise ToolbindError(f"{path.name} exited ({stop.code}) while it was imported. {advice}") from None
    return module


def _compile(path: Path) -> CodeType:
    """The loader is not asked for the code, so that a quick edit never meets stale bytecode."""
    data = path.read_bytes()
    encoding = json.detect_encoding(data)
    # Python decodes bytes itself, and heeds a coding line in them, but it cannot read UTF-16
    source = data if encoding.startswith("utf-8") else data.decode(encoding)
    return compile(source, str(path), "exec", dont_inherit=True)
