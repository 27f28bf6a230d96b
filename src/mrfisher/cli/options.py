"""The flags that subcommands share."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import mrfisher as mrf


@Parameter(name="*", group="Model")
@dataclass(frozen=True, kw_only=True)
class ModelFlags:
    shape: str | None = None
    """The lattice's sides, such as 32x32 or 20x20x20."""
    states: int | None = None
    """The number of labels. By default 2, or as many as the data have."""
    periodic: bool = False
    """Wrap the lattice into a torus."""
    neighbors: int | None = None
    """4 or 8 in 2-D; 6, 18 or 26 in 3-D. By default, the nearest."""
    offsets: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None
    """Steps to the neighbours, such as 1,0 0,1 4,4, in place of --neighbors."""
    mask: Path | None = None
    """An image or a matrix that is non-zero on the field's cells."""
    graph: Path | None = None
    """An edge list, or a GAL or GWT file, in place of a lattice."""
    anisotropic: bool = False
    """Give each direction of the lattice its own coupling."""
    field: bool = False
    """Add an external field: a parameter for the count of each label but 0."""
    car: bool = False
    """A Gaussian conditional autoregression, with the parameters mean, rho and variance."""
    structure: str | None = None
    """With --car: proper, degree, leroux, intrinsic, scaled, bym2 or sar. By default, proper."""
    matrices: Annotated[list[Path] | None, Parameter(consume_multiple=True)] = None
    """A Gaussian field whose precision is θ times these .mtx, .npz, .npy or CSV matrices."""
    noise: str | None = None
    """The field is hidden, and seen through this law: normal, normal:shared, student,
    student:DF, gamma, gamma:LOOKS, rayleigh, rician, poisson, binomial:TRIALS or labels.
    With --car: poisson, binomial or normal."""

    def __post_init__(self) -> None:
        if self.structure and not self.car:
            raise ValueError("--structure goes with --car.")

    @property
    def car_structure(self) -> str:
        return (self.structure or "proper").lower()

    def model(self) -> Any:
        if self.matrices and not (self.shape or self.mask or self.graph):
            return self.gaussian_on(None)
        graph = self._lattice() if self.graph is None else self.read_graph(self.graph)
        if self.is_gaussian:
            return self.gaussian_on(graph)
        return self.with_noise(self.model_on(graph, 2 if self.states is None else self.states))

    @property
    def is_gaussian(self) -> bool:
        return self.car or bool(self.matrices)

    @property
    def is_measured(self) -> bool:
        """Whether the data are numbers, not labels."""
        return self.is_gaussian or (self.noise or "labels").strip().lower() != "labels"

    def with_noise(self, model: Any) -> Any:
        from mrfisher.models.noise_names import named_law

        return mrf.Hidden(model, named_law(self.noise)) if self.noise else model

    @property
    def files(self) -> list[Path | None]:
        return [self.mask, self.graph, *(self.matrices or [])]

    def gaussian_on(self, graph: Any) -> Any:
        from mrfisher.io.rasters import read_matrix

        if (
            self.states
            or (self.noise and self.matrices)
            or self.field
            or self.anisotropic
            or (self.car and self.matrices)
        ):
            raise ValueError("--car and --matrices go neither together nor with flags for labels.")
        if not self.matrices:
            return self.with_noise(mrf.car(graph, structure=self.car_structure))
        return mrf.Gaussian(
            list(map(read_matrix, self.matrices)), [path.stem for path in self.matrices], graph
        )

    def model_on(self, graph: mrf.Lattice | mrf.Graph, states: int) -> mrf.Model:
        terms: list[Any]
        if isinstance(graph, mrf.Graph):
            terms = [mrf.Agreement(weights=graph.uneven_weights)]
        elif self.anisotropic:
            terms = [mrf.Agreement([offset]) for offset in graph.offsets]
        else:
            terms = [mrf.Agreement()]
        plain = mrf.Model(graph, states, terms)
        counts = [mrf.Count(state) for state in range(1, plain.states) if self.field]
        return mrf.Model(graph, states, terms + counts) if counts else plain

    @property
    def lattice_options(self) -> dict[str, Any]:
        """The arguments of Lattice, other than its shape and mask."""
        words = " ".join(self.offsets or []).replace(";", " ").split()
        if not all(re.fullmatch(r"\(?-?\d+(,-?\d+)*\)?", word) for word in words):
            raise ValueError("--offsets needs steps such as 1,0 0,1 4,-4.")
        offsets = [[int(step) for step in word.strip("()").split(",")] for word in words]
        return {"periodic": self.periodic, "neighbors": self.neighbors, "offsets": offsets or None}

    def refuse(self, kind: str, *names: str) -> None:
        for name in names:
            if getattr(self, name):
                raise ValueError(f"--{name} does not apply to {kind}.")

    def read_graph(self, path: Path) -> mrf.Graph:
        for flag in "shape", "mask", "periodic", "neighbors", "offsets", "anisotropic":
            if getattr(self, flag):
                raise ValueError(f"--{flag} is for lattices, and cannot go with --graph.")
        return mrf.read_graph(path)

    def _lattice(self) -> mrf.Lattice:
        if self.shape is None and self.mask is None:
            raise ValueError("Say where the field lives, with --shape 32x32, --mask or --graph.")
        return mrf.Lattice(
            None if self.shape is None else parse_shape(self.shape),
            mask=None if self.mask is None else mrf.read_mask(self.mask),
            **self.lattice_options,
        )


@Parameter(name="*", group="Data")
@dataclass(frozen=True, kw_only=True)
class DataFlags:
    formula: str | None = None
    """For a table with a row for each site: such as "present ~ altitude + C(soil)"."""
    coordinates: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None
    """The columns that place the rows on a grid. x, y and row, col are found unasked."""
    id: str | None = None
    """The column that matches rows to the nodes of --graph; in a network, a column to set aside."""
    groups: str | None = None
    """The column that names each row's plot. Plots are independent, with the same parameters."""
    network: bool = False
    """The table has a column for each variable, binary unless you give --states or --gaussian.
    --graph limits the pairs."""
    columns: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None
    """The network's columns, such as "PHQ*" "GAD*". By default, all but the id."""
    gaussian: bool = False
    """The network's variables are measurements."""
    spins: bool = False
    """Give the network's parameters for ±1 variables, not 0/1."""
    stack: bool = False
    """The array's first axis, or a scan's fourth, runs over independent fields."""
    threshold: float | None = None
    """Make the values binary: 1 from this number up."""
    coding: str | None = None
    """The data's values in the order of the labels, such as no,yes. With --threshold, negative
    values that are not codes for missing."""
    drop_missing: bool = False
    """Treat missing cells as outside the field, and drop a network's incomplete rows. By default
    they are integrated out."""
    drop_missing_covariates: bool = False
    """Leave out only the rows that lack a covariate."""

    @property
    def labels(self) -> list[str] | None:
        return self.listed_values if self.threshold is None else None

    @property
    def listed_values(self) -> list[str] | None:
        return self.coding.split(",") if self.coding else None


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


@Parameter(name="*", group="Posterior methods")
@dataclass(frozen=True, kw_only=True)
class PosteriorFlags:
    prior: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None
    """uniform:LOW:HIGH or normal:MEAN:SD, for all parameters or for each. By default, flat."""
    draws: int | None = None
    """Posterior draws over all chains."""
    burn_in: int | None = None
    """Steps that each chain discards first."""
    sweeps: int | None = None
    """Simulate by this many Gibbs sweeps from the data. The paper has 10."""
    tolerance: float | None = None
    """ABC's relative tolerance. The paper has 0.01."""

    @property
    def options(self) -> dict[str, Any]:
        priors = [_parse_prior(word) for word in self.prior or []]
        return vars(self) | {"prior": priors[0] if len(priors) == 1 else priors or None}


def column_names(words: list[str], frame: Any) -> list[str]:
    """Separated by spaces or commas, unless the table's own names hold those."""
    return words if set(words) <= set(frame.columns) else " ".join(words).replace(",", " ").split()


def matching_columns(frame: Any, patterns: list[str]) -> list[Any]:
    """Those that some pattern such as "pc*" matches, in any letter case."""
    found = set()
    for pattern in column_names(patterns, frame):
        matches = {
            n for n in frame if n == pattern or fnmatchcase(str(n).casefold(), pattern.casefold())
        }
        if not matches:
            raise ValueError(f'The table has no column for "{pattern}".')
        found |= matches
    return [name for name in frame if name in found]


def parse_shape(text: str) -> list[int]:
    sides = re.split(r"\s*[xX×,]\s*", text.strip())
    if not all(side.isdecimal() for side in sides):
        raise ValueError(f"A shape needs whole numbers joined by x, such as 32x32, not {text!r}.")
    return [int(side) for side in sides]


def _parse_prior(word: str) -> Any:
    from scipy import stats

    try:
        name, first, second = word.lower().split(":")
        a, b = float(first), float(second)
    except ValueError:
        name, a, b = "", 0, 0
    if name == "uniform" and a < b:
        return stats.uniform(a, b - a)
    if name == "normal" and b > 0:
        return stats.norm(a, b)
    raise ValueError(f"--prior needs uniform:LOW:HIGH or normal:MEAN:SD, not {word!r}.")
