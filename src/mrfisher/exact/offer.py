"""What an engine says when asked about a model, before it does any work."""

from collections.abc import Callable
from typing import NamedTuple

from mrfisher.models.model import Model
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import Run

FULL_PRECISION = 1e-8
"""Engines that are exact up to rounding aim for this, whatever `rtol` is."""
POLISHING_SECONDS = 3.0
"""Once they have met `rtol`, they take no further step that is dearer than this."""


class Offer(NamedTuple):
    """`compute(run, seconds)` gives the best moments that it can in so many nominal seconds.

    Attributes:
        seconds: The nominal time on one core; for a truncated engine, that of its roughest answer.
    """

    seconds: float
    compute: Callable[[Run, float], Moments]
    truncates: bool = False


class Declined(Exception):
    """The engine does not cover this case. The message completes a sentence after its name."""


class Outbid(Declined):
    """The engine sees at a glance that it would be slower than its rival."""


type Engine = Callable[[Model, Floats, float, float], Offer]
"""Takes the model, θ, `rtol` and the nominal seconds of the best rival. It may raise Declined."""
