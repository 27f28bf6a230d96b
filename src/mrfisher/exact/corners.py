"""log C of a rectangle with free edges, by the corner transfer matrix renormalisation group.

The matrices are those of Baxter (1978), and the truncation is that of Nishino and Okunishi (1996).

The lattice is tiled with faces, each holding half of its four edges, a quarter of its four sites
and both diagonals. A quadrant grows by a row and a column of faces at each step, and the labels
along its two cuts are compressed to the χ leading singular vectors. Arrays are indexed first by the
labels at the inner ends of those cuts. If the colours are symmetric, only label 0 is computed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrfisher.runtime.arrays import Floats

_SETTLED = 1e-14
_STEPS_SETTLED = 4
_NEGLIGIBLE = 1e-14


@dataclass(frozen=True, eq=False)
class _Quadrant:
    """The top left quadrant of `faces` × `faces`, and the strips of faces that border it.

    Attributes:
        corner: (K, χ) singular values.
        row, column: (K, K, χ, χ) half a row of faces, and half a column.
        logs: The logs of the scales taken out of those three.
    """

    faces: int
    corner: Floats
    row: Floats
    column: Floats
    logs: Floats


@dataclass
class Cuts:
    """The truncations: how many states each step kept, and the largest relative value dropped."""

    kept: list[int]
    dropped: float = 0.0

    def add(self, values: Floats, chi: int) -> None:
        """Keep about χ values, cutting at the widest gap so that equal ones stay together."""
        count = int(np.count_nonzero(values > _NEGLIGIBLE * values[0]))
        if count > chi:
            least = chi - chi // 6 - 1
            count = least + int(np.argmax(values[least - 1 : chi] / values[least : chi + 1]))
            self.dropped = max(self.dropped, values[count] / values[0])
        self.kept.append(max(count, 1))


class Tiling:
    """One field's face weights. `couplings` are down, across and diagonal."""

    def __init__(self, couplings: Floats, external: Floats, symmetric: bool) -> None:
        states = len(external)
        self._blocks = 1 if symmetric else states
        self._isotropic = couplings[0] == couplings[1]
        sites = external[:, None] / 4 + external / 4
        down, across, diagonal = (coupling * np.eye(states) for coupling in couplings[:3])
        a, b, c, d = np.ix_(*[range(states)] * 4)  # Top left, top right, bottom left, bottom right.
        energy = (across[a, b] + across[c, d] + down[a, c] + down[b, d]) / 2
        energy = energy + diagonal[a, d] + diagonal[b, c] + sites[a, b] + sites[c, d]
        self._face, self._log_face = _exponentiated(energy)
        # What the faces leave out along the border: the quadrant before its first face.
        border = external / 4, down / 2 + sites, across / 2 + sites
        (corner, row, column), logs = zip(*map(_exponentiated, border), strict=True)
        ends = np.s_[..., None, None]
        self._empty = _Quadrant(0, corner[:, None], row[ends], column[ends], np.array(logs))

    def log_c(
        self, shapes: Sequence[tuple[int, ...]], chi: int, given: Cuts | None
    ) -> tuple[Floats, Cuts]:
        """log C of each shape, none taller than wide, and where the states were cut.

        Nearby θ should be `given` those cuts, so that the truncation is a smooth function of θ.
        """
        cuts, values = given or Cuts([]), np.empty(len(shapes))
        quadrant, growth, calm = self._empty, np.zeros(3), 0
        for index in np.argsort([rows for rows, _ in shapes]):
            rows, columns = shapes[index]
            while quadrant.faces < (rows - 1) // 2:
                if calm >= _STEPS_SETTLED if given is None else quadrant.faces == len(given.kept):
                    break
                quadrant, latest = self._grown(quadrant, chi, cuts)
                calm = calm + 1 if abs(latest - growth).max() < _SETTLED else 0
                growth = latest
            values[index] = self._closed(
                _extended(quadrant, growth, (rows - 1) // 2), rows, columns
            )
        return values, cuts

    def _grown(self, old: _Quadrant, chi: int, cuts: Cuts) -> tuple[_Quadrant, Floats]:
        """The next quadrant, and the logs of the three scales that this step took out."""
        states, size = old.corner.shape
        rows = (old.row * old.corner[:, None, :, None]).transpose(0, 1, 3, 2)
        columns = old.column.transpose(0, 2, 1, 3).reshape(states, size, -1)
        joined = (rows.reshape(states, -1, size) @ columns).reshape(
            states, states, size, states, size
        )
        matrices = np.einsum("abcd,acibj->dcibj", self._face[..., : self._blocks], joined)
        left, values, right = self._decomposed(
            matrices.reshape(self._blocks, states * size, -1), chi + 1
        )

        if old.faces == len(cuts.kept):
            cuts.add(abs(values).max(axis=0), chi)
        count = cuts.kept[old.faces]
        corner = np.broadcast_to(values[:, :count], (states, count))

        def strip(old_strip: Floats, face: Floats, vectors: Floats) -> Floats:
            basis = self._for_every_label(vectors[..., :count].reshape(-1, states, size, count))
            return self._absorbed(old_strip, face, basis)

        row = strip(old.row, self._face, left)
        column = (
            row if self._isotropic else strip(old.column, self._face.transpose(0, 2, 1, 3), right)
        )
        norms = np.array([np.linalg.norm(part) for part in (corner, row, column)])
        growth = np.log(norms) + self._log_face
        logs = old.logs + growth + [old.logs[1] + old.logs[2], 0, 0]
        parts = corner / norms[0], row / norms[1], column / norms[2]
        return _Quadrant(old.faces + 1, *parts, logs), growth

    def _decomposed(self, matrices: Floats, most: int) -> tuple[Floats, Floats, Floats]:
        """Left vectors, values and right vectors, largest first. Only `most` vectors are sure."""
        if not self._isotropic:
            left, values, right = np.linalg.svd(matrices)
            return left, values, right.transpose(0, 2, 1)
        values, vectors = np.linalg.eigh(matrices)
        orders = np.argsort(-abs(values))
        vectors = np.array(
            [block[:, top[:most]] for block, top in zip(vectors, orders, strict=True)]
        )
        return vectors, np.take_along_axis(values, orders, axis=1), vectors

    def _absorbed(self, strip: Floats, face: Floats, basis: Floats) -> Floats:
        """new[p, q] = Σ over a, c of face[a, p, c, q] · basis[p, a]ᵀ strip[a, c] basis[q, c]."""
        states, _, size, count = basis.shape
        half = basis[: self._blocks, :, None].swapaxes(-1, -2) @ strip
        mixed = face.transpose(1, 2, 3, 0)[: self._blocks] @ half.swapaxes(1, 2).reshape(
            self._blocks, states, states, -1
        )
        mixed = mixed.reshape(self._blocks, states, states, count, size).transpose(0, 2, 3, 1, 4)
        new = mixed.reshape(self._blocks, states, count, -1) @ basis.reshape(states, -1, count)
        return self._for_every_label(new)

    def _for_every_label(self, blocks: Floats) -> Floats:
        """With symmetric colours, entry [p, q] is entry [0, q − p]."""
        if self._blocks > 1:
            return blocks
        labels = np.arange(blocks.shape[1])
        return blocks[0][labels - labels[:, None]]

    def _closed(self, quadrant: _Quadrant, rows: int, columns: int) -> float:
        """Join two quadrants into the left part, and push it across to meet its mirror image."""
        corner, (log_corner, log_row, log_column) = quadrant.corner, quadrant.logs
        states, size = corner.shape
        if rows % 2:  # The quadrants touch: as if through a row of faces of no height.
            same = np.eye(states)
            middle, log_row = same[..., None, None] * np.eye(size), 0
            face, log_face = same[:, None, :, None] * same[:, None], 0.0
        else:
            middle, face, log_face = quadrant.row, self._face, self._log_face
        part = corner[:, None, :, None] * middle * corner[:, None]
        norm = np.linalg.norm(part)
        part, total = part / norm, 2 * (2 * log_corner + log_row + np.log(norm))

        between = columns - 1 - 2 * quadrant.faces
        total += between * (2 * log_column + log_face)
        basis, growth, calm = quadrant.column.swapaxes(0, 1), 0.0, 0
        while between > 1:
            part = self._absorbed(part, face, basis)
            norm = np.linalg.norm(part)
            calm = calm + 1 if abs(np.log(norm) - growth) < _SETTLED else 0
            part, growth = part / norm, np.log(norm)
            # Skip an even number of columns, since the labels may alternate.
            pushes = 1 + (between // 2 - 1) // 2 * 2 if calm >= _STEPS_SETTLED else 1
            total, between = total + 2 * pushes * growth, between - 2 * pushes
        if between:
            total += np.log(np.vdot(part, self._absorbed(part, face, basis)))
        return float(total)


def _exponentiated(energies: Floats) -> tuple[Floats, float]:
    return np.exp(energies - energies.max()), float(energies.max())


def _extended(quadrant: _Quadrant, growth: Floats, faces: int) -> _Quadrant:
    """Extend a converged quadrant to `faces` × `faces`: further steps change only its scales."""
    steps = float(faces - quadrant.faces)
    strips = steps * quadrant.logs[1:].sum() + steps * (steps - 1) / 2 * growth[1:].sum()
    return replace(quadrant, faces=faces, logs=quadrant.logs + steps * growth + [strips, 0, 0])
