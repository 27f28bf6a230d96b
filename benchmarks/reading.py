"""Reading text files, beside pandas: python benchmarks/reading.py"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import header, row, seconds

import mrfisher as mrf


def table(rows):
    rng, cells = np.random.default_rng(0), np.arange(rows)
    return pd.DataFrame(
        {
            "x": cells % 1000,
            "y": cells // 1000,
            "seen": rng.integers(0, 2, rows),
            "altitude": rng.normal(500, 100, rows).round(2),
            "cover": np.where(rng.random(rows) < 0.01, np.nan, rng.random(rows).round(4)),
            "soil": rng.choice(["clay", "loam", "sand"], rows),
        }
    )


def cases():
    """What is read, the frame that is saved, how it is saved, and our reader."""
    million = table(10**6)
    yield "A table of a million rows", million, {}, mrf.read_table
    yield (
        "With semicolons and decimal commas",
        million,
        {"sep": ";", "decimal": ","},
        mrf.read_table,
    )
    yield "With quoted text", million, {"quoting": 2, "na_rep": "NA"}, mrf.read_table
    yield "Ten million rows", table(10**7), {}, mrf.read_table
    labels = np.random.default_rng(0).integers(0, 3, 4 * 10**6)
    for shape in (10**6, 4), (2000, 2000):
        matrix = pd.DataFrame(labels.reshape(shape))
        yield "A {:,}×{:,} matrix".format(*shape), matrix, {"header": False}, mrf.read_image
    edges = pd.DataFrame(mrf.Lattice((708, 708)).edges, columns=["source", "target"])
    yield "A million edges, as a graph", edges, {}, mrf.read_graph


if __name__ == "__main__":
    header("file", "mrfisher", "`pandas.read_csv`", "our time over its")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "file.csv"
        for name, frame, style, read in cases():
            frame.to_csv(path, index=False, **style)
            marks = {key: style[key] for key in ("sep", "decimal") if key in style}
            ours = seconds(lambda _, read=read: read(path), 3)
            theirs = seconds(lambda _, marks=marks: pd.read_csv(path, **marks), 3)
            row(name, f"{ours:.2g} s", f"{theirs:.2g} s", f"{ours / theirs:.2g}")
