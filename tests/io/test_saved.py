import json
from pathlib import Path

import numpy as np
import pytest

import mrfisher as mrf

STORED = sorted(Path(__file__).with_name("format1").glob("*.json"))


def reloaded(result, folder):
    result.save(folder / "result.json")
    loaded = mrf.load(folder / "result.json")
    assert str(loaded) == str(result) and loaded.to_json() == result.to_json()
    return loaded


@pytest.mark.parametrize("is_on_a_graph", [False, True])
def test_a_segmentation_comes_back_whole(tmp_path, is_on_a_graph):
    image = np.random.default_rng(0).normal(np.arange(12) > 5, 0.3, (10, 12))
    image[0, 0] = np.nan
    if is_on_a_graph:
        graph = mrf.Graph.from_numbers(mrf.Lattice((10, 12)).edges, list(np.ndindex(10, 12)))
        result = mrf.segment(image.ravel(), 2, graph=graph, seed=0)
    else:
        result = mrf.segment(image, 2, spacing=(1, 2), neighbors=8, seed=0)
    loaded = reloaded(result, tmp_path)
    for name in "labels", "probabilities", "values":
        np.testing.assert_array_equal(getattr(loaded, name), getattr(result, name))
    draws = [mrf.sample(own.hidden, own.fit.theta, seed=1) for own in (loaded, result)]
    np.testing.assert_array_equal(*draws)
    loaded.plot(tmp_path / "labels.png")


@pytest.mark.parametrize("learn", [mrf.chow_liu, mrf.decomposable, mrf.sparse_network])
def test_a_structure_comes_back_with_its_field(tmp_path, learn):
    walk = np.cumsum(np.random.default_rng(0).random((3, 200)) < 0.2, axis=0) % 2
    walk[2] &= walk[1]  # A zero in a table.
    result = learn({"a": np.array(["no", "yes"])[walk[0]], 7: walk[1], (1, 2): walk[2]})
    loaded = reloaded(result, tmp_path)
    assert loaded.edges == result.edges
    given = (mrf.marginals(own.field.given({"a": "yes"}))[1, 2] for own in (loaded, result))
    assert np.array_equal(*given)


def test_a_field_whose_indices_point_outside_is_refused(tmp_path):
    record = mrf.chow_liu(np.arange(60).reshape(20, 3) // 2 % 3).to_dict()
    record["field"]["factors"]["tables"] = record["field"]["couplings"]
    (tmp_path / "r.json").write_text(json.dumps(record))
    with pytest.raises(ValueError, match="damaged"):
        mrf.load(tmp_path / "r.json")


def test_the_fit_of_a_network_still_plots_as_a_graph(tmp_path):
    answers = np.random.default_rng(0).integers(0, 2, (60, 3))
    loaded = reloaded(mrf.fit(mrf.network("abc"), answers), tmp_path)
    assert "couplings" in loaded.plot(tmp_path / "n.png").get_title()


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_what_version_0_1_saved_still_loads(path):
    old, new = json.loads(path.read_text()), json.loads(mrf.load(path).to_json())
    if "fit" in old:
        new["fit"] = {name: new["fit"][name] for name in old["fit"]}
    assert {name: new[name] for name in old} == old
