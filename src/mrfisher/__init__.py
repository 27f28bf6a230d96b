"""Fisher information and Cramér-Rao bounds for Markov random fields."""

import importlib
from typing import TYPE_CHECKING, Any

from mrfisher.runtime.version import __version__ as __version__

if TYPE_CHECKING:
    from mrfisher.bounds.bayesian import BayesianBound as BayesianBound
    from mrfisher.bounds.bayesian import bayesian_bound as bayesian_bound
    from mrfisher.bounds.bound import bound as bound
    from mrfisher.bounds.curve import bound_curve as bound_curve
    from mrfisher.bounds.curve_result import Curve as Curve
    from mrfisher.bounds.result import Bound as Bound
    from mrfisher.estimators.fit import fit as fit
    from mrfisher.estimators.regression import Dataset as Dataset
    from mrfisher.estimators.regression import autologistic as autologistic
    from mrfisher.estimators.result import Fit as Fit
    from mrfisher.gaussian.car import autonormal as autonormal
    from mrfisher.gaussian.car import car as car
    from mrfisher.gaussian.linear import Gaussian as Gaussian
    from mrfisher.gaussian.linear import precision_graph as precision_graph
    from mrfisher.graphs import Graph as Graph
    from mrfisher.graphs import Lattice as Lattice
    from mrfisher.hidden.family import Hidden as Hidden
    from mrfisher.hidden.segment import segment as segment
    from mrfisher.hidden.segmentation import Segmentation as Segmentation
    from mrfisher.inference.independence import draw_graph as draw_graph
    from mrfisher.inference.independence import factor_graph as factor_graph
    from mrfisher.inference.independence import is_chordal as is_chordal
    from mrfisher.inference.independence import markov_blanket as markov_blanket
    from mrfisher.inference.independence import markov_graph as markov_graph
    from mrfisher.inference.independence import maximal_cliques as maximal_cliques
    from mrfisher.inference.independence import separated as separated
    from mrfisher.inference.likeliest import most_likely as most_likely
    from mrfisher.inference.questions import correlations as correlations
    from mrfisher.inference.questions import draw as draw
    from mrfisher.inference.questions import entropy as entropy
    from mrfisher.inference.questions import joint as joint
    from mrfisher.inference.questions import log_partition as log_partition
    from mrfisher.inference.questions import marginals as marginals
    from mrfisher.io import read_graph as read_graph
    from mrfisher.io import read_mask as read_mask
    from mrfisher.io import read_table as read_table
    from mrfisher.io.draws import bound_from_draws as bound_from_draws
    from mrfisher.io.saved import load as load
    from mrfisher.io.uai import read_evidence as read_evidence
    from mrfisher.io.uai import read_uai as read_uai
    from mrfisher.io.uai import write_evidence as write_evidence
    from mrfisher.io.uai import write_uai as write_uai
    from mrfisher.learning.crf import CRF as CRF
    from mrfisher.learning.decomposable import chow_liu as chow_liu
    from mrfisher.learning.decomposable import decomposable as decomposable
    from mrfisher.learning.log_linear import log_linear as log_linear
    from mrfisher.learning.sparse_networks import sparse_network as sparse_network
    from mrfisher.models.emissions import LabelNoise as LabelNoise
    from mrfisher.models.emissions import Normal as Normal
    from mrfisher.models.emissions import Poisson as Poisson
    from mrfisher.models.families import critical_theta as critical_theta
    from mrfisher.models.families import ising as ising
    from mrfisher.models.families import potts as potts
    from mrfisher.models.field import Field as Field
    from mrfisher.models.markov_networks import markov_network as markov_network
    from mrfisher.models.model import Model as Model
    from mrfisher.models.networks import network as network
    from mrfisher.models.terms import Agreement as Agreement
    from mrfisher.models.terms import Count as Count
    from mrfisher.models.terms import Table as Table
    from mrfisher.runtime.errors import ConvergenceError as ConvergenceError
    from mrfisher.runtime.errors import ImpossibleError as ImpossibleError
    from mrfisher.runtime.errors import NoEstimateError as NoEstimateError
    from mrfisher.runtime.errors import NotIdentifiableError as NotIdentifiableError
    from mrfisher.runtime.errors import OutOfReachError as OutOfReachError
    from mrfisher.runtime.errors import TooLargeError as TooLargeError
    from mrfisher.runtime.progress import watch_progress as watch_progress
    from mrfisher.sampling.custom import ExponentialFamily as ExponentialFamily
    from mrfisher.sampling.draws import sample as sample
    from mrfisher.studies.efficiency import efficiency as efficiency
    from mrfisher.studies.efficiency import efficiency_of as efficiency_of
    from mrfisher.studies.paper import reproduce as reproduce
    from mrfisher.studies.planning import Plan as Plan
    from mrfisher.studies.planning import plan as plan
    from mrfisher.studies.study import Study as Study

# Names load on first use, so that `mrfisher --help` does not wait for NumPy and Numba.
_NAMES_BY_MODULE = {
    "bounds.bayesian": ["BayesianBound", "bayesian_bound"],
    "bounds.bound": ["bound"],
    "bounds.curve": ["bound_curve"],
    "bounds.curve_result": ["Curve"],
    "bounds.result": ["Bound"],
    "estimators.fit": ["fit"],
    "estimators.regression": ["Dataset", "autologistic"],
    "estimators.result": ["Fit"],
    "gaussian.car": ["autonormal", "car"],
    "gaussian.linear": ["Gaussian", "precision_graph"],
    "graphs": ["Graph", "Lattice"],
    "hidden.family": ["Hidden"],
    "hidden.segment": ["segment"],
    "hidden.segmentation": ["Segmentation"],
    "inference.independence": [
        "draw_graph",
        "factor_graph",
        "is_chordal",
        "markov_blanket",
        "markov_graph",
        "maximal_cliques",
        "separated",
    ],
    "inference.likeliest": ["most_likely"],
    "inference.questions": [
        "correlations",
        "draw",
        "entropy",
        "joint",
        "log_partition",
        "marginals",
    ],
    "io": ["read_graph", "read_mask", "read_table"],
    "io.draws": ["bound_from_draws"],
    "io.saved": ["load"],
    "io.uai": ["read_evidence", "read_uai", "write_evidence", "write_uai"],
    "learning.crf": ["CRF"],
    "learning.decomposable": ["chow_liu", "decomposable"],
    "learning.log_linear": ["log_linear"],
    "learning.sparse_networks": ["sparse_network"],
    "models.emissions": ["LabelNoise", "Normal", "Poisson"],
    "models.families": ["critical_theta", "ising", "potts"],
    "models.field": ["Field"],
    "models.markov_networks": ["markov_network"],
    "models.model": ["Model"],
    "models.networks": ["network"],
    "models.terms": ["Agreement", "Count", "Table"],
    "runtime.errors": [
        "ConvergenceError",
        "ImpossibleError",
        "NoEstimateError",
        "NotIdentifiableError",
        "OutOfReachError",
        "TooLargeError",
    ],
    "runtime.progress": ["watch_progress"],
    "sampling.custom": ["ExponentialFamily"],
    "sampling.draws": ["sample"],
    "studies.efficiency": ["efficiency", "efficiency_of"],
    "studies.paper": ["reproduce"],
    "studies.planning": ["Plan", "plan"],
    "studies.study": ["Study"],
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'mrfisher' has no attribute {name!r}")
    return getattr(importlib.import_module(f"mrfisher.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
