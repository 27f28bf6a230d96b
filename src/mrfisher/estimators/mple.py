"""The maximum pseudo-likelihood estimate of Besag (1975), with true errors."""

from dataclasses import replace

from mrfisher.estimators import sandwich
from mrfisher.estimators.existence import unbounded_error
from mrfisher.estimators.fitting import Fitting
from mrfisher.estimators.method import Options
from mrfisher.estimators.network_fit import by_node_regressions, has_enough_rows
from mrfisher.estimators.newton import Point, Unbounded
from mrfisher.estimators.result import Fit
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.errors import NoEstimateError


def pseudo_estimate(fitting: Fitting) -> Floats:
    fitting.require_interior()
    if fitting.pseudo.usable is not None and not fitting.pseudo.usable.any():
        raise NoEstimateError(
            "The pseudo-likelihood needs sites that were seen with all their neighbours, and "
            'there are none. Use method="mle".'
        )
    if isinstance(top := fitting.pseudo_top, Unbounded):
        fitting.require_no_separation()
        raise unbounded_error(
            fitting.model.names, fitting.model.largest_changes, top.direction, "pseudolikelihood"
        )
    return top.theta + top.step


def by_pseudolikelihood(fitting: Fitting, options: Options) -> Fit:
    if (replicates := options.bootstrap) is None and has_enough_rows(fitting):
        fitting.require_interior()
        return with_usable_rows(by_node_regressions(fitting, False, options.check), fitting)
    theta, top = pseudo_estimate(fitting), fitting.pseudo_top
    assert isinstance(top, Point)
    notes = []
    if replicates is not None:
        engine = f"bootstrap of {replicates}, seed {fitting.run.seed}"
        covariance, failures = sandwich.bootstrap(
            fitting.pseudo, theta, fitting.penalty, replicates, fitting.run
        )
        covariance += sandwich.godambe(top.covariance, 0 * covariance, fitting.penalty)
        if failures:
            notes.append(f"{failures} of the simulated data sets had no estimate.")
    elif fitting.pseudo_covariance is not None:
        engine, covariance = "sandwich", fitting.pseudo_covariance
    else:
        engine = f"simulated sandwich, seed {fitting.run.seed}"
        covariance = sandwich.simulated(fitting.pseudo, theta, fitting.penalty, fitting.run)
    result = fitting.result("pseudolikelihood", engine, theta, covariance, notes=tuple(notes))
    return with_usable_rows(result, fitting)


def with_usable_rows(result: Fit, fitting: Fitting) -> Fit:
    if (usable := fitting.usable) is None:
        return result
    used = int(usable.any(axis=1).sum())
    note = (
        f"Only sites seen with all their neighbours count: {usable.mean():.0%} of them, in "
        f'{used:,} of {len(usable):,} observations. method="mle" uses all the data.'
    )
    return replace(result, observations=used, notes=(*result.notes, note))
