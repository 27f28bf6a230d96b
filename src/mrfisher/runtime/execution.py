"""Spread independent tasks over threads, or over any Executor."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np


class InThisThread(Executor):
    """Runs each task as it is submitted."""

    def submit(self, task: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(task(*arguments, **options))
        return future


@dataclass
class Budget:
    """The seconds that a call may spend. Compiling does not count."""

    seconds: float
    _started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if not self.seconds > 0:
            raise ValueError(f"max_seconds must be positive, not {self.seconds}.")

    @property
    def left(self) -> float:
        return self.seconds - (time.monotonic() - self._started)

    @contextmanager
    def paused(self) -> Iterator[None]:
        before = time.monotonic()
        yield
        self._started += time.monotonic() - before


@dataclass(frozen=True)
class Run:
    """What one call may use: its random seed, its workers and its time."""

    seed: int
    executor: Executor
    budget: Budget
    streams: np.random.SeedSequence

    def new_seed(self) -> np.random.SeedSequence:
        """The next of a fixed sequence of independent seeds."""
        return self.streams.spawn(1)[0]


@contextmanager
def running(
    seed: int | np.random.Generator | None,
    workers: int | None,
    executor: Executor | None,
    max_seconds: float,
) -> Iterator[Run]:
    """Check the options that all long calls share, and hold a thread pool while they run."""
    if seed is None or isinstance(seed, np.random.Generator):
        seed = int(np.random.default_rng(seed).integers(2**53))
    seed, budget = at_least(seed, 0, "seed"), Budget(max_seconds)
    threads = usable_cores() if workers is None else at_least(workers, 1, "workers")
    pool = ThreadPoolExecutor(threads) if executor is None and threads > 1 else InThisThread()
    try:
        yield Run(seed, executor or pool, budget, np.random.SeedSequence(seed))
    finally:
        pool.shutdown(cancel_futures=True)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def at_least(value: object, least: int, name: str) -> int:
    """A whole-number option as an int. A float such as 1e6 will do."""
    if isinstance(value, int | float | np.integer) and value >= least and value % 1 == 0:
        return int(value)
    raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")
