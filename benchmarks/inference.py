"""General inference and chain CRFs, beside their peers: python benchmarks/inference.py"""

import resource
import tempfile
import time
from pathlib import Path

import gco
import maxflow
import numpy as np
import pyagrum
import pycrfsuite
from scipy import ndimage, sparse
from timing import header, machine_scale, row, seconds, versus, versus_header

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


def agrum_marginals(name):
    """Its time, less reading. Evidence has been folded into our field, so it is given again."""
    network = pyagrum.loadMRF(str(UAI / f"{name}.uai"))
    evidence = mrf.read_evidence(UAI / f"{name}.uai.evid", read(name))

    def work(_):
        inference = pyagrum.ShaferShenoyMRFInference(network)
        inference.setNumberOfThreads(1)
        inference.setEvidence(evidence)
        inference.makeInference()
        return [inference.posterior(node) for node in network.nodes()]

    return seconds(work, 3)


def exact_marginals():
    header("all marginals", "mrfisher", "pyAgrum", "ratio")
    ratios = []
    for name in sorted({path.name[:-4] for path in UAI.glob("*.uai")} - set(WIDE)):
        field = read(name)
        ours = seconds(lambda _, field=field: mrf.marginals(field, "exact", workers=1))
        try:
            theirs = agrum_marginals(name)
        except Exception as error:  # It has no class of its own for bad_alloc.
            row(name, f"{ours:.3g} s", f"{error} within 16 GB", "")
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


def thrml_nanoseconds(field):
    import jax
    from thrml import Block, SamplingSchedule, SpinNode, sample_states
    from thrml.models import IsingEBM, IsingSamplingProgram, hinton_init

    nodes, chains, sweeps = [SpinNode() for _ in field.variables], 64, 500
    biases, weights = (
        jax.numpy.array(np.diff(field.unary)[:, 0] / 2),
        jax.numpy.array(field.couplings / 2),
    )
    edges = [(nodes[a], nodes[b]) for a, b in field.pairs]
    model = IsingEBM(nodes, edges, biases, weights, jax.numpy.array(1.0))
    colors = np.indices((20, 20)).sum(axis=0).ravel() % 2
    blocks = [Block([nodes[i] for i in np.flatnonzero(colors == color)]) for color in (0, 1)]
    program, schedule = IsingSamplingProgram(model, blocks, []), SamplingSchedule(sweeps, 1, 1)
    run = jax.jit(
        jax.vmap(
            lambda key, state: sample_states(key, program, schedule, state, [], [Block(nodes)])
        )
    )
    keys, state = (
        jax.random.split(jax.random.key(0), chains),
        hinton_init(jax.random.key(1), model, blocks, (chains,)),
    )
    # JAX takes every core, so it is charged for the time on all of them.
    taken = seconds(lambda _: jax.block_until_ready(run(keys, state)), clock=time.process_time)
    return 1e9 * taken / (chains * sweeps * len(nodes))


def iterations():
    field = read("Grids_15")
    annealer = Annealer(field)
    state = annealer.start(4, np.random.SeedSequence(0), Strength(1, 0, 0))
    ours = (
        1e9
        * seconds(lambda _: annealer.sweep(*state, Strength(1, 1, 0), 500))
        / (500 * state[0].size)
    )
    versus("Gibbs update of a site, Grids_15", ours, "THRML", thrml_nanoseconds(field), "ns", 10)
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
    def pymaxflow(costs):
        graph = maxflow.Graph[float](costs[..., 0].size, 2 * costs[..., 0].size)
        nodes = graph.add_grid_nodes(costs.shape[:2])
        graph.add_grid_edges(nodes, coupling, np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]]), True)
        graph.add_grid_tedges(nodes, costs[..., 1], costs[..., 0])
        graph.maxflow()
        return graph.get_grid_segments(nodes).astype(int)

    def expansion(costs):
        pairwise = (coupling * (1 - np.eye(costs.shape[2]))).astype(np.int32)
        return gco.cut_grid_graph_simple(costs, pairwise, n_iter=-1).reshape(costs.shape[:2])

    for states, name, peer in (2, "PyMaxflow", pymaxflow), (5, "gco", expansion):
        costs = noisy_costs(states)
        terms = [mrf.Agreement(), *(mrf.Count(k, costs[..., k]) for k in range(states))]
        field = mrf.Model(mrf.Lattice(costs.shape[:2]), states, terms).at(
            [coupling] + [-1] * states
        )
        ours = seconds(lambda _, field=field: mrf.most_likely(field, workers=1))
        theirs = seconds(lambda _, costs=costs, peer=peer: peer(costs), 3)
        gap = mrf.most_likely(field).score / field.score(peer(costs)) - 1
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
    as_words = columns.astype(str).tolist()
    as_rows = [
        sparse.csr_array(
            (np.ones(own.size), own.ravel(), slots * np.arange(length + 1)), (length, words)
        )
        for own in columns
    ]
    trainer = pycrfsuite.Trainer(
        params={"c2": 0.5, "max_iterations": 50, "epsilon": 0, "delta": 0}, verbose=False
    )
    for own, truth in zip(as_words[:sequences], labels.astype(str).tolist(), strict=False):
        trainer.append(own, truth)
    crf, tagger = mrf.CRF(max_iter=50, workers=1), pycrfsuite.Tagger()
    ours = seconds(lambda _: crf.fit(as_rows[:sequences], labels[:sequences]), 3)
    with tempfile.NamedTemporaryFile() as file:
        theirs = seconds(lambda _: trainer.train(file.name), 3)
        tagger.open(file.name)
        their_score = np.mean(
            np.array(list(map(tagger.tag, as_words[sequences:])), int) == labels[sequences:]
        )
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
    resource.setrlimit(resource.RLIMIT_AS, (16 * 10**9,) * 2)
    versus_header()
    graph_cuts()
    chain_crf()
    if UAI.exists():
        iterations()
        exact_marginals()
        wide_models()
