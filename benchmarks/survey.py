"""Every verb on inputs that it was not tuned for: python benchmarks/survey.py [PATTERN]

Each row runs in its own process, with default settings, on fields of two sizes a factor of ten
apart. A call that has to compile is made again.
"""

import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import networkx
import numpy as np
from scipy import stats
from timing import header, row

import mrfisher as mrf

SITES, LIMIT_SECONDS = (10_000, 100_000), 100
RNG = np.random.default_rng(0)


def grid(n, axes=2, **options):
    side = round(n ** (1 / axes)) | 1
    return mrf.Lattice((side,) * (axes - 1) + (side + 2,), **options)


def disc(n):
    radius = int(np.sqrt(n / np.pi))
    return mrf.Lattice(mask=np.hypot(*np.ogrid[-radius:radius, -radius:radius]) < radius)


def hubs(n):
    return mrf.Graph(networkx.barabasi_albert_graph(n, 2, seed=0))


def with_field(graph, states):
    return mrf.Model(graph, states, [mrf.Agreement(), *map(mrf.Count, range(1, states))])


def with_covariates(graph):
    counts = [mrf.Count(1, RNG.normal(size=graph.shape)) for _ in range(8)]
    return mrf.Model(graph, 2, [mrf.Agreement(), mrf.Count(1), *counts])


def with_triples(graph):
    cells = graph.in_shape(graph.numbers)
    corners = np.stack([cells[:-1, :-1], cells[1:, :-1], cells[:-1, 1:]], -1).reshape(-1, 3)
    return mrf.Model(
        graph, 3, [mrf.Agreement(), mrf.Table(corners, np.eye(27)[5].reshape(3, 3, 3))]
    )


MODELS = {
    "odd torus, K = 3": (lambda n: mrf.potts(grid(n, periodic=True), 3), 0.7),
    "3 wide, K = 4": (lambda n: mrf.potts(mrf.Lattice((3, n // 3), True), 4), 0.9),
    "disc, K = 2": (lambda n: mrf.ising(disc(n)), 0.7),
    "8 neighbours, K = 5": (lambda n: mrf.potts(grid(n, neighbors=8), 5), 0.4),
    "3-D, K = 3": (lambda n: mrf.potts(grid(n, 3), 3), 0.4),
    "26 neighbours, K = 3": (lambda n: mrf.potts(grid(n, 3, neighbors=26), 3), 0.08),
    "K = 12": (lambda n: mrf.potts(grid(n), 12), 1.0),
    "K = 64": (lambda n: mrf.potts(grid(n), 64), 1.5),
    "hubs, K = 3": (lambda n: mrf.potts(hubs(n), 3), 0.15),
    "repelling, K = 3": (lambda n: mrf.potts(grid(n, periodic=True), 3), -1.5),
    "ordered, with a field": (lambda n: with_field(grid(n), 2), [1.0, 0.05]),
    "K = 8 with a field": (lambda n: with_field(grid(n), 8), [0.8, *np.linspace(-0.1, 0.1, 7)]),
    "8 covariates": (lambda n: with_covariates(grid(n)), [0.4, -0.2, *[0.2] * 8]),
    "triples": (lambda n: with_triples(grid(n)), [0.5, 0.3]),
}
GAUSSIAN = {
    "Gaussian, disc": (lambda n: mrf.car(disc(n)), [1, 0.2, 2]),
    "Gaussian, 3-D": (lambda n: mrf.car(grid(n, 3, neighbors=26)), [1, 0.03, 2]),
    "Gaussian, hubs": (lambda n: mrf.car(hubs(n)), [1, 0.01, 2]),
}
HIDDEN = {
    "hidden, K = 2": (
        lambda n: mrf.Hidden(mrf.ising(disc(n)), mrf.Normal(shared_sd=True)),
        [0.6, 0, 1, 0.5],
    ),
    "hidden, K = 5": (
        lambda n: mrf.Hidden(mrf.potts(grid(n), 5), mrf.Normal(shared_sd=True)),
        [0.9, *range(5), 0.3],
    ),
}


def fitting(method, make, theta, n):
    model = make(n)
    return partial(mrf.fit, model, mrf.sample(model, theta, seed=1)[0], method, seed=0)


def segmenting(classes, axes, channels, neighbors, n):
    shape = grid(n, axes).shape
    bands = np.indices(shape).sum(axis=0) * classes // sum(shape)
    image = bands[..., None] + RNG.normal(0, 0.3, (*shape, channels))
    return partial(mrf.segment, image, classes, channels=True, neighbors=neighbors, seed=0)


def noisy_field(graph, states, coupling):
    counts = [mrf.Count(k, RNG.normal(size=graph.shape)) for k in range(1, states)]
    return mrf.Model(graph, states, [mrf.Agreement(), *counts]).at([coupling, *[1] * len(counts)])


FIELDS = {
    "5 wide": lambda n: noisy_field(mrf.Lattice((5, n // 5)), 3, 0.6),
    "K = 2": lambda n: noisy_field(grid(n), 2, 0.6),
    "K = 16, 8 neighbours": lambda n: noisy_field(grid(n, neighbors=8), 16, 0.3),
    "hubs, repelling": lambda n: noisy_field(hubs(n), 3, -0.4),
}


def answers(n, variables=30):
    return np.cumsum(RNG.random((n, variables)) < 0.3, axis=1) % 2


def tagging(structure, shape, n):
    tags = RNG.integers(4, size=(max(n // np.prod(shape), 2), *shape))
    features = np.eye(8)[tags] + RNG.normal(size=(*tags.shape, 8))
    return lambda: mrf.CRF(structure).fit(list(features), list(tags)).score(features, tags)


def reading(reader, write, n):
    folder = tempfile.TemporaryDirectory()
    write(Path(folder.name) / "file", n)
    return lambda: reader(Path(folder.name) / "file")


def save_rows(path, rows, head=""):
    np.savetxt(path, rows, "%d", ",", header=head, comments="")


def cases():
    """For each name, a function from the number of sites to the call that is timed."""

    def call(verb, make, *arguments, **options):
        return lambda n: partial(verb, make(n), *arguments, **options)

    for name, (make, theta) in (MODELS | GAUSSIAN | HIDDEN).items():
        yield f"bound: {name}", call(mrf.bound, make, theta, seed=0)
        yield f"sample: {name}", call(mrf.sample, make, theta, seed=0)
        yield f"fit: {name}", partial(fitting, "mle", make, theta)
        if name not in GAUSSIAN:
            yield f"pseudolikelihood: {name}", partial(fitting, "pseudolikelihood", make, theta)
    for name in "disc, K = 2", "ordered, with a field":
        make, theta = MODELS[name]
        yield f"exchange: {name}", partial(fitting, "exchange", make, theta)
        small = lambda n, make=make: make(max(n // 10, 400))  # noqa: E731
        yield f"efficiency: {name}", call(mrf.efficiency, small, [theta], replicates=200, seed=0)
    make = MODELS["disc, K = 2"][0]
    yield "bound_curve: disc", call(mrf.bound_curve, make, np.linspace(0.1, 0.7, 7), seed=0)
    yield "bayesian_bound: disc", call(mrf.bayesian_bound, make, stats.norm(0.4, 0.05), seed=0)
    yield "plan: disc", call(mrf.plan, make, 0.5, std=0.001, seed=0)
    yield "bound_from_draws", call(mrf.bound_from_draws, lambda n: RNG.normal(size=(4, n, 20)))
    for name, options in {
        "2 classes": (2, 2, 1, 4),
        "20 classes, colour": (20, 2, 3, 8),
        "26 neighbours": (4, 3, 1, 26),
    }.items():
        yield f"segment: {name}", partial(segmenting, *options)
    for name, make in FIELDS.items():
        for verb in mrf.marginals, mrf.log_partition, mrf.most_likely:
            yield f"{verb.__name__}: {name}", call(verb, make, seed=0)
        yield f"belief propagation: {name}", call(mrf.marginals, make, "belief-propagation")
    for verb in mrf.entropy, mrf.draw, mrf.maximal_cliques:
        yield f"{verb.__name__}: 5 wide", call(verb, FIELDS["5 wide"])
    for verb in mrf.joint, mrf.correlations:
        yield f"{verb.__name__}: 5 wide", call(verb, FIELDS["5 wide"], [(0, 0), (4, 9)])
    for verb in mrf.chow_liu, mrf.decomposable, mrf.sparse_network:
        yield f"{verb.__name__}: 30 variables", call(verb, answers)
    yield "fit: network of 12", lambda n: partial(mrf.fit, mrf.network(12), answers(n, 12))
    yield "CRF: chains", partial(tagging, "chain", (25,))
    yield "CRF: grids", partial(tagging, "grid", (25, 40))
    for reader, write in {
        mrf.read_graph: lambda path, n: save_rows(path, grid(n).edges),
        mrf.read_mask: lambda path, n: save_rows(path, disc(n).mask),
        mrf.read_table: lambda path, n: save_rows(path, answers(n, 5), "a,b,c,d,e"),
        mrf.read_uai: lambda path, n: mrf.write_uai(FIELDS["K = 2"](n), path),
    }.items():
        yield reader.__name__, partial(reading, reader, write)


def time_one(name):
    prepare = dict(cases())[name]
    for sites in (SITES[0] // 5, *SITES):
        stages = ["Compiling"]
        while any(stage.startswith("Compiling") for stage in stages):
            work, started = prepare(sites), time.perf_counter()
            stages.clear()
            with mrf.watch_progress(lambda stage, _: stages.append(stage)):  # noqa: B023
                result = work()
        how = getattr(result, "engine", None) or getattr(result, "method", "")
        print(f"{time.perf_counter() - started:.2g} s|{how}", flush=True)


def survey(pattern):
    header("call", *(f"{sites:,} sites" for sites in SITES), "method at the larger size")
    for name in filter(re.compile(pattern).search, dict(cases())):
        command = [sys.executable, __file__, "--one", name]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                process.wait(LIMIT_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
            lines = [line.strip().split("|") for line in process.stdout][1:]
        lines += [["unfinished", ""]] * (len(SITES) - len(lines))
        row(name, *(taken for taken, _ in lines), lines[-1][1])


if __name__ == "__main__":
    time_one(sys.argv[2]) if "--one" in sys.argv else survey("".join(sys.argv[1:]))
