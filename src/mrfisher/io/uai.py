"""Models and evidence in the format of the UAI competitions."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from mrfisher.data.cells import as_number
from mrfisher.io.sources import Source
from mrfisher.models.field import Field
from mrfisher.models.markov_networks import MOST_STATES, assemble
from mrfisher.runtime.arrays import Floats, starts
from mrfisher.runtime.files import FilePath, write_file

_COMMENT = re.compile(r"#.*")
_BYTES_PER_CHARACTER = 40
_LARGEST_LOG = 700
_ROUNDING = 0.021
"""Four probabilities with two decimals each can miss 1 by this much."""


class _Words:
    """The words of a file, read in turn. An error names the line."""

    def __init__(self, path: FilePath) -> None:
        self._source = Source.of(path)
        self._source.require_whole()
        self._text = _COMMENT.sub("", self._source.text(_BYTES_PER_CHARACTER))
        self.words, self.next = self._text.split(), 0

    @property
    def left(self) -> int:
        return len(self.words) - self.next

    def error(self, problem: str, index: int | None = None) -> ValueError:
        """At the word with this index; by default the last one read."""
        index = max(self.next - 1, 0) if index is None else index
        word = next(itertools.islice(re.finditer(r"\S+", self._text), index, None), None)
        line = self._text.count("\n", 0, word.start() if word else None) + 1
        return ValueError(f"{self._source}, line {line}: {problem}.")

    def whole(self, what: str, least: int, most: float) -> int:
        if not self.left:
            raise self.error(f"the file is truncated: it ends before {what}")
        word, self.next = self.words[self.next], self.next + 1
        if not (word.isdecimal() and len(word) < 30):
            raise self.error(f"{what} must be a whole number, not {word[:30]!r}")
        if not least <= int(word) <= most:
            raise self.error(f"{what} is {word}, outside the range {least}..{most}")
        return int(word)


def read_uai(
    path: FilePath,
    evidence: FilePath | Mapping[int, int] | None = None,
) -> Field:
    """Read a model in the format of the UAI inference competitions.

    Args:
        path: A MARKOV or BAYES file.
        evidence: An evidence file, or {variable: state}, to condition on.

    Returns:
        The field. Its variables and their states are numbered from 0.

    Raises:
        ValueError: If the file is malformed. The message names the line.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("pair.uai").write_text("MARKOV  2  2 3  1  2 0 1  6  1 2 3 4 5 6")
        >>> mrf.read_uai("pair.uai").sizes.tolist()
        [2, 3]
    """
    words = _Words(path)
    kinds = [word.upper() in ("MARKOV", "BAYES") for word in words.words[:200]]
    if not any(kinds):
        raise words.error("a UAI model starts with MARKOV or BAYES")
    # Any title comes first, and may itself hold such a word.
    words.next = len(kinds) - kinds[::-1].index(True)
    is_bayes = words.words[words.next - 1].upper() == "BAYES"
    count = words.whole("the number of variables", 1, math.inf)
    sizes = [
        words.whole(f"the number of states of variable {v}", 1, MOST_STATES) for v in range(count)
    ]
    scopes = [
        [
            words.whole(f"a variable of factor {factor}", 0, count - 1)
            for _ in range(words.whole(f"the size of the scope of factor {factor}", 0, 10**4))
        ]
        for factor in range(words.whole("the number of factors", 0, math.inf))
    ]
    cells = [math.prod(sizes[v] for v in scope) for scope in scopes]
    tables, firsts = _read_tables(words, cells)
    if is_bayes and scopes:
        _require_conditional(
            words, tables, firsts, cells, [sizes[own[-1]] if own else 1 for own in scopes]
        )
    sites = np.array([site for scope in scopes for site in scope], np.int64)
    states = list(map(range, sizes))
    field = assemble(range(count), states, starts(list(map(len, scopes))), sites, tables)
    if evidence is None or isinstance(evidence, Mapping):
        return field.given(evidence or {})
    return field.given(read_evidence(evidence, field))


def _read_tables(words: _Words, cells: list[int]) -> tuple[Floats, list[int]]:
    """The tables' logs, and the word at which each starts.

    Nothing is allocated for a declared size until the file is known to hold that many entries.
    """
    firsts, entries = [], []
    for factor, expected in enumerate(cells):
        declared = words.whole(f"the size of the table of factor {factor}", 0, math.inf)
        if declared != expected:
            needs = f"{expected:,}" if expected < 1e30 else "over 1e30"
            raise words.error(
                f"factor {factor} has {declared:,} entries, but its scope needs {needs}"
            )
        if declared > words.left:
            raise words.error(
                f"the file is truncated: factor {factor} declares {declared:,} entries, and "
                f"{words.left:,} follow"
            )
        firsts.append(words.next)
        entries += words.words[words.next : words.next + declared]
        words.next += declared
    if words.left:
        raise words.error("there is more after the last table, so some size is wrong", words.next)
    try:
        values = np.array(entries, float)
    except ValueError:
        values = np.array([np.nan if (n := as_number(word)) is None else n for word in entries])
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(values)
    for index in np.flatnonzero((values < np.finfo(float).tiny) | np.isposinf(values)).tolist():
        if entries[index] not in ("0", "0.0"):
            logs[index] = _log_of(entries[index])
    if (wrong := np.flatnonzero(~(logs < np.inf))).size:
        factor = int(np.searchsorted(starts(cells), wrong[0], "right")) - 1
        index = firsts[factor] + int(wrong[0] - starts(cells)[factor])
        cause = "negative" if entries[wrong[0]].startswith("-") else "not a finite number"
        raise words.error(
            f"the entry {words.words[index][:30]} of factor {factor} is {cause}", index
        )
    return logs, firsts


def _log_of(entry: str) -> float:
    """The log of a number, such as 1e-400, that may be too small or too large for a float."""
    try:
        return float(Decimal(entry.replace(",", ".")).ln())
    except ArithmeticError:
        return math.nan


def _require_conditional(
    words: _Words, logs: Floats, firsts: list[int], cells: list[int], child_states: list[int]
) -> None:
    """In a Bayesian network the child is the last variable, so its probabilities are adjacent."""
    rows = np.array(cells, int) // np.array(child_states, int)
    with np.errstate(over="ignore"):
        sums = np.add.reduceat(np.exp(logs), starts(np.repeat(child_states, rows))[:-1])
    # Files round their entries, and may give zeros for parents' states that cannot occur.
    if (wrong := np.flatnonzero((abs(sums - 1) > _ROUNDING) & (sums > 0))).size:
        factor = int(np.searchsorted(starts(rows), wrong[0], "right")) - 1
        raise words.error(
            f"in factor {factor}, the probabilities of the last variable add up to "
            f"{sums[wrong[0]]:.4g}, not 1. In a BAYES table the child comes last and changes "
            "fastest; some programs write another order. If the order is right and the tables are "
            "not probabilities, change BAYES to MARKOV",
            firsts[factor],
        )


def read_evidence(path: FilePath, field: Field) -> dict[int, int]:
    """Read a UAI evidence file.

    Args:
        path: A file with the number of observed variables, then each one's number and state. A
            count of 1 sample may come first.
        field: The field that the evidence is about, to check the numbers against.

    Returns:
        {variable number: state number}.

    Raises:
        ValueError: If the file is malformed, or gives one variable two states.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("pair.evid").write_text("1  1 2")
        >>> mrf.read_evidence("pair.evid", mrf.markov_network([2, 3], []))
        {1: 2}
    """
    words = _Words(path)
    if not words.left:
        return {}
    if words.left % 2 == 0 and words.words[0] == "1":
        words.next = 1
    evidence: dict[int, int] = {}
    for _ in range(words.whole("the number of observed variables", 0, math.inf)):
        variable = words.whole("an observed variable", 0, field.graph.size - 1)
        state = words.whole(f"the state of variable {variable}", 0, field.sizes[variable] - 1)
        if evidence.setdefault(variable, state) != state:
            raise words.error(f"the evidence is impossible: variable {variable} has two states")
    if words.left:
        raise words.error("there is more than the count says; give one sample only", words.next)
    return evidence


def write_uai(field: Field, path: FilePath) -> None:
    """Write a field as a UAI MARKOV file, with the same product of factors.

    Args:
        field: The field. The format has no names, so its variables and states become numbers.
        path: The file to write.

    Examples:
        >>> field = mrf.markov_network({"a": 2, "b": ["no", "yes"]}, [("a", [1, 3])])
        >>> mrf.write_uai(field, "pair.uai")
        >>> mrf.read_uai("pair.uai").sizes.tolist()
        [2, 2]
    """
    factors = list(_plain_factors(field))
    lines = ["MARKOV", str(field.graph.size), _spaced(field.sizes.tolist()), str(len(factors))]
    lines += [_spaced([len(scope), *scope]) for scope, _ in factors]
    lines += [f"\n{table.size}\n{_spaced(np.exp(table).ravel().tolist())}" for _, table in factors]
    _write(lines, path)


def write_evidence(evidence: Mapping[Any, Any], path: FilePath, field: Field) -> None:
    """Write a UAI evidence file to go with the model that `write_uai` writes.

    Args:
        evidence: {variable: state}, by name or by number.
        path: The file to write.
        field: The field that the evidence is about.

    Examples:
        >>> field = mrf.markov_network({"a": 2, "b": ["no", "yes"]}, [("a", [1, 3])])
        >>> mrf.write_evidence({"b": "yes"}, "pair.evid", field)
        >>> mrf.read_evidence("pair.evid", field)
        {1: 1}
    """
    pairs = [
        (field.graph.site_of(name), field.label_of(name, state)) for name, state in evidence.items()
    ]
    _write([_spaced([len(pairs), *itertools.chain(*pairs)])], path)


def _plain_factors(field: Field) -> Iterator[tuple[list[int], Floats]]:
    """Each scope with its log-table. A table whose exponential would overflow is split equally."""
    cliques, sizes = field.cliques, field.sizes
    single = (
        ([site], row[: sizes[site]])
        for site, row in enumerate(field.unary)
        if row[: sizes[site]].any()
    )
    joint = ((cliques.scope(f).tolist(), cliques.table(f, sizes)) for f in range(cliques.size))
    for scope, table in itertools.chain(single, joint):
        parts = int(abs(table).max(where=table > -np.inf, initial=0) // _LARGEST_LOG) + 1
        if parts > 1000:
            raise ValueError("A potential is too large for the UAI format, which holds no logs.")
        yield from [(scope, table / parts)] * parts


def _spaced(values: list[Any]) -> str:
    return " ".join(map(repr, values))


def _write(lines: list[str], path: FilePath) -> None:
    write_file(path, "\n".join(lines) + "\n")
