"""Every table in docs/speed.md, or those of the named files: python benchmarks/run.py [NAME ...]"""

import subprocess
import sys
from pathlib import Path

NAMES = [
    "sampling", "exact", "hard_regimes", "fitting", "segmentation", "inference", "gaussian", "maps",
    "networks", "targets", "cluster", "reading", "start_up", "survey",
]  # fmt: skip

if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        print(f"\n## {name}", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
