"""Categorical data, with a column for each variable, and its contingency tables."""

import functools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy.special import xlogy

from mrfisher.data.frames import as_frame, is_frame
from mrfisher.data.labels import encode, is_missing
from mrfisher.runtime.arrays import Floats, Integers, starts
from mrfisher.runtime.resources import require_memory


class Categories:
    """From a data frame, a dictionary of columns, or a (rows, variables) array.

    Attributes:
        labels: (variables, rows).
        states: The values of each variable, in the order of its labels.
    """

    def __init__(self, data: Any) -> None:
        if is_frame(data):
            data = as_frame(data)
        elif not hasattr(data, "keys"):
            if np.ndim(data) != 2:
                raise ValueError(
                    "The data need a row for each observation and a column for each variable."
                )
            data = dict(enumerate(np.asarray(data).T))
        self.names: list[Hashable] = list(data.keys())
        if len(self.names) < 2 or len(set(self.names)) < len(self.names):
            raise ValueError("The data need two or more columns, with different names.")
        columns, self.states = zip(
            *(_encoded(name, data[name]) for name in self.names), strict=True
        )
        if len(set(map(len, columns))) > 1:
            raise ValueError("The columns have different lengths.")
        self.labels, self.sizes = np.array(columns), np.array(list(map(len, self.states)))
        self.rows = self.labels.shape[1]
        self.log_likelihood = functools.cache(self._log_likelihood)

    def counts(self, variables: Sequence[int]) -> Integers:
        shape = self.sizes[list(variables)].tolist()
        require_memory(32.0 * math.prod(shape), "A clique's table")
        cells = np.ravel_multi_index(tuple(self.labels[list(variables)]), shape)
        return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)

    def pair_gains(self) -> Floats:
        """For each pair, the gain in log-likelihood from joining it: rows × mutual information."""
        first = starts(self.sizes)
        require_memory(4.0 * first[-1] * (self.rows + 8 * first[-1]), "The table of all pairs")
        indicators = np.zeros((first[-1], self.rows), np.float32 if self.rows < 2**24 else float)
        indicators[self.labels + first[:-1, None], np.arange(self.rows)] = 1
        both = (indicators @ indicators.T).astype(float)
        terms = xlogy(both, both * self.rows / np.outer(np.diag(both), np.diag(both)))
        return np.add.reduceat(np.add.reduceat(terms, first[:-1], axis=0), first[:-1], axis=1)

    def _log_likelihood(self, variables: frozenset[int]) -> float:
        """Of these variables' own table, at its observed shares."""
        counts = self.counts(list(variables)) if variables else self.rows
        return float(np.sum(xlogy(counts, counts / self.rows)))


def _encoded(name: Hashable, column: Any) -> tuple[Integers, tuple[Any, ...]]:
    values = np.asarray(column)
    if (missing := is_missing(values)).any():
        raise ValueError(
            f'The column "{name}" has {missing.sum():,} missing values: drop those rows.'
        )
    try:
        is_constant = len(values) and (values == values[0]).all()
        labels = np.zeros(len(values), np.uint8) if is_constant else encode(values, None)[0]
    except ValueError as error:
        raise ValueError(f'The column "{name}" cannot be used. {error}') from None
    return labels, tuple(values[np.unique(labels, return_index=True)[1]].tolist())
