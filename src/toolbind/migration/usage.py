"""Which expressions of a file will stand for toolbind's objects after a move."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from toolbind.migration.code import Code
from toolbind.migration.names import TOOLBIND_NAMES, Move
from toolbind.migration.signatures import model_class

AGENTS = ("create_agent", "create_react_agent")
MODELS = ("ChatOpenAI", "AzureChatOpenAI", "ChatAnthropic", "ChatOllama", "ChatGoogleGenerativeAI")
_CHAINED = ("add_node", "add_edge", "add_conditional_edges", "add_sequence", "set_entry_point", "set_finish_point")
_ENVIRONMENT = ("os.getenv", "os.environ", "os.environ.get")
_DEEPEST_CHAIN = 50  # Also ends `a = b` and `b = a`


class ModelName(NamedTuple):
    """A call that names a model. `model` is None where the name or the provider is known only at run time."""

    cell: int | None
    call: ast.Call
    model: str | None
    provider: str | None


class Usage:
    def __init__(self, code: Code, counterpart: Callable[[str, str], str | None], move: Move) -> None:
        self.code = code
        self._move = move
        self._counterpart = counterpart

    @cached_property
    def names(self) -> set[str]:
        """toolbind's names that the file imports."""
        found = (self._counterpart(each.module, each.name) for each in self.code.imports if each.name)
        return {name for name in found if name}

    @property
    def builds_models(self) -> bool:
        return bool(self.names.intersection(MODELS)) or any(self.model_names())

    def name_of(self, node: ast.expr) -> str | None:
        """toolbind's name for an imported name."""
        module, _, name = (self.code.full_name(node) or "").rpartition(".")
        if not module or (isinstance(node, ast.Attribute) and not module.startswith("toolbind")):
            return None  # What is reached through `import langchain…` does not move
        found = self._counterpart(module, name)
        return found if found in TOOLBIND_NAMES else None  # The adapter's own names cannot load without LangChain

    def class_of(self, node: ast.expr, depth: int = 0) -> str | None:
        """The name of toolbind's class that the value is an instance of, where the file makes that plain."""
        if depth > _DEEPEST_CHAIN:
            return None
        if isinstance(node, ast.Name):
            values = self.code.assignments.get(node.id, [])
            if not all(isinstance(value, ast.Call) and not _is_method_of(value, node.id) for value in values):
                return None
            classes = {self.class_of(value, depth + 10) for value in values if value}
            return classes.pop() if len(classes) == 1 else None
        if not isinstance(node, ast.Call):
            return None
        name = self.name_of(node.func)
        if name in AGENTS:
            return "CompiledStateGraph"
        if name:
            return name if name[0].isupper() else None
        if isinstance(node.func, ast.Attribute) and node.func.attr == "from_conn_string":
            return self.name_of(node.func.value)
        if isinstance(node.func, ast.Attribute) and self.class_of(node.func.value, depth + 1) == "StateGraph":
            if node.func.attr == "compile":
                return "CompiledStateGraph"
            if node.func.attr in _CHAINED:
                return "StateGraph"
        return None

    def model_names(self) -> Iterator[ModelName]:
        for cell, call in self.code.nodes(ast.Call):
            name = self.name_of(call.func)
            if name != "init_chat_model" and name not in AGENTS:
                continue
            keywords = {each.arg: each.value for each in call.keywords}
            given = call.args[0] if call.args else keywords.get("model")
            model = self._text(given)
            provider = self._text(keywords.get("model_provider"))
            if name in AGENTS and not (given and self.is_text(given)):  # Most likely a model object
                continue
            if name in AGENTS and self._move is Move.ENGINE and model and not model_class(model, None):
                continue  # The adapter has LangChain build it
            if "configurable_fields" in keywords or ("model_provider" in keywords and provider is None):
                yield ModelName(cell, call, None, None)
            elif provider:
                yield ModelName(cell, call, model or "any", provider)
            else:
                yield ModelName(cell, call, model, None)

    def is_text(self, node: ast.expr) -> bool:
        """Whether it is plainly a string, though perhaps one that is known only at run time."""
        value = self.code.value_of(node)
        if isinstance(value, ast.Constant):
            return isinstance(value.value, str)
        source = value.func if isinstance(value, ast.Call) else value
        return isinstance(value, ast.JoinedStr) or self.code.full_name(source) in _ENVIRONMENT

    def _text(self, node: ast.expr | None) -> str | None:
        """A string that is known now. Of `f"openai:{name}"` the provider is, which is enough."""
        value = node and self.code.value_of(node)
        if isinstance(value, ast.JoinedStr) and value.values:
            start = self._text(value.values[0])
            return f"{start}any" if start and ":" in start else None
        if isinstance(value, ast.Constant) and isinstance(value.value, str):
            return value.value
        return None


def _is_method_of(call: ast.Call, variable: str) -> bool:
    """As in `graph = graph.compile()`, after which the variable has had two classes."""
    return isinstance(call.func, ast.Attribute) and getattr(call.func.value, "id", None) == variable
