import numpy as np
import pytest
from oracles import all_labellings, enumerated
from scipy.special import logsumexp
from zoo import ZOO

import mrfisher as mrf
from mrfisher import Agreement, Count, Lattice, Model, Table

GRID = Lattice((2, 3))


def test_statistics_by_hand():
    terms = [
        Agreement(),
        Agreement([(0, 1)]),
        Agreement([(1, 1)]),
        Count(1),
        Count(1, weights=[[1, 2, 3], [4, 5, 6]], name="altitude"),
        Table([[(0, 0), (1, 2)]], [[0, 7, 0], [0, 0, 0], [0, 0, 0]]),
    ]
    model = Model(GRID, 3, terms)
    labels = np.array([[0, 0, 1], [2, 0, 1]])
    assert model.statistics(labels).tolist() == [3, 1, 1, 2, 9, 7]
    assert model.statistics([labels] * 4).shape == (4, 6)
    assert model.names[:5] == (
        "agreement",
        "agreement(0,1)",
        "agreement(1,1)",
        "count(1)",
        "altitude",
    )


def test_cells_outside_the_mask_are_ignored():
    lattice = Lattice(mask=[[1, 0], [1, 1]])
    terms = [Agreement(), Count(1, [[1, np.nan], [2, 4]]), Table([(0, 1), (2, 3)], np.eye(2))]
    assert Model(lattice, 2, terms).statistics([[0, np.nan], [1, 1]]).tolist() == [1, 6, 1]


def test_repeated_names_are_made_distinct():
    assert Model(GRID, 2, [Count(1), Count(1)]).names == ("count(1)", "count(1) #2")


@pytest.mark.parametrize("name", ZOO)
def test_a_field_has_its_models_density(name):
    model, theta = ZOO[name]
    field, labels = model.at(theta), all_labellings(model)
    energy = field.unary[np.arange(model.graph.size), labels].sum(axis=1)
    energy += (labels[:, field.pairs[:, 0]] == labels[:, field.pairs[:, 1]]) @ field.couplings
    energy += [field.factors.total(own) for own in labels]
    assert logsumexp(energy) == pytest.approx(enumerated(model, theta).log_c, abs=1e-10)


def test_evidence_rules_out_the_other_labels():
    field = mrf.potts(GRID, 3).at(0.5).given({(1, 2): 1})
    assert np.isneginf(field.unary).nonzero()[0].tolist() == [5, 5]
    assert field.unary[5, 1] == 0
    with pytest.raises(ValueError, match="impossible"):
        field.given({(1, 2): 0})


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: mrf.potts(GRID, 1), "at least 2"),
        (lambda: Model(GRID, 2, []), "list of terms"),
        (lambda: Model(GRID, 2, [Count(2)]), r"state in 0\.\.1"),
        (lambda: Model(GRID, 2, [Count(1, np.ones((3, 2)))]), "needs 6 weights"),
        (lambda: Model(GRID, 2, [Count(1, np.full((2, 3), np.nan))]), "missing"),
        (lambda: Model(GRID, 2, [Agreement(weights=[1])]), "needs 7 weights"),
        (lambda: Model(mrf.Graph([(0, 1)]), 2, [Agreement([(0, 1)])]), "needs a Lattice"),
        (lambda: Model(GRID, 2, [Table([(0, 0)], np.eye(2))]), "twice"),
        (lambda: Model(GRID, 2, [Table([(0, 6)], np.eye(2))]), "outside"),
        (lambda: Model(GRID, 2, [Table([(0, 1)], np.eye(3))]), r"shape \(2, 2\)"),
        (lambda: mrf.ising(GRID).at([1, 2]), "needs 1 value"),
        (lambda: mrf.ising(GRID).at(np.nan), "finite"),
        (lambda: mrf.ising(GRID).statistics(np.full((2, 3), 2)), r"0\.\.1"),
        (lambda: mrf.ising(GRID).statistics(np.zeros((3, 2))), "shape"),
    ],
)
def test_bad_models_are_refused_with_the_cause(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_changes_are_those_of_shifting_a_set_of_sites():
    rng = np.random.default_rng(0)
    triples = mrf.Table([(0, 1, 2), (3, 1, 0), (2, 3, 4)], rng.normal(size=(3, 3, 3)), [1, 2, -1])
    model, set_of = mrf.Model(mrf.Graph([], 5), 3, [triples]), np.array([0, 0, 1, 2, 1])
    labels, (part,) = rng.integers(3, size=(4, 5)), model.features
    changes = part.changes(labels, [1, 2], set_of[part.scopes], 3)
    for shift, moved in np.ndindex(2, 3):
        shifted = (labels + (shift + 1) * (set_of == moved)) % 3
        gaps = model.statistics(shifted) - model.statistics(labels)
        assert changes[0, shift, :, moved] == pytest.approx(gaps[:, 0])
