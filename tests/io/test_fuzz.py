import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform == "win32", reason="The caps need POSIX.")
@pytest.mark.parametrize("count", [50, pytest.param(5000, marks=pytest.mark.slow)])
def test_mutated_files_are_read_or_clearly_refused(count):
    command = [sys.executable, Path(__file__).with_name("fuzz.py"), str(count)]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
