"""The files to migrate, and the project around them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from toolbind.errors import ToolbindError
from toolbind.migration.files import SourceFile, find_files, read
from toolbind.migration.names import COVERED_PACKAGES
from toolbind.migration.packages import package_of

_ROOT_MARKERS = ("pyproject.toml", "setup.py", "requirements.txt", "langgraph.json", ".git")


class Project:
    def __init__(self, paths: list[Path]) -> None:
        for path in paths:
            if not path.exists():
                raise ToolbindError(f"There is no file or folder {path}.")
        # Each file once, however many of the paths lead to it
        self._given = {file.resolve(): file for path in paths for file in find_files(path)}
        self._roots = {root for path in paths for root in _root_around(path.resolve())}
        self._given_folders = {_folder_of(path.resolve()) for path in paths}
        self.files: list[SourceFile] = []
        self.unreadable: dict[Path, Exception] = {}
        for path in self._given.values():
            try:
                self.files.append(read(path))
            except (OSError, ValueError) as error:
                self.unreadable[path] = error

    @cached_property
    def other_files(self) -> list[SourceFile]:
        """Those of the project that are not to be migrated now."""
        files = []
        for path in self._other_paths:
            with suppress(OSError, ValueError):
                files.append(read(path))
        return files

    def owns(self, module: str) -> bool:
        """Whether an import of this module finds the project's own code."""
        if module in self._own_modules:
            return True
        # A test folder named `langgraph` does not hide LangGraph
        return package_of(module) in self._own_modules and not COVERED_PACKAGES.match(module)

    def settings(self, *patterns: str) -> Iterator[tuple[Path, str]]:
        """The text of each file with such a name, in the project's root or a folder that holds its code."""
        folders = self._roots | self._given_folders
        for file in self._given:
            folders.update(folder for folder in file.parents if self._contains(folder))
        for path in sorted(path for folder in folders for pattern in patterns for path in folder.glob(pattern)):
            if path.is_file():
                with suppress(OSError):
                    yield path, path.read_text(encoding="utf-8", errors="replace")

    def _contains(self, folder: Path) -> bool:
        return any(folder.is_relative_to(top) for top in self._roots | self._given_folders)

    @cached_property
    def _other_paths(self) -> list[Path]:
        return sorted({path for root in self._roots for path in find_files(root)} - set(self._given))

    @cached_property
    def _own_modules(self) -> set[str]:
        # A script also finds the modules and packages beside it
        patterns = ("*.py", "*/__init__.py")
        beside = [path for folder in self._given_folders for pattern in patterns for path in folder.glob(pattern)]
        files = [path for path in (*self._given, *self._other_paths, *beside) if path.suffix == ".py"]
        return {name for path in files for name in _module_names(path)}


def _folder_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def _root_around(path: Path) -> Iterator[Path]:
    """The nearest folder that looks like a project's root, if there is one. A home folder is not a project."""
    start = _folder_of(path)
    for folder in (start, *start.parents[:-1]):
        if folder == Path.home():
            return
        if any((folder / marker).exists() for marker in _ROOT_MARKERS):
            yield folder
            return


def _module_names(file: Path) -> Iterator[str]:
    """Its dotted name from each folder above it that could be on `sys.path`, which a package's folder is not."""
    module = file.parent if file.stem == "__init__" else file.with_suffix("")
    for folder in module.parents:
        if not (folder / "__init__.py").exists():
            yield ".".join(module.relative_to(folder).parts)
