import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mrfisher as mrf


def test_the_main_job(run):
    status, out, err = run("bound --shape 32x32 --states 3 --theta critical --json --out b.json")
    record = json.loads(out)
    assert (status, err) == (0, "")
    assert record["fisher"][0][0] == pytest.approx(
        2761.15, abs=4 * record["fisher_error"][0][0] + 0.01
    )
    assert json.loads(Path("b.json").read_text()) == record


@pytest.mark.parametrize("theta", ["-0.5 0.2 -0.1", "-0.5,0.2,-0.1"])
def test_flags_build_the_same_model_as_python(run, theta):
    line = "bound --shape 6X5 --periodic --anisotropic --field --method gibbs --seed 3 --theta"
    terms = [mrf.Agreement([(0, 1)]), mrf.Agreement([(1, 0)]), mrf.Count(1)]
    model = mrf.Model(mrf.Lattice((6, 5), periodic=True), 2, terms)
    assert run(f"{line} {theta}").out == f"{mrf.bound(model, [-0.5, 0.2, -0.1], 'gibbs', seed=3)}\n"


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--shape 8x8 --theta 0.1 0.2", "needs 1 value"),
        ("--shape 8x8 --theta nan", "finite"),
        ("--shape 8x8 --theta warm", "not 'warm'"),
        ("--shape 8x8 --theta 1 --states 1", "at least 2"),
        ("--shape 8x8 --theta 1 --states two", "--states"),
        ("--shape 8by8 --theta 1", "32x32"),
        ("--theta 1", "--shape"),
        ("--shape 8x8", "--theta"),
        ("--shape 99999x99999x99999 --theta 1", "memory"),
        ("--mask empty.npy --theta 1", "mask is empty"),
        ("--mask absent.png --theta 1", "absent.png: No such file"),
        ("--graph loop.csv --theta 1", "self-loops"),
        ("--graph loop.csv --shape 8x8 --theta 1", "cannot go with --graph"),
        ("--shape 1x1 --theta 1", "cannot be identified"),
        ("--mask empty.npy --theta 1 --out empty.npy", "is an input"),
        ("--shape 8x8 --theta 1 --out absent/b.json", "no folder"),
    ],
)
def test_a_mistake_gives_one_line(run, flags, message):
    np.save("empty.npy", np.zeros((4, 4)))
    Path("loop.csv").write_text("0,1\n1,1\n")
    status, out, err = run(f"bound {flags}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_poor_mixing_has_its_own_status(run):
    status, out, err = run("bound --shape 16x16 --field --theta 2 0 --method gibbs --max-seconds 5")
    assert (status, out) == (3, "")
    assert "did not mix" in err


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_shows_progress_and_ctrl_c_stops_the_run(tmp_path):
    screen, terminal = os.openpty()
    flags = "bound --shape 64x64 --theta 0.3 --method gibbs --rtol 1e-6 --out b.json"
    with subprocess.Popen(
        [sys.executable, "-m", "mrfisher", *flags.split()],
        stderr=terminal,
        cwd=tmp_path,
        env=os.environ | {"TERM": "xterm", "TTY_INTERACTIVE": "1"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        shown = b""
        while b"Sampling" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        while b"mrfisher: interrupted" not in shown:
            shown += os.read(screen, 4096)
        assert process.wait(30) == 130
    os.close(screen)
    assert b"Traceback" not in shown and not list(tmp_path.iterdir())


def test_help_does_not_load_numpy():
    program = (
        "import sys, mrfisher.cli as c; c.main(['bound', '--help']); exit('numpy' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0 and "--theta" in done.stdout
