"""Fills in `${…}` and its relatives in the settings of an MCP file. One that cannot be filled is an error."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from toolbind.integrations.mcp.reading import lookup, read_text
from toolbind.integrations.mcp.workspace import Workspace

# The body of the first form may hold one more placeholder, as its default
_BRACED = r"\$?\$\{(?P<body>(?:[^{}]|\{[^{}]*\})*+)\}|\{(?P<opencode>(?:env|file):[^{}]+)\}"
_PLACEHOLDER = re.compile(_BRACED)
_PLACEHOLDER_OR_BARE = re.compile(_BRACED + r"|\$(?P<bare>\$?[A-Za-z_]\w*)")
# A password may hold a $ or a %, so these forms count only at the start of a value, or after a word such as "Bearer"
_LEADING_VARIABLE = re.compile(
    r"(?P<word>\w+ )?(?:\$(?P<unix>[A-Z_][A-Z\d_]*)|%(?P<windows>[A-Z_][A-Z\d_]*)%)(?=$|[/\\:])"
)
_UNBRACED_VARIABLE = re.compile(r"(?<![^\s=:;/])(?:\$[A-Z_][A-Z\d_]+\b|%[A-Z_]{3}[A-Z\d_]*%)")
_VARIABLE = re.compile(
    r"(?:env[:.]|process\.env\.|localEnv:)?(?P<name>[^\W\d]\w*)(?::-(?P<default>.*))?|env:(?P<odd_name>[^:]+)",
    re.DOTALL,
)
_SHELL_EXPANSION = re.compile(r"[#!]?(?:\w+|[@*])(?:[%#/^,[+=?-].*|:[-+=?\d].*)?", re.DOTALL)

_INPUT_PREFIX = "TOOLBIND_INPUT_"


def has_unbraced_variable(text: str) -> bool:
    return _UNBRACED_VARIABLE.search(text) is not None


def with_braces(text: str) -> str:
    """`$NAME` or `%NAME%`, where it can hardly be anything but a variable, as `${NAME}`."""
    found = _LEADING_VARIABLE.match(text)
    if found is None:
        return text
    name = found["unix"] or found["windows"]
    return f"{found['word'] or ''}${{{name}}}{text[found.end() :]}"


@dataclass
class Placeholders:
    """What the placeholders of one file stand for. `missing` collects those that cannot be filled, with the remedy."""

    file: Path
    document: object
    workspace: Workspace
    inputs: Mapping[str, object]  # Given by the program
    defaults: Mapping[str, object]  # Of the inputs that the file declares
    takes_bare_names: bool  # `$NAME` anywhere, as in Gemini CLI
    missing: dict[str, None] = field(default_factory=dict)

    def fill(self, text: str, variables: Mapping[str, str], *, is_script: bool = False) -> str:
        """`variables` stand in for those that the environment lacks. A script keeps what only a shell can expand."""

        def replace(found: re.Match[str]) -> str:
            if found[0].startswith("$$"):
                return found[0][1:]
            body = found["body"] or found["opencode"] or found.groupdict().get("bare") or ""
            if is_script and not _VARIABLE.fullmatch(body) and _SHELL_EXPANSION.fullmatch(body):
                return found[0]
            try:
                return self._value_of(body, variables)
            except ValueError as error:
                self.missing[str(error)] = None
                return ""

        pattern = _PLACEHOLDER_OR_BARE if self.takes_bare_names else _PLACEHOLDER
        return pattern.sub(replace, text)

    def _value_of(self, body: str, variables: Mapping[str, str]) -> str:
        if body == "/":
            return os.sep
        variable = _VARIABLE.fullmatch(body)
        if variable is not None:
            return self._variable(variable["name"] or variable["odd_name"], variable["default"], variables)
        kind, _, name = body.replace("user_config.", "input:", 1).partition(":")
        if kind == "input":
            return self._input(name)
        if kind == "file":
            return self._file(name)
        if kind == "workspaceFolder" and name in self.workspace.named:
            return str(self.workspace.named[name])
        if kind == "config":
            setting = lookup(self.document, name) or lookup(self.document, f"settings.{name}")
            if isinstance(setting, str | int | float) and "${" not in str(setting):
                return str(setting)
        raise ValueError(
            f"${{{body:.80}}}, which only an editor can fill in. "
            "Write the value or ${NAME} in its place, or start it with $$ to pass it on as it is"
        )

    def _variable(self, name: str, default: str | None, variables: Mapping[str, str]) -> str:
        """As in a shell, the default also stands in for a variable that is empty."""
        value = os.environ.get(name, variables.get(name))
        if value is None:
            value = self._predefined().get(name)
        if not value and default is not None:
            return self.fill(default, variables)
        if value is None:
            raise ValueError(
                f"the environment variable {name}, which is not set. Set it, or write ${{{name}:-default}}"
            )
        return value

    def _predefined(self) -> dict[str, str]:
        folder = self.workspace.folder
        project = ("workspaceFolder", "workspaceRoot", "workspacePath", "localWorkspaceFolder", "CLAUDE_PROJECT_DIR")
        return {
            **dict.fromkeys(project, str(folder)),
            **dict.fromkeys(("CLAUDE_PLUGIN_ROOT", "extensionPath"), str(self.file.parent)),
            "workspaceFolderBasename": folder.name,
            "userHome": str(Path.home()),
            "cwd": os.getcwd(),
            "pathSeparator": os.sep,
        }

    def _input(self, name: str) -> str:
        variable = _INPUT_PREFIX + re.sub(r"\W", "_", name).upper()
        for value in (self.inputs.get(name), os.environ.get(variable), self.defaults.get(name)):
            if value is not None:
                return str(value)
        raise ValueError(
            f"the input {name!r}, which an editor would ask for. "
            f"Set the environment variable {variable}, or pass inputs={{{name!r}: …}} to from_file"
        )

    def _file(self, name: str) -> str:
        path = self.file.parent / Path(name).expanduser()
        try:
            return read_text(path).strip()
        except ValueError as error:
            raise ValueError(f"the file {path}, which cannot be read: {error}") from None
