"""Send tasks to any Executor, such that what they share travels to each worker once."""

import pickle
import secrets
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from typing import Any

_MOST_KEPT = 64
_kept: OrderedDict[str, Any] = OrderedDict()
"""In a worker: what earlier tasks brought."""


class InThisThread(Executor):
    """Runs each task as it is submitted."""

    def submit(self, task: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(task(*arguments, **options))
        return future


class _NotHere(Exception):
    """This worker has not seen what the task shares."""


class Dispatch:
    """Runs `function(shared, *arguments)`, and hands back the results as they come.

    Attributes:
        is_remote: Whether tasks leave this process, so that each should be worth the trip.
    """

    def __init__(self, executor: Any, shared: Any) -> None:
        self._executor, self._shared = executor, shared
        self.is_remote = not isinstance(executor, InThisThread | ThreadPoolExecutor)
        self._running: dict[Future[Any], tuple[Any, Callable[..., Any], tuple[Any, ...]]] = {}
        self._parcel: Any = None
        if self.is_remote:
            import cloudpickle

            self._token, self._bytes = secrets.token_hex(16), cloudpickle.dumps(shared)
            if client := getattr(executor, "_client", None):
                # Dask moves a task's result to the workers that need it, and remakes it if lost.
                self._parcel = client.submit(bytes, self._bytes, pure=False)

    def submit(self, key: Any, function: Callable[..., Any], *arguments: Any) -> None:
        if self.is_remote:
            self._send(key, function, arguments, self._parcel)
        else:
            self._running[self._executor.submit(function, self._shared, *arguments)] = (
                key,
                function,
                arguments,
            )

    def results(self) -> Iterator[tuple[Any, Any]]:
        """Each key with its result, until none is left. More may be submitted meanwhile."""
        try:
            while self._running:
                for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                    key, function, arguments = self._running.pop(future)
                    if isinstance(future.exception(), _NotHere):
                        self._send(key, function, arguments, self._bytes)
                    else:
                        yield key, future.result()
        finally:
            while self._running:
                self._running.popitem()[0].cancel()

    def _send(
        self, key: Any, function: Callable[..., Any], arguments: tuple[Any, ...], parcel: Any
    ) -> None:
        # As bytes, the arguments arrive writable, and unchanged if the task has to run again.
        future = self._executor.submit(
            _unpack, self._token, parcel, pickle.dumps((function, arguments))
        )
        self._running[future] = key, function, arguments


def as_executor(executor: Any) -> Executor | None:
    """A Dask client stands for its executor."""
    distributed = sys.modules.get("distributed")
    if distributed and isinstance(executor, distributed.Client):
        return executor.get_executor(pure=False)
    if executor is not None and not hasattr(executor, "submit"):
        raise ValueError("executor must be a concurrent.futures.Executor, or a Dask client.")
    return executor


def _unpack(token: str, parcel: bytes | None, task: bytes) -> Any:
    if (shared := _kept.get(token)) is None:
        if parcel is None:
            raise _NotHere
        shared = _kept[token] = pickle.loads(parcel)
        if len(_kept) > _MOST_KEPT:
            _kept.popitem(last=False)
    function, arguments = pickle.loads(task)
    return function(shared, *arguments)
