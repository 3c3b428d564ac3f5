"""Python files and notebooks: found, decoded, edited in place and written back."""

from __future__ import annotations

import codecs
import os
import re
import shutil
import tempfile
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from toolbind.migration.edits import Finding, apply
from toolbind.migration.imports import scan_source
from toolbind.migration.notebooks import scan_notebook

SUFFIXES = (".py", ".pyi", ".ipynb")
_SKIPPED_FOLDERS = ("site-packages", "node_modules", "__pycache__")


@dataclass
class Migration:
    """A file's text before and after its edits, and what is left to do by hand."""

    path: Path
    encoding: str
    before: str
    after: str
    findings: list[Finding]

    def write(self) -> None:
        """Replace the file in one step, so that a full disk cannot leave half of it."""
        target = self.path.resolve()
        # Opening it refuses a read-only file, which renaming would replace all the same
        with target.open("ab"), tempfile.TemporaryDirectory(dir=target.parent) as folder:
            replacement = Path(folder, target.name)
            replacement.write_bytes(self.after.encode(self.encoding, "surrogateescape"))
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


def plan(path: Path) -> Migration:
    """Raises `OSError` or `ValueError` for a file that cannot be migrated."""
    data = path.read_bytes()
    encoding = _encoding_of(data)
    before = data.decode(encoding, "surrogateescape")
    if not re.search("lang(chain|graph)", before):
        return Migration(path, encoding, before, before, [])
    if before.encode(encoding, "surrogateescape") != data:
        raise ValueError(f"its {encoding} text cannot be written back exactly; save it as UTF-8")
    scan = scan_notebook if path.suffix.lower() == ".ipynb" else scan_source
    after = apply(before, scan(before).edits)
    findings = scan(after).findings  # Scanned again, for the line numbers as they will be
    return Migration(path, encoding, before, after, findings)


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
