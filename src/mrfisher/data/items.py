"""The columns of a network's table, each of which may have its own coding."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mrfisher.data.cells import as_number
from mrfisher.data.labels import distinct_values, encode_present, is_missing, negative_codes
from mrfisher.runtime.arrays import Array, Booleans, Floats, Integers

_CODES, _FAR, _LONGEST_SCALE = [9, 88, 99, 888, 999, 9999], 5, 6


def item_labels(
    names: Sequence[Any], values: Array, missing: Booleans, sizes: Integers, coding: Any
) -> tuple[Integers, tuple[str, ...]]:
    """(rows, variables) labels with −1 in the gaps, and the values that each label stands for.

    `coding` is a list for all the columns, or a dictionary of lists for some.
    """
    own = dict(coding) if isinstance(coding, Mapping) else dict.fromkeys(names, coding)
    if strangers := [name for name in own if name not in names]:
        raise ValueError(f"coding names {strangers[0]!r}, which is not a variable.")
    if coding is None and values.dtype.kind in "iuf":
        require_no_codes(names, np.where(missing, np.nan, values))
    keys, index = distinct_values(values)
    present = {keys[i] for i in np.flatnonzero(np.bincount(index[~missing], minlength=1))}
    is_shared = not (isinstance(coding, Mapping) or np.ptp(sizes)) and len(present) <= sizes[0]
    if is_shared:
        require_order(names[0], present, sizes[0], coding)
        return encode_present(values, missing, int(sizes[0]), coding)
    labels, shown = (
        np.full(values.shape, -1, np.int16),
        [dict[str, None]() for _ in range(sizes.max())],
    )
    for site, (name, size) in enumerate(zip(names, sizes.tolist(), strict=True)):
        if (gaps := missing[:, site]).all():
            continue
        listed = own.get(name)
        present = {keys[i] for i in np.unique(index[~gaps, site])}
        require_order(name, present, size, listed)
        if listed is None and len(present) != size:
            few = ", ".join(sorted(f"{k:g}" if isinstance(k, float) else k for k in present)[:8])
            advice = (
                "Give the states, split scores (--threshold), or set ids aside (--id)."
                if len(present) > size
                else "Give each column its number of states, or list its values in coding=."
            )
            raise ValueError(
                f'The column "{name}" has {len(present)} different values ({few}), and the '
                f"network needs {size}. {advice}"
            )
        try:
            labels[:, site], words = encode_present(values[:, site], gaps, size, listed)
        except ValueError as error:
            raise ValueError(f'In the column "{name}": {error}') from None
        for each, word in zip(shown, words, strict=False):
            each[word] = None
    return labels, tuple("/".join(each) for each in shown)


def item_gaps(values: Array, coding: Any) -> Booleans:
    """As `is_missing`, but a column may hold ±1 beside others that have no −1."""
    missing = is_missing(values, coding)
    if coding is None and missing.any():
        alone = np.transpose([is_missing(column) for column in values.T])
        if not negative_codes(values[alone]):
            return missing & alone
    return missing


def require_no_codes(names: Sequence[Any], values: Floats) -> None:
    """Refuse a value such as 99 or −99 that lies far from the rest of its column.

    So is 9 among answers that otherwise stop at 6.
    """
    is_code = np.isin(abs(values), _CODES)
    if not is_code.any():
        return
    others = values[~is_code & ~np.isnan(values)]
    is_short_scale = is_code.sum() > 2 and np.isin(others, range(_LONGEST_SCALE + 1)).all()
    for site in np.flatnonzero(is_code.any(axis=0)).tolist():
        column = values[~np.isnan(values[:, site]), site]
        rest = column[~np.isin(abs(column), _CODES)]
        reach = _FAR * np.ptp(rest) if len(rest) else 0
        if not reach:
            continue
        far = (
            values[is_code[:, site], site]
            if is_short_scale
            else column[abs(column - rest.mean()) > reach]
        )
        if far.size:
            raise ValueError(
                f'In the column "{names[site]}", {far[0]:g} looks like a code for a missing value. '
                "Make it blank."
            )


def ordered_categories(frame: Any, names: Sequence[Any]) -> dict[Any, list[Any]]:
    """The coding that a data frame's ordered categorical columns declare."""
    kinds = {name: frame[name].dtype for name in names if name in frame.columns}
    return {
        name: list(own.categories) for name, own in kinds.items() if getattr(own, "ordered", False)
    }


def require_order(name: Any, present: set[Any], size: int, coding: Any) -> None:
    words = sorted(key for key in present if isinstance(key, str) and as_number(key) is None)
    if words and size > 2 and coding is None:
        raise ValueError(
            f'The column "{name}" holds words such as "{words[0]}", whose order is not known. '
            "Use numbers or an ordered categorical, or list them in order as the fit's coding."
        )
