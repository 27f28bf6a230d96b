"""The flags that say how a command runs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from mrfisher.cli.progress import progress_bar
from mrfisher.runtime.extras import optional_module


@Parameter(name="*", group="Running")
@dataclass(frozen=True, kw_only=True)
class RunFlags:
    seed: int | None = None
    """Fixes the result, for any number of workers."""
    workers: int | None = None
    """The number of threads. By default, one for each core."""
    max_seconds: float = 600
    """The time limit."""
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers will do the work."""
    checkpoint: Path | None = None
    """Keep the work so far in this file. The same command resumes from it."""

    @contextmanager
    def options(self) -> Iterator[dict[str, Any]]:
        """The arguments for a long call, with a progress bar while the block runs."""
        options = dict(vars(self))
        with ExitStack() as stack:
            if address := options.pop("scheduler"):
                client = optional_module("distributed", "dask").Client(address, timeout=10)
                options["executor"] = stack.enter_context(client)
            stack.enter_context(progress_bar())
            yield options


@Parameter(name="*", group="Running")
@dataclass(frozen=True, kw_only=True)
class SamplingRunFlags(RunFlags):
    device: str = "cpu"
    """cpu, or cuda for local sweeps on a GPU."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "device", self.device.lower())
