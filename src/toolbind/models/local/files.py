"""From a model's name to a GGUF file on disk: download it, convert it, or find it in the cache.

An entry appears in the cache by one rename, under a lock. It is whole or absent, and only one process makes it.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from toolbind.errors import ModelConnectionError, ModelError, ModelNotFoundError, require
from toolbind.util.printable import printable
from toolbind.util.values import digest

_CONVERTED_AS = ("q4_0", "q8_0", "f16")
_PREFERRED_GGUF = ("q4_k_m", "q4_0", "q4", "q5", "q8_0", "")
_FORMAT = 1  # Raise it when the converter's output changes
_SOURCES = re.compile(r"(config|tokenizer|tokenizer_config)\.json|chat_template\.jinja|model[^/]*\.safetensors")
_SHARD = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")


def locate(model: str) -> Path:
    """`model` is a path or a Hugging Face name. After a colon it may name a quantization or one of the GGUF files."""
    name, variant = model, ""
    if not os.path.exists(os.path.expanduser(model)) and (match := re.fullmatch(r"(..+):([\w./-]+)", model)):
        name, variant = match[1], match[2].lower()
    path = Path(os.path.expanduser(name))
    if name and os.path.isdir(path):
        return _from_folder(path.resolve(), variant)
    if os.path.isfile(path):
        return _from_folder(path.absolute().parent, variant) if path.suffix == ".safetensors" else path.absolute()
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) or name.endswith(".gguf"):
        raise ModelNotFoundError(f"{name!r} is neither a file or folder here nor a Hugging Face name (owner/model).")
    return _from_hub(name, variant)


def _from_folder(folder: Path, variant: str) -> Path:
    names = sorted(file.name for file in folder.iterdir() if file.is_file())
    if chosen := _choose_gguf(str(folder), names, variant):
        return folder / chosen[0]
    stats = [(folder / name).stat() for name in names if _SOURCES.fullmatch(name)]
    target = _entry(folder.name, f"{folder} {[(stat.st_size, stat.st_mtime_ns) for stat in stats]}", variant)
    if not target.exists():
        with _locked(target):
            if not target.exists():
                _convert(str(folder), folder, target, variant)
    return target


def _from_hub(name: str, variant: str) -> Path:
    """A cached model is found without the network. A downloaded GGUF stays in the Hub's cache, and we note where."""
    target = _entry(name.partition("/")[2], name, variant)
    note = target.with_suffix(".path")

    def cached() -> Path | None:
        path = Path(note.read_text("utf-8")) if note.exists() else target
        return path if path.is_file() else None

    if found := cached():
        return found
    with _locked(target):
        if found := cached():
            return found
        sizes = _list_files(name)
        if chosen := _choose_gguf(name, sorted(sizes), variant):
            path = _download(name, {file: sizes[file] for file in chosen}) / chosen[0]
            _publish(note, lambda draft: draft.write_text(str(path), "utf-8"))
            return path
        with _conversion_errors(name):  # Before gigabytes are fetched in vain
            from toolbind.models.local.convert import check_config, read_json

            check_config(read_json(_download(name, {"config.json": 0}) / "config.json"))
        folder = _download(name, {file: size for file, size in sizes.items() if _SOURCES.fullmatch(file)})
        _convert(name, folder, target, variant)
        note.unlink(missing_ok=True)
    return target


def _choose_gguf(source: str, names: list[str], variant: str) -> list[str]:
    """The GGUF file to use, or all its shards. None means that there are safetensors to convert."""
    files = [name for name in names if name.endswith(".gguf") and "mmproj" not in name.lower()]
    for wanted in (variant,) if variant else _PREFERRED_GGUF:
        if first := min((name for name in files if wanted in name.lower()), key=len, default=None):
            return [name for name in files if _SHARD.sub("", name) == _SHARD.sub("", first)]
    convertible = "config.json" in names and any(re.fullmatch(r"model[^/]*\.safetensors", name) for name in names)
    if not files and not convertible:
        raise ModelNotFoundError(f"{source} holds no GGUF file, and no model.safetensors with a config.json.")
    if not convertible or (variant and variant not in _CONVERTED_AS):
        choices = ", ".join([*files, *(_CONVERTED_AS if convertible else ())])
        raise ModelNotFoundError(f"{source} has no variant {variant!r}. Choose from: {choices}.")
    return []


def _entry(label: str, identity: str, variant: str) -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "toolbind"
    folder = Path(os.environ.get("TOOLBIND_CACHE") or home).expanduser() / "models"
    return folder / f"{label[:80]}-{digest(f'{_FORMAT} {identity} {variant or _CONVERTED_AS[0]}')[:12]}.gguf"


@contextmanager
def _locked(target: Path) -> Iterator[None]:
    filelock = require("filelock", "local")
    lock = filelock.FileLock(target.with_suffix(".lock"))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            _say("Waiting for another process that is preparing the same model.")
            lock.acquire()
        yield
    except ModelError:
        raise
    except OSError as error:
        raise ModelError(f"Cannot prepare the model in {target.parent} (TOOLBIND_CACHE moves it): {error}") from error
    finally:
        lock.release()


def _publish(target: Path, write: Callable[[Path], object]) -> None:
    draft = target.with_suffix(".partial")  # One name, so that the next try reuses what a killed process left
    try:
        write(draft)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _convert(source: str, folder: Path, target: Path, variant: str) -> None:
    quantization = variant or _CONVERTED_AS[0]
    shown = 0

    def progress(share: float) -> None:
        nonlocal shown
        percent, step = int(share * 100), 1 if (live := sys.stderr.isatty()) else 20
        if percent // step > shown // step:
            shown = percent
            _say(f"  {percent}%", end="\r" if live else "\n")

    with _conversion_errors(source):
        from toolbind.models.local.convert import convert

        _say(f"Converting {source} to {quantization}. This happens once.")
        _publish(target, partial(convert, folder, quantization=quantization, progress=progress))
    _say(f"Saved {_size(target.stat().st_size)} as {target}")


@contextmanager
def _conversion_errors(source: str) -> Iterator[None]:
    require("gguf", "local")
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        reason = error if isinstance(error, ValueError) else f"its files are not laid out as expected ({error!r})"
        raise ModelError(f"{source} cannot be converted: {reason}. Use a GGUF build of the model.") from error


def _list_files(name: str) -> dict[str, int]:
    hub = require("huggingface_hub", "local")
    try:
        with _hub_errors(name):
            return {file.rfilename: file.size or 0 for file in hub.model_info(name, files_metadata=True).siblings}
    except ModelConnectionError:  # Offline, the Hub's own cache may have everything
        if isinstance(config := hub.try_to_load_from_cache(name, "config.json"), str):
            return {file.name: file.stat().st_size for file in Path(config).parent.iterdir()}
        raise


def _download(name: str, sizes: dict[str, int]) -> Path:
    """Fetch the files and return their folder. The Hub's client shows progress, and keeps only whole files."""
    hub = require("huggingface_hub", "local")
    missing = sum(size for file, size in sizes.items() if not isinstance(hub.try_to_load_from_cache(name, file), str))
    if missing:
        _say(f"Downloading {name} ({_size(missing)}) to {hub.constants.HF_HUB_CACHE}")
    with _hub_errors(name):
        folders = [Path(hub.hf_hub_download(name, file)).parents[file.count("/")] for file in sizes]
    return folders[0]


@contextmanager
def _hub_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The Hub's client raises its own errors, and those of whichever HTTP library it uses
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            advice = "Check the name. For a private or gated model, set HF_TOKEN."
            raise ModelNotFoundError(f"Hugging Face does not offer {name!r}. {advice}", status=status) from error
        raise ModelConnectionError(f"Could not download {name!r} from Hugging Face: {error}") from error


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 1):.0f} MB"


def _say(text: str, end: str = "\n") -> None:
    print(printable(text), end=end, file=sys.stderr, flush=True)
