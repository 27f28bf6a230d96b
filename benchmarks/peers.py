"""The peers, timed in an environment of their own. `timing.peer` runs these functions there.

Each takes arrays and numbers, and returns its time and whatever is needed to compare answers.
"""

import pickle
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import seconds


class Mcising:
    """A square torus at the critical point, in equilibrium."""

    def __init__(self, side, algorithm):
        from mcising._core import IsingSimulation

        self.simulation = IsingSimulation(side, 1.0, 0.0, 0.0, 0.0, 1, algorithm)
        self.sweep(300)

    def sweep(self, count):
        self.simulation.sweep(count, temperature=2 / np.log1p(np.sqrt(2)))


def mcising_site_nanoseconds(side, algorithm):
    torus, sweeps = Mcising(side, algorithm), 20_000_000 // side**2
    return 1e9 * seconds(lambda _: torus.sweep(sweeps)) / (sweeps * side**2)


def mcising_draw_seconds(side, algorithm, theta, sweeps=96):
    from mcising._core import IsingSimulation

    simulation = IsingSimulation(side, 1.0, 0.0, 0.0, 0.0, 1, algorithm)
    return seconds(lambda _: simulation.sweep(sweeps, temperature=2 / theta), 1)


def pymaxflow_expansion(costs, pair):
    from maxflow import fastmin

    return seconds(lambda _: fastmin.aexpansion_grid(costs, pair), 3)


def wolff_seconds_to_one_percent(steps=400_000, batches=400):
    """It is charged only for its cluster flips: not for burn-in, nor for reading energies."""
    torus = Mcising(32, "wolff")
    step_seconds = seconds(lambda _: torus.sweep(20_000)) / 20_000
    energies = np.empty(steps)
    for step in range(steps):
        torus.sweep(1)
        energies[step] = torus.simulation.energy()
    variances = ((energies - energies.mean()) ** 2).reshape(batches, -1).mean(axis=1)
    relative_error = variances.std(ddof=1) / np.sqrt(batches) / variances.mean()
    return step_seconds * steps * (relative_error / 0.01) ** 2


def dwave_log_c(edges, theta):
    import dimod
    from dwave.samplers import TreeDecompositionSampler

    def work(_):
        spins = dimod.BQM.from_ising({}, dict.fromkeys(map(tuple, edges.tolist()), -theta / 2))
        result = TreeDecompositionSampler().sample(
            spins, elimination_order=list(range(edges.max() + 1)), beta=1, marginals=False
        )
        return result.info["log_partition_function"] + theta / 2 * len(edges)

    return seconds(work, 3), work(0)


def nipy_labels(image, mask, repeats):
    from nipy.algorithms.segmentation import BrainT1Segmentation

    def work(_):
        return BrainT1Segmentation(image.astype(float), mask=mask).label - 1

    return seconds(work, repeats) if repeats else None, work(0)


def ants_labels(image, mask):
    """N4 and then Atropos, as the ANTs manual has them."""
    import ants

    image, mask = ants.from_numpy(image.astype("f4")), ants.from_numpy(mask.astype("f4"))
    started = time.perf_counter()
    even = ants.n4_bias_field_correction(image, mask)
    found = ants.atropos(a=even, x=mask, i="kmeans[3]", m="[0.2,1x1x1]", c="[5,0]")
    return time.perf_counter() - started, found["segmentation"].numpy() - 1


def agrum_marginals(path, evidence):
    """The time without reading the file, or None if 16 GB are not enough."""
    import pyagrum

    resource.setrlimit(resource.RLIMIT_AS, (16 * 10**9,) * 2)
    network = pyagrum.loadMRF(path)

    def work(_):
        inference = pyagrum.ShaferShenoyMRFInference(network)
        inference.setNumberOfThreads(1)
        inference.setEvidence(evidence)
        inference.makeInference()
        return [inference.posterior(node) for node in network.nodes()]

    try:
        return seconds(work, 3)
    except Exception as error:  # It has no class of its own for running out of memory.
        if "bad_alloc" not in str(error):
            raise
        return None


def thrml_nanoseconds(unary, pairs, couplings, colors):
    import jax
    from thrml import Block, SamplingSchedule, SpinNode, sample_states
    from thrml.models import IsingEBM, IsingSamplingProgram, hinton_init

    nodes, chains, sweeps = [SpinNode() for _ in unary], 64, 500
    biases, weights = jax.numpy.array(np.diff(unary)[:, 0] / 2), jax.numpy.array(couplings / 2)
    edges = [(nodes[a], nodes[b]) for a, b in pairs]
    model = IsingEBM(nodes, edges, biases, weights, jax.numpy.array(1.0))
    blocks = [Block([nodes[i] for i in np.flatnonzero(colors == color)]) for color in (0, 1)]
    program, schedule = IsingSamplingProgram(model, blocks, []), SamplingSchedule(sweeps, 1, 1)
    run = jax.jit(
        jax.vmap(
            lambda key, state: sample_states(key, program, schedule, state, [], [Block(nodes)])
        )
    )
    keys = jax.random.split(jax.random.key(0), chains)
    state = hinton_init(jax.random.key(1), model, blocks, (chains,))
    # JAX takes every core, so it is charged for the time on all of them.
    taken = seconds(lambda _: jax.block_until_ready(run(keys, state)), clock=time.process_time)
    return 1e9 * taken / (chains * sweeps * len(nodes))


def pymaxflow_cut(costs, coupling):
    import maxflow

    def work(_):
        graph = maxflow.Graph[float](costs[..., 0].size, 2 * costs[..., 0].size)
        nodes = graph.add_grid_nodes(costs.shape[:2])
        graph.add_grid_edges(nodes, coupling, np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]]), True)
        graph.add_grid_tedges(nodes, costs[..., 1], costs[..., 0])
        graph.maxflow()
        return graph.get_grid_segments(nodes).astype(int)

    return seconds(work, 3), work(0)


def gco_cut(costs, coupling):
    import gco

    def work(_):
        pairwise = (coupling * (1 - np.eye(costs.shape[2]))).astype(np.int32)
        return gco.cut_grid_graph_simple(costs, pairwise, n_iter=-1).reshape(costs.shape[:2])

    return seconds(work, 3), work(0)


def crfsuite(words, labels, training):
    """The time to train on the first sequences, and the accuracy on the rest."""
    import pycrfsuite

    words, tags = words.astype(str).tolist(), labels.astype(str).tolist()
    settings = {"c2": 0.5, "max_iterations": 50, "epsilon": 0, "delta": 0}
    trainer, tagger = pycrfsuite.Trainer(params=settings, verbose=False), pycrfsuite.Tagger()
    for sequence in zip(words[:training], tags[:training], strict=True):
        trainer.append(*sequence)
    with tempfile.NamedTemporaryFile() as file:
        taken = seconds(lambda _: trainer.train(file.name), 3)
        tagger.open(file.name)
        predicted = np.array(list(map(tagger.tag, words[training:])), int)
    return taken, np.mean(predicted == labels[training:])


if __name__ == "__main__":
    name, arguments = pickle.load(sys.stdin.buffer)
    Path(sys.argv[1]).write_bytes(pickle.dumps(globals()[name](*arguments)))
