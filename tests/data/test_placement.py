import numpy as np
import pandas as pd
import pytest

import mrfisher as mrf

EDGES = mrf.Lattice((6, 7)).edges
NUMBERED, NAMED = mrf.Graph(EDGES), mrf.Graph.from_numbers(EDGES, [f"n{i}" for i in range(42)])
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(42, 2)), columns=["x", "y"])


@pytest.mark.parametrize("graph", [NUMBERED, NAMED])
def test_a_sorted_series_is_never_parted_from_array_covariates(graph):
    table = TABLE.set_axis(list(graph.nodes))
    shuffled, expected = table.sort_values("x"), mrf.fit(mrf.car(graph, table.x), table.y).theta
    assert mrf.fit(mrf.car(graph, shuffled[["x"]]), shuffled.y).theta == pytest.approx(expected)
    assert mrf.fit(mrf.car(graph, table.x.to_numpy()), table.y).theta == pytest.approx(expected)
    for attempt in (
        lambda: mrf.fit(mrf.car(graph, shuffled.x.to_numpy()), shuffled.y),
        lambda: mrf.car(graph, {"x": shuffled.x, "y": shuffled.y.to_numpy()}),
        lambda: mrf.fit(mrf.Model(graph, 2, [mrf.Count(1, shuffled.x)]), shuffled.y > 0),
    ):
        with pytest.raises(ValueError, match="by index or by position"):
            attempt()


def test_labels_and_features_follow_an_index_of_names():
    values = TABLE.y.set_axis(NAMED.nodes)
    fits = [mrf.fit(mrf.ising(NAMED), own > 0).theta for own in (values, values.sort_values())]
    labels = [
        mrf.segment(own, 2, graph=NAMED, seed=0).labels for own in (values, values.sort_values())
    ]
    assert np.array_equal(*fits) and np.array_equal(*labels)


def test_ids_that_were_read_as_numbers_match_or_are_named():
    table = pd.DataFrame({"id": [9502.01, 9501.1, 9501.2], "seen": [0, 0, 1]})
    graph = mrf.Graph([("9501.10", "9501.20"), ("9501.20", "9502.01")])
    assert mrf.autologistic("seen ~ 1", table, graph=graph, id="id").labels.tolist() == [0, 1, 0]
    graph = mrf.Graph([("9501.10", "9501.1"), ("9501.1", "9502.01")])
    with pytest.raises(ValueError, match="read as numbers"):
        mrf.autologistic("seen ~ 1", table.replace(9501.2, 9501.1), graph=graph, id="id")
