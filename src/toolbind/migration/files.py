"""Python files and notebooks: found, decoded, edited in place and written back."""

from __future__ import annotations

import codecs
import os
import re
import shutil
import tempfile
import tokenize
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from toolbind.migration.code import Code
from toolbind.migration.edits import Edit, apply
from toolbind.migration.notebooks import code_of, notebook_edits
from toolbind.migration.packages import BUILT_ON_LANGCHAIN, PROVIDER_SDKS

SUFFIXES = (".py", ".pyi", ".ipynb")
_SKIPPED_FOLDERS = ("site-packages", "node_modules", "__pycache__")
# A file with none of these words is not parsed
_RELEVANT = re.compile(
    "|".join(["(?i)lang(chain|graph|smith)|toolbind|ValidationError", *BUILT_ON_LANGCHAIN, *PROVIDER_SDKS])
)


@dataclass(frozen=True)
class SourceFile:
    path: Path
    encoding: str
    text: str

    @property
    def is_notebook(self) -> bool:
        return self.path.suffix.lower() == ".ipynb"

    @cached_property
    def code(self) -> Code:
        if not _RELEVANT.search(self.text):
            return Code({})
        if self.is_notebook:
            return Code(code_of(self.text))
        return Code({None: self.text})

    def edited(self, edits_for: Callable[[str], list[Edit]]) -> SourceFile:
        """`edits_for` is given the code of the file, or of each cell."""
        if not self.code.cells:
            return self
        edits = notebook_edits(self.text, edits_for) if self.is_notebook else edits_for(self.text)
        text = apply(self.text, edits)
        if text == self.text:
            return self
        return replace(self, text=text)

    def write(self) -> None:
        """Replace the file in one step, so that a full disk cannot leave half of it."""
        target = self.path.resolve()
        # Opening it refuses a read-only file, which renaming would replace all the same
        with target.open("ab"), tempfile.TemporaryDirectory(dir=target.parent) as folder:
            replacement = Path(folder, target.name)
            replacement.write_bytes(self.text.encode(self.encoding, "surrogateescape"))
            shutil.copymode(target, replacement)
            replacement.replace(target)


def find_files(path: Path) -> Iterator[Path]:
    """The file itself, or the files below a folder, without hidden folders, environments and links."""
    if not path.is_dir():
        yield path
        return
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = sorted(name for name in subfolders if not _is_skipped(Path(folder, name)))
        for name in sorted(names):
            file = Path(folder, name)
            if name.lower().endswith(SUFFIXES) and file.is_file() and not file.is_symlink():
                yield file


def _is_skipped(folder: Path) -> bool:
    return folder.name.startswith(".") or folder.name in _SKIPPED_FOLDERS or (folder / "pyvenv.cfg").exists()


def read(path: Path) -> SourceFile:
    """Raises `OSError` or `ValueError` for a file that cannot be migrated."""
    data = path.read_bytes()
    encoding = _encoding_of(data)
    file = SourceFile(path, encoding, data.decode(encoding, "surrogateescape"))
    if file.code.imports and file.text.encode(encoding, "surrogateescape") != data:
        raise ValueError(f"its {encoding} text cannot be written back exactly; save it as UTF-8")
    return file


def _encoding_of(data: bytes) -> str:
    """The codec that the file declares, in a form that keeps a byte order mark as a character, to be written back."""
    if data.startswith(codecs.BOM_UTF16_LE):
        return "utf-16-le"
    if data.startswith(codecs.BOM_UTF16_BE):
        return "utf-16-be"
    lines = iter(data.splitlines(keepends=True))
    try:
        encoding, _ = tokenize.detect_encoding(lambda: next(lines, b""))
    except SyntaxError:
        return "utf-8"
    return encoding.removesuffix("-sig")
