"""The errors that mrfisher raises, beside ValueError for bad input."""

from collections.abc import Iterable, Sequence
from typing import Any


def require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


class ConvergenceError(RuntimeError):
    """The Markov chains did not mix, so no number from them can be trusted.

    Attributes:
        partial: The untrustworthy result so far, or None if there is none.

    Examples:
        >>> error = mrf.ConvergenceError("The chains did not mix.")
        >>> isinstance(error, RuntimeError), error.partial
        (True, None)
    """

    def __init__(self, message: str, partial: Any = None) -> None:
        super().__init__(message)
        self.partial = partial


class NotIdentifiableError(ValueError):
    """No data can tell some parameters apart, so the Fisher information is singular.

    Attributes:
        names: Those parameters.

    Examples:
        >>> try:
        ...     mrf.Gaussian([np.eye(3), 2 * np.eye(3)], names=["a", "b"])
        ... except mrf.NotIdentifiableError as error:
        ...     print(error.names)
        ('a', 'b')
    """

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = tuple(names)


class NoEstimateError(ValueError):
    """These data have no finite estimate.

    Attributes:
        names: The variables or parameters at fault, if they are known.

    Examples:
        >>> try:
        ...     mrf.fit(mrf.Gaussian([np.eye(3)]), np.zeros(3))
        ... except mrf.NoEstimateError as error:
        ...     print(error)
        No estimate exists: the data are too few, or have no variance left.
    """

    def __init__(self, message: str, names: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.names = tuple(names)


class ImpossibleError(ValueError):
    """Every state that agrees with the evidence has probability 0.

    Examples:
        >>> field = mrf.markov_network({"a": 2}, [("a", [1, 0])])
        >>> try:
        ...     mrf.marginals(field.given({"a": 1}))
        ... except mrf.ImpossibleError:
        ...     print("a is never 1")
        a is never 1
    """


class TooLargeError(ValueError, MemoryError):
    """The request needs more memory than is free, and was refused before allocating.

    Examples:
        >>> try:
        ...     mrf.Lattice((10**7, 10**7)).edges
        ... except mrf.TooLargeError as error:
        ...     print(error)
        Building the 10000000×10000000 lattice with 4 neighbours needs ...
    """


class OutOfReachError(ValueError):
    """No engine that avoids sampling can give the precision wanted.

    Attributes:
        partial: The closest result, with its true error, or None.
        too_slow: The reasons that a longer time limit would remove.

    Examples:
        >>> try:
        ...     mrf.bound(mrf.potts(mrf.Lattice((32, 32)), 3), 0.5, method="closed-form")
        ... except mrf.OutOfReachError as error:
        ...     print(error)
        Without sampling, rtol=0.01 is out of reach here: closed-form needs 2 states, ...
    """

    def __init__(self, message: str, partial: Any = None, too_slow: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.partial, self.too_slow = partial, too_slow
