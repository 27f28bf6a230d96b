import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mrfisher as mrf
from mrfisher.cli import main
from mrfisher.kernels.columns import columns_of
from mrfisher.kernels.multispin.folding import fold
from mrfisher.kernels.multispin.layout import Layout

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "gpu.py"


def simulated(*arguments):
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )


def test_the_kernels_match_exact_values_in_the_simulator():
    pytest.importorskip("numba_cuda")
    run = simulated(SCRIPT)
    assert run.returncode == 0 and run.stdout.count("gibbs on cuda") == 2, run.stdout + run.stderr


@pytest.fixture
def to_ptx(monkeypatch):
    pytest.importorskip("numba_cuda")
    from numba import cuda, typeof

    # Device functions ask the GPU for its generation, even when it is given.
    hopper = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: hopper)
    return lambda kernel, arguments: cuda.compile_ptx(
        kernel.py_func, tuple(map(typeof, arguments)), cc=(9, 0)
    )[0]


@pytest.mark.parametrize("states", [2, 5])
def test_the_gibbs_kernels_compile_to_ptx(states, to_ptx):
    from mrfisher.kernels.cuda.gibbs import CudaSampler, kernels

    model = mrf.potts(mrf.Lattice((3, 3)), states)
    sampler = CudaSampler(model.at(0.5), columns_of(model.features, 1), 100)
    block = sampler.start(np.random.SeedSequence(0), np.zeros(sampler.chains, int))
    labels, streams = map(np.asarray, block[:2])
    near, tallies = (type(own)(*map(np.ravel, own)) for own in (sampler._near, sampler._tallies))
    sums = np.zeros((1, 1, 1))
    arguments = (labels, streams, near, 0, 1), (labels, tallies, sums), (sums, sums, 0)
    for kernel, own in zip(kernels(states), arguments, strict=True):
        ptx = to_ptx(kernel, own)
        assert ".entry" in ptx and "st.global" in ptx
        assert ("shr.u64" in ptx) >= (own is arguments[0])  # The generator's shifts are unsigned.


@pytest.mark.parametrize("states", [2, 3])
def test_the_multispin_kernel_compiles_to_ptx(states, to_ptx):
    from mrfisher.kernels.cuda.multispin import CudaBitSampler, sweeps_for

    model = mrf.potts(mrf.Lattice((8, 8)), states)
    layout = Layout(model, columns_of(model.features, 1), fold(model.graph, 2))
    sampler = CudaBitSampler(layout, np.array([0.5]), eager=True)
    block = sampler.start(np.random.SeedSequence(0), np.zeros(sampler.chains, int))
    tables = layout.links, sampler._rules, layout.edges, layout.tallies
    arguments = *map(np.asarray, block[:2]), *tables, 1, 1, np.zeros((1, 1, 1))
    ptx = to_ptx(sweeps_for(*sampler._sizes, sampler._groups), arguments)
    assert "shr.u64" in ptx and "popc.b64" in ptx
    # Numba mixes signed and unsigned integers as floats, which would round a word's bits away.
    assert "cvt.rzi" not in ptx


FOLDED = """
import pickle
import numpy as np
import mrfisher as mrf
from mrfisher.kernels.columns import columns_of
from mrfisher.kernels.cuda.multispin import CudaBitSampler
from mrfisher.kernels.multispin.folding import fold
from mrfisher.kernels.multispin.layout import Layout

model = mrf.Model(mrf.Lattice((15, 6)), 3, [mrf.Agreement(), mrf.Count(1)])
layout = Layout(model, columns_of(model.features, 1), fold(model.graph, 8))
sampler = CudaBitSampler(layout, np.array([0.5, -0.3]), eager=True)
sampler._counters = 2
block = sampler.start(np.random.SeedSequence(0), np.full(sampler.chains, -1))
sampler.advance(block, 1)
other, copy = pickle.loads(pickle.dumps((sampler, block)))
sums = sampler.advance(block, 1)
labels = sampler.labels(block, sampler.chains).reshape(-1, 15, 6)
assert np.array_equal(sums[0].T, model.statistics(labels))
assert np.array_equal(sums, other.advance(copy, 1))
"""


def test_folded_chains_report_their_own_statistics_and_resume_from_a_copy():
    pytest.importorskip("numba_cuda")
    run = simulated("-c", FOLDED)
    assert run.returncode == 0, run.stderr


def test_without_a_gpu_the_request_gets_one_line():
    command = [
        sys.executable,
        "-m",
        "mrfisher",
        "bound",
        "--shape",
        "8x8",
        "--theta",
        "1",
        "--device",
        "cuda",
    ]
    run = subprocess.run(
        command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, capture_output=True, text=True
    )
    assert (run.returncode, run.stderr.count("\n")) == (2, 1) and "cuda" in run.stderr
    assert main([*command[3:-1], "tpu"]) == 2
