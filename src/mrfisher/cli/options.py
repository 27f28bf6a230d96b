"""The flags that subcommands share."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import mrfisher as mrf

Theta = Annotated[list[str], Parameter(consume_multiple=True)]


@Parameter(name="*", group="Model")
@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    shape: str | None = None
    """The lattice's sides, such as 32x32 or 20x20x20."""
    states: int = 2
    """The number of labels."""
    periodic: bool = False
    """Wrap the lattice into a torus."""
    neighbors: int | None = None
    """4 or 8 in 2-D; 6, 18 or 26 in 3-D. By default, the nearest."""
    mask: Path | None = None
    """A PNG, TIFF, NIfTI, .npy or CSV file that is non-zero on the field's cells."""
    graph: Path | None = None
    """A CSV edge list, in place of a lattice."""
    anisotropic: bool = False
    """Give each direction of the lattice its own coupling."""
    field: bool = False
    """Add an external field: a parameter for the count of each label but 0."""

    def model(self) -> "mrf.Model":
        terms: list[Any]
        graph = self._lattice() if self.graph is None else self._graph(self.graph)
        if isinstance(graph, mrf.Graph):
            terms = [mrf.Agreement(weights=None if (graph.weights == 1).all() else graph.weights)]
        elif self.anisotropic:
            terms = [mrf.Agreement([offset]) for offset in graph.offsets]
        else:
            terms = [mrf.Agreement()]
        plain = mrf.Model(graph, self.states, terms)
        counts = [mrf.Count(state) for state in range(1, plain.states) if self.field]
        return mrf.Model(graph, self.states, terms + counts) if counts else plain

    def _graph(self, path: Path) -> "mrf.Graph":
        for flag in "shape", "mask", "periodic", "neighbors", "anisotropic":
            if getattr(self, flag):
                raise ValueError(f"--{flag} is for lattices, and cannot go with --graph.")
        return mrf.read_graph(path)

    def _lattice(self) -> "mrf.Lattice":
        if self.shape is None and self.mask is None:
            raise ValueError("Say where the field lives, with --shape 32x32, --mask or --graph.")
        return mrf.Lattice(
            None if self.shape is None else parse_shape(self.shape),
            self.periodic,
            self.neighbors,
            mask=None if self.mask is None else mrf.read_mask(self.mask),
        )


@Parameter(name="*", group="Precision")
@dataclass(frozen=True, kw_only=True)
class BoundFlags:
    method: str = "auto"
    """auto, exact or monte-carlo; or one of gibbs, swendsen-wang, closed-form, elimination and
    corner-transfer."""
    rtol: float = 0.01
    """The relative standard error wanted in each parameter's bound."""
    samples: float | None = None
    """Retain this many sweeps over all chains, in place of --rtol."""
    observations: int = 1
    """The number of independent fields in the data."""

    @property
    def options(self) -> dict[str, Any]:
        return vars(self) | {"method": self.method.lower()}


@Parameter(name="*", group="Running")
@dataclass(frozen=True, kw_only=True)
class RunFlags:
    seed: int | None = None
    """Fixes the result, for any number of workers."""
    workers: int | None = None
    """The number of threads. By default, one for each core."""
    max_seconds: float = 600
    """The time limit."""


def parse_shape(text: str) -> list[int]:
    sides = re.split(r"\s*[xX×,]\s*", text.strip())
    if not all(side.isdecimal() for side in sides):
        raise ValueError(f"A shape needs whole numbers joined by x, such as 32x32, not {text!r}.")
    return [int(side) for side in sides]


def parse_theta(words: list[str], model: "mrf.Model") -> list[float]:
    """Numbers or the word "critical", separated by spaces or commas."""
    return [_theta_value(word, model) for word in " ".join(words).replace(",", " ").split()]


def _theta_value(word: str, model: "mrf.Model") -> float:
    if word.lower() != "critical":
        try:
            return float(word)
        except ValueError:
            raise ValueError(f'--theta takes numbers or "critical", not {word!r}.') from None
    graph = model.graph
    if not (isinstance(graph, mrf.Lattice) and len(graph.shape) == len(graph.offsets) == 2):
        print(
            'mrfisher: note: "critical" is log(1+√K), the critical point of the 2-D lattice with '
            "4 neighbours, not of this graph.",
            file=sys.stderr,
        )
    return mrf.critical_theta(model.states)
