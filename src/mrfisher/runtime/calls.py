"""What every long call shares: its seed, workers, executor, time limit and checkpoint."""

import json
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mrfisher.runtime.checkpoints import Where
from mrfisher.runtime.execution import Run, checkpointing, running
from mrfisher.runtime.pieces import Record
from mrfisher.runtime.reporting import Result

type Seed = int | np.random.Generator | None


@dataclass(frozen=True)
class Call:
    """The options of a public function that say how it runs."""

    seed: Seed
    workers: int | None
    executor: Executor | None
    max_seconds: float
    checkpoint: Where
    device: str = "cpu"

    def run[Outcome](
        self, compute: Callable[[Run], Outcome], kind: type[Outcome], **settings: Any
    ) -> Outcome:
        """The result: from the checkpoint if it is there, or else computed and put there.

        Args:
            kind: A class of Result, or `numpy.ndarray` for an array or a list of them.
            settings: All that the result depends on. A checkpoint with others is refused.
        """
        with (
            checkpointing(self.checkpoint, settings, self.seed) as saved,
            running(saved.seed, self.workers, self.executor, self.max_seconds, self.device) as run,
        ):
            if record := saved.get("result"):
                return from_record(record, kind)
            result = compute(replace(run, checkpoint=saved) if saved.path else run)
            # A result that was cut short would stop a later call from doing better.
            if saved.path and run.budget.left > 0 and not _holds_objects(result):
                saved.put({"result": as_record(result)})
            return result


@dataclass(frozen=True)
class Data:
    """A user's array or table as a setting. Only its values and their labels count."""

    given: Any

    def identity(self) -> tuple[Any, ...]:
        values = np.ma.asarray(getattr(self.given, "dataobj", self.given))
        labels = [
            list(getattr(self.given, name, ()))
            for name in ("index", "columns")
            if hasattr(self.given, "iloc")
        ]
        return np.ma.getdata(values), np.ma.getmaskarray(values), labels


def as_record(result: Any) -> dict[str, Any]:
    """For a checkpoint, or for the way back from a worker."""
    if isinstance(result, list):
        return {f"array {place}": own for place, own in enumerate(result)}
    return {"json": result.to_json().encode()} if isinstance(result, Result) else {"array": result}


def from_record[Outcome](record: Record, kind: type[Outcome]) -> Outcome:
    if issubclass(kind, Result):
        return kind.from_dict(json.loads(np.asarray(record["json"]).item()))
    arrays: Any = [
        record[f"array {place}"] for place in range(len(record)) if "array" not in record
    ]
    return arrays or record["array"]


def _holds_objects(result: Any) -> bool:
    """The draws of a user's own family may be any objects, and a checkpoint pickles nothing."""
    arrays = result if isinstance(result, list) else [result]
    return any(isinstance(own, np.ndarray) and own.dtype.hasobject for own in arrays)
