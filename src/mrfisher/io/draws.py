"""The bound from chains that were made elsewhere."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mrfisher.bounds.result import Bound
from mrfisher.data.frames import as_frame, is_frame
from mrfisher.mcmc.batch_means import batch_moments
from mrfisher.models.identifiability import require_full_rank
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import ConvergenceError
from mrfisher.runtime.execution import at_least

_COUNTERS = "draw", "iteration", "iter", "step", "sweep"
_UNEQUAL = "The chains differ in length: cut them to the same number of draws."


def bound_from_draws(
    statistics: Any, names: Sequence[str] | None = None, observations: int = 1, theta: Any = None
) -> Bound:
    """The bound for an exponential family, from values of its Φ along chains in equilibrium.

    Args:
        statistics: An array of shape (draws,), (draws, M) or (chains, draws, M). Or a CSV file or
            data frame, which may have a "chain" column. Or an ArviZ or xarray object, or a
            dictionary, of (chain, draw) arrays.
        names: Of an array's statistics; or the columns or variables to use.
        observations: The number of independent fields in the data that the bound is for.
        theta: Where the chains ran, for the table and for `Bound.of`.

    Returns:
        The information and the bound, with Monte Carlo errors from batch means.

    Examples:
        A Poisson count with mean 4 has information 4 about the logarithm of its mean.

        >>> counts = np.random.default_rng(1).poisson(4, size=(4, 5000, 1))
        >>> mrf.bound_from_draws(counts, ["log mean"]).fisher.round()
        array([[4.]])
    """
    observations = at_least(observations, 1, "observations")
    draws, names = _as_chains(statistics, names)
    theta = np.full(len(names), np.nan) if theta is None else np.array(theta, float, ndmin=1)
    if theta.shape != (len(names),):
        raise ValueError(f"theta needs a value for each of {len(names)} statistics.")
    if not np.isfinite(draws).all():
        raise ValueError(
            f'"{names[np.isfinite(draws).all(axis=(0, 1)).argmin()]}" is not always finite.'
        )
    if (is_stuck := np.ptp(draws, axis=(0, 1)) == 0).any():
        raise ConvergenceError(
            f'"{names[is_stuck.argmax()]}" is constant: the chains have not moved.'
        )
    about = {"model": "the family of your draws", "states": 0, "shape": (), "sites": 0, "seed": 0}
    try:
        moments = batch_moments(draws, names)
    except ConvergenceError as error:
        error.partial = Bound.named(error.partial, names, theta, observations, **about)
        raise
    require_full_rank(moments.covariance, names, "are linearly dependent")
    return Bound.named(moments, names, theta, observations, **about)


def _as_chains(given: Any, names: Sequence[str] | None) -> tuple[Floats, tuple[str, ...]]:
    if isinstance(given, str | os.PathLike):
        from mrfisher.io.tables import read_table

        given = read_table(given)
    if is_frame(given):
        given = _by_chain(as_frame(given))
    given = getattr(given, "posterior", given)
    if hasattr(type(given), "dims") and not hasattr(given, "data_vars"):
        if names is None or given.ndim < 3:
            given = {(names or [given.name or "theta1"])[0]: given}
        else:
            given = _by_dimension_names(given, "The array")
    given = getattr(given, "data_vars", given)
    if isinstance(given, Mapping):
        if absent := [name for name in names or () if name not in given]:
            raise ValueError(f"There are no draws of {absent[0]!r}.")
        columns = {}
        for name in names or given:
            ordered = _by_dimension_names(given[name], name)
            try:
                values = np.atleast_2d(np.asarray(ordered, float))
            except (TypeError, ValueError) as error:
                raise ValueError(f'"{name}" must hold numbers only: {error}.') from None
            for index in np.ndindex(values.shape[2:]):
                columns[f"{name}{list(index) if index else ''}"] = values[:, :, *index]
        return np.stack(list(columns.values()), axis=-1), tuple(columns)
    if isinstance(given, list | tuple) and len(set(map(np.shape, given))) > 1:
        raise ValueError(_UNEQUAL)
    draws = np.asarray(given, float)
    if not 1 <= draws.ndim <= 3 or not draws.size:
        raise ValueError("The draws need shape (draws,), (draws, M) or (chains, draws, M).")
    if draws.ndim == 2:  # More columns than rows can only be (chains, draws).
        draws = draws[..., None] if draws.shape[0] < draws.shape[1] else draws[None]
    draws = draws[None, :, None] if draws.ndim == 1 else draws
    if names is not None and len(names) != draws.shape[2]:
        raise ValueError(f"There are {draws.shape[2]} statistics, but {len(names)} names.")
    return draws, tuple(names or (f"theta{index + 1}" for index in range(draws.shape[2])))


def _by_dimension_names(values: Any, name: str) -> Any:
    """An xarray array with its chains first and its draws second, in whatever order it has them."""
    if not hasattr(type(values), "dims"):
        return values
    if "sample" in values.indexes and "chain" in values.coords:  # As arviz.extract stacks them.
        values = values.unstack("sample")
    chain = [own for own in values.dims if str(own).casefold() in ("chain", "chains")]
    draw = [own for own in values.dims if str(own).casefold().rstrip("s") in (*_COUNTERS, "sample")]
    if not (chain or draw):
        return values
    draw = draw or [own for own in values.dims if own not in chain]
    if len(draw) != 1:
        raise ValueError(f'"{name}" has the dimensions {values.dims}. Name one of them "draw".')
    ordered = values.transpose(*chain, *draw, ...).to_numpy()
    return ordered if chain else ordered[None]


def _by_chain(frame: Any) -> dict[str, Any]:
    kinds = {name: str(name).casefold().strip("._") for name in frame.columns}
    if counter := [name for name, kind in kinds.items() if kind in _COUNTERS]:
        frame = frame.sort_values(counter[0], kind="stable") if "chain" in kinds.values() else frame
    chain = [name for name, kind in kinds.items() if kind == "chain"]
    chains = [own for _, own in frame.groupby(chain[0], dropna=False)] if chain else [frame]
    if len(set(map(len, chains))) > 1:
        raise ValueError(_UNEQUAL)
    return {name: [own[name] for own in chains] for name in kinds if name not in counter + chain}
