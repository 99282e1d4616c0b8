"""How much memory this process, and any that it starts, may still take."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

GB = 1e9
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
#: For each version of Linux's control groups: the folder, the limit, and the memory that is held.
_VERSIONS = {
    "": ("", "memory.max", "anon"),
    "memory": ("memory", "memory.limit_in_bytes", "total_rss"),
}


def free_memory() -> float:
    """Return the bytes that are free on the machine or, if fewer, in a batch job or a container."""
    return min([psutil.virtual_memory().available, *_left_in_groups()])


def give_back() -> None:
    """Return freed memory to the system, for the run's other processes. glibc would keep it."""
    if platform.system() == "Linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _left_in_groups() -> Iterator[int]:
    """Slurm and Docker limit memory by a control group, of which psutil knows nothing."""
    lines = OWN_GROUPS.read_text(encoding="utf-8").splitlines() if OWN_GROUPS.exists() else []
    for _, controller, own in (line.split(":", 2) for line in lines):
        if controller in _VERSIONS:
            top, limit, held = _VERSIONS[controller]
            group = Path(own.lstrip("/"))
            for folder in (GROUPS / top / each for each in (group, *group.parents)):
                with suppress(OSError, ValueError, KeyError):  # it has no limit, or hides it
                    usage = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                    yield int((folder / limit).read_text()) - int(usage[held])
