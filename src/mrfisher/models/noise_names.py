"""The built-in noise laws by name, as the command line gives them."""

from collections.abc import Callable

from mrfisher.models.count_noise import Binomial, Poisson
from mrfisher.models.emission import Emission
from mrfisher.models.emissions import Gamma, LabelNoise, Rayleigh, Rician, StudentT
from mrfisher.models.normal_noise import Normal
from mrfisher.runtime.errors import require_choice

_PLAIN: dict[str, Callable[[int], Emission]] = {
    "normal": lambda channels: Normal(False, channels),
    "normal:shared": lambda channels: Normal(True, channels),
    "normal:full": lambda channels: Normal(False, channels, "full"),
    "student": lambda channels: StudentT(4, channels),
    "gamma": lambda _: Gamma(),
    "rayleigh": lambda _: Rayleigh(),
    "rician": lambda _: Rician(),
    "poisson": lambda _: Poisson(),
    "binomial": lambda _: Binomial(),
    "labels": lambda _: LabelNoise(),
}


def named_law(name: str, channels: int = 1) -> Emission:
    """A plain name; or "gamma:SHAPE", "student:DF" or "binomial:TRIALS", with a number."""
    kind, _, number = (name := name.strip().lower()).partition(":")
    if kind == "binomial" and number.isdecimal():
        return Binomial(int(number))
    if kind in ("gamma", "student") and number.replace(".", "", 1).isdecimal():
        return Gamma(float(number)) if kind == "gamma" else StudentT(float(number), channels)
    require_choice("noise", name, list(_PLAIN))
    return _PLAIN[name](channels)
