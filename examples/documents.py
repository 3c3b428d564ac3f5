"""Full-text search over a folder, with SQLite's FTS5. The index is in memory, and follows changes to the files."""

import html
import json
import re
import sqlite3
import sys
import threading
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import chardet  # From the extra `examples`

SUFFIXES = {".md", ".markdown", ".txt", ".text", ".rst", ".csv", ".tsv", ".json", ".html", ".htm"}
UNREADABLE = {".pdf", ".doc", ".docx", ".odt", ".rtf", ".pptx", ".xlsx", ".hwp", ".epub"}  # Skipped with a notice
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "cp949", "gb18030"]
MAX_FILE_BYTES = 5_000_000
MAX_QUERY_WORDS = 100

TITLE = re.compile(r"^#[ \t\xa0](.+)", re.MULTILINE)
BEFORE_HEADING = re.compile(r"\n+(?=##+ )")
# Up to 600 characters: all that is left, or else up to the end of a paragraph, of a word, or of the room
PASSAGE = re.compile(r"\S.{0,599}\Z|\S.{200,599}(?=\n\n)|\S.{200,599}(?=\s)|\S.{0,599}", re.DOTALL)
MARKUP = re.compile(r"<(script|style)\b.*?(</\1>|\Z)|<[^<>]*>", re.IGNORECASE | re.DOTALL)
IGNORED_MARKS = re.compile("[\u0300-\u036f\u00ad\u200b]")  # Accents, soft hyphens and spaces of no width
UNSPACED = re.compile("[\u0e00-\u0e7f\u3041-\u30ff\u3400-\u9fff\uac00-\ud7a3]+")  # Thai, Japanese, Chinese, Korean
STOP_WORD = re.compile(
    r"\b(an?|and|are|can|do|does|for|how|i|in|is|it|of|on|the|to|what|when|where|which|who|why"
    r"|como|cual|de|del|el|en|es|la|las|los|que|se|una?|y)\b"
)


class Version(NamedTuple):
    """A file has changed when this has."""

    modified_ns: int
    size: int


class Documents:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        if not self.folder.is_dir():
            raise NotADirectoryError(f"There is no folder {self.folder} to search.")
        self._lock = threading.Lock()  # Calls run side by side
        self._versions: dict[str, Version] = {}
        self._index = sqlite3.connect(":memory:", check_same_thread=False)
        self._index.execute(
            "CREATE VIRTUAL TABLE passages USING fts5(url UNINDEXED, title UNINDEXED, text UNINDEXED, terms,"
            " tokenize = 'porter unicode61')"
        )

    def search(self, query: str, limit: int = 3) -> list[dict[str, str]]:
        """The best passages, each with its file's path as `url`, its file's `title`, and its `text`."""
        words = terms(query)[:MAX_QUERY_WORDS]
        keywords = [word for word in words if not STOP_WORD.fullmatch(word)] or words
        match = " OR ".join(f'"{word}"' for word in keywords) or '""'  # Quoted, so that no word is FTS5 syntax
        with self._lock:
            self._refresh()
            sql = "SELECT url, title, text FROM passages WHERE passages MATCH ? ORDER BY rank LIMIT ?"
            rows = self._index.execute(sql, (match, limit)).fetchall()
        return [{"url": url, "title": title, "text": text} for url, title, text in rows]

    def _refresh(self) -> None:
        versions = find_documents(self.folder)
        outdated = self._versions.items() - versions.items()
        new = versions.items() - self._versions.items()
        for name, _ in outdated:
            self._index.execute("DELETE FROM passages WHERE url = ?", (name,))
        for name, _ in sorted(new):
            try:
                self._add(name, read_text(self.folder / name))
            except (OSError, ValueError) as error:
                print(f"Skipped {name}: {error}", file=sys.stderr)
        self._versions = versions

    def _add(self, name: str, text: str) -> None:
        title = title_of(name, text)
        rows = []
        for section in BEFORE_HEADING.split(text):
            for passage in PASSAGE.findall(section):
                words = terms(f"{name} {title} {passage}")
                rows.append((name, title, passage, " ".join(words)))
        self._index.executemany("INSERT INTO passages VALUES (?, ?, ?, ?)", rows)


def find_documents(folder: Path) -> dict[str, Version]:
    """The documents at any depth, by their path within the folder."""
    versions = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        is_document = path.suffix.lower() in SUFFIXES | UNREADABLE and path.is_file()
        is_hidden = name.startswith(".") or "/." in name
        if is_document and not is_hidden and name.isprintable():
            status = path.stat()
            versions[name] = Version(status.st_mtime_ns, status.st_size)
    return versions


def title_of(name: str, text: str) -> str:
    """A Markdown file's first heading. Other files have no title."""
    heading = TITLE.search(text)
    if heading and name.lower().endswith((".md", ".markdown")):
        return heading[1].strip()[:200]
    return ""


def terms(text: str) -> list[str]:
    """Words without case or accents. Where spaces do not separate words, each pair of characters counts as one."""
    text = unicodedata.normalize("NFKD", text).casefold()
    text = IGNORED_MARKS.sub("", text)
    text = unicodedata.normalize("NFC", text)  # Puts Korean syllables together again
    text = UNSPACED.sub(lambda run: f" {' '.join(pairs(run[0]))} ", text)
    return re.findall(r"[^\W_]+", text)


def pairs(run: str) -> list[str]:
    """Single characters too, since many Chinese words have only one, and a Korean one may carry a particle."""
    singles = [each for index, each in enumerate(run) if index == 0 or "\u3400" <= each <= "\u9fff"]
    return singles + [run[start : start + 2] for start in range(len(run) - 1)]


def read_text(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise ValueError("only text, Markdown and HTML files are read.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES // 1_000_000} MB.")
    text = "\n".join(decode(path.read_bytes()).splitlines())
    if suffix in (".html", ".htm"):
        text = html.unescape(MARKUP.sub(" ", text))
    elif suffix == ".json":
        with suppress(ValueError, RecursionError):
            text = json.dumps(json.loads(text), ensure_ascii=False)  # An escaped letter would match no query
    return text.strip()


def decode(data: bytes) -> str:
    encoding = chardet.detect(data, include_encodings=ENCODINGS, max_bytes=MAX_FILE_BYTES)["encoding"]
    if encoding is None:
        raise ValueError("its encoding is not clear. Save it as UTF-8.")
    return data.decode(encoding)
