"""The engines that do not sample: python benchmarks/exact.py"""

import numpy as np
from timing import header, machine_scale, peer, row, seconds, versus, versus_header

import mrfisher as mrf
from mrfisher.exact.elimination.engine import best_plan
from mrfisher.exact.elimination.factors import tables_at
from mrfisher.exact.elimination.passes import eliminate
from mrfisher.runtime.execution import running

GIRAF_SECONDS = 3.1
THETA = mrf.critical_theta(2)


def our_log_c(side):
    """From a new model, so the search for an order counts."""
    model = mrf.ising(mrf.Lattice((side, side)))
    with running(0, workers=1, executor=None, max_seconds=600) as run:
        tables = tables_at(model.features, [np.array([THETA])])
        return eliminate(best_plan(model, 0.1), tables, 0, run)[0]


def free(shape, states):
    return mrf.potts(mrf.Lattice(shape), states)


def figure_two():
    for states in 2, 3, 4:
        sizes = [16, 32, 64, 128, 256]
        mrf.bound_curve(free((8, 8), states), mrf.critical_theta(states), sizes, workers=1)


def time_bound(shape, states, theta, method, rtol, target):
    def work(_):
        return mrf.bound(free(shape, states), theta, method, rtol, workers=1)

    case = f"Free {shape[0]}×{shape[1]}, K = {states}, θ = {theta:.3g}, to {rtol:g}"
    row(f"{case}, by {work(0).method}", f"{seconds(work, 3):.3g} s", target)


def main():
    versus_header()
    theirs, their_log_c = peer("dwave_log_c", mrf.Lattice((18, 18)).edges, THETA)
    assert abs(our_log_c(18) - their_log_c) < 1e-8
    ours = seconds(lambda _: our_log_c(18), 3)
    versus("log C by elimination, Ising 18×18", ours, "dwave-samplers", theirs, "s", 10)
    ours, theirs = seconds(lambda _: our_log_c(20)), GIRAF_SECONDS * machine_scale()
    versus("the same, 20×20", ours, "GiRaF (recorded, scaled)", theirs, "s", 10)

    header("work", "one core", "target")
    torus = mrf.ising(mrf.Lattice((32, 32), periodic=True))
    time = seconds(lambda _: mrf.bound_curve(torus, np.arange(1, 16) / 10, workers=1))
    row("The paper's figure 1: 15 points on the 32×32 torus", f"{time:.3g} s", "0.1 s")
    time = seconds(lambda _: figure_two(), 1)
    row("The paper's figure 2: 15 points to 1%", f"{time:.3g} s", "60 s")
    time_bound((32, 32), 3, mrf.critical_theta(3), "auto", 1e-4, "0.5 s")
    time_bound((32, 32), 4, mrf.critical_theta(4), "auto", 1e-4, "2 s")
    time_bound((1024, 768), 3, 0.6, "auto", 1e-3, "2 s")
    time_bound((20, 20), 2, THETA, "elimination", 1e-8, "")
    time_bound((1024, 1024), 2, THETA, "exact", 1e-6, "")


if __name__ == "__main__":
    main()
