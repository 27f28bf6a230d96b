import errno
import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from oracles import torus

import mrfisher as mrf
from mrfisher.cli import main

MODEL = mrf.Model(torus(16), 3, [mrf.Agreement(), mrf.Count(1)])


def stopping_at(count):
    reports = iter(range(count))

    def listener(stage, done):
        if next(reports, None) is None:
            raise KeyboardInterrupt

    return mrf.watch_progress(listener)


@pytest.mark.parametrize(
    "call",
    [
        lambda **options: mrf.bound(MODEL, [1.0, 0.01], rtol=0.02, **options),
        lambda **options: mrf.bound(mrf.ising(torus(16)), 3.5, "monte-carlo", 0.003, **options),
        lambda **options: mrf.bound_curve(
            mrf.potts(torus(8), 3), np.linspace(0, 1, 6), method="gibbs", **options
        ),
    ],
)
def test_an_interrupted_run_resumes_to_the_same_result(call, tmp_path, monkeypatch):
    monkeypatch.setattr("mrfisher.mcmc.chains._LEG_NANOSECONDS", 1e7)
    call(seed=0)  # Compiling reports progress too.
    stages = []
    with mrf.watch_progress(lambda *report: stages.append(report)):
        expected = call(seed=0, workers=1).to_json()
    for attempt in range(20):
        try:
            with stopping_at(len(stages) // 2):
                result = call(seed=None if attempt else 0, checkpoint=tmp_path / "c.npz", workers=1)
            break
        except KeyboardInterrupt:
            continue
    assert 0 < attempt < 19 and result.to_json() == expected
    with stopping_at(0):
        assert call(checkpoint=tmp_path / "c.npz").to_json() == expected


@pytest.mark.slow
def test_a_study_that_is_killed_at_random_moments(tmp_path, capsys):
    (tmp_path / "slow.py").write_text(
        "import time\ndef slow(z):\n    time.sleep(0.004)\n    return z.mean()\n"
    )
    flags = "efficiency --shape 8x8 --theta 0.2 0.4 --replicates 512 --seed 3 --json --estimators"
    line = [*flags.split(), "mle", f"{tmp_path}/slow.py:slow"]
    assert main(line) == 0
    path, sizes = tmp_path / "c.npz", []
    command = [sys.executable, "-m", "mrfisher", *line, "--checkpoint", str(path)]
    for pause in np.random.default_rng(0).uniform(0, 0.9, 2):
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and not (
                path.exists() and path.stat().st_size > max(sizes, default=4000)
            ):
                time.sleep(0.02)
            time.sleep(pause)
            process.kill()
        sizes.append(path.stat().st_size)
    assert subprocess.check_output(command, text=True) == capsys.readouterr().out
    assert sizes[0] < path.stat().st_size


def curve(path, thetas=(0.1, 0.2, 0.3), model=None, **options):
    return mrf.bound_curve(model or mrf.ising(torus(8)), thetas, checkpoint=path, **options)


@pytest.mark.parametrize(
    "change, name",
    [
        ({"thetas": [0.1]}, "thetas"),
        ({"rtol": 0.5}, "rtol"),
        ({"seed": 2}, "seed"),
        ({"model": mrf.ising(torus(9))}, "model"),
    ],
)
def test_other_settings_are_refused(tmp_path, change, name):
    curve(path := tmp_path / "c.npz", seed=1)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=rf"other settings \({name}\)"):
        curve(path, **change)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b[:-40],
        lambda b: b"",
        lambda b: b[:2500] + bytes([b[2500] ^ 1]) + b[2501:],
        lambda b: b"my notes",
    ],
)
def test_a_damaged_checkpoint_is_named_and_left(tmp_path, damage):
    curve(path := tmp_path / "c.npz")
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(ValueError, match="damaged, or is no checkpoint"):
        curve(path)
    assert path.read_bytes() == damaged


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    path, sync = tmp_path / "c.npz", os.fsync

    def full(descriptor):
        if path.exists():
            os.ftruncate(descriptor, 2)
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space left.*c\.npz"):
        patch.setattr(os, "fsync", full)
        curve(path, seed=0)
    assert (
        list(tmp_path.iterdir()) == [path]
        and curve(path).to_json() == curve(None, seed=0).to_json()
    )


FIELD = mrf.markov_network({"a": 2, "b": 3}, {("a", "b"): [[1, 2, 0], [3, 1, 1]]})
SMALL, CAR = mrf.ising(mrf.Lattice((12, 12))), mrf.car(mrf.Lattice((9, 9)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: mrf.bound(MODEL, [0.3, 0], rtol=0.1),
        lambda: curve(None),
        lambda: mrf.fit(SMALL, mrf.sample(SMALL, 0.4, 3, seed=0), "exchange", seed=0),
        lambda: mrf.fit(CAR, mrf.sample(CAR, [0, 0.2, 1], seed=0)),
        lambda: mrf.efficiency(SMALL, 0.3, {"none": lambda z: np.nan}, 10),
        lambda: mrf.plan(SMALL, 0.3, std=0.01),
        lambda: mrf.marginals(FIELD, "mean-field"),
        lambda: mrf.most_likely(SMALL.at(1)),
        lambda: mrf.log_partition(FIELD),
    ],
)
def test_saved_results_load_again(tmp_path, make):
    result = make()
    result.save(tmp_path / "r.json")
    loaded = mrf.load(tmp_path / "r.json")
    assert (type(loaded), str(loaded), loaded.to_json()) == (
        type(result),
        str(result),
        result.to_json(),
    )


@pytest.mark.parametrize(
    "text, message",
    [("{", "damaged"), ("[1]", "damaged"), (json.dumps({"format": 99}), "later mrfisher")],
)
def test_what_cannot_be_loaded_is_named(tmp_path, text, message):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        mrf.load(tmp_path / "r.json")


@pytest.mark.parametrize(
    "edit", ["SCALE = 2", "SETTINGS['shift'] = 1", "def helper(z): return 0.5"]
)
def test_a_change_to_what_an_estimator_reads_is_refused(edit, tmp_path):
    names = {}
    exec(
        "SCALE, SETTINGS = 1, {'shift': 0}\n"
        "def helper(z): return z.mean() + SETTINGS['shift']\n"
        "def estimator(z): return SCALE * helper(z)",
        names,
    )
    arguments = mrf.ising(torus(4)), 0.3, names["estimator"], 10
    first, again = (mrf.efficiency(*arguments, checkpoint=tmp_path / "c.npz") for _ in range(2))
    assert first.to_json() == again.to_json()
    exec(edit, names)
    with pytest.raises(ValueError, match="estimators"):
        mrf.efficiency(*arguments, checkpoint=tmp_path / "c.npz")
