"""What `ruff` (SLF001) and `lint-imports` do not check: private names in imports and strings, and import circles."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import toolbind

SOURCES = sorted(Path(toolbind.__file__).parent.rglob("*.py"))
HOOKS = {"_generate", "_agenerate", "_stream", "_astream", "_run", "_arun"}  # A user's subclass defines these
NOT_OURS = {"_fields", "_SUPPORTS_TYPEDDICT"}  # A named tuple's, and pydantic's


def is_private(name):
    return name.startswith("_") and not name.startswith("__") and name not in HOOKS | NOT_OURS


def private_names_in(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("toolbind"):
            yield from (alias.name for alias in node.names if is_private(alias.name))
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("getattr", "hasattr", "setattr"):
            name = node.args[1]
            if isinstance(name, ast.Constant) and is_private(name.value):
                yield name.value


def test_no_module_reaches_for_anothers_private_names():
    found = {str(path): names for path in SOURCES if (names := list(private_names_in(path)))}
    assert found == {}


def test_no_files_import_each_other_in_a_circle():
    """Lazy imports, and those only for type checkers, count too."""
    imports = grimp.build_graph("toolbind", cache_dir=None)
    # pydantic asks a message class for its validator, which must know every kind of message
    imports.remove_import(importer="toolbind.messages.types", imported="toolbind.messages.convert")
    graph = {module: imports.find_modules_directly_imported_by(module) for module in imports.modules}
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)  # A circle raises `CycleError`
