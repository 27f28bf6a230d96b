"""A progress bar on standard error, for long runs on a terminal."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from mrfisher.runtime.progress import watch_progress

_QUIET_SECONDS = 0.5


@contextmanager
def progress_bar() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task, started = bar.add_task("", total=None), time.monotonic()

    def show(stage: str, done: float | None) -> None:
        bar.tasks[0].total = None if done is None else 1
        bar.update(task, description=stage, completed=done or 0)
        # Compiling reports only once, and then takes seconds.
        if time.monotonic() - started > _QUIET_SECONDS or stage.startswith("Compiling"):
            bar.start()

    try:
        with watch_progress(show):
            yield
    finally:
        if bar.live.is_started:
            bar.stop()
