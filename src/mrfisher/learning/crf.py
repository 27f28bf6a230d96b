"""Conditional random fields, in the manner of scikit-learn."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse

from mrfisher.data.observed import Observed
from mrfisher.engines.planner import Request, compute_moments
from mrfisher.estimators.fitting import Fitting
from mrfisher.estimators.method import Options
from mrfisher.estimators.mle import by_likelihood
from mrfisher.estimators.mple import by_pseudolikelihood
from mrfisher.estimators.result import Fit
from mrfisher.graphs import Lattice
from mrfisher.inference.likeliest import most_likely
from mrfisher.inference.questions import marginals
from mrfisher.learning.chain_likelihood import chain_information, train_chains
from mrfisher.learning.chains import forward_backward, viterbi
from mrfisher.learning.examples import Examples, gathered, has_words, origins_and_units
from mrfisher.learning.weights import Contrasts, Weights
from mrfisher.models.features import Features
from mrfisher.models.field import Field, weigh_features
from mrfisher.models.model import checked_states
from mrfisher.models.moments import Moments
from mrfisher.runtime.arrays import Floats, Integers
from mrfisher.runtime.calls import Call
from mrfisher.runtime.checkpoints import Where
from mrfisher.runtime.errors import NotIdentifiableError, require_choice
from mrfisher.runtime.execution import Run, at_least, running

_MOST_PARAMETERS = 3000
_SETTINGS = "structure", "penalty", "pairwise", "method", "max_iter", "neighbors"


class CRF:
    """p(y | x) ∝ exp(Σᵢ intercept_[yᵢ] + coef_[yᵢ]·xᵢ + Σ_edges transition_[yᵢ, yⱼ]).

    Args:
        structure: What an example is. "chain": (tokens, features), dense or sparse, or a list of
            dictionaries. "grid": (rows, columns, features), in any dimension. "graph": a pair of
            (nodes, features) and the edges.
        penalty: Subtract ½ · penalty · |weights|² from the log-likelihood. The weights are those of
            standardised features, so their units do not matter.
        pairwise: "full", which is symmetric except on chains; or "agreement", with one parameter.
        method: For grids and graphs, "pseudolikelihood" or "mle". Chains always have the exact MLE.
        max_iter: For chains, which use L-BFGS. `converged_` says whether it was enough.
        neighbors: For grids, as in Lattice.
        seed, workers, executor, max_seconds: As for `bound`.
        checkpoint: As for `bound`. It serves `fit`.
    """

    _covariance: Floats | None
    _center: Floats
    _scale: Floats

    def __init__(
        self,
        structure: str = "chain",
        penalty: float = 1.0,
        pairwise: str = "full",
        method: str = "pseudolikelihood",
        max_iter: int = 1000,
        neighbors: int | None = None,
        seed: int | None = 0,
        workers: int | None = None,
        executor: Executor | None = None,
        max_seconds: float = 3600,
        checkpoint: Where = None,
    ) -> None:
        self.structure, self.pairwise, self.neighbors = structure, pairwise, neighbors
        self.penalty, self.method, self.max_iter = penalty, method, max_iter
        self.seed, self.workers, self.executor = seed, workers, executor
        self.max_seconds, self.checkpoint = max_seconds, checkpoint

    def fit(self, X: Any, y: Any) -> Self:
        """`y` has an array of labels, of any kind, for each example."""
        require_choice("pairwise", self.pairwise, ("full", "agreement"))
        require_choice("method", self.method, ("mle", "pseudolikelihood"))
        if not 0 <= self.penalty < np.inf:
            raise ValueError(f"penalty must be a number, 0 or more, not {self.penalty}.")
        tables = [own[0] for own in X] if self.structure == "graph" else X
        self._columns: dict[str, int] | None = {} if has_words(tables) else None
        examples = gathered(X, self.structure, self._columns, self.neighbors)
        self._training = examples = self._standardized(examples, is_training=True)
        _require_shapes(y, examples.shapes)
        values = np.concatenate([np.ravel(own) for own in y if np.size(own)])
        if (values != values).any():
            raise ValueError("Some labels are missing.")
        self.classes_, labels = np.unique(values, return_inverse=True)
        states, is_chain = checked_states(len(self.classes_)), self.structure == "chain"
        self._contrasts = Contrasts(examples.features.shape[1], states, self.pairwise, is_chain)
        self._theta = (self._fit_chains if is_chain else self._fit_graphs)(examples, labels)
        weights, self.transition_ = self._contrasts.weights(self._theta)
        self.coef_ = weights[:, 1:] / self._scale
        self.intercept_ = weights[:, 0] - self.coef_ @ self._center
        return self

    def predict(self, X: Any) -> list[Any]:
        """Each example's likeliest labels."""
        examples, scores = self._scored(X)
        if examples.graphs:
            fields = self._fields(examples, scores)
            labels = np.concatenate(
                [
                    most_likely(f, seed=self.seed, workers=self.workers).labels.ravel()
                    for f in fields
                ]
            )
        else:
            labels = viterbi(scores, examples.start, self.transition_)
        return examples.split(self.classes_[labels])

    def predict_proba(self, X: Any, method: str = "auto") -> list[Floats]:
        """Each site's chance of each of `classes_`. Off chains, `method` is that of `marginals`."""
        examples, scores = self._scored(X)
        if not examples.graphs:
            return examples.split(forward_backward(scores, examples.start, self.transition_)[1])
        found = [
            marginals(f, method, seed=self.seed, workers=self.workers)
            for f in self._fields(examples, scores)
        ]
        if method == "auto" and any(own.kind == "approximation" for own in found):
            warnings.warn(
                "Some probabilities are approximations of unknown accuracy.", stacklevel=2
            )
        return examples.split(np.concatenate([own.probabilities for own in found]))

    def score(self, X: Any, y: Any) -> float:
        """The share of sites that are labelled rightly."""
        guesses = self.predict(X)
        _require_shapes(y, [guess.shape for guess in guesses])
        right = [np.ravel(guess == np.asarray(own)) for guess, own in zip(guesses, y, strict=True)]
        return float(np.concatenate(right).mean())

    def fields(self, X: Any) -> list[Field]:
        """Each example's distribution over label numbers, for any other question."""
        return list(self._fields(*self._scored(X)))

    def errors(self) -> Weights:
        """The weights with their standard errors."""
        training = self._examples(None)
        if self._covariance is None:
            ridge = self.penalty * np.eye(self._contrasts.size)
            return self._report("Weights and their errors", self._information(training), ridge)
        return self._weights("Weights and their errors", self._covariance, self._engine)

    def bound(self, X: Any = None) -> Weights:
        """The least deviations of unbiased estimates from labels for X, at these weights."""
        information = self._information(self._examples(X))
        return self._report("Cramér-Rao bound for the weights", information, 0)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise ValueError(f"CRF has no parameter {unknown.pop()!r}.")
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=True))

    def __repr__(self) -> str:
        return f"CRF({', '.join(f'{name}={value!r}' for name, value in self.get_params().items())})"

    def _running(self) -> Any:
        return running(self.seed, self.workers, self.executor, self.max_seconds)

    def _trained[Outcome](
        self, train: Callable[[Run], Outcome], kind: type[Outcome], labels: Integers
    ) -> Outcome:
        call = Call(self.seed, self.workers, self.executor, self.max_seconds, self.checkpoint)
        settings = {name: getattr(self, name) for name in _SETTINGS}
        return call.run(train, kind, call="CRF", data=(self._training, labels), **settings)

    def _require_fitted(self) -> None:
        if not hasattr(self, "coef_"):
            raise ValueError("Call fit first.")

    def _gathered(self, X: Any) -> Examples:
        self._require_fitted()
        examples = gathered(X, self.structure, self._columns, self.neighbors)
        if not self._columns and (width := examples.features.shape[1]) != self.coef_.shape[1]:
            raise ValueError(
                f"These have {width} features, but training had {self.coef_.shape[1]}."
            )
        return examples

    def _scored(self, X: Any) -> tuple[Examples, Floats]:
        examples = self._gathered(X)
        return examples, examples.scores(self.coef_, self.intercept_)

    def _examples(self, X: Any) -> Examples:
        """Standardised. None stands for those of training."""
        self._require_fitted()
        return self._training if X is None else self._standardized(self._gathered(X))

    def _standardized(self, examples: Examples, is_training: bool = False) -> Examples:
        """With a first feature of ones."""
        given, ones = examples.matrix(len(self._columns or ())), np.ones((examples.start[-1], 1))
        if is_training:
            self._center, self._scale = origins_and_units(given)
        if not sparse.issparse(given):
            return examples._replace(
                features=np.hstack([ones, (given - self._center) / self._scale])
            )
        shift = sparse.csr_array(ones) @ sparse.csr_array(self._center[None])
        scaled = (given - shift) @ sparse.diags_array(1 / self._scale)
        return examples._replace(features=sparse.hstack([ones, scaled], "csr"))

    def _fit_chains(self, examples: Examples, labels: Integers) -> Floats:
        limit = at_least(self.max_iter, 1, "max_iter")
        train = partial(train_chains, examples, labels, self._contrasts, self.penalty, limit)
        found = self._trained(
            lambda run: np.hstack(run.as_one_task(train, "Training")), np.ndarray, labels
        )
        self.n_iter_, self.converged_, self._covariance = int(found[-2]), bool(found[-1]), None
        return found[:-2]

    def _fit_graphs(self, examples: Examples, labels: Integers) -> Floats:
        self._require_few()
        observed = Observed(labels[None].astype(np.uint8), tuple(map(str, self.classes_)))
        fitting = partial(Fitting, self._contrasts.model(examples), observed, float(self.penalty))
        estimate = by_likelihood if self.method == "mle" else by_pseudolikelihood
        result = self._trained(lambda run: estimate(fitting(run), Options()), Fit, labels)
        self._covariance, self._engine = result.covariance, f"{result.method} ({result.engine})"
        self.converged_ = True
        return result.theta

    def _fields(self, examples: Examples, scores: Floats) -> Iterator[Field]:
        graphs, transition = examples.graphs or map(Lattice, examples.shapes), self.transition_
        for graph, unary in zip(graphs, np.split(scores, examples.start[1:-1]), strict=True):
            pairs = Features("table", graph.edges, transition[None])
            field = weigh_features(graph, len(transition), [pairs], [np.ones(1)])
            yield replace(field, unary=field.unary + unary)

    def _information(self, examples: Examples) -> Moments:
        self._require_few()
        contrasts, theta = self._contrasts, self._theta
        with self._running() as run:
            if examples.graphs:
                return compute_moments(
                    contrasts.model(examples), theta, Request("auto", 0.03, None), run
                )
            return chain_information(examples, contrasts, theta, run)

    def _report(self, title: str, information: Moments, ridge: Any) -> Weights:
        matrix = information.covariance + ridge
        scale = np.sqrt(np.maximum(np.diag(matrix), 1e-100))
        if np.linalg.eigvalsh(matrix / np.outer(scale, scale))[0] < 1e-8:
            raise NotIdentifiableError(
                "Some weights cannot be told apart, as when features add up to a constant. Remove "
                "one of each such set; or take errors() with a penalty."
            )
        return self._weights(title, np.linalg.inv(matrix), information.method)

    def _weights(self, title: str, covariance: Floats, method: str) -> Weights:
        features = ["intercept", *(self._columns or (f"x{d}" for d in range(self.coef_.shape[1])))]
        names = [f"{feature} [{label}]" for feature in features for label in self.classes_]
        names += [f"{a}, {b}" for a in self.classes_ for b in self.classes_]
        values = np.concatenate([self.intercept_, self.coef_.T.ravel(), self.transition_.ravel()])
        spread = self._contrasts.spread(covariance, self._center, self._scale)
        return Weights(title, names, values, np.sqrt(abs(np.diag(spread))), spread, method)

    def _require_few(self) -> None:
        if self._contrasts.size > _MOST_PARAMETERS:
            raise ValueError(
                f"This needs a matrix over all {self._contrasts.size:,} parameters, past the limit "
                f"of {_MOST_PARAMETERS:,}. Use fewer features."
            )


def _require_shapes(labels: Any, shapes: list[tuple[int, ...]]) -> None:
    if [np.shape(own) for own in labels] != shapes:
        raise ValueError("y needs one label for each site of each example, in the same shape.")
