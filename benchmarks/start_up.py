"""Whole commands, from a cold and from a warm cache: python benchmarks/start_up.py"""

import os
import subprocess
import sys
import tempfile
import time

from timing import header, row, seconds

COMMANDS = {
    "--help": "0.3 s",
    "bound --shape 32x32 --periodic --theta critical --method monte-carlo": "10 s, then 1.5 s",
    "bound --shape 32x32 --periodic --states 3 --theta critical": "10 s, then 1.5 s",
    "bound --shape 32x32 --periodic --states 3 --field --theta 0.7 0.1 0": "10 s, then 1.5 s",
    "bound --shape 32x32 --states 3 --theta critical": "",
    "sample --shape 200x300 --states 3 --theta 0.9 --seed 0 --out labels.npy": "",
    "fit labels.npy": "",
    "segment labels.npy": "",
    "curve --shape 32x32 --theta 0.1:1.5:15": "",
    "plan --shape 32x32 --theta 0.5 --std 0.01": "",
    "efficiency --shape 32x32 --theta 0.5 --replicates 200": "",
}


def run(command, folder, cache):
    words, environment = command.split(), os.environ | {"MRFISHER_CACHE": cache}
    subprocess.run(
        [sys.executable, "-m", "mrfisher", *words],
        cwd=folder,
        env=environment,
        check=True,
        capture_output=True,
    )


if __name__ == "__main__":
    header("`mrfisher`", "first use", "after that", "target")
    with tempfile.TemporaryDirectory() as folder:
        for index, (command, target) in enumerate(COMMANDS.items()):
            where, started = (command, folder, f"{folder}/{index}"), time.perf_counter()
            run(*where)
            first, later = time.perf_counter() - started, seconds(lambda _, w=where: run(*w), 3)
            row(f"`{command}`", f"{first:.2g} s", f"{later:.2g} s", target)
