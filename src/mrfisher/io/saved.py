"""Results that were saved as JSON."""

import json
import os
from pathlib import Path
from typing import Any

import mrfisher
from mrfisher.inference import results
from mrfisher.learning.weights import Weights
from mrfisher.runtime.reporting import FORMAT_VERSION, Result

_PUBLIC = "Bound", "Curve", "BayesianBound", "Fit", "Plan", "Study"
_OTHERS = (
    results.Quantity,
    results.Marginals,
    results.Joint,
    results.Correlations,
    results.Labelling,
    results.Samples,
    Weights,
)
_DAMAGE = json.JSONDecodeError, UnicodeError, LookupError, TypeError, AttributeError, RecursionError


def load(path: str | os.PathLike[str]) -> Any:
    """The result in a file from `result.save` or `--out`; from `infer`, a dictionary."""
    try:
        record = json.loads(Path(path).read_text(encoding="utf-8-sig"))
        if "format" not in record and record:
            return {task: _restored(own, path) for task, own in record.items()}
        return _restored(record, path)
    except _DAMAGE:
        raise ValueError(f"{path} is damaged, or is not the JSON of a saved result.") from None


def _restored(record: dict[str, Any], path: object) -> Result:
    if record["format"] > FORMAT_VERSION:
        raise ValueError(
            f"{path} comes from a later mrfisher, {record.get('version')}: upgrade to load it."
        )
    name = record["type"]
    kind = (
        getattr(mrfisher, name) if name in _PUBLIC else {own.__name__: own for own in _OTHERS}[name]
    )
    result: Result = kind.from_dict(record)
    result.table()  # Arrays that do not fit together fail here, and not in the user's code.
    return result
