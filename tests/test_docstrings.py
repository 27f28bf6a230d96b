"""Every example in a docstring runs, and every public function is documented in full."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import mrfisher

PACKAGE = Path(mrfisher.__file__).parent
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]
PUBLIC_FUNCTIONS = [name for name in mrfisher.__all__ if inspect.isroutine(getattr(mrfisher, name))]


def sections_of(docstring: str) -> dict[str, str]:
    """The indented body under each heading of a Google-style docstring."""
    return dict(re.findall(r"^(\w+):\n((?:    .*\n|\n)+)", docstring + "\n", re.MULTILINE))


def gaps_in(function) -> list[str]:
    """What a function's docstring lacks."""
    sections = sections_of(inspect.getdoc(function) or "")
    # One entry may describe several arguments, as in "first, second: ...".
    entries = re.findall(r"(?m)^    (\*{0,2}\w+(?:, \w+)*): +\S", sections.get("Args", ""))
    described = {name.lstrip("*") for entry in entries for name in entry.split(", ")}
    signature = inspect.signature(function)
    gaps = [f"an entry for {name}" for name in signature.parameters if name not in described]
    if signature.return_annotation is not None and not sections.keys() & {"Returns", "Yields"}:
        gaps.append("a description of the result")
    if ">>>" not in sections.get("Examples", ""):
        gaps.append("an example")
    return gaps


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES)
def test_examples_give_the_output_shown(module, tmp_path, monkeypatch):
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    )
    names, report = {"mrf": mrfisher, "np": np}, []
    for test in doctest.DocTestFinder().find(importlib.import_module(module), globs=names):
        if test.examples:
            (folder := tmp_path / test.name).mkdir()
            monkeypatch.chdir(folder)
            runner.run(test, out=report.append)
    assert runner.tries, "The module has examples that doctest does not find."
    assert not runner.failures, "".join(report)


@pytest.mark.parametrize("name", PUBLIC_FUNCTIONS)
def test_public_function_describes_its_arguments_and_result_with_an_example(name):
    gaps = gaps_in(getattr(mrfisher, name))
    assert not gaps, f"The docstring of {name} lacks {', '.join(gaps)}."


def test_an_incomplete_docstring_is_noticed():
    def scaled(value: float, factor: float) -> float:
        """Multiply two numbers.

        Args:
            value: The number to scale.
        """

    assert gaps_in(scaled) == ["an entry for factor", "a description of the result", "an example"]
