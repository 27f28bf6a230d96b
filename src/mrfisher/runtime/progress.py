"""Long computations say here what they are doing; the command line listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float | None], None]

_listener: ContextVar[Listener | None] = ContextVar("progress_listener", default=None)


def report(stage: str, done: float | None = None) -> None:
    """Announce the current stage, with the share of it that is done if that is known."""
    if listener := _listener.get():
        listener(stage, done)


@contextmanager
def watch_progress(listener: Listener) -> Iterator[None]:
    """Within this block, call `listener(stage, done)` as long computations advance."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
