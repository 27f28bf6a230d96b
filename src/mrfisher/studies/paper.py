"""The three figures of Pereyra et al. (2014), with the numbers behind them."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from mrfisher.bounds.curve import bound_curve
from mrfisher.estimators.fit import METHODS
from mrfisher.graphs import Lattice
from mrfisher.models.families import critical_theta, ising, potts
from mrfisher.plot.canvas import canvas, check_figure_path
from mrfisher.plot.lines import Line, draw_lines
from mrfisher.runtime import progress
from mrfisher.runtime.files import check_output
from mrfisher.runtime.reporting import columns_from, write_columns
from mrfisher.studies.efficiency import efficiency

_Y_LABEL = "Cramér-Rao bound on the variance"


def paper_settings(states: int) -> dict[str, Any]:
    """The arguments of `efficiency` that match the third experiment of Pereyra et al. (2014)."""
    from scipy import stats

    prior = stats.uniform(0, critical_theta(states))
    return {
        "prior": prior,
        "draws": 1000,
        "burn_in": 250,
        "sweeps": 10,
        "tolerance": 0.01,
        "true_guess": True,
        "mode": True,
    }


def reproduce(
    folder: str | os.PathLike[str], quick: bool = False, seed: int = 0, workers: int | None = None
) -> list[Path]:
    """Redraw the figures of Pereyra et al. (2014), and save the numbers behind them.

    The full run takes minutes, and the quick one about 10 seconds.

    Args:
        folder: Where to write the files. It is created if need be.
        quick: Whether to use fewer points, smaller lattices and shorter chains.
        seed: The seed for every simulation.
        workers: The number of threads. By default, one for each core.

    Returns:
        The paths of a PNG and a CSV for each of the figures 1, 2, 3a and 3b.

    Examples:
        >>> paths = mrf.reproduce("figures", quick=True)  # doctest: +SKIP
        >>> [path.name for path in paths[:2]]  # doctest: +SKIP
        ['figure1.png', 'figure1.csv']
    """
    folder = Path(folder)
    check_figure_path(folder / "figure1.png")
    folder.mkdir(parents=True, exist_ok=True)
    options = {"seed": seed, "workers": workers}
    figures = {
        "figure1": lambda path: _validation(path, quick, options),
        "figure2": lambda path: _sizes(path, quick, options),
        "figure3a": lambda path: _estimators(path, 2, quick, options),
        "figure3b": lambda path: _estimators(path, 3, quick, options),
    }
    paths = [folder / f"{name}.{kind}" for name in figures for kind in ("png", "csv")]
    for path in paths:
        check_output(path)
    for index, (name, draw) in enumerate(figures.items()):
        with progress.step(index, len(figures), "figure"):
            write_columns(columns_from(draw(folder / f"{name}.png")), folder / f"{name}.csv")
    return paths


def _validation(path: Path, quick: bool, options: dict[str, Any]) -> list[dict[str, Any]]:
    model, thetas = (
        ising(Lattice((32, 32), periodic=True)),
        np.arange(1, 16, 4 if quick else 1) / 10,
    )
    exact = bound_curve(model, thetas, method="exact")
    sampled = bound_curve(model, thetas, method="gibbs", samples=2e4 if quick else 1e6, **options)
    rows = [
        {
            "theta": float(truth.theta[0]),
            "exact_bound": float(truth.covariance[0, 0]),
            "gibbs_bound": float(gibbs.covariance[0, 0]),
            "gibbs_bound_error": float(gibbs.covariance_error[0, 0]),
            "ess": round(gibbs.to_dict()["ess"][0]),
            "samples": gibbs.samples,
        }
        for truth, gibbs in zip(exact, sampled, strict=True)
    ]
    fine = np.linspace(thetas[0], thetas[-1], 141)
    smooth = np.array(
        [point.covariance[0, 0] for point in bound_curve(model, fine, method="exact")]
    )
    estimates, errors, ess = np.array(
        [[r["gibbs_bound"], r["gibbs_bound_error"], r["ess"]] for r in rows]
    ).T
    lines = [
        Line("exact", fine, smooth, 0 * fine, is_reference=True),
        Line(f"Gibbs, {sampled[0].samples:,} sweeps", thetas, estimates, errors, is_joined=False),
    ]
    with canvas(None, path, "") as axes:
        draw_lines(
            lines,
            {"title": "Ising model on the 32×32 torus", "xlabel": "θ", "ylabel": _Y_LABEL},
            False,
            axes,
            None,
        )
        right = axes.twinx()
        right.plot(thetas, ess, ":", color="grey")
        right.set(yscale="log", ylim=(ess.min() / 2, ess.max() * 30))
        right.set_ylabel("effective sample size (dotted)", color="grey")
        axes.legend(loc="upper left")
    return rows


def _sizes(path: Path, quick: bool, options: dict[str, Any]) -> list[dict[str, Any]]:
    sizes, rows, lines = [16, 32] if quick else [16, 32, 64, 128, 256], [], []
    for states in 2, 3, 4:
        curve = bound_curve(
            potts(Lattice((16, 16)), states), critical_theta(states), sizes, **options
        )
        sites, bounds, errors = np.array(
            [[r["sites"], r["bound"], r["bound_error"]] for r in curve.rows]
        ).T
        slope = np.polyfit(np.log(sites), np.log(bounds), 1)[0]
        lines.append(Line(f"K = {states}: slope {slope:.2f}", sites, bounds, errors))
        rows += [{"states": states, **row} for row in curve.rows]
    labels = {
        "title": "Square lattices with free edges, at critical θ",
        "xlabel": "sites",
        "ylabel": _Y_LABEL,
    }
    draw_lines(lines, labels, True, None, path)
    return rows


def _estimators(
    path: Path, states: int, quick: bool, options: dict[str, Any]
) -> list[dict[str, Any]]:
    # Eight points, from weak coupling to just short of the prior's upper end.
    thetas = np.round(np.linspace(0.15, 0.96, 2 if quick else 8) * critical_theta(states), 2)
    settings: dict[str, Any] = paper_settings(states) | (
        {"draws": 100, "burn_in": 25} if quick else {}
    )
    model = potts(Lattice((32, 32)), states)
    study = efficiency(model, thetas, list(METHODS), 256 if quick else 2500, **settings, **options)
    study.plot(path)
    return study.rows
