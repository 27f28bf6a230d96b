import dataclasses
import functools
import os
import subprocess
import sys
import threading
import types
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.interpolate import CubicSpline

import mrfisher as mrf
from mrfisher.runtime.digests import digest


class Scaled:
    __slots__ = ("factor",)

    def __init__(self, factor):
        self.factor = factor

    def __call__(self, data):
        return self.factor * data


@dataclasses.dataclass
class Wrapper:
    func: object


def with_members(**members):
    return type("Own", (Scaled,), {"__module__": __name__, **members})(1)


HOLDERS = {
    "slots": Scaled,
    "method": lambda k: Scaled(k).__call__,
    "class constant": lambda k: with_members(factor2=k),
    "helper method": lambda k: with_members(helper=lambda self: k),
    "static method": lambda k: with_members(helper=staticmethod(lambda: k)),
    "property": lambda k: with_members(helper=property(lambda self: k)),
    "dataclass": Wrapper,
    "namespace": lambda k: types.SimpleNamespace(k=k, lock=threading.Lock()),
    "cached": lambda k: functools.cache(lambda: k),
    "compiled": lambda k: numba.njit(lambda: k),
    "partial": lambda k: functools.partial(np.add, k),
    "set": lambda k: {"a", "b", "c", str(k)},
    "range": range,
    "digits": lambda k: (1, 12) if k == 1 else (11, 2),
    "sparse": lambda k: k * sparse.eye_array(2).tocsr(),
    "spline": lambda k: CubicSpline([0, 1, 2], [0, 1, k]),
    "table": lambda k: pd.DataFrame({"dist": [k], "name": ["a"]}),
    "column names": lambda k: pd.DataFrame({k: [0.0]}),
    "prior": lambda k: stats.norm(0, k),
    "histogram prior": lambda k: stats.rv_histogram(([1, k], [0, 1, 2]))(),
    "model": lambda k: mrf.potts(mrf.Lattice((3, 3)), 1 + k),
    "lattice": lambda k: mrf.Lattice((3, 3 + k)),
}


def reading(held):
    return lambda: held


def all_digests():
    return [digest(reading(hold(1))) for hold in HOLDERS.values()]


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_a_function_counts_with_whatever_it_reads(hold):
    first, again, other = (digest(reading(hold(k))) for k in (1, 1, 5))
    assert first == again != other


def test_use_leaves_a_digest_as_it_was():
    held = stats.gamma(2), np.random.default_rng(), mrf.Lattice((4, 4))
    before = digest(held)
    held[0].rvs(), held[0].ppf(0.1), held[1].random(), mrf.bound(mrf.ising(held[2]), 0.3)
    assert digest(held) == before


def test_digests_are_the_same_in_another_process():
    command = [sys.executable, "-c", "import test_digests as t; print(*t.all_digests())"]
    first, second = (
        subprocess.check_output(
            command, cwd=Path(__file__).parent, env=os.environ | {"PYTHONHASHSEED": seed}
        ).split()
        for seed in "12"
    )
    assert first == second and len(first) == len(HOLDERS)
