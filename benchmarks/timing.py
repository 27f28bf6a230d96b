"""Timing and reporting that all the benchmarks share."""

import os
import pickle
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

PEERS = Path(os.environ.get("MRFISHER_PEERS", Path(__file__).parents[1] / ".peers"))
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


def peer(name, *arguments):
    """Call a function of peers.py in the peers' environment."""
    if not PEERS.exists():
        raise SystemExit(f"The peers are not installed in {PEERS}: see docs/speed.md.")
    with tempfile.NamedTemporaryFile() as result:
        command = [PEERS / "bin" / "python", Path(__file__).with_name("peers.py"), result.name]
        subprocess.run(command, input=pickle.dumps((name, arguments), protocol=4), check=True)
        return pickle.load(result)


def machine_scale():
    """How much slower this machine is than the one on which peers' times were recorded."""
    return peer("mcising_site_nanoseconds", 32, "metropolis") / RECORDED_METROPOLIS_NS


def header(*columns):
    print("\n|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def versus(work, ours, peer_name, theirs, unit, target):
    row(
        work,
        f"{ours:.3g} {unit}",
        peer_name,
        f"{theirs:.3g} {unit}",
        f"{theirs / ours:.3g}×",
        f"{target}×",
    )


def versus_header():
    header("work", "mrfisher", "peer", "peer's time", "ratio", "target")
