"""One move, applied to the files of a project."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from toolbind.migration import handlers, options, storage
from toolbind.migration.advice import advice_for
from toolbind.migration.edits import Finding
from toolbind.migration.files import SourceFile
from toolbind.migration.imports import Import, import_edits
from toolbind.migration.names import Move, counterpart, is_engine, works_beside
from toolbind.migration.packages import GRAPH_BUILDERS, is_langchains, is_self_contained, package_of
from toolbind.migration.project import Project
from toolbind.migration.usage import Usage

_FOR_STRING = "This string names a LangChain object. If it is patched or imported, point it at {}."
_FOR_MODULE = "Import the names that you use with 'from', and run this again."
_FOR_BUILDER = (
    "It builds a LangGraph graph, so this file is left as it is. That graph can be a node of toolbind's, but takes "
    "none of its agents, savers or stores. To move it, copy the package into the project and run this again."
)


class Plan:
    def __init__(self, project: Project, move: Move) -> None:
        self.project = project
        self.move = move

    def migrated(self, file: SourceFile) -> SourceFile:
        if self._graph_builders(file):
            return file
        return file.edited(lambda source: import_edits(source, self.move.value, self._new_name))

    def findings(self, file: SourceFile) -> list[Finding]:
        """What the move breaks in a file, which may be given as it is before the move or after it."""
        builders = self._graph_builders(file)
        if builders:
            return [_not_migrated(each, _FOR_BUILDER) for each in builders]
        usage = self.usage(file)
        findings = [
            *self._import_findings(file),
            *options.findings_in(usage),
            *storage.findings_in(usage, self._moves_database),
            *handlers.findings_in(usage, self._moves_models, self._moves_tools),
        ]
        if self.move is Move.WHOLE:  # The adapter's `ToolNode` has them
            findings += options.internals_in(usage)
        return sorted(dict.fromkeys(findings), key=lambda each: (each.cell or 0, each.line))

    def usage(self, file: SourceFile) -> Usage:
        return Usage(file.code, self._counterpart, self.move)

    def langchain_imports(self, file: SourceFile) -> list[Import]:
        """Those that messages, models, tools or graphs may cross into."""
        return [each for each in file.code.imports if self._is_at_boundary(each)]

    def _is_at_boundary(self, each: Import) -> bool:
        if self.project.owns(each.module) or self.project.owns(each.full_name):
            return False
        return is_langchains(each.full_name) and not is_self_contained(each.full_name)

    def _graph_builders(self, file: SourceFile) -> list[Import]:
        return [each for each in self.langchain_imports(file) if package_of(each.module) in GRAPH_BUILDERS]

    def _counterpart(self, module: str, name: str) -> str | None:
        if self.project.owns(module):
            return None
        return counterpart(module, name, self.move)

    def _new_name(self, module: str, name: str) -> str | None:
        if module == Move.WHOLE.value:  # The program has chosen toolbind's own
            return None
        return self._counterpart(module, name)

    def _import_findings(self, file: SourceFile) -> Iterator[Finding]:
        for each in self.langchain_imports(file):
            if each.name and self._counterpart(each.module, each.name):
                continue
            if not works_beside(each.full_name, self.move):
                yield _not_migrated(each, advice_for(each.full_name) if each.name else _FOR_MODULE)
        for each in file.code.mentions:
            if self._is_at_boundary(each) and (self.move is Move.WHOLE or is_engine(each.full_name)):
                yield _not_migrated(each, _FOR_STRING.format(self.move.value))

    @cached_property
    def _moves_models(self) -> bool:
        return any(self.usage(file).builds_models for file in self.project.files)

    @cached_property
    def _moves_database(self) -> bool:
        return any(storage.DATABASE.fullmatch(name) for file in self.project.files for name in self.usage(file).names)

    @cached_property
    def _moves_tools(self) -> bool:
        return any(self.usage(file).names & {"tool", "BaseTool", "StructuredTool"} for file in self.project.files)


def _not_migrated(each: Import, advice: str) -> Finding:
    return Finding(each.line, f"{each.full_name} was not migrated", advice, each.cell)
