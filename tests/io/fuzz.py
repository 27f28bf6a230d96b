"""Feed mutated files to every parser, under a cap on memory and time: python fuzz.py COUNT

Each must be read, or refused with a ValueError or an OSError.
"""

import random
import re
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import mrfisher as mrf
from mrfisher.cli.datasets import load_dataset
from mrfisher.cli.options import DataFlags, ModelFlags
from mrfisher.io.rasters import read_matrix

MOST_BYTES, MOST_SECONDS = 4 * 2**30, 20
PIECES = [
    *["", "0", "-1", "2", "1e999", "nan", "NA", "1,5", "9" * 12, "9" * 5000, "1e18", "²", "x"],
    *[",", ";", "\t", " ", "\n", "\n\n", '"', "# ", "\0", "null", "[]", "{}", "[" * 2000],
]
CHAIN = mrf.ising(mrf.Lattice(3))
SURVEY = "x,y,soil,h,seen\n" + "".join(
    f"{i % 3},{i // 3},{'ab'[i % 2]},{i}.5,{i % 4 // 3}\n" for i in range(9)
)
DRAWS = "chain,draw,s\n" + "".join(
    f"{i // 50},{i % 50},{random.Random(i).random():.2f}\n" for i in range(100)
)


def dataset(**flags):
    return lambda path: load_dataset([path], ModelFlags(), DataFlags(**flags))


def areas(path):
    table = {"id": range(4), "y": [1, 0, 3, 2], "e": [1, 2, 3, 4], "x": [0.5, 0, 2, 1]}
    chain = mrf.Graph([(0, 1), (1, 2), (2, 3)])
    # Only what we take apart is of interest: the rest of a formula is the user's own Python.
    if not re.search(r"\d{3}|[*^]", formula := path.read_text(encoding="utf-8")):
        mrf.areal(formula, table, chain, "id", family="binomial")


PARSERS = [
    ("formula.txt", areas, "cbind(y, e - y) ~ `x` + offset(log(e + 1)) - 1"),
    ("edges.csv", mrf.read_graph, "source,target,weight\n0,1,0.5\n1,2,2\n3\n"),
    ("names.csv", mrf.read_graph, "a,b\nb,c\nc,a\n"),
    ("map.gal", mrf.read_graph, "0 3 map id\n1 1\n2\n2 2\n1 3\n3 1\n2\n"),
    ("map.gwt", mrf.read_graph, "0 4 map id\n1 2 1\n2 1 1\n2 3 1\n3 2 1\n"),
    ("nx.edgelist", mrf.read_graph, "1 2 {}\n2 3 {'weight': 0.5}\n"),
    (
        "map.asc",
        mrf.read_image,
        "ncols 2\nnrows 2\nxllcorner 0\nyllcorner 0\ncellsize 1\n1 2\n3 4\n",
    ),
    ("mask.csv", mrf.read_mask, "0,1,1\n1,1,0\n1,0,1\n"),
    ("image.csv", mrf.read_image, "0.5,1,1\n1,NA,0\n1,0,7\n"),
    ("labels.csv", dataset(), "a,b,b\nb,NA,a\nb,a,a\n"),
    ("survey.csv", dataset(formula="seen ~ soil + h"), SURVEY),
    ("items.csv", dataset(network=True, threshold=3), "a,b,c\n1,4,2\n5,NA,1\n3,2,4\n"),
    ("draws.csv", mrf.bound_from_draws, DRAWS),
    ("model.uai", mrf.read_uai, "MARKOV\n2\n2 3\n2\n1 0\n2 0 1\n2\n1 2\n6\n1 0 3 4 5 6\n"),
    ("model.evid", lambda path: mrf.read_evidence(path, CHAIN.at(1)), "2 0 1 2 0\n"),
    ("q.csv", lambda path: mrf.Gaussian([read_matrix(path)]), "2,1\n1,2\n"),
    ("bound.json", lambda path: str(mrf.load(path)), mrf.bound(CHAIN, 1, seed=0).to_json()),
]


def mutated(text, rng):
    words = re.findall(r"[\w.]+|.", text, re.DOTALL)
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randrange(len(words) + 1)
        end = start + rng.choice([0, 1, 1, 1, 4, len(words)])
        words[start:end] = rng.choice([[rng.choice(PIECES)], [], words[start:end] * 2])
    return "".join(words)


def give_up(*_):
    raise RuntimeError("Out of time.")


def faults(count, folder):
    for name, parse, sample in PARSERS:
        path, rng = folder / name, random.Random(0)
        path.write_text(sample, encoding="utf-8")
        parse(path)
        for _ in range(count):
            path.write_text(text := mutated(sample, rng), encoding="utf-8")
            signal.alarm(MOST_SECONDS)
            try:
                parse(path)
            except ValueError, OSError, mrf.ConvergenceError:
                pass
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                last = [frame for frame in frames if "mrfisher" in frame.filename][-1]
                yield f"{name}: {type(error).__name__} in {last.name}", text


if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    signal.signal(signal.SIGALRM, give_up)
    with tempfile.TemporaryDirectory() as folder:
        found = dict(faults(int(sys.argv[1]), Path(folder)))
    for fault, text in found.items():
        print(fault, repr(text[:150]))
    sys.exit(len(found))
