"""What a stored run records about the code and the machine that made it."""

import os
import platform
import re
import subprocess
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

LIBRARIES = ("numpy", "pandas", "scipy", "scikit-learn", "torch", "lightgbm")
ROOT = Path(__file__).resolve().parents[2]


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text("utf-8")) if info.exists() else None
    processor = named[1] if named else platform.processor()
    return f"{processor}, {os.cpu_count()} cores, {platform.system()} {platform.machine()}"


def _git(*arguments: str) -> str:
    done = subprocess.run(["git", "-C", str(ROOT), *arguments], capture_output=True, text=True)
    return done.stdout.strip()


def _version(library: str) -> str | None:
    try:
        return version(library).split("+")[0]
    except PackageNotFoundError:  # a downloaded chapter needs only some
        return None


def provenance() -> dict[str, Any]:
    """The code version, library versions and hardware, ready to store as JSON."""
    commit = None
    if (ROOT / ".git").exists():
        # The results are left out, or the first table that a run wrote would taint the rest.
        edited = _git("diff", "HEAD", "--name-only", "--", ".", ":!book/results")
        commit = _git("describe", "--always") + "-dirty" * bool(edited)
    return {
        "version": version("misscvae-lite"),
        "commit": commit,
        "python": platform.python_version(),
        "libraries": {name: _version(name) for name in LIBRARIES},
        "hardware": hardware(),
    }
