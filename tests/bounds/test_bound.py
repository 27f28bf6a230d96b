import json
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from oracles import SHARED, TORUS_32, enumerated, errors_apart, needs_shared, torus
from zoo import ZOO

import mrfisher as mrf

ISING = mrf.ising(torus(32))


@pytest.mark.parametrize("name", ZOO)
def test_sampled_bound_matches_enumeration(name):
    model, theta = ZOO[name]
    exact, result = enumerated(model, theta), mrf.bound(model, theta, "monte-carlo", seed=0)
    assert errors_apart(result, exact.fisher, exact.mean) < 4
    assert (np.diag(result.covariance_error) <= 0.01 * np.diag(result.covariance)).all()
    assert result.covariance @ result.fisher == pytest.approx(np.eye(len(model.names)), abs=1e-9)


@pytest.mark.parametrize("theta, runs", [(0.3, 200), (mrf.critical_theta(2), 200), (1.5, 500)])
@pytest.mark.slow
def test_intervals_cover(theta, runs):
    results = [mrf.bound(ISING, theta, "monte-carlo", seed=seed) for seed in range(runs)]
    covered = [abs(r.fisher[0, 0] - TORUS_32[theta]) < 1.96 * r.fisher_error[0, 0] for r in results]
    assert 0.92 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize("states, fisher, error", [(3, 5418, 10), (4, 9613, 22)])
def test_critical_potts_torus(states, fisher, error):
    result = mrf.bound(mrf.potts(torus(32), states), mrf.critical_theta(states), seed=0)
    assert abs(result.fisher[0, 0] - fisher) < 4 * np.hypot(result.fisher_error[0, 0], error)


@needs_shared
def test_county_graph():
    graph = mrf.read_graph(SHARED / "data" / "county_edges.csv")
    result = mrf.bound(mrf.potts(graph, 3), 0.5, seed=0)
    assert (graph.size, len(graph.edges)) == (3071, 9016)
    assert abs(result.fisher[0, 0] - 8437) < 4 * np.hypot(result.fisher_error[0, 0], 14)


def test_the_seed_fixes_the_result_for_any_workers():
    def result(**options):
        model = mrf.Model(torus(32), 3, [mrf.Agreement(), mrf.Count(1)])
        return mrf.bound(model, [0.8, 0.01], "monte-carlo", **options).to_dict()

    first = result(workers=1)
    assert result(seed=first["seed"], workers=3) == first
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        assert result(seed=first["seed"], executor=pool) == first
    assert result(workers=1)["fisher"] != first["fisher"]


def test_samples_fixes_the_retained_sweeps():
    result = mrf.bound(ISING, 0.3, "gibbs", samples=100_000, seed=0)
    assert 100_000 <= result.samples < 100_000 + result.chains
    assert result.relative_error < 0.006


def test_observations_scale_the_information():
    one, ten = (mrf.bound(ISING, 0.3, "gibbs", observations=n, seed=0) for n in (1, 10))
    assert ten.fisher == pytest.approx(10 * one.fisher)
    assert ten.std == pytest.approx(one.std / np.sqrt(10))
    assert ten.mean == one.mean


def test_running_out_of_time_widens_the_error_and_keeps_it_true():
    result = mrf.bound(ISING, 0.3, "gibbs", rtol=1e-6, seed=0, max_seconds=1)
    assert 1e-6 < result.relative_error < 0.1
    assert errors_apart(result, TORUS_32[0.3]) < 5


def test_results_print_and_convert():
    model = mrf.Model(torus(4), 2, [mrf.Agreement(name="<b>smooth</b>")])
    result = mrf.bound(model, 0.3, "gibbs", seed=1)
    record = json.loads(result.to_json())
    assert record["fisher"] == result.fisher.tolist()
    assert (record["format"], record["seed"], record["version"]) == (1, 1, mrf.__version__)
    assert "<b>smooth</b>" in repr(result) and "R-hat" in repr(result)
    assert "&lt;b&gt;smooth" in result._repr_html_()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"method": "magic"}, "one of auto"),
        ({"rtol": 0}, "rtol"),
        ({"rtol": np.nan}, "rtol"),
        ({"samples": 0}, "samples"),
        ({"observations": 1.5}, "observations"),
        ({"workers": 0}, "workers"),
        ({"seed": -1}, "seed"),
        ({"max_seconds": 0}, "max_seconds"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        mrf.bound(ISING, 0.3, **options)


def test_swendsen_wang_refuses_tables_that_are_not_couplings():
    with pytest.raises(ValueError, match="monte-carlo"):
        mrf.bound(*ZOO["triple tables"], method="swendsen-wang")


def test_a_field_too_large_for_memory_is_refused():
    with pytest.raises(mrf.TooLargeError, match="GB of memory"):
        mrf.bound(mrf.potts(mrf.Lattice((10**4,) * 3), 3), 0.3)
