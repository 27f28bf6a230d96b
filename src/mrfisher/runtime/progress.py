"""Progress reports from long computations, for the command line or any other listener."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

type Listener = Callable[[str, float | None], None]

_listener: ContextVar[Listener | None] = ContextVar("progress_listener", default=None)


def report(stage: str, done: float | None = None) -> None:
    """Announce the current stage, with the share of it that is done if that is known."""
    if listener := _listener.get():
        listener(stage, done)


@contextmanager
def watch_progress(listener: Listener) -> Iterator[None]:
    """Follow the progress of long computations within a `with` block.

    Args:
        listener: Called as `listener(stage, done)`, with a phrase for the current stage and the
            share of it that is done, from 0 to 1, or None if that is unknown.

    Yields:
        Nothing. The listener is removed when the block ends.

    Examples:
        >>> stages = []
        >>> with mrf.watch_progress(lambda stage, done: stages.append(stage)):
        ...     _ = mrf.sparse_network({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
        >>> stages[0]
        "Following the lasso's path"
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def step(index: int, count: int, noun: str = "point") -> Iterator[None]:
    """Within this block, report progress as part `index` (from 0) of `count` equal parts."""
    outer = _listener.get() or (lambda stage, done: None)

    def inner(stage: str, done: float | None) -> None:
        outer(f"{stage}, {noun} {index + 1} of {count}", (index + (done or 0)) / count)

    with watch_progress(inner):
        report("Starting")
        yield
