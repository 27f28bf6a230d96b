import os
import subprocess
import sys

import numpy as np
import pytest


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_console_that_lacks_some_signs_gets_them_spelled(encoding, tmp_path):
    np.save(tmp_path / "z.npy", np.random.default_rng(0).integers(0, 2, (6, 6)))
    for words, shown in (["fit", "z.npy"], b"1 -> 1"), (["--help"], b"theta"):
        command = [sys.executable, "-m", "mrfisher", *words]
        environment = os.environ | {"PYTHONIOENCODING": encoding}
        assert shown in subprocess.check_output(command, env=environment, cwd=tmp_path)


@pytest.mark.parametrize("out", ["b.xlsx", "nowhere/b.json", "/proc/b.json", "x" * 300])
def test_a_bad_output_is_refused_before_the_work(run, out, monkeypatch):
    monkeypatch.setattr("mrfisher.bound", lambda *_, **__: pytest.fail("The work began."))
    status, _, err = run(f"bound --shape 4x4 --theta 0.3 --out {out}")
    assert (status, err.count("\n")) == (2, 1)
