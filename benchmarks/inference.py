"""General inference and chain CRFs, beside their peers: python benchmarks/inference.py"""

import time
from pathlib import Path

import numpy as np
from scipy import ndimage, sparse
from timing import header, machine_scale, peer, row, seconds, versus, versus_header

import mrfisher as mrf
from mrfisher.inference.population import Annealer, Strength
from mrfisher.inference.propagation import FactorGraph
from mrfisher.inference.reduction import Reduced

UAI = Path(__file__).parents[2] / "shared" / "data" / "uai"
WIDE = "linkage_16", "2bitcomp_5.cnf"


def read(name):
    return mrf.read_uai(UAI / f"{name}.uai", UAI / f"{name}.uai.evid")


def published(name):
    return np.log(10) * float((UAI / f"{name}.uai.PR").read_text().split()[1])


def exact_marginals():
    header("all marginals", "mrfisher", "pyAgrum", "ratio")
    ratios = []
    for name in sorted({path.name[:-4] for path in UAI.glob("*.uai")} - set(WIDE)):
        field = read(name)
        ours = seconds(lambda _, field=field: mrf.marginals(field, "exact", workers=1))
        evidence = mrf.read_evidence(UAI / f"{name}.uai.evid", field)
        theirs = peer("agrum_marginals", str(UAI / f"{name}.uai"), evidence)
        if theirs is None:
            row(name, f"{ours:.3g} s", "out of memory at 16 GB", "")
            continue
        ratios.append(theirs / ours)
        row(name, f"{ours:.3g} s", f"{theirs:.3g} s", f"{ratios[-1]:.3g}×")
    row("Geometric mean; the target is 3×", "", "", f"{np.exp(np.mean(np.log(ratios))):.3g}×")


def wide_models():
    header("log Z, on two cores", "method", "kind", "value", "less the published value", "time")
    for name, method in (WIDE[0], "auto"), (WIDE[0], "monte-carlo"), (WIDE[1], "auto"):
        started, result = time.perf_counter(), mrf.log_partition(read(name), method, seed=0)
        value = f"{result.value:.4f}" + f" ± {result.error:.4f}" * (result.kind == "estimate")
        gap = f"{result.value - published(name):+.4f}"
        row(name, result.method, result.kind, value, gap, f"{time.perf_counter() - started:.2g} s")


def iterations():
    field = read("Grids_15")
    annealer = Annealer(field)
    state = annealer.start(4, np.random.SeedSequence(0), Strength(1, 0, 0))
    ours = (
        1e9
        * seconds(lambda _: annealer.sweep(*state, Strength(1, 1, 0), 500))
        / (500 * state[0].size)
    )
    colors = np.indices((20, 20)).sum(axis=0).ravel() % 2
    theirs = peer("thrml_nanoseconds", field.unary, field.pairs, field.couplings, colors)
    versus("Gibbs update of a site, Grids_15", ours, "THRML", theirs, "ns", 10)
    graph = FactorGraph(Reduced(field))
    ours = 1e3 * seconds(lambda _: graph.propagate(1000, 0.5, False))
    versus(
        "Belief propagation iteration, Grids_15",
        ours,
        "PGMax (recorded, scaled)",
        29 * machine_scale(),
        "µs",
        2,
    )


def noisy_costs(states, side=512):
    """Whole numbers, which gco needs, for smooth blobs under noise."""
    rng = np.random.default_rng(0)
    blobs = ndimage.gaussian_filter(rng.normal(size=(side, side)), 8)
    truth = np.digitize(blobs, np.quantile(blobs, np.arange(1, states) / states))
    image = truth + 0.7 * rng.normal(size=truth.shape)
    return np.round(100 * (image[..., None] - np.arange(states)) ** 2).astype(np.int32)


def graph_cuts(coupling=100):
    for states, name in (2, "PyMaxflow"), (5, "gco"):
        costs = noisy_costs(states)
        terms = [mrf.Agreement(), *(mrf.Count(k, costs[..., k]) for k in range(states))]
        field = mrf.Model(mrf.Lattice(costs.shape[:2]), states, terms).at(
            [coupling] + [-1] * states
        )
        ours = seconds(lambda _, field=field: mrf.most_likely(field, workers=1))
        theirs, their_labels = peer(f"{name.lower()}_cut", costs, coupling)
        gap = mrf.most_likely(field).score / field.score(their_labels) - 1
        versus(
            f"Graph cut, 512×512, {states} labels; our score is {gap:+.4%} on theirs",
            ours,
            name,
            theirs,
            "s",
            2,
        )


def chain_crf(sequences=1000, length=50, states=10, words=2000, slots=8):
    """Each token has one word in each of some slots, which depends on its label."""
    rng = np.random.default_rng(0)
    steps, labels = (
        rng.dirichlet(np.full(states, 0.3), states).cumsum(1),
        np.zeros((2 * sequences, length), int),
    )
    for token in range(1, length):
        labels[:, token] = (steps[labels[:, token - 1]] < rng.random((len(labels), 1))).sum(axis=1)
    hints = np.where(
        rng.random((*labels.shape, slots)) < 0.12,
        labels[..., None],
        rng.integers(states, size=(*labels.shape, slots)),
    )
    columns = (
        np.arange(slots) * (words // slots)
        + hints
        + states * rng.integers(words // slots // states, size=hints.shape)
    )
    as_rows = [
        sparse.csr_array(
            (np.ones(own.size), own.ravel(), slots * np.arange(length + 1)), (length, words)
        )
        for own in columns
    ]
    crf = mrf.CRF(max_iter=50, workers=1)
    ours = seconds(lambda _: crf.fit(as_rows[:sequences], labels[:sequences]), 3)
    theirs, their_score = peer("crfsuite", columns, labels, sequences)
    scores = f"{crf.score(as_rows[sequences:], labels[sequences:]):.4f} against {their_score:.4f}"
    versus(
        f"Chain CRF, {crf.n_iter_} iterations, 50,000 tokens; accuracy {scores}",
        ours,
        "python-crfsuite",
        theirs,
        "s",
        2,
    )


if __name__ == "__main__":
    versus_header()
    graph_cuts()
    chain_crf()
    if UAI.exists():
        iterations()
        exact_marginals()
        wide_models()
