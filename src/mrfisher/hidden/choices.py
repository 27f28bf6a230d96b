"""What `segment` chooses for itself: the deviations, the noise law and any shading."""

import math
from typing import NamedTuple

import numpy as np

from mrfisher.graphs import Lattice
from mrfisher.hidden.class_data import likeliest
from mrfisher.hidden.goodness_of_fit import Residuals
from mrfisher.hidden.images import Image
from mrfisher.hidden.peaks import highest_peak
from mrfisher.hidden.predictive import Predictive, some_of
from mrfisher.hidden.shading import DEGREE, Shading
from mrfisher.hidden.stochastic_em import Copies, StochasticEM
from mrfisher.models.count_noise import Poisson
from mrfisher.models.emission import Emission, is_seen
from mrfisher.models.emissions import Gamma, LabelNoise, Rayleigh, Rician, StudentT
from mrfisher.models.model import Model
from mrfisher.models.normal_noise import Normal
from mrfisher.models.terms import Agreement
from mrfisher.runtime.arrays import Floats
from mrfisher.runtime.execution import Run

_FULL_BLUR = 0.03
_UNEQUAL, _UNEQUAL_IF_BLURRED = 1.2, 2.0
"""Ratios between the classes' deviations that call for separate ones."""
_TRIAL_SITES, _TRIAL_STEPS = 4000, 5
_LEAST_GAIN, _LEAST_GAIN_IF_BLURRED = 0.004, 0.04
"""In the log-likelihood of one site. Blur alone makes normal noise look like other laws."""
_MOST_TIES = 0.75
_MOST_ZEROS = 0.05
_REFINEMENTS, _SETTLED, _SLIGHT = 10, 0.02, 0.2
"""The last two are sizes of a bias field, in deviations of a class."""
_HANDICAP = 0.25


class Arguments(NamedTuple):
    """The user's arguments. None leaves each to be chosen."""

    noise: Emission | None
    shared_sd: bool | None
    shading: int | None
    prior: Floats | None


class Chosen(NamedTuple):
    """A settled run. Any `shading`, (sites, channels), has been taken out of its values."""

    em: StochasticEM
    is_settled: bool
    shading: Floats | None = None
    multiplies: bool = True
    terms: int = 0


class Chooser:
    def __init__(
        self, image: Image, copies: Copies, classes: int, arguments: Arguments, run: Run
    ) -> None:
        self._image, self._copies, self._classes = image, copies, classes
        self._arguments, self._run = arguments, run
        self.model = Model(image.graph, classes, [Agreement(weights=image.weights)])

    def best(self) -> Chosen:
        even, degree = self._even(self._image.values), self._arguments.shading
        is_counted = isinstance(even.em.emission, Poisson | LabelNoise)
        if degree == 0 or is_counted or not isinstance(lattice := self._image.graph, Lattice):
            return even
        is_scaled = isinstance(even.em.emission, Gamma | Rayleigh)
        shading = Shading(lattice, even.em.values, degree or DEGREE, even.em)
        if not (shading.terms if degree else shading.is_suspected(even.em)):
            return even
        random = np.random.default_rng(self._run.new_seed())
        cautious, bold = shading.first_estimates(even.em, is_scaled, random)
        best = even
        for field in filter(None, [cautious, bold]):
            is_bold = field is bold
            if (
                not degree
                and shading.distance(field, None, even.em) < self.blur(even.em) * _SLIGHT
                and bold is None
            ):
                continue
            em, is_settled, *_ = self._even(shading.corrected(field))
            for _ in range(_REFINEMENTS):
                field, old = shading.improved(field, em, is_scaled), field
                em.see(_for_law(em.emission, shading.corrected(field)), self._run)
                is_settled = em.settle(self._run)
                if shading.distance(field, old, em) < _SETTLED:
                    break
            # Where classes blend, a field can gain much by absorbing the shape of what is shown.
            blur = self.blur(em)
            least = _LEAST_GAIN + is_bold * blur * _HANDICAP
            # The field has a mean of 0, so the two likelihoods need no Jacobian.
            is_better = self._beats(em, best.em, shading.terms - best.terms, least)
            is_better = is_better and shading.distance(field, None, em) > blur * _SLIGHT
            if (degree and best is even) or (is_better and shading.shows_within_regions(field, em)):
                best = Chosen(
                    em, is_settled, shading.on_sites(field), field.multiplies, shading.terms
                )
        return best

    def blur(self, em: StochasticEM) -> float:
        """From 0 to 1, how plainly neighbours' residuals correlate.

        They do where classes blend into each other. The pseudo-likelihood then feeds on its own
        smooth labels, and wears thin structures away, while plain averaging does better.
        """
        correlation, error = self._residuals(em).neighbor_correlation(em.chain.labels[None])
        return float(np.clip((correlation - 3 * error) / _FULL_BLUR, 0, 1))

    def _even(self, values: Floats) -> Chosen:
        noise, shared_sd = self._arguments[:2]
        if noise is not None:
            return self._on_highest_peak(self._started(noise, values), noise)
        normal = self._normal(values)
        if shared_sd is not None or self._run.budget.left <= 0 or self._is_mostly_ties(values):
            return normal
        least = _LEAST_GAIN + self.blur(normal.em) * (_LEAST_GAIN_IF_BLURRED - _LEAST_GAIN)
        best, laws = normal, [self._promising_law(normal.em, least)]
        if _deviations_differ(normal.em, _UNEQUAL_IF_BLURRED) and not isinstance(
            laws[0], Gamma | Rayleigh
        ):
            laws.append(StudentT(4, values.shape[1], True))  # Outliers may have taken a class.
        for law in filter(None, laws):
            starts = [self._started(law, values, own) for own in (normal.em.chain.labels, None)]
            rival = self._on_highest_peak(
                max(starts, key=lambda own: Predictive.of(own.em).scores.mean()), law
            )
            if self._beats(rival.em, best.em, 0, least if best is normal else 0):
                best = rival
        return best

    def _is_mostly_ties(self, values: Floats) -> bool:
        """On a few repeated values, the scale of a law with heavy tails would shrink to 0."""
        sample = values[some_of(np.flatnonzero(is_seen(values)), _TRIAL_SITES)]
        counts = np.sort(np.unique(sample, axis=0, return_counts=True)[1])
        return bool(counts[-self._classes :].sum() > _MOST_TIES * len(sample))

    def _normal(self, values: Floats) -> Chosen:
        shared_sd, run = self._arguments.shared_sd, self._run
        found = self._started(Normal(shared_sd is not False, values.shape[1]), values)
        em, blur = found.em, self.blur(found.em)
        ratio = _UNEQUAL_IF_BLURRED if blur else _UNEQUAL
        if shared_sd is None and (
            _deviations_differ(em, ratio) or (not blur and self._is_patchy(em))
        ):
            separate = em.branch(run)
            separate.separate_deviations()
            has_settled = separate.settle(run)
            if _deviations_differ(separate, ratio):
                found = Chosen(separate, has_settled)
        return self._on_highest_peak(found, Normal(shared_sd is True, values.shape[1]))

    def _started(
        self, emission: Emission, values: Floats, labels: np.ndarray | None = None
    ) -> Chosen:
        values, run = _for_law(emission, values), self._run
        emission.require_possible(values[is_seen(values)])
        em = StochasticEM(
            self._copies, emission, values, self._classes, run, labels, self._arguments.prior
        )
        is_settled = em.settle(run)
        run.budget.require("before the classes were estimated")
        return Chosen(em, is_settled)

    def _on_highest_peak(self, found: Chosen, emission: Emission) -> Chosen:
        better = highest_peak(found.em, emission, self._run)
        return found if better is found.em else Chosen(better, better.settle(self._run))

    def _promising_law(self, em: StochasticEM, least: float) -> Emission | None:
        """The law that best predicts some values from their neighbours, if it beats the normal."""
        predictive, channels = Predictive.of(em, _TRIAL_SITES), em.values.shape[1]
        is_shared = getattr(em.emission, "shared_sd", True)
        laws: list[Emission] = [StudentT(4, channels, own) for own in {True, is_shared}]
        if channels > 1:
            laws += [Normal(own, channels, "full") for own in {True, is_shared}]
        elif np.nanmin(_for_law(Gamma(), em.values)) > 0:
            laws += [Gamma(), Rayleigh(), Rician()]
        sites = int(is_seen(em.values).sum())

        def scores(law: Emission, psi: Floats) -> Floats:
            values, trial = _for_law(law, em.values)[predictive.sites], predictive
            law = law.scaled_to(values)
            for _ in range(_TRIAL_STEPS):
                psi = likeliest(law, values, trial.chances + 1e-9, psi, first_steps=3)
                trial = trial._replace(
                    densities=law.log_densities(values, psi, em.states).clip(-1e4)
                )
            # On the sample, each parameter gains half a nat by chance.
            return trial.scores - len(psi) * (math.log(sites) / sites + 1 / len(values)) / 2

        normal = scores(em.emission, em.theta[1:])
        gains = [scores(law, np.empty(0)) - normal for law in laws]
        best = int(np.argmax(np.mean(gains, axis=1)))
        return (
            laws[best]
            if gains[best].mean() > least + 2 * gains[best].std() / len(normal) ** 0.5
            else None
        )

    def _beats(
        self, rival: StochasticEM, em: StochasticEM, terms: int, least: float = _LEAST_GAIN
    ) -> bool:
        """By BIC, with `terms` further parameters in each channel."""
        sites, more = len(em.values), len(rival.theta) - len(em.theta) + terms * em.values.shape[1]
        gain = Predictive.of(rival).scores.mean() - Predictive.of(em).scores.mean()
        return bool(gain > least + more * math.log(sites) / (2 * sites))

    def _is_patchy(self, em: StochasticEM) -> bool:
        """Whether the size of the residuals varies from place to place."""
        correlation, error = self._residuals(em).neighbor_correlation(em.chain.labels[None], True)
        return correlation > 0.03 + 3 * error

    def _residuals(self, em: StochasticEM) -> Residuals:
        return Residuals(self.model, em.emission, em.theta[1:], em.values[None])


def _for_law(emission: Emission, values: Floats) -> Floats:
    """For a law of positive numbers, a few zeros are taken as small values that were rounded."""
    if not isinstance(emission, Gamma | Rayleigh | Rician):
        return values
    if not 0 < np.mean(is_zero := values == 0) < _MOST_ZEROS or np.nanmin(values) < 0:
        return values
    return np.where(is_zero, np.nanmin(values[~is_zero]) / 3, values)


def _deviations_differ(em: StochasticEM, ratio: float) -> bool:
    counts, deviations = em.counts, em.class_deviations
    margins = 2 / np.sqrt(2 * np.maximum(counts, 0.1))[:, None]
    logs = np.log(deviations)
    return bool(((logs - margins).max(axis=0) - (logs + margins).min(axis=0)).max() > np.log(ratio))
