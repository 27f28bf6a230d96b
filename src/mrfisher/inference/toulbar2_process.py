"""A script that gives toulbar2 one problem, from JSON on its input, and prints the answer.

The solver keeps global state and takes over Ctrl-C and a timer, so it needs a process of its own.
This file imports nothing else, so that the process starts quickly.
"""

import json
import sys
from typing import Any


def solve(problem: dict[str, Any]) -> tuple[list[int] | None, bool]:
    from pytoulbar2 import CFN

    solver = CFN(resolution=problem["digits"])
    solver.Option.elimDegree_preprocessing = 3
    solver.Option.backtrackLimit = problem["backtracks"]
    sites, start, costs, cuts = (problem[name] for name in ("sites", "start", "costs", "cuts"))
    try:
        for site, size in enumerate(problem["sizes"]):
            solver.AddVariable(str(site), range(size))
        for f in range(len(start) - 1):
            solver.AddFunction(sites[start[f] : start[f + 1]], costs[cuts[f] : cuts[f + 1]])
    except solver.Contradiction:
        return None, True
    found = solver.Solve(timeLimit=problem["seconds"])
    return found and found[0], solver.Limit is None and not solver.Option.limited


if __name__ == "__main__":
    print("\n" + json.dumps(solve(json.load(sys.stdin))))
