"""The permutations of the colours by which cluster moves change a cluster.

If every coupling attracts, a shift c → c + s serves. If some repel, a reflection c → s − c pairs
the colours up, and within each pair the field is an Ising model, whose clusters are valid for
couplings of either sign (Wang, Swendsen and Kotecký).
"""

from mrfisher.runtime.jit import inline
from mrfisher.runtime.random import below


@inline
def draw_recoloring(bits: int, states: int, reflect: bool) -> int:
    """A random s, other than one that would move no colour."""
    return below(bits, states) if reflect and states > 2 else 1 + below(bits, states - 1)


@inline
def recolored(color: int, choice: int, states: int, reflect: bool) -> int:
    image = choice + (states - color if reflect else color)
    return image - states if image >= states else image
