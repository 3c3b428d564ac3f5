"""From a model's name to a GGUF file on disk: find it in the cache, download it, or convert it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from toolbind.errors import ModelError, ModelNotFoundError, require
from toolbind.models.local.cache import entry_path, locked, written_atomically
from toolbind.models.local.hub import download, file_sizes
from toolbind.models.local.progress import Percentage, readable_size, report

_DEFAULT_QUANTIZATION = "q4_0"
_QUANTIZATIONS = ("q4_0", "q8_0", "f16")  # Those that the converter can write
_PREFERRED_GGUF = ("q4_k_m", "q4_0", "q4", "q5", "q8_0", "")  # Parts of a file's name. The empty one matches any
_WEIGHTS = r"model[^/]*\.safetensors"
_CONVERTER_INPUT = re.compile(rf"(config|tokenizer|tokenizer_config)\.json|chat_template\.jinja|{_WEIGHTS}")
_SHARD_NUMBER = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")


def locate(model: str) -> Path:
    """`model` is a path or a Hugging Face name. After a colon it may name a quantization or one of the GGUF files."""
    name, variant = _split_variant(model)
    path = Path(os.path.expanduser(name))
    if name and os.path.isdir(path):
        return _from_folder(path.resolve(), variant)
    if os.path.isfile(path):
        if path.suffix == ".safetensors":
            return _from_folder(path.absolute().parent, variant)
        return path.absolute()
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) or name.endswith(".gguf"):
        raise ModelNotFoundError(f"{name!r} is neither a file or folder here nor a Hugging Face name (owner/model).")
    return _from_hub(name, variant)


def _split_variant(model: str) -> tuple[str, str]:
    """A colon starts no variant in a path that exists, nor after a drive's letter."""
    found = re.fullmatch(r"(..+):([\w./-]+)", model)
    if found is None or os.path.exists(os.path.expanduser(model)):
        return model, ""
    return found[1], found[2].lower()


def _from_folder(folder: Path, variant: str) -> Path:
    names = sorted(file.name for file in folder.iterdir() if file.is_file())
    shards = _choose_gguf(str(folder), names, variant)
    if shards:
        return folder / shards[0]
    # A folder whose files have changed gets a new entry
    stats = [(folder / name).stat() for name in names if _CONVERTER_INPUT.fullmatch(name)]
    versions = [(stat.st_size, stat.st_mtime_ns) for stat in stats]
    entry = entry_path(folder.name, f"{folder} {versions}", variant or _DEFAULT_QUANTIZATION)
    if not entry.exists():
        with locked(entry):
            if not entry.exists():  # Another process may have made it while this one waited
                _convert(str(folder), folder, entry, variant)
    return entry


def _from_hub(name: str, variant: str) -> Path:
    """A model that was fetched before is found without the network."""
    entry = entry_path(name.partition("/")[2], name, variant or _DEFAULT_QUANTIZATION)
    found = _already_fetched(entry)
    if found:
        return found
    with locked(entry):
        return _already_fetched(entry) or _fetch(name, variant, entry)


def _pointer_file(entry: Path) -> Path:
    """A downloaded GGUF file stays in the Hub's cache. In place of the entry, this file then holds its path."""
    return entry.with_suffix(".path")


def _already_fetched(entry: Path) -> Path | None:
    path = entry
    if _pointer_file(entry).exists():
        path = Path(_pointer_file(entry).read_text("utf-8"))
    if path.is_file():
        return path
    return None


def _fetch(name: str, variant: str, entry: Path) -> Path:
    sizes = file_sizes(name)
    shards = _choose_gguf(name, sorted(sizes), variant)
    if shards:
        folder = download(name, {file: sizes[file] for file in shards})
        path = folder / shards[0]
        with written_atomically(_pointer_file(entry)) as partial:
            partial.write_text(str(path), "utf-8")
        return path
    _check_convertible(name)
    folder = download(name, {file: size for file, size in sizes.items() if _CONVERTER_INPUT.fullmatch(file)})
    _convert(name, folder, entry, variant)
    _pointer_file(entry).unlink(missing_ok=True)
    return entry


def _choose_gguf(source: str, names: list[str], variant: str) -> list[str]:
    """The GGUF file to use, or all its shards. An empty list means that there are safetensors to convert."""
    # An "mmproj" file is a model's image encoder, and no model itself
    gguf_files = [name for name in names if name.endswith(".gguf") and "mmproj" not in name.lower()]
    preferences = (variant,) if variant else _PREFERRED_GGUF
    for wanted in preferences:
        matching = [name for name in gguf_files if wanted in name.lower()]
        if matching:
            chosen = _SHARD_NUMBER.sub("", min(matching, key=len))
            return [name for name in gguf_files if _SHARD_NUMBER.sub("", name) == chosen]

    choices = gguf_files
    if "config.json" in names and any(re.fullmatch(_WEIGHTS, name) for name in names):
        if not variant or variant in _QUANTIZATIONS:
            return []
        choices = [*gguf_files, *_QUANTIZATIONS]
    if not choices:
        raise ModelNotFoundError(f"{source} holds no GGUF file, and no model.safetensors with a config.json.")
    raise ModelNotFoundError(f"{source} has no variant {variant!r}. Choose from: {', '.join(choices)}.")


def _check_convertible(name: str) -> None:
    """Look at a Hub model's configuration, before gigabytes are fetched in vain."""
    with _converting(name):
        from toolbind.models.local.convert import read_config

        read_config(download(name, {"config.json": 0}))


def _convert(source: str, folder: Path, entry: Path, variant: str) -> None:
    quantization = variant or _DEFAULT_QUANTIZATION
    with _converting(source):
        from toolbind.models.local.convert import convert

        report(f"Converting {source} to {quantization}. This happens once.")
        with written_atomically(entry) as partial:
            convert(folder, partial, quantization, Percentage().update)
    report(f"Saved {readable_size(entry.stat().st_size)} as {entry}")


@contextmanager
def _converting(source: str) -> Iterator[None]:
    """A block that may import the converter, whose complaints about the model's files become a `ModelError`."""
    require("gguf", "local")
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        if isinstance(error, ValueError):
            reason = str(error)
        else:
            reason = f"its files are not laid out as expected ({error!r})"
        raise ModelError(f"{source} cannot be converted: {reason}. Use a GGUF build of the model.") from error
