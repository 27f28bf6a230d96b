"""The errors that mrfisher raises, beside ValueError for bad input."""

from collections.abc import Iterable, Sequence
from typing import Any


def require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


class ConvergenceError(RuntimeError):
    """The Markov chains did not mix, so no number from them can be trusted.

    `partial` holds the untrustworthy result so far, or None if there is none.
    """

    def __init__(self, message: str, partial: Any = None) -> None:
        super().__init__(message)
        self.partial = partial


class NotIdentifiableError(ValueError):
    """No data can tell some parameters apart. `names` lists them."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = tuple(names)


class NoEstimateError(ValueError):
    """These data have no finite estimate. `names` lists the variables or parameters at fault."""

    def __init__(self, message: str, names: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.names = tuple(names)


class ImpossibleError(ValueError):
    """Every state that agrees with the evidence has probability 0."""


class TooLargeError(ValueError, MemoryError):
    """The request needs more memory than is free, and was refused before allocating."""


class OutOfReachError(ValueError):
    """No engine that avoids sampling can give the precision wanted.

    `partial` holds the closest result, with its true error, or None. `too_slow` has the reasons
    that more time would remove.
    """

    def __init__(self, message: str, partial: Any = None, too_slow: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.partial, self.too_slow = partial, too_slow
