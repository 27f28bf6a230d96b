"""How the parameters of one model follow from those of several that share some."""

from typing import NamedTuple

import numpy as np

from mrfisher.runtime.arrays import Floats, Integers


class Link(NamedTuple):
    """The model's θ is `mixing` times the entries `where` of a θ with `size` entries.

    With no `mixing`, it is those entries themselves.
    """

    where: Integers
    size: int
    mixing: Floats | None = None

    @classmethod
    def whole(cls, size: int) -> Link:
        return cls(np.arange(size), size)

    def own(self, theta: Floats) -> Floats:
        return theta[self.where] if self.mixing is None else self.mixing @ theta[self.where]

    def vector(self, own: Floats) -> Floats:
        """A gradient, on the last axis, with respect to all the parameters."""
        whole = np.zeros((*own.shape[:-1], self.size))
        whole[..., self.where] = own if self.mixing is None else own @ self.mixing
        return whole

    def matrix(self, own: Floats) -> Floats:
        """Likewise an information, on the last two axes."""
        return self.vector(self.vector(own).swapaxes(-1, -2))

    @property
    def absolute(self) -> Link:
        """For limits on errors, which cannot cancel."""
        return self if self.mixing is None else self._replace(mixing=abs(self.mixing))
