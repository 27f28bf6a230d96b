"""What a sampling call has been asked."""

from collections.abc import Callable
from dataclasses import dataclass

from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import Run
from mrfisher.sampling.columns import Columns

SAMPLING_METHODS = "monte-carlo", "gibbs", "swendsen-wang"


@dataclass(frozen=True, eq=False)
class Job:
    """`log_weights` turns the series of chains that aim elsewhere into importance weights."""

    model: Model
    theta: Floats
    method: str
    columns: Columns
    run: Run
    log_weights: Callable[[Floats], Floats] | None = None
