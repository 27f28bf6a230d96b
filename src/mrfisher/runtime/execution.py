"""Spread independent tasks over threads, or over any Executor."""

import functools
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import threadpoolctl

from mrfisher.runtime import progress
from mrfisher.runtime.checkpoints import Checkpoint, Where
from mrfisher.runtime.errors import ConvergenceError
from mrfisher.runtime.remote import Dispatch, InThisThread, as_executor
from mrfisher.runtime.resources import usable_cores


@dataclass
class Budget:
    """The seconds that a call may spend. Compiling does not count."""

    seconds: float
    _started: float = field(default_factory=lambda: time.monotonic())

    def __post_init__(self) -> None:
        if not self.seconds > 0:
            raise ValueError(f"max_seconds must be positive, not {self.seconds}.")

    @property
    def left(self) -> float:
        return self.seconds - (time.monotonic() - self._started)

    def require(self, doing: str, grace: float = 0) -> None:
        """Raise ConvergenceError if the time, and any seconds of `grace`, have run out."""
        if self.left + grace <= 0:
            raise self.ran_out(doing)

    def ran_out(self, doing: str, partial: Any = None) -> ConvergenceError:
        message = f"The time limit of {self.seconds:g} s ran out {doing}: raise max_seconds."
        return ConvergenceError(message, partial)

    @contextmanager
    def paused(self) -> Iterator[None]:
        before = time.monotonic()
        yield
        self._started += time.monotonic() - before


@dataclass(frozen=True)
class Run:
    """What one call may use: its random seed, its workers and its time.

    Attributes:
        executor: For tasks that can travel to another process.
        threads: For tasks that share memory.
        checkpoint: Where chains keep their work, if anywhere.
    """

    seed: int
    executor: Executor
    threads: Executor
    budget: Budget
    streams: np.random.SeedSequence
    device: str = "cpu"
    checkpoint: Checkpoint | None = None

    def new_seed(self) -> np.random.SeedSequence:
        """The next of a fixed sequence of independent seeds."""
        return self.streams.spawn(1)[0]

    def map[Outcome](
        self, task: Callable[[Any], Outcome], items: Sequence[Any], stage: str
    ) -> list[Outcome]:
        """`task` of each item, in order, reporting progress."""
        outcomes: list[Outcome] = []
        for outcome in self.threads.map(task, items):
            outcomes.append(outcome)
            progress.report(stage, len(outcomes) / len(items))
        return outcomes

    def spread[Outcome](
        self, task: Callable[[Any], Outcome], items: Sequence[Any], stage: str
    ) -> list[Outcome]:
        """Like `map`, on the executor. The task must return all that it changes."""
        if self.executor is self.threads:
            return self.map(task, items, stage)
        dispatch, outcomes = Dispatch(self.executor, (task, items)), {}
        for index in range(len(items)):
            dispatch.submit(index, _apply, index)
        for index, outcome in dispatch.results():
            outcomes[index] = outcome
            progress.report(stage, len(outcomes) / len(items))
        return [outcomes[index] for index in range(len(items))]

    def as_one_task[Outcome](self, task: Callable[[Run], Outcome], stage: str) -> Outcome:
        """For work that shares memory throughout: an executor gets it whole."""
        if self.executor is self.threads:
            return task(self)
        return self.spread(task, [replace(self, executor=self.threads, checkpoint=None)], stage)[0]

    def __reduce__(self) -> tuple[Any, ...]:
        """In another process it has one thread, and the time that was left."""
        return _arrived, (
            self.seed,
            self.budget.seconds,
            self.budget.left,
            self.streams,
            self.device,
        )


def _apply(shared: tuple[Callable[[Any], Any], Sequence[Any]], index: int) -> Any:
    task, items = shared
    return task(items[index])


def _arrived(seed: int, seconds: float, left: float, streams: Any, device: str) -> Run:
    thread, budget = (
        InThisThread(),
        Budget(seconds, time.monotonic() - (seconds - left if left < seconds else 0)),
    )
    return Run(seed, thread, thread, budget, streams, device)


@contextmanager
def running(
    seed: int | np.random.Generator | None,
    workers: int | None,
    executor: Executor | None,
    max_seconds: float,
    device: str = "cpu",
) -> Iterator[Run]:
    """Check the options that all long calls share, and hold a thread pool while they run."""
    seed, budget = checked_seed(seed), Budget(max_seconds)
    threads = usable_cores() if workers is None else at_least(workers, 1, "workers")
    pool = ThreadPoolExecutor(threads) if threads > 1 else InThisThread()
    try:
        with one_blas_thread():
            yield Run(
                seed,
                as_executor(executor) or pool,
                pool,
                budget,
                np.random.SeedSequence(seed),
                device,
            )
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def checkpointing(path: Where, settings: Mapping[str, Any], seed: Any) -> Iterator[Checkpoint]:
    """However the block ends, what it has put is written."""
    checkpoint = Checkpoint(path, settings, checked_seed(seed), seed is not None)
    try:
        yield checkpoint
    except BaseException:
        with suppress(OSError):
            checkpoint.flush()
        raise
    checkpoint.flush()


def checked_seed(seed: int | np.random.Generator | None) -> int:
    """A whole number that a result can record, and that JSON can hold."""
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**53))
    return at_least(seed, 0, "seed")


def one_blas_thread() -> Any:
    """BLAS's own threads would fight the workers, and slow small products on a busy machine."""
    return _blas("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")


@functools.cache
def _blas(has_scipy: bool) -> Any:
    """It knows only the libraries that are loaded, and SciPy brings its own."""
    return threadpoolctl.ThreadpoolController()


def at_least(value: object, least: int, name: str) -> int:
    """A whole-number option as an int. A float such as 1e6 will do."""
    if isinstance(value, int | float | np.integer) and value >= least and value % 1 == 0:
        return int(value)
    raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")
