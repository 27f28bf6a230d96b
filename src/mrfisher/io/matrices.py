"""Square matrices from files."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from scipy import io, sparse

from mrfisher.io.grids import file_kind, numbers_in, read_grid
from mrfisher.runtime.memory import require_memory


def read_matrix(path: Path) -> Any:
    """From Matrix Market, SciPy's sparse .npz, or any format of an array."""
    if file_kind(path) not in ("mtx", "npz"):
        values = read_grid(path).values
        return numbers_in(values, path, {}) if values.dtype.kind == "U" else values
    path.stat()
    try:
        if file_kind(path) == "npz":
            return sparse.load_npz(path)
        rows, _, entries, *_ = io.mminfo(path)
        require_memory(100 * (rows + entries), "It")
        return io.mmread(path, spmatrix=False)
    except (ValueError, KeyError, EOFError, BadZipFile) as error:
        raise ValueError(f"{path} cannot be read as a sparse matrix: {error}") from None
