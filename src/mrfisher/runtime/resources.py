"""The memory and cores that this process may use, within its container's limits and its own."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from mrfisher.runtime.errors import TooLargeError

_ALWAYS_FITS = 2**24
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_MEMORY_FILES = (  # For cgroup v2 and v1: the limit, the use, and the cache that can be reclaimed.
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def require_memory(needed: float, purpose: str) -> None:
    """Raise TooLargeError unless `needed` bytes are free. `purpose` starts the message."""
    if needed > _ALWAYS_FITS and needed > (free := free_bytes()):
        raise TooLargeError(
            f"{purpose} needs about {_gigabytes(needed)} of memory, and {_gigabytes(free)} is free."
        )


def free_bytes() -> int:
    """How much more memory the process can take without swapping or passing a limit."""
    return max(min(psutil.virtual_memory().available, *_cgroup_room(), *_rlimit_room(), 2**62), 0)


def usable_cores() -> int:
    """The cores that the process may run on, or its CPU quota if that is less."""
    cores = os.process_cpu_count() or 1
    for folder in _cgroup_folders("cpu"):
        quota = _words(folder / "cpu.max") or [
            *_words(folder / "cpu.cfs_quota_us"),
            *_words(folder / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2 and quota[0].isdecimal():
            cores = min(cores, math.ceil(int(quota[0]) / int(quota[1])))
    return max(cores, 1)


def _cgroup_room() -> Iterator[int]:
    for folder in _cgroup_folders("memory"):
        for limit_file, usage_file, cache_entry in _MEMORY_FILES:
            limit, usage = _words(folder / limit_file), _words(folder / usage_file)
            if limit and limit[0].isdecimal():
                entries = _words(folder / "memory.stat")
                cache = dict(zip(entries[::2], entries[1::2], strict=False)).get(cache_entry, 0)
                yield int(limit[0]) - int(usage[0] if usage else 0) + int(cache)


def _rlimit_room() -> Iterator[int]:
    """What `ulimit -v` and `ulimit -d` leave, as batch systems set them."""
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for resource, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """The process's control group and those above it, since each can set a limit."""
    for entry in _words(_MEMBERSHIP):
        controllers, _, group = entry.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            root = _CGROUPS / controller if controllers else _CGROUPS
            yield from (root / part for part in (own, *own.parents))


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _gigabytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count < 1e18 else "a billion GB or more"
