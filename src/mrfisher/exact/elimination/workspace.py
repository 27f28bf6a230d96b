"""The arrays in which elimination works."""

from typing import NamedTuple

from mrfisher.exact.elimination.operands import Operands
from mrfisher.runtime.arrays import Floats, Integers


class Messages(NamedTuple):
    """All the messages of one computation.

    Attributes:
        weight_at, marginal_at: Where each site's message starts in `weights` and in `marginals`.
        extremes: (sites, 2) each message's largest weight, and its smallest other than 0.
        weight_bits, extreme_bits: The same as integers, whose comparisons vectorise.
        marginals: The probability of each labelling of a message's axes; or empty.
        factor_marginals: The same for the first so many `potentials`.
        means: How many of the `components` are means. Any others are covariances, row by row.
    """

    mode: int
    potentials: Floats
    weight_at: Integers
    weights: Floats
    weight_bits: Integers
    extremes: Floats
    extreme_bits: Integers
    marginal_at: Integers
    marginals: Floats
    factor_marginals: Floats
    means: int
    components: int
    moments: Floats


class Work(NamedTuple):
    """One thread's room, in rows of BLOCK.

    Attributes:
        cases: A row of weights for each label.
        fixed: The same for the operands that are alike in every block.
        sums: Four rows: the total weight, the weight merged so far, and the old and new shares.
        case: A row for each component of one label's moments.
        rows: (means, n) room for vectors whose outer products add up to the covariance; or empty.
    """

    operands: Operands
    cases: Floats
    fixed: Floats
    sums: Floats
    case: Floats
    rows: Floats
