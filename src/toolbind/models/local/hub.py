"""Lists and downloads a model's files from Hugging Face."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from toolbind.errors import ModelConnectionError, ModelNotFoundError, require
from toolbind.models.local.progress import readable_size, report


def file_sizes(name: str) -> dict[str, int]:
    """The size in bytes of each file of a model, by its path in the repository."""
    client = require("huggingface_hub", "local")
    try:
        with _as_model_errors(name):
            files = client.model_info(name, files_metadata=True).siblings
            return {file.rfilename: file.size or 0 for file in files}
    except ModelConnectionError:  # Offline, the Hub's own cache may have everything
        config = _downloaded(name, "config.json")
        if config is None:
            raise
        return {file.name: file.stat().st_size for file in config.parent.iterdir()}


def download(name: str, sizes: dict[str, int]) -> Path:
    """Fetch the files and return their folder. The Hub's client shows progress, and keeps only whole files."""
    client = require("huggingface_hub", "local")
    missing_bytes = sum(size for file, size in sizes.items() if _downloaded(name, file) is None)
    if missing_bytes:
        report(f"Downloading {name} ({readable_size(missing_bytes)}) to {client.constants.HF_HUB_CACHE}")
    folders = []
    with _as_model_errors(name):
        for file in sizes:
            path = Path(client.hf_hub_download(name, file))
            folders.append(path.parents[file.count("/")])  # A file may lie in a subfolder of the repository
    return folders[0]


def _downloaded(name: str, file: str) -> Path | None:
    found = require("huggingface_hub", "local").try_to_load_from_cache(name, file)
    if isinstance(found, str):
        return Path(found)
    return None


@contextmanager
def _as_model_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The Hub's client raises its own errors, and those of whichever HTTP library it uses
        response = getattr(error, "response", None)
        status = getattr(response, "status_code", None)
        if status in (401, 403, 404):
            advice = "Check the name. For a private or gated model, set HF_TOKEN."
            raise ModelNotFoundError(f"Hugging Face does not offer {name!r}. {advice}", status=status) from error
        raise ModelConnectionError(f"Could not download {name!r} from Hugging Face: {error}") from error
