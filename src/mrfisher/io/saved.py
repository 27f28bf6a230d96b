"""Results that were saved as JSON."""

import json
import pkgutil
import zlib
from typing import Any

from mrfisher.io.sources import Source
from mrfisher.runtime.errors import TooLargeError
from mrfisher.runtime.files import FilePath
from mrfisher.runtime.reporting import FORMAT_VERSION, Result

_MODULES = {
    "mrfisher": (
        "Bound", "Curve", "BayesianBound", "Fit", "Comparison", "Plan", "Study", "Segmentation",
    ),
    "mrfisher.inference.results": (
        "Quantity", "Marginals", "Joint", "Correlations", "Labelling", "Samples",
    ),
    "mrfisher.learning.structure": ("Structure",),
    "mrfisher.learning.weights": ("Weights",),
}  # fmt: skip
_MEMORY_PER_BYTE = 12
_DAMAGE = ValueError, LookupError, TypeError, AttributeError, RecursionError, zlib.error


class _LaterFormatError(ValueError):
    pass


def load(path: FilePath) -> Any:
    """Read a result that `result.save` or `--out` wrote.

    Args:
        path: The JSON file.

    Returns:
        The result; or from the command `infer`, a dictionary with one for each task.

    Raises:
        ValueError: If the file is damaged, or comes from a later version of mrfisher.

    Examples:
        >>> mrf.bound(mrf.ising(mrf.Lattice((32, 32), periodic=True)), 0.7).save("bound.json")
        >>> mrf.load("bound.json").std.round(4)
        array([0.0317])
    """
    text = Source.of(path).text(_MEMORY_PER_BYTE)
    try:
        record = json.loads(text)
        if "format" not in record and record:
            return {task: _restored(own, path) for task, own in record.items()}
        return _restored(record, path)
    except _LaterFormatError, TooLargeError:
        raise
    except _DAMAGE:
        raise ValueError(f"{path} is damaged, or is not the JSON of a saved result.") from None


def _restored(record: dict[str, Any], path: object) -> Result:
    if record["format"] > FORMAT_VERSION:
        raise _LaterFormatError(
            f"{path} comes from a later mrfisher, {record.get('version')}: upgrade to load it."
        )
    # Version 0.1 wrote no type for these two.
    name = record.get("type") or ("Structure" if "edges" in record else "Segmentation")
    (module,) = (module for module, names in _MODULES.items() if name in names)
    result: Result = pkgutil.resolve_name(f"{module}:{name}").from_dict(record)
    repr(result)  # Arrays that do not fit together fail here, and not in the user's code.
    return result
