"""What a sampling call has been asked."""

from collections.abc import Callable
from dataclasses import dataclass

from mrfisher.kernels.columns import Columns
from mrfisher.mcmc.summary import Summary
from mrfisher.models.model import Model
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import OutOfReachError
from mrfisher.runtime.execution import Run

SAMPLING_METHODS = "monte-carlo", "gibbs", "swendsen-wang"


def check_device(device: str, method: str) -> None:
    if device not in ("cpu", "cuda"):
        raise ValueError(f'device must be "cpu" or "cuda", not {device!r}.')
    if device == "cuda":
        from mrfisher.kernels.cuda.device import require_gpu

        if method == "swendsen-wang":
            raise ValueError('Cluster moves run on the CPU: use method="gibbs" or "monte-carlo".')
        require_gpu()


@dataclass(frozen=True, eq=False)
class Job:
    """A model at one θ, and how its chains are to run.

    Attributes:
        log_weights: Turns the series of chains that aim elsewhere into importance weights.
        start: "both", "ordered", "random" or one label: the states in which chains begin.
        products: Whether covariances are wanted, or only means.
        sums: Summarises a series, given the centre and the groups, if its columns are not plain.
    """

    model: Model
    theta: Floats
    method: str
    columns: Columns
    run: Run
    log_weights: Callable[[Floats], Floats] | None = None
    start: str | int = "both"
    products: bool = True
    sums: Callable[[Floats, Floats, int], Summary] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.model, Model) and self.model.has_joint_zeros:
            raise OutOfReachError(
                "This model rules out some combinations of labels, which could wall a chain in. It "
                'needs a narrow field, and exact methods: "auto", "mle" or "pseudolikelihood".'
            )
