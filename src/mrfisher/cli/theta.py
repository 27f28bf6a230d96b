"""Values of θ as they are written on the command line."""

import sys
from typing import Annotated

from cyclopts import Parameter

import mrfisher as mrf

Theta = Annotated[list[str], Parameter(consume_multiple=True)]

_MOST_POINTS = 100_000


def parse_theta(words: list[str], model: mrf.Model) -> list[float]:
    """Numbers or the word "critical", separated by spaces or commas."""
    return [_theta_value(word, model) for word in " ".join(words).replace(",", " ").split()]


def _theta_value(word: str, model: mrf.Model) -> float:
    if word.lower() != "critical":
        try:
            return float(word)
        except ValueError:
            raise ValueError(f'--theta takes numbers or "critical", not {word!r}.') from None
    graph = model.graph
    if model.states < 2:
        raise ValueError('"critical" is for Ising and Potts fields.')
    if not (isinstance(graph, mrf.Lattice) and len(graph.shape) == len(graph.offsets) == 2):
        print(
            'mrfisher: note: "critical" is log(1+√K), the critical point of the 2-D lattice with '
            "4 neighbours, not of this graph.",
            file=sys.stderr,
        )
    return mrf.critical_theta(model.states)


def parse_points(words: list[str], model: mrf.Model) -> list[list[float]]:
    runs = [_parse_range(word, model) for word in " ".join(words).replace(",", " ").split()]
    if len(model.names) == 1:
        return [[value] for values in runs for value in values]
    count = max(map(len, runs), default=1)
    if any(len(values) not in (1, count) for values in runs):
        raise ValueError("The ranges in --theta move together, so they need the same COUNT.")
    return [[values[point % len(values)] for values in runs] for point in range(count)]


def _parse_range(word: str, model: mrf.Model) -> list[float]:
    parts = word.split(":")
    if len(parts) == 1:
        return parse_theta(parts, model)
    if len(parts) != 3 or not (
        all(parts) and parts[2].isdecimal() and 2 <= int(parts[2]) <= _MOST_POINTS
    ):
        raise ValueError(
            f"A range is FIRST:LAST:COUNT, such as 0.1:1.5:15, with 2 to {_MOST_POINTS:,} points, "
            f"not {word!r}."
        )
    (first, last), count = parse_theta(parts[:2], model), int(parts[2])
    inner = [first + (last - first) * step / (count - 1) for step in range(1, count - 1)]
    return [first, *(round(value, 14) for value in inner), last]
