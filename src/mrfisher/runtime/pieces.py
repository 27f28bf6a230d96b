"""Independent pieces of a long call: run here or elsewhere, and remembered once they are done."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from mrfisher.runtime import progress
from mrfisher.runtime.checkpoints import Checkpoint
from mrfisher.runtime.remote import Dispatch, as_executor

type Record = Mapping[str, Any]
"""Arrays, numbers and text. One with a "failure" is not remembered, so a later run tries again."""


def run_pieces(
    task: Callable[[Any, Any, int | None], Record],
    shared: Any,
    pieces: Sequence[Any],
    noun: str,
    workers: int | None,
    executor: Executor | None,
    checkpoint: Checkpoint,
) -> list[Record]:
    """`task(shared, piece, threads)` for each piece.

    Here they run in turn, each on all the threads. An executor gets them all, for one thread each.
    """
    records: list[Any] = [checkpoint.get(f"{noun} {index}") for index in range(len(pieces))]
    waiting = [index for index, record in enumerate(records) if record is None]

    def finish(index: int, record: Record) -> None:
        records[index] = record
        if "failure" not in record:
            checkpoint.put({f"{noun} {index}": record})

    if executor is None:
        for index in waiting:
            with progress.step(index, len(pieces), noun):
                finish(index, task(shared, pieces[index], workers))
    elif waiting:
        dispatch = Dispatch(as_executor(executor), shared)
        for index in waiting:
            dispatch.submit(index, task, pieces[index], 1)
        for index, record in dispatch.results():
            finish(index, record)
            progress.report(
                f"Waiting for each {noun}", 1 - sum(own is None for own in records) / len(records)
            )
    checkpoint.flush()
    return records
