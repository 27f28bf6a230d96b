"""The contract between `fit` and an estimator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mrfisher.estimators.posterior import Settings
from mrfisher.estimators.result import Fit
from mrfisher.runtime.execution import Run


@dataclass(frozen=True)
class Options:
    """The arguments of `fit`, checked."""

    coding: Sequence[Any] | None = None
    check: bool = False
    penalty: float = 0.0
    engine: str = "auto"
    bootstrap: int | None = None
    prior: Any = None
    posterior: Settings = field(default_factory=Settings)
    reml: bool = False


class Method(NamedTuple):
    """`estimate(model, data, options, run)`, and the optional arguments of `fit` that it uses."""

    estimate: Callable[[Any, Any, Options, Run], Fit]
    arguments: tuple[str, ...]
