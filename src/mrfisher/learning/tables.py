"""Categorical data, with a column for each variable, and its contingency tables."""

import functools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy.special import xlogy

from mrfisher.data.frames import as_frame, is_frame
from mrfisher.data.items import require_order
from mrfisher.data.labels import encode_present, is_missing, negative_codes
from mrfisher.runtime.arrays import Floats, Integers, starts
from mrfisher.runtime.resources import require_memory


class Categories:
    """From a data frame, a dictionary of columns, or a (rows, variables) array.

    Attributes:
        labels: (variables, rows), with −1 in any gaps.
        states: The values of each variable, in the order of its labels.
    """

    def __init__(self, data: Any, allows_gaps: bool = False, is_ordered: bool = False) -> None:
        given = columns_in(data)
        self.names: list[Hashable] = list(given)
        columns, self.states = zip(
            *(_encoded(*own, allows_gaps, is_ordered) for own in given.items()), strict=True
        )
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


def columns_in(data: Any) -> dict[Hashable, Any]:
    """Of a data frame, a dictionary, or a (rows, variables) array."""
    if is_frame(data):
        data = as_frame(data)
    elif not hasattr(data, "keys"):
        if np.ndim(data) != 2:
            raise ValueError(
                "The data need a row for each observation and a column for each variable."
            )
        data = dict(enumerate(np.asarray(data).T))
    names = list(data.keys())
    if len(names) < 2 or len(set(names)) < len(names):
        raise ValueError("The data need two or more columns, with different names.")
    if len({len(data[name]) for name in names}) > 1:
        raise ValueError("The columns have different lengths.")
    return {name: data[name] for name in names}


def _encoded(
    name: Hashable, column: Any, allows_gaps: bool, is_ordered: bool
) -> tuple[Integers, tuple[Any, ...]]:
    whole, coding = np.asarray(column), None
    if (missing := is_missing(whole)).any() and not allows_gaps:
        raise ValueError(
            f'The column "{name}" has {missing.sum():,} missing values: drop those rows.'
        )
    if codes := negative_codes(whole[missing]):
        raise ValueError(
            f'In the column "{name}", {codes[0]:g} could be an answer or a code for a missing one. '
            "Make missing ones blank, and add a number so that no answer is negative."
        )
    values, labels = whole[~missing], np.where(missing, -1, 0).astype(np.int16)
    if getattr(getattr(column, "dtype", None), "ordered", False):
        coding = [own for own in column.dtype.categories if (values == own).any()]
    try:
        if len(values) and (values != values[0]).any():
            present, shown = encode_present(whole, missing, None, coding)
            labels = present.astype(np.int16)
            if is_ordered:
                require_order(name, set(shown), len(shown), coding)
    except ValueError as error:
        raise ValueError(f'The column "{name}" cannot be used. {error}') from None
    firsts = np.unique(labels[~missing], return_index=True)[1]
    return labels if allows_gaps else labels.astype(np.uint8), tuple(values[firsts].tolist())
