"""Say why an estimate does not exist, in terms of the user's variables."""

from collections.abc import Sequence

import numpy as np

from mrfisher.models.features import Features
from mrfisher.models.model import Model
from mrfisher.models.networks import Network
from mrfisher.runtime.arrays import Booleans, Floats, Integers
from mrfisher.runtime.errors import NoEstimateError
from mrfisher.runtime.execution import Run

_OR_FIRTH = ' or, for a single data set, with method="firth".'
_MOST_NAMED = 6
_TIE = 1e-4
"""As a share of the most that one site can change a score."""


def require_interior(
    model: Model, labels: Integers, coding: tuple[str, ...], missing: Booleans | None = None
) -> None:
    """Raise NoEstimateError for the common, certain cases: a statistic at the end of its range."""
    if isinstance(model, Network):
        _require_every_level(model, labels, coding, missing)
        if model.states == 2:
            _require_full_tables(model, labels, coding)
        return
    parameter = 0
    for part in model.features:
        flat, weights = part.table.reshape(len(part.table), -1), part.scope_weights
        up, down = np.maximum(weights, 0).sum(), np.minimum(weights, 0).sum()
        # The labels that stand in for missing ones say nothing.
        is_judged = seen_share(part, missing) > 0.5 or labels.min() == labels.max()
        for seen, least, most in zip(
            part.evaluate(labels).mean(axis=0), flat.min(1), flat.max(1), strict=True
        ):
            ends = {"smallest": up * least + down * most, "largest": up * most + down * least}
            for end, value in ends.items():
                if is_judged and abs(seen - value) <= 1e-13 * (up - down) * (most - least):
                    name, sign = model.names[parameter], "minus" if end == "smallest" else "plus"
                    alike = " (every site has the same label)" * bool(labels.min() == labels.max())
                    raise NoEstimateError(
                        f'No estimate exists: "{name}" has its {end} possible value{alike}, so its '
                        f"parameter runs to {sign} infinity. Fit with penalty=1.0.",
                        [name],
                    )
            parameter += 1


def seen_share(part: Features, missing: Booleans | None) -> float:
    """Of a term's weight, that on scopes with no missing site."""
    if missing is None:
        return 1.0
    weights, seen = abs(part.scope_weights), ~missing[:, part.scopes].any(axis=2)
    return float(seen.mean(axis=0) @ weights / (weights.sum() or 1))


def require_beaten(model: Model, labels: Integers, direction: Floats, run: Run) -> None:
    """Raise NoEstimateError if no labelling scores more than the data do along the direction.

    Sampling cannot tell such a likelihood from one with a distant peak, and would never stop.
    """
    from mrfisher.inference.likeliest import likeliest_labels

    def scores(rows: Integers) -> Floats:
        return model.statistics(model.graph.in_shape(rows.astype(np.int64))) @ unit

    unit = direction / (abs(direction) * model.largest_changes).max()
    seen, uniform = scores(labels), np.arange(model.states)[:, None].repeat(model.graph.size, 1)
    if max(seen.max(), scores(uniform).max()) < seen.min() + _TIE:
        best, *_ = likeliest_labels(model.at(unit), "auto", run)
        if scores(best) < seen.min() + _TIE:
            raise unbounded_error(model.names, model.largest_changes, direction, "mle")


def require_seen_together(network: Network, missing: Booleans) -> None:
    together = (~missing).T.astype(float) @ ~missing
    for first, second in [*np.tile(network.graph.numbers, (2, 1)).T, *network.graph.edges]:
        if not together[first, second]:
            names = list(dict.fromkeys(str(network.variables[site]) for site in (first, second)))
            cause = (
                '"{}" is always missing'
                if first == second
                else '"{}" and "{}" are never seen together'
            )
            raise NoEstimateError(
                f"No estimate exists: {cause.format(*names)}. Drop it, or use penalty=1.0.",
                names,
            )


def unbounded_error(
    names: Sequence[str], largest_changes: Floats, direction: Floats, method: str
) -> NoEstimateError:
    sizes = abs(direction) * largest_changes
    moving = [i for i in np.argsort(-sizes, kind="stable") if sizes[i] > 0.02 * sizes.max()]
    ways = [f'"{names[i]}" {"rises" if direction[i] > 0 else "falls"}' for i in moving]
    shown = ", ".join(ways[:_MOST_NAMED]) + (", ..." if len(ways) > _MOST_NAMED else "")
    other = ' or with method="mle"' if method == "pseudolikelihood" else ""
    return NoEstimateError(
        f"No estimate exists: the fit keeps improving as {shown} without limit, because these "
        f"terms predict some labels perfectly. Remove a term, or fit with penalty=1.0{other}"
        f"{_OR_FIRTH}",
        [names[i] for i in moving],
    )


def _require_every_level(
    network: Network, labels: Integers, coding: tuple[str, ...], missing: Booleans | None
) -> None:
    names, seen = list(map(str, network.variables)), True if missing is None else ~missing
    is_used = np.transpose([((labels == k) & seen).any(axis=0) for k in range(network.states)])
    if constant := [names[i] for i in np.flatnonzero(is_used.sum(axis=1) == 1)]:
        listed = ", ".join(f'"{name}"' for name in constant)
        raise NoEstimateError(
            f"No estimate exists: {listed} {'is' if len(constant) == 1 else 'are'} constant. "
            "Drop such columns, or fit with penalty=1.0.",
            constant,
        )
    is_lacking = ~is_used & (np.arange(network.states) < network.sizes[:, None])
    if len(unused := np.argwhere(is_lacking & is_used.any(axis=1, keepdims=True))):
        site, level = unused[0]
        raise NoEstimateError(
            f'No estimate exists: "{names[site]}" is never {coding[level]}. Give it fewer states, '
            f"or fit with penalty=1.0{_OR_FIRTH}",
            dict.fromkeys(names[own] for own in unused[:, 0]),
        )


def _require_full_tables(network: Network, labels: Integers, coding: tuple[str, ...]) -> None:
    names, ones = list(map(str, network.variables)), labels.sum(axis=0, dtype=np.int64)
    first, second = network.graph.edges.T
    both = (labels.T.astype(float) @ labels)[first, second]
    cells = (
        len(labels) - ones[first] - ones[second] + both,
        ones[second] - both,
        ones[first] - both,
        both,
    )
    if len(empty := np.argwhere(np.transpose(cells) == 0)):
        (edge, cell), others = empty[0], len(set(empty[:, 0])) - 1
        a, b, (x, y) = names[first[edge]], names[second[edge]], divmod(cell, 2)
        cause = f'"{a}" and "{b}" are never both {coding[x]}'
        if x != y:
            cause = f'"{a}" is never {coding[x]} when "{b}" is {coding[y]}'
        more = f" {others} more pairs have an empty cell too." if others else ""
        raise NoEstimateError(
            f"No estimate exists: {cause}, so their coupling runs to "
            f"{'minus' if x == y else 'plus'} infinity.{more} Drop one of them, or fit with "
            f"penalty=1.0{_OR_FIRTH}",
            dict.fromkeys(names[site] for site in network.graph.edges[empty[:, 0]].ravel()),
        )
