"""What programs may rely on. A line of tests/data/public_surface.txt can be added, but never changed or removed.

To add lines: python tests/compatibility/test_public_surface.py > tests/data/public_surface.txt
"""

import argparse
import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import toolbind
import toolbind.cli
import toolbind.langchain
from toolbind.tools.function import ToolOptions

PINNED = Path(__file__).parents[1] / "data/public_surface.txt"
PACKAGE = Path(toolbind.__file__).parent


def parameters(owner, function):
    found = inspect.signature(function).parameters.values()
    named = [p for p in found if p.name not in ("self", "cls") and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return [
        f"{owner}({p.name}=)" if p.kind is p.KEYWORD_ONLY else f"{owner}({at}: {p.name})" for at, p in enumerate(named)
    ]


def library():
    for name in toolbind.__all__:
        value = getattr(toolbind, name)
        yield name
        if inspect.isfunction(value):
            yield from parameters(name, value)
        if not inspect.isclass(value):
            continue
        if inspect.isfunction(value.__init__) and name != "CompiledStateGraph":  # Only `compile` makes one
            yield from parameters(name, value.__init__)
        own = [base for base in value.__mro__ if base.__module__.startswith("toolbind")]
        public = [base for base in own[1:] if base.__name__ in toolbind.__all__]
        yield from (f"{name} is a {base.__name__}" for base in public[:1])
        for base in (base for base in own if not any(issubclass(other, base) for other in public)):
            for member in {*vars(base), *inspect.get_annotations(base)}:
                if not member.startswith("_"):
                    yield f"{name}.{member}"
                    if inspect.isroutine(method := getattr(value, member, None)) and not inspect.isbuiltin(method):
                        yield from parameters(f"{name}.{member}", method)


def flags(command, parser):
    for action in parser._actions:
        yield from (f"{command} {flag}" for flag in action.option_strings if flag not in ("-h", "--help"))
        if isinstance(action.choices, dict):
            for name, inner in action.choices.items():
                yield f"{command} {name}"
                yield from flags(f"{command} {name}", inner)


def surface():
    lines = {*library(), *(f"tool({option}=)" for option in ToolOptions.__annotations__)}
    lines.update(f"toolbind.langchain.{name}" for name in toolbind.langchain._HOMES)
    for name in ("run", "chat", "tools", "threads", "eval", "serve", "worker", "mcp", "migrate", "check"):
        importlib.import_module(f"toolbind.cli.commands.{name}").configure(parser := argparse.ArgumentParser())
        lines.update([f"toolbind {name}", *flags(f"toolbind {name}", parser)])
    app = toolbind.create_app(lambda: None, checkpointer=toolbind.InMemorySaver(), token="x")
    lines.update(f"route {operation.path}" for operation in app.operations)
    return sorted(lines - {"Exchange.observers"})  # Observers are internal


def test_the_surface_is_exactly_the_pinned_one():
    assert surface() == PINNED.read_text(encoding="utf-8").splitlines()


def test_type_checkers_see_the_same_names():
    stub = re.findall(r"^from toolbind\.(\S+) import (\w+) as", (PACKAGE / "__init__.pyi").read_text(), re.MULTILINE)
    assert {name: module for module, name in stub} == toolbind._HOMES


def test_every_error_can_also_be_imported_from_its_module():
    pinned = PINNED.read_text(encoding="utf-8").splitlines()
    errors = [line.partition(" is a ")[0] for line in pinned if re.search(r"^\w+ is a (\w+Error|ToolException)$", line)]
    names = {"ToolbindError", *errors} - {"ModelCallLimitExceededError", "ToolCallLimitExceededError"}
    module = importlib.import_module("toolbind.errors")
    assert len(names) == 25
    assert [name for name in names if getattr(module, name, None) is not getattr(toolbind, name)] == []


def test_no_submodule_shadows_a_public_name():
    assert {module.name for module in pkgutil.iter_modules(toolbind.__path__)}.isdisjoint(toolbind.__all__)


def test_importing_loads_nothing_heavy():
    def loaded(statement):
        code = f"import sys; {statement}; print(*sys.modules)"
        return set(
            subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
        )

    assert loaded("import toolbind") - loaded("pass") == {"toolbind"}
    heavy = {"pydantic", "httpx2", "jsonschema", "asyncio", "sqlite3", "langchain_core"}
    assert loaded("from toolbind import StateGraph, InMemorySaver, create_agent").isdisjoint(heavy)


if __name__ == "__main__":
    print(*surface(), sep="\n")
