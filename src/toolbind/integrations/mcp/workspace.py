"""The project that an MCP file belongs to, told from where the file is."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from toolbind.integrations.mcp.reading import lookup

_EDITOR_FOLDERS = {".vscode", ".vs", ".cursor", ".roo", ".kilocode", ".kiro", ".gemini", ".qwen", ".zed", ".claude"}
_EDITOR_FOLDERS |= {".windsurf", ".amazonq", ".junie", ".trae", ".continue", ".copilot", ".devcontainer", ".opencode"}
_PROJECT_FILES = {".mcp.json", "opencode.json", "opencode.jsonc"}
_SETTINGS_IN_HOME = (".config", ".codeium", "Library", "AppData")


class Workspace(NamedTuple):
    folder: Path  # `${workspaceFolder}`
    start: Path | None  # Where the editor would start the servers. None leaves them in our working directory
    named: dict[str, Path]  # `${workspaceFolder:name}`

    def resolve(self, path: str) -> Path:
        return (self.start or Path()) / Path(path).expanduser()


def workspace_of(file: Path, document: object) -> Workspace:
    """`file` is absolute."""
    listed = _listed_folders(file, document)
    if listed:
        first = next(iter(listed.values()))
        return Workspace(first, first, listed)
    project = _project_of(file)
    if project == Path.home() or (project is None and _is_in_user_settings(file)):  # It serves any open project
        return Workspace(Path.cwd(), None, {})
    folder = project or file.parent
    return Workspace(folder, project, {folder.name: folder})


def _project_of(file: Path) -> Path | None:
    if file.name in _PROJECT_FILES and file.parent.name not in (*_EDITOR_FOLDERS, "opencode"):
        return file.parent
    for folder in file.parents[:2]:  # As in .kiro/settings/mcp.json
        if folder.name in _EDITOR_FOLDERS:
            return folder.parent
    return None


def _is_in_user_settings(file: Path) -> bool:
    home = Path.home()
    return file.parent == home or any(file.is_relative_to(home / name) for name in _SETTINGS_IN_HOME)


def _listed_folders(file: Path, document: object) -> dict[str, Path]:
    """Those of a .code-workspace file."""
    entries = lookup(document, "folders")
    if not isinstance(entries, list):
        return {}
    folders = {}
    for entry in entries:
        if isinstance(entry, dict) and isinstance(entry.get("path"), str):
            folder = (file.parent / entry["path"]).resolve()
            folders[str(entry.get("name", folder.name))] = folder
    return folders
