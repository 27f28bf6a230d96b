"""Print a result, and save it or its figure."""

import codecs
import io
import sys
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_PLAIN_SIGNS = {"→": "->", "−": "-", "±": "+-", "×": "x", "√": "sqrt", "≥": ">=", "≤": "<="}


def check_outputs(
    out: Path | None, plot: Path | None, inputs: Iterable[Path | None], *more: Path | None
) -> None:
    """Refuse, before any work is done, files that cannot be written."""
    from mrfisher.plot.canvas import check_figure_path
    from mrfisher.runtime.files import check_output

    paths, inputs = list(filter(None, (out, plot, *more))), list(inputs)
    for path in paths:
        check_output(path, inputs)
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("Two outputs have the same name: give each its own.")
    if plot:
        check_figure_path(plot)


def is_csv(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".csv"


def check_saved_format(out: Path | None) -> None:
    from mrfisher.runtime.reporting import check_json_path

    if out and not is_csv(out):
        check_json_path(out)


def note_lost_place(path: Path | None, place: Any) -> None:
    from mrfisher.io.fields import keeps_place

    if path and place and not keeps_place(path, place):
        right = ".nii" if place.is_scan else ".tif"
        print(
            f"mrfisher: note: {path} cannot hold the input's position; {right} can.",
            file=sys.stderr,
        )


def show(
    result: Any, json: bool, out: Path | None = None, plot: Path | None = None, **style: Any
) -> None:
    """`out` gets JSON, or the table as CSV if it is named so."""
    try:
        print(result.to_json() if json else result)
    finally:  # A closed pipe must not cost the files.
        if out:
            (result.to_csv if is_csv(out) else result.save)(out)
        if plot:
            result.plot(plot, **style)


def spell_out_missing_signs() -> None:
    """On a console that lacks a character, write θ as theta, and not fail."""
    codecs.register_error("mrfisher.spelled", _spelled)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="mrfisher.spelled")


def _spelled(error: Any) -> tuple[str, int]:
    sign = error.object[error.start]
    name = unicodedata.name(sign, "")
    if name.startswith("GREEK"):
        letter = name.split()[-1]
        return letter.title() if "CAPITAL" in name else letter.lower(), error.start + 1
    return _PLAIN_SIGNS.get(sign, sign.encode("unicode_escape").decode()), error.start + 1
