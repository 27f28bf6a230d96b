"""Import optional libraries late, with a hint if they are missing."""

import importlib
from typing import Any


def optional_module(name: str, extra: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            f'This needs {name.split(".")[0]}: run pip install ".[{extra}]" in the mrfisher folder.'
        ) from None
