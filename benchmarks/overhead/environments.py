"""A byte-compiled virtual environment for each contestant, kept between runs."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
HOME = Path(os.environ.get("TOOLBIND_BENCH_ENVS") or TOOLS / "benchmark-envs").resolve()

# Everyone gets the same versions of the libraries that do most of the work.
HTTPX2, PYDANTIC, OPENAI = "httpx2==2.18.2", "pydantic==2.14.4", "openai==3.76.1"
SDK = [OPENAI, HTTPX2, PYDANTIC]
LANGGRAPH = ["langgraph==1.3.6", "langgraph-checkpoint==4.4.2", "langgraph-checkpoint-sqlite==3.1.2"]
REQUIREMENTS = {
    "toolbind": [str(ROOT), HTTPX2, PYDANTIC],
    "toolbind_callbacks": [str(ROOT), "langchain-core==1.9.6", HTTPX2, PYDANTIC],
    "agno": ["agno==3.1.10", *SDK],
    "langchain": ["langchain==1.7.1", "langchain-core==1.9.6", "langchain-openai==1.8.11", *LANGGRAPH, *SDK],
    "openai_agents": ["openai-agents==0.28.0", *SDK],
    "pydantic_ai": ["pydantic-ai-slim[openai]==2.82.0", *SDK],
    "smolagents": ["smolagents[openai]==1.26.0", *SDK],
    "floor": [HTTPX2],
}
SHARED = {"langgraph": "langchain", "langchain_callbacks": "langchain", "toolbind_search": "toolbind"}
FIRST_RELEASE = "d890a3d"


def python_for(contestant):
    if contestant == "released":
        return python_at(FIRST_RELEASE, "released")
    return prepare("floor" if contestant.startswith("floor_") else SHARED.get(contestant, contestant))


@cache
def prepare(name):
    """Build the environment if its recipe changed. toolbind itself is installed from the checkout every time."""
    folder = HOME / name
    python, stamp = folder / "bin" / "python", folder / "recipe.txt"
    recipe = "\n".join([sys.version, *REQUIREMENTS[name]])
    if name.startswith("toolbind"):
        recipe += (ROOT / "pyproject.toml").read_text()
    is_current = python.exists() and stamp.exists() and stamp.read_text() == recipe
    if not is_current:
        print(f"Installing {name} in {folder}", file=sys.stderr)
        uv("venv", "--clear", "--no-project", "--python", sys.executable, folder)
    if not is_current or name.startswith("toolbind"):
        options = "--compile-bytecode", "--reinstall-package", "toolbind"
        uv("pip", "install", "--python", python, *options, *REQUIREMENTS[name])
        stamp.write_text(recipe)
    return python


@cache
def python_at(commit, name="toolbind-before"):
    """An environment with toolbind as it was at a commit."""
    folder = HOME / name
    python = folder / "bin" / "python"
    uv("venv", "--clear", "--no-project", "--python", sys.executable, folder)
    with TemporaryDirectory() as source:
        archive = Path(source) / "toolbind.tar.gz"
        subprocess.run(["git", "archive", "--prefix=toolbind/", "--output", archive, commit], cwd=ROOT, check=True)
        uv("pip", "install", "--python", python, "--compile-bytecode", "--no-cache", archive, HTTPX2, PYDANTIC)
    return python


def uv(*arguments):
    program = shutil.which("uv") or TOOLS / "bin" / "uv"
    if not Path(program).exists():
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--target", TOOLS, "uv"], check=True)
    subprocess.run([program, "--quiet", *arguments], check=True)
