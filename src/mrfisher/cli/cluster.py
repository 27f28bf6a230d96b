"""The flags for runs that outgrow one process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from mrfisher.runtime.extras import optional_module


@Parameter(name="*", group="Running")
@dataclass(frozen=True, kw_only=True)
class ClusterFlags:
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers will do the work."""
    checkpoint: Path | None = None
    """Keep the work so far in this file. The same command resumes from it."""
    device: str = "cpu"
    """cpu, or cuda for local sweeps on a GPU."""

    @contextmanager
    def options(self) -> Iterator[dict[str, Any]]:
        options = {"checkpoint": self.checkpoint, "device": self.device.lower()}
        if self.scheduler is None:
            yield options
            return
        with optional_module("distributed", "dask").Client(self.scheduler, timeout=10) as client:
            yield options | {"executor": client}
