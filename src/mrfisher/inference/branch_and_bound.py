"""Prove the likeliest labels of a sparse field, by toulbar2 (Hurley et al., 2016)."""

import importlib.util
import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np

from mrfisher.inference.reduction import IMPOSSIBLE, Reduced
from mrfisher.runtime import progress
from mrfisher.runtime.arrays import Integers
from mrfisher.runtime.errors import ImpossibleError
from mrfisher.runtime.execution import Run

NAME = "branch and bound"
MOST_CELLS = 200_000
_DIGITS, _COST_DIGITS = 9, 15
"""The solver adds whole numbers. Each log-potential keeps 9 decimals, if the total has room."""
_SCRIPT = Path(__file__).with_name("toulbar2_process.py")


def is_installed() -> bool:
    return importlib.util.find_spec("pytoulbar2") is not None


def solved(reduced: Reduced, backtracks: int, run: Run) -> tuple[Integers | None, bool]:
    """The best labels that are found, and whether they are proved the best."""
    progress.report("Searching by branch and bound")
    factors = reduced.potentials[0]
    total = -factors.tables.sum(where=factors.tables > -np.inf)
    digits = min(_DIGITS, _COST_DIGITS - math.ceil(math.log10(total + 1)))
    if digits < _DIGITS - 3:
        return None, False  # Rounding would hide real differences.
    problem = {
        "sizes": reduced.sizes.tolist(),
        "sites": factors.site.tolist(),
        "start": factors.start.tolist(),
        "costs": (-factors.tables).tolist(),
        "cuts": [*factors.table_at.tolist(), len(factors.tables)],
        "digits": digits,
        "backtracks": backtracks,
        "seconds": math.ceil(np.clip(run.budget.left / 2, 1, 1e6)),
    }
    command = [sys.executable, "-P", str(_SCRIPT)]
    process = subprocess.run(command, input=json.dumps(problem), capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"toulbar2 failed with status {process.returncode}. {process.stderr}")
    labels, is_proved = json.loads(process.stdout.splitlines()[-1])
    if labels is None and is_proved:
        raise ImpossibleError(IMPOSSIBLE)
    return None if labels is None else reduced.labels(np.array(labels)), is_proved
