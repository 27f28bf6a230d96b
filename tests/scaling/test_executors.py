import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster
from oracles import torus

import mrfisher as mrf
from mrfisher.cli import main
from mrfisher.runtime.remote import Dispatch

MODEL = mrf.potts(torus(24), 3)
CALLS = {
    "bound": lambda **options: mrf.bound(MODEL, 1.0, rtol=0.006, seed=1, **options),
    "curve": lambda **options: mrf.bound_curve(MODEL, [0.4, 0.9], [12, 20], seed=1, **options),
    "study": lambda **options: mrf.efficiency(
        mrf.ising(torus(12)), [0.3, 0.5], ["mle", lambda z: z.mean()], 300, seed=1, **options
    ),
}


@pytest.fixture(scope="module")
def client():
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **local) as cluster,
        Client(cluster) as own,
    ):
        yield own


@pytest.mark.parametrize("name", CALLS)
def test_threads_and_a_cluster_give_identical_results(client, name):
    call = CALLS[name]
    with ThreadPoolExecutor(2) as pool:
        ways = (
            {"workers": 1},
            {"workers": 2},
            {"executor": pool},
            {"executor": client.get_executor()},
        )
        assert len({call(**options).to_json() for options in ways}) == 1


def test_the_command_takes_a_scheduler(client, capsys):
    line = [
        "curve",
        "--shape",
        "12x12",
        "--theta",
        "0.3",
        "0.5",
        "--method",
        "gibbs",
        "--seed",
        "0",
        "--json",
    ]
    assert main(line) == main([*line, "--scheduler", client.scheduler.address]) == 0
    assert len(set(capsys.readouterr().out.splitlines())) == 1


class Counted:
    """Each copy that is unpickled knows a new number."""

    def __reduce__(self):
        return os.urandom, (8,)


def test_what_tasks_share_is_unpacked_once_in_each_worker(client):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for executor in pool, client.get_executor(pure=False):
            dispatch = Dispatch(executor, Counted())
            for index in range(20):
                dispatch.submit(index, getattr, "hex")
            copies = [method() for _, method in dispatch.results()]
            assert len(copies) == 20 and len(set(copies)) <= 2


@pytest.mark.parametrize("name", ["bound", pytest.param("study", marks=pytest.mark.slow)])
def test_a_killed_worker_changes_nothing(client, name):
    client.wait_for_workers(2)
    victim, reports = min(client.run(os.getpid).values()), []

    def kill_once(stage, done):
        if done and stage.startswith(("Sampling", "Waiting for each batch")) and not reports:
            reports.append(threading.Timer(0.02, os.kill, (victim, signal.SIGKILL)))
            reports[0].start()

    with mrf.watch_progress(kill_once):
        result = CALLS[name](executor=client)
    reports[0].join()
    assert result.to_json() == CALLS[name](workers=1).to_json()
