"""Every kind of model in every verb, and the options of long calls in every one of them."""

from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mrfisher as mrf

GRID = mrf.Lattice((8, 9))
SIZES = 2 + np.indices(GRID.shape).sum(axis=0) % 3
WITH_ZEROS = mrf.log_linear(
    mrf.markov_network({"a": [*"xyz"], "b": 2}, {("a", "b"): [[1, 2], [3, 0], [1, 1]]})
)
KINDS = {  # A model, θ, and how many observations give an estimate.
    "potts": (mrf.potts(GRID, 3), [0.5], 4),
    "network": (mrf.network(3), [-0.2, 0.1, 0.3, 0.6, -0.4, 0.2], 300),
    "mixed states": (mrf.Model(GRID, SIZES, [mrf.Agreement(), mrf.Count(2)]), [0.6, -0.4], 4),
    "zeros": (*WITH_ZEROS, 300),
    "hidden": (mrf.Hidden(mrf.ising(GRID), mrf.Normal(shared_sd=True)), [0.4, 0, 1, 0.3], 4),
    "hidden mixed": (
        mrf.Hidden(mrf.Model(GRID, np.minimum(SIZES, 3), [mrf.Agreement()]), mrf.Normal(True)),
        [0.4, 0, 1, 2, 0.2],
        4,
    ),
    "gaussian": (mrf.car(GRID), [1, 0.1, 2], 4),
    "pooled": (mrf.pooled([mrf.ising(GRID), mrf.potts(mrf.Lattice((3, 9)), 3)]), [0.5], 4),
}
every_kind = pytest.mark.parametrize("model, theta, size", KINDS.values(), ids=KINDS)


@every_kind
def test_bound_sample_fit_and_plan_agree(model, theta, size):
    bound = mrf.bound(model, theta, rtol=0.03, observations=size, seed=0)
    result = mrf.fit(model, mrf.sample(model, theta, size, seed=0), seed=0)
    assert (abs(result.theta - theta) < 4 * bound.std).all()
    assert result.stderr == pytest.approx(bound.std, rel=0.35)
    wanted = bound.std[0] / 2
    plan = mrf.plan(model, theta, wanted, parameter=0, rtol=0.03, seed=0)
    assert plan.observations == pytest.approx(4 * size, rel=0.15)
    curve = mrf.bound_curve(model, [theta], rtol=0.03, observations=size, seed=1)
    assert curve[0].std == pytest.approx(bound.std, rel=0.08)


@every_kind
def test_efficiency_and_the_bayesian_bound(model, theta, size):
    study = mrf.efficiency(model, [theta], ["mle"], 12, observations=size, seed=0)
    assert all(abs(row["bias"]) < 2 * np.sqrt(row["bound"]) for row in study.rows)
    narrow = [stats.norm(value, 0.003) for value in theta]
    found = mrf.bayesian_bound(model, narrow, rtol=0.2, seed=0)
    at_theta = mrf.bound(model, theta, rtol=0.03, seed=0).fisher
    assert np.diag(found.expected_fisher) == pytest.approx(np.diag(at_theta), rel=0.1)


@pytest.mark.parametrize("method", ["monte-carlo", "gibbs", "swendsen-wang"])
def test_mixed_states_are_sampled_rightly(method):
    model, theta, _ = KINDS["mixed states"]
    exact, sampled = mrf.bound(model, theta, "exact"), mrf.bound(model, theta, method, seed=0)
    assert (abs(sampled.fisher - exact.fisher) < 4 * sampled.fisher_error).all()
    assert (mrf.sample(model, theta, 20, seed=0, method=method) < SIZES).all()


@pytest.mark.parametrize("method", ["pseudolikelihood", "exchange", "abc", "sampled", "gaps"])
def test_mixed_states_are_fitted_by_every_method(method):
    model, theta, _ = KINDS["mixed states"]
    data = mrf.sample(model, theta, 10, seed=1).astype(float)
    exact = mrf.fit(model, data)
    data[0, 2:4, 3] = np.nan if method == "gaps" else data[0, 2:4, 3]
    options = {"sampled": {"engine": "monte-carlo"}, "gaps": {}}.get(method, {"method": method})
    result = mrf.fit(model, data, seed=0, **options)
    assert (abs(result.theta - exact.theta) < 0.7 * exact.stderr).all()
    assert result.stderr == pytest.approx(exact.stderr, rel=0.25)


def test_a_term_that_no_allowed_state_changes_is_named():
    model = mrf.Model([(0, 1), (1, 2)], [2, 2, 3], [mrf.Count(2, [1, 1, 0], name="x")])
    with pytest.raises(mrf.NotIdentifiableError, match='"x"'):
        mrf.bound(model, 0.1)


def wide_field(with_zeros):
    """Too wide for elimination, by links so weak that it is two exactly known chains."""
    size, rng = 70, np.random.default_rng(0)
    strong = [
        ((i, i + 1), [[3, 1], [0 if with_zeros and i % 5 == 0 else 1, 2]]) for i in range(size - 1)
    ]
    weak = [((i, j), 1 + 1e-7 * rng.random((2, 2))) for i in range(size) for j in range(i - 1)]
    return [mrf.markov_network([2] * size, own).given({3: 1}) for own in (strong + weak, strong)]


@pytest.mark.parametrize("with_zeros", [False, True])
@pytest.mark.slow
def test_a_wide_field_is_drawn_with_its_evidence(with_zeros):
    wide, narrow = wide_field(with_zeros)
    found, exact = mrf.draw(wide, 1000, seed=0), mrf.marginals(narrow).probabilities[:, 1]
    assert found.kind == "estimate" and (found.labels[:, 3] == 1).all()
    assert (abs(found.labels.mean(axis=0) - exact) <= 4 * np.sqrt(exact * (1 - exact) / 1000)).all()
    assert min(map(narrow.score, found.labels)) > -np.inf


ISING, HIDDEN = mrf.ising(mrf.Lattice((12, 12), periodic=True)), KINDS["hidden"][0]
LABELS = mrf.sample(ISING, 0.4, seed=0)[0]
IMAGE = mrf.sample(HIDDEN, KINDS["hidden"][1], seed=0)[0]
FIELD = mrf.potts(mrf.Lattice((5, 5)), 3).at(-0.4).given({(0, 0): 1})
LARGE = mrf.ising(mrf.Lattice((60, 60))).at(0.3).given({(0, 0): 1})
LARGE_TORUS = mrf.potts(mrf.Lattice((40, 40), periodic=True), 9)
ESTIMATES = pd.DataFrame({"theta": 0.5, "estimate": np.linspace(0.4, 0.6, 30)})


@cache
def nested():
    terms = [mrf.Agreement(), mrf.Count(1)]
    return [mrf.fit(mrf.Model(mrf.Lattice((3, 12)), 2, terms[:n]), LABELS[:3]) for n in (1, 2)]


CALLS = {
    "sample": lambda **how: mrf.sample(mrf.potts(mrf.Lattice((60, 60)), 9), 0.4, 3, **how),
    "exchange": lambda **how: mrf.fit(ISING, LABELS, "exchange", **how),
    "bootstrap": lambda **how: mrf.fit(ISING, LABELS, "pseudolikelihood", bootstrap=20, **how),
    "hidden fit": lambda **how: mrf.fit(HIDDEN, IMAGE, engine="monte-carlo", **how),
    "stochastic EM": lambda **how: mrf.fit(HIDDEN, IMAGE, "pseudolikelihood", **how),
    "segment": lambda **how: mrf.segment(IMAGE, 2, **how),
    "log_partition": lambda **how: mrf.log_partition(FIELD, "monte-carlo", **how),
    "marginals": lambda **how: mrf.marginals(LARGE, **how),
    "most_likely": lambda **how: mrf.most_likely(FIELD, "annealing", **how),
    "draw": lambda **how: mrf.draw(LARGE, 2, **how),
    "compare": lambda **how: mrf.compare(*nested(), simulations=19, **how),
    "efficiency_of": lambda **how: mrf.efficiency_of(LARGE_TORUS, ESTIMATES, **how),
    "CRF": lambda **how: mrf.CRF(**how).fit(IMAGE[..., None], IMAGE > 0.5).coef_,
}


def content(result):
    return result.tolist() if isinstance(result, np.ndarray) else result.to_json()


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        yield pool


@pytest.mark.parametrize("name", CALLS)
def test_an_executor_is_used_and_changes_nothing(name, processes, monkeypatch):
    tasks, submit = [], processes.submit
    monkeypatch.setattr(processes, "submit", lambda *task: tasks.append(1) or submit(*task))
    assert content(CALLS[name](seed=0, executor=processes)) == content(CALLS[name](seed=0))
    assert tasks


@pytest.mark.parametrize("name", CALLS)
def test_a_checkpoint_keeps_the_result_and_progress_is_reported(name, tmp_path):
    stages, path = [], tmp_path / "work.npz"
    with mrf.watch_progress(lambda stage, _: stages.append(stage)):
        first = CALLS[name](checkpoint=path)
    stopped = ThreadPoolExecutor(1)
    stopped.shutdown()  # It would refuse any work.
    assert stages and content(CALLS[name](checkpoint=path, executor=stopped)) == content(first)
    with pytest.raises(ValueError, match="other settings"):
        mrf.fit(ISING, 1 - LABELS, "exchange", checkpoint=path)


class Clock:
    """Stands in for the time. Each report of progress takes `tick` seconds."""

    def __init__(self, monkeypatch, tick):
        self.now, self.tick = 0.0, tick
        monkeypatch.setattr("mrfisher.runtime.execution.time", self)

    def monotonic(self):
        return self.now

    def listen(self, stage, done):
        self.now += self.tick


CRITICAL = mrf.potts(mrf.Lattice((48, 48), periodic=True), 3), mrf.critical_theta(3)
SLOW_CALLS = {
    "bound": lambda **how: mrf.bound(*CRITICAL, rtol=1e-3, **how),
    "hidden bound": lambda **how: mrf.bound(*KINDS["hidden"][:2], rtol=1e-3, **how),
    "plan": lambda **how: mrf.plan(*CRITICAL, 1e-3, rtol=1e-3, **how),
    "efficiency": lambda **how: mrf.efficiency(ISING, [0.4], ["exchange"], 64, **how),
} | {name: CALLS[name] for name in ("exchange", "stochastic EM", "log_partition", "marginals")}


@pytest.mark.parametrize("name", SLOW_CALLS)
def test_work_stops_soon_after_the_time_limit(name, monkeypatch):
    clock = Clock(monkeypatch, tick=1)
    with mrf.watch_progress(clock.listen), suppress(mrf.ConvergenceError):
        SLOW_CALLS[name](seed=0, workers=1, max_seconds=12)
    assert 4 <= clock.now <= 12 + 16  # One round of annealing has 16 runs, which all then return.


@pytest.mark.parametrize("name", [*CALLS, "corner transfer"])
def test_no_choice_depends_on_the_clock_until_time_runs_out(name, monkeypatch):
    free = mrf.potts(mrf.Lattice((40, 40)), 3)
    call = CALLS.get(name, lambda **how: mrf.bound(free, 0.9, **how))
    results = []
    for tick in 0, 0.01:
        with mrf.watch_progress(Clock(monkeypatch, tick).listen):
            results.append(content(call(seed=0)))
    assert results[0] == results[1]
