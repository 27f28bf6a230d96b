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

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "gpu.py"


def test_the_kernels_match_exact_values_in_the_simulator():
    pytest.importorskip("numba_cuda")
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    run = subprocess.run([sys.executable, SCRIPT], env=environment, capture_output=True, text=True)
    assert run.returncode == 0 and run.stdout.count("gibbs on cuda") == 2, run.stdout + run.stderr


@pytest.mark.parametrize("states", [2, 5])
def test_the_kernels_compile_to_ptx(states, monkeypatch):
    pytest.importorskip("numba_cuda")
    from numba import cuda, typeof

    from mrfisher.kernels.cuda import CudaSampler, kernels

    # Device functions ask the GPU for its generation, even when it is given.
    hopper = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: hopper)
    model = mrf.potts(mrf.Lattice((3, 3)), states)
    sampler = CudaSampler(model.at(0.5), columns_of(model.features, 1), 100)
    labels, streams, _ = sampler.start(np.random.SeedSequence(0), np.zeros(sampler.chains, int))
    near, tallies = (type(own)(*map(np.ravel, own)) for own in (sampler._near, sampler._tallies))
    sums = np.zeros((1, 1, 1))
    arguments = (labels, streams, near, 0, 1), (labels, tallies, sums), (sums, sums, 0)
    for kernel, own in zip(kernels(states), arguments, strict=True):
        ptx, _ = cuda.compile_ptx(kernel.py_func, tuple(map(typeof, own)), cc=(9, 0))
        assert ".entry" in ptx and "st.global" in ptx
        assert ("shr.u64" in ptx) >= (own is arguments[0])  # The generator's shifts are unsigned.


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
