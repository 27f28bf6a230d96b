"""Refuse work that memory cannot hold, before any is taken."""

from pathlib import Path

import psutil

from mrfisher.runtime.errors import TooLargeError

_ALWAYS_FITS = 2**24
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def free_bytes() -> int:
    """Memory that this process can take without swapping or passing its container's limit."""
    free = psutil.virtual_memory().available
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(free, int(limit)) if limit.isdigit() else free


def require_memory(needed: float, purpose: str) -> None:
    """Raise TooLargeError unless `needed` bytes are free. `purpose` starts the message."""
    if needed > _ALWAYS_FITS and needed > (free := free_bytes()):
        raise TooLargeError(
            f"{purpose} needs about {_gigabytes(needed)} of memory, and {_gigabytes(free)} is free."
        )


def _gigabytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count < 1e18 else "a billion GB or more"
