"""Timing and reporting that all the benchmarks share."""

import statistics
import time

import numpy as np
from mcising._core import IsingSimulation

RECORDED_METROPOLIS_NS = 4.5
"""mcising's Metropolis update on the machine where the peers that we cannot run were timed."""


def seconds(work, repeats=5, clock=time.perf_counter):
    """The median wall time of `work(repeat)`, after one call that compiles and warms up."""
    work(repeats)
    times = []
    for repeat in range(repeats):
        started = clock()
        work(repeat)
        times.append(clock() - started)
    return statistics.median(times)


class Mcising:
    """The peer on a torus at the critical point, in equilibrium."""

    TEMPERATURE = 2 / np.log1p(np.sqrt(2))

    def __init__(self, side, algorithm):
        self.sites = side * side
        self.simulation = IsingSimulation(side, 1.0, 0.0, 0.0, 0.0, 1, algorithm)
        self.sweep(300)

    def sweep(self, count):
        self.simulation.sweep(count, temperature=self.TEMPERATURE)

    def site_nanoseconds(self):
        sweeps = 20_000_000 // self.sites
        return 1e9 * seconds(lambda _: self.sweep(sweeps)) / (sweeps * self.sites)


def machine_scale():
    """How much slower this machine is than the one on which peers' times were recorded."""
    return Mcising(32, "metropolis").site_nanoseconds() / RECORDED_METROPOLIS_NS


def header(*columns):
    print("\n|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def versus(work, ours, peer_name, peer, unit, target):
    row(
        work,
        f"{ours:.3g} {unit}",
        peer_name,
        f"{peer:.3g} {unit}",
        f"{peer / ours:.3g}×",
        f"{target}×",
    )


def versus_header():
    header("work", "mrfisher", "peer", "peer's time", "ratio", "target")
