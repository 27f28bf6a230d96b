"""What every figure shares: its axes, its text and its file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mrfisher.runtime.extras import optional_module
from mrfisher.runtime.files import writing

FORMATS = ".png", ".svg", ".pdf"


def plain(text: str) -> str:
    """Escape a user's text, so that Matplotlib neither reads it as mathematics nor hides it."""
    if text.startswith("_"):  # Legends leave out such labels.
        text = "\N{ZERO WIDTH SPACE}" + text
    return text.replace("$", r"\$")


def check_figure_path(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"{path} needs one of the extensions {', '.join(FORMATS)}.")
    optional_module("matplotlib", "plot")


@contextmanager
def panels(
    count: int, path: Path | None, size: tuple[float, float], rows: int = 1
) -> Iterator[Any]:
    """Rows of `count` axes, in one flat array. At the end it is saved, if there is a `path`."""
    # A figure that is only saved needs no window, and should not linger in pyplot.
    module, maker = ("figure", "Figure") if path else ("pyplot", "figure")
    make = getattr(optional_module(f"matplotlib.{module}", "plot"), maker)
    figure = make(figsize=size, layout="constrained")
    with saved(figure, path):
        yield figure.subplots(rows, count, squeeze=False).ravel()


@contextmanager
def canvas(axes: Any, path: Path | None, title: str, height: float = 4.8) -> Iterator[Any]:
    """`axes`, or those of a new figure. At the end the figure is saved, if there is a `path`."""
    with panels(1, path, (6.4, height)) if axes is None else saved(axes.figure, path) as new:
        axes = new[0] if axes is None else axes
        axes.set_title(plain(title), fontsize="medium", wrap=True)
        axes.grid(alpha=0.3)
        yield axes


@contextmanager
def saved(figure: Any, path: Path | None) -> Iterator[Any]:
    if path:
        check_figure_path(path)
    yield None
    if path:
        with writing(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)
