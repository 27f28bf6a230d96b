"""The samplers beside mcising, in one run: python benchmarks/sampling.py"""

import numpy as np
from timing import header, machine_scale, peer, row, seconds, versus, versus_header

import mrfisher as mrf
from mrfisher.kernels.columns import columns_of
from mrfisher.mcmc.chains import Chains
from mrfisher.mcmc.choice import Chooser
from mrfisher.mcmc.demand import Demand
from mrfisher.mcmc.job import Job
from mrfisher.runtime.execution import running

R_POTTS_SECONDS = {3: 10.4, 4: 26.5}


def critical_torus(side, states):
    return mrf.potts(mrf.Lattice((side, side), periodic=True), states), mrf.critical_theta(states)


def site_nanoseconds(side, states, method):
    """One site's update in the chains that `bound` would run, with statistics and sums."""
    model, theta = critical_torus(side, states)
    demand = Demand(128, 2e4)
    with running(seed=0, workers=1, executor=None, max_seconds=600) as run:
        job = Job(model, np.array([theta]), method, columns_of(model.features, 1), run)
        sampler = Chooser(job, demand).first(job.theta)
        blocks = demand.blocks(sampler.chains)
        chains = Chains([sampler], blocks, job)
        sweeps = int(2e8 / (blocks * sampler.sweep_cost)) + 1
        time = seconds(lambda _: chains.advance(sweeps, lambda _: None))
    return 1e9 * time / (sweeps * chains.count * side * side)


def bound_seconds(side, states, workers, rtol=0.01, repeats=9):
    def work(seed):
        model, theta = critical_torus(side, states)
        mrf.bound(model, theta, "monte-carlo", rtol, seed=seed, workers=workers)

    return seconds(work, repeats)


def main():
    versus_header()
    for side in 32, 256:
        metropolis = peer("mcising_site_nanoseconds", side, "metropolis")
        for states, target in (2, 40), (3, 10), (4, 10):
            ours = site_nanoseconds(side, states, "gibbs")
            work = f"Gibbs update of a site, K = {states}, {side}×{side}"
            versus(work, ours, "mcising Metropolis", metropolis, "ns", target)
        clusters = peer("mcising_site_nanoseconds", side, "swendsen_wang")
        for states in 2, 4:
            ours = site_nanoseconds(side, states, "swendsen-wang")
            work = f"Swendsen-Wang for a site, K = {states}, {side}×{side}"
            versus(work, ours, "mcising Swendsen-Wang", clusters, "ns", 4)

    scale = machine_scale()
    peers = {2: ("mcising Wolff", peer("wolff_seconds_to_one_percent"))}
    peers |= {k: ("R potts (recorded, scaled)", scale * t) for k, t in R_POTTS_SECONDS.items()}
    for states, (name, theirs) in peers.items():
        ours = bound_seconds(32, states, workers=1, repeats=21 if states == 2 else 9)
        versus(f"Information to 1%, K = {states}, 32×32", ours, name, theirs, "s", 20)

    header("bound at critical θ", "one core", "two cores", "ratio")
    for side, states, rtol in (32, 2, 0.01), (32, 2, 0.002), (32, 4, 0.01), (64, 3, 0.01):
        one, two = (bound_seconds(side, states, workers, rtol, 5) for workers in (1, 2))
        work = f"K = {states}, {side}×{side}, to {100 * rtol:g}%"
        row(work, f"{one:.3g} s", f"{two:.3g} s", f"{one / two:.2f}×")


if __name__ == "__main__":
    main()
